"""Times that are stored as numbers give what ISO text gives."""

import sqlite3
from contextlib import closing
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import Column, PlainfeatError, col
from plainfeat.tables.formats.databases import opened
from plainfeat.tables.parsing.number_times import number_time_format
from plainfeat.tables.table import Table

TIMES = pl.Series([datetime(1999, 12, 31, 23), None, datetime(2024, 2, 29, 7), datetime(2031, 7, 1)])
ISO = {"%Y%m": "%Y-%m", "%Y%m%d": "%F"}
FORMATS = ["%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%s", "epoch ms", "epoch us", "epoch ns"]


def spelled(times, format):
    return times.dt.epoch(format[-2:]) if "epoch" in format else times.dt.strftime(format).cast(pl.Int64)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.Float64, pl.String])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("use", ["time", "moment"])
def test_numbers_give_the_times_that_iso_text_gives(format, dtype, use):
    numbers = spelled(TIMES, format).cast(dtype)
    table = Table.open({"x": numbers, "iso": TIMES.dt.strftime(ISO.get(format, "%F %T"))}, "log", learning=True)
    expected = getattr(table, use)("iso").to_list()
    assert number_time_format(numbers) == format
    assert getattr(table, use)("x").to_list() == table.column("x").to_list() == expected
    later = Table.open({"x": numbers[2:3]}, "log", frozen=table.readings())
    assert (later.moment if use == "moment" else later.column)("x").to_list() == expected[2:3]


def test_an_epoch_keeps_its_fraction_of_a_second():
    table = Table.open({"s": [1711400700.25], "text": ["1711400700.25"], "ns": [1711400700_250_000_999]}, "log")
    assert {table.time(name)[0] for name in table.names} == {datetime(2024, 3, 25, 21, 5, 0, 250_000)}


def test_epochs_at_midnight_are_dates_at_fit():
    assert Table.open({"x": [1711324800]}, "log", learning=True).time("x").to_list() == [date(2024, 3, 25)]


@pytest.mark.parametrize(
    ("real", "placeholders"),
    [(20240325, [0, 99991231, 99999999]), (202403, [0, 999912]), (1711400700_000, [0, -1, 253402300799_000])],
)
def test_zero_and_never_are_no_time(real, placeholders):
    times = Table.open({"x": [*placeholders * 900, real, *placeholders]}, "log").time("x")
    assert times.drop_nulls().dt.year().to_list() == [2024]


@pytest.mark.parametrize("low, high", [(0, 1), (0, 500), (1990, 2030), (10**5, 10**6), (20_100_000, 20_240_000)])
def test_counts_years_and_ids_are_not_times(low, high):
    numbers = pl.Series(np.random.default_rng(0).integers(low, high, 500))
    assert number_time_format(numbers) is None
    with pytest.raises(PlainfeatError, match="Declare the column's format"):
        Table.open({"x": numbers}, "log").time("x")


def test_a_day_that_no_calendar_has_is_named():
    with pytest.raises(PlainfeatError, match="20230230"):
        Table.open({"x": [20230130, 20230230]}, "log").time("x")


def test_later_epochs_in_another_unit_are_not_taken_for_1970():
    fitted = Table.open({"x": [1711400700_000]}, "log", learning=True)
    expected = fitted.time("x").to_list()
    for later in (1711400700, "2024-03-25 21:05:00"):
        assert Table.open({"x": [later]}, "log", frozen=fitted.readings()).column("x").to_list() == expected


@pytest.mark.parametrize("stored", [[1704074400, 1719799200], ["2023-12-31T21:00:00-05:00", "2024-06-30T22:00-04:00"]])
@pytest.mark.parametrize(
    "declared", [{"zone": "America/New_York"}, {"columns": {"t": Column(zone="America/New_York")}}]
)
def test_instants_are_shown_in_the_declared_zone(stored, declared):
    calls, rows = (
        pf.Events("calls", None, "t", **declared),
        {"at": pl.Series([2 * 10**15], dtype=pl.Datetime("us", "UTC"))},
    )
    found = pf.FeatureSet({"first": calls.first(col("t").hour()), "last": calls.latest(col("t").month())}, "at")
    assert found.compute(pl.DataFrame(rows), {"calls": {"t": stored}}).rows() == [(21, 6)]


def test_local_midnights_become_local_dates_in_a_tables_zone():
    days = pf.Events("days", None, "t", zone="Europe/Paris")
    tables = {"days": {"t": ["2024-01-01T00:00:00+01:00", "2024-07-01T00:00:00+02:00"]}}
    found = pf.FeatureSet({"last": days.latest("t")}, "at")
    batch = found.batch({"at": [datetime(2025, 1, 1)]}, tables, learning=True)
    batch.database.table("days").time("t")  # as the reading of the data does, before it looks at declarations
    assert batch.values(found.plan)[0].to_list() == [date(2024, 7, 1)]


@pytest.mark.parametrize("zero", ["0000-00-00", "0000-00-00 00:00:00"])
def test_zero_dates_are_missing_in_any_source(zero, tmp_path):
    frame = pl.DataFrame({"x": [zero, zero, "2024-03-25 21:05:00"]})
    frame.write_csv(tmp_path / "log.csv")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE log(x DATETIME)")
        database.executemany("INSERT INTO log VALUES (?)", frame.rows())
        with opened(database) as tables:
            tables["log"].fetch()
        for source in (frame, frame.to_pandas(), tmp_path / "log.csv", tables["log"]):
            assert Table.open(source, "log").column("x").to_list() == [None, None, datetime(2024, 3, 25, 21, 5)]
