"""Drafts a project file: the schema that `discover` would infer, and a few example features."""

import os
import textwrap
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import tomlkit

from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import ADDITIVE_KINDS, QUANTITY_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.reader import read_feature, short_name
from plainfeat.definitions.wording.words import name_words
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError, did_you_mean, printable, without_secrets
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.labels.log_rows import usual_step
from plainfeat.inference.schema.column_types import kind_of, time_columns
from plainfeat.inference.schema.reading import date_tables, link_tables
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.schema.subject import Choice, time_choice, with_likeliest_rows
from plainfeat.models.question import Question
from plainfeat.storage.project_file import dotted_key
from plainfeat.tables.connections.addresses import is_address, without_password
from plainfeat.tables.formats.cloud import address_of
from plainfeat.tables.formats.databases import opened, tables_to_search, unreadable_tables
from plainfeat.tables.formats.files import table_name
from plainfeat.tables.formats.writing import write_atomically
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count
from plainfeat.tables.table import Table
from plainfeat.thresholds import MOST_NAMED

# Time lengths for the example features. Each key is the fewest days that the event log must span, and each value is
# (prediction horizon, feature window). The horizon is short enough to give many training periods, and the window is a
# few horizons long.
_EXAMPLE_LENGTHS = {240: ("1mo", "90d"), 70: ("1w", "28d"), 8: ("1d", "3d"), 0: ("1h", "3h")}
_USABLE_KINDS = QUANTITY_KINDS | {Kind.CATEGORY, Kind.FLAG}


@dataclass(frozen=True)
class Hints:
    """The values of the flags --target, --entity, --time and --column."""

    target: str | None
    entity: tuple[str, ...]
    time: str | None
    columns: Mapping[str, Column]


def write_draft(path: Path, files: Sequence[Path], hints: Hints, database: str | None = None) -> list[Choice]:
    """Write a draft project file. Return the guesses that the user should check.

    The guesses are also written in the file, as comments.
    """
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
        texts = (printable(f"CHOOSE: {words}") for about, words in choices if about == table)
        return [f"# {line}" for text in texts for line in textwrap.wrap(text, break_long_words=False)]

    rows = next((name for name in sources if inputs.database.table(name) is inputs.rows), None)
    top = [*remarks(None), *_database(database, path.parent)]
    if rows is not None:
        file = sources[rows]
        top.append(_assignment("rows", value=_relative(file, path.parent) if isinstance(file, Path) else rows))
    sections = [[*top, *_question(inputs, schema, hints.target)]]
    if rows is not None and (own := _with_types(schema.rows, schema.columns, schema.time)):
        sections.append(["[columns]", *_columns(own)])
    for name in (name for name in sources if name != rows):
        sections.append([*remarks(name), *_table(name, sources[name], inputs, schema, path.parent)])
    examples = (_assignment(name, value=text) for name, text in _example_features(inputs, schema).items())
    sections.append(["# Examples. `plainfeat compute` gives their values.", "[features]", *examples])
    text = "\n\n".join("\n".join(lines) for lines in sections) + "\n"
    write_atomically(path, lambda target: target.write_text(text, encoding="utf-8"))
    return choices


def _sources(files: Sequence[Path], database: str | None) -> dict[str, object]:
    """Return each file, and each readable table of the database, under a unique name."""
    sources: dict[str, object] = {}
    for file in dict.fromkeys(files):
        name = table_name(file)
        while name in sources:
            name += "_"
        sources[name] = file
    with opened(database) as tables:
        stored = {name: tables[name] for name in tables_to_search(tables, ()) if name not in sources}
        unread = unreadable_tables(stored)
    sources |= {name: table for name, table in stored.items() if name not in unread}
    if not sources:
        raise PlainfeatError("The database has no table with any records.")
    return sources


def _inputs(sources: Mapping[str, object], hints: Hints) -> UserInputs:
    database = Database(sources, learning=True)
    tables = [database.table(name) for name in sources]
    names = [column for table in tables for column in table.names]
    for column in hints.columns.keys() - set(names):
        raise PlainfeatError(f'None of the files has a column "{column}". {did_you_mean(column, names)}')
    for table in tables:
        if table.height == 0:
            raise PlainfeatError(f"There are no rows in {table.label}.")
        # Parse every column here, so that an ambiguous column raises an error that suggests the --column flag.
        table.preload(table.names)
        for name in (name for name in table.names if not table.why_unusable(name)):
            table.column(name, hints.columns.get(name, UNDECLARED))
    target, undeclared = hints.target or "", tuple(sources)
    return UserInputs(
        database, tables[0], target, undeclared=undeclared, time=hints.time, entity=hints.entity, columns=hints.columns
    )


