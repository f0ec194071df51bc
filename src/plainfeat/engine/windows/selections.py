"""Groups a log's records by key, sorts them by time and filters them, independently of any prediction time."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Call, Col, Node, all_of, conjuncts
from plainfeat.engine.aggregate.arguments import Argument, WholeArgument
from plainfeat.engine.caching import Cache, Cached, cached_property
from plainfeat.engine.columns.values import Holds, truth
from plainfeat.engine.formulas.scope import Mask, Scope
from plainfeat.engine.prepare.cells import Cells
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.windows.timelines import RecordTimeline, as_known, in_hindsight, in_phases
from plainfeat.kernels.arrays import Flags, Places, without


class RecordFilter(NamedTuple):
    """The settings that decide which records an aggregate can use.

    - `masks`: the columns read by the aggregate or its filter whose values arrive late, such as a refund that is filled
      in days after the order. None means that delays are ignored and final values are used.
    - `where`: the aggregate's filter condition.
    """

    masks: frozenset[Mask] | None
    where: Node | None


class GroupedLog:
    """The records of `log`, grouped by key.

    `codes` holds each record's key as an integer below `size`, or -1 to leave the record out. `passed` is a filter that
    was already applied to `codes`.
    """

    def __init__(self, log: Log, codes: Places, size: int, cache: Cache, passed: Node | None = None) -> None:
        self.log, self.size = log, size
        self._ungrouped: Places | None = codes
        self._cache, self._token, self._passed = cache, object(), passed
        self._masks: dict[Node | None, frozenset[Mask]] = {}
        self._is_unused = True

    @cached_property
    def hindsight(self) -> RecordTimeline:
        assert self._ungrouped is not None
        timeline, self._ungrouped = in_hindsight(self.log, self._ungrouped, self.size), None
        return timeline

    def has_records(self, step: int) -> Flags:
        """Return whether each key code in `range(0, self.size, step)` has a record. `step` must be a power of 2."""
        if (codes := self._ungrouped) is None:
            return np.diff(self.hindsight.offsets)[::step] > 0
        found = np.zeros(self.size + 1, np.bool_)
        found[codes if step == 1 else codes[codes & (step - 1) == 0]] = True
        return found[: self.size : step]

    def prefiltered(self, filters: Collection[RecordFilter]) -> GroupedLog:
        """Return a filtered log if all `filters` have the same condition, and otherwise return `self`.

        Filtering first leaves fewer records to group. That saves time only on the first use of the log, so later calls
        return `self`.
        """
        is_first_use, self._is_unused = self._is_unused, False
        wheres = {where for _, where in filters}
        if not is_first_use or self._ungrouped is None or len(wheres) != 1 or (where := wheres.pop()) is None:
            return self
        # Filtering early would be wrong in two cases. In a table of versions, a record that fails the filter may still
        # replace an earlier version. And if the filter reads a column that is filled in late, a record that fails at
        # first may pass later.
        if self.log.spec.role == "versions" or self.log.scope.masks(where):
            return self
        codes = without(self._ungrouped, _passing(self.log.scope, where))
        return GroupedLog(self.log, codes, self.size, self._cache, where)

    def filter_as_known(self, node: Aggregate) -> RecordFilter:
        rest = Lifetime.of(node.where, self.log.scope.cells).rest
        for formula in (rest, node.argument):
            if formula not in self._masks:
                self._masks[formula] = self.log.scope.masks(formula)
        return RecordFilter(self._masks[rest] | self._masks[node.argument], node.where)

    def timeline(self, record_filter: RecordFilter) -> RecordTimeline:
        masks, where = record_filter
        if where is not None and where != self._passed:
            return self.cached(("filter", record_filter), lambda: self._narrowed(masks, where))
        if masks:
            return self.cached(("phases", masks), lambda: in_phases(self.log, self._known, list(masks)))
        return self.hindsight if masks is None else self._known

    def cached(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        return self._cache.cached((self._token, key), make)

    def argument(self, record_filter: RecordFilter, line: RecordTimeline, node: Node) -> Argument:
        """Return the values to aggregate: the formula `node`, evaluated for each record in `line`."""
        return WholeArgument(node, line, self.cached, record_filter, record_filter.masks or None)

    def planned(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        """Return `make()`. A subclass that serves the same features many times caches the result under `key`."""
        return make()

    def _narrowed(self, masks: frozenset[Mask] | None, where: Node) -> RecordTimeline:
        if masks is not None and (life := Lifetime.of(where, self.log.scope.cells)).rest != where:
            return life.applied(self.log, self.timeline(RecordFilter(masks, life.rest)))
        return _filtered(self.timeline(RecordFilter(masks, None)), where)

    @cached_property
    def _known(self) -> RecordTimeline:
        return as_known(self.log, self.hindsight)


def _filtered(timeline: RecordTimeline, where: Node) -> RecordTimeline:
    return timeline.keeping(timeline.along(_passing(timeline.scope, where)))


def _passing(scope: Scope, where: Node) -> Flags:
    return truth(scope.operand(where, "A filter").checked(Holds.CONDITIONS))


class Lifetime(NamedTuple):
    """A filter, split into conditions of the form "this time has (or has not) passed" and the `rest`.

    `starts` and `ends` name time columns. A record matches from its latest `starts` time until its earliest `ends`
    time. For example, a ticket matches "still open" until its closing time. That period is stored with the record, so
    these conditions need not be evaluated at each prediction time.
    """

    starts: list[str]
    ends: list[str]
    rest: Node | None

    @classmethod
    def of(cls, where: Node | None, cells: Cells) -> Self:
        def is_stored(name: str) -> bool:
            return cells.has(name) and name not in cells.derived

        starts, ends, rest = [], [], []
        for condition in conjuncts(where):
            match condition:
                case Call("has_passed", (Col(name),)) if is_stored(name):
                    starts.append(name)
                case Call("invert", (Call("has_passed", (Col(name),)),)) if is_stored(name):
                    ends.append(name)
                case _:
                    rest.append(condition)
        return cls(starts, ends, all_of(*rest) if starts or ends else where)

    def applied(self, log: Log, line: RecordTimeline) -> RecordTimeline:
        """Make each record in `line` usable only after its times in `starts`, and until its times in `ends`."""
        after = log.passing(line.times) if line.known_after is None else line.known_after
        until = line.known_until
        for name in self.starts:
            after = np.maximum(after, line.along(line.scope.passed_moments(name)))
        for name in self.ends:
            moments = line.along(line.scope.passed_moments(name))
            until = moments if until is None else np.minimum(until, moments)
        line = replace(line, known_after=after, known_until=until)
        return line if until is None else line.keeping(after < until)
