"""Small inputs with the right answer: the basics, and faults that users of other tools have reported."""

import polars as pl
import pytest
from contract.examples import EVENTS, dates, declared, frame, times, values
from polars.testing import assert_frame_equal

import plainfeat as pf
from plainfeat import col


def test_the_previous_calendar_month_counts_only_its_own_completed_visits():
    status = ["completed", "completed", "cancelled", "completed", "completed"]
    visits = frame(t=times("01-31", "02-01", "02-10", "02-29", "03-02"), status=status)
    feature = EVENTS.where(col("status") == "completed").previous_calendar("month").count()
    assert values(feature, times("03-15"), visits) == [2]


def test_the_current_plan_is_the_one_in_force_at_the_prediction_time():
    plans = frame(t=times("01-01", "03-20"), plan=["Basic", "Plus"])
    assert values(declared(pf.Versions).current("plan"), times("03-15", "04-01"), plans) == ["Basic", "Plus"]


def test_a_refund_counts_only_once_it_is_recorded():
    refunds = frame(t=times("02-10"), recorded=times("04-02"))
    assert values(declared(known="recorded").count(), times("03-01", "05-01"), refunds) == [0, 1]


@pytest.mark.parametrize("feature", [EVENTS.next("1mo").count(), (EVENTS.next("1d").count() > 0).described("Soon")])
def test_a_feature_that_looks_ahead_is_refused_as_an_input(feature):
    with pytest.raises(pf.PlainfeatError, match=r"next|target"):
        values(feature, times("03-01"), frame(t=times("03-02")))


def test_a_rate_is_per_observed_time():
    visits = frame(id=[0, 1, 2, 2, 2, 3, 3, 3], t=times(*["03-14"] * 8))
    joined = times("03-08", "03-01", "03-08", "03-01", "03-08", "03-15")
    rows = frame(id=range(6), at=times(*["03-15"] * 6), joined=joined)
    rate = declared(observed_from="joined").last("28d").rate(per="7d")
    assert values(rate, rows, visits) == pytest.approx([1, 0.5, 3, 1.5, 0, None])


def test_a_trend_sets_the_recent_window_against_the_one_before():
    counts = [(2, 4), (4, 2), (3, 3), (1, 3), (0, 2)]
    days = [(who, day) for who, (before, now) in enumerate(counts) for day in ["01-15"] * before + ["02-15"] * now]
    visits = frame(id=[who for who, _ in days], t=times(*(day for _, day in days)))
    rows, count = frame(id=range(5), at=times(*["03-01"] * 5)), EVENTS.last("30d").count()
    assert values(count.ratio_to_earlier(), rows, visits) == [2, 0.5, 1, 3, None]
    assert values(count.change_from_earlier(), rows, visits) == [2, -2, 0, 2, 2]
    assert values(count.no_earlier_activity(), rows, visits) == [False, False, False, False, True]


def test_lines_have_directions_and_an_angle_between_them():
    coordinates = [(0, 0, 1, 1, 1, 0, 2, 1), (0, 0, 2, 2, 2, 0, 4, 2), (0, 0, 2, 2, 2, 0, 4, 4)]
    rows = pl.DataFrame(coordinates, schema=["Xa1", "Ya1", "Xa2", "Ya2", "Xb1", "Yb1", "Xb2", "Yb2"], orient="row")
    a, b = pf.line(("Xa1", "Ya1"), ("Xa2", "Ya2")), pf.line(("Xb1", "Yb1"), ("Xb2", "Yb2"))
    assert values(a.direction(), rows) == pytest.approx([0.785, 0.785, 0.785], abs=1e-3)
    assert values(b.direction(), rows) == pytest.approx([0.785, 0.785, 1.107], abs=1e-3)
    assert values(a.angle_to(b), rows) == pytest.approx([0, 0, 0.322], abs=1e-3)


def test_an_event_at_the_prediction_time_is_not_yet_known():
    assert values(EVENTS.sum("x"), times("06-01"), frame(t=times("05-31", "06-01"), x=[10, 99])) == [10]


@pytest.mark.parametrize("step", [1, -1])
def test_a_correction_applies_from_when_it_is_recorded_in_any_table_order(step):
    balances = frame(t=times("03-01", "03-01"), recorded=times("03-01", "03-09"), x=[50, 80])[::step]
    balance = declared(pf.Versions, known="recorded").current("x")
    assert values(balance, times("03-05", "03-10"), balances) == [50, 80]


def test_times_in_different_zones_are_compared_as_instants():
    at = times("03-01 11:00+02:00", "03-01 12:00+02:00", zone="Africa/Johannesburg")
    assert values(EVENTS.count(), at, frame(t=times("03-01 09:30", zone="UTC"))) == [0, 1]


