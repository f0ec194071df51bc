"""Translates each operation in `definitions.rules.OPERATIONS` (such as add, compare or weekday) to SQL."""

import math
from collections.abc import Callable
from functools import partial

from plainfeat.backends.sql import times, values
from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.formulas import arithmetic, categories, comparisons
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.values import NAIVE, TIMES, SqlOperand, Type, Value, has_type, number
from plainfeat.definitions.builders.geometry import EARTH_RADIUS_KM
from plainfeat.definitions.durations import DAY_SECONDS, ELAPSED_SECONDS, Duration
from plainfeat.definitions.nodes import Call, Node
from plainfeat.definitions.rules import OPERATIONS
from plainfeat.definitions.wording.words import MONTHS, WEEKDAYS
from plainfeat.errors import PlainfeatError

Writer = Callable[..., Value]


class InexpressibleError(PlainfeatError):
    """SQL has no equivalent of an operation. The message names the operation."""


def write_operation(r: Relation, node: Call, operand: Callable[[Node, str], SqlOperand]) -> Value:
    user = OPERATIONS[node.operation].words
    return _SQL[node.operation](r, *(operand(part, user) for part in node.arguments))


def _on_numbers(function: Callable[..., Value]) -> Writer:
    return lambda r, *operands: function(r, *(operand.number() for operand in operands))


def _numeric(template: str) -> Writer:
    """Return a function that fills `template` with the numbers `a` and `b`. It has no guard against overflow."""
    return _on_numbers(lambda r, *parts: number(r.sql(template, **{"ab"[n]: x.sql for n, x in enumerate(parts)})))


def _logical(template: str) -> Writer:
    return lambda r, *parts: Value(r.sql(template, **{"ab"[n]: x.condition() for n, x in enumerate(parts)}), Type.FLAG)


def _on_text(name: str, r: Relation, text: SqlOperand, part: SqlOperand) -> Value:
    return Value(r.sql(getattr(r.dialect, name), x=text.text(), part=part.text()), Type.FLAG)


def _date_part(part: str, r: Relation, operand: SqlOperand) -> Value:
    template = getattr(r.dialect, part, f"EXTRACT({part.upper()} FROM wall)")
    return Value(r.sql(f"CAST({template} AS BIGINT)", wall=times.local_time(r, operand.time())), Type.COUNT)


def _date_name(part: str, names: tuple[str, ...], r: Relation, operand: SqlOperand) -> Value:
    x = r.name(_date_part(part, r, operand).sql, part)
    return Value(r.dialect.case((r.sql("a = b", a=x, b=n), name) for n, name in enumerate(names, 1)), Type.TEXT)


def _elapsed(r: Relation, end: Value, start: Value, unit_seconds: int) -> Value:
    later, earlier = times.comparable_instants(r, end, start)
    return number(times.elapsed(r, earlier, later, unit_seconds), is_moderate=True)


def _time_since(r: Relation, end: SqlOperand, start: SqlOperand, unit: SqlOperand) -> Value:
    return _elapsed(r, comparisons.as_time(end), comparisons.as_time(start), ELAPSED_SECONDS[str(unit.constant)])


def _later(r: Relation, operand: SqlOperand, setting: SqlOperand) -> Value:
    time, length = operand.time(), Duration.parse(setting.constant)
    clock = times.clock_of(r, time)
    instant = clock.shift(r.name(times.instant_of(time, clock), "instant"), length, 1, f"plus_{length}")
    return Value(r.name(clock.wall(instant), f"{length}_later"), Type.TIMESTAMP, NAIVE)


def _subtract(r: Relation, left: SqlOperand, right: SqlOperand) -> Value:
    types = {left.type, right.type}
    if types & TIMES or types == {Type.UNKNOWN, Type.TEXT}:
        return _elapsed(r, comparisons.as_time(left), comparisons.as_time(right), DAY_SECONDS)
    if types != {Type.UNKNOWN}:
        return arithmetic.subtract(r, left.number(), right.number())
    # These columns may hold numbers or times, which is unknown until the query runs. So the SQL handles both.
    a, b = left.value(), right.value()
    difference = arithmetic.subtract(r, *(number(r.name(values.as_float_if_number(r, x), "number")) for x in (a, b)))
    either = r.dialect.case([(has_type(r, a, "is_time"), _elapsed(r, a, b, DAY_SECONDS).sql)], difference.sql)
    are_alike = r.sql("a = b", a=has_type(r, a, "is_time"), b=has_type(r, b, "is_time"))
    has_text = r.sql("a OR b", a=has_type(r, a, "is_text"), b=has_type(r, b, "is_text"))
    template = "(text OR NOT alike) AND a IS NOT NULL AND b IS NOT NULL"
    are_invalid = r.sql(template, text=has_text, alike=are_alike, a=a.sql, b=b.sql)
    message = f'"-" needs two numbers or two times, and {left.words} and {right.words} are neither.'
    return number(values.raise_if(r, are_invalid, message, either))


def _differences(r: Relation, x1: Value, y1: Value, x2: Value, y2: Value) -> dict[str, Sql]:
    return {"dx": arithmetic.subtract(r, x2, x1).sql, "dy": arithmetic.subtract(r, y2, y1).sql}


