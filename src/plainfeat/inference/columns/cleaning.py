"""Finds the sentinel values, such as -200 for "no measurement", and the stray outliers in a column of numbers."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.models.bases import Floats, as_numbers

# What people and programs write for "none": -1, runs of nines and their neighbours, and the limits of integer types.
_LOOKS_LIKE_A_CODE = re.compile(r"-1|-9|-?99+(\.9+)?|-?99+[678]|-?([178])\2\2+|255|-?3276[78]|65535|-?214748364[78]")
# Several rows have a code, and a column has at most a few.
_FEWEST_ROWS, _FEWEST_SHARE, _MOST_CODES = 3, 0.002, 4
# The other values must show a scale. With this many it is no short one, on which -1 could be the lowest step.
_FEWEST_VALUES, _LONG_SCALE = 8, 20
# Any other value is a code only where it is this common, and this many times further from the measurements than they
# are wide. Above amounts, which come in all sizes, it could still be a price or a cap.
_COMMON_SHARE, _WIDTHS_BELOW, _WIDTHS_ABOVE, _WIDTHS_ABOVE_AMOUNTS = 0.01, 1, 4, 50
# A lone negative value among positive ones may be a voucher or a fee, but hardly one this large.
_LARGE_NEGATIVE = -100
# An outlier lies this many times further from the bulk of the values than the bulk is wide.
_STRAY_WIDTHS = 50
_FEWEST_FOR_STRAYS = 100


def special_codes(numbers: Floats) -> tuple[int | float, ...]:
    """The values at either end that several rows share, and that lie well apart from every measurement."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    is_spike = (counts >= max(_FEWEST_ROWS, _FEWEST_SHARE * len(numbers))) & (values != 0)

    def spikes_at(end: np.ndarray) -> int:
        return int(np.append(end[:_MOST_CODES], False).argmin())

    # Codes at one end hide how narrow the measurements are from the other, so the ends are tried together.
    ends = [(low, high) for low in range(spikes_at(is_spike) + 1) for high in range(spikes_at(is_spike[::-1]) + 1)]
    for low, high in sorted(ends, key=sum, reverse=True)[:-1]:
        rest = slice(low, len(values) - high)
        suspects = [*range(low), *range(len(values) - high, len(values))]
        if len(values) - low - high >= _FEWEST_VALUES and all(
            _stands_apart(values[place], counts[place], values[rest], counts[rest]) for place in suspects
        ):
            return tuple(int(code) if code.is_integer() else code for code in values[suspects].tolist())
    return ()


def _stands_apart(code: float, count: int, values: Floats, counts: np.ndarray) -> bool:
    low, high = values[0], values[-1]
    gap, width = max(low - code, code - high), high - low
    if _LOOKS_LIKE_A_CODE.fullmatch(f"{code:.12g}") or (code in (-7, -8) and low >= 0):
        if code > 0:
            return bool(gap > _widths_needed(code, values, counts) * width)
        # -1 is ordinary next to -2, or on a scale.
        is_spike = len(values) >= _LONG_SCALE and count > 2 * counts[0] + 3
        return bool(gap > width or (low >= 0 and (is_spike or gap > 2 * np.median(np.diff(values)))))
    if count < _COMMON_SHARE * counts.sum() or len(values) < _LONG_SCALE:
        return False
    if code < 0:
        return bool(gap > _WIDTHS_BELOW * width or (code <= _LARGE_NEGATIVE and low >= 0))
    is_amount = low >= 0 and high - (middle := np.average(values, weights=counts)) > 2 * (middle - low)
    return bool(code > high and gap > (_WIDTHS_ABOVE_AMOUNTS if is_amount else _WIDTHS_ABOVE) * width)


def _widths_needed(code: float, values: Floats, counts: np.ndarray) -> int:
    """How far from the other values a run of nines must lie, since it may also be a price, a cap or an age."""
    cents, steps = np.round(100 * values, 6), np.diff(values)
    is_whole, has_cents = (cents % 100 == 0).all(), (cents % 1 == 0).all() and (cents % 10 != 0).any()
    # Measurements fill a fine and even scale. Prices come from a list, and many end in 9.
    is_even = np.median(steps) <= 1 and np.isclose(steps, np.median(steps), rtol=0.1).mean() >= 0.5
    if (np.median(counts) >= _FEWEST_ROWS and not is_even) or np.mean((cents % 100 == 99) | (values % 10 == 9)) > 0.5:
        return _WIDTHS_ABOVE_AMOUNTS
    is_written_alike = has_cents or (is_whole and code.is_integer())
    return _WIDTHS_ABOVE if is_written_alike and values[0] > 0 else 1


def with_special_codes(column: Column, values: pl.Series) -> Column:
    """The declaration with the codes that the values seem to have, unless the user has listed them or its kind."""
    if column.codes or column.kind or not values.dtype.is_numeric():
        return column
    return replace(column, codes=codes) if (codes := special_codes(as_numbers(values.drop_nulls()))) else column


def codes_words(name: str, column: Column) -> str:
    codes = listed([value_words(code) for code in column.codes])
    return f'Took {codes} in "{name}" for a code that means missing. Declare its kind to keep it as a number.'


def cleaning_notes(name: str, numbers: Floats, declared: Column, used: Column) -> tuple[str, ...]:
    """`numbers` are what is left of a sample once the codes are out."""
    notes = [codes_words(name, used)] if used.codes != declared.codes else []
    if len(numbers) >= _FEWEST_FOR_STRAYS:
        low, high = np.quantile(numbers, [0.01, 0.99])
        reach = _STRAY_WIDTHS * (high - low)
        if reach and (numbers.min() < low - reach or numbers.max() > high + reach):
            notes.append(
                f'"{name}" has stray values, far outside the rest. They are kept, and a curve levels off there.'
            )
    return tuple(notes)
