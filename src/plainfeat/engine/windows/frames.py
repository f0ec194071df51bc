"""Finds where each prediction row's time window starts and ends in a log's sorted records."""

from collections.abc import Callable, Hashable
from functools import partial

import numpy as np

from plainfeat.definitions.windows import FirstEvents, LastEvents, Window
from plainfeat.engine.caching import Cache, Cached, cached_property
from plainfeat.engine.times.clock import ALWAYS
from plainfeat.engine.windows.queries import NOW, ONLY, Edge, Queries, edges_of
from plainfeat.engine.windows.selections import GroupedLog, RecordFilter
from plainfeat.kernels.accumulators import Ends
from plainfeat.kernels.arrays import Integers, Numbers, Places, take, without
from plainfeat.kernels.bounds import Windows, positions
from plainfeat.kernels.inputs import RecordValues
from plainfeat.kernels.lateness import ON_TIME, find_lateness, step_over
from plainfeat.kernels.sliding import Accumulator, summarise


class Bounds:
    """Finds where each prediction row's time windows start and end, among the records that pass one filter."""

    def __init__(self, grouped: GroupedLog, record_filter: RecordFilter, queries: Queries, cache: Cache) -> None:
        self.grouped, self.record_filter, self.queries, self._cache = grouped, record_filter, queries, cache
        self.timeline = line = grouped.timeline(record_filter)
        self._found: dict[Edge, Places] = {}
        self.lateness = ON_TIME
        if (after := line.known_after) is not None:
            # `due` is the earliest time at which each record may count, which is normally the record's own time. A
            # scheduled record, such as a booking for next month, counts as soon as it is known, so it gets `ALWAYS`.
            due = np.full(len(after), ALWAYS) if grouped.log.spec.scheduled else line.times
            find = partial(find_lateness, due, after, line.known_until, line.offsets, queries.at, queries.offsets)
            self.lateness = self.cached("lateness", find)

    @cached_property
    def floors(self) -> Places:
        """For each prediction row, the position of the first record that has the row's key.

        If `observed_from` (when observation of the entity began) is set, earlier records are skipped.
        """
        if (observed_from := self.queries.observed_from) is None:
            return self.cached("floors", lambda: take(self.timeline.offsets, self.queries.keys).astype(np.int32))
        return self.cached("floors", lambda: self._search(observed_from))

    def of(self, window: Window) -> Windows:
        if isinstance(window, LastEvents):
            starts, stops = (self._counted(-window.count * steps) for steps in (window.back + 1, window.back))
        elif isinstance(window, FirstEvents):
            starts, stops = self.floors, self._counted(window.count)
        else:
            start, end = edges_of(window)
            starts, stops = self.floors if start is None else self._at(start), self._at(end)
        return Windows(self.queries.keys, np.minimum(starts, stops), stops)

    def cached(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        return self._cache.cached((self.queries, self.record_filter, key), make)

    def _at(self, edge: Edge) -> Places:
        if (found := self._found.get(edge)) is None:
            # For a single row, searching is quicker than looking in the batch's cache.
            found = self._find(edge) if self.queries.keys is ONLY else self.cached(edge, lambda: self._find(edge))
            self._found[edge] = found
        return found

    def _find(self, edge: Edge) -> Places:
        found = self._search(self.queries.times(edge))
        return found if self.queries.observed_from is None else np.maximum(found, self.floors)

    def _counted(self, count: int) -> Places:
        """Return, for each prediction row, the position just after the first `count` records of its key.

        A negative `count` goes back from the prediction time: -3 gives the position of the third most recent record.
        """
        stops, most = self._at(NOW), len(self.timeline.times)
        count = max(min(count, most), -most)
        if count == 0:
            return stops
        if self.lateness is ON_TIME:
            return np.minimum(self.floors + count, stops) if count > 0 else np.maximum(stops + count, self.floors)
        keys, offsets = self.queries.keys, self.timeline.offsets
        return self.cached(count, lambda: step_over(self.floors, stops, count, keys, offsets, self.lateness))

    def _search(self, edges: Integers) -> Places:
        return positions(self.timeline.times, self.timeline.offsets, self.queries.keys, edges)


class WindowFrames:
    """The range of records that one time window covers, for every prediction row.

    `passes` caches the results of each scan over the records, so that aggregates of the same column can share a scan.
    """

    def __init__(self, bounds: Bounds, window: Window) -> None:
        self.bounds, self.window, self.windows = bounds, window, bounds.of(window)
        self.lateness, self.passes = bounds.lateness, Cache()

    def reports(self, family: type[Accumulator], inputs: RecordValues) -> dict[str, Numbers]:
        return summarise(family, inputs, self.windows, self.lateness)

    @property
    def counts(self) -> Places:
        if self.lateness is ON_TIME:
            return self.windows.stops - self.windows.starts
        return self._late_ends[0]

    @property
    def firsts(self) -> Places:
        """The position of each window's first record, or -1 for an empty window."""
        if self.lateness is ON_TIME:
            return without(self.windows.starts, self.windows.stops > self.windows.starts)
        return self._late_ends[1]

    @property
    def lasts(self) -> Places:
        if self.lateness is ON_TIME:
            return without(self.windows.stops - 1, self.windows.stops > self.windows.starts)
        return self._late_ends[2]

    @cached_property
    def _late_ends(self) -> tuple[Places, ...]:
        def find() -> tuple[Places, ...]:
            reports = self.reports(Ends, RecordValues())
            return tuple(reports[name].astype(np.int32) for name in ("count", "first", "last"))

        return self.bounds.cached(("ends", self.window), find)
