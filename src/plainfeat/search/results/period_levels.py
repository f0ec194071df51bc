"""Lets the model's baseline (its intercept) differ from one period of the training data to the next.

Each period gets a shift that is added to the baseline. Rows after the last period get no shift.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from plainfeat.models.additive import AdditiveModel, Periods
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.models.fit.finishing import to_significant_digits
from plainfeat.models.fit.fitting import TrainingRows
from plainfeat.models.scales import Scale
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.folds import cut_times
from plainfeat.thresholds import SURE_Z

# The maximum number of periods that get their own baseline. The time span is first cut into twice as many intervals,
# and then adjacent intervals with similar baselines are merged.
_MOST_PERIODS = 30
# Periods with their own baseline begin on a calendar boundary, such as the first day of a month. The calendar unit is
# the largest one with at least `_ENOUGH_UNITS` distinct values in the data, such as 20 different months.
_UNITS, _ENOUGH_UNITS = ("1y", "1mo", "1d", "1h", "1m", "1s"), 20
# Once the baseline is known to change over time, each further change needs only this share of the evidence (the squared
# z-score) that the first change needed.
_FURTHER_STEPS = 0.3
# Newton's method usually converges in a few steps. This limit only prevents an endless loop.
_MOST_NEWTON_STEPS = 30


def with_periods(
    model: AdditiveModel, times: pl.Series, scores: Floats, sample: TrainingRows, most: int
) -> AdditiveModel:
    """Give the model a separate baseline for each period of `times`, if the periods differ significantly."""
    rows = np.flatnonzero(times.is_not_null().to_numpy())
    if len(rows) < 2 * FEWEST_ROWS:
        return model
    stretches, ends = _stretches(times[rows])
    fit = model, scores[rows], sample.outcomes[rows], sample.weights[rows]
    joined = partial(_joined, *_levels(stretches, *fit), np.bincount(stretches), min(most, _MOST_PERIODS))
    # A difference between periods must be significant. It must also lower the loss by at least the amount that is
    # required to add a raw column to the model.
    least = max(SURE_Z**2, SETTINGS.column_charge * len(rows))
    if joined(least) in ([], [len(ends) - 1]):
        return model
    lasts = joined(_FURTHER_STEPS * least)
    shifts = _levels(np.searchsorted(lasts, stretches), *fit)[0][: len(lasts)]
    return replace(model, periods=Periods(times.name, tuple(ends[lasts]), tuple(map(to_significant_digits, shifts))))


def _stretches(times: pl.Series) -> tuple[Indices, pl.Series]:
    """Cut the time span into intervals. Return each row's interval index, and the end of each interval."""
    if times.dtype.is_numeric():
        starts = times.floor().cast(pl.Int64)
        last = starts.top_k(1) + 1
    else:
        times = times.dt.replace_time_zone(None) if times.dtype == pl.Datetime else times.cast(pl.Datetime("us"))
        enough = min(_ENOUGH_UNITS, times.n_unique())
        unit = next((unit for unit in _UNITS if times.unique().dt.truncate(unit).n_unique() >= enough), _UNITS[-1])
        starts, unit = times.dt.truncate(unit), "1d" if unit in ("1y", "1mo") else unit
        last = times.top_k(1).dt.truncate(unit).dt.offset_by(unit)
    ticks = starts.to_physical().to_numpy()
    cuts = cut_times(ticks, np.linspace(0, 1, min(2 * _MOST_PERIODS, len(ticks) // FEWEST_ROWS) + 1)[1:-1])
    ends = pl.concat([pl.Series(cuts).cast(starts.dtype), last])
    words = ends if ends.dtype.is_numeric() else ends.dt.strftime("%Y-%m-%d" if unit == "1d" else "%Y-%m-%d %H:%M:%S")
    return np.searchsorted(cuts, ticks, side="right"), words


def _levels(
    periods: Indices, model: AdditiveModel, scores: Floats, outcomes: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the best shift of the baseline for each period, and the precision (1 / variance) of each shift.

    Both arrays have one row per period, and one column per column of `scores` (the model's linear predictors).
    """

    def totals(values: Floats) -> Floats:
        return np.column_stack([np.bincount(periods, weights * column) for column in values.T])

    scale, shifts = model.scale, np.zeros((periods.max() + 1, scores.shape[1]))
    # Weak regularisation keeps the shift finite for a period in which one class never occurs.
    ridge = 0.0 if scale.has_free_dispersion else weights.mean() / 4
    for _ in range(_MOST_NEWTON_STEPS):
        expected = model.expected_from(scores + shifts[periods])
        curvatures = totals(scale.curvature(expected)) + ridge + 1e-300
        steps = (totals(outcomes - expected) - ridge * shifts) / curvatures
        # Raising one class's probability lowers the others. A full step for every class would overshoot, so halve it.
        shifts += steps if scale is Scale.ADDS else steps.clip(-1, 1) / (2 if scale is Scale.CLASSES else 1)
        if np.abs(steps).max() <= 1e-3 * np.abs(shifts).max():
            break
    # A period with few rows can underestimate its variance, so use at least the pooled variance.
    variances = totals(weights[:, None] * (outcomes - expected) ** 2)
    variances = np.maximum(variances, curvatures * variances.sum(axis=0) / curvatures.sum(axis=0))
    return shifts, curvatures**2 / (variances + 1e-12 * totals(weights[:, None] * outcomes**2).mean() + 1e-300)


def _joined(shifts: Floats, precisions: Floats, sizes: Indices, most: int, least: float) -> list[int]:
    """Merge adjacent time intervals into periods. Return the index of the last interval in each period.

    The two adjacent periods with the most similar `shifts` are merged first. Merging stops when at most `most` periods
    are left, and every two adjacent periods differ by a squared z-score of at least `least`.
    """
    lasts = list(range(len(sizes)))
    while lasts:
        starts = [0, *(last + 1 for last in lasts[:-1])]
        precision, total, rows = (
            np.add.reduceat(each[: lasts[-1] + 1], starts) for each in (precisions, precisions * shifts, sizes)
        )
        # Rows after the last period get a shift of 0. Append that 0, so that the last period is compared with it.
        levels, variances = (np.vstack([each / precision, np.zeros(shifts.shape[1])]) for each in (total, 1))
        apart = (np.diff(levels, axis=0) ** 2 / (variances[:-1] + variances[1:])).max(axis=1)
        apart[rows < FEWEST_ROWS] = 0
        if apart.min() >= least and len(lasts) <= most:
            break
        del lasts[int(apart.argmin())]
    return lasts
