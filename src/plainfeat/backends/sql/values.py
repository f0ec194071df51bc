"""SQL expressions together with their data types, and the conversions between types.

If the features were never fitted to data, a column's type may be unknown when the SQL is written. Where the type
matters, the SQL then tests it at run time, and has a CASE branch for each possible type.
"""

from __future__ import annotations

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from datetime import date, datetime
from enum import Enum
from typing import Literal

from plainfeat.backends.sql.dialects import Condition, Sql
from plainfeat.backends.sql.query import Relation
from plainfeat.definitions.nodes import Lit, Node, Scalar, TableSpec
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.engine.formulas.categories import LARGEST_WHOLE
from plainfeat.errors import PlainfeatError

# A number is called moderate if it is 0 or its magnitude is between 1e-50 and 1e50. Arithmetic on a few moderate
# numbers cannot overflow or underflow, so the SQL needs no checks for that.
_LARGEST_MODERATE = 1e50


class Type(Enum):
    """The type of an expression. Each member's value is the wording that error messages use."""

    FLOAT = "numbers"
    COUNT = "whole numbers"
    EXACT = "exact numbers"  # in their stored type, which may hold more digits than a float
    FLAG = "yes/no values"
    TEXT = "text"
    DATE = "dates"
    TIMESTAMP = "timestamps"
    TIME = "times"  # dates or timestamps
    PAIR = "values of another type"
    NULL = "no value"
    UNKNOWN = "values"


NUMBERS = frozenset({Type.FLOAT, Type.COUNT, Type.EXACT})
NUMBERS_AND_FLAGS = NUMBERS | {Type.FLAG}
TIMES = frozenset({Type.DATE, Type.TIMESTAMP, Type.TIME})

TypeTest = Literal["is_date", "is_time", "is_zoned", "is_text", "is_flag", "is_fractional", "is_single"]
# For each type test, two sets: the types that always pass it, and the types for which the database must run the test.
# All other types fail it.
_TESTS: dict[TypeTest, tuple[Set[Type], Set[Type]]] = {
    "is_date": ({Type.DATE}, {Type.TIME, Type.UNKNOWN}),
    "is_time": (TIMES, {Type.UNKNOWN}),
    "is_zoned": (set(), {Type.TIMESTAMP, Type.TIME, Type.UNKNOWN}),
    "is_text": ({Type.TEXT}, {Type.UNKNOWN}),
    "is_flag": ({Type.FLAG}, {Type.UNKNOWN}),
    "is_single": (set(), {Type.EXACT, Type.UNKNOWN}),
    "is_fractional": ({Type.FLOAT}, {Type.EXACT, Type.UNKNOWN}),
}


@dataclass(frozen=True)
class Zoning:
    """The time zone in which to interpret a column of timestamps.

    - `if_zoned`: the zone to use if the column's database type is a timestamp with time zone. Databases do not store
      the original zone in such a column, so None means the zone of the session.
    - `if_unzoned`: the zone to use if the column's type is a timestamp without time zone.
    - `is_naive`: true if the times are known to have no time zone at all.
    """

    if_zoned: str | None = None
    if_unzoned: str | None = None
    is_naive: bool = False

    def or_default(self, zone: str | None) -> Zoning:
        """Return a copy that uses `zone` for timestamps with no time zone, unless `if_unzoned` is already set."""
        return replace(self, if_unzoned=zone, is_naive=False) if zone and not self.if_unzoned else self


NAIVE = Zoning(is_naive=True)


@dataclass(frozen=True)
class Value:
    """A SQL expression together with its type. Its value is never NaN or infinite.

    `is_moderate` means that simple arithmetic on the value cannot overflow or underflow. For `Type.PAIR`, `parts` holds
    two values: a number, and the category that it belongs to (such as a floor area and its city).
    """

    sql: Sql
    type: Type
    zoning: Zoning = Zoning()
    is_moderate: bool = False
    constant: Scalar = None
    parts: tuple[Value, ...] = ()


