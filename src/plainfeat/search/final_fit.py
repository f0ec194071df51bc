"""Fits the chosen features, with their exact values, on any of the labelled rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.nodes import Node
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Indices
from plainfeat.models.fitting import TermPlan, fit_additive
from plainfeat.search.bench import warmed_up
from plainfeat.search.learned import Learner
from plainfeat.search.problem import Problem
from plainfeat.search.selection import Choice, Guide
from plainfeat.search.trial import Approach, drift_term


@dataclass(frozen=True)
class Fitted:
    """`features` hold whatever they learned from the `rows` that the model was fitted on."""

    features: dict[str, Node]
    model: AdditiveModel
    rows: int


def fit_choices(
    problem: Problem, rows: Indices, choices: Mapping[str, Choice], approach: Approach, guide: Guide, seed: int
) -> Fitted:
    candidates = [choice.member.candidate for choice in choices.values()]
    rows = warmed_up(problem, rows, (candidate.node for candidate in candidates))
    learner = Learner(problem, rows, seed)
    features = {name: learner.frozen(candidate) for name, candidate in zip(choices, candidates, strict=True)}
    plans = [
        TermPlan(
            name,
            fingerprint(features[name]),
            choice.shape,
            values,
            guide.direction(choice.member.candidate),
            choice.is_fixed,
        )
        for (name, choice), values in zip(choices.items(), learner.values(candidates), strict=True)
    ]
    at = None if problem.at is None else problem.at[rows]
    weights = problem.weights[rows] * approach.recency(at)
    model = fit_additive(plans, problem.task, approach.scale, problem.outcomes[rows], weights, drift_term(at))
    if approach.error_growth:
        weights = weights * approach.evening(model.expected({plan.feature: plan.values for plan in plans}, len(rows)))
        model = fit_additive(plans, problem.task, approach.scale, problem.outcomes[rows], weights, drift_term(at))
    return Fitted(features, model, len(rows))
