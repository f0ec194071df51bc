"""Link functions, which turn the linear predictor (the sum of the effects) into a prediction.

The code calls the linear predictor the "score". Arrays have a row for each data row. They have a column for each class
in a multiclass model, and otherwise one column.
"""

from enum import StrEnum

import numpy as np

from plainfeat.models.bases import Floats

# The linear predictor is clipped to this absolute value, so that `exp(x) ** 2` can't overflow.
LARGEST_SCORE = 200.0
# Probabilities are kept this far from 0 and 1, so that their logarithms are finite.
_SMALLEST_CHANCE = 1e-12


class Scale(StrEnum):
    ADDS = "adds"  # the score is the prediction
    MULTIPLIES = "multiplies"  # the score is the logarithm of the prediction, so each effect is a factor
    ODDS = "odds"  # the score is the log odds of the positive class
    CLASSES = "classes"  # there is a score for each class, and their softmax gives the probabilities

    def expected(self, scores: Floats) -> Floats:
        if self is Scale.ADDS:
            return scores
        if self is Scale.CLASSES:
            sizes = np.exp(scores - scores.max(axis=1, keepdims=True))
            return np.asarray(sizes / sizes.sum(axis=1, keepdims=True))
        sizes = np.exp(np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE))
        return sizes if self is Scale.MULTIPLIES else sizes / (1 + sizes)

    def score_of(self, expected: Floats) -> Floats:
        if self is Scale.ADDS:
            return expected
        expected = np.maximum(expected, _SMALLEST_CHANCE)
        return np.log(expected / np.maximum(1 - expected, _SMALLEST_CHANCE) if self is Scale.ODDS else expected)

    def curvature(self, expected: Floats) -> Floats:
        """Return the derivative of the inverse link function, which is each row's weight in a Newton step."""
        if self is Scale.ADDS:
            return np.ones_like(expected)
        return expected if self is Scale.MULTIPLIES else np.maximum(expected * (1 - expected), _SMALLEST_CHANCE)

    def loss(self, outcomes: Floats, scores: Floats) -> Floats:
        """Return each row's deviance: the squared error, the Poisson deviance, or twice the log loss."""
        if self is Scale.ADDS:
            return np.asarray(((outcomes - scores) ** 2).sum(axis=1))
        expected = self.expected(scores)
        if self is Scale.MULTIPLIES:
            # `best` is the outcome, raised just above 0 to avoid log(0). Raising it does not change the fit, because
            # the terms with `best` do not depend on `scores`.
            best = np.maximum(outcomes, 1e-300)
            return np.asarray(2 * (expected - outcomes * scores + best * np.log(best) - best).sum(axis=1))
        chance = (outcomes * expected).sum(axis=1)
        if self is Scale.ODDS:
            chance += (1 - outcomes[:, 0]) * (1 - expected[:, 0])
        return np.asarray(-2 * np.log(np.maximum(chance, _SMALLEST_CHANCE)))

    def baseline_loss(self, outcomes: Floats, weights: Floats) -> float:
        """Return the null deviance: the total loss of always predicting the average."""
        score = self.score_of(weights @ outcomes / weights.sum())
        return float(weights @ self.loss(outcomes, np.tile(score, (len(weights), 1))))

    @property
    def has_free_dispersion(self) -> bool:
        return self in (Scale.ADDS, Scale.MULTIPLIES)
