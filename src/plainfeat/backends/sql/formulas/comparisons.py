"""Row formulas that compare two values of any one type, or choose between them."""

from collections.abc import Callable
from contextlib import suppress

from plainfeat.backends.sql import times, values
from plainfeat.backends.sql.dialects import Condition, Sql, all_of, any_of
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.values import NAIVE, NUMBERS, NUMBERS_AND_FLAGS, TIMES, SqlOperand, Type, Value, Zoning
from plainfeat.engine.formulas.operands import read_time
from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT

# Makes one SQL expression out of two.
Combine = Callable[[Sql, Sql], Sql]
_MIXED_ZONES = 'A formula chooses between two columns of which only one has a time zone. Declare kind="date" or a zone.'


def compare(sign: str, r: Relation, left: SqlOperand, right: SqlOperand) -> Value:
    def compared(a: Sql, b: Sql) -> Sql:
        return r.sql(f"a {sign} b", a=a, b=b)

    def as_texts(a: Sql, b: Sql) -> Sql:
        return compared(a if sign in ("=", "<>") else r.sql(r.dialect.in_code_point_order, x=a), b)

    types = {left.type, right.type}
    if Type.NULL in types:
        return Value(r.sql("CAST(NULL AS BOOLEAN)"), Type.FLAG)
    if types & TIMES:
        return Value(compared(*times.comparable_instants(r, as_time(left), as_time(right))), Type.FLAG)
    _refuse_mixed_types(left, right)
    if types & NUMBERS_AND_FLAGS:
        stored = [part.value() for part in (left, right)] if types <= {Type.EXACT, Type.UNKNOWN} else []
        singles = _if_one_is_single(r, compared, *stored) if stored else []
        return Value(r.dialect.case(singles, compared(*_comparable_numbers(left, right))), Type.FLAG)
    a, b = left.value(), right.value()
    as_times = [_time_in_text(r, value) or value for value in (a, b)]
    if Type.UNKNOWN not in types or any(value.type is Type.TEXT for value in as_times):
        return Value(as_texts(left.text(), right.text()), Type.FLAG)
    # Only the database knows the type, so there is a branch for times, for text and for numbers.
    unknown = a if a.type is Type.UNKNOWN else b
    is_text = True if Type.TEXT in types else values.has_type(r, unknown, "is_text")
    branches = [(values.has_type(r, unknown, "is_time"), compared(*times.comparable_instants(r, *as_times)))]
    branches.append((is_text, as_texts(values.as_text(r, a), values.as_text(r, b))))
    if a.type is b.type:
        branches += _if_one_is_single(r, compared, a, b)
    return Value(r.dialect.case(branches, compared(a.sql, b.sql)), Type.FLAG)


def _if_one_is_single(r: Relation, compared: Combine, a: Value, b: Value) -> list[tuple[Condition, Sql]]:
    """Return a CASE branch for when exactly one number has single precision. It is compared by its printed value."""
    differ = r.sql("a <> b", a=values.has_type(r, a, "is_single"), b=values.has_type(r, b, "is_single"))
    return [(differ, compared(values.as_float_if_number(r, a), values.as_float_if_number(r, b)))]


def is_in(r: Relation, operand: SqlOperand, *choices: SqlOperand) -> Value:
    settings, types = [choice.constant for choice in choices], {choice.type for choice in choices}
    is_plain_text = types == {Type.TEXT} and not any(_time_in_text(r, choice.value()) for choice in choices)
    if is_plain_text and operand.type in (Type.TEXT, Type.UNKNOWN):
        return Value(r.dialect.is_in(operand.text(), map(str, settings)), Type.FLAG)
    if types <= NUMBERS and operand.type in NUMBERS | {Type.UNKNOWN}:
        own = operand.exact_number() if any(map(_is_long, choices)) else operand.number().sql
        return Value(r.dialect.is_in(own, (choice.value().sql for choice in choices)), Type.FLAG)
    return Value(any_of(*(compare("=", r, operand, choice).sql for choice in choices)), Type.FLAG)


def fill_null(r: Relation, operand: SqlOperand, other: SqlOperand) -> Value:
    return _choose(r, operand, other, lambda a, b: r.sql("COALESCE(a, b)", a=a, b=b))


def when(r: Relation, condition: SqlOperand, then: SqlOperand, otherwise: SqlOperand) -> Value:
    template = "CASE holds WHEN TRUE THEN a WHEN FALSE THEN b END"
    if otherwise.type is Type.NULL:
        template = "CASE WHEN holds THEN a END"
    holds = r.name_if_long(condition.condition(), "condition")
    return _choose(r, then, otherwise, lambda a, b: r.sql(template, holds=holds, a=a, b=b))


