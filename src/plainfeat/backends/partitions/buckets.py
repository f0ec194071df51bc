"""Hash partitioning: sends each record and row to a bucket, so that any two keys that join get the same bucket."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.backends.partitions.chunks import take_rows
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import is_empty

Hashes = NDArray[np.uint64]

# An odd number with well mixed bits, so that multiplying by it mixes a hash and loses nothing.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Pieces are limited in size, since Spark holds several in one batch, and a busy key can fill a whole chunk.
_MOST_PIECE_BYTES = 1 << 23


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
