"""`forecast`, `--plan` and `--interval`."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import plainfeat as pf

TARGET = 'next("1d", after="4d").sum("loaves")'


@pytest.fixture(scope="module")
def bakery(succeed, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("bakery"), np.random.default_rng(0)
    days = pl.date_range(date(2024, 1, 1), date(2024, 7, 5), eager=True).alias("day").to_frame()
    log = pl.DataFrame({"branch": ["007", "<b>", "a, b"]}).join(days, how="cross")
    log = log.with_columns(stalls=random.integers(0, 9, log.height))
    log.write_csv(folder / "markets.csv")
    sales = log.select("branch", "day", loaves=random.poisson(30 + 8 * log["stalls"]))
    sales.filter(pl.col("day") < date(2024, 7, 1)).write_csv(folder / "sales.csv")
    flags = ["--entity", "branch", "--time", "day", "--target", TARGET, "--plan", f"markets={folder / 'markets.csv'}"]
    succeed("discover", folder / "sales.csv", *flags, "-o", folder)
    return folder


def inputs(folder):
    return [folder / "model.json", folder / "sales.csv", "--table", f"markets={folder / 'markets.csv'}"]


def test_forecast_writes_each_day_and_draws_the_series(succeed, bakery):
    succeed("forecast", *inputs(bakery), "--at", "2024-07-01", "-o", "ahead.csv", "--report", "ahead.html")
    written = pl.read_csv("ahead.csv")
    assert written["branch", "start"].head(2).rows() == [("007", "2024-07-01"), ("007", "2024-07-02")]
    tables = {name: bakery / f"{name}.csv" for name in ("sales", "markets")}
    np.testing.assert_allclose(written[:, 2:], pf.load(bakery / "model.json").forecast(tables, "2024-07-01")[:, 2:])
    assert "Branch &lt;b&gt;" in Path("ahead.html").read_text(encoding="utf-8")


def test_a_forecast_past_the_end_of_the_plan_is_refused(refusal, bakery):
    assert '"markets" has no record after' in refusal("forecast", *inputs(bakery), "--at", "2024-07-02", "-o", "x.csv")


def test_a_project_file_declares_a_plan(succeed, bakery):
    tables = [f"[tables.{n}]\nfile = '{bakery / n}.csv'\nkey = 'branch'\ntime = 'day'" for n in ("sales", "markets")]
    Path("p.toml").write_text("\n".join([f"log = 'sales'\ntarget = 'sales.{TARGET}'", *tables, "scheduled = true"]))
    assert "Stalls on the day 4 days ahead, from markets" in succeed("discover", "p.toml", "-o", "out").out
    succeed("forecast", "out/model.json", "p.toml", "--at", "2024-07-01", "--interval", "0", "-o", "ahead.csv")
    assert pl.read_csv("ahead.csv").columns == ["branch", "start", "prediction"]


def test_predict_and_sql_add_an_interval(succeed, files, size_model):
    succeed("predict", size_model, files / "loans.csv", "--interval", "0.8", "-o", "scored.csv")
    expected = pf.load(size_model).predict_interval(files / "loans.csv", coverage=0.8)
    np.testing.assert_allclose(pl.read_csv("scored.csv")["low", "high"], expected)
    assert succeed("sql", size_model, "--interval", "0.8").out == pf.load(size_model).to_sql(coverage=0.8)


def test_flags_that_do_not_apply_are_refused(refusal, files, size_model, outcome_model):
    loans = files / "loans.csv"
    assert "for a quantity" in refusal("predict", outcome_model, loans, "--interval", "0.8", "-o", "x.csv")
    assert "only features" in refusal("sql", size_model, "--interval", "0.8", "--features-only")
    assert "--plan is for a log" in refusal("discover", loans, "--target", "size", "--plan", f"x={loans}")
