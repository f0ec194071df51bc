"""Summarises the training data's distributions, and tests whether new rows differ significantly from them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, LARGEST_FITTED, Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, SMALL_SHARE, SURE_Z

# To measure how much the data normally varies over time, the training rows are split into at most `MOST_PERIODS` time
# periods, such as the months of two years. At least `FEWEST_PERIODS` are needed to see a trend.
MOST_PERIODS, FEWEST_PERIODS = 24, 4
# Among 24 time periods, chance alone typically puts the most extreme one this many standard errors from the mean.
EXTREME_Z = 2.0
# New data counts as drift only if it differs by more than this factor times the largest variation seen in training.
_ALLOWANCE = 1.25

# The quantiles at which a histogram's bins are cut: the deciles, plus one extra cut in each tail.
_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class Distance(NamedTuple):
    """A statistical distance between two samples.

    `size` is the distance, and `error` is its standard error. `by_chance` is the distance to expect if both samples
    come from the same distribution.
    """

    size: float
    error: float
    by_chance: float = 0.0

    def is_significant(self, least: float, variation: float) -> bool:
        """Return whether the distance exceeds `least`, and also exceeds what normal variation could explain.

        Normal variation is sampling noise plus `variation`, which is how much the training data varied over time.
        """
        return self.size > max(least, _ALLOWANCE * variation + self.by_chance + SURE_Z * self.error)


@dataclass(frozen=True)
class UsualShare:
    """The share of the training rows that met some condition, such as having a missing value.

    For privacy, `share` is 0 if fewer than ten rows met the condition. `period_variation` measures how much the share
    varied between time periods of the training data.
    """

    share: float
    period_variation: float

    @classmethod
    def of(cls, flags: Flags, periods: Iterable[Indices]) -> Self:
        share = shown_share(flags)
        distances = (_between_shares(share, float(flags[rows].mean()), inverse_size(len(rows))) for rows in periods)
        return cls(share, largest_variation(distances) if share else 0.0)

    def distance(self, share: float, fitted_rows: float, rows: float) -> Distance:
        # For privacy, a share is saved as 0 if fewer than ten rows had the condition. So 0 may mean up to ten rows.
        hidden = 0 if self.share else FEWEST_ROWS / max(fitted_rows, FEWEST_CASES)
        return _between_shares(self.share, share, inverse_size(fitted_rows, rows))._replace(by_chance=hidden)


def largest_variation(periods: Iterable[Distance]) -> float:
    """Return the largest distance between one time period and the whole training data, minus sampling noise."""
    return rounded(max([0.0, *(each.size - each.by_chance - EXTREME_Z * each.error for each in periods)]))


def inverse_size(*counts: float) -> float:
    """Return the sum of 1/n over the sample sizes. The variance of a difference in means is proportional to it."""
    return sum(1 / max(count, 1) for count in counts)


def change_point(values: Floats, candidates: Indices) -> int:
    """Return the index, among `candidates`, at which the mean of `values` changes most clearly (by CUSUM)."""
    excess = np.cumsum(values - values.mean())[candidates - 1]
    return int(candidates[(np.abs(excess) / np.sqrt(candidates * (len(values) - candidates))).argmax()])


def shown_shares(counts: Indices) -> Floats:
    """Return each count's share of the total. For privacy, a count below `FEWEST_ROWS` gives a share of 0."""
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
    """The typical magnitude of a column's values, used to detect a change of unit (such as dollars to cents).

    `log_mean` and `log_spread` are the mean and standard deviation of log |x|. They use only the non-zero values, and
    `share` is the share of such values.
    """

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
    """A histogram of the non-missing values of a numeric feature in the training data.

    It is built so that it reveals no single row. Each bin holds either no rows or at least ten. Each bin edge lies
    halfway between two multiples of `step`, instead of at an actual value.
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
        """Build a histogram, or return None if there are too few values.

        `periods` holds the row indices of each time period.
        """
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
        """Return the Kolmogorov-Smirnov distance between `numbers` and this histogram, measured at the bin edges.

        `inverse` is 1/n1 + 1/n2, where n1 and n2 are the sizes of the two samples.
        """
        crossed = np.cumsum(self.counts(numbers) / len(numbers) - self.shares)[:-1]
        # By chance alone, this distance has a standard deviation of about 0.33 and a mean of about 0.8, in units of
        # sqrt(`inverse`). These are the Kolmogorov distribution's values, adjusted for its long tail.
        return Distance(float(np.abs(crossed).max(initial=0)), 0.33 * math.sqrt(inverse), 0.8 * math.sqrt(inverse))


@dataclass(frozen=True)
class LevelDistribution:
    """The share of each category of a feature in the training data.

    Rows with a missing value or a category that the model does not know are not counted. For privacy, a category with
    fewer than ten rows has a share of 0.
    """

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
        """Return the total variation distance between the new category `counts` and the training shares.

        That is the share of rows that would have to change category to make the two distributions equal.
        """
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
    # A very common value, such as 0, gets its own bin, so that a shift in either direction can be detected.
    is_common = np.searchsorted(marks, cuts, "right") - np.searchsorted(marks, cuts) >= SMALL_SHARE * len(marks)
    edges: list[float] = []
    passed = 0
    for edge in sorted({rounded(mark * step, 15) for mark in (*(cuts + 0.5), *(cuts[is_common] - 0.5))}):
        below = int(np.searchsorted(ordered, edge, "right"))
        if all(count == 0 or count >= FEWEST_ROWS for count in (below - passed, len(ordered) - below)):
            edges.append(edge)
            passed = below
    return tuple(edges)
