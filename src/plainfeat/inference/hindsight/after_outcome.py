"""Finds columns that are filled in once the outcome is known, such as the amount recovered from a bad loan."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import MOST_STATES, Suspect
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.outcomes import Task

KIND = "after the outcome"
_MOST = 0.5
# A flag or category on ordinary rows only rules the outcome out, unless it is on nearly all of them.
_NEARLY_ALL = 0.95
# What is filled in after any of several outcomes is filled in about as often for each: to within this share.
_ALIKE = 0.25
# "Almost no others": at most this share of the other rows, making at most this share of those that are filled in.
_OF_OTHERS, _OF_FILLED = 0.02, 0.1
_FEWEST_ROWS = 20
# A number is only ever filled in for one outcome if luck would do that less often than this.
_BY_CHANCE = 1e-6
# A quantity has two outcomes, none and some, where at least this share of it is 0.
_ZERO_HEAVY = 0.2

_Way = Literal["present", "not 0", "unusual"]


class Outcomes:
    """The rows by outcome. Of two outcomes, the first is that nothing happened."""

    def __init__(self, task: Task, outcomes: Floats, entities: Indices) -> None:
        if task.name == "regression":
            self._words, self._classes = ["0", "not 0"], (outcomes[:, 0] != 0).astype(np.intp)
            self._is_split = (self._classes == 0).mean() >= _ZERO_HEAVY
        else:
            labels = task.classes if task.name == "multiclass" else (task.negative, task.positive)
            self._words, self._is_split = [value_words(label) for label in labels], True
            self._classes = outcomes.argmax(axis=1) if task.name == "multiclass" else outcomes[:, 0].astype(np.intp)
        self._sizes = np.bincount(self._classes, minlength=len(self._words))
        self._task, self._entities = task.name, entities

    def finding(self, column: Suspect) -> DataFinding | None:
        for way, is_filled in _ways_of_being_filled(column) if self._is_split else ():
            filled = np.bincount(self._classes[is_filled], minlength=len(self._sizes))
            theirs = filled > _MOST * self._sizes
            if theirs.any():
                is_hindsight = self._fills_most(column, way, is_filled, theirs)
            else:
                theirs = filled > 0
                is_hindsight = self._fills_only(column, way, is_filled, theirs)
            if is_hindsight:
                outcome = listed([self._words[place] for place in np.flatnonzero(theirs)], "or")
                own, others = (filled[side].sum() / self._sizes[side].sum() for side in (theirs, ~theirs))
                sign = f"it is set for {own:.0%} of rows where it is {outcome}, and {others:.0%} of the others"
                return column.left_out(KIND, f"is filled in after the outcome: {sign}")
        return None

    def _fills_most(self, column: Suspect, way: _Way, is_filled: Flags, theirs: Flags) -> bool:
        """Whether it is set for most rows of these outcomes and almost no others, and does more than rule those out."""
        is_theirs = theirs[self._classes]
        own, strays, others = (is_filled & is_theirs).sum(), (is_filled & ~is_theirs).sum(), (~is_theirs).sum()
        if min(2 * own, others) < _FEWEST_ROWS or strays > min(_OF_OTHERS * others, _OF_FILLED * own):
            return False
        distinct = len(np.unique(column.numbers[is_filled]))
        # The commonest value of a category need not mean "none": it may be the island that one species keeps to.
        is_category = (column.is_label or distinct <= MOST_STATES) and (way == "unusual" or theirs.sum() > 1)
        if column.is_time or not (distinct == 1 or is_category):
            return True
        if self._task == "regression" and self._sizes[0] < self._sizes[1] and (distinct == 1 or theirs[1]):
            return False  # A closed shop sells nothing.
        rates = np.bincount(self._classes, is_filled, len(theirs))[theirs] / self._sizes[theirs]
        return bool(own >= _NEARLY_ALL * is_theirs.sum() or not (self._is_ordinary(theirs) or np.ptp(rates) > _ALIKE))

    def _fills_only(self, column: Suspect, way: _Way, is_filled: Flags, theirs: Flags) -> bool:
        """Whether it is a number that some rows of these outcomes have, and no others. A count of 0 is a value too."""
        distinct = len(np.unique(column.numbers[is_filled]))
        is_plain = way == "present" and theirs.sum() == 1
        is_number = distinct > 2 if is_plain else distinct > MOST_STATES and not self._is_ordinary(theirs)
        # The rows of one entity, or of one record of a lookup, count once.
        cases = distinct if column.table else len(np.unique(self._entities[is_filled]))
        is_sure = 2 * cases >= _FEWEST_ROWS and theirs[self._classes].mean() ** cases < _BY_CHANCE
        return bool(is_number and is_sure and not column.is_label)

    def _is_ordinary(self, theirs: Flags) -> bool:
        return bool((theirs[0] and self._task != "multiclass") or theirs[self._classes].mean() >= _MOST)


def _ways_of_being_filled(column: Suspect) -> Iterator[tuple[_Way, Flags]]:
    """Present; present and not 0; and other than a commonest value that stands for "none"."""
    numbers = column.numbers
    is_present = ~np.isnan(numbers)
    if not is_present.all():
        yield "present", is_present
    if not is_present.any():
        return
    if not column.is_time and (numbers == 0).any():
        yield "not 0", is_present & (numbers != 0)
    values, counts = np.unique(numbers[is_present], return_counts=True)
    if (usual := values[counts.argmax()]) != 0 and counts.max() >= _FEWEST_ROWS:
        yield "unusual", is_present & (numbers != usual)
    if column.distinct == 2 and column.is_label:
        yield "unusual", numbers == usual
