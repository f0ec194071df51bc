"""What differs between the databases: a few phrases, and how names and constants are written.

A phrase is SQL whose bare names stand for expressions. Real names are always quoted, so the two never meet.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import cast

import sqlglot
from sqlglot import exp

from plainfeat.errors import PlainfeatError, check_choice

Sql = exp.Expr
Argument = Sql | bool | int | float | str | None

_UNWRITABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("([\x01-\x1f\x7f-\x9f])")
# Spark puts its variables in the place of ${name} before it parses, inside quotes too.
_BEFORE_VARIABLE = re.compile(r"(?<=\$)(?=\{)")
_OPERATORS = (exp.Binary, exp.Unary, exp.Predicate, exp.AtTimeZone, exp.Bracket)
# Operators that a left operand of these types can stand beside without brackets.
_CHAINS = {exp.And: (exp.And,), exp.Or: (exp.Or,), exp.Add: (exp.Add, exp.Sub), exp.Sub: (exp.Add, exp.Sub)}


@dataclass(frozen=True, eq=False)
class Dialect:
    """A test of a type looks at a column's declared type, so it holds of a null too."""

    name: str
    title: str
    is_date: str
    is_zoned: str
    is_time: str
    is_text: str
    is_flag: str
    is_float: str
    is_fractional: str
    # A form that any type has and that casts to any type, for a branch that is only taken where the type fits.
    loosened: str
    number_or_flag: str
    is_finite: str
    duration_seconds: str
    # The digits of a float that is not whole, with an exponent or without.
    digits: str
    in_code_point_order: str
    session_zone: str
    # "utc" and "wall" are timestamps with no zone.
    zoned_to_utc: str
    utc_to_zoned: str
    utc_to_wall: str
    wall_to_utc: str
    takes_first_of_repeated_times: bool
    seconds_between: str
    weekday: str
    day_of_year: str
    starts_with: str
    contains: str
    matches: str
    word_edge: str
    first_by: str
    last_by: str
    quantile: str
    pair: str
    error: str
    folds_case: bool = True
    longest_name: int | None = None
    float_suffix: str = "e0"
    # PostgreSQL raises where others give infinity or 0, and has no MIN of a boolean.
    is_strict: bool = False
    # Keeps the planner from writing a step's columns out again at each use.
    step_fence: str = ""
    # Whether a subquery's `*` can hold a name twice, which then means the first.
    takes_first_of_repeated_names: bool = False

    def sql(self, phrase: str, **arguments: Argument) -> Sql:
        """The phrase with each bare name replaced."""
        result = _parsed(phrase, self.name).copy()
        for column in [column for column in result.find_all(exp.Column) if not column.this.quoted]:
            filling = self.expression(arguments[column.name]).copy()
            if _needs_brackets(filling, column):
                filling = exp.Paren(this=filling)
            if column is result:
                return filling
            column.replace(filling)
        return result

    def expression(self, value: Argument) -> Sql:
        match value:
            case None:
                return exp.Null()
            case bool():
                return exp.Boolean(this=value)
            case int() | float():
                digits = repr(abs(value))
                # Without an exponent it would be a decimal, whose arithmetic differs.
                suffix = self.float_suffix if isinstance(value, float) and "e" not in digits else ""
                number = exp.Literal(this=(digits.removesuffix(".0") if suffix else digits) + suffix, is_string=False)
                return exp.Neg(this=number) if value < 0 else number
            case str():
                return self._text(value)
        return value

    def call(self, function: str, arguments: Iterable[Argument]) -> Sql:
        return exp.Anonymous(this=function, expressions=[self.expression(part).copy() for part in arguments])

    def is_in(self, value: Sql, choices: Iterable[Argument]) -> Sql:
        condition = self.sql("x IN (0)", x=value)
        condition.set("expressions", [self.expression(choice).copy() for choice in choices])
        return condition

    def case(self, branches: Iterable[tuple[Sql | bool, Argument]], otherwise: Argument = None) -> Sql:
        """The first branch whose condition holds. One that is settled already leaves no trace."""
        kept = []
        for condition, result in branches:
            if condition is True:
                otherwise = result
                break
            if condition is not False:
                kept.append(exp.If(this=condition.copy(), true=self.expression(result).copy()))
        default: Sql | None = self.expression(otherwise).copy()
        if not kept:
            return cast("Sql", default)
        if isinstance(default, exp.Case) and not default.this:
            kept, default = kept + default.args["ifs"], default.args.get("default")
        return exp.Case(ifs=kept, default=None if otherwise is None else default)

    def quoted(self, name: str) -> str:
        """A name from outside, as it is written."""
        if not name or _UNWRITABLE.search(name) or (self.name == "spark" and _BEFORE_VARIABLE.search(name)):
            raise PlainfeatError(f"{self.title} has no way to write the name {name!r}. Rename it.")
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def check_distinct(self, names: Iterable[str], what: str) -> None:
        """Refuse names that the database would take for one."""
        seen: dict[bytes, str] = {}
        for name in names:
            self.quoted(name)
            read_as = (name.lower() if self.folds_case else name).encode()[: self.longest_name]
            if (other := seen.setdefault(read_as, name)) != name:
                reason = "ignores letter case" if self.folds_case else f"reads only {self.longest_name} bytes of a name"
                raise PlainfeatError(f'{self.title} {reason}, so the {what} "{other}" and "{name}" clash. Rename one.')

    def _text(self, text: str) -> Sql:
        if _UNWRITABLE.search(text):
            raise PlainfeatError(f"SQL has no way to write the text {text!r}.")
        # A terminal or an editor would act on a control character, or change it.
        pieces = [part for piece in _CONTROL.split(text) for part in _BEFORE_VARIABLE.split(piece) if part] or [""]
        parts = [self.call("CHR", [ord(p)]) if _CONTROL.match(p) else exp.Literal.string(p) for p in pieces]
        return self.call("CONCAT", parts) if len(parts) > 1 else parts[0]


