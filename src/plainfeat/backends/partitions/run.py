"""Runs a job where its tables are, and makes the checks that need whole tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from plainfeat.backends.partitions import disk, proxies
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import ScanSummary
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.engine.columns.numpy_columns import as_series
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import localised
from plainfeat.kernels.draws import drawn_below
from plainfeat.progress import Progress
from plainfeat.thresholds import LARGE_SAMPLE, SAMPLE_ROWS

# Refuses a batch whose rows or tables are broken.
InputCheck = Callable[[proxies.Evidence], None]
WholeChecks = Callable[[Sequence[ScanSummary]], None]


def with_checks(job: Job, database: Database, check: InputCheck | None, progress: Progress) -> tuple[Job, WholeChecks]:
    """Return the job, set to collect the samples that `check` needs, and a function that checks its log summaries."""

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
    job: Job, check: WholeChecks, progress: Progress, aggregates: disk.Spill, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """Run a job whose rows are on this machine. Yield each chunk of rows, with the columns `names`, and its results."""
    if any(is_on_spark(log.survey.scan.table) for log in job.logs):
        from plainfeat.backends.partitions.spark import run as spark

        check([spark.read_summary(log, progress) for log in job.logs])
        aggregates.add(spark.collect_aggregates(job), "chunk")
    elif job.logs:
        disk.aggregate(job, aggregates, progress, check)
    else:
        check([])
    return disk.finish(job, aggregates, progress, names)


def spark_results(job: Job, check: WholeChecks, progress: Progress) -> Any:
    """Run a job whose rows are on Spark. The checks are made now, and the rest when Spark is asked for a result."""
    from plainfeat.backends.partitions.spark import run as spark

    check([spark.read_summary(log, progress) for log in job.logs])
    return spark.results(job)


def _sample_rows(job: Job, chunk: Chunk) -> list[pl.DataFrame]:
    """Return a chunk's random rows, its `span_rows`, and for each log one row of each key in a sample of keys."""
    batch, span, by_key = job.batch(chunk), [np.empty(0, np.int64)], []
    for log, hashes in zip(job.logs, job.row_hashes(chunk), strict=True):
        spec, start = log.spec, log.spec.observed_from
        starts = [as_series(batch.moments_of(start, spec))] if isinstance(start, str) else []
        has_key = np.logical_and.reduce([presence(part.values) for part in batch.scope.key(spec.on)])
        span.append(proxies.span_rows(localised(batch.at, spec.zone), starts, pl.Series(has_key)))
        by_key.append(np.flatnonzero(has_key)[proxies.sample_of_keys(hashes[has_key])])
    random = drawn_below(np.arange(chunk.height) + chunk.number, SAMPLE_ROWS / max(job.rows.height, 1))
    return [chunk.take(positions).frame for positions in (random, np.unique(np.concatenate(span)), *by_key)]
