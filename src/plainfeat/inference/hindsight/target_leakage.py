"""Finds target leakage: columns that copy the target, or that are filled in only after the outcome is known."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import CheckedColumn, encoded, quoted
from plainfeat.inference.statistics import (
    correlation,
    group_means,
    rank_correlation,
    ranks,
    sample_of,
    unexplained_share,
)
from plainfeat.inference.thresholds import FEW_VALUES, MAJORITY, NEAR_PERFECT_CORRELATION, SIZEABLE_SHARE
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, MOST_LEVELS, Floats, Indices
from plainfeat.models.outcomes import Task
from plainfeat.thresholds import (
    FEWEST_CASES,
    FEWEST_FOR_A_SHAPE,
    NEARLY_ALL,
    NOTABLE_SHARE,
    SMALL_SAMPLE,
    STRAY_SHARE,
    TINY_P_VALUE,
)

RESTATES = "restates the target"
_COPIES = "all but copies the target"
# A column still counts as a copy of the target if it ranks up to this share of the rows differently. This allows for
# typing mistakes and corrections.
OUT_OF_ORDER = 0.03
# Two groups of values may be natural clusters, or one continuous range that was cut at a threshold. They count as
# clusters if the values are over this many times sparser at the boundary between the groups than on either side of it.
_VALLEY = 3.0

_AFTER_THE_OUTCOME = "after the outcome"
# A column may be filled in after any of several outcomes, such as a closing reason for both "won" and "lost". That
# suggests leakage only if the column is filled in about equally often for each of those outcomes. The shares of filled
# rows may differ by at most this much.
_ALIKE = 0.25

_Filling = Literal["present", "not 0", "unusual"]


def are_copies(labels: pl.Series, values: pl.Series) -> bool:
    """Return whether `values` copy the `labels` (classes or numbers), possibly renamed, rescaled or binned."""
    has_label = ~np.isnan(encoded(labels))
    target, column = (CheckedColumn(None, "", each.filter(has_label)) for each in (labels, values))
    if target.distinct < 2 or column.distinct < 2:
        return False
    found = [restates_quantity(column, target.numbers)] if target.is_number else []
    if target.distinct <= FEW_VALUES:
        classes = 1.0 * (target.numbers[:, None] == np.unique(target.numbers))
        found += [restates_classes(column, classes), cut_by_classes(column, classes)]
    return any(found)


def restates_classes(column: CheckedColumn, outcomes: Floats) -> DataFinding | None:
    """Return a finding if the column is a renamed copy of the target's classes. `outcomes` is one-hot encoded."""
    if len(outcomes) < FEWEST_CASES or column.is_time:
        return None
    if column.distinct > (min(MOST_LEVELS, len(outcomes) / FEWEST_ROWS) if column.is_label else outcomes.shape[1] + 1):
        return None
    explained = 1 - unexplained_share(np.unique(column.numbers, return_inverse=True)[1], outcomes)
    return column.left_out(RESTATES, _COPIES) if explained > NEAR_PERFECT_CORRELATION**2 else None


def cut_by_classes(column: CheckedColumn, outcomes: Floats) -> DataFinding | None:
    if column.is_label or column.distinct <= 2:
        return None
    return next(filter(None, (_cut(column, is_class > 0) for is_class in outcomes.T)), None)


def _cut(column: CheckedColumn, is_class: Flags) -> DataFinding | None:
    """Return a finding if a threshold on the column separates one target class from the other rows.

    If values lie close to the threshold on both sides, the class was probably defined by that threshold, so the column
    is excluded. If there is a gap around the threshold, the classes may really differ, so the finding is only a
    warning.
    """
    present = ~np.isnan(column.numbers)
    values, is_class = column.numbers[present], is_class[present]
    fewer = min(is_class.sum(), (~is_class).sum())
    # Skip a column of row numbers. In a table that is sorted by class, row numbers separate the classes too.
    is_serial = column.distinct == len(values) and np.median(np.diff(np.sort(values))) == 1
    if present.mean() < MAJORITY or fewer < FEWEST_ROWS or is_serial:
        return None
    is_upper = is_class if correlation(ranks(values), is_class.astype(float)) > 0 else ~is_class
    order = np.lexsort((is_upper, values))
    values, is_upper = values[order], is_upper[order]
    cut = int(np.where(is_upper, 1, -1).cumsum().argmin()) + 1
    wrong = np.flatnonzero(is_upper != (np.arange(len(values)) >= cut))
    # Allow a few rows on the wrong side of the threshold, but only if they are far from it, as typing mistakes would
    # be. Wrong rows close to the threshold suggest a real but noisy predictor, and not a leak.
    if len(wrong) and (len(wrong) > OUT_OF_ORDER * fewer or np.median(np.abs(wrong - cut)) < 5 * len(wrong)):
        return None
    # In a rounded column, a few rows of both classes may lie exactly on the threshold, so allow that. Don't allow it in
    # a column with few distinct values, which may be an ordinary category.
    mixed = np.bincount(is_upper[values == values[cut]], minlength=2).min()
    if mixed > (SIZEABLE_SHARE * fewer if column.distinct > FEW_VALUES else 0):
        return None
    if not _has_valleys(values, np.array([cut])):
        return column.left_out(RESTATES, "gives the target away: the class is a cut of it")
    words = f"{quoted(column.table, column.name)} alone tells a class apart. Exclude it if it is known only afterwards."
    return DataFinding(RESTATES, words, column.table, column.name)


