"""SQL for formulas that compare two values of the same type, or choose between them."""

from collections.abc import Callable
from contextlib import suppress

from plainfeat.backends.sql import times, values
from plainfeat.backends.sql.dialects import Condition, Sql, all_of, any_of
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.values import NAIVE, NUMBERS, NUMBERS_AND_FLAGS, TIMES, SqlOperand, Type, Value, Zoning
from plainfeat.engine.formulas.operands import read_time
from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT

# A function that combines two SQL expressions into one.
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
    # The column's type is not known until the query runs, so the SQL has separate branches for times, text and numbers.
    unknown = a if a.type is Type.UNKNOWN else b
    is_text = True if Type.TEXT in types else values.has_type(r, unknown, "is_text")
    branches = [(values.has_type(r, unknown, "is_time"), compared(*times.comparable_instants(r, *as_times)))]
    branches.append((is_text, as_texts(values.as_text(r, a), values.as_text(r, b))))
    if a.type is b.type:
        branches += _if_one_is_single(r, compared, a, b)
    return Value(r.dialect.case(branches, compared(a.sql, b.sql)), Type.FLAG)


def _if_one_is_single(r: Relation, compared: Combine, a: Value, b: Value) -> list[tuple[Condition, Sql]]:
    """Return a CASE branch that compares `a` and `b` when exactly one of them is a single-precision float.

    That float is converted through text first, so that a single-precision 0.7 equals a double-precision 0.7.
    """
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
    """Convert `first` and `second` to a common type. `choose` then writes the COALESCE or CASE that picks one."""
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
        # Without the cast, PostgreSQL would return a decimal instead of a float if both choices are constants.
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
        # The query must fail if one column has a time zone and the other has none. Otherwise the database would
        # silently use the session's time zone for the column that has none. That is acceptable for dates, but not for
        # timestamps.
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
    """Return SQL for `time`. A date becomes midnight in the time zone of `other`, not that of the session."""
    has_no_zone = True if _is_naive_constant(time) else values.has_type(r, time, "is_date")
    if other.zoning.if_zoned is None or (is_moved := all_of(has_no_zone, times.is_zoned(r, other))) is False:
        return time.sql
    session = times.WallClock(r, r.sql(r.dialect.session_zone))
    return r.dialect.case([(is_moved, session.wall(times.instant_of(time, times.clock_of(r, other))))], time.sql)


def _is_naive_constant(value: Value) -> bool:
    return value.constant is not None and value.zoning.is_naive


def _comparable_numbers(left: SqlOperand, right: SqlOperand) -> tuple[Sql, Sql]:
    """Return SQL for the two operands as comparable numbers, which are normally floats.

    Operands that might be very large integers keep their exact types. As floats, two different 18-digit ids could round
    to the same value and compare as equal.
    """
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
    """Return `operand` as a time value. A text constant in ISO format, such as "2024-01-31", is parsed."""
    text = operand.constant
    return values.constant(operand.r, read_time(text)) if isinstance(text, str) else operand.time()


def _time_in_text(r: Relation, value: Value) -> Value | None:
    """Parse `value` as a time if it is a text constant such as "2024-01-31". Otherwise return None."""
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
