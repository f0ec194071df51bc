"""Formulas over the rows, or over a table's records, as each could be seen at a row's prediction time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from plainfeat.backends.sql import checks, times
from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.formulas.operands import Operand
from plainfeat.backends.sql.formulas.operations import write_operation
from plainfeat.backends.sql.steps import Relation
from plainfeat.backends.sql.tables import Stored, without_codes
from plainfeat.backends.sql.values import Type, Value, constant, has_type
from plainfeat.definitions.columns import LABEL_KINDS, TIME_KINDS, UNDECLARED, Column
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Described,
    Link,
    Lit,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    Wait,
)
from plainfeat.definitions.ordering import Levels, in_order
from plainfeat.engine.prepare.availability import derived_time_refusal
from plainfeat.engine.prepare.links import Route, route_to_lookup, shortest_route
from plainfeat.engine.prepare.sources import frozen_levels
from plainfeat.errors import PlainfeatError, did_you_mean

# A longer formula is worked out in steps.
_MOST_PARTS = 60
# The lookups that have been joined, by their declaration and the key that reaches them.
Joined = dict[tuple[TableSpec, tuple[Sql, ...]], Stored]


@dataclass(frozen=True, eq=False)
class Scope:
    """The columns of `cells`, from within `r`. With a `standpoint`, each shows only what was known by then.

    cells: a table, or the columns of a rollup, which were masked as they were worked out.
    declared: what is declared of the rows' own columns.
    is_present: whether there is a record, for a lookup that may have none.
    """

    r: Relation
    spec: TableSpec | None
    cells: Stored | Mapping[str, Value]
    standpoint: times.Standpoint | None
    rows: Stored
    joined: Joined
    declared: Mapping[str, Column] = field(default_factory=dict)
    summarise: Callable[[Aggregate | Trend], Value] | None = None
    is_present: Sql | None = None
    _values: dict[tuple[Node, Type], Value] = field(default_factory=dict, init=False)

    def value(self, node: Node, wanted: Type = Type.UNKNOWN) -> Value:
        """`wanted` is the type that its use implies, which serves for a column of which nothing else is known."""
        if isinstance(node, Described):
            return self.value(node.inner, wanted)
        asked = (node, wanted if isinstance(node, Col | LookupValue) else Type.UNKNOWN)
        if asked not in self._values:
            self._values[asked] = self._evaluate(*asked)
        return self._values[asked]

    def operand(self, node: Node, user: str) -> Operand:
        return Operand(self.r, node, lambda wanted: self.value(node, wanted), self.spec, user)

    def column(self, name: str, wanted: Type = Type.UNKNOWN, declared: Column = UNDECLARED) -> Value:
        """One of the table's own columns, derived or stored."""
        r, cells = self.r, self.cells
        if not isinstance(cells, Stored):
            if name not in cells:
                rollup = cast("TableSpec", self.spec).name
                raise PlainfeatError(f'the rollup "{rollup}" has no column "{name}". {did_you_mean(name, cells)}')
            return cells[name]
        declared = self.declaration(name) if declared == UNDECLARED else declared
        if name in self._derived:
            value = without_codes(r, self.value(self._derived[name], wanted), declared)
            shown = all_of(self.is_present, self._is_known(declared))
        else:
            value = cells.read(name, declared, wanted)
            shown = self._is_known(declared) if declared.known else self._has_passed(name, value, declared)
        if shown is True:
            return replace(value, sql=r.brief(value.sql, name))
        masked = r.dialect.case([(r.dialect.expression(shown), value.sql)])
        return replace(value, sql=r.name(masked, f"{name}_as_known"), constant=None)

    def declaration(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self.declared.get(name, UNDECLARED)

    def stored_levels(self, spec: TableSpec | None, name: str) -> Levels | None:
        return frozen_levels(self.rows.knowledge.readings, spec, name)

    def moment(self, wait: Wait) -> times.Moment:
        """For each record, when the wait ends."""
        cells, time = cast("Stored", self.cells), self.time(wait.column)
        clock = cast("times.Standpoint", self.standpoint).clock_for
        if wait.period is not None:
            return times.period_end(time, wait.period, wait.delay, clock(cells))
        moment = times.moment_of(cells, time, cells.raw(wait.column).name)
        return moment if wait.delay is None else times.delayed(moment, wait.delay, clock(cells))

    def has_waited(self, wait: Wait) -> Sql:
        zone = self.spec.zone_of(wait.column) if self.spec else None
        standpoint = cast("times.Standpoint", self.standpoint).in_zone(zone)
        return standpoint.has_passed(self.r, replace(self, standpoint=standpoint).moment(wait))

    def time(self, name: str) -> Value:
        """A stored column that prediction times will be compared with."""
        cells, standpoint = cast("Stored", self.cells), cast("times.Standpoint", self.standpoint)
        checks.refuse_unclear_times(self.rows, standpoint, cells, name, self.declaration(name))
        return cells.read(name, self.declaration(name), Type.TIME)

    def own_key(self) -> list[Value]:
        """A NaN joins nothing, since the other side's has become null."""
        cells, spec = cast("Stored", self.cells), cast("TableSpec", self.spec)
        unmasked = replace(self, standpoint=None)
        return [
            Value(cells.raw(name), Type.UNKNOWN) if self._is_as_stored(name) else unmasked.column(name)
            for name in spec.key
        ]

    def matching(self, names: tuple[str, ...], other: Scope) -> tuple[list[Sql], Sql]:
        """These columns as a key, and the condition that joins them to the key of `other`."""
        key, own = self._key(names), cast("TableSpec", other.spec).key
        for name, other_name in zip(names, own, strict=True):
            if self._is_stored(name) and other._is_stored(other_name):
                checks.refuse_unlike_keys(cast("Stored", self.cells), name, cast("Stored", other.cells), other_name)
        pairs = zip(key, other.own_key(), strict=True)
        return key, cast("Sql", all_of(*(self.r.sql("a = b", a=a, b=b.sql) for a, b in pairs)))

    def route_to(self, name: str) -> Route:
        """To the table that holds the column. It is empty for the table's own, or where the database is to find it."""
        spec, cells = self.spec, self.cells
        if spec is None or not isinstance(cells, Stored) or not spec.links or _is_stated(spec, name, cells.readings):
            return ()
        readings = cells.knowledge.readings
        owners = [
            own for own in dict.fromkeys(spec.linked()) if _needs_own_rules(own, name, readings.get(own.name, {}))
        ]
        if len(owners) > 1:
            raise PlainfeatError(
                f'Column "{name}" is in several lookups that "{spec.name}" links to. Say which is meant, as in '
                f'{owners[0].name}["{name}"].'
            )
        if owners:
            checks.refuse_own_column(cells, name, owners[0].name)
            return shortest_route(spec, owners[0], name)
        if not cells.open_names:
            cells.open_routes = self._open_routes()
        cells.open_names.add(name)
        if cells.dialect.takes_first_of_repeated_names and len(cells.open_routes) > 1:
            checks.refuse_name_in_two_lookups(cells, name)
        return ()

    @property
    def _derived(self) -> dict[str, Node]:
        return dict(self.spec.derived) if self.spec else {}

    def _evaluate(self, node: Node, wanted: Type) -> Value:
        match node:
            case Lit():
                return constant(self.r, node.value)
            case Call("has_passed", (Col() as column,)):
                return self._along(self.route_to(column.name))._is_past(column)
            case Call() if by_place := in_order(node, self.spec, self.declared, self.stored_levels):
                return self.value(by_place, wanted)
            case Call():
                value = write_operation(self.r, node, self.operand)
                return replace(value, sql=self.r.brief(value.sql, node.operation, _MOST_PARTS))
            case Col():
                return self._along(self.route_to(node.name)).column(node.name, wanted, node.declared)
            case LookupValue():
                return self._along(route_to_lookup(node, self.spec)).value(Col(node.column), wanted)
        assert self.summarise is not None
        return self.summarise(cast("Aggregate | Trend", node))

    def _is_past(self, column: Col) -> Value:
        r, name = self.r, column.name
        if name in self._derived:
            raise derived_time_refusal(name)
        value = self.column(name, Type.TIME, column.declared)
        if self.standpoint is None:
            return Value(r.sql("x IS NOT NULL", x=value.sql), Type.FLAG)
        owner, time = (self.cells, self.time(name)) if isinstance(self.cells, Stored) else (r, value)
        passed = self.standpoint.has_passed(r, times.moment_of(owner, time, "moment"))
        return Value(r.sql("COALESCE(x IS NOT NULL AND passed, FALSE)", x=value.sql, passed=passed), Type.FLAG)

    def _key(self, names: tuple[str, ...]) -> list[Sql]:
        return [self.r.name(self.column(name).sql, name) for name in names]

    def _along(self, route: Route) -> Scope:
        if not route:
            return self
        link, spec = route[0], route[0].lookup
        key = self._key(link.columns)
        is_new = (spec, tuple(key)) not in self.joined
        if is_new:
            self.joined[spec, tuple(key)] = open_table(self.rows, spec)
        cells = self.joined[spec, tuple(key)]
        standpoint = self.standpoint and self.standpoint.in_zone(spec.zone)
        linked = Scope(self.r, spec, cells, standpoint, self.rows, self.joined)
        if is_new:
            checks.refuse_repeated_key(cells, spec.key)
            self.r.home_of(*key).left_join(cells, self.matching(link.columns, replace(linked, r=cells))[1])
        is_present = self.r.sql("x IS NOT NULL", x=cells.raw(spec.key[0]))
        return replace(linked, is_present=is_present)._along(route[1:])

    def _open_routes(self) -> list[Route]:
        """Those along which a column has the values that it would have in the table itself."""
        spec, routes = cast("TableSpec", self.spec), []
        for lookup in dict.fromkeys(spec.linked()):
            with suppress(PlainfeatError):
                route = shortest_route(spec, lookup, "")
                start = route[-2].lookup if len(route) > 1 else spec
                if (len(route) == 1 or route[:-1] in routes) and lookup.zone in (None, spec.zone):
                    routes += [route] if self._follows_plainly(start, route[-1]) else []
        return routes

    def _follows_plainly(self, start: TableSpec, link: Link) -> bool:
        ends = ((start, link.columns), (link.lookup, link.lookup.key))
        if any(_changes_values(spec, name) for spec, names in ends for name in names if name != spec.time):
            return False
        one, other = (open_table(self.rows, spec) for spec, _ in ends)
        checks.refuse_repeated_key(other, link.lookup.key)
        for name, other_name in zip(link.columns, link.lookup.key, strict=True):
            checks.refuse_unlike_keys(one, name, other, other_name)
            if name not in (start.time, *start.key, *one.readings):
                checks.refuse_timed_link(one, name)
        return True

    def _is_stored(self, name: str) -> bool:
        return isinstance(self.cells, Stored) and name not in self._derived

    def _is_as_stored(self, name: str) -> bool:
        return name not in cast("Stored", self.cells).readings and not _changes_values(
            cast("TableSpec", self.spec), name
        )

    def _is_known(self, declared: Column) -> Sql | bool:
        if self.standpoint is None or declared.known is None:
            return True
        if self.spec is not None and self.spec.time is not None:
            return self.has_waited(self.spec.wait_for(declared))
        # A row's own time is the prediction time, so no delay after it has ever passed.
        return declared.known_column is not None and self.has_waited(Wait(declared.known_column))

    def _has_passed(self, name: str, value: Value, declared: Column) -> Sql | bool:
        """Any other timestamp in a table shows once it has passed. A record's own have whenever it counts."""
        spec, cells = self.spec, cast("Stored", self.cells)
        if self.standpoint is None or spec is None or declared.scheduled or name in (spec.time, spec.known):
            return True
        if (is_time := has_type(cells, value, "is_time")) is False:
            return True
        hint = cells.raw(name).name
        has_passed = self.standpoint.has_passed(self.r, times.moment_of(cells, value, hint))
        if is_time is True:
            checks.refuse_unclear_times(self.rows, self.standpoint, cells, name, declared)
            return has_passed
        is_time = cells.name(self.r.dialect.expression(is_time), f"{hint}_is_time")
        checks.refuse_unclear_times(self.rows, self.standpoint, cells, name, declared, mask=is_time)
        if declared.kind not in LABEL_KINDS:
            checks.refuse_dates_in_text(cells, name, is_time)
        return self.r.sql("NOT is_time OR passed", is_time=is_time, passed=has_passed)


def open_table(rows: Stored, spec: TableSpec) -> Stored:
    readings = dict(rows.knowledge.readings.get(spec.name, {}))
    if spec.parent is None:
        return Stored(rows.query, spec.name, spec, readings, rows.knowledge)
    # Its inherited columns are spelled as its parent's are.
    parent = open_table(rows, spec.parent.table)
    readings |= {own: parent.readings[name] for own, name in spec.inherited.items() if name in parent.readings}
    table = Stored(rows.query, spec.name, spec, readings, rows.knowledge)
    checks.refuse_repeated_parent(table, parent, spec.parent)
    return table


def _is_stated(spec: TableSpec, name: str, readings: Mapping[str, object]) -> bool:
    """Whether its declaration, or a fit, shows that the table has this column."""
    linking = [part for link in spec.links for part in link.columns]
    own = (*spec.key, spec.time, spec.known, *linking, *(column.known_column for _, column in spec.columns))
    return name in (*own, *spec.inherited, *dict(spec.columns), *dict(spec.derived), *readings)


def _needs_own_rules(lookup: TableSpec, name: str, readings: Mapping[str, object]) -> bool:
    return name in readings or _changes_values(lookup, name)


def _changes_values(spec: TableSpec, name: str) -> bool:
    column = spec.column(name)
    facts = (column.known, column.codes, column.scheduled, column.zone, column.kind in TIME_KINDS)
    return name in dict(spec.derived) or any(facts)
