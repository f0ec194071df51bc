"""Which stretch of an entity's history an aggregate looks at. Every window is closed at its start, open at its end."""

import math
from dataclasses import dataclass, replace

from plainfeat.definitions.durations import Duration

CALENDAR_PERIODS = {
    "day": Duration(1, "d"),
    "week": Duration(1, "w"),
    "month": Duration(1, "mo"),
    "quarter": Duration(3, "mo"),
    "year": Duration(1, "y"),
}


@dataclass(frozen=True)
class AllHistory:
    """Everything before the prediction time."""


@dataclass(frozen=True)
class Last:
    """`[at - (back + 1) x length, at - back x length)`, each bound taken from `at` in one step."""

    length: Duration
    back: int = 0


@dataclass(frozen=True)
class PreviousCalendar:
    """The last whole calendar period before the one that holds `at`, or `back` periods before that."""

    period: str
    back: int = 0

    @property
    def length(self) -> Duration:
        return CALENDAR_PERIODS[self.period]


@dataclass(frozen=True)
class LastEvents:
    """The latest `count` known records that pass the filter, after skipping the latest `back x count`."""

    count: int
    back: int = 0


@dataclass(frozen=True)
class FirstEvents:
    """The first `count` known records that pass the filter."""

    count: int


@dataclass(frozen=True)
class SamePeriod:
    """`[at - ago, at - ago + length)`, which never runs past `at`. Each step `back` is one more `ago`.

    With several `cycles`, it is so many such windows, `ago` apart, and a step back passes them all. An aggregate
    is then the average of its values in those that were wholly observed. With `just_past` it is the stretch
    that ends at `at - ago`, to set beside the last `length`.

    With a lead time, `after`, the steps back are from `at + after`, and begin with the first that is wholly past.
    """

    length: Duration
    ago: Duration
    back: int = 0
    cycles: int = 1
    just_past: bool = False
    after: Duration | None = None

    @property
    def cycles_back(self) -> range:
        """How many times `ago` each of its windows starts before `at + after`, nearest first."""
        nearest = math.ceil((self.after.seconds + self.length.seconds) / self.ago.seconds) if self.after else 1
        return range(nearest + self.back * self.cycles, nearest + (self.back + 1) * self.cycles)

    def each_cycle(self) -> list["SamePeriod"]:
        return [replace(self, back=self.back * self.cycles + cycle, cycles=1) for cycle in range(self.cycles)]


@dataclass(frozen=True)
class Ahead:
    """`[at + after, at + after + length)`. `after` is the lead time."""

    length: Duration
    after: Duration | None = None

    @property
    def seconds_to_end(self) -> int:
        return self.length.seconds + (self.after.seconds if self.after else 0)


class Next(Ahead):
    """A target's window, which takes records by their time alone."""


class Planned(Ahead):
    """A feature's window on a scheduled table, which takes the records that were known at `at`."""


SteppedWindow = Last | PreviousCalendar | LastEvents | SamePeriod
CountedWindow = LastEvents | FirstEvents
Window = AllHistory | SteppedWindow | FirstEvents | Ahead


def cycles_of(window: Window) -> list[SamePeriod]:
    """The windows that a usual value is the average over. Empty for any other aggregate's window."""
    return window.each_cycle() if isinstance(window, SamePeriod) and window.cycles > 1 else []


def season_of(period: Ahead, ago: Duration) -> SamePeriod:
    """The latest past stretch that lines up with a coming one. A lead time of whole cycles changes nothing."""
    is_out_of_step = period.after is not None and period.after.seconds % ago.seconds != 0
    return SamePeriod(period.length, ago, after=period.after if is_out_of_step else None)


def window_seconds(window: Window) -> float:
    """How far back it usually reaches; 0 for one that is not a stretch of past time."""
    if isinstance(window, SamePeriod):
        lead = window.after.seconds if window.after else 0
        return window.ago.seconds * window.cycles_back[-1] + window.length.seconds * window.just_past - lead
    return window.length.seconds * (window.back + 1) if isinstance(window, Last | PreviousCalendar) else 0