def column(name: str) -> Sql:
    return exp.column(name, quoted=True)


def all_of(*conditions: Sql | bool | None) -> Sql | bool:
    """None and True ask for nothing."""
    if any(condition is False for condition in conditions):
        return False
    asked = list(dict.fromkeys(condition for condition in conditions if isinstance(condition, Sql)))
    if len(asked) < 2:
        return asked[0] if asked else True
    parts = [exp.Paren(this=part.copy()) if isinstance(part, exp.Or) else part.copy() for part in asked]
    return exp.and_(*parts, copy=False, wrap=False)


@cache
def _parsed(phrase: str, dialect: str) -> Sql:
    return sqlglot.parse_one(phrase, read=dialect).transform(_as_written)


def _as_written(node: Sql) -> Sql:
    """SQLGlot would write "x IS NOT NULL" as "NOT x IS NULL"."""
    if isinstance(node, exp.Not) and isinstance(node.this, exp.Is):
        return exp.Is(this=node.this.this, expression=node.this.expression, negate=True)
    return node


def _needs_brackets(filling: Sql, place: Sql) -> bool:
    parent = place.parent
    if isinstance(filling, exp.Paren) or not isinstance(filling, _OPERATORS) or isinstance(parent, exp.Paren):
        return False
    if isinstance(parent, exp.Connector):
        return isinstance(filling, exp.Connector) and type(filling) is not type(parent)
    if isinstance(parent, exp.Predicate) and isinstance(filling, exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Neg):
        return False
    is_chained = place.arg_key == "this" and isinstance(filling, _CHAINS.get(type(parent), ()))  # type: ignore[arg-type]
    return isinstance(parent, _OPERATORS) and not is_chained


_STANDARD = {
    "session_zone": "CURRENT_SETTING('TimeZone')",
    "zoned_to_utc": "CAST(x AS TIMESTAMPTZ) AT TIME ZONE 'UTC'",
    "utc_to_zoned": "utc AT TIME ZONE 'UTC'",
    "utc_to_wall": "(utc AT TIME ZONE 'UTC') AT TIME ZONE zone",
    "wall_to_utc": "(wall AT TIME ZONE zone) AT TIME ZONE 'UTC'",
    "weekday": "EXTRACT(ISODOW FROM wall)",
    "day_of_year": "EXTRACT(DOY FROM wall)",
    "starts_with": "STARTS_WITH(x, part)",
}

