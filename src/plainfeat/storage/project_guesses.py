"""Guesses how the user's files fit together, and keeps a list of the guesses that could have gone another way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta

import polars as pl

from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed, name_words
from plainfeat.engine.snapshots import AT
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.inference.schema.tables import Subject, read_schema
from plainfeat.storage.file_survey import Survey
from plainfeat.tables.table import Table

_ROWS_WORDS = frozenset({"rows", "labels", "train", "training", "snapshots", "targets"})
_VERSIONS_WORDS = frozenset({"changed", "changes", "effective", "valid", "versions"})


@dataclass(frozen=True)
class Hints:
    """What the user has settled already."""

    target: str | None = None
    entity: Sequence[str] = ()
    time: str | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)


@dataclass(frozen=True)
class Choice:
    """A guess for the user to check. `table` is None where it is about the top of the file."""

    table: str | None
    words: str


@dataclass(frozen=True)
class Guess:
    """`lead` is the file of rows, or the log that they are made from. `tables` lacks any that couldn't be joined."""

    lead: Survey
    is_log: bool
    time: str | None
    tables: Mapping[str, TableSpec]
    choices: tuple[Choice, ...]


def guess_project(surveys: Sequence[Survey], hints: Hints) -> Guess:
    lead, is_log, choices = _lead(surveys, hints)
    about = lead.name if is_log else None
    joined = [survey for survey in surveys if is_log or survey is not lead]
    unlabelled = [] if is_log else [survey for survey in joined if _lacks_only_the_target(survey, lead, hints.target)]
    joined = [survey for survey in joined if survey not in unlabelled]
    choices += [
        Choice(survey.name, f"{survey.table.label} looks like rows to predict for, so it is left out. Is it a table?")
        for survey in unlabelled
    ]
    for column in filter(None, [*hints.entity, hints.time]):
        lead.values(column)

    ids = _entities(lead, surveys) if is_log else lead.ids(surveys)
    entity = tuple(hints.entity or ids[:1])
    if is_log and not hints.entity and len(ids) > 1:
        choices.append(
            Choice(about, f"Is each prediction about one {literal(ids[0])}? If not, set key to {_or(ids[1:])}.")
        )

    times = sorted(lead.times(), key=lambda column: not is_log and column != AT)
    time = hints.time or (times[0] if times else None)
    if not is_log and not hints.time and time not in (None, AT):
        others = f"set time to {_or(times[1:])}, or " if times[1:] else ""
        choices.append(Choice(None, f"Is {literal(time)} when each prediction is made? If not, {others}remove time."))

    settled = {lead.name: hints.time} if is_log and hints.time else {}
    timing = {survey.name: settled.get(survey.name) or next(iter(survey.times()), None) for survey in joined}
    rows = _one_day_after(lead, entity, str(time)) if is_log else lead.table
    specs = _joined(rows, AT if is_log else time, entity, joined, timing, hints)
    if is_log:
        # Even with one record for each key, which would otherwise pass for a lookup.
        links = specs[lead.name].links if lead.name in specs else ()
        specs[lead.name] = TableSpec("events", lead.name, entity, entity, time=time, links=links)
    tables: dict[str, TableSpec] = {}
    for survey in joined:
        if survey.name in specs:
            tables[survey.name], doubts = _refined(specs[survey.name], survey, survey.name in settled)
        else:
            doubts = [_how_to_join(survey, rows)]
        choices += [Choice(survey.name, words) for words in doubts]
    return Guess(lead, is_log, time, tables, tuple(choices))


