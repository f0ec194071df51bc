"""Sorts the rows by key and prediction time, and finds the times at which their windows start and end.

A query is one row in that sorted order.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Ahead, Last, PreviousCalendar, SamePeriod, Window
from plainfeat.engine.times.clock import ALWAYS, Clock, elapsed
from plainfeat.kernels.arrays import FEW_ITEMS, Flags, Integers, Numbers, Places, inverse, take
from plainfeat.kernels.grouping import Grouping

# The codes and the places of a batch that is a single row with a key and a time.
ONLY = np.zeros(1, np.int32)
_ONLY_OFFSETS = np.arange(2)


@dataclass(frozen=True, eq=False)
class Edge:
    """The start or the end of a window, as moves from the prediction time.

    The time moves first by the lead time `after`, then `steps` times by `stride`, and then `then_steps` times by
    `then`. If `stride` names a calendar period, the steps count from the start of the current period. An edge with
    negative `steps` is never later than the prediction time.
    """

    stride: Duration | str | None = None
    steps: int = 0
    then: Duration | None = None
    then_steps: int = 1
    after: Duration | None = None


NOW = Edge()
# Equal edges are the same object, so windows that meet share the search for their common edge.
_edge = lru_cache(maxsize=4_096)(Edge)


@lru_cache(maxsize=4_096)
def edges_of(window: Window) -> tuple[Edge | None, Edge]:
    """Return the start and the end of a window. The start is None for all history, or for a number of events."""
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
    """The rows in order of key and prediction time. `places[row]` is the row's query, or -1 if its code is -1.

    `at` decides which records are known. Windows are measured from `now`, which is `at` rounded down to midnight if the
    log has dates without times.
    """

    def __init__(
        self, codes: Places, size: int, at: Integers, observed_from: Integers | None, clock: Clock, is_dated: bool
    ) -> None:
        self.clock = clock
        self._times: dict[Edge, Integers] = {}
        if len(codes) == size == 1 and codes[0] == 0:
            # One row needs no sorting. Its arrays are copied because kernels are compiled for writable arrays.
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
        """Return `places`, with -1 for each row whose window ends at or before its `observed_from`."""
        if self.observed_from is None:
            return self.places
        is_observed = self.times(edges_of(window)[1]) > self.observed_from
        if np.count_nonzero(is_observed) == len(is_observed):
            return self.places
        return np.where(take(is_observed, self.places, False), self.places, -1)

    def rows_observing(self, window: Window) -> Flags:
        """Return for each row whether the whole window lies at or after `observed_from`."""
        return take(self.observes_all_of(window), self.places, False)

    def observes_all_of(self, window: Window) -> Flags:
        """Return for each query whether the whole window lies at or after `observed_from`."""
        start, _ = edges_of(window)
        if self.observed_from is None or start is None:
            return np.ones(len(self.keys), np.bool_)
        return self.times(start) >= self.observed_from

    def observed_ticks(self, window: Window) -> Numbers:
        """Return for each query the length, in ticks, of the part of its window from `observed_from` on."""
        start, end = edges_of(window)
        starts = [] if start is None else [self.times(start)]
        starts += [] if self.observed_from is None else [self.observed_from]
        ticks = elapsed(np.maximum.reduce(starts), self.times(end))
        if start and self.observed_from is None and starts[0].min(initial=0) < ALWAYS + self.clock.per_second:
            # The window starts before 1677, which nanoseconds can't hold, so it is measured in microseconds.
            coarse, now = Clock(self.clock.zone, "us"), self.now // 1_000
            return 1_000 * elapsed(edge_times(coarse, now, start), edge_times(coarse, now, end))
        return ticks