def _choose(r: Relation, first: SqlOperand, second: SqlOperand, choose: Combine) -> Value:
    """Convert two operands to one type, and return the result of `choose`, which picks one of them in each row."""
    types = {first.type, second.type} - {Type.NULL}
    if Type.PAIR in types:
        raise (first if first.type is Type.PAIR else second).type_error("plain values")
    if types & TIMES and Type.NULL not in (first.type, second.type):
        return _choose_time(r, as_time(first), as_time(second), choose)
    _refuse_mixed_types(first, second)
    if types == {Type.FLAG, Type.UNKNOWN}:
        return Value(choose(first.condition(), second.condition()), Type.FLAG)
    if types & NUMBERS and types & {Type.FLOAT, Type.FLAG}:
        a, b = first.number(), second.number()
        sql = choose(a.sql, b.sql)
        # In PostgreSQL, a choice between constants would give a decimal.
        is_cast = r.dialect.is_strict and all(part.constant is not None or part.sql.key == "null" for part in (a, b))
        return Value(r.sql("CAST(x AS DOUBLE)", x=sql) if is_cast else sql, Type.FLOAT)
    if types & NUMBERS:
        kind = Type.COUNT if types == {Type.COUNT} else Type.EXACT
        return Value(choose(first.exact_number(), second.exact_number()), kind)
    a, b = first.value(), second.value()
    if Type.TEXT in types and not any(_time_in_text(r, value) for value in (a, b)):
        return Value(choose(first.text(), second.text()), Type.TEXT)
    model = next((value for value in (a, b) if value.type is Type.UNKNOWN), b if a.type is Type.NULL else a)
    sql = choose(a.sql, b.sql)
    if a.type is b.type is Type.UNKNOWN:
        # The database would read an unzoned time on the session's clock, which is right only for a date.
        clash: Condition = r.sql("a <> b", a=values.has_type(r, a, "is_zoned"), b=values.has_type(r, b, "is_zoned"))
        if a.zoning.if_zoned is b.zoning.if_zoned is None:
            clash = all_of(clash, times.is_timestamp(r, a), times.is_timestamp(r, b))
        sql = values.raise_if(r, clash, _MIXED_ZONES, sql)
    return Value(sql, model.type, model.zoning)


def _choose_time(r: Relation, a: Value, b: Value, choose: Combine) -> Value:
    zonings = [value.zoning for value in (a, b) if value.type is not Type.DATE and not _is_naive_constant(value)]
    zoning = zonings[0] if zonings else NAIVE
    if named := [own.if_zoned or own.if_unzoned for own in zonings if own.if_unzoned]:
        clock = times.clock_of(r, Value(a.sql, Type.TIMESTAMP, zoning := Zoning(named[0], named[0])))
        instant = choose(*(times.instant_of(value, clock) for value in (a, b)))
        return Value(r.sql(r.dialect.utc_to_zoned, utc=instant), Type.TIMESTAMP, zoning)
    kind = a.type if a.type is b.type else Type.TIMESTAMP if Type.TIMESTAMP in (a.type, b.type) else Type.TIME
    return Value(choose(_aligned_with(r, a, b), _aligned_with(r, b, a)), kind, zoning)


def _aligned_with(r: Relation, time: Value, other: Value) -> Sql:
    """Make a date mean its midnight in the zone of `other`. A database would use the session's zone."""
    has_no_zone = True if _is_naive_constant(time) else values.has_type(r, time, "is_date")
    if other.zoning.if_zoned is None or (is_moved := all_of(has_no_zone, times.is_zoned(r, other))) is False:
        return time.sql
    session = times.WallClock(r, r.sql(r.dialect.session_zone))
    return r.dialect.case([(is_moved, session.wall(times.instant_of(time, times.clock_of(r, other))))], time.sql)


def _is_naive_constant(value: Value) -> bool:
    return value.constant is not None and value.zoning.is_naive


def _comparable_numbers(left: SqlOperand, right: SqlOperand) -> tuple[Sql, Sql]:
    """Return both operands as floats, unless floats could make two different long whole numbers equal."""
    types = {left.type, right.type}
    if types == {Type.FLAG}:
        return left.condition(), right.condition()
    are_both_stored = left.constant is right.constant is None and not types & {Type.FLOAT, Type.FLAG, Type.COUNT}
    if are_both_stored or _is_long(left) or _is_long(right):
        return left.exact_number(), right.exact_number()
    one, other = (part.value().sql if part.type is Type.COUNT else part.number().sql for part in (left, right))
    return one, other


def _is_long(operand: SqlOperand) -> bool:
    """Return whether the operand is a constant with more digits than a float can hold."""
    return isinstance(operand.constant, int | float) and LARGEST_EXACT_FLOAT <= abs(operand.constant) < 2**63


def as_time(operand: SqlOperand) -> Value:
    """Return the operand as a time. A constant may be ISO text."""
    text = operand.constant
    return values.constant(operand.r, read_time(text)) if isinstance(text, str) else operand.time()


def _time_in_text(r: Relation, value: Value) -> Value | None:
    """Return the time that a text constant spells, if it spells one."""
    if isinstance(value.constant, str) and "-" in value.constant:
        with suppress(PlainfeatError):
            return values.constant(r, read_time(value.constant))
    return None


def _refuse_mixed_types(left: SqlOperand, right: SqlOperand) -> None:
    types = {left.type, right.type}
    if Type.PAIR in types or (Type.TEXT in types and types & NUMBERS_AND_FLAGS):
        raise PlainfeatError(
            f"{left.user} needs values of one type, but {left.words} holds {left.type.value} and {right.words} holds "
            f"{right.type.value}."
        )
