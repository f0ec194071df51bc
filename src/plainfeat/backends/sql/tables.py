"""Reads the user's tables in SQL, converting types and cleaning values. Future values are hidden elsewhere."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from plainfeat.backends.sql import times, values
from plainfeat.backends.sql.dialects import Condition, Sql, all_of, any_of, column
from plainfeat.backends.sql.formulas.categories import with_known_spelling
from plainfeat.backends.sql.query import Item, Query, Relation
from plainfeat.backends.sql.values import NAIVE, NUMBERS, TIMES, Type, Value, Zoning, has_type
from plainfeat.definitions.columns import QUANTITY_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import NO_TIME, TableSpec
from plainfeat.engine.formulas.operands import read_time
from plainfeat.engine.plans import Definitions
from plainfeat.engine.prepare.children import FAR_AHEAD, LONG_AGO
from plainfeat.engine.prepare.links import Route
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.tables.parsing.cells import MISSING_IN_TEXT
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count
from plainfeat.tables.readings import ColumnType, Reading

_FITTED_TYPES: dict[ColumnType, Type] = {
    "integer": Type.EXACT,
    "number": Type.FLOAT,
    "duration": Type.FLOAT,
    "text": Type.TEXT,
    "flag": Type.FLAG,
    "date": Type.DATE,
    "time": Type.TIMESTAMP,
}
_SUFFIXES = {Type.FLOAT: "number", Type.TEXT: "text", Type.FLAG: "flag", Type.DATE: "date"}
_ISO_WITHOUT_OFFSET = re.compile("%Y-%m-%d[^zZCG]*")
_SPELLS_NAN_OR_INFINITY = "LOWER(CAST(x AS TEXT)) IN ('nan', '-nan', 'inf', '-inf', 'infinity', '-infinity')"
_SPACES = " \t\r\n\u00a0"


class StoredTable(Relation):
    """One use of a database table in a SQL query.

    `spec` is the table's declaration, or None for the main table of prediction rows. `zone` is the time zone in which
    the user wants timezone-aware timestamps to be read.

    If the features were never fitted to data, it may be unknown whether a column is in this table or in a linked lookup
    table. `unresolved_names` lists such columns. The query joins the lookup tables in `routes`, and the database finds
    each name.
    """

    def __init__(
        self, query: Query, table: str, spec: TableSpec | None, definitions: Definitions, zone: str | None
    ) -> None:
        super().__init__(query, f"{table}_read", f"The columns of {table} that are used.")
        self.table, self.spec, self.definitions, self.zone = table, spec, definitions, zone
        self.readings = _readings_of(spec, definitions)
        self.routes: Sequence[Route] = ()
        self.unresolved_names: set[str] = set()
        self._stored_names: dict[str, str] = {}
        self._texts: dict[str, Sql] = {}
        # The dict is copied because `read` adds to it: a formula can also declare a column of the main table.
        self._row_declarations = dict(definitions.columns)

    def raw(self, name: str) -> Sql:
        """Select the column `name` into the query, with no cleaning. Numeric times become timestamps."""
        own = self.add(self.stored(name), name if self.spec is None else f"{self.table}_{name}")
        self._stored_names[own.name] = name
        return own

    def stored(self, name: str) -> Sql:
        """Return SQL that reads the column directly from the table. Unlike `raw`, it works in a subquery."""
        if name == NO_TIME:
            # A table with no time column gets a constant time, so that all records count as known. The prediction rows
            # get a time far in the future, and other tables get one far in the past.
            return values.constant(self, FAR_AHEAD if self.spec is None else LONG_AGO).sql
        if (format := self._number_format(name)) is None:
            return self._column(name)
        zone = self.zoning_of(name, self._declaration(name)).if_unzoned
        is_prediction_time = self.spec is None and name == self.definitions.time
        return times.from_numbers(self, self._column(name), format, zone, is_start=is_prediction_time)

    def typed_null(self, name: str) -> Sql:
        """Return a SQL null that has the column's type, for SQL that checks the type without reading a row."""
        return self._select(self.stored(name)).limit(0).subquery()

    def has_record(self, condition: Sql) -> Sql:
        return exp.Exists(this=self._select(exp.Literal.number(1), condition).where(condition))

    def has_values(self, name: str) -> Sql:
        """Return the SQL condition that the column `name` has at least one non-null value."""
        return self.has_record(self.dialect.sql("x IS NOT NULL", x=self.stored(name)))

    def has_duplicates(self, key: Sequence[str]) -> Sql:
        columns = [self.stored(name) for name in key]
        present = all_of(*(self.dialect.sql("x IS NOT NULL", x=part) for part in columns))
        groups = self._select(exp.Literal.number(1)).where(exp.convert(present)).group_by(*columns)
        return exp.Exists(this=groups.having(self.dialect.sql("COUNT(*) > 1")))

    def type_of(self, name: str, declared: Column, wanted: Type) -> Type:
        """Return the column's declared type, or else its type in training, or else the type `wanted`."""
        if name == NO_TIME:
            return Type.TIMESTAMP if self.spec is None else Type.DATE
        if declared.time_unit:
            return Type.TIMESTAMP if wanted is Type.TIME else Type.EXACT
        if declared.kind in (Kind.DATE, Kind.TIME):
            return Type.DATE if declared.kind == Kind.DATE else Type.TIMESTAMP
        if (reading := self.readings.get(name)) is not None:
            return _FITTED_TYPES[reading.type]
        if self._number_format(name):
            return Type.TIME
        if declared.kind == Kind.TEXT:
            return Type.TEXT
        return Type.EXACT if wanted is Type.UNKNOWN and declared.kind in QUANTITY_KINDS else wanted

    def zoning_of(self, name: str, declared: Column) -> Zoning:
        if declared.time_unit:
            return NAIVE
        reading = self.readings.get(name)
        if zone := declared.zone or (self.spec and self.spec.zone_of(name)) or (reading and reading.zone):
            return Zoning((reading and reading.kept_zone) or zone, zone)
        return NAIVE if reading else Zoning(self.zone)

    def read(self, name: str, declared: Column, wanted: Type) -> Value:
        """Return SQL for the column `name` in its proper type. NaN, infinity and codes such as -999 become null."""
        if declared.time_unit and wanted is Type.TIME:
            # Time is a plain number here, such as engine cycles. To make a timestamp, each unit counts as one day.
            days = self.read(name, declared, Type.FLOAT).sql
            time = self.sql(f"{times.EPOCH} + INTERVAL '{DAY_SECONDS}' SECOND * x", x=days)
            return Value(self.name(time, f"{self.raw(name).name}_as_time"), Type.TIMESTAMP, NAIVE)
        self._row_declarations.setdefault(name, declared)
        raw, kind = self.raw(name), self.type_of(name, declared, wanted)
        if _is_ambiguous_as_text(declared, self.readings.get(name), kind):
            self.refuse_text(name, self.has_values(name))
        value = self._convert(name, declared, Value(raw, kind, self.zoning_of(name, declared)), wanted)
        hint = f"{raw.name}_{_SUFFIXES.get(wanted if kind is Type.EXACT else kind, 'clean')}"
        return without_codes(self, replace(value, sql=self.name(value.sql, hint)), declared)

    def refuse_text(self, name: str, condition: Condition, if_used: Sql | None = None) -> None:
        is_text = self.dialect.sql(self.dialect.is_text, x=self.typed_null(name))
        message = f'Column "{name}" of table "{self.table}" holds text. Store it as dates, timestamps or numbers.'
        self.query.refuse_if(all_of(is_text, condition), message, if_used)

    def source(self) -> list[str]:
        items = self.used_items(0)
        self.dialect.check_distinct([self._stored_names[item.name] for item in items], f'columns of "{self.table}"')
        return [self.add_step(self._select_text(items))]

    def _convert(self, name: str, declared: Column, stored: Value, wanted: Type) -> Value:
        raw, kind, reading = stored.sql, stored.type, self.readings.get(name)
        if kind is Type.DATE:
            wall = times.local_time(self, replace(stored, type=Type.TIME)) if stored.zoning.if_zoned else raw
            return Value(self.sql("CAST(x AS DATE)", x=wall), kind)
        if kind is Type.TIMESTAMP and stored.zoning.is_naive:
            return replace(stored, sql=self.sql("CAST(x AS TIMESTAMP_NTZ)", x=raw))
        if kind is Type.FLOAT and reading is not None and reading.type == "duration":
            return values.number(self.sql(f"{self.dialect.duration_seconds} / {DAY_SECONDS}", x=raw), is_moderate=True)
        if kind in NUMBERS and Type.FLOAT in (kind, wanted) and not _has_long_codes(declared):
            is_typed = reading is not None or declared.kind in QUANTITY_KINDS
            number = values.as_float(self, Value(raw, Type.EXACT if is_typed else Type.UNKNOWN))
            if reading is not None and "binary floats" in reading.exceptions:
                # This model was trained on single-precision floats that were cast directly to double (0.7 became
                # 0.699999988), so the SQL must do the same.
                number = self.sql("CAST(x AS DOUBLE)", x=raw)
            return values.number(values.finite_or_null(self, number, f"{raw.name}_as_float"))
        if kind in NUMBERS:
            is_finite = self.sql(self.dialect.is_finite, x=values.as_float(self, Value(raw, Type.EXACT)))
            return Value(self.dialect.case([(is_finite, raw)]), Type.EXACT, stored.zoning)
        if kind is Type.UNKNOWN:
            is_missing = all_of(has_type(self, stored, "is_fractional"), self.sql(_SPELLS_NAN_OR_INFINITY, x=raw))
            return replace(stored, sql=self.dialect.case([(is_missing, None)], raw))
        if kind is Type.TEXT:
            if name not in self._texts:
                self._texts[name] = self._as_fitted_text(raw, reading)
            return Value(self._texts[name], kind)
        return replace(stored, sql=self.sql("CAST(x AS BOOLEAN)", x=raw)) if kind is Type.FLAG else stored

    def _as_fitted_text(self, raw: Sql, reading: Reading | None) -> Sql:
        """Return SQL that cleans text as in training.

        It can trim spaces, turn words such as "NA" into null, and restore the letter case seen in training.
        """
        text = self.sql("CAST(x AS TEXT)", x=raw)
        if reading and reading.tidy:
            trim = "TRIM" if self.dialect.name == "duckdb" else "BTRIM"
            trimmed = self.name(self.dialect.call(trim, [text, _SPACES]), "trimmed")
            words = sorted(word for word in MISSING_IN_TEXT if not (reading.na_is_value and word == "NA"))
            text = self.dialect.case([(self.dialect.is_in(trimmed, words), None)], trimmed)
        return with_known_spelling(self, text, reading.labels_by_folded) if reading and reading.labels else text

    def _declaration(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self._row_declarations.get(name, UNDECLARED)

    def _number_format(self, name: str) -> str | None:
        """Return the column's time format if the times are stored as numbers (such as 20240131), or else None."""
        reading = self.readings.get(name)
        format = self._declaration(name).format or (reading.format if reading else None)
        return format if format in EPOCHS or digit_count(format) else None

    def _column(self, name: str) -> Sql:
        """Return the column as `table.column` in SQL.

        The table may be a parent of this one. For example, an order item can use the date of its order.
        """
        self.dialect.quoted(name)
        if self.spec is None:
            return column(name, self.table)
        owner, own_name = self.spec.origin(name)
        return column(own_name, self._alias("parent", [self.spec, *self.spec.ancestors()].index(owner)))

    def _alias(self, role: str, number: int) -> str:
        """Return a table alias that is short enough for PostgreSQL. If `number` is 0, return the table's name."""
        return f"{self.table} {role} {number}"[-60:] if number else self.table

    def _select_text(self, items: Sequence[Item]) -> str:
        """Return a SELECT of stored columns, with the joins that are needed to find them."""
        quoted, table = self.dialect.quoted, self.dialect.quoted(self.table)
        clauses = [f"FROM {table}"]
        if self.routes and (unresolved := sorted(self.unresolved_names & {item.sql.name for item in items})):
            aliases = {route: self._alias("link", number) for number, route in enumerate([(), *self.routes])}
            for route in self.routes:
                start, link = aliases[route[:-1]], route[-1]
                clauses.append(self._join(start, link.columns, link.lookup, aliases[route], link.lookup.key))
            # SQL resolves a name in the innermost FROM first. So this subquery takes the column from the table itself
            # if the table has it, and otherwise from a joined lookup table.
            alias, names = self._alias("or link", 1), ", ".join(map(quoted, unresolved))
            own = f"(SELECT {names} FROM (SELECT {table}.*) AS {quoted('own')})"
            clauses.append(f"CROSS JOIN LATERAL {own} AS {quoted(alias)}")
            found = {name: column(name, alias) for name in unresolved}
            items = [item._replace(sql=found.get(item.sql.name, item.sql)) for item in items]
        return self.query.select(items, [*clauses, *self._parent_joins()])

    def _select(self, expression: Sql, *also_read: Sql) -> exp.Select:
        """Return a subquery that selects `expression`. A later WHERE may use the columns in `also_read`."""
        parts = (part for sql in (expression, *also_read) for part in sql.find_all(exp.Column))
        names, table = {part.name for part in parts if part.table == self.table}, self.dialect.quoted(self.table)
        if self.routes and self.unresolved_names & names:
            names.update(self.spec.parent.columns if self.spec and self.spec.parent else ())
            items = [Item(self._column(name), name) for name in sorted(names)]
            table = f"({self._select_text(items).strip()}) AS {table}"
        return exp.select(expression).from_(exp.Var(this=" ".join([table, *self._parent_joins()])))

    def _parent_joins(self) -> Iterator[str]:
        parent, depth = self.spec.parent if self.spec else None, 0
        while parent is not None:
            child, alias = self._alias("parent", depth), self._alias("parent", depth + 1)
            yield self._join(child, parent.columns, parent.table, alias, parent.ids)
            parent, depth = parent.table.parent, depth + 1

    def _join(self, start: str, columns: Sequence[str], other: TableSpec, alias: str, key: Sequence[str]) -> str:
        """Return `LEFT JOIN other AS alias ON start.columns = alias.key`."""
        pairs = zip(columns, key, strict=True)
        on = all_of(*(self.dialect.sql("a = b", a=column(a, start), b=column(b, alias)) for a, b in pairs))
        table = f"{self.dialect.quoted(other.name)} AS {self.dialect.quoted(alias)}"
        return f"LEFT JOIN {table} ON {self.query.write(exp.convert(on))}"


@dataclass(frozen=True)
class PredictionTime:
    """The column of prediction times in the main table. `name` is the column's name in the database."""

    rows: StoredTable
    name: str
    value: Value

    def in_zone(self, zone: str | None) -> "PredictionTime":
        """Return a copy in which prediction times that have no time zone are assumed to be in `zone`."""
        return replace(self, value=replace(self.value, zoning=self.value.zoning.or_default(zone)))

    @cached_property
    def clock(self) -> times.WallClock:
        return times.clock_of(self.rows, self.value)

    def clock_for(self, records: Relation) -> times.WallClock:
        """Return a converter between UTC and the local time of the prediction times, for use on `records`.

        Unlike `clock`, it works before `records` is joined to the prediction rows.
        """
        return times.clock_of(records, replace(self.value, sql=self.rows.typed_null(self.name)))

    @cached_property
    def instant(self) -> Sql:
        return self.rows.name(times.timestamp_instant(self.rows, self.value), "at_instant")

    def is_after(self, r: Relation, known: times.KnownAfter) -> Sql:
        limits = ((known.day, self.rows.name(self.clock.day(self.instant), "today")), (known.instant, self.instant))
        return any_of(*(r.sql("a < b", a=time, b=limit) for time, limit in limits if time is not None))


def without_codes(r: Relation, value: Value, declared: Column) -> Value:
    """Replace the declared missing-value codes, such as -999, with null. A code of the wrong type is ignored."""
    if not declared.codes:
        return value
    value = replace(value, sql=r.name_if_long(value.sql, "coded"))
    text, numbers, moments = values.as_text(r, value), [], []
    for code in declared.codes:
        with suppress(ValueError):
            if math.isfinite(number := float(code) if isinstance(code, str) else code):
                numbers.append(number)
        with suppress(ValueError):
            moments.append(values.constant(r, read_time(str(code))))
    branches: list[tuple[Condition, Condition]] = [(has_type(r, value, "is_flag"), False)]
    branches.append((has_type(r, value, "is_text"), r.dialect.is_in(text, map(str, declared.codes))))
    if moments and (is_time := has_type(r, value, "is_time")) is not False:
        clock = times.clock_of(r, value)
        instants = [times.instant_of(moment, clock) for moment in moments]
        branches.append((is_time, r.dialect.is_in(times.instant_of(value, clock), instants)))
    if numbers and value.type is Type.UNKNOWN and _has_long_codes(declared):
        branches.append((True, r.dialect.is_in(text, map(str, numbers))))
    elif numbers and value.type not in TIMES | {Type.TEXT, Type.FLAG}:
        own = value.sql if value.type in NUMBERS else values.as_float_if_number(r, value)
        branches.append((True, r.dialect.is_in(own, numbers)))
    is_code = r.dialect.case(branches, False)
    return replace(value, sql=r.name(r.dialect.case([(is_code, None)], value.sql), f"{value.sql.name}_measured"))


def _readings_of(spec: TableSpec | None, definitions: Definitions) -> Mapping[str, Reading]:
    """Return how each column of a table was parsed in training, including columns from its parent table."""
    own = definitions.readings.get(spec.name if spec else ROWS, {})
    if spec is None or spec.parent is None:
        return own
    parent = _readings_of(spec.parent.table, definitions)
    return {**own, **{name: parent[source] for name, source in spec.inherited.items() if source in parent}}


def _is_ambiguous_as_text(declared: Column, reading: Reading | None, kind: Type) -> bool:
    """Return whether a database could misread the column if it is text, such as "02/05/2024" or "1.234,5"."""
    if kind not in TIMES:
        return bool(declared.format or (reading and reading.decimal == ","))
    if reading is None or (reading.zone and not reading.format):
        return True
    return bool(reading.format and not _ISO_WITHOUT_OFFSET.fullmatch(reading.format))


def _has_long_codes(declared: Column) -> bool:
    """Return whether a declared missing-value code has more digits than a float can hold."""
    return any(isinstance(code, int) and float(code) != code for code in declared.codes)
