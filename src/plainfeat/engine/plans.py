"""The work that a set of definitions needs, which is the same for any rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Aggregate, Call, Col, Lit, Node, TableSpec, Trend, walk
from plainfeat.definitions.windows import LastEvents, Next, Window
from plainfeat.engine.prepare.sources import Readings


@dataclass(frozen=True)
class Definitions:
    """A feature set as plain data: the definitions by name, and how their inputs are read."""

    features: Mapping[str, Node]
    time: str | None
    columns: Mapping[str, Column]
    readings: Readings


@dataclass(frozen=True)
class Plan:
    """The definitions to compute (`nodes`), and what must be read or computed before them.

    columns: the rows' own columns that the definitions read.
    aggregates: every aggregate, by its table and by whether it looks ahead, as a target does.
    trends: for each trend, the formula that compares its two windows, and the earlier window.
    """

    nodes: tuple[Node, ...]
    columns: tuple[str, ...]
    aggregates: Mapping[tuple[TableSpec, bool], list[Aggregate]]
    trends: Mapping[Trend, tuple[Node, Window]]

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Self:
        parts = dict.fromkeys(part for node in nodes for part in walk(node))
        names = [part.name for part in parts if isinstance(part, Col)]
        names += [name for part in parts if isinstance(part, Aggregate) for name in part.table.on]
        trends = {part: (_formula_of(part), part.earlier.window) for part in parts if isinstance(part, Trend)}
        wanted = [inner for formula, _ in trends.values() for inner in walk(formula)]
        wanted += [earlier_count(trend) for trend in trends if isinstance(trend.recent.window, LastEvents)]
        by_table: dict[tuple[TableSpec, bool], list[Aggregate]] = defaultdict(list)
        for node in dict.fromkeys(part for part in (*parts, *wanted) if isinstance(part, Aggregate)):
            by_table[node.table, isinstance(node.window, Next)].append(node)
        return cls(tuple(nodes), tuple(dict.fromkeys(names)), dict(by_table), trends)


def earlier_count(trend: Trend) -> Aggregate:
    return replace(trend.earlier, function="count", argument=None, setting=None)


def _formula_of(trend: Trend) -> Node:
    if trend.comparison == "no_earlier_activity":
        return Call("eq", (earlier_count(trend), Lit(0)))
    return Call("per" if trend.comparison == "ratio_to_earlier" else "sub", (trend.recent, trend.earlier))
