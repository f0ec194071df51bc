"""Keeps a curve from turning where the rows don't clearly show a turn, or where the user forbids one."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Floats

# A turn is clear if the way back is this many standard errors, and this share of the curve's height.
_CLEAR_TURN, _VISIBLE_TURN = 2.5, 0.04
# A turn among less than this share of the rows is usually their oddity, so it must be this many times as clear.
_THIN, _THIN_DOUBT = 0.02, 3.0


@dataclass(frozen=True)
class Uncertainty:
    """Of a curve's effects: their covariance under the model, and how far each fold's rows move them."""

    covariance: Floats
    fold_shifts: Floats

    def of_difference(self, first: int, second: int) -> float:
        """The larger standard error, so that a turn must hold across the folds too."""
        own = self.covariance[first, first] + self.covariance[second, second] - 2 * self.covariance[first, second]
        between_folds = ((self.fold_shifts[first] - self.fold_shifts[second]) ** 2).sum()
        return float(np.sqrt(max(own, between_folds, 1e-300)))


def step_directions(effects: Floats, masses: Floats, uncertainty: Uncertainty) -> Floats:
    """1 or -1 for each step between knots. The least clear rise or fall joins its neighbours until all are clear.

    >>> step_directions(np.array([0, 2, 4, 3.5, 6, 0]), np.full(6, 50), Uncertainty(np.eye(6) / 4, np.zeros((6, 1))))
    array([ 1.,  1.,  1.,  1., -1.])
    """
    rises = np.diff(effects) >= 0
    stops = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1), len(rises)]
    while len(stops) > 2:
        sizes = np.abs(np.diff(effects[stops]))
        errors = np.array([uncertainty.of_difference(*pair) for pair in pairwise(stops)])
        # The rows at a turning point belong to neither side.
        turns = np.isin(np.arange(len(masses)), stops[1:-1])
        at_ends = np.add.reduceat(masses * ~turns, stops[:-1])[[0, -1]]
        errors[[0, -1]] *= np.select([at_ends < FEWEST_ROWS, at_ends < _THIN * masses.sum()], [np.inf, _THIN_DOUBT], 1)
        unclear = (sizes < _CLEAR_TURN * errors) | (sizes < _VISIBLE_TURN * np.ptp(effects))
        if not unclear.any():
            break
        run = int(np.where(unclear, sizes / errors, np.inf).argmin())
        if 0 < run < len(sizes) - 1:
            del stops[run : run + 2]
        else:
            del stops[run and -1]
    directions = np.sign(np.diff(effects[stops]))
    return np.asarray(directions[np.searchsorted(stops[1:-1], np.arange(len(rises)), side="right")])


def binding_steps(steps: Floats, coefficients: Floats, covariance: Floats) -> np.ndarray:
    """Which of the `steps @ coefficients` are 0 in the likeliest model in which none is below 0."""
    # Slow to import, and not needed to predict.
    from scipy.optimize import nnls

    sizes, directions = np.linalg.eigh(covariance)
    roots = np.sqrt(np.maximum(sizes, 1e-14 * sizes.max()))
    forces, _ = nnls(((steps @ directions) * roots).T, -(directions.T @ coefficients) / roots, maxiter=100 * len(steps))
    return np.asarray(forces > 0)


def held_level(matrix: Floats, steps: Floats) -> Floats:
    """The shape without the combinations of its columns that would move these steps."""
    return np.asarray(matrix - matrix @ np.linalg.pinv(steps, rcond=1e-9) @ steps) if len(steps) else matrix
