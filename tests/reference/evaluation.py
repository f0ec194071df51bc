"""Definitions on rows: for each row, find what was known, cut out the window, and summarise it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from fractions import Fraction
from typing import Any

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, LookupValue, Node, TableSpec, Trend
from plainfeat.definitions.windows import (
    Ahead,
    AllHistory,
    FirstEvents,
    Last,
    LastEvents,
    Next,
    PreviousCalendar,
    SamePeriod,
)
from reference import clock
from reference.aggregates import AGGREGATES, Window
from reference.operations import apply
from reference.records import Cells, Record, Tables, Viewpoint, cleaned, formula


def evaluate(
    nodes: Mapping[str, Node],
    rows: list[Cells],
    tables: Tables,
    time: str | None = "at",
    columns: Mapping[str, Column] | None = None,
) -> dict[str, list[object]]:
    """A list of values for each definition. It takes the input to be valid, and refuses nothing."""
    scopes = [Row(cells, tables, time, columns or {}) for cells in rows]
    return {name: [formula(node, row) for row in scopes] for name, node in nodes.items()}


@dataclass(frozen=True)
class History:
    """What one row can see of one table."""

    view: Viewpoint
    at: datetime  # rounded down to midnight against dates
    observed_from: datetime | None
    known: list[Record]  # in the order of `latest`

    def bounds(self, window: object) -> tuple[datetime | None, datetime]:
        at, zone = self.at, self.view.zone
        match window:
            case Last(length, back):
                return tuple(clock.shifted(at, -n * length.count, length.unit, zone) for n in (back + 1, back))
            case PreviousCalendar(period, back):
                return tuple(clock.period_start(at, period, n, zone) for n in (back + 1, back))
            case SamePeriod(length, ago, back, after=after) if after:
                lead, steps = clock.shifted(at, after.count, after.unit, zone), 1
                while steps * ago.seconds < after.seconds + length.seconds:
                    steps += 1
                start = clock.shifted(lead, -(steps + back) * ago.count, ago.unit, zone)
                return min(start, at), min(clock.shifted(start, length.count, length.unit, zone), at)
            case SamePeriod(length, ago, back):
                start = clock.shifted(at, -(back + 1) * ago.count, ago.unit, zone)
                if window.just_past:
                    return clock.shifted(start, -length.count, length.unit, zone), start
                return start, min(clock.shifted(start, length.count, length.unit, zone), at)
            case Ahead(length, after):
                start = clock.shifted(at, after.count, after.unit, zone) if after else at
                return start, clock.shifted(start, length.count, length.unit, zone)
        return None, at

    def split(self, node: Aggregate) -> tuple[list[Record], list[Record]]:
        """The records that pass the filter: those before the window, and those in it."""
        records = [record for record in self.known if self.observed_from is None or record.time >= self.observed_from]
        records = [record for record in records if node.where is None or record.value(node.where)]
        if not isinstance(node.window, Ahead):
            # Only a plan has known records whose time has yet to come.
            records = [record for record in records if record.time < self.at]
        if isinstance(node.window, LastEvents):
            end = max(len(records) - node.window.back * node.window.count, 0)
            start = max(end - node.window.count, 0)
            return records[:start], records[start:end]
        if isinstance(node.window, FirstEvents):
            return [], records[: node.window.count]
        if node.window == AllHistory():
            return [], records
        start, end = self.bounds(node.window)
        return [r for r in records if r.time < start], [r for r in records if start <= r.time < end]

    def is_whole(self, node: Aggregate) -> bool:
        if isinstance(node.window, LastEvents):
            return len(self.split(node)[1]) == node.window.count
        return self.observed_from is None or self.observed_from <= self.bounds(node.window)[0]

    def aggregate(self, node: Aggregate) -> object:
        if (cycles := _cycles(node)) != [node]:
            values = [self.aggregate(cycle) for cycle in cycles if self.is_whole(cycle)]
            values = [float(value) for value in values if value is not None]
            return sum(values) / len(values) if values else None
        start, end = self.bounds(node.window)
        if self.observed_from is not None and end <= self.observed_from:
            return None
        start = max((time for time in (start, self.observed_from) if time is not None), default=None)
        before, inside = self.split(node)
        window = Window(
            times=[record.time for record in inside],
            values=_values(inside, node.argument),
            values_before=_values(before, node.argument),
            at=self.at,
            zone=self.view.zone,
            observed_seconds=clock.seconds_between(start, end) if start else None,
            setting=node.setting,
            has_argument=node.argument is not None,
        )
        try:
            value = AGGREGATES[node.function](window)
            return float(value) if isinstance(value, Fraction) else value
        except (OverflowError, ZeroDivisionError):
            return None

    def trend(self, node: Trend) -> object:
        if not all(map(self.is_whole, _cycles(node.earlier))):
            return None
        if node.comparison == "no_earlier_activity":
            return not any(self.split(cycle)[1] for cycle in _cycles(node.earlier))
        operation = {"ratio_to_earlier": "per", "change_from_earlier": "sub"}[node.comparison]
        return apply(operation, self.aggregate(node.recent), self.aggregate(node.earlier))


def _cycles(node: Aggregate) -> list[Aggregate]:
    """The aggregates that a usual value is the average of, or else the one itself."""
    if not isinstance(window := node.window, SamePeriod):
        return [node]
    first = window.back * window.cycles
    return [replace(node, window=replace(window, back=first + n, cycles=1)) for n in range(window.cycles)]


def _values(records: list[Record], argument: Node | None) -> list[object]:
    return [record if argument is None else record.value(argument) for record in records]


@dataclass
class Row:
    cells: Cells
    tables: Tables
    time: str | None
    columns: Mapping[str, Column]
    with_hindsight: bool = False
    _histories: dict[TableSpec, History | None] = field(default_factory=dict)

    def stored(self, name: str, declared: Column = UNDECLARED, zone: str | None = None) -> Any:
        """A table's `zone` serves only for the rows' times that have none."""
        value = self.cells[name]
        return cleaned(value, self.columns.get(name, declared), None if getattr(value, "tzinfo", None) else zone)

    def view(self, zone: str | None = None) -> Viewpoint:
        at = self.stored(self.time, zone=zone) if self.time is not None else None
        if clock.is_date(at):
            at = cleaned(at, Column(kind="time"), zone)
        own_zone = at.tzinfo if at else None
        return Viewpoint(
            at and clock.instant(at, own_zone), own_zone, self.tables, self.with_hindsight or self.time is None
        )

    def column(self, name: str, declared: Column = UNDECLARED) -> object:
        known = self.columns.get(name, declared).known
        return None if known and not self.view().has_passed(self.stored(known)) else self.stored(name, declared)

    def has_passed(self, time: datetime) -> bool:
        return self.view().has_passed(time)

    def joined(self, node: LookupValue) -> Record | None:
        first = node.through or node.table
        record = self.view(first.zone).find(first, [self.column(name) for name in node.via or first.on])
        return record.along_links(node.table) if record and node.through else record

    def summary(self, node: Aggregate | Trend) -> object:
        if isinstance(node, Trend):
            return (history := self.history(node.recent.table)) and history.trend(node)
        if isinstance(node.window, Next) and not self.with_hindsight:
            return Row(self.cells, self.tables, self.time, self.columns, with_hindsight=True).summary(node)
        return (history := self.history(node.table)) and history.aggregate(node)

    def history(self, table: TableSpec) -> History | None:
        if table not in self._histories:
            self._histories[table] = self._rolled_up(table) if table.rollup else self._stored_history(table)
        return self._histories[table]

    def _stored_history(self, table: TableSpec) -> History | None:
        view, key = self.view(table.zone), [self.column(name) for name in table.on]
        start = table.observed_from
        start = self.stored(start, zone=table.zone) if isinstance(start, str) else start
        if view.at is None or None in key or (start is None and table.observed_from is not None):
            return None
        at, start = view.at, start and clock.instant(start, view.zone)
        records = (Record(table, cells, view) for cells in self.tables[table.name])
        timed = [record for record in records if record.stored(table.time) is not None]
        if table.column(table.time).kind == "date" or any(clock.is_date(r.stored(table.time)) for r in timed[:1]):
            at, start = clock.midnight(at, view.zone), start and clock.midnight(start, view.zone)
        known = sorted((record for record in timed if record.key == key and record.is_known()), key=Record.rank)
        if table.role == "versions":
            known = list({record.time: record for record in known}.values())
        return History(view, at, start, known)

    def _rolled_up(self, table: TableSpec) -> History | None:
        rollup = table.rollup
        if (source := self.history(rollup.source)) is None:
            return None
        groups: dict[tuple[object, ...], list[Record]] = {}
        for record in source.known:
            by = tuple(record.column(name) for name in rollup.by)
            if None not in by and (rollup.where is None or record.value(rollup.where)):
                groups.setdefault(by, []).append(record)
        rolled = []
        for by, members in groups.items():
            own = History(source.view, source.at, None, members)
            cells = {name: members[0].stored(name) for name in (*table.key, table.time)}
            cells |= dict(zip(rollup.by, by, strict=True)) | {name: own.aggregate(x) for name, x in rollup.columns}
            rolled.append(Record(table, cells, source.view))
        return History(source.view, source.at, source.observed_from, rolled)