def restates_quantity(column: CheckedColumn, target: Floats) -> DataFinding | None:
    """Return a finding if the column is a copy of the target that was rescaled, rounded, logged or binned.

    Such a copy ranks the rows in the same order as the target. A real measurement, however precise, has noise that
    changes the order of some rows.
    """
    rows = np.flatnonzero(~np.isnan(column.numbers))
    if column.is_time or len(rows) < max(len(target) / 2, FEWEST_CASES):
        return None
    rows = rows[sample_of(len(rows), SMALL_SAMPLE)]
    values, target = column.numbers[rows], target[rows]
    if column.is_label:
        if column.distinct > len(rows) / FEWEST_ROWS:
            return None
        slots = np.unique(values, return_inverse=True)[1]
        values = group_means(slots, target)[slots]
    link = rank_correlation(values, target)
    if len(rows) < FEWEST_FOR_A_SHAPE:
        # With so few rows, a real measurement could sort the rows in the same order as the target by chance. So the
        # column counts as a copy only if it is an exact linear function of the target.
        is_copy = abs(correlation(values, target)) > 1 - 1e-9
    else:
        is_copy = abs(link) > 0.3 and _is_in_order(values * np.sign(link), target)
    return column.left_out(RESTATES, _COPIES) if is_copy else None


def _is_in_order(values: Floats, target: Floats) -> bool:
    """Return whether `target` rises with `values` in nearly all rows, as it would if one were a copy of the other.

    Return False if the target falls into a few well-separated clusters, and `values` only says which cluster a row is
    in.
    """
    order = np.lexsort((target, values))
    # Patience sorting gives the length of the longest non-decreasing subsequence.
    piles: list[float] = []
    for value in target[order].tolist():
        place = bisect_right(piles, value)
        piles[place : place + 1] = [value]
    # Rows with equal values always count as being in order, which proves nothing. So the largest group of equal values
    # is not counted as evidence.
    tied = max(np.unique(each, return_counts=True)[1].max() for each in (values, target))
    if len(target) - len(piles) > OUT_OF_ORDER * (len(target) - tied) or len(target) - tied < FEWEST_CASES:
        return False
    if _only_marks_an_end(values, target):
        return False
    cuts = np.flatnonzero(np.diff(values[order])) + 1
    return len(cuts) >= FEW_VALUES or not _has_valleys(np.sort(target), cuts)


def _only_marks_an_end(values: Floats, target: Floats) -> bool:
    """Return whether `values` only flags rows at the target's minimum or maximum, and predicts nothing else.

    An example is a "shop closed" flag when the target is sales.
    """
    for end in (target.min(), target.max()):
        at_end = target == end
        levels, counts = np.unique(values[~at_end], return_counts=True)
        is_marked = values != levels[counts.argmax()]
        is_whole = end != 0 and is_marked[at_end].mean() > 1 - OUT_OF_ORDER
        if np.ptp(target[~at_end]) and not is_whole and at_end[is_marked].mean() > 1 - OUT_OF_ORDER:
            return True
    return False


