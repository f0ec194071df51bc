"""A table to which records can be added. The time to add or find a record does not grow with the table."""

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
from plainfeat.engine.columns.values import Holds, as_index, holds, is_empty
from plainfeat.engine.formulas.operands import zone_refusal
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.cells import USES, StoredCells, Use
from plainfeat.engine.prepare.sources import Sources
from plainfeat.engine.times.clock import fits_nanoseconds, needs_nanoseconds, zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Places, sorted_unique
from plainfeat.kernels.grouping import Grouping
from plainfeat.tables.table import Table

# A Polars frame with many chunks is slow to read, so the chunks are merged when there are more than this many.
_MOST_PIECES = 32

KeyValue = tuple[object, ...]
ColumnRead = tuple[str, Use, Column]


class Key(NamedTuple):
    """The key columns that are used to look up records in a table."""

    spec: TableSpec
    names: tuple[str, ...]

    def read(self, table: Table, sources: Sources) -> list[KeyColumn]:
        return Scope(StoredCells(table, self.spec, dict(self.spec.columns)), sources, None).key(self.names)


class _Index:
    """An index from each key to the positions of its records.

    Entries are added but never removed, so a table can share one index with its later, longer copies.
    """

    def __init__(self, key: Key, sources: Sources) -> None:
        if key.names == key.spec.key and key.spec in sources.indexed_logs:
            self._codes, grouping = sources.indexed_logs[key.spec]
        else:
            self._codes = KeyIndex(key.read(sources.as_given(key.spec.name), sources))
            grouping = Grouping(self._codes.codes, self._codes.size)
        self._places, self._offsets = grouping.places, grouping.offsets
        self._new: dict[KeyValue, list[int]] = defaultdict(list)

    def add(self, values: Sequence[KeyColumn], start: int) -> None:
        for place, value in enumerate(hashable(values), start):
            self._new[value].append(place)

    def find(self, values: Sequence[KeyColumn]) -> Places:
        codes = sorted_unique(self._codes.find(values))
        old = [self._places[self._offsets[code] : self._offsets[code + 1]] for code in codes[codes >= 0]]
        new = [place for value in set(hashable(values)) for place in tuple(self._new.get(value, ()))]
        return np.concatenate([*old, np.array(new, np.int32)])


@dataclass(frozen=True)
class GrowingTable:
    """A table's `old` (indexed) records, followed by its `new` (added) ones. It holds only the columns in use."""

    name: str
    sources: Sources
    reads: tuple[ColumnRead, ...]
    indexes: Mapping[Key, _Index]
    old: pl.DataFrame
    new: pl.DataFrame

    @classmethod
    def of(cls, name: str, sources: Sources, specs: Sequence[TableSpec], keys: Iterable[Key]) -> Self:
        """Build a growing table from the table `name`, indexed by `keys`. `specs` declares all the tables.

        Only the columns that have already been read are kept, so compute the features once before this call.
        """
        reads = tuple(sorted(_reads_of(name, sources, specs), key=lambda read: USES.index(read[1])))
        old = pl.DataFrame(_columns(sources.as_given(name), reads))
        indexes = {key: _Index(key, sources) for key in keys if key.spec.name == name}
        return cls(name, sources, reads, indexes, old, old.clear())

    @property
    def height(self) -> int:
        return self.old.height + self.new.height

    def adding(self, records: object) -> Self:
        """Return a new version of the table with `records` appended.

        Call this method only on the latest version, and from one thread at a time.
        """
        table = self.sources.opened_like(self.name, records)
        columns = _columns(table, self.reads)
        for column, values in columns.items():
            words = f'column "{column}" of the new "{self.name}"', f'column "{column}" of "{self.name}"'
            columns[column] = _stackable(self.old.get_column(column), self.new.get_column(column), values, *words)
        for key, index in self.indexes.items():
            index.add(key.read(table, self.sources), self.height)
        new = _stacked(self.new, pl.DataFrame(columns))
        return replace(self, new=new.rechunk() if new.n_chunks() > _MOST_PIECES else new)

    def find(self, key: Key, values: Sequence[KeyColumn]) -> Places:
        """Return the positions of the records with these key values, and possibly of a few unrelated records.

        The unrelated records appear when a failed attempt to add records has left entries in the index.
        """
        places = self.indexes[key].find(values)
        return places[places < self.height]

    def values_at(self, key: Key, places: Places) -> list[KeyColumn]:
        return key.read(self.sources.opened_like(self.name, self.records_at(places)), self.sources)

    def records_at(self, places: Places) -> pl.DataFrame:
        """Return the records at these positions, each once, in the order in which they arrived."""
        places = sorted_unique(places)
        old, new = np.split(places, [places.searchsorted(self.old.height)])
        return _stacked(self.old[as_index(old)], self.new[as_index(new - self.old.height)])

    def everything(self) -> pl.DataFrame:
        return _stacked(self.old, self.new).rechunk()


