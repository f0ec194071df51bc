"""Rows for everyone in a lookup, and not only for those whom the log has seen."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.cli import main

LEAKS = pf.Events("leaks", key="pipe", time="found")
PIPES = pf.Lookup("pipes", key="ref", on="pipe", since="laid", until="removed")
TARGET, NOW = LEAKS.next("1mo").count() > 0, date(2023, 12, 1)


@pytest.fixture(scope="module")
def tables():
    """Iron pipes leak often. Of the plastic ones most never do."""
    random, count = np.random.default_rng(0), 300
    laid = [date(2015, 1, 1)] * 280 + [date(2023, 6, 1)] * 10 + [date(2024, 3, 1)] * 10
    removed = [date(2022, 7, 15)] * 20 + [date(2025, 1, 1)] * 5 + [None] * 275
    pipes = pl.DataFrame({"ref": [f"p{n:03}" for n in range(count)], "laid": laid, "removed": removed})
    pipes = pipes.with_columns(material=random.choice(["iron", "plastic"], count))
    leaks = pipes[np.repeat(np.arange(count), random.poisson(np.where(pipes["material"] == "iron", 9, 0.3)))]
    found = [datetime(2022, 1, 1) + timedelta(days) for days in random.uniform(0, 730, leaks.height)]
    in_service = pl.col("found").is_between("laid", pl.col("removed").fill_null(date.max))
    return {
        "pipes": pipes,
        "leaks": leaks.with_columns(found=pl.Series(found)).filter(in_service).select("found", pipe="ref"),
    }


@pytest.fixture(scope="module")
def model(tables):
    return pf.discover(LEAKS, tables, target=TARGET, population=PIPES, max_features=2)


def in_service(tables):
    return tables["pipes"]["ref"][20:290].to_list()


def test_everyone_in_service_is_predicted_for_and_learned_from(model, tables):
    rows = model.eligible(tables, NOW)
    assert rows["pipe"].to_list() == in_service(tables)
    assert 'for each pipe in "pipes".' in model.summary(500)
    is_plastic = (tables["pipes"]["material"][20:290] == "plastic").to_numpy()
    # Among those that have leaked, the rate would be several times this.
    assert model.predict_proba(rows, tables)[is_plastic, 1].mean() == pytest.approx(0.3 / 24, abs=0.008)
    assert model.forecast(tables, NOW)["pipe"].to_list() == in_service(tables)


def test_an_entity_has_rows_from_when_it_joined_until_it_left(tables):
    rows = pf.snapshots(LEAKS, tables, population=PIPES)
    spans = rows.group_by("pipe").agg(first=pl.min("at").dt.date(), last=pl.max("at").dt.date()).sort("pipe")
    assert spans.height == 290
    assert spans.row(0)[1:] == (date(2022, 2, 1), date(2022, 7, 1))
    assert spans.row(-1)[1:] == (date(2023, 7, 1), NOW)


def test_the_population_is_kept_by_a_file_a_refit_and_a_run_in_partitions(model, tables, tmp_path, monkeypatch):
    model.save(tmp_path / "model.json")
    again = pf.load(tmp_path / "model.json").refit(None, tables)
    assert again.question.population == model.question.population
    monkeypatch.setenv("PLAINFEAT_MEMORY", "8KB")
    for name, table in tables.items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    files = {name: tmp_path / f"{name}.parquet" for name in tables}
    assert again.eligible(files, NOW)["pipe"].to_list() == in_service(tables)


def test_without_one_the_summary_points_to_the_table_that_lists_more(tables):
    model = pf.discover(LEAKS, tables, target=TARGET, schema=[PIPES], max_features=1)
    assert "for each pipe that has had a leak." in model.summary(500)
    unseen = 300 - tables["leaks"]["pipe"].n_unique()
    assert f'{unseen} of the 300 in "pipes" have no record in "leaks"' in model.summary(500)


def test_a_project_file_names_it(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in tables.items():
        table.write_csv(f"{name}.csv")
    text = """log = "leaks"
    population = "pipes"
    target = 'leaks.next("1mo").count()'
    max_features = 1
    [tables]
    leaks = { file = "leaks.csv", key = "pipe", time = "found" }
    pipes = { file = "pipes.csv", key = "ref", on = "pipe", since = "laid", until = "removed" }
    """
    (tmp_path / "p.toml").write_text(text)
    assert pf.load_project("p.toml").rows_at(NOW)["pipe"].to_list() == in_service(tables)
    scoring = f"predict out/model.json leaks.csv --table pipes=pipes.csv --at {NOW} -o scores.csv"
    for command in ("discover p.toml --exclude pipes", scoring):
        with pytest.raises(SystemExit, match="0"):
            main(command.split())
    assert pl.read_csv("scores.csv")["pipe"].to_list() == in_service(tables)


def test_on_a_numeric_clock_its_limits_are_numbers():
    log = pf.Events("jams", key="line", time="shift", time_unit="shift")
    lines = pl.DataFrame({"line": [1, 2, 3], "from": [0, 20, 0], "to": [None, None, 10]})
    tables = {"jams": pl.DataFrame({"line": 1, "shift": [0, 35]}), "lines": lines}
    rows = pf.snapshots(log, tables, 10, population=pf.Lookup("lines", "line", since="from", until="to"))
    assert rows.rows() == [(1, 10), (3, 10), (1, 20), (1, 30), (2, 30)]


@pytest.mark.parametrize(
    ("population", "words"),
    [
        (pf.Lookup("pipes", key="ref"), "whose key is"),
        (LEAKS, "is a pf.Lookup"),
        ("pypes", 'No table "pypes"'),
        (pf.Lookup("pipes", key="ref", on="pipe", since="built"), "built"),
        (pf.Lookup("pipes", key="ref", on="pipe", since="material"), "material"),
    ],
)
def test_a_population_that_does_not_fit_is_refused(tables, population, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        pf.discover(LEAKS, tables, target=TARGET, population=population)


def test_supplied_rows_take_no_population():
    with pytest.raises(pf.PlainfeatError, match="make rows from a log"):
        pf.fit({"x": col("x")}, pl.DataFrame({"x": [1, 2], "y": [1, 2]}), target="y", population=PIPES)
