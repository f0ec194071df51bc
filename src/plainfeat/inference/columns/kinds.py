"""Infers the kind of a column from its type, its values and its name."""

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.lexicon import is_id_name, kind_by_name
from plainfeat.inference.thresholds import FEW_VALUES, MOST_CATEGORIES
from plainfeat.thresholds import NEARLY_ALL, SMALL_SHARE

# A column whose values have at least this many words on average is treated as free text.
_PROSE_WORDS = 3.5
# A column of integers needs at least this many distinct values before its values alone can show that it holds ids.
_FEWEST_CODES = 60
# Ids lie in a narrow range, while quantities can have a long tail. So a column holds quantities if its 99th percentile
# is at least this many times its median.
_CODES_RANGE = 100
# Integers look like ids if neighbouring values have very different frequencies. Rounding can cause this too: 10, 15 and
# 20 are then more common than 11 or 14. So values up to this far apart are also compared. Unit conversion has the same
# effect: whole °C converted to °F give a pattern that repeats every 9 °F.
_LONGEST_PEAK_STEP = 12
# A column counts as an amount, such as money spent, only if its 90th percentile is at least this many times its 10th.
_AMOUNT_RANGE = 6


def infer_kind(name: str, values: pl.Series) -> Kind:
    """Return the kind of a column, such as category, amount or id. `values` may be a random sample of it."""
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
    if distinct <= min(MOST_CATEGORIES, max(len(present) // 2, 1)):
        return Kind.CATEGORY
    if present.head(500).str.count_matches(r"\S+").to_numpy().mean() >= _PROSE_WORDS:
        return Kind.TEXT
    return Kind.RECORD_ID if distinct >= NEARLY_ALL * len(present) else Kind.ENTITY_ID


def _kind_of_numbers(name: str, numbers: np.ndarray) -> Kind:
    distinct, counts = np.unique(numbers, return_counts=True)
    if len(distinct) == 0 or set(distinct[:3]) == {0, 1}:
        return Kind.FLAG
    is_whole = bool((distinct == np.floor(distinct)).all())
    is_unique = len(distinct) >= NEARLY_ALL * len(numbers)
    if is_whole and is_id_name(name):
        if is_unique:
            return Kind.RECORD_ID
        return Kind.ENTITY_ID if len(distinct) > MOST_CATEGORIES else Kind.CATEGORY
    named = kind_by_name(name)
    if named is None and is_whole and _are_serial_numbers(numbers):
        return Kind.RECORD_ID
    if named is Kind.CATEGORY and not (is_whole and len(distinct) <= MOST_CATEGORIES):
        named = None
    if named is Kind.AMOUNT and is_whole and len(distinct) <= FEW_VALUES and distinct[-1] <= FEW_VALUES:
        # A few small whole numbers are a count or a grade, even if the name suggests money or a size.
        return Kind.COUNT if distinct[0] >= 0 else Kind.LEVEL
    if named is Kind.DURATION and (numbers < 0).mean() > SMALL_SHARE:
        # Many negative values suggest a difference from a schedule (early or late), which is meaningless to sum.
        return Kind.LEVEL
    if named is not None:
        return named
    if is_whole:
        if _look_like_codes(distinct, counts) and _fill_a_range(numbers[numbers > 0]):
            return Kind.ENTITY_ID
        # Counts are concentrated near zero, unlike ranks, years and sensor measurements.
        middle = np.median(numbers)
        is_count = 0 <= distinct[0] <= 1 and numbers.mean() > 0.9 * middle and distinct[-1] > 2.5 * middle
        return Kind.COUNT if is_count and counts[0] >= counts.mean() / 2 and not _is_flat(counts) else Kind.LEVEL
    if distinct[0] >= 0 and distinct[-1] <= 1:
        return Kind.SHARE
    # Amounts are skewed and vary widely in size, while rates and sensor measurements stay near a typical value.
    low, high = np.quantile(numbers, [0.1, 0.9])
    is_amount = distinct[0] >= 0 and high > _AMOUNT_RANGE * low and numbers.mean() > 1.15 * np.median(numbers)
    return Kind.AMOUNT if is_amount else Kind.LEVEL


def _is_flat(counts: np.ndarray) -> bool:
    """Return whether the lowest values are about equally frequent, as ranks (1st, 2nd, 3rd, ...) would be."""
    lowest = counts[1 : max(len(counts) // 3, 2)]
    return len(lowest) >= 4 and lowest.min() > 0.8 * lowest.max()


def _are_serial_numbers(numbers: np.ndarray) -> bool:
    """Return whether the numbers look like row numbers: always increasing, in small or even steps.

    Measurements that happen to be sorted also increase, but their steps are usually neither small nor even.
    """
    steps = np.diff(numbers)
    if len(numbers) <= _FEWEST_CODES or steps.min() <= 0:
        return False
    is_even = np.abs(np.cumsum(steps) / steps.sum() - np.linspace(0, 1, len(steps))).max() < 0.15
    # With over 1,000 values, even steps of any size are enough evidence. Sorted measurements would be uneven.
    return bool((is_even and len(numbers) > 1_000) or np.median(steps) <= (100 if is_even else 10))


def _fill_a_range(positive: np.ndarray) -> bool:
    return len(positive) > 0 and bool(np.quantile(positive, 0.99) < _CODES_RANGE * np.median(positive))


def _look_like_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the integers look like ids, because nearby values have unrelated frequencies.

    In a column of measurements, the frequency changes smoothly from one value to the next.
    """
    for step in range(1, _LONGEST_PEAK_STEP + 1):
        others = np.searchsorted(distinct, distinct + step).clip(max=len(distinct) - 1)
        is_paired = (distinct[others] == distinct + step) & (counts + counts[others] >= 10)
        if is_paired.sum() < (_FEWEST_CODES if step == 1 else _FEWEST_CODES / 2):
            if step == 1:
                return False
            continue
        left, right = counts[is_paired], counts[others[is_paired]]
        # Each pair is two values that are `step` apart. If their frequencies differ only by chance, the median
        # chi-square over all pairs is 0.45. The median is used because round numbers, such as 50 or 100, can be very
        # frequent even in measurements. They spoil only a few pairs.
        chi_square, apart = (left - right) ** 2 / (left + right), np.abs(left - right) / (left + right)
        # Many steps above 1 are tried, and one of them could give similar frequencies by chance. So with a step above
        # 1, the frequencies must be closer to count as similar.
        leeway = 1 if step == 1 else 0.5
        if np.median(chi_square) <= 3 * leeway or np.median(apart) <= 0.3 * leeway:
            return False
    return True
