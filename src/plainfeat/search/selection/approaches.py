"""Chooses by cross-validation whether effects add or multiply, and whether the baseline drifts over time."""

from copy import copy
from dataclasses import replace

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.fit.shapes import Shape
from plainfeat.models.metrics import measure
from plainfeat.models.scales import Scale
from plainfeat.search.selection.objective import tweedie_precisions
from plainfeat.search.selection.stepwise import Choice, Selector
from plainfeat.search.settings import SETTINGS
from plainfeat.thresholds import NOTABLE_SHARE

# How many aggregates of the target's past values, such as last month's sales, are tried as a feature to track a trend.
_FOLLOWERS = 4


def on_the_best_scale(selector: Selector, metric: str) -> Selector:
    """Fit the chosen features with additive and with multiplicative effects. Return the fit that validates best."""
    objective, family = selector.objective, selector.objective.problem.question.family
    if family == "tweedie":
        expected = Scale.MULTIPLIES.expected(selector.expansion.solution.scores)
        return selector.under(replace(objective.approach, is_tweedie=True), tweedie_precisions(expected))
    values = objective.outcomes[:, 0]
    # Multiplicative effects are tried only if negative outcomes, such as refunds, are rare and small.
    is_amount = (values < 0).mean() <= NOTABLE_SHARE and -values[values < 0].sum() < values[values > 0].sum() / 4
    if family or not (objective.scale.has_free_dispersion and is_amount and selector.choices):
        return selector
    options = [selector.under(replace(objective.approach, scale=scale)) for scale in (Scale.ADDS, Scale.MULTIPLIES)]
    margin = SETTINGS.approach_margin if objective.at is None else SETTINGS.multiplying_margin_over_time
    return _best(options, metric, margin)


def following_the_level(selector: Selector, metric: str, most: int) -> Selector:
    """Track a trend with the target's past values, if that validates better than a drifting baseline.

    A baseline (intercept) that drifts over time can fit a trend, but it stays constant after the last training row. A
    feature such as last month's sales keeps tracking the trend in new data.
    """
    objective, is_own_past = selector.objective, selector.objective.problem.question.is_own_past
    if not (objective.folds.is_forward and objective.scale is Scale.ADDS):
        return selector

    def follows(each: Selector) -> bool:
        return any(is_own_past(member.candidate.node) for member in each.members)

    if objective.approach.drifts and not follows(selector) and any(map(is_own_past, selector.pool.tried)):
        steady = selector.under(replace(objective.approach, drifts=False))
        steady.select_forward(min(len(steady.choices) + 1, most))
        if follows(steady):
            # Compare the features made from the target's past by time-series cross-validation, because training loss
            # can mislead. For example, a 12-month average may fit a trend best in training, but on later data it lags
            # further behind the trend than last month's value does.
            rivals = [rival for rival in steady.rivals[steady.members[-1]] if is_own_past(rival.candidate.node)]
            options = [selector, steady]
            for rival in [rival for rival in rivals if Shape.LINE in rival.shapes][:_FOLLOWERS]:
                options.append(copy(steady))
                options[-1].adopt([*steady.choices[:-1], Choice(rival, Shape.LINE)])
            selector = _best(options, metric, SETTINGS.approach_margin)
    # A target with a trend will leave the range that it had in training, and only a straight-line effect extrapolates.
    # So a feature made from the target's past values gets a straight line, if a line fits nearly as well as a curve.
    for position, choice in enumerate(selector.choices):
        if choice.shape is not Shape.LINE and is_own_past(choice.member.candidate.node):
            gains = {gain.shape: gain for gain in selector.without(position).gains([choice.member])}
            if (line := gains.get(Shape.LINE)) and line.value >= SETTINGS.straight_enough * gains[choice.shape].value:
                selector.put(line, position)
    return selector


def with_or_without_drift(selector: Selector, metric: str) -> Selector:
    """Use a constant baseline (intercept), unless a drifting one does better in time-series cross-validation."""
    objective = selector.objective
    if not (objective.folds.is_forward and objective.approach.drifts):
        return selector
    steady = selector.under(replace(objective.approach, drifts=False), objective.precisions)
    return _best([steady, selector], metric, SETTINGS.drift_margin)


def out_of_fold_scores(selector: Selector) -> tuple[Indices, Floats]:
    """Return the validation rows of all folds, and their out-of-fold linear predictors.

    The chosen features stay the same. Their effects are refitted on each fold's training rows.
    """
    objective, design, start, rows, scores = selector.objective, selector.expansion.design, None, [], []
    for training, validation in objective.folds:
        start = objective.solve(design, start, training).coefficients
        rows.append(validation)
        scores.append(design.take(validation).scores(start))
    return np.concatenate(rows), np.concatenate(scores)


def _best(options: list[Selector], metric: str, margin: float) -> Selector:
    """Return the first (simplest) option, unless another's validation error is lower by the fraction `margin`."""
    errors = np.array([_validation_errors(each, metric) for each in options])
    relative = (errors / np.maximum(errors[0], 1e-300)).mean(axis=1)
    relative[1:] += margin
    return options[int(np.nanargmin(relative))]


def _validation_errors(selector: Selector, metric: str) -> Floats:
    objective, (rows, scores) = selector.objective, out_of_fold_scores(selector)
    outcomes, weights, scale = objective.outcomes[rows], objective.plain_weights[rows], objective.scale
    if objective.problem.question.family is not None:
        return np.array([measure(metric, outcomes, scale.expected(scores), weights)])
    if not scale.has_free_dispersion:
        return np.array([weights @ scale.loss(outcomes, scores)])
    errors = np.abs(outcomes - scale.expected(scores))[:, 0]
    # With a skewed target, a few rows can dominate the squared error. So the absolute error is compared too.
    return np.array([weights @ errors] if metric == "mae" else [weights @ errors**2, weights @ errors])
