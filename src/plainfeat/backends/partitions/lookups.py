"""Lookups, which every bucket gets whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from plainfeat.backends.partitions.budget import VARIABLE, memory_budget
from plainfeat.backends.partitions.chunks import Chunk, Reader
from plainfeat.backends.partitions.opening import scan_of
from plainfeat.backends.partitions.reads import mentioned_columns, stored_tables
from plainfeat.backends.partitions.scans import Scan, is_on_spark
from plainfeat.definitions.nodes import Node
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import Readings
from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Lookups:
    """`orders` has the levels of every table's columns, since an aggregate is compared far from its log."""

    held: Mapping[str, tuple[Reader, Chunk]]
    orders: Readings

    @classmethod
    def of(cls, database: Database, nodes: Sequence[Node]) -> Self:
        held, specs = {}, database.sources.given(stored_tables(nodes))
        for name in dict.fromkeys(spec.name for spec in specs if spec.role == "lookup"):
            scan = scan_of(table := database.table(name))
            held[name] = Reader.of(table), whole_lookup(scan, mentioned_columns(table, nodes))
        orders: dict[str, dict[str, Reading]] = {}
        for spec in specs:
            names = mentioned_columns(table := database.table(spec.name), nodes)
            orders[spec.name] = {name: Reading(levels=table.levels(name, spec.column(name))) for name in names}
        return cls(held, orders)

    def database(self, logs: Mapping[str, Table] = {}) -> Database:
        return Database({**self._opened, **logs}, self.orders, is_complete=True)

    @cached_property
    def _opened(self) -> dict[str, Table]:
        return {name: reader.open(chunk) for name, (reader, chunk) in self.held.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"held": self.held, "orders": self.orders}


def whole_lookup(scan: Scan, names: Sequence[str]) -> Chunk:
    table, head = scan.table, scan.head(names)
    if head.height == table.height:
        return head
    if is_on_spark(table) and (size := table.height * head.row_bytes) > memory_budget() / 2:
        raise PlainfeatError(
            f"A lookup is sent whole to each executor, and {table.label} takes about {size / 1e6:,.0f} MB, which is "
            f"over half of the memory budget. Join it to the rows or the events in Spark first, or raise {VARIABLE}."
        )
    return scan.whole(names)
