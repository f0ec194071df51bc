"""What travels between the steps: the part of one chunk that belongs to one bucket."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from plainfeat.backends.partitions.chunks import rows_at
from plainfeat.backends.partitions.hashing import Hashes, bucket_places

# Spark holds several in a batch, and one busy key can have a whole chunk to itself.
MOST_PIECE_BYTES = 1 << 23


class Piece(NamedTuple):
    """chunk: the number of the chunk that it is from. start: its place among that chunk's other pieces."""

    bucket: int
    kind: str
    chunk: int
    start: int
    frame: pl.DataFrame


def pieces_of(frame: pl.DataFrame, bucket: int, kind: str, chunk: int) -> Iterator[Piece]:
    step = max(frame.height * MOST_PIECE_BYTES // max(int(frame.estimated_size()), 1), 1)
    for start in range(0, frame.height, step):
        yield Piece(bucket, kind, chunk, start, frame.slice(start, step))


def dealt(frame: pl.DataFrame, hashes: Hashes, buckets: range, kind: str, chunk: int) -> Iterator[Piece]:
    """Each row goes to the bucket of its hash, and they stay in order."""
    order, stretches = bucket_places(hashes, len(buckets))
    ordered = rows_at(frame, order)
    for bucket, start, length in stretches:
        yield from pieces_of(ordered.slice(start, length), buckets[bucket], kind, chunk)
