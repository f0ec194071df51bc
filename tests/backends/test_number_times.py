"""Every back end reads times that are stored as numbers as it reads the times themselves."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.api.feature_set import FeatureSet

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")


def spelled(format):
    time = pl.col("t")
    return (time.dt.epoch(format[-2:]) if "epoch" in format else time.dt.strftime(format).cast(pl.Int64)).fill_null(0)


def world(count):
    rng = np.random.default_rng(count)
    times = [datetime(1999, 6, 1) + timedelta(seconds=int(s)) for s in rng.integers(0, 86_400 * 500, count)]
    return pl.DataFrame({"home": rng.integers(0, 3, count), "t": times})


def features(**declared):
    log = pf.Events("log", key="home", time="t", **declared)
    return {"n": log.last("2mo").count(), "since": log.time_since_latest("seconds"), "day": log.max(col("t").weekday())}


@pytest.mark.parametrize(
    ("format", "zone"), [("%Y%m", None), ("%Y%m%d%H", None), ("epoch ns", None), ("%s", "Australia/Sydney")]
)
def test_a_fitted_format_is_followed(backend, format, zone):
    rows = world(30).with_columns(spelled(format)).rename({"t": "at"})
    tables = {"log": world(300).with_columns(pl.when(pl.col("home") < 2).then("t")).with_columns(spelled(format))}
    found = FeatureSet(features(zone=zone), "at", columns={"at": pf.Column(zone=zone)})
    batch = found.batch(rows, tables, learning=True)
    expected = batch.values(found.plan)
    got = backend.compute(
        FeatureSet.frozen({name: found[name].node for name in found}, batch, found.columns), rows, tables
    )
    assert [column.to_list() for column in got] == [column.to_list() for column in expected]


@pytest.mark.parametrize("format", ["%y%m%d", "epoch ms"])
def test_a_declared_format_serves_for_numbers_and_for_times(backend, format):
    rows, log = world(30).rename({"t": "at"}), world(300).with_columns(pl.col("t") + timedelta(milliseconds=123))
    log = log.with_columns(pl.col("t").dt.date()) if format == "%y%m%d" else log
    expected = FeatureSet(features(), "at").compute(rows, {"log": log})
    found = FeatureSet(features(columns={"t": pf.Column(format=format)}), "at")
    for stored in (log, log.with_columns(spelled(format).cast(pl.Float64))):
        got = backend.compute(found, rows, {"log": stored})
        assert [column.to_list() for column in got] == [
            pytest.approx(column.to_list(), abs=1e-5) for column in expected
        ]
