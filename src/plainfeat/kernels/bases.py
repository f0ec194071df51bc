"""Matrix products for the design matrix of an additive model, which is stored in a sparse form.

Each row stores a column index ("slot") and a fraction for each model term. The row has `1 - fraction` in that column,
and `fraction` in the next. Result arrays have one spare column, so that the next column always exists.
"""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.arrays import Numbers, Places
from plainfeat.kernels.compiling import kernel, step

Indices = NDArray[np.intp]


@kernel
def design_moments(slots: Places, fractions: Numbers, values: Numbers, moments: Numbers) -> None:
    """Add `X.T @ values` to `moments`. X is the sparse design matrix that `slots` and `fractions` encode."""
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
            moments[slot] += values[row] * (1 - fraction)
            moments[slot + 1] += values[row] * fraction


@kernel
def design_products(slots: Places, fractions: Numbers, weights: Numbers, upper: Numbers) -> None:
    """Add the upper triangle of `X.T @ diag(weights) @ X` to `upper`. `slots` and `fractions` encode X."""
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
def design_scores(slots: Places, fractions: Numbers, effects: Numbers, scores: Numbers) -> None:
    """Write `X @ effects` to `scores`. X is the sparse design matrix that `slots` and `fractions` encode."""
    rows, terms = slots.shape
    for row in range(rows):
        total = 0.0
        for term in range(terms):
            slot = np.uint32(slots[row, term])
            total += effects[slot] + fractions[row, term] * (effects[slot + 1] - effects[slot])
        scores[row] = total


@kernel
def fill_design(slots: Places, fractions: Numbers, shape: Numbers, column_starts: Indices, matrix: Numbers) -> None:
    """Write `X @ shape` to `matrix`. X is the sparse design matrix that `slots` and `fractions` encode.

    `shape` is block-diagonal: model term `t` affects only the columns `column_starts[t]:column_starts[t + 1]`.
    """
    rows, terms = slots.shape
    for row in range(rows):
        for term in range(terms):
            slot, fraction = np.uint32(slots[row, term]), fractions[row, term]
            for column in range(np.uint32(column_starts[term]), np.uint32(column_starts[term + 1])):
                matrix[row, column] = shape[slot, column] + fraction * (shape[slot + 1, column] - shape[slot, column])


@kernel
def candidate_products(
    codes: NDArray[np.uint8],
    slot_of_code: Places,
    fraction_of_code: Numbers,
    weighted: Numbers,
    cross: Numbers,
    own: Numbers,
) -> None:
    """Accumulate the matrix products that are needed to add each candidate feature to a least-squares fit.

    C is a candidate's design matrix, X is the current model's design matrix, and W holds the row weights. C'WX is added
    to `cross`, and C'WC to `own`. `codes` holds each candidate's bin for each row. `weighted` is WX, with the weights
    as its first column.
    """
    rows, width = weighted.shape
    # All candidates are processed on a few rows at a time, while those rows are in the CPU cache.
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
def _add_share(sums: Numbers, slot: np.uint64, share: float, weighted: Numbers, row: int) -> None:
    for column in range(weighted.shape[1]):
        sums[slot, column] += share * weighted[np.uint64(row), column]
