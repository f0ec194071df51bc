"""Reads a table one chunk at a time."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl

from plainfeat.backends.partitions.budget import chunk_rows, memory_budget, record_memory, row_memory
from plainfeat.backends.partitions.chunks import Chunk, Item
from plainfeat.backends.partitions.reads import aggregates_by_log, log_columns, open_tables, row_columns
from plainfeat.definitions.nodes import Node
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.prepare.database import Database
from plainfeat.kernels.threads import thread_count
from plainfeat.progress import Progress
from plainfeat.tables.frames import LazySource, SparkSource
from plainfeat.tables.table import Table
from plainfeat.thresholds import SAMPLE_ROWS

Result = TypeVar("Result")

# Processing one chunk of a table already uses all the CPU cores, so more threads than this would only use more memory.
_THREADS = 3

# A high estimate of the bytes in one cell. If a file fits in memory even by this estimate, its real size is not
# measured.
_AMPLE_CELL_BYTES = 256


class Scan(ABC):
    """Reads columns of a table in chunks of rows. Column names must be spelled exactly as in the table."""

    def __init__(self, table: Table) -> None:
        self.table = table

    @abstractmethod
    def head(self, names: Sequence[str], rows: int = SAMPLE_ROWS) -> Chunk: ...

    @abstractmethod
    def map(
        self, names: Sequence[str], function: Callable[[Chunk], Result], row_bytes: float, progress: Progress
    ) -> Iterator[Result]:
        """Yield the result of `function` for each chunk, in order. The chunk length is computed from `row_bytes`."""

    def __getstate__(self) -> dict[str, object]:
        """Pickle the scan without its table. Spark's executors do not need it, as Spark sends them their data."""
        return {}


class LocalScan(Scan):
    """Reads a columnar file a slice at a time, or slices a table that is already in memory."""

    def __init__(self, table: Table, threads: int = _THREADS) -> None:
        super().__init__(table)
        self._threads = threads
        self._held: dict[str, pl.Series] = {}

    def head(self, names: Sequence[str], rows: int = SAMPLE_ROWS) -> Chunk:
        return self._slice(names, 0, rows)

    def map(
        self, names: Sequence[str], function: Callable[[Chunk], Result], row_bytes: float, progress: Progress
    ) -> Iterator[Result]:
        size, stage = chunk_rows(row_bytes), f"Reading {self.table.label}"
        starts = range(0, max(self.table.height, 1), size)
        return map_in_threads(lambda n: function(self._slice(names, n, size)), starts, stage, progress, self._threads)

    def _slice(self, names: Sequence[str], start: int, length: int) -> Chunk:
        table, source = self.table, self.table.source
        if isinstance(source, LazySource) and table.is_whole and names:
            columns = source.read_slice([source.names.index(name) for name in names], start, length)
        else:
            if missing := [name for name in names if name not in self._held]:
                table.preload(missing)
                self._held |= {name: table.stored(name) for name in missing}
            columns = [self._held[name].slice(start, length) for name in names]
        return Chunk(tuple(names), by_position(columns, min(length, table.height - start)), start, number=start)


def is_on_spark(table: Table) -> bool:
    return isinstance(table.source, SparkSource)


def is_in_memory(table: Table) -> bool:
    return not (isinstance(table.source, LazySource | SparkSource) and table.is_whole)


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], stage: str, progress: Progress, threads: int = _THREADS
) -> Iterator[Result]:
    """Like `map`, but in a few threads, so that one item can be read from disk while another is computed."""
    waiting: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads if thread_count() > 1 else 1, thread_name_prefix="plainfeat")
    try:
        for done in range(len(items)):
            progress(stage, done, len(items))
            # Two spare items are queued, so that a thread that finishes early has work.
            waiting.extend(pool.submit(function, item) for item in items[done + len(waiting) : done + threads + 2])
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def needs_partitions(database: Database, rows: Table | None, nodes: Sequence[Node], time: str | None) -> bool:
    """Return whether the data must be processed in partitions: it is on Spark, or it exceeds the memory budget.

    Only files count towards the budget. Tables that are already in memory do not.
    """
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
