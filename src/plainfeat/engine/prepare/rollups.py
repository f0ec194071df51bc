"""Computes a rollup: a new event log made by grouping a source log by its key and the `by` columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Call, Col, Node, Rollup, TableSpec, all_of
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.aggregate.histories import Histories
from plainfeat.engine.caching import BoundedCache, cached_property
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.columns.numpy_columns import as_series
from plainfeat.engine.columns.values import gathered
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.cells import ComputedCells
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import NEVER
from plainfeat.engine.windows.frames import WindowFrames
from plainfeat.engine.windows.queries import Queries
from plainfeat.engine.windows.selections import GroupedLog, RecordFilter
from plainfeat.kernels.arrays import Integers, Places, take
from plainfeat.kernels.grouping import Grouping


@dataclass
class RollupBuilder:
    spec: TableSpec
    source: Log

    def as_known(self) -> Log:
        """Return the grouped log (rollup), with every version of each group's record, for point-in-time use.

        A group's record gets a new version whenever more of the group's source data becomes available.
        """
        masks = frozenset(mask for formula in self._formulas for mask in self.source.scope.masks(formula))
        phases = self._grouped.timeline(RecordFilter(masks, None))
        groups = np.repeat(np.arange(self._grouped.size, dtype=np.int32), np.diff(phases.offsets))
        moments = self.source.passing(phases.times) if phases.known_after is None else phases.known_after
        if phases.known_until is not None:
            groups = np.concatenate([groups, np.where(phases.known_until < NEVER, groups, -1)])
            moments = np.concatenate([moments, phases.known_until])
        if phases.known_after is not None:
            grouping = Grouping(groups, self._grouped.size)
            moments, groups = grouping.sort_by(moments), grouping.ordered(groups)
        is_new = np.ones(len(groups), np.bool_)
        is_new[1:] = (groups[1:] != groups[:-1]) | (moments[1:] != moments[:-1])
        groups, after = groups[is_new], moments[is_new]
        until = np.full(len(after), NEVER)
        until[:-1] = np.where(groups[1:] == groups[:-1], after[1:], NEVER)
        log, kept = self._log(groups, after + 1, in_hindsight=False)
        after, until = after[kept], until[kept]
        if (until < NEVER).any():
            return replace(log, known_after=after, known_until=until)
        return log if np.array_equal(after, log.passing(log.times)) else replace(log, known_after=after)

    def in_hindsight(self) -> Log:
        """Return the grouped log (rollup), with only the final version of each group's record.

        That version is available once all the source records of the group are available.
        """
        timeline = self._grouped.hindsight
        groups = np.flatnonzero(np.diff(timeline.offsets)).astype(np.int32)
        moments = timeline.along(self.source.last_moments(self._formulas))
        log, kept = self._log(groups, np.full(len(groups), NEVER), in_hindsight=True)
        return replace(log, known_after=np.maximum.reduceat(moments, timeline.offsets[groups])[kept])

    @property
    def _rollup(self) -> Rollup:
        return cast("Rollup", self.spec.rollup)

    @cached_property
    def _by(self) -> list[KeyColumn]:
        scope = self.source.scope
        return [KeyColumn(scope.values(Col(name)), scope.cells.words(name)) for name in self._rollup.by]

    @cached_property
    def _grouped(self) -> GroupedLog:
        index = KeyIndex([*self.source.key, *self._by])
        return GroupedLog(self.source, index.codes, index.size, BoundedCache())

    @cached_property
    def _members(self) -> Aggregate:
        """The aggregate that counts a group's source records. A record counts once its `by` values are available."""
        masked = [Col(name) for name in self._rollup.by if self.source.scope.masks(Col(name))]
        where = all_of(self._rollup.where, *(Call("is_not_null", (column,)) for column in masked))
        return Aggregate("count", self._rollup.source, AllHistory(), where)

    @cached_property
    def _columns(self) -> dict[str, Aggregate]:
        nodes = cast("tuple[tuple[str, Aggregate], ...]", self._rollup.columns)
        return {name: replace(node, where=all_of(self._members.where, node.where)) for name, node in nodes}

    @property
    def _formulas(self) -> list[Node | None]:
        return [part for node in (self._members, *self._columns.values()) for part in (node.where, node.argument)]

    def _log(self, groups: Places, at: Integers, in_hindsight: bool) -> tuple[Log, Places]:
        """Aggregate each of `groups` as of its time in `at`, skipping groups with no records at that time.

        Return the new log, and the indices of the groups that were kept.
        """
        source, grouped, time = self.source, self._grouped, cast("str", self.spec.time)
        queries = Queries(groups, grouped.size, at, None, source.clock, is_dated=False)
        histories = Histories(grouped, queries, BoundedCache(), in_hindsight)
        members = histories.bounds(histories.filter_of(self._members))
        firsts = take(WindowFrames(members, AllHistory()).firsts, queries.places, -1)
        kept = np.flatnonzero(firsts >= 0).astype(np.int32)
        earliest = members.timeline.records_at(firsts[kept])

        values = histories.aggregates(self._columns.values())
        columns = {name: gathered(as_series(values[node]), kept) for name, node in self._columns.items()}
        for name, part in zip((*self._rollup.by, *self.spec.key), (*self._by, *source.key), strict=False):
            columns[name] = gathered(part.values, earliest)
        columns[time] = gathered(source.scope.cells.read(time, "time"), earliest)

        # If two records of the new log have the same time, they are ordered by their earliest source records.
        tie_breakers = [partial(_ranks_at, ranks, earliest) for ranks in source.tie_breakers]
        tie_breakers.append(partial(earliest.astype, np.int64))

        scope = Scope(ComputedCells(self.spec, columns), source.scope.sources, source.scope.standpoint)
        key = [KeyColumn(gathered(part.values, earliest), part.words) for part in source.key]
        times = take(source.times, earliest)
        return Log(self.spec, scope, source.clock, key, times, source.is_dated, None, tie_breakers), kept


def _ranks_at(ranks: Callable[[], Integers], places: Places) -> Integers:
    return take(ranks(), places)