def _table_choices(inputs: UserInputs, schema: Schema) -> Iterator[Choice]:
    """Yield a question for each table whose declaration is ambiguous, and a remark for each unused table."""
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
        yield _assignment("database", value=_relative(Path(database), folder))
    elif database is not None:
        yield _assignment("database", value=without_password(database)) + "  # a password goes in PGPASSWORD or .pgpass"


def _question(inputs: UserInputs, schema: Schema, target: str | None) -> Iterator[str]:
    """Yield the TOML lines that define the target and the prediction time."""
    if log := inputs.log:
        horizon, _ = _example_lengths(inputs.database, log)
        target = target or f"{short_name(log)}.next({literal(horizon)}).count() > 0"
        every = usual_step([Duration.parse(horizon)])
        # Ignore errors, because the user's target may read a table that is not declared in the draft yet.
        with suppress(PlainfeatError):
            node = read_feature(target, list(map(declaration_of, schema.tables)), declaration_of(log)).node
            every = usual_step([window.length for window in Question(node).windows])
        yield _assignment("log", value=log.name)
        yield _assignment("every", value=every) + "  # when predictions are made"
    elif inputs.time is not None:
        yield _assignment("time", value=inputs.time)
    yield '# target = "..."' if target is None else _assignment("target", value=target)
    if inputs.time is not None:
        yield '# horizon = "1mo"  # how far past the prediction time a target column looks'
        yield '# label_delay = "30d"  # how much longer it takes until its value is settled'
    yield "include = []  # the features from below that discover puts in first"


def _table(name: str, source: object, inputs: UserInputs, schema: Schema, folder: Path) -> Iterator[str]:
    """Yield one table's TOML lines. If its settings are unknown, they are commented out for the user to edit."""
    head, table = [f"[{dotted_key('tables', name)}]"], inputs.database.sources.as_given(name)
    if isinstance(source, Path):
        head.append(_assignment("file", value=_relative(source, folder)))
    if (spec := schema.declarations.get(name)) is not None:
        yield from head
        for key, value in _table_keys(spec).items():
            if value is not None:
                yield _assignment(key, value=value[0] if isinstance(value, tuple) and len(value) == 1 else value)
        for link in spec.links:
            to = link.lookup.name if len(link.columns) == 1 else {"to": link.lookup.name, "by": link.columns}
            yield _assignment("links", link.columns[0], value=to)
        own = {name: column for name, column in spec.columns if name not in spec.inherited}
        yield from _columns(_with_types(table, own), "columns")
    elif any(name == each.name for spec in schema.tables for each in (spec, *spec.linked(), *spec.ancestors())):
        yield "# One declaration can't say all that was read of this table, so discover reads it again."
        yield from head if isinstance(source, Path) else ()
    else:
        days = (day for day in time_columns(table, {}) if schema.rows.has(day) and table.time(day).is_unique().all())
        unsettled = [_assignment("key", value=day)] if (day := next(days, None)) else ['key = "..."', 'time = "..."']
        yield from (f"# {line}" for line in [*head, *unsettled])


def _table_keys(spec: TableSpec) -> dict[str, object]:
    """Return the TOML keys and values that declare the table. A key whose value is None is not written."""
    parent = spec.parent if spec.parent and not spec.parent.is_lookup else None
    key, on = (parent.columns, parent.ids) if parent else (spec.key, spec.on)
    parent_name = parent.table.name if parent else None
    stated = {"type": spec.role, "parent": parent_name, "key": key, "on": None if on == key else on}
    if parent and not parent.has_own_time:
        return dict(stated)
    via = spec.parent.columns if spec.parent and spec.parent.is_lookup else None
    times = {"time": False if spec.is_untimed else spec.time, "time_via": via, "known": spec.known, "zone": spec.zone}
    return {**stated, **times, "scheduled": spec.scheduled or None, "until": spec.until}


def _with_types(table: Table, declared: Mapping[str, Column], but: str | None = None) -> dict[str, Column]:
    """Return the `declared` columns, plus declarations for each time column except the one named `but`.

    Two facts must be declared, because the `compute` command does not infer them. One is that a column holds dates with
    no time of day. The other is the format of times that are stored as numbers.
    """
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
        yield _assignment(*keys, name, value=column.stated()) + why


