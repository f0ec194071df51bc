"""The user's tables, and their stored columns with the declarations applied. Nothing is masked yet."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import sqlglot
from sqlglot import exp

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.formulas.categories import respelled
from plainfeat.backends.sql.number_times import from_numbers
from plainfeat.backends.sql.query import Item, Query
from plainfeat.backends.sql.steps import Relation
from plainfeat.backends.sql.values import (
    NUMBERS,
    TIMES,
    Type,
    Value,
    Zoning,
    as_float,
    as_float_if_number,
    as_text,
    constant,
    finite,
    has_type,
)
from plainfeat.definitions.columns import QUANTITY_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import NO_TIME, Link, TableSpec
from plainfeat.engine.formulas.operands import read_time
from plainfeat.engine.prepare.children import FAR_AHEAD, LONG_AGO
from plainfeat.engine.prepare.links import Route
from plainfeat.tables.parsing.cells import MISSING_IN_TEXT
from plainfeat.tables.parsing.number_times import EPOCHS, digit_count
from plainfeat.tables.readings import ColumnType, Reading

_READ_AS: dict[ColumnType, Type] = {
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
_TIMELESS = "(always known)"
_SPACES = " \t\r\n\u00a0"


@dataclass(frozen=True)
class Knowledge:
    """What is known of the tables beside their declarations. `zone` is that of zoned times, where the user gave it."""

    readings: Mapping[str, Mapping[str, Reading]]
    zone: str | None


class Stored(Relation):
    """One use of a table. `spec` is None for the rows.

    A name may be the table's own or a linked lookup's with nothing to say which. The database then finds it, along
    `open_routes`.
    """

    def __init__(
        self, query: Query, table: str, spec: TableSpec | None, readings: Mapping[str, Reading], knowledge: Knowledge
    ) -> None:
        super().__init__(query, f"{table}_read", f"The columns of {table} that are used.")
        self.table, self.spec, self.readings, self.knowledge = table, spec, readings, knowledge
        self.open_routes: Sequence[Route] = ()
        self.open_names: set[str] = set()
        self._names: dict[str, str] = {}
        self._texts: dict[str, Sql] = {}
        self.is_timeless = spec is not None and spec.is_untimed
        # Of the rows alone.
        self.has_numeric_clock = False
        self.prediction_time: str | None = None
        self.declared: dict[str, Column] = {}

    def raw(self, name: str) -> Sql:
        stored = self.add(self.stored(name), name if self.spec is None else f"{self.table}_{name}", None, 0)
        self._names[stored.name] = name
        return stored

    def stored(self, name: str) -> Sql:
        """The column in the table itself, for a subquery. Numbers that stand for times are times already."""
        if (format := self._number_format(name)) is None:
            return self._column(name)
        zone = self.zoning_of(name, self._declaration(name)).if_unzoned
        return from_numbers(self, self._column(name), format, zone, is_start=name == self.prediction_time)

    def _column(self, name: str) -> Sql:
        self.dialect.quoted(name)
        return exp.column(self.spec.origin(name)[1] if self.spec else name, table=self._alias_of(name), quoted=True)

    def _declaration(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self.declared.get(name, UNDECLARED)

    def _number_format(self, name: str) -> str | None:
        reading = self.readings.get(name)
        format = self._declaration(name).format or (reading.format if reading else None)
        return format if format in EPOCHS or digit_count(format) else None

    def _alias_of(self, name: str) -> str:
        if name == NO_TIME:
            return _TIMELESS
        depth = [self.spec, *self.spec.ancestors()].index(self.spec.origin(name)[0]) if self.spec else 0
        return f"{self.table} parent {depth}"[-60:] if depth else self.table

    def _inheriting(self) -> list[str]:
        """The joins that bring in its parents' columns, and a time where it has none."""
        joins, start, spec = [], self.table, self.spec
        for depth, parent in enumerate(spec.ancestors() if spec else (), 1):
            assert spec is not None and spec.parent is not None
            alias, ids = f"{self.table} parent {depth}"[-60:], replace(parent, key=spec.parent.ids)
            joins.append(self._linking(Link(spec.parent.columns, ids), start, alias))
            start, spec = alias, parent
        if self.is_timeless:
            moment = f"TIMESTAMP_NTZ '{FAR_AHEAD}'" if self.spec is None else f"DATE '{LONG_AGO}'"
            moment = self.query.write(sqlglot.parse_one(moment, read="spark"))
            joins.append(
                f"CROSS JOIN (SELECT {moment} AS {self.dialect.quoted(NO_TIME)}) AS {self.dialect.quoted(_TIMELESS)}"
            )
        return joins

    def sample(self, name: str) -> Sql:
        """A null of the column's type."""
        return cast("Sql", self._select(self.stored(name)).limit(0).subquery())

    def has_record(self, condition: Sql | bool) -> Sql | bool:
        sql = exp.convert(condition)
        return condition and exp.Exists(this=self._select(exp.Literal.number(1), sql).where(sql))

    def has_values(self, name: str) -> Sql | bool:
        """An empty column takes whatever type is expected."""
        return self.has_record(self.dialect.sql("x IS NOT NULL", x=self.stored(name)))

    def repeats(self, key: Sequence[str]) -> Sql:
        columns = [self.stored(name) for name in key]
        present = all_of(*(self.dialect.sql("x IS NOT NULL", x=part) for part in columns))
        groups = self._select(exp.Literal.number(1)).where(exp.convert(present)).group_by(*columns)
        return exp.Exists(this=groups.having(self.dialect.sql("COUNT(*) > 1")))

    def type_of(self, name: str, declared: Column, wanted: Type) -> Type:
        """By its declaration, then what fitting froze, then its use."""
        if name == NO_TIME:
            return Type.TIMESTAMP if self.spec is None else Type.DATE
        if declared.time_unit:
            return Type.TIMESTAMP if wanted is Type.TIME else Type.EXACT
        if declared.kind in (Kind.DATE, Kind.TIME):
            return Type.DATE if declared.kind == Kind.DATE else Type.TIMESTAMP
        if (reading := self.readings.get(name)) is not None:
            return _READ_AS[reading.type]
        if self._number_format(name):
            return Type.TIME
        if declared.kind == Kind.TEXT:
            return Type.TEXT
        return Type.EXACT if wanted is Type.UNKNOWN and declared.kind in QUANTITY_KINDS else wanted

    def declares_time(self, name: str) -> bool:
        return self.spec is not None and self.spec.column(name).kind in TIME_KINDS

    def zoning_of(self, name: str, declared: Column) -> Zoning:
        if declared.time_unit:
            return Zoning(is_plain=True)
        reading = self.readings.get(name)
        if zone := declared.zone or (self.spec and self.spec.zone_of(name)) or (reading and reading.zone):
            return Zoning((reading and reading.kept_zone) or zone, zone)
        return Zoning(is_plain=True) if reading else Zoning(self.knowledge.zone)

    def read(self, name: str, declared: Column, wanted: Type) -> Value:
        """NaN, infinity and the declared codes are null."""
        if declared.time_unit and wanted is Type.TIME:
            time = times.on_numeric_clock(self, self.read(name, declared, Type.FLOAT).sql)
            return Value(self.name(time, f"{self.raw(name).name}_as_time"), Type.TIMESTAMP, Zoning(is_plain=True))
        self.declared.setdefault(name, declared)
        raw, reading, kind = self.raw(name), self.readings.get(name), self.type_of(name, declared, wanted)
        self._refuse_spelled(name, declared, kind)
        zoning, hint = (
            self.zoning_of(name, declared),
            f"{raw.name}_{_SUFFIXES.get(wanted if kind is Type.EXACT else kind, 'clean')}",
        )
        if kind is Type.DATE:
            wall = times.wall_of(self, Value(raw, Type.TIME, zoning)) if zoning.if_zoned else raw
            value = Value(self.sql("CAST(x AS DATE)", x=wall), kind)
        elif kind is Type.TIMESTAMP and zoning.is_plain:
            value = Value(self.sql("CAST(x AS TIMESTAMP_NTZ)", x=raw), kind, zoning)
        elif kind is Type.FLOAT and reading is not None and reading.type == "duration":
            seconds = self.sql(self.dialect.duration_seconds, x=raw)
            value = Value(self.sql("seconds / a_day", seconds=seconds, a_day=DAY_SECONDS), kind, is_moderate=True)
        elif kind in NUMBERS and Type.FLOAT in (kind, wanted) and not _has_long_codes(declared):
            is_typed = reading is not None or declared.kind in QUANTITY_KINDS
            number = as_float(self, Value(raw, Type.EXACT if is_typed else Type.UNKNOWN))
            if reading is not None and "binary floats" in reading.exceptions:
                # Such a model was fitted on single-precision floats as they widen, not as they are written.
                number = self.sql("CAST(x AS DOUBLE)", x=raw)
            value = Value(finite(self, number, f"{raw.name}_as_float"), Type.FLOAT)
        elif kind in NUMBERS or kind is Type.UNKNOWN:
            value = without_infinities(self, Value(raw, Type.EXACT if kind in NUMBERS else kind, zoning))
        elif kind is Type.TEXT:
            if name not in self._texts:
                text = self._tidied(self.sql("CAST(x AS TEXT)", x=raw), reading)
                self._texts[name] = (
                    respelled(self, text, reading.labels_by_folded) if reading and reading.labels else text
                )
            value = Value(self._texts[name], kind)
        else:
            value = Value(self.sql("CAST(x AS BOOLEAN)", x=raw) if kind is Type.FLAG else raw, kind, zoning)
        return without_codes(self, replace(value, sql=self.name(value.sql, hint)), declared)

    def source(self) -> tuple[list[str], Sql | None]:
        items = self.items_at(0)
        self.dialect.check_distinct([self._names[item.name] for item in items], f'columns of "{self.table}"')
        return [self.add_step(self._reading(items))], None

    def _reading(self, items: Sequence[Item]) -> str:
        """A SELECT of stored columns, with the joins along which the database is to find any of them."""
        table, used = self.dialect.quoted(self.table), [item.sql.name for item in items]
        found = sorted(self.open_names.intersection(used)) if self.open_routes else []
        if not found:
            return self.query.select(items, [f"FROM {table}", *self._inheriting()])
        aliases = {(): self.table} | {
            route: f"{self.table} link {n}"[-60:] for n, route in enumerate(self.open_routes, 1)
        }
        joins = [self._linking(route[-1], aliases[route[:-1]], aliases[route]) for route in self.open_routes]
        if self.dialect.takes_first_of_repeated_names:
            stars = ", ".join(f"{self.dialect.quoted(alias)}.*" for alias in aliases.values())
            clauses = [f"FROM (SELECT {stars} FROM {table}", *(f"  {join}" for join in joins), f") AS {table}"]
        else:
            # A name is looked for in the innermost FROM first, which holds the table's own columns.
            alias, names = f"{self.table} or link"[-60:], ", ".join(map(self.dialect.quoted, found))
            own = f"(SELECT {names} FROM (SELECT {table}.*) AS {self.dialect.quoted('own')})"
            clauses = [f"FROM {table}", *joins, f"CROSS JOIN LATERAL {own} AS {self.dialect.quoted(alias)}"]
            items = [
                replace(item, sql=exp.column(name, table=alias, quoted=True)) if name in found else item
                for item, name in zip(items, used, strict=True)
            ]
        return self.query.select(items, [*clauses, *self._inheriting()])

    def _linking(self, link: Link, start: str, alias: str) -> str:
        sides = (
            [exp.column(name, table=table, quoted=True) for name in names] for table, names in _ends(link, start, alias)
        )
        on = all_of(*(self.dialect.sql("a = b", a=a, b=b) for a, b in zip(*sides, strict=True)))
        lookup = f"{self.dialect.quoted(link.lookup.name)} AS {self.dialect.quoted(alias)}"
        return f"LEFT JOIN {lookup} ON {self.query.write(exp.convert(on))}"

    def _select(self, column: Sql, *also_read: Sql) -> exp.Select:
        table = exp.to_identifier(self.table, quoted=True)
        names = sorted(
            {part.name for sql in (column, *also_read) for part in sql.find_all(exp.Column) if part.table == self.table}
        )
        if not (self.open_routes and self.open_names.intersection(names)):
            records = table.sql(self.dialect.name)
        else:
            own = {*names, *(self.spec.parent.columns if self.spec and self.spec.parent else ())}
            items = [Item(self._column(name), name) for name in sorted(own)]
            records = f"({self._reading(items).strip()}) AS {table.sql(self.dialect.name)}"
        return exp.select(column).from_(exp.Var(this=" ".join([records, *self._inheriting()])))

    def _tidied(self, text: Sql, reading: Reading | None) -> Sql:
        """As fitting read it from a file: trimmed, and null where a word says so."""
        if reading is None or not reading.tidy:
            return text
        trimmed = self.name(
            self.dialect.call("BTRIM" if self.dialect.name != "duckdb" else "TRIM", [text, _SPACES]), "trimmed"
        )
        words = sorted(word for word in MISSING_IN_TEXT if not (reading.na_is_value and word == "NA"))
        return self.dialect.case([(self.dialect.is_in(trimmed, words), None)], trimmed)

    def _refuse_spelled(self, name: str, declared: Column, kind: Type) -> None:
        """A database would read "02/05/2024", an offset or "1.234" in its own way."""
        reading = self.readings.get(name)
        if kind in TIMES:
            spelling = reading and (reading.format or "%Y-%m-%d" + ("%z" if reading.zone else ""))
            is_safe = bool(spelling and _ISO_WITHOUT_OFFSET.fullmatch(spelling))
        else:
            is_safe = not (declared.format or (reading and reading.decimal == ","))
        if not is_safe:
            self.refuse_text(name, self.has_values(name))

    def refuse_text(self, name: str, condition: Sql | bool, if_used: Sql | None = None) -> None:
        self.query.refuse_if(
            all_of(self.dialect.sql(self.dialect.is_text, x=self.sample(name)), condition),
            f'Column "{name}" of table "{self.table}" holds text. Store it as dates, timestamps or numbers.',
            if_used,
        )


