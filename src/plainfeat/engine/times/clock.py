"""Times as integer ticks (microseconds or nanoseconds since 1970), and the calendar rules for moving them."""

from datetime import date
from typing import Literal, NamedTuple, cast

import numpy as np
import polars as pl

from plainfeat.definitions.durations import CLOCK_RANGE, DAY_SECONDS, Duration, units_of
from plainfeat.engine.columns.numpy_columns import NumpyColumn, Values, as_series
from plainfeat.engine.columns.values import Given, blanked, presence
from plainfeat.engine.times.days import (
    MONTHS,
    days_later,
    for_each_day,
    instant_seconds,
    passing_seconds,
    period_start,
    wall_seconds,
)
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers, Numbers

# Sentinel timestamps: `NEVER` is later than every real time, and `ALWAYS` is earlier than every real time. Time
# arithmetic is clipped at these limits, so that it cannot overflow.
NEVER = int(np.iinfo(np.int64).max)
ALWAYS = -NEVER

Unit = Literal["us", "ns"]

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY_ZERO = date(1970, 1, 1).toordinal()
_TICKS_PER_UNIT = DAY_SECONDS * 10**6


class Clock(NamedTuple):
    """The time zone for local times and dates, and the length of one tick (a microsecond or a nanosecond)."""

    zone: str | None
    unit: Unit

    @classmethod
    def fitting(cls, *times: Values) -> "Clock":
        """Return a `Clock` with the first time zone in these columns, and the finest resolution that they need."""
        zone, is_fine = None, False
        for values in times:
            if isinstance(dtype := values.dtype, pl.Datetime):
                zone, is_fine = zone or dtype.time_zone, is_fine or dtype.time_unit == "ns"
        return cls(zone, "ns" if is_fine else "us")

    @property
    def per_second(self) -> int:
        return _PER_SECOND[self.unit]

    def ticks(self, times: Values, missing: int = NEVER) -> Integers:
        """Convert times to integer ticks since 1970. A null becomes `missing`, and a date becomes 00:00 on that day.

        The timestamps must have a time zone if, and only if, `self.zone` is set.
        """
        if (gaps := times.null_count()) == len(times):
            return np.full(len(times), missing)
        if gaps:
            physical = as_series(times).cast(pl.Int64)
            if isinstance(times.dtype, pl.Datetime) and _unit_of(times) == self.unit:
                return physical.fill_null(missing).to_numpy(writable=True)
            # Fill nulls with a time from the column, not with `missing`. An extreme value would widen the range of
            # dates, and converting dates to ticks is faster when that range is short.
            raw = physical.fill_null(physical.max()).to_numpy()
        else:
            raw = times.to_numpy().view(np.int64)
        if isinstance(times.dtype, pl.Date):
            ticks = self.midnights(raw)
        elif (own := _PER_SECOND[_unit_of(times)]) > self.per_second:
            ticks = raw // (own // self.per_second)
        else:
            ticks = raw if own == self.per_second else _scaled(raw, self.per_second // own)
        return np.where(presence(times), ticks, missing) if gaps else ticks

    def series(self, ticks: Integers) -> pl.Series:
        """Convert ticks to timestamps, with null for `NEVER`."""
        return blanked(pl.Series(ticks).cast(pl.Datetime(self.unit, self.zone)), ticks != NEVER)

    def wall_seconds(self, ticks: Integers) -> Integers:
        return wall_seconds(ticks // self.per_second, self.zone)

    def days(self, ticks: Integers) -> Integers:
        """Return the local date of each tick, as a number of days since 1970."""
        if self.zone is None:
            return ticks // (self.per_second * DAY_SECONDS)
        return self.wall_seconds(ticks) // DAY_SECONDS

    def midnights(self, days: Integers) -> Integers:
        if self.zone is None:
            return _scaled(days, self.per_second * DAY_SECONDS)
        return for_each_day(_zoned_midnights, days, self)

    def rounded_down(self, ticks: Integers) -> Integers:
        return self.midnights(self.days(ticks))

    def day_ends(self, ticks: Integers) -> Integers:
        """Return the last tick of the day on which each of `ticks` falls. The sentinel `NEVER` is unchanged."""
        is_real = ticks != NEVER
        real = ticks if is_real.all() else np.where(is_real, ticks, ticks.min())
        return np.where(is_real, self.midnights(self.days(real) + 1) - 1, NEVER)

    def shifted(self, ticks: Integers, duration: Duration, steps: int) -> Integers:
        """Add `steps * duration` to each time, in one addition.

        So 31 January plus two months is 31 March. Adding one month twice would give 28 March.
        """
        if steps == 0:
            return ticks
        seconds = duration.seconds * steps
        follows_calendar = duration.unit in MONTHS or (self.zone is not None and duration.follows_wall_clock)
        if not follows_calendar and abs(move := seconds * self.per_second) < NEVER:
            return _moved(ticks, move)
        whole = ticks // self.per_second
        moved = self._on_calendar(whole, duration, steps) if follows_calendar else whole + seconds
        return self._with_fractions(moved, ticks - whole * self.per_second)

    def stepped(self, origins: Integers, duration: Duration, steps: Integers) -> Integers:
        """Add `steps[i] * duration` to `origins[i]` in one addition, so 31 January plus two months is 31 March."""
        whole, fractions = np.divmod(origins, self.per_second)
        if duration.follows_wall_clock:
            seconds = np.where(steps == 0, whole, self._on_calendar(whole, duration, steps))
        else:
            seconds = whole + duration.seconds * steps
        return self._with_fractions(seconds, fractions)

    def period_starts(self, ticks: Integers, period: str, back: int) -> Integers:
        """Return the start of each time's calendar period (such as its month), moved `back` periods earlier."""
        return for_each_day(_period_starts, self.days(ticks), self, period, back)

    def localised(self, wall: Integers) -> Integers:
        """Convert local times in the time zone `self.zone` to UTC."""
        whole = wall // self.per_second
        return self._with_fractions(instant_seconds(whole, self.zone), wall - whole * self.per_second)

    def unzoned(self, ticks: Integers) -> Integers:
        """Convert UTC times to local times, for comparison with timestamps that have no time zone.

        When daylight saving ends, an hour is repeated. A time in the second occurrence of that hour is mapped to the
        end of the hour. Otherwise the second 01:10 would seem to come before the first 01:50.
        """
        whole = ticks // self.per_second
        wall, is_repeat = passing_seconds(whole, self.zone)
        return self._with_fractions(wall, np.where(is_repeat, self.per_second - 1, ticks - whole * self.per_second))

    def _on_calendar(self, seconds: Integers, duration: Duration, steps: int | Integers) -> Integers:
        wall = wall_seconds(seconds, self.zone)
        days = wall // DAY_SECONDS
        return instant_seconds(wall + (days_later(days, duration, steps) - days) * DAY_SECONDS, self.zone)

    def _with_fractions(self, seconds: Integers, fractions: Integers) -> Integers:
        ticks = _scaled(seconds, self.per_second)
        return np.minimum(ticks, NEVER - fractions) + fractions


def shifted(at: pl.Series, duration: Duration, steps: int) -> pl.Series:
    """Add `steps * duration` to a column of times, using the calendar of the column's time zone."""
    clock = Clock.fitting(at)
    moved = clock.shifted(clock.ticks(at, missing=0), duration, steps)
    # A result that is too late for the timestamp type becomes the latest time that the type can hold, not null.
    return blanked(clock.series(np.minimum(moved, NEVER - 1)), presence(at)).alias(at.name)


def localised(times: Given, zone: str | None) -> Given | pl.Series:
    """Interpret timestamps that have no time zone as local times in `zone`. Return any other column unchanged."""
    if zone is None or not isinstance(times.dtype, pl.Datetime) or times.dtype.time_zone is not None:
        return times
    unzoned = Clock.fitting(times)
    clock = Clock(zone, unzoned.unit)
    instants = clock.localised(unzoned.ticks(times, missing=0))
    if isinstance(times, NumpyColumn):
        return cast("Given", NumpyColumn(instants, pl.Datetime(clock.unit, zone)))
    return blanked(clock.series(instants), presence(times)).alias(as_series(times).name)


def date_of(day: int) -> date:
    """Return the date that is `day` days after 1 January 1970, or the nearest date that Python can hold."""
    return date.fromordinal(min(max(day + _DAY_ZERO, 1), date.max.toordinal()))


def day_of(given: date) -> int:
    return given.toordinal() - _DAY_ZERO


def fits_nanoseconds(times: Values) -> bool:
    """Return whether all the times lie between 1677 and 2262, which is the range of times in nanoseconds."""
    return _unit_of(times) == "ns" or _is_within(Clock.fitting(times).ticks(times, missing=0), NEVER // 1_000)


def needs_nanoseconds(times: Values) -> bool:
    return _unit_of(times) == "ns" and bool((as_series(times).cast(pl.Int64) % 1_000 != 0).any())


def elapsed(earlier: Integers, later: Integers) -> Numbers:
    """Return `later - earlier` as floats.

    The difference is read as an unsigned integer, because in nanoseconds it can overflow an int64.
    """
    return (later - earlier).view(np.uint64).astype(np.float64)


def zone_of(times: Values) -> str | None:
    return dtype.time_zone if isinstance(dtype := times.dtype, pl.Datetime) else None


def _unit_of(times: Values) -> str:
    return dtype.time_unit if isinstance(dtype := times.dtype, pl.Datetime) else "us"


def _zoned_midnights(days: Integers, clock: Clock) -> Integers:
    return _scaled(instant_seconds(days * DAY_SECONDS, clock.zone), clock.per_second)


def _period_starts(days: Integers, clock: Clock, period: str, back: int) -> Integers:
    return clock.midnights(period_start(days, period, back))


def _moved(ticks: Integers, move: int) -> Integers:
    if _is_within(ticks, NEVER - abs(move)):
        return ticks + move
    return (np.minimum(ticks, NEVER - move) if move > 0 else np.maximum(ticks, ALWAYS - move)) + move


def _scaled(counts: Integers, factor: int) -> Integers:
    limit = NEVER // factor
    if _is_within(counts, limit):
        return counts * factor
    return np.where(counts > limit, NEVER, np.where(counts < -limit, ALWAYS, counts * factor))


def _is_within(values: Integers, limit: int) -> bool:
    if len(values) == 1:
        return bool(abs(values.item()) <= limit)
    return bool(-limit <= values.min(initial=0) and values.max(initial=0) <= limit)


def as_times(numbers: pl.Series, time_unit: str, words: str) -> pl.Series:
    """Convert numeric times, such as flight cycles, to timestamps. The number 3 becomes 1970-01-01 plus 3 days."""
    if numbers.count() == 0:
        return pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(numbers))
    if not numbers.dtype.is_numeric():
        raise PlainfeatError(
            f"Time counts {units_of(time_unit)}, but {words} holds {numbers.drop_nulls()[0]!r}. Give it numbers."
        )
    if len(outside := numbers.filter(~numbers.cast(pl.Float64).is_between(*CLOCK_RANGE))):
        raise PlainfeatError(
            f"A numeric clock runs from {CLOCK_RANGE[0]:,} to {CLOCK_RANGE[1]:,}, but {words} holds {outside[0]:,}. "
            "Count in a larger unit."
        )
    if numbers.dtype.is_integer():
        return (numbers.cast(pl.Int64) * _TICKS_PER_UNIT).cast(pl.Datetime("us"))
    # The integer part is converted separately from the fraction, so that large numbers stay exact.
    ticks = numbers.floor().cast(pl.Int64) * _TICKS_PER_UNIT + (
        (numbers - numbers.floor()) * _TICKS_PER_UNIT
    ).round().cast(pl.Int64)
    return ticks.cast(pl.Datetime("us"))


def as_numbers_of_units(times: pl.Series) -> pl.Series:
    """Convert timestamps back to plain numbers, with one day as one unit. This is the inverse of `as_times`."""
    ticks = times.dt.epoch("us")
    return ticks // _TICKS_PER_UNIT if (ticks % _TICKS_PER_UNIT == 0).all() else ticks / _TICKS_PER_UNIT
