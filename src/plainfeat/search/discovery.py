"""The whole search, from labelled rows to a fitted model and its findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import (
    Aggregate,
    Col,
    LookupValue,
    Node,
    TableSpec,
    aggregates_in,
    columns_in,
    rewrite,
    walk,
)
from plainfeat.inference.columns.profiles import columns_read, why_unread
from plainfeat.inference.logs.pace import is_a_closed_cohort, warm_up_end
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices
from plainfeat.progress import Progress
from plainfeat.search.ambiguity import shared_names, unambiguous
from plainfeat.search.candidates import Candidate
from plainfeat.search.proposals import Proposals, UsersCandidates
from plainfeat.search.results.diagnosis import diagnose
from plainfeat.search.results.final_fit import Fitted, Plan, fit_plan
from plainfeat.search.results.findings import Findings, Grouping, LeftOut, SearchRecord
from plainfeat.search.results.holdout_scores import look_at_fresh_rows
from plainfeat.search.results.runners_up import group_strongest, strongest
from plainfeat.search.results.unused import unused_sources
from plainfeat.search.selection.approaches import following_the_level, on_the_best_scale, with_or_without_drift
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.plain_model import add_weak_columns, eliminate_backward
from plainfeat.search.selection.sample import binned_sample, lead_metric, small_matrices
from plainfeat.search.selection.stepwise import Selection
from plainfeat.search.settings import SETTINGS
from plainfeat.search.steering import Steering
from plainfeat.search.validation.folds import Folds
from plainfeat.search.validation.holdout import Split, set_aside

# Whether effects add or multiply is first asked of this many features, since the answer guides the rest.
_ENOUGH_FOR_A_SCALE = 3


@dataclass(frozen=True)
class Discovery:
    """`judged` is the model that was scored on the fresh rows, before any refit."""

    fitted: Fitted
    findings: Findings
    split: Split
    judged: Fitted | None = None


@small_matrices()
def search(problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress) -> Discovery:
    metric, seed = lead_metric(problem, steering.metric), steering.seed
    split = set_aside(problem, steering.test, seed)
    proposals, seeds, selection = choose_features(problem, split.development, tables, steering, metric, progress)

    progress("Fitting and checking", 0, 1)
    offered = selection.pool.members_for(seed for seed in seeds if seed.name is not None)
    members = strongest(selection, [member for member in offered if member.varies])
    choices = dict(zip(members, selection.choices, strict=False))
    shared = shared_names(proposals.profiles())
    plan = Plan(
        {name: worded(choice.member.candidate, shared) for name, choice in choices.items()},
        {name: choice.shape for name, choice in choices.items()},
        selection.objective.approach,
        proposals.direction,
        SETTINGS.most_lines * max(len(choices), Steering.max_features) // Steering.max_features,
        dated_by=_dated_by(problem, selection.objective.folds, steering),
    )
    fitted, fresh = fit_plan(problem, split.development, plan, seed), None
    judged = fitted if len(split.fresh) else None
    if judged:
        fresh = look_at_fresh_rows(selection, split, fitted, proposals.raw(), list(members.values()), metric, seed)
        fitted = fit_plan(problem, np.arange(len(problem)), fitted.plan, seed) if steering.refit else fitted

    raw = (
        selection.pool.members_for(c for c in proposals.raw() if not steering.turns_down(c.node))
        if steering.candidates is None
        else []
    )
    path, diagnoses = diagnose(selection, list(choices), metric)
    findings = replace(
        findings_of(selection, proposals, offered, fitted, steering, has_fresh_rows=fresh is not None),
        fresh=fresh,
        path=path,
        features=diagnoses,
        grouping=group_strongest(selection, members),
        record=SearchRecord(unused=unused_sources(selection, list(choices), raw + offered)),
    )
    return Discovery(fitted, findings, split, judged)


def findings_of(
    selection: Selection,
    proposals: UsersCandidates,
    offered: list[Binned],
    fitted: Fitted,
    steering: Steering,
    *,
    has_fresh_rows: bool,
) -> Findings:
    """What any search with a target has to say. `offered` are the user's own candidates."""
    problem, columns = selection.objective.problem, tuple(proposals.columns())
    unvarying = [
        LeftOut(str(m.candidate.name), "hardly varies, as known at the prediction time")
        for m in offered
        if not m.varies
    ]
    named = {column.name for column in columns if column.left_out}
    cleaning = [note for profile in proposals.profiles() for note in profile.cleaning]
    own_notes = _notes(problem, fitted, has_fresh_rows, steering.max_features > 0)
    return Findings(
        metric=lead_metric(problem, steering.metric),
        rows=len(fitted.rows),
        tried=selection.pool.tried,
        folds=len(selection.objective.folds),
        folding=selection.objective.folds.words,
        refitted=steering.refit and has_fresh_rows,
        fresh=None,
        path=(),
        features=(),
        grouping=Grouping(),
        columns=columns,
        left_out=(*(each for each in proposals.left_out if each.name not in named), *unvarying),
        assumed_known=_assumed_known(problem, fitted),
        notes=tuple(dict.fromkeys([*problem.notes, *cleaning, *own_notes])),
        learned=tuple(name for name, candidate in fitted.plan.candidates.items() if candidate.recipe),
    )


