"""Time as a number works as time does, and never shows a calendar."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf

RUNS = pf.Events("runs", key="tool", time="shift", time_unit="shift")


def workshop(seed=0, tools=120):
    """Each tool's vibration climbs until it breaks. `shifts_in_all` was filled in afterwards."""
    random = np.random.default_rng(seed)
    lives = random.integers(40, 120, tools)
    tool, shift = np.repeat(np.arange(tools), lives), np.concatenate([np.arange(1, life + 1) for life in lives])
    left = lives[tool] - shift
    vibration = 5 * np.exp(-left / 20) + random.normal(0, 0.8, len(tool))
    runs = pl.DataFrame({"tool": tool, "shift": shift, "vibration": vibration, "noise": random.normal(size=len(tool))})
    rows = runs.select("tool", "shift").with_columns(left=np.minimum(left, 40)).filter(pl.col("shift") % 3 == 0)
    return rows, {"runs": runs}


@pytest.fixture(scope="module")
def model():
    return pf.discover(*workshop(), target="left", schema=[RUNS])


def test_the_search_holds_out_whole_entities_and_speaks_in_the_unit(model, tmp_path):
    assert model.evaluate(*workshop(1))["r2"] == pytest.approx(model.findings.fresh.evaluation["r2"], abs=0.06)
    assert model.findings.fresh.evaluation["r2"] > 0.8 and "split by tool" in model.findings.fresh.label
    words = " ".join(
        [model.summary(400), repr(model.drift(*workshop(1))), *(f.missing for f in model.features.values())]
    )
    assert "shifts" in words and not re.search(r"\b(19\d\d|days?|weeks?|months?)\b", words)
    model.report(tmp_path / "report.html")


def test_it_lasts_through_saving_serving_and_refitting(model, tmp_path):
    rows, tables = workshop(2)
    model.save(tmp_path / "model.json")
    loaded, expected = pf.load(tmp_path / "model.json"), model.predict(rows, tables)
    prepared = loaded.prepare({"runs": tables["runs"].filter(pl.col("shift") < 20)})
    prepared.add({"runs": tables["runs"].filter(pl.col("shift") >= 20)})
    assert prepared.predict(rows.row(10, named=True)) == pytest.approx(expected[10])
    assert loaded.predict(rows, tables) == pytest.approx(expected)
    assert loaded.refit(rows, tables).evaluate(rows, tables)["r2"] > 0.8


def test_an_undeclared_table_shares_the_rows_clock_or_is_left_unused(model):
    rows, tables = workshop()
    asked = {"target": "left", "time": "shift", "time_unit": "shift"}
    assert pf.discover(rows, tables, **asked).predict(rows, tables) == pytest.approx(model.predict(rows, tables))
    undated = pf.discover(rows, {"runs": tables["runs"].rename({"shift": "n"})}, **asked)
    assert "nothing says when its records became known" in undated.why_not("runs")


def test_a_total_over_each_whole_life_is_hindsight():
    rows, tables = workshop()
    tools = tables["runs"].group_by("tool").len("runs_in_all")
    model = pf.discover(rows, {**tables, "tools": tools}, target="left", schema=[RUNS])
    assert "left out" in model.why_not("runs_in_all")


def test_rows_are_made_from_a_log_with_numbers_for_times():
    _, tables = workshop()
    assert pf.snapshots(RUNS, tables, every=50)["at"].unique().sort().to_list() == [51, 101]
    log = pf.Events("runs", key="tool", time="shift", time_unit="shift")
    model = pf.discover(log, tables, target=log.next(10).count() == 10, where=log.last(1).count() > 0)
    assert "every 10 shifts" in model.summary(400) and model.findings.fresh.evaluation["auc"] > 0.9
    alive = model.eligible(tables, 100)
    assert alive["at"].unique().to_list() == [100]
    assert alive.height == tables["runs"].filter(pl.col("shift") == 99).height == len(model.predict(alive, tables))


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (RUNS.last(1).count(), "Number of runs in the last shift"),
        (RUNS.time_since_latest(), "Shifts since the latest run"),
        (RUNS.last(30).slope("heat"), "Trend in heat per shift over the last 30 shifts"),
        (RUNS.same_period(1, ago=7).count(), "Number of runs in the same shift 7 shifts ago"),
        (pf.Events("trips", "van", "odo", time_unit="km").last(500).count(), "Number of trips in the last 500 km"),
    ],
)
def test_a_definition_reads_in_the_unit_and_reads_back(feature, words):
    assert feature.describe() == words
    assert pf.read_feature(repr(feature)).equals(feature)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: RUNS.last("30d"), "counts shifts, so a window is a whole number"),
        (lambda: RUNS.last(timedelta(3)), "counts shifts"),
        (lambda: RUNS.next(0), "whole number from 1"),
        (lambda: RUNS.previous_calendar("month"), "needs a calendar"),
        (lambda: RUNS.active_days(), "needs a calendar"),
        (lambda: RUNS.time_since_latest("hours"), "shifts"),
        (lambda: pf.Events("runs", "tool", "day").last(3), "declare time_unit"),
        (lambda: pf.Events("runs", "tool", "n", time_unit="shift", known="2d"), "names a column"),
        (lambda: pf.Events("runs", "tool", "n", time_unit="shift", observed_from=date.min), "a number of shifts"),
        (lambda: pf.FeatureSet({"a": RUNS.count(), "b": pf.Events("x", "tool", "day").count()}, "at"), "one time_unit"),
        (lambda: pf.discover(*workshop(), target="left", schema=[RUNS], horizon="1mo"), "counts shifts"),
        (lambda: counted_at(date(2024, 1, 1)), "Give it numbers"),
        (lambda: counted_at(10**9), "larger unit"),
    ],
)
def test_a_calendar_and_a_numeric_clock_never_mix(call, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        call()


def counted_at(at):
    return pf.FeatureSet({"n": RUNS.count()}, "at").compute({"tool": [0], "at": [at]}, workshop()[1])


def test_a_project_with_no_interval_makes_a_row_for_each_step_of_the_clock(tmp_path):
    pl.DataFrame({"tool": ["a"] * 4, "shift": [1, 2, 3, 4]}).write_csv(tmp_path / "runs.csv")
    settings = 'file = "runs.csv"\nkey = "tool"\ntime = "shift"\ntime_unit = "shift"'
    (tmp_path / "plainfeat.toml").write_text(f'log = "runs"\n[tables.runs]\n{settings}')
    assert pf.load_project(tmp_path / "plainfeat.toml").rows_at()["at"].to_list()[:3] == [2, 3, 4]
