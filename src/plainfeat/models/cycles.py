"""Describes the weekdays, days of the month or hours on which a model predicts badly."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import polars as pl

from plainfeat.definitions.wording.words import WEEKDAYS, listed
from plainfeat.errors import PlainfeatError

Cycle = Literal["weekday", "day", "hour"]


@dataclass(frozen=True)
class OffCycle:
    """The weekdays, days of the month or hours on which a model predicts badly.

    For example, a model that was trained only on Mondays may fail on Saturdays.

    - `fitted`: the weekday, day or hour of the training rows.
    - `failing`: the weekdays, days or hours on which the model predicts badly.
    - `usual`, `worst`: the model's R² on the `fitted` day or hour, and its lowest R² on any other.
    """

    cycle: Cycle
    fitted: int
    failing: tuple[int, ...]
    usual: float
    worst: float

    @property
    def words(self) -> str:
        fitted, failing = _places_words(self.cycle, [self.fitted]), _places_words(self.cycle, list(self.failing))
        advice = f'To predict then too, fit with every="{"hour" if self.cycle == "hour" else "day"}".'
        evidence = f"R² falls from {self.usual:.2f} to as little as {self.worst:.2f}"
        return f"The model was fitted {fitted}, and doesn't hold {failing}: {evidence}. {advice}"

    def refuse(self, at: pl.Series) -> None:
        if asked := sorted(set(self.failing).intersection(places_in(self.cycle, at).unique())):
            raise PlainfeatError(
                f"The rows ask for predictions {_places_words(self.cycle, asked)}. {self.words} "
                "To score the rows anyway, pass check=False (--no-check)."
            )


def places_in(cycle: Cycle, at: pl.Series) -> pl.Series:
    """Return each time's weekday (1 is Monday), its day of the month, or its hour."""
    return {"weekday": at.dt.weekday, "day": at.dt.day, "hour": at.dt.hour}[cycle]()


def _places_words(cycle: Cycle, places: list[int]) -> str:
    """Describe some weekdays, days or hours in words.

    >>> _places_words("weekday", [6, 7]), _places_words("day", [2, 9, 10, 11]), _places_words("hour", [22, 23])
    ('on Saturdays or Sundays', 'on day 2 or 9 to 11 of the month', 'in hour 22 to 23 of the day')
    """
    if cycle == "weekday":
        return "on " + listed([f"{WEEKDAYS[place - 1]}s" for place in places], "or")
    runs = [list(run) for _, run in groupby(places, lambda place: place - places.index(place))]
    spans = listed([f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], "or")
    return f"on day {spans} of the month" if cycle == "day" else f"in hour {spans} of the day"
