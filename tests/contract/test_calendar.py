"""Windows, dates, zones and the order of records."""

from datetime import datetime

import polars as pl
import pytest
from contract.examples import EVENTS, dates, declared, frame, times, values

import plainfeat as pf
from plainfeat import col

LONDON = "Europe/London"


def test_a_window_holds_its_start_and_adjacent_windows_share_no_event():
    events = frame(t=times("02-29 23:59", "03-01", "03-10 23:59", "03-11", "03-21"), x=[1, 2, 4, 8, 16])
    recent = EVENTS.last("10d").sum("x")
    assert [values(total, times("03-21"), events) for total in (recent, recent.earlier())] == [[8], [6]]


def test_an_earlier_window_is_measured_from_the_prediction_time_in_one_step():
    events = frame(t=times("01-30", "01-31", "02-28", "02-29"), x=[1, 2, 4, 8])
    assert values(EVENTS.last("1mo").sum("x").earlier(), times("03-31"), events) == [6]


@pytest.mark.parametrize(
    ("period", "first", "days"),
    [
        ("day", datetime(2024, 5, 14), 1),
        ("week", datetime(2024, 5, 6), 7),
        ("month", datetime(2024, 4, 1), 30),
        ("quarter", datetime(2024, 1, 1), 91),
        ("year", datetime(2023, 1, 1), 365),
    ],
)
def test_a_previous_calendar_period_is_the_last_whole_one(period, first, days):
    events = frame(t=pl.datetime_range(datetime(2022, 1, 1), datetime(2025, 1, 1), "12h", eager=True))
    window, at = EVENTS.previous_calendar(period), times("05-15 13:00")
    assert values(window.min("t"), at, events) == [first]
    assert values(window.active_days(), at, events) == [days]


def test_days_follow_the_wall_clock_and_hours_are_elapsed():
    at, events = times("03-31 12:00+01:00", zone=LONDON), frame(t=times("03-30 11:30", zone="UTC"))
    assert values(EVENTS.last("1d").count(), at, events) == [0]
    assert values(EVENTS.last("24h").count(), at, events) == [1]
    assert values(EVENTS.time_since_latest("days"), at, events) == pytest.approx([23.5 / 24])


def test_a_window_that_starts_at_a_repeated_time_starts_at_the_first():
    events = frame(t=times("10-27 00:29", "10-27 00:30", "10-27 01:30", zone="UTC"))
    assert values(EVENTS.last("1d").count(), times("10-28 01:30", zone=LONDON), events) == [2]


def test_a_window_that_starts_at_a_skipped_time_moves_forward():
    events = frame(t=times("03-31 00:45", "03-31 01:29", "03-31 01:30", zone="UTC"))
    assert values(EVENTS.last("1d").count(), times("04-01 01:30+01:00", zone=LONDON), events) == [1]


def test_a_prediction_time_in_a_repeated_hour_keeps_its_own_instant():
    at = times("10-27 01:30+01:00", "10-27 01:30+00:00", zone=LONDON)
    assert values(EVENTS.last("1d").count(), at, frame(t=times("10-27 01:00", zone="UTC"))) == [0, 1]


def test_calendar_days_are_those_of_the_prediction_time_zone():
    events = frame(t=times("02-29 14:00", "02-29 16:00", zone="UTC"))
    for zone, in_february, days in [("UTC", 2, 1), ("Asia/Tokyo", 1, 2)]:
        assert values(EVENTS.previous_calendar("month").count(), times("03-10", zone=zone), events) == [in_february]
        assert values(EVENTS.active_days(), times("03-10", zone=zone), events) == [days]


@pytest.mark.parametrize("options", [{"zone": "Asia/Tokyo"}, {"columns": {"t": pf.Column(zone="Asia/Tokyo")}}])
def test_a_declared_zone_places_unzoned_events(options):
    at = times("03-01 00:00", "03-01 01:00", zone="UTC")
    assert values(declared(**options).count(), at, frame(t=times("03-01 09:30"))) == [0, 1]


