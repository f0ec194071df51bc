"""The rows in order of key and prediction time, and the times at which their windows start and end."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Ahead, Last, PreviousCalendar, SamePeriod, Window
from plainfeat.engine.times.clock import ALWAYS, Clock, elapsed
from plainfeat.kernels.arrays import Flags, Integers, Numbers, Places, inverse, take
from plainfeat.kernels.grouping import Grouping

# The codes, and the places, of a single row that has a key and a time.
ONLY = np.zeros(1, np.int32)
_ONLY_OFFSETS = np.arange(2)
# For more queries than this, the times of each edge take more room than they are worth.
_MOST_KEPT = 1_000


@dataclass(frozen=True, eq=False)
class Edge:
    """So many lengths from the prediction time, or so many calendar periods from the start of its own.

    `then` moves it on, the way of `then_steps`. `after` is a lead time, by which the prediction time is moved first.
    An edge that steps back never lies past the prediction time.
    """

    stride: Duration | str | None = None
    steps: int = 0
    then: Duration | None = None
    then_steps: int = 1
    after: Duration | None = None


NOW = Edge()
# Windows that meet get the same object, by which they share its search.
_edge = lru_cache(maxsize=4_096)(Edge)


@lru_cache(maxsize=4_096)
def edges_of(window: Window) -> tuple[Edge | None, Edge]:
    """Where a window starts, if a time decides that, and where it ends."""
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
    """One query for each row whose code is not -1. `places[row]` is its query, or -1.

    `at` decides what is known. Windows are measured from `now`, which is `at` rounded down against dates.
    """

    def __init__(
        self, codes: Places, size: int, at: Integers, observed_from: Integers | None, clock: Clock, is_dated: bool
    ) -> None:
        self.clock = clock
        self._times: dict[Edge, Integers] = {}
        if len(codes) == size == 1 and codes[0] == 0:
            # One row is in order as it is. Kernels are compiled for arrays that can be written to.
            self.offsets, self.at, self.keys, self.places = _ONLY_OFFSETS, at.copy(), ONLY, ONLY
            self.observed_from = None if observed_from is None else observed_from.copy()
        else:
            grouping = Grouping(codes, size)
            self.offsets, self.at = grouping.offsets, grouping.sort_by(at)
            self.keys, self.places = grouping.ordered(codes), inverse(grouping.places, len(codes))
            self.observed_from = None if observed_from is None else grouping.ordered(observed_from)
        self.now = clock.rounded_down(self.at) if is_dated else self.at
        if self.observed_from is not None and is_dated:
            self.observed_from = clock.rounded_down(self.observed_from)

    def times(self, edge: Edge) -> Integers:
        if (times := self._times.get(edge)) is None:
            times = edge_times(self.clock, self.now, edge)
            if len(times) <= _MOST_KEPT:
                self._times[edge] = times
        return times

    def observed_places(self, window: Window) -> Places:
        """`places`, with -1 for a row whose window ends before anything could be seen."""
        if self.observed_from is None:
            return self.places
        is_observed = self.times(edges_of(window)[1]) > self.observed_from
        if np.count_nonzero(is_observed) == len(is_observed):
            return self.places
        return np.where(take(is_observed, self.places, False), self.places, -1)

    def is_wholly_observed(self, window: Window) -> Flags:
        """For each row."""
        return take(self.sees_all_of(window), self.places, False)

    def sees_all_of(self, window: Window) -> Flags:
        """For each query."""
        start, _ = edges_of(window)
        if self.observed_from is None or start is None:
            return np.ones(len(self.keys), np.bool_)
        return self.times(start) >= self.observed_from

    def observed_ticks(self, window: Window) -> Numbers:
        """How much of each query's window is from `observed_from` on."""
        start, end = edges_of(window)
        starts = [] if start is None else [self.times(start)]
        starts += [] if self.observed_from is None else [self.observed_from]
        ticks = elapsed(np.maximum.reduce(starts), self.times(end))
        if start and self.observed_from is None and starts[0].min(initial=0) < ALWAYS + self.clock.per_second:
            # The window reaches further back than nanoseconds do.
            coarse, now = Clock(self.clock.zone, "us"), self.now // 1_000
            return 1_000 * elapsed(edge_times(coarse, now, start), edge_times(coarse, now, end))
        return ticks
