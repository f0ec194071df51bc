"""Finds columns of lookups, and of the rows, that hold today's state: a total, a last date, a tier, "closed"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.columns.values import by_position
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.agreement import Agreement
from plainfeat.inference.hindsight.closed_states import ClosedStates
from plainfeat.inference.hindsight.columns import DAY_MICROSECONDS, Suspect
from plainfeat.inference.hindsight.entity_logs import FEWEST_ENTITIES, MOST_ENTITIES, EntityLog
from plainfeat.inference.hindsight.moving_dates import are_backdated, pile_up_at_the_end
from plainfeat.inference.hindsight.outcome_trend import OutcomeTrend
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.inference.schema.references import comparable
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.question import future_parts

KIND, PILED_UP = "overwritten", "moving date"
# Enough rows to follow a link with the outcome through time.
_MOST_ROWS = 40_000
# What was pasted onto an entity's rows is the same on at least this share of them.
_UNCHANGING_SHARE = 0.98


@dataclass(frozen=True)
class _Entities:
    """A random sample of entities, with their first prediction time in days, and columns that have a value for each."""

    keys: list[pl.Series]
    at: Floats
    fixed: list[Suspect]
    changing: list[Suspect]


class _Panel:
    """The rows of a random sample of the entities that these columns name, in order of entity and time."""

    def __init__(self, reader: Reader, on: tuple[str, ...]) -> None:
        problem = reader.problem
        assert problem.at is not None
        keys = by_position(reader.key(None, name) for name in on)
        numbers = keys.hash_rows(seed=0).rank("dense").to_numpy().astype(np.intp) - 1
        is_keyed = ~np.logical_or.reduce([key.is_null().to_numpy() for key in keys])
        rows = np.flatnonzero(is_keyed & (numbers < MOST_ENTITIES))
        self.rows: Indices = rows[np.lexsort((problem.at[rows], numbers[rows]))]
        self.entities, self.at = numbers[self.rows], problem.at[self.rows] / DAY_MICROSECONDS
        self.is_first = np.diff(self.entities, prepend=-1) > 0
        self.keys = [key[self.rows] for key in keys]
        self.outcomes = problem.outcomes[self.rows, int(problem.outcomes.var(axis=0).argmax())]

    def first_rows(self, columns: Sequence[Suspect]) -> _Entities:
        fixed, changing, later = list[Suspect](), list[Suspect](), np.flatnonzero(~self.is_first)
        for column in columns:
            values = column.values[self.rows]
            is_fixed = values[later].eq_missing(values[later - 1]).sum() >= _UNCHANGING_SHARE * len(later)
            (fixed if is_fixed else changing).append(column.take(self.rows[self.is_first]))
        return _Entities([key.filter(self.is_first) for key in self.keys], self.at[self.is_first], fixed, changing)

    def as_log(self, entities: _Entities) -> EntityLog | None:
        outcome = Suspect(None, "outcome", pl.Series(self.outcomes))
        return EntityLog.of("the rows", entities.keys, self.keys, pl.Series(self.at), [outcome])

    @cached_property
    def trend(self) -> OutcomeTrend:
        return OutcomeTrend(self.entities[:_MOST_ROWS], self.at[:_MOST_ROWS], self.outcomes[:_MOST_ROWS])

    def spread(self, column: Suspect) -> Suspect:
        """From a value for each entity to one for each row that `trend` follows."""
        return column.take((self.is_first.cumsum() - 1)[:_MOST_ROWS])


def find_overwritten(reader: Reader, logs: Sequence[TableSpec], lookups: Sequence[TableSpec]) -> list[DataFinding]:
    found: dict[tuple[str | None, str | None], DataFinding] = {}
    for finding in _findings(reader, logs, lookups):
        found.setdefault((finding.table, finding.column), finding)
    return list(found.values())


def _findings(reader: Reader, logs: Sequence[TableSpec], lookups: Sequence[TableSpec]) -> Iterator[DataFinding]:
    problem = reader.problem
    assert problem.at is not None
    for lookup in (None, *lookups):
        if not (columns := reader.untimed(lookup)):
            continue
        keys = [lookup.on] if lookup else [*(log.on for log in logs), problem.question.entity]
        for on in dict.fromkeys(on for on in keys if on):
            panel = _Panel(reader, on) if all(map(problem.rows.has, on)) else None
            if panel is None:
                entities = _linked(reader, lookup, columns) if lookup else None
            else:
                entities = _joined(reader, lookup, columns, panel) if lookup else panel.first_rows(columns)
            if entities is None or len(entities.at) < FEWEST_ENTITIES:
                continue
            histories = list(_histories(reader, logs, lookup, on, entities))
            for history in histories:
                yield from _against_log(
                    history, entities, Agreement(history, list(history.summaries()), entities.at[history.places])
                )
            end = max([problem.at.max() / DAY_MICROSECONDS, *(history.end for history in histories)])
            yield from _moving_dates(entities, histories, end)
            if panel is not None and not panel.is_first.all():
                yield from _against_rows(panel, entities, is_supplied=not future_parts(problem.question.target))


def _joined(reader: Reader, lookup: TableSpec, columns: Sequence[Suspect], panel: _Panel) -> _Entities:
    """The lookup's record for each of the panel's entities."""
    own = panel.first_rows([])
    asked, held = comparable(by_position(own.keys), by_position(reader.key(lookup, name) for name in lookup.key))
    held = held.with_row_index("record").unique(asked.columns, keep="first")
    records = asked.join(held, on=asked.columns, how="left", maintain_order="left")["record"]
    return _Entities(own.keys, own.at, [Suspect(c.table, c.name, c.values.gather(records)) for c in columns], [])


def _linked(reader: Reader, lookup: TableSpec, columns: Sequence[Suspect]) -> _Entities:
    """Of a lookup that only a log reaches, such as products."""
    assert reader.problem.at is not None
    records = np.random.default_rng(0).permutation(len(columns[0].values))[:MOST_ENTITIES]
    at = np.full(len(records), reader.problem.at.min() / DAY_MICROSECONDS)
    keys = [reader.key(lookup, name)[records] for name in lookup.key]
    return _Entities(keys, at, [column.take(records) for column in columns], [])


def _histories(
    reader: Reader, logs: Sequence[TableSpec], lookup: TableSpec | None, on: tuple[str, ...], entities: _Entities
) -> Iterator[EntityLog]:
    """Each log that has records of these entities: by its key, by a link, or by a column of the key's name."""
    for log in logs:
        ways = [log.key] if log.on == on else []
        if lookup is not None:
            ways += [link.columns for link in log.links if link.lookup.name == lookup.name]
            ways += [lookup.key] if all(reader.has(log, name) for name in lookup.key) else []
        for names in ways[:1]:
            keys, times = [reader.key(log, name) for name in names], reader.problem.database.time_column(log)
            if history := EntityLog.of(f'"{log.name}"', entities.keys, keys, times, reader.columns(log)):
                yield history


