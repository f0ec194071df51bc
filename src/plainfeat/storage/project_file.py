"""The project file, `plainfeat.toml`: files, declarations, features and options. Reading it runs no code."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Declaration, Events, Lookup, Versions
from plainfeat.definitions.columns import Column
from plainfeat.definitions.reader import read_feature
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.storage.file_text import read_bytes
from plainfeat.storage.project_layout import (
    TIMING_KEYS,
    ColumnSection,
    ProjectFile,
    ProjectMistakeError,
    ProjectOptions,
    RollupSection,
    TableSection,
    at_key,
    validated,
)
from plainfeat.tables.connections.addresses import is_address
from plainfeat.tables.formats.cloud import address_of
from plainfeat.tables.formats.databases import may_be_a_file

LARGEST_FILE_BYTES = 10_000_000
_TABLE_CLASSES = {"events": Events, "versions": Versions, "lookup": Lookup}


@dataclass(frozen=True)
class ProjectContents:
    """What a project file says, with its declarations and features parsed.

    rows: a file, a table of the `database`, or the declaration of the log that rows are made from.
    tables: the file of each table. columns: the declarations of the rows' columns.
    """

    rows: Path | History
    tables: Mapping[str, Path] = field(default_factory=dict)
    schema: tuple[Declaration, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    features: Mapping[str, Feature] = field(default_factory=dict)
    options: ProjectOptions = field(default_factory=ProjectOptions)
    # Not in the repr, because a database's address may hold a password.
    database: str | None = field(default=None, repr=False)


def read_project(path: str | os.PathLike[str]) -> ProjectContents:
    """Read a project file without opening any data. Its paths are relative to the file's folder."""
    file = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)
    content = _parsed(file)
    try:
        return _contents(validated(ProjectFile, content), file.parent)
    except PlainfeatError as error:
        raise PlainfeatError(f"{file.name}: {error}") from None


