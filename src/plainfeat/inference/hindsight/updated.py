"""Finds columns in which an old record shows a state that it reached only later, such as "refunded".

The newest records haven't had time to reach it, so the end of the log shows what a live prediction will see.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declaration_of, declared_columns
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import State, Suspect, bulk_span, correlation, encoded, quoted, ranks
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.inference.hindsight.stamps import Stamp
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers

KIND, KNOWN_LATER = "updated", "known later"
_MOST_RECORDS, _FEWEST_RECORDS, _ROWS_COMPARED = 100_000, 200, 5_000
# The newest records are the last of this many equal parts of the log.
_PARTS = (8, 12, 16, 24, 32, 48, 64, 128)
# They have a state less than this share as often as the records some parts before, which may not be rare themselves.
_VANISHED, _USUAL = 0.4, 0.6
# Rain, and the customs of an era, come in spells. A steady state varies between parts by no more than this many times
# what chance gives, or by this share of itself.
_TIMES_CHANCE, _STEADY_SHARE = 1.7, 0.2
_STANDARD_ERRORS, _OUTCOME_STANDARD_ERRORS = 3.0, 4.0


@dataclass(frozen=True)
class _Records:
    """A random sample of a log's records, in order of time."""

    spec: TableSpec
    days: Floats
    columns: list[Suspect]


def find_updated(reader: Reader, spec: TableSpec) -> tuple[TableSpec, list[DataFinding]]:
    """The declaration that reads the log rightly, and what was found."""
    times, columns = reader.problem.database.time_column(spec), reader.columns(spec)
    sample = sample_of(len(times), _MOST_RECORDS)
    days = encoded(times[sample])
    if not columns or np.count_nonzero(~np.isnan(days)) < _FEWEST_RECORDS:
        return spec, []
    start, end = bulk_span(days[~np.isnan(days)])
    kept = np.flatnonzero((days >= start) & (days <= end))
    kept = kept[np.argsort(days[kept], kind="stable")]
    records = _Records(spec, days[kept], [column.take(sample[kept]) for column in columns])
    found: dict[str | None, DataFinding] = {}
    for column in (column for column in records.columns if column.is_time and not spec.column(column.name).scheduled):
        if stamp := Stamp.of(column, records.days):
            spec, findings = _by_stamp(reader, replace(records, spec=spec), stamp)
            found = {finding.column: finding for finding in findings} | found
    # Where time is each entity's own age, the last records are those of the oldest entities, and no newer than others.
    if spec.known is None and not reader.problem.has_own_clocks:
        found = {finding.column: finding for finding in _by_age(reader, replace(records, spec=spec))} | found
    return spec, list(found.values())


def _by_stamp(reader: Reader, records: _Records, stamp: Stamp) -> tuple[TableSpec, list[DataFinding]]:
    """With a second time in each record: when it was last changed, or when something more happened to it."""
    spec, name = records.spec, stamp.column.name
    if spec.known not in (None, name) and not stamp.is_often_empty:
        return spec, []
    others = [c for c in records.columns if not c.is_time and spec.column(c.name).known in (None, name)]
    changed = {column: state for column in others if (state := stamp.state_reached(column))}
    if stamp.is_often_empty:
        undeclared = [column for column in others if spec.column(column.name).known is None and spec.known != name]
        along = [column for column in undeclared if stamp.fills_in(column)]
        known = {column.name: replace(spec.column(column.name), known=name) for column in along}
        findings = [_known_from(column, name) for column in along]
        findings += [_reached_later(c, name) for c in undeclared if c in changed and c not in along]
        return replace(spec, columns=declared_columns(dict(spec.columns) | known)), findings
    if not (changed or stamp.moves_with_updates):
        return spec, []
    masking = "says when a record was last changed. That it lies ahead tells the future, and never happens live"
    if spec.known == name:
        lost = stamp.records_lost()
        tells = (_tells_outcome(reader, spec, c, state, stamp.usual_wait) for c, state in changed.items())
        # Records that arrive late are missing from the end of the export. Those that are changed late are there.
        if lost is True or (lost is None and not any(tells)):
            return spec, []
        spec, masking = replace(spec, known=None), f'{masking}, so records are read as known from "{spec.time}"'
    masked = [column for column in records.columns if spec.column(column.name).known == name]
    findings = [_reached_later(column, name) for column in dict.fromkeys([*changed, *masked]) if column.name != name]
    return spec, [stamp.column.left_out(KIND, masking), *findings]


