"""Dates, timestamps and zones.

An instant is a timestamp with no zone that shows UTC, or the wall clock where nothing has a zone. That makes elapsed
time plain arithmetic in every database, whatever the session's zone.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.steps import Relation
from plainfeat.backends.sql.values import Type, Value, Zoning, has_type, loosened, refused_if
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.windows import CALENDAR_PERIODS

_INTERVALS = {"s": "SECOND", "m": "MINUTE", "h": "HOUR", "d": "DAY", "w": "DAY", "mo": "MONTH", "y": "YEAR"}
# PostgreSQL takes these for abbreviations, which have no summer time.
_PLACES = {"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
ONE_ZONE = (
    "only one has a time zone, so they can't be compared. "
    'Declare the zone that is meant, such as zone="UTC", on the table or the column.'
)


@dataclass(frozen=True)
class Clock:
    """A wall clock. With no `zone`, it shows the instants themselves."""

    r: Relation
    zone: Sql | None

    def wall(self, instant: Sql) -> Sql:
        return instant if self.zone is None else self.r.sql(self.r.dialect.utc_to_wall, utc=instant, zone=self.zone)

    def instant(self, wall: Sql, hint: str = "time") -> Sql:
        """A repeated time is the first, and a skipped one moves forward."""
        r = self.r
        if self.zone is None:
            return wall
        if r.dialect.takes_first_of_repeated_times:
            return r.sql(r.dialect.wall_to_utc, wall=wall, zone=self.zone)
        wall, day = r.name(wall, f"{hint}_wall"), Duration(1, "d")
        yesterday = r.sql(r.dialect.wall_to_utc, wall=moved(r, wall, day, -1), zone=self.zone)
        about = "At the offset of the day before. Where clocks go back, that is the first of two equal times."
        early = r.name(moved(r, yesterday, day, 1), f"{hint}_early", about)
        later = r.sql(r.dialect.wall_to_utc, wall=wall, zone=self.zone)
        return r.dialect.case([(r.sql("shown = wall", shown=self.wall(early), wall=wall), early)], later)

    def day(self, instant: Sql) -> Sql:
        return self.r.sql("CAST(wall AS DATE)", wall=self.wall(instant))

    def day_start(self, day: Sql) -> Sql:
        return self.instant(self.r.sql("CAST(x AS TIMESTAMP_NTZ)", x=day), "midnight")

    def shifted(self, instant: Sql, length: Duration, times: int, hint: str) -> Sql:
        if times == 0 or not length.follows_wall_clock:
            return moved(self.r, instant, length, times)
        return self.instant(moved(self.r, self.wall(instant), length, times), hint)

    def period_start(self, instant: Sql, period: str, back: int, hint: str) -> Sql:
        r, day = self.r, self.r.name(self.day(instant), "day")
        # Spark's DATE_TRUNC would go by way of the session's zone.
        first = r.dialect.call("TRUNC", [day, period]) if r.dialect.name == "spark" else None
        first = first or r.dialect.call("DATE_TRUNC", [period, r.sql("CAST(x AS TIMESTAMP_NTZ)", x=day)])
        start = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=day if period == "day" else first)
        return self.instant(moved(r, start, CALENDAR_PERIODS[period], -back), hint)


@dataclass(frozen=True)
class Moment:
    """When something becomes known: once `day` has ended, or `instant` has passed. At most one has a value."""

    day: Sql | None
    instant: Sql | None


class Standpoint:
    """The rows' column `name` of prediction times. `sample` has its type, and can stand where the rows aren't seen."""

    def __init__(self, r: Relation, name: str, at: Value, sample: Sql) -> None:
        self.r, self.name, self.at, self._sample = r, name, at, sample

    def in_zone(self, zone: str | None) -> "Standpoint":
        """A table's zone also serves for prediction times that have none."""
        if zone is None or self.at.zoning.if_unzoned is not None:
            return self
        zoning = replace(self.at.zoning, if_unzoned=zone, is_plain=False)
        return Standpoint(self.r, self.name, replace(self.at, zoning=zoning), self._sample)

    @cached_property
    def clock(self) -> Clock:
        return clock_of(self.r, self.at)

    def clock_for(self, records: Relation) -> Clock:
        """The same clock, for working things out once for each record."""
        return clock_of(records, replace(self.at, sql=self._sample))

    @cached_property
    def instant(self) -> Sql:
        return self.r.name(exact_instant(self.r, self.at), "at_instant")

    @cached_property
    def today(self) -> Sql:
        return self.r.name(self.clock.day(self.instant), "today")

    def has_passed(self, r: Relation, moment: Moment) -> Sql:
        limits = ((moment.day, self.today), (moment.instant, self.instant))
        tests = [r.sql("a < b", a=time, b=limit) for time, limit in limits if time is not None]
        return tests[0] if len(tests) == 1 else r.sql("a OR b", a=tests[0], b=tests[1])


