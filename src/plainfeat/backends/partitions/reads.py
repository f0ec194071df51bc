"""Which of a table's columns some definitions read, and what for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

import polars as pl

from plainfeat.backends.ties import tie_columns
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import (
    Aggregate,
    Col,
    Link,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    aggregates_in,
    children,
    tables_in,
    walk,
)
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.prepare.cells import USES, Use
from plainfeat.engine.prepare.database import Database
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Read:
    """`name` is as the definitions spell it."""

    name: str
    use: Use
    declared: Column

    def typed(self, table: Table) -> pl.Series:
        values: pl.Series = getattr(table, self.use)(self.name, self.declared)
        return values.alias("")


# By the table's own spelling of each name.
Reads = dict[str, Read]


def reads_of_rows(rows: Table, nodes: Iterable[Node], time: str | None, columns: Mapping[str, Column]) -> Reads:
    asked: list[tuple[str | None, Use, Column]] = [(time, "moment", UNDECLARED)]
    for part in (part for node in nodes for part in walk(node)):
        if isinstance(part, Col):
            asked.append((part.name, "column", part.declared))
        elif isinstance(part, LookupValue):
            asked += [(name, "key", UNDECLARED) for name in part.via or (part.through or part.table).on]
        elif isinstance(part, Aggregate):
            asked += [(name, "key", UNDECLARED) for name in part.table.on]
            if isinstance(part.table.observed_from, str):
                asked.append((part.table.observed_from, "time", part.table.clock))

    def read(name: str, use: Use, declared: Column = UNDECLARED) -> Read:
        return Read(name, use, columns.get(name, UNDECLARED) if declared == UNDECLARED else declared)

    reads = [read(name, use, declared) for name, use, declared in asked if name is not None]
    reads += [read(known, "time") for each in reads if (known := each.declared.known_column) is not None]
    return _by_own_name(rows, reads)


def reads_of_log(table: Table, spec: TableSpec, nodes: Iterable[Node]) -> Reads:
    """In the order that breaks ties. `spec` is of a stored table."""
    names = tie_columns(spec.name, [*nodes, Aggregate("count", spec, AllHistory())])
    vias = [part.via for part in parts_within((*nodes, spec)) if isinstance(part, LookupValue)]
    keys = {name for key in (spec.key, *(link.columns for link in spec.links), *vias) for name in key}
    times = {*spec.clock_columns, *(wait.column for wait in spec.waits)}
    uses: dict[str | None, Use] = {**dict.fromkeys(keys, "key"), **dict.fromkeys(times, "time")}
    return _by_own_name(table, [Read(name, uses.get(name, "column"), spec.read_as(name)) for name in names])


def mentioned_columns(table: Table, definitions: Sequence[Node | TableSpec]) -> list[str]:
    """At least those that are read. Which lookup has a column of some name is known only once they are all open."""
    texts = {table.own_name(part) for part in parts_within(tuple(definitions)) if isinstance(part, str)}
    return [name for name in table.names if name in texts]


def reached_by_other_keys(definitions: Sequence[Node | TableSpec]) -> set[str]:
    """The lookups that are joined other than by the rows' own key for them."""
    parts = list(parts_within(tuple(definitions)))
    linked = {part.lookup.name for part in parts if isinstance(part, Link)}
    return linked | {part.table.name for part in parts if isinstance(part, LookupValue) and part.via}


def _by_own_name(table: Table, reads: Iterable[Read]) -> Reads:
    """A name that the table lacks is left for the engine, which may find it in a lookup, or else explains."""
    found: Reads = {}
    for read in reads:
        if (name := table.own_name(read.name)) is not None:
            found[name] = max(found.get(name, read), read, key=lambda each: USES.index(each.use))
    return found


def parts_within(value: object, seen: set[int] | None = None) -> Iterator[object]:
    """Everything that a definition is made of."""
    seen = set() if seen is None else seen
    if id(value) not in seen:
        seen.add(id(value))
        yield value
        parts = [getattr(value, field.name) for field in fields(value)] if is_dataclass(value) else []
        if isinstance(value, TableSpec):
            parts += value.awaited
        for part in value if isinstance(value, tuple) else parts:
            yield from parts_within(part, seen)


def questions_by_log(nodes: Iterable[Node]) -> dict[TableSpec, tuple[Node, ...]]:
    """The aggregates and trends in some formulas, by the stored table that they read."""
    found: dict[TableSpec, dict[Node, None]] = defaultdict(dict)

    def visit(node: Node) -> None:
        if isinstance(node, Aggregate | Trend):
            found[aggregates_in(node)[0].table.stored][node] = None
        else:
            for child in children(node):
                visit(child)

    for node in nodes:
        visit(node)
    return {spec: tuple(questions) for spec, questions in found.items()}


def snapshot_nodes(spec: TableSpec, where: Node | None) -> list[Node]:
    """Definitions that read all that the snapshots do."""
    return [Aggregate("count", spec, AllHistory()), *([] if where is None else [where])]


def open_tables(database: Database, nodes: Iterable[Node]) -> list[Table]:
    """The stored tables that the definitions mention."""
    names = dict.fromkeys(spec.name for spec in database.sources.given(stored_tables(nodes)))
    return [database.table(name) for name in names]


def stored_tables(nodes: Iterable[Node]) -> list[TableSpec]:
    return list(dict.fromkeys(spec for node in nodes for spec in tables_in(node) if spec.rollup is None))
