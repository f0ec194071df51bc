"""The shapes that a feature's effect may take, from a straight line to a flexible curve.

A shape is a matrix with a row for each knot or category. The effects are that matrix times a vector of coefficients,
and every coefficient has a standard normal prior. So the same ridge regression can fit every shape, and scaling a
column up regularises that column less.
"""

from enum import StrEnum

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Knots, Levels

# Groups of rows can share one curve, with a separate multiplier for each group. The multipliers are fitted by this many
# iterations of alternating least squares. A few are enough, because the multipliers are rounded to two decimals.
_ROUNDS = 12


class Shape(StrEnum):
    LINE = "line"
    BENT = "bent"  # a line in the logarithm of a skewed feature, which levels off at the extremes
    SMOOTH = "smooth"
    FREE = "free"  # a smooth curve that may also have sharp steps
    CLOSE_LEVELS = "close levels"
    LEVELS = "levels"


LEVEL_SHAPES = (Shape.CLOSE_LEVELS, Shape.LEVELS)

# Prior standard deviations, relative to the prior for the slope of a standardised feature. In order, they are for the
# effect of a missing value, the bends in a curve, the sharp steps in a curve, and the effect of a category.
_MISSING = 0.5
_BENDING = {Shape.SMOOTH: 0.1, Shape.FREE: 0.5}
_ROUGHNESS = 0.3
_LEVEL_SPREAD = {Shape.CLOSE_LEVELS: 0.12, Shape.LEVELS: 0.7}
# With a curve for each group of rows, each curve is a shared curve plus a deviation. The deviation's prior standard
# deviation is this fraction of the shared curve's.
_DEPARTURE = 0.45
# Ordered groups, such as small, medium and large, are placed evenly from 0 to 1. The prior correlation of two groups'
# curves is `exp(-distance / _CORRELATION_LENGTH)`.
_CORRELATION_LENGTH = 0.5
# For speed, a curve's regression columns are reduced to their leading principal components. A component is kept only if
# its eigenvalue is at least `_LEAST_EIGENVALUE`, and at most `_MOST_COLUMNS` are kept.
_LEAST_EIGENVALUE, _MOST_COLUMNS = 0.3, 60
# A positive feature is skewed when its upper tail is this many times longer than its lower one.
_SKEWED_TAIL_RATIO = 1.6
# A feature with negative values is skewed when a tail reaches this many interquartile ranges from the median.
_SKEWED_IQRS = 3.0


def shape_matrices(shapes: dict[Shape, list[Floats]], masses: Floats) -> dict[Shape, Floats]:
    """Join each shape's blocks of columns into one matrix. For curves, keep only what the data can estimate."""
    matrices = {shape: np.hstack(parts) for shape, parts in shapes.items()}
    curves = [shape for shape, matrix in matrices.items() if matrix.shape[1] > 2 and shape not in LEVEL_SHAPES]
    return matrices | {shape: learnable_part(matrices[shape], masses) for shape in curves}


