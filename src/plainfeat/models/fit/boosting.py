"""Gradient-boosted trees on binned columns. They measure how useful features are, and are never saved."""

from dataclasses import dataclass

import numpy as np

from plainfeat.kernels.trees import BINS, Codes, descend, find_splits
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.models.scales import Scale
from plainfeat.thresholds import FEWEST_CASES

# These are near the usual defaults of gradient boosting, with a higher learning rate so that fewer trees are needed.
_DEPTH, _LEARNING_RATE, _MOST_TREES = 5, 0.15, 250
# Early stopping: boosting ends after this many trees in a row have not lowered the validation loss.
_PATIENCE = 10
# Each tree sees a random share of the columns, which saves time, but at least this many of them.
_COLUMN_SHARE, _FEWEST_COLUMNS = 0.3, 8
# On a log scale, a leaf with hardly any curvature would take a huge Newton step, so steps are clipped to this size.
_LARGEST_STEP = 4.0


@dataclass(frozen=True)
class Boosted:
    """The result of boosting, at the number of trees that had the lowest validation loss.

    scores: the raw score of every row. loss: the mean loss on the validation rows.
    importance: about how much the splits on each column lowered that loss. It is near 0, or below, for noise.
    """

    scores: Floats
    loss: float
    importance: Floats


def boost(codes: Codes, outcomes: Floats, weights: Floats, trained: int, scale: Scale, seed: int) -> Boosted:
    """Fit trees on the first `trained` rows, and stop early on the other rows of `outcomes`.

    `codes` holds bin numbers, with the shape (columns, rows). Any rows beyond those of `outcomes` are only scored.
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
