"""Operations that set values of any one type against each other, or choose between them."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import polars as pl

from plainfeat.engine.columns.numpy_columns import FLAG, NumpyColumn, Values, as_series, single
from plainfeat.engine.columns.values import (
    Holds,
    blanked,
    common_height,
    holds,
    numbers_of,
    presence,
    series_of,
    stretched,
)
from plainfeat.engine.formulas.operands import Operand, alike
from plainfeat.engine.times.clock import NEVER, Clock
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT

_ALIKE_IN_PYTHON = {pl.Int64, pl.Float64, pl.String, pl.Boolean}


def compare(how: Callable[[Any, Any], Any], left: Operand, right: Operand) -> Values:
    sides = alike(left, right)
    if (one := _exact_value(sides[0])) is not None and (other := _exact_value(sides[1])) is not None:
        return single(how(one, other))
    if holds(sides[0]) is Holds.TIMES and all(isinstance(side, NumpyColumn) and len(side) == 1 for side in sides):
        # A served row's times need no Polars either.
        return NumpyColumn(how(*map(Clock.fitting(*sides).ticks, sides)), FLAG)
    first, second = map(as_series, sides)
    if first.dtype == pl.Null:
        return first.cast(pl.Boolean)
    result: pl.Series = how(*_in_one_type(first, second))
    for integers, floats in ((first, second), (second, first)):
        if integers.dtype.is_integer() and floats.dtype.is_float() and _are_large(integers):
            # Floats that differ from the rounded integer are rightly ordered. The others are whole numbers.
            exact = how(first.cast(pl.Int128, strict=False), second.cast(pl.Int128, strict=False))
            result = exact.zip_with(integers.cast(pl.Float64) == floats, result)
    return result


def is_in(operand: Operand, *choices: Operand) -> Values:
    dtype = operand.given.dtype
    if dtype in (pl.String, pl.Int64) and all(choice.given.dtype == dtype for choice in choices):
        listed, value = [choice.setting for choice in choices], _exact_value(operand.given)
        return operand.values.is_in(listed) if value is None else single(value in listed)
    return reduce(operator.or_, (as_series(compare(operator.eq, operand, choice)) for choice in choices))


def is_null(operand: Operand) -> Values:
    return NumpyColumn(~presence(operand.given), FLAG)


def is_not_null(operand: Operand) -> Values:
    return NumpyColumn(presence(operand.given), FLAG)


def fill_null(operand: Operand, other: Operand) -> pl.Series:
    return _chosen(as_series(is_not_null(operand)), operand, other)


def when(condition: Operand, then: Operand, otherwise: Operand) -> pl.Series:
    holding = condition.holding(Holds.CONDITIONS)
    chosen = _chosen(holding, then, otherwise)
    return blanked(chosen, presence(stretched(holding, len(chosen))))


def _exact_value(values: Values) -> Any:
    """A column's only value, where Python compares it as Polars would. Otherwise None."""
    return values.item() if len(values) == 1 and type(values.dtype) in _ALIKE_IN_PYTHON else None


def _chosen(condition: pl.Series, then: Operand, otherwise: Operand) -> pl.Series:
    first, second = _in_one_type(*map(as_series, alike(then, otherwise)))
    height = common_height(condition, first, second)
    return stretched(first, height).zip_with(stretched(condition, height), stretched(second, height))


def _in_one_type(first: pl.Series, second: pl.Series) -> tuple[pl.Series, pl.Series]:
    if first.dtype == second.dtype:
        return first, second
    if holds(first) is Holds.TIMES:
        clock = Clock.fitting(first, second)
        one, other = (
            blanked(clock.series(clock.ticks(times).clip(max=NEVER - 1)), presence(times)) for times in (first, second)
        )
        return one, other
    if first.dtype.is_integer() and second.dtype.is_integer():
        return first.cast(pl.Int128), second.cast(pl.Int128)
    return series_of(numbers_of(first)), series_of(numbers_of(second))


def _are_large(integers: pl.Series) -> bool:
    return any(isinstance(end, int) and abs(end) > LARGEST_EXACT_FLOAT for end in (integers.min(), integers.max()))
