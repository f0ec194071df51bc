"""Translates formulas to SQL, hiding every value that was not yet known at the row's prediction time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

from plainfeat.backends.sql import checks, times
from plainfeat.backends.sql.dialects import Condition, Sql, all_of
from plainfeat.backends.sql.formulas.operations import write_operation
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.tables import PredictionTime, StoredTable, without_codes
from plainfeat.backends.sql.values import SqlOperand, Type, Value, constant, has_type
from plainfeat.definitions.columns import LABEL_KINDS, TIME_KINDS, UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, TableSpec, Trend, Wait
from plainfeat.definitions.ordering import Levels, in_order
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.prepare.availability import derived_time_refusal
from plainfeat.engine.prepare.cells import refuse_other_spelling
from plainfeat.engine.prepare.links import Route, route_to_lookup, shortest_route
from plainfeat.engine.prepare.sources import frozen_levels
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.table import folded_name

# A formula with more syntax tree nodes than this is computed as a separate named column, to keep the SQL readable.
_MOST_NODES = 60


@dataclass(frozen=True, eq=False)
class SqlScope:
    """Translates formulas on the columns of one table to SQL, with null for values that were not yet known.

    - `r`: the subquery in which the SQL expressions are evaluated.
    - `spec`: the table's declaration, or None for the main table of prediction rows.
    - `table`: the database table. For a rollup (a table made by grouping an event log), it is the original log.
    - `at`: the prediction time. If it is None, no values are hidden.
    - `summarise`: a function that writes the SQL for an aggregate, either in a feature or in a rollup's column.
    - `is_present`: for a joined lookup table, the SQL condition that the join found a record.
    - `lookups`: the lookup tables that are already joined, keyed by their declaration and their join columns.
    """

    r: Relation
    spec: TableSpec | None
    table: StoredTable
    at: PredictionTime | None
    summarise: Callable[[Aggregate | Trend], Value]
    is_present: Sql | None = None
    lookups: dict[tuple[TableSpec, tuple[Sql, ...]], StoredTable] = field(default_factory=dict)
    _values: dict[tuple[Node, Type], Value] = field(default_factory=dict, init=False)

    def value(self, node: Node, wanted: Type = Type.UNKNOWN) -> Value:
        """Return the SQL for the formula `node`. A column of unknown type is assumed to have the type `wanted`."""
        if isinstance(node, Described):
            return self.value(node.inner, wanted)
        key = (node, wanted if isinstance(node, Col | LookupValue) else Type.UNKNOWN)
        if key not in self._values:
            self._values[key] = self._write(*key)
        return self._values[key]

    def operand(self, node: Node, user: str) -> SqlOperand:
        return SqlOperand(self.r, node, partial(self.value, node), self.spec, user)

    def column(self, name: str, wanted: Type = Type.UNKNOWN, declared: Column = UNDECLARED) -> Value:
        """Return SQL for this table's column `name`. Values not yet known at the prediction time are null."""
        r = self.r
        if self.spec and self.spec.rollup:
            # A rollup is a table made by grouping an event log. Its columns need no masking here, because they are
            # computed from the log, whose future values are already null.
            return self.summarise(_rollup_column(self.spec, name))
        declared = self._declaration(name) if declared == UNDECLARED else declared
        if name in self._derived:
            value = without_codes(r, self.value(self._derived[name], wanted), declared)
            is_known = all_of(self.is_present, self._is_known(declared))
        else:
            # A column that a fit has read was checked then, against the table's real names.
            if name not in self.table.readings:
                declarations = dict(self.spec.columns) if self.spec else self.table.definitions.columns
                refuse_other_spelling(name, declarations, folded_name, f'column "{name}"')
            value = self.table.read(name, declared, wanted)
            is_known = self._is_known(declared) if declared.known else self._is_not_future(name, value, declared)
        if is_known is True:
            return replace(value, sql=r.name_if_long(value.sql, name))
        return replace(value, sql=r.name(r.dialect.case([(is_known, value.sql)]), f"{name}_as_known"), constant=None)

    def fitted_levels(self, spec: TableSpec | None, name: str) -> Levels | None:
        return frozen_levels(self.table.definitions.readings, spec, name)

    def time(self, name: str, at: PredictionTime) -> Value:
        """Return the stored time column `name`, and add checks that it can be compared with the prediction times."""
        checks.refuse_unclear_times(at, self.table, name, self._declaration(name))
        return self.table.read(name, self._declaration(name), Type.TIME)

    def end_of(self, wait: Wait, at: PredictionTime) -> times.KnownAfter:
        """Return the time after which each record's value is known, according to the rule `wait`.

        Start from the time in `wait.column`. If that time stands for a whole period, such as a month, use the period's
        end. Then add any delay.
        """
        table, time = self.table, self.time(wait.column, at)
        if wait.period is not None:
            return times.known_after_period(time, wait.period, wait.delay, at.clock_for(table))
        known = times.known_after(table, time, table.raw(wait.column).name)
        return known if wait.delay is None else times.known_after_delay(known, wait.delay, at.clock_for(table))

    def has_ended(self, wait: Wait, at: PredictionTime) -> Sql:
        at = at.in_zone(self.spec.zone_of(wait.column) if self.spec else None)
        return at.is_after(self.r, self.end_of(wait, at))

    def unmasked(self) -> SqlScope:
        """Return a copy of this scope that sees all values, even those that were unknown at the prediction time."""
        return replace(self, r=self.table, at=None)

    def own_key(self) -> list[Sql]:
        """Return SQL for the table's key columns.

        A NaN key is left as it is. It matches nothing, because the other side of the join turns NaN into null.
        """
        spec, table = cast("TableSpec", self.spec), self.table
        return [
            self.unmasked().column(name).sql if _needs_cleaning(spec, name, table.readings) else table.raw(name)
            for name in spec.key
        ]

    def key(self, names: tuple[str, ...]) -> list[Sql]:
        return [self.r.name(self.column(name).sql, name) for name in names]

    def joins_to(self, names: tuple[str, ...], other: SqlScope) -> Sql:
        """Return the join condition that the columns `names` equal the key of `other`.

        Also add checks to the query that the joined columns have compatible types.
        """
        for name, other_name in zip(names, cast("TableSpec", other.spec).key, strict=True):
            if self._is_stored(name) and other._is_stored(other_name):
                checks.refuse_mismatched_keys(self.table, name, other.table, other_name)
        pairs = zip(self.key(names), other.own_key(), strict=True)
        return cast("Sql", all_of(*(self.r.sql("a = b", a=a, b=b) for a, b in pairs)))

    def route_to(self, name: str) -> Route:
        """Return the chain of foreign keys from this table to the lookup table that has the column `name`.

        The chain is empty if this table has the column. It is also empty if the column's table is unknown. The database
        then resolves the name when the query runs.
        """
        spec, table = self.spec, self.table
        if spec is None or spec.rollup or not spec.links or name in table.readings or name in _declared_names(spec):
            return ()
        readings, lookups = table.definitions.readings, dict.fromkeys(spec.linked())
        owners = [lookup for lookup in lookups if _needs_cleaning(lookup, name, readings.get(lookup.name, {}))]
        if len(owners) > 1:
            raise PlainfeatError(
                f'Column "{name}" is in several lookups that "{spec.name}" links to. Say which is meant, as in '
                f'{owners[0].name}["{name}"].'
            )
        if owners:
            checks.refuse_shadowing_column(table, name, owners[0].name)
            return shortest_route(spec, owners[0], name)
        if not table.unresolved_names:
            table.routes = _direct_routes(table, spec)
        table.unresolved_names.add(name)
        return ()

    @property
    def _derived(self) -> dict[str, Node]:
        return dict(self.spec.derived) if self.spec else {}

    def _declaration(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self.table.definitions.columns.get(name, UNDECLARED)

    def _is_stored(self, name: str) -> bool:
        return not (self.spec and self.spec.rollup) and name not in self._derived

    def _write(self, node: Node, wanted: Type) -> Value:
        declared = {} if self.spec else self.table.definitions.columns
        match node:
            case Lit():
                return constant(self.r, node.value)
            case Call("has_passed", (Col() as column,)):
                return self._follow(self.route_to(column.name))._has_passed(column)
            case Call() if on_ranks := in_order(node, self.spec, declared, self.fitted_levels):
                return self.value(on_ranks, wanted)
            case Call():
                value = write_operation(self.r, node, self.operand)
                return replace(value, sql=self.r.name_if_long(value.sql, node.operation, _MOST_NODES))
            case Col():
                return self._follow(self.route_to(node.name)).column(node.name, wanted, node.declared)
            case LookupValue():
                return self._follow(route_to_lookup(node, self.spec)).value(Col(node.column), wanted)
        return self.summarise(cast("Aggregate | Trend", node))

    def _follow(self, route: Route) -> SqlScope:
        """Join the lookup tables along `route`, a chain of foreign keys, and return the scope of the last one."""
        if not route:
            return self
        link, spec = route[0], route[0].lookup
        key = tuple(self.key(link.columns))
        table = self.lookups.get((spec, key)) or checks.open_table(self.table, spec)
        linked = replace(self, spec=spec, table=table, at=self.at and self.at.in_zone(spec.zone), is_present=None)
        if (spec, key) not in self.lookups:
            self.lookups[spec, key] = table
            checks.refuse_repeated_key(table, spec.key)
            self.r.earliest_with(*key).left_join(table, self.joins_to(link.columns, linked))
        return replace(linked, is_present=self.r.sql("x IS NOT NULL", x=table.raw(spec.key[0])))._follow(route[1:])

    def _has_passed(self, column: Col) -> Value:
        r, name = self.r, column.name
        if name in self._derived:
            raise derived_time_refusal(name)
        value = self.column(name, Type.TIME, column.declared)
        if self.at is None:
            return Value(r.sql("x IS NOT NULL", x=value.sql), Type.FLAG)
        owner, time = (self.table, self.time(name, self.at)) if self._is_stored(name) else (r, value)
        passed = self.at.is_after(r, times.known_after(owner, time, "moment"))
        return Value(r.sql("COALESCE(x IS NOT NULL AND passed, FALSE)", x=value.sql, passed=passed), Type.FLAG)

    def _is_known(self, declared: Column) -> Condition:
        """Return the SQL condition that a column's value was already known at the prediction time."""
        if self.at is None or declared.known is None:
            return True
        if self.spec is not None and self.spec.time is not None:
            return self.has_ended(self.spec.wait_for(declared), self.at)
        # This table has no time column, so its values count as recorded at the prediction time. A delay such as
        # `known="30d"` starts then, so it has never passed. Only a `known` that names a time column can be satisfied.
        return False if declared.known_column is None else self.has_ended(Wait(declared.known_column), self.at)

    def _is_not_future(self, name: str, value: Value, declared: Column) -> Condition:
        """Return the SQL condition that `value` may be used at the prediction time without leakage.

        A time in a related table, such as a delivery date, may be used only once it is in the past. The record's own
        time, columns declared as `scheduled`, and values that are not times may always be used.
        """
        spec, table, at = self.spec, self.table, self.at
        if at is None or spec is None or declared.scheduled or name in (spec.time, spec.known):
            return True
        if (is_time := has_type(table, value, "is_time")) is False:
            return True
        hint = table.raw(name).name
        has_passed = at.is_after(self.r, times.known_after(table, value, hint))
        if is_time is True:
            checks.refuse_unclear_times(at, table, name, declared)
            return has_passed
        is_time = table.name(is_time, f"{hint}_is_time")
        checks.refuse_unclear_times(at, table, name, declared, is_time)
        if declared.kind not in LABEL_KINDS:
            checks.refuse_dates_in_text(table, name, is_time)
        return self.r.sql("NOT is_time OR passed", is_time=is_time, passed=has_passed)


def _rollup_column(spec: TableSpec, name: str) -> Aggregate:
    """Return the aggregate that defines the column `name` of a rollup (a table made by grouping an event log)."""
    rollup = spec.rollup
    assert rollup is not None
    shared = (*spec.key, str(spec.time), *rollup.by)
    columns = {own: Aggregate("first", rollup.source, AllHistory(), None, Col(own)) for own in shared}
    columns |= cast("dict[str, Aggregate]", dict(rollup.columns))
    if name not in columns:
        raise PlainfeatError(f'the rollup "{spec.name}" has no column "{name}". {did_you_mean(name, columns)}')
    return columns[name]


def _direct_routes(table: StoredTable, spec: TableSpec) -> list[Route]:
    """Return the chains of foreign keys from `spec` to the lookup tables that can be joined directly.

    In a direct join, the keys are used exactly as stored: no key value has to be cleaned or set to null.
    """
    routes: list[Route] = []
    for lookup in dict.fromkeys(spec.linked()):
        # `shortest_route` raises an error if there are two ways to join the lookup table. Such a table is skipped.
        with suppress(PlainfeatError):
            *earlier, link = route = shortest_route(spec, lookup, "")
            start = earlier[-1].lookup if earlier else spec
            ends = ((start, link.columns), (lookup, lookup.key))
            is_direct = not any(_needs_cleaning(own, name) for own, names in ends for name in names if name != own.time)
            if is_direct and (not earlier or route[:-1] in routes) and lookup.zone in (None, spec.zone):
                one, other = checks.open_table(table, start), checks.open_table(table, lookup)
                checks.refuse_repeated_key(other, lookup.key)
                for name, other_name in zip(link.columns, lookup.key, strict=True):
                    checks.refuse_mismatched_keys(one, name, other, other_name)
                    if name not in (start.time, *start.key, *one.readings):
                        checks.refuse_link_by_time(one, name)
                routes.append(route)
    return routes


def _declared_names(spec: TableSpec) -> set[str | None]:
    """Return the columns that a table must have, since its declaration mentions them."""
    linking = [name for link in spec.links for name in link.columns]
    times = (spec.time, spec.known, *(column.known_column for _, column in spec.columns))
    return {*spec.key, *linking, *times, *spec.inherited, *dict(spec.columns), *dict(spec.derived)}


def _needs_cleaning(spec: TableSpec, name: str, readings: Mapping[str, object] = {}) -> bool:
    """Return whether the column `name` may need computing, parsing or cleaning before it is used."""
    column = spec.column(name)
    facts = (column.known, column.codes, column.scheduled, column.zone, column.kind in TIME_KINDS)
    return name in readings or name in dict(spec.derived) or any(facts)
