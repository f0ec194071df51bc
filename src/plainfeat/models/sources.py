"""The inputs of the report's "what if" panel: the columns and aggregates behind the features, and their values."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from plainfeat.definitions.code import fingerprint
from plainfeat.definitions.nodes import Call, Col, Described, Lit, Node, children
from plainfeat.engine.formulas.categories import as_text
from plainfeat.models.bases import FEWEST_ROWS, Floats, as_numbers
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT

# Operations that the report's JavaScript can compute. For any other operation, the reader enters the result directly in
# the "what if" panel.
DATE_PARTS = frozenset(
    {"hour", "weekday", "day", "day_of_year", "week", "month", "quarter", "year", "weekday_name", "month_name"}
)
_ON_TIMES = DATE_PARTS | {"is_null", "is_not_null"}
_BETWEEN_TIMES = frozenset({"sub", "time_since"})
_ON_VALUES = """
add sub mul truediv pow neg per relative_to abs log exp sqrt at_least at_most floor sin cos tan asin acos atan atan2
line_direction line_length angle_between great_circle highest lowest average bands together_with for_each look_up
scaled_for_each position_in eq ne lt le gt ge and or invert is_in is_null is_not_null fill_null when
"""
WORKED_OUT = frozenset(_ON_VALUES.split()) | _ON_TIMES | _BETWEEN_TIMES
# The positions of the arguments that an operation treats as categories, even if they are numbers.
_LABEL_ARGUMENTS = {
    "together_with": (0, 1),
    "for_each": (1,),
    "scaled_for_each": (1,),
    "look_up": (0,),
    "position_in": (0,),
}
MOST_LISTED = 60
_STOPS = 11


@dataclass(frozen=True)
class InputValues:
    """The typical values of one input (a column or an aggregate) in the training data.

    - `stops`: rounded quantiles, from low to high. Dates and times are given as days since 1970.
    - `levels`: the categories that have at least ten rows, as text, with the most common first.
    """

    kind: Literal["number", "whole number", "label", "flag", "date", "time"]
    stops: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()


def source_key(node: Node) -> str:
    """Return a hash that identifies a column or an aggregate. A column's hash depends only on its name."""
    return fingerprint(Col(node.name) if isinstance(node, Col) else node)


def sources_in(node: Node, is_label: bool, dtype_of: Callable[[Node], pl.DataType]) -> Iterator[tuple[Node, bool]]:
    """Yield (input, is it used as a category) for each column or aggregate that a feature's formula uses."""
    if isinstance(node, Described):
        yield from sources_in(node.inner, is_label, dtype_of)
    elif isinstance(node, Call) and _is_worked_out(node, dtype_of):
        for place, argument in enumerate(node.arguments):
            yield from sources_in(argument, place in _LABEL_ARGUMENTS.get(node.operation, ()), dtype_of)
    elif not isinstance(node, Lit):
        yield node, is_label


def _is_worked_out(call: Call, dtype_of: Callable[[Node], pl.DataType]) -> bool:
    """Return whether the report's JavaScript can compute this operation. It can't subtract times with time zones."""
    if call.operation not in WORKED_OUT:
        return False
    times = [dtype for part in call.arguments if (dtype := _time_type(part, dtype_of)) is not None]
    if call.operation in _BETWEEN_TIMES and times:
        are_read = not any(isinstance(part, Lit) for part in call.arguments[:2])
        return are_read and not any(getattr(dtype, "time_zone", None) for dtype in times)
    return not times or call.operation in _ON_TIMES


def _time_type(node: Node, dtype_of: Callable[[Node], pl.DataType]) -> pl.DataType | None:
    if isinstance(node, Lit):
        dtype = pl.Series([node.value]).dtype
    elif isinstance(node, Described) or (isinstance(node, Call) and node.operation in ("when", "fill_null")):
        return next(filter(None, (_time_type(part, dtype_of) for part in children(node))), None)
    elif isinstance(node, Call) and node.operation in WORKED_OUT:
        return None
    else:
        dtype = dtype_of(node)
    return dtype if dtype in (pl.Date, pl.Datetime) else None


def source_of(values: pl.Series, is_label: bool, weights: Floats, cases: Floats) -> InputValues:
    """Return the typical values of one input: quantiles for numbers and times, or the most common categories."""
    if values.dtype in (pl.Date, pl.Datetime):
        days = _quantiles(as_numbers(values.dt.date().to_physical()), weights)
        return InputValues("date" if values.dtype == pl.Date else "time", days[:: _STOPS // 2])
    if values.dtype.is_numeric() or values.dtype == pl.Duration:
        numbers = as_numbers(values)
        is_long_id = values.dtype.is_integer() and bool((np.abs(numbers) > LARGEST_EXACT_FLOAT).any())
        if not (is_label or is_long_id):
            return InputValues("whole number" if are_whole(numbers) else "number", _quantiles(numbers, weights))
        values = pl.Series(numbers, nan_to_null=True) if values.dtype == pl.Duration else values
    counts = pl.DataFrame({"label": as_text(values), "weight": weights, "cases": cases}).drop_nulls().group_by("label")
    common = counts.sum().filter(pl.col("cases") >= FEWEST_ROWS).sort("weight", "label", descending=[True, False])
    # One label more than `MOST_LISTED` is kept, so that the report can tell when its list of labels is incomplete.
    levels = tuple(common["label"].head(MOST_LISTED + 1))
    return InputValues("flag" if values.dtype == pl.Boolean else "label", levels=levels)


def are_whole(numbers: Floats) -> bool:
    return not (numbers % 1 > 0).any()


def _quantiles(numbers: Floats, weights: Floats) -> tuple[float, ...]:
    """Return the deciles, rounded and clipped for privacy.

    They are clipped to the range from the tenth lowest of `numbers` to the tenth highest.
    """
    is_present = ~np.isnan(numbers)
    if (present := np.sort(numbers[is_present])).size < 2 * FEWEST_ROWS:
        return ()
    shares = np.linspace(0, 1, _STOPS)
    stops = np.quantile(numbers[is_present], shares, weights=weights[is_present], method="inverted_cdf")
    stops = np.clip(stops, present[FEWEST_ROWS - 1], present[-FEWEST_ROWS])
    spread = stops[-3] - stops[2] or stops[-1] - stops[0] or abs(stops[0]) or 1
    places = 1 - math.floor(math.log10(spread))
    return tuple(round(stop, places) + 0.0 for stop in stops.tolist())
