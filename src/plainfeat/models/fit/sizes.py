"""Learns how strongly to regularise each block of coefficients, by empirical Bayes (MacKay's fixed-point update)."""

from collections.abc import Sequence

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.newton import Solution
from plainfeat.thresholds import LARGE_SAMPLE

# The prior standard deviations are updated this many times, by which time they hardly change any more.
_ROUNDS = 8


def sizing_rows(count: int) -> Indices:
    """Return a sample of the row positions. It is enough for tuning, and only the final fit needs all rows."""
    return np.flatnonzero(np.random.default_rng(0).random(count) < LARGE_SAMPLE / count)


def size_factors(solution: Solution, widths: Sequence[int], *, may_grow: bool) -> Floats:
    """Return the factor by which to multiply each coefficient's prior standard deviation.

    `widths` are the numbers of coefficients in the blocks after the baseline. The updates use the quadratic
    approximation of the loss around `solution`, so they don't read the rows again.
    """
    grams, identity = np.array(solution.grams), np.eye(len(solution.coefficients))
    # The baseline is left out. It belongs to no block, and a large one would cost precision.
    coefficients = solution.coefficients.T * (1 - identity[0])
    gradients = (grams + solution.ridge * identity) @ coefficients[..., None]
    prior_variance, factors = solution.dispersion / solution.ridge, np.ones(len(identity))
    # Block 0 holds the baseline and any term for time, whose priors stay as they are.
    blocks = np.repeat([*range(len(widths) + 1), 0], [1, *widths, len(identity) - 1 - sum(widths)])
    for _ in range(_ROUNDS):
        inverses = np.linalg.inv(grams * np.outer(factors, factors) + solution.ridge * identity)
        sizes = ((inverses @ (gradients * factors[:, None])) ** 2).sum(axis=(0, 2)) / prior_variance
        freedom = (1 - solution.ridge * np.diagonal(inverses, axis1=1, axis2=2)).sum(axis=0)
        # A block's variance is multiplied by its squared coefficients over its effective degrees of freedom.
        # Add-one smoothing keeps a block with few coefficients near its prior.
        ratios = (np.bincount(blocks, sizes) + 1) / (np.bincount(blocks, freedom).clip(0) + 1)
        factors *= np.where(blocks > 0, np.sqrt(ratios).clip(max=np.inf if may_grow else 1)[blocks], 1)
    return factors
