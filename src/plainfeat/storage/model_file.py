"""The model file: JSON that a person can read and diff. Loading it runs no code."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Node
from plainfeat.definitions.reader import read_feature
from plainfeat.definitions.sentences import sentence
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.question import Question
from plainfeat.search.findings import Findings
from plainfeat.storage import saved_json
from plainfeat.storage.saved_json import FORMAT_VERSION, Readings, WrittenPopulation
from plainfeat.tables.readings import Reading


@dataclass(frozen=True)
class SavedModel:
    """Everything that a model is."""

    features: Mapping[str, Node]
    time: str | None
    columns: Mapping[str, Column]
    readings: Readings
    question: Question
    additive: AdditiveModel
    findings: Findings
    # Each feature's sentence when it was saved, for the message about an edited definition.
    sentences: Mapping[str, str] | None = None


@dataclass(frozen=True)
class _Feature:
    sentence: str
    definition: str


@dataclass(frozen=True)
class _Question:
    target: str
    horizon: str | None
    label_delay: str | None
    entity: tuple[str, ...]
    weight: str | None
    population: WrittenPopulation | None


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False, title="plainfeat model"))
@dataclass(frozen=True)
class _File:
    format: Literal["plainfeat model"]
    format_version: int
    question: _Question
    time: str | None
    tables: tuple[str, ...]
    features: dict[str, _Feature]
    model: AdditiveModel
    columns: dict[str, Column]
    readings: dict[str, dict[str, Reading]]
    findings: Findings


_ADAPTER = TypeAdapter(_File)


def write_model(saved: SavedModel, path: str | PathLike[str]) -> None:
    question = saved.question
    declarations, printer = saved_json.declare_tables([question.target, *saved.features.values()], question.population)
    file = _File(
        "plainfeat model",
        FORMAT_VERSION,
        _written_question(question, printer),
        saved.time,
        declarations,
        {name: _Feature(sentence(node), printer.node(node)) for name, node in saved.features.items()},
        saved.additive,
        dict(saved.columns),
        {table: dict(columns) for table, columns in saved.readings.items()},
        saved.findings,
    )
    saved_json.write(_ADAPTER, file, Path(path))


def _written_question(question: Question, printer: Printer) -> _Question:
    population = saved_json.written_population(question.population, printer)
    horizon, label_delay = (None if wait is None else str(wait) for wait in (question.horizon, question.label_delay))
    return _Question(printer.node(question.target), horizon, label_delay, question.entity, question.weight, population)


def read_model(path: str | PathLike[str]) -> SavedModel:
    file = saved_json.read(_ADAPTER, Path(path))
    tables = saved_json.read_tables(file.tables)
    asked, population = file.question, saved_json.read_population(file.question.population, tables)
    horizon, label_delay = (
        None if text is None else Duration.parse(text) for text in (asked.horizon, asked.label_delay)
    )
    return SavedModel(
        {name: read_feature(feature.definition, tables).node for name, feature in file.features.items()},
        file.time,
        file.columns,
        file.readings,
        Question(read_feature(asked.target, tables).node, horizon, label_delay, asked.entity, asked.weight, population),
        file.model,
        file.findings,
        {name: feature.sentence for name, feature in file.features.items()},
    )
