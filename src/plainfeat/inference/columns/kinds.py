"""Tells what kind of column this is from its type, its values and its name."""

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.lexicon import kind_by_name, names_an_id

# With more different values than this, a label names things and not classes of them.
_MOST_CATEGORIES = 40
# Nearly every value is different from this share on.
_UNIQUE_SHARE = 0.95
# Texts of this many words on average are prose.
_PROSE_WORDS = 3.5
# Whole numbers are taken for codes only with this many different ones to judge by.
_FEWEST_CODES = 60
# Codes fill a range. Numbers that reach this many times their median are sizes, however they heap.
_CODES_RANGE = 100
# Rounded or converted measurements heap at every so many values, at most this many: whole °C are every 9 °F.
_LONGEST_COMB = 12
_MOST_GRADES = 12
_AMOUNT_RANGE = 6


def infer_kind(name: str, values: pl.Series) -> Kind:
    """`values` may be a random sample."""
    if values.dtype == pl.Boolean:
        return Kind.FLAG
    if values.dtype.is_temporal():
        return {pl.Date: Kind.DATE, pl.Duration: Kind.DURATION}.get(values.dtype.base_type(), Kind.TIME)
    if values.dtype in (pl.UInt64, pl.Int128):
        # Whole numbers that overflow Int64 are hashes, not measurements.
        values = values.cast(pl.String)
    if values.dtype.is_numeric():
        numbers = values.cast(pl.Float64).to_numpy()
        return _kind_of_numbers(name, numbers[np.isfinite(numbers)])
    present = values.drop_nulls()
    distinct = present.n_unique()
    if distinct <= min(_MOST_CATEGORIES, max(len(present) // 2, 1)):
        return Kind.CATEGORY
    if present.head(500).str.count_matches(r"\S+").to_numpy().mean() >= _PROSE_WORDS:
        return Kind.TEXT
    return Kind.RECORD_ID if distinct >= _UNIQUE_SHARE * len(present) else Kind.ENTITY_ID


def _kind_of_numbers(name: str, numbers: np.ndarray) -> Kind:
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) == 0 or set(distinct[:3]) == {0, 1}:
        return Kind.FLAG
    is_whole = bool((distinct == np.floor(distinct)).all())
    is_unique = len(distinct) >= _UNIQUE_SHARE * len(numbers)
    if is_whole and names_an_id(name):
        if is_unique:
            return Kind.RECORD_ID
        return Kind.ENTITY_ID if len(distinct) > _MOST_CATEGORIES else Kind.CATEGORY
    named = kind_by_name(name)
    if named is None and is_whole and _are_serial_numbers(numbers):
        return Kind.RECORD_ID
    if named is Kind.CATEGORY and not (is_whole and len(distinct) <= _MOST_CATEGORIES):
        named = None
    if named is Kind.AMOUNT and is_whole and len(distinct) <= _MOST_GRADES and distinct[-1] <= _MOST_GRADES:
        # Whatever its name, this is a count or a grade, not money or a size.
        return Kind.COUNT if distinct[0] >= 0 else Kind.LEVEL
    if named is Kind.DURATION and (numbers < 0).mean() > 0.05:
        # Early or late against a schedule: such differences don't add up.
        return Kind.LEVEL
    if named is not None:
        return named
    if is_whole:
        if _look_like_codes(distinct, counts) and _fill_a_range(numbers[numbers > 0]):
            return Kind.ENTITY_ID
        # Counts pile up near zero; ranks, years and readings don't.
        middle = np.median(numbers)
        is_count = 0 <= distinct[0] <= 1 and numbers.mean() > 0.9 * middle and distinct[-1] > 2.5 * middle
        return Kind.COUNT if is_count and counts[0] >= counts.mean() / 2 and not _is_flat(counts) else Kind.LEVEL
    if distinct[0] >= 0 and distinct[-1] <= 1:
        return Kind.SHARE
    # Things that add up come in all sizes, where rates and readings keep near a usual value.
    low, high = np.quantile(numbers, [0.1, 0.9])
    return (
        Kind.AMOUNT
        if distinct[0] >= 0 and high > _AMOUNT_RANGE * low and numbers.mean() > 1.15 * np.median(numbers)
        else Kind.LEVEL
    )


def _is_flat(counts: np.ndarray) -> bool:
    """Whether the lowest values are about equally common, as places in a ranking are."""
    lowest = counts[1 : max(len(counts) // 3, 2)]
    return len(lowest) >= 4 and lowest.min() > 0.8 * lowest.max()


def _are_serial_numbers(numbers: np.ndarray) -> bool:
    """Rising numbers with few gaps, or an even sample of such. A sorted measurement has long or uneven steps."""
    steps = np.diff(numbers)
    if len(numbers) <= _FEWEST_CODES or steps.min() <= 0:
        return False
    is_even = np.abs(np.cumsum(steps) / steps.sum() - np.linspace(0, 1, len(steps))).max() < 0.15
    if is_even and len(numbers) > 1_000:
        # So many measurements would not lie evenly, whatever their step.
        return True
    return bool(np.median(steps) <= (100 if is_even else 10))


def _fill_a_range(positive: np.ndarray) -> bool:
    return len(positive) > 0 and bool(np.quantile(positive, 0.99) < _CODES_RANGE * np.median(positive))


def _look_like_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """A measurement's values are about as common as the next, or as the next tooth of a comb. A code's are not."""
    for step in range(1, _LONGEST_COMB + 1):
        others = np.searchsorted(distinct, distinct + step).clip(max=len(distinct) - 1)
        is_paired = (distinct[others] == distinct + step) & (counts + counts[others] >= 10)
        if is_paired.sum() < (_FEWEST_CODES if step == 1 else _FEWEST_CODES / 2):
            if step == 1:
                return False
            continue
        left, right = counts[is_paired], counts[others[is_paired]]
        # By chance alone the median surprise is 0.45. Round numbers lift only a minority of a measurement's pairs.
        surprise, apart = (left - right) ** 2 / (left + right), np.abs(left - right) / (left + right)
        # Of so many longer steps, one may look a little smoother by chance.
        leeway = 1 if step == 1 else 0.5
        if np.median(surprise) <= 3 * leeway or np.median(apart) <= 0.3 * leeway:
            return False
    return True
