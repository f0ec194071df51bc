"""Gives each period of the fitted span its own level, as a shift from the baseline that later rows get."""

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

# The most periods. The span is cut into twice as many stretches, and neighbours with similar levels are joined.
_MOST_PERIODS = 30
# Cuts fall on the starts of the largest calendar unit of which the rows cover this many.
_UNITS, _ENOUGH_UNITS = ("1y", "1mo", "1d", "1h", "1m", "1s"), 20
# Once the level is known to move, a further step needs only this share of the evidence.
_FURTHER_STEPS = 0.3
# Newton's method usually converges in a few steps. This limit only guards against a loop.
_MOST_NEWTON_STEPS = 30


def with_periods(
    model: AdditiveModel, times: pl.Series, scores: Floats, sample: TrainingRows, most: int
) -> AdditiveModel:
    """Return the model with a level for each period of the column `times`, if the level moves significantly."""
    rows = np.flatnonzero(times.is_not_null().to_numpy())
    if len(rows) < 2 * FEWEST_ROWS:
        return model
    stretches, ends = _stretches(times[rows])
    fit = model, scores[rows], sample.outcomes[rows], sample.weights[rows]
    joined = partial(_joined, *_levels(stretches, *fit), np.bincount(stretches), min(most, _MOST_PERIODS))
    # Two periods must differ significantly, and that must explain as much as a column would have to.
    least = max(SURE_Z**2, SETTINGS.column_charge * len(rows))
    if joined(least) in ([], [len(ends) - 1]):
        return model
    lasts = joined(_FURTHER_STEPS * least)
    shifts = _levels(np.searchsorted(lasts, stretches), *fit)[0][: len(lasts)]
    return replace(model, periods=Periods(times.name, tuple(ends[lasts]), tuple(map(to_significant_digits, shifts))))


def _stretches(times: pl.Series) -> tuple[Indices, pl.Series]:
    """Return each row's stretch of time, and the end of each stretch in the form that `Periods` holds."""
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
    """Return the shift that fits each period's rows, and its precision (1 / variance), by period and score."""

    def totals(values: Floats) -> Floats:
        return np.column_stack([np.bincount(periods, weights * column) for column in values.T])

    scale, shifts = model.scale, np.zeros((periods.max() + 1, scores.shape[1]))
    # Weak regularisation keeps the shift finite for a period in which one class never occurs.
    ridge = 0.0 if scale.has_free_dispersion else weights.mean() / 4
    for _ in range(_MOST_NEWTON_STEPS):
        expected = model.expected_from(scores + shifts[periods])
        curvatures = totals(scale.curvature(expected)) + ridge + 1e-300
        steps = (totals(outcomes - expected) - ridge * shifts) / curvatures
        # The probabilities of several classes move against each other, so full steps for all would overshoot.
        shifts += steps if scale is Scale.ADDS else steps.clip(-1, 1) / (2 if scale is Scale.CLASSES else 1)
        if np.abs(steps).max() <= 1e-3 * np.abs(shifts).max():
            break
    # Use the period's own variance or the pooled one, whichever is larger, since a few rows can underestimate it.
    variances = totals(weights[:, None] * (outcomes - expected) ** 2)
    variances = np.maximum(variances, curvatures * variances.sum(axis=0) / curvatures.sum(axis=0))
    return shifts, curvatures**2 / (variances + 1e-12 * totals(weights[:, None] * outcomes**2).mean() + 1e-300)


def _joined(shifts: Floats, precisions: Floats, sizes: Indices, most: int, least: float) -> list[int]:
    """Join the most similar neighbouring stretches until all differ. Return the last stretch of each period.

    `least` is the squared z-score by which neighbouring periods must differ.
    """
    lasts = list(range(len(sizes)))
    while lasts:
        starts = [0, *(last + 1 for last in lasts[:-1])]
        precision, total, rows = (
            np.add.reduceat(each[: lasts[-1] + 1], starts) for each in (precisions, precisions * shifts, sizes)
        )
        # After the last period comes the baseline itself, whose shift is exactly 0.
        levels, variances = (np.vstack([each / precision, np.zeros(shifts.shape[1])]) for each in (total, 1))
        apart = (np.diff(levels, axis=0) ** 2 / (variances[:-1] + variances[1:])).max(axis=1)
        apart[rows < FEWEST_ROWS] = 0
        if apart.min() >= least and len(lasts) <= most:
            break
        del lasts[int(apart.argmin())]
    return lasts
