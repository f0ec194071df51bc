"""Runs a job where its tables are, and makes the checks that concern whole tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from plainfeat.backends.partitions import disk
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import Tally
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.database import Database
from plainfeat.progress import Progress

# Refuses a batch whose rows this stored table doesn't cover.
CoverageCheck = Callable[[Batch, TableSpec], None]
WholeChecks = Callable[[Sequence[Tally]], None]


def whole_checks(job: Job, database: Database, coverage: CoverageCheck | None, progress: Progress) -> WholeChecks:
    return partial(_check, job, database, coverage, progress)


def local_results(
    job: Job, check: WholeChecks, progress: Progress, answers: disk.Spill, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """For rows on this machine: each chunk of them with at least the columns `names`, and its results."""
    if any(is_on_spark(scan.table) for scan in job.scans.logs):
        from plainfeat.backends.partitions import spark

        check(_tallies_on_spark(job, progress))
        answers.add(spark.collected(spark.answers_on_spark(job)), disk.chunk_of)
    elif job.routes:
        disk.answer_on_disk(job, answers, progress, check)
    return disk.finished(job, answers, progress, names)


def spark_results(job: Job, check: WholeChecks, progress: Progress) -> Any:
    """For rows on Spark. The checks are made now, and the rest when Spark is asked for a result."""
    from plainfeat.backends.partitions import spark

    check(_tallies_on_spark(job, progress))
    return spark.results_on_spark(job)


def _tallies_on_spark(job: Job, progress: Progress) -> list[Tally]:
    from plainfeat.backends.partitions.spark import tally_on_spark

    return [tally_on_spark(route.log, scan, progress) for route, scan in zip(job.routes, job.scans.logs, strict=True)]


def _check(
    job: Job, database: Database, coverage: CoverageCheck | None, progress: Progress, tallies: Sequence[Tally]
) -> None:
    routes = list(zip(job.routes, tallies, strict=True))
    for route, tally in routes:
        route.log.warn(database, tally)
    if coverage is not None and (watched := [(route, tally) for route, tally in routes if route.log.is_watched]):
        rows = list(job.scans.rows.map(job.rows.names, job.row_stand_ins, job.rows.row_bytes, progress))
        for route, tally in watched:
            coverage(job.stand_in(route, rows, tally), route.log.spec)
