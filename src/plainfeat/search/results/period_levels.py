"""Measures how far each period of the fitted span lies from the baseline, which is the level of rows to come."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.models.fit.finishing import rounded_row
from plainfeat.models.fit.fitting import Sample
from plainfeat.models.periods import Periods
from plainfeat.models.scales import Scale
from plainfeat.search.validation.folds import cut_times

# The span is cut into at most this many stretches, and neighbours with like levels are joined.
_MOST_STRETCHES = 60
# Cuts fall on the starts of the largest of these units that the rows have so many of.
_UNITS, _ENOUGH_UNITS = ("1y", "1mo", "1d", "1h", "1m", "1s"), 20
# The level moves if two periods are this many standard errors apart, and that explains this share of what is left.
_DEVIATIONS, _LEAST_SHARE = 4, 0.001
# Once it is known to move, a step with this share of that evidence is more likely real than not.
_FURTHER_STEPS = 0.3
_MOST_NEWTON_STEPS = 30


def with_periods(model: AdditiveModel, times: pl.Series, scores: Floats, sample: Sample, most: int) -> AdditiveModel:
    """`times` is the rows' column, under its name. The model stays as it is unless the level measurably moves."""
    rows = np.flatnonzero(times.is_not_null().to_numpy())
    if len(rows) < 2 * FEWEST_ROWS:
        return model
    stretches, ends = _stretches(times[rows])
    fit = model, scores[rows], sample.outcomes[rows], sample.weights[rows]
    joined = partial(_joined, *_levels(stretches, *fit), np.bincount(stretches), most)
    least = max(_DEVIATIONS**2, _LEAST_SHARE * len(rows))
    if joined(least) in ([], [len(ends) - 1]):
        return model
    lasts = joined(_FURTHER_STEPS * least)
    shifts = _levels(np.searchsorted(lasts, stretches), *fit)[0][: len(lasts)]
    return replace(model, periods=Periods(times.name, tuple(ends[lasts]), tuple(map(rounded_row, shifts))))


def _stretches(times: pl.Series) -> tuple[Indices, pl.Series]:
    """Each row's stretch, and the end of each stretch as `Periods` holds it."""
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
    cuts = cut_times(ticks, np.linspace(0, 1, min(_MOST_STRETCHES, len(ticks) // FEWEST_ROWS) + 1)[1:-1])
    ends = pl.concat([pl.Series(cuts).cast(starts.dtype), last])
    words = ends if ends.dtype.is_numeric() else ends.dt.strftime("%Y-%m-%d" if unit == "1d" else "%Y-%m-%d %H:%M:%S")
    return np.searchsorted(cuts, ticks, side="right"), words


def _levels(
    periods: Indices, model: AdditiveModel, scores: Floats, outcomes: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """By period and score: the shift that fits its rows, and 1 over the variance of that shift."""

    def totals(values: Floats) -> Floats:
        return np.column_stack([np.bincount(periods, weights * column) for column in values.T])

    scale, shifts = model.scale, np.zeros((periods.max() + 1, scores.shape[1]))
    # A weak pull toward 0 keeps the shift of a period with no event finite.
    pull = 0.0 if scale.has_free_dispersion else weights.mean() / 4
    for _ in range(_MOST_NEWTON_STEPS):
        expected = model.expected_from(scores + shifts[periods])
        curvatures = totals(scale.curvature(expected)) + pull + 1e-300
        steps = (totals(outcomes - expected) - pull * shifts) / curvatures
        # The chances of several classes move against each other, so whole steps for all would overshoot.
        shifts += steps if scale is Scale.ADDS else steps.clip(-1, 1) / (2 if scale is Scale.CLASSES else 1)
        if np.abs(steps).max() <= 1e-3 * np.abs(shifts).max():
            break
    # One wild outcome makes its own period's shift unsure, and a few quiet rows don't make theirs sure.
    variances = totals(weights[:, None] * (outcomes - expected) ** 2)
    variances = np.maximum(variances, curvatures * variances.sum(axis=0) / curvatures.sum(axis=0))
    return shifts, curvatures**2 / (variances + 1e-12 * totals(weights[:, None] * outcomes**2).mean() + 1e-300)


def _joined(shifts: Floats, precisions: Floats, sizes: Indices, most: int, least: float) -> list[int]:
    """The last stretch of each period. The two neighbours that are most alike are joined, until all differ.

    `least` is the square of the number of standard errors by which they must.
    """
    lasts = list(range(len(sizes)))
    while lasts:
        starts = [0, *(last + 1 for last in lasts[:-1])]
        sure, total, rows = (
            np.add.reduceat(each[: lasts[-1] + 1], starts) for each in (precisions, precisions * shifts, sizes)
        )
        # After the last period comes the baseline itself, whose shift is exactly 0.
        levels, variances = (np.vstack([each / sure, np.zeros(shifts.shape[1])]) for each in (total, 1))
        apart = (np.diff(levels, axis=0) ** 2 / (variances[:-1] + variances[1:])).max(axis=1)
        apart[rows < FEWEST_ROWS] = 0
        if apart.min() >= least and len(lasts) <= most:
            break
        del lasts[int(apart.argmin())]
    return lasts
