"""Tests whether new rows differ from the fitted rows by more than sampling error and the variation between periods."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, LARGEST_FITTED, Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, SURE_Z

# The fitted rows are cut into at most this many periods: months, over two years. Fewer than the other show no trend.
MOST_PERIODS, FEWEST_PERIODS = 24, 4
# The most extreme of that many periods is about this many standard errors from the mean through chance alone.
EXTREME_Z = 2.0
# A new period may differ this many times as much as any fitted period did.
_ALLOWANCE = 1.25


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
    wobble: float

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
