"""Chunks of a table's stored columns: how each is typed like the whole table, and split into buckets by its keys.

The buckets are chosen by a hash (hash partitioning), so any two keys that join get the same bucket.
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

# Polars stores this many bytes for each string beside its characters, and its size estimate leaves them out.
_TEXT_VIEW_BYTES = 16
Hashes = NDArray[np.uint64]

# An odd number with well mixed bits, so that multiplying by it mixes a hash and loses nothing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Pieces are limited in size, since Spark holds several in one batch, and a busy key can fill a whole chunk.
_MOST_PIECE_BYTES = 1 << 23


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table. `frame` names its columns by position, since Polars reads some names as patterns.

    first_row: the position of its first row, if it is one slice of a table that has a row order.
    number: identifies the chunk, and increases along the table.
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
    """Yield consecutive items in groups, each of which ends as soon as its total size reaches `size`."""
    group, total = [], 0
    for item in items:
        group.append(item)
        if (total := total + size_of(item)) >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def take_rows(frame: pl.DataFrame, positions: np.ndarray) -> pl.DataFrame:
    """Return `frame[positions]`, but faster. Each column is made contiguous and gathered alone, so it stays cached."""
    order = pl.Series(positions.astype(np.uint32, copy=False))
    columns = run_in_parts(lambda values: values.rechunk().gather(order), frame.get_columns())
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(order))


def cast_to_schema(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Cast a part of the results to the types of the whole. A part's column may have only nulls, or only integers."""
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
    """Opens a chunk as a table, with the types of the whole table. Its fields are as in `TableSource` and `Table`."""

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
    """Lists all of the table's column names, so that a name is matched as in the whole table, but holds only some."""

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
    """The part of one chunk that belongs to one bucket. `start` orders the pieces of the same chunk and bucket."""

    bucket: int
    kind: str
    chunk: int
    start: int
    frame: pl.DataFrame


def date_columns(*keys: Sequence[KeyColumn]) -> tuple[bool, ...]:
    """Return, for each column of a key, whether any table stores it as dates. Timestamps are then hashed by day."""
    return tuple(any(column.values.dtype == pl.Date for column in part) for part in zip(*keys, strict=True))


def hash_keys(key: Sequence[KeyColumn], by_day: Sequence[bool]) -> Hashes:
    """Hash each row's key, so that equal values of different types agree. A key with a null gets an arbitrary hash."""
    hashes = np.zeros(len(key[0].values), np.uint64)
    for column, is_by_day in zip(key, by_day, strict=True):
        if not is_empty(values := column.values):
            if isinstance(values.dtype, pl.Date | pl.Datetime):
                values = values.dt.date().cast(pl.Int64) if is_by_day else values.dt.epoch("ms")
            elif values.dtype.is_numeric():
                # Long ids that round to one float only share a bucket, which is harmless. Adding 0 makes -0.0 be 0.0.
                values = values.cast(pl.Float64) + 0.0
            hashes *= _MIXER
            hashes += values.hash(0).to_numpy()
    return hashes * _MIXER


def is_among(hashes: Hashes, wanted: Hashes) -> NDArray[np.bool_]:
    """Return `np.isin(hashes, wanted)`, by way of Polars, which is several times faster."""
    return pl.Series(hashes).is_in(pl.Series(wanted).implode()).to_numpy()


def piece_slices(rows: int, size: float) -> Iterator[tuple[int, int]]:
    """Yield the start and length of each piece of a table that has these `rows` and takes `size` bytes."""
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
