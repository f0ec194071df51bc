"""SQL for dates, timestamps and time zones.

In this module, an "instant" is a timestamp without a time zone that holds the time in UTC. If the data has no time
zones, it holds the local time instead. The time between two instants is then a plain subtraction in every database,
whatever the time zone of the session.
"""

import re
from dataclasses import dataclass
from datetime import datetime

from plainfeat.backends.sql.dialects import Condition, Sql, all_of
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.values import Type, Value, Zoning, castable, has_type, raise_if
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import CALENDAR_PERIODS
from plainfeat.tables.parsing.number_times import EPOCHS, NO_TIME_DIGITS, NO_TIME_EPOCHS, digit_count

EPOCH = "CAST('1970-01-01 00:00:00' AS TIMESTAMP_NTZ)"
ONLY_ONE_ZONED = (
    "only one has a time zone, so they can't be compared. "
    'Declare the zone that is meant, such as zone="UTC", on the table or the column.'
)
_DAY = Duration(1, "d")
_JUST_BEFORE = "x - INTERVAL '0.000001' SECOND"
_INTERVALS = {"s": "SECOND", "m": "MINUTE", "h": "HOUR", "d": "DAY", "w": "DAY", "mo": "MONTH", "y": "YEAR"}
# PostgreSQL reads these zone names as fixed offsets with no daylight saving, so a city's name is used instead.
_CITIES = {"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
# For each field of an ISO timestamp: the separator before it, and its default value if the input lacks it.
_ISO = {"Y": ("", "1970"), "m": ("-", "01"), "d": ("-", "01"), "H": (" ", "00"), "M": (":", "00"), "S": (":", "00")}


@dataclass(frozen=True)
class WallClock:
    """Writes SQL that converts between UTC ("instant") and local time ("wall"). With no `zone`, they are equal."""

    r: Relation
    zone: Sql | str | None

    def wall(self, instant: Sql) -> Sql:
        return instant if self.zone is None else self.r.sql(self.r.dialect.utc_to_wall, utc=instant, zone=self.zone)

    def instant(self, wall: Sql, hint: str = "time") -> Sql:
        """Return SQL that converts the local time `wall` to UTC.

        When daylight saving repeats a local time, the first occurrence is used. When it skips one, the time moves
        forward.
        """
        r = self.r
        if self.zone is None:
            return wall
        if r.dialect.takes_first_of_repeated_times:
            return r.sql(r.dialect.wall_to_utc, wall=wall, zone=self.zone)
        wall = r.name(wall, f"{hint}_wall")
        yesterday = r.sql(r.dialect.wall_to_utc, wall=add_interval(r, wall, _DAY, -1), zone=self.zone)
        about = "At the offset of the day before. Where clocks go back, that is the first of two equal times."
        early = r.name(add_interval(r, yesterday, _DAY, 1), f"{hint}_early", about)
        later = r.sql(r.dialect.wall_to_utc, wall=wall, zone=self.zone)
        return r.dialect.case([(r.sql("shown = wall", shown=self.wall(early), wall=wall), early)], later)

    def day(self, instant: Sql) -> Sql:
        return self.r.sql("CAST(wall AS DATE)", wall=self.wall(instant))

    def shift(self, instant: Sql, length: Duration, steps: int, hint: str) -> Sql:
        """Return SQL that adds `steps` * `length` to the UTC timestamp `instant`.

        Days and longer units are added in local time, so that daylight saving does not change the time of day.
        """
        if steps == 0 or not length.follows_wall_clock:
            return add_interval(self.r, instant, length, steps)
        return self.instant(add_interval(self.r, self.wall(instant), length, steps), hint)

    def period_start(self, instant: Sql, period: str, steps: int, hint: str) -> Sql:
        """Return SQL for the start of the calendar period that contains `instant`, moved by `steps` periods.

        For example, with "month" and `steps=-1`, an instant on 15 March gives 1 February.
        """
        r, day = self.r, self.r.name(self.day(instant), "day")
        if period != "day" and r.dialect.name == "spark":
            # TRUNC is used because Spark's DATE_TRUNC would apply the session's time zone.
            day = r.dialect.call("TRUNC", [day, period])
        elif period != "day":
            day = r.dialect.call("DATE_TRUNC", [period, r.sql("CAST(x AS TIMESTAMP_NTZ)", x=day)])
        start = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=day)
        return self.instant(add_interval(r, start, CALENDAR_PERIODS[period], steps), hint)


