"""The model file: JSON that a person can read and diff. Loading it runs no code."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from plainfeat.checks.history import needs_by_name
from plainfeat.checks.inputs.reads import Readers
from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node, tables_in
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.metrics import metrics_for
from plainfeat.models.question import Question
from plainfeat.search.results.findings import Findings
from plainfeat.storage import saved_json
from plainfeat.storage.meanings import Setting, check_meanings, frozen, prediction_settings, reading_settings
from plainfeat.storage.migrations import format_1, summaries
from plainfeat.storage.migrations.steps import FORMAT_VERSION
from plainfeat.tables.readings import Reading


@dataclass(frozen=True)
class SavedModel(Definitions):
    """Everything that a model is."""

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
class _File:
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
    file = _File(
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
        frozen(saved.settings()),
        saved.findings,
        "",
    )
    saved_json.write(file, printer, checked_path(path))


def read_model(path: str | PathLike[str]) -> SavedModel:
    content, name = saved_json.content_of(Path(path)), Path(path).name
    file: _File = saved_json.validated(_File, content, name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    saved = SavedModel(nodes, file.time, file.columns, file.readings, file.question, file.model, file.findings)
    sentences = {feature: written.sentence for feature, written in file.features.items()}
    fingerprints = {term.feature: term.fingerprint for term in file.model.terms}
    check_meanings(saved.features, fingerprints, sentences, file.frozen, saved.settings(), name)
    saved_json.check_numbers(content, name)
    _check_findings(saved, name)
    if content["format_version"] == FORMAT_VERSION:
        return saved
    saved = _with_summaries(saved, has_sources=bool(content["findings"].get("norms", {}).get("inputs")))
    return _from_format_1(saved) if content["format_version"] == 1 else saved


def _with_summaries(saved: SavedModel, has_sources: bool) -> SavedModel:
    readers = Readers(saved.features, saved.additive, saved.time, None)
    norms = summaries.completed(saved.findings.norms, readers, saved.question.conditions, has_sources)
    return replace(saved, findings=replace(saved.findings, norms=norms))


def _from_format_1(saved: SavedModel) -> SavedModel:
    features = format_1.upgraded_features(saved.features, saved.columns)
    question = format_1.upgraded_question(saved.question, saved.columns)
    return replace(
        saved, features=features, question=question, additive=format_1.upgraded_model(saved.additive, features)
    )


def model_schema() -> dict[str, Any]:
    return saved_json.schema_of(_File, "plainfeat model")


def _check_findings(saved: SavedModel, file_name: str) -> None:
    """The names by which the findings refer to other parts of the file."""
    findings, names = saved.findings, set(saved.features)
    metrics = metrics_for(saved.additive.task.name, saved.question.family)
    scored = [findings.fresh.evaluation, *(r.evaluation for r in findings.fresh.references)] if findings.fresh else []
    is_sound = (
        findings.metric in metrics
        and all({findings.metric} <= each.scores.keys() <= set(metrics) for each in scored)
        and {finding.name for finding in findings.features} <= names
        and {unused.closest for unused in (findings.record.unused if findings.record else ())} <= {*names, None}
        and (findings.for_trees is None or {column.name for column in findings.for_trees.columns} == names)
        and findings.norms.features.keys() in (names, set())
        and findings.norms.logs.keys()
        <= {table.name for node in (*saved.features.values(), *saved.question.conditions) for table in tables_in(node)}
    )
    if not is_sound:
        raise PlainfeatError(f"{file_name} is damaged: its findings are not those of its model. Restore it.")
