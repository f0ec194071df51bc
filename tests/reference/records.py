"""One record or row, as it could be seen at one prediction time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import NO_TIME, Call, Col, Described, Lit, LookupValue, Node, TableSpec
from reference.clock import has_passed, instant, is_date, on_calendar, shifted
from reference.operations import apply, finite

Cells = Mapping[str, Any]
Tables = Mapping[str, list[Cells]]


def cleaned(value: object, declared: Column, table_zone: str | None = None) -> object:
    """A cell with its declaration applied."""
    if finite(value) is None or value in declared.codes:
        return None
    if is_date(value) and declared.kind == "time":
        value = datetime.combine(value, time())
    if isinstance(value, datetime) and (zone := declared.zone or table_zone):
        value = instant(value, ZoneInfo(zone)).astimezone(ZoneInfo(zone))
    return value.date() if isinstance(value, datetime) and declared.kind == "date" else value


def formula(node: Node, scope: Any) -> object:
    """A formula's value. The scope answers for columns, lookups and aggregates."""
    match node:
        case Lit():
            return node.value
        case Described():
            return formula(node.inner, scope)
        case Call("has_passed", (column,)):
            return (time := formula(column, scope)) is not None and scope.has_passed(time)
        case Call():
            return apply(node.operation, *(formula(argument, scope) for argument in node.arguments))
        case Col():
            return scope.column(node.name, node.declared)
        case LookupValue():
            record = scope.joined(node)
            return record.column(node.column) if record else None
    return scope.summary(node)


@dataclass(frozen=True)
class Viewpoint:
    """A prediction time, the zone of its wall clock, and the data."""

    at: datetime | None
    zone: tzinfo | None
    tables: Tables
    sees_all: bool = False  # for a target, and for a flat table

    def has_passed(self, value: date | None) -> bool:
        return self.sees_all or has_passed(value, self.at, self.zone)

    def find(self, lookup: TableSpec, key: list[object]) -> Record | None:
        records = (Record(lookup, cells, self) for cells in self.tables[lookup.name])
        return None if None in key else next((record for record in records if record.key == key), None)

    def holds(self, lookup: TableSpec, name: str) -> bool:
        return name in dict(lookup.derived) or any(name in cells for cells in self.tables[lookup.name])


@dataclass(eq=False)
class Record:
    table: TableSpec
    cells: Cells
    view: Viewpoint
    _values: dict[Node, object] = field(default_factory=dict)

    def value(self, node: Node) -> object:
        if node not in self._values:
            self._values[node] = formula(node, self)
        return self._values[node]

    def has_passed(self, time: date) -> bool:
        return self.view.has_passed(time)

    def stored(self, name: str) -> Any:
        if name == NO_TIME:
            return date(1700, 1, 1)
        if self.inherits(name):
            return self.parent and self.parent.stored(name)
        return cleaned(self.cells[name], self.table.column(name), self.table.zone)

    def inherits(self, name: str) -> bool:
        if (link := self.table.parent) is None:
            return False
        if link.table.role == "lookup":
            return name == self.table.time
        return name in link.table.key or (name in (self.table.time, self.table.known) and not link.has_own_time)

    @cached_property
    def parent(self) -> Record | None:
        link = self.table.parent
        ids = [self.stored(name) for name in link.columns]
        records = (Record(link.table, cells, self.view) for cells in self.view.tables[link.table.name])
        return None if None in ids else next((r for r in records if list(map(r.stored, link.ids)) == ids), None)

    @property
    def key(self) -> list[object]:
        return [self.stored(name) for name in self.table.key]

    @cached_property
    def time(self) -> datetime:
        return instant(self.stored(self.table.time), self.view.zone)

    def known_time(self, declared: Column) -> date | None:
        if (delay := declared.delay) is None:
            return self.stored(declared.known)
        if not is_date(day := self.stored(self.table.time)):
            return shifted(self.time, delay.count, delay.unit, self.view.zone)
        if delay.follows_wall_clock:
            return on_calendar(day, delay.count, delay.unit)
        last_moment = instant(day + timedelta(days=1), self.view.zone) - timedelta.resolution
        return shifted(last_moment, delay.count, delay.unit, self.view.zone)

    def is_known(self) -> bool:
        table, view = self.table, self.view
        if view.sees_all:
            return True
        is_over = view.has_passed(self.stored(table.time)) and not (table.period and self.period_end() > view.at)
        if not (is_over or table.scheduled):
            return False
        placing = [*table.key, table.time, *(table.parent.columns if table.parent else ())]
        for declared in (table.record_known, *map(table.column, placing)):
            if declared.known and not view.has_passed(self.known_time(declared)):
                return False
        if table.parent and table.parent.table.role == "lookup":
            return self.parent.column(table.time) is not None
        return table.parent is None or (self.parent is not None and self.parent.is_known())

    def period_end(self) -> datetime:
        """With any delay after it."""
        end = self.time
        for length in filter(None, (Duration.parse(self.table.period), self.table.record_known.delay)):
            end = shifted(end, length.count, length.unit, self.view.zone)
        return end

    def rank(self) -> tuple[object, ...]:
        """The order of `latest`, short of the place in the table."""
        known = self.known_time(self.table.record_known) if self.table.known else None
        order = self.stored(self.table.order) if self.table.order else None
        return self.time, known is None, known and instant(known, self.view.zone), order is not None, order

    def column(self, name: str, _: Column | None = None) -> object:
        declared, derived = self.table.column(name), dict(self.table.derived)
        if name not in derived and name not in self.cells and not self.inherits(name):
            owner = next((table for table in self.table.linked() if self.view.holds(table, name)), None)
            record = self.along_links(owner)
            return record.column(name) if record else None
        if declared.known and not self.view.has_passed(self.known_time(declared)):
            return None
        if name in derived:
            return cleaned(self.value(derived[name]), declared)
        value = self.stored(name)
        is_exempt = declared.known or declared.scheduled or self.table.rollup or name == self.table.time
        return None if isinstance(value, date) and not is_exempt and not self.view.has_passed(value) else value

    def joined(self, node: LookupValue) -> Record | None:
        if node.via:
            return self.view.find(node.table, [self.column(name) for name in node.via])
        return self.along_links(node.table)

    def along_links(self, target: TableSpec | None) -> Record | None:
        for link in self.table.links:
            if link.lookup == target or target in link.lookup.linked():
                record = self.view.find(link.lookup, [self.column(name) for name in link.columns])
                return record.along_links(target) if record and link.lookup != target else record
        return None
