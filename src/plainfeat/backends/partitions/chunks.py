"""Chunks (slices of rows) of a large table: reading them with the table's types, and splitting them into buckets.

A row's bucket is chosen by a hash of its key (hash partitioning), so rows that join are in the same bucket.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import is_empty, nulls
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.threads import run_in_parts
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import TableSource
from plainfeat.tables.table import Table

Item = TypeVar("Item")

# Polars stores this many extra bytes for each string, but `estimated_size` does not count them.
_TEXT_VIEW_BYTES = 16
Hashes = NDArray[np.uint64]

# Multiplying a hash by this constant scrambles its bits. The constant is odd, so different hashes stay different.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# The size limit of a `Piece` (rows of one chunk that go to one bucket). Without a limit, one very frequent key could
# make a piece as large as a whole chunk. Spark holds several pieces at once, so it could run out of memory.
_MOST_PIECE_BYTES = 1 << 23


@dataclass(frozen=True)
class Chunk:
    """Some of the rows of a table.

    - `names`: the real column names.
    - `frame`: the data. Its columns are named by position, because Polars treats some names as regular expressions.
    - `first_row`: the index of the chunk's first row in the table. It is None unless the chunk is a contiguous slice of
      a table whose rows have a fixed order.
    - `number`: the chunk's identifier. Later chunks have higher numbers.
    """

    names: tuple[str, ...]
    frame: pl.DataFrame
    first_row: int | None = None
    number: int = 0

    @property
    def height(self) -> int:
        return self.frame.height

    @property
    def row_bytes(self) -> float:
        texts = sum(dtype in (pl.String, pl.Binary) for dtype in self.frame.dtypes)
        return self.frame.estimated_size() / max(self.height, 1) + _TEXT_VIEW_BYTES * texts

    def column(self, name: str) -> pl.Series:
        return self.frame.to_series(self.names.index(name))

    def take(self, positions: np.ndarray) -> Self:
        return type(self)(self.names, take_rows(self.frame, positions))

    def named(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, self.frame.get_columns(), strict=True)))


def group_by_size(items: Iterable[Item], size_of: Callable[[Item], int], size: int) -> Iterator[list[Item]]:
    """Yield consecutive items in groups. A group ends as soon as its total size reaches `size`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size_of(item)) >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def take_rows(frame: pl.DataFrame, positions: np.ndarray) -> pl.DataFrame:
    """Return `frame[positions]`. Doing one column at a time is faster, as the column stays in the CPU cache."""
    order = pl.Series(positions.astype(np.uint32, copy=False))
    columns = run_in_parts(lambda values: values.rechunk().gather(order), frame.get_columns())
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(order))


