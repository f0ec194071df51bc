"""Runs the feature search for a request, and assembles the fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.descriptives import descriptives_of
from plainfeat.api.fitting.reviewing import provenance_of, reviewed
from plainfeat.api.fitting.training import Training
from plainfeat.api.monitoring import fitted_statistics
from plainfeat.api.predictor import Predictor
from plainfeat.api.requests.request import SearchRequest
from plainfeat.definitions.nodes import TableSpec, aggregates_in
from plainfeat.definitions.windows import PreviousCalendar
from plainfeat.engine.aggregate.targets import seconds_unobserved
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.words import joins_of, schema_words
from plainfeat.progress import Progress
from plainfeat.search.discovery import Discovery, search
from plainfeat.search.results.findings import SearchRecord
from plainfeat.search.steering import Steering
from plainfeat.search.validation.cycles import CycleScores, scores_by_cycle

Search = Callable[[Problem, Sequence[TableSpec], Steering, Progress], Discovery]


def searched(request: SearchRequest, progress: Progress, search: Search = search) -> Predictor:
    """Run the search, and check that the model stays accurate on every day of the week and of the month.

    A model with calendar windows (such as "the previous calendar month") may be accurate only early in the week or
    month. If so, and the user did not choose the days on which to predict, the search runs again with rolling windows
    (such as "the last 30 days"). The model that is accurate on more days is kept.
    """

    def attempt(problem: Problem) -> tuple[Discovery, list[CycleScores]]:
        found = search(problem, request.reading.tables, request.steering, progress)
        return found, list(scores_by_cycle(problem, found.fitted) if request.steering.check else ())

    def weak_places(cycles: list[CycleScores]) -> int:
        return sum(scores.weak_places for scores in cycles)

    found, cycles = attempt(request.problem)
    generated = (candidate.node for candidate in found.fitted.plan.candidates.values() if candidate.name is None)
    has_calendar = any(isinstance(part.window, PreviousCalendar) for node in generated for part in aggregates_in(node))
    if request.is_for_any_day and has_calendar and weak_places(cycles):
        rolling = attempt(replace(request.problem, has_calendar_windows=False))
        found, cycles = rolling if weak_places(rolling[1]) < weak_places(cycles) else (found, cycles)
    failing = tuple(filter(None, (scores.off_cycle() for scores in cycles)))
    notes = (*found.findings.notes, *(each.words for each in failing))
    return _parts_of(request, replace(found, findings=replace(found.findings, off_cycle=failing, notes=notes)))


def _parts_of(request: SearchRequest, found: Discovery) -> Predictor:
    problem, reading = request.problem, request.reading
    learned = (*(term.basis for term in found.fitted.model.terms), found.findings.for_trees)
    features = FeatureSet.frozen(found.fitted.features, problem.batch(), problem.columns, learned)
    statistics = fitted_statistics(problem, found.fitted.features, found.fitted.model)
    findings = replace(
        reviewed(request, found),
        provenance=provenance_of(request, found),
        tables=schema_words(reading.schema),
        checks=problem.checks,
        joins=joins_of(problem, reading.tables),
        fit_statistics=statistics,
        record=replace(found.findings.record or SearchRecord(), unobserved_seconds=_unobserved_seconds(problem)),
    )
    if findings.for_trees is None:
        descriptives = descriptives_of(problem, found.fitted, features.definitions().features, findings.columns)
        findings = replace(findings, descriptives=descriptives)
    return Predictor(features, found.fitted.model, request.question, findings, Training(problem, found.fitted))


def _unobserved_seconds(problem: Problem) -> float:
    """Return how many seconds the target's event log continues after its declared end, `observed_until`.

    Return 0 if `observed_until` is not declared, or if it is not the same fixed time for all rows.
    """
    return max((seconds_unobserved(problem.batch(), part) for part in problem.question.fixed_ends), default=0.0)
