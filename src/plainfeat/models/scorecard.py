"""The model as bands and points, from which a calculator gives the model's own prediction."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np

from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Basis, Curves, Floats, Knots, Level, Levels
from plainfeat.models.explanations import average_effects, class_position
from plainfeat.models.scales import Scale


@dataclass(frozen=True)
class Scaling:
    """A score is worth `offset + per_score * score` points. The defaults are the usual ones in credit work.

    For yes or no, `base_points` stand for odds of `base_odds` to 1 in favour of the class at position `good`.
    """

    scale: Scale
    points_to_double: float = 20
    base_points: float = 600
    base_odds: float = 50
    good: int = 0

    def __post_init__(self) -> None:
        for name, above in {"points_to_double": 0, "base_odds": 0, "base_points": -math.inf}.items():
            if not isinstance(value := getattr(self, name), Real) or not above < float(value) < math.inf:
                raise PlainfeatError(f"{name} is a number{' above 0' if above == 0 else ''}; got {value!r}.")

    @property
    def per_score(self) -> float:
        if self.scale is Scale.ADDS:
            return 1
        return (-1 if self.scale is Scale.ODDS and self.good == 0 else 1) * self.points_to_double / math.log(2)

    @property
    def offset(self) -> float:
        return self.base_points - self.points_to_double * math.log2(self.base_odds) if self.scale is Scale.ODDS else 0


def good_position(model: AdditiveModel, good: Level | None) -> int:
    if good is not None and model.scale is not Scale.ODDS:
        raise PlainfeatError("good names the better of two classes, and this is not a yes/no model. Leave it out.")
    return 0 if good is None else class_position(model.task.classes, good)


class Category(NamedTuple):
    kind: Literal["value", "other", "missing"]
    value: Level | None = None


class Range(NamedTuple):
    """From `low` up to but not including `high`, where None is no limit. Slopes count from `origin`."""

    low: float | None
    high: float | None
    origin: float


@dataclass(frozen=True)
class Band:
    """`points` and `per_unit` have a number for each score. `group` is set where each group has its own curve."""

    covers: Category | Range
    points: Floats
    per_unit: Floats
    group: Category | None = None


def bands_of(term: Term, scaling: Scaling) -> list[Band]:
    return _bands(term.basis, term.effect_table * scaling.per_score, None)


def average_points(term: Term, scaling: Scaling) -> float:
    """What reason codes count from. The best points would do badly: a rare extreme would be everyone's first reason."""
    return float(average_effects(term)[0]) * scaling.per_score


def _bands(basis: Basis, points: Floats, group: Category | None) -> list[Band]:
    if isinstance(basis, Curves):
        curves = zip(_categories(basis.groups), np.split(points, basis.groups.size), strict=True)
        return [band for category, own in curves for band in _bands(basis.curve, own, category)]
    level = np.zeros(points.shape[1])
    if isinstance(basis, Levels):
        return [Band(category, own, level, group) for category, own in zip(_categories(basis), points, strict=True)]
    ranges = [Band(covers, points[slot], per_unit, group) for covers, slot, per_unit in _pieces(basis, points)]
    return [*ranges, Band(Category("missing"), points[-1], level, group)]


def _categories(basis: Levels) -> list[Category]:
    return [*(Category("value", level) for level in basis.levels), Category("other"), Category("missing")]


def _pieces(basis: Knots, points: Floats) -> list[tuple[Range, int, Floats]]:
    """Each stretch, with the slot whose points it starts from, and its slope."""
    knots, last = basis.knots, len(basis.knots) - 1
    slopes = np.diff(points[:-1], axis=0) / np.diff(knots)[:, None]
    limits = [None, *knots[1:-1], None] if basis.extends else list(knots)
    pieces = [(Range(low, high, knots[slot]), slot, slopes[slot]) for slot, (low, high) in enumerate(pairwise(limits))]
    if basis.extends:
        return pieces
    level = np.zeros(points.shape[1])
    return [(Range(None, knots[0], knots[0]), 0, level), *pieces, (Range(knots[-1], None, knots[-1]), last, level)]
