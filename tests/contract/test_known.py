"""What is known at the prediction time, and what was observed at all."""

from datetime import datetime

import polars as pl
import pytest
from contract.examples import EVENTS, dates, declared, frame, times, values

import plainfeat as pf
from plainfeat import col

AROUND_NOON = times("03-05 11:00", "03-05 12:00", "03-05 12:00:00.000001")
RATED = frame(t=times("03-01 12:00"), rated=times("03-05 12:00"), x=[4.0])
OBSERVED = declared(observed_from="joined")
STORES = pf.Lookup("stores", key="store")


@pytest.mark.parametrize("known", ["rated", "4d", "96h"])
def test_a_record_counts_strictly_after_it_is_known(known):
    assert values(declared(known=known).count(), AROUND_NOON, RATED) == [0, 0, 1]


def test_a_record_known_early_still_waits_for_its_time():
    assert values(declared(known="k").count(), AROUND_NOON, frame(t=times("03-05 12:00"), k=times("03-01 09:00"))) == [
        0,
        0,
        1,
    ]


def test_a_record_with_no_known_time_is_never_known():
    assert values(declared(known="k").count(), times("12-01"), frame(t=times("03-01"), k=times(None))) == [0]


@pytest.mark.parametrize("known", ["rated", "4d"])
def test_a_column_is_missing_until_it_is_known_but_its_record_counts(known):
    events = declared(columns={"x": pf.Column(known=known)})
    assert values(events.mean("x"), AROUND_NOON, RATED) == [None, None, 4]
    assert values(events.count(), AROUND_NOON, RATED) == [1, 1, 1]


def test_masking_comes_before_filters_and_derived_columns():
    events = declared(columns={"x": pf.Column(known="rated")}, derived={"filled": col("x").fill_null(-1)})
    assert values(events.where(col("x").is_null()).count(), AROUND_NOON, RATED) == [1, 1, 0]
    assert values(events.sum("filled"), AROUND_NOON, RATED) == [-1, -1, 4]


def test_any_other_timestamp_is_missing_until_it_has_passed():
    assert values(EVENTS.max(col("rated") - col("t")), AROUND_NOON, RATED) == [None, None, 4]


def test_a_scheduled_timestamp_is_known_ahead():
    events = declared(columns={"rated": pf.Column(scheduled=True)})
    assert values(events.max(col("rated") - col("t")), AROUND_NOON, RATED) == [4, 4, 4]


def test_a_timestamp_in_a_lookup_is_masked_for_the_rows_and_through_a_link():
    stores = pl.DataFrame({"store": [9], "closed": times("03-05 12:00")})
    rows, events = frame(at=AROUND_NOON, store=[9] * 3), RATED.with_columns(store=9)
    linked = declared(links={"store": STORES}).any(col("closed").is_not_null())
    assert values(STORES["closed"].is_not_null(), rows, stores=stores) == [False, False, True]
    assert values(linked, rows, events, stores=stores) == [False, False, True]


def test_a_link_leads_nowhere_until_its_column_is_known():
    events = declared(columns={"store": pf.Column(known="rated")}, links={"store": STORES})
    stores = pl.DataFrame({"store": [9], "size": [30]})
    assert values(events.max("size"), AROUND_NOON, RATED.with_columns(store=9), stores=stores) == [None, None, 30]


def test_a_column_of_the_rows_is_masked_only_where_declared():
    rows = frame(at=AROUND_NOON, rated=times(*["03-05 12:00"] * 3), x=[4] * 3)
    assert values(col("rated").day(), rows) == [5, 5, 5]
    assert values(col("x", known="rated"), rows) == [None, None, 4]
    features = pf.FeatureSet({"x": col("x") * 2}, time="at", columns={"x": pf.Column(known="rated")})
    assert features.compute(rows, {})["x"].to_list() == [None, None, 8]


def test_codes_count_as_missing():
    events = frame(t=times("03-01", "03-02"), x=[999, 4])
    assert values(declared(columns={"x": pf.Column(codes=[999])}).mean("x"), times("04-01"), events) == [4]
    assert values(col("x", codes=[-1]), frame(x=[-1, 3])) == [None, 3]


def test_an_earlier_window_is_as_known_at_the_prediction_time():
    events = frame(t=times("01-20"), k=times("02-20"))
    assert values(declared(known="k").last("1mo").count().earlier(), times("03-01"), events) == [1]


