"""Weighted sums of products over additive designs.

A design gives each row, for each term, a slot and a fraction: the row's weight is split between that
slot and the next. Results have one spare slot at the end, so that "the next" always exists.
"""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel, step

Floats = NDArray[np.float64]
Slots = NDArray[np.int32]
Indices = NDArray[np.intp]


@kernel
def design_moments(slots: Slots, fractions: Floats, values: Floats, moments: Floats) -> None:
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
            moments[slot] += values[row] * (1 - fraction)
            moments[slot + 1] += values[row] * fraction


@kernel
def design_products(slots: Slots, fractions: Floats, weights: Floats, upper: Floats) -> None:
    """Add X'WX to `upper`. Only the products of a term with itself and with later ones are made."""
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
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
def fill_design(slots: Slots, fractions: Floats, shape: Floats, column_starts: Indices, matrix: Floats) -> None:
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
            for column in range(np.uint32(column_starts[term]), np.uint32(column_starts[term + 1])):
                matrix[row, column] = shape[slot, column] + fraction * (shape[slot + 1, column] - shape[slot, column])


@kernel
def candidate_products(
    codes: NDArray[np.uint8],
    slot_of_code: Slots,
    fraction_of_code: Floats,
    weighted: Floats,
    cross: Floats,
    own: Floats,
) -> None:
    """For each binned candidate: its products with the model and itself.

    `weighted` holds the model's columns times the rows' weights. Its first column is the weight itself.
    """
    rows, width = weighted.shape
    # All candidates take their turn at a few rows while those are in the processor's cache.
    stride = max(16, 16_000 // width)
    for first in range(0, rows, stride):
        for candidate in range(len(codes)):
            sums, squares = cross[candidate], own[candidate]
            for row in range(first, min(first + stride, rows)):
                code = codes[candidate, row]
                slot, fraction = np.uint64(slot_of_code[candidate, code]), fraction_of_code[candidate, code]
                after, weight = slot + np.uint64(1), weighted[row, 0]
                _add_share(sums, slot, 1 - fraction, weighted, row)
                squares[slot, slot] += weight * (1 - fraction) ** 2
                if fraction != 0:
                    _add_share(sums, after, fraction, weighted, row)
                    squares[slot, after] += weight * (1 - fraction) * fraction
                    squares[after, slot] += weight * (1 - fraction) * fraction
                    squares[after, after] += weight * fraction**2


@step
def _add_share(sums: Floats, slot: np.uint64, share: float, weighted: Floats, row: int) -> None:
    for column in range(weighted.shape[1]):
        sums[slot, column] += share * weighted[np.uint64(row), column]
