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

# A table with a row for each knot or category of a feature. It has one column, or one per class in a multiclass model.
SlotTable = tuple[tuple[float, ...], ...]
# The lower and upper limits to which predictions are clipped. None means no limit.
Bounds = tuple[float | None, float | None]
# The scales (link functions) that suit each task, with the simplest first.
SCALES_BY_TASK = {"regression": (Scale.ADDS, Scale.MULTIPLIES), "binary": (Scale.ODDS,), "multiclass": (Scale.CLASSES,)}
# The relative tolerance for comparing tables of effects. It is needed because effects are saved with only ten digits.
ROUNDING = 1e-7
# The target counts as capped (clipped at a maximum) if its highest value occurs at least `_CAP_FACTOR` times as often
# as each of the other values among the `_HIGHEST_FEW` highest distinct values.
_CAP_FACTOR, _HIGHEST_FEW = 4, 6


@dataclass(frozen=True)
class Periods:
    """Adjustments to the model's baseline (intercept), one for each period of the training data.

    - `column`: the column that gives each row's date.
    - `ends`: the end of each period, in increasing order. These are numbers, or ISO dates and times in the column's
      local time.
    - `shifts`: the amount that each period adds to the baseline. A multiclass model has an amount for each class.

    A row belongs to the first period that ends after the row's date. A row that is later than all the periods, or has
    no date, gets no adjustment.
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
        """For each period, the condition that a row's date is before the period's end."""
        return [(Feature(Col(self.column)) < end).node for end in self.ends]

    @cached_property
    def _is_before_the_last_end(self) -> Plan:
        return Plan.of(self.conditions[-1:])

    def shifts_for(self, batch: Batch) -> Floats | float:
        # Rows to predict are usually later than the last period, so they need no adjustment. Checking that first takes
        # one comparison, instead of one for each period.
        if not batch.rows.has(self.column) or not truth(batch.evaluate(self._is_before_the_last_end)[0]).any():
            return 0.0
        ahead = np.sum([truth(is_before) for is_before in batch.evaluate(self.conditions)], axis=0)
        return np.asarray(np.array([*self.shifts, np.zeros(len(self.shifts[0]))])[len(self.ends) - ahead])


@dataclass(frozen=True)
class Term:
    """One feature's fitted effect on the model's linear predictor.

    The `basis` maps the feature's values to slots. A slot is one knot of a curve, or one category.

    - `fingerprint`: a hash of the feature definition that was used in fitting.
    - `errors`: for each slot, the standard error of the difference between its effect and the feature's average effect.
    - `shares`: the fraction of the training rows in each slot, or 0 if the slot has fewer than ten rows.
    - `multipliers`: set only if the feature has a curve for each group of rows and all the curves have the same shape.
      Each group's curve is then the first group's curve times that group's multiplier.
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
        """Return each group's curve minus `multiplier * first group's curve`, with axes (group, knot, output)."""
        multipliers = np.array(self.multipliers)
        curves = self.effect_table.reshape(len(multipliers), -1, self.effect_table.shape[1])
        return np.asarray(curves - multipliers[:, None, None] * curves[0])

    @cached_property
    def effect_table(self) -> Floats:
        return np.array(self.effects, np.float64)

    @property
    def average_effects(self) -> Floats:
        """The feature's effect, averaged over the training rows: one number, or one per class if multiclass."""
        shares = np.array(self.shares)
        return np.asarray(shares @ self.effect_table / (shares.sum() or 1))

    @property
    def variances(self) -> Floats:
        """The variance of the feature's effect over the training rows (one per class if multiclass)."""
        return np.asarray(np.array(self.shares) @ (self.effect_table - self.average_effects) ** 2)

    @property
    def main_output(self) -> int:
        """The index of the class for which the feature's effect varies most, or 0 if the model is not multiclass."""
        return int(self.variances.argmax())

    def pools(self, levels: Levels) -> list[PooledLevels]:
        """Group the categories in `levels`, so that those in one group have the same fitted effects."""
        return pools_of(levels, self.effect_table.reshape(levels.size, -1))

    def contributions(self, values: Values) -> Floats:
        return effects_at(self.effect_table, self.basis.place(as_series(values)))

    def contribution(self, only: Values) -> Sequence[float]:
        """Return the feature's effect for a single row. For one row, Python numbers are faster than arrays."""
        if (place := self.basis.place_one(only.item())) is None:
            return tuple(self.contributions(only)[0])
        slot, fraction = place
        if not fraction:
            return self.effects[slot]
        return [low + fraction * (high - low) for low, high in zip(*self.effects[slot : slot + 2], strict=True)]


