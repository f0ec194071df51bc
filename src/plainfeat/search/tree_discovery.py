"""The search for features to feed to boosted trees. Only the judge differs from that of `discovery`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices
from plainfeat.models.metrics import Evaluation
from plainfeat.progress import Progress
from plainfeat.search.ambiguity import shared_names
from plainfeat.search.candidates import by_name
from plainfeat.search.discovery import Discovery, choose_features, findings_of, worded
from plainfeat.search.proposals import UsersCandidates
from plainfeat.search.results.final_fit import Plan, fit_plan
from plainfeat.search.results.findings import TreeColumn, TreeFindings
from plainfeat.search.results.references import boosted_trees
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.for_trees import TreeFit, TreeSelection
from plainfeat.search.selection.objective import Approach
from plainfeat.search.selection.sample import lead_metric, small_matrices
from plainfeat.search.selection.stepwise import Selection
from plainfeat.search.selection.tree_inputs import tree_scale
from plainfeat.search.steering import Steering
from plainfeat.search.validation.holdout import set_aside


def search_for_trees(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> Discovery:
    """Its additive model predicts nothing for the user. It lets drift weigh a change by what it would do."""
    with small_matrices():
        metric, seed = lead_metric(problem, steering.metric), steering.seed
        split = set_aside(problem, steering.test, seed)
        proposals, selection, tree_fit = choose_for_trees(problem, split.development, tables, steering, progress)
        progress("Fitting and checking", 0, 1)
        strongest, shared = tree_fit.strongest_first(), shared_names(proposals.profiles())
        members = dict(zip(by_name([member.candidate for member in strongest]), strongest, strict=True))
        shapes = {choice.member: choice.shape for choice in selection.choices}
        plan = Plan(
            {name: worded(member.candidate, shared) for name, member in members.items()},
            {name: shapes.get(member, next(iter(member.shapes))) for name, member in members.items()},
            Approach(tree_scale(selection.objective)),
            lambda _: 0,
            None,
            may_adjust=False,
        )
        raw = [member for member in selection.pool.members_for(proposals.raw_for_trees()) if member.varies]
        scores = [_on_fresh_rows(selection, each, split.fresh, metric, seed) for each in (strongest, raw)]
        fitted = fit_plan(problem, np.arange(len(problem)) if steering.refit else split.development, plan, seed)
    total = sum(importance for importance in tree_fit.importance.values() if importance > 0) or 1
    columns = tuple(
        TreeColumn(name, round(max(tree_fit.importance[member], 0) / total, 4), member in raw, _levels(member))
        for name, member in members.items()
    )
    findings = findings_of(selection, proposals, [], fitted, steering, has_fresh_rows=bool(len(split.fresh)))
    return Discovery(fitted, replace(findings, for_trees=TreeFindings(columns, split.label, *scores)), split)


def choose_for_trees(
    problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> tuple[UsersCandidates, Selection, TreeFit]:
    additive = replace(steering, max_features=min(steering.max_features, Steering.max_features + len(steering.include)))
    metric = lead_metric(problem, steering.metric)
    proposals, seeds, selection = choose_features(problem, rows, tables, additive, metric, progress)
    progress("Judging with trees", 0, 1)
    columns = selection.pool.members_for(proposals.raw_for_trees() if steering.candidates is None else seeds)
    tree_fit = TreeSelection(selection, proposals, columns, steering.seed).choose(steering.max_features)
    return proposals, selection, tree_fit


def _on_fresh_rows(
    selection: Selection, members: list[Binned], rows: Indices, metric: str, seed: int
) -> Evaluation | None:
    if not (members and len(rows)):
        return None
    problem = selection.objective.problem
    values = problem.batch(rows).values([selection.pool.learner.frozen(member.candidate) for member in members])
    return problem.evaluate(rows, boosted_trees(selection.objective, members, values, seed), (metric,))


def _levels(member: Binned) -> tuple[bool | int | float | str, ...] | None:
    """A yes/no feature is a number."""
    if member.levels is None or any(isinstance(level, bool) for level in member.levels.levels):
        return None
    return member.levels.levels
