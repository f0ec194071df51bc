"""The forms that a feature's effect may take, from a straight line to a free curve.

A shape is a matrix with a row for each slot. The effects are that matrix times coefficients that are
believed, before seeing data, to be standard normal. So one ridge solve fits every shape, and a
column's size says how much of it is expected.
"""

from enum import StrEnum

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Levels


class Shape(StrEnum):
    LINE = "line"
    CAPPED = "capped"  # a line that levels off past the last inner knots, so that outliers don't steer it
    BENT = "bent"  # a line in the logarithm of a skewed feature
    SMOOTH = "smooth"
    FREE = "free"
    CLOSE_LEVELS = "close levels"
    LEVELS = "levels"


LEVEL_SHAPES = (Shape.CLOSE_LEVELS, Shape.LEVELS)

# Expected sizes, in standard deviations of the score per standard deviation of the feature.
_SLOPE = 1.0
_MISSING = 0.5
REACH = 1.0
DEPARTURE = 0.3
STRAIGHT = False
_LEAST_LEARNABLE = 0.3
_BENDING = {Shape.SMOOTH: 0.08, Shape.FREE: 0.5}
_LEVEL_SPREAD = {Shape.CLOSE_LEVELS: 0.12, Shape.LEVELS: 0.7}
# A positive feature is skewed when its upper tail is this many times longer than its lower one.
_SKEWED_TAILS = 1.6
# Any other is when a tail reaches this many times further from the median than the middle half is wide.
_SKEWED_REACH = 3.0


def shape_matrices(basis: Basis, masses: Floats) -> dict[Shape, Floats]:
    """Each shape's matrix. A slot with too few rows to learn from gets the average effect."""
    learnable = masses >= FEWEST_ROWS
    if isinstance(basis, Curves):
        return _curves_matrices(basis, masses)
    if isinstance(basis, Levels):
        free = np.eye(basis.size)[:, learnable]
        centred = (free - masses @ free / max(masses[learnable].sum(), 1)) * learnable[:, None]
        return {shape: spread * centred for shape, spread in _LEVEL_SPREAD.items()}
    knots, weights = np.asarray(basis.knots), (masses[:-1] + 1e-9) / (masses[:-1] + 1e-9).sum()
    # The end knots may be set by one stray value, so a curve runs on past the inner ones for only a little.
    reached = knots.copy()
    if len(knots) > 4:
        reached = np.clip(knots, knots[1] - REACH * (knots[2] - knots[1]), knots[-2] + REACH * (knots[-2] - knots[-3]))
    line, straight = _standardised(knots, weights), _standardised(reached, weights)
    evened = _standardised(_evened(reached, weights), weights)
    widths = (evened[2:] - evened[:-2]) / 2
    bends = np.abs(evened[:, None] - evened[1:-1]) / 2 * np.sqrt(widths)
    columns = {
        Shape.LINE: _SLOPE * line[:, None],
        Shape.CAPPED: _SLOPE * straight[:, None],
        Shape.BENT: _SLOPE * evened[:, None],
    }
    for shape, bending in _BENDING.items():
        free = np.column_stack([_SLOPE * evened, bending * straight, bending * (bends - weights @ bends)])
        columns[shape] = _learnable_part(free, masses[:-1])
    return {shape: _with_missing(matrix, _MISSING * learnable[-1]) for shape, matrix in columns.items()}


def _curves_matrices(basis: Curves, masses: Floats) -> dict[Shape, Floats]:
    """One shared curve, and each group's departure from it. The groups' own levels are another feature's job."""
    by_group = masses.reshape(basis.groups.size, basis.curve.size)
    departing = DEPARTURE * np.eye(basis.groups.size)[:, by_group.sum(axis=1) >= FEWEST_ROWS]
    shared, matrices = shape_matrices(basis.curve, by_group.sum(axis=0)), {}
    for shape in (Shape.LINE, Shape.BENT, Shape.SMOOTH, Shape.FREE):
        present = shared[shape] * (np.arange(basis.curve.size) < basis.curve.size - 1)[:, None]
        whole = np.hstack(
            [
                np.tile(shared[Shape.LINE if shape is Shape.LINE and STRAIGHT else Shape.FREE], (basis.groups.size, 1)),
                np.kron(departing, present),
            ]
        )
        matrices[shape] = _learnable_part(whole, masses)
    return matrices


def _learnable_part(matrix: Floats, masses: Floats) -> Floats:
    """The matrix without the combinations that this many rows could hardly move, since each costs time."""
    sizes, directions = np.linalg.eigh(matrix.T @ (masses[:, None] * matrix))
    return np.asarray(matrix @ directions[:, sizes >= min(_LEAST_LEARNABLE, sizes[-1])])


def _with_missing(matrix: Floats, size: float) -> Floats:
    whole = np.zeros((matrix.shape[0] + 1, matrix.shape[1] + bool(size)))
    whole[:-1, : matrix.shape[1]], whole[-1, -1] = matrix, size
    return whole


def _standardised(values: Floats, weights: Floats) -> Floats:
    centred = values - weights @ values
    centred /= np.abs(centred).max() or 1
    return centred / max(float(np.sqrt(weights @ centred**2)), 1e-3)


def _evened(knots: Floats, weights: Floats) -> Floats:
    """The knots on a scale that pulls long tails in: logarithmic for a skewed feature, else as they are."""
    low, lower, median, upper, high = np.interp([0.01, 0.25, 0.5, 0.75, 0.99], np.cumsum(weights) - weights / 2, knots)
    width = upper - lower or np.diff(knots).min()
    if low < 0 or high <= 0:
        is_skewed = max(high - median, median - low) > _SKEWED_REACH * width
        return np.arcsinh((knots - median) / width) if is_skewed else knots
    if high - median < _SKEWED_TAILS * (median - low):
        return knots
    return np.log(knots) if knots[0] > 0 else np.arcsinh(knots / knots[knots > 0][0])
