"""Fits the additive model to the chosen features, using their exact values and not their bins."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.nodes import Call, Col, Node, walk
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Floats, Indices, Places, common_levels
from plainfeat.models.fit.finishing import to_significant_digits
from plainfeat.models.fit.fitting import TrainingRows, fit_additive
from plainfeat.models.fit.layouts import TermPlan
from plainfeat.models.fit.ridge import sizing_rows
from plainfeat.models.fit.shapes import LEVEL_SHAPES, Shape
from plainfeat.models.scales import Scale
from plainfeat.models.scorecard import FIXED_LINES, line_count
from plainfeat.search.candidates import Candidate, Recipe
from plainfeat.search.learning import Learner, WeightedTarget
from plainfeat.search.results.period_levels import with_periods
from plainfeat.search.selection.objective import Approach, tweedie_precisions
from plainfeat.search.settings import SETTINGS
from plainfeat.search.steering import DIVISIONS
from plainfeat.search.validation.folds import INNER_FOLDS, random_parts
from plainfeat.search.validation.holdout import usable_rows

# Before target encoding, an outcome may be divided by the combined effect of the other features. This minimum keeps
# that divisor away from 0.
_SMALLEST_FACTOR = 0.05
# The printed model (the scorecard) has a maximum number of lines. If each time period has its own baseline, the
# baselines get this many lines, plus any lines that the features don't use.
_FEWEST_PERIOD_LINES = 5


@dataclass(frozen=True)
class FitPlan:
    """Everything that is decided before a fit.

    - `may_adjust`: whether target encodings may be recomputed after removing the effects of the other features.
    - `dated_by`: a time column of the main table. If it is given, each period may get its own baseline.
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
    """A fitted model, with its features and the rows that it was fitted on.

    - `features`: the feature definitions, including any lookup tables learned from `rows`, such as target encodings.
    - `rows`: the indices of the rows that were used in the fit.
    - `skipped`: the indices of the rows that were left out because they have too little history.
    - `cross_fitted`: the values that each target encoding had in training, computed without each row's own label.
    """

    features: dict[str, Node]
    model: AdditiveModel
    rows: Indices
    skipped: Indices
    cross_fitted: dict[str, pl.Series]
    plan: FitPlan

    def expected(self, batch: Batch) -> Floats:
        """Return the predicted values or probabilities for new rows."""
        values = dict(zip(self.features, batch.values(list(self.features.values())), strict=True))
        return self.model.expected(values, batch.rows.height, self.model.shifts_for(batch))


def fit_plan(problem: Problem, offered: Indices, plan: FitPlan, seed: int) -> Fitted:
    """Fit the planned model on the `offered` rows, skipping rows that have too little history for its features."""
    rows = usable_rows(problem, offered, (candidate.node for candidate in plan.candidates.values()))
    folds, at = random_parts(problem, rows, INNER_FOLDS, seed), None if problem.at is None else problem.at[rows]
    sample = TrainingRows(
        problem.outcomes[rows], problem.weights[rows], problem.cases[rows], folds, plan.approach.drift(at)
    )
    learner = Learner(problem, rows, seed)
    fit = _fit(problem, plan, learner, sample)

    adjusting = {name: _adjusting(candidate, plan) for name, candidate in plan.candidates.items()}
    if recipes := {name: c.recipe for name, c in adjusting.items() if c.recipe and c.recipe.is_adjusted}:
        learner = learner.adjusted({each: _adjusted_target(name, each, fit, sample) for name, each in recipes.items()})
        adjusted = _fit(problem, replace(plan, candidates=adjusting), learner, sample)
        if adjusting == plan.candidates or adjusted.loss(sample) < (1 - SETTINGS.adjusting_margin) * fit.loss(sample):
            fit, plan = adjusted, replace(plan, candidates=adjusting)

    model = fit.model
    if plan.dated_by is not None:
        times = learner.batch.values([plan.dated_by])[0].alias(plan.dated_by.name)
        room = (plan.most_lines or 0) - FIXED_LINES - sum(map(line_count, model.terms))
        model = with_periods(model, times, model.scores(fit.values, len(rows)), sample, max(room, _FEWEST_PERIOD_LINES))
    encoded = {name: fit.values[name] for name, candidate in plan.candidates.items() if candidate.is_target_encoding}
    skipped = offered[np.isin(offered, rows, invert=True)]
    return Fitted(fit.features, model, rows, skipped, encoded, replace(plan, may_adjust=False))


class _Attempt(NamedTuple):
    features: dict[str, Node]
    values: dict[str, pl.Series]
    model: AdditiveModel

    def loss(self, sample: TrainingRows) -> float:
        scores = self.model.scores(self.values, len(sample.weights))
        return float(sample.weights @ self.model.scale.loss(sample.outcomes, scores))


