"""Ridge regression for the additive model: the design matrix, Newton's method, and penalties by empirical Bayes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lu_factor, lu_solve

from plainfeat.kernels.bases import design_moments, design_products, design_scores, fill_design
from plainfeat.kernels.threads import run_in_parts
from plainfeat.models.bases import Floats, Indices, Places
from plainfeat.models.scales import Scale
from plainfeat.thresholds import LARGE_SAMPLE

# The fewest rows in a chunk that is processed in parallel. The chunk size does not depend on the number of threads, so
# every machine adds the floats in the same order and gets the same sums.
_ROWS_IN_A_PART = 8_192
# The prior standard deviation of the intercept. It is so large that the intercept is hardly regularised.
_BASELINE_SIZE = 100.0

# The maximum number of iterations. It is only a safeguard, because a fit usually converges sooner.
MOST_STEPS = 60
# A multiclass fit takes many small Newton steps. To save time, each Hessian is reused for this many steps.
_STEPS_PER_HESSIAN = 6
# The minimum penalty. It keeps the equations solvable when the features predict the target exactly.
_SMALLEST_RIDGE = 1e-7

# How many times empirical Bayes updates the coefficients' prior standard deviations. More would hardly change them.
_ROUNDS = 8


@dataclass(frozen=True)
class Design:
    """A sparse design matrix X for the additive model.

    Each term (feature) has an effect for each of its knots or categories, which are called slots. Slot 0 and
    coefficient 0 are the intercept.

    - `shape`: the block-diagonal matrix that maps the coefficients to the effects of all slots.
    - `slot_starts`, `column_starts`: the first row and the first column of each term's block in `shape`.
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


@dataclass(frozen=True)
class Solution:
    """The result of a ridge regression.

    - `scores`: each row's fitted linear predictor.
    - `ridge`: the L2 penalty, which multiplies the sum of the squared coefficients.
    - `grams`: the weighted Gram matrix X'WX. A multiclass model has one matrix for each class.
    """

    coefficients: Floats
    scores: Floats
    dispersion: float
    ridge: float
    grams: list[Floats]

    def covariance(self, output: int) -> Floats:
        gram = self.grams[output]
        return np.asarray(self.dispersion * np.linalg.inv(gram + self.ridge * np.eye(len(gram))))


def solve(
    design: Design,
    outcomes: Floats,
    weights: Floats,
    scale: Scale,
    start: Floats | None = None,
    tolerance: float = 1e-7,
) -> Solution:
    """Minimise the ridge-penalised loss by Newton's method, with step halving.

    `tolerance` is relative to the loss. `start` gives initial values for the first `len(start)` coefficients.
    """
    mean = weights @ outcomes / weights.sum()
    origin = np.zeros((design.shape.shape[1], outcomes.shape[1]))
    origin[0] = scale.score_of(mean) / design.shape[0, 0]
    coefficients = origin.copy()
    if start is not None:
        coefficients[: len(start)] = start
    # The priors are set for a target with variance 1. So for linear regression, the penalty is divided by the target's
    # actual variance.
    variance = float(weights @ (outcomes[:, 0] - mean[0]) ** 2 / weights.sum()) if scale is Scale.ADDS else 1.0
    variance = variance or 1.0
    scores, dispersion = design.scores(coefficients), 1.0
    loss = float(weights @ scale.loss(outcomes, scores))
    for count in range(MOST_STEPS):
        expected = scale.expected(scores)
        curvatures, residuals = scale.curvature(expected), outcomes - expected
        if scale is not Scale.CLASSES or count < 2 or count % _STEPS_PER_HESSIAN == 0:
            if scale.has_free_dispersion:
                dispersion = float(weights @ residuals[:, 0] ** 2 / (weights @ curvatures[:, 0]))
            ridge = max(
                dispersion / variance, _SMALLEST_RIDGE * float(weights @ curvatures.mean(axis=1)) / len(weights)
            )
            if count == 0 or scale is not Scale.ADDS:
                grams = [design.gram(weights * curvature) for curvature in curvatures.T]
            factors = [lu_factor(gram + ridge * np.eye(len(gram)), check_finite=False) for gram in grams]
        offsets = (coefficients - origin).T
        gradients = np.array([design.moments(weights * column) for column in residuals.T]) - ridge * offsets
        step = np.column_stack([lu_solve(*pair, check_finite=False) for pair in zip(factors, gradients, strict=True)])
        if scale is Scale.CLASSES:
            # Each class's step assumes that the other classes stay fixed, so together the steps would overshoot.
            step *= 1 - 1 / len(mean)
        before = loss + ridge * (offsets**2).sum()
        for _ in range(MOST_STEPS):
            scores = design.scores(coefficients + step)
            loss = float(weights @ scale.loss(outcomes, scores))
            after = loss + ridge * ((coefficients + step - origin) ** 2).sum()
            if after <= before + 1e-12 * abs(before):
                break
            step /= 2
        coefficients = coefficients + step
        if before - after <= tolerance * abs(before):
            break
    return Solution(coefficients, scores, max(dispersion, ridge * variance), ridge, grams)


def sizing_rows(count: int) -> Indices:
    """Return the indices of a random sample of the rows. A sample is enough to tune the regularisation."""
    return np.flatnonzero(np.random.default_rng(0).random(count) < LARGE_SAMPLE / count)


def size_factors(solution: Solution, widths: Sequence[int], *, may_grow: bool) -> Floats:
    """Tune the priors by empirical Bayes, and return a multiplier for each coefficient's prior standard deviation.

    The coefficients after the intercept are in blocks that share a multiplier, and `widths` gives the size of each
    block. The tuning uses the quadratic approximation of the loss around `solution`, so it doesn't read the rows again.
    """
    grams, identity = np.array(solution.grams), np.eye(len(solution.coefficients))
    # The intercept is set to 0 here. Its prior is not tuned, and a large intercept would reduce numerical precision.
    coefficients = solution.coefficients.T * (1 - identity[0])
    gradients = (grams + solution.ridge * identity) @ coefficients[..., None]
    prior_variance, factors = solution.dispersion / solution.ridge, np.ones(len(identity))
    # Block 0 holds the coefficients whose priors are not tuned: the intercept, and any term for drift over time.
    blocks = np.repeat([*range(len(widths) + 1), 0], [1, *widths, len(identity) - 1 - sum(widths)])
    for _ in range(_ROUNDS):
        inverses = np.linalg.inv(grams * np.outer(factors, factors) + solution.ridge * identity)
        sizes = ((inverses @ (gradients * factors[:, None])) ** 2).sum(axis=(0, 2)) / prior_variance
        freedom = (1 - solution.ridge * np.diagonal(inverses, axis1=1, axis2=2)).sum(axis=0)
        # Each block's prior variance is multiplied by a ratio: the sum of its squared coefficients, divided by its
        # effective degrees of freedom. Adding 1 to both keeps the ratio near 1 for a block with few coefficients.
        ratios = (np.bincount(blocks, sizes) + 1) / (np.bincount(blocks, freedom).clip(0) + 1)
        factors *= np.where(blocks > 0, np.sqrt(ratios).clip(max=np.inf if may_grow else 1)[blocks], 1)
    return factors