@dataclass(frozen=True)
class KnownAfter:
    """SQL for the moment after which a value is known and may be used in a feature.

    The moment is either the end of the date `day`, or the UTC timestamp `instant`. A row never has both.
    """

    day: Sql | None
    instant: Sql | None


def add_interval(r: Relation, timestamp: Sql, length: Duration, steps: int) -> Sql:
    if steps == 0:
        return timestamp
    count = abs(steps) * length.count * (7 if length.unit == "w" else 1)
    return r.sql(f"x {'+' if steps > 0 else '-'} INTERVAL '{count}' {_INTERVALS[length.unit]}", x=timestamp)


def elapsed(r: Relation, earlier: Sql, later: Sql, unit_seconds: int) -> Sql:
    seconds = r.sql(r.dialect.seconds_between, earlier=earlier, later=later)
    return seconds if unit_seconds == 1 else r.sql("seconds / unit", seconds=seconds, unit=unit_seconds)


def units_since_epoch(r: Relation, timestamp: Sql, unit_seconds: int) -> Sql:
    return r.sql("CAST(FLOOR(x) AS BIGINT)", x=elapsed(r, r.sql(EPOCH), timestamp, unit_seconds))


def is_zoned(r: Relation, time: Value) -> Condition:
    return False if time.zoning.is_naive or time.constant is not None else has_type(r, time, "is_zoned")


def is_timestamp(r: Relation, time: Value) -> Condition:
    is_date = has_type(r, time, "is_date")
    return all_of(has_type(r, time, "is_time"), not is_date if isinstance(is_date, bool) else r.sql("NOT x", x=is_date))


def only_one_zoned(r: Relation, first: Value, second: Value) -> Condition:
    """Return the SQL condition that both values are timestamps, but only one has a stored or declared time zone."""
    a, b = (True if time.zoning.if_unzoned else is_zoned(r, time) for time in (first, second))
    differ = a != b if isinstance(a, bool) and isinstance(b, bool) else r.dialect.sql("a <> b", a=a, b=b)
    return all_of(differ, is_timestamp(r, first), is_timestamp(r, second))


def clock_of(r: Relation, time: Value) -> WallClock:
    """Return a converter between UTC and local time, for the time zone of the value `time`."""
    zoning = time.zoning
    if time.type is Type.DATE or zoning.is_naive or zoning.if_zoned == "UTC" == (zoning.if_unzoned or "UTC"):
        return WallClock(r, None)
    if zoning.if_zoned is not None and zoning.if_zoned == zoning.if_unzoned:
        return WallClock(r, _zone_name(zoning.if_zoned))
    if_zoned = _zone_name(zoning.if_zoned) if zoning.if_zoned else r.sql(r.dialect.session_zone)
    zone = r.dialect.case([(is_zoned(r, time), if_zoned)], _zone_name(zoning.if_unzoned or "UTC"))
    return WallClock(r, r.name(zone, "zone", "The zone whose calendar is followed."))


def as_naive(r: Relation, time: Value) -> Sql:
    """Return SQL that casts `time` to a timestamp without a time zone.

    A value that has a time zone is converted to the local time of the database session.
    """
    if isinstance(time.constant, datetime) or (time.type is Type.TIMESTAMP and time.zoning.is_naive):
        return time.sql
    wall = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=castable(r, time))
    if time.type is Type.UNKNOWN and r.dialect.name == "spark":
        wall = r.sql("CAST(CAST(x AS TEXT) AS TIMESTAMP_NTZ)", x=time.sql)
    return r.dialect.case([(has_type(r, time, "is_time"), wall)])


