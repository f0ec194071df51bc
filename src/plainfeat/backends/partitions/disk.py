"""Runs a job on this machine, with the buckets in temporary files."""

import ctypes
import os
import platform
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from threading import Lock, get_ident
from typing import IO

import numpy as np
import polars as pl

from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.hashing import Hashes
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import RoutedLog, Tally
from plainfeat.backends.partitions.pieces import Piece
from plainfeat.backends.partitions.scans import LocalScan, Scan, overlapped
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.progress import Progress

# Up to so many rows, a table of their keys' hashes tells most records that no row asks for, and stays in the cache.
_FEW_ROWS, _HASH_BITS = 1 << 20, 22


class Spill(ExitStack):
    """Pieces under numbers. Its files have no names, so the system removes them however the process ends."""

    def __init__(self) -> None:
        super().__init__()
        # A file for each thread, so that none waits for another's writing.
        self._files: dict[int, tuple[IO[bytes], Lock]] = {}
        self._index: dict[int, list[tuple[tuple[int, str, int, int], int, int, int]]] = defaultdict(list)

    def add(self, pieces: Iterable[Piece], number: Callable[[Piece], int]) -> None:
        if (thread := get_ident()) not in self._files:
            with _explained():
                self._files[thread] = self.enter_context(tempfile.TemporaryFile(buffering=0)), Lock()  # noqa: SIM115
        file, lock = self._files[thread]
        for piece in pieces:
            with lock, _explained():
                start = file.seek(0, os.SEEK_END)
                piece.frame.write_ipc_stream(file)
                self._index[number(piece)].append((piece[:-1], thread, start, file.tell() - start))

    def take(self, number: int) -> Iterator[Piece]:
        for address, thread, start, length in self._index.pop(number, []):
            file, lock = self._files[thread]
            with lock:
                file.seek(start)
                data = file.read(length)
            yield Piece(*address, pl.read_ipc_stream(data))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlainfeatError(
            f"Can't write temporary files in {tempfile.gettempdir()}: {error.strerror or error}. They take "
            "about as much room as the data does in memory. Set TMPDIR to a folder with more."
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

    with Spill() as buckets:
        list(rows.map(job.rows.names, partial(deal_rows, buckets), job.row_bytes, progress))
        logs = zip(job.routes, job.scans.logs, asked, strict=True)
        check([deal_log(route.log, scan, buckets, progress, flags) for route, scan, flags in logs])

        def answer(bucket: int) -> None:
            answers.add(job.answer(bucket, buckets.take(bucket)), chunk_of)

        list(overlapped(answer, range(job.buckets), "Summarising", progress))


def finished(
    job: Job, answers: Spill, progress: Progress, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Step 3: each chunk of rows with at least these columns, and its results."""

    def finish(chunk: Chunk) -> tuple[Chunk, pl.DataFrame]:
        return chunk, job.finish(chunk, answers.take(chunk.number))

    _give_back_freed_memory()
    wanted = list(dict.fromkeys([*names, *job.rows.names]))
    # The results may nearly fill the memory, so fewer chunks are under way in this step.
    return LocalScan(job.scans.rows.table, width=2).map(
        wanted, finish, job.row_bytes, lambda _, *steps: progress("Finishing", *steps)
    )


def _give_back_freed_memory() -> None:
    """glibc keeps what NumPy has freed, and Polars, which will hold the results, has an allocator of its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _short(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - _HASH_BITS)
