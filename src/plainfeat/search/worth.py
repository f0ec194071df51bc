"""What a gain is worth after its charges, and whether that is more than luck."""

import math

import numpy as np

from plainfeat.models.bases import Floats
from plainfeat.models.shapes import Shape
from plainfeat.search.binning import Binned
from plainfeat.search.gains import Expansion, Gain, Submodel

# Each unit of reading cost takes this share off a gain, so the plainer of two near-equals wins.
READING_DISCOUNT = 0.04
# A curve must beat a line by this share of its gain, and by this many units of noise.
_SHAPE_CHARGES = {
    Shape.CAPPED: (0.005, 2.0),
    Shape.BENT: (0.005, 2.0),
    Shape.SMOOTH: (0.01, 3.0),
    Shape.CURVED: (0.012, 4.0),
    Shape.FREE: (0.012, 4.0),
}
# The weight of the folds' verdict against that of the fit on all rows, which is less noisy but blind to drift, and
# the standard errors between folds that are taken off it. By whether the folds run forward in time.
_FOLD_WEIGHT, _INSTABILITY = {False: 0.25, True: 0.5}, {False: 0.25, True: 0.7}
# The best of n useless candidates gains about 2 ln(n) units of noise. A gain has been charged for part of that already.
_LUCK = 1.15
# More units of noise that the first feature must clear, since there may be nothing to find at all.
_FIRST_DOUBT = 7.5
# A feature is minor if it adds less than this share of what the model explains, and of what it doesn't.
_MINOR_SHARE, _MINOR_LEFT = 0.03, 0.01
# It must clear more units of noise, since little is lost if a real one is missed.
_MINOR_DOUBT = 3.0
# An entity's luck partly carries over to its later rows, so the noise is taken between that of rows and of clusters.
_CLUSTER_POWER = 0.5
# A gain that a few rows hold must be this share of the error, and on the other rows this many times beyond luck.
_MAJOR_SHARE, _PLAINLY = 0.02, 3.0
# However large its noise, a finalist that is beyond luck is charged for at most this many times the usual.
_MOST_NOISE_CHARGED = 4


def best_shapes(model: Submodel, members: list[Binned]) -> list[Gain]:
    """Each candidate in its best shape, the most promising first."""
    best: dict[Binned, Gain] = {}
    for gain in by_worth(model, model.gains(members)):
        best.setdefault(gain.member, gain)
    return list(best.values())


def by_worth(model: Submodel, gains: list[Gain]) -> list[Gain]:
    return [gains[index] for index in np.argsort(-worths(model, gains), kind="stable")]


def worths(model: Submodel, gains: list[Gain]) -> Floats:
    """Each gain after the charges for instability, reading cost and bends."""
    if not gains:
        return np.zeros(0)
    shares, judged = model.expansion.trial.judged_shares, np.array([gain.judged for gain in gains])
    is_forward = model.expansion.trial.folds.is_forward
    on_folds = judged.sum(axis=1) / shares.sum()
    scatter = (judged - on_folds[:, None] * shares) / shares.sum()
    on_folds -= _INSTABILITY[is_forward] * np.sqrt((scatter**2).sum(axis=1) * len(shares) / (len(shares) - 1))
    on_all = np.array([gain.trained[-1] for gain in gains])
    worth = _FOLD_WEIGHT[is_forward] * on_folds + (1 - _FOLD_WEIGHT[is_forward]) * on_all
    share, units = np.array([_SHAPE_CHARGES.get(gain.shape, (0.0, 0.0)) for gain in gains]).T
    costs = np.array([gain.member.cost for gain in gains])
    # Near a perfect fit, a sliver of the gain is most of the error that is left, so the charges go by that.
    at_stake = np.minimum(np.abs(worth), np.maximum(model.loss - on_all, 0))
    return np.asarray(worth - at_stake * (share + READING_DISCOUNT * costs) - units * model.expansion.noise)


def is_minor(expansion: Expansion, gain: float) -> bool:
    return gain < min(_MINOR_SHARE * (expansion.trial.baseline_loss - expansion.loss), _MINOR_LEFT * expansion.loss)


def beyond_luck(model: Submodel, gain: Gain, worth: float, rivals: int, kept: int) -> float:
    """By how much a gain beats the best that so many useless candidates would have by chance; 0 if it doesn't."""
    expansion = model.expansion
    # Each feature that has proved real makes it likelier that the next best is too.
    luck = _LUCK * math.log(1 + rivals / (1 + kept)) + _FIRST_DOUBT / (1 + kept) ** 2
    luck += _MINOR_DOUBT * is_minor(expansion, worth)
    changes = model.changes(gain)
    noise = _scatter(model, model.pulls * changes) / max(float((expansion.weights * changes**2).sum()), 1e-300)
    margin = worth - luck * min(noise, _MOST_NOISE_CHARGED * expansion.noise)
    if worth > luck * noise:
        return margin
    is_major = worth > _MAJOR_SHARE * model.loss and (gain.judged > 0).mean() > 0.5
    if not (expansion.trial.scale.has_free_dispersion and is_major):
        return 0.0
    # Where a few rows hold most of the variance, no gain is sure. It is real if it plainly holds for the rest too.
    evidence = _without_tails(model.pulls) * _without_tails(changes)
    return max(margin, 0.0) if evidence.sum() > math.sqrt(_PLAINLY * luck * _scatter(model, evidence)) else 0.0


def _scatter(model: Submodel, evidence: Floats) -> float:
    """The variance of the evidence's total. Rows that share their errors make luck go further."""
    by_row = evidence.sum(axis=0)
    sums = [by_row, *(np.bincount(clusters, by_row) for clusters in model.expansion.trial.clusterings)]
    variances = [float(((total - total.mean()) ** 2).sum()) for total in sums]
    return float(variances[0] ** (1 - _CLUSTER_POWER) * max(variances) ** _CLUSTER_POWER)


def _without_tails(values: Floats) -> Floats:
    clipped = np.clip(values, *np.quantile(values[:, :: 1 + values.shape[1] // 4_000], [0.02, 0.98]))
    return np.asarray(clipped - clipped.mean())
