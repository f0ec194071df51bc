"""Tables that are indexed once, and then serve many small batches from many threads."""

import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.aggregate.arguments import Argument, ArgumentExcerpt, WholeArgument
from plainfeat.engine.caching import Cache, Cached, SharedCache, cached_property
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.windows.queries import ONLY
from plainfeat.engine.windows.selections import GroupedLog, RecordFilter
from plainfeat.engine.windows.timelines import RecordTimeline
from plainfeat.kernels.arrays import FEW_ITEMS, Flags, Places, sorted_unique


class Excerpt(GroupedLog):
    """The part of a grouped log that holds the records of the given `keys`.

    Record filters and the inputs of aggregates are computed once on the whole log, and all batches reuse them.
    """

    def __init__(self, whole: GroupedLog, keys: Places, cache: Cache) -> None:
        super().__init__(whole.log, keys, len(keys), cache)
        self._whole, self._keys = whole, keys
        self._positions: dict[RecordFilter, Places | slice] = {}

    @cached_property
    def hindsight(self) -> RecordTimeline:
        return self.timeline(RecordFilter(None, None))

    def has_records(self, step: int) -> Flags:
        keys, offsets = self._keys[::step], self._whole.hindsight.offsets
        return offsets[keys + 1] > offsets[keys]

    def prefiltered(self, filters: Collection[RecordFilter]) -> GroupedLog:
        return self

    def planned(self, key: Hashable, make: Callable[[], Cached]) -> Cached:
        return self._whole.cached(key, make)

    def timeline(self, record_filter: RecordFilter) -> RecordTimeline:
        line = self._whole.cached(record_filter, lambda: self._whole.timeline(record_filter))
        self._positions[record_filter], offsets = line.stretches_of(self._keys)
        return line.only(self._positions[record_filter], offsets)

    def argument(self, record_filter: RecordFilter, line: RecordTimeline, node: Node) -> Argument:
        whole = self._whole
        argument = whole.cached(
            (record_filter, node), lambda: whole.argument(record_filter, whole.timeline(record_filter), node)
        )
        assert isinstance(argument, WholeArgument)
        return ArgumentExcerpt(argument, self._positions[record_filter])


class IndexedDatabase(Database):
    """A database that groups each log once, by all its keys. A batch then reads only the records of its own keys."""

    reads_tables_as_given = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._shared = SharedCache()
        # Empty the cache when this database is deleted. Cached values refer back to the cache, and this reference cycle
        # would keep them in memory until the garbage collector runs.
        weakref.finalize(self, self._shared.entries.clear)
        self._preloaded: set[TableSpec] = set()
        self.sources.is_serving = True

    def new_cache(self, rows: int, most_bytes: int) -> Cache:
        return Cache() if rows <= FEW_ITEMS else super().new_cache(rows, most_bytes)

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        if spec not in self._preloaded:
            super().preload(spec, formulas)
            self._preloaded.add(spec)

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        read = super().log
        return self._shared.cached((spec, standpoint, in_hindsight), lambda: read(spec, standpoint, in_hindsight))

    def grouped(self, log: Log, key: Sequence[KeyColumn], cache: Cache) -> tuple[GroupedLog, Places]:
        index, whole = self._shared.cached(log, lambda: self._indexed(log))
        codes = index.find(key)
        if np.count_nonzero(codes < 0):
            # Keys that are not in the log share one extra code, which has no records.
            has_key = np.logical_and.reduce([presence(part.given) for part in key])
            codes = np.where((codes < 0) & has_key, np.int32(index.size), codes)
        if len(codes) == 1 and codes[0] >= 0:
            return Excerpt(whole, codes, cache), ONLY
        wanted = sorted_unique(codes[codes >= 0])
        return Excerpt(whole, wanted, cache), np.where(codes < 0, -1, wanted.searchsorted(codes)).astype(np.int32)

    def _indexed(self, log: Log) -> tuple[KeyIndex, GroupedLog]:
        index = KeyIndex(log.key)
        index.expect_single_keys()
        grouped = GroupedLog(log, index.codes, index.size + 1, self._shared)
        # Do the slow first-time work here, such as loading compiled functions, so that no request has to wait for it.
        index.find([KeyColumn(part.values.head(2), part.words) for part in log.key])
        self.extent(log)
        grouping = grouped.hindsight.grouping
        # The code that adds records to a live model reuses this index, and must be able to find every stored record. So
        # the index is shared only if it holds all the records. A record with no time yet, for example, would be missing
        # from the index.
        if grouping is not None and log.is_usable is None and log.spec.parent is None:
            self.sources.indexed_logs[log.spec] = index, grouping
        return index, grouped
