"""Finds the tables and columns that feature definitions read, and how each column is used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

import polars as pl

from plainfeat.backends.ties import tie_columns
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, Trend, children, tables_in, walk
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.prepare.cells import USES, Use
from plainfeat.engine.prepare.database import Database
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class TypedRead:
    """How a column is read: as a key, a time or a plain value. `name` is spelled as in the feature definitions."""

    name: str
    use: Use
    declared: Column

    def read(self, table: Table) -> pl.Series:
        values: pl.Series = getattr(table, self.use)(self.name, self.declared)
        return values.alias("")


# How each column is read, by column name. The names are spelled as in the table, not as in the feature definitions.
TypedReads = dict[str, TypedRead]


def row_columns(rows: Table, nodes: Iterable[Node], time: str | None, columns: Mapping[str, Column]) -> TypedReads:
    """Return the columns of `rows` that the formulas in `nodes` read. `columns` holds the user's declarations."""
    wanted: list[tuple[str, Use, Column]] = [] if time is None else [(time, "moment", UNDECLARED)]
    for part in (part for node in nodes for part in walk(node)):
        if isinstance(part, Col):
            wanted.append((part.name, "column", part.declared))
        elif isinstance(part, LookupValue):
            wanted += [(name, "key", UNDECLARED) for name in part.via or (part.through or part.table).on]
        elif isinstance(part, Aggregate):
            wanted += [(name, "key", UNDECLARED) for name in part.table.on]
            if isinstance(part.table.observed_from, str):
                wanted.append((part.table.observed_from, "time", part.table.clock))
    uses = [TypedRead(name, use, columns.get(name, own) if own == UNDECLARED else own) for name, use, own in wanted]
    known = [name for use in uses if (name := use.declared.known_column) is not None]
    return _by_own_name(rows, uses + [TypedRead(name, "time", columns.get(name, UNDECLARED)) for name in known])


def log_columns(table: Table, spec: TableSpec, nodes: Iterable[Node]) -> TypedReads:
    """Return the columns of an event log that the formulas in `nodes` read.

    The order matters: records with the same key and time are sorted by these columns, in this order.
    """
    names = tie_columns(spec.name, [*nodes, Aggregate("count", spec, AllHistory())])
    vias = [part.via for part in parts_within((*nodes, spec)) if isinstance(part, LookupValue)]
    keys = {name for key in (spec.key, *(link.columns for link in spec.links), *vias) for name in key}
    times = {*spec.clock_columns, *(wait.column for wait in spec.waits)}
    uses: dict[str | None, Use] = {**dict.fromkeys(keys, "key"), **dict.fromkeys(times, "time")}
    return _by_own_name(table, [TypedRead(name, uses.get(name, "column"), spec.read_as(name)) for name in names])


def mentioned_columns(table: Table, definitions: Sequence[Node | TableSpec]) -> list[str]:
    """Return the columns of `table` whose names appear in `definitions`: a superset of the columns that are read."""
    texts = {table.own_name(part) for part in parts_within(tuple(definitions)) if isinstance(part, str)}
    return [name for name in table.names if name in texts]


def _by_own_name(table: Table, uses: Iterable[TypedRead]) -> TypedReads:
    """Return one use (plain value, key or time) for each column, by the column's name as `table` spells it.

    If a column has several uses, the strictest is kept, which is the last in `USES`. A name that `table` lacks is
    skipped here. It is resolved or reported later, when the features are computed.
    """
    found: TypedReads = {}
    for use in uses:
        if (name := table.own_name(use.name)) is not None:
            found[name] = max(found.get(name, use), use, key=lambda each: USES.index(each.use))
    return found


def parts_within(value: object, seen: set[int] | None = None) -> Iterator[object]:
    """Yield a definition and every object inside it, including those inside its tables' declarations."""
    seen = set() if seen is None else seen
    if id(value) not in seen:
        seen.add(id(value))
        yield value
        parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
        if isinstance(value, TableSpec):
            parts += value.awaited
        for part in value if isinstance(value, tuple) else parts:
            yield from parts_within(part, seen)


def aggregates_by_log(nodes: Iterable[Node]) -> dict[TableSpec, tuple[Node, ...]]:
    """Return the aggregates and trends in the formulas, grouped by the stored table that they read."""
    found: dict[TableSpec, dict[Node, None]] = defaultdict(dict)
    waiting = list(nodes)[::-1]
    while waiting:
        if isinstance(node := waiting.pop(), Aggregate | Trend):
            found[(node.recent if isinstance(node, Trend) else node).table.stored][node] = None
        else:
            waiting += children(node)[::-1]
    return {spec: tuple(aggregates) for spec, aggregates in found.items()}


def snapshot_nodes(spec: TableSpec, where: Node | None) -> list[Node]:
    """Return formulas that read every column needed to make prediction rows from the log `spec`."""
    return [Aggregate("count", spec, AllHistory()), *([] if where is None else [where])]


def open_tables(database: Database, nodes: Iterable[Node]) -> list[Table]:
    names = dict.fromkeys(spec.name for spec in database.sources.given(stored_tables(nodes)))
    return [database.table(name) for name in names]


def stored_tables(nodes: Iterable[Node]) -> list[TableSpec]:
    return list(dict.fromkeys(spec for node in nodes for spec in tables_in(node) if spec.rollup is None))
