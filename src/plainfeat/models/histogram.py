"""A histogram of a feature's values, which the report draws behind the feature's effect."""

import math
from dataclasses import dataclass

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Floats

_MOST_BARS = 30
# The fraction of rows that may be left out at each end, so that a long tail doesn't force the rest into one bar.
THIN_TAIL = 0.015


@dataclass(frozen=True)
class Histogram:
    """A histogram whose bars all have the same `width`: 1, 2 or 5 times a power of ten.

    `shares` has the fraction of all rows in each bar, or 0 if the bar has fewer than ten rows.
    """

    start: float
    width: float
    shares: tuple[float, ...]

    @property
    def ends(self) -> tuple[float, float]:
        """The range that the bars cover.

        If each bar stands for one whole number, the range goes from the first bar's number to the last bar's number.
        """
        inset = self.start % 1 if self.width == 1 else 0
        return self.start + inset, float(f"{self.start + self.width * len(self.shares) - inset:.12g}")


def histogram_of(numbers: Floats, weights: Floats | None = None) -> Histogram | None:
    """Return the weighted histogram, or None if there are too few values or they are nearly all equal.

    >>> histogram_of(np.repeat([0.0, 1, 2, np.nan], [50, 25, 15, 10]))
    Histogram(start=-0.5, width=1.0, shares=(0.5, 0.25, 0.15))
    """
    weights = np.ones(len(numbers)) if weights is None else weights
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    present = numbers[order]
    outside = max(int(THIN_TAIL * len(present)), FEWEST_ROWS - 1)
    if len(present) <= 2 * outside or not 1e-300 < (span := present[-1 - outside] - present[outside]) < 1e300:
        return None
    power = 10.0 ** math.floor(math.log10(span / _MOST_BARS))
    width = next(step * power for step in (1, 2, 5, 10, 20) if span <= _MOST_BARS * step * power)
    # If the values are whole numbers in a small range, each number gets its own bar, centred on that number.
    centred = width <= 1 and bool((present == present.round()).all())
    width, shift = (1.0, 0.5) if centred else (width, 0.0)
    bars = np.floor(present / width + shift + 1e-9)
    first, last = bars[outside], bars[-1 - outside]
    is_drawn = (bars >= first) & (bars <= last)
    places = (bars[is_drawn] - first).astype(np.intp)
    masses = np.bincount(places, weights[order][is_drawn])
    shares = np.where(np.bincount(places) >= FEWEST_ROWS, masses / weights.sum(), 0).round(4)
    return Histogram(float(f"{(first - shift) * width:.15g}"), float(f"{width:.1g}"), tuple(shares.tolist()))