def _lead(surveys: Sequence[Survey], hints: Hints) -> tuple[Survey, bool, list[Choice]]:
    """The file that the rows come from, and whether it is a log."""
    if hints.target is not None:
        if holder := next((survey for survey in surveys if survey.table.has(hints.target)), None):
            return holder, False, []
        if "(" not in hints.target:
            advice = did_you_mean(hints.target, [column for survey in surveys for column in survey.table.names])
            raise PlainfeatError(f'None of the files has a column "{hints.target}". {advice}')
    for survey in surveys:
        if _ROWS_WORDS.intersection(name_words(survey.name)) or (survey.table.has(AT) and survey is surveys[0]):
            return survey, False, []
    for survey in surveys:
        has_entity = all(map(survey.table.has, hints.entity)) if hints.entity else _entities(survey, surveys)
        if has_entity and (survey.table.has(hints.time) if hints.time else survey.times()):
            doubt = (
                f"Is {survey.table.label} a log to make the rows from? If a file has a row for each prediction "
                "already, draft again with its target column as --target."
            )
            return survey, True, [] if hints.target else [Choice(None, doubt)]
    if hints.target is not None and "next(" in hints.target:
        raise PlainfeatError(
            "The target looks ahead in a log, but none of the files reads as one. Name a log's columns with --entity "
            "and --time."
        )
    doubt = f"Are the rows in {surveys[0].table.label}? If not, draft again with their file first."
    return surveys[0], False, [Choice(None, doubt)] if len(surveys) > 1 else []


def _lacks_only_the_target(survey: Survey, rows: Survey, target: str | None) -> bool:
    """As a test file does, beside its training file. With only a key and a time, it is likelier a log."""
    own, labelled = set(survey.table.names), set(rows.table.names)
    return len(own) > 2 and own < labelled and len(labelled - own) == 1 and target in (None, *(labelled - own))


def _entities(log: Survey, surveys: Sequence[Survey]) -> list[str]:
    return [column for column in log.ids(surveys) if log.repeats(column)]


def _one_day_after(log: Survey, entity: Sequence[str], time: str) -> Table:
    """Stands in for the log's snapshots, each of which follows one of its records."""
    later = log.table.time(time, log.columns.get(time, Column())).alias("") + timedelta(days=1)
    return Table.open(
        pl.DataFrame({**{column: log.table.key(column).alias("") for column in entity}, AT: later}), "rows"
    )


def _joined(
    rows: Table,
    time: str | None,
    entity: Sequence[str],
    surveys: Sequence[Survey],
    timing: Mapping[str, str | None],
    hints: Hints,
) -> dict[str, TableSpec]:
    """A declaration for as many of the tables as can be inferred, with each one's column of times taken as given."""
    waiting = {}
    for survey in surveys:
        blank = pl.repeat(False, survey.table.height, eager=True)
        hidden = {column: blank for column in survey.times() if column != timing[survey.name]}
        waiting[survey.name] = survey.table.with_columns(hidden)
    specs = read_schema(Subject(rows, time, entity, hints.columns, [hints.target or ""]), waiting).specs
    return {each.name: each for spec in specs for each in (*spec.linked(), spec)}


def _refined(spec: TableSpec, survey: Survey, is_time_settled: bool) -> tuple[TableSpec, list[str]]:
    """The inferred declaration with what the names suggest, and the doubts that remain."""
    if spec.time is None or spec.is_untimed or spec.parent:
        return spec, []
    doubts, known = [], survey.known(spec.time)
    others = [column for column in survey.times() if column not in (spec.time, known)]
    if known is not None:
        doubts.append(
            f"Is {literal(known)} when a record became available? If records are seen as they happen, remove known."
        )
    if others and not is_time_settled:
        late = "" if known else " If a record is filled in only later, set known to the column that says when."
        doubts.append(f"Is {literal(spec.time)} when a record happened? If not, set time to {_or(others)}.{late}")
    if _VERSIONS_WORDS.intersection([*name_words(spec.name), *name_words(spec.time)]):
        spec = replace(spec, role="versions")
        doubts.append('Does each record hold until the next one of its key? If not, set type to "events".')
    return replace(spec, known=known), doubts


def _how_to_join(survey: Survey, rows: Table) -> str:
    if (day := survey.shared_day(rows)) is not None:
        return (
            f"Is the record of each {literal(day)} known beforehand, as a forecast or a calendar is? If so, remove "
            "each #. If not, it would leak, so it is left out."
        )
    shared = [column for column in survey.ids() if rows.has(column)]
    key = _or(shared) if shared else "its column, and `on` to the rows' column that matches"
    return (
        f"How does {survey.table.label} join the rows? It is left out until you set key to {key}, "
        "set time if a key has several records, and remove each #."
    )


def _or(columns: Sequence[str]) -> str:
    return listed([literal(column) for column in columns], "or")
