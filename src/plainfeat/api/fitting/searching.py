"""Runs the search that a request asks for, and gathers what a model is made of."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

from plainfeat.api.asking import arguments
from plainfeat.api.asking.arguments import Features
from plainfeat.api.asking.options import DEFAULTS, Options
from plainfeat.api.asking.request import Request
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.descriptives import descriptives_of
from plainfeat.api.fitting.training import Training
from plainfeat.api.monitoring import fitted_statistics
from plainfeat.definitions.code import Printer
from plainfeat.errors import PlainfeatError
from plainfeat.inference.schema.joins import joins_of
from plainfeat.inference.schema.words import schema_words
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.question import Question
from plainfeat.progress import Progress
from plainfeat.search.discovery import Discovery, search
from plainfeat.search.results.findings import Findings, SearchRecord


class ModelParts(NamedTuple):
    features: FeatureSet
    additive: AdditiveModel
    question: Question
    findings: Findings
    training: Training


def keeping_all(features: Features, options: Mapping[str, Any]) -> Options:
    """The options of a search that has nothing to choose."""
    if misplaced := {"include", "candidates", "max_features", "exclude", "meaning", "holidays"} & set(options):
        raise PlainfeatError(f"fit keeps every feature, so it takes no {misplaced.pop()}. Use discover to choose.")
    count = len(arguments.named_nodes(features, "features"))
    return replace(DEFAULTS.updated(options), include=features, candidates={}, max_features=count)


def searched(request: Request, progress: Progress) -> ModelParts:
    return parts_of(request, search(request.problem, request.reading.tables, request.steering, progress))


def parts_of(request: Request, found: Discovery) -> ModelParts:
    problem, reading = request.problem, request.reading
    features = FeatureSet.frozen(found.fitted.features, problem.batch(), problem.columns)
    statistics = fitted_statistics(problem, found.fitted.features, found.fitted.model)
    findings = replace(
        found.findings,
        tables=schema_words(reading.schema),
        checks=problem.checks,
        joins=joins_of(problem, reading.tables),
        monotone=dict(request.steering.monotone),
        norms=statistics,
        record=_recorded(request, found.findings.record or SearchRecord()),
    )
    if findings.for_trees is None:
        findings = replace(findings, descriptives=descriptives_of(problem, found.fitted, findings.columns))
    return ModelParts(features, found.fitted.model, problem.question, findings, Training(problem, found.fitted))


def _recorded(request: Request, record: SearchRecord) -> SearchRecord:
    steering, printer = request.steering, Printer()
    return replace(
        record,
        tables=tuple(map(printer.declaration, request.reading.tables)),
        exclude=tuple(sorted(steering.exclude)),
        max_features=steering.max_features,
        test=steering.test.isoformat() if isinstance(steering.test, date) else steering.test,
        seed=steering.seed,
        check=request.is_checked,
        holidays=steering.holidays,
        turned_down=tuple(map(printer.node, steering.turned_down)),
    )
