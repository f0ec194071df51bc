"""Learns how strongly to regularise each block of coefficients, by empirical Bayes (MacKay's fixed-point update)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.newton import Solution
from plainfeat.thresholds import LARGE_SAMPLE

# The prior standard deviations are updated this many times. More updates would fit them to noise.
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 7
# One update multiplies a standard deviation by a factor within these limits, which keeps the iteration stable.
_FACTOR_LIMITS = (0.5, 3.0)
# A prior that starts far too narrow widens very slowly, so a factor above 1 is raised to this power.
_GROWTH_POWER = 1.7
# The iteration has converged when no standard deviation grows by more than this factor.
_CONVERGED_FACTOR = 1.15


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
    for count in range(1, _MOST_ROUNDS + 1):
        inverses = np.linalg.inv(grams * np.outer(factors, factors) + solution.ridge * identity)
        sizes = ((inverses @ (gradients * factors[:, None])) ** 2).sum(axis=(0, 2)) / prior_variance
        freedom = (1 - solution.ridge * np.diagonal(inverses, axis1=1, axis2=2)).sum(axis=0)
        steps = _corrections(sizes, freedom, widths).clip(max=np.inf if may_grow else 1)
        factors *= steps
        if count >= _FEWEST_ROUNDS and steps.max() < _CONVERGED_FACTOR:
            break
    return factors


def _corrections(sizes: Floats, freedom: Floats, widths: Sequence[int]) -> Floats:
    """Return each block's update: its squared coefficients over its effective degrees of freedom, as a factor."""
    steps = np.ones(len(freedom))
    for start, stop in pairwise(np.cumsum([1, *widths])):
        # Add-one smoothing keeps a block with few coefficients near its prior.
        ratio = (sizes[start:stop].sum() + 1) / (max(freedom[start:stop].sum(), 0) + 1)
        steps[start:stop] = np.clip(np.sqrt(ratio**_GROWTH_POWER if ratio > 1 else ratio), *_FACTOR_LIMITS)
    return steps
