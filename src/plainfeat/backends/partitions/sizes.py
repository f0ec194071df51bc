"""Decides whether a call fits in memory, or has to go by partitions."""

from collections.abc import Sequence

from plainfeat.backends.partitions.budget import memory_budget, record_memory, row_memory
from plainfeat.backends.partitions.reads import aggregates_by_log, log_columns, open_tables, row_columns
from plainfeat.backends.partitions.scans import LocalScan, is_in_memory, is_on_spark
from plainfeat.definitions.nodes import Node
from plainfeat.engine.prepare.database import Database
from plainfeat.tables.table import Table

# If a file would fit even with this many bytes in every cell, its real size is not measured.
_AMPLE_CELL_BYTES = 256


def needs_partitions(database: Database, rows: Table | None, nodes: Sequence[Node], time: str | None) -> bool:
    """Return whether any table is on Spark, or the files exceed the budget. Tables in memory don't count."""
    given = [*filter(None, [rows]), *open_tables(database, nodes)]
    files = [table for table in given if not is_in_memory(table)]
    if not files or any(map(is_on_spark, files)):
        return bool(files)
    if not could_exceed(files, memory_budget() / 4, 8 * len(nodes)):
        return False
    size, by_log = 0.0, aggregates_by_log(nodes)
    for spec in by_log:
        if (table := database.table(spec.name)) in files:
            size += table.height * record_memory(LocalScan(table).head(list(log_columns(table, spec, nodes))).row_bytes)
    if rows is not None and rows in files:
        row_bytes = LocalScan(rows).head(list(row_columns(rows, nodes, time, {}))).row_bytes
        size += rows.height * row_memory(row_bytes, max(len(nodes), sum(map(len, by_log.values()))))
    return size > memory_budget()


def could_exceed(files: Sequence[Table], size: float, more_row_bytes: int = 0) -> bool:
    return sum(table.height * (len(table.names) * _AMPLE_CELL_BYTES + more_row_bytes) for table in files) > size
