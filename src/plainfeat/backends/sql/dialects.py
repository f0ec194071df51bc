"""The SQL that differs between databases, and how names and constants are written.

A template is SQL whose unquoted names are placeholders. Real names are always quoted, so the two can't be confused.
"""

import re
from collections.abc import Iterable
from functools import cache
from typing import Literal

import sqlglot
from sqlglot import exp

from plainfeat.errors import PlainfeatError, check_choice

Sql = exp.Expr
# A plain bool is a condition whose answer is known while the query is being written.
Condition = Sql | bool
Argument = Sql | bool | int | float | str | None

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("([\x01-\x1f\x7f-\x9f])")
# Spark substitutes its variables for ${name} before it parses, even inside quotes.
_BEFORE_VARIABLE = re.compile(r"(?<=\$)(?=\{)")
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate, exp.AtTimeZone, exp.Bracket)
# For each operator, the operators that need no brackets as its left operand.
_CHAINS = {exp.And: (exp.And,), exp.Or: (exp.Or,), exp.Add: (exp.Add, exp.Sub), exp.Sub: (exp.Add, exp.Sub)}


class Dialect:
    """DuckDB's templates and limits. The subclass for another database overrides those that differ."""

    name, title = "duckdb", "DuckDB"
    ignores_case = True
    longest_name: int | None = None
    most_columns: int | None = None
    # Without an exponent, a constant would be a decimal, whose arithmetic differs from a float's.
    float_suffix = "e0"
    # A strict database raises an error where others give infinity or 0, and has no MIN of a boolean.
    is_strict = False
    # A clause that stops the query planner from inlining a step's columns at each use.
    optimisation_fence = ""
    # Whether `wall_to_utc` gives the first of the two equal times that occur when clocks go back.
    takes_first_of_repeated_times = False

    # These tests look at a column's declared type, so they also work on a null.
    is_date = "TYPEOF(x) = 'DATE'"
    is_zoned = "TYPEOF(x) LIKE 'TIMESTAMP%Z%'"
    is_time = "LEFT(TYPEOF(x), 9) IN ('DATE', 'TIMESTAMP')"
    is_text = "SPLIT_PART(TYPEOF(x), '(', 1) IN ('VARCHAR', 'ENUM')"
    is_flag = "TYPEOF(x) = 'BOOLEAN'"
    is_fractional = "LEFT(TYPEOF(x), 7) IN ('FLOAT', 'DOUBLE', 'DECIMAL')"
    is_single = "TYPEOF(x) = 'FLOAT'"
    # The size from which a float type can't hold every whole number. It is null for any other type.
    first_rounded_whole = "CASE TYPEOF(x) WHEN 'FLOAT' THEN POWER(2, 24) WHEN 'DOUBLE' THEN POWER(2, 53) END"
    # `x` in a form that the database agrees to cast to any type.
    castable = "x"
    # A single-precision float becomes the number that it is printed as: 0.7, and not 0.699999988.
    number = "CASE TYPEOF(x) WHEN 'FLOAT' THEN CAST(CAST(x AS TEXT) AS DOUBLE) ELSE CAST(x AS DOUBLE) END"
    number_or_flag = number
    is_finite = "ISFINITE(x)"
    # A float that is not whole, as text. It has an exponent only where the engine's text has one.
    digits = r"REGEXP_REPLACE(CAST(x AS TEXT), '^(-?)(\d)\.?(\d*)e-05$', '\10.0000\2\3')"

    # `utc` and `wall` are timestamps with no zone, which show UTC and the local wall clock.
    session_zone = "CURRENT_SETTING('TimeZone')"
    zoned_to_utc = "CAST(x AS TIMESTAMPTZ) AT TIME ZONE 'UTC'"
    utc_to_zoned = "utc AT TIME ZONE 'UTC'"
    utc_to_wall = "(utc AT TIME ZONE 'UTC') AT TIME ZONE zone"
    wall_to_utc = "(wall AT TIME ZONE zone) AT TIME ZONE 'UTC'"
    duration_seconds = "EPOCH(x)"
    seconds_between = "(EPOCH_US(later) - EPOCH_US(earlier)) / 1e6"
    weekday = "EXTRACT(ISODOW FROM wall)"
    day_of_year = "EXTRACT(DOY FROM wall)"

    in_code_point_order = "x"
    starts_with = "STARTS_WITH(x, part)"
    contains = "CONTAINS(x, part)"
    matches = "REGEXP_MATCHES(LOWER(x), pattern)"
    word_boundary = r"[^\p{L}\p{N}]"

    first_by = "ARG_MIN_NULL(x, position) FILTER (WHERE inside)"
    last_by = "ARG_MAX_NULL(x, position) FILTER (WHERE inside)"
    quantile = "QUANTILE_CONT(x, q) FILTER (WHERE inside)"
    pair = "{'value': x, 'group': label}"
    error = "ERROR(message)"

    def sql(self, template: str, **arguments: Argument) -> Sql:
        """Return the template with each placeholder replaced by the argument of that name."""
        result = _parse(template, self.name).copy()
        for placeholder in [part for part in result.find_all(exp.Column) if not part.this.quoted]:
            argument = self.expression(arguments[placeholder.name]).copy()
            if _needs_brackets(argument, placeholder):
                argument = exp.Paren(this=argument)
            if placeholder is result:
                return argument
            placeholder.replace(argument)
        return result

    def expression(self, value: Argument) -> Sql:
        """Return a Python constant as an SQL literal, and an SQL expression unchanged."""
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return exp.convert(value)
        digits = repr(abs(value))
        if isinstance(value, float) and "e" not in digits and self.float_suffix:
            digits = digits.removesuffix(".0") + self.float_suffix
        number = exp.Literal(this=digits, is_string=False)
        return exp.Neg(this=number) if value < 0 else number

    def call(self, function: str, arguments: Iterable[Argument]) -> Sql:
        return exp.Anonymous(this=function, expressions=[self.expression(part).copy() for part in arguments])

    def extreme(self, function: Literal["GREATEST", "LEAST"], arguments: Iterable[Sql]) -> Sql:
        """Return the greatest or least of one or more expressions. Nulls are skipped."""
        distinct = list(dict.fromkeys(arguments))
        return self.call(function, distinct) if len(distinct) > 1 else distinct[0]

    def is_in(self, value: Sql, choices: Iterable[Argument]) -> Sql:
        condition = self.sql("x IN (0)", x=value)
        condition.set("expressions", [self.expression(choice).copy() for choice in choices])
        return condition

    def case(self, branches: Iterable[tuple[Condition, Argument]], otherwise: Argument = None) -> Sql:
        """Return a CASE of (condition, result) pairs. Conditions that are plain bools are resolved here."""
        kept = []
        for condition, result in branches:
            if condition is True:
                otherwise = result
                break
            if condition is not False:
                kept.append(exp.If(this=condition.copy(), true=self.expression(result).copy()))
        default = self.expression(otherwise).copy()
        if not kept:
            return default
        if isinstance(default, exp.Case) and not default.this:
            return exp.Case(ifs=kept + default.args["ifs"], default=default.args.get("default"))
        return exp.Case(ifs=kept, default=None if otherwise is None else default)

    def quoted(self, name: str) -> str:
        """Return the name of a table or column in quotes. Refuse a name that the database can't write."""
        if not name or _UNWRITABLE.search(name) or (self.name == "spark" and _BEFORE_VARIABLE.search(name)):
            raise PlainfeatError(f"{self.title} has no way to write the name {name!r}. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def check_distinct(self, names: Iterable[str], what: str) -> None:
        """Refuse different names that the database would treat as the same name."""
        reason = "ignores letter case" if self.ignores_case else f"reads only {self.longest_name} bytes of a name"
        seen: dict[bytes, str] = {}
        for name in names:
            self.quoted(name)
            read_as = (name.lower() if self.ignores_case else name).encode()[: self.longest_name]
            if (other := seen.setdefault(read_as, name)) != name:
                raise PlainfeatError(f'{self.title} {reason}, so the {what} "{other}" and "{name}" clash. Rename one.')

    def _text(self, text: str) -> Sql:
        if _UNWRITABLE.search(text):
            raise PlainfeatError(f"SQL has no way to write the text {text!r}.")
        # A terminal or an editor would act on a control character, or change it.
        pieces = [part for piece in _CONTROL.split(text) for part in _BEFORE_VARIABLE.split(piece) if part] or [""]
        parts = [self.call("CHR", [ord(p)]) if _CONTROL.match(p) else exp.Literal.string(p) for p in pieces]
        return self.call("CONCAT", parts) if len(parts) > 1 else parts[0]


class PostgresDialect(Dialect):
    name, title = "postgres", "PostgreSQL"
    ignores_case = False
    longest_name = 63
    most_columns = 1_664
    float_suffix = ""
    is_strict = True
    optimisation_fence = "OFFSET 0"

    is_date = "CAST(PG_TYPEOF(x) AS TEXT) = 'date'"
    is_zoned = "CAST(PG_TYPEOF(x) AS TEXT) = 'timestamp with time zone'"
    is_time = "CAST(PG_TYPEOF(x) AS TEXT) IN ('date', 'timestamp without time zone', 'timestamp with time zone')"
    # The catalogue's categories S and E are the string types and the enums.
    is_text = """CAST(PG_TYPEOF(x) AS OID) IN (SELECT "pg_type"."oid" FROM "pg_catalog"."pg_type"
        WHERE "pg_type"."typcategory" IN ('S', 'E'))"""
    is_flag = "CAST(PG_TYPEOF(x) AS TEXT) = 'boolean'"
    is_fractional = "CAST(PG_TYPEOF(x) AS TEXT) IN ('real', 'double precision', 'numeric')"
    is_single = "CAST(PG_TYPEOF(x) AS TEXT) = 'real'"
    first_rounded_whole = """CASE CAST(PG_TYPEOF(x) AS TEXT)
        WHEN 'real' THEN POWER(2, 24) WHEN 'double precision' THEN POWER(2, 53) END"""
    castable = "CAST(x AS TEXT)"
    number = """CASE CAST(PG_TYPEOF(x) AS TEXT)
        WHEN 'real' THEN CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) ELSE CAST(x AS DOUBLE PRECISION) END"""
    number_or_flag = """CASE CAST(PG_TYPEOF(x) AS TEXT)
        WHEN 'boolean' THEN CAST(CAST(x AS TEXT) = 'true' AS INT) ELSE CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) END"""
    is_finite = "ABS(x) < 'Infinity'"
    digits = """CASE WHEN ABS(x) >= 1e-5 AND ABS(x) < 1e16
        THEN CAST(CAST(CAST(x AS TEXT) AS DECIMAL) AS TEXT) ELSE CAST(x AS TEXT) END"""
    duration_seconds = "CAST(EXTRACT(EPOCH FROM x) AS DOUBLE PRECISION)"
    seconds_between = "DATE_PART('epoch', later - earlier)"
    in_code_point_order = 'x COLLATE "C"'
    contains = "STRPOS(x, part) > 0"
    # Without the collation, the database's locale would decide which characters are letters.
    matches = 'LOWER(CAST(x AS TEXT) COLLATE "und-x-icu") ~ pattern'
    word_boundary = "[^[:alnum:]²³¹¼-¾⁰⁴-⁹₀-₉⅐-ↂ]"
    first_by = "(ARRAY_AGG(x ORDER BY position) FILTER (WHERE inside))[1]"
    last_by = "(ARRAY_AGG(x ORDER BY position DESC) FILTER (WHERE inside))[1]"
    quantile = "PERCENTILE_CONT(q) WITHIN GROUP (ORDER BY x) FILTER (WHERE inside)"
    pair = "JSONB_BUILD_OBJECT('value', x, 'group', label)"
    # PostgreSQL has no function that raises, so a cast is made to fail. CONCAT delays the cast until it is reached.
    error = "CAST(CONCAT(message, '') AS BOOLEAN)"


class SparkDialect(Dialect):
    name, title = "spark", "Spark SQL"
    takes_first_of_repeated_times = True

    is_date = "TYPEOF(x) = 'date'"
    is_zoned = "TYPEOF(x) = 'timestamp'"
    is_time = "TYPEOF(x) IN ('date', 'timestamp', 'timestamp_ntz')"
    is_text = "TYPEOF(x) LIKE 'string%'"
    is_flag = "TYPEOF(x) = 'boolean'"
    is_fractional = "LEFT(TYPEOF(x), 7) IN ('float', 'double', 'decimal')"
    is_single = "TYPEOF(x) = 'float'"
    first_rounded_whole = "CASE TYPEOF(x) WHEN 'float' THEN POWER(2, 24) WHEN 'double' THEN POWER(2, 53) END"
    castable = "CAST(x AS VARIANT)"
    number = "CASE TYPEOF(x) WHEN 'float' THEN CAST(CAST(x AS STRING) AS DOUBLE) ELSE CAST(x AS DOUBLE) END"
    number_or_flag = number
    is_finite = "ABS(x) < CAST('Infinity' AS DOUBLE)"
    digits = """CASE WHEN ABS(x) >= 1e-5 AND ABS(x) < 1e16
        THEN RTRIM('0', CAST(CAST(x AS DECIMAL(38, 22)) AS STRING))
        ELSE REGEXP_REPLACE(REGEXP_REPLACE(CAST(x AS STRING), '([.]0)?E', 'e'), 'e(?!-)', 'e+') END"""
    session_zone = "CURRENT_TIMEZONE()"
    # A cast, or any function of a zoned time, would use the session's wall clock, on which an hour can repeat.
    zoned_to_utc = """CAST('1970-01-01' AS TIMESTAMP_NTZ)
        + MAKE_DT_INTERVAL(0, 0, 0, CAST(UNIX_MICROS(CAST(x AS TIMESTAMP_LTZ)) AS DECIMAL(18, 0)) * 0.000001)"""
    utc_to_zoned = "CAST(CONCAT(CAST(utc AS STRING), 'Z') AS TIMESTAMP_LTZ)"
    utc_to_wall = "CONVERT_TIMEZONE('UTC', zone, utc)"
    wall_to_utc = "CONVERT_TIMEZONE(zone, 'UTC', wall)"
    duration_seconds = "CAST(CAST(CAST(x AS INTERVAL DAY TO SECOND) AS DECIMAL(20, 6)) AS DOUBLE)"
    seconds_between = "CAST(CAST(later - earlier AS DECIMAL(20, 6)) AS DOUBLE)"
    weekday = "WEEKDAY(wall) + 1"
    starts_with = "STARTSWITH(x, part)"
    matches = "LOWER(x) RLIKE pattern"
    first_by = "MIN_BY(x, position) FILTER (WHERE inside)"
    last_by = "MAX_BY(x, position) FILTER (WHERE inside)"
    quantile = "PERCENTILE(x, q) FILTER (WHERE inside)"
    pair = "NAMED_STRUCT('value', x, 'group', label)"
    error = "RAISE_ERROR(message)"


def dialect_named(name: str) -> Dialect:
    dialects = {"duckdb": Dialect, "postgres": PostgresDialect, "postgresql": PostgresDialect, "spark": SparkDialect}
    check_choice("a dialect that plainfeat writes", name, dialects)
    return dialects[name]()


def column(name: str, table: str | None = None) -> Sql:
    return exp.column(name, table, quoted=True)


def all_of(*conditions: Condition | None) -> Condition:
    """Join the conditions with AND, skipping None and True."""
    if any(condition is False for condition in conditions):
        return False
    tests = list(dict.fromkeys(condition for condition in conditions if isinstance(condition, Sql)))
    if len(tests) < 2:
        return tests[0] if tests else True
    parts = [exp.Paren(this=test.copy()) if isinstance(test, exp.Or) else test.copy() for test in tests]
    return exp.and_(*parts, copy=False, wrap=False)


def any_of(*conditions: Sql) -> Sql:
    return exp.or_(*conditions, wrap=False) if len(conditions) > 1 else conditions[0]


@cache
def _parse(template: str, dialect: str) -> Sql:
    def keep_is_not(node: Sql) -> Sql:
        # SQLGlot would write "x IS NOT NULL" as "NOT x IS NULL".
        if isinstance(node, exp.Not) and isinstance(node.this, exp.Is):
            return exp.Is(this=node.this.this, expression=node.this.expression, negate=True)
        return node

    return sqlglot.parse_one(template, read=dialect).transform(keep_is_not)


def _needs_brackets(argument: Sql, placeholder: Sql) -> bool:
    parent = placeholder.parent
    if isinstance(argument, exp.Paren) or not isinstance(argument, _OPERATORS) or isinstance(parent, exp.Paren):
        return False
    if isinstance(parent, exp.Connector):
        return isinstance(argument, exp.Connector) and type(argument) is not type(parent)
    if isinstance(parent, exp.Predicate) and isinstance(argument, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Neg):
        return False
    is_chained = placeholder.arg_key == "this" and isinstance(argument, _CHAINS.get(type(parent), ()))  # type: ignore[arg-type]
    return isinstance(parent, _OPERATORS) and not is_chained
