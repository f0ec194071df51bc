"""Numeric clocks, rates, holidays and matrices for trees are the same on every back end."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from api.test_found_features import homes
from backends.runners import ROW_ID, numbered
from backends.test_sql_models import assert_same_predictions
from polars.testing import assert_frame_equal
from questions.test_rates import machines
from reference.agreement import agree
from reference.evaluation import evaluate

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.durations import CLOCK_ZERO


def features(log, length):
    visits = log.rollup("visits", by="visit", columns={"total": log.sum("x")})
    return {
        "mean": log.last(length(7)).mean("x"),
        "growth": log.last(length(10)).count().ratio_to_earlier(),
        "wait": log.time_since_latest(),
        "slope": log.last(length(30)).slope("x"),
        "rate": log.rate(per=length(5)),
        "decayed": log.decayed_sum("x", half_life=length(4)),
        "season": log.same_period(length(2), ago=length(7)).count().usual(2),
        "visits": visits.last(length(20)).max("total"),
    }


@pytest.mark.parametrize("step", [1, 0.25])
def test_a_numeric_clock_gives_the_values_of_as_many_days(backend, step):
    random = np.random.default_rng(0)
    times = random.permutation(np.arange(-20, 130)) * step
    log = {"who": random.integers(0, 3, 150), "t": times, "seen": times + random.integers(0, 3, 150)}
    log = pl.DataFrame(log | {"visit": random.integers(0, 20, 150), "x": random.normal(size=150)})
    rows = pl.DataFrame({"who": random.integers(0, 4, 20), "t": random.integers(-5, 140, 20) * step, "since": -9})
    declared = {"key": "who", "time": "t", "known": "seen", "observed_from": "since"}
    counted = features(pf.Events("log", **declared, time_unit="cycle"), int)
    got = backend.compute(pf.FeatureSet({**counted, "twice": col("t") * 2}, "t"), rows, {"log": log})
    assert got["twice"].to_list() == (2 * rows["t"]).to_list()

    def dated(frame, *names):
        return frame.with_columns(pl.Series(n, [CLOCK_ZERO + timedelta(days) for days in frame[n]]) for n in names)

    on_days = features(
        pf.Events("log", **declared, columns={n: pf.Column(kind="time") for n in ("t", "seen")}), "{}d".format
    )
    records = {"log": dated(log, "t", "seen").to_dicts()}
    expected = evaluate({n: f.node for n, f in on_days.items()}, dated(rows, "t", "since").to_dicts(), records, "t")
    assert all(all(map(agree, got[name], expected[name])) for name in counted)


@pytest.fixture(scope="module")
def rates():
    return pf.discover(machines(0, 4_000)[0].drop("cost"), target="faults", exposure="Stunden")


def test_a_rate_is_multiplied_by_its_exposure_and_a_bad_one_raises(database, rates):
    rows = machines(1, 50)[0]
    assert_same_predictions(database, rates, rows, {})
    with pytest.raises(Exception, match="a number above 0"):
        database.run(rates.to_sql(database.dialect, row_id=ROW_ID), {"rows": numbered(rows.with_columns(Stunden=0.0))})


def test_spark_rows_bring_their_exposure(spark_sql, rates):
    rows = numbered(machines(1, 50)[0])
    got = pl.DataFrame(rates.predict(spark_sql.frame(rows)).toArrow()).sort(ROW_ID)
    assert got["prediction"].to_numpy() == pytest.approx(rates.predict(rows))


def test_a_date_beyond_the_frozen_holidays_raises(database):
    sql = pf.FeatureSet({"off": col("day").is_holiday("JP", years=(2020, 2021))}).to_sql(database.dialect)
    with pytest.raises(Exception, match="frozen for 2020 to 2021"):
        database.run(sql, {"rows": pl.DataFrame({"id": [1, 2], "day": [date(2021, 5, 5), date(2022, 1, 1)]})})


def test_the_matrix_for_trees_is_the_same_in_sql(database):
    def with_more(rows):
        floor, has_lift = pl.col("ad_id") % 4 * 7, pl.col("ad_id") % 3 == 0
        return rows.with_columns(pl.col("y") + floor.sin() + has_lift, floor=floor, has_lift=has_lift).drop("ad_id")

    found = pf.find_features(with_more(homes(0, 1_500)), target="y", columns={"floor": pf.Column(kind="category")})
    assert "floor" in found.categories and "has_lift" in found.columns
    rows = with_more(homes(1, 60))
    rows[0, "city: {name}"], rows[1, "floor"], rows[2, "floor"] = "unseen", 5, None
    got = (
        database.run(found.to_sql(database.dialect, row_id=ROW_ID), {"rows": numbered(rows)}).sort(ROW_ID).drop(ROW_ID)
    )
    assert_frame_equal(got, found.matrix(rows).cast({pl.selectors.enum(): pl.String}))


def test_the_matrix_for_trees_is_the_same_on_spark(spark):
    found, rows = pf.find_features(homes(0, 1_500), target="y"), homes(1, 60)
    got = pl.from_arrow(found.matrix(spark.createDataFrame(numbered(rows).to_arrow())).toArrow()).sort(ROW_ID)
    assert_frame_equal(got[list(found.columns)], found.matrix(rows).cast({pl.selectors.enum(): pl.String}))