DUCKDB = Dialect(
    "duckdb",
    "DuckDB",
    **_STANDARD,  # type: ignore[arg-type]
    is_date="TYPEOF(x) = 'DATE'",
    is_zoned="TYPEOF(x) LIKE 'TIMESTAMP%Z%'",
    is_time="LEFT(TYPEOF(x), 9) IN ('DATE', 'TIMESTAMP')",
    is_text="SPLIT_PART(TYPEOF(x), '(', 1) IN ('VARCHAR', 'ENUM')",
    is_flag="TYPEOF(x) = 'BOOLEAN'",
    is_float="TYPEOF(x) IN ('FLOAT', 'DOUBLE')",
    is_fractional="LEFT(TYPEOF(x), 7) IN ('FLOAT', 'DOUBLE', 'DECIMAL')",
    loosened="x",
    number_or_flag="CAST(x AS DOUBLE)",
    is_finite="ISFINITE(x)",
    duration_seconds="EPOCH(x)",
    digits=r"REGEXP_REPLACE(CAST(x AS TEXT), '^(-?)(\d)\.?(\d*)e-05$', '\10.0000\2\3')",
    in_code_point_order="x",
    takes_first_of_repeated_times=False,
    seconds_between="(EPOCH_US(later) - EPOCH_US(earlier)) / 1e6",
    contains="CONTAINS(x, part)",
    matches="REGEXP_MATCHES(LOWER(x), pattern)",
    word_edge=r"[^\p{L}\p{N}]",
    first_by="ARG_MIN_NULL(x, place) FILTER (WHERE inside)",
    last_by="ARG_MAX_NULL(x, place) FILTER (WHERE inside)",
    quantile="QUANTILE_CONT(x, q) FILTER (WHERE inside)",
    pair="{'value': x, 'group': label}",
    error="ERROR(message)",
    takes_first_of_repeated_names=True,
)

POSTGRES = Dialect(
    "postgres",
    "PostgreSQL",
    **_STANDARD,  # type: ignore[arg-type]
    is_date="CAST(PG_TYPEOF(x) AS TEXT) = 'date'",
    is_zoned="CAST(PG_TYPEOF(x) AS TEXT) = 'timestamp with time zone'",
    is_time="CAST(PG_TYPEOF(x) AS TEXT) IN ('date', 'timestamp without time zone', 'timestamp with time zone')",
    is_text="CAST(PG_TYPEOF(x) AS TEXT) IN ('text', 'character varying', 'character')",
    is_flag="CAST(PG_TYPEOF(x) AS TEXT) = 'boolean'",
    is_float="CAST(PG_TYPEOF(x) AS TEXT) IN ('real', 'double precision', 'numeric')",
    is_fractional="CAST(PG_TYPEOF(x) AS TEXT) IN ('real', 'double precision', 'numeric')",
    loosened="CAST(x AS TEXT)",
    number_or_flag="""CASE CAST(PG_TYPEOF(x) AS TEXT)
        WHEN 'boolean' THEN CAST(CAST(x AS TEXT) = 'true' AS INT)
        WHEN 'real' THEN CAST(CAST(x AS TEXT) AS REAL)
        ELSE CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) END""",
    is_finite="ABS(x) < 'Infinity'",
    duration_seconds="CAST(EXTRACT(EPOCH FROM x) AS DOUBLE PRECISION)",
    digits="""CASE WHEN ABS(x) >= 1e-5 AND ABS(x) < 1e16
        THEN CAST(CAST(CAST(x AS TEXT) AS DECIMAL) AS TEXT) ELSE CAST(x AS TEXT) END""",
    in_code_point_order='x COLLATE "C"',
    takes_first_of_repeated_times=False,
    seconds_between="DATE_PART('epoch', later - earlier)",
    contains="STRPOS(x, part) > 0",
    # What a letter is would otherwise depend on the database's locale.
    matches='LOWER(CAST(x AS TEXT) COLLATE "und-x-icu") ~ pattern',
    word_edge="[^[:alnum:]²³¹¼-¾⁰⁴-⁹₀-₉⅐-ↂ]",
    first_by="(ARRAY_AGG(x ORDER BY place) FILTER (WHERE inside))[1]",
    last_by="(ARRAY_AGG(x ORDER BY place DESC) FILTER (WHERE inside))[1]",
    quantile="PERCENTILE_CONT(q) WITHIN GROUP (ORDER BY x) FILTER (WHERE inside)",
    pair="JSONB_BUILD_OBJECT('value', x, 'group', label)",
    # It has no function that raises. CONCAT is not worked out ahead, and its result fails as a boolean.
    error="CAST(CONCAT(message, '') AS BOOLEAN)",
    folds_case=False,
    longest_name=63,
    float_suffix="",
    is_strict=True,
    step_fence="OFFSET 0",
)

