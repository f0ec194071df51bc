"""Between instants and a zone's wall clock, both in whole seconds since 1970."""

from collections.abc import Callable

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.kernels.arrays import Integers

# About 100,000 years. Polars' calendar ends not far beyond, and only a stand-in for "never" lies further out.
_FURTHEST_SECONDS = 3 * 10**12


def wall_seconds(instants: Integers, zone: str | None) -> Integers:
    return instants if zone is None else instants + _offsets(instants, zone)


def instant_seconds(wall: Integers, zone: str | None) -> Integers:
    """An ambiguous time is the first, and a skipped one moves forward by the length of the skip."""
    if zone is None:
        return wall
    before, after = _offsets(wall - DAY_SECONDS, zone), _offsets(wall + DAY_SECONDS, zone)
    near = np.flatnonzero(before != after)
    if len(near):
        fits_before, fits_after = (_offsets(wall[near] - side[near], zone) == side[near] for side in (before, after))
        has_changed = near[fits_after & ~fits_before]
        before[has_changed] = after[has_changed]
    return wall - before


def for_each_day(function: Callable[[Integers], Integers], days: Integers) -> Integers:
    """`function(days)`. Many times fall on few days, so it is worked out once for each day in their range."""
    if len(days) == 0 or (last := int(days.max())) - (first := int(days.min())) >= len(days):
        return function(days)
    return function(np.arange(first, last + 1))[days - first]


def _offsets(instants: Integers, zone: str) -> Integers:
    """How far the wall clock is ahead. Only on the day of a change is it looked up for the very second."""
    changing = np.iinfo(np.int64).min

    def of_whole_days(days: Integers) -> Integers:
        ends = _exact_offsets(np.concatenate([days, days + 1]) * DAY_SECONDS, zone)
        return np.where(ends[: len(days)] == ends[len(days) :], ends[: len(days)], changing)

    offsets = for_each_day(of_whole_days, instants // DAY_SECONDS)
    if len(unsure := np.flatnonzero(offsets == changing)):
        offsets[unsure] = _exact_offsets(instants[unsure], zone)
    return offsets


def _exact_offsets(instants: Integers, zone: str) -> Integers:
    milliseconds = np.clip(instants, -_FURTHEST_SECONDS, _FURTHEST_SECONDS) * 1_000
    wall = pl.Series(milliseconds).cast(pl.Datetime("ms", zone)).dt.replace_time_zone(None)
    offsets: Integers = (wall.to_physical().to_numpy() - milliseconds) // 1_000
    return offsets
