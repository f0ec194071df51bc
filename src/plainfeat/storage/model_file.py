"""The files of a model and of features: JSON that a person can read and diff. Loading one runs no code."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from plainfeat.checks.history import needs_by_name
from plainfeat.checks.inputs.reads import FeatureInputs
from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node, tables_in
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.matrices import Encoding
from plainfeat.models.metrics import metrics_for
from plainfeat.models.question import Population, Question
from plainfeat.search.results.findings import Findings, StructureFindings
from plainfeat.storage import saved_json
from plainfeat.storage.fingerprints import (
    Setting,
    by_fingerprint,
    check_meanings,
    prediction_settings,
    reading_settings,
)
from plainfeat.storage.migrations import format_1, summaries
from plainfeat.storage.migrations.steps import FORMAT_VERSION
from plainfeat.tables.readings import Reading


@dataclass(frozen=True)
class SavedModel(Definitions):
    """The contents of a model file, as Python objects."""

    question: Question
    additive: AdditiveModel
    findings: Findings

    def settings(self) -> list[Setting]:
        nodes = [self.question.target, *self.features.values()]
        return [
            *prediction_settings(self.question, self.additive),
            *reading_settings(nodes, self.time, self.columns, self.readings),
        ]


@dataclass(frozen=True)
class _Feature:
    sentence: str
    definition: Node


@dataclass(frozen=True)
class ModelFile:
    """The keys of a model file, in their order."""

    format: Literal["plainfeat model"]
    format_version: int
    question: Question
    time: str | None
    tables: tuple[str, ...]
    features: dict[str, _Feature]
    history: dict[str, str]
    model: AdditiveModel
    columns: dict[str, Column]
    readings: dict[str, dict[str, Reading]]
    frozen: dict[str, str]
    findings: Findings
    checksum: str


def write_model(saved: SavedModel, path: str | PathLike[str]) -> None:
    question = saved.question
    declarations, printer = saved_json.declare_tables([question.target, *saved.features.values()], question.population)
    file = ModelFile(
        "plainfeat model",
        FORMAT_VERSION,
        question,
        saved.time,
        declarations,
        {name: _Feature(sentence(node), node) for name, node in saved.features.items()},
        {name: repr(need) for name, need in needs_by_name([*saved.features.values(), *question.conditions]).items()},
        saved.additive,
        dict(saved.columns),
        {table: dict(columns) for table, columns in saved.readings.items()},
        by_fingerprint(saved.settings()),
        saved.findings,
        "",
    )
    saved_json.write(file, printer, checked_path(path))


def read_model(path: str | PathLike[str]) -> SavedModel:
    content, name = saved_json.content_of(Path(path)), Path(path).name
    file: ModelFile = saved_json.validated(ModelFile, content, name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    saved = SavedModel(nodes, file.time, file.columns, file.readings, file.question, file.model, file.findings)
    sentences = {feature: written.sentence for feature, written in file.features.items()}
    fingerprints = {term.feature: term.fingerprint for term in file.model.terms}
    check_meanings(saved.features, fingerprints, sentences, file.frozen, saved.settings(), name)
    saved_json.verify_checksum(content, name)
    _check_findings(saved, name)
    if content["format_version"] == FORMAT_VERSION:
        return saved
    has_column_statistics = bool(content["findings"].get("norms", {}).get("inputs"))
    readers = FeatureInputs(nodes, file.model, file.time, None)
    statistics = summaries.completed(
        file.findings.fit_statistics, readers, file.question.conditions, has_column_statistics
    )
    saved = replace(saved, findings=replace(file.findings, fit_statistics=statistics))
    if content["format_version"] > 1:
        return saved
    nodes = format_1.upgraded_features(nodes, file.columns)
    question = format_1.upgraded_question(file.question, file.columns)
    return replace(saved, features=nodes, question=question, additive=format_1.upgraded_model(file.model, nodes))


def _check_findings(saved: SavedModel, file_name: str) -> None:
    """Refuse findings that name a metric, feature or table that the model does not have."""
    findings, names = saved.findings, set(saved.features)
    metrics = metrics_for(saved.additive.task.name, saved.question.family)
    scored = [findings.fresh.evaluation, *(r.evaluation for r in findings.fresh.references)] if findings.fresh else []
    is_sound = (
        findings.metric in metrics
        and all({findings.metric} <= each.scores.keys() <= set(metrics) for each in scored)
        and {finding.name for finding in findings.features} <= names
        and {unused.closest for unused in (findings.record.unused if findings.record else ())} <= {*names, None}
        and (findings.for_trees is None or {column.name for column in findings.for_trees.columns} == names)
        and findings.fit_statistics.features.keys() in (names, set())
        and findings.fit_statistics.logs.keys()
        <= {table.name for node in (*saved.features.values(), *saved.question.conditions) for table in tables_in(node)}
    )
    if not is_sound:
        raise PlainfeatError(f"{file_name} is damaged: its findings are not those of its model. Restore it.")


@dataclass(frozen=True)
class SavedFeatures(Definitions):
    """The contents of a features file. Only an unsupervised search has `findings` and a `population`."""

    encodings: tuple[Encoding, ...] | None = None
    findings: StructureFindings | None = None
    population: Population | None = None

    def settings(self) -> list[Setting]:
        return list(reading_settings(self.features.values(), self.time, self.columns, self.readings))


@dataclass(frozen=True)
class _FingerprintedFeature:
    sentence: str
    definition: Node
    fingerprint: str


@dataclass(frozen=True)
class FeaturesFile:
    """The keys of a features file, in their order."""

    format: Literal["plainfeat features"]
    format_version: int
    time: str | None
    population: Population | None
    tables: tuple[str, ...]
    features: dict[str, _FingerprintedFeature]
    encodings: tuple[Encoding, ...] | None
    columns: dict[str, Column]
    readings: dict[str, dict[str, Reading]]
    frozen: dict[str, str]
    findings: StructureFindings | None
    checksum: str


def write_features(saved: SavedFeatures, path: str | PathLike[str]) -> None:
    declarations, printer = saved_json.declare_tables(saved.features.values(), saved.population)
    file = FeaturesFile(
        "plainfeat features",
        FORMAT_VERSION,
        saved.time,
        saved.population,
        declarations,
        {name: _FingerprintedFeature(sentence(n), n, fingerprint(n)) for name, n in saved.features.items()},
        saved.encodings,
        dict(saved.columns),
        {table: dict(columns) for table, columns in saved.readings.items()},
        by_fingerprint(saved.settings()),
        saved.findings,
        "",
    )
    saved_json.write(file, printer, checked_path(path))


def holds_features(path: str | PathLike[str]) -> bool:
    return bool(saved_json.content_of(Path(path))["format"] == "plainfeat features")


def read_features(path: str | PathLike[str]) -> SavedFeatures:
    content, file_name = saved_json.content_of(Path(path)), Path(path).name
    file: FeaturesFile = saved_json.validated(FeaturesFile, content, file_name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    population = file.population
    saved = SavedFeatures(nodes, file.time, file.columns, file.readings, file.encodings, file.findings, population)
    fingerprints = {name: feature.fingerprint for name, feature in file.features.items()}
    sentences = {name: feature.sentence for name, feature in file.features.items()}
    check_meanings(nodes, fingerprints, sentences, file.frozen, saved.settings(), file_name)
    saved_json.verify_checksum(content, file_name)
    if file.findings and [kept.name for kept in file.findings.kept] != list(nodes):
        raise PlainfeatError(f"{file_name} is damaged: its findings are not of its features. Restore it.")
    if content["format_version"] == 1:
        nodes, population = format_1.upgraded_features(nodes, file.columns), format_1.upgraded_population(population)
    return replace(saved, features=nodes, population=population)
