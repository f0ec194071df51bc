"""Finds the special codes and stray outliers in a column of numbers."""

import numpy as np

from plainfeat.models.bases import Floats

_USUAL_CODES = (-99_999, -9_999, -999, -99, -9, -1, 99, 999, 9_999, 99_999, 999_999, 9_999_999)
_FEWEST_VALUES = 8
# An outlier lies this many times further from the bulk of the values than the bulk is wide.
_STRAY_WIDTHS = 50


def special_codes(numbers: Floats) -> tuple[int, ...]:
    """Values such as -1 and 999 that several rows have, and that lie well apart from every measurement."""
    suspects = [code for code in _USUAL_CODES if (numbers == code).sum() >= max(3, 0.002 * len(numbers))]
    rest = numbers[~np.isin(numbers, suspects)]
    if not suspects or len(distinct := np.unique(rest)) < _FEWEST_VALUES:
        return ()
    low, high, usual_step = distinct[0], distinct[-1], np.median(np.diff(distinct))
    # 99 is an ordinary age, but not an ordinary number of children; -1 is ordinary next to -2, or next to 0 on a scale.
    below = [
        code for code in suspects if (code < 0 <= low and low - code > 2 * usual_step) or code < low - (high - low)
    ]
    return tuple(below + [code for code in suspects if code > high + (high - low)])


def stray_count(numbers: Floats) -> int:
    if len(numbers) < 100:
        return 0
    low, high = np.quantile(numbers, [0.01, 0.99])
    reach = _STRAY_WIDTHS * (high - low)
    return int(((numbers < low - reach) | (numbers > high + reach)).sum()) if reach else 0