def moved(r: Relation, timestamp: Sql, length: Duration, times: int) -> Sql:
    if times == 0:
        return timestamp
    count = abs(times) * length.count * (7 if length.unit == "w" else 1)
    interval = r.sql(f"INTERVAL '{count}' {_INTERVALS[length.unit]}")
    return r.sql("x + length" if times > 0 else "x - length", x=timestamp, length=interval)


def is_zoned(r: Relation, time: Value) -> Sql | bool:
    if time.type is Type.DATE or time.zoning.is_plain or time.constant is not None:
        return False
    return has_type(r, time, "is_zoned")


def is_timestamp(r: Relation, time: Value) -> Sql | bool:
    is_date = has_type(r, time, "is_date")
    return all_of(has_type(r, time, "is_time"), not is_date if isinstance(is_date, bool) else r.sql("NOT x", x=is_date))


def zones_differ(r: Relation, first: Value, second: Value) -> Sql | bool:
    """Whether both are timestamps, and only one has a zone of its own or a declared one."""
    a, b = (bool(time.zoning.if_unzoned) or is_zoned(r, time) for time in (first, second))
    differ = a != b if isinstance(a, bool) and isinstance(b, bool) else r.dialect.sql("a <> b", a=a, b=b)
    return all_of(differ, is_timestamp(r, first), is_timestamp(r, second))


def clock_of(r: Relation, time: Value) -> Clock:
    """That of the value's own zone."""
    zoning = time.zoning
    if time.type is Type.DATE or zoning.is_plain or zoning.if_zoned == "UTC" == (zoning.if_unzoned or "UTC"):
        return Clock(r, None)
    if zoning.if_zoned is not None and zoning.if_zoned == zoning.if_unzoned:
        return Clock(r, zone_name(r, zoning.if_zoned))
    if_zoned = zone_name(r, zoning.if_zoned) if zoning.if_zoned else r.sql(r.dialect.session_zone)
    zone = r.dialect.case([(is_zoned(r, time), if_zoned)], zone_name(r, zoning.if_unzoned or "UTC"))
    return Clock(r, r.name(zone, "zone", "The zone whose calendar is followed."))


def as_stored(r: Relation, time: Value) -> Sql:
    """A timestamp with no zone: midnight for a date, and the session's wall clock for a zoned time."""
    if isinstance(time.constant, datetime) or (time.type is Type.TIMESTAMP and time.zoning.is_plain):
        return time.sql
    wall = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=loosened(r, time))
    if time.type is Type.UNKNOWN and r.dialect.name == "spark":
        wall = r.sql("CAST(CAST(x AS TEXT) AS TIMESTAMP_NTZ)", x=time.sql)
    return r.dialect.case([(has_type(r, time, "is_time"), wall)])


def exact_instant(r: Relation, time: Value) -> Sql:
    """Of a timestamp."""
    declared = time.zoning.if_unzoned
    unzoned = Clock(r, None if declared in (None, "UTC") else zone_name(r, str(declared))).instant(as_stored(r, time))
    return r.dialect.case([(is_zoned(r, time), r.sql(r.dialect.zoned_to_utc, x=loosened(r, time)))], unzoned)


