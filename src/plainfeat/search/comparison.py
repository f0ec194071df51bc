"""Compares sets of features by cross-validation on the same folds, with bootstrap intervals."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Node
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats
from plainfeat.models.metrics import METRICS, bootstrap_weights, measure
from plainfeat.search.proposals import UsersCandidates
from plainfeat.search.selection.approaches import on_the_best_scale, out_of_fold_scores
from plainfeat.search.selection.objective import lead_metric
from plainfeat.search.selection.stepwise import Selector
from plainfeat.search.steering import Steering
from plainfeat.search.validation.holdout import set_aside


def compare_sets(problem: Problem, sets: Mapping[str, Mapping[str, Node]], steering: Steering) -> pl.DataFrame:
    metric = lead_metric(problem, steering.metric)
    development = set_aside(problem, steering.test, steering.seed).development
    # As in a normal fit, target encodings are learned again, so that no row's feature value uses its own label.
    users = UsersCandidates(problem, development, (), steering)
    candidates = {name: [users.candidate(*pair) for pair in nodes.items()] for name, nodes in sets.items()}
    everything = [candidate for own in candidates.values() for candidate in own]
    empty = Selector.start(problem, development, everything, steering.seed)
    pool, objective = empty.pool, empty.objective
    expected: list[Floats] = []
    for own in candidates.values():
        selector = Selector(pool, objective)
        selector.include(pool.members_for(own))
        best = on_the_best_scale(selector, metric)
        rows, scores = out_of_fold_scores(best)
        expected.append(best.objective.scale.expected(scores))

    direction, outcomes, weights = METRICS[metric].direction, objective.outcomes[rows], objective.plain_weights[rows]
    values = np.array([measure(metric, outcomes, each, weights) for each in expected])
    resamples = bootstrap_weights(weights, problem.bootstrap_clusters(objective.folds.rows[rows]))
    with np.errstate(all="ignore"):
        resampled = np.array([METRICS[metric].compute(outcomes, each, resamples) for each in expected])
    leader = int(np.argmax(direction * np.nan_to_num(values)))
    low, high = np.nanquantile(direction * (resampled[leader] - resampled), [0.025, 0.975], axis=1) + 0.0
    return pl.DataFrame(
        {
            "set": list(sets),
            "features": [len(own) for own in candidates.values()],
            metric: values,
            "behind_best": direction * (values[leader] - values) + 0.0,
            "behind_low": low,
            "behind_high": high,
            "within_noise": low <= 0,
        }
    )
