"""Which column of a flat table is its clock: the one along which new rows will come, and the outcome moves."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.inference.splits.entities import group_means, within_share
from plainfeat.inference.splits.movement import movement
from plainfeat.inference.splits.panels import period_columns
from plainfeat.models.bases import Floats, Indices

_YEAR = 365.25 * DAY_SECONDS * 1e6
# A date that more rows lack is a fact about some of them, such as when an account was closed.
_MOST_MISSING = 0.1
_FEWEST_TIMES = 4
# Dates of birth are scattered over a working life or more. Over a shorter span, the latest are rare.
_LIFETIME_YEARS, _COHORT_YEARS = 30, 4
# The last tenth of the span holds less than this share of the rows where dates taper off. A clock stops dead.
_TAPERED = 0.03
# Rows are in a date's order if it goes back from one row to the next in less than this share.
_OUT_OF_ORDER = 0.25


def find_clock(
    columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices, *, is_required: bool
) -> str | None:
    """The date, or else the period of a panel, with which the outcome moves most.

    Unless one `is_required`, it has to move beyond doubt.
    """
    dates = {
        name: values.dt.epoch("us").cast(pl.Float64).to_numpy()
        for name, values in columns.items()
        if values.dtype in (pl.Date, pl.Datetime)
        and values.null_count() <= _MOST_MISSING * len(values)
        and values.n_unique() >= (2 if is_required else _FEWEST_TIMES)
    }
    clocks = {name: times for name, times in dates.items() if not _is_an_attribute(times, [*dates.values()], entities)}
    moves = {name: movement(times, outcomes, entities) for name, times in clocks.items()}
    if not any(moves.values()):
        for name, times, members in period_columns(columns, clocks, outcomes):
            # Members of very different sizes would hide what they all do from one period to the next.
            departures = outcomes - group_means(members, outcomes)[members]
            does_vary = within_share(members, outcomes) > 1e-9
            clocks[name], moves[name] = times, movement(times, departures, entities) if does_vary else 0
    if is_required:
        choices = clocks or dates
        return max(choices, key=lambda name: (moves.get(name, 0), np.nanmedian(choices[name])), default=None)
    moving = [name for name in clocks if moves[name] > 0 and not _gives_away(clocks[name], outcomes)]
    return max(moving, key=lambda name: moves[name], default=None)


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
    return bool(high - low >= _LIFETIME_YEARS * _YEAR or is_tapered)


def _gives_away(times: Floats, outcomes: Floats) -> bool:
    """Whether the latest rows all have one outcome, as by the date of the last payment. They could judge nothing."""
    latest = outcomes[times >= np.nanquantile(times, 0.8)]
    return bool(np.ptp(latest, axis=0).max() == 0)