def instant_of(time: Value, clock: Clock) -> Sql:
    """A date, or a constant with no zone, is read on `clock`."""
    r = clock.r
    if isinstance(time.constant, datetime) and time.zoning.is_plain:
        return clock.instant(time.sql)
    if (is_date := has_type(r, time, "is_date")) is False or (clock.zone is None and not time.zoning.if_unzoned):
        return exact_instant(r, time)
    midnight = clock.instant(r.dialect.case([(is_date, as_stored(r, time))]), "midnight")
    return r.dialect.case([(is_date, midnight)], exact_instant(r, time))


def wall_of(r: Relation, time: Value) -> Sql:
    """On the clock of the value's own zone."""
    if time.type is Type.DATE or time.zoning.is_plain or time.zoning == Zoning():
        return as_stored(r, time)
    wall = clock_of(r, time).wall(exact_instant(r, time))
    return r.dialect.case([(has_type(r, time, "is_date"), as_stored(r, time))], wall)


def instants_of(r: Relation, first: Value, second: Value) -> tuple[Sql, Sql]:
    """Two times that meet: a date is midnight in the other's zone."""
    one, other = (r.brief(instant_of(a, clock_of(r, b)), "instant") for a, b in ((first, second), (second, first)))
    if first.constant is not None or second.constant is not None:
        return one, other
    clash = all_of(zones_differ(r, first, second), *(r.sql("x IS NOT NULL", x=time.sql) for time in (first, second)))
    return r.brief(refused_if(r, clash, f"Of two times in a formula, {ONE_ZONE}", one), "instant"), other


def moment_of(r: Relation, time: Value, hint: str) -> Moment:
    is_date = has_type(r, time, "is_date")
    day = r.dialect.case([(is_date, r.sql("CAST(x AS DATE)", x=loosened(r, time)))])
    instant = r.dialect.case([(is_date, None)], exact_instant(r, time))
    return Moment(
        None if is_date is False else time.sql if is_date is True else r.name(day, f"{hint}_day"),
        None if is_date is True else r.name(instant, f"{hint}_instant"),
    )


def delayed(start: Moment, delay: Duration, clock: Clock) -> Moment:
    """After a date, a delay runs from the end of the day."""
    r, hint = clock.r, f"known_after_{delay}"
    instant = None if start.instant is None else clock.shifted(start.instant, delay, 1, hint)
    day = None
    if start.day is not None:
        midnight = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=start.day)
        if delay.follows_wall_clock:
            day = r.name(r.sql("CAST(x AS DATE)", x=moved(r, midnight, delay, 1)), f"{hint}_day")
        else:
            day_end = clock.instant(moved(r, midnight, Duration(1, "d"), 1), "day_end")
            last = r.sql("x - INTERVAL '0.000001' SECOND", x=moved(r, day_end, delay, 1))
            instant = last if instant is None else r.sql("COALESCE(a, b)", a=instant, b=last)
    return Moment(day, None if instant is None else r.name(instant, hint))


def period_end(start: Value, period: Duration, delay: Duration | None, clock: Clock) -> Moment:
    """A period doesn't include its end, so it is known from that very moment."""
    r, hint = clock.r, f"end_of_{period}"
    end = clock.shifted(r.name(instant_of(start, clock), "period_start"), period, 1, hint)
    if delay is not None:
        end = clock.shifted(r.name(end, hint), delay, 1, f"known_after_{delay}")
    return Moment(None, r.name(r.sql("x - INTERVAL '0.000001' SECOND", x=end), hint))


def elapsed(r: Relation, earlier: Sql, later: Sql, unit_seconds: int) -> Sql:
    seconds = r.sql(r.dialect.seconds_between, earlier=earlier, later=later)
    return seconds if unit_seconds == 1 else r.sql("seconds / unit", seconds=seconds, unit=unit_seconds)


def epoch(r: Relation) -> Sql:
    return r.sql("CAST('1970-01-01 00:00:00' AS TIMESTAMP_NTZ)")


def on_numeric_clock(r: Relation, number: Sql) -> Sql:
    """Each unit of a numeric clock is worked with as a day."""
    return r.sql(f"start + INTERVAL '{DAY_SECONDS}' SECOND * x", start=epoch(r), x=number)


def zone_name(r: Relation, name: str) -> Sql:
    return r.dialect.expression(_PLACES.get(name, name))
