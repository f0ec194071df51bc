"""Summaries of a feature's distribution at fit, and the distance of new values from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plainfeat.checks.chance import Distance, inverse_size, largest_variation, present, rounded, shown_shares
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, SMALL_SHARE

# The histogram is cut at the deciles, and once more in each tail.
_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class Size:
    """The mean and standard deviation of log |x|, and the share of values that aren't 0. A new unit moves the mean."""

    log_mean: float
    log_spread: float
    share: float
    wobble: float = 0.0

    @classmethod
    def of(cls, numbers: Floats) -> Self | None:
        logs = np.log(np.abs(numbers[np.abs(numbers) > 0]))
        if len(logs) < FEWEST_ROWS:
            return None
        return cls(round(float(logs.mean()), 4), rounded(logs.std()), rounded(len(logs) / len(numbers)))

    def distance(self, other: "Size", own_rows: float, other_rows: float) -> Distance:
        own = self.log_spread**2 * inverse_size(self.share * own_rows)
        variance = own + other.log_spread**2 * inverse_size(other.share * other_rows)
        return Distance(abs(other.log_mean - self.log_mean), math.sqrt(variance))


@dataclass(frozen=True)
class Bands:
    """A histogram of the values that are not missing. A band holds either no rows or at least ten.

    The edges lie halfway between multiples of `step`, so that no edge reveals a row's value.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    step: float
    is_whole: bool
    wobble: float
    size: Size | None

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.edges) + 1 or not (np.diff(self.edges) > 0).all() or not self.step > 0:
            raise PlainfeatError("bands need rising edges, one more share than edges, and a step above 0")

    @classmethod
    def of(cls, numbers: Floats, periods: Sequence[Indices]) -> Self | None:
        """Summarise `numbers`, which have NaN for missing. `periods` hold the row positions of each period."""
        ordered = np.sort(present(numbers))
        if len(ordered) < FEWEST_CASES:
            return None
        step = _step_for(ordered)
        edges = _edges_for(ordered, step)
        shares = shown_shares(np.bincount(np.searchsorted(edges, ordered), minlength=len(edges) + 1))
        size = Size.of(ordered)
        bands = cls(edges, tuple(shares.tolist()), step, bool((ordered == ordered.round()).all()), 0.0, size)
        parts = [part for period in periods if len(part := present(numbers[period])) >= FEWEST_ROWS]
        if size is not None:
            distances = (size.distance(own, math.inf, len(part)) for part in parts if (own := Size.of(part)))
            size = replace(size, wobble=largest_variation(distances))
        distances = (bands.distance(part, inverse_size(len(part))) for part in parts)
        return replace(bands, wobble=largest_variation(distances), size=size)

    def counts(self, numbers: Floats) -> Indices:
        return np.bincount(np.searchsorted(self.edges, numbers), minlength=len(self.shares))

    def distance(self, numbers: Floats, inverse: float) -> Distance:
        """Return the Kolmogorov-Smirnov distance at the edges. `inverse` is the `inverse_size` of the samples."""
        crossed = np.cumsum(self.counts(numbers) / len(numbers) - self.shares)[:-1]
        # The numbers are near the standard deviation and mean of the Kolmogorov distribution, allowing for its tail.
        return Distance(float(np.abs(crossed).max(initial=0)), 0.33 * math.sqrt(inverse), 0.8 * math.sqrt(inverse))


@dataclass(frozen=True)
class Mix:
    """The share of each of the model's levels among the rows with a known level, or 0 for under ten rows."""

    shares: tuple[float, ...]
    wobble: float

    @classmethod
    def of(cls, slots: Indices, levels: int, periods: Sequence[Indices]) -> Self:
        mix = cls(tuple(shown_shares(np.bincount(slots, minlength=levels)[:levels]).tolist()), 0.0)
        parts = [counts for period in periods if (counts := mix.counts(slots[period])).sum() >= FEWEST_ROWS]
        return replace(mix, wobble=largest_variation(mix.distance(each, inverse_size(each.sum())) for each in parts))

    def counts(self, slots: Indices) -> Indices:
        return np.bincount(slots, minlength=len(self.shares))[: len(self.shares)]

    def distance(self, counts: Indices, inverse: float) -> Distance:
        """Return the total variation distance: the share of the rows that would have to change level."""
        usual, now = np.clip(self.shares, 0, 1), counts / counts.sum()
        pooled = (usual + now) / 2
        by_chance = float(np.sqrt(pooled * (1 - pooled) * inverse / (2 * math.pi)).sum())
        return Distance(float(np.abs(now - usual).sum() / 2), 0.4 * math.sqrt(inverse), by_chance)


def _step_for(ordered: Floats) -> float:
    """Return a power of ten that is at most a hundredth of the spread of the sorted values."""
    tails = (max(int(share * len(ordered)), FEWEST_ROWS - 1) for share in (0.25, 0.05, 0))
    spreads = (ordered[-1 - tail] - ordered[tail] for tail in tails)
    median = abs(ordered[len(ordered) // 2])
    spread = next((spread for spread in spreads if spread > 1e-9 * median + 1e-150), max(median, 1.0))
    return float(10.0 ** (math.floor(math.log10(spread)) - 2))


def _edges_for(ordered: Floats, step: float) -> tuple[float, ...]:
    marks = np.round(ordered / step)
    cuts = np.unique(marks[(np.array(_QUANTILES) * len(marks)).astype(np.intp)])
    # A common value gets a band of its own, so that a shift to either side of it shows.
    is_common = np.searchsorted(marks, cuts, "right") - np.searchsorted(marks, cuts) >= SMALL_SHARE * len(marks)
    edges: list[float] = []
    passed = 0
    for edge in sorted({rounded(mark * step, 15) for mark in (*(cuts + 0.5), *(cuts[is_common] - 0.5))}):
        below = int(np.searchsorted(ordered, edge, "right"))
        if all(count == 0 or count >= FEWEST_ROWS for count in (below - passed, len(ordered) - below)):
            edges.append(edge)
            passed = below
    return tuple(edges)
