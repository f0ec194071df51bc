"""Gradient-boosted trees on binned columns. They measure how useful features are, and are never saved."""

from dataclasses import dataclass

import numpy as np

from plainfeat.kernels.trees import BINS, Codes, descend, find_splits
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.models.scales import Scale
from plainfeat.thresholds import FEWEST_CASES

# These are near the usual defaults for gradient boosting. The learning rate is higher, so that fewer trees are needed.
_DEPTH, _LEARNING_RATE, _MOST_TREES = 5, 0.15, 250
# Early stopping: boosting ends after this many trees in a row have not lowered the validation loss.
_PATIENCE = 10
# To save time, each tree uses a random `_COLUMN_SHARE` of the columns, but at least `_FEWEST_COLUMNS` of them.
_COLUMN_SHARE, _FEWEST_COLUMNS = 0.3, 8
# Leaf values are clipped to this size. With a log or logit link, a Hessian near 0 would give a huge Newton step.
_LARGEST_STEP = 4.0


@dataclass(frozen=True)
class Boosted:
    """The result of boosting, at the number of trees that had the lowest validation loss.

    - `scores`: every row's raw prediction, before the inverse link function is applied.
    - `loss`: the mean loss on the validation rows.
    - `importance`: for each column, roughly how much its splits lowered the validation loss. It is near 0, or negative,
      for a column that is only noise.
    """

    scores: Floats
    loss: float
    importance: Floats


def boost(codes: Codes, outcomes: Floats, weights: Floats, trained: int, scale: Scale, seed: int) -> Boosted:
    """Fit boosted trees on the first `trained` rows, and use the remaining labelled rows for early stopping.

    `codes` holds bin numbers, with the shape (columns, rows). It may have more rows than `outcomes`. Those extra rows
    are unlabelled, and only get predictions.
    """
    random, (width, height), labelled = np.random.default_rng(seed), codes.shape, len(outcomes)
    validation, leaf_rows = slice(trained, labelled), float(np.clip(trained // 100, FEWEST_ROWS, FEWEST_CASES))
    scores = np.tile(scale.score_of(np.average(outcomes[:trained], axis=0, weights=weights[:trained])), (height, 1))
    importance, loss_slopes, sums = np.zeros(width), np.zeros(height), np.empty((2 ** (_DEPTH - 1), BINS, 3))
    best, waited = Boosted(scores.copy(), _loss(scale, outcomes, scores, weights, validation), importance.copy()), 0
    for _ in range(_MOST_TREES // max(outcomes.shape[1] // 2, 1) if width else 0):
        expected = scale.expected(scores[:labelled])
        all_gradients = np.ascontiguousarray((outcomes - expected).T) * weights
        all_hessians = np.ascontiguousarray(scale.curvature(expected[:trained]).T) * weights[:trained]
        for output, (gradients, hessians) in enumerate(zip(all_gradients, all_hessians, strict=True)):
            columns = random.permutation(width)[: max(int(_COLUMN_SHARE * width), _FEWEST_COLUMNS)]
            nodes, steps = np.zeros(height, np.uint8), np.zeros(height)
            loss_slopes[validation] = 2 * _LEARNING_RATE * gradients[validation] / weights[validation].sum()
            for level in range(_DEPTH):
                splits = np.zeros((2**level, 6))
                find_splits(codes, columns, nodes, gradients[:trained], hessians, leaf_rows, splits, sums)
                descend(codes, splits, loss_slopes, nodes, steps, importance)
            steps = steps if scale is Scale.ADDS else steps.clip(-_LARGEST_STEP, _LARGEST_STEP)
            scores[:, output] += _LEARNING_RATE * steps
        if (loss := _loss(scale, outcomes, scores, weights, validation)) < best.loss:
            best, waited = Boosted(scores.copy(), loss, importance.copy()), 0
        elif (waited := waited + 1) == _PATIENCE:
            break
    return best


def _loss(scale: Scale, outcomes: Floats, scores: Floats, weights: Floats, rows: slice) -> float:
    return float(weights[rows] @ scale.loss(outcomes[rows], scores[rows]) / weights[rows].sum())
