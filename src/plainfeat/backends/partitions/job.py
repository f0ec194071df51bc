"""Computes features for many rows, in three steps that each need only a part of the data in memory.

1. The event logs and the prediction rows are read in chunks, and each chunk is split into buckets by a hash of the key.
   Each log has its own set of buckets.
2. In each bucket, the log's aggregates are computed for the bucket's prediction rows. The aggregates are then regrouped
   by the chunk that each row came from.
3. For each chunk of prediction rows, the formulas, the lookups and the model's effects are computed from the
   aggregates.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.backends.partitions.budget import bucket_bytes, chunk_bytes, row_memory
from plainfeat.backends.partitions.chunks import (
    Chunk,
    Hashes,
    Piece,
    cast_to_schema,
    cut_into_pieces,
    date_columns,
    group_by_size,
    hash_keys,
    split_by_hash,
)
from plainfeat.backends.partitions.logs import RECORDS, Lookups, PartitionedLog, key_of
from plainfeat.backends.partitions.reads import aggregates_by_log, row_columns
from plainfeat.backends.partitions.survey import Survey, survey
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.numpy_columns import Values
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.plans import Plan
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import localised, zone_of
from plainfeat.errors import PlainfeatWarning
from plainfeat.progress import Progress

ROWS, AGGREGATES = "rows", "aggregates"
# This column holds each row's index in its chunk, so that the aggregates can be put back in the original row order.
_POSITION = "position"

# A function that computes the results for a batch of rows. On Spark it must be picklable.
Work = Callable[[Batch], pl.DataFrame]


class _AggregatedBatch(Batch):
    """A batch of rows whose aggregates are already computed, in `known`. Its database holds no event logs."""

    is_whole = False
    known: dict[Node, Values]

    def evaluate(self, nodes: Sequence[Node] | Plan) -> list[Values]:
        return [self.scope.evaluate(node, self.known) for node in (nodes.nodes if isinstance(nodes, Plan) else nodes)]


@dataclass(frozen=True)
class LogTask:
    """The work to do for one event log.

    - `aggregates`: the aggregates and trends to compute from the log.
    - `row_names`: the columns of the prediction rows that are needed to compute them.
    - `rows_at_once`: about how many prediction rows to process at a time.
    """

    log: PartitionedLog
    aggregates: tuple[Node, ...]
    row_names: tuple[str, ...]
    rows_at_once: int


@dataclass(frozen=True)
class Job:
    """One partitioned computation of features, which can run on local disk or on Spark.

    It has three steps. `row_pieces` splits the rows into buckets by a hash of their key. `aggregate` computes the
    aggregates for one bucket. `finish` computes the results for one chunk of prediction rows.
    """

    rows: Survey
    time: str | None
    columns: Mapping[str, Column]
    lookups: Lookups
    tasks: tuple[LogTask, ...]
    work: Work

    @classmethod
    def of(
        cls, batch: Batch, columns: Mapping[str, Column], nodes: Sequence[Node], work: Work, progress: Progress
    ) -> Self:
        lookups = Lookups.of(batch.database, nodes)
        rows = survey(batch.rows, row_columns(batch.rows, nodes, batch.time, columns), progress)
        job = cls(rows, batch.time, dict(columns), lookups, (), work)
        example = job.batch(rows.examples)
        for spec, aggregates in aggregates_by_log(nodes).items():
            log = PartitionedLog.of(spec, batch.database.table(spec.name), nodes, lookups, progress)
            rows_at_once = max(int(bucket_bytes() / row_memory(rows.row_bytes, len(aggregates))), 1)
            log = replace(
                log,
                buckets=range(job.buckets, job.buckets + len(log.buckets) + rows.height // rows_at_once),
                by_day=date_columns(key_of(log.database(), spec), example.scope.key(spec.on)),
                zone=zone_of(localised(example.at, spec.zone)),
            )
            row_names = tuple(row_columns(batch.rows, aggregates, batch.time, columns))
            job = replace(job, tasks=(*job.tasks, LogTask(log, aggregates, row_names, rows_at_once)))
        job.empty_results  # noqa: B018 (this raises most errors now, before any long work)
        return job

    @property
    def logs(self) -> list[PartitionedLog]:
        return [task.log for task in self.tasks]

    @property
    def buckets(self) -> int:
        return self.logs[-1].buckets.stop if self.tasks else 0

    @property
    def row_bytes(self) -> float:
        """The bytes in one prediction row, plus its aggregates or its final results, whichever take more."""
        return self.rows.row_bytes + 8 * max(sum(len(task.aggregates) for task in self.tasks), self.empty_results.width)

    @cached_property
    def empty_results(self) -> pl.DataFrame:
        """A frame with no rows, and with the columns and types of the results."""
        positions = pl.Series(np.arange(self.rows.examples.height))
        return self._results(self.rows.examples, [[*own.get_columns(), positions] for own in self._examples]).clear()

    def batch(self, rows: Chunk, database: Database | None = None) -> Batch:
        """Return the chunk `rows` as a `Batch`. If no `database` is given, the batch has only the lookup tables."""
        table, database = self.rows.reader.open(rows), database or self.lookups.database()
        # The last argument is the cache's size. It is small, because little is reused except the bounds of time
        # windows.
        return Batch(database, table, self.time, self.columns, chunk_bytes())

    def row_hashes(self, chunk: Chunk) -> list[Hashes]:
        """Return, for each event log, the hashes of the keys that join the rows of `chunk` to that log."""
        scope = Batch(self.lookups.database(), self.rows.open_and_check(chunk), self.time, self.columns).scope
        return [hash_keys(scope.key(log.spec.on), log.by_day) for log in self.logs]

    def row_pieces(self, chunk: Chunk, hashes: Sequence[Hashes] = ()) -> Iterator[Piece]:
        """Split a chunk of prediction rows into the hash buckets of each event log."""
        for task, own in zip(self.tasks, hashes or self.row_hashes(chunk), strict=True):
            frame = by_position(map(chunk.column, task.row_names), chunk.height).with_row_index(_POSITION)
            yield from split_by_hash(frame, own, task.log.buckets, ROWS, chunk.number)

    def aggregate(self, bucket: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """Compute the aggregates for one hash bucket. `pieces` holds its prediction rows and log records.

        The rows are processed in groups, because one very frequent key can put very many rows in a bucket.
        """
        number, task = next((n, task) for n, task in enumerate(self.tasks) if bucket in task.log.buckets)
        by_kind: dict[str, list[Piece]] = {ROWS: [], RECORDS: []}
        for piece in pieces:
            by_kind[piece.kind].append(piece)
        if not by_kind[ROWS]:
            return
        database = task.log.bucket(by_kind.pop(RECORDS))
        for group in group_by_size(by_kind[ROWS], lambda piece: piece.frame.height, task.rows_at_once):
            rows, start = pl.concat([piece.frame for piece in group], rechunk=True), 0
            values = self._aggregates(task, database, Chunk(task.row_names, rows.drop(_POSITION)))
            values = cast_to_schema(values, self._examples[number].schema).with_columns(rows[_POSITION])
            for piece in group:
                yield from cut_into_pieces(values.slice(start, piece.frame.height), bucket, AGGREGATES, piece.chunk)
                start += piece.frame.height

    def finish(self, chunk: Chunk, pieces: Iterable[Piece]) -> pl.DataFrame:
        """Return the final results for a chunk of prediction rows, given their aggregates in `pieces`."""
        if chunk.height == 0:
            return self.empty_results
        return cast_to_schema(self._results(chunk, self._columns_by_log(list(pieces))), self.empty_results.schema)

    @cached_property
    def _examples(self) -> list[pl.DataFrame]:
        """Each log's aggregates, computed on dummy rows and records in order to find their data types."""
        with warnings.catch_warnings(action="ignore", category=PlainfeatWarning):
            return [self._aggregates(task, task.log.database(), self.rows.examples) for task in self.tasks]

    def _aggregates(self, task: LogTask, database: Database, rows: Chunk) -> pl.DataFrame:
        return by_position(self.batch(rows, database).values(task.aggregates), rows.height)

    def _columns_by_log(self, pieces: Sequence[Piece]) -> list[list[pl.Series]]:
        frames = ([piece.frame for piece in pieces if piece.bucket in log.buckets] for log in self.logs)
        return [pl.concat(own, rechunk=False).get_columns() for own in frames]

    def _results(self, chunk: Chunk, columns_by_log: Sequence[list[pl.Series]]) -> pl.DataFrame:
        """Put the aggregates into the row order of `chunk`, and run `self.work` on that chunk.

        `columns_by_log` has a list of columns for each event log: its aggregates, and then each row's index in `chunk`.
        """
        batch = _AggregatedBatch(self.lookups.database(), self.rows.open_and_check(chunk), self.time, self.columns)
        batch.known = {}
        for task, columns in zip(self.tasks, columns_by_log, strict=True):
            inverse = np.empty(chunk.height, np.uint32)
            inverse[columns.pop().to_numpy()] = np.arange(chunk.height, dtype=np.uint32)
            order = pl.Series(inverse)
            # Each column is removed from its list as it is reordered, so that none is in memory twice.
            batch.known |= {node: columns.pop(0).rechunk().gather(order).alias("") for node in task.aggregates}
        return self.work(batch)
