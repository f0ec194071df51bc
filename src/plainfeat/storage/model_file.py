"""The model file: JSON that a person can read and diff. Loading it runs no code."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Node, TableSpec, tables_in
from plainfeat.definitions.reader import read_declaration, read_feature, short_name
from plainfeat.definitions.sentences import sentence
from plainfeat.definitions.sources import Declaration
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.question import Population, Question
from plainfeat.search.findings import Findings
from plainfeat.tables.readings import Reading
from plainfeat.tables.writing import write_atomically

FORMAT_VERSION = 1
LARGEST_FILE_BYTES = 100_000_000

Readings = Mapping[str, Mapping[str, Reading]]
_LIST_OF_NUMBERS = re.compile(r"\[\n[-+.\deE,\s]+\n *\]")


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
class _Population:
    table: str
    every: str
    where: str | None


@dataclass(frozen=True)
class _Question:
    target: str
    horizon: str | None
    label_delay: str | None
    entity: tuple[str, ...]
    weight: str | None
    population: _Population | None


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
    question, population = saved.question, saved.question.population
    nodes = [
        question.target,
        *saved.features.values(),
        *([population.where] if population and population.where else []),
    ]
    tables = _first_of_each_name(
        [*([population.table] if population else []), *(t for n in nodes for t in tables_in(n))]
    )
    printer = Printer({table: short_name(table) for table in tables})
    file = _File(
        "plainfeat model",
        FORMAT_VERSION,
        _written_question(question, printer),
        saved.time,
        tuple(
            Printer({t: short_name(t) for t in tables[:index]}).declaration(table) for index, table in enumerate(tables)
        ),
        {name: _Feature(sentence(node), printer.node(node)) for name, node in saved.features.items()},
        saved.additive,
        dict(saved.columns),
        {table: dict(columns) for table, columns in saved.readings.items()},
        saved.findings,
    )
    text = _ADAPTER.dump_json(file, indent=2).decode()
    text = _LIST_OF_NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text)
    write_atomically(Path(path), lambda target: target.write_text(text + "\n", encoding="utf-8"))


def _written_question(question: Question, printer: Printer) -> _Question:
    population = None
    if (given := question.population) is not None:
        population = _Population(
            printer.table(given.table), given.every, printer.node(given.where) if given.where else None
        )
    horizon, label_delay = (None if wait is None else str(wait) for wait in (question.horizon, question.label_delay))
    return _Question(printer.node(question.target), horizon, label_delay, question.entity, question.weight, population)


def read_model(path: str | PathLike[str]) -> SavedModel:
    file = _validated(Path(path))
    tables: list[Declaration] = []
    for text in file.tables:
        tables.append(read_declaration(text, tables))
    asked, population = file.question, None
    if asked.population is not None:
        where = asked.population.where and read_feature(asked.population.where, tables).node
        population = Population(
            read_declaration(asked.population.table, tables).spec, asked.population.every, where or None
        )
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


def _first_of_each_name(tables: Iterable[TableSpec]) -> list[TableSpec]:
    """The tables that go by their names in the file. Another declaration of the same name is written out in place."""
    named: dict[str, TableSpec] = {}
    for table in tables:
        for spec in (*reversed(list(table.linked())), table):
            named.setdefault(spec.name, spec)
    return list(named.values())


def _validated(path: Path) -> _File:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise PlainfeatError(f"{path.name} is not a model file: those are under {LARGEST_FILE_BYTES // 10**6} MB.")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise PlainfeatError(f"Can't read the model file {path}: {error.strerror}.") from None
    except PlainfeatError:
        raise
    except (ValueError, RecursionError):
        raise PlainfeatError(f"{path.name} is not whole JSON. It may be cut short, or not a model file.") from None
    if not isinstance(content, dict) or content.get("format") != "plainfeat model":
        raise PlainfeatError(f"{path.name} is not a plainfeat model file.")
    if isinstance(version := content.get("format_version"), int) and version > FORMAT_VERSION:
        raise PlainfeatError(
            f"{path.name} is in format {version}, from a newer plainfeat; this one reads up to {FORMAT_VERSION}. "
            "Upgrade plainfeat."
        )
    try:
        return _ADAPTER.validate_python(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise PlainfeatError(f"{path.name} is damaged at {where}: {first['msg']}. Restore it, or fit again.") from None
