from pathlib import Path

import numpy as np
import polars as pl
import pytest

import plainfeat as pf


@pytest.fixture
def staff(succeed) -> str:
    random = np.random.default_rng(0)
    years, sex = random.gamma(4, 2, 600), random.choice(["f", "m"], 600)
    pay = 30 + 2 * years + 5 * (sex == "m") + random.normal(size=600)
    pl.DataFrame({"years": years, "sex": sex, "pay": pay, "offer": pay + random.normal(0, 9, 600)}).write_csv(
        "staff.csv"
    )
    succeed("discover", "staff.csv", "--target", "pay", "--protected", "sex", "--exclude", "offer")
    return "out/model.json"


def test_the_flag_and_the_project_key_protect_a_column(succeed, staff):
    Path("plainfeat.toml").write_text('rows = "staff.csv"\ntarget = "pay"\nprotected = "sex"\n', encoding="utf-8")
    succeed("discover", "plainfeat.toml", "-o", "again")
    assert [pf.load(path).findings.protected for path in (staff, "again/model.json")] == [("sex",)] * 2


def test_evaluate_prints_segments_and_a_comparison(succeed, staff):
    out = succeed("evaluate", staff, "staff.csv", "--by", "sex", "--compare-with", staff).out
    lines = [line.split() for line in out.splitlines() if line]
    assert {"f", "m", "metric"} <= {line[0] for line in lines}
    assert next(line for line in lines if line[0] == "r2")[3:] == ["0", "0", "0"]


def test_validate_writes_the_page_and_overwrites_no_input(succeed, refusal, staff):
    out = succeed("validate", staff, "staff.csv", "--periods", "2", "--compare-with", "offer", "--note", "For pay").out
    page = Path("validation.html").read_text(encoding="utf-8")
    assert "Fold 2" in out and all(words in page for words in ("For pay", "Paired difference", "Groups by sex"))
    assert "staff.csv" in refusal("validate", staff, "staff.csv", "-o", "staff.csv")


def test_validate_makes_its_own_rows_from_a_log(succeed, files, log_model):
    assert "2024-" in succeed("validate", log_model, files / "orders.csv", "--periods", "2").out


def test_validate_backtests_a_features_file(succeed, refusal, files):
    succeed("features", files / "loans.csv", "--target", "size", "--exclude", "outcome", "--max-features", 2)
    out = succeed("validate", "out/features.json", files / "loans.csv", "--periods", 2, "--note", "For trees").out
    page = Path("validation.html").read_text(encoding="utf-8")
    assert "Fold 2" in out and "Fold 2" in page and "For trees" in page
    assert "predicts nothing" in refusal("revise", "out/features.json", files / "loans.csv", "--drop", "age")


def test_validate_refuses_features_that_have_no_target(succeed, refusal, files):
    succeed("discover", files / "loans.csv")
    assert "have no target" in refusal("validate", "out/model.json", files / "loans.csv")
