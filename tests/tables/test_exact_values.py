"""Values that a plain conversion would change: float32, decimals, periods and fixed offsets."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import plainfeat as pf
from plainfeat.tables.parsing.conversion import as_written
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

LOG = pf.Events("log", key="k", time="t")


def read(source, frozen=None, use=Table.column):
    return use(Table.open(source, "rows", frozen={"x": frozen} if frozen else {}), "x")


def as_each_kind(frame, tmp_path):
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_csv(tmp_path / "t.csv", index=False)
    return [frame, frame.astype(object), pa.table(frame), tmp_path / "t.parquet", tmp_path / "t.csv"]


def test_a_float32_is_the_decimal_that_it_prints_as():
    singles = np.array([0.7, 0.3, 1e-30], np.float32)
    for values in (singles, list(singles), pl.Series(singles)):
        assert read({"x": values}).to_list() == [0.7, 0.3, 1e-30]
    assert read(pd.DataFrame({"x": singles}, dtype="Float32"))[0] == 0.7


def test_a_long_float32_column_gives_what_a_short_one_would(seed):
    rng = np.random.default_rng(seed)
    any_bits = rng.integers(2**32, size=200_000, dtype=np.uint32).view(np.float32)
    usual = [rng.normal(size=100_000), rng.integers(10**6, size=100_000) / 100, 2.0 ** np.arange(-149, 128), [0]]
    singles = pl.Series(np.concatenate([any_bits, np.concatenate(usual).astype(np.float32)])).extend_constant(None, 1)
    assert as_written(singles).equals(singles.cast(pl.String).cast(pl.Float64))


def test_decimals_keep_their_value():
    amounts = [Decimal(1) / 7000, Decimal("9e12"), Decimal("NaN"), None]
    assert read({"x": amounts}).to_list() == [1 / 7000, 9e12, None, None]
    assert read(pa.table({"x": pa.array([Decimal("1.25")], pa.decimal256(50, 2))}))[0] == 1.25
    long_id = 2**60 + 1
    for ids in ([Decimal(long_id)], pl.Series([long_id]).cast(pl.Decimal(38, 10))):
        assert read({"x": ids})[0] == read({"x": ids}, use=Table.key)[0] == long_id


def test_a_uuid_is_the_same_key_in_every_form():
    key = UUID(int=3**70)
    for source in ({"x": [key, str(key)]}, pa.table({"x": pa.array([key.bytes], pa.uuid())})):
        assert set(read(source, use=Table.key)) == {str(key)}


@pytest.mark.parametrize("frequency", ["M", "W", "Q", "Y", "D", "h"])
def test_a_period_is_known_once_it_has_ended_and_is_predicted_from_its_start(frequency, tmp_path):
    periods = pd.period_range("2023-01-02", periods=3, freq=frequency)
    log = pd.DataFrame({"k": 1, "t": periods, "x": [1, 10, 100]})
    inside = pd.DataFrame({"k": 1, "at": [periods[1].end_time.floor("s"), periods[2].start_time]})
    features = pf.FeatureSet({"total": LOG.sum("x")}, time="at")
    for source in as_each_kind(log, tmp_path)[: 5 if frequency in "MWD" else 4]:
        assert features.compute(inside, {"log": source})["total"].tolist() == [1, 11]
    assert read(log.rename(columns={"t": "x", "x": "y"}), use=Table.moment).to_list() == list(periods.start_time)


@pytest.mark.parametrize("hours", [5.5, 5.75, -3, 9.5])
def test_a_fixed_offset_keeps_its_wall_clock(hours, tmp_path):
    time = datetime(2024, 7, 1, 0, 10, tzinfo=timezone(timedelta(hours=hours)))
    for source in as_each_kind(pd.DataFrame({"x": [time, time]}), tmp_path):
        assert (read(source)[0], read(source).dt.hour()[0]) == (time, 0)


def test_an_offset_that_no_zone_keeps_is_refused_and_mixed_ones_are_in_utc(cells):
    with pytest.raises(pf.PlainfeatError, match="named zone"):
        read({"x": [datetime(2024, 7, 1, tzinfo=timezone(-timedelta(hours=3.5)))]})
    assert cells(["2024-01-01T10:00+01:00", "2024-07-01T10:00+02:00"]).column("x").dt.hour().to_list() == [9, 8]


def test_a_reading_with_exceptions_follows_them(cells):
    assert read({"x": np.float32([0.7])}, Reading("number", exceptions=("binary floats",)))[0] == float(np.float32(0.7))
    assert read(pd.DataFrame({"x": [pd.Period("2024-03")]}), Reading("date", exceptions=("period starts",)))[0] == date(
        2024, 3, 1
    )
    assert cells(["2024-03"], frozen={"x": Reading("date", "%Y-%m", exceptions=("period starts",))}).time("x")[
        0
    ] == date(2024, 3, 1)
    india = pd.DataFrame({"x": pd.to_datetime(["2024-03-01T06:00+05:30"])})
    assert (
        read(india, Reading("time", zone="UTC", exceptions=("offsets as UTC",)))[0].timetz()
        == datetime(1, 1, 1, 0, 30, tzinfo=UTC).timetz()
    )
    assert cells(["P1DT6H"], frozen={"x": Reading("time", exceptions=("durations as times",))}).column("x")[
        0
    ] == datetime(1900, 1, 1, 6)


def test_a_model_fitted_on_doubles_takes_float32_as_written_after_it_is_saved(tmp_path):
    rows = pl.DataFrame({"x": [0.5, 0.7] * 30, "y": [0.0, 10.0, 0.1, 10.1] * 15})
    pf.fit({"high": pf.col("x") >= 0.7}, rows, target="y").save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    assert model.predict(rows.cast({"x": pl.Float32})).tolist() == model.predict(rows).tolist()
