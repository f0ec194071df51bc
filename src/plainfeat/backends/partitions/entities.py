"""Snapshots of a log that is too large for memory, or is on Spark."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import polars as pl

from plainfeat.backends.partitions import disk
from plainfeat.backends.partitions.chunks import conformed
from plainfeat.backends.partitions.logs import RoutedLog, key_of, tally_of
from plainfeat.backends.partitions.lookups import Lookups
from plainfeat.backends.partitions.opening import scan_of
from plainfeat.backends.partitions.pieces import Piece
from plainfeat.backends.partitions.reads import questions_by_log, snapshot_nodes
from plainfeat.backends.partitions.scans import Scan, is_on_spark, overlapped
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT, refuse_too_many_snapshots, snapshot_rows
from plainfeat.progress import Progress
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Entities:
    """`proxies` has a few records of each log, with the span and the coverage of all."""

    spec: TableSpec
    log: RoutedLog
    scan: Scan
    proxies: Database

    @classmethod
    def of(cls, database: Database, spec: TableSpec, where: Node | None, progress: Progress) -> Self:
        nodes = snapshot_nodes(spec, where)
        lookups, logs = Lookups.of(database, nodes), {}
        proxies: dict[str, Table] = {}
        for stored in questions_by_log(nodes):
            scan = scan_of(database.table(stored.name))
            logs[stored] = log = replace(RoutedLog.of(stored, scan, nodes, lookups, progress), is_watched=True)
            log.warn(database, tally := tally_of(log, scan, progress))
            proxies.setdefault(stored.name, log.stand_in(tally.proxies))
        own = replace(logs[spec.stored], is_watched=False)
        return cls(spec, own, scan_of(database.table(spec.stored.name)), lookups.database(proxies))

    def at(self, times: pl.Series, progress: Progress) -> Any:
        """As `snapshot_rows` with no condition. A log on Spark gives a DataFrame in no particular order."""
        example = snapshot_rows(self.proxies, self.spec, times)
        types = [part.values.dtype for part in key_of(self.log.example(), self.log.spec)]
        schema = pl.Schema(zip(example.columns, [*types, example[AT].dtype], strict=True))
        rows_of = partial(_rows_of, self.log, self.spec, times, schema)
        if is_on_spark(self.scan.table):
            from plainfeat.backends.partitions.spark.run import bucket_results

            return bucket_results(self.log, self.scan, rows_of, pl.DataFrame(schema=schema))
        parts, count = [], 0
        with disk.Spill() as buckets:
            disk.deal_log(self.log, self.scan, buckets, progress)
            found = overlapped(lambda n: rows_of(list(buckets.take(n))), self.log.buckets, "Finding who", progress)
            for part in found:
                refuse_too_many_snapshots(count := count + part.height, "over ")
                parts.append(part)
        *key, at = (rows := pl.concat(parts, rechunk=True)).get_columns()
        ordering = by_position([at, *key])
        return rows[ordering.select(pl.arg_sort_by(ordering.columns)).to_series()]


def _rows_of(
    log: RoutedLog, spec: TableSpec, times: pl.Series, schema: pl.Schema, pieces: Sequence[Piece]
) -> pl.DataFrame:
    return conformed(snapshot_rows(log.bucket(pieces), spec, times), schema) if pieces else pl.DataFrame(schema=schema)
