"""Records that are added after the tables were indexed.

New records are stored outside the index. If a batch of rows to predict has an entity with new records, the old and new
records of all the batch's entities are copied into small tables. The ordinary feature engine runs on those tables. So
no special code is needed for late records, corrections, grouped logs (rollups), or an order item that arrives before
its order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.caching import Cache
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import Log, usable_records
from plainfeat.engine.prepare.sources import Sources
from plainfeat.engine.serve.growing_table import GrowingTable, Key, KeyValue, hashable
from plainfeat.engine.times.clock import NEVER
from plainfeat.engine.windows.selections import GroupedLog
from plainfeat.kernels.arrays import Places

# The tables are indexed again when one table's new records reach both limits: this number, and this share of the number
# of its old records.
_FEWEST_TO_INDEX, _SHARE_TO_INDEX = 20_000, 0.02
_NO_PLACES: Places = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Additions:
    """A snapshot of the records that have been added to a model since its tables were indexed.

    - `logs`: the declarations of the event logs that the features aggregate.
    - `tables`: the records of those logs and of their parent tables, at every level.
    - `latest`: the latest time among the new records of each log.
    - `amended`: for each log, the keys that have new records. Keys are never removed, so all snapshots share this dict.
    """

    sources: Sources
    logs: tuple[TableSpec, ...]
    lookups: frozenset[str]
    tables: Mapping[str, GrowingTable]
    latest: Mapping[str, pl.Series] = field(default_factory=dict)
    amended: dict[TableSpec, set[KeyValue]] = field(default_factory=lambda: defaultdict(set))

    @classmethod
    def none(cls, sources: Sources, specs: Sequence[TableSpec]) -> Self:
        stored = [spec for spec in sources.given(specs) if spec.rollup is None]
        logs = tuple(spec for spec in stored if spec.role != "lookup")
        keys = {key for log in logs for key in (_entity_key(log), *(key for join in _joins(log) for key in join))}
        names = dict.fromkeys(spec.name for log in logs for spec in (log, *log.ancestors()))
        lookups = frozenset(spec.name for spec in stored if spec.role == "lookup")
        return cls(sources, logs, lookups, {name: GrowingTable.of(name, sources, stored, keys) for name in names})

    @property
    def needs_indexing(self) -> bool:
        """Whether the tables must be indexed again.

        Indexing is needed once a table has many new records. In a lookup table, one new record is enough, because that
        record may affect any entity.
        """
        return any(
            table.new.height >= max(_FEWEST_TO_INDEX, _SHARE_TO_INDEX * table.old.height)
            or (name in self.lookups and table.new.height > 0)
            for name, table in self.tables.items()
        )

    def adding(self, records: Mapping[str, object]) -> Self:
        """Return a new snapshot of the additions that also includes `records`.

        Call this method only on the latest snapshot, and from one thread at a time.
        """
        grown = {name: self.tables[name].adding(given) for name, given in records.items()}
        added, latest = replace(self, tables={**self.tables, **grown}), dict(self.latest)
        if added.needs_indexing:
            return added
        new = {name: np.arange(self.tables[name].height, table.height, dtype=np.int32) for name, table in grown.items()}
        for log in self.logs:
            if places := {name: new[name] for name in _lineage(log) if name in new}:
                # Join the new records to their parent table, such as order items to orders. The join rejects a
                # duplicate parent id, and gives each record the entity key and the time of its parent.
                relatives = added._with_parents(log, added._with_children(log, places))
                cells = self.sources.replacing(added._records(relatives)).cells(log)
                key, times = Scope(cells, self.sources, None).key(log.key), cells.read(str(log.time), "time")
                if (left_out := usable_records(log, cells, key)[1]) is not None:
                    self.sources.warn_once(f"{log.name} as added", left_out)
                self.amended[log].update(hashable(key))
                earlier = latest.get(log.name, times.clear()).cast(times.dtype)
                latest[log.name] = pl.concat([earlier, times]).drop_nulls().top_k(1)
        return replace(added, latest=latest)

    def for_rows(self, batch: Batch) -> dict[str, pl.DataFrame]:
        """Return the old and new records of the batch's keys, by table name.

        Only tables with new records for those keys are included, together with the tables joined to them.
        """
        keys = {log: batch.scope.key(log.on) for log in self.logs}
        waiting = [log for log, key in keys.items() if not self.amended[log].isdisjoint(hashable(key))]
        places: dict[str, Places] = {}
        while waiting:
            log = waiting.pop()
            if (values := keys.pop(log, None)) is not None:
                key = _entity_key(log)
                own = self._with_children(log, {key.spec.name: self.tables[key.spec.name].find(key, values)})
                places |= {name: np.append(places.get(name, _NO_PLACES), more) for name, more in own.items()}
                waiting += [other for other in keys if not own.keys().isdisjoint(_lineage(other))]
        return self._records(places)

    def _with_children(self, log: TableSpec, given: Mapping[str, Places]) -> dict[str, Places]:
        places = dict(given)
        for reference, ids in reversed(list(_joins(log))):
            self._follow(places, ids, reference)
        return places

    def _with_parents(self, log: TableSpec, given: Mapping[str, Places]) -> dict[str, Places]:
        places = dict(given)
        for reference, ids in _joins(log):
            self._follow(places, ids, ids)
            self._follow(places, reference, ids)
        return places

    def _follow(self, places: dict[str, Places], start: Key, end: Key) -> None:
        """Follow a join from the table of `start` to the table of `end`, and add the matching records to `places`.

        `places` maps each table's name to row indices. The join starts from the rows that are already in `places`.
        """
        source, target = self.tables[start.spec.name], self.tables[end.spec.name]
        if source.name in places:
            found = target.find(end, source.values_at(start, places[source.name]))
            places[target.name] = np.append(places.get(target.name, _NO_PLACES), found)

    def _records(self, places: Mapping[str, Places]) -> dict[str, pl.DataFrame]:
        return {name: self.tables[name].records_at(own) for name, own in places.items()}


class Amended(Database):
    """An indexed database, plus the newly added records that one batch of predictions needs."""

    reads_tables_as_given = False

    def __init__(self, indexed: Database, additions: Additions, batch: Batch) -> None:
        super().__init__({})
        self._indexed, self._latest, self._own = indexed, additions.latest, additions.for_rows(batch)
        self.sources = indexed.sources.replacing(self._own) if self._own else indexed.sources

    def new_cache(self, rows: int, most_bytes: int) -> Cache:
        return self._indexed.new_cache(rows, most_bytes)

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        """Do nothing, because the tables are already in memory."""

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        read = super().log if spec.stored.name in self._own else self._indexed.log
        return read(spec, standpoint, in_hindsight)

    def grouped(self, log: Log, key: Sequence[KeyColumn], cache: Cache) -> tuple[GroupedLog, Places]:
        group = super().grouped if log.spec.stored.name in self._own else self._indexed.grouped
        return group(log, key, cache)

    def whole_log(self, log: Log) -> Log:
        assert log.scope.standpoint is not None
        return self._indexed.log(log.spec, log.scope.standpoint)

    def extent(self, log: Log) -> tuple[int, int]:
        first, last = self._indexed.extent(log)
        if first == NEVER or (latest := self._latest.get(log.spec.stored.name)) is None or latest.is_empty():
            return first, last
        return first, max(last, int(log.clock.ticks(latest)[0]))


def _joins(log: TableSpec) -> Iterator[tuple[Key, Key]]:
    """Yield the foreign key and the parent's id for each join from `log` up to the table with the entity key."""
    while log.parent and not log.parent.is_lookup:
        yield Key(log, log.parent.columns), Key(log.parent.table, log.parent.ids)
        log = log.parent.table


def _lineage(log: TableSpec) -> list[str]:
    return [log.name, *(ids.spec.name for _, ids in _joins(log))]


def _entity_key(log: TableSpec) -> Key:
    root = [log, *(ids.spec for _, ids in _joins(log))][-1]
    return Key(root, root.key)