def test_a_declared_zone_places_unzoned_prediction_times():
    rows, events = frame(at=times("03-01 09:00", "03-01 10:00")), frame(t=times("03-01 00:30", zone="UTC"))
    assert values(declared(zone="Asia/Tokyo").count(), rows, events) == [0, 1]
    features = pf.FeatureSet({"n": EVENTS.count()}, time="at", columns={"at": pf.Column(zone="Asia/Tokyo")})
    assert features.compute(rows, {"events": events})["n"].to_list() == [0, 1]


def test_date_parts_are_on_the_wall_clock_of_the_column_and_monday_is_one():
    at = times("03-31 15:30", zone="Asia/Tokyo")
    assert [values(part, at) for part in (col("at").weekday(), col("at").hour(), col("at").month())] == [[1], [0], [4]]


@pytest.mark.parametrize(("coarse", "nanoseconds"), [("ms", 1_000_000), ("us", 1_000)])
def test_different_resolutions_are_compared_without_rounding(coarse, nanoseconds):
    tick = 1_709_285_400 * 10**9 + nanoseconds
    around = pl.Series([tick - 1, tick, tick + 1]).cast(pl.Datetime("ns"))
    on_tick = pl.Series([tick // nanoseconds]).cast(pl.Datetime(coarse))
    assert values(EVENTS.count(), around, frame(t=on_tick)) == [0, 0, 1]
    assert values(EVENTS.count(), on_tick, frame(t=around)) == [1]


def test_times_beyond_the_range_of_nanoseconds_still_compare():
    events = frame(t=[datetime(1500, 1, 1, 9), datetime(1969, 12, 31, 23), datetime(9999, 12, 31, 9)])
    at = times("03-01").cast(pl.Datetime("ns"))
    assert values(EVENTS.count(), at, events) == [2]
    assert values(EVENTS.last("1000y").count(), at, events) == [2]
    assert values(EVENTS.last("400y").count().earlier(), at, events) == [1]


def test_against_dates_the_prediction_time_and_the_start_of_observation_round_down():
    rows, events = (
        frame(at=times("03-05 18:00"), joined=times("03-03 18:00")),
        frame(t=dates("03-03", "03-04", "03-05")),
    )
    assert values(EVENTS.last("2d").count(), rows, events) == [2]
    assert values(EVENTS.time_since_latest(), rows, events) == [1]
    assert values(declared(observed_from="joined").rate(per="1d"), rows, events) == [1]


def test_a_date_ends_on_the_wall_clock_of_the_prediction_time():
    at = times("03-05 23:00+09:00", "03-06 00:00+09:00", zone="Asia/Tokyo")
    assert values(EVENTS.count(), at, frame(t=dates("03-05"))) == [0, 1]


def test_midnight_timestamps_against_other_times_are_an_error_that_asks():
    with pytest.raises(pf.PlainfeatError, match="kind"):
        values(EVENTS.count(), times("03-05 18:00"), frame(t=times("03-04", "03-05")))


@pytest.mark.parametrize(("kind", "count"), [("date", 1), ("time", 2)])
def test_a_declaration_decides_what_midnight_timestamps_are(kind, count):
    events = declared(columns={"t": pf.Column(kind=kind)})
    assert values(events.count(), times("03-05 18:00"), frame(t=times("03-04", "03-05"))) == [count]


def test_the_latest_record_goes_by_time_then_known_then_order_then_place():
    events = frame(
        t=times("03-02", "03-02", "03-02", "03-02", "03-01"),
        k=times("03-03", "03-03", "03-03", "03-02", "03-09"),
        n=[2, 2, 1, 9, 9],
        x=["second", "latest", "third", "fourth", "first"],
    )
    latest, seen = declared(known="k", order="n").last_events(1).latest("x"), []
    for _ in range(5):
        seen += values(latest, times("04-01"), events)
        latest = latest.earlier()
    assert seen == ["latest", "second", "third", "fourth", "first"]


def test_the_latest_value_is_missing_if_the_latest_record_has_none():
    assert values(EVENTS.latest("x"), times("04-01"), frame(t=times("03-01", "03-02"), x=[1, None])) == [None]
