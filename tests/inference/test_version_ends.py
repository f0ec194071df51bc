"""Versions that end without a successor."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from backends.databases import DuckDB

import plainfeat as pf

PRICES = {"small": 5, "medium": 20, "large": 50}
LEASES = pf.Versions("leases", key="tenant", time="c1")


def leases(lapses):
    """`c2` is a lease's last day, and `c3` that of an inspection."""
    random, records = np.random.default_rng(0), []
    for tenant in range(300):
        start = date(2021, 1, 1) + timedelta(int(random.integers(0, 100)))
        while start < date(2023, 6, 1):
            end = start + timedelta(int(random.integers(90, 400)))
            inspected = start + timedelta(int(random.integers(0, 60)))
            records.append((tenant, start, inspected, end, str(random.choice(list(PRICES)))))
            start = end + timedelta(int(random.integers(60, 300)) if random.random() < lapses else 1)
    return pl.DataFrame(records, schema=["tenant", "c1", "c3", "c2", "size"], orient="row")


def discovered(table):
    months = pl.date_range(date(2022, 1, 1), date(2023, 5, 1), "1mo", eager=True).alias("at").to_frame()
    rows = table.select("tenant").unique(maintain_order=True).join(months, how="cross")
    held = rows.join(table, on="tenant").filter(pl.col("c1") < pl.col("at"), pl.col("at") <= pl.col("c2"))
    rows = rows.join(held.select("tenant", "at", "size"), on=["tenant", "at"], how="left", maintain_order="left")
    noise = np.random.default_rng(1).normal(size=rows.height)
    rows = rows.select("tenant", "at", rent=pl.col("size").replace_strict(PRICES, default=0) + noise)
    return pf.discover(rows, {"leases": table}, target="rent", time="at", schema=[LEASES], max_features=2), rows


def test_the_end_of_a_version_is_found_by_its_values_and_kept(tmp_path):
    tables = {"leases": leases(lapses=0.3)}
    model, rows = discovered(tables["leases"])
    assert model.question.tables[0].until == "c2"
    assert model.findings.fresh.evaluation["r2"] > 0.97
    model.save(tmp_path / "model.json")
    again = pf.load(tmp_path / "model.json").refit(rows, tables)
    assert again.question.tables[0].until == "c2"
    scored = DuckDB().run(again.to_sql(), tables | {"rows": rows.with_row_index("id")}).sort("id")
    np.testing.assert_allclose(scored["prediction"], again.prepare(tables).predict(rows), atol=1e-9)


def test_versions_that_never_lapse_are_left_as_declared():
    assert discovered(leases(lapses=0))[0].question.tables[0].until is None


def test_a_version_is_current_up_to_its_end():
    table = {"tenant": [1, 1], "c1": [date(2024, 1, 1), date(2024, 6, 1)], "c2": [date(2024, 3, 31), None], "n": [1, 2]}
    rows = pl.DataFrame({"tenant": 1, "at": [date(2024, 3, 31), date(2024, 4, 1), date(2024, 6, 2)]})
    ending = pf.Versions("leases", key="tenant", time="c1", until="c2")
    features = pf.FeatureSet({"now": ending.current("n"), "ever": ending.max("n")}, time="at")
    assert features["now"].describe() == "Current n"
    assert features.compute(rows, {"leases": pl.DataFrame(table)}).rows() == [(1, 1), (None, 1), (2, 2)]


def test_events_take_no_until():
    with pytest.raises(pf.PlainfeatError, match="still_open"):
        pf.Events("leases", key="tenant", time="c1", until="c2")