def _against_log(log: EntityLog, entities: _Entities, agreement: Agreement) -> Iterator[DataFinding]:
    closed = ClosedStates(log, entities.at[log.places])
    for column in (column.take(log.places) for column in entities.fixed):
        if summary := agreement.summary_held(column):
            yield _holds_today(column, f"it follows the {summary.words} in the whole of {log.name}")
        elif column.is_time and are_backdated(column.numbers, log):
            yield _holds_today(column, f"it is the day of a last record in {log.name}, filled in long afterwards")
        elif not column.is_time and closed.are_in(column):
            yield _holds_today(column, f"it tells who has gone quiet by the end of {log.name}")
    for column in (column.take(log.places) for column in entities.changing + entities.fixed):
        if column.table is None and column.is_number and agreement.holds_time_since(column):
            yield _holds_today(column, f"it counts from the latest record in the whole of {log.name}")


def _against_rows(panel: _Panel, entities: _Entities, is_supplied: bool) -> Iterator[DataFinding]:
    """Supplied rows are a log of their own outcomes."""
    if is_supplied and entities.fixed and (log := panel.as_log(entities)):
        yield from _against_log(log, entities, Agreement(log, list(log.value_summaries()), entities.at[log.places]))
    for column in entities.fixed:
        if panel.trend.is_shown_by(panel.spread(column)):
            yield _holds_today(column, "it tells the outcome ever better as the rows near the end of the data")


def _moving_dates(entities: _Entities, histories: Sequence[EntityLog], end: float) -> Iterator[DataFinding]:
    # Rows may be made for an entity before it exists, so a record is the better sign that it does.
    seen, since = (histories[0].places, histories[0].first_days) if histories else (slice(None), entities.at)
    for column in (column for column in entities.fixed if column.is_time):
        if pile_up_at_the_end(column.numbers[seen], since, end):
            sign = "its dates pile up at the end of the data, as those of a latest event do"
            yield replace(_holds_today(column, sign), kind=PILED_UP)


def _holds_today(column: Suspect, sign: str) -> DataFinding:
    return column.left_out(KIND, f"holds today's state, not that at the prediction time: {sign}")
