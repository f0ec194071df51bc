"""The rules for values that a database would settle in its own way."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from backends.runners import ROW_ID, InDatabase, numbered
from contract.examples import EVENTS, dates, declared, frame, times
from reference.agreement import differences, named

import plainfeat as pf
from plainfeat import col
from plainfeat.tables.readings import Reading


def in_sql(database, features, rows, session_zone="UTC", readings=None, **tables):
    """With nothing said of zones."""
    feature_set = pf.FeatureSet(named(features), time="at" if "at" in rows.columns else None, readings=readings)
    sql = feature_set.to_sql(database.dialect, row_id=ROW_ID)
    return database.run(sql, tables | {"rows": numbered(rows)}, session_zone).sort(ROW_ID).drop(ROW_ID)


def assert_as_local(database, features, rows, session_zone="UTC", readings=None, **tables):
    by_name = named(features)
    local = pf.FeatureSet(by_name, time="at" if "at" in rows.columns else None, readings=readings).compute(rows, tables)
    got = in_sql(database, features, rows, session_zone, readings, **tables)
    assert differences(by_name, got, local.to_dict(as_series=False)) == []


def test_what_overflows_or_has_no_value_is_null_and_never_an_error(database):
    numbers = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-200, 800.0, -800.0, 1e200, 1.7e308, -1.7e308, float("nan"), None]
    rows = pl.DataFrame({"a": numbers}).join(pl.DataFrame({"b": numbers}), how="cross")
    a, b = col("a"), col("b")
    features = [a + b, a - b, a * b, a / b, a.per(b), a**b, a**2, a.exp(), a.log(), a.sqrt(), a.asin(), 1 / (a * b)]
    assert_as_local(database, [*features, a.floor(), a * 0, 6 / a, a / 0, pf.constant(1) / 3], rows)


def test_whole_numbers_neither_overflow_nor_round(database):
    big = 2**62
    rows = frame(at=times("03-01", "03-01"), id=[big, big + 1], n=[big, -big], small=pl.Series([100, 7], dtype=pl.Int8))
    events = frame(t=times("02-01 09:00", "02-02 09:00", "02-03 09:00"), id=big + 1, n=[big, big + 1, big + 1])
    features = [col("n") * col("n"), col("n") + col("n"), col("small") * col("small"), col("small") / 2]
    features += [col("id") == big + 1, col("id") > col("n"), col("id").is_in([big]), col("id").together_with(col("n"))]
    features += [EVENTS.sum("n"), EVENTS.n_unique("n"), EVENTS.latest("n") == big + 1, col("id").floor() == big]
    assert_as_local(database, features, rows, events=events)


def test_a_sum_that_cancels_is_exactly_zero_and_equal_values_have_no_spread(database):
    events = frame(t=times("02-01 09:00", "02-02 09:00", "02-03 09:00"), x=[0.1, 0.2, -0.3], same=0.1)
    features = [EVENTS.sum("x"), EVENTS.mean("x"), EVENTS.std("same"), EVENTS.mean("same")]
    assert in_sql(database, features, frame(at=times("03-01")), events=events).row(0) == (0, 0, 0, 0.1)


def test_a_label_is_spelled_alike_whatever_its_type(database):
    floats = [7.0, -0.0, 2.5, 0.1, 1e-4, 1.5e-5, -1e-5, 1.5e-6, 1e-7, 12345678.5, 1e15, 1e19, 1.5e300, None]
    rows = pl.DataFrame({"x": floats, "d": Decimal("2.50"), "whole": Decimal("3.00"), "flag": True, "text": "7.0"})
    assert_as_local(database, [col(name).together_with("a") for name in rows.columns], rows)


def test_decimals_short_floats_and_categories_are_read_as_the_engine_reads_them(database):
    size = pl.Series(["small", "large", "Large"], dtype=pl.Categorical)
    events = frame(t=times("02-01 09:00", "02-02 09:00", "02-03 09:00"), size=size, price=[Decimal("0.10")] * 3)
    events = events.with_columns(short=pl.lit(0.1, pl.Float32))
    features = [EVENTS.most_common("size"), EVENTS.share(col("size") < "m"), EVENTS.sum("price"), EVENTS.sum("short")]
    assert_as_local(database, [*features, EVENTS.share(col("short") > 0.1)], frame(at=times("03-01")), events=events)


def test_what_fitting_froze_is_applied(database):
    rows = pl.DataFrame({"flag": [1, 0], "code": [17, 3], "town": [" Bath ", "N/A"], "wait": timedelta(hours=36)})
    rows = rows.cast({"flag": pl.Int32}) if database.dialect != "spark" else rows.drop("wait")
    frozen = {"flag": Reading("flag"), "code": Reading("text"), "town": Reading("text", tidy=True)}
    features = [col("flag"), col("code"), col("town"), *([col("wait") * 1] if "wait" in rows.columns else [])]
    assert_as_local(database, features, rows, readings={"(rows)": frozen | {"wait": Reading("duration")}})


def test_words_are_found_in_any_script_and_case(database):
    texts = ["Late REFUND.", "refunds", "a_refund", "ÉTÉ chaud", "répété", "Привет мир", "5 m²", "a+b (c)", None]
    words = ["refund", "été", "привет", "m", "a+b (c)"]
    assert_as_local(database, [col("text").mentions(word) for word in words], pl.DataFrame({"text": texts}))


def test_tied_records_go_by_the_values_that_are_read_in_the_order_of_their_names(database):
    events = frame(
        t=times(*["02-01 09:00"] * 5), unread=[5, 4, 3, 2, 1], a=["B", "a", None, "a", "B"], b=[9, 2, 7, 1, 8]
    )
    for table in (events, events.reverse()):
        features = [EVENTS.latest("a"), EVENTS.latest("b"), EVENTS.first("b"), EVENTS.last_events(3).sum("b")]
        assert in_sql(database, features, frame(at=times("03-01")), events=table).row(0) == ("a", 2, 7, 12)


@pytest.mark.parametrize("zone", ["Europe/London", "Australia/Lord_Howe", "America/Havana"])
def test_zoned_times_follow_the_sessions_clock_through_its_changes(database, zone):
    changes = [datetime(2024, *day, tzinfo=UTC) for day in [(3, 10), (3, 31), (4, 6), (10, 5), (10, 27), (11, 3)]]
    moments = pl.Series([day + timedelta(minutes=30 * n) for day in changes for n in range(-2, 34)])
    moments = moments.dt.convert_time_zone(zone)
    days = pf.Events("days", key="id", time="t")
    features = [EVENTS.last("1d").count(), EVENTS.last("1d").rate(per="1h"), EVENTS.previous_calendar("day").count()]
    features += [col("at").hour(), days.time_since_latest("hours"), days.last("1d").count()]
    rows, tables = frame(at=moments + timedelta(days=1)), {"days": frame(t=moments.dt.date().unique())}
    assert_as_local(database, features, rows, zone, events=frame(t=moments), **tables)


def test_a_tables_own_column_comes_before_a_lookups_of_the_same_name(database):
    linked = declared(links={"store": pf.Lookup("stores", key="store")})
    events = frame(t=times("02-01 09:00", "02-02 09:00"), store=[1, 2], name=["x", "y"])
    stores = pl.DataFrame({"store": [1, 2], "name": ["a", "b"], "size": [10, 20]})
    features = [linked.latest("name"), linked.sum("size")]
    assert in_sql(database, features, frame(at=times("03-01")), events=events, stores=stores).row(0) == ("y", 30)


def test_every_row_comes_out_once_even_with_a_repeated_or_missing_id(database):
    rows = frame(at=times("03-01", "03-01", "01-01", None), id=[1, 1, 1, None])
    sql = pf.FeatureSet({"id": col("id"), "n": EVENTS.count()}, time="at").to_sql(database.dialect)
    got = database.run(sql, {"rows": rows, "events": frame(t=times("02-01 09:00"))})
    assert got.sort("n").rows() == [(None, None), (1, 0), (1, 1), (1, 1)]


STORES = pf.Lookup("stores", key="id")
GRADED = declared(links={"id": pf.Lookup("stores", key="id", columns={"x": pf.Column(codes=[0])})})
LINKED = declared(links={"id": STORES})
NOON, ZONED = times("02-01 12:00"), times("02-01 12:00", zone="UTC")
UNCLEAR = {
    "a repeated key": (STORES["x"], {"stores": frame(x=[1, 2])}, "one record for each key"),
    "keys of two kinds": (EVENTS.count(), {"events": frame(t=NOON, id="001")}, "only one holds text|does not exist"),
    "a zone on one side": (EVENTS.count(), {"events": frame(t=ZONED)}, "only one has a time zone"),
    "times that may be dates": (EVENTS.count(), {"events": frame(t=times("02-01"))}, "is at midnight"),
    "a hidden lookup": (GRADED.sum("x"), {"events": frame(t=NOON, x=1), "stores": frame(x=[2])}, "(?i)ambiguous"),
    "dates that would escape their mask": (
        EVENTS.latest("ended"),
        {"events": frame(t=NOON, ended=["2024-12-31"])},
        "holds text",
    ),
    "such dates among words for none": (
        EVENTS.latest("ended"),
        {"events": frame(t=pl.concat([NOON] * 3), ended=["", "N/A", " 2024-12-31"])},
        "holds text",
    ),
    "such dates in a linked lookup": (
        LINKED.latest("closed"),
        {"events": frame(t=NOON), "stores": frame(closed=["2024-12-31"])},
        "holds text",
    ),
    "masked times that may be dates": (EVENTS.latest("x"), {"events": frame(t=NOON, x=times("03-01"))}, "at midnight"),
    "such times in a lookup": (STORES["x"].hour(), {"stores": frame(x=times("03-01"))}, "at midnight"),
    "such times in a linked lookup": (
        LINKED.latest("x"),
        {"events": frame(t=NOON), "stores": frame(x=times("03-01"))},
        "at midnight",
    ),
    "masked times with a zone": (EVENTS.latest("x"), {"events": frame(t=NOON, x=ZONED)}, "only one has a time zone"),
    "a start with a zone": (
        declared(observed_from="zoned").count(),
        {"events": frame(t=NOON)},
        "only one has a time zone",
    ),
    "a zone on one side of a formula": (col("at") - col("zoned"), {}, "only one has a time zone"),
    "a zone on one side of a key": (
        pf.Events("events", key="zoned", time="t").count(),
        {"events": frame(t=NOON, zoned=NOON)},
        "only one has a time zone",
    ),
    "a choice between such times": (col("plain").fill_null(col("zoned")), {}, "only one has a time zone"),
    "a name in two linked lookups": (
        declared(links={"id": STORES, "town": pf.Lookup("towns", key="id")}).sum("x"),
        {"events": frame(t=NOON, town=1), "stores": frame(x=[1]), "towns": frame(x=[2])},
        "(?i)ambiguous|`x` cannot be resolved",
    ),
    "a time minus a number": (col("at") - col("id"), {}, "two numbers or two times"),
    "a rounded id": (EVENTS.count(), {"events": frame(t=NOON, id=2.0**53)}, "exactly as floats"),
    "dates as text": (
        declared(columns={"t": pf.Column(kind="date", format="%d/%m/%Y")}).count(),
        {"events": frame(t=["02/05/2024"])},
        "holds text|02/05/2024",
    ),
}


@pytest.mark.parametrize("case", UNCLEAR)
def test_tables_that_would_give_wrong_values_stop_the_query(database, case):
    feature, tables, words = UNCLEAR[case]
    with pytest.raises(database.error, match=words):
        in_sql(database, [feature], frame(at=times("03-01 10:00"), zoned=ZONED, plain=NOON), **tables)


def test_a_date_that_stands_in_for_a_zoned_time_is_never_read_in_the_sessions_zone(database):
    rows = frame(time=times(None, "02-01 12:00", zone="Asia/Tokyo"), day=dates("03-01", "03-01"))
    days = col("day"), col("day", kind="date")
    undeclared, declared_day = (pf.FeatureSet({"x": col("time").fill_null(day).hour()}) for day in days)
    with pytest.raises(database.error, match="Declare kind"):
        InDatabase(database).compute(undeclared, rows, {})
    assert InDatabase(database).compute(declared_day, rows, {})["x"].to_list() == [0, 21]


def test_keys_that_were_text_at_fit_are_not_spelled_from_floats(database):
    rows, readings = frame(at=times("03-01")), {name: {"id": Reading("text")} for name in ("(rows)", "events")}
    assert_as_local(database, [EVENTS.count()], rows, readings=readings, events=frame(t=NOON))
    with pytest.raises(database.error, match="exactly as floats"):
        in_sql(database, [EVENTS.count()], rows, readings=readings, events=frame(t=NOON, id=1.0))


def test_constant_times_are_read_beside_their_column(database):
    rows = frame(
        day=dates("03-30", "03-31", None), time=times("03-31 00:30", "03-31 01:30", None, zone="Europe/London")
    )
    features = [col("day") == "2024-03-31", col("time") < "2024-03-31T02:00", col("time") - col("day")]
    features += [col("time") > datetime(2024, 3, 31, 1, tzinfo=UTC), col("day").fill_null(date(2024, 7, 1)).hour()]
    features += [col("time").fill_null(date(2024, 7, 1)), col("time").fill_null(datetime(2024, 7, 1, 9))]
    features += [col("time").time_since(date(2024, 3, 1), "hours"), col("day").is_in(["2024-03-30", "2024-01-01"])]
    by_name = named(features)
    got = InDatabase(database).compute(pf.FeatureSet(by_name), rows, {})
    assert differences(by_name, got, pf.FeatureSet(by_name).compute(rows).to_dict(as_series=False)) == []
