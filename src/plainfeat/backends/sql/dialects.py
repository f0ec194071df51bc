"""The SQL that differs between databases, and how names and constants are written.

Much of this SQL is written as templates, such as "ISFINITE(x)". In a template, each unquoted name is a placeholder.
Real table and column names are always quoted, so they cannot be mistaken for placeholders.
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
# Spark treats ${name} as a variable even in quoted text. This finds the position between "$" and "{", to split there.
_BEFORE_VARIABLE = re.compile(r"(?<=\$)(?=\{)")
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate, exp.AtTimeZone, exp.Bracket)
# The left operands that need no parentheses, for each operator. For example, (a - b) + c is written a - b + c.
_CHAINS = {exp.And: (exp.And,), exp.Or: (exp.Or,), exp.Add: (exp.Add, exp.Sub), exp.Sub: (exp.Add, exp.Sub)}


class Dialect:
    """The SQL templates and size limits of one database. This base class is for DuckDB."""

    name, title = "duckdb", "DuckDB"
    ignores_case = True
    longest_name: int | None = None
    most_columns: int | None = None
    # The float 0.5 is written as 0.5e0. The database would read a plain 0.5 as a DECIMAL, whose arithmetic differs.
    float_suffix = "e0"
    # A strict database (PostgreSQL) raises an error on float overflow or underflow, and has no MIN for booleans.
    is_strict = False
    # This clause stops the planner from inlining a subquery, which would recompute each column at every use.
    optimisation_fence = ""
    # When daylight saving ends, a local time occurs twice. True if `wall_to_utc` picks the earlier instant.
    takes_first_of_repeated_times = False

    # These SQL tests check the database type of `x`, not its value, so they also work on a null.
    is_date = "TYPEOF(x) = 'DATE'"
    is_zoned = "TYPEOF(x) LIKE 'TIMESTAMP%Z%'"
    is_time = "LEFT(TYPEOF(x), 9) IN ('DATE', 'TIMESTAMP')"
    is_text = "SPLIT_PART(TYPEOF(x), '(', 1) IN ('VARCHAR', 'ENUM')"
    is_flag = "TYPEOF(x) = 'BOOLEAN'"
    is_fractional = "LEFT(TYPEOF(x), 7) IN ('FLOAT', 'DOUBLE', 'DECIMAL')"
    is_single = "TYPEOF(x) = 'FLOAT'"
    # Above this magnitude, the float type of `x` cannot hold every integer exactly. Null if `x` is not a float.
    first_rounded_whole = "CASE TYPEOF(x) WHEN 'FLOAT' THEN POWER(2, 24) WHEN 'DOUBLE' THEN POWER(2, 53) END"
    # The template that wraps `x` so that the database allows it to be cast to any other type.
    castable = "x"
    # A single-precision float is converted to double through text, so that 0.7 does not become 0.699999988.
    number = "CASE TYPEOF(x) WHEN 'FLOAT' THEN CAST(CAST(x AS TEXT) AS DOUBLE) ELSE CAST(x AS DOUBLE) END"
    number_or_flag = number
    is_finite = "ISFINITE(x)"
    # Formats a non-integer float as text. It must choose between 0.00001 and 1e-05 in the same way as the Python code.
    digits = r"REGEXP_REPLACE(CAST(x AS TEXT), '^(-?)(\d)\.?(\d*)e-05$', '\10.0000\2\3')"

    # In the templates below, `utc` is a time in UTC and `wall` is a local time. Neither has a time zone attached.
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
        """Convert a Python constant to an SQL literal. An SQL expression is returned unchanged."""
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
        """Return a CASE for the (condition, result) pairs.

        A condition that is a Python bool is decided here, and does not appear in the SQL.
        """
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
        """Quote a table or column name. Raise an error if the database does not allow the name."""
        if not name or _UNWRITABLE.search(name) or (self.name == "spark" and _BEFORE_VARIABLE.search(name)):
            raise PlainfeatError(f"{self.title} has no way to write the name {name!r}. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def check_distinct(self, names: Iterable[str], what: str) -> None:
        """Raise an error if the database would treat two different names as the same name."""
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
        # Control characters are written as CHR(n), because a terminal or an editor might interpret or alter them.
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
    # In PostgreSQL's `pg_type` catalogue, category S means a string type and category E means an enum.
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
    # PostgreSQL has no SQL function that raises an error. Instead, the message is cast to BOOLEAN, which fails and
    # shows the message. CONCAT stops the planner from evaluating the cast in advance.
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
    # The conversion uses microseconds since 1970. A plain cast would use the session's local time, which is ambiguous
    # for one hour when daylight saving ends.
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
