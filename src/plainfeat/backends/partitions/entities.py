"""Makes snapshot rows (entity and prediction time) from a log that is too large for memory, or is on Spark."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import polars as pl

from plainfeat.backends.partitions.chunks import Piece, cast_to_schema
from plainfeat.backends.partitions.logs import Lookups, PartitionedLog, key_of
from plainfeat.backends.partitions.proxies import span_records
from plainfeat.backends.partitions.reads import aggregates_by_log, snapshot_nodes
from plainfeat.backends.partitions.run import Spill, write_log
from plainfeat.backends.partitions.scans import is_on_spark, map_in_threads
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT, refuse_too_many_snapshots, snapshot_rows
from plainfeat.progress import Progress
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Entities:
    """The entities (such as customers) of an event log that is too large for memory.

    `proxies` is a database with a small sample of each log. Each sample covers the same days as the full log.
    """

    spec: TableSpec
    log: PartitionedLog
    proxies: Database

    @classmethod
    def of(cls, database: Database, spec: TableSpec, where: Node | None, progress: Progress) -> Self:
        nodes = snapshot_nodes(spec, where)
        lookups, logs, proxies = Lookups.of(database, nodes), {}, dict[str, Table]()
        for stored in aggregates_by_log(nodes):
            logs[stored] = log = PartitionedLog.of(stored, database.table(stored.name), nodes, lookups, progress)
            summary = replace(log, choosers=[partial(span_records, log.zone)]).read_summary(progress)
            log.warn_of_left_out(database, summary)
            proxies.setdefault(stored.name, log.survey.reader.open(summary.samples[0]))
        return cls(spec, logs[spec.stored], lookups.database(proxies))

    def at(self, times: pl.Series, progress: Progress) -> Any:
        """Return one row for each pair of a time in `times` and an entity that has a known record by that time.

        The user's `where` filter is not applied here. If the log is on Spark, the result is an unordered Spark
        DataFrame.
        """
        log, spec, example = self.log, self.spec, snapshot_rows(self.proxies, self.spec, times)
        types = [*(part.values.dtype for part in key_of(log.database(), log.spec)), example[AT].dtype]
        empty = pl.DataFrame(schema=pl.Schema(zip(example.columns, types, strict=True)))

        def rows_of(pieces: Iterable[Piece]) -> pl.DataFrame:
            held = list(pieces)
            return cast_to_schema(snapshot_rows(log.bucket(held), spec, times), empty.schema) if held else empty

        if is_on_spark(log.survey.scan.table):
            from plainfeat.backends.partitions.spark.run import map_buckets

            return map_buckets(log, rows_of, empty)
        parts, count = [], 0
        with Spill() as buckets:
            write_log(log, buckets, progress)
            for part in map_in_threads(lambda n: rows_of(buckets.take(n)), log.buckets, "Finding who", progress):
                refuse_too_many_snapshots(count := count + part.height, "over ")
                parts.append(part)
        *key, at = (rows := pl.concat(parts, rechunk=True)).get_columns()
        ordering = by_position([at, *key])
        return rows[ordering.select(pl.arg_sort_by(ordering.columns)).to_series()]