def _parsed(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(file, "project file", LARGEST_FILE_BYTES).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise PlainfeatError(f"{file.name} is not UTF-8 text, as TOML must be. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise PlainfeatError(
            f"{file.name} is not valid TOML: {error}. Each key comes once, and text goes in straight quotes: "
            "single ones around a formula or a Windows path."
        ) from None
    except RecursionError:
        raise PlainfeatError(f"{file.name} is nested too deeply to be a project file.") from None


def _contents(layout: ProjectFile, folder: Path) -> ProjectContents:
    def located(given: str) -> Path:
        return Path(given) if address_of(given) else folder / os.path.expanduser(given)  # noqa: PTH111

    declared = _declarations(layout)
    features = {}
    for name, feature in layout.features.items():
        with at_key("features", name):
            read = read_feature(feature.definition, declared.values())
            features[name] = read.described(feature.sentence, unit=feature.unit)
    if layout.where is not None:
        with at_key("where"):
            read_feature(layout.where, declared.values())
    with at_key("log"):
        rows = located(str(layout.rows)) if layout.log is None else _table_with_time(layout.log, declared, layout)
    if layout.database and layout.rows and not may_be_a_file(layout.rows, folder):
        rows = Path(layout.rows)
    options = layout.stated(*ProjectOptions.model_fields)
    if layout.text_model and located(layout.text_model).is_dir():
        options["text_model"] = str(located(layout.text_model))
    database = layout.database
    if database and not is_address(database):
        database = str(located(database))
    return ProjectContents(
        rows,
        {name: located(table.file) for name, table in layout.tables.items() if table.file},
        tuple(declared.values()),
        _columns(layout.columns),
        features,
        ProjectOptions(**options),
        database,
    )


def _declarations(layout: ProjectFile) -> dict[str, Declaration]:
    """Return the declared tables in the file's order, and then the rollups."""
    built: dict[str, Declaration] = {}
    for name in _in_dependency_order(layout.tables):
        with at_key("tables", name):
            built[name] = _declaration(name, layout.tables[name], built)
    declared = {name: built[name] for name in layout.tables if name in built}
    for name, rollup in layout.rollups.items():
        with at_key("rollups", name):
            if name in layout.tables:
                raise PlainfeatError("a table has this name already. Give the rollup another.")
            declared[name] = _rollup(name, rollup, _table_with_time(rollup.of, declared, layout), _lookups(declared))
    return declared


def _in_dependency_order(tables: Mapping[str, TableSection]) -> list[str]:
    """Return the names of the declared tables, each after its parent and the lookups that it links to."""
    lookups = [name for name, table in tables.items() if table.role == "lookup"]
    logs = [name for name, table in tables.items() if table.role == "events"]
    for name, table in tables.items():
        for column, link in table.links.items():
            if link.to not in lookups:
                advice = 'Give it a "key" and no "time".' if link.to in tables else did_you_mean(link.to, lookups)
                raise ProjectMistakeError(["tables", name, "links", column], f'"{link.to}" is not a lookup. {advice}')
        if (parent := table.parent) is not None and parent not in logs:
            advice = 'Give it a "key" and a "time".' if parent in tables else did_you_mean(parent, logs)
            raise ProjectMistakeError(["tables", name, "parent"], f'"{parent}" is not a table of events. {advice}')
    needs = {
        name: [*(link.to for link in table.links.values()), *filter(None, [table.parent])]
        for name, table in tables.items()
        if table.role
    }
    try:
        ordered = list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        name = cycle.args[1][0]
        key, what = ("parent", "parents") if tables[name].parent else ("links", "links")
        raise ProjectMistakeError(["tables", name, key], f"these {what} lead back here. Remove one of them.") from None
    return sorted(ordered, key=lambda name: name not in lookups)


def _declaration(name: str, table: TableSection, earlier: Mapping[str, Declaration]) -> Declaration:
    stated = table.stated(*TIMING_KEYS, "since", "until", "on", "zone", "label")
    if table.time is False:
        stated["time"] = None
    if table.parent is not None:
        stated["parent"] = earlier[table.parent]
    declared: Declaration = _TABLE_CLASSES[str(table.role)](
        name,
        key=table.key or None,
        **stated,
        columns=_columns(table.columns, "tables", name),
        derived=_formulas(table.derived, _lookups(earlier), "tables", name, "derived"),
        links={tuple(link.by or [column]): earlier[link.to] for column, link in table.links.items()},
    )
    return declared


def _rollup(name: str, rollup: RollupSection, source: History, lookups: list[Declaration]) -> History:
    columns = _formulas(rollup.columns, [source, *lookups], "rollups", name, "columns")
    if rollup.where is not None:
        with at_key("rollups", name, "where"):
            source = source.where(read_feature(rollup.where, lookups))
    return source.rollup(name, rollup.by, columns)


def _table_with_time(name: str, declared: Mapping[str, Declaration], layout: ProjectFile) -> History:
    timed = {each: table for each, table in declared.items() if isinstance(table, History)}
    if name in timed:
        return timed[name]
    if name in layout.tables:
        raise PlainfeatError(f'the table "{name}" needs a "key" and a "time" for this.')
    raise PlainfeatError(f'there is no table "{name}" under [tables]. {did_you_mean(name, layout.tables)}')


def _lookups(declared: Mapping[str, Declaration]) -> list[Declaration]:
    return [table for table in declared.values() if isinstance(table, Lookup)]


def _columns(sections: Mapping[str, ColumnSection], *keys: str) -> dict[str, Column]:
    columns = {}
    for name, section in sections.items():
        with at_key(*keys, "columns", name):
            columns[name] = Column(**section.stated(*ColumnSection.model_fields))
    return columns


def _formulas(texts: Mapping[str, str], tables: list[Declaration], *keys: str) -> dict[str, Feature]:
    formulas = {}
    for name, text in texts.items():
        with at_key(*keys, name):
            formulas[name] = read_feature(text, tables)
    return formulas
