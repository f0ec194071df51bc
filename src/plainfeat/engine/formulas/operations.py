"""The values of each row formula in `definitions.rules.OPERATIONS`, but for `has_passed`, which is the scope's."""

import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import polars as pl

from plainfeat.definitions.builders.geometry import EARTH_RADIUS_KM
from plainfeat.definitions.durations import ELAPSED_SECONDS
from plainfeat.definitions.wording.words import band_names
from plainfeat.engine.columns.numpy_columns import FLOAT, NumpyColumn, Values, as_series, single
from plainfeat.engine.columns.values import Holds, finite, gathered, holds, presence
from plainfeat.engine.formulas import categories, comparisons, meaning
from plainfeat.engine.formulas.date_parts import DATE_PARTS
from plainfeat.engine.formulas.operands import Operand, alike
from plainfeat.engine.times.clock import Clock
from plainfeat.kernels.arrays import Numbers

Operation = Callable[..., Values]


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
    # Whole seconds and fractions apart: the ticks between two times can overflow, or be too many for a float.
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
    # NumPy holds that NaN ** 0 and 1 ** NaN are 1.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)


def _direction(x1: Numbers, y1: Numbers, x2: Numbers, y2: Numbers) -> Numbers:
    """A vertical line has an infinite slope of either sign, and one with no length has 0 / 0."""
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
    **{name: partial(comparisons.compare, getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "and": _on_conditions(operator.and_),
    "or": _on_conditions(operator.or_),
    "invert": _on_conditions(operator.invert),
    "is_in": comparisons.is_in,
    "is_null": comparisons.is_null,
    "is_not_null": comparisons.is_not_null,
    "fill_null": comparisons.fill_null,
    "when": comparisons.when,
    "starts_with": _on_text(lambda text, prefix: text.str.starts_with(prefix), str.startswith),
    "contains": _on_text(lambda text, part: text.str.contains(part, literal=True), operator.contains),
    **DATE_PARTS,
    "time_since": lambda end, start, unit: _elapsed(end, start, unit.setting),
}
