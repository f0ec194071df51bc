"""Statistics and significance tests that are shared by the data checks in `plainfeat.inference`."""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.models.bases import Floats, Indices, as_numbers
from plainfeat.thresholds import SAMPLE_ROWS

DAY_MICROSECONDS = DAY_SECONDS * 1e6


def sample_of(height: int, size: int = SAMPLE_ROWS) -> np.ndarray:
    """Return the sorted positions of a random sample of rows. The sample is the same in every run."""
    if height <= size:
        return np.arange(height)
    return np.sort(np.random.default_rng(0).choice(height, size, replace=False))


def ranks(numbers: Floats) -> Floats:
    """Return the ranks within each column. Ties share their average rank, and NaN ranks last."""
    return np.apply_along_axis(lambda column: as_numbers(pl.Series(column).rank()), 0, numbers)


def correlation(first: Floats, second: Floats) -> float:
    """Return Pearson's correlation, or 0 if either array is constant or has fewer than three values."""
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    # Scaling keeps the squares of very large or very small numbers within the range of a float.
    first, second = first / np.abs(first).max(), second / np.abs(second).max()
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))


def rank_correlation(first: pl.Series | Floats, second: pl.Series | Floats) -> float:
    """Return Spearman's correlation over the rows that have both values, or 0 if it is undefined."""
    pairs = np.column_stack([as_numbers(pl.Series(values).to_physical()) for values in (first, second)])
    return correlation(*map(ranks, pairs[~np.isnan(pairs).any(axis=1)].T))


def are_correlated(first: Floats, second: Floats, z_score: float) -> bool:
    """Return whether the correlation of two arrays is more than `z_score` standard errors from 0."""
    return bool(abs(correlation(first, second)) * np.sqrt(len(first)) > z_score)


def is_clearly_lower(seen: float, expected: float, error: float, ratio: float, z_score: float) -> bool:
    """Return whether `seen` is below `ratio * expected`, and is over `z_score` standard errors below `expected`."""
    return bool(seen < ratio * expected and expected - seen > z_score * error)


def values_repeat(distinct: int, rows: int) -> bool:
    """Return whether a column has at least two rows per distinct value, on average."""
    return 2 * distinct <= rows


def group_means(groups: Indices, values: Floats) -> Floats:
    """Return the mean of each column of `values` in each group. The groups are numbered from 0 without gaps."""
    return np.apply_along_axis(lambda column: np.bincount(groups, column) / np.bincount(groups), 0, values)


def unexplained_share(groups: Indices, values: Floats) -> float:
    """Return the share of the variance of `values` that lies within groups: 1 - R² of the group means."""
    residuals, total = values - group_means(groups, values)[groups], ((values - values.mean(axis=0)) ** 2).sum()
    return float((residuals**2).sum() / total) if total else 1.0


def group_difference_p_value(groups: Indices, value_ranks: Floats) -> float:
    """Return the p-value of the Kruskal-Wallis test, whose null hypothesis is that all groups are alike."""
    return float(chdtrc(groups.max(), len(groups) * (1 - unexplained_share(groups, value_ranks))))
