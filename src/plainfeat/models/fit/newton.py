"""Penalised maximum likelihood for an additive design."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from plainfeat.models.bases import Floats
from plainfeat.models.fit.design import Design
from plainfeat.models.scales import Scale

_MOST_STEPS = 60
_MOST_HALVINGS = 12
_STEPS_PER_CURVATURE = 6
# Keeps the equations solvable when a target is an exact function of the features.
_SMALLEST_RIDGE = 1e-7


@dataclass(frozen=True)
class Solution:
    """`ridge` is the penalty on each squared coefficient; `grams` has X'WX for each score."""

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
    """Newton steps, one score at a time, halved while they make things worse.

    Stops when a step lowers the loss by less than `tolerance` of it. `start` holds leading coefficients.
    """
    mean = weights @ outcomes / weights.sum()
    origin = np.zeros((design.shape.shape[1], outcomes.shape[1]))
    origin[0] = scale.score_of(mean) / design.shape[0, 0]
    coefficients = origin.copy()
    if start is not None:
        coefficients[: len(start)] = start
    # Shapes are sized for a score whose standard deviation is 1.
    spread = float(weights @ (outcomes[:, 0] - mean[0]) ** 2 / weights.sum()) or 1.0 if scale is Scale.ADDS else 1.0
    scores = design.scores(coefficients)
    loss = float(weights @ scale.loss(outcomes, scores))
    for count in range(_MOST_STEPS):
        expected = scale.expected(scores)
        curvatures, errors = scale.curvature(expected), outcomes - expected
        # With many classes the steps are many and small, so a curvature serves for several.
        if scale is not Scale.CLASSES or count < 2 or count % _STEPS_PER_CURVATURE == 0:
            dispersion = _dispersion(scale, errors, curvatures, weights)
            ridge = max(dispersion / spread, _SMALLEST_RIDGE * float(weights @ curvatures.mean(axis=1)) / len(weights))
            if count == 0 or scale is not Scale.ADDS:
                grams = [design.gram(weights * curvature) for curvature in curvatures.T]
            factors = [lu_factor(gram + ridge * np.eye(len(gram)), check_finite=False) for gram in grams]
        offsets = (coefficients - origin).T
        gradients = [
            design.moments(weights * error) - ridge * offset for error, offset in zip(errors.T, offsets, strict=True)
        ]
        step = np.column_stack([lu_solve(*pair, check_finite=False) for pair in zip(factors, gradients, strict=True)])
        if scale is Scale.CLASSES:
            # Each class's step ignores that the others move too, which overshoots by this much.
            step *= 1 - 1 / len(mean)
        before = loss + ridge * (offsets**2).sum()
        for _ in range(_MOST_HALVINGS):
            scores = design.scores(coefficients + step)
            loss = float(weights @ scale.loss(outcomes, scores))
            after = loss + ridge * ((coefficients + step - origin) ** 2).sum()
            if after <= before + 1e-12 * abs(before):
                break
            step /= 2
        coefficients = coefficients + step
        if before - after <= tolerance * abs(before):
            break
    return Solution(coefficients, scores, max(dispersion, ridge * spread), ridge, grams)


def _dispersion(scale: Scale, errors: Floats, curvatures: Floats, weights: Floats) -> float:
    if not scale.has_free_dispersion:
        return 1.0
    return float(weights @ errors[:, 0] ** 2 / (weights @ curvatures[:, 0]))