@pytest.mark.parametrize(("event_zone", "row_zone"), [("UTC", None), (None, "UTC")])
def test_zoned_against_unzoned_times_is_an_error_that_names_both_columns(event_zone, row_zone):
    features = pf.FeatureSet({"n": pf.Events("events", key="id", time="seen_on").count()}, time="asked_on")
    rows = frame(asked_on=times("03-01 11:00", zone=row_zone))
    with pytest.raises(pf.PlainfeatError, match=r"(?s)(?=.*seen_on)(?=.*asked_on)"):
        features.compute(rows, {"events": frame(seen_on=times("03-01 09:30", zone=event_zone))})


def test_a_month_back_from_the_end_of_march_is_the_end_of_february():
    events = frame(t=times("02-28 12:00", "02-29 12:00", "03-01 12:00"))
    assert values(EVENTS.last("1mo").count(), times("03-31"), events) == [2]


def test_duplicate_rows_stay_and_keep_their_order():
    rows = frame(id=["A", "A", "B"], at=times(*["03-01"] * 3), label=[0, 1, 0])
    events = frame(id=["B", "A", "B"], t=times(*["02-01"] * 3))
    assert values(EVENTS.count() * 10 + col("label"), rows, events) == [10, 11, 20]


def test_an_entity_with_no_events_has_a_count_of_zero_and_no_share():
    features = pf.FeatureSet({"count": EVENTS.count(), "share": EVENTS.share("flag")}, time="at")
    rows, tables = frame(id=[1, 2], at=times("03-01", "03-01")), {"events": frame(t=times("02-01"), flag=[True])}
    expected = pl.DataFrame({"count": [1, 0], "share": [1.0, None]})
    assert_frame_equal(features.compute(rows, tables), expected)
    assert_frame_equal(features.compute(rows[1:], tables), expected[1:])


@pytest.mark.parametrize(
    "events", [frame(t=times(), x=pl.Series(dtype=pl.Float64)), pl.DataFrame({"id": [], "t": [], "x": []})]
)
def test_a_table_with_no_rows_gives_the_same_columns(events):
    features = pf.FeatureSet({"count": EVENTS.count(), "mean": EVENTS.last("7d").mean("x")}, time="at")
    expected = pl.DataFrame({"count": [0], "mean": pl.Series([None], dtype=pl.Float64)})
    assert_frame_equal(features.compute(frame(at=times("03-01")), {"events": events}), expected)


def test_an_event_with_no_time_is_left_out_and_the_user_is_told():
    events = frame(t=dates("03-01", None, "03-02"), x=[2, 5, 4])
    with pytest.warns(pf.PlainfeatWarning, match=r"\b1 .*no time"):
        assert values(EVENTS.sum("x"), times("03-03"), events) == [6]


def test_division_by_zero_is_missing():
    assert values(col("a") / col("b"), frame(a=[6, 0, 6], b=[0, 0, 3])) == [None, None, 2]


@pytest.mark.parametrize("step", [1, -1])
def test_columns_named_like_keywords_work_in_any_order(step):
    table = pf.Events("rows", key="index", time="time")
    events = pl.DataFrame({"index": [1, 1], "time": times("02-01", "02-02"), "rows": [1, 0], "count": [5, 7]})
    rows = pl.DataFrame({"index": [1], "time": times("03-01"), "rows": [3], "count": [100]})
    features = {"count": table.where(col("rows") > 0).sum("count") + col("count"), "index": table.count()}
    result = pf.FeatureSet(features, time="time").compute(
        rows.select(rows.columns[::step]), {"rows": events.select(events.columns[::step])}
    )
    assert result.to_dicts() == [{"count": 105, "index": 2}]


def test_integer_keys_of_different_widths_join():
    rows = frame(id=pl.Series([7], dtype=pl.Int32), at=times("03-01"))
    assert values(EVENTS.count(), rows, frame(id=[7], t=times("02-01"))) == [1]


def test_a_number_key_against_a_text_key_is_an_error_that_names_both_columns():
    feature = pf.Events("events", key="agent", on="spy", time="t").count()
    with pytest.raises(pf.PlainfeatError, match=r"(?s)(?=.*agent)(?=.*spy)"):
        values(feature, frame(spy=[7], at=times("03-01")), frame(agent=["007"], t=times("02-01")))


def test_a_table_can_be_both_the_rows_and_their_history():
    purchases = frame(t=times("03-01", "03-02", "03-03"), x=[5, 7, 20])
    features = pf.FeatureSet({"own": col("x"), "count": EVENTS.count(), "mean": EVENTS.mean("x")}, time="t")
    assert features.compute(purchases, {"events": purchases}).rows() == [(5, 0, None), (7, 1, 5), (20, 2, 6)]