SPARK = Dialect(
    "spark",
    "Spark SQL",
    is_date="TYPEOF(x) = 'date'",
    is_zoned="TYPEOF(x) = 'timestamp'",
    is_time="TYPEOF(x) IN ('date', 'timestamp', 'timestamp_ntz')",
    is_text="TYPEOF(x) LIKE 'string%'",
    is_flag="TYPEOF(x) = 'boolean'",
    is_float="TYPEOF(x) IN ('float', 'double')",
    is_fractional="LEFT(TYPEOF(x), 7) IN ('float', 'double', 'decimal')",
    loosened="CAST(x AS VARIANT)",
    number_or_flag="CAST(x AS DOUBLE)",
    is_finite="ABS(x) < CAST('Infinity' AS DOUBLE)",
    duration_seconds="CAST(CAST(CAST(x AS INTERVAL DAY TO SECOND) AS DECIMAL(20, 6)) AS DOUBLE)",
    digits="""CASE WHEN ABS(x) >= 1e-5 AND ABS(x) < 1e16
        THEN RTRIM('0', CAST(CAST(x AS DECIMAL(38, 22)) AS STRING))
        ELSE REGEXP_REPLACE(REGEXP_REPLACE(CAST(x AS STRING), '([.]0)?E', 'e'), 'e(?!-)', 'e+') END""",
    in_code_point_order="x",
    session_zone="CURRENT_TIMEZONE()",
    # A cast, or any function of a zoned time, would go by the session's wall clock, which repeats an hour.
    zoned_to_utc="""CAST('1970-01-01' AS TIMESTAMP_NTZ)
        + MAKE_DT_INTERVAL(0, 0, 0, CAST(UNIX_MICROS(CAST(x AS TIMESTAMP_LTZ)) AS DECIMAL(18, 0)) * 0.000001)""",
    utc_to_zoned="CAST(CONCAT(CAST(utc AS STRING), 'Z') AS TIMESTAMP_LTZ)",
    utc_to_wall="CONVERT_TIMEZONE('UTC', zone, utc)",
    wall_to_utc="CONVERT_TIMEZONE(zone, 'UTC', wall)",
    takes_first_of_repeated_times=True,
    seconds_between="CAST(CAST(later - earlier AS DECIMAL(20, 6)) AS DOUBLE)",
    weekday="WEEKDAY(wall) + 1",
    day_of_year="EXTRACT(DOY FROM wall)",
    starts_with="STARTSWITH(x, part)",
    contains="CONTAINS(x, part)",
    matches="LOWER(x) RLIKE pattern",
    word_edge=r"[^\p{L}\p{N}]",
    first_by="MIN_BY(x, place) FILTER (WHERE inside)",
    last_by="MAX_BY(x, place) FILTER (WHERE inside)",
    quantile="PERCENTILE(x, q) FILTER (WHERE inside)",
    pair="NAMED_STRUCT('value', x, 'group', label)",
    error="RAISE_ERROR(message)",
)

_BY_NAME = {"duckdb": DUCKDB, "postgres": POSTGRES, "postgresql": POSTGRES, "spark": SPARK}


def dialect_named(name: str) -> Dialect:
    check_choice("a dialect that plainfeat writes", name, _BY_NAME)
    return _BY_NAME[name]
