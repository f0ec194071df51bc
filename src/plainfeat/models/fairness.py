"""Two tests that allow for how many were made: a segment with biased predictions, and a proxy for a column."""

import numpy as np

from plainfeat.models.bases import Floats, Indices

# The chance that a sound model has anything named, however many things are tested.
FALSE_ALARMS = 0.01
# A bias matters from this many standard deviations of the outcome.
_LEAST_BIAS = 0.05
# An average of fewer residuals is too far from normal to be tested.
_FEWEST_TESTED = 30
# A correlation from this size on makes a feature a proxy.
LEAST_ASSOCIATION = 0.3


def bias_p_values(
    codes: Indices, outcomes: Floats, expected: Floats, weights: Floats, groups: Indices, *, are_chances: bool
) -> Floats:
    """For each segment, the p-value of its average residual: 1 unless it differs both from 0 and from the other rows'.

    The rows of one of `groups` may err together. With several classes, each is tested.
    """
    from scipy.special import stdtr

    masses, outputs = np.bincount(codes, weights), outcomes.shape[1]
    pairs, cells = np.unique(codes * (groups.max() + 1) + groups, return_inverse=True)
    owners = pairs // (groups.max() + 1)
    counts, best = np.bincount(owners), np.ones(len(masses))
    for outcome, predicted in zip(outcomes.T, expected.T, strict=True):
        residuals = outcome - predicted
        totals = np.bincount(codes, weights * residuals)
        own = totals / masses
        rest = (totals.sum() - totals) / np.maximum(masses.sum() - masses, 1e-12)
        clustered = np.bincount(owners, np.bincount(cells, weights * (residuals - own[codes])) ** 2)
        # A segment in which nothing happened has residuals that hardly vary, which is no sign of certainty.
        noise = predicted * (1 - predicted) if are_chances else np.average(residuals**2, weights=weights)
        independent = np.bincount(codes, weights**2 * noise)
        variance = np.maximum(clustered * counts / np.maximum(counts - 1, 1), np.maximum(independent, 1e-300))
        # Satterthwaite's degrees of freedom: only what the groups add to the variance rests on their small number.
        freedom = np.maximum(counts - 1, 1) / np.maximum(1 - independent / variance, 0.01) ** 2
        gap = np.where(own * (own - rest) > 0, np.minimum(np.abs(own), np.abs(own - rest)), 0)
        p_values = 2 * stdtr(freedom, -gap * masses / np.sqrt(variance))
        is_tested = (gap > _LEAST_BIAS * outcome.std()) & (np.bincount(codes) >= _FEWEST_TESTED) & (counts > 1)
        best = np.minimum(best, np.where(is_tested, p_values * outputs, 1))
    return best


def association(first: Indices, second: Indices, weights: Floats, independent_rows: float) -> tuple[float, float]:
    """The maximal correlation of two sets of segments, less what chance adds to it, and its p-value.

    >>> halves = np.arange(400) % 2
    >>> [round(association(halves, other, np.ones(400), 400)[0], 2) for other in (1 - halves, np.arange(400) // 200)]
    [1.0, 0.0]
    """
    from scipy.special import chdtrc

    shares = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(shares, (first, second), weights / weights.sum())
    if not (freedom := (shares.shape[0] - 1) * (shares.shape[1] - 1)):
        return 0.0, 1.0
    unrelated = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    squares = np.linalg.svd((shares - unrelated) / np.sqrt(unrelated), compute_uv=False) ** 2
    by_chance = (np.sqrt(np.array(shares.shape) - 1).sum()) ** 2 / independent_rows
    strength = np.sqrt(max(squares[0] - by_chance * (1 - squares[0]), 0))
    return float(strength), float(chdtrc(freedom, independent_rows * squares.sum()))
