"""The forms that a feature's effect may take, from a straight line to a free curve.

A shape is a matrix with a row for each slot. The effects are that matrix times coefficients that are
believed, before seeing data, to be standard normal. So one ridge solve fits every shape, and a
column's size says how much of it is expected.
"""

from enum import StrEnum

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Knots, Levels


class Shape(StrEnum):
    LINE = "line"
    BENT = "bent"  # a line that levels off past the rows, in the logarithm of a skewed feature
    SMOOTH = "smooth"
    FREE = "free"  # also has steps and ledges
    CLOSE_LEVELS = "close levels"
    LEVELS = "levels"


LEVEL_SHAPES = (Shape.CLOSE_LEVELS, Shape.LEVELS)

# Expected sizes, in standard deviations of the score per standard deviation of the feature.
_SLOPE = 1.0
_MISSING = 0.5
_BENDING = {Shape.SMOOTH: 0.1, Shape.FREE: 0.5}
_ROUGHNESS = 0.3
_LEVEL_SPREAD = {Shape.CLOSE_LEVELS: 0.12, Shape.LEVELS: 0.7}
# How far a group's own curve is expected to depart from the shared one, as a share of that one's size.
_DEPARTURE = 0.45
# Ordered groups depart further, but each much as its neighbours do: the likeness fades over this share of them.
_ORDERED_DEPARTURE, _NEIGHBOURHOOD = 0.6, 0.5
# Past its last inner knot, a curve runs on for at most this many times the last piece.
_REACH = 1.0
# A combination of effects that the rows would move by less than this share is not worth its time in a search,
# nor are more than so many.
_LEAST_LEARNABLE, _MOST_COLUMNS = 0.3, 60
# A positive feature is skewed when its upper tail is this many times longer than its lower one.
_SKEWED_TAILS = 1.6
# Any other is when a tail reaches this many times further from the median than the middle half is wide.
_SKEWED_REACH = 3.0


def shape_matrices(shapes: dict[Shape, list[Floats]], masses: Floats) -> dict[Shape, Floats]:
    """Each shape as one matrix."""
    return {
        shape: learnable_part(np.hstack(parts), masses)
        if sum(part.shape[1] for part in parts) > 2 and shape not in LEVEL_SHAPES
        else np.hstack(parts)
        for shape, parts in shapes.items()
    }


def shape_parts(basis: Basis, masses: Floats, has_ordered_groups: bool = False) -> dict[Shape, list[Floats]]:
    """Each shape as blocks of columns whose sizes a fit may correct apart, such as a curve's slope and its bends.

    A slot with too few rows to learn from gets the average effect.
    """
    if isinstance(basis, Curves):
        return _curves_parts(basis, masses, has_ordered_groups)
    if isinstance(basis, Levels):
        is_learnable = masses >= FEWEST_ROWS
        free = np.eye(basis.size)[:, is_learnable]
        centred = (free - masses @ free / max(masses[is_learnable].sum(), 1)) * is_learnable[:, None]
        return {shape: [spread * centred] for shape, spread in _LEVEL_SPREAD.items()}
    missing = [_MISSING * np.eye(basis.size)[:, -1:]] if masses[-1] >= FEWEST_ROWS else []
    return {shape: parts + missing for shape, parts in _curve_parts(basis, masses).items()}


def ordered_level_parts(masses: Floats) -> list[Floats]:
    """Steps from each level to the next, so that one with few rows or none lies between its neighbours."""
    count = len(masses) - 2
    steps = np.tril(np.ones((count, count - 1)), -1)
    steps -= masses[:count] @ steps / max(masses[:count].sum(), 1)
    others = np.eye(len(masses))[:, count:][:, masses[count:] >= FEWEST_ROWS]
    return [_LEVEL_SPREAD[Shape.LEVELS] * np.pad(steps, ((0, 2), (0, 0))), _MISSING * others]


def scaled_parts(basis: Curves, masses: Floats, multipliers: Floats) -> dict[Shape, list[Floats]]:
    """One curve, at any height, times each group's multiplier."""
    along = masses.reshape(basis.groups.size, -1).sum(axis=0)
    factors, height = multipliers[:, None] / np.abs(multipliers).max(), np.full((basis.curve.size, 1), _SLOPE)
    return {
        shape: [np.kron(factors, part).astype(np.float64) for part in (*parts, height)]
        for shape, parts in shape_parts(basis.curve, along).items()
    }