def cast_to_schema(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Cast one part of a larger result to `schema`.

    The part's types can differ by chance. For example, a float column may have only nulls or integers in this part.
    """
    if frame.schema == schema:
        return frame
    columns = {}
    for given, (name, dtype) in zip(frame.get_columns(), schema.items(), strict=True):
        values = given.alias("")
        columns[name] = nulls(len(values), dtype) if is_empty(values) else values.cast(dtype, strict=False)
        if values.dtype != dtype and not is_empty(values) and not columns[name].cast(values.dtype).equals(values):
            raise PlainfeatError(
                f"A result is {dtype} for some rows and {values.dtype} for others. Give its column one type: "
                "cast it, or declare its kind."
            )
    return pl.DataFrame(columns)


@dataclass(frozen=True)
class ChunkReader:
    """Opens a chunk (a slice of a table) as a `Table` whose columns have the same types as in the whole table."""

    label: str
    names: tuple[str, ...]
    is_untyped: bool
    frozen: Mapping[str, Reading]
    undecided: frozenset[str] = frozenset()

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table.label, tuple(table.names), table.source.is_untyped, dict(table.frozen))

    def open(self, chunk: Chunk, learning: bool = False) -> Table:
        return Table.open(_ChunkSource(self, chunk), self.label, frozen=self.frozen, learning=learning)


class _ChunkSource(TableSource):
    """A `TableSource` that reads its data from one chunk, which may hold only some of the table's columns.

    It still lists all the column names, so that looking up a name gives the same match as in the whole table.
    """

    def __init__(self, reader: ChunkReader, chunk: Chunk) -> None:
        super().__init__(reader.label, list(reader.names))
        self.is_untyped, self.undecided, self._chunk = reader.is_untyped, reader.undecided, chunk

    @property
    def height(self) -> int:
        return self._chunk.height

    def read(self, position: int) -> pl.Series:
        return self._chunk.column(self.names[position])

    def locate(self, index: int) -> str:
        return "one of its rows" if self._chunk.first_row is None else super().locate(self._chunk.first_row + index)


class Piece(NamedTuple):
    """The rows of one chunk (a slice of a table) that belong to one hash bucket.

    If those rows take too much memory, they form several pieces, which are ordered by `start`.
    """

    bucket: int
    kind: str
    chunk: int
    start: int
    frame: pl.DataFrame


def date_columns(*keys: Sequence[KeyColumn]) -> tuple[bool, ...]:
    """Return one flag for each column of a join key: whether any joined table stores that column as dates.

    If one table has dates and another has timestamps, the timestamps must be hashed by their date alone, so that they
    match.
    """
    return tuple(any(column.values.dtype == pl.Date for column in part) for part in zip(*keys, strict=True))


def hash_keys(key: Sequence[KeyColumn], by_day: Sequence[bool]) -> Hashes:
    """Return a hash of each row's key. Equal values get the same hash even if their types differ, as 1 and 1.0 do.

    A key that contains a null gets an arbitrary hash.
    """
    hashes = np.zeros(len(key[0].values), np.uint64)
    for column, is_by_day in zip(key, by_day, strict=True):
        if not is_empty(values := column.values):
            if isinstance(values.dtype, pl.Date | pl.Datetime):
                values = values.dt.date().cast(pl.Int64) if is_by_day else values.dt.epoch("ms")
            elif values.dtype.is_numeric():
                # Two very large integer ids may round to the same float. That is harmless, as it only puts them in the
                # same bucket. Adding 0.0 turns -0.0 into 0.0, so that both get the same hash.
                values = values.cast(pl.Float64) + 0.0
            hashes *= _MIXER
            hashes += values.hash(0).to_numpy()
    return hashes * _MIXER


def is_among(hashes: Hashes, wanted: Hashes) -> NDArray[np.bool_]:
    """Return the same as `np.isin(hashes, wanted)`, using Polars, which is several times faster."""
    return pl.Series(hashes).is_in(pl.Series(wanted).implode()).to_numpy()


def piece_slices(rows: int, size: float) -> Iterator[tuple[int, int]]:
    """Cut a table of `size` bytes into slices of about `_MOST_PIECE_BYTES`. Yield each slice's start and length."""
    length = max(int(rows * _MOST_PIECE_BYTES / max(size, 1)), 1)
    return ((start, length) for start in range(0, rows, length))


def cut_into_pieces(frame: pl.DataFrame, bucket: int, kind: str, chunk: int) -> Iterator[Piece]:
    for start, length in piece_slices(frame.height, frame.estimated_size()):
        yield Piece(bucket, kind, chunk, start, frame.slice(start, length))


def split_by_hash(frame: pl.DataFrame, hashes: Hashes, buckets: range, kind: str, chunk: int) -> Iterator[Piece]:
    """Split a chunk's rows among the buckets. The rows of each bucket keep their order."""
    half, count = np.uint64(32), len(buckets)
    numbers = ((hashes >> half) * np.uint64(count) >> half).astype(np.min_scalar_type(count))
    ordered, sizes = take_rows(frame, np.argsort(numbers, kind="stable")), np.bincount(numbers)
    starts = sizes.cumsum() - sizes
    for n in np.flatnonzero(sizes).tolist():
        yield from cut_into_pieces(ordered.slice(starts.item(n), sizes.item(n)), buckets[n], kind, chunk)
