"""Every query's window on one timeline, and the passes over it that aggregates share."""

from collections.abc import Callable, Hashable
from typing import cast

import numpy as np

from plainfeat.definitions.windows import FirstEvents, LastEvents, Window
from plainfeat.engine.memory import Kept, Memory, remembered
from plainfeat.engine.times.clock import ALWAYS
from plainfeat.engine.windows.queries import NOW, ONLY, Edge, Queries, edges_of
from plainfeat.engine.windows.selections import Grouped, Selection
from plainfeat.kernels.arrays import Integers, Numbers, Places, take, without
from plainfeat.kernels.bounds import positions
from plainfeat.kernels.inputs import Inputs
from plainfeat.kernels.lateness import ON_TIME, find_lateness, step_over
from plainfeat.kernels.sequences import Ends
from plainfeat.kernels.sliding import State, summarise
from plainfeat.kernels.windows import Windows


class Bounds:
    """Finds windows on one selection's timeline. Windows that share an edge share its search."""

    def __init__(self, grouped: Grouped, selection: Selection, queries: Queries, memory: Memory) -> None:
        self.grouped, self.selection, self.queries, self._memory = grouped, selection, queries, memory
        self.timeline = line = grouped.timeline(selection)
        self._found: dict[Edge, Places] = {}
        self.lateness = ON_TIME
        if (after := line.known_after) is not None:
            # Any query may reach a record of a plan, however far ahead its time is.
            due = np.full(len(after), ALWAYS) if grouped.log.spec.scheduled else line.times
            self.lateness = self.recall(
                "lateness",
                lambda: find_lateness(due, after, line.known_until, line.offsets, queries.at, queries.offsets),
            )

    @remembered
    def floors(self) -> Places:
        """The first position that each query may look at."""
        if (observed_from := self.queries.observed_from) is None:
            return self.recall("floors", lambda: take(self.timeline.offsets, self.queries.keys).astype(np.int32))
        return self.recall("floors", lambda: self._search(observed_from))

    def of(self, window: Window) -> Windows:
        if isinstance(window, LastEvents):
            starts, stops = (self._counted(-window.count * steps) for steps in (window.back + 1, window.back))
        elif isinstance(window, FirstEvents):
            starts, stops = self.floors, self._counted(window.count)
        else:
            start, end = edges_of(window)
            starts, stops = self.floors if start is None else self._at(start), self._at(end)
        return Windows(self.queries.keys, np.minimum(starts, stops), stops)

    def recall(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        return self._memory.recall((self.queries, self.selection, key), make)

    def _at(self, edge: Edge) -> Places:
        if (found := self._found.get(edge)) is None:
            # One query's search is quicker than recalling it.
            found = self._find(edge) if self.queries.keys is ONLY else self.recall(edge, lambda: self._find(edge))
            self._found[edge] = found
        return found

    def _find(self, edge: Edge) -> Places:
        found = self._search(self.queries.times(edge))
        return found if self.queries.observed_from is None else np.maximum(found, self.floors)

    def _counted(self, count: int) -> Places:
        """The position after each query's first `count` records or, if that is negative, before its latest."""
        stops, most = self._at(NOW), len(self.timeline.times)
        count = max(min(count, most), -most)
        if count == 0:
            return stops
        if self.lateness is ON_TIME:
            return np.minimum(self.floors + count, stops) if count > 0 else np.maximum(stops + count, self.floors)
        keys, offsets = self.queries.keys, self.timeline.offsets
        return self.recall(count, lambda: step_over(self.floors, stops, count, keys, offsets, self.lateness))

    def _search(self, edges: Integers) -> Places:
        return positions(self.timeline.times, self.timeline.offsets, self.queries.keys, edges)


class WindowFrames:
    """One window for one argument. It lasts as long as its aggregates take."""

    def __init__(self, bounds: Bounds, window: Window) -> None:
        self.bounds, self.window, self.windows = bounds, window, bounds.of(window)
        self._passes: dict[Hashable, object] = {}

    def reports(self, family: type[State], inputs: Inputs) -> dict[str, Numbers]:
        return summarise(family, inputs, self.windows, self.bounds.lateness)

    def shared(self, name: Hashable, make: Callable[[], Kept]) -> Kept:
        """A pass that several of the aggregates may read."""
        if name not in self._passes:
            self._passes[name] = make()
        return cast("Kept", self._passes[name])

    @property
    def counts(self) -> Places:
        if self.bounds.lateness is ON_TIME:
            return self.windows.stops - self.windows.starts
        return self._late_ends[0]

    @property
    def firsts(self) -> Places:
        """The position of each window's first record, or -1."""
        if self.bounds.lateness is ON_TIME:
            return without(self.windows.starts, self.windows.stops > self.windows.starts)
        return self._late_ends[1]

    @property
    def lasts(self) -> Places:
        if self.bounds.lateness is ON_TIME:
            return without(self.windows.stops - 1, self.windows.stops > self.windows.starts)
        return self._late_ends[2]

    @remembered
    def _late_ends(self) -> tuple[Places, ...]:
        def find() -> tuple[Places, ...]:
            reports = self.reports(Ends, Inputs())
            return tuple(reports[name].astype(np.int32) for name in ("count", "first", "last"))

        return self.bounds.recall(("ends", self.window), find)
