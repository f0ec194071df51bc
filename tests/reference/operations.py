"""Each row formula, on one row's values."""

import datetime
import json
import math
import operator
import re
from collections.abc import Callable
from datetime import date, timedelta
from functools import cache

import holidays

from reference import letters
from reference.clock import UNITS, instant, is_date, seconds_between, shifted, wall


def apply(name: str, *values: object) -> object:
    if name not in SEE_MISSING and None in values:
        return None
    try:
        return finite(OPERATIONS[name](*values))
    except (ZeroDivisionError, OverflowError, ValueError):
        return None


def finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _on_floats(function: Callable[..., object]) -> Callable[..., object]:
    return lambda *values: function(*map(float, values))


def _instants(*values: date) -> list[datetime]:
    zone = next((value.tzinfo for value in values if not is_date(value)), None)
    return [instant(value, zone) for value in values]


def _compared(function: Callable[..., bool]) -> Callable[..., bool]:
    return lambda a, b: function(*_instants(a, b)) if isinstance(a, date) else function(a, b)


_holidays = cache(holidays.country_holidays)


def _days_to_holiday(time: date, place: str, way: int) -> int:
    day = date(time.year, time.month, time.day)
    return next(days for days in range(400) if day + timedelta(way * days) in _holidays(place))


def _later(time: date, length: str) -> date:
    zone, unit = getattr(time, "tzinfo", None), length.lstrip("0123456789")
    return wall(shifted(instant(time, zone), int(length.removesuffix(unit)), unit, zone), zone)


def _time_since(end: date, start: date, unit: str) -> float:
    return float(seconds_between(*_instants(start, end)) / UNITS[unit])


def _band(value: float, *edges: float) -> str:
    below, above = [edge for edge in edges if edge <= value], [edge for edge in edges if edge > value]
    if below and above:
        return f"{below[-1]:g} to under {above[0]:g}"
    return f"{below[-1]:g} or more" if below else f"under {above[0]:g}"


def _direction(x1: float, y1: float, x2: float, y2: float) -> float | None:
    if x1 == x2:
        return None if y1 == y2 else math.pi / 2
    return math.atan((y2 - y1) / (x2 - x1))


def _angle_between(*coordinates: float) -> float | None:
    first, second = _direction(*coordinates[:4]), _direction(*coordinates[4:])
    return None if None in (first, second) else min(abs(first - second), math.pi - abs(first - second))


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else str(value)


def _across(function: Callable[[list[float]], float]) -> Callable[..., object]:
    return lambda *values: function([float(value) for value in values if value is not None])


def _look_up(key: object, table: str, otherwise: float | None) -> float | None:
    found = None if key is None else json.loads(table).get(_label(key), otherwise)
    return None if found is None else float(found)


def _mentions(text: str, word: str) -> bool:
    return re.search(rf"(?<![^\W_]){re.escape(word.lower())}(?![^\W_])", text.lower()) is not None


def _closeness(text: str, other: str, _model: str) -> float:
    first, second = letters.counts(text.strip()), letters.counts(other.strip())
    shared = sum(count * second[slot] for slot, count in first.items())
    return round(shared / (math.hypot(*first.values()) * math.hypot(*second.values())), 6)


def _great_circle(lat1: float, lon1: float, lat2: float, lon2: float) -> float:
    def point(lat: float, lon: float) -> tuple[float, float, float]:
        lat, lon = math.radians(lat), math.radians(lon)
        return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)

    return 2 * 6371.0088 * math.asin(min(math.dist(point(lat1, lon1), point(lat2, lon2)) / 2, 1))


SEE_MISSING = {
    "highest",
    "lowest",
    "average",
    "look_up",
    "for_each",
    "scaled_for_each",
    "and",
    "or",
    "is_null",
    "is_not_null",
    "fill_null",
    "when",
}
OPERATIONS: dict[str, Callable[..., object]] = {
    "add": _on_floats(operator.add),
    "sub": lambda a, b: _time_since(a, b, "days") if isinstance(a, date) else float(a) - float(b),
    "mul": _on_floats(operator.mul),
    "truediv": _on_floats(operator.truediv),
    "pow": math.pow,
    "neg": _on_floats(operator.neg),
    "per": lambda a, b: a / b if b > 0 else None,
    "relative_to": lambda a, b: a / b if b > 0 else None,
    "abs": math.fabs,
    "log": math.log,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "at_least": _on_floats(max),
    "at_most": _on_floats(min),
    "bands": _band,
    "floor": lambda value: math.floor(value) if abs(value) < 2**63 else None,
    "highest": _across(max),
    "lowest": _across(min),
    "average": _across(lambda values: math.fsum(values) / len(values)),
    "great_circle": _great_circle,
    "together_with": lambda a, b: f"{_label(a)} & {_label(b)}",
    "for_each": lambda value, group: {"value": None if value is None else float(value), "group": group},
    "scaled_for_each": lambda value, group: OPERATIONS["for_each"](value, group),
    "look_up": _look_up,
    "mentions": _mentions,
    "position_in": lambda value, *levels: [_label(level) for level in levels].index(_label(value)) + 1,
    "closeness_to": _closeness,
    "week": lambda time: time.isocalendar().week,
    "sin": math.sin,
    "cos": math.cos,
    "tan": math.tan,
    "asin": math.asin,
    "acos": math.acos,
    "atan": math.atan,
    "atan2": math.atan2,
    "eq": _compared(operator.eq),
    "ne": _compared(operator.ne),
    "lt": _compared(operator.lt),
    "le": _compared(operator.le),
    "gt": _compared(operator.gt),
    "ge": _compared(operator.ge),
    "and": lambda a, b: False if False in (a, b) else None if None in (a, b) else True,
    "or": lambda a, b: True if True in (a, b) else None if None in (a, b) else False,
    "invert": operator.not_,
    "is_in": lambda value, *choices: any(apply("eq", value, choice) for choice in choices),
    "is_null": lambda value: value is None,
    "is_not_null": lambda value: value is not None,
    "fill_null": lambda value, other: other if value is None else value,
    "when": lambda condition, then, otherwise: None if condition is None else then if condition else otherwise,
    "starts_with": str.startswith,
    "contains": operator.contains,
    "weekday": lambda time: time.isoweekday(),
    "weekday_name": lambda time: time.strftime("%A"),
    "month_name": lambda time: time.strftime("%B"),
    "hour": lambda time: 0 if is_date(time) else time.hour,
    "day": lambda time: time.day,
    "day_of_year": lambda time: time.timetuple().tm_yday,
    "month": lambda time: time.month,
    "quarter": lambda time: (time.month + 2) // 3,
    "year": lambda time: time.year,
    "time_since": _time_since,
    "later": _later,
    "is_holiday": lambda time, place, _: _days_to_holiday(time, place, 1) == 0,
    "days_to_holiday": lambda time, place, _: _days_to_holiday(time, place, 1),
    "days_since_holiday": lambda time, place, _: _days_to_holiday(time, place, -1),
    "line_direction": _direction,
    "line_length": lambda x1, y1, x2, y2: math.dist((x1, y1), (x2, y2)),
    "angle_between": _angle_between,
}
