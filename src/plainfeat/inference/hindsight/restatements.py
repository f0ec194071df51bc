"""Finds columns that are the target in other words: rescaled, rounded, on a log scale, or in bands.

A restatement never puts two rows in another order than the target does. A measurement, however precise, has noise.
"""

from bisect import bisect_right

import numpy as np
import polars as pl

from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import MOST_STATES, Suspect, correlation, encoded, quoted, ranks
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, MOST_LEVELS, Floats

KIND = "restates the target"
_REASON = "all but copies the target"
# A category with this correlation ratio is the class under other names.
_COPIES_CLASS = 0.97
# Up to this share of the rows may be out of order, as typing mistakes and corrections are.
OUT_OF_ORDER = 0.03
# Rounding puts at most this share of a class on the very value of a cut.
_ON_THE_CUT = 0.2
# Fewer rows can be in order by chance, where the noise is small.
_FEWEST_ORDERED, _ROWS_ORDERED = 100, 2_000
# Bands cut through the target's values. Groups that really lie apart have a valley between them, in which this share
# of the rows take this many times as much room as they do elsewhere.
_MOST_BANDS, _NEAR_THE_CUT, _VALLEY = 12, 0.02, 3.0


def are_copies(labels: pl.Series, values: pl.Series) -> bool:
    """Whether the values restate the labels, which may be classes or a quantity."""
    has_label = ~np.isnan(encoded(labels))
    target, column = (Suspect(None, "", each.filter(has_label)) for each in (labels, values))
    if target.distinct < 2 or column.distinct < 2:
        return False
    found = [restates_quantity(column, target.numbers)] if target.is_number else []
    if target.distinct <= MOST_STATES:
        classes = 1.0 * (target.numbers[:, None] == np.unique(target.numbers))
        found += [restates_classes(column, classes), cut_by_classes(column, classes)]
    return any(found)


def restates_classes(column: Suspect, outcomes: Floats) -> DataFinding | None:
    """`outcomes` has a column of 0 and 1 for each class, or one for both."""
    if len(outcomes) < 2 * FEWEST_ROWS or column.is_time:
        return None
    if column.distinct > (min(MOST_LEVELS, len(outcomes) / FEWEST_ROWS) if column.is_label else outcomes.shape[1] + 1):
        return None
    slots, centred = np.unique(column.numbers, return_inverse=True)[1], outcomes - outcomes.mean(axis=0)
    between = sum((np.bincount(slots, each) ** 2 / np.bincount(slots)).sum() for each in centred.T)
    return column.left_out(KIND, _REASON) if between > _COPIES_CLASS**2 * (centred**2).sum() else None


def cut_by_classes(column: Suspect, outcomes: Floats) -> DataFinding | None:
    if column.is_label or column.distinct <= 2:
        return None
    return next(filter(None, (_cut(column, is_class > 0) for is_class in outcomes.T)), None)


def _cut(column: Suspect, is_class: Flags) -> DataFinding | None:
    """A class that is defined by a cut has rows close to it on both sides. Two kinds that really differ have a gap."""
    present = ~np.isnan(column.numbers)
    values, is_class = column.numbers[present], is_class[present]
    fewer = min(is_class.sum(), (~is_class).sum())
    # The serial numbers of a table that is sorted by class are no measurement.
    is_serial = column.distinct == len(values) and np.median(np.diff(np.sort(values))) == 1
    if present.mean() < 0.5 or fewer < FEWEST_ROWS or is_serial:
        return None
    is_upper = is_class if correlation(ranks(values), is_class.astype(float)) > 0 else ~is_class
    order = np.lexsort((is_upper, values))
    values, is_upper = values[order], is_upper[order]
    cut = int(np.where(is_upper, 1, -1).cumsum().argmin()) + 1
    wrong = np.flatnonzero(is_upper != (np.arange(len(values)) >= cut))
    # Noise puts rows on the wrong side next to the cut, and typing mistakes do so anywhere.
    if len(wrong) and (len(wrong) > OUT_OF_ORDER * fewer or np.median(np.abs(wrong - cut)) < 5 * len(wrong)):
        return None
    # A column of few values may be a category in numbers, which one class keeps to.
    mixed = np.bincount(is_upper[values == values[cut]], minlength=2).min()
    if mixed > (_ON_THE_CUT * fewer if column.distinct > MOST_STATES else 0):
        return None
    if not _has_valleys(values, np.array([cut])):
        return column.left_out(KIND, "gives the target away: the class is a cut of it")
    words = f"{quoted(column.table, column.name)} alone tells a class apart. Exclude it if it is known only afterwards."
    return DataFinding(KIND, words, column.table, column.name)