@dataclass(frozen=True)
class SqlOperand:
    """An argument of an operation. It is translated to SQL only when the operation asks for a particular type.

    `evaluate` takes that type and returns the SQL. `user` is the operation's name, for error messages.
    """

    r: Relation
    node: Node
    evaluate: Callable[[Type], Value]
    table: TableSpec | None
    user: str

    @property
    def constant(self) -> Scalar:
        return self.node.value if isinstance(self.node, Lit) else None

    @property
    def type(self) -> Type:
        return self.evaluate(Type.UNKNOWN).type

    @property
    def words(self) -> str:
        return repr(phrase(self.node, self.table))

    def value(self) -> Value:
        """Return the operand as SQL, in its own type. A long expression becomes a named column, for reuse."""
        return self._shorten(self.evaluate(Type.UNKNOWN))

    def number(self) -> Value:
        value = self._require(Type.FLOAT, NUMBERS_AND_FLAGS)
        is_moderate = value.is_moderate or value.type in (Type.FLAG, Type.COUNT)
        return Value(as_float(self.r, value), Type.FLOAT, is_moderate=is_moderate, constant=value.constant)

    def exact_number(self) -> Sql:
        """Return the operand as a number in its stored type, so that no digits are lost."""
        return self._require(Type.EXACT, NUMBERS_AND_FLAGS).sql

    def condition(self) -> Sql:
        value = self._require(Type.FLAG, {Type.FLAG})
        return value.sql if value.type is Type.FLAG else self.r.sql("CAST(x AS BOOLEAN)", x=value.sql)

    def text(self) -> Sql:
        return as_text(self.r, self._require(Type.TEXT, {Type.TEXT}))

    def time(self) -> Value:
        value = self._shorten(self._require(Type.TIME, TIMES))
        if value.type is Type.NULL:
            return Value(self.r.sql("CAST(NULL AS DATE)"), Type.DATE)
        return replace(value, type=Type.TIME) if value.type is Type.UNKNOWN else value

    def label(self) -> Sql:
        """Return SQL that converts the operand to text, for use as a category. The number 7.0 becomes "7"."""
        r, value = self.r, self.value()
        if value.type in TIMES | {Type.PAIR}:
            raise self.type_error("labels")
        if (is_fractional := has_type(r, value, "is_fractional")) is False:
            return as_text(r, value)
        x = r.name(r.sql("CAST(x AS DOUBLE)", x=as_float_if_number(r, value)), "number")
        # "1e-07" becomes "1e-7", to match the text that plainfeat produces in Python.
        digits = r.sql("REGEXP_REPLACE(digits, 'e-0', 'e-')", digits=r.sql(r.dialect.digits, x=x))
        is_whole = r.sql("x = ROUND(x) AND ABS(x) < largest", x=x, largest=LARGEST_WHOLE)
        text = r.dialect.case([(is_whole, r.sql("CAST(CAST(x AS BIGINT) AS TEXT)", x=x))], digits)
        return r.dialect.case([(is_fractional, text)], as_text(r, value))

    def type_error(self, needed: str) -> PlainfeatError:
        return PlainfeatError(f"{self.user} needs {needed}, but {self.words} holds {self.type.value}.")

    def _shorten(self, value: Value) -> Value:
        return value if value.constant is not None else replace(value, sql=self.r.name_if_long(value.sql, "value"))

    def _require(self, wanted: Type, allowed: Set[Type]) -> Value:
        if (value := self.evaluate(wanted)).type not in {*allowed, Type.UNKNOWN, Type.NULL}:
            raise self.type_error(wanted.value)
        return value


def number(sql: Sql, is_moderate: bool = False) -> Value:
    return Value(sql, Type.FLOAT, is_moderate=is_moderate)