def _curve_parts(basis: Knots, masses: Floats) -> dict[Shape, list[Floats]]:
    knots, weights = np.asarray(basis.knots), (masses[:-1] + 1e-9) / (masses[:-1] + 1e-9).sum()
    reached = knots
    if len(knots) > 3:
        reached = np.clip(
            knots, knots[1] - _REACH * (knots[2] - knots[1]), knots[-2] + _REACH * (knots[-2] - knots[-3])
        )
    line, straight, compressed = (_standardised(x, weights) for x in (knots, reached, _compressed(reached, weights)))
    bends = np.abs(compressed[:, None] - compressed[1:-1]) / 2 * np.sqrt((compressed[2:] - compressed[:-2]) / 2)
    # A walk at random along the rows' ranks, for the steps and ledges that bending alone would round off.
    steps = np.tril(np.ones((len(knots), len(knots) - 1)), -1) * np.sqrt((weights[1:] + weights[:-1]) / 2)
    parts = {Shape.LINE: [_SLOPE * line], Shape.BENT: [_SLOPE * compressed]}
    for shape, bending in _BENDING.items():
        parts[shape] = [_SLOPE * compressed, bending * np.column_stack([straight, bends])]
    parts[Shape.FREE].append(_ROUGHNESS * steps)

    def in_slots(part: Floats) -> Floats:
        columns = part.reshape(len(knots), -1)
        return np.vstack([columns - weights @ columns, np.zeros(columns.shape[1])])

    return {shape: [in_slots(part) for part in own] for shape, own in parts.items()}


def _curves_parts(basis: Curves, masses: Floats, are_ordered: bool) -> dict[Shape, list[Floats]]:
    """One shared curve, and each group's departure from it. The groups' own levels are another feature's job."""
    by_group = masses.reshape(basis.groups.size, basis.curve.size)
    departing = _DEPARTURE * np.eye(basis.groups.size)
    if are_ordered and (count := len(basis.groups.levels)) > 2:
        places = np.linspace(0, 1, count)
        likeness = np.exp(-np.abs(places[:, None] - places) / _NEIGHBOURHOOD)
        departing[:count, :count] = _ORDERED_DEPARTURE * np.linalg.cholesky(likeness)
    departing = departing[:, by_group.sum(axis=1) >= FEWEST_ROWS]
    free = shape_parts(basis.curve, by_group.sum(axis=0))[Shape.FREE]
    shared = [np.tile(part, (basis.groups.size, 1)) for part in free]
    own = _curve_parts(basis.curve, by_group.sum(axis=0))
    shapes = (Shape.LINE, Shape.BENT, Shape.FREE)
    return {shape: shared + [np.kron(departing, part).astype(np.float64) for part in own[shape]] for shape in shapes}


def learnable_part(matrix: Floats, masses: Floats) -> Floats:
    """The matrix without the combinations that this many rows could hardly move."""
    sizes, directions = np.linalg.eigh(matrix.T @ (masses[:, None] * matrix))
    return np.asarray(matrix @ directions[:, sizes >= min(max(_LEAST_LEARNABLE, sizes[-_MOST_COLUMNS:][0]), sizes[-1])])


def _standardised(values: Floats, weights: Floats) -> Floats:
    centred = values - weights @ values
    centred /= np.abs(centred).max() or 1
    return centred / max(float(np.sqrt(weights @ centred**2)), 1e-3)


def _compressed(knots: Floats, weights: Floats) -> Floats:
    """The knots on a scale that pulls long tails in: logarithmic for a skewed feature, else as they are."""
    low, lower, median, upper, high = np.interp([0.01, 0.25, 0.5, 0.75, 0.99], np.cumsum(weights) - weights / 2, knots)
    width = upper - lower or np.diff(knots).min()
    if low < 0 or high <= 0:
        is_skewed = max(high - median, median - low) > _SKEWED_REACH * width
        return np.arcsinh((knots - median) / width) if is_skewed else knots
    if high - median < _SKEWED_TAILS * (median - low):
        return knots
    return np.log(knots) if knots[0] > 0 else np.arcsinh(knots / knots[knots > 0][0])
