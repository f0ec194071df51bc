"""Lists the columns and aggregates that a set of features needs. This plan does not depend on the rows."""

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
    """A set of features as plain data, with the settings for reading their inputs.

    `time` and `columns` are the main table's prediction time column and its column declarations. `readings` says how
    each input column is parsed.
    """

    features: Mapping[str, Node]
    time: str | None
    columns: Mapping[str, Column]
    readings: Readings


@dataclass(frozen=True)
class Plan:
    """The features to compute (`nodes`), and what must be read or computed before them.

    - `columns`: the columns of the main table that the features read.
    - `aggregates`: every aggregate, grouped by (its table, whether it covers a target's future window).
    - `trends`: maps each comparison with an earlier period to (its formula, the earlier window).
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
