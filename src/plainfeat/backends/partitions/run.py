"""Runs a partitioned computation of features and its data checks, on Spark or locally with temporary files."""

import ctypes
import os
import platform
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock, get_ident
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from plainfeat.backends.partitions import proxies
from plainfeat.backends.partitions.chunks import Chunk, Hashes, Piece
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import PartitionedLog, ScanSummary
from plainfeat.backends.partitions.scans import LocalScan, is_on_spark, map_in_threads
from plainfeat.engine.columns.numpy_columns import as_series
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import localised
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags
from plainfeat.kernels.draws import drawn_below
from plainfeat.progress import Progress
from plainfeat.thresholds import LARGE_SAMPLE, SAMPLE_ROWS

# A function that raises an error if the input rows or tables fail the data quality checks.
InputCheck = Callable[[proxies.Evidence], None]
WholeChecks = Callable[[Sequence[ScanSummary]], None]
# The Bloom filter of the prediction rows' keys has 2 ** _FILTER_BITS flags, few enough to stay in the CPU cache. If a
# log record's key is not in the filter, no row needs the record, so it is not written to disk.
_FILTER_BITS = 22


class Spill(ExitStack):
    """Temporary disk storage for pieces (small data frames) of a table that is too large for memory.

    The files have no names, so the operating system deletes them even if the process crashes.
    """

    def __init__(self) -> None:
        super().__init__()
        # Each thread has its own file, so that none waits for another to write.
        self._files: dict[int, tuple[IO[bytes], Lock]] = {}
        self._index: dict[int, list[tuple[tuple[int, str, int, int], int, int, int]]] = defaultdict(list)

    def add(self, pieces: Iterable[Piece], by: Literal["bucket", "chunk"]) -> None:
        """Write the pieces to disk. `by` says whether to index them by bucket number or by chunk number."""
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
        """Read back the pieces of the bucket or chunk `number`. A second call with that number yields nothing."""
        for header, thread, start, length in self._index.pop(number, []):
            file, lock = self._files[thread]
            with lock:
                file.seek(start)
                data = file.read(length)
            yield Piece(*header, pl.read_ipc_stream(data))


def with_checks(job: Job, database: Database, check: InputCheck | None, progress: Progress) -> tuple[Job, WholeChecks]:
    """Prepare `check` to run on samples, because the job's tables are too large for memory.

    Return a pair: a copy of `job` that also collects the samples, and a callback. Call the callback with the scan
    summaries once the event logs have been scanned. The callback warns about dropped records and runs `check`.
    """

    def warn(summaries: Sequence[ScanSummary]) -> None:
        for log, summary in zip(job.logs, summaries, strict=True):
            log.warn_of_left_out(database, summary)

    if check is None:
        return job, warn
    parts = list(job.rows.map(partial(_sample_rows, job), progress))
    random_rows, span_rows, *key_rows = (job.rows.concat([p[n] for p in parts]) for n in range(len(job.logs) + 2))
    tasks = []
    for n, task in enumerate(job.tasks):
        kept = proxies.sample_of_keys(hashes := job.row_hashes(key_rows[n])[n])
        key_rows[n] = key_rows[n].take(kept)
        choosers = [
            partial(proxies.span_records, task.log.zone),
            partial(proxies.random_records, LARGE_SAMPLE / max(task.log.survey.height, 1)),
            partial(proxies.records_of_keys, hashes[kept]),
        ]
        tasks.append(replace(task, log=replace(task.log, choosers=choosers)))

    def warn_and_check(summaries: Sequence[ScanSummary]) -> None:
        warn(summaries)
        logs = {}
        for log, summary, own_rows in zip(job.logs, summaries, key_rows, strict=True):
            pairs = zip((span_rows, span_rows, own_rows), summary.samples, strict=True)
            logs[log.spec] = proxies.LogEvidence(*(job.batch(rows, log.database(records)) for rows, records in pairs))
        check(proxies.Evidence(job.batch(random_rows), logs))

    return replace(job, tasks=tuple(tasks)), warn_and_check


def local_results(
    job: Job, check: WholeChecks, progress: Progress, aggregates: Spill, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Run a job whose prediction rows are on this machine. Yield each chunk of those rows with its results.

    Each chunk has at least the columns in `names`.
    """
    if any(is_on_spark(log.survey.scan.table) for log in job.logs):
        from plainfeat.backends.partitions.spark import run as spark

        check([spark.read_summary(log, progress) for log in job.logs])
        aggregates.add(spark.collect_aggregates(job), "chunk")
    elif job.logs:
        _aggregate(job, aggregates, progress, check)
    else:
        check([])
    return _finish(job, aggregates, progress, names)


def spark_results(job: Job, check: WholeChecks, progress: Progress) -> Any:
    """Run the data checks immediately, and return a lazy Spark DataFrame of the job's results."""
    from plainfeat.backends.partitions.spark import run as spark

    check([spark.read_summary(log, progress) for log in job.logs])
    return spark.results(job)


def _sample_rows(job: Job, chunk: Chunk) -> list[pl.DataFrame]:
    """Return the samples that the data quality checks need from one chunk of prediction rows.

    The list holds, in this order:
    - a random sample of the rows;
    - the rows with the earliest and latest times of each day;
    - for each event log, one row for each key in a sample of the keys that join to that log.
    """
    batch, span, by_key = job.batch(chunk), [np.empty(0, np.int64)], []
    for log, hashes in zip(job.logs, job.row_hashes(chunk), strict=True):
        spec, start = log.spec, log.spec.observed_from
        starts = [as_series(batch.moments_of(start, spec))] if isinstance(start, str) else []
        has_key = np.logical_and.reduce([presence(part.values) for part in batch.scope.key(spec.on)])
        span.append(proxies.span_rows(localised(batch.at, spec.zone), starts, pl.Series(has_key)))
        by_key.append(np.flatnonzero(has_key)[proxies.sample_of_keys(hashes[has_key])])
    random = drawn_below(np.arange(chunk.height) + chunk.number, SAMPLE_ROWS / max(job.rows.height, 1))
    return [chunk.take(positions).frame for positions in (random, np.unique(np.concatenate(span)), *by_key)]


def write_log(log: PartitionedLog, buckets: Spill, progress: Progress, is_needed: Flags | None = None) -> ScanSummary:
    """Split an event log into hash buckets, write them to `buckets`, and return a summary of the log.

    `is_needed`, if given, is an array of flags, indexed by the first bits of a key's hash. A record is written only if
    the flag for its key is true.
    """

    def write(chunk: Chunk) -> ScanSummary:
        records = log.records(chunk)
        needed = records if is_needed is None else records.filter(is_needed[_prefixes(records.hashes)])
        buckets.add(log.pieces(needed, chunk.number), "bucket")
        return log.summarise(records)

    return log.combine(log.survey.map(write, progress))


def _aggregate(job: Job, aggregates: Spill, progress: Progress, check: WholeChecks) -> None:
    """Compute the aggregates for all prediction rows, bucket by bucket, and write them to `aggregates`."""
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


def _finish(
    job: Job, aggregates: Spill, progress: Progress, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Yield each chunk of prediction rows with its final results. A chunk has at least the columns in `names`."""

    def finish_chunk(chunk: Chunk) -> tuple[Chunk, pl.DataFrame]:
        return chunk, job.finish(chunk, aggregates.take(chunk.number))

    if platform.libc_ver()[0] == "glibc":
        # Return freed memory to the operating system. glibc keeps the memory that NumPy frees, and Polars has a
        # separate allocator, so Polars could not reuse that memory.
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
