"""Significance tests for candidates. They allow for multiple comparisons, and for correlated errors within clusters."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtri

from plainfeat.kernels.histograms import CODES
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Gain, Submodel
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.folds import Folds

_FOLDS = 8


def z_threshold(kept: int, comparisons: int) -> float:
    """Return the z-score that a candidate needs, with Bonferroni's correction for the number of `comparisons`.

    The threshold falls as the number of features already in the model (`kept`) rises.
    """
    false_alarm = SETTINGS.false_alarm * (1 + kept) ** 2
    return float(-ndtri(min(false_alarm / comparisons, SETTINGS.most_chance) / 2))


def has_unseen_labels(member: Binned, folds: Folds) -> bool:
    """Return whether later rows often have categories that earlier rows lack, such as new course ids each year."""
    if not (member.levels and folds.is_forward):
        return False
    is_new = [~np.isin(member.codes[validation], member.codes[training]) for training, validation in folds]
    return bool(np.concatenate(is_new).mean() > SETTINGS.most_new_labels)


def cross_validated_z(model: Submodel, gain: Gain, changes: Floats, clusters: Indices) -> float:
    """Return a cross-validated z-score for whether the candidate improves the model.

    It is the z-score of the slope in a regression of the model's residuals on the candidate's out-of-fold effect. All
    rows of a cluster go into the same fold, so a feature that only identifies a few large clusters gets a low z-score.
    The standard error comes from a jackknife over the clusters, so a few rows or clusters cannot produce a high z-score
    by themselves.
    """
    member, expansion = gain.member, model.expansion
    columns, cells = member.columns_by_code(gain.shape), clusters % _FOLDS * CODES + member.codes
    used = np.flatnonzero(member.counts)
    products, squares = np.zeros((2, len(clusters)))
    for weights, gradients, change in zip(expansion.weights, model.gradients, changes, strict=True):
        masses, residuals = (
            np.bincount(cells, values, _FOLDS * CODES).reshape(_FOLDS, CODES)[:, used]
            for values in (weights, gradients - weights * change)
        )
        grams = (columns[used].T * (masses.sum(axis=0) - masses)[:, None]) @ columns[used]
        grams += expansion.solution.ridge * np.eye(columns.shape[1])
        shifts = np.linalg.solve(grams, (residuals @ columns[used])[..., None])[..., 0]
        out_of_fold = change - (shifts @ columns.T).ravel()[cells]
        products += gradients * out_of_fold
        squares += weights * out_of_fold**2
    products, squares = (np.bincount(clusters, each).astype(np.float64) for each in (products, squares))
    slopes = (products.sum() - products) / np.maximum(squares.sum() - squares, 1e-300)
    error = max(np.linalg.norm(slopes - slopes.mean()), 1e-150)
    if member.candidate.is_target_encoding and not expansion.objective.folds.is_forward:
        # Two rows of the same category are each encoded with the other row's label. A chance agreement between their
        # labels is therefore counted twice, which doubles the variance.
        error *= np.sqrt(2)
    return float(products.sum() / max(squares.sum(), 1e-300) / error)


def difference_error(model: Submodel, first: Floats, second: Floats, clusterings: Sequence[Indices]) -> float:
    """Return the standard error of the difference between two candidates' gains (their reductions of the loss).

    `first` and `second` hold the change that each candidate would make to every row's linear predictor.
    """
    by_row = ((first - second) * (2 * model.gradients - model.expansion.weights * (first + second))).sum(axis=0)
    return float(max(np.linalg.norm(np.bincount(clusters, by_row - by_row.mean())) for clusters in clusterings))


def global_p_value(model: Submodel, members: Sequence[Binned]) -> float:
    """Return the p-value of Goeman's global test that none of these candidates has an effect.

    The test detects many effects that are each too weak to be significant alone.
    """
    blocks = []
    for member in members:
        columns = member.columns_by_code(Shape.LEVELS if member.levels else Shape.BENT)
        blocks.append((columns / np.sqrt(member.counts @ (columns**2).sum(axis=1) + 1e-300))[member.codes])
    columns = np.hstack(blocks)
    scores = np.hstack([model.residualised(columns, k) * errors[:, None] for k, errors in enumerate(model.gradients)])
    p_values = []
    for clusters in model.expansion.objective.clusterings:
        totals = np.column_stack([np.bincount(clusters, each) for each in scores.T])
        covariance, own = totals.T @ totals, (totals**2).sum(axis=1)
        # The test statistic is a sum of products between different clusters' totals. Its distribution is approximated
        # by a scaled chi-squared distribution (Satterthwaite's approximation).
        mean, variance = own.sum(), 2 * ((covariance**2).sum() - (own**2).sum())
        freedom = 2 * np.trace(covariance) ** 2 / max(variance, 1e-300)
        p_values.append(chdtrc(freedom, freedom * (totals.sum(axis=0) ** 2).sum() / max(mean, 1e-300)))
    return float(max(p_values))
