"""The whole search, from labelled rows to a fitted model and its findings."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.nodes import Col, LookupValue, Node, TableSpec, walk
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import Indices
from plainfeat.models.fitting import TermPlan, fit_additive
from plainfeat.search.approaches import best_recency, best_scale
from plainfeat.search.bench import Bench, lead_metric, warmed_up
from plainfeat.search.candidates import Candidate, name_for
from plainfeat.search.diagnosis import diagnose, metric_path
from plainfeat.search.findings import Findings, Grouping, LeftOut
from plainfeat.search.fresh_look import look_at_fresh_rows
from plainfeat.search.fresh_rows import set_aside
from plainfeat.search.grouping import group_members
from plainfeat.search.pace import warm_up_end
from plainfeat.search.pool import Binned, Pool
from plainfeat.search.problem import Problem
from plainfeat.search.proposals import Proposals
from plainfeat.search.selection import Selection
from plainfeat.search.steering import Progress, Steering
from plainfeat.search.trial import drift_term

# The candidates that are grouped for the user, and that the boosted trees get.
STRONGEST = 40
_STRONGEST_PER_SUBJECT = 3
_MOST_RAW_COLUMNS = 30
SCALE_RACE = 4


@dataclass(frozen=True)
class Discovery:
    features: dict[str, Node]
    model: AdditiveModel
    findings: Findings


def search(problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress) -> Discovery:
    metric = lead_metric(problem, steering.metric)
    split = set_aside(problem, steering.test, steering.seed)
    progress("Reading the columns", 0, 1)
    proposals = Proposals(problem, split.development, tables, steering)
    included, seeds = proposals.included(), proposals.seeds()
    bench = Bench.of(
        problem, split.development, included + seeds, steering.seed, partial(progress, "Building candidates")
    )
    pool, folds = bench.pool, bench.trials[0].folds
    selection = _select(bench, proposals, steering, metric, progress)

    progress("Fitting and checking", 0, 1)
    strongest = _strongest(selection, proposals, steering)
    names = _names(strongest, len(selection.choices))
    features = {names[choice.member]: choice.member.candidate.node for choice in selection.choices}
    fitter = _Fitter(problem, selection, features, steering)
    fitted_rows = warmed_up(problem, split.development, list(features.values()))
    model, fresh = fitter.fit(fitted_rows), None
    if len(split.fresh):
        expected = model.expected(fitter.values_of(split.fresh), len(split.fresh))
        raw = _raw_members(selection, proposals)
        fresh = look_at_fresh_rows(selection, split, expected, raw, strongest, metric, steering.seed)
        if steering.refit:
            fitted_rows = warmed_up(problem, np.arange(len(problem)), list(features.values()))
            model = fitter.fit(fitted_rows)
    findings = Findings(
        metric=metric,
        rows=len(fitted_rows),
        tried=pool.tried,
        folds=len(folds),
        folding=folds.words,
        refitted=steering.refit and fresh is not None,
        fresh=fresh,
        path=metric_path(selection, metric),
        features=diagnose(selection, list(features), metric),
        grouping=_grouping(selection, names),
        columns=tuple(proposals.columns()),
        left_out=(*proposals.left_out, *_unvarying(pool, seeds)),
        assumed_known=_assumed_known(problem, features),
        notes=(*problem.notes, *_notes(problem, selection, features, fresh is not None)),
    )
    return Discovery(features, model, findings)


def _select(bench: Bench, proposals: Proposals, steering: Steering, metric: str, progress: Progress) -> Selection:
    pool, trials = bench.pool, bench.trials
    most, steps = steering.max_features, iter(range(1, 10**9))
    total = 2 * most + SCALE_RACE * (len(trials) - 1)

    def on_step() -> None:
        progress("Choosing features", min(next(steps), total), total)

    selections = [
        Selection(pool, trial, proposals.around, lambda c: steering.direction(c.node, c.name)) for trial in trials
    ]
    for selection in selections:
        selection.include([pool.member_for(candidate) for candidate in proposals.included()])
        selection.extend(min(most, SCALE_RACE), on_step)
    selection = best_scale(selections, metric)
    selection.extend(most, on_step)
    selection.retry(best_recency(selection, metric))
    selection.revise(on_step)
    kept = len(selection.choices)
    selection.extend(most)
    if len(selection.choices) > kept or REVISE_TWICE:
        selection.revise()
    selection.put_strongest_first()
    return selection


REVISE_TWICE = False


def _strongest(selection: Selection, proposals: Proposals, steering: Steering) -> list[Binned]:
    """The kept features, the user's candidates, and then in turn the best rivals for each place and for a next one."""
    members = [choice.member for choice in selection.choices]
    if steering.candidates is not None:
        members += [member for c in proposals.seeds()[:STRONGEST] if (member := selection.pool[c.node]).varies]
    queues = [
        [gain.member for gain in selection.rivals.get(member, [])] for member in members[: len(selection.choices)]
    ]
    queues += [selection.screened(selection.without(None)), selection.screened(selection.submodel([]))]
    chosen, subjects = dict.fromkeys(members), Counter[Hashable]()
    for rank in range(STRONGEST):
        for member in (queue[rank] for queue in queues if rank < len(queue)):
            if (
                len(chosen) < STRONGEST
                and member not in chosen
                and subjects[member.candidate.subject] < _STRONGEST_PER_SUBJECT
            ):
                subjects[member.candidate.subject] += 1
                chosen[member] = None
    return list(chosen)