def restates_quantity(column: Suspect, target: Floats) -> DataFinding | None:
    rows = np.flatnonzero(~np.isnan(column.numbers))
    if column.is_time or len(rows) < max(len(target) / 2, 2 * FEWEST_ROWS):
        return None
    rows = rows[:: max(len(rows) // _ROWS_ORDERED, 1)]
    values, target = column.numbers[rows], target[rows]
    if column.is_label:
        if column.distinct > len(rows) / FEWEST_ROWS:
            return None
        slots = np.unique(values, return_inverse=True)[1]
        values = (np.bincount(slots, target) / np.bincount(slots))[slots]
    link = correlation(ranks(values), ranks(target))
    if len(rows) < _FEWEST_ORDERED:
        is_copy = abs(correlation(values, target)) > 1 - 1e-9
    else:
        is_copy = abs(link) > 0.3 and _is_in_order(values * np.sign(link), target)
    return column.left_out(KIND, _REASON) if is_copy else None


def _is_in_order(values: Floats, target: Floats) -> bool:
    order = np.lexsort((target, values))
    # The longest run that never falls, by patience sorting.
    piles: list[float] = []
    for value in target[order].tolist():
        place = bisect_right(piles, value)
        piles[place : place + 1] = [value]
    # Rows that share one value, of either column, are in order whatever the other holds.
    tied = max(np.unique(each, return_counts=True)[1].max() for each in (values, target))
    if len(target) - len(piles) > OUT_OF_ORDER * (len(target) - tied) or len(target) - tied < 2 * FEWEST_ROWS:
        return False
    if _only_marks_an_end(values, target):
        return False
    cuts = np.flatnonzero(np.diff(values[order])) + 1
    return len(cuts) >= _MOST_BANDS or not _has_valleys(np.sort(target), cuts)


def _only_marks_an_end(values: Floats, target: Floats) -> bool:
    """Whether it marks rows whose target is 0, or some of those at another limit, and says nothing about the rest."""
    for end in (target.min(), target.max()):
        at_end = target == end
        levels, counts = np.unique(values[~at_end], return_counts=True)
        is_marked = values != levels[counts.argmax()]
        is_whole = end != 0 and is_marked[at_end].mean() > 1 - OUT_OF_ORDER
        if np.ptp(target[~at_end]) and not is_whole and at_end[is_marked].mean() > 1 - OUT_OF_ORDER:
            return True
    return False


def _has_valleys(ordered: Floats, cuts: np.ndarray) -> bool:
    reach = max(int(_NEAR_THE_CUT * len(ordered)), FEWEST_ROWS // 2)

    def room(middle: np.ndarray) -> Floats:
        low, high = (np.clip(middle + side, 0, len(ordered) - 1) for side in (-reach, reach))
        return np.asarray((ordered[high] - ordered[low]) / np.maximum(high - low, 1))

    # Whole numbers are a step apart wherever they are cut.
    step = np.median(np.diff(np.unique(ordered))) / reach
    beside = np.maximum(np.maximum(room(cuts - 3 * reach), room(cuts + 3 * reach)), step)
    return bool(np.median(room(cuts) / beside) > _VALLEY)
