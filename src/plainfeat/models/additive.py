"""The fitted model: a baseline plus one effect for each feature. Scoring needs only NumPy and Polars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.engine.plain import Values, as_series
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import Basis, Floats, effects_at
from plainfeat.models.histogram import Histogram
from plainfeat.models.outcomes import Task
from plainfeat.models.scales import Scale

# A row for each slot of a basis, and in it a number for each score.
SlotTable = tuple[tuple[float, ...], ...]
# The plainest first.
SCALES_BY_TASK = {"regression": (Scale.ADDS, Scale.MULTIPLIES), "binary": (Scale.ODDS,), "multiclass": (Scale.CLASSES,)}


@dataclass(frozen=True)
class Term:
    """One feature's effect on the score.

    fingerprint: that of the definition it was fitted on.
    errors: the standard error of each effect, as a difference from the average row's.
    shares: the part of the fitted rows that each slot stands for; 0 for fewer than ten rows.
    """

    feature: str
    fingerprint: str
    basis: Basis
    effects: SlotTable
    errors: SlotTable
    shares: tuple[float, ...]
    histogram: Histogram | None = None

    def __post_init__(self) -> None:
        if not len(self.effects) == len(self.errors) == len(self.shares) == self.basis.size:
            raise PlainfeatError(f'"{self.feature}" needs {self.basis.size} effects, errors and shares')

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
    """Multiclass models have a score for each class; the others have one."""

    task: Task
    scale: Scale
    baseline: tuple[float, ...]
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        width = len(self.task.classes) if self.task.name == "multiclass" else 1
        if any(len(row) != width for row in (self.baseline, *(row for term in self.terms for row in term.effects))):
            raise PlainfeatError(f"the baseline and each effect need {width} numbers")
        if self.scale not in SCALES_BY_TASK[self.task.name] or (
            self.scale is Scale.ODDS and len(self.task.classes) != 2
        ):
            raise PlainfeatError(f"the scale and classes don't suit a {self.task.name} model")

    def scores(self, values: Mapping[str, Values], rows: int) -> Floats:
        if rows == 1:
            parts = [term.contribution(values[term.feature]) for term in self.terms]
            return np.array([list(map(sum, zip(self.baseline, *parts, strict=True)))], np.float64)
        scores = np.full((rows, len(self.baseline)), self.baseline)
        for term in self.terms:
            scores += term.contributions(values[term.feature])
        return scores

    def expected(self, values: Mapping[str, Values], rows: int) -> Floats:
        """The predicted value, the chance of the second class, or the chance of each class."""
        return self.scale.expected(self.scores(values, rows))

    def chances(self, expected: Floats) -> Floats:
        """The chance of each class."""
        return np.column_stack([1 - expected, expected]) if self.scale is Scale.ODDS else expected
