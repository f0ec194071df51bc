"""Computes each operation in `definitions.rules.OPERATIONS`, except `has_passed`, which `Scope` computes."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.builders.geometry import EARTH_RADIUS_KM
from plainfeat.definitions.durations import ELAPSED_SECONDS
from plainfeat.definitions.wording.words import band_names
from plainfeat.engine.columns.numpy_columns import FLAG, FLOAT, NumpyColumn, Values, as_series, single
from plainfeat.engine.columns.values import (
    Holds,
    blanked,
    common_height,
    finite,
    gathered,
    holds,
    numbers_of,
    presence,
    series_of,
    stretched,
)
from plainfeat.engine.formulas import categories, meaning
from plainfeat.engine.formulas.date_parts import DATE_PARTS
from plainfeat.engine.formulas.operands import Operand, alike
from plainfeat.engine.times.clock import NEVER, Clock
from plainfeat.kernels.arrays import Numbers
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT

Operation = Callable[..., Values]
_ALIKE_IN_PYTHON = {pl.Int64, pl.Float64, pl.String, pl.Boolean}


def _on_numbers(function: Callable[..., Numbers]) -> Operation:
    def apply(*operands: Operand) -> Values:
        with np.errstate(all="ignore"):
            return finite(function(*map(Operand.numbers, operands)))

    return apply


def _on_conditions(function: Callable[..., pl.Series]) -> Operation:
    return lambda *operands: function(*(operand.holding(Holds.CONDITIONS) for operand in operands))


def _on_text(function: Callable[[pl.Expr, pl.Expr], pl.Expr], of_one: Callable[[str, str], bool]) -> Operation:
    def apply(*operands: Operand) -> Values:
        text, part = (operand.checked(Holds.TEXT) for operand in operands)
        if len(text) == len(part) == 1 and not (text.has_nulls() or part.has_nulls()):
            return single(of_one(text.item(), part.item()))
        return pl.select(function(pl.lit(as_series(text)), pl.lit(as_series(part)))).to_series()

    return apply


def _subtract(left: Operand, right: Operand) -> Values:
    if Holds.TIMES in (holds(left.given), holds(right.given)):
        return _elapsed(left, right, "days")
    return _on_numbers(np.subtract)(left, right)


def _elapsed(end: Operand, start: Operand, unit: str) -> Values:
    sides = alike(end, start)
    if holds(sides[0]) is not Holds.TIMES:
        sides = end.checked(Holds.TIMES), start.checked(Holds.TIMES)
    # Whole seconds and fractions of a second are subtracted separately. The difference in microseconds or nanoseconds
    # could overflow an integer, or be too large for a float to hold exactly.
    seconds, fractions, zone = [], [], Clock.fitting(*sides).zone
    for times in sides:
        clock = Clock(zone, Clock.fitting(times).unit)
        ticks = clock.ticks(times, missing=0)
        seconds.append(ticks // clock.per_second)
        fraction = (ticks - seconds[-1] * clock.per_second) / clock.per_second
        fractions.append(np.where(presence(times), fraction, np.nan) if times.has_nulls() else fraction)
    return NumpyColumn(((seconds[0] - seconds[1]) + (fractions[0] - fractions[1])) / ELAPSED_SECONDS[unit], FLOAT)


def _bands(operand: Operand, *edges: Operand) -> pl.Series:
    numbers, names = operand.numbers(), pl.Series(band_names([edge.setting for edge in edges]))
    places = np.searchsorted(np.concatenate([edge.numbers() for edge in edges]), numbers, side="right")
    return gathered(names, np.where(np.isnan(numbers), -1, places).astype(np.int32))


def _per(above: Numbers, below: Numbers) -> Numbers:
    return np.where(below > 0, above / below, np.nan)


def _power(base: Numbers, exponent: Numbers) -> Numbers:
    # In NumPy, NaN ** 0 and 1 ** NaN are 1. Here a missing input gives a missing result.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)


def _direction(x1: Numbers, y1: Numbers, x2: Numbers, y2: Numbers) -> Numbers:
    """Return a line's angle in (-pi/2, pi/2]. A vertical line gives pi/2, and a line of zero length gives NaN."""
    angle = np.arctan((y2 - y1) / (x2 - x1))
    return np.where(angle == -np.pi / 2, np.pi / 2, angle)


def _angle_between(*coordinates: Numbers) -> Numbers:
    apart = np.abs(_direction(*coordinates[:4]) - _direction(*coordinates[4:]))
    return np.minimum(apart, np.pi - apart)