def _direction(r: Relation, *ends: Value) -> Value:
    template = "CASE WHEN dx <> 0 THEN ATAN2(dy * SIGN(dx), ABS(dx)) WHEN dx = 0 AND dy <> 0 THEN PI() / 2 END"
    return number(r.sql(template, **_differences(r, *ends)), is_moderate=True)


def _length(r: Relation, *ends: Value) -> Value:
    dx, dy = (number(r.name_if_long(step, hint)) for hint, step in _differences(r, *ends).items())
    squared = arithmetic.add(r, arithmetic.multiply(r, dx, dx), arithmetic.multiply(r, dy, dy))
    return number(r.sql("SQRT(x)", x=squared.sql))


def _angle_between(r: Relation, *ends: Value) -> Value:
    one, other = (r.name(_direction(r, *line).sql, "direction") for line in (ends[:4], ends[4:]))
    return number(r.sql("LEAST(ABS(a - b), PI() - ABS(a - b))", a=one, b=other), is_moderate=True)


def _great_circle(r: Relation, *degrees: Value) -> Value:
    lat1, lon1, lat2, lon2 = (r.sql("x * scale", x=part.sql, scale=math.pi / 180) for part in degrees)
    template = "POWER(SIN((lat2 - lat1) / 2), 2) + COS(lat1) * COS(lat2) * POWER(SIN((lon2 - lon1) / 2), 2)"
    haversine = r.sql(template, lat1=lat1, lon1=lon1, lat2=lat2, lon2=lon2)
    template = "diameter * ASIN(SQRT(CASE WHEN haversine < 0 THEN 0 WHEN haversine > 1 THEN 1 ELSE haversine END))"
    return number(r.sql(template, diameter=2 * EARTH_RADIUS_KM, haversine=haversine), is_moderate=True)


def _closeness(*_: object) -> Value:
    raise InexpressibleError("closeness_to, which takes a text model's embeddings")


_per = _on_numbers(partial(arithmetic.divide, needs_positive=True))
_SIGNS = {"eq": "=", "ne": "<>", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_DATE_PARTS = ("weekday", "hour", "day", "day_of_year", "week", "month", "quarter", "year")

_SQL: dict[str, Writer] = {
    "add": _on_numbers(arithmetic.add),
    "sub": _subtract,
    "mul": _on_numbers(arithmetic.multiply),
    "truediv": _on_numbers(arithmetic.divide),
    "per": _per,
    "relative_to": _per,
    "pow": _on_numbers(arithmetic.power),
    "exp": _on_numbers(arithmetic.exponential),
    "neg": _numeric("-a"),
    "abs": _numeric("ABS(a)"),
    "log": _numeric("LN(CASE WHEN a > 0 THEN a END)"),
    "sqrt": _numeric("SQRT(CASE WHEN a >= 0 THEN a END)"),
    "at_least": _numeric("CASE WHEN a >= b THEN a WHEN a < b THEN b END"),
    "at_most": _numeric("CASE WHEN a <= b THEN a WHEN a > b THEN b END"),
    **{name: _numeric(f"{name.upper()}(a)") for name in ("sin", "cos", "tan", "atan")},
    **{name: _numeric(f"{name.upper()}(CASE WHEN ABS(a) <= 1 THEN a END)") for name in ("asin", "acos")},
    "atan2": _numeric("ATAN2(a, b)"),
    "line_direction": _on_numbers(_direction),
    "line_length": _on_numbers(_length),
    "angle_between": _on_numbers(_angle_between),
    "great_circle": _on_numbers(_great_circle),
    "highest": _on_numbers(lambda r, *parts: number(r.dialect.extreme("GREATEST", (x.sql for x in parts)))),
    "lowest": _on_numbers(lambda r, *parts: number(r.dialect.extreme("LEAST", (x.sql for x in parts)))),
    "average": _on_numbers(arithmetic.average),
    "floor": categories.floor,
    "bands": categories.bands,
    "together_with": categories.together,
    "for_each": categories.for_each,
    "scaled_for_each": categories.for_each,
    "look_up": categories.look_up,
    "position_in": categories.position_in,
    "mentions": categories.mentions,
    "closeness_to": _closeness,
    **{name: partial(comparisons.compare, sign) for name, sign in _SIGNS.items()},
    "and": _logical("a AND b"),
    "or": _logical("a OR b"),
    "invert": _logical("NOT a"),
    "is_in": comparisons.is_in,
    "is_null": lambda r, operand: Value(r.sql("x IS NULL", x=operand.value().sql), Type.FLAG),
    "is_not_null": lambda r, operand: Value(r.sql("x IS NOT NULL", x=operand.value().sql), Type.FLAG),
    "fill_null": comparisons.fill_null,
    "when": comparisons.when,
    **{name: partial(_on_text, name) for name in ("starts_with", "contains")},
    **{part: partial(_date_part, part) for part in _DATE_PARTS},
    "weekday_name": partial(_date_name, "weekday", WEEKDAYS),
    "month_name": partial(_date_name, "month", MONTHS),
    "time_since": _time_since,
    "later": _later,
    **{name: partial(categories.holiday, name) for name in ("is_holiday", "days_to_holiday", "days_since_holiday")},
}
