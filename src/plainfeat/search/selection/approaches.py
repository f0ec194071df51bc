"""Chooses on the folds whether effects add or multiply, and whether the baseline drifts."""

from copy import copy
from dataclasses import replace

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.newton import solve
from plainfeat.models.fit.shapes import Shape
from plainfeat.models.metrics import TWEEDIE_POWER, measure
from plainfeat.models.scales import Scale
from plainfeat.search.selection.stepwise import SOLVER_TOLERANCE, Choice, Selection
from plainfeat.search.settings import SETTINGS

# Effects may multiply only for a target whose values below 0, such as refunds, are under this share of the rest.
_MOST_NEGATIVE = 0.1
# So many summaries of the target's own past compete to follow its level.
_FOLLOWERS = 4


def on_the_best_scale(selection: Selection, metric: str) -> Selection:
    """For an amount, the better of adding and multiplying."""
    objective = selection.objective
    if objective.problem.question.family is not None:
        return _as_its_family(selection)
    values = objective.outcomes[:, 0]
    is_amount = (values < 0).mean() <= _MOST_NEGATIVE and -values[values < 0].sum() < values[values > 0].sum() / 4
    if not (objective.scale.has_free_dispersion and is_amount and selection.choices):
        return selection
    options = [selection.under(replace(objective.approach, scale=scale)) for scale in (Scale.ADDS, Scale.MULTIPLIES)]
    margin = SETTINGS.approach_margin if objective.at is None else SETTINGS.multiplying_margin_over_time
    return _best(options, metric, margin)


def _as_its_family(selection: Selection) -> Selection:
    """A Tweedie fit is a Poisson one in which a row counts less, the larger its prediction."""
    objective = selection.objective
    if objective.problem.question.family != "tweedie":
        return selection
    approach = replace(objective.approach, variance_power=TWEEDIE_POWER - 1)
    expected = Scale.MULTIPLIES.expected(selection.expansion.solution.scores)
    return selection.under(approach, approach.precisions(expected))


def following_the_level(selection: Selection, metric: str, most: int) -> Selection:
    """A wandering baseline can take a trend for itself, and stops where the rows do. The target's own past goes on."""
    objective, is_own_past = selection.objective, selection.objective.problem.question.is_own_past
    if not (objective.folds.is_forward and objective.scale is Scale.ADDS):
        return selection

    def follows(each: Selection) -> bool:
        return any(is_own_past(choice.member.candidate.node) for choice in each.choices)

    if objective.approach.drifts and not follows(selection) and selection.pool.has_any(is_own_past):
        steady = selection.under(replace(objective.approach, drifts=False))
        steady.extend(min(len(steady.choices) + 1, most))
        if follows(steady):
            # A long window fits a trend best, and lags behind it most. Only the forward folds show that.
            rivals = [rival for rival in steady.rivals[steady.choices[-1].member] if is_own_past(rival.candidate.node)]
            lines = [Choice(rival, Shape.LINE) for rival in rivals if Shape.LINE in rival.shapes][:_FOLLOWERS]
            options = [copy(steady) for _ in lines]
            for option, line in zip(options, lines, strict=True):
                option.adopt([*steady.choices[:-1], line])
            selection = _best([selection, steady, *options], metric, SETTINGS.approach_margin)
    selection.straighten(is_own_past)
    return selection


def with_or_without_drift(selection: Selection, metric: str) -> Selection:
    """One baseline throughout, unless the forward folds prefer a wandering one."""
    objective = selection.objective
    if not (objective.folds.is_forward and objective.approach.drifts):
        return selection
    steady = selection.under(replace(objective.approach, drifts=False), objective.precisions)
    return _best([steady, selection], metric, SETTINGS.drift_margin)


def fold_scores(selection: Selection) -> tuple[Indices, Floats]:
    """The judged rows and their scores, with the selection's features refitted on each fold."""
    objective, design, start, scores = selection.objective, selection.expansion.design, None, []
    judged = [objective.folds.judged(fold) for fold in range(len(objective.folds))]
    for fold, rows in enumerate(judged):
        training = objective.folds.training(fold)
        outcomes, weights = objective.outcomes[training], objective.weights[training]
        start = solve(design.take(training), outcomes, weights, objective.scale, start, SOLVER_TOLERANCE).coefficients
        scores.append(design.take(rows).scores(start))
    return np.concatenate(judged), np.concatenate(scores)


def _best(options: list[Selection], metric: str, margin: float) -> Selection:
    """The first is the plainest, and any other must cut its errors on the folds by `margin`."""
    errors = np.array([_fold_errors(each, metric) for each in options])
    relative = (errors / np.maximum(errors[0], 1e-300)).mean(axis=1) + margin * (np.arange(len(options)) > 0)
    return options[int(np.nanargmin(relative))]


def _fold_errors(selection: Selection, metric: str) -> Floats:
    objective, (rows, scores) = selection.objective, fold_scores(selection)
    outcomes, weights, scale = objective.outcomes[rows], objective.plain_weights[rows], objective.scale
    if objective.problem.question.family is not None:
        return np.array([measure(metric, outcomes, scale.expected(scores), weights)])
    if not scale.has_free_dispersion:
        return np.array([weights @ scale.loss(outcomes, scores)])
    errors = np.abs(outcomes - scale.expected(scores))[:, 0]
    # A few rows can decide the squared error of a skewed target, so the absolute error has a say too.
    return np.array([weights @ errors] if metric == "mae" else [weights @ errors**2, weights @ errors])