def _great_circle(*degrees: Numbers) -> Numbers:
    lat1, lon1, lat2, lon2 = map(np.radians, degrees)
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.clip(haversine, 0, 1))))


def _average(*columns: Numbers) -> Numbers:
    return np.asarray(sum(np.where(np.isnan(c), 0, c) for c in columns) / sum(~np.isnan(c) for c in columns))


def _compare(how: Callable[[Any, Any], Any], left: Operand, right: Operand) -> Values:
    sides = alike(left, right)
    if (one := _exact_value(sides[0])) is not None and (other := _exact_value(sides[1])) is not None:
        return single(how(one, other))
    if holds(sides[0]) is Holds.TIMES and all(isinstance(side, NumpyColumn) and len(side) == 1 for side in sides):
        # For a single row, times are compared in NumPy, because creating Polars series would be slower.
        return NumpyColumn(how(*map(Clock.fitting(*sides).ticks, sides)), FLAG)
    first, second = map(as_series, sides)
    if first.dtype == pl.Null:
        return first.cast(pl.Boolean)
    result: pl.Series = how(*_in_one_type(first, second))
    for integers, floats in ((first, second), (second, first)):
        if integers.dtype.is_integer() and floats.dtype.is_float() and _are_large(integers):
            # Casting a large integer to float rounds it, so it may wrongly equal the other value. Rows that look equal
            # are therefore compared again as integers.
            exact = how(first.cast(pl.Int128, strict=False), second.cast(pl.Int128, strict=False))
            result = exact.zip_with(integers.cast(pl.Float64) == floats, result)
    return result


def is_in(operand: Operand, *choices: Operand) -> Values:
    dtype = operand.given.dtype
    if dtype in (pl.String, pl.Int64) and all(choice.given.dtype == dtype for choice in choices):
        listed, value = [choice.setting for choice in choices], _exact_value(operand.given)
        return operand.values.is_in(listed) if value is None else single(value in listed)
    return reduce(operator.or_, (as_series(_compare(operator.eq, operand, choice)) for choice in choices))


def _is_null(operand: Operand) -> Values:
    return NumpyColumn(~presence(operand.given), FLAG)


def _is_not_null(operand: Operand) -> Values:
    return NumpyColumn(presence(operand.given), FLAG)


def _fill_null(operand: Operand, other: Operand) -> pl.Series:
    return _chosen(as_series(_is_not_null(operand)), operand, other)


def _when(condition: Operand, then: Operand, otherwise: Operand) -> pl.Series:
    holding = condition.holding(Holds.CONDITIONS)
    chosen = _chosen(holding, then, otherwise)
    return blanked(chosen, presence(stretched(holding, len(chosen))))


def _exact_value(values: Values) -> Any:
    """Return a one-row column's value as a Python value, so that it can be compared without Polars.

    Return None for other lengths, and for types that Python and Polars compare differently.
    """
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


_ARITHMETIC: dict[str, Callable[..., Numbers]] = {
    "add": np.add,
    "mul": np.multiply,
    "truediv": np.divide,
    "pow": _power,
    "neg": np.negative,
    "per": _per,
    "relative_to": _per,
    "abs": np.abs,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "at_least": np.maximum,
    "at_most": np.minimum,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "line_direction": _direction,
    "line_length": lambda x1, y1, x2, y2: np.hypot(x2 - x1, y2 - y1),
    "angle_between": _angle_between,
    "great_circle": _great_circle,
    "highest": lambda *columns: reduce(np.fmax, columns),
    "lowest": lambda *columns: reduce(np.fmin, columns),
    "average": _average,
}

VALUES: dict[str, Operation] = {
    **{name: _on_numbers(function) for name, function in _ARITHMETIC.items()},
    "sub": _subtract,
    "bands": _bands,
    "floor": categories.floor,
    "together_with": categories.together,
    "for_each": categories.for_each,
    "scaled_for_each": categories.for_each,
    "look_up": categories.look_up,
    "mentions": categories.mentions,
    "position_in": categories.position_in,
    "closeness_to": meaning.closeness,
    **{name: partial(_compare, getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and": _on_conditions(operator.and_),
    "or": _on_conditions(operator.or_),
    "invert": _on_conditions(operator.invert),
    "is_in": is_in,
    "is_null": _is_null,
    "is_not_null": _is_not_null,
    "fill_null": _fill_null,
    "when": _when,
    "starts_with": _on_text(lambda text, prefix: text.str.starts_with(prefix), str.startswith),
    "contains": _on_text(lambda text, part: text.str.contains(part, literal=True), operator.contains),
    **DATE_PARTS,
    "time_since": lambda end, start, unit: _elapsed(end, start, unit.setting),
}
