"""Keeps found features from depending on the position of records in their table, which SQL and Spark don't keep."""

from dataclasses import replace

from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import CountedWindow


def depends_on_row_order(node: Aggregate) -> bool:
    """Return whether the aggregate can change when two records with equal times swap positions in the table."""
    uses_order = AGGREGATES[node.function].depends_on_order or isinstance(node.window, CountedWindow)
    return uses_order and node.argument is not None and node.table.order is None


def break_ties_by_value(node: Aggregate) -> Aggregate:
    """Return the aggregate with ties in time broken by the column that it reads, so the greatest value is the latest.

    The aggregate is returned unchanged unless it reads exactly one stored column, which is known with its record.
    """
    spec, names = node.table, set()
    for part in walk(node.argument) if node.argument is not None else ():
        if isinstance(part, Col):
            names.add(part.name)
        elif isinstance(part, LookupValue):
            links = [link for link in spec.links if part.table in (link.lookup, *link.lookup.linked())]
            names.update(part.via or (name for link in links for name in link.columns))
    name = names.pop() if len(names) == 1 else None
    if not name or spec.rollup or spec.column(name).known or name in dict(spec.derived):
        return node
    return replace(node, table=replace(spec, order=name))
