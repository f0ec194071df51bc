"""The design matrix of an additive model, stored sparsely as one slot and one fraction for each row and term."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.bases import design_moments, design_products, design_scores, fill_design
from plainfeat.kernels.threads import run_in_parts
from plainfeat.models.bases import Floats, Indices, Places

# The size of a part doesn't depend on the number of threads, so that sums come out the same on every machine.
_ROWS_IN_A_PART = 8_192
# The prior standard deviation of the baseline is so large that the baseline is in effect not regularised.
_BASELINE_SIZE = 100.0


@dataclass(frozen=True)
class Design:
    """A sparse design matrix X. Slot 0 and coefficient 0 are the baseline (the intercept).

    shape: the block-diagonal matrix that maps coefficients to the effects of all slots.
    slot_starts, column_starts: the first row and the first column of each term's block in `shape`.
    """

    slots: NDArray[np.int32]
    fractions: Floats
    shape: Floats
    slot_starts: Indices
    column_starts: Indices

    @classmethod
    def of(cls, rows: int, terms: Sequence[tuple[Places, Floats]]) -> Self:
        terms = [(Places(np.zeros(rows, np.intp), np.zeros(rows)), np.full((1, 1), _BASELINE_SIZE)), *terms]
        slot_starts = np.cumsum([0, *(matrix.shape[0] for _, matrix in terms)])
        column_starts = np.cumsum([0, *(matrix.shape[1] for _, matrix in terms)])
        slots, fractions = np.empty((rows, len(terms)), np.int32), np.empty((rows, len(terms)))
        shape = np.zeros((slot_starts[-1] + 1, column_starts[-1]))
        for term, (places, matrix) in enumerate(terms):
            slots[:, term], fractions[:, term] = places.slots + slot_starts[term], places.fractions
            shape[slot_starts[term] : slot_starts[term + 1], column_starts[term] : column_starts[term + 1]] = matrix
        return cls(slots, fractions, shape, slot_starts, column_starts)

    def take(self, rows: Indices | slice) -> "Design":
        return Design(self.slots[rows], self.fractions[rows], self.shape, self.slot_starts, self.column_starts)

    def slots_of(self, term: int) -> slice:
        return slice(self.slot_starts[term + 1], self.slot_starts[term + 2])

    def columns_of(self, term: int) -> slice:
        return slice(self.column_starts[term + 1], self.column_starts[term + 2])

    def scores(self, coefficients: Floats) -> Floats:
        effects = np.ascontiguousarray((self.shape @ coefficients).T)
        scores = np.empty((len(effects), len(self.slots)))
        for output, table in enumerate(effects):
            design_scores(self.slots, self.fractions, table, scores[output])
        return scores.T

    def gram(self, weights: Floats) -> Floats:
        """Return the weighted Gram matrix X'WX."""
        size, weights = len(self.shape), np.ascontiguousarray(weights)

        def part_products(part: slice) -> Floats:
            upper = np.zeros((size, size))
            design_products(self.slots[part], self.fractions[part], weights[part], upper)
            return upper

        step = max(_ROWS_IN_A_PART, len(weights) // 16)
        parts = run_in_parts(part_products, [slice(start, start + step) for start in range(0, len(weights) or 1, step)])
        upper = sum(parts[1:], parts[0])
        term_of_slot = np.searchsorted(self.slot_starts, np.arange(size), side="right")
        whole = upper + np.where(term_of_slot[:, None] < term_of_slot, upper, 0).T
        return self._for_coefficients(self._for_coefficients(whole).T)

    def moments(self, values: Floats) -> Floats:
        """Return X' times `values`, which has one number for each row."""
        by_slot = np.zeros(len(self.shape))
        design_moments(self.slots, self.fractions, np.ascontiguousarray(values), by_slot)
        return self._for_coefficients(by_slot[:, None])[:, 0]

    def _for_coefficients(self, by_slot: Floats) -> Floats:
        """Return `shape.T @ by_slot`. Multiplying block by block skips the zeros in `shape`."""
        blocks = [(self.slots_of(term), self.columns_of(term)) for term in range(-1, self.slots.shape[1] - 1)]
        return np.vstack([self.shape[slots, columns].T @ by_slot[slots] for slots, columns in blocks])

    def dense(self, spare_columns: int = 0) -> Floats:
        """Return X as an ordinary matrix, followed by `spare_columns` columns of zeros."""
        matrix = np.zeros((len(self.slots), self.shape.shape[1] + spare_columns))
        fill_design(self.slots, self.fractions, self.shape, self.column_starts, matrix)
        return matrix
