"""One way of fitting the search's rows: a scale, a weight for each row, and a term for the passing of time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.inference.problem import FEWEST_ENTITIES, Problem
from plainfeat.models.bases import Floats, Indices, Knots, Places
from plainfeat.models.scales import Scale
from plainfeat.search.validation.folds import Folds, cut_times

_DRIFT_PIECES = 10
# How far the baseline is expected to wander over all the rows, in standard deviations of the score.
_DRIFT_SIZE = 0.3
# Rows that are close in time share their luck. This many stretches are enough to measure by how much.
_TIME_CLUSTERS = 150
_FEWEST_EFFECTIVE_ENTITIES = 5


@dataclass(frozen=True)
class Approach:
    """drifts: whether the baseline may wander over time.
    variance_power: the power of the prediction with which the variance of its error grows.
    """

    scale: Scale
    drifts: bool = False
    variance_power: float = 0.0

    def precisions(self, expected: Floats) -> Floats:
        """Weights for a target whose errors grow with its size, so that a few large rows don't decide every effect."""
        weights = expected[:, 0] ** -self.variance_power
        return np.asarray(weights / weights.mean())

    def drift(self, at: Indices | None) -> tuple[Places, Floats] | None:
        """A random walk, so that no feature is kept or weighted for standing in for the date.

        Past the rows that it is fitted on, it stays where it last was.
        """
        if not self.drifts or at is None or at.min() == at.max():
            return None
        inner = cut_times(at, np.linspace(0, 1, _DRIFT_PIECES + 1)[1:-1])
        knots = (np.unique([at.min(), *inner, at.max()]) - at.min()) / np.ptp(at)
        steps = np.tril(np.ones((len(knots), len(knots) - 1)), -1) * np.sqrt(np.diff(knots))
        return Knots(tuple(knots)).place_numbers((at - at.min()) / np.ptp(at)), _DRIFT_SIZE * steps


@dataclass(frozen=True, eq=False)
class Objective:
    """All arrays are in the order of `folds.rows`. `plain_weights` average 1."""

    problem: Problem
    folds: Folds
    plain_weights: Floats
    approach: Approach
    precisions: Floats | float = 1.0

    @property
    def scale(self) -> Scale:
        return self.approach.scale

    @cached_property
    def at(self) -> Indices | None:
        return None if self.problem.at is None else self.problem.at[self.folds.rows]

    @cached_property
    def outcomes(self) -> Floats:
        return np.asarray(self.problem.outcomes[self.folds.rows])

    @cached_property
    def weights(self) -> Floats:
        return self.plain_weights * self.precisions

    @cached_property
    def drift(self) -> tuple[Places, Floats] | None:
        return self.approach.drift(self.at)

    @cached_property
    def baseline_loss(self) -> float:
        return self.scale.baseline_loss(self.outcomes, self.weights)

    @cached_property
    def clusterings(self) -> list[Indices]:
        """Ways in which rows may share their errors: not at all, by entity, and by stretch of time."""
        entities = self.problem.entities[self.folds.rows]
        spreads = np.bincount(entities, self.weights * ((self.outcomes - self.outcomes.mean(axis=0)) ** 2).sum(axis=1))
        # Where a few entities hold most of the variance, only their own later rows can test a feature.
        are_few = self.folds.is_forward and spreads.sum() ** 2 < _FEWEST_EFFECTIVE_ENTITIES * spreads @ spreads
        found = [] if are_few else [entities]
        if self.at is not None:
            found.append(np.searchsorted(cut_times(self.at, np.linspace(0, 1, _TIME_CLUSTERS)), self.at, "right"))
        return [np.arange(len(self.weights)), *usable_clusterings(found)]


def usable_clusterings(labels: list[Indices]) -> list[Indices]:
    """Numbered from 0, without those that have too few clusters to resample, or a cluster for each row."""
    numbered = [np.unique(each, return_inverse=True)[1] for each in labels]
    return [clusters for clusters in numbered if FEWEST_ENTITIES <= clusters.max() + 1 < len(clusters)]
