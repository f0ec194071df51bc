"""Fits the coefficients of an additive design by maximum likelihood, with a ridge penalty."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from plainfeat.models.bases import Floats
from plainfeat.models.fit.design import Design
from plainfeat.models.scales import Scale

# An iteration that has not converged after this many steps is stopped. It is a safeguard, and is seldom reached.
MOST_STEPS = 60
# A multiclass fit takes many small steps, so it saves time by reusing each Hessian for this many of them.
_STEPS_PER_HESSIAN = 6
# The penalty is never below this, so that the equations can be solved when the features give the target exactly.
_SMALLEST_RIDGE = 1e-7


@dataclass(frozen=True)
class Solution:
    """Fitted coefficients. `ridge` is the penalty on each squared one, and `grams` has X'WX for each score."""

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
    """Minimise the penalised loss by Newton's method. A step that raises the loss is halved until it doesn't.

    The fit stops when a step lowers the loss by less than the share `tolerance`. `start` gives starting values for
    the first coefficients.
    """
    mean = weights @ outcomes / weights.sum()
    origin = np.zeros((design.shape.shape[1], outcomes.shape[1]))
    origin[0] = scale.score_of(mean) / design.shape[0, 0]
    coefficients = origin.copy()
    if start is not None:
        coefficients[: len(start)] = start
    # The priors in `shapes` are for a score with a variance of 1, so the penalty is scaled to the target's variance.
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
            # Each class's step assumes that the other classes stay where they are. This corrects the overshoot.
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
