"""Guesses, for `plainfeat init`, which table holds the prediction rows, or which log to generate them from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import ID_KINDS, Kind
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.definitions.wording.words import listed_names, name_words
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.inference.columns.lexicon import SUBJECT_WORDS, is_id_name
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.column_types import kind_of, read_number_times, time_columns, with_shared_columns
from plainfeat.inference.schema.known_times import filled_times
from plainfeat.inference.schema.references import References
from plainfeat.tables.formats.databases import DatabaseTable
from plainfeat.tables.table import Table

_ROWS_WORDS = frozenset({"rows", "labels", "train", "training", "snapshots", "targets"})

# A guess for the user to check, as (table name, text to show). The table name is None for a guess about the whole task.
Choice = tuple[str | None, str]


def with_likeliest_rows(hints: UserInputs) -> tuple[UserInputs, list[Choice]]:
    """Guess which table is the main table. Return the updated inputs, and the guesses that the user should check.

    In `hints`, every table is undeclared, and the target is a string that may be empty.
    """
    tables = {name: hints.database.table(name) for name in hints.undeclared}
    target, first = str(hints.target), hints.undeclared[0]
    holder = next((name for name, table in tables.items() if target and table.has(target)), None)
    if holder is None and target and "(" not in target:
        advice = did_you_mean(target, [column for table in tables.values() for column in table.names])
        raise PlainfeatError(f'None of the files has a column "{target}". {advice}')
    if holder is not None:
        return _as_rows(replace(hints, target=Col(target)), holder, tables)
    for name, table in tables.items():
        if _ROWS_WORDS.intersection(name_words(name)) or (name == first and table.has(AT)):
            return _as_rows(hints, name, tables)

    references = References(tables, hints.columns)
    # Try files in the user's order. Try database tables largest first, because the main log is usually large.
    stored = [name for name, table in tables.items() if isinstance(table.source, DatabaseTable)]
    for name in [name for name in tables if name not in stored] + sorted(stored, key=lambda n: -tables[n].height):
        table = tables[name]
        ids = _repeating_ids(name, references, hints)
        has_entity = all(map(table.has, hints.entity)) if hints.entity else ids
        if has_entity and (table.has(hints.time) if hints.time else _times(table, hints)):
            return _as_a_log(hints, name, ids)
    if "next(" in target:
        raise PlainfeatError(
            "The target looks ahead in a log, but none of the files reads as one. Name a log's columns with --entity "
            "and --time."
        )
    inputs, choices = _as_rows(hints, first, tables)
    if len(tables) > 1:
        choices.append((None, f"Are the rows in {tables[first].label}? If not, draft again with their file first."))
    return inputs, choices


def _as_rows(hints: UserInputs, name: str, tables: Mapping[str, Table]) -> tuple[UserInputs, list[Choice]]:
    rows = tables[name]
    for column in filter(None, [*hints.entity, hints.time]):
        rows.find(column)
    unlabelled = [other for other, table in tables.items() if _lacks_only_the_target(table, rows, hints.target_column)]
    choices: list[Choice] = [
        (other, f"{tables[other].label} looks like rows to predict for, so it is left out. Is it a table?")
        for other in unlabelled
    ]
    times = [hints.time] if hints.time else [AT] if rows.has(AT) else _times(rows, hints)
    time, others = next(iter(times), None), times[1:]
    if time not in (None, AT, hints.time):
        instead = f"set time to {listed_names(others, 'or')}, or " if others else ""
        choices.append((None, f"Is {literal(time)} when each prediction is made? If not, {instead}remove time."))
    undeclared = tuple(other for other in tables if other not in (name, *unlabelled))
    return replace(hints, rows=rows, time=time, undeclared=undeclared), choices


def _as_a_log(hints: UserInputs, name: str, ids: list[str]) -> tuple[UserInputs, list[Choice]]:
    table, entity = hints.database.table(name), hints.entity or (ids[0],)
    time, *others = [hints.time] if hints.time else _times(table, hints)
    choices: list[Choice] = []
    if not hints.target:
        advice = "If a file has a row for each prediction already, draft again with its target column as --target."
        choices.append((None, f"Is {table.label} a log to make the rows from? {advice}"))
    if not hints.entity and ids[1:]:
        instead = listed_names(ids[1:], "or")
        choices.append((name, f"Is each prediction about one {literal(ids[0])}? If not, set key to {instead}."))
    if others:
        choices.append((name, time_choice(time, None, others)))
    log = with_shared_columns(TableSpec("events", name, entity, entity, time=time), table, hints.columns)
    undeclared = tuple(other for other in hints.undeclared if other != name)
    return replace(hints, rows=log, time=None, declared=(log,), undeclared=undeclared), choices


def time_choice(time: str, known: str | None, others: Sequence[str]) -> str:
    words = f"Is {literal(time)} when a record happened? If not, set time to {listed_names(others, 'or')}."
    if known is None:
        return f"{words} If a record is filled in only later, set known to the column that says when."
    return f"{words} Is {literal(known)} when a record became available? If not, remove known."


def _times(table: Table, hints: UserInputs) -> list[str]:
    """Return the table's time columns, starting with the one most likely to say when a record happened."""
    read_number_times(table, [*hints.columns, *hints.entity, str(hints.target_column)], None)
    times = time_columns(table, hints.columns)
    return list(dict.fromkeys([*filled_times(table, times, hints.columns), *times]))


def _repeating_ids(name: str, references: References, hints: UserInputs) -> list[str]:
    """Return the table's columns that may identify the entity, the likeliest first."""
    table = references.tables[name]
    keys = {each.columns[0] for other in references.tables for each in references.between(name, other)}

    def is_id(column: str) -> bool:
        kind = kind_of(table, column, hints.columns)
        return column in keys or kind in ID_KINDS or (kind is Kind.CATEGORY and is_id_name(column))

    def likelihood(column: str) -> tuple[bool, bool, int]:
        sharing = sum(other.has(column) for other in references.tables.values())
        return not SUBJECT_WORDS.isdisjoint(name_words(column)), column in keys, sharing

    found = [column for column in table.names if is_id(column) and references.repeats(name, column)]
    return sorted(found, key=likelihood, reverse=True)


def _lacks_only_the_target(table: Table, rows: Table, target: str | None) -> bool:
    """Return whether `table` looks like a test file: it has all the columns of `rows` except the target.

    It must have more than two columns, because a table with only a key and a time may be an event log.
    """
    own, labelled = set(table.names), set(rows.names)
    return len(own) > 2 and own < labelled and len(labelled - own) == 1 and target in (None, *(labelled - own))
