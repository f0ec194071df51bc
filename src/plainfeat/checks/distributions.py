"""Summarises distributions at fit, and tests whether new rows differ by more than chance and the usual variation."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, LARGEST_FITTED, Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, SMALL_SHARE, SURE_Z

# The fitted rows are cut into at most this many periods: months, over two years. Fewer than the other show no trend.
MOST_PERIODS, FEWEST_PERIODS = 24, 4
# The most extreme of that many periods is about this many standard errors from the mean through chance alone.
EXTREME_Z = 2.0
# A new period may differ this many times as much as any fitted period did.
_ALLOWANCE = 1.25

# The histogram is cut at the deciles, and once more in each tail.
_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Distance(NamedTuple):
    """A distance between two samples, with its standard `error` and the size `by_chance` if nothing has changed."""

    size: float
    error: float
    by_chance: float = 0.0

    def is_significant(self, least: float, variation: float) -> bool:
        """Return whether the distance is above `least`, and beyond both chance and the `variation` between periods."""
        return self.size > max(least, _ALLOWANCE * variation + self.by_chance + SURE_Z * self.error)


@dataclass(frozen=True)
class UsualShare:
    """The share of the fitted rows that met a condition (0 if fewer than ten did), and how much periods varied."""

    share: float
    period_variation: float

    @classmethod
    def of(cls, flags: Flags, periods: Iterable[Indices]) -> Self:
        share = shown_share(flags)
        distances = (_between_shares(share, float(flags[rows].mean()), inverse_size(len(rows))) for rows in periods)
        return cls(share, largest_variation(distances) if share else 0.0)

    def distance(self, share: float, fitted_rows: float, rows: float) -> Distance:
        # A saved share of 0 may stand for up to ten rows.
        hidden = 0 if self.share else FEWEST_ROWS / max(fitted_rows, FEWEST_CASES)
        return _between_shares(self.share, share, inverse_size(fitted_rows, rows))._replace(by_chance=hidden)


def largest_variation(periods: Iterable[Distance]) -> float:
    """Return the largest distance of a fitted period from all the fitted rows, less what chance explains."""
    return rounded(max([0.0, *(each.size - each.by_chance - EXTREME_Z * each.error for each in periods)]))


def inverse_size(*counts: float) -> float:
    """Return the sum of 1/n over sample sizes. The variance of a difference between the samples is in proportion."""
    return sum(1 / max(count, 1) for count in counts)


def change_point(values: Floats, candidates: Indices) -> int:
    """Return the candidate position at which the mean of the values changes most clearly, by the CUSUM statistic."""
    excess = np.cumsum(values - values.mean())[candidates - 1]
    return int(candidates[(np.abs(excess) / np.sqrt(candidates * (len(values) - candidates))).argmax()])


def shown_shares(counts: Indices) -> Floats:
    """Return each count's share of the total, or 0 for a count so small that it could reveal single rows."""
    return np.where(counts >= FEWEST_ROWS, counts / max(counts.sum(), 1), 0).round(4)


def shown_share(flags: Flags) -> float:
    return float(shown_shares(np.bincount(flags, minlength=2))[1])


def present(numbers: Floats) -> Floats:
    """Return the numbers that are not NaN, clipped so that their squares don't overflow."""
    return np.clip(numbers[~np.isnan(numbers)], -LARGEST_FITTED, LARGEST_FITTED)


def rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


def _between_shares(usual: float, share: float, inverse: float) -> Distance:
    pooled = min(max((usual + share) / 2, 0), 1)
    return Distance(abs(share - usual), math.sqrt(pooled * (1 - pooled) * inverse))


@dataclass(frozen=True)
class LogMagnitude:
    """The mean and standard deviation of log |x|, and the share of values that aren't 0. A new unit moves the mean."""

    log_mean: float
    log_spread: float
    share: float
    period_variation: float = 0.0

    @classmethod
    def of(cls, numbers: Floats) -> Self | None:
        logs = np.log(np.abs(numbers[np.abs(numbers) > 0]))
        if len(logs) < FEWEST_ROWS:
            return None
        return cls(round(float(logs.mean()), 4), rounded(logs.std()), rounded(len(logs) / len(numbers)))

    def distance(self, other: "LogMagnitude", own_rows: float, other_rows: float) -> Distance:
        own = self.log_spread**2 * inverse_size(self.share * own_rows)
        variance = own + other.log_spread**2 * inverse_size(other.share * other_rows)
        return Distance(abs(other.log_mean - self.log_mean), math.sqrt(variance))


@dataclass(frozen=True)
class NumberDistribution:
    """A histogram of the values that are not missing. A band holds either no rows or at least ten.

    The edges lie halfway between multiples of `step`, so that no edge reveals a row's value.
    """

    edges: tuple[float, ...]
    shares: tuple[float, ...]
    step: float
    is_whole: bool
    period_variation: float
    size: LogMagnitude | None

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
        size = LogMagnitude.of(ordered)
        bands = cls(edges, tuple(shares.tolist()), step, bool((ordered == ordered.round()).all()), 0.0, size)
        parts = [part for period in periods if len(part := present(numbers[period])) >= FEWEST_ROWS]
        if size is not None:
            distances = (size.distance(own, math.inf, len(part)) for part in parts if (own := LogMagnitude.of(part)))
            size = replace(size, period_variation=largest_variation(distances))
        distances = (bands.distance(part, inverse_size(len(part))) for part in parts)
        return replace(bands, period_variation=largest_variation(distances), size=size)

    def counts(self, numbers: Floats) -> Indices:
        return np.bincount(np.searchsorted(self.edges, numbers), minlength=len(self.shares))

    def distance(self, numbers: Floats, inverse: float) -> Distance:
        """Return the Kolmogorov-Smirnov distance at the edges. `inverse` is the `inverse_size` of the samples."""
        crossed = np.cumsum(self.counts(numbers) / len(numbers) - self.shares)[:-1]
        # The numbers are near the standard deviation and mean of the Kolmogorov distribution, allowing for its tail.
        return Distance(float(np.abs(crossed).max(initial=0)), 0.33 * math.sqrt(inverse), 0.8 * math.sqrt(inverse))


@dataclass(frozen=True)
class LevelDistribution:
    """The share of each of the model's levels among the rows with a known level, or 0 for under ten rows."""

    shares: tuple[float, ...]
    period_variation: float

    @classmethod
    def of(cls, slots: Indices, levels: int, periods: Sequence[Indices]) -> Self:
        mix = cls(tuple(shown_shares(np.bincount(slots, minlength=levels)[:levels]).tolist()), 0.0)
        parts = [counts for period in periods if (counts := mix.counts(slots[period])).sum() >= FEWEST_ROWS]
        return replace(
            mix, period_variation=largest_variation(mix.distance(each, inverse_size(each.sum())) for each in parts)
        )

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
