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
    """The time window `[at - (back + 1) * length, at - back * length)`, where `at` is the prediction time.

    Each bound is computed from `at` in one calendar subtraction, not by subtracting `length` repeatedly.
    """

    length: Duration
    back: int = 0


@dataclass(frozen=True)
class PreviousCalendar:
    """The last complete calendar period, such as last month. `back` moves it that many periods earlier."""

    period: str
    back: int = 0

    @property
    def length(self) -> Duration:
        return CALENDAR_PERIODS[self.period]


@dataclass(frozen=True)
class LastEvents:
    """A window of the latest `count` records that pass the filter and are available at the prediction time.

    `back` moves it earlier. With `count=5` and `back=1`, it holds the 5 records before the latest 5.
    """

    count: int
    back: int = 0


@dataclass(frozen=True)
class FirstEvents:
    """The first `count` records that pass the aggregate's filter and are available at the prediction time."""

    count: int


@dataclass(frozen=True)
class SamePeriod:
    """A time window one seasonal cycle ago, such as the same hour last week.

    `ago` is the length of the cycle. For the prediction time `at`, the window is `[at - ago, at - ago + length)`. It
    never extends past `at`.

    - `cycles`: the number of such windows, one per cycle. An aggregate is averaged over the fully observed ones.
    - `back`: moves the windows `back * cycles` cycles earlier.
    - `just_past`: whether the window ends at `at - ago` instead of starting there.
    - `after`: a forecast's lead time. Cycles are then counted back from `at + after`. Windows that end after `at` are
      skipped.
    """

    length: Duration
    ago: Duration
    back: int = 0
    cycles: int = 1
    just_past: bool = False
    after: Duration | None = None

    @property
    def cycles_back(self) -> range:
        """The number of seasonal cycles to go back for each window, such as 1, 2, 3 for the last three weeks.

        Cycles are counted back from the prediction time plus `after`, the forecast's lead time.
        """
        nearest = math.ceil((self.after.seconds + self.length.seconds) / self.ago.seconds) if self.after else 1
        return range(nearest + self.back * self.cycles, nearest + (self.back + 1) * self.cycles)

    def each_cycle(self) -> list["SamePeriod"]:
        return [replace(self, back=self.back * self.cycles + cycle, cycles=1) for cycle in range(self.cycles)]


@dataclass(frozen=True)
class Ahead:
    """The future window `[at + after, at + after + length)`, where `at` is the prediction time."""

    length: Duration
    after: Duration | None = None

    @property
    def seconds_to_end(self) -> int:
        return self.length.seconds + (self.after.seconds if self.after else 0)


class Next(Ahead):
    """A future window for a target. It also includes records that were unknown at the prediction time."""


class Planned(Ahead):
    """A future window for a feature. It includes only records, such as bookings, known at the prediction time."""


SteppedWindow = Last | PreviousCalendar | LastEvents | SamePeriod
CountedWindow = LastEvents | FirstEvents
Window = AllHistory | SteppedWindow | FirstEvents | Ahead


def cycles_of(window: Window) -> list[SamePeriod]:
    """Split a window such as "this hour in each of 8 weeks" into one window per cycle. Other windows give []."""
    return window.each_cycle() if isinstance(window, SamePeriod) and window.cycles > 1 else []


def season_of(period: Ahead, ago: Duration) -> SamePeriod:
    """Return the latest past window that matches the future window `period` in a seasonal cycle of length `ago`.

    For example, with a weekly cycle, next Tuesday gives last Tuesday.
    """
    is_out_of_step = period.after is not None and period.after.seconds % ago.seconds != 0
    return SamePeriod(period.length, ago, after=period.after if is_out_of_step else None)


def window_seconds(window: Window) -> float:
    """Return roughly how many seconds back a window starts, or 0 if it is not a fixed length of past time."""
    if isinstance(window, SamePeriod):
        lead = window.after.seconds if window.after else 0
        return window.ago.seconds * window.cycles_back[-1] + window.length.seconds * window.just_past - lead
    return window.length.seconds * (window.back + 1) if isinstance(window, Last | PreviousCalendar) else 0
