"""Sorts the prediction rows ("queries") by key and time, and finds when their time windows start and end."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Ahead, Last, PreviousCalendar, SamePeriod, Window
from plainfeat.engine.times.clock import ALWAYS, Clock, elapsed
from plainfeat.kernels.arrays import FEW_ITEMS, Flags, Integers, Numbers, Places, inverse, take
from plainfeat.kernels.grouping import Grouping

# The array [0], shared by all batches that have a single prediction row with a key and a time. It serves as both the
# integer code of the row's key and the row's index.
ONLY = np.zeros(1, np.int32)
_ONLY_OFFSETS = np.arange(2)


@dataclass(frozen=True, eq=False)
class Edge:
    """The start or the end of a time window, given as an offset from the prediction time.

    The offset has three parts, which are added in this order:

    1. `after`, a lead time.
    2. `steps` times `stride`. If `stride` names a calendar period, such as "month", the steps are counted from the
       start of the current period.
    3. `then_steps` times `then`.

    If `steps` is negative, the result is never later than the prediction time.
    """

    stride: Duration | str | None = None
    steps: int = 0
    then: Duration | None = None
    then_steps: int = 1
    after: Duration | None = None


NOW = Edge()
# Equal arguments give the same `Edge` object. So if two time windows share a start or an end, its position among the
# records is searched for only once.
_edge = lru_cache(maxsize=4_096)(Edge)


@lru_cache(maxsize=4_096)
def edges_of(window: Window) -> tuple[Edge | None, Edge]:
    """Return the start and the end of a window, as offsets from the prediction time.

    The start is None if the window covers all history, or is defined by a number of events.
    """
    match window:
        case Last(length, back):
            return _edge(length, -back - 1), _edge(length, -back) if back else NOW
        case PreviousCalendar(period, back):
            return _edge(period, -back - 1), _edge(period, -back)
        case SamePeriod(length, ago, just_past=True):
            return _edge(ago, -window.cycles_back[-1], length, -1), _edge(ago, -window.cycles_back[0])
        case SamePeriod(length, ago, after=after):
            nearest, furthest = window.cycles_back[0], window.cycles_back[-1]
            return _edge(ago, -furthest, after=after), _edge(ago, -nearest, length, after=after)
        case Ahead(length, after):
            return _edge(after=after) if after else NOW, _edge(length, 1, after=after)
    return None, NOW


def edge_times(clock: Clock, now: Integers, edge: Edge) -> Integers:
    if isinstance(edge.stride, str):
        return clock.period_starts(now, edge.stride, -edge.steps)
    times = now
    for length, steps in ((edge.after, 1), (edge.stride, edge.steps), (edge.then, edge.then_steps)):
        if length is not None:
            times = clock.shifted(times, length, steps)
    return np.minimum(times, now) if edge.steps < 0 and (edge.then or edge.after) else times


class Queries:
    """The prediction rows, sorted by key and then by prediction time.

    - `places[row]`: the position of an original row in the sorted order, or -1 if the row's key code is -1.
    - `at`: the prediction times. They decide which records are available.
    - `now`: the times from which windows are measured. They equal `at`, but are rounded down to midnight if the log has
      only dates.
    """

    def __init__(
        self, codes: Places, size: int, at: Integers, observed_from: Integers | None, clock: Clock, is_dated: bool
    ) -> None:
        self.clock = clock
        self._times: dict[Edge, Integers] = {}
        if len(codes) == size == 1 and codes[0] == 0:
            # One row needs no sorting. The arrays are copied because the Numba functions accept only writable arrays.
            self.offsets, self.at, self.keys, self.places = _ONLY_OFFSETS, at.copy(), ONLY, ONLY
            self.observed_from = None if observed_from is None else observed_from.copy()
        else:
            grouping = Grouping(codes, size)
            self.offsets, self.at = grouping.offsets, grouping.sort_by(at)
            self.keys = np.arange(size, dtype=np.int32).repeat(np.diff(self.offsets))
            self.places = inverse(grouping.places, len(codes))
            self.observed_from = None if observed_from is None else grouping.ordered(observed_from)
        self.now = clock.rounded_down(self.at) if is_dated else self.at
        if self.observed_from is not None and is_dated:
            self.observed_from = clock.rounded_down(self.observed_from)

    def times(self, edge: Edge) -> Integers:
        if (times := self._times.get(edge)) is None:
            times = edge_times(self.clock, self.now, edge)
            if len(times) <= FEW_ITEMS:
                self._times[edge] = times
        return times

    def observed_places(self, window: Window) -> Places:
        """Return each row's position in sorted order, or -1 if the row's window was not observed at all.

        A window was not observed if it ends at or before `observed_from`, when observation of the entity begins.
        """
        if self.observed_from is None:
            return self.places
        is_observed = self.times(edges_of(window)[1]) > self.observed_from
        if np.count_nonzero(is_observed) == len(is_observed):
            return self.places
        return np.where(take(is_observed, self.places, False), self.places, -1)

    def rows_observing(self, window: Window) -> Flags:
        """Return, for each row in the original order, whether its entity was observed for the whole window."""
        return take(self.observes_all_of(window), self.places, False)

    def observes_all_of(self, window: Window) -> Flags:
        """Return, for each row in sorted order, whether its entity was observed for the whole window."""
        start, _ = edges_of(window)
        if self.observed_from is None or start is None:
            return np.ones(len(self.keys), np.bool_)
        return self.times(start) >= self.observed_from

    def observed_ticks(self, window: Window) -> Numbers:
        """Return the length of each sorted row's window, in clock ticks (microseconds or nanoseconds).

        Time before observation of the entity began (`observed_from`) is not counted.
        """
        start, end = edges_of(window)
        starts = [] if start is None else [self.times(start)]
        starts += [] if self.observed_from is None else [self.observed_from]
        ticks = elapsed(np.maximum.reduce(starts), self.times(end))
        if start and self.observed_from is None and starts[0].min(initial=0) < ALWAYS + self.clock.per_second:
            # The window starts before the year 1677, the earliest that a nanosecond timestamp can hold. So it is
            # measured in microseconds.
            coarse, now = Clock(self.clock.zone, "us"), self.now // 1_000
            return 1_000 * elapsed(edge_times(coarse, now, start), edge_times(coarse, now, end))
        return ticks
