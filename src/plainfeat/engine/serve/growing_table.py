"""A table that takes new records, and finds the records of a key, at a cost that doesn't depend on its size."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import NO_TIME, TableSpec
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.columns.numpy_columns import Values, as_series
from plainfeat.engine.columns.values import Holds, as_index, holds
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.cells import USES, StoredCells, Use
from plainfeat.engine.prepare.sources import Sources
from plainfeat.engine.serve.stacking import stackable, stacked
from plainfeat.kernels.arrays import Places
from plainfeat.kernels.grouping import Grouping
from plainfeat.tables.table import Table

# Reading from a frame slows down with the number of pieces that it is in.
_MOST_PIECES = 32

KeyValue = tuple[object, ...]
ColumnRead = tuple[str, Use, Column]


class Key(NamedTuple):
    """The columns by which records of a declared table are found."""

    spec: TableSpec
    names: tuple[str, ...]

    def read(self, table: Table, sources: Sources) -> list[KeyColumn]:
        return Scope(StoredCells(table, self.spec, dict(self.spec.columns)), sources, None).key(self.names)


class _Index:
    """The places of each key's records. It only grows, so every version of a table shares it."""

    def __init__(self, old: Sequence[KeyColumn]) -> None:
        self._codes = KeyIndex(old)
        grouping = Grouping(self._codes.codes, self._codes.size)
        self._places, self._offsets = grouping.places, grouping.offsets
        self._new: dict[KeyValue, list[int]] = defaultdict(list)

    def add(self, values: Sequence[KeyColumn], start: int) -> None:
        for place, value in enumerate(hashable(values), start):
            self._new[value].append(place)

    def find(self, values: Sequence[KeyColumn]) -> Places:
        codes = np.unique(self._codes.find(values))
        old = [self._places[self._offsets[code] : self._offsets[code + 1]] for code in codes[codes >= 0]]
        new = [place for value in set(hashable(values)) for place in tuple(self._new.get(value, ()))]
        return np.concatenate([*old, np.array(new, np.int32)])


@dataclass(frozen=True)
class GrowingTable:
    """The records that were indexed and those that came later, in the columns that are read. Places count both."""

    name: str
    sources: Sources
    reads: tuple[ColumnRead, ...]
    indexes: Mapping[Key, _Index]
    old: pl.DataFrame
    new: pl.DataFrame

    @classmethod
    def of(cls, name: str, sources: Sources, specs: Sequence[TableSpec], keys: Iterable[Key]) -> Self:
        """`specs` are the declarations of all tables, whose features have been computed once."""
        reads = tuple(sorted(_reads_of(name, sources, specs), key=lambda read: USES.index(read[1])))
        table = sources.as_given(name)
        old = pl.DataFrame(_columns(table, reads))
        indexes = {key: _Index(key.read(table, sources)) for key in keys if key.spec.name == name}
        return cls(name, sources, reads, indexes, old, old.clear())

    @property
    def height(self) -> int:
        return self.old.height + self.new.height

    def adding(self, records: object) -> Self:
        """Only the latest version may be added to, by one thread at a time."""
        table = self.sources.opened_like(self.name, records)
        columns = _columns(table, self.reads)
        for column, values in columns.items():
            words = f'column "{column}" of the new "{self.name}"', f'column "{column}" of "{self.name}"'
            columns[column] = stackable(self.old.get_column(column), self.new.get_column(column), values, *words)
        for key, index in self.indexes.items():
            index.add(key.read(table, self.sources), self.height)
        new = stacked(self.new, pl.DataFrame(columns))
        return replace(self, new=new.rechunk() if new.n_chunks() > _MOST_PIECES else new)

    def find(self, key: Key, values: Sequence[KeyColumn]) -> Places:
        """The places of the records with these values. After an `add` that was refused, there may be a few others."""
        places = self.indexes[key].find(values)
        return places[places < self.height]

    def values_at(self, key: Key, places: Places) -> list[KeyColumn]:
        return key.read(self.sources.opened_like(self.name, self.records_at(places)), self.sources)

    def records_at(self, places: Places) -> pl.DataFrame:
        """Each once, in the order in which they came."""
        places = np.unique(places)
        old, new = np.split(places, [places.searchsorted(self.old.height)])
        return stacked(self.old[as_index(old)], self.new[as_index(new - self.old.height)])

    def everything(self) -> pl.DataFrame:
        return stacked(self.old, self.new).rechunk()


def hashable(key: Sequence[KeyColumn]) -> list[KeyValue]:
    """Equal for keys that join. All times are alike here, since Python doesn't hold a date equal to its midnight."""

    def listed(values: Values) -> list[object]:
        if holds(values) is Holds.TIMES:
            return [None] * len(values)
        return [values.item()] if len(values) == 1 else as_series(values).to_list()

    return list(zip(*(listed(part.given) for part in key), strict=True))


def _reads_of(name: str, sources: Sources, specs: Sequence[TableSpec]) -> Iterator[ColumnRead]:
    """What formulas, and the joins of children to parents, have read of a table's stored columns."""
    for spec in specs:
        reads = [(spec, read) for read in sources.cells(spec).asked_for() if read[0] not in spec.inherited]
        if parent := spec.parent:
            reads += [(spec, (column, "key", spec.read_as(column))) for column in parent.columns]
            reads += [(parent.table, (column, "key", parent.table.read_as(column))) for column in parent.ids]
            reads += [
                (parent.table, (column, "key" if column in parent.table.key else "time", spec.read_as(own)))
                for own, column in spec.inherited.items()
                if column not in parent.table.inherited
            ]
        yield from (read for owner, read in reads if owner.name == name and read[0] != NO_TIME)


def _columns(table: Table, reads: Iterable[ColumnRead]) -> dict[str, pl.Series]:
    return {name: getattr(table, use)(name, declared).alias("") for name, use, declared in reads}
