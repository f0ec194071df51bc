"""Keys, lookups, names, and the frames that go in and come out."""

import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from contract.examples import EVENTS, declared, frame, times, values
from polars.testing import assert_frame_equal
from reference.formulas import AWKWARD_NAMES

import plainfeat as pf
from plainfeat import col

STORES = pf.Lookup("stores", key="store")
FEATURES = {"count": EVENTS.count(), "mean": EVENTS.mean("x"), "kind": EVENTS.latest("kind")}
ROWS = frame(id=[2, 1, 3, 1], at=times(*["03-01"] * 4))
HISTORY = frame(id=[1, 2, 1], t=times("02-01 09:00", "02-02", "02-03"), x=[1.5, None, 2.5], kind=["a", "b", "c"])
EXPECTED = pl.DataFrame({"count": [1, 2, 0, 2], "mean": [None, 2.0, None, 2.0], "kind": ["b", "c", None, "c"]})


def counts(row_keys, event_keys) -> list:
    rows = frame(id=row_keys, at=times(*["03-01"] * len(row_keys)))
    return values(EVENTS.count(), rows, frame(id=event_keys, t=times(*["02-01"] * len(event_keys))))


@pytest.mark.parametrize(
    ("row_keys", "event_keys"),
    [
        ([17850, 17851], [17850.0, 17851.5]),
        ([17850.0, 17851.5], [17850, 17851]),
        ([2**53 - 1, 2**53 + 1], [2.0**53 - 1]),
        ([2**62 + 1, 2**62], [2**62 + 1]),
        ([7, -1], pl.Series([7, 2**64 - 1], dtype=pl.UInt64)),
        (pl.Series([7, 8], dtype=pl.UInt64), pl.Series([7, 2**64 - 1], dtype=pl.UInt64)),
        (["007", "7"], ["007"]),
        (["a", "A"], pl.Series(["z", "a"], dtype=pl.Categorical)),
    ],
)
def test_keys_join_by_exact_value(row_keys, event_keys):
    assert counts(row_keys, event_keys) == [1, 0]


def test_a_float_too_large_to_be_an_exact_id_is_an_error():
    with pytest.raises(pf.PlainfeatError, match="exact id"):
        counts([2**53 + 1], [2.0**53])


def test_a_key_that_is_a_flag_against_a_number_is_an_error():
    with pytest.raises(pf.PlainfeatError, match="id"):
        counts([True], [1])


def test_the_parts_of_a_composite_key_stay_apart():
    rows = frame(a=["x", "xy", "x"], b=["yz", "z", None], at=times(*["03-01"] * 3))
    events = frame(a=["x"], b=["yz"], t=times("02-01"))
    assert values(pf.Events("events", key=["a", "b"], time="t").count(), rows, events) == [1, 0, None]


def test_a_row_with_no_key_or_no_time_gets_missing_values():
    rows = frame(id=[1, None, 1], at=times("03-01", "03-01", None))
    assert values(EVENTS.count(), rows, HISTORY) == [2, None, None]


def test_an_empty_key_column_takes_the_expected_type():
    assert counts([None], ["a"]) == [None]


def test_events_with_no_key_are_left_out_and_counted_in_a_warning():
    with pytest.warns(pf.PlainfeatWarning, match=r"\b3\b"):
        assert counts([1], [1, None, None, None]) == [1]


def test_one_table_can_be_declared_under_two_keys():
    payments = frame(card=[1, 1, 2], shop=[5, 6, 6], t=times("02-01", "02-02", "02-03"))
    by_card, by_shop = pf.Events("by_card", key="card", time="t"), pf.Events("by_shop", key="shop", time="t")
    rows = frame(card=[1], shop=[5], at=times("03-01"))
    assert values(by_card.count() * 10 + by_shop.count(), rows, by_card=payments, by_shop=payments) == [21]


def test_a_lookup_gives_missing_for_a_key_that_it_lacks():
    stores = pl.DataFrame({"store": [1, 2], "size": [10, 20]})
    assert values(STORES["size"], frame(store=[2, 3, None, 1]), stores=stores) == [20, None, None, 10]


