"""Runs a function on any number of rows: in memory, by partitions on disk, or on Spark."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainfeat.api.progress import progress_bar
from plainfeat.backends.partitions.proxies import Evidence
from plainfeat.backends.partitions.reads import open_tables
from plainfeat.backends.partitions.scans import is_in_memory, is_on_spark, needs_partitions
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress, silently
from plainfeat.tables.formats.writing import check_table_path, refuse_overwriting, write_in_parts
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.feature_set import FeatureSet
    from plainfeat.backends.partitions.chunks import Chunk
    from plainfeat.backends.partitions.job import Job
    from plainfeat.backends.partitions.run import InputCheck, WholeChecks

Output = str | PathLike[str] | None
Work = Callable[[Batch], pl.DataFrame]


@dataclass
class Results(ABC):
    """A lazy computation on a batch of rows. Subclasses run it in memory, by partitions on disk, or on Spark.

    `work` takes a batch, or a part of one, and returns a frame with one row for each input row. `check` raises an error
    if the input data looks broken.
    """

    features: "FeatureSet"
    batch: Batch
    work: Work
    check: "InputCheck | None" = None

    @staticmethod
    def of(features: "FeatureSet", batch: Batch, work: Work, check: "InputCheck | None" = None) -> "Results":
        """Return the `Results` subclass that suits the size of the tables and where they are stored."""
        if not is_partitioned(features, batch):
            return _InMemory(features, batch, work, check)
        return (_OnSpark if has_spark_rows(batch) else _ByPartitions)(features, batch, work, check)

    @abstractmethod
    def frame(self) -> pl.DataFrame:
        """Return all the results, in the order of the rows."""

    @abstractmethod
    def _parts_to_write(self, stack: ExitStack, beside_rows: bool) -> Iterable[pl.DataFrame]:
        """Return the results as several frames, in row order.

        The caller must keep `stack` open until it has written the frames.
        """

    def delivered(self, output: Output = None) -> Any:
        """Return the results in the input's DataFrame library, or write the input and results to `output`."""
        if output is None:
            return self.batch.rows.give_back(self.frame())
        tables = [self.batch.rows, *open_tables(self.batch.database, self.features.plan.nodes)]
        refuse_overwriting(output, [table.source.path for table in tables])
        self.write(output)
        return None

    def write(self, path: str | PathLike[str], *, beside_rows: bool = True) -> None:
        """Write the results to a file. A result column replaces an input column that has the same name."""
        check_table_path(path)
        with ExitStack() as stack:
            write_in_parts(self._parts_to_write(stack, beside_rows), path)


class _InMemory(Results):
    def frame(self) -> pl.DataFrame:
        # `work` runs first, because its errors are more specific, and because `check` can reuse the indexes it builds.
        results = self.work(self.batch)
        if self.check is not None:
            self.check(Evidence(self.batch))
        return results

    def _parts_to_write(self, stack: ExitStack, beside_rows: bool) -> Iterable[pl.DataFrame]:
        results = self.frame()
        return [_beside(self.batch.rows.as_given(), results) if beside_rows else results]


class _ByPartitions(Results):
    def frame(self) -> pl.DataFrame:
        with ExitStack() as stack:
            # Copying the parts into one block would double the memory.
            return pl.concat([results for _, results in self._parts(stack, ())], rechunk=False)

    def _parts_to_write(self, stack: ExitStack, beside_rows: bool) -> Iterable[pl.DataFrame]:
        rows = self.batch.rows
        # A CSV column's type is inferred from all its cells. So all rows are parsed at once, to give every part the
        # same types.
        whole = rows.as_given() if beside_rows and is_in_memory(rows) else None

        def with_rows(chunk: "Chunk", results: pl.DataFrame) -> pl.DataFrame:
            own = chunk.named() if whole is None else whole.slice(chunk.number, chunk.height)
            return _beside(own, results) if beside_rows else results

        return (with_rows(*part) for part in self._parts(stack, rows.names if beside_rows and whole is None else ()))

    def _parts(self, stack: ExitStack, names: Sequence[str]) -> Iterator[tuple["Chunk", pl.DataFrame]]:
        from plainfeat.backends.partitions.run import Spill, local_results

        progress = stack.enter_context(progress_bar("Reading"))
        return local_results(*self._job(progress), progress, stack.enter_context(Spill()), names)

    def _job(self, progress: Progress) -> tuple["Job", "WholeChecks"]:
        from plainfeat.backends.partitions.job import Job
        from plainfeat.backends.partitions.run import with_checks

        job = Job.of(self.batch, self.features.columns, self.features.plan.nodes, self.work, progress)
        return with_checks(job, self.batch.database, self.check, progress)


class _OnSpark(_ByPartitions):
    def delivered(self, output: Output = None) -> Any:
        from plainfeat.backends.partitions.run import spark_results

        if output is not None:
            raise PlainfeatError("Spark writes its own files. Leave out output, and use .write on the result.")
        return spark_results(*self._job(silently), silently)


def is_partitioned(features: "FeatureSet", batch: Batch) -> bool:
    return _is_plain(batch) and needs_partitions(batch.database, batch.rows, features.plan.nodes, batch.time)


def has_spark_rows(batch: Batch) -> bool:
    return _is_plain(batch) and is_on_spark(batch.rows)


def in_frame_type_of(table: Table, frame: pl.DataFrame) -> Any:
    """Convert `frame` to the DataFrame library that `table` came from, such as pandas, without copying its index."""
    return table.take(np.empty(0, np.int64)).give_back(frame)


def _is_plain(batch: Batch) -> bool:
    """Return whether `batch` reads the user's complete, unmodified tables, and so may be split into partitions.

    This is false in training, and in serving from tables that were indexed in advance.
    """
    return batch.database.reads_tables_as_given and batch.is_whole and not batch.database.learning


def _beside(rows: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    own = {name: values for name, values in rows.to_dict().items() if name not in results.columns}
    return pl.DataFrame({**own, **results.to_dict()})
