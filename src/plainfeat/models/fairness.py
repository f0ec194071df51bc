"""Statistical tests of fairness: is a group of rows predicted with bias, and is a feature a proxy for a column?"""

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.thresholds import SMALL_SHARE

# The family-wise error rate: the probability of at least one false report of a biased group or a proxy feature.
FALSE_ALARMS = 0.01
# A group is t-tested for bias only if it has this many rows. With fewer, its mean residual may be far from normal.
_FEWEST_TESTED = 30
# A feature counts as a proxy for a column, such as gender, only if their correlation is at least this strong.
LEAST_ASSOCIATION = 0.3


def bias_p_values(
    codes: Indices, outcomes: Floats, expected: Floats, weights: Floats, groups: Indices, *, are_chances: bool
) -> Floats:
    """Test each segment (a subset of the rows) for biased predictions, and return the p-values.

    Bias is the mean residual. The test compares the segment's bias with the bias of all other rows. The p-value is 1 if
    the segment is no more biased than the other rows, or if the segment's bias is small relative to the outcome's
    standard deviation.

    `codes` gives each row's segment. `groups` marks clusters of rows whose errors may be correlated.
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

        # The cluster-robust variance of the difference in mean residuals. First, assume that every cluster is outside
        # the tested subset of rows. Then correct for the clusters that have rows inside it.
        clustered = (
            in_groups @ in_groups - 2 * rest * (in_groups @ group_masses) + rest**2 * (group_masses @ group_masses)
        )
        whole = (in_groups[group] - rest[segment] * group_masses[group]) / other_masses[segment]
        outside = whole - (in_cells - rest[segment] * cell_masses) / other_masses[segment]
        inside = (in_cells - own[segment] * cell_masses) / masses[segment]
        clustered = clustered / other_masses**2 + np.bincount(segment, (inside - outside) ** 2 - whole**2)

        # If a group has no positive outcomes, its residuals are nearly equal, so the clustered variance comes out too
        # small. The variance that independent rows would have is therefore used as a lower limit.
        noise = predicted * (1 - predicted) if are_chances else np.average(residuals**2, weights=weights)
        squares = np.bincount(codes, weights**2 * noise)
        independent = np.maximum(squares / masses**2 + (squares.sum() - squares) / other_masses**2, 1e-300)
        variance = np.maximum(clustered * counts / np.maximum(counts - 1, 1), independent)
        # Satterthwaite's degrees of freedom. The variance has two parts: the variance for independent rows, and an
        # extra part from clustering. Only the extra part is estimated from the few clusters, and so is uncertain. The
        # smaller the extra part, the more degrees of freedom there are.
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
