"""Chooses the knots of a piecewise-linear curve: simple numbers, such as 250, near the feature's quantiles."""

import math

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Floats, Knots
from plainfeat.thresholds import LARGE_SAMPLE

# At the default fineness (`fineness=1`), a curve has at most this many knots.
MOST_KNOTS = 15
# The outcome has a jump if splitting the feature at one threshold explains more than this fraction of the outcome's
# variance. The limit is high because even for a straight-line relation, a split in the middle explains 75%.
_JUMP_SHARE = 0.85
# Pairs of (minimum row count, quantiles that get a knot). The tails get extra knots, as effects often flatten there.
_QUANTILES_BY_ROWS = (
    (500, (0.005, 0.03, 0.1, 0.22, 0.36, 0.5, 0.64, 0.78, 0.9, 0.97, 0.995)),
    (200, (0.02, 0.12, 0.3, 0.5, 0.7, 0.88, 0.98)),
    (0, (0.1, 0.37, 0.63, 0.9)),
)


def place_knots(values: Floats, counts: Floats, curves: int = 1, fineness: int = 1) -> Knots:
    """Return the knots of a piecewise-linear curve that covers the whole range of `values`.

    `values` are distinct and sorted, and `counts` gives the number of rows with each value. If the rows are divided
    among several `curves`, fewer knots are used. `fineness` multiplies the number of knots.
    """
    if len(values) < 2:
        centre = round_within(float(values[0]), abs(float(values[0]))) if len(values) else 0.0
        return Knots((centre, centre + max(1.0, abs(centre))))
    inner = _inner_knots(values, counts, curves, fineness)
    low, high = float(values[0]), float(values[-1])
    middle = inner[len(inner) // 2] if inner else (low + high) / 2
    if counts[0] < FEWEST_ROWS:
        low = round_within(low, middle - low, outward=-1)
    if counts[-1] < FEWEST_ROWS:
        high = round_within(high, high - middle, outward=1)
    spots = [low, *inner, high]
    gaps = np.diff(spots)
    plain = {round_within(knot, min(gaps[index], gaps[index + 1]) / 2) for index, knot in enumerate(inner)}
    low, high = round_within(low, gaps[0] / 10, outward=-1), round_within(high, gaps[-1] / 10, outward=1)
    return Knots((low, *sorted(knot for knot in plain if low < knot < high), high))


def knots_for(numbers: Floats, cases: Floats, fineness: int = 1) -> Knots:
    present = ~np.isnan(numbers)
    if (cases == 1).all():
        values, counts = np.unique(numbers[present], return_counts=True)
    else:
        values, places = np.unique(numbers[present], return_inverse=True)
        counts = np.bincount(places, cases[present])
    return place_knots(values, counts.astype(np.float64), fineness=fineness)


def threshold_in(numbers: Floats, outcomes: Floats) -> tuple[float, float] | None:
    """Find one feature value at which the outcome jumps. Return two rounded values, just below and above it.

    Return None if no single threshold explains most of the outcome's variance.
    """
    # Most features have no threshold at which the outcome jumps. A check on a sample rejects them cheaply.
    stride = len(numbers) // LARGE_SAMPLE
    if stride > 1 and threshold_in(numbers[::stride], outcomes[::stride]) is None:
        return None
    order = np.argsort(numbers)[: int((~np.isnan(numbers)).sum())]
    values, centred = numbers[order], outcomes[order] - outcomes[order].mean(axis=0) if len(order) else outcomes[:0]
    below = np.arange(FEWEST_ROWS, len(order) - FEWEST_ROWS + 1)
    below = below[values[below] > values[below - 1]]
    if len(below) < MOST_KNOTS:
        return None
    explained = (centred.cumsum(axis=0)[below - 1] ** 2).sum(axis=1) * len(order) / (below * (len(order) - below))
    if explained.max() <= _JUMP_SHARE * (centred**2).sum():
        return None
    low, high = values[below[explained.argmax()] - 1 :][:2]
    ends = [round_within(float(low + share * (high - low)), float(high - low) / 10) for share in (0.25, 0.75)]
    return (ends[0], ends[1]) if ends[0] < ends[1] else None


def _inner_knots(values: Floats, counts: Floats, curves: int, fineness: int) -> list[float]:
    total = counts.sum()
    quantiles = next(np.array(spread) for rows, spread in _QUANTILES_BY_ROWS if total / max(curves, 1) ** 1.2 >= rows)
    quantiles = np.interp(np.arange((len(quantiles) - 1) * fineness + 1) / fineness, range(len(quantiles)), quantiles)
    up_to = np.cumsum(counts)
    if len(values) <= len(quantiles) + 2:
        chosen = np.flatnonzero(counts >= FEWEST_ROWS)
    else:
        # Counts are capped, because one very common value, such as 0, would otherwise take most of the knots.
        capped = np.cumsum(np.minimum(counts, max(total - counts.max(), 1) / 6))
        chosen = np.unique(np.searchsorted(capped, quantiles * capped[-1]))
        if total >= _QUANTILES_BY_ROWS[1][0]:
            # Add a knot `FEWEST_ROWS` rows from each end of the data. The most extreme values then get their own piece
            # of the curve, which can be flatter than the rest.
            chosen = np.unique([*chosen, *np.searchsorted(up_to, [FEWEST_ROWS, total - FEWEST_ROWS + 0.5])])
    has_rows_around = (up_to[chosen] >= FEWEST_ROWS) & (total - up_to[chosen] + counts[chosen] >= FEWEST_ROWS)
    return [float(values[index]) for index in chosen[has_rows_around] if 0 < index < len(values) - 1]


def round_within(value: float, leeway: float, outward: int = 0) -> float:
    """Round `value` to a multiple of the largest power of ten that is at most `leeway`.

    `outward` is -1 to round down, 1 to round up, and 0 to round to the nearest multiple.
    """
    if not 1e-300 < leeway < math.inf:
        return value
    digits = -math.floor(math.log10(leeway))
    nearest = round(value, digits)
    return (round(nearest + outward * 10.0**-digits, digits) if (nearest - value) * outward < 0 else nearest) + 0.0
