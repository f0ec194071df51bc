"""The fitted model: a baseline plus one effect for each feature. Scoring needs only NumPy and Polars."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import Basis, Curves, Floats, Levels, effects_at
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

    def contributions(self, values: pl.Series) -> Floats:
        if len(values) != 1 or not self._is_plain(value := values[0]):
            return effects_at(self.effect_table, self.basis.place(values))
        slot, fraction = self.basis.place_one(value)
        here, after = self.effects[slot], self.effects[slot + bool(fraction)]
        return np.array([[low + fraction * (high - low) for low, high in zip(here, after, strict=True)]])

    def _is_plain(self, value: object) -> bool:
        """Whether the basis can place it as it is, with no conversion."""
        if isinstance(basis := self.basis, Curves):
            return isinstance(value, dict) and _is_listed_type(value["group"], basis.groups)
        return _is_listed_type(value, basis) if isinstance(basis, Levels) else isinstance(value, int | float | None)


def _is_listed_type(value: object, basis: Levels) -> bool:
    return value is None or not basis.levels or type(value) is type(basis.levels[0])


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

    def scores(self, values: Mapping[str, pl.Series], rows: int) -> Floats:
        scores = np.full((rows, len(self.baseline)), self.baseline)
        for term in self.terms:
            scores += term.contributions(values[term.feature])
        return scores

    def expected(self, values: Mapping[str, pl.Series], rows: int) -> Floats:
        """The predicted value, the chance of the second class, or the chance of each class."""
        return self.scale.expected(self.scores(values, rows))

    def chances(self, expected: Floats) -> Floats:
        """The chance of each class."""
        return np.column_stack([1 - expected, expected]) if self.scale is Scale.ODDS else expected