def test_a_lookup_with_a_repeated_key_is_an_error():
    stores = pl.DataFrame({"store": [1, 1], "size": [10, 20]})
    with pytest.raises(pf.PlainfeatError, match="stores"):
        values(STORES["size"], frame(store=[1]), stores=stores)


def test_a_column_that_two_links_offer_is_an_error_until_one_is_named():
    trips, stores = declared(links={"start": STORES, "end": STORES}), pl.DataFrame({"store": [1, 2], "size": [10, 20]})
    events = frame(t=times("02-01"), start=[1], end=[2])
    assert values(trips.sum(STORES.value("size", via="end")), times("03-01"), events, stores=stores) == [20]
    with pytest.raises(pf.PlainfeatError, match="size"):
        values(trips.sum("size"), times("03-01"), events, stores=stores)


def test_an_absent_column_or_table_is_an_error_that_suggests_the_closest():
    with pytest.raises(pf.PlainfeatError, match='Did you mean "kind"'):
        values(EVENTS.latest("kinds"), ROWS, HISTORY)
    with pytest.raises(pf.PlainfeatError, match='Did you mean "event"'):
        values(EVENTS.count(), ROWS, event=HISTORY)


def test_an_aggregate_needs_a_prediction_time():
    with pytest.raises(pf.PlainfeatError, match="time"):
        values(EVENTS.count(), ROWS.drop("at"), HISTORY)


@pytest.mark.parametrize("first", range(0, len(AWKWARD_NAMES), 2))
def test_any_name_works_for_any_column_table_or_feature(first):
    key, time, value, link = ((AWKWARD_NAMES * 2)[first + step] for step in range(4))
    lookup = pf.Lookup(link, key=link)
    table = pf.Events(key, key=key, time=time, links={link: lookup})
    tables = {
        key: pl.DataFrame({key: [1, 1], time: times("02-01", "02-02"), value: [2, 3], link: [9, 8]}),
        link: pl.DataFrame({link: [9], value: [100]}),
    }
    features = {value: table.where(col(value) > 2).sum(value) + col(value), time: table.sum(lookup[value])}
    result = pf.FeatureSet(features, time=time).compute(
        pl.DataFrame({key: [1], time: times("03-01"), value: [10]}), tables
    )
    assert result.to_dicts() == [{value: 13, time: 100}]


def test_pandas_rows_give_a_pandas_frame_with_their_index():
    rows = ROWS.to_pandas().set_axis(pd.Index([40, 7, 7, 3], name="ticket"))
    before = rows.copy()
    result = pf.FeatureSet(FEATURES, time="at").compute(rows, {"events": HISTORY.to_pandas()})
    pd.testing.assert_index_equal(result.index, rows.index)
    pd.testing.assert_frame_equal(rows, before)
    assert_frame_equal(pl.from_pandas(result), EXPECTED)


def test_arrow_rows_give_an_arrow_table():
    result = pf.FeatureSet(FEATURES, time="at").compute(ROWS.to_arrow(), {"events": HISTORY.to_arrow()})
    assert isinstance(result, pa.Table)
    assert_frame_equal(pl.DataFrame(result), EXPECTED)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_and_tables_can_be_files(tmp_path, suffix):
    rows, events = tmp_path / f"rows.{suffix}", tmp_path / f"events.{suffix}"
    getattr(ROWS, f"write_{suffix}")(rows)
    getattr(HISTORY, f"write_{suffix}")(events)
    assert_frame_equal(pf.FeatureSet(FEATURES, time="at").compute(rows, {"events": str(events)}), EXPECTED)


def test_a_constant_feature_has_a_value_for_each_row():
    assert values(pf.constant(2) + 1, ROWS) == [3] * 4


def test_importing_the_package_loads_neither_numba_nor_scikit_learn():
    script = "import sys, plainfeat; print([name for name in ('numba', 'sklearn') if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"
