"""`predict`, `explain` and `compute`."""

import shutil
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import plainfeat as pf


def test_predictions_follow_the_rows_own_cells_exactly_as_they_came(files, size_model, succeed):
    succeed("predict", size_model, files / "loans.csv", "-o", "scores.csv")
    kept = [line.rpartition(",")[0] for line in Path("scores.csv").read_text().splitlines()]
    assert kept == (files / "loans.csv").read_text().splitlines()
    expected = pf.load(size_model).predict(files / "loans.csv")
    assert pl.read_csv("scores.csv")["prediction"].to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize(("name", "read"), [("scores.parquet", pl.read_parquet), ("scores.xlsx", pl.read_excel)])
def test_the_extension_picks_the_format_and_ids_keep_their_zeros(files, size_model, succeed, name, read):
    succeed("predict", size_model, files / "loans.csv", "-o", name)
    assert read(name)["loan_id"][7] == "00007"


def test_a_classifier_adds_the_chance_of_each_class(files, outcome_model, succeed):
    succeed("predict", outcome_model, files / "loans.csv", "-o", "scores.csv")
    scores = pl.read_csv("scores.csv")
    assert scores.columns[-3:] == ["prediction", "chance_defaulted", "chance_repaid"]
    assert ((scores["prediction"] == "repaid") == (scores["chance_repaid"] > scores["chance_defaulted"])).all()


def test_a_log_of_any_name_gives_everyone_eligible_at_the_time(files, log_model, succeed):
    shutil.copy(files / "orders.csv", "export (2).csv")
    result = succeed("predict", log_model, "export (2).csv", "--at", "2024-10-01", "-o", "scores.parquet")
    orders = pl.read_csv("export (2).csv", schema_overrides={"customer": pl.String}, try_parse_dates=True)
    recent = orders.filter(pl.col("ordered_at").is_between(datetime(2024, 9, 1), datetime(2024, 10, 1), "left"))
    scores = pl.read_parquet("scores.parquet")
    assert scores.columns == ["customer", "at", "prediction"]
    assert scores["customer"].to_list() == sorted(set(recent["customer"]))
    assert len(result.err.splitlines()) == 1


def test_a_model_of_a_log_scores_given_rows_alike(files, log_model, succeed):
    succeed("predict", log_model, files / "orders.csv", "--at", "2024-10-01", "-o", "all.parquet")
    everyone = pl.read_parquet("all.parquet")
    everyone.drop("prediction").head(5).write_csv("rows.csv")
    succeed("predict", log_model, "rows.csv", "--table", f"orders={files / 'orders.csv'}", "-o", "some.parquet")
    assert pl.read_parquet("some.parquet")["prediction"].equals(everyone["prediction"].head(5))


def test_an_explanation_adds_up_to_the_prediction(demo, succeed):
    folder, _ = demo
    succeed("explain", folder / "model.json", folder / "plainfeat.toml", "--top", 2, "-o", "why.csv")
    why = pl.read_csv("why.csv")
    assert why.columns[:7] == ["customer", "at", "spend", "prediction", "reason_1", "reason_2", "baseline"]
    total = why.select(pl.sum_horizontal("baseline", pl.selectors.starts_with("effect_"))).to_series()
    assert total.to_numpy() == pytest.approx(why["prediction"].to_numpy())


def test_compute_adds_a_projects_features_to_its_rows(demo, succeed):
    succeed("compute", demo[0] / "plainfeat.toml", "-o", "features.csv")
    names = ["customer", "at", "spend", "cancelled_share", "days_since_visit", "refunded"]
    assert pl.read_csv("features.csv").columns == names


def test_compute_gives_a_models_features(files, log_model, succeed):
    succeed("compute", log_model, files / "orders.csv", "--at", "2024-10-01", "--features-only", "-o", "features.csv")
    assert pl.read_csv("features.csv").columns == list(pf.load(log_model).features)


def test_compute_writes_a_plain_column_once_and_never_over_another(files, succeed, refusal):
    project = f"rows = '{files / 'loans.csv'}'\n[features]\nage = 'col(\"age\")'\n"
    Path("plainfeat.toml").write_text(project)
    succeed("compute", "plainfeat.toml", "-o", "features.csv")
    assert Path("features.csv").read_text() == (files / "loans.csv").read_text()
    Path("plainfeat.toml").write_text(project + "income = 'col(\"income\").log()'")
    assert '"income" already' in refusal("compute", "plainfeat.toml", "-o", "features.csv")


def test_old_predictions_among_the_rows_are_never_passed_off_as_new(files, size_model, succeed, refusal):
    succeed("predict", size_model, files / "loans.csv", "-o", "scores.csv")
    assert 'has a column "prediction" already' in refusal("predict", size_model, "scores.csv", "-o", "again.csv")


def test_each_form_says_what_it_lacks(files, log_model, size_model, demo, refusal):
    def refused(*arguments):
        return refusal(*arguments, "-o", "scores.csv")

    assert "--at 2024-03-01" in refused("predict", log_model, files / "orders.csv")
    assert "'soon' is not a time" in refused("predict", log_model, files / "orders.csv", "--at", "soon")
    assert "Leave --at out" in refused("predict", size_model, files / "loans.csv", "--at", "2024-10-01")
    assert "--table NAME=FILE" in refused("predict", demo[0] / "model.json", demo[0] / "spend.csv")
    assert "not a model file" in refused("predict", files / "loans.csv", size_model)
    assert "and then the rows" in refused("compute", size_model)


@pytest.mark.parametrize("command", ["predict", "explain", "compute", "revise"])
def test_a_mistyped_table_is_not_passed_over_for_the_projects_own(refusal, demo, command):
    folder = demo[0]
    words = [folder / "model.json", folder / "plainfeat.toml", "--table", f"Visit={folder / 'visits.csv'}"]
    assert 'Did you mean "visits"?' in refusal(command, *words, "-o", "out" if command == "revise" else "out.csv")


def test_a_search_takes_no_mistyped_table_for_a_new_one(refusal, demo):
    folder = demo[0]
    assert '"plans"' in refusal("discover", folder / "plainfeat.toml", "--table", f"plan={folder / 'plans.csv'}")