def shape_parts(basis: Basis, masses: Floats, has_ordered_groups: bool = False) -> dict[Shape, list[Floats]]:
    """Return the regression columns for each shape of a feature's effect, in separately regularised blocks.

    For example, a smooth curve has one block for its slope and one for its bends. Rare categories and rare missing
    values get the average effect.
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
    """Return the regression columns for an ordinal feature: one column for each step from a level to the next.

    With this encoding, a rare level's effect lies between the effects of the levels just below and above it.
    """
    count = len(masses) - 2
    steps = np.tril(np.ones((count, count - 1)), -1)
    steps -= masses[:count] @ steps / max(masses[:count].sum(), 1)
    others = np.eye(len(masses))[:, count:][:, masses[count:] >= FEWEST_ROWS]
    return [_LEVEL_SPREAD[Shape.LEVELS] * np.pad(steps, ((0, 2), (0, 0))), _MISSING * others]


def scaled_parts(basis: Curves, masses: Floats, multipliers: Floats) -> dict[Shape, list[Floats]]:
    """Return each shape's regression columns for the effect `group's multiplier * (shared curve + intercept)`."""
    along = masses.reshape(basis.groups.size, -1).sum(axis=0)
    factors, height = multipliers[:, None] / np.abs(multipliers).max(), np.ones((basis.curve.size, 1))
    return {
        shape: [np.kron(factors, part).astype(np.float64) for part in (*parts, height)]
        for shape, parts in shape_parts(basis.curve, along).items()
    }


def _curve_parts(basis: Knots, masses: Floats) -> dict[Shape, list[Floats]]:
    knots, weights = np.asarray(basis.knots), (masses[:-1] + 1e-9) / (masses[:-1] + 1e-9).sum()
    clipped = knots
    if len(knots) > 3:
        # Cap the first and last gaps between knots at the adjacent gap's width, so an outlier can't distort the
        # scaling.
        clipped = np.clip(knots, knots[1] - (knots[2] - knots[1]), knots[-2] + (knots[-2] - knots[-3]))
    line, straight, compressed = (_standardised(x, weights) for x in (knots, clipped, _compressed(clipped, weights)))
    bends = np.abs(compressed[:, None] - compressed[1:-1]) / 2 * np.sqrt((compressed[2:] - compressed[:-2]) / 2)
    # These columns give a random-walk prior over the quantiles. Unlike `bends`, they allow sharp jumps.
    steps = np.tril(np.ones((len(knots), len(knots) - 1)), -1) * np.sqrt((weights[1:] + weights[:-1]) / 2)
    parts = {Shape.LINE: [line], Shape.BENT: [compressed]}
    for shape, bending in _BENDING.items():
        parts[shape] = [compressed, bending * np.column_stack([straight, bends])]
    parts[Shape.FREE].append(_ROUGHNESS * steps)

    def in_slots(part: Floats) -> Floats:
        columns = part.reshape(len(knots), -1)
        return np.vstack([columns - weights @ columns, np.zeros(columns.shape[1])])

    return {shape: [in_slots(part) for part in own] for shape, own in parts.items()}


def _curves_parts(basis: Curves, masses: Floats, are_ordered: bool) -> dict[Shape, list[Floats]]:
    """Return each shape's regression columns for a curve per group: a shared curve plus each group's deviation.

    The groups get no intercepts here, because the grouping column can be added to the model as a separate feature.
    """
    by_group = masses.reshape(basis.groups.size, basis.curve.size)
    departing = _DEPARTURE * np.eye(basis.groups.size)
    if are_ordered and (count := len(basis.groups.levels)) > 2:
        places = np.linspace(0, 1, count)
        correlation = np.exp(-np.abs(places[:, None] - places) / _CORRELATION_LENGTH)
        departing[:count, :count] = _DEPARTURE * np.linalg.cholesky(correlation)
    departing = departing[:, by_group.sum(axis=1) >= FEWEST_ROWS]
    free = shape_parts(basis.curve, by_group.sum(axis=0))[Shape.FREE]
    shared = [np.tile(part, (basis.groups.size, 1)) for part in free]
    own = _curve_parts(basis.curve, by_group.sum(axis=0))
    shapes = (Shape.LINE, Shape.BENT, Shape.FREE)
    return {shape: shared + [np.kron(departing, part).astype(np.float64) for part in own[shape]] for shape in shapes}


def learnable_part(matrix: Floats, masses: Floats) -> Floats:
    """Reduce `matrix` to the principal components that there is enough data to estimate. `masses` are row counts."""
    sizes, directions = np.linalg.eigh(matrix.T @ (masses[:, None] * matrix))
    least = min(max(_LEAST_EIGENVALUE, sizes[-_MOST_COLUMNS:][0]), sizes[-1])
    return np.asarray(matrix @ directions[:, sizes >= least])


def _standardised(values: Floats, weights: Floats) -> Floats:
    centred = values - weights @ values
    centred /= np.abs(centred).max() or 1
    return centred / max(float(np.sqrt(weights @ centred**2)), 1e-3)


def _compressed(knots: Floats, weights: Floats) -> Floats:
    """Return the knots on a log-like scale if the feature is skewed, and otherwise as they are."""
    low, lower, median, upper, high = np.interp([0.01, 0.25, 0.5, 0.75, 0.99], np.cumsum(weights) - weights / 2, knots)
    width = upper - lower or np.diff(knots).min()
    if low < 0 or high <= 0:
        is_skewed = max(high - median, median - low) > _SKEWED_IQRS * width
        return np.arcsinh((knots - median) / width) if is_skewed else knots
    if high - median < _SKEWED_TAIL_RATIO * (median - low):
        return knots
    return np.log(knots) if knots[0] > 0 else np.arcsinh(knots / knots[knots > 0][0])


def group_multipliers(curves: Floats, masses: Floats) -> Floats:
    """Return a multiplier for each group, so that each group's curve is about `multiplier * shared curve`.

    This is a weighted rank-one fit to the centred curves. `curves` has the axes (group, knot, model output), and the
    weights in `masses` have the axes (group, knot). A group with no rows gets the average multiplier.

    >>> group_multipliers(np.array([[0, 1, 2], [5, 9, 13]])[..., None], np.ones((2, 3))).round(2)
    array([0.25, 1.  ])
    """
    rows, masses = masses.sum(axis=1), masses[..., None] + 1e-12
    centred = curves - (masses * curves).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
    shape = centred[(masses * centred**2).sum(axis=(1, 2)).argmax()]
    for _ in range(_ROUNDS):
        own = shape - (masses * shape).sum(axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
        found = (masses * centred * own).sum(axis=(1, 2)) / np.maximum((masses * own**2).sum(axis=(1, 2)), 1e-300)
        factors = found[:, None, None]
        wanted = centred + factors * (shape - own)
        shape = (masses * factors * wanted).sum(axis=0) / np.maximum((masses * factors**2).sum(axis=0), 1e-300)
    found = np.where(rows > 0, found, rows @ found / max(rows.sum(), 1e-300))
    largest = found[np.abs(found).argmax()]
    return np.asarray(found / largest if largest else np.ones(len(found)))