def _by_age(reader: Reader, records: _Records) -> Iterator[DataFinding]:
    """With no such time: a state that is steady through the log, and that the newest records lack."""
    spec, end = records.spec, records.days[-1]
    for column in records.columns:
        declared = spec.column(column.name)
        if column.is_time or declared.known_column:
            continue
        wait = declared.delay.seconds / 86_400 if declared.delay else 0
        days = records.days[records.days <= end - wait]
        # Records that have stopped lacking a value show better record keeping, and nothing that they wait for.
        for state in (state for state in column.states() if not np.isnan(column.numbers[state.holds]).all()):
            if newest := _newest_without(state.holds[: len(days)]):
                age = _days(end - days[-newest])
                sign = f"the records of the last {age} seldom have a value that older ones often do"
                yield column.left_out(KIND, f"shows a state that old records reached only later: {sign}")
                break


def _newest_without(holds: Flags) -> int:
    """How many of the newest records all but lack a state, as no earlier stretch of as many does. 0 if they don't."""
    running = np.append(0, holds[::-1].cumsum())
    for parts in (parts for parts in _PARTS if len(holds) >= parts):
        size = len(holds) // parts
        counts = np.diff(running[: parts * size + 1 : size])
        newest, before, older = counts[0], counts[2:6].mean(), counts[3:]
        is_rare = newest <= _VANISHED * before and before - newest > _STANDARD_ERRORS * math.sqrt(before)
        is_steady = older.std() <= max(_TIMES_CHANCE * math.sqrt(older.mean()), _STEADY_SHARE * older.mean())
        is_steady_until_now = is_steady and newest < _USUAL * older.min() and before > _USUAL * np.median(older)
        # A state that is common in every earlier stretch need not be steady: it has never vanished before.
        is_always_there = counts[1:].min() * _VANISHED > newest + _STANDARD_ERRORS * math.sqrt(newest + 1)
        if is_rare and (is_always_there or is_steady_until_now):
            return size
    return 0


def _tells_outcome(reader: Reader, spec: TableSpec, column: Suspect, state: State, days: float) -> bool:
    """Whether the state of a row's recent records, as the export has it, goes with its outcome."""
    problem = reader.problem
    if not all(map(problem.rows.has, spec.on)):
        return False
    unmasked = dict(spec.columns) | {column.name: replace(spec.column(column.name), known=None)}
    log = declaration_of(replace(spec, role="events", known=None, columns=declared_columns(unmasked)))
    assert isinstance(log, History)
    rows = sample_of(len(problem), _ROWS_COMPARED)
    length = max(math.ceil(days), 1) if spec.time_unit else f"{max(math.ceil(days * 24), 1)}h"
    share = log.last(length).share(state.condition)
    shares = as_numbers(problem.batch(rows).values([share.node])[0])
    seen = ~np.isnan(shares)
    link = max(abs(correlation(shares[seen], ranks(outcomes[seen]))) for outcomes in problem.outcomes[rows].T)
    return bool(link * math.sqrt(seen.sum()) > _OUTCOME_STANDARD_ERRORS)


def _reached_later(column: Suspect, stamp: str) -> DataFinding:
    return column.left_out(KIND, f'shows a state that old records reached only later, at "{stamp}"')


def _known_from(column: Suspect, stamp: str) -> DataFinding:
    words = (
        f'{quoted(column.table, column.name)} is filled in along with "{stamp}", so it counts as missing until then.'
    )
    return DataFinding(KNOWN_LATER, words, column.table, column.name)


def _days(days: float) -> str:
    return f"{round(days)} days" if days >= 1.5 else f"{max(round(days * 24), 2)} hours"
