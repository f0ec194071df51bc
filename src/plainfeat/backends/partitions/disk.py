"""Runs a job on this machine, with the buckets in temporary files."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from threading import Lock
from typing import IO

import numpy as np
import polars as pl

from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.hashing import Hashes
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import RoutedLog, Tally
from plainfeat.backends.partitions.pieces import Piece
from plainfeat.backends.partitions.scans import Progress, Scan, two_at_a_time
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags

# Up to so many rows, a table of their keys' hashes tells most records that no row asks for, and stays in the cache.
_FEW_ROWS, _HASH_BITS = 1 << 20, 22


class Spill:
    """Pieces under numbers, for any thread."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock, self._end = file, Lock(), 0
        self._index: dict[int, list[tuple[Piece, int, int]]] = defaultdict(list)

    def add(self, pieces: Iterable[Piece], number: Callable[[Piece], int]) -> None:
        for piece in pieces:
            with self._lock, _explained():
                self._file.seek(self._end)
                self._file.write(piece.data)
                self._file.flush()
                self._index[number(piece)].append((piece._replace(data=b""), self._end, len(piece.data)))
                self._end += len(piece.data)

    def take(self, number: int) -> Iterator[Piece]:
        for piece, start, length in self._index.pop(number, []):
            with self._lock:
                self._file.seek(start)
                data = self._file.read(length)
            yield piece._replace(data=data)


@contextmanager
def spill() -> Iterator[Spill]:
    """Its file has no name, so the system removes it however the process ends."""
    with _explained():
        file = tempfile.TemporaryFile(prefix="plainfeat-")  # noqa: SIM115 (closed below)
    try:
        yield Spill(file)
    finally:
        with _explained():
            file.close()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlainfeatError(
            f"Can't write temporary files in {tempfile.gettempdir()}: {error.strerror}. They take about as much room "
            "as the data does in memory. Set TMPDIR to a folder with more."
        ) from None


def bucket_of(piece: Piece) -> int:
    return piece.bucket


def chunk_of(piece: Piece) -> int:
    return piece.chunk


def deal_log(
    log: RoutedLog, scan: Scan, buckets: Spill, progress: Progress, is_asked_for: Flags | None = None
) -> Tally:
    def deal(chunk: Chunk) -> Tally:
        records = log.records(chunk)
        asked = records if is_asked_for is None else records.only(is_asked_for[_short(records.hashes)])
        buckets.add(log.pieces(asked, chunk.number), bucket_of)
        return log.tally(records)

    return reduce(log.merged, scan.map(log.survey.names, deal, log.survey.row_bytes, progress), Tally())


def answer_on_disk(job: Job, answers: Spill, progress: Progress, check: Callable[[Sequence[Tally]], None]) -> None:
    """Steps 1 and 2. `check` comes between them."""
    rows = job.scans.rows
    asked = [np.zeros(1 << _HASH_BITS, np.bool_) if job.rows.height <= _FEW_ROWS else None for _ in job.routes]

    def deal_rows(buckets: Spill, chunk: Chunk) -> None:
        hashes = job.row_hashes(chunk)
        buckets.add(job.row_pieces(chunk, hashes), bucket_of)
        for flags, own in zip(asked, hashes, strict=True):
            if flags is not None:
                flags[_short(own)] = True

    with spill() as buckets:
        list(rows.map(job.rows.names, partial(deal_rows, buckets), job.row_bytes, progress))
        logs = zip(job.routes, job.scans.logs, asked, strict=True)
        check([deal_log(route.log, scan, buckets, progress, flags) for route, scan, flags in logs])

        def answer(bucket: int) -> None:
            answers.add(job.answer(bucket, buckets.take(bucket)), chunk_of)

        list(two_at_a_time(answer, range(job.buckets), "Summarising", progress))


def finished(
    job: Job, answers: Spill, progress: Progress, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Step 3: each chunk of rows with at least these columns, and its results."""

    def finish(chunk: Chunk) -> tuple[Chunk, pl.DataFrame]:
        return chunk, job.finish(chunk, list(answers.take(chunk.number)))

    wanted = list(dict.fromkeys([*names, *job.rows.names]))
    return job.scans.rows.map(wanted, finish, job.row_bytes, lambda _, *steps: progress("Finishing", *steps))


def _short(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - _HASH_BITS)
