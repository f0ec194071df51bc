"""The fitted model: a baseline plus one effect for each feature. Scoring needs only NumPy and Polars."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Col, Node
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.numpy_columns import Values, as_series
from plainfeat.engine.columns.values import truth
from plainfeat.engine.plans import Plan
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Levels, PooledLevels, effects_at, pools_of
from plainfeat.models.histogram import Histogram
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale

# A table with a row for each slot of a basis, and a column for each score.
SlotTable = tuple[tuple[float, ...], ...]
# The lowest and the highest prediction. None means no limit.
Bounds = tuple[float | None, float | None]
# The scales that suit each task, with the simplest first.
SCALES_BY_TASK = {"regression": (Scale.ADDS, Scale.MULTIPLIES), "binary": (Scale.ODDS,), "multiclass": (Scale.CLASSES,)}
# Effects are saved to ten digits, so tables that should agree can differ by about this share of their size.
ROUNDING = 1e-7
# The highest outcome is a cap if it has this many times the rows of each other value among the highest few.
_CAP_FACTOR, _HIGHEST_FEW = 4, 6


@dataclass(frozen=True)
class Periods:
    """The amounts to add to the baseline for rows that are dated inside the fitted span.

    A row gets the `shifts` of the first of the `ends` that its `column` is before. A later or undated row gets none.
    ends: numbers, or ISO dates and times on the column's wall clock. shifts: for each end, a number for each score.
    """

    column: str
    ends: tuple[int, ...] | tuple[str, ...]
    shifts: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.ends) == len(self.shifts) or np.unique(self.ends).tolist() != list(self.ends):
            raise PlainfeatError("periods need rising ends, and shifts for each")

    @property
    def words(self) -> list[str]:
        """A description of each period, such as "from 1998 to before 2001"."""
        return [f"before {self.ends[0]}", *(f"from {start} to before {end}" for start, end in pairwise(self.ends))]

    @cached_property
    def conditions(self) -> list[Node]:
        """For each end, the condition that a row is before it."""
        return [(Feature(Col(self.column)) < end).node for end in self.ends]

    @cached_property
    def _is_before_the_last_end(self) -> Plan:
        return Plan.of(self.conditions[-1:])

    def shifts_for(self, batch: Batch) -> Floats | float:
        # New rows usually come after the last period, and one comparison is enough to show that.
        if not batch.rows.has(self.column) or not truth(batch.evaluate(self._is_before_the_last_end)[0]).any():
            return 0.0
        ahead = np.sum([truth(is_before) for is_before in batch.evaluate(self.conditions)], axis=0)
        return np.asarray(np.array([*self.shifts, np.zeros(len(self.shifts[0]))])[len(self.ends) - ahead])


@dataclass(frozen=True)
class Term:
    """One feature's effect on the score.

    fingerprint: the fingerprint of the definition that the term was fitted on.
    errors: the standard error of each effect, as a difference from the effect of the average row.
    shares: the share of the fitted rows in each slot, or 0 where those are fewer than ten.
    multipliers: for `Curves` that share one curve, the factor by which each group's curve is the first group's.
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
        """Return each group's curve minus its multiple of the first curve, with axes (group, slot, score)."""
        multipliers = np.array(self.multipliers)
        curves = self.effect_table.reshape(len(multipliers), -1, self.effect_table.shape[1])
        return np.asarray(curves - multipliers[:, None, None] * curves[0])

    @cached_property
    def effect_table(self) -> Floats:
        return np.array(self.effects, np.float64)

    @property
    def average_effects(self) -> Floats:
        """The effect on each score, averaged over the training rows."""
        shares = np.array(self.shares)
        return np.asarray(shares @ self.effect_table / (shares.sum() or 1))

    @property
    def variances(self) -> Floats:
        """The variance of the effect on each score, over the training rows."""
        return np.asarray(np.array(self.shares) @ (self.effect_table - self.average_effects) ** 2)

    @property
    def main_output(self) -> int:
        """The index of the score that the feature moves most."""
        return int(self.variances.argmax())

    def pools(self, levels: Levels) -> list[PooledLevels]:
        """Group the `levels` of the basis, which are its categories or its groups, where their effects are equal."""
        return pools_of(levels, self.effect_table.reshape(levels.size, -1))

    def contributions(self, values: Values) -> Floats:
        return effects_at(self.effect_table, self.basis.place(as_series(values)))

    def contribution(self, only: Values) -> Sequence[float]:
        """Return `contributions` for a single row. Plain Python numbers are faster here than arrays."""
        if (place := self.basis.place_one(only.item())) is None:
            return tuple(self.contributions(only)[0])
        slot, fraction = place
        if not fraction:
            return self.effects[slot]
        return [low + fraction * (high - low) for low, high in zip(*self.effects[slot : slot + 2], strict=True)]


