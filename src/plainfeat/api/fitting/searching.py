"""Runs the search that a request asks for, and gathers what a model is made of."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from plainfeat.api.asking import arguments
from plainfeat.api.asking.arguments import Features
from plainfeat.api.asking.options import DEFAULTS, Options
from plainfeat.api.asking.request import Request
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.fitting.descriptives import descriptives_of
from plainfeat.api.fitting.redeclaring import unobserved_seconds
from plainfeat.api.fitting.training import Training
from plainfeat.api.monitoring import fitted_statistics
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


def refuse_options_of_a_search(options: Mapping[str, Any]) -> None:
    if misplaced := {"include", "candidates", "max_features", "exclude", "meaning", "holidays"} & set(options):
        raise PlainfeatError(f"fit keeps every feature, so it takes no {min(misplaced)}. Use discover to choose.")


def keeping_all(features: Features, options: Mapping[str, Any]) -> Options:
    """The options of a search that has nothing to choose."""
    refuse_options_of_a_search(options)
    count = len(arguments.named_nodes(features, "features"))
    return replace(DEFAULTS.updated(options), include=features, candidates={}, max_features=count)


def searched(request: Request, progress: Progress) -> ModelParts:
    return parts_of(request, search(request.problem, request.reading.tables, request.steering, progress))


def parts_of(request: Request, found: Discovery) -> ModelParts:
    problem, reading = request.problem, request.reading
    learned = (*(term.basis for term in found.fitted.model.terms), found.findings.for_trees)
    features = FeatureSet.frozen(found.fitted.features, problem.batch(), problem.columns, learned)
    statistics = fitted_statistics(problem, found.fitted.features, found.fitted.model)
    findings = replace(
        found.findings,
        tables=schema_words(reading.schema),
        checks=problem.checks,
        joins=joins_of(problem, reading.tables),
        norms=statistics,
        record=replace(found.findings.record or SearchRecord(), unobserved_seconds=unobserved_seconds(problem)),
    )
    if findings.for_trees is None:
        findings = replace(findings, descriptives=descriptives_of(problem, found.fitted, findings.columns))
    return ModelParts(features, found.fitted.model, request.question, findings, Training(problem, found.fitted))