def _fit(problem: Problem, plan: FitPlan, learner: Learner, sample: TrainingRows) -> _Attempt:
    candidates, scale, count = plan.candidates, plan.approach.scale, len(sample.weights)
    features = {name: learner.frozen(candidate) for name, candidate in candidates.items()}
    values = dict(zip(candidates, learner.values(list(candidates.values())), strict=True))
    terms = [_term_plan(name, features[name], values[name], plan) for name in candidates]
    if plan.approach.is_tweedie:
        # The Tweedie weights depend on the predictions, so fit a rough model on a sample of the rows first.
        few = sizing_rows(count)
        rough = fit_additive(
            [replace(t, values=t.values[few]) for t in terms], problem.task, scale, _taken(sample, few)
        )
        sample = replace(sample, precisions=tweedie_precisions(rough.expected(values, count)))
    most_lines = plan.most_lines and plan.most_lines - FIXED_LINES - (_FEWEST_PERIOD_LINES if plan.dated_by else 0)
    model = fit_additive(terms, problem.task, scale, sample, most_lines)
    if problem.question.family is not None:
        model = _balanced(model, model.scores(values, count), sample)
    return _Attempt(features, values, model)


def _balanced(model: AdditiveModel, scores: Floats, sample: TrainingRows) -> AdditiveModel:
    """Return the model with its baseline shifted so that the total prediction equals the total outcome.

    A baseline that drifts over time is not shifted, because it is meant to match the latest rows and not all rows.
    """
    totals = sample.weights @ np.hstack([sample.outcomes, model.scale.expected(scores)])
    shift = 0.0 if sample.drift or not totals[0] else float(np.log(totals[0] / totals[1]))
    return replace(model, baseline=to_significant_digits(np.array(model.baseline) + shift), bounds=(None, None))


def _taken(sample: TrainingRows, rows: Indices) -> TrainingRows:
    drift = sample.drift and (Places(sample.drift[0].slots[rows], sample.drift[0].fractions[rows]), sample.drift[1])
    return TrainingRows(sample.outcomes[rows], sample.weights[rows], sample.cases[rows], sample.folds[rows], drift)


def _adjusting(candidate: Candidate, plan: FitPlan) -> Candidate:
    """If the candidate is a target encoding, mark it to be adjusted for the other features.

    An adjusted encoding averages the outcomes after the effects of the other features are removed. An encoding that the
    user wrote is never changed.
    """
    may_change = plan.may_adjust and len(plan.candidates) > 1 and candidate.name is None
    if not (may_change and candidate.recipe and candidate.is_target_encoding):
        return candidate
    return replace(candidate, recipe=replace(candidate.recipe, is_adjusted=True))


def _term_plan(name: str, node: Node, values: pl.Series, plan: FitPlan) -> TermPlan:
    candidate, shape = plan.candidates[name], plan.shapes[name]
    direction, order = plan.direction(candidate), candidate.order
    if direction and shape in LEVEL_SHAPES and not order:
        if values.dtype == pl.String:
            raise PlainfeatError(f'monotone needs an order for "{name}". Declare its levels, from lowest to highest.')
        order = tuple(sorted(common_levels(values, len(values)).levels))
    # The effect of a ratio with a monotone constraint is not extrapolated, because new data may have negative ratios.
    # The constraint assumes that a larger divisor lowers the ratio. For a negative ratio the opposite is true: -6 / 3
    # is greater than -6 / 2.
    is_ratio = any(isinstance(part, Call) and part.operation in DIVISIONS for part in walk(node))
    is_users, may_extend = candidate.name is not None, not (direction and is_ratio)
    return TermPlan(name, fingerprint(node), shape, values, direction, is_users, order, may_extend, candidate.is_scaled)


def _adjusted_target(name: str, recipe: Recipe, fit: _Attempt, sample: TrainingRows) -> WeightedTarget:
    """Return the outcomes as they would be if every feature except `name` were average in every row.

    The target encoding `name` is then learned from these adjusted outcomes. For example, a date on which a hotel sold
    mostly suites has a high mean price, although it is not an expensive date. Removing the effect of the room type
    corrects that.
    """
    model, values = fit.model, fit.values
    own, weights = sample.outcomes[:, recipe.output], sample.weights / sample.weights.mean()
    usual = pl.Series("value", np.full(len(own), own.mean()))
    usual = values[name].struct.unnest().with_columns(usual).to_struct() if values[name].dtype == pl.Struct else usual
    expected: Floats = model.scale.expected(model.scores({**values, name: usual}, len(own)))[:, recipe.output]
    if model.scale is Scale.ADDS:
        return WeightedTarget(own - expected + expected.mean(), weights)
    # A row's factor is the combined effect of the other features. Dividing by a tiny factor gives a huge value, so the
    # row's weight is multiplied by the factor. A group's mean is then sum(outcomes) / sum(factors).
    factors = np.maximum(expected / expected.mean(), _SMALLEST_FACTOR)
    return WeightedTarget(own / factors, factors * weights)
