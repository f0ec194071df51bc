"""How a feature's numbers or categories were spread at fit, and how far new values are from that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from plainfeat.checks.chance import Gap, inverse_size, rounded, shown_shares, wobble_of
from plainfeat.errors import PlainfeatError
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

_CUT_AT = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
# A value that this share of the rows have gets a band of its own, so that a move to either side shows.
_COMMON = 0.05
# Beyond this, differences and multiples of values overflow.
_LARGEST = 1e150


@dataclass(frozen=True)
class Size:
    """The geometric mean of the values other than 0, as its logarithm. It moves with the unit."""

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

    def gap(self, other: "Size", own_rows: float, other_rows: float) -> Gap:
        errors = (
            size.log_spread * math.sqrt(inverse_size(size.share * rows))
            for size, rows in ((self, own_rows), (other, other_rows))
        )
        return Gap(abs(other.log_mean - self.log_mean), math.hypot(*errors))


@dataclass(frozen=True)
class Bands:
    """The share of the present values between each two edges. A band holds no rows, or at least ten.

    Edges lie halfway between multiples of `step`, so none is a row's value.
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
        """`numbers` has NaN for missing."""
        ordered = np.sort(present(numbers))
        if len(ordered) < 2 * FEWEST_ROWS:
            return None
        step = _step_for(ordered)
        edges = _edges_for(ordered, step)
        shares = shown_shares(np.bincount(np.searchsorted(edges, ordered), minlength=len(edges) + 1))
        size = Size.of(ordered)
        bands = cls(edges, tuple(shares.tolist()), step, bool((ordered == ordered.round()).all()), 0.0, size)
        parts = [part for period in periods if len(part := present(numbers[period])) >= FEWEST_ROWS]
        if size is not None:
            gaps = (size.gap(own, math.inf, len(part)) for part in parts if (own := Size.of(part)))
            size = replace(size, wobble=wobble_of(gaps))
        return replace(bands, wobble=wobble_of(bands.gap(part, inverse_size(len(part))) for part in parts), size=size)

    def counts(self, numbers: Floats) -> Indices:
        return np.bincount(np.searchsorted(self.edges, numbers), minlength=len(self.shares))

    def gap(self, numbers: Floats, inverse: float) -> Gap:
        """The share of the rows that have crossed one edge, at the edge where it is largest."""
        crossed = np.cumsum(self.counts(numbers) / len(numbers) - self.shares)[:-1]
        # The mean and spread of the Kolmogorov distribution, a little widened for its long tail.
        return Gap(float(np.abs(crossed).max(initial=0)), 0.33 * math.sqrt(inverse), 0.8 * math.sqrt(inverse))


@dataclass(frozen=True)
class Mix:
    """The share of each of the model's levels, among the rows that have one. 0 for fewer than ten rows."""

    shares: tuple[float, ...]
    wobble: float

    @classmethod
    def of(cls, slots: Indices, levels: int, periods: Sequence[Indices]) -> Self:
        mix = cls(tuple(shown_shares(np.bincount(slots, minlength=levels)[:levels]).tolist()), 0.0)
        parts = [counts for period in periods if (counts := mix.counts(slots[period])).sum() >= FEWEST_ROWS]
        return replace(mix, wobble=wobble_of(mix.gap(counts, inverse_size(counts.sum())) for counts in parts))

    def counts(self, slots: Indices) -> Indices:
        return np.bincount(slots, minlength=len(self.shares))[: len(self.shares)]

    def gap(self, counts: Indices, inverse: float) -> Gap:
        """The share of the rows that would have to change level."""
        usual, now = np.clip(self.shares, 0, 1), counts / counts.sum()
        middle = (usual + now) / 2
        floor = float(np.sqrt(middle * (1 - middle) * inverse / (2 * math.pi)).sum())
        return Gap(float(np.abs(now - usual).sum() / 2), 0.4 * math.sqrt(inverse), floor)


def present(numbers: Floats) -> Floats:
    return np.clip(numbers[~np.isnan(numbers)], -_LARGEST, _LARGEST)


def _step_for(ordered: Floats) -> float:
    """A power of ten, a hundredth or less of the values' spread."""
    tails = (max(int(share * len(ordered)), FEWEST_ROWS - 1) for share in (0.25, 0.05, 0))
    spreads = (ordered[-1 - tail] - ordered[tail] for tail in tails)
    middle = abs(ordered[len(ordered) // 2])
    spread = next((spread for spread in spreads if spread > 1e-9 * middle + 1e-150), max(middle, 1.0))
    return float(10.0 ** (math.floor(math.log10(spread)) - 2))


def _edges_for(ordered: Floats, step: float) -> tuple[float, ...]:
    marks = np.round(ordered / step)
    cuts = np.unique(marks[(np.array(_CUT_AT) * len(marks)).astype(np.intp)])
    is_common = np.searchsorted(marks, cuts, "right") - np.searchsorted(marks, cuts) >= _COMMON * len(marks)
    edges: list[float] = []
    passed = 0
    for edge in sorted({rounded(mark * step, 15) for mark in (*(cuts + 0.5), *(cuts[is_common] - 0.5))}):
        below = int(np.searchsorted(ordered, edge, "right"))
        if all(count == 0 or count >= FEWEST_ROWS for count in (below - passed, len(ordered) - below)):
            edges.append(edge)
            passed = below
    return tuple(edges)
