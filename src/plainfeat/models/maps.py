"""A map of a feature's effect, made of squares that each hold at least ten rows."""

from dataclasses import dataclass

import numpy as np

from plainfeat.models.bases import FEWEST_ROWS, Floats

# The number of squares along the map's longer side, for each grid from fine to coarse. If a square has too few rows,
# those rows are counted in the next coarser grid.
_SIDES = (64, 32, 16, 8)
# The map may leave out this fraction of the rows on each side. Otherwise one distant point would squeeze all the other
# points into a corner.
_TAIL = 0.002


@dataclass(frozen=True)
class EffectMap:
    """A geographic map of a feature's average effect, made of grid squares.

    - `east`, `north`: the labels of the two axes.
    - `squares`: a tuple (x, y, side length, mean effect) for each square. The first three are in units of `step`, and x
      and y are measured from `origin`. Smaller squares come later in the list, and are drawn on top of larger ones.
    """

    east: str
    north: str
    origin: tuple[float, float]
    step: float
    squares: tuple[tuple[int, int, int, float], ...]


def map_of(names: tuple[str, str], points: Floats, effects: Floats, weights: Floats) -> EffectMap | None:
    """Return a grid map of the mean of `effects`, or None if too few rows have (east, north) `points`."""
    rows = np.flatnonzero(~np.isnan(points).any(axis=1))
    outside = max(int(_TAIL * len(rows)), FEWEST_ROWS - 1)
    if len(rows) <= 2 * outside:
        return None
    low, high = np.sort(points[rows], axis=0)[[outside, -1 - outside]]
    # Keep six grid cells spare, to leave room for a margin and for rounding the origin. An origin that is not rounded
    # could reveal the exact location of one row.
    if not (step := float(f"{(high - low).max() / (_SIDES[0] - 6):.2g}")):
        return None
    origin = (np.floor(low / step) - 1) * step
    cells = np.floor((points[rows] - origin) / step)
    is_on_map = ((cells >= 0) & (cells < _SIDES[0])).all(axis=1)
    rows, cells = rows[is_on_map], cells[is_on_map].astype(np.intp)
    squares: list[tuple[int, int, int, float]] = []
    for count in _SIDES:
        side = _SIDES[0] // count
        places = cells[:, 0] // side * count + cells[:, 1] // side
        sizes, masses, sums = (np.bincount(places, each) for each in (None, weights[rows], (weights * effects)[rows]))
        squares[:0] = [
            (place // count * side, place % count * side, side, float(f"{sums[place] / masses[place]:.3g}"))
            for place in np.flatnonzero(sizes >= FEWEST_ROWS).tolist()
        ]
        is_left = sizes[places] < FEWEST_ROWS
        rows, cells = rows[is_left], cells[is_left]
    east, north = (float(f"{value:.12g}") for value in origin)
    return EffectMap(*names, (east, north), step, tuple(squares)) if squares else None
