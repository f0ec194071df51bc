"""Weighted sums of products over additive designs.

A design gives each row, for each term, a slot and a fraction: the row's weight is split between that
slot and the next. Results have one spare slot at the end, so that "the next" always exists.
"""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel

Floats = NDArray[np.float64]
Slots = NDArray[np.int32]
Indices = NDArray[np.intp]


@kernel
def design_products(
    slots: Slots, fractions: Floats, weights: Floats, pulls: Floats, upper: Floats, moments: Floats
) -> None:
    """Add X'WX to `upper` and X'(pulls) to `moments`. Only products of a term with itself and later ones are made."""
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
            moments[slot] += pulls[row] * (1 - fraction)
            moments[slot + 1] += pulls[row] * fraction
            high = weights[row] * fraction
            low = weights[row] - high
            for later in range(term, terms):
                other, share = np.uint32(slots[row, later]), fractions[row, later]
                upper[slot, other] += low * (1 - share)
                upper[slot, other + 1] += low * share
                upper[slot + 1, other] += high * (1 - share)
                upper[slot + 1, other + 1] += high * share


@kernel
def design_scores(slots: Slots, fractions: Floats, effects: Floats, scores: Floats) -> None:
    rows, terms = slots.shape
    for row in range(rows):
        total = 0.0
        for term in range(terms):
            slot = np.uint32(slots[row, term])
            total += effects[slot] + fractions[row, term] * (effects[slot + 1] - effects[slot])
        scores[row] = total


@kernel
def candidate_products(
    codes: NDArray[np.uint8],
    slot_of_code: Slots,
    fraction_of_code: Floats,
    starts: Indices,
    weighted: Floats,
    cross: Floats,
    own: Floats,
) -> None:
    """For one binned candidate, and each run of rows between `starts`: its products with itself and the model.

    `weighted` holds the model's columns times the rows' weights. Its first column is the weight itself.
    """
    width = weighted.shape[1]
    for segment in range(len(starts) - 1):
        for row in range(starts[segment], starts[segment + 1]):
            slot, fraction = np.uint32(slot_of_code[codes[row]]), fraction_of_code[codes[row]]
            source, low, high = weighted[row], cross[segment, slot], cross[segment, slot + 1]
            if fraction == 0:
                for column in range(width):
                    low[column] += source[column]
            else:
                for column in range(width):
                    part = fraction * source[column]
                    low[column] += source[column] - part
                    high[column] += part
            weight = source[0]
            own[segment, slot, slot] += weight * (1 - fraction) ** 2
            own[segment, slot, slot + 1] += weight * (1 - fraction) * fraction
            own[segment, slot + 1, slot] += weight * (1 - fraction) * fraction
            own[segment, slot + 1, slot + 1] += weight * fraction**2
