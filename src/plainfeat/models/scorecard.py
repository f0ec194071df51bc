"""The model as a scorecard: a table of value ranges and points, from which to compute a prediction by hand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import NamedTuple

import numpy as np

from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import ROUNDING, AdditiveModel, Term
from plainfeat.models.bases import MISSING, Curves, Floats, Knots, Level, Levels, PooledLevels, pools_of
from plainfeat.models.outcomes import class_position
from plainfeat.models.scales import Scale

# Every scorecard has two extra rows: the starting points, and the formula that turns total points into a prediction.
FIXED_LINES = 2


@dataclass(frozen=True)
class Scaling:
    """Converts a linear predictor to scorecard points: `offset + per_score * linear predictor`.

    For a binary model, `base_points` mean odds of `base_odds` to 1 in favour of the good class. The defaults are the
    usual ones in credit scoring.
    """

    scale: Scale
    points_to_double: float = 20
    base_points: float = 600
    base_odds: float = 50
    positive_is_good: bool = False

    def __post_init__(self) -> None:
        for name, above in {"points_to_double": 0, "base_odds": 0, "base_points": -math.inf}.items():
            if not isinstance(value := getattr(self, name), Real) or not above < float(value) < math.inf:
                raise PlainfeatError(f"{name} is a number{' above 0' if above == 0 else ''}; got {value!r}.")

    @property
    def per_score(self) -> float:
        if self.scale is Scale.ADDS:
            return 1
        return (
            (-1 if self.scale is Scale.ODDS and not self.positive_is_good else 1) * self.points_to_double / math.log(2)
        )

    @property
    def offset(self) -> float:
        return self.base_points - self.points_to_double * math.log2(self.base_odds) if self.scale is Scale.ODDS else 0


def is_positive_good(model: AdditiveModel, good: Level | None) -> bool:
    """Return whether `good`, the class that should get more points, is the positive class. None gives False."""
    if good is not None and model.scale is not Scale.ODDS:
        raise PlainfeatError("good names the better of two classes, and this is not a yes/no model. Leave it out.")
    return good is not None and class_position(model.task.classes, good) == model.task.positive_position


class Range(NamedTuple):
    """The range `low <= value < high` of one scorecard row. None means no limit.

    If the scorecard row has a slope (points per unit), that slope is multiplied by `value - origin`.
    """

    low: float | None
    high: float | None
    origin: float


@dataclass(frozen=True)
class Band:
    """One row of an exact scorecard. It applies to a range of numbers (`stretch`), categories (`values`), or both.

    - `points`, `per_unit`: the intercept and the slope of the points. A multiclass model has a number for each class.
    - `group`: the group of data rows that this scorecard row applies to, if the feature's effect differs by group.
    - `multiplier`: set if all groups share one curve. The group's total is `multiplier` times the points from the
      shared curve, plus this row's `points`.
    """

    points: Floats
    per_unit: Floats
    stretch: Range | None = None
    values: PooledLevels | None = None
    group: PooledLevels | None = None
    multiplier: float | None = None


def bands_of(term: Term, scaling: Scaling) -> list[Band]:
    basis, points = term.basis, term.effect_table * scaling.per_score
    level = np.zeros(points.shape[1])
    if isinstance(basis, Levels):
        return [Band(points[pool.slots[0]], level, values=pool) for pool in pools_of(basis, points)]
    if isinstance(basis, Knots):
        return _curve_bands(basis, points)
    curves = points.reshape(basis.groups.size, basis.curve.size, -1)
    if term.multipliers is not None:
        return [*_curve_bands(basis.curve, curves[0]), *_multiplier_bands(term, basis, scaling)]
    pools = pools_of(basis.groups, curves)
    return [replace(band, group=pool) for pool in pools for band in _curve_bands(basis.curve, curves[pool.slots[0]])]


def line_count(term: Term) -> int:
    """Return the maximum number of scorecard rows for one feature (per class, if multiclass)."""
    return len(bands_of(term, Scaling(Scale.ADDS)))


def average_points(term: Term, scaling: Scaling) -> float:
    """Return a feature's mean scorecard points over the training rows.

    Reason codes compare a row's points with this mean. The feature's highest points could be a rare extreme.
    """
    return float(term.average_effects[0]) * scaling.per_score


def _multiplier_bands(term: Term, basis: Curves, scaling: Scaling) -> Iterator[Band]:
    multipliers, added = np.array(term.multipliers), term.beyond_multiples()[:, 0] * scaling.per_score
    for pool in term.pools(basis.groups):
        own = added[pool.slots[0]]
        yield Band(own, np.zeros_like(own), group=pool, multiplier=float(multipliers[pool.slots[0]]))


def _curve_bands(basis: Knots, points: Floats) -> list[Band]:
    """Return the scorecard rows for a piecewise-linear curve, one for each range of values.

    Adjacent ranges with the same slope are merged. If missing values get the same points as a flat range, they share
    that range's row.
    """
    leeway = ROUNDING * np.abs(points).max()
    slopes = np.diff(points[:-1], axis=0) / np.diff(basis.knots)[:, None]
    slopes[np.abs(np.diff(points[:-1], axis=0)) <= leeway] = 0
    pieces: list[tuple[Range, int, Floats]] = []
    for stretch, slot, slope in _pieces(basis, slopes):
        if pieces and np.allclose(slope, pieces[-1][2], rtol=ROUNDING, atol=0):
            earlier, slot, slope = pieces.pop()
            stretch = earlier._replace(high=stretch.high)
        pieces.append((stretch, slot, slope))
    bands = [Band(points[slot], slope, stretch) for stretch, slot, slope in pieces]
    for place, band in enumerate(bands):
        if not band.per_unit.any() and np.abs(band.points - points[-1]).max() <= leeway:
            bands[place] = replace(band, values=MISSING)
            return bands
    return [*bands, Band(points[-1], np.zeros(points.shape[1]), values=MISSING)]


def _pieces(basis: Knots, slopes: Floats) -> list[tuple[Range, int, Floats]]:
    """Return each linear piece of a curve: its range, the index of the knot that it starts from, and its slope."""
    knots, last = basis.knots, len(basis.knots) - 1
    limits = [None, *knots[1:-1], None] if basis.extends else list(knots)
    pieces = [(Range(low, high, knots[slot]), slot, slopes[slot]) for slot, (low, high) in enumerate(pairwise(limits))]
    if basis.extends:
        return pieces
    level = np.zeros(slopes.shape[1])
    return [(Range(None, knots[0], knots[0]), 0, level), *pieces, (Range(knots[-1], None, knots[-1]), last, level)]
