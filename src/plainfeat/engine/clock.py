"""Times as integer ticks, and the calendar rule that moves them."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.windows import CALENDAR_PERIODS
from plainfeat.engine.values import blanked, presence
from plainfeat.engine.zones import for_each_day, instant_seconds, wall_seconds
from plainfeat.kernels.arrays import Integers, Numbers

# Later and earlier than every real time. Arithmetic stops at them and never wraps.
NEVER = int(np.iinfo(np.int64).max)
ALWAYS = -NEVER

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
_MONTHS = {"mo": 1, "y": 12}
# Day 0, 1 January 1970, came this long after a Monday.
_DAYS_AFTER_MONDAY = 3
_DAY_ZERO = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Clock:
    """The zone whose wall clock and calendar apply, and the length of a tick."""

    zone: str | None
    unit: Literal["us", "ns"]

    @classmethod
    def fitting(cls, *times: pl.Series) -> Self:
        """In the first zone among the times, and fine enough for them all."""
        types = [dtype for series in times if isinstance(dtype := series.dtype, pl.Datetime)]
        zones = [dtype.time_zone for dtype in types if dtype.time_zone]
        return cls(zones[0] if zones else None, "ns" if "ns" in [dtype.time_unit for dtype in types] else "us")

    @property
    def per_second(self) -> int:
        return _PER_SECOND[self.unit]

    def ticks(self, times: pl.Series, missing: int = NEVER) -> Integers:
        """A date is its midnight. A timestamp must have a zone if, and only if, the clock has."""
        if (gaps := times.null_count()) == len(times):
            return np.full(len(times), missing)
        raw = times.to_numpy().view(np.int64)
        if gaps:
            # A real time in the gaps keeps the range of days short.
            raw = np.where(presence(times), raw, raw.max())
        if isinstance(times.dtype, pl.Date):
            ticks = self.midnights(raw)
        elif (own := _PER_SECOND[_unit_of(times)]) > self.per_second:
            ticks = raw // (own // self.per_second)
        else:
            ticks = raw if own == self.per_second else _scaled(raw, self.per_second // own)
        return np.where(presence(times), ticks, missing) if gaps else ticks

    def series(self, ticks: Integers) -> pl.Series:
        """As timestamps, with null for `NEVER`."""
        return blanked(pl.Series(ticks).cast(pl.Datetime(self.unit, self.zone)), ticks != NEVER)

    def days(self, ticks: Integers) -> Integers:
        """The date on the wall clock, in days since 1970."""
        if self.zone is None:
            return ticks // (self.per_second * DAY_SECONDS)
        return wall_seconds(ticks // self.per_second, self.zone) // DAY_SECONDS

    def midnights(self, days: Integers) -> Integers:
        if self.zone is None:
            return _scaled(days, self.per_second * DAY_SECONDS)
        return for_each_day(lambda days: _scaled(instant_seconds(days * DAY_SECONDS, self.zone), self.per_second), days)

    def rounded_down(self, ticks: Integers) -> Integers:
        return self.midnights(self.days(ticks))

    def day_ends(self, ticks: Integers) -> Integers:
        """The last tick of the day. `NEVER` stays as it is."""
        is_real = ticks != NEVER
        real = ticks if is_real.all() else np.where(is_real, ticks, ticks.min())
        return np.where(is_real, self.midnights(self.days(real) + 1) - 1, NEVER)

    def shifted(self, ticks: Integers, duration: Duration, steps: int) -> Integers:
        """So many durations later, or earlier, in one step."""
        seconds = duration.seconds * steps
        follows_calendar = duration.unit in _MONTHS or (duration.follows_wall_clock and self.zone is not None)
        if steps == 0:
            return ticks
        if not follows_calendar and abs(move := seconds * self.per_second) < NEVER:
            return (np.minimum(ticks, NEVER - move) if move > 0 else np.maximum(ticks, ALWAYS - move)) + move
        whole = ticks // self.per_second
        moved = self._on_calendar(whole, duration, steps) if follows_calendar else whole + seconds
        return self._with_fractions(moved, ticks - whole * self.per_second)

    def stepped(self, origin: int, duration: Duration, count: int) -> Integers:
        """`shifted` by 0, 1, 2 and so on steps from one time."""
        whole, fraction = divmod(origin, self.per_second)
        steps = np.arange(count)
        if duration.follows_wall_clock:
            seconds = self._on_calendar(np.full(len(steps), whole), duration, steps)
            seconds[:1] = whole
        else:
            seconds = whole + duration.seconds * steps
        return self._with_fractions(seconds, np.full(len(steps), fraction))

    def period_starts(self, ticks: Integers, period: str, back: int) -> Integers:
        """The start of the calendar period that is `back` periods before the one holding each time."""
        length = CALENDAR_PERIODS[period]

        def start(days: Integers) -> Integers:
            if length.unit in _MONTHS:
                months = _month_of(days)
                days = _first_day_of(months - months % (length.count * _MONTHS[length.unit]))
            elif period == "week":
                days = days - (days + _DAYS_AFTER_MONDAY) % 7
            return self.midnights(_days_later(days, length, -back))

        return for_each_day(start, self.days(ticks))

    def localised(self, wall: Integers) -> Integers:
        """The instants at which the wall clock shows these times."""
        whole = wall // self.per_second
        return self._with_fractions(instant_seconds(whole, self.zone), wall - whole * self.per_second)

    def _on_calendar(self, seconds: Integers, duration: Duration, steps: int | Integers) -> Integers:
        wall = wall_seconds(seconds, self.zone)
        days = wall // DAY_SECONDS
        return instant_seconds(wall + (_days_later(days, duration, steps) - days) * DAY_SECONDS, self.zone)

    def _with_fractions(self, seconds: Integers, fractions: Integers) -> Integers:
        ticks = _scaled(seconds, self.per_second)
        return np.minimum(ticks, NEVER - fractions) + fractions


def shifted(at: pl.Series, duration: Duration, steps: int) -> pl.Series:
    """Times so many durations later, or earlier, by the calendar of their own zone."""
    clock = Clock.fitting(at)
    moved = clock.shifted(clock.ticks(at, missing=0), duration, steps)
    # A time beyond what the unit can hold stays just within it, and not null.
    return blanked(clock.series(np.minimum(moved, NEVER - 1)), presence(at)).alias(at.name)


def localised(times: pl.Series, zone: str | None) -> pl.Series:
    """Timestamps that carry no zone, read in this one. Any other column stays as it is."""
    if zone is None or not isinstance(times.dtype, pl.Datetime) or times.dtype.time_zone is not None:
        return times
    unzoned = Clock.fitting(times)
    clock = Clock(zone, unzoned.unit)
    return blanked(clock.series(clock.localised(unzoned.ticks(times, missing=0))), presence(times)).alias(times.name)


def date_of(day: int) -> date:
    """The date so many days after 1970 began, or the nearest that Python can hold."""
    return date.fromordinal(min(max(day + _DAY_ZERO, 1), date.max.toordinal()))


def day_of(given: date) -> int:
    return given.toordinal() - _DAY_ZERO


def needs_nanoseconds(times: pl.Series) -> bool:
    return _unit_of(times) == "ns" and bool((times.to_physical() % 1_000 != 0).any())


def elapsed(earlier: Integers, later: Integers) -> Numbers:
    """In ticks. Unsigned, because two times in nanoseconds can be further apart than a signed integer holds."""
    return (later - earlier).view(np.uint64).astype(np.float64)


def zone_of(times: pl.Series) -> str | None:
    return dtype.time_zone if isinstance(dtype := times.dtype, pl.Datetime) else None


def _unit_of(times: pl.Series) -> str:
    return dtype.time_unit if isinstance(dtype := times.dtype, pl.Datetime) else "us"


def _scaled(counts: Integers, factor: int) -> Integers:
    limit = NEVER // factor
    if len(counts) == 0 or (-limit <= counts.min() and counts.max() <= limit):
        return counts * factor
    return np.where(counts > limit, NEVER, np.where(counts < -limit, ALWAYS, counts * factor))


def _days_later(days: Integers, duration: Duration, steps: int | Integers) -> Integers:
    """A day of the month that the new month lacks becomes its last."""
    if duration.unit not in _MONTHS:
        return days + duration.seconds // DAY_SECONDS * steps

    def in_months(days: Integers) -> Integers:
        months = _month_of(days)
        later = months + duration.count * _MONTHS[duration.unit] * steps
        return np.minimum(_first_day_of(later) + (days - _first_day_of(months)), _first_day_of(later + 1) - 1)

    return for_each_day(in_months, days) if isinstance(steps, int) else in_months(days)


def _month_of(days: Integers) -> Integers:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def _first_day_of(months: Integers) -> Integers:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)