def _has_valleys(ordered: Floats, cuts: np.ndarray) -> bool:
    """Return whether the sorted values in `ordered` are much sparser at the positions `cuts` than nearby."""
    reach = max(int(STRAY_SHARE * len(ordered)), FEWEST_ROWS // 2)

    def spacing(middle: np.ndarray) -> Floats:
        low, high = (np.clip(middle + side, 0, len(ordered) - 1) for side in (-reach, reach))
        return np.asarray((ordered[high] - ordered[low]) / np.maximum(high - low, 1))

    # Integers are always at least 1 apart, and that normal gap must not look like a sparse region. So the nearby
    # spacing has a lower limit, `step`, which comes from the usual gap between distinct values.
    step = np.median(np.diff(np.unique(ordered))) / reach
    beside = np.maximum(np.maximum(spacing(cuts - 3 * reach), spacing(cuts + 3 * reach)), step)
    return bool(np.median(spacing(cuts) / beside) > _VALLEY)


class OutcomeClasses:
    """Finds columns that are filled in only after the outcome is known, by comparing fill rates between classes.

    For a binary target, the first class means that the event did not happen. A numeric target with many zeros is
    treated as two classes: "0" and "not 0".
    """

    def __init__(self, task: Task, outcomes: Floats, entities: Indices) -> None:
        if task.name == "regression":
            self._words, self._classes = ["0", "not 0"], (outcomes[:, 0] != 0).astype(np.intp)
            self._has_classes = (self._classes == 0).mean() >= SIZEABLE_SHARE
        else:
            labels = task.classes if task.name == "multiclass" else (task.negative, task.positive)
            self._words, self._has_classes = [value_words(label) for label in labels], True
            self._classes = outcomes.argmax(axis=1) if task.name == "multiclass" else outcomes[:, 0].astype(np.intp)
        self._sizes = np.bincount(self._classes, minlength=len(self._words))
        self._task, self._entities = task.name, entities

    def finding(self, column: CheckedColumn) -> DataFinding | None:
        """Return a finding if the column is filled in only after the outcome is known.

        An example is the amount recovered from a loan, which exists only for loans that defaulted.
        """
        if not self._has_classes:
            return None
        for way, is_filled in _ways_of_being_filled(column):
            filled = np.bincount(self._classes[is_filled], minlength=len(self._sizes))
            classes = filled > MAJORITY * self._sizes
            if classes.any():
                is_hindsight = self._fills_most(column, way, is_filled, classes)
            else:
                classes = filled > 0
                is_hindsight = self._fills_only(column, way, is_filled, classes)
            if is_hindsight:
                outcome = listed([self._words[place] for place in np.flatnonzero(classes)], "or")
                own, others = (filled[side].sum() / self._sizes[side].sum() for side in (classes, ~classes))
                sign = f"it is set for {own:.0%} of rows where it is {outcome}, and {others:.0%} of the others"
                return column.left_out(_AFTER_THE_OUTCOME, f"is filled in after the outcome: {sign}")
        return None

    def _fills_most(self, column: CheckedColumn, way: _Filling, is_filled: Flags, classes: Flags) -> bool:
        """Return whether the column leaks by being filled in for most rows of `classes` and almost no other rows.

        A flag or category can do this without leaking. Loans marked "guaranteed" may never default, so the mark appears
        only in the class "repaid". So if `classes` includes the usual outcome, such as "repaid", a flag or category is
        a leak only if it is filled in for nearly all rows of `classes`.
        """
        is_in_classes = classes[self._classes]
        own, strays, others = (
            (is_filled & is_in_classes).sum(),
            (is_filled & ~is_in_classes).sum(),
            (~is_in_classes).sum(),
        )
        if min(2 * own, others) < FEWEST_CASES or strays > min(STRAY_SHARE * others, NOTABLE_SHARE * own):
            return False
        distinct = len(np.unique(column.numbers[is_filled]))
        # A category can rule out a class without leaking. For example, if only one species lives on an island, then
        # living on that island honestly rules out all other species.
        is_category = (column.is_label or distinct <= FEW_VALUES) and (way == "unusual" or classes.sum() > 1)
        if column.is_time or not (distinct == 1 or is_category):
            return True
        if self._task == "regression" and self._sizes[0] < self._sizes[1] and (distinct == 1 or classes[1]):
            return False  # A flag may honestly explain the zeros: a closed shop sells nothing.
        rates = np.bincount(self._classes, is_filled, len(classes))[classes] / self._sizes[classes]
        only_rules_out = self._is_ordinary(classes) or np.ptp(rates) > _ALIKE
        return bool(own >= NEARLY_ALL * is_in_classes.sum() or not only_rules_out)

    def _fills_only(self, column: CheckedColumn, way: _Filling, is_filled: Flags, classes: Flags) -> bool:
        """Return whether a non-categorical column leaks by being filled in only for rows of `classes`.

        The column must be filled in for enough independent rows to rule out chance.
        """
        distinct = len(np.unique(column.numbers[is_filled]))
        is_plain = way == "present" and classes.sum() == 1
        is_number = distinct > 2 if is_plain else distinct > FEW_VALUES and not self._is_ordinary(classes)
        # Rows of the same entity or lookup record are not independent, so they count as one case.
        cases = distinct if column.table else len(np.unique(self._entities[is_filled]))
        is_sure = 2 * cases >= FEWEST_CASES and classes[self._classes].mean() ** cases < TINY_P_VALUE
        return bool(is_number and is_sure and not column.is_label)

    def _is_ordinary(self, classes: Flags) -> bool:
        """Return whether `classes` includes the negative class (no event, or a target of 0), or covers most rows."""
        return bool((classes[0] and self._task != "multiclass") or classes[self._classes].mean() >= MAJORITY)


def _ways_of_being_filled(column: CheckedColumn) -> Iterator[tuple[_Filling, Flags]]:
    """Yield a name and a row mask for each meaning of "filled in", such as "not missing" or "not 0"."""
    numbers = column.numbers
    is_present = ~np.isnan(numbers)
    if not is_present.all():
        yield "present", is_present
    if not is_present.any():
        return
    if not column.is_time and (numbers == 0).any():
        yield "not 0", is_present & (numbers != 0)
    values, counts = np.unique(numbers[is_present], return_counts=True)
    if (usual := values[counts.argmax()]) != 0 and counts.max() >= FEWEST_CASES:
        yield "unusual", is_present & (numbers != usual)
    if column.distinct == 2 and column.is_label:
        yield "unusual", numbers == usual
