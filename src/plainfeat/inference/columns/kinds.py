"""Infers the kind of a column from its type, its values and its name."""

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.lexicon import is_id_name, kind_by_name
from plainfeat.inference.thresholds import FEW_VALUES, MOST_CATEGORIES
from plainfeat.thresholds import NEARLY_ALL, SMALL_SHARE

# Texts with this many words on average are prose.
_PROSE_WORDS = 3.5
# Whole numbers are read as ids only if there are this many different ones to judge by.
_FEWEST_CODES = 60
# Ids fill a range. Numbers that reach this many times their median are sizes, however uneven their counts are.
_CODES_RANGE = 100
# Rounded or converted measurements have peaks at a regular step of at most this: whole °C repeat every 9 °F.
_LONGEST_PEAK_STEP = 12
# The 90th percentile of an amount is at least this many times its 10th.
_AMOUNT_RANGE = 6


def infer_kind(name: str, values: pl.Series) -> Kind:
    """Return the kind of the column with this name. `values` may be a random sample."""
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
        # Negative durations mean early or late against a schedule. Such differences don't add up.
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
    # Amounts are skewed and come in all sizes, while rates and readings stay near a usual value.
    low, high = np.quantile(numbers, [0.1, 0.9])
    is_amount = distinct[0] >= 0 and high > _AMOUNT_RANGE * low and numbers.mean() > 1.15 * np.median(numbers)
    return Kind.AMOUNT if is_amount else Kind.LEVEL


def _is_flat(counts: np.ndarray) -> bool:
    """Return whether the lowest values are about equally common, as places in a ranking are."""
    lowest = counts[1 : max(len(counts) // 3, 2)]
    return len(lowest) >= 4 and lowest.min() > 0.8 * lowest.max()


def _are_serial_numbers(numbers: np.ndarray) -> bool:
    """Return whether the numbers rise in small or even steps, as row numbers do and sorted measurements don't."""
    steps = np.diff(numbers)
    if len(numbers) <= _FEWEST_CODES or steps.min() <= 0:
        return False
    is_even = np.abs(np.cumsum(steps) / steps.sum() - np.linspace(0, 1, len(steps))).max() < 0.15
    # Over a thousand sorted measurements would not be evenly spaced, whatever their step.
    return bool((is_even and len(numbers) > 1_000) or np.median(steps) <= (100 if is_even else 10))


def _fill_a_range(positive: np.ndarray) -> bool:
    return len(positive) > 0 and bool(np.quantile(positive, 0.99) < _CODES_RANGE * np.median(positive))


def _look_like_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Return whether the counts of nearby values are unrelated, as with ids. A measurement's counts change smoothly."""
    for step in range(1, _LONGEST_PEAK_STEP + 1):
        others = np.searchsorted(distinct, distinct + step).clip(max=len(distinct) - 1)
        is_paired = (distinct[others] == distinct + step) & (counts + counts[others] >= 10)
        if is_paired.sum() < (_FEWEST_CODES if step == 1 else _FEWEST_CODES / 2):
            if step == 1:
                return False
            continue
        left, right = counts[is_paired], counts[others[is_paired]]
        # By chance the median chi-square is 0.45. Peaks at round numbers affect only a minority of the pairs.
        chi_square, apart = (left - right) ** 2 / (left + right), np.abs(left - right) / (left + right)
        # Many longer steps are tried, so their limit is stricter, or one would pass by chance.
        leeway = 1 if step == 1 else 0.5
        if np.median(chi_square) <= 3 * leeway or np.median(apart) <= 0.3 * leeway:
            return False
    return True
