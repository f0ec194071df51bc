"""Finds the days on which the bulk of a log lies, so that a few mistyped (stray) dates don't stretch it by years."""

import numpy as np

from plainfeat.kernels.arrays import Integers
from plainfeat.thresholds import FEWEST_CASES, FEWEST_FOR_A_SHAPE

# Strays are at most this share of the records, or this many records in a small log. The share is below
# `thresholds.STRAY_SHARE`, because the labels of every day that is taken for a stray are lost.
_STRAY_SHARE, _FEW_STRAYS = 0.01, 6
# Strays lie on at most this many days, or are thinly spread. Many busy days after a pause mean that the log resumed.
_FEW_DAYS = 10
# A placeholder date such as 1900-01-01 can be on up to this share of the records, and on at most this many days.
_PLACEHOLDER_SHARE, _PLACEHOLDER_DAYS = 0.2, 2
# The gap before a stray is at least this many days, more than a long weekend, and this many times the log's usual
# pause.
_SHORTEST_SILENCE, _PAUSE_ALLOWANCE = 5, 1.5
# The log has at least this many times as many records just before the gap as in an equal time just after it.
_CONTRAST = 5


def daily_counts(days: Integers) -> tuple[Integers, Integers]:
    """Return the days that have records, in order, and the number of records on each."""
    if len(days) == 0 or np.ptp(days) > len(days):
        return np.unique(days, return_counts=True)
    counts = np.bincount(days - days.min())
    return np.flatnonzero(counts) + days.min(), counts[counts > 0]


def bulk_of(days: Integers, counts: Integers) -> slice:
    """Return the slice of `days` that excludes stray dates at both ends. The arguments come from `daily_counts`.

    >>> bulk_of(np.array([-9000, *range(100), 160]), np.array([1, *[5] * 100, 2]))
    slice(1, 101, None)
    """
    if counts.sum() < FEWEST_FOR_A_SHAPE:
        return slice(0, len(days))
    return slice(_late_strays(-days[::-1], counts[::-1]), len(days) - _late_strays(days, counts))


def _late_strays(days: Integers, counts: Integers) -> int:
    """Return how many of the last `days` hold only stray dates."""
    before = np.concatenate([[0], np.cumsum(counts)])
    total, steps = int(before[-1]), np.diff(days)
    few = max(_STRAY_SHARE * total, _FEW_STRAYS)
    inner = np.sort(steps[(before[1:-1] > few) & (total - before[1:-1] > few)])
    # The longest pause may be an outage, so the second longest is taken as the log's usual pause.
    pause = inner[-2:][0] if len(inner) else 1
    for last in np.flatnonzero(steps >= max(_SHORTEST_SILENCE, _PAUSE_ALLOWANCE * pause + 1)):
        step, strays, stray_days = steps[last], total - before[last + 1], len(days) - 1 - last
        is_far = step > days[last] - days[np.searchsorted(before[1:], _PLACEHOLDER_SHARE * total)] > _FEW_DAYS
        if is_far and stray_days <= _PLACEHOLDER_DAYS and strays <= _PLACEHOLDER_SHARE * total:
            return int(stray_days)
        if strays > few or (not is_far and counts[last + 1] > max(_FEW_STRAYS, np.median(counts) / _CONTRAST)):
            continue
        beside = before[last + 1] - before[np.searchsorted(days, days[last] - step, "right")]
        beyond = before[np.searchsorted(days, days[last + 1] + step)] - before[last + 1]
        is_thin = stray_days <= _FEW_DAYS or np.median(steps[last + 1 :]) > 2 * np.median(steps[:last])
        if is_thin and beside >= max(FEWEST_CASES, _CONTRAST * beyond):
            return int(stray_days)
    return 0