@dataclass(frozen=True)
class AdditiveModel:
    """A generalised additive model. A multiclass model has a score for each class, and any other has one score.

    bounds: the limits to which a regression's predictions are clipped.
    periods: how the baseline differs for rows that are dated inside the fitted span. Pass these to `expected` as
    `shifts`.
    """

    task: Task
    scale: Scale
    baseline: tuple[float, ...]
    terms: tuple[Term, ...]
    bounds: Bounds = (None, None)
    periods: Periods | None = None

    def __post_init__(self) -> None:
        width = len(self.task.classes) if self.task.name == "multiclass" else 1
        tables = [self.periods.shifts if self.periods else (), *(term.effects for term in self.terms)]
        if any(len(row) != width for row in (self.baseline, *(row for table in tables for row in table))):
            raise PlainfeatError(f"the baseline and each effect need {width} numbers")
        lacks_two_classes = self.scale is Scale.ODDS and len(self.task.classes) != 2
        if lacks_two_classes or self.scale not in SCALES_BY_TASK[self.task.name]:
            raise PlainfeatError(f"the scale and classes don't suit a {self.task.name} model")
        if self.is_bounded and (self.task.name != "regression" or not self.score_bounds[0] < self.score_bounds[1]):
            raise PlainfeatError("bounds are a regression's lowest prediction and a higher one")

    @property
    def is_bounded(self) -> bool:
        return self.bounds != (None, None)

    @property
    def score_bounds(self) -> tuple[float, float]:
        """The bounds on the scale of the scores, with infinity where there is no limit."""
        low, high = limits_of(self.bounds)
        if self.scale is not Scale.MULTIPLIES:
            return low, high
        return math.log(low) if low > 0 else -np.inf, math.log(high) if high > 0 else -np.inf

    @property
    def average_scores(self) -> Floats:
        """The scores of the "average row", on which every feature has its average effect."""
        return np.asarray(sum((term.average_effects for term in self.terms), np.array(self.baseline)))

    def scores(self, values: Mapping[str, Values], rows: int) -> Floats:
        """Return the baseline plus the effects for each row, before any bounds are applied."""
        if rows == 1:
            parts = [term.contribution(values[term.feature]) for term in self.terms]
            return np.array([list(map(sum, zip(self.baseline, *parts, strict=True)))], np.float64)
        scores = np.full((rows, len(self.baseline)), self.baseline)
        for term in self.terms:
            scores += term.contributions(values[term.feature])
        return scores

    def shifts_for(self, batch: Batch) -> Floats | float:
        """Return the amount that each row's period adds to the baseline."""
        return 0.0 if self.periods is None else self.periods.shifts_for(batch)

    def expected(self, values: Mapping[str, Values], rows: int, shifts: Floats | float = 0.0) -> Floats:
        """Return each row's predicted value, its probability of the positive class, or that of each class."""
        return self.expected_from(self.scores(values, rows) + shifts)

    def expected_from(self, scores: Floats) -> Floats:
        expected, (low, high) = self.scale.expected(scores), limits_of(self.bounds)
        # np.clip takes several times as long for one row.
        return np.minimum(np.maximum(expected, low), high) if self.is_bounded else expected

    def chances(self, expected: Floats) -> Floats:
        """Return the probability of each class, in the order of the classes."""
        if self.scale is not Scale.ODDS:
            return expected
        return np.column_stack([1 - expected, expected] if self.task.positive_position else [expected, 1 - expected])


def limits_of(bounds: Bounds) -> tuple[float, float]:
    return -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]


def natural_bounds(outcomes: Floats, scale: Scale) -> Bounds:
    """Return the limits that the target can't pass: 0, 1 for a share, or a cap at which outcomes pile up.

    The lowest and highest outcomes are not limits in themselves, because a quantity may grow.
    """
    if not scale.has_free_dispersion:
        return None, None
    lowest, highest = float(outcomes.min()), float(outcomes.max())
    low = lowest if _is_a_cap(-outcomes) else 0.0 if lowest >= 0 else None
    high = highest if _is_a_cap(outcomes) else 0.0 if highest <= 0 else 1.0 if lowest >= 0 and highest <= 1 else None
    # A product of factors is never below 0.
    return None if scale is Scale.MULTIPLIES and not (low and low > 0) else low, high


def _is_a_cap(outcomes: Floats) -> bool:
    """Return whether the highest value is far commoner than the values just below it, unlike in a tail."""
    counts = np.unique(outcomes, return_counts=True)[1]
    return bool(
        len(counts) > _HIGHEST_FEW and counts[-1] >= max(FEWEST_ROWS, _CAP_FACTOR * counts[-_HIGHEST_FEW:-1].max())
    )
