"""The fitted model: a baseline plus one effect for each feature. Scoring needs only NumPy and Polars."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.numpy_columns import Values, as_series
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, effects_at
from plainfeat.models.histogram import Histogram
from plainfeat.models.outcomes import Task
from plainfeat.models.periods import Periods
from plainfeat.models.scales import Scale

# A row for each slot of a basis, and in it a number for each score.
SlotTable = tuple[tuple[float, ...], ...]
# The plainest first.
SCALES_BY_TASK = {"regression": (Scale.ADDS, Scale.MULTIPLIES), "binary": (Scale.ODDS,), "multiclass": (Scale.CLASSES,)}
# Effects are saved to ten digits, so tables that should agree can differ by about this share of their size.
ROUNDING = 1e-7
# Outcomes pile up at a cap if it has this many times the rows of any of so many values beside it.
_PILED, _NEIGHBOURS = 4, 6


@dataclass(frozen=True)
class Term:
    """One feature's effect on the score.

    fingerprint: that of the definition it was fitted on.
    errors: the standard error of each effect, as a difference from the average row's.
    shares: the part of the fitted rows that each slot stands for; 0 for fewer than ten rows.
    multipliers: for `Curves`, where each group's curve is its multiplier times the first group's, plus a constant.
    """

    feature: str
    fingerprint: str
    basis: Basis
    effects: SlotTable
    errors: SlotTable
    shares: tuple[float, ...]
    histogram: Histogram | None = None
    multipliers: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not len(self.effects) == len(self.errors) == len(self.shares) == self.basis.size:
            raise PlainfeatError(f'"{self.feature}" needs {self.basis.size} effects, errors and shares')
        if self.multipliers is not None and not (
            isinstance(self.basis, Curves)
            and len(self.multipliers) == self.basis.groups.size
            and np.ptp(self.beyond_multiples(), axis=1).max() <= ROUNDING * np.abs(self.effect_table).max()
        ):
            raise PlainfeatError(f'"{self.feature}" needs a multiplier for each group, that gives its curve')

    def beyond_multiples(self) -> Floats:
        """Each group's curve less its multiple of the first. The axes are group, slot along the curve, and score."""
        multipliers = np.array(self.multipliers)
        curves = self.effect_table.reshape(len(multipliers), -1, self.effect_table.shape[1])
        return np.asarray(curves - multipliers[:, None, None] * curves[0])

    @cached_property
    def effect_table(self) -> Floats:
        return np.array(self.effects, np.float64)

    def contributions(self, values: Values) -> Floats:
        return effects_at(self.effect_table, self.basis.place(as_series(values)))

    def contribution(self, only: Values) -> Sequence[float]:
        """`contributions` for one row, in Python's own numbers where its value needs no conversion."""
        if (place := self.basis.place_one(only.item())) is None:
            return tuple(self.contributions(only)[0])
        slot, fraction = place
        if not fraction:
            return self.effects[slot]
        return [low + fraction * (high - low) for low, high in zip(*self.effects[slot : slot + 2], strict=True)]


@dataclass(frozen=True)
class AdditiveModel:
    """Multiclass models have a score for each class; the others have one.

    bounds: the lowest and the highest prediction of a regression, each None where there is no limit.
    periods: how the baseline differs for rows that are dated inside the fitted span. Scoring takes them as `shifts`.
    """

    task: Task
    scale: Scale
    baseline: tuple[float, ...]
    terms: tuple[Term, ...]
    bounds: tuple[float | None, float | None] = (None, None)
    periods: Periods | None = None

    def __post_init__(self) -> None:
        width = len(self.task.classes) if self.task.name == "multiclass" else 1
        tables = [self.periods.shifts if self.periods else (), *(term.effects for term in self.terms)]
        if any(len(row) != width for row in (self.baseline, *(row for table in tables for row in table))):
            raise PlainfeatError(f"the baseline and each effect need {width} numbers")
        if self.scale not in SCALES_BY_TASK[self.task.name] or (
            self.scale is Scale.ODDS and len(self.task.classes) != 2
        ):
            raise PlainfeatError(f"the scale and classes don't suit a {self.task.name} model")
        if self.is_bounded and (self.task.name != "regression" or not self.score_bounds[0] < self.score_bounds[1]):
            raise PlainfeatError("bounds are a regression's lowest prediction and a higher one")

    @property
    def is_bounded(self) -> bool:
        return self.bounds != (None, None)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        low, high = self.bounds
        return -np.inf if low is None else low, np.inf if high is None else high

    @property
    def score_bounds(self) -> tuple[float, float]:
        """`bounds` as scores, infinite where there is no limit."""
        low, high = self._limits
        if self.scale is not Scale.MULTIPLIES:
            return low, high
        return math.log(low) if low > 0 else -np.inf, math.log(high) if high > 0 else -np.inf

    def scores(self, values: Mapping[str, Values], rows: int) -> Floats:
        """The baseline plus the effects, whatever the bounds."""
        if rows == 1:
            parts = [term.contribution(values[term.feature]) for term in self.terms]
            return np.array([list(map(sum, zip(self.baseline, *parts, strict=True)))], np.float64)
        scores = np.full((rows, len(self.baseline)), self.baseline)
        for term in self.terms:
            scores += term.contributions(values[term.feature])
        return scores

    def shifts_for(self, batch: Batch) -> Floats | float:
        """What each row's period adds to the baseline."""
        return 0.0 if self.periods is None else self.periods.shifts_for(batch)

    def expected(self, values: Mapping[str, Values], rows: int, shifts: Floats | float = 0.0) -> Floats:
        """The predicted value, the chance of the positive class, or the chance of each class."""
        return self.expected_from(self.scores(values, rows) + shifts)

    def expected_from(self, scores: Floats) -> Floats:
        expected = self.scale.expected(scores)
        # np.clip takes several times as long for one row.
        return np.minimum(np.maximum(expected, self._limits[0]), self._limits[1]) if self.is_bounded else expected

    def chances(self, expected: Floats) -> Floats:
        """The chance of each class, in the order of the classes."""
        if self.scale is not Scale.ODDS:
            return expected
        return np.column_stack([1 - expected, expected] if self.task.positive_position else [expected, 1 - expected])


def natural_bounds(outcomes: Floats, scale: Scale) -> tuple[float | None, float | None]:
    """The limits that these outcomes never pass: 0, 1 for a share, and any at which they pile up, as at a cap.

    The extremes seen are no limits in themselves, since a quantity may grow.
    """
    if not scale.has_free_dispersion:
        return None, None
    lowest, highest = float(outcomes.min()), float(outcomes.max())
    low = lowest if _is_a_cap(-outcomes) else 0.0 if lowest >= 0 else None
    high = highest if _is_a_cap(outcomes) else 0.0 if highest <= 0 else 1.0 if lowest >= 0 and highest <= 1 else None
    # A product of factors is never below 0.
    return None if scale is Scale.MULTIPLIES and not (low and low > 0) else low, high


def _is_a_cap(outcomes: Floats) -> bool:
    """Whether the highest value is far commoner than those just below it, which a tail never is."""
    counts = np.unique(outcomes, return_counts=True)[1]
    return bool(len(counts) > _NEIGHBOURS and counts[-1] >= max(FEWEST_ROWS, _PILED * counts[-_NEIGHBOURS:-1].max()))