def _names(members: list[Binned], kept: int) -> dict[Binned, str]:
    names = {member: member.candidate.name for member in members if member.candidate.name is not None}
    for member in members:
        if member not in names:
            names[member] = name_for(member.candidate.node, names.values())
    return {member: names[member] for member in members}


def _raw_members(selection: Selection, proposals: Proposals) -> list[Binned]:
    raw = proposals.raw()
    # They may be new to the pool, which is harmless now that the choice is made.
    members = [member for member in selection.pool.members_for(raw) if member.varies]
    return selection.screened(selection.submodel([]), members)[:_MOST_RAW_COLUMNS]


def _grouping(selection: Selection, names: dict[Binned, str]) -> Grouping:
    kept = [choice.member for choice in selection.choices]
    whole = selection.without(None)
    gains = selection.best_shapes(whole, [member for member in names if member not in kept])
    shares = selection.trial.judged_shares.sum()
    would_add = {
        names[g.member]: round(max(g.judged.sum() / shares, 0) / max(selection.loss, 1e-300), 5) for g in gains
    }
    return group_members(
        {name: member for member, name in names.items()}, [names[member] for member in kept], would_add
    )


def _unvarying(pool: Pool, seeds: list[Candidate]) -> list[LeftOut]:
    return [
        LeftOut(seed.name, "hardly varies among the rows, as known at the prediction time")
        for seed in seeds
        if seed.name is not None and not pool[seed.node].varies
    ]


def _assumed_known(problem: Problem, features: dict[str, Node]) -> tuple[str, ...]:
    names = []
    for part in (part for node in features.values() for part in walk(node)):
        if isinstance(part, Col) and part.name != problem.time and not part.declared.known:
            names.append(part.name)
        elif isinstance(part, LookupValue) and not part.table.column(part.column).known:
            names.append(f"{part.table.name}.{part.column}")
    return tuple(dict.fromkeys(names))


def _notes(problem: Problem, selection: Selection, features: dict[str, Node], has_fresh_rows: bool) -> list[str]:
    notes, trial, everything = [], selection.trial, np.arange(len(problem))
    if not features:
        notes.append("No feature predicts better than chance would, so the model is the baseline alone.")
    if not has_fresh_rows:
        notes.append("No rows were kept fresh, so there is no honest score yet. Use evaluate on new rows.")
    if (
        problem.at is not None
        and (end := warm_up_end(problem, features.values()))
        and (early := (problem.at < end).sum())
    ):
        skipped = len(warmed_up(problem, everything, list(features.values()))) < len(problem)
        notes.append(
            f"Skipped {early:,} early rows whose windows reach back before the log starts."
            if skipped
            else f"For {early:,} rows a window reaches back before the log starts, which looks like low activity."
        )
    if problem.at is not None and trial.approach.half_life is not None:
        notes.append("Recent rows count more than old ones, since that predicted later rows better.")
    return notes


class _Fitter:
    """Fits the chosen features, with their exact values, on any of the labelled rows."""

    def __init__(self, problem: Problem, selection: Selection, features: dict[str, Node], steering: Steering) -> None:
        self._problem, self._selection, self._features, self._steering = problem, selection, features, steering
        self._values = dict(zip(features, problem.batch().values(list(features.values())), strict=True))

    def values_of(self, rows: Indices) -> dict[str, pl.Series]:
        return {name: values[rows] for name, values in self._values.items()}

    def fit(self, rows: Indices) -> AdditiveModel:
        problem, approach, values = self._problem, self._selection.trial.approach, self.values_of(rows)
        plans = [
            TermPlan(name, fingerprint(node), choice.shape, values[name], self._steering.direction(node, name))
            for (name, node), choice in zip(self._features.items(), self._selection.choices, strict=True)
        ]
        at = None if problem.at is None else problem.at[rows]
        weights = problem.weights[rows] * approach.recency(at)
        return fit_additive(plans, problem.task, approach.scale, problem.outcomes[rows], weights, drift_term(at))
