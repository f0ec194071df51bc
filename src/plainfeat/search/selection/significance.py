"""How strong a candidate's evidence must be, given how many useless ones could have looked as good."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtrc, ndtri

from plainfeat.models.fit.shapes import Shape
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.gains import Submodel
from plainfeat.search.settings import SETTINGS


def z_bar(kept: int, rivals: int) -> float:
    """The standard errors that one of so many rivals must reach, beside so many kept features (Bonferroni's bound)."""
    false_alarm = SETTINGS.false_alarm * (1 + kept) ** 2
    return float(-ndtri(min(false_alarm / rivals, SETTINGS.most_chance) / 2))


def global_p_value(model: Submodel, members: Sequence[Binned]) -> float:
    """The chance of so much evidence in all these candidates together, if none has any effect (Goeman's global test).

    It finds many effects that are each too weak to show. Rows of one cluster may share their errors.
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
        # Satterthwaite's approximation, for the sum of the products of different clusters' scores.
        mean, variance = own.sum(), 2 * ((covariance**2).sum() - (own**2).sum())
        freedom = 2 * np.trace(covariance) ** 2 / max(variance, 1e-300)
        p_values.append(chdtrc(freedom, freedom * (totals.sum(axis=0) ** 2).sum() / max(mean, 1e-300)))
    return float(max(p_values))
