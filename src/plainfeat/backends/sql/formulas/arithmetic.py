"""SQL arithmetic that gives null instead of NaN or infinity.

Most databases return NaN or infinity, and the SQL then replaces that result with null. PostgreSQL raises an error
instead, so for PostgreSQL the SQL tests the operands before it does the arithmetic.
"""

import math
import sys
from collections.abc import Sequence
from functools import reduce

from plainfeat.backends.sql.dialects import Sql
from plainfeat.backends.sql.query import Relation
from plainfeat.backends.sql.values import Value, finite_or_null, number

# The logarithms of the largest and smallest positive floats, each with a small safety margin for rounding errors.
_LARGEST_LOG, _SMALLEST_LOG = round(math.log(sys.float_info.max) - 1e-9, 10), math.ceil(math.log(math.ulp(0)))


def add(r: Relation, a: Value, b: Value, sign: str = "+") -> Value:
    if a.is_moderate or b.is_moderate:
        return number(r.sql(f"a {sign} b", a=a.sql, b=b.sql), a.is_moderate and b.is_moderate)
    if not r.dialect.is_strict:
        return number(finite_or_null(r, r.sql(f"a {sign} b", a=a.sql, b=b.sql), "sum" if sign == "+" else "difference"))
    # The test for overflow adds a / 2 and b / 2, which cannot overflow. It is skipped if |a| or |b| is below 1: such a
    # term cannot cause an overflow, and halving it could underflow.
    is_safe = f"CASE WHEN ABS(a) < 1 OR ABS(b) < 1 THEN TRUE ELSE ABS(a / 2 {sign} b / 2) <= half END"
    return number(r.sql(f"CASE WHEN {is_safe} THEN a {sign} b END", a=a.sql, b=b.sql, half=sys.float_info.max / 2))


def total(r: Relation, terms: Sequence[Sql]) -> Sql:
    """Add the terms, with no guard against overflow."""
    return reduce(lambda a, b: r.sql("a + b", a=a, b=b), terms)


def average(r: Relation, *parts: Value) -> Value:
    """Return the mean of the parts that are not null."""
    columns = [r.name_if_long(part.sql, "part") for part in parts]
    count = r.sql("CAST(x AS DOUBLE)", x=total(r, [r.sql("CAST(x IS NOT NULL AS INT)", x=part) for part in columns]))
    return divide(r, number(total(r, [r.sql("COALESCE(x, 0)", x=part) for part in columns])), number(count))


def subtract(r: Relation, a: Value, b: Value) -> Value:
    return add(r, a, b, "-")


def multiply(r: Relation, a: Value, b: Value) -> Value:
    if a.is_moderate and b.is_moderate:
        return number(r.sql("a * b", a=a.sql, b=b.sql))
    x, y = r.name_if_long(a.sql, "factor"), r.name_if_long(b.sql, "factor")
    size = r.sql("a + b", a=_log_size(r, x), b=_log_size(r, y))
    return _in_range(r, r.sql("a * b", a=x, b=y), size, "product")


def divide(r: Relation, a: Value, b: Value, *, needs_positive: bool = False) -> Value:
    divisor = r.sql("CASE WHEN b > 0 THEN b END" if needs_positive else "NULLIF(b, 0)", b=b.sql)
    if a.is_moderate and b.is_moderate:
        return number(r.sql("a / b", a=a.sql, b=divisor))
    x, y = a.sql, divisor
    if r.dialect.is_strict:
        x, y = r.name_if_long(x, "dividend"), r.name_if_long(y, "divisor")
    size = r.sql("a - b", a=_log_size(r, x), b=_log_size(r, y))
    return _in_range(r, r.sql("a / b", a=x, b=y), size, "ratio")


def power(r: Relation, base: Value, exponent: Value) -> Value:
    if not r.dialect.is_strict:
        return number(finite_or_null(r, r.sql("POWER(a, b)", a=base.sql, b=exponent.sql), "power"))
    b = r.name_if_long(exponent.sql, "exponent")
    real = r.sql("CASE WHEN a > 0 OR (a = 0 AND b >= 0) OR (a < 0 AND b = FLOOR(b)) THEN a END", a=base.sql, b=b)
    a = r.name(r.sql("CAST(x AS DOUBLE)", x=real), "base")
    clipped = b if exponent.is_moderate else r.sql("SIGN(b) * GREATEST(LEAST(ABS(b), 1e100), 1e-100)", b=b)
    return _in_range(r, r.sql("POWER(a, b)", a=a, b=b), r.sql("b * size", b=clipped, size=_log_size(r, a)), "power")


def exponential(r: Relation, x: Value) -> Value:
    size = r.name_if_long(x.sql, "exponent")
    return _in_range(r, r.sql("EXP(x)", x=size), size, "exponential")


def _log_size(r: Relation, x: Sql) -> Sql:
    """Return SQL for ln(|x|), which is used to predict an overflow. It is null for 0, which cannot cause one."""
    return r.sql("LN(ABS(NULLIF(x, 0)))", x=x)


def _in_range(r: Relation, result: Sql, log_size: Sql, hint: str) -> Value:
    """Return SQL that gives `result`, or null if `result` overflows.

    PostgreSQL raises an error on overflow, so its SQL first tests `log_size`, which is ln(|result|).
    """
    if not r.dialect.is_strict:
        return number(finite_or_null(r, result, hint))
    template = "CASE WHEN size > largest THEN NULL WHEN size < smallest THEN 0 ELSE result END"
    size = r.name(log_size, f"log_of_{hint}")
    return number(r.sql(template, size=size, largest=_LARGEST_LOG, smallest=_SMALLEST_LOG, result=result))