def without_infinities(r: Relation, value: Value) -> Value:
    """Of a column that keeps its type."""
    if value.type is Type.EXACT:
        return replace(value, sql=r.dialect.case([(r.sql(r.dialect.is_finite, x=as_float(r, value)), value.sql)]))
    spelled = r.sql("LOWER(CAST(x AS TEXT)) IN ('nan', '-nan', 'inf', '-inf', 'infinity', '-infinity')", x=value.sql)
    return replace(value, sql=r.dialect.case([(all_of(has_type(r, value, "is_float"), spelled), None)], value.sql))


def without_codes(r: Relation, value: Value, declared: Column) -> Value:
    """Each code is read in the column's type, and is passed over if no value of that type could equal it."""
    if not declared.codes:
        return value
    value = replace(value, sql=r.brief(value.sql, "coded"))
    numbers = [code for code in map(_as_number, declared.codes) if code is not None]
    branches: list[tuple[Sql | bool, Sql | bool]] = [(has_type(r, value, "is_flag"), False)]
    branches.append((has_type(r, value, "is_text"), r.dialect.is_in(as_text(r, value), map(str, declared.codes))))
    is_time = has_type(r, value, "is_time")
    if is_time is not False and (moments := list(_as_times(r, declared))):
        clock = times.clock_of(r, value)
        instants = [times.instant_of(moment, clock) for moment in moments]
        branches.append((is_time, r.dialect.is_in(times.instant_of(value, clock), instants)))
    if numbers and value.type not in TIMES | {Type.TEXT, Type.FLAG}:
        if _has_long_codes(declared) and value.type is Type.UNKNOWN:
            matches = r.dialect.is_in(as_text(r, value), map(str, numbers))
        else:
            matches = r.dialect.is_in(value.sql if value.type in NUMBERS else as_float_if_number(r, value), numbers)
        branches.append((True, matches))
    is_code = r.dialect.case(branches, False)
    return replace(value, sql=r.name(r.dialect.case([(is_code, None)], value.sql), f"{value.sql.name}_measured"))


def _ends(link: Link, start: str, end: str) -> tuple[tuple[str, tuple[str, ...]], ...]:
    return (start, link.columns), (end, link.lookup.key)


def _has_long_codes(declared: Column) -> bool:
    """Whether a float would round one."""
    return any(isinstance(code, int) and float(code) != code for code in declared.codes)


def _as_number(code: int | float | str) -> int | float | None:
    with suppress(ValueError):
        number = float(code) if isinstance(code, str) else code
        return number if math.isfinite(number) else None
    return None


def _as_times(r: Relation, declared: Column) -> Iterator[Value]:
    for code in declared.codes:
        with suppress(ValueError):
            yield constant(r, read_time(str(code)))
