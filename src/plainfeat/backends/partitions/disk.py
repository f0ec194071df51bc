"""Runs a job on this machine, with the buckets in temporary files."""

import ctypes
import os
import platform
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock, get_ident
from typing import IO, Literal

import numpy as np
import polars as pl

from plainfeat.backends.partitions.buckets import Hashes, Piece
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import PartitionedLog, ScanSummary
from plainfeat.backends.partitions.scans import LocalScan, map_in_threads
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.progress import Progress

# A flag for each hash prefix of this length says whether any row has it (a Bloom filter). Most records that no row
# needs are then never written. The flags are few enough to stay in the processor's cache.
_FILTER_BITS = 22


class Spill(ExitStack):
    """Stores pieces on disk. The files have no names, so the system removes them however the process ends."""

    def __init__(self) -> None:
        super().__init__()
        # Each thread has its own file, so that none waits for another to write.
        self._files: dict[int, tuple[IO[bytes], Lock]] = {}
        self._index: dict[int, list[tuple[tuple[int, str, int, int], int, int, int]]] = defaultdict(list)

    def add(self, pieces: Iterable[Piece], by: Literal["bucket", "chunk"]) -> None:
        """Write each piece under the number of its bucket or of its chunk."""
        if (thread := get_ident()) not in self._files:
            with _explain_write_errors():
                self._files[thread] = self.enter_context(tempfile.TemporaryFile(buffering=0)), Lock()  # noqa: SIM115
        file, lock = self._files[thread]
        for piece in pieces:
            with lock, _explain_write_errors():
                start = file.seek(0, os.SEEK_END)
                piece.frame.write_ipc_stream(file)
                self._index[getattr(piece, by)].append((piece[:-1], thread, start, file.tell() - start))

    def take(self, number: int) -> Iterator[Piece]:
        """Read back the pieces that were written under this number. They can be taken only once."""
        for header, thread, start, length in self._index.pop(number, []):
            file, lock = self._files[thread]
            with lock:
                file.seek(start)
                data = file.read(length)
            yield Piece(*header, pl.read_ipc_stream(data))


def write_log(log: PartitionedLog, buckets: Spill, progress: Progress, is_needed: Flags | None = None) -> ScanSummary:
    """Do step 1 for a log, and return its summary. `is_needed` has a flag for each hash prefix."""

    def write(chunk: Chunk) -> ScanSummary:
        records = log.records(chunk)
        needed = records if is_needed is None else records.filter(is_needed[_prefixes(records.hashes)])
        buckets.add(log.pieces(needed, chunk.number), "bucket")
        return log.summarise(records)

    return log.combine(log.survey.map(write, progress))


def aggregate(job: Job, aggregates: Spill, progress: Progress, check: Callable[[Sequence[ScanSummary]], None]) -> None:
    """Do steps 1 and 2, and write the result to `aggregates`. `check` is called between the two steps."""
    is_needed = [np.zeros(1 << _FILTER_BITS, np.bool_) for _ in job.logs]

    def write_rows(chunk: Chunk) -> None:
        buckets.add(job.row_pieces(chunk, hashes := job.row_hashes(chunk)), "bucket")
        for flags, own in zip(is_needed, hashes, strict=True):
            flags[_prefixes(own)] = True

    def aggregate_bucket(bucket: int) -> None:
        aggregates.add(job.aggregate(bucket, buckets.take(bucket)), "chunk")

    with Spill() as buckets:
        list(job.rows.scan.map(job.rows.names, write_rows, job.row_bytes, progress))
        check([write_log(log, buckets, progress, flags) for log, flags in zip(job.logs, is_needed, strict=True)])
        list(map_in_threads(aggregate_bucket, range(job.buckets), "Summarising", progress))


def finish(
    job: Job, aggregates: Spill, progress: Progress, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Do step 3. Yield each chunk of rows, with at least the columns `names`, and its results."""

    def finish_chunk(chunk: Chunk) -> tuple[Chunk, pl.DataFrame]:
        return chunk, job.finish(chunk, aggregates.take(chunk.number))

    if platform.libc_ver()[0] == "glibc":
        # glibc holds on to what NumPy has freed. Polars, which will hold the results, has its own allocator.
        ctypes.CDLL(None).malloc_trim(0)
    # The results may nearly fill the memory, so this step works on fewer chunks at once.
    scan, wanted = LocalScan(job.rows.scan.table, threads=2), list(dict.fromkeys([*names, *job.rows.names]))
    return scan.map(wanted, finish_chunk, job.row_bytes, lambda _, *steps: progress("Finishing", *steps))


@contextmanager
def _explain_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlainfeatError(
            f"Can't write temporary files in {tempfile.gettempdir()}: {error.strerror or error}. They take "
            "about as much room as the data does in memory. Set TMPDIR to a folder with more."
        ) from None


def _prefixes(hashes: Hashes) -> Hashes:
    return hashes >> np.uint64(64 - _FILTER_BITS)
