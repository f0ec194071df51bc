"""Statistical tests for a segment with biased predictions, and for a feature that is a proxy for a column."""

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.thresholds import SMALL_SHARE

# The family-wise error rate: the probability that any segment or proxy is named for a sound model.
FALSE_ALARMS = 0.01
# The mean of fewer residuals is too far from normally distributed for a t-test.
_FEWEST_TESTED = 30
# A correlation from this size on makes a feature a proxy.
LEAST_ASSOCIATION = 0.3


def bias_p_values(
    codes: Indices, outcomes: Floats, expected: Floats, weights: Floats, groups: Indices, *, are_chances: bool
) -> Floats:
    """Return for each segment the p-value of the difference between its mean residual and that of the other rows.

    The p-value is 1 unless the segment's bias is larger than theirs, and large beside the outcome's spread.
    `groups` are clusters of rows whose errors may be correlated. With several classes, each class is tested.
    """
    from scipy.special import stdtr

    masses = np.bincount(codes, weights)
    other_masses, best = np.maximum(masses.sum() - masses, 1e-12), np.ones(len(masses))
    pairs, cells = np.unique(codes * (groups.max() + 1) + groups, return_inverse=True)
    segment, group = np.divmod(pairs, groups.max() + 1)
    counts, cell_masses, group_masses = np.bincount(segment), np.bincount(cells, weights), np.bincount(groups, weights)
    for outcome, predicted in zip(outcomes.T, expected.T, strict=True):
        residuals = outcome - predicted
        totals, in_cells, in_groups = (np.bincount(each, weights * residuals) for each in (codes, cells, groups))
        own, rest = totals / masses, (totals.sum() - totals) / other_masses

        # The cluster-robust variance of the gap is the sum of the squares of what each group adds to it. First each
        # group counts as outside the segment, and then those that have rows inside are corrected.
        clustered = (
            in_groups @ in_groups - 2 * rest * (in_groups @ group_masses) + rest**2 * (group_masses @ group_masses)
        )
        whole = (in_groups[group] - rest[segment] * group_masses[group]) / other_masses[segment]
        outside = whole - (in_cells - rest[segment] * cell_masses) / other_masses[segment]
        inside = (in_cells - own[segment] * cell_masses) / masses[segment]
        clustered = clustered / other_masses**2 + np.bincount(segment, (inside - outside) ** 2 - whole**2)

        # A segment in which nothing happened has residuals that hardly vary, which is no sign of certainty.
        noise = predicted * (1 - predicted) if are_chances else np.average(residuals**2, weights=weights)
        squares = np.bincount(codes, weights**2 * noise)
        independent = np.maximum(squares / masses**2 + (squares.sum() - squares) / other_masses**2, 1e-300)
        variance = np.maximum(clustered * counts / np.maximum(counts - 1, 1), independent)
        # Satterthwaite's degrees of freedom: only what the groups add to the variance rests on their small number.
        freedom = np.maximum(counts - 1, 1) / np.maximum(1 - independent / variance, 0.01) ** 2
        p_values = 2 * stdtr(freedom, -np.abs(own - rest) / np.sqrt(variance))
        matters = (np.abs(own) > np.abs(rest)) & (
            np.minimum(np.abs(own), np.abs(own - rest)) > SMALL_SHARE * outcome.std()
        )
        is_tested = matters & (np.bincount(codes) >= _FEWEST_TESTED) & (counts > 1)
        best = np.minimum(best, np.where(is_tested, p_values * outcomes.shape[1], 1))
    return best


def association(first: Indices, second: Indices, weights: Floats, independent_rows: float) -> tuple[float, float]:
    """Return the maximal correlation of two categorical variables, corrected for bias, and a chi-squared p-value.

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
