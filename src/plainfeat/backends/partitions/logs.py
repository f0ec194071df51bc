"""Splits each event log into hash buckets by key. Lookup tables are not split: every bucket gets all of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
import polars as pl

from plainfeat.backends.partitions.budget import VARIABLE, bucket_bytes, memory_budget, record_memory
from plainfeat.backends.partitions.chunks import (
    Chunk,
    ChunkReader,
    Hashes,
    Piece,
    date_columns,
    hash_keys,
    is_among,
    split_by_hash,
)
from plainfeat.backends.partitions.reads import log_columns, mentioned_columns, stored_tables
from plainfeat.backends.partitions.scans import Scan, is_on_spark
from plainfeat.backends.partitions.survey import Survey, scan_of, survey
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import by_position, presence
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import left_out_words
from plainfeat.engine.prepare.sources import Readings
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.progress import Progress
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

RECORDS = "records"
# A function that samples the records of a log. It takes the hashes of the records' keys and the records' time columns,
# and returns the indices to keep. The module `proxies` has such functions.
RecordChooser = Callable[[Hashes, Sequence[pl.Series]], Integers]


@dataclass(frozen=True)
class Lookups:
    """The lookup tables, held in memory.

    `levels` holds the category order (such as low, medium, high) of every ordinal column, including the event logs'
    columns. A formula needs that order when it uses an aggregate of such a column.
    """

    chunks: Mapping[str, tuple[ChunkReader, Chunk]]
    levels: Readings

    @classmethod
    def of(cls, database: Database, nodes: Sequence[Node]) -> Self:
        chunks, levels = {}, {}
        for spec in database.sources.given(stored_tables(nodes)):
            names = mentioned_columns(table := database.table(spec.name), nodes)
            levels[spec.name] = {name: Reading(levels=table.levels(name, spec.column(name))) for name in names}
            if spec.role == "lookup" and spec.name not in chunks:
                chunks[spec.name] = ChunkReader.of(table), read_lookup(scan_of(table), names)
        return cls(chunks, levels)

    def database(self, logs: Mapping[str, Table] = {}) -> Database:
        return Database({**self._tables, **logs}, self.levels, is_complete=True)

    @cached_property
    def _tables(self) -> dict[str, Table]:
        return {name: reader.open(chunk) for name, (reader, chunk) in self.chunks.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"chunks": self.chunks, "levels": self.levels}


@dataclass(frozen=True)
class HashedRecords:
    """The records of one chunk of a log, with the hash of each key.

    Records with a missing key or time are dropped. `left_out` counts them, and `gaps` names the columns with nulls.
    """

    chunk: Chunk
    hashes: Hashes
    times: list[pl.Series]
    left_out: int = 0
    gaps: frozenset[str] = frozenset()

    def filter(self, is_kept: Flags) -> Self:
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        times = [values.gather(kept) for values in self.times]
        return replace(self, chunk=self.chunk.take(kept), hashes=self.hashes[kept], times=times)


@dataclass(frozen=True)
class ScanSummary:
    """The result of one pass over an event log.

    `left_out` counts the records that were dropped for a missing key or time, and `gaps` names the columns with nulls.
    `samples` has one sample of records for each function in `PartitionedLog.choosers`.
    """

    left_out: int = 0
    gaps: frozenset[str] = frozenset()
    samples: Sequence[Chunk] = ()


@dataclass(frozen=True)
class PartitionedLog:
    """A large `Events` or `Versions` table, and the settings for splitting it into hash buckets by key.

    - `by_day`: for each key column, whether its timestamps are hashed by their date alone.
    - `zone`: the time zone used to group the records into days.
    """

    spec: TableSpec
    survey: Survey
    lookups: Lookups
    buckets: range
    by_day: tuple[bool, ...]
    has_row_order: bool
    zone: str | None
    choosers: Sequence[RecordChooser] = ()

    @classmethod
    def of(cls, spec: TableSpec, table: Table, nodes: Sequence[Node], lookups: Lookups, progress: Progress) -> Self:
        """Scan an event log for its size and column types, and choose its number of buckets and its time zone.

        The result does not depend on the prediction rows.
        """
        found = survey(table, log_columns(table, spec, nodes), progress)
        example = lookups.database({spec.name: found.reader.open(found.examples)})
        buckets = range(int(found.height * record_memory(found.row_bytes) / bucket_bytes()) + 1)
        zone = None if spec.time is None else example.own_standpoint(spec).clock.zone
        return cls(spec, found, lookups, buckets, date_columns(key_of(example, spec)), not is_on_spark(table), zone)

    def database(self, chunk: Chunk | None = None) -> Database:
        """Return a database with the lookup tables and one chunk of the log (by default, two dummy records)."""
        return self.lookups.database({self.spec.name: self.survey.reader.open(chunk or self.survey.examples)})

    def records(self, chunk: Chunk) -> HashedRecords:
        spec = self.spec
        database = self.lookups.database({spec.name: self.survey.open_and_check(chunk)})
        key, cells = key_of(database, spec), database.sources.cells(spec)
        times = [cells.read(name, "time") for name in (spec.time, spec.record_known.known_column) if name is not None]
        needed = {name: part.values for name, part in zip(spec.key, key, strict=False)}
        if spec.time is not None:
            needed[spec.time] = times[0]
        records = HashedRecords(chunk, hash_keys(key, self.by_day), times)
        if gaps := {name: presence(values) for name, values in needed.items() if values.has_nulls()}:
            records = records.filter(reduce(np.logical_and, gaps.values()))
        return replace(records, left_out=chunk.height - records.chunk.height, gaps=frozenset(gaps))

    def pieces(self, records: HashedRecords, number: int) -> Iterator[Piece]:
        return split_by_hash(records.chunk.frame, records.hashes, self.buckets, RECORDS, number)

    def summarise(self, records: HashedRecords) -> ScanSummary:
        samples = [records.chunk.take(choose(records.hashes, records.times)) for choose in self.choosers]
        return ScanSummary(records.left_out, records.gaps, samples)

    def combine(self, summaries: Iterable[ScanSummary]) -> ScanSummary:
        """Combine the summaries of the log's chunks. Merged samples are sampled again, so that they stay small."""
        left_out, gaps, samples = 0, frozenset[str](), [self.survey.concat([]) for _ in self.choosers]
        for summary in summaries:
            left_out, gaps = left_out + summary.left_out, gaps | summary.gaps
            for n, choose in enumerate(self.choosers):
                both = self.records(self.survey.concat([samples[n].frame, summary.samples[n].frame]))
                samples[n] = both.chunk.take(choose(both.hashes, both.times))
        return ScanSummary(left_out, gaps, samples)

    def read_summary(self, progress: Progress) -> ScanSummary:
        return self.combine(self.survey.map(lambda chunk: self.summarise(self.records(chunk)), progress))

    def warn_of_left_out(self, database: Database, summary: ScanSummary) -> None:
        if summary.left_out and self.spec.time is not None:
            lacking = [name for name in (*self.spec.key, self.spec.time) if name in summary.gaps]
            words = left_out_words(summary.left_out, self.survey.reader.label, self.spec, lacking)
            database.sources.warn_once(self.spec.name, words)

    def bucket(self, pieces: Iterable[Piece]) -> Database:
        """Return a database that holds the log records of one hash bucket.

        If records have the same key and time, their order decides which one the `latest` aggregate picks. So they keep
        their original order. If the table has no row order (as on Spark), they are sorted by their values.
        """
        chunk = self.survey.concat([piece.frame for piece in sorted(pieces, key=lambda p: (p.chunk, p.start))])
        if self.has_row_order or chunk.height < 2:
            return self.database(chunk)
        # Only records with the same key and time need sorting. `backends.ties` describes how such ties are broken.
        database, frame = self.database(chunk), chunk.frame
        key_and_time = [*(part.values for part in key_of(database, self.spec)), database.time_column(self.spec)]
        ordered = np.sort(hashes := by_position(key_and_time).hash_rows().to_numpy())
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]) == 0:
            return database
        tied, order = np.flatnonzero(is_among(hashes, repeated)), np.arange(chunk.height, dtype=np.uint32)
        by = sorted(frame.columns, key=lambda name: frame.schema[name] in (pl.Date, pl.Datetime))
        order[tied] = tied[frame[tied].select(pl.arg_sort_by(by)).to_series().to_numpy()]
        return self.database(chunk.take(order))


def key_of(database: Database, spec: TableSpec) -> list[KeyColumn]:
    return Scope(database.sources.cells(spec), database.sources, None).key(spec.key)


def read_lookup(scan: Scan, names: Sequence[str]) -> Chunk:
    """Read the columns `names` of a lookup table. On Spark, it must be small enough to send to every executor."""
    table, head = scan.table, scan.head(names)
    if head.height == table.height:
        return head
    if is_on_spark(table) and (size := table.height * head.row_bytes) > memory_budget() / 2:
        raise PlainfeatError(
            f"A lookup is sent whole to each executor, and {table.label} takes about {size / 1e6:,.0f} MB, which is "
            f"over half of the memory budget. Join it to the rows or the events in Spark first, or raise {VARIABLE}."
        )
    return scan.head(names, table.height)
