"""Which date of a flat table is its clock: the one along which new rows will come, and the outcome moves."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.inference.splits.entities import FIXED_SHARE, numbered, within_share
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

_YEAR = 365.25 * DAY_SECONDS * 1e6
# A date that more rows lack is a fact about some of them, such as when an account was closed.
_MOST_MISSING = 0.1
_FEWEST_TIMES = 4
# The outcome is compared among so many stretches of time: few show a trend, and many show what lasts days.
_STRETCHES = (6, 30, 200)
# It moves if the stretches explain this share of its variance beyond chance, and chance is this many deviations away.
_LEAST_MOVEMENT, _DEVIATIONS = 0.003, 3.7
# Dates of birth are scattered over a working life or more. Over a shorter span, the latest are rare or long past.
_LIFETIME_YEARS, _COHORT_YEARS, _LONG_PAST = 30, 4, (2010 - 1970) * _YEAR
# The last tenth of the span holds less than this share of the rows where dates taper off. A clock stops dead.
_TAPERED = 0.03
# Rows are in a date's order if it goes back from one row to the next in less than this share.
_OUT_OF_ORDER = 0.25


def find_clock(dates: Mapping[str, pl.Series], outcomes: Floats, entities: Indices, *, is_required: bool) -> str | None:
    """The date with which the outcome moves most. Unless one `is_required`, it has to move beyond doubt."""
    times = {
        name: values.dt.epoch("us").cast(pl.Float64).to_numpy()
        for name, values in dates.items()
        if values.null_count() <= _MOST_MISSING * len(values)
        and values.n_unique() >= (2 if is_required else _FEWEST_TIMES)
    }
    clocks = [name for name in times if not _is_an_attribute(times[name], [*times.values()], entities)]
    movement = {name: _movement(times[name], outcomes, entities) for name in clocks}
    if is_required:
        return max(clocks or times, key=lambda name: (movement.get(name, 0), np.nanmedian(times[name])), default=None)
    moving = [name for name in clocks if movement[name] > 0 and not _gives_away(times[name], outcomes)]
    return max(moving, key=lambda name: movement[name], default=None)


def _is_an_attribute(times: Floats, all_times: list[Floats], entities: Indices) -> bool:
    known = np.flatnonzero(np.isfinite(times))
    low, high = np.quantile(times[known], [0.01, 0.99])
    for other in (other for other in all_times if other is not times):
        both = np.isfinite(other - times)
        ahead, width = (other - times)[both], np.subtract(*np.quantile(other[both], [0.99, 0.01]))
        # Born, or signed up, long before what the row is about.
        if (ahead >= 0).mean() > 0.98 and np.median(ahead) > width / 4 and high - low > 1.2 * width:
            return True
    times = times[known[np.unique(entities[known], return_index=True)[1]]]
    distinct, counts = np.unique(times, return_counts=True)
    steps = np.diff(distinct)
    is_series = len(steps) > 0 and np.median(steps) < 1.2 * steps.min() and counts.var() < 0.3 * counts.mean() - 0.2
    is_series = is_series and np.quantile(steps, 0.75) < 1.2 * steps.min()
    has_time_of_day = len(np.unique(distinct % (DAY_SECONDS * 1e6))) > 3
    is_ordered = min((np.diff(times) < 0).mean(), (np.diff(times) > 0).mean()) < _OUT_OF_ORDER
    if is_series or has_time_of_day or is_ordered or high - low < _COHORT_YEARS * _YEAR:
        return False
    is_tapered = ((times > high - (high - low) / 10) & (times <= high)).mean() < _TAPERED
    return bool(high - low >= _LIFETIME_YEARS * _YEAR or high < _LONG_PAST or is_tapered)


def _movement(times: Floats, outcomes: Floats, entities: Indices) -> float:
    """The share of the outcomes' variance that lies between stretches of time, or 0 if chance could explain it."""
    rows = np.flatnonzero(np.isfinite(times))
    # An entity's rows with one date, or with one label, are one piece of evidence.
    parts = [entities[rows]] if within_share(entities, outcomes) < 10 * FIXED_SHARE else [entities[rows], times[rows]]
    rows = rows[np.unique(numbered(*map(pl.Series, parts)), return_index=True)[1]]
    earlier = pl.Series(times[rows]).rank("min").to_numpy().astype(np.intp) - 1
    best = 0.0
    for column in outcomes[rows].T:
        # Ranks, so that one huge outcome makes no stretch stand out.
        ranks = pl.Series(column).rank().to_numpy()
        ranks = ranks - ranks.mean()
        # With a rare class, the count of it in a stretch must not be tiny.
        evidence = len(rows) - np.unique(column, return_counts=True)[1].max()
        for count in {min(count, evidence // (FEWEST_ROWS // 2)) for count in _STRETCHES} - {0, 1}:
            stretches = numbered(pl.Series(earlier * count // len(rows)))
            if (freedom := int(stretches.max())) > 0:
                between = (np.bincount(stretches, ranks) ** 2 / np.bincount(stretches)).sum() / ranks.var()
                excess = (between - freedom) / len(rows)
                # Wilson and Hilferty: the cube root of a chi-square over its degrees of freedom is nearly normal.
                spread = 2 / (9 * freedom)
                if np.cbrt(between / freedom) > 1 - spread + _DEVIATIONS * np.sqrt(spread) and excess > _LEAST_MOVEMENT:
                    best = max(best, float(excess))
    return best


def _gives_away(times: Floats, outcomes: Floats) -> bool:
    """Whether the latest rows all have one outcome, as by the date of the last payment. They could judge nothing."""
    latest = outcomes[times >= np.nanquantile(times, 0.8)]
    return bool(np.ptp(latest, axis=0).max() == 0)
