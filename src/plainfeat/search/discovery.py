"""Runs the whole feature search, for an additive model or for trees, from labelled rows to fitted features."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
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
    undescribed,
    walk,
)
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.definitions.wording.words import record_noun, records_noun, singular, spoken
from plainfeat.inference.columns.profiles import columns_read, why_unread
from plainfeat.inference.logs.pace import is_a_closed_cohort, warm_up_end
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices
from plainfeat.models.metrics import Evaluation
from plainfeat.progress import Progress
from plainfeat.search.candidates import Candidate, by_name
from plainfeat.search.proposals import Proposals, UsersCandidates
from plainfeat.search.results.diagnosis import diagnose, unused_sources
from plainfeat.search.results.final_fit import FitPlan, Fitted, fit_plan
from plainfeat.search.results.findings import FeatureGroups, Findings, LeftOut, SearchRecord, TreeColumn, TreeFindings
from plainfeat.search.results.grouping import group_strongest, strongest
from plainfeat.search.results.holdout_scores import boosted_trees, score_holdout
from plainfeat.search.selection.approaches import following_the_level, on_the_best_scale, with_or_without_drift
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Approach, lead_metric
from plainfeat.search.selection.stepwise import Selector, single_threaded_blas
from plainfeat.search.selection.trees import TreeFit, TreeSelector, tree_scale
from plainfeat.search.settings import SETTINGS
from plainfeat.search.steering import Steering
from plainfeat.search.validation.folds import Folds
from plainfeat.search.validation.holdout import Split, set_aside

# Once the model has this many features, the search chooses between additive and multiplicative effects. It chooses
# early, because the choice affects which features are selected next.
_ENOUGH_FOR_A_SCALE = 3


@dataclass(frozen=True)
class Discovery:
    """The result of a search. `validated` is the model that was scored on the holdout, before any refit."""

    fitted: Fitted
    findings: Findings
    split: Split
    validated: Fitted | None = None


@single_threaded_blas()
def search(problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress) -> Discovery:
    metric, seed = lead_metric(problem, steering.metric), steering.seed
    split = set_aside(problem, steering.test, seed)
    proposals, offered, selector = choose_features(problem, split.development, tables, steering, progress)

    progress("Fitting and checking", 0, 1)
    offered = [member for member in offered if member.candidate.name is not None]
    members = strongest(selector, [member for member in offered if member.varies])
    choices = dict(zip(members, selector.choices, strict=False))
    plan = FitPlan(
        _as_saved({name: choice.member for name, choice in choices.items()}, proposals),
        {name: choice.shape for name, choice in choices.items()},
        selector.objective.approach,
        proposals.direction,
        SETTINGS.most_lines * max(len(choices), Steering.max_features) // Steering.max_features,
        dated_by=_dated_by(problem, selector.objective.folds, steering),
    )
    fitted, holdout = fit_plan(problem, split.development, plan, seed), None
    validated = fitted if len(split.holdout) else None
    if validated:
        holdout = score_holdout(selector, split, fitted, proposals.raw(), list(members.values()), metric, seed)
        fitted = fit_plan(problem, np.arange(len(problem)), fitted.plan, seed) if steering.refit else fitted

    raw = [c for c in proposals.raw() if steering.candidates is None and not steering.turns_down(c.node)]
    path, diagnoses = diagnose(selector, list(choices), metric)
    findings = replace(
        _findings_of(selector, proposals, offered, fitted, split, steering),
        fresh=holdout,
        path=path,
        features=diagnoses,
        grouping=group_strongest(selector, members),
        record=SearchRecord(unused=unused_sources(selector, list(choices), selector.pool.members_for(raw) + offered)),
    )
    return Discovery(fitted, findings, split, validated)


def choose_features(
    problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> tuple[UsersCandidates, list[Binned], Selector]:
    """Select features on `rows`. Return the candidate generator, the initial candidates and the final selector."""
    progress("Reading the columns", 0, 1)
    proposals = (Proposals if steering.candidates is None else UsersCandidates)(problem, rows, tables, steering)
    included, seeds, most = proposals.included(), proposals.seeds(), steering.max_features
    building = partial(progress, "Building candidates")
    selector = Selector.start(problem, rows, included + seeds, steering.seed, proposals, building)
    metric, steps = lead_metric(problem, steering.metric), count(1)

    def on_step() -> None:
        progress("Choosing features", min(next(steps), 2 * most), 2 * most)

    selector.include(selector.pool.members_for(included))
    for size in (min(_ENOUGH_FOR_A_SCALE, most), most):
        known = len(selector.choices)
        selector.select_forward(size, on_step)
        if size < most or len(selector.choices) > known or most <= _ENOUGH_FOR_A_SCALE:
            selector = on_the_best_scale(selector, metric)
    selector.eliminate_backward(most)
    selector.merge_parts()
    selector.add_interactions(most)
    selector.revise(on_step)
    selector.select_forward(most)
    selector.add_weak_columns(most)
    selector = with_or_without_drift(following_the_level(selector, metric, most), metric)
    selector.put_strongest_first()
    return proposals, selector.pool.members_for(seeds), selector


def _findings_of(
    selector: Selector, proposals: UsersCandidates, own: list[Binned], fitted: Fitted, split: Split, steering: Steering
) -> Findings:
    """Return the report data that every supervised search has. `own` holds the user's candidate features."""
    problem, columns, has_holdout = selector.objective.problem, tuple(proposals.columns()), len(split.holdout) > 0
    reason = "hardly varies, as known at the prediction time"
    unvarying = [LeftOut(str(member.candidate.name), reason) for member in own if not member.varies]
    named = {column.name for column in columns if column.left_out}
    cleaning = [note for profile in proposals.profiles() for note in profile.cleaning]
    own_notes = _notes(problem, fitted, has_holdout, steering.max_features > 0)
    return Findings(
        metric=lead_metric(problem, steering.metric),
        rows=len(fitted.rows),
        tried=len(selector.pool.tried),
        folds=len(selector.objective.folds),
        folding=selector.objective.folds.words,
        refitted=steering.refit and has_holdout,
        fresh=None,
        path=(),
        features=(),
        grouping=FeatureGroups(),
        columns=columns,
        left_out=(*(each for each in proposals.left_out if each.name not in named), *unvarying),
        assumed_known=_assumed_known(problem, fitted),
        notes=tuple(dict.fromkeys([*problem.notes, *cleaning, *own_notes])),
        learned=tuple(name for name, candidate in fitted.plan.candidates.items() if candidate.recipe),
    )