@dataclass(frozen=True)
class AdditiveModel:
    """A generalised additive model: a baseline plus one effect for each feature.

    The sum is the linear predictor, called a "score" in this class. A multiclass model has a score for each class, and
    any other model has one score.

    - `bounds`: the limits to which a regression's predictions are clipped.
    - `periods`: adjustments to the baseline for rows that are dated within the training data's time span. To apply
      them, call `shifts_for` and pass its result to `expected` as `shifts`.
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
        """The prediction bounds on the scale of the linear predictor. A missing bound becomes -inf or inf."""
        low, high = limits_of(self.bounds)
        if self.scale is not Scale.MULTIPLIES:
            return low, high
        return math.log(low) if low > 0 else -np.inf, math.log(high) if high > 0 else -np.inf

    @property
    def average_scores(self) -> Floats:
        """The linear predictor of a row where every feature has its average effect (one per class if multiclass)."""
        return np.asarray(sum((term.average_effects for term in self.terms), np.array(self.baseline)))

    def scores(self, values: Mapping[str, Values], rows: int) -> Floats:
        """Return each row's linear predictor: the intercept plus the features' effects, without clipping."""
        if rows == 1:
            parts = [term.contribution(values[term.feature]) for term in self.terms]
            return np.array([list(map(sum, zip(self.baseline, *parts, strict=True)))], np.float64)
        scores = np.full((rows, len(self.baseline)), self.baseline)
        for term in self.terms:
            scores += term.contributions(values[term.feature])
        return scores

    def shifts_for(self, batch: Batch) -> Floats | float:
        """Return the adjustment to the baseline (intercept) for each row, by the period that its date falls in."""
        return 0.0 if self.periods is None else self.periods.shifts_for(batch)

    def expected(self, values: Mapping[str, Values], rows: int, shifts: Floats | float = 0.0) -> Floats:
        """Return each row's prediction.

        This is the predicted value for regression, the positive class's probability for a binary model, and every
        class's probability for a multiclass model.
        """
        return self.expected_from(self.scores(values, rows) + shifts)

    def expected_from(self, scores: Floats) -> Floats:
        expected, (low, high) = self.scale.expected(scores), limits_of(self.bounds)
        # `np.clip` is avoided, because it takes several times as long for a single row.
        return np.minimum(np.maximum(expected, low), high) if self.is_bounded else expected

    def chances(self, expected: Floats) -> Floats:
        """Return the probability of each class, in the order of the classes."""
        if self.scale is not Scale.ODDS:
            return expected
        return np.column_stack([1 - expected, expected] if self.task.positive_position else [expected, 1 - expected])


def limits_of(bounds: Bounds) -> tuple[float, float]:
    return -np.inf if bounds[0] is None else bounds[0], np.inf if bounds[1] is None else bounds[1]


def natural_bounds(outcomes: Floats, scale: Scale) -> Bounds:
    """Infer the target's natural lower and upper limits. None means no limit.

    A limit is one of these:

    - 0, if no outcome is negative or no outcome is positive;
    - 1, if all outcomes are between 0 and 1;
    - the lowest or highest outcome, if unusually many rows have exactly that value.

    Otherwise the lowest and highest outcomes are not treated as limits, because future values may go beyond them.
    """
    if not scale.has_free_dispersion:
        return None, None
    lowest, highest = float(outcomes.min()), float(outcomes.max())
    low = lowest if _is_a_cap(-outcomes) else 0.0 if lowest >= 0 else None
    high = highest if _is_a_cap(outcomes) else 0.0 if highest <= 0 else 1.0 if lowest >= 0 and highest <= 1 else None
    # A multiplicative model never predicts below 0, so it needs a lower limit only if that limit is positive.
    return None if scale is Scale.MULTIPLIES and not (low and low > 0) else low, high


def _is_a_cap(outcomes: Floats) -> bool:
    """Return whether the highest value is far more common than the values just below it.

    That suggests that the values were capped, because an ordinary distribution thins out towards its maximum.
    """
    counts = np.unique(outcomes, return_counts=True)[1]
    return bool(
        len(counts) > _HIGHEST_FEW and counts[-1] >= max(FEWEST_ROWS, _CAP_FACTOR * counts[-_HIGHEST_FEW:-1].max())
    )
