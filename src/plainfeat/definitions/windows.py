"""The windows of an entity's history that an aggregate can cover. Each includes its start and excludes its end."""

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
    """`[at - (back + 1) x length, at - back x length)`. Each bound is computed from `at` in one calendar step."""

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
    """`[at - ago, at - ago + length)`, cut off at `at`. Each step `back` moves it one more `ago` into the past.

    cycles: the number of such windows, `ago` apart. An aggregate is averaged over those that were wholly observed, and
        a step back moves past them all.
    just_past: whether the window ends at `at - ago`, for comparison with the last `length`.
    after: a lead time. The steps back then start from `at + after`, with the first window that is wholly past.
    """

    length: Duration
    ago: Duration
    back: int = 0
    cycles: int = 1
    just_past: bool = False
    after: Duration | None = None

    @property
    def cycles_back(self) -> range:
        """For each window, how many times `ago` it starts before `at + after`, with the nearest first."""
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
    """Return the windows that `usual(...)` averages over, or an empty list for any other window."""
    return window.each_cycle() if isinstance(window, SamePeriod) and window.cycles > 1 else []


def season_of(period: Ahead, ago: Duration) -> SamePeriod:
    """Return the latest past window that matches a future `period` in a cycle of length `ago`."""
    is_out_of_step = period.after is not None and period.after.seconds % ago.seconds != 0
    return SamePeriod(period.length, ago, after=period.after if is_out_of_step else None)


def window_seconds(window: Window) -> float:
    """Return roughly how many seconds back a window starts, or 0 if it is not a fixed length of past time."""
    if isinstance(window, SamePeriod):
        lead = window.after.seconds if window.after else 0
        return window.ago.seconds * window.cycles_back[-1] + window.length.seconds * window.just_past - lead
    return window.length.seconds * (window.back + 1) if isinstance(window, Last | PreviousCalendar) else 0
