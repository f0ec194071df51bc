"""Runs a job where its tables are, and makes the checks that concern whole tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from plainfeat.backends.partitions import disk
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.evidence import RowProxies
from plainfeat.backends.partitions.job import Job
from plainfeat.backends.partitions.logs import Tally
from plainfeat.backends.partitions.proxies import Evidence
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.engine.prepare.database import Database
from plainfeat.progress import Progress

# Refuses a batch whose rows or tables are broken.
InputCheck = Callable[[Evidence], None]
WholeChecks = Callable[[Sequence[Tally]], None]


def with_checks(job: Job, database: Database, check: InputCheck | None, progress: Progress) -> tuple[Job, WholeChecks]:
    """The job to run, and what to call with the tallies of its logs."""
    rows = None if check is None else RowProxies.of(job, progress)
    job = job if rows is None else rows.watching(job)

    def check_whole(tallies: Sequence[Tally]) -> None:
        for route, tally in zip(job.routes, tallies, strict=True):
            route.log.warn(database, tally)
        if check is not None and rows is not None:
            check(rows.evidence(job, tallies))

    return job, check_whole


def local_results(
    job: Job, check: WholeChecks, progress: Progress, answers: disk.Spill, names: Sequence[str]
) -> Iterator[tuple[Chunk, pl.DataFrame]]:
    """For rows on this machine: each chunk of them with at least the columns `names`, and its results."""
    if any(is_on_spark(scan.table) for scan in job.scans.logs):
        from plainfeat.backends.partitions.spark import run as spark

        check(spark.tallies_on_spark(job, progress))
        answers.add(spark.collected(spark.answers_on_spark(job)), disk.chunk_of)
    elif job.routes:
        disk.answer_on_disk(job, answers, progress, check)
    else:
        check([])
    return disk.finished(job, answers, progress, names)


def spark_results(job: Job, check: WholeChecks, progress: Progress) -> Any:
    """For rows on Spark. The checks are made now, and the rest when Spark is asked for a result."""
    from plainfeat.backends.partitions.spark import run as spark

    check(spark.tallies_on_spark(job, progress))
    return spark.results_on_spark(job)