def test_a_date_is_known_once_its_day_has_ended():
    at = times("03-05 00:00", "03-05 23:59", "03-06 00:00")
    events = frame(t=times("03-01 09:00"), day=dates("03-05"))
    assert values(EVENTS.count(), at, frame(t=dates("03-05"))) == [0, 0, 1]
    assert values(declared(known="day").count(), at, events) == [0, 0, 1]
    assert values(EVENTS.any(col("day").is_not_null()), at, events) == [False, False, True]


@pytest.mark.parametrize("delay", ["2d", "48h"])
def test_a_delay_after_a_date_runs_from_the_end_of_its_day(delay):
    assert values(declared(known=delay).count(), times("03-07 23:59", "03-08"), frame(t=dates("03-05"))) == [0, 1]


def test_events_before_observation_are_ignored_and_an_unobserved_window_is_missing():
    rows = frame(at=times(*["03-10"] * 4), joined=times("01-01", "02-15", "03-01", None))
    events = frame(t=times("02-10", "02-15"))
    assert values(OBSERVED.previous_calendar("month").count(), rows, events) == [2, 1, None, None]
    assert values(OBSERVED.count(), rows, events) == [2, 1, 0, None]
    assert values(OBSERVED.last_events(5).count(), rows, events) == [2, 1, 0, None]


def test_observation_can_start_at_one_time_for_everyone():
    rate = declared(observed_from=datetime(2024, 3, 1)).rate(per="1d")
    assert values(rate, times("03-01", "03-05"), frame(t=times("02-01", "03-02"))) == [None, 0.25]


@pytest.mark.parametrize(
    ("trend", "whole"), [("ratio_to_earlier", 2), ("change_from_earlier", 1), ("no_earlier_activity", False)]
)
def test_a_trend_needs_both_windows_wholly_observed(trend, whole):
    rows = frame(at=times("03-21", "03-21"), joined=times("03-01", "03-01 00:01"))
    events = frame(t=times("03-05", "03-15", "03-16"))
    assert values(getattr(OBSERVED.last("10d").count(), trend)(), rows, events) == [whole, None]


def test_a_trend_over_the_latest_events_needs_both_windows_full():
    events = frame(t=times("03-01", "03-02", "03-03", "03-04"), x=[1, 2, 4, 8])
    assert values(EVENTS.last_events(2).sum("x").ratio_to_earlier(), times("03-04", "03-05"), events) == [None, 4]


def test_a_corrected_version_is_replaced_for_every_aggregate_and_filter():
    plans = declared(pf.Versions, known="k")
    history = frame(t=times("01-01", "02-01", "02-01"), k=times("01-01", "02-01", "03-01"), plan=["a", "b", "a"])
    at = times("02-11", "03-11")
    assert values(plans.count(), at, history) == [2, 2]
    assert values(plans.changes("plan"), at, history) == [1, 0]
    assert values(plans.where(col("plan") == "b").count(), at, history) == [1, 0]
    assert values(plans.time_in_current(of="plan"), at, history) == [10, 70]


def test_a_rollup_holds_only_the_lines_known_so_far_and_dates_from_the_earliest():
    lines = declared(known="k")
    orders = lines.rollup("orders", by="invoice", columns={"basket": lines.sum("x")})
    events = frame(
        t=times("03-01", "03-03", "03-04", "03-04"),
        k=times("03-09", "03-03", "03-04", "03-04"),
        invoice=["A", "A", "B", None],
        x=[1, 10, 100, 1000],
    )
    at = times("03-04", "03-05", "03-10")
    assert values(orders.count(), at, events) == [1, 2, 2]
    assert values(orders.mean("basket"), at, events) == [10, 55, 55.5]
    assert values(orders.time_since_first(), at, events) == [1, 2, 9]


def test_a_rolled_up_record_that_began_before_observation_is_ignored_whole():
    orders = OBSERVED.rollup("orders", by="invoice", columns={"basket": OBSERVED.sum("x")})
    events = frame(t=times("03-01", "03-03", "03-04"), invoice=["A", "A", "B"], x=[1, 10, 100])
    assert values(orders.sum("basket"), frame(at=times("03-10"), joined=times("03-02")), events) == [100]
