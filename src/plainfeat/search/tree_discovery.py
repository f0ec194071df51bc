"""The search for features to feed to boosted trees. It starts from the result of the search in `discovery`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices
from plainfeat.models.metrics import Evaluation
from plainfeat.progress import Progress
from plainfeat.search.candidates import by_name
from plainfeat.search.discovery import Discovery, as_saved, choose_features, findings_of
from plainfeat.search.proposals import UsersCandidates
from plainfeat.search.results.final_fit import FitPlan, fit_plan
from plainfeat.search.results.findings import TreeColumn, TreeFindings
from plainfeat.search.results.holdout_scores import boosted_trees
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Approach, lead_metric
from plainfeat.search.selection.stepwise import Selector, single_threaded_blas
from plainfeat.search.selection.trees import TreeFit, TreeSelector, tree_scale
from plainfeat.search.steering import Steering
from plainfeat.search.validation.holdout import set_aside


@single_threaded_blas()
def search_for_trees(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> Discovery:
    """Select features for trees. An additive model is fitted too, only so that drift checks can weigh a change."""
    metric, seed = lead_metric(problem, steering.metric), steering.seed
    split = set_aside(problem, steering.test, seed)
    proposals, selector, fit = choose_for_trees(problem, split.development, tables, steering, progress)
    progress("Fitting and checking", 0, 1)
    strongest, raw = fit.strongest_first(), selector.pool.varying(proposals.raw_for_trees())
    members = dict(zip(by_name([member.candidate for member in strongest]), strongest, strict=True))
    chosen_shapes = {choice.member: choice.shape for choice in selector.choices}
    shapes = {name: chosen_shapes.get(member, member.plainest_shape) for name, member in members.items()}
    approach = Approach(tree_scale(selector.objective))
    plan = FitPlan(as_saved(members, proposals), shapes, approach, lambda _: 0, None, may_adjust=False)

    def holdout_score(inputs: list[Binned]) -> Evaluation | None:
        if not (inputs and len(split.holdout)):
            return None
        values = problem.batch(split.holdout).values([selector.pool.learner.frozen(m.candidate) for m in inputs])
        return problem.evaluate(split.holdout, boosted_trees(selector.objective, inputs, values, seed), (metric,))

    fitted = fit_plan(problem, np.arange(len(problem)) if steering.refit else split.development, plan, seed)
    shares = {member: max(fit.importance[member], 0) / (fit.total_importance or 1) for member in strongest}
    columns = tuple(TreeColumn(name, round(shares[m], 4), m in raw, _levels(m)) for name, m in members.items())
    for_trees = TreeFindings(columns, split.label, holdout_score(strongest), holdout_score(raw))
    findings = findings_of(selector, proposals, [], fitted, split, steering)
    return Discovery(fitted, replace(findings, for_trees=for_trees), split)


def choose_for_trees(
    problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> tuple[UsersCandidates, Selector, TreeFit]:
    additive = replace(steering, max_features=min(steering.max_features, Steering.max_features + len(steering.include)))
    proposals, seeds, selector = choose_features(problem, rows, tables, additive, progress)
    progress("Judging with trees", 0, 1)
    columns = selector.pool.members_for(proposals.raw_for_trees()) if steering.candidates is None else seeds
    return proposals, selector, TreeSelector(selector, columns, steering.seed).choose(steering.max_features)


def _levels(member: Binned) -> tuple[bool | int | float | str, ...] | None:
    """Return the values of a category, or None for a number. Trees read a yes/no feature as a number."""
    if member.levels is None or any(isinstance(level, bool) for level in member.levels.levels):
        return None
    return member.levels.levels
