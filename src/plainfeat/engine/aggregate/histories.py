"""Computes aggregates of one grouped log for one set of queries, in an order that shares the work."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.nodes import Aggregate, Node
from plainfeat.definitions.windows import SamePeriod, Window, cycles_of
from plainfeat.engine.aggregate.arguments import Argument
from plainfeat.engine.aggregate.summaries import Summary
from plainfeat.engine.columns.numpy_columns import Values
from plainfeat.engine.columns.values import finite
from plainfeat.engine.formulas.operands import Operand
from plainfeat.engine.memory import Memory
from plainfeat.engine.windows.frames import Bounds, WindowFrames
from plainfeat.engine.windows.queries import ONLY, Queries
from plainfeat.engine.windows.selections import Grouped, Selection
from plainfeat.kernels.allocation import columns_in_blocks
from plainfeat.kernels.arrays import Integers, take

_Plan = dict[Selection, dict[Node | None, dict[Window, list[Aggregate]]]]
_Results = dict[Node, Values]


@dataclass(eq=False)
class Histories:
    """`in_hindsight` takes records by their time alone and masks nothing, as targets do."""

    grouped: Grouped
    queries: Queries
    memory: Memory
    in_hindsight: bool = False

    def aggregates(self, nodes: Collection[Aggregate]) -> _Results:
        """A value for each row. One argument is in memory at a time, unless `memory` has room for more."""
        plan = self.grouped.planned((self.in_hindsight, *nodes), lambda: self._plan(nodes))
        grouped = self.grouped.for_only(plan)
        narrowed = self if grouped is self.grouped else replace(self, grouped=grouped)
        results: _Results = {}
        room = columns_in_blocks(len(nodes), len(self.queries.places))
        with np.errstate(all="ignore"):
            for selection, by_argument in plan.items():
                bounds = narrowed.bounds(selection)
                for formula, by_window in by_argument.items():
                    results.update(self._results(bounds, formula, by_window, room))
        return results

    def _plan(self, nodes: Iterable[Aggregate]) -> _Plan:
        plan: _Plan = {}
        for node in nodes:
            by_argument = plan.setdefault(self.selection(node), {})
            by_argument.setdefault(node.argument, {}).setdefault(node.window, []).append(node)
        return plan

    def selection(self, node: Aggregate) -> Selection:
        return Selection(None, node.where) if self.in_hindsight else self.grouped.selection_as_known(node)

    def bounds(self, selection: Selection) -> Bounds:
        return Bounds(self.grouped, selection, self.queries, self.memory)

    def _results(
        self,
        bounds: Bounds,
        formula: Node | None,
        by_window: Mapping[Window, list[Aggregate]],
        room: Iterator[Integers],
    ) -> Iterator[tuple[Node, Values]]:
        argument = None if formula is None else bounds.grouped.argument(bounds.selection, bounds.timeline, formula)
        for window, nodes in by_window.items():
            if cycles := cycles_of(window):
                yield from zip(nodes, _usual_values(nodes, cycles, bounds, argument), strict=True)
                continue
            frames, rows = WindowFrames(bounds, window), self.queries.observed_places(window)
            for node in nodes:
                yield node, Summary(node, frames, argument, rows, room).values()


def _usual_values(
    nodes: Sequence[Aggregate], cycles: Sequence[SamePeriod], bounds: Bounds, argument: Argument | None
) -> list[Values]:
    """For each row, each aggregate's average over the same period of several cycles.

    The cycles are added up in the order of the queries, and put in that of the rows only once.
    """
    queries = bounds.queries
    totals, counts = np.zeros((2, len(nodes), len(queries.keys)))
    for cycle in cycles:
        frames, is_observed = WindowFrames(bounds, cycle), queries.sees_all_of(cycle)
        for node, total, count in zip(nodes, totals, counts, strict=True):
            values = Summary(node, frames, argument, ONLY).values()
            numbers = Operand(node, values, "the rows", '"usual"').numbers()
            counted = ~np.isnan(numbers) & is_observed
            np.add(total, numbers, out=total, where=counted)
            count += counted
    return [finite(take(averages, queries.places, np.nan)) for averages in totals / counts]
