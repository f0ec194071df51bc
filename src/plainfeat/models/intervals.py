"""Prediction intervals, by split conformal prediction on the residuals of the holdout.

Each residual is divided by a power of its prediction, because larger predictions tend to have larger errors. The
residuals' quantiles are then computed separately within bins of the prediction, because the errors of small counts are
skewed differently from those of large counts.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import Bounds
from plainfeat.models.bases import Floats
from plainfeat.models.fit.finishing import to_significant_digits
from plainfeat.models.metrics import DECILES
from plainfeat.thresholds import FEWEST_CASES

# The interval coverages (0.9 means a 90% interval) for which residual quantiles are saved. Others are interpolated.
_COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)
# The holdout rows are binned by their prediction, and intervals are calibrated in each bin. A bin has roughly this many
# rows or more, so its actual coverage is within about 0.04 of the requested coverage.
_BAND_ROWS = 250
# A small group of unusually low predictions, such as a shop's sales on the days when it is closed, may get its own
# calibration bin. To qualify, the next higher prediction must be more than this many times the group's median.
_FAR_FACTOR = 3


@dataclass(frozen=True)
class Intervals:
    """The fitted parameters of prediction intervals.

    Each end of an interval is `prediction + quantile * max(prediction, floor) ** power`, clipped to `bounds`. The
    quantile depends on which bin the prediction falls in.

    - `edges`: the boundaries between the bins of predictions.
    - `lows`, `highs`: the quantiles for the lower and upper ends, with a row for each bin and a column for each of
      `coverages`.
    """

    power: float
    floor: float
    edges: tuple[float, ...]
    coverages: tuple[float, ...]
    lows: tuple[tuple[float, ...], ...]
    highs: tuple[tuple[float, ...], ...]
    bounds: Bounds

    def __post_init__(self) -> None:
        shapes = {(len(table), len(row)) for table in (self.lows, self.highs) for row in table or [()]}
        if not self.coverages or shapes != {(len(self.edges) + 1, len(self.coverages))} or self.floor <= 0:
            raise PlainfeatError("intervals need a floor above 0, and two quantiles for each band and coverage")

    @classmethod
    def of(cls, outcomes: Floats, predictions: Floats, weights: Floats, bounds: Bounds) -> Self | None:
        """Calibrate intervals on rows that the model was not fitted on. Return None if the rows are too few."""
        if len(outcomes) < FEWEST_CASES:
            return None
        residuals, power, floor = outcomes - predictions, 0.0, 1.0
        if bounds[0] is not None and bounds[0] >= 0 and (predictions > 0).any():
            floor = float(np.quantile(predictions[predictions > 0], 0.02))
            power, floor = to_significant_digits(np.array([_power(np.maximum(predictions, floor), residuals), floor]))
        scores = residuals / np.maximum(predictions, floor) ** power
        # An outcome that equals a bound, such as 0, is treated as lying beyond the bound (censored), so it gets an
        # extreme residual. Otherwise, if many outcomes are exactly 0, some intervals would start just above 0 and miss
        # all those outcomes.
        scores[outcomes == bounds[0]] = 2 * min(scores.min(), 0)
        scores[outcomes == bounds[1]] = 2 * max(scores.max(), 0)
        edges = _edges(predictions, _BAND_ROWS, 2 * FEWEST_CASES if power else np.inf)
        bands = np.searchsorted(edges, predictions, "right")
        coverages = tuple(each for each in _COVERAGES if (1 - each) * (len(outcomes) + 1) >= 1)
        ends = [_quantiles(scores[bands == n], weights[bands == n], coverages) for n in range(len(edges) + 1)]
        lows, highs = (tuple(to_significant_digits(band[side]) for band in ends) for side in (0, 1))
        return cls(power, floor, edges, coverages, lows, highs, bounds)

    def quantiles(self, coverage: object) -> list[list[float]]:
        """Return two lists for this coverage: the lower and upper residual quantiles of each prediction bin."""
        if isinstance(coverage, bool) or not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise PlainfeatError(f"An interval's coverage is a share between 0 and 1, such as 0.8; got {coverage!r}.")
        if float(coverage) > (most := self.coverages[-1]):
            raise PlainfeatError(f"This model's held-out rows support a coverage of at most {most}. Ask for less.")
        return [
            [float(np.interp(float(coverage), (0, *self.coverages), (0, *band))) for band in table]
            for table in (self.lows, self.highs)
        ]

    def around(self, predictions: Floats, coverage: object) -> Floats:
        """Return the lower and upper ends of each prediction's interval, which always contains the prediction."""
        quantiles = np.array(self.quantiles(coverage)).T[np.searchsorted(self.edges, predictions, "right")]
        middle = predictions[:, None]
        low, high = self.bounds
        ends: Floats = middle + quantiles * np.maximum(middle, self.floor) ** self.power
        ends = ends if low is None else np.maximum(ends, np.minimum(middle, low))
        return ends if high is None else np.minimum(ends, np.maximum(middle, high))


def _power(sizes: Floats, residuals: Floats) -> float:
    """Return the exponent `p`, from 0 to 1, for which the mean absolute residual grows like `prediction ** p`."""
    bands = np.searchsorted(_edges(sizes, FEWEST_CASES, np.inf), sizes, "right")
    size, error = (np.bincount(bands, values) / np.bincount(bands) for values in (sizes, np.abs(residuals)))
    size, error = size[error > 0], error[error > 0]
    if len(size) < 2:
        return 0.0
    across = np.log(size) - np.log(size).mean()
    return float(np.clip(across @ np.log(error) / (across @ across), 0, 1))


def _edges(predictions: Floats, fewest: int, fewest_far: float) -> tuple[float, ...]:
    """Return the edges that split `predictions` into bins with roughly equal numbers of rows.

    Each edge lies midway between two predictions, so rounding the edge moves no row to another bin.
    """
    ordered, size = np.sort(predictions), max(fewest, len(predictions) // DECILES)
    edges, start = [], 0
    for place in np.flatnonzero(np.diff(ordered) > 1e-4 * np.abs(ordered[1:])) + 1:
        is_far = place - start >= fewest_far and ordered[place] > _FAR_FACTOR * ordered[(start + place) // 2]
        if (is_far or place - start >= size) and len(ordered) - place >= size:
            edges.append(ordered[place - 1 : place + 1].mean())
            start = int(place)
    return to_significant_digits(np.array(edges))


def _quantiles(scores: Floats, weights: Floats, coverages: tuple[float, ...]) -> Floats:
    """For each coverage, return the ends of the central range that holds that fraction of the scaled residuals.

    Normally the range leaves out an equal share of residuals on each side. If the lowest (or highest) value is very
    common, that value stays in the range, and residuals are left out only on the other side.
    """
    values, places = np.unique(scores, return_inverse=True)
    shares = np.bincount(places, weights)
    depths = np.minimum(np.cumsum(shares), np.cumsum(shares[::-1])[::-1])
    # The finite-sample correction of conformal prediction: multiply the coverage by (n + 1) / n, for n residuals.
    missed = np.maximum(1 - np.array(coverages) * (1 + 1 / len(scores)), 0)
    central = [values[depths >= least] for least in np.quantile(depths, missed, weights=shares, method="inverted_cdf")]
    return np.array([[each.min(initial=0) for each in central], [each.max(initial=0) for each in central]])