def _dated_by(problem: Problem, folds: Folds, steering: Steering) -> Col | None:
    """Return the date column that gives the model a separate intercept for each period, or None for one intercept.

    Separate intercepts are not used if they would make the holdout metric too optimistic. That happens if the model is
    meant for later rows, but is validated on rows from the training periods.
    """
    name = problem.clock or problem.time
    is_fair = problem.clock is not None or folds.is_forward or problem.question.split == "random"
    if name is None or not is_fair or is_a_closed_cohort(problem):
        return None
    column = Col(name, problem.columns.get(name, UNDECLARED))
    return None if why_unread(problem, column, steering.exclude) else column


def _as_saved(members: Mapping[str, Binned], proposals: UsersCandidates) -> dict[str, Candidate]:
    """Return the kept candidates in the form that a model saves. The user's own features stay as they were given."""
    tables = Counter(name for _, name in {(profile.table, profile.name) for profile in proposals.profiles()})
    shared, saved = {name for name, count in tables.items() if count > 1}, {}
    for name, member in members.items():
        node = _unambiguous(rewrite(member.candidate.node, _without_unread_totals), shared)
        saved[name] = member.candidate if member.candidate.name else replace(member.candidate, node=node)
    return saved


def _without_unread_totals(node: Node) -> Node:
    """Drop unused totals from a table made by grouping another, such as invoices made from invoice lines.

    The source columns of those totals are then not required at prediction time.
    """
    if not (isinstance(node, Aggregate) and (rollup := node.table.rollup)):
        return node
    read = {name for part in (node.argument, node.where) if part is not None for name in columns_in(part)}
    kept = tuple((name, total) for name, total in rollup.columns if name in read)
    return replace(node, table=replace(node.table, rollup=replace(rollup, columns=kept)))


