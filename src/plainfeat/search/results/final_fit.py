"""Fits the chosen features, with their exact values, on any of the labelled rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.nodes import Call, Col, Node, walk
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats, Indices, Places, common_levels
from plainfeat.models.fit.finishing import rounded_row
from plainfeat.models.fit.fitting import Sample, fit_additive
from plainfeat.models.fit.layouts import TermPlan
from plainfeat.models.fit.shapes import LEVEL_SHAPES, Shape
from plainfeat.models.fit.sizes import sizing_rows
from plainfeat.models.scales import Scale
from plainfeat.models.scorecard import FIXED_LINES, line_count
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.learning import Learner, Outcomes
from plainfeat.search.results.period_levels import with_periods
from plainfeat.search.selection.objective import Approach
from plainfeat.search.settings import SETTINGS
from plainfeat.search.steering import DIVISIONS
from plainfeat.search.validation.folds import random_parts
from plainfeat.search.validation.windows import usable_rows

_SMALLEST_FACTOR = 0.05
_FOLDS = 10
# Periods take the scorecard lines that the features leave, within these limits.
_FEWEST_PERIOD_LINES, _MOST_PERIOD_LINES = 5, 30


@dataclass(frozen=True)
class Plan:
    """All that is fixed before a fit. `may_adjust` leaves open whether past outcomes are adjusted for the rest.

    dated_by: the rows' column by whose periods the baseline may differ.
    """

    candidates: Mapping[str, Candidate]
    shapes: Mapping[str, Shape]
    approach: Approach
    direction: Callable[[Candidate], int]
    most_lines: int | None
    may_adjust: bool = True
    dated_by: Col | None = None


@dataclass(frozen=True)
class Fitted:
    """`features` hold whatever they learned from the `rows` that the model was fitted on.

    `skipped` are the rows with too little history, and `cross_fitted` the values of the features that hold labels.
    """

    features: dict[str, Node]
    model: AdditiveModel
    rows: Indices
    skipped: Indices
    cross_fitted: dict[str, pl.Series]
    plan: Plan


def fit_plan(problem: Problem, offered: Indices, plan: Plan, seed: int) -> Fitted:
    approach = plan.approach
    rows = usable_rows(problem, offered, (candidate.node for candidate in plan.candidates.values()))
    outcomes, at = problem.outcomes[rows], None if problem.at is None else problem.at[rows]
    weights = problem.weights[rows]
    sample = Sample(
        outcomes, weights, problem.cases[rows], random_parts(problem, rows, _FOLDS, seed), approach.drift(at)
    )

    def fit(plan: Plan, learner: Learner) -> tuple[Fitted, dict[str, pl.Series]]:
        candidates, precisions = plan.candidates, np.ones(len(rows))
        features = {name: learner.frozen(candidate) for name, candidate in candidates.items()}
        values = dict(zip(candidates, learner.values(list(candidates.values())), strict=True))
        terms = [_term_plan(name, features[name], values[name], plan) for name in candidates]
        if approach.variance_power:
            few = sizing_rows(len(rows))
            on_few = [replace(term, values=term.values[few]) for term in terms]
            rough = fit_additive(on_few, problem.task, approach.scale, _taken(sample, few))
            precisions = approach.precisions(rough.expected(values, len(rows)))
        most_lines = plan.most_lines and plan.most_lines - FIXED_LINES - (_FEWEST_PERIOD_LINES if plan.dated_by else 0)
        model = fit_additive(terms, problem.task, approach.scale, replace(sample, precisions=precisions), most_lines)
        if problem.question.family is not None:
            model = _balanced(model, model.scores(values, len(rows)), sample)
        learned = {name: values[name] for name, candidate in candidates.items() if candidate.holds_outcomes}
        skipped, fixed = np.setdiff1d(offered, rows), replace(plan, may_adjust=False)
        return Fitted(features, model, rows, skipped, learned, fixed), values

    def loss(fitted: Fitted, values: dict[str, pl.Series]) -> float:
        return float(weights @ approach.scale.loss(outcomes, fitted.model.scores(values, len(rows))))

    def dated(fitted: Fitted, values: dict[str, pl.Series]) -> Fitted:
        if plan.dated_by is None:
            return fitted
        model, times = fitted.model, problem.batch(rows).values([plan.dated_by])[0].alias(plan.dated_by.name)
        room = (plan.most_lines or 0) - FIXED_LINES - sum(map(line_count, model.terms))
        most = min(max(room, _FEWEST_PERIOD_LINES), _MOST_PERIOD_LINES)
        return replace(fitted, model=with_periods(model, times, model.scores(values, len(rows)), sample, most))

    learner = Learner(problem, rows, seed)
    plain = fit(plan, learner)
    adjusting = {name: _adjusting(candidate, plan) for name, candidate in plan.candidates.items()}
    recipes = {name: c.recipe for name, c in adjusting.items() if c.recipe and c.recipe.is_adjusted}
    if not recipes:
        return dated(*plain)
    net = {recipe: _net_of_the_rest(name, recipe, plain[0].model, plain[1], sample) for name, recipe in recipes.items()}
    adjusted = fit(replace(plan, candidates=adjusting), learner.adjusted(net))
    is_settled = adjusting == plan.candidates
    is_better = is_settled or loss(*adjusted) < (1 - SETTINGS.adjusting_margin) * loss(*plain)
    return dated(*(adjusted if is_better else plain))


def _balanced(model: AdditiveModel, scores: Floats, sample: Sample) -> AdditiveModel:
    """With the baseline at which the predictions add up to the outcomes, unless it follows the latest rows."""
    totals = sample.weights @ np.hstack([sample.outcomes, model.scale.expected(scores)])
    shift = 0.0 if sample.drift or not totals[0] else float(np.log(totals[0] / totals[1]))
    return replace(model, baseline=rounded_row(np.array(model.baseline) + shift), bounds=(None, None))


def _taken(sample: Sample, rows: Indices) -> Sample:
    drift = sample.drift and (Places(sample.drift[0].slots[rows], sample.drift[0].fractions[rows]), sample.drift[1])
    return Sample(sample.outcomes[rows], sample.weights[rows], sample.cases[rows], sample.folds[rows], drift)


def _adjusting(candidate: Candidate, plan: Plan) -> Candidate:
    """The user's own features stay as they are worded."""
    is_open = plan.may_adjust and len(plan.candidates) > 1 and candidate.holds_outcomes and candidate.name is None
    return (
        replace(candidate, recipe=replace(candidate.recipe, is_adjusted=True))
        if is_open and candidate.recipe
        else candidate
    )


