"""Calendar and time zone arithmetic, on months, days and seconds counted from the start of 1970."""

from calendar import THURSDAY
from collections.abc import Callable, Hashable
from functools import lru_cache

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.windows import CALENDAR_PERIODS
from plainfeat.kernels.arrays import Flags, Integers

MONTHS = {"mo": 1, "y": 12}
# Times are clipped to this distance from 1970 before Polars sees them. It is about 100,000 years, near the limit of
# Polars. Only the special time that means "never" is further away.
_FURTHEST_SECONDS = 3 * 10**12
# A sentinel that replaces the UTC offset for a day on which the offset changes, as when daylight saving starts.
_CHANGING = np.iinfo(np.int64).min
# The UTC offsets of a time zone are cached in blocks of this many days. Without the cache, a small batch of predictions
# takes three times as long.
_BLOCK_DAYS = 1_024


def for_each_day(function: Callable[..., Integers], days: Integers, *settings: Hashable) -> Integers:
    """Return `function(days, *settings)`. If the days repeat a lot, compute each day once and look it up."""
    if len(days) == 1:
        return np.array([_for_one_day(function, days.item(), settings)])
    if len(days) == 0 or (last := int(days.max())) - (first := int(days.min())) >= len(days):
        return function(days, *settings)
    return function(np.arange(first, last + 1), *settings)[days - first]


@lru_cache(maxsize=1 << 14)
def _for_one_day(function: Callable[..., Integers], day: int, settings: tuple[Hashable, ...]) -> int:
    """Return the function's result for one day. It is cached, as nearly all live predictions have the same date."""
    return int(function(np.array([day]), *settings)[0])


def days_later(days: Integers, duration: Duration, steps: int | Integers) -> Integers:
    """Add `steps * duration` to each day. If the new month is too short for that day, use its last day."""
    if duration.unit not in MONTHS:
        return days + duration.seconds // DAY_SECONDS * steps
    months = duration.count * MONTHS[duration.unit] * steps
    return for_each_day(_months_later, days, months) if isinstance(months, int) else _months_later(days, months)


def period_start(days: Integers, period: str, back: int) -> Integers:
    """Return the first day of the period (such as a month) that is `back` periods before each day's own period."""
    length = CALENDAR_PERIODS[period]
    if length.unit in MONTHS:
        months = month_of(days)
        days = first_day_of(months - months % (length.count * MONTHS[length.unit]))
    elif period == "week":
        days = days - weekday_of(days)
    return days_later(days, length, -back)


def weekday_of(days: Integers) -> Integers:
    """Return the day of the week, where Monday is 0. Day 0, 1 January 1970, was a Thursday."""
    return (days + THURSDAY) % 7


def week_of(days: Integers) -> Integers:
    """Return the number of each day's week since 1970. Weeks start on Monday."""
    return (days + THURSDAY) // 7


def month_of(days: Integers) -> Integers:
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def first_day_of(months: Integers) -> Integers:
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def _months_later(days: Integers, count: int | Integers) -> Integers:
    months = month_of(days)
    later = months + count
    return np.minimum(first_day_of(later) + (days - first_day_of(months)), first_day_of(later + 1) - 1)


def wall_seconds(instants: Integers, zone: str | None) -> Integers:
    """Convert UTC times to local times in `zone`. Both are in whole seconds since 1970."""
    if zone is None:
        return instants
    steady = _steady_offset(instants, zone)
    return instants + (_offsets(instants, zone) if steady is None else steady)


def instant_seconds(wall: Integers, zone: str | None) -> Integers:
    """Convert local times in `zone` to UTC.

    Daylight saving causes two special cases. A local time that occurs twice is read as its first occurrence. A local
    time that does not exist is moved forward.
    """
    if zone is None:
        return wall
    if (steady := _steady_offset(wall, zone)) is not None:
        return wall - steady
    before, after = _offsets(wall - DAY_SECONDS, zone), _offsets(wall + DAY_SECONDS, zone)
    near = np.flatnonzero(before != after)
    if len(near):
        fits_before, fits_after = (_offsets(wall[near] - side[near], zone) == side[near] for side in (before, after))
        has_changed = near[fits_after & ~fits_before]
        before[has_changed] = after[has_changed]
    return wall - before


def passing_seconds(instants: Integers, zone: str | None) -> tuple[Integers, Flags]:
    """Convert UTC times to local times. Also flag the times in the second occurrence of a repeated hour.

    When daylight saving ends, the hour from 01:00 to 02:00 occurs twice. The second 01:10 would then seem to come
    before the first 01:50. To prevent that, each flagged time is moved to the last second of the repeated hour
    (01:59:59).
    """
    wall = wall_seconds(instants, zone).copy()
    firsts = instant_seconds(wall, zone)
    is_repeat = firsts < instants
    # Binary search between `low` and `high` for the last second before the clocks were set back.
    low, high, offsets = firsts[is_repeat], instants[is_repeat], (wall - firsts)[is_repeat]
    while (high - low > 1).any():
        middle = (low + high) // 2
        is_before = wall_seconds(middle, zone) - middle == offsets
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    wall[is_repeat] = low + offsets
    return wall, is_repeat


def _steady_offset(seconds: Integers, zone: str) -> int | None:
    """Return the time zone's UTC offset if `seconds` holds exactly one time, and otherwise None.

    Also return None if the offset changes on that day, the day before or the day after.
    """
    return _offset_around(seconds.item() // DAY_SECONDS, zone) if len(seconds) == 1 else None


@lru_cache(maxsize=1 << 14)
def _offset_around(day: int, zone: str) -> int | None:
    before, own, after = _offsets_of_days(np.arange(day - 1, day + 2), zone).tolist()
    return own if before == own == after != _CHANGING else None


def _offsets(instants: Integers, zone: str) -> Integers:
    """Return the time zone's UTC offset at each UTC time.

    For speed, the offset is looked up once for each day, except on the days when the offset changes.
    """
    offsets = _offsets_of_days(instants // DAY_SECONDS, zone)
    if len(unsure := np.flatnonzero(offsets == _CHANGING)):
        offsets[unsure] = _exact_offsets(instants[unsure], zone)
    return offsets


def _offsets_of_days(days: Integers, zone: str) -> Integers:
    """Return the UTC offset of each day, or the sentinel `_CHANGING` if the offset changes on that day."""
    if len(days) == 0:
        return days
    first, last = int(days.min()) // _BLOCK_DAYS, int(days.max()) // _BLOCK_DAYS
    if last - first > max(len(days) // _BLOCK_DAYS, 8):
        return _whole_day_offsets(days, zone)
    return np.concatenate([_block(number, zone) for number in range(first, last + 1)])[days - first * _BLOCK_DAYS]


@lru_cache(maxsize=256)
def _block(number: int, zone: str) -> Integers:
    return _whole_day_offsets(number * _BLOCK_DAYS + np.arange(_BLOCK_DAYS), zone)


def _whole_day_offsets(days: Integers, zone: str) -> Integers:
    ends = _exact_offsets(np.concatenate([days, days + 1]) * DAY_SECONDS, zone)
    return np.where(ends[: len(days)] == ends[len(days) :], ends[: len(days)], _CHANGING)


def _exact_offsets(instants: Integers, zone: str) -> Integers:
    milliseconds = np.clip(instants, -_FURTHEST_SECONDS, _FURTHEST_SECONDS) * 1_000
    wall = pl.Series(milliseconds).cast(pl.Datetime("ms", zone)).dt.replace_time_zone(None)
    offsets: Integers = (wall.cast(pl.Int64).to_numpy() - milliseconds) // 1_000
    return offsets
