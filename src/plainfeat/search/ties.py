"""Keeps found features from hanging on the place of records in their table, which SQL and Spark don't have."""

from dataclasses import replace

import polars as pl

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, rewrite, walk
from plainfeat.definitions.windows import LastEvents
from plainfeat.engine.database import Database

_IN_SEQUENCE = ("latest", "first", "streak", "time_in_current", "changes")


def goes_by_place(node: Aggregate) -> bool:
    """Whether two records of one moment would give another value if they changed places."""
    in_sequence = node.function in _IN_SEQUENCE or isinstance(node.window, LastEvents)
    return in_sequence and node.argument is not None and node.table.order is None


def deciding_column(node: Aggregate) -> str | None:
    """The one stored column that fixes each record's value, if there is one and it is known with its record."""
    spec, names = node.table, set()
    for part in walk(node.argument) if node.argument is not None else ():
        if isinstance(part, Col):
            names.add(part.name)
        elif isinstance(part, LookupValue):
            links = [link for link in spec.links if part.table in (link.lookup, *link.lookup.linked())]
            names.update(part.via or (name for link in links for name in link.columns))
    name = names.pop() if len(names) == 1 else None
    return None if name is None or spec.rollup or spec.column(name).known or name in dict(spec.derived) else name


def with_ties_broken(feature: Node, database: Database) -> Node:
    """Where records of one moment differ in what a feature reads, it takes the greatest value for the last."""

    def settled(node: Node) -> Node:
        if not (isinstance(node, Aggregate) and goes_by_place(node) and (column := deciding_column(node))):
            return node
        spec = node.table
        moment = [*spec.key, str(spec.time), *filter(None, [spec.record_known.known_column])]
        columns = database.records(spec, [Col(name) for name in (*moment, column)])
        records = pl.DataFrame({str(place): values for place, values in enumerate(columns)})
        differ = records.n_unique() > records[:, :-1].n_unique()
        return replace(node, table=replace(spec, order=column)) if differ else node

    return rewrite(feature, settled)
