"""Whether a call fits in memory as it is."""

from collections.abc import Sequence

from plainfeat.backends.partitions.budget import memory_budget, working_bytes
from plainfeat.backends.partitions.reads import open_tables, questions_by_log, reads_of_log, reads_of_rows
from plainfeat.backends.partitions.scans import LocalScan, is_in_memory, is_on_spark
from plainfeat.definitions.nodes import Node
from plainfeat.engine.prepare.database import Database
from plainfeat.tables.table import Table

# A file that would fit even with so much in every cell is not looked into.
_AMPLE_CELL_BYTES = 256


def needs_partitions(database: Database, rows: Table | None, nodes: Sequence[Node], time: str | None) -> bool:
    """If any table is on Spark, or if files would overrun the budget. What is in memory already doesn't count."""
    given = [*filter(None, [rows]), *open_tables(database, nodes)]
    files = [table for table in given if not is_in_memory(table)]
    if not files or any(map(is_on_spark, files)):
        return bool(files)
    budget = memory_budget()
    if not could_exceed(files, budget / 4, 8 * len(nodes)):
        return False
    size = 0.0
    questions = questions_by_log(nodes)
    for spec in questions:
        if (table := database.table(spec.name)) in files:
            record_bytes = LocalScan(table).head(list(reads_of_log(table, spec, nodes))).row_bytes
            size += working_bytes(table.height, record_bytes, 0, 0, 0)
    if rows is not None and rows in files:
        row_bytes = LocalScan(rows).head(list(reads_of_rows(rows, nodes, time, {}))).row_bytes
        size += working_bytes(0, 0, rows.height, row_bytes, max(len(nodes), sum(map(len, questions.values()))))
    return size > budget


def could_exceed(files: Sequence[Table], size: float, more_row_bytes: int = 0) -> bool:
    return sum(table.height * (len(table.names) * _AMPLE_CELL_BYTES + more_row_bytes) for table in files) > size
