"""Drafts a project file: the reading of the user's tables, written out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError, did_you_mean, without_secrets
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.inference.schema.reading import date_tables, link_tables
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.schema.subject import Choice, time_choice, with_likeliest_rows
from plainfeat.storage.project_examples import example_features, example_target, pace_of
from plainfeat.storage.toml_text import assignment, comment, dotted_key
from plainfeat.tables.connections.addresses import is_address, without_password
from plainfeat.tables.formats.cloud import address_of
from plainfeat.tables.formats.databases import opened, unread_among, within_reach
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.formats.writing import write_atomically
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Hints:
    """What the user has settled already."""

    target: str | None
    entity: tuple[str, ...]
    time: str | None
    columns: Mapping[str, Column]


def write_draft(path: Path, files: Sequence[Path], hints: Hints, database: str | None = None) -> list[Choice]:
    """Gives the guesses to check, each of which is a comment in the file too."""
    if os.path.lexists(path):
        raise PlainfeatError(f"{path} exists already, and a draft never replaces a file. Choose another output path.")
    sources = _sources(files, database)
    inputs, choices = with_likeliest_rows(_inputs(sources, hints))
    schema = date_tables(inputs, link_tables(inputs))
    choices += _table_choices(inputs, schema)
    if not hints.target:
        drafted = "The drafted target is whether there will be another record."
        advice = drafted if inputs.log else f"Set target to a column of {schema.rows.label}."
        choices.append((None, f"What should be predicted? {advice}"))

    def remarks(table: str | None) -> list[str]:
        return [line for about, words in choices if about == table for line in comment(f"CHOOSE: {words}")]

    rows = next((name for name in sources if inputs.database.table(name) is inputs.rows), None)
    sections = [[*remarks(None), *_database(database, path.parent), *_top(inputs, hints, sources, rows, path.parent)]]
    if rows is not None and (own := _with_types(schema.rows, schema.columns, schema.time)):
        sections.append(["[columns]", *_columns(own)])
    for name in (name for name in sources if name != rows):
        sections.append([*remarks(name), *_table(name, sources[name], inputs, schema, path.parent)])
    examples = (assignment(name, value=text) for name, text in example_features(inputs, schema).items())
    sections.append(["# Examples. `plainfeat compute` gives their values.", "[features]", *examples])
    text = "\n\n".join("\n".join(lines) for lines in sections) + "\n"
    write_atomically(path, lambda target: target.write_text(text, encoding="utf-8"))
    return choices


def _sources(files: Sequence[Path], database: str | None) -> dict[str, object]:
    sources: dict[str, object] = {}
    for file in dict.fromkeys(files):
        name = table_name(file)
        while name in sources:
            name += "_"
        sources[name] = file
    with opened(database) as tables:
        stored = {name: tables[name] for name in within_reach(tables, ()) if name not in sources}
        unread = unread_among(stored)
    sources |= {name: table for name, table in stored.items() if name not in unread}
    if not sources:
        raise PlainfeatError("The database has no table with any records.")
    return sources


def _inputs(sources: Mapping[str, object], hints: Hints) -> Inputs:
    database = Database(sources, learning=True)
    tables = [database.table(name) for name in sources]
    names = [column for table in tables for column in table.names]
    for column in hints.columns.keys() - set(names):
        raise PlainfeatError(f'None of the files has a column "{column}". {did_you_mean(column, names)}')
    for table in tables:
        if table.height == 0:
            raise PlainfeatError(f"There are no rows in {table.label}.")
        # A column that can't be read is refused now, with the flag that settles it.
        table.preload(table.names)
        for name in (name for name in table.names if not table.why_unusable(name)):
            table.column(name, hints.columns.get(name, UNDECLARED))
    target, undeclared = hints.target or "", tuple(sources)
    return Inputs(
        database, tables[0], target, undeclared=undeclared, time=hints.time, entity=hints.entity, columns=hints.columns
    )


def _table_choices(inputs: Inputs, schema: Schema) -> Iterator[Choice]:
    specs = {spec.name: spec for spec in schema.tables}
    for name, doubt in schema.doubts.items():
        spec, times = specs.get(name), time_columns(inputs.database.table(name), schema.columns)
        if spec and spec.time and len(times) > 1:
            yield name, time_choice(spec.time, spec.known, [time for time in times if time != spec.time])
        else:
            yield name, doubt
    yield from ((name, f"It is left out, as {reason}") for name, reason in schema.unused.items())


def _database(database: str | None, folder: Path) -> Iterator[str]:
    if database is not None and not is_address(database):
        yield assignment("database", value=_relative(Path(database), folder))
    elif database is not None:
        yield assignment("database", value=without_password(database)) + "  # a password goes in PGPASSWORD or .pgpass"


def _top(inputs: Inputs, hints: Hints, sources: Mapping[str, object], rows: str | None, folder: Path) -> Iterator[str]:
    target = hints.target
    if log := inputs.log:
        pace = pace_of(inputs.database.time_column(log))
        yield assignment("log", value=log.name)
        yield assignment("every", value=pace.every) + "  # when predictions are made"
        target = target or example_target(log, pace)
    else:
        file = sources[str(rows)]
        yield assignment("rows", value=_relative(file, folder) if isinstance(file, Path) else rows)
        if inputs.time is not None:
            yield assignment("time", value=inputs.time)
    yield '# target = "..."' if target is None else assignment("target", value=target)
    if inputs.time is not None:
        yield '# horizon = "1mo"  # how far past the prediction time a target column looks'
        yield '# label_delay = "30d"  # how much longer it takes until its value is settled'
    yield "include = []  # the features from below that discover puts in first"


def _table(name: str, source: object, inputs: Inputs, schema: Schema, folder: Path) -> Iterator[str]:
    head, table = [f"[{dotted_key('tables', name)}]"], inputs.database.sources.as_given(name)
    if isinstance(source, Path):
        head.append(assignment("file", value=_relative(source, folder)))
    if (spec := schema.declarations.get(name)) is not None:
        yield from head
        for key, value in _stated(spec).items():
            if value is not None:
                yield assignment(key, value=value[0] if isinstance(value, tuple) and len(value) == 1 else value)
        for link in spec.links:
            to = link.lookup.name if len(link.columns) == 1 else {"to": link.lookup.name, "by": link.columns}
            yield assignment("links", link.columns[0], value=to)
        own = {name: column for name, column in spec.columns if name not in spec.inherited}
        yield from _columns(_with_types(table, own), "columns")
    elif any(name == each.name for spec in schema.tables for each in (spec, *spec.linked(), *spec.ancestors())):
        yield "# One declaration can't say all that was read of this table, so discover reads it again."
        yield from head if isinstance(source, Path) else ()
    else:
        days = (day for day in time_columns(table, {}) if schema.rows.has(day) and table.time(day).is_unique().all())
        unsettled = [assignment("key", value=day)] if (day := next(days, None)) else ['key = "..."', 'time = "..."']
        yield from (f"# {line}" for line in [*head, *unsettled])


def _stated(spec: TableSpec) -> dict[str, object]:
    parent = spec.parent if spec.parent and not spec.parent.is_lookup else None
    key, on = (parent.columns, parent.ids) if parent else (spec.key, spec.on)
    stated = {"type": spec.role, "parent": parent and parent.table.name, "key": key, "on": None if on == key else on}
    if parent and not parent.has_own_time:
        return dict(stated)
    via = spec.parent.columns if spec.parent and spec.parent.is_lookup else None
    times = {"time": False if spec.is_untimed else spec.time, "time_via": via, "known": spec.known, "zone": spec.zone}
    return {**stated, **times, "scheduled": spec.scheduled or None, "until": spec.until}


def _with_types(table: Table, declared: Mapping[str, Column], but: str | None = None) -> dict[str, Column]:
    """With what `compute` would not see by itself: which times are dates, and which numbers are times."""
    columns = {name: column for name, column in declared.items() if table.has(name)}
    for name in (name for name in time_columns(table, declared) if name != but):
        column = columns.get(name, UNDECLARED)
        if table.column(name, column).dtype == pl.Date:
            column = replace(column, kind=column.kind or Kind.DATE)
        format = table.readings()[name].format if name in table.readings() else None
        columns[name] = replace(column, format=format) if format in EPOCHS or digit_count(format) else column
    return {name: column for name, column in columns.items() if column != UNDECLARED}


def _columns(columns: Mapping[str, Column], *keys: str) -> Iterator[str]:
    for name, column in columns.items():
        why = "  # no time of day, so known once its day has ended" if column.kind == "date" else ""
        yield assignment(*keys, name, value=column.stated()) + why


def _relative(file: Path, folder: Path) -> str:
    """The path from `folder`, unless the two have only the root in common."""
    if address := address_of(file):
        return without_secrets(address)
    whole = file.expanduser().absolute()
    located, start = whole.parent.resolve() / whole.name, folder.expanduser().resolve()
    are_near = located.parts[:2] == start.parts[:2]
    return Path(os.path.relpath(located, start) if are_near else located).as_posix()
