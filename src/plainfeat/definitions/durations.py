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
# A month and a year have their average lengths here. Features' time windows use the real calendar instead.
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": DAY_SECONDS, "w": 604_800, "mo": 2_629_746, "y": 31_556_952}
# The units in which `time_since` and similar features can be given.
ELAPSED_SECONDS = {f"{noun}s": UNIT_SECONDS[unit] for unit, noun in UNIT_NOUNS.items()}
# The longest length of time that users may give, in years. A longer one would reach beyond Python's range of dates.
LONGEST_YEARS = 1_000

_SPELLING = re.compile(r"\s*([0-9]{1,12})\s*(s|mo|m|h|d|w|y)\s*")
_NUMPY_CALENDAR_UNITS = {"timedelta64[M]": "mo", "timedelta64[Y]": "y"}
# A length of time from the user. NumPy's timedelta64 also works. An int is for numeric times, such as machine cycles.
Length = str | timedelta | int
# When time is a plain number n, such as a machine's cycle count, it is stored as the date n days after `CLOCK_ZERO`.
# `CLOCK_RANGE` limits n so that this is a valid date.
CLOCK_ZERO, CLOCK_RANGE = datetime(1970, 1, 1), (-300_000, 2_500_000)


def as_time(given: date | float) -> date:
    """Return a date or timestamp unchanged, or convert a numeric time n to n days after `CLOCK_ZERO`."""
    return given if isinstance(given, date) else CLOCK_ZERO + timedelta(days=given)


def units_of(time_unit: str) -> str:
    """Return the plural of a time unit, such as "cycles". A unit with no vowel, such as "km", is unchanged."""
    return time_unit if is_plural(time_unit) or not re.search("[aeiouy]", time_unit) else plural(time_unit)


def spelled(length: Any) -> Any:
    """Format a timedelta as text such as "14d". Use the largest unit (days at most) that gives a whole number.

    Any other value, including a timedelta with a fraction of a second, is returned unchanged.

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
    """A length of time, as a whole number `count` of one `unit`.

    The units "s", "m" and "h" measure elapsed time. The units "d", "w", "mo" and "y" follow the local calendar, so a
    day can have 23 or 25 hours when daylight saving time changes.

    If time is a plain number instead of a date, `unit` is "d" and `noun` names the real unit, such as "cycle".
    """

    count: int
    unit: str
    noun: str | None = None

    @classmethod
    def parse(cls, text: object, what: str = "A length of time", time_unit: str | None = None) -> Self:
        """Parse a length of time: text such as "30d", a timedelta, or a whole number if `time_unit` is given.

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
        """The average length in seconds. A day counts as 86,400 seconds."""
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
        """Return the length in words, always with its number, such as "30 days" or "1 month"."""
        return f"1 {self.words()}" if self.count == 1 else self.words()

    def __str__(self) -> str:
        return str(self.count) if self.noun else f"{self.count}{self.unit}"
