"""Finds the date range that holds nearly all of a log, ignoring a few outlying (stray) dates such as typos."""

import numpy as np

from plainfeat.kernels.arrays import Flags, Integers, Numbers
from plainfeat.thresholds import FEWEST_CASES, FEWEST_FOR_A_SHAPE

# Dates are outliers (strays) only if few records have them: at most `_STRAY_SHARE` of the records, or `_FEW_STRAYS` in
# a small log. The share is smaller than the general limit for outliers, `thresholds.STRAY_SHARE`, because a mistake
# here costs more: a day that is treated as an outlier gets no training labels.
_STRAY_SHARE, _FEW_STRAYS = 0.01, 6
# Dates at either end of a log are outliers only if they fall on at most this many days, or are far from each other.
# Many busy days after a gap are not outliers: they mean that logging started again.
_FEW_DAYS = 10
# Dates such as 1900-01-01 are treated as placeholders only if they occur in at most `_PLACEHOLDER_SHARE` of a log's
# records, and fall on at most `_PLACEHOLDER_DAYS` distinct days.
_PLACEHOLDER_SHARE, _PLACEHOLDER_DAYS = 0.2, 2
# Outlying dates must be separated from the rest of the log by a long gap: at least `_SHORTEST_SILENCE` days (more than
# a long weekend), and at least `_PAUSE_ALLOWANCE` times the log's longest normal gap.
_SHORTEST_SILENCE, _PAUSE_ALLOWANCE = 5, 1.5
# Dates after a gap are outliers only if the log was at least this many times busier just before the gap than after it.
_CONTRAST = 5


def daily_counts(days: Integers) -> tuple[Integers, Integers]:
    """Return the days that have records, in order, and the number of records on each."""
    if len(days) == 0 or np.ptp(days) > len(days):
        return np.unique(days, return_counts=True)
    counts = np.bincount(days - days.min())
    return np.flatnonzero(counts) + days.min(), counts[counts > 0]


def bulk_of(days: Integers, counts: Integers) -> slice:
    """Return the slice of `days` without the outlying dates at either end.

    The arguments are the results of `daily_counts`.

    >>> bulk_of(np.array([-9000, *range(100), 160]), np.array([1, *[5] * 100, 2]))
    slice(1, 101, None)
    """
    if counts.sum() < FEWEST_FOR_A_SHAPE:
        return slice(0, len(days))
    return slice(_late_strays(-days[::-1], counts[::-1]), len(days) - _late_strays(days, counts))


def is_in_bulk(days: Integers | Numbers) -> Flags:
    """Return False for each time that is on an outlying date, and True for the others. Times are in days."""
    whole = np.floor(days).astype(np.int64) if days.dtype.kind == "f" else np.asarray(days, np.int64)
    active, counts = daily_counts(whole)
    bulk = active[bulk_of(active, counts)]
    return (whole >= bulk[0]) & (whole <= bulk[-1]) if len(bulk) else np.zeros(len(days), np.bool_)


def _late_strays(days: Integers, counts: Integers) -> int:
    """Return how many entries at the end of `days` are outlying dates, such as typos or placeholders."""
    before = np.concatenate([[0], np.cumsum(counts)])
    total, steps = int(before[-1]), np.diff(days)
    few = max(_STRAY_SHARE * total, _FEW_STRAYS)
    inner = np.sort(steps[(before[1:-1] > few) & (total - before[1:-1] > few)])
    # The longest gap between records may be an outage, so the second longest is used as the log's normal gap.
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
