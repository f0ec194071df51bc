"""Lengths of time, such as "30d" and "1mo"."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from numbers import Integral
from typing import Any, Self

from plainfeat.definitions.wording.nouns import is_plural, plural, singular
from plainfeat.errors import PlainfeatError

DAY_SECONDS = 86_400
UNIT_NOUNS = {"s": "second", "m": "minute", "h": "hour", "d": "day", "w": "week", "mo": "month", "y": "year"}
# Months and years are the Gregorian averages. Windows never use these; they follow the calendar.
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": DAY_SECONDS, "w": 604_800, "mo": 2_629_746, "y": 31_556_952}
# The units in which `time_since` and similar features can be given.
ELAPSED_SECONDS = {f"{noun}s": UNIT_SECONDS[unit] for unit, noun in UNIT_NOUNS.items()}
# A longer window would reach beyond the range of Python's dates.
LONGEST_YEARS = 1_000

_SPELLING = re.compile(r"\s*([0-9]{1,12})\s*(s|mo|m|h|d|w|y)\s*")
_NUMPY_CALENDAR_UNITS = {"timedelta64[M]": "mo", "timedelta64[Y]": "y"}
# A length of time as a user gives it. NumPy's timedelta64 also works. A whole number is for a numeric clock.
Length = str | timedelta | int
# A time on a numeric clock is stored as that many days from `CLOCK_ZERO`. The range keeps it within the calendar.
CLOCK_ZERO, CLOCK_RANGE = datetime(1970, 1, 1), (-300_000, 2_500_000)


def as_time(given: date | float) -> date:
    """Return a date or timestamp as it is, or a time on a numeric clock as the timestamp that stands for it."""
    return given if isinstance(given, date) else CLOCK_ZERO + timedelta(days=given)


def units_of(time_unit: str) -> str:
    """Return the plural of a numeric clock's unit. A unit with no vowel, such as "km", is left unchanged."""
    return time_unit if is_plural(time_unit) or not re.search("[aeiouy]", time_unit) else plural(time_unit)


def spelled(length: Any) -> Any:
    """Return a timedelta of whole seconds as text in the largest unit up to days. Return other values unchanged.

    >>> spelled(timedelta(weeks=2)), spelled(timedelta(hours=36)), spelled("1mo")
    ('14d', '36h', '1mo')
    """
    plain = length
    if type(length).__name__ == "timedelta64":
        if unit := _NUMPY_CALENDAR_UNITS.get(str(length.dtype)):
            return f"{length.item()}{unit}"
        seconds = length.astype("timedelta64[s]")
        plain = seconds.item() if seconds == length else None
    if not isinstance(plain, timedelta) or plain <= timedelta(0):
        return length
    for unit in ("d", "h", "m", "s"):
        count, rest = divmod(plain, timedelta(seconds=UNIT_SECONDS[unit]))
        if not rest:
            return f"{count}{unit}"
    return length


@dataclass(frozen=True)
class Duration:
    """A whole number of one unit. `s m h` are elapsed time, and `d w mo y` follow the wall clock.

    On a numeric clock the unit is "d", and `noun` is what it counts, such as "cycle".
    """

    count: int
    unit: str
    noun: str | None = None

    @classmethod
    def parse(cls, text: object, what: str = "A length of time", time_unit: str | None = None) -> Self:
        """Parse "30d" or a timedelta, or with a `time_unit` a whole number. `what` names the argument in errors.

        >>> Duration.parse("30d").words()
        '30 days'
        """
        if time_unit is not None:
            count = str(text) if isinstance(text, str | Integral) else ""
            if not (re.fullmatch("[0-9]{1,6}", count) and 0 < int(count) <= -CLOCK_RANGE[0]):
                raise PlainfeatError(
                    f"Time here counts {units_of(time_unit)}, so {what[0].lower()}{what[1:]} is a whole number from 1 "
                    f"to {-CLOCK_RANGE[0]:,}, such as 30; got {text!r}."
                )
            return cls(int(count), "d", time_unit)
        spelling = spelled(text)
        match = _SPELLING.fullmatch(spelling) if isinstance(spelling, str) else None
        if match is None or int(match[1]) == 0:
            hint = " If time is a number, declare time_unit=." if isinstance(text, Integral) else ""
            raise PlainfeatError(
                f'{what} is a whole number above 0 and one of s, m, h, d, w, mo, y, such as "30d" or "1mo"; '
                f"got {text!r}.{hint}"
            )
        duration = cls(int(match[1]), match[2])
        if duration.seconds > LONGEST_YEARS * UNIT_SECONDS["y"]:
            raise PlainfeatError(f"{what} can be at most {LONGEST_YEARS:,} years; got {text!r}.")
        return duration

    @staticmethod
    def is_spelled_by(text: str) -> bool:
        return _SPELLING.fullmatch(text) is not None

    @property
    def follows_wall_clock(self) -> bool:
        return self.unit not in ("s", "m", "h")

    @property
    def seconds(self) -> int:
        """The average length in seconds, with days of 86,400 s."""
        return self.count * UNIT_SECONDS[self.unit]

    def times(self, factor: int) -> "Duration":
        return Duration(self.count * factor, self.unit, self.noun)

    def words(self) -> str:
        """Return the words that follow "the last" or "per": "30 days", or just "month" for a count of 1."""
        if self.noun is not None:
            return singular(self.noun) if self.count == 1 else f"{self.count:,} {units_of(self.noun)}"
        noun = UNIT_NOUNS[self.unit]
        return noun if self.count == 1 else f"{self.count:,} {noun}s"

    def counted(self) -> str:
        """Return the words with their number, even if it is 1: "30 days", "1 month"."""
        return f"1 {self.words()}" if self.count == 1 else self.words()

    def __str__(self) -> str:
        return str(self.count) if self.noun else f"{self.count}{self.unit}"
