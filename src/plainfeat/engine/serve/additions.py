"""Records that arrive after the tables were indexed.

They wait beside the index. A batch with a key that has some is computed from a small table of its keys' old and new
records, by the same engine, so late records, corrections and rollups need no rules of their own.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.numpy_columns import Values, as_series
from plainfeat.engine.columns.values import Holds, as_index, holds
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.memory import Memory
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.cells import USES, StoredCells
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import Log, usable_records
from plainfeat.engine.serve.stacking import stackable, stacked
from plainfeat.engine.times.clock import NEVER
from plainfeat.engine.windows.selections import Grouped
from plainfeat.kernels.arrays import Places
from plainfeat.tables.table import Table

# Reading from a frame slows down with the number of pieces that it is in.
_MOST_PIECES = 32

Key = tuple[object, ...]


class Arrival(NamedTuple):
    """The records of one call, and each one's key under each declaration."""

    records: pl.DataFrame
    keys: Mapping[TableSpec, list[Key]]


@dataclass(frozen=True)
class Additions:
    """One table's indexed records and its new ones, in the columns that are read. `specs` are its declarations.

    `places` finds the new records of each key. It only grows, so a later version shares it: each version heeds
    the places within its own `new`.
    """

    specs: tuple[TableSpec, ...]
    old: pl.DataFrame
    new: pl.DataFrame
    latest: pl.Series
    places: dict[tuple[TableSpec, Key], list[int]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def none(cls, database: Database, specs: Sequence[TableSpec]) -> Self:
        old = pl.DataFrame(_columns_read(database, specs, database.table(specs[0].name)))
        return cls(tuple(specs), old, old.clear(), pl.Series())

    def checked(self, database: Database, records: object) -> Arrival:
        """New records, read as the indexed ones were. Any refusal comes here, before anything has changed."""
        name = self.specs[0].name
        table = database.sources.opened_like(name, records)
        columns = _columns_read(database, self.specs, table)
        for column, values in columns.items():
            words = f'column "{column}" of the new "{name}"', f'column "{column}" of "{name}"'
            columns[column] = stackable(self.old.get_column(column), self.new.get_column(column), values, *words)
        keys = {}
        for spec in self.specs:
            cells = StoredCells(table, spec, dict(spec.columns))
            key = Scope(cells, database.sources, None).key(spec.key)
            keys[spec] = _hashable(key)
            if (left_out := usable_records(spec, cells, key)[1]) is not None:
                database.sources.warn_once(f"{name} as added", left_out)
        return Arrival(pl.DataFrame(columns), keys)

    def adding(self, arrival: Arrival) -> Self:
        """Only the latest version may be added to, by one thread at a time."""
        new = stacked(self.new, arrival.records)
        new = new.rechunk() if new.n_chunks() > _MOST_PIECES else new
        for spec, keys in arrival.keys.items():
            for place, key in enumerate(keys, self.new.height):
                self.places[spec, key].append(place)
        times = new.get_column(str(self.specs[0].time)).alias("")
        latest = pl.concat([self.latest.cast(times.dtype), times[self.new.height :]]).drop_nulls().top_k(1)
        return replace(self, new=new, latest=latest)

    def everything(self) -> pl.DataFrame:
        return stacked(self.old, self.new).rechunk()

    def for_rows(self, batch: Batch) -> pl.DataFrame | None:
        """All records of the rows' keys, in the order in which they came, or None if they have no new ones."""
        places: set[int] = set()
        for spec in self.specs:
            for key in set(_hashable(batch.scope.key(spec.on))):
                places.update(place for place in tuple(self.places.get((spec, key), ())) if place < self.new.height)
        if not places:
            return None
        lines = [batch.histories(spec, in_hindsight=True).grouped.hindsight for spec in self.specs]
        records = [line.records_at(np.arange(len(line.times), dtype=np.int32)) for line in lines]
        indexed = np.unique(np.concatenate(records))
        return stacked(self.old[as_index(indexed)], self.new[as_index(np.array(sorted(places), np.int32))])


class Amended(Database):
    """An indexed database as one batch sees it, with the additions that concern its rows."""

    reads_tables_as_given = False

    def __init__(self, indexed: Database, additions: Mapping[str, Additions], batch: Batch) -> None:
        super().__init__({})
        self._indexed, self._additions = indexed, additions
        self._own = {name: frame for name, each in additions.items() if (frame := each.for_rows(batch)) is not None}
        self.sources = indexed.sources.replacing(self._own) if self._own else indexed.sources

    def memory(self, rows: int, most_bytes: int) -> Memory:
        return self._indexed.memory(rows, most_bytes)

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        """Everything is in memory already."""

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        read = super().log if spec.stored.name in self._own else self._indexed.log
        return read(spec, standpoint, in_hindsight)

    def grouped(self, log: Log, key: Sequence[KeyColumn], memory: Memory) -> tuple[Grouped, Places]:
        group = super().grouped if log.spec.stored.name in self._own else self._indexed.grouped
        return group(log, key, memory)

    def whole_log(self, log: Log) -> Log:
        assert log.scope.standpoint is not None
        return self._indexed.log(log.spec, log.scope.standpoint)

    def extent(self, log: Log) -> tuple[int, int]:
        first, last = self._indexed.extent(log)
        if first == NEVER or (added := self._additions.get(log.spec.stored.name)) is None or not len(added.latest):
            return first, last
        return first, max(last, int(log.clock.ticks(added.latest)[0]))


def _columns_read(database: Database, specs: Iterable[TableSpec], table: Table) -> dict[str, pl.Series]:
    """Of `table`, each column that has been read of the indexed one, typed for the same use."""
    asked = [read for spec in specs for read in database.sources.cells(spec).asked_for()]
    asked.sort(key=lambda read: USES.index(read[1]))
    return {name: getattr(table, use)(name, declared).alias("") for name, use, declared in asked}


def _hashable(key: Sequence[KeyColumn]) -> list[Key]:
    """Equal for keys that join. All times are alike here, since Python doesn't hold a date equal to its midnight."""

    def listed(values: Values) -> list[object]:
        if holds(values) is Holds.TIMES:
            return [None] * len(values)
        return [values.item()] if len(values) == 1 else as_series(values).to_list()

    return list(zip(*(listed(part.given) for part in key), strict=True))