def timestamp_instant(r: Relation, time: Value) -> Sql:
    """Return SQL that converts the timestamp `time` to UTC. If the value may be a date, use `instant_of`."""
    zone = time.zoning.if_unzoned or "UTC"
    unzoned = WallClock(r, None if zone == "UTC" else _zone_name(zone)).instant(as_naive(r, time))
    return r.dialect.case([(is_zoned(r, time), r.sql(r.dialect.zoned_to_utc, x=castable(r, time)))], unzoned)


def instant_of(time: Value, clock: WallClock) -> Sql:
    """Return SQL that converts `time` to UTC. A date, or a constant with no zone, is read in the zone of `clock`."""
    r = clock.r
    if isinstance(time.constant, datetime) and time.zoning.is_naive:
        return clock.instant(time.sql)
    if (is_date := has_type(r, time, "is_date")) is False or (clock.zone is None and not time.zoning.if_unzoned):
        return timestamp_instant(r, time)
    midnight = clock.instant(r.dialect.case([(is_date, as_naive(r, time))]), "midnight")
    return r.dialect.case([(is_date, midnight)], timestamp_instant(r, time))


def local_time(r: Relation, time: Value) -> Sql:
    """Return SQL for `time` as a local time in its own time zone."""
    if time.type is Type.DATE or time.zoning.is_naive or time.zoning == Zoning():
        return as_naive(r, time)
    wall = clock_of(r, time).wall(timestamp_instant(r, time))
    return r.dialect.case([(has_type(r, time, "is_date"), as_naive(r, time))], wall)


def comparable_instants(r: Relation, first: Value, second: Value) -> tuple[Sql, Sql]:
    """Return SQL for two times in UTC. A date is read as midnight in the other value's time zone."""
    pairs = ((first, second), (second, first))
    a, b = (r.name_if_long(instant_of(time, clock_of(r, other)), "instant") for time, other in pairs)
    if first.constant is not None or second.constant is not None:
        return a, b
    clash = all_of(only_one_zoned(r, first, second), *(r.sql("x IS NOT NULL", x=time.sql) for time in (first, second)))
    return r.name_if_long(raise_if(r, clash, f"Of two times in a formula, {ONLY_ONE_ZONED}", a), "instant"), b


def known_after(r: Relation, time: Value, hint: str) -> KnownAfter:
    """Return `time` as a `KnownAfter`: a date goes into the field `day`, and a timestamp into `instant`."""
    is_date = has_type(r, time, "is_date")
    if is_date is True:
        return KnownAfter(time.sql, None)
    day = r.dialect.case([(is_date, r.sql("CAST(x AS DATE)", x=castable(r, time)))])
    instant = r.dialect.case([(is_date, None)], timestamp_instant(r, time))
    return KnownAfter(None if is_date is False else r.name(day, f"{hint}_day"), r.name(instant, f"{hint}_instant"))


def known_after_delay(start: KnownAfter, delay: Duration, clock: WallClock) -> KnownAfter:
    """Return `start` plus `delay`. If `start` is a date, the delay counts from the end of that day."""
    r, hint, day = clock.r, f"known_after_{delay}", None
    instant = None if start.instant is None else clock.shift(start.instant, delay, 1, hint)
    if start.day is not None:
        midnight = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=start.day)
        if delay.follows_wall_clock:
            day = r.name(r.sql("CAST(x AS DATE)", x=add_interval(r, midnight, delay, 1)), f"{hint}_day")
        else:
            day_end = clock.instant(add_interval(r, midnight, _DAY, 1), "day_end")
            last = r.sql(_JUST_BEFORE, x=add_interval(r, day_end, delay, 1))
            instant = last if instant is None else r.sql("COALESCE(a, b)", a=instant, b=last)
    return KnownAfter(day, None if instant is None else r.name(instant, hint))


def known_after_period(start: Value, period: Duration, delay: Duration | None, clock: WallClock) -> KnownAfter:
    """Return the moment when a value for a whole period, such as a monthly total, becomes known.

    That is `start` + `period` + `delay`, minus one microsecond. A prediction uses only values known strictly before it,
    so the microsecond lets a prediction at `start` + `period` + `delay` use the value.
    """
    r, hint = clock.r, f"end_of_{period}"
    end = clock.shift(r.name(instant_of(start, clock), "period_start"), period, 1, hint)
    if delay is not None:
        end = clock.shift(r.name(end, hint), delay, 1, f"known_after_{delay}")
    return KnownAfter(None, r.name(r.sql(_JUST_BEFORE, x=end), hint))


