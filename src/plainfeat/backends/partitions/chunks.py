"""Stretches of a table's stored columns, and how to read any of them as the whole table is read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import by_position, is_empty, nulls
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.threads import run_in_parts
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import Source
from plainfeat.tables.table import Table

# A text's place in its column, beside its letters.
_TEXT_VIEW_BYTES = 16


@dataclass(frozen=True)
class Chunk:
    """`frame` calls its columns by position, since Polars takes some names for patterns.

    first_row: where it starts in the table, if it is one stretch of a table that has an order.
    number: rises along the table.
    """

    names: tuple[str, ...]
    frame: pl.DataFrame
    first_row: int | None = None
    number: int = 0

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        columns: Iterable[pl.Series],
        height: int,
        first_row: int | None = None,
        number: int = 0,
    ) -> Self:
        return cls(tuple(names), by_position(columns, height), first_row, number)

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        return cls(chunks[0].names, pl.concat([chunk.frame for chunk in chunks], rechunk=True))

    @property
    def height(self) -> int:
        return self.frame.height

    @property
    def row_bytes(self) -> float:
        texts = sum(dtype in (pl.String, pl.Binary) for dtype in self.frame.dtypes)
        return self.frame.estimated_size() / max(self.height, 1) + _TEXT_VIEW_BYTES * texts

    def column(self, name: str) -> pl.Series:
        return self.frame.to_series(self.names.index(name))

    def only(self, names: Sequence[str]) -> Self:
        return self.of(names, map(self.column, names), self.height, self.first_row, self.number)

    def take(self, places: np.ndarray) -> Self:
        return type(self)(self.names, rows_at(self.frame, places))

    def named(self) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, self.frame.get_columns(), strict=True)))


def rows_at(frame: pl.DataFrame, places: np.ndarray) -> pl.DataFrame:
    """A column at a time, which stays in the cache. A gather from several pieces is far slower than joining them."""
    order = pl.Series(places.astype(np.uint32, copy=False))
    columns = run_in_parts(lambda values: values.rechunk().gather(order), frame.get_columns())
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=len(order))


def conformed(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """In the types of the whole. A part may have only nulls in a column, or only whole numbers."""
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
class Reader:
    """All that a chunk needs to know of its table. `undecided` is as in `Source`."""

    label: str
    names: tuple[str, ...]
    is_untyped: bool
    frozen: Mapping[str, Reading]
    undecided: frozenset[str] = field(default_factory=frozenset)

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table.label, tuple(table.names), table.source.is_untyped, dict(table.frozen))

    def open(self, chunk: Chunk, learning: bool = False) -> Table:
        return Table.open(_ChunkSource(self, chunk), self.label, frozen=self.frozen, learning=learning)


class _ChunkSource(Source):
    """It has all of the table's names, so that each is found as it is in the whole, but not all of their values."""

    def __init__(self, reader: Reader, chunk: Chunk) -> None:
        super().__init__(reader.label, list(reader.names))
        self.is_untyped, self.undecided, self._chunk = reader.is_untyped, reader.undecided, chunk

    @property
    def height(self) -> int:
        return self._chunk.height

    def read(self, position: int) -> pl.Series:
        return self._chunk.column(self.names[position])

    def locate(self, index: int) -> str:
        return "one of its rows" if self._chunk.first_row is None else super().locate(self._chunk.first_row + index)