def _term_plan(name: str, node: Node, values: pl.Series, plan: Plan) -> TermPlan:
    candidate, shape = plan.candidates[name], plan.shapes[name]
    direction, order = plan.direction(candidate), candidate.order
    if direction and shape in LEVEL_SHAPES and not order:
        if values.dtype == pl.String:
            raise PlainfeatError(f'monotone needs an order for "{name}". Declare its levels, from lowest to highest.')
        order = tuple(sorted(common_levels(values, len(values)).levels))
    # Below 0, which the fit never saw, a ratio would move the other way with its divisor.
    is_ratio = any(isinstance(part, Call) and part.operation in DIVISIONS for part in walk(node))
    is_users, may_extend = candidate.name is not None, not (direction and is_ratio)
    return TermPlan(name, fingerprint(node), shape, values, direction, is_users, order, may_extend, candidate.is_scaled)


def _net_of_the_rest(
    name: str, recipe: Recipe, model: AdditiveModel, values: Mapping[str, pl.Series], sample: Sample
) -> Outcomes:
    """The outcomes as they would be if every row's other features were average.

    A date on which mostly suites were sold has a high average price, without being an expensive date.
    """
    own, weights = sample.outcomes[:, recipe.output], sample.weights / sample.weights.mean()
    usual = pl.Series("value", np.full(len(own), own.mean()))
    usual = values[name].struct.unnest().with_columns(usual).to_struct() if values[name].dtype == pl.Struct else usual
    expected: Floats = model.scale.expected(model.scores({**values, name: usual}, len(own)))[:, recipe.output]
    if model.scale is Scale.ADDS:
        return Outcomes(own - expected + expected.mean(), weights)
    # With these weights a group's average is its total over its expected total, which one unlikely row can't swamp.
    factors = np.maximum(expected / expected.mean(), _SMALLEST_FACTOR)
    return Outcomes(own / factors, factors * weights)
