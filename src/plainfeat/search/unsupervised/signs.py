"""Signs that a column is more than noise when nothing is predicted: it falls into peaks, or it tells of another."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtri, ndtri, xlogy

from plainfeat.inference.columns.profiles import rank_correlation
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.search.selection.binning import Binned

# The chance that one sort of sign shows anywhere in a table of pure noise.
FALSE_ALARM = 0.002
# A dependence weaker than this correlation is real on many rows, but no use for telling them apart.
WEAKEST = 0.2
# A valley is sought with windows this many to the column's range, each moved along in `_STEPS` steps.
_WINDOWS, _STEPS = (4, 6, 9, 14, 22), 3
# About as many independent tries as those windows amount to, measured on flat noise.
_TRIES_AT_A_VALLEY = 200
# A valley holds at most this share of the rows that the lower of its two peaks does.
_SHALLOWEST = 0.8
# Below this many standard deviations, a valley is not even a hint.
_FAINTEST = 2.5
_TAIL = 0.005
_MOST_BANDS = 6
_COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Valley:
    """`depth` runs from 0 to 1, where no rows lie between the peaks. `sureness` is in standard deviations."""

    at: float
    depth: float
    sureness: float

    def is_beyond_chance(self, columns_tried: int) -> bool:
        return bool(self.sureness > -ndtri(FALSE_ALARM / (columns_tried * _TRIES_AT_A_VALLEY)))


def valley_in(numbers: Floats) -> Valley | None:
    """The clearest stretch of values that has fewer rows than stretches on both sides of it."""
    present = np.sort(numbers[~np.isnan(numbers)])
    if len(present) < 2 * FEWEST_ROWS:
        return None
    low, middle, high = present[(np.array([_TAIL, 0.5, 1 - _TAIL]) * (len(present) - 1)).round().astype(np.intp)]
    if not 0 < high - low < math.inf:
        return None
    edges, rows_below = _smoothed_counts(present)
    surest, found = _FAINTEST, None
    # Peaks of amounts often show only on a scale of ratios.
    spacings: list[Callable[..., Floats]] = [np.linspace, np.geomspace]
    for spaced in spacings if low > 0 and high > 4 * middle else spacings[:1]:
        for windows in _WINDOWS:
            stops = spaced(low, high, windows * _STEPS + 1)
            below = np.interp(stops, edges, rows_below)
            rows = below[_STEPS:] - below[:-_STEPS]
            peaks = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
            # The root of a count has a standard deviation of a half, whatever the count.
            sureness = math.sqrt(2) * (np.sqrt(peaks + 0.375) - np.sqrt(rows + 0.375)) * (rows <= _SHALLOWEST * peaks)
            if sureness.max() > surest:
                place, surest = int(sureness.argmax()), float(sureness.max())
                at = float(stops[place : place + _STEPS + 1].mean())
                found = Valley(at, float(1 - rows[place] / peaks[place]), surest)
    return found


def _smoothed_counts(rising: Floats) -> tuple[Floats, Floats]:
    """Points of a curve of the rows below each value, with equal values spread out, so that rounding digs no valley."""
    values, counts = np.unique(rising, return_counts=True)
    gaps = np.diff(values)
    reach = np.minimum(gaps, 1.5 * np.median(gaps)) / 2
    edges = np.column_stack([values - np.append(reach[0], reach), values + np.append(reach, reach[-1])])
    return edges.ravel(), np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel().astype(np.float64)


def persistence(now: pl.Series, earlier: pl.Series, columns_tried: int) -> float:
    """The rank correlation of a summary with that of the window before, or 0 where chance could explain it."""
    pairs, correlation = int((now.is_not_null() & earlier.is_not_null()).sum()), rank_correlation(now, earlier)
    # Ties make chance agreements likelier than a normal curve says, hence the margin.
    by_chance = -1.2 * ndtri(FALSE_ALARM / columns_tried) / math.sqrt(max(pairs, 1))
    return correlation if correlation > max(by_chance, WEAKEST) else 0.0


def dependences(members: Sequence[Binned]) -> Floats:
    """For each pair, the correlation that would tell as much as one does of the other; 0 where chance explains it.

    It compares bands of values, so that it sees a dependence of any shape, and categories too.
    """
    found = np.zeros((len(members), len(members)))
    if len(members) < 2:
        return found
    height = len(members[0].sampled_codes)
    bands = int(np.clip(math.sqrt(height / 10), 2, _MOST_BANDS))
    marks = np.concatenate([_bands_of(member, bands) == np.arange(bands)[:, None] for member in members])
    marks = marks.astype(np.float32)
    limits = chdtri(np.arange(1, bands**2 + 1), FALSE_ALARM / math.comb(len(members), 2))
    for start in range(0, len(members), _COLUMNS_AT_ONCE):
        block = marks[start * bands : (start + _COLUMNS_AT_ONCE) * bands]
        tables = (block @ marks[start * bands :].T).reshape(len(block) // bands, bands, -1, bands).astype(np.float64)
        left, right, rows = tables.sum(axis=3), tables.sum(axis=1), tables.sum(axis=(1, 3))
        margins = xlogy(left, left).sum(axis=1) + xlogy(right, right).sum(axis=2)
        evidence = 2 * (xlogy(tables, tables).sum(axis=(1, 3)) - margins + xlogy(rows, rows))
        freedom = np.maximum(((left > 0).sum(axis=1) - 1) * ((right > 0).sum(axis=2) - 1), 1)
        strength = np.sqrt(1 - np.exp(-np.maximum(evidence - freedom, 0) / np.maximum(rows, 1)))
        is_real = (evidence > limits[freedom - 1]) & (strength >= WEAKEST)
        found[start : start + _COLUMNS_AT_ONCE, start:] = strength * is_real
    found = np.triu(found, 1)
    return found + found.T


def _bands_of(member: Binned, bands: int) -> np.ndarray:
    """Each sampled row's band, or -1 where it is missing. A category's commonest values get one each."""
    counts = member.counts * member.is_present
    by_code = (
        np.arange(len(counts)) if member.levels else bands * (counts.cumsum() - counts / 2) // max(counts.sum(), 1)
    )
    return np.where(member.is_present, np.minimum(by_code, bands - 1), -1)[member.sampled_codes]