def _assumed_known(problem: Problem, fitted: Fitted) -> tuple[str, ...]:
    """Return the used columns and tables that have no timestamp. They are assumed to be known at prediction time."""
    names = []
    for part in (part for node in fitted.features.values() for part in walk(node)):
        if isinstance(part, Col) and part.name != problem.time and not part.declared.known:
            names.append(part.name)
        elif isinstance(part, LookupValue) and not part.table.column(part.column).known:
            names.append(f"{part.table.name}.{part.column}")
        elif isinstance(part, Aggregate):
            if part.table.is_untimed:
                names.append(part.table.name)
            lookups = {lookup.name: lookup for lookup in part.table.stored.linked()}
            read = ((lookups[table], name) for table, name in columns_read(part) if table in lookups)
            names += [f"{lookup.name}.{name}" for lookup, name in read if not lookup.column(name).known]
    return tuple(dict.fromkeys(names))


def _notes(problem: Problem, fitted: Fitted, has_holdout: bool, was_searched: bool) -> list[str]:
    notes = []
    if not fitted.features and was_searched:
        notes.append("No feature predicts better than chance would, so the model is the baseline alone.")
    if not has_holdout:
        notes.append("No rows were held out, so there is no honest score yet. Use evaluate on new rows.")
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


def _unambiguous(node: Node, shared: set[str]) -> Node:
    """Add the table's name to a feature's description, if the feature's column name occurs in several tables."""
    words = sentence(node)
    match undescribed(node):
        case LookupValue(table, column) if column in shared:
            owner, joiner = record_noun(table), "of the"
        case Aggregate(table=table, argument=Col(column)) if column in shared:
            owner, joiner = records_noun(table), "in"
        case _:
            return node
    names = (singular(owner).lower(), spoken(table.name).lower())
    is_clear = " of the " in words or any(name in words.lower() for name in names)
    return node if is_clear else Feature(node).described(f"{words} {joiner} {owner}").node


@single_threaded_blas()
def search_for_trees(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> Discovery:
    """Select features for boosted trees.

    An additive model is also fitted on them, only so that drift checks can estimate how much a change matters.
    """
    metric, seed = lead_metric(problem, steering.metric), steering.seed
    split = set_aside(problem, steering.test, seed)
    proposals, selector, fit = choose_for_trees(problem, split.development, tables, steering, progress)
    progress("Fitting and checking", 0, 1)
    ranked, raw = fit.strongest_first(), selector.pool.varying(proposals.raw_for_trees())
    members = dict(zip(by_name([member.candidate for member in ranked]), ranked, strict=True))
    chosen_shapes = {choice.member: choice.shape for choice in selector.choices}
    shapes = {name: chosen_shapes.get(member, member.plainest_shape) for name, member in members.items()}
    approach = Approach(tree_scale(selector.objective))
    plan = FitPlan(_as_saved(members, proposals), shapes, approach, lambda _: 0, None, may_adjust=False)

    def holdout_score(inputs: list[Binned]) -> Evaluation | None:
        if not (inputs and len(split.holdout)):
            return None
        values = problem.batch(split.holdout).values([selector.pool.learner.frozen(m.candidate) for m in inputs])
        return problem.evaluate(split.holdout, boosted_trees(selector.objective, inputs, values, seed), (metric,))

    fitted = fit_plan(problem, np.arange(len(problem)) if steering.refit else split.development, plan, seed)
    shares = {member: max(fit.importance[member], 0) / (fit.total_importance or 1) for member in ranked}
    columns = tuple(TreeColumn(name, round(shares[m], 4), m in raw, _levels(m)) for name, m in members.items())
    for_trees = TreeFindings(columns, split.label, holdout_score(ranked), holdout_score(raw))
    findings = _findings_of(selector, proposals, [], fitted, split, steering)
    return Discovery(fitted, replace(findings, for_trees=for_trees), split)


def choose_for_trees(
    problem: Problem, rows: Indices, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> tuple[UsersCandidates, Selector, TreeFit]:
    """Select features for trees on these rows, starting from those that `choose_features` selects."""
    additive = replace(steering, max_features=min(steering.max_features, Steering.max_features + len(steering.include)))
    proposals, seeds, selector = choose_features(problem, rows, tables, additive, progress)
    progress("Judging with trees", 0, 1)
    columns = selector.pool.members_for(proposals.raw_for_trees()) if steering.candidates is None else seeds
    return proposals, selector, TreeSelector(selector, columns, steering.seed).choose(steering.max_features)


def _levels(member: Binned) -> tuple[bool | int | float | str, ...] | None:
    """Return a categorical feature's categories, or None if it is numeric. Trees read a boolean as a number."""
    if member.levels is None or any(isinstance(level, bool) for level in member.levels.levels):
        return None
    return member.levels.levels