def from_numbers(r: Relation, column: Sql, format: str, zone: str | None, *, is_start: bool) -> Sql:
    """Return SQL that converts a column of numbers, such as 20240131, to dates or timestamps.

    A column that already holds dates or timestamps is accepted too. A month such as 202401 becomes its last day, or its
    first day if `is_start` is true. The SQL is one self-contained expression, so that it also works inside a subquery.
    """
    dialect, stored = r.dialect, Value(column, Type.UNKNOWN)
    is_time = has_type(r, stored, "is_time")
    number = dialect.case([(is_time, None)], dialect.sql("CAST(CAST(x AS TEXT) AS DOUBLE)", x=column))
    if format in EPOCHS:
        wall = as_naive(r, stored)
        unzoned = dialect.sql(dialect.wall_to_utc, wall=wall, zone=_zone_name(zone)) if zone else wall
        zoned = dialect.sql(dialect.zoned_to_utc, x=castable(r, stored))
        branches = [(has_type(r, stored, "is_zoned"), zoned), (is_time, unzoned)]
        utc = dialect.case(branches, _from_epoch(r, number, float(EPOCHS[format])))
        return dialect.sql(dialect.utc_to_zoned, utc=utc) if zone else utc
    time = _from_digits(r, number, format)
    if "%m" in format and "%d" not in format and not is_start:
        time = dialect.sql("x + INTERVAL '1' MONTH - INTERVAL '1' DAY", x=time)
    time = dialect.case([(is_time, as_naive(r, stored))], time)
    return time if "%H" in format else dialect.sql("CAST(x AS DATE)", x=time)


def _from_epoch(r: Relation, number: Sql, ticks: float) -> Sql:
    """Return SQL that converts a Unix time to a timestamp. `ticks` is 1 for seconds, 1000 for milliseconds, etc."""
    # Seconds and microseconds are added separately, because one large float multiplier would lose precision.
    template = f"""{EPOCH} + INTERVAL '1' SECOND * FLOOR(x / ticks)
        + INTERVAL '0.000001' SECOND * ROUND((x - FLOOR(x / ticks) * ticks) * scale)"""
    time = r.dialect.sql(template, x=number, ticks=ticks, scale=1e6 / ticks)
    missing = [r.dialect.sql("x / ticks BETWEEN a AND b", x=number, ticks=ticks, a=a, b=b) for a, b in NO_TIME_EPOCHS]
    return r.dialect.case([*((test, None) for test in missing), (r.dialect.sql(r.dialect.is_finite, x=number), time)])


def _from_digits(r: Relation, number: Sql, format: str) -> Sql:
    whole = r.dialect.sql("CAST(CAST(x AS BIGINT) AS TEXT)", x=number)
    digits, fields, start = r.dialect.call("LPAD", [whole, digit_count(format), "0"]), {}, 1
    for field in re.findall("%(.)", format):
        length = 4 if field == "Y" else 2
        fields[field] = r.dialect.call("SUBSTR", [digits, start, length])
        start += length
    if year := fields.get("y"):
        century = r.dialect.case([(r.dialect.sql("x < '70'", x=year), "20")], "19")
        fields["Y"] = r.dialect.call("CONCAT", [century, year])
    parts = [part for field, (separator, default) in _ISO.items() for part in (separator, fields.get(field, default))]
    time = r.dialect.sql("CAST(x AS TIMESTAMP_NTZ)", x=r.dialect.call("CONCAT", parts[1:]))
    is_placeholder = r.dialect.sql(r.dialect.matches, x=whole, pattern=NO_TIME_DIGITS)
    is_missing = r.dialect.case([(r.dialect.sql(r.dialect.is_finite, x=number), is_placeholder)], True)
    return r.dialect.case([(is_missing, None)], time)


def _zone_name(name: str) -> str:
    return _CITIES.get(name, name)
