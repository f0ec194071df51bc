"""Chunks of a table's stored columns, and how to type any chunk in the same way as the whole table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import is_empty, nulls
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.threads import run_in_parts
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import TableSource
from plainfeat.tables.table import Table

Item = TypeVar("Item")

# Polars stores this many bytes for each string beside its characters, and its size estimate leaves them out.
_TEXT_VIEW_BYTES = 16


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