def hashable(key: Sequence[KeyColumn]) -> list[KeyValue]:
    """Return each row's key as a hashable tuple. Keys that would match in a join give equal tuples.

    Every date or time in a key is replaced by None. Otherwise a date and midnight on that date would give different
    tuples, although they match in a join.
    """

    def listed(values: Values) -> list[object]:
        if holds(values) is Holds.TIMES:
            return [None] * len(values)
        return [values.item()] if len(values) == 1 else as_series(values).to_list()

    return list(zip(*(listed(part.given) for part in key), strict=True))


def _reads_of(name: str, sources: Sources, specs: Sequence[TableSpec]) -> Iterator[ColumnRead]:
    """Yield the name, use and declaration of each column that a formula or a join reads from the table `name`."""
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


def _stackable(old: pl.Series, added: pl.Series, values: pl.Series, words: str, old_words: str) -> pl.Series:
    """Convert `values`, with no loss, to a type that is compatible with the `old` and `added` values."""
    earlier = added if is_empty(old) else old
    if is_empty(values):
        return values.cast(added.dtype, strict=False)
    if is_empty(earlier):
        return values
    if (sort := holds(values)) is not holds(earlier):
        raise PlainfeatError(f"{old_words} holds {holds(earlier)}, but {words} holds {sort}. Give both one type.")
    if bool(zone_of(earlier)) != bool(zone_of(values)):
        raise zone_refusal(*((old_words, words) if zone_of(earlier) else (words, old_words)))
    if not added.dtype.is_temporal():
        return values
    if (converted := values.cast(added.dtype, strict=False)).cast(values.dtype, strict=False).equals(values):
        return converted
    # The new times do not fit the existing type exactly. They must not be rounded down, because a record could then be
    # used before it happened.
    if _fineness(values.dtype) <= _fineness(added.dtype) or (
        needs_nanoseconds(values) and not all(map(fits_nanoseconds, (old, added)))
    ):
        raise PlainfeatError(
            f"{old_words} and {words} can't be held together: one has nanoseconds, and the other has times before "
            "1677 or after 2262. Prepare the model with both in microseconds."
        )
    if isinstance(values.dtype, pl.Datetime):
        return values.cast(pl.Datetime("ns" if needs_nanoseconds(values) else "us", zone_of(earlier)))
    return values


def _stacked(top: pl.DataFrame, bottom: pl.DataFrame) -> pl.DataFrame:
    """Append `bottom` to `top`. Keep the finer time unit of `bottom`, because Polars would choose the coarser."""
    if top.dtypes == bottom.dtypes:
        return top.vstack(bottom)
    finer = [(place, dtype) for place, dtype in enumerate(bottom.dtypes) if dtype.is_temporal()]
    top = top.with_columns(pl.nth(place).cast(dtype, strict=False) for place, dtype in finer)
    return pl.concat([top, bottom], how="vertical_relaxed")


def _fineness(dtype: pl.DataType) -> int:
    return (None, "ms", "us", "ns").index(getattr(dtype, "time_unit", None))