def _relative(file: Path, folder: Path) -> str:
    """Return the path of `file` relative to `folder`, or an absolute path if they share only the root folder."""
    if address := address_of(file):
        return without_secrets(address)
    whole = file.expanduser().absolute()
    located, start = whole.parent.resolve() / whole.name, folder.expanduser().resolve()
    are_near = located.parts[:2] == start.parts[:2]
    return Path(os.path.relpath(located, start) if are_near else located).as_posix()


def _assignment(*keys: str, value: Any) -> str:
    """Return the TOML line `key = value`. A formula goes in single quotes, so that its own quotes need no escapes."""
    if isinstance(value, dict):
        item: Any = tomlkit.inline_table()
        item.update(value)
    elif isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        item = tomlkit.string(value, literal=True)
    else:
        item = tomlkit.item(value)
    return f"{dotted_key(*keys)} = {item.as_string()}"


def _example_lengths(database: Database, log: TableSpec) -> tuple[str, str]:
    """Return a prediction horizon and a feature window, such as ("1mo", "90d"), that suit the log's time span."""
    seconds = database.time_column(log).drop_nulls().dt.epoch("s").to_numpy()
    days = (seconds.max() - seconds.min()) / DAY_SECONDS if len(seconds) else 0
    return next(lengths for fewest_days, lengths in _EXAMPLE_LENGTHS.items() if days >= fewest_days)


def _example_features(inputs: UserInputs, schema: Schema) -> dict[str, str]:
    """Return a few example formulas for the user's columns, under names that no column of the main table has."""
    joined = [spec for spec in schema.declarations.values() if spec in schema.tables]
    examples = [] if joined else list(islice(_row_examples(schema, inputs.target_column), MOST_NAMED))
    for spec in joined:
        examples += islice(_table_examples(spec, inputs.database), MOST_NAMED)
    named: dict[str, str] = {}
    for words, text in examples:
        name = "_".join(name_words(words))
        while name in named or schema.rows.has(name):
            name += "_"
        named[name] = text
    return named


def _row_examples(schema: Schema, target: str | None) -> Iterator[tuple[str, str]]:
    amounts = _columns_of_kind(ADDITIVE_KINDS, schema.rows, schema.columns, [target])
    if len(amounts) > 1:
        yield f"{amounts[0]} per {amounts[1]}", f"col({literal(amounts[0])}).per(col({literal(amounts[1])}))"
    for column in amounts[:1]:
        yield f"has {column}", f"col({literal(column)}) > 0"
    for column in _columns_of_kind(_USABLE_KINDS, schema.rows, schema.columns, [target])[:1]:
        yield f"{column} is missing", f"col({literal(column)}).is_null()"
    for column in _columns_of_kind(TIME_KINDS, schema.rows, schema.columns, [target])[:1]:
        yield f"weekday of {column}", f"col({literal(column)}).weekday()"


def _table_examples(spec: TableSpec, database: Database) -> Iterator[tuple[str, str]]:
    name, table = short_name(spec), database.sources.as_given(spec.name)
    keys = [*spec.key, *(column for link in spec.links for column in link.columns)]
    if spec.time is None:
        for column in _columns_of_kind(_USABLE_KINDS, table, dict(spec.columns), keys)[:1]:
            yield f"{spec.name} {column}", f"{name}[{literal(column)}]"
    elif spec.parent or spec.is_untimed:
        yield f"number of {spec.name}", f"{name}.count()"
    else:
        _, window = _example_lengths(database, spec)
        yield f"{spec.name} in {window}", f"{name}.last({literal(window)}).count()"
        for column in _columns_of_kind(ADDITIVE_KINDS, table, dict(spec.columns), keys)[:1]:
            yield f"{spec.name} {column} in {window}", f"{name}.last({literal(window)}).sum({literal(column)})"
        yield f"days since {spec.name}", f'{name}.time_since_latest("days")'


def _columns_of_kind(
    kinds: Set[Kind], table: Table, columns: Mapping[str, Column], but: Sequence[str | None]
) -> list[str]:
    found = [name for name in table.names if name not in but and kind_of(table, name, columns) in kinds]
    return [name for name in found if table.column(name, columns.get(name, UNDECLARED)).dtype != pl.Duration]
