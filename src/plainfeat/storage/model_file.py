"""Reads and writes model files and features files.

They are JSON that a person can read and diff. Loading one runs no code.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from plainfeat.checks.history import needs_by_name
from plainfeat.checks.inputs.reads import FeatureInputs
from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.definitions.code import Printer, fingerprint
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Node, TableSpec, tables_in
from plainfeat.definitions.reader import read_declaration, short_name
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.engine.plans import Definitions
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.matrices import Encoding
from plainfeat.models.metrics import metrics_for
from plainfeat.models.question import Population, Question
from plainfeat.search.results.findings import Findings, StructureFindings
from plainfeat.storage.file_text import read_bytes
from plainfeat.storage.fingerprints import (
    Setting,
    by_fingerprint,
    check_meanings,
    checksum,
    prediction_settings,
    reading_settings,
)
from plainfeat.storage.migrations import format_1, summaries
from plainfeat.storage.migrations.steps import FORMAT_VERSION, migrated
from plainfeat.storage.records import ParsingContext, as_content, saved_type
from plainfeat.tables.formats.writing import write_atomically
from plainfeat.tables.readings import Reading

LARGEST_FILE_BYTES = 100_000_000
# The top-level keys that hold learned values. The checksum covers the numbers under these keys.
_LEARNED = ("model", "encodings", "findings")
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.\deE,\s]+\n *\]")


@dataclass(frozen=True)
class SavedModel(Definitions):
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
    """The top-level JSON keys of a model file, in the order in which they are written."""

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
    declarations, printer = _declare_tables([question.target, *saved.features.values()], question.population)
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
    _write(file, printer, checked_path(path))


def _read_model(content: dict[str, Any], name: str) -> SavedModel:
    file: ModelFile = _validated(ModelFile, content, name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    saved = SavedModel(nodes, file.time, file.columns, file.readings, file.question, file.model, file.findings)
    sentences = {feature: written.sentence for feature, written in file.features.items()}
    fingerprints = {term.feature: term.fingerprint for term in file.model.terms}
    check_meanings(saved.features, fingerprints, sentences, file.frozen, saved.settings(), name)
    _verify_checksum(content, name)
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
    """Raise an error if the saved search results name a metric, feature or table that the model does not have."""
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
    """The top-level JSON keys of a features file, in the order in which they are written."""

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
    declarations, printer = _declare_tables(saved.features.values(), saved.population)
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
    _write(file, printer, checked_path(path))


def read_saved(path: Path) -> SavedModel | SavedFeatures:
    content = _content_of(path)
    return (_read_features if content["format"] == "plainfeat features" else _read_model)(content, path.name)


def _read_features(content: dict[str, Any], file_name: str) -> SavedFeatures:
    file: FeaturesFile = _validated(FeaturesFile, content, file_name)
    nodes = {name: feature.definition for name, feature in file.features.items()}
    population = file.population
    saved = SavedFeatures(nodes, file.time, file.columns, file.readings, file.encodings, file.findings, population)
    fingerprints = {name: feature.fingerprint for name, feature in file.features.items()}
    sentences = {name: feature.sentence for name, feature in file.features.items()}
    check_meanings(nodes, fingerprints, sentences, file.frozen, saved.settings(), file_name)
    _verify_checksum(content, file_name)
    if file.findings and [kept.name for kept in file.findings.kept] != list(nodes):
        raise PlainfeatError(f"{file_name} is damaged: its findings are not of its features. Restore it.")
    if content["format_version"] == 1:
        nodes, population = format_1.upgraded_features(nodes, file.columns), format_1.upgraded_population(population)
    return replace(saved, features=nodes, population=population)


@dataclass(frozen=True)
class _Heading:
    """The JSON keys of a saved file that are parsed first, because the file's formulas depend on them."""

    time: str | None
    tables: tuple[str, ...]
    columns: dict[str, Column]


@cache
def _adapter(layout: type) -> TypeAdapter[Any]:
    return TypeAdapter(saved_type(layout))


def _declare_tables(nodes: Iterable[Node], population: Population | None) -> tuple[tuple[str, ...], Printer]:
    """Return the text that declares each table, and a printer that refers to those tables by name."""
    used = [table for node in nodes for table in tables_in(node)]
    if population is not None:
        used = [population.table, *used, *(tables_in(population.condition) if population.condition else ())]
    # If two different table declarations have the same name, only the first is referred to by that name. The second is
    # written out in full wherever it is used.
    named: dict[str, TableSpec] = {}
    for table in used:
        for spec in (*reversed(list(table.linked())), table):
            named.setdefault(spec.name, spec)
    tables = list(named.values())
    # A declaration can refer only to the tables before it.
    printers = [Printer({table: short_name(table) for table in tables[:count]}) for count in range(len(tables) + 1)]
    return tuple(map(Printer.declaration, printers, tables)), printers[-1]


def _write(file: object, printer: Printer, path: Path) -> None:
    """Write the dataclass `file` as JSON, after computing its `checksum`. Each list of numbers goes on one line."""
    try:
        text = to_json(as_content(file, printer), indent=2, inf_nan_mode="null").decode()
    except ValueError as error:
        raise PlainfeatError(f"Can't write {path}: {error}. Correct that name or value.") from None
    before, _, after = text.rpartition('"checksum": ""')
    text = f'{before}"checksum": "{_checksum_of(json.loads(text))}"{after}'
    text = _LIST_OF_NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    write_atomically(path, lambda target: target.write_text(text + "\n", encoding="utf-8"))


def _validated(layout: type, content: dict[str, Any], file_name: str) -> Any:
    """Return the parsed JSON, of any format version, as an instance of the dataclass `layout`."""
    try:
        current = migrated(content)
        heading = _adapter(_Heading).validate_python({part.name: current[part.name] for part in fields(_Heading)})
        context = ParsingContext([], heading.columns.get(heading.time, UNDECLARED).time_unit)
        for text in heading.tables:
            context.tables.append(read_declaration(text, context.tables))
        return _adapter(layout).validate_python(current, context=context)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise PlainfeatError(f"{file_name} is damaged: a part of it is missing. Restore it, or fit again.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        why = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise PlainfeatError(f"{file_name} is damaged at {where}: {why}. Restore it, or fit again.") from None


def _verify_checksum(content: dict[str, Any], file_name: str) -> None:
    if _checksum_of(content) != content["checksum"]:
        raise PlainfeatError(
            f"{file_name} is damaged: numbers in it have changed since it was saved. Restore it, or fit again."
        )


def _checksum_of(content: dict[str, Any]) -> str:
    return checksum([content.get(part) for part in _LEARNED])


def _content_of(path: Path) -> dict[str, Any]:
    """Return the parsed JSON of a saved file, after checking that this release can read its format."""
    text = read_bytes(path, "model file", LARGEST_FILE_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        raise PlainfeatError(f"{path.name} is not whole JSON. It may be cut short, or not a model file.") from None
    if not isinstance(content, dict) or content.get("format") not in ("plainfeat model", "plainfeat features"):
        raise PlainfeatError(f"{path.name} is not a plainfeat model file.")
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise PlainfeatError(
            f"{path.name} is in format {version}, from a newer plainfeat; this one reads up to {FORMAT_VERSION}. "
            "Upgrade plainfeat."
        )
    if type(version) is not int or version < 1:
        raise PlainfeatError(f"{path.name} is damaged: its format_version is not a whole number from 1 up.")
    return content