def choose_features(
    problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering, metric: str, progress: Progress
) -> tuple[UsersCandidates, list[Candidate], Selection]:
    progress("Reading the columns", 0, 1)
    proposals = (Proposals if steering.candidates is None else UsersCandidates)(problem, rows, tables, steering)
    included, seeds, most = proposals.included(), proposals.seeds(), steering.max_features
    building = partial(progress, "Building candidates")
    selection = Selection(*binned_sample(problem, rows, included + seeds, steering.seed, building), proposals)
    steps = count(1)

    def on_step() -> None:
        progress("Choosing features", min(next(steps), 2 * most), 2 * most)

    selection.include(selection.pool.members_for(included))
    for size in (min(_ENOUGH_FOR_A_SCALE, most), most):
        known = len(selection.choices)
        selection.extend(size, on_step)
        if size < most or len(selection.choices) > known or most <= _ENOUGH_FOR_A_SCALE:
            selection = on_the_best_scale(selection, metric)
    eliminate_backward(selection, most)
    selection.merge()
    selection.add_interactions(most)
    selection.revise(on_step)
    selection.extend(most)
    add_weak_columns(selection, most)
    selection = with_or_without_drift(following_the_level(selection, metric, most), metric)
    selection.put_strongest_first()
    return proposals, seeds, selection


def _dated_by(problem: Problem, folds: Folds, steering: Steering) -> Col | None:
    """None where rows of the same periods judge a model that is meant for later ones: their levels would flatter it."""
    name = problem.clock or problem.time
    is_fair = problem.clock is not None or folds.is_forward or problem.question.split == "random"
    if name is None or not is_fair or is_a_closed_cohort(problem):
        return None
    column = Col(name, problem.columns.get(name, UNDECLARED))
    return None if why_unread(problem, column, steering.exclude) else column


def worded(candidate: Candidate, shared: frozenset[str]) -> Candidate:
    """A found candidate as the model keeps it."""
    if candidate.name:
        return candidate
    return replace(candidate, node=unambiguous(rewrite(candidate.node, _without_unread_totals), shared))


def _without_unread_totals(node: Node) -> Node:
    """The search rolls up every amount at once. A model that kept them all would need them all to score."""
    if not (isinstance(node, Aggregate) and (rollup := node.table.rollup)):
        return node
    read = {name for part in (node.argument, node.where) if part is not None for name in columns_in(part)}
    kept = tuple((name, total) for name, total in rollup.columns if name in read)
    return replace(node, table=replace(node.table, rollup=replace(rollup, columns=kept)))


def _assumed_known(problem: Problem, fitted: Fitted) -> tuple[str, ...]:
    names = []
    for part in (part for node in fitted.features.values() for part in walk(node)):
        if isinstance(part, Col) and part.name != problem.time and not part.declared.known:
            names.append(part.name)
        elif isinstance(part, LookupValue) and not part.table.column(part.column).known:
            names.append(f"{part.table.name}.{part.column}")
        elif isinstance(part, Aggregate):
            names += [part.table.name] * part.table.is_untimed
            lookups = {lookup.name: lookup for lookup in part.table.stored.linked()}
            read = ((lookups[table], name) for table, name in columns_read(part) if table in lookups)
            names += [f"{lookup.name}.{name}" for lookup, name in read if not lookup.column(name).known]
    return tuple(dict.fromkeys(names))


def _notes(problem: Problem, fitted: Fitted, has_fresh_rows: bool, was_searched: bool) -> list[str]:
    notes = []
    if not fitted.features and was_searched:
        notes.append("No feature predicts better than chance would, so the model is the baseline alone.")
    if not has_fresh_rows:
        notes.append("No rows were kept fresh, so there is no honest score yet. Use evaluate on new rows.")
    end = warm_up_end(problem, fitted.features.values())
    if problem.at is not None and end is not None and (early := int((problem.at < end).sum())):
        notes.append(
            f"Skipped {early:,} early rows whose windows reach back before the log starts."
            if len(fitted.rows) + early <= len(problem)
            else f"For {early:,} rows a window reaches back before the log starts, which looks like low activity."
        )
    for candidate in fitted.plan.candidates.values():
        if getattr(candidate.origin, "by_place", False):
            table = aggregates_in(candidate.node)[0].table.name
            notes.append(
                f'Records of one moment in "{table}" differ, and the last in the table counts as the latest. Declare '
                "its order, to keep that so if the table is sorted, or is in a database."
            )
    if (periods := fitted.model.periods) is not None:
        notes.append(
            f'A row whose "{periods.column}" is before {periods.ends[-1]} starts from the level of its own period, '
            "which the scorecard lists. Any other row starts from the baseline."
        )
    return notes
