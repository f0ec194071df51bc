"""Operations on dates and times, such as the weekday and holidays. They use each column's local time."""

from calendar import THURSDAY
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.holidays import read_holidays
from plainfeat.definitions.wording.words import MONTHS, WEEKDAYS
from plainfeat.engine.columns.numpy_columns import FLAG, INTEGER, NumpyColumn, Values, as_series
from plainfeat.engine.columns.values import Holds, blanked, gathered, presence
from plainfeat.engine.formulas.operands import Operand
from plainfeat.engine.times.clock import Clock, shifted
from plainfeat.engine.times.days import first_day_of, for_each_day, month_of, weekday_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers, without

# A function that returns a calendar part, such as the month, of integer timestamps. `Clock` gives their time zone and
# resolution.
_Part = Callable[[Clock, Integers], Integers]


def _day_of_year(days: Integers) -> Integers:
    return days - first_day_of(month_of(days) // 12 * 12) + 1


def _iso_week(days: Integers) -> Integers:
    """Return the ISO week number of each day. A week belongs to the year that holds its Thursday."""
    return (_day_of_year(days - weekday_of(days) + THURSDAY) - 1) // 7 + 1


def _of_date(function: Callable[[Integers], Integers]) -> _Part:
    return lambda clock, ticks: for_each_day(function, clock.days(ticks))


_PARTS: dict[str, _Part] = {
    "hour": lambda clock, ticks: clock.wall_seconds(ticks) // 3_600 % 24,
    "weekday": _of_date(lambda days: weekday_of(days) + 1),
    "day": _of_date(lambda days: days - first_day_of(month_of(days)) + 1),
    "day_of_year": _of_date(_day_of_year),
    "week": _of_date(_iso_week),
    "month": _of_date(lambda days: month_of(days) % 12 + 1),
    "quarter": _of_date(lambda days: month_of(days) % 12 // 3 + 1),
    "year": _of_date(lambda days: month_of(days) // 12 + 1970),
}


def _numbers(part: _Part, times: Values) -> Integers:
    clock = Clock.fitting(times)
    return part(clock, clock.ticks(times, missing=0))


def _numbered(part: _Part) -> Callable[[Operand], Values]:
    def apply(operand: Operand) -> Values:
        times = operand.checked(Holds.TIMES)
        numbers = NumpyColumn(_numbers(part, times), INTEGER)
        return blanked(numbers, presence(times)) if times.has_nulls() else numbers

    return apply


def _named(part: _Part, names: tuple[str, ...]) -> Callable[[Operand], Values]:
    def apply(operand: Operand) -> Values:
        times = operand.checked(Holds.TIMES)
        return gathered(pl.Series(names), without(_numbers(part, times).astype(np.int32) - 1, presence(times)))

    return apply


def _against_holidays(function: Callable[[Integers, Integers], NDArray[Any]]) -> Callable[..., Values]:
    def apply(operand: Operand, place: Operand, frozen: Operand) -> Values:
        times, holidays = operand.checked(Holds.TIMES), read_holidays(str(frozen.setting))
        days = np.where(presence(times), _numbers(Clock.days, times), holidays.bounds[0])
        if ((days < holidays.bounds[0]) | (days > holidays.bounds[1])).any():
            raise PlainfeatError(holidays.refusal(place.setting))
        results = function(days, np.array(holidays.days))
        return blanked(NumpyColumn(results, FLAG if results.dtype == bool else INTEGER), presence(times))

    return apply


def _days_to(days: Integers, holidays: Integers) -> Integers:
    return np.asarray(holidays[np.searchsorted(holidays, days)] - days)


def _later(operand: Operand, length: Operand) -> Values:
    times = as_series(operand.checked(Holds.TIMES))
    return shifted(times, Duration.parse(length.setting), 1).dt.replace_time_zone(None)


DATE_PARTS: dict[str, Callable[..., Values]] = {
    "later": _later,
    "is_holiday": _against_holidays(lambda days, holidays: _days_to(days, holidays) == 0),
    "days_to_holiday": _against_holidays(_days_to),
    "days_since_holiday": _against_holidays(lambda days, holidays: _days_to(-days, -holidays[::-1])),
    **{name: _numbered(part) for name, part in _PARTS.items()},
    "weekday_name": _named(_PARTS["weekday"], WEEKDAYS),
    "month_name": _named(_PARTS["month"], MONTHS),
}