def constant(r: Relation, value: Scalar) -> Value:
    if isinstance(value, datetime):
        sql = r.sql("CAST(x AS TIMESTAMP_NTZ)", x=value.replace(tzinfo=None).isoformat(" "))
        return Value(sql, Type.TIMESTAMP, Zoning("UTC", "UTC") if value.tzinfo else NAIVE, constant=value)
    if isinstance(value, date):
        return Value(r.sql("CAST(x AS DATE)", x=value.isoformat()), Type.DATE, constant=value)
    types = ((bool, Type.FLAG), (int, Type.COUNT), (float, Type.FLOAT), (str, Type.TEXT))
    kind = next((own for python_type, own in types if isinstance(value, python_type)), Type.NULL)
    is_moderate = isinstance(value, int | float) and 1 / _LARGEST_MODERATE < abs(value or 1) < _LARGEST_MODERATE
    return Value(r.dialect.expression(value), kind, is_moderate=is_moderate, constant=value)


def has_type(r: Relation, value: Value, test: TypeTest) -> Condition:
    certain, possible = _TESTS[test]
    return r.sql(getattr(r.dialect, test), x=value.sql) if value.type in possible else value.type in certain


def castable(r: Relation, value: Value) -> Sql:
    """Return SQL for `value` in a form that can be cast to any type.

    A value of unknown type needs this, because a database can reject a cast even in a CASE branch that never runs.
    """
    return r.sql(r.dialect.castable, x=value.sql) if value.type is Type.UNKNOWN else value.sql


def raise_if(r: Relation, condition: Condition, message: str, sql: Sql) -> Sql:
    """Return an expression that gives `sql`, but raises an error if `condition` is true for any row."""
    if condition is False:
        return sql
    error = r.sql(r.dialect.error, message=message)
    if r.dialect.is_strict:
        # In PostgreSQL the expression that raises the error has the type BOOLEAN, but all branches of a CASE must have
        # the same type. Wrapping it in an inner CASE gives it the type of `sql`.
        error = r.dialect.case([(error, sql := r.name_if_long(sql, "value"))])
    return r.dialect.case([(condition, error)], sql)


def finite_or_null(r: Relation, x: Sql, hint: str) -> Sql:
    x = r.name_if_long(x, hint)
    return r.dialect.case([(r.sql(r.dialect.is_finite, x=x), x)])


def as_float(r: Relation, value: Value) -> Sql:
    """Return SQL that converts a number or a boolean to a double. True becomes 1."""
    if isinstance(value.constant, int | float):
        return r.dialect.expression(float(value.constant))
    if value.type is Type.FLOAT:
        return value.sql
    if value.type in (Type.UNKNOWN, Type.EXACT):
        return r.sql(r.dialect.number if value.type is Type.EXACT else r.dialect.number_or_flag, x=value.sql)
    return r.sql("CAST(CAST(x AS INT) AS DOUBLE)" if value.type is Type.FLAG else "CAST(x AS DOUBLE)", x=value.sql)


def as_float_if_number(r: Relation, value: Value) -> Sql:
    """Convert a value to a double, or to null if it turns out to be text or a time."""
    if value.type is not Type.UNKNOWN:
        return as_float(r, value) if value.type in NUMBERS_AND_FLAGS else r.sql("CAST(NULL AS DOUBLE)")
    converted = as_float(r, value)
    if r.dialect.name == "spark":
        # `castable` turns the value into Spark's VARIANT type, which hides whether it was a single-precision float. So
        # that case is tested first, on the original value.
        as_printed = [(has_type(r, value, "is_single"), r.sql("CAST(CAST(x AS TEXT) AS DOUBLE)", x=value.sql))]
        converted = r.dialect.case(as_printed, r.sql("CAST(x AS DOUBLE)", x=castable(r, value)))
    return r.dialect.case([(has_type(r, value, "is_time"), None), (has_type(r, value, "is_text"), None)], converted)


def as_text(r: Relation, value: Value) -> Sql:
    return value.sql if value.type is Type.TEXT else r.sql("CAST(x AS TEXT)", x=value.sql)


def sort_keys(r: Relation, value: Value) -> list[Sql]:
    """Return the ORDER BY keys for a value. Text is sorted by code point, whatever the database's collation."""
    is_text = has_type(r, value, "is_text")
    text = r.sql(r.dialect.in_code_point_order, x=as_text(r, value))
    if isinstance(is_text, bool):
        return [text if is_text else value.sql]
    return [value.sql] if r.dialect.name == "spark" else [r.dialect.case([(is_text, text)]), value.sql]
