"""The objective that feature selection minimises: a weighted loss on a sample of the rows.

The model may include a term that lets its baseline (intercept) drift over time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from plainfeat.errors import check_choice
from plainfeat.inference.logs.pace import is_a_closed_cohort
from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import FEWEST_ENTITIES
from plainfeat.models.additive import SCALES_BY_TASK
from plainfeat.models.bases import Floats, Indices, Knots, Places
from plainfeat.models.fit.ridge import Design, Solution, solve
from plainfeat.models.metrics import METRICS, TWEEDIE_POWER
from plainfeat.models.scales import Scale
from plainfeat.search.validation.folds import Folds, cut_times, make_folds, search_sample

# The baseline's drift over time is a piecewise linear function with `_DRIFT_PIECES` pieces. `_DRIFT_SIZE` is its
# expected total change, in standard deviations of the linear predictor.
_DRIFT_PIECES, _DRIFT_SIZE = 10, 0.3
# Rows that are close in time have correlated errors, so standard errors are clustered in this many time intervals.
_TIME_CLUSTERS = 150
# Standard errors are normally clustered by entity, such as by customer. That is unreliable if fewer than about this
# many entities produce most of the outcome's variance. In that case, if the folds go forward in time, the clustering by
# entity is skipped.
_FEWEST_EFFECTIVE_ENTITIES = 5
# The solver's tolerance can be looser than in the final fit, because the search only compares models.
_SOLVER_TOLERANCE = 1e-4
_OTHER_METRIC_NAMES = {"roc_auc": "auc", "logloss": "log_loss"}


def lead_metric(problem: Problem, asked: str | None) -> str:
    choices = [name for name in problem.metrics if METRICS[name].direction]
    metric = choices[0] if asked is None else _OTHER_METRIC_NAMES.get(str(asked).lower(), str(asked).lower())
    task = "rate" if problem.question.family else f"{problem.task.name} target"
    check_choice(f"a metric for a {task}", metric, choices)
    return metric


def tweedie_precisions(expected: Floats) -> Floats:
    """Return the weights that turn a Poisson fit into a Tweedie fit. Rows with larger predictions count less."""
    weights = expected[:, 0] ** (1 - TWEEDIE_POWER)
    return np.asarray(weights / weights.mean())


@dataclass(frozen=True)
class Approach:
    """How a model is fitted: whether its effects add or multiply, and whether its baseline drifts over time."""

    scale: Scale
    drifts: bool = False
    is_tweedie: bool = False

    def drift(self, at: Indices | None) -> tuple[Places, Floats] | None:
        """Return a model term that lets the baseline follow a random walk over time, or None if there is no drift.

        Without this term, a feature could look useful only because it follows the date. The term stays constant after
        the time of the last training row.
        """
        if not self.drifts or at is None or at.min() == at.max():
            return None
        inner = cut_times(at, np.linspace(0, 1, _DRIFT_PIECES + 1)[1:-1])
        knots = (np.unique([at.min(), *inner, at.max()]) - at.min()) / np.ptp(at)
        steps = np.tril(np.ones((len(knots), len(knots) - 1)), -1) * np.sqrt(np.diff(knots))
        return Knots(tuple(knots)).place_numbers((at - at.min()) / np.ptp(at)), _DRIFT_SIZE * steps


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss that feature selection minimises, with the rows and weights on which it is computed.

    Every array has one entry for each row in `folds.rows`. A row's weight in the fit is `plain_weights * precisions`.

    - `plain_weights`: the sample weights, scaled to a mean of 1.
    - `precisions`: extra factors, which turn a Poisson fit into a Tweedie fit.
    """

    problem: Problem
    folds: Folds
    plain_weights: Floats
    approach: Approach
    precisions: Floats | float = 1.0

    @classmethod
    def on_sample(cls, problem: Problem, rows: Indices, seed: int) -> Self:
        """Return the objective that a search starts with, on a sample of these rows."""
        rows, weights = search_sample(problem, rows, seed)
        scale = Scale.MULTIPLIES if problem.question.family else SCALES_BY_TASK[problem.task.name][0]
        approach = Approach(scale, drifts=problem.at is not None and not is_a_closed_cohort(problem))
        return cls(problem, make_folds(problem, rows, seed), weights / weights.mean(), approach)

    def solve(self, design: Design, start: Floats | None = None, rows: Indices | slice = slice(None)) -> Solution:
        return solve(design.take(rows), self.outcomes[rows], self.weights[rows], self.scale, start, _SOLVER_TOLERANCE)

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
        """The ways to group rows for clustered standard errors: one cluster per row, per entity, or per period."""
        entities = self.problem.entities[self.folds.rows]
        spreads = np.bincount(entities, self.weights * ((self.outcomes - self.outcomes.mean(axis=0)) ** 2).sum(axis=1))
        are_few = self.folds.is_forward and spreads.sum() ** 2 < _FEWEST_EFFECTIVE_ENTITIES * spreads @ spreads
        found = [] if are_few else [entities]
        if self.at is not None:
            found.append(np.searchsorted(cut_times(self.at, np.linspace(0, 1, _TIME_CLUSTERS)), self.at, "right"))
        return [np.arange(len(self.weights)), *usable_clusterings(found)]


def usable_clusterings(labels: list[Indices]) -> list[Indices]:
    """Renumber each clustering from 0. Drop a clustering if it has too few clusters, or one cluster per row."""
    numbered = [np.unique(each, return_inverse=True)[1] for each in labels]
    return [clusters for clusters in numbered if FEWEST_ENTITIES <= clusters.max() + 1 < len(clusters)]
