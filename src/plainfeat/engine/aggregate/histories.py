"""Computes the aggregates of one log for one batch of rows, in an order that shares the work."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Aggregate, Node
from plainfeat.definitions.windows import SamePeriod, Window, cycles_of
from plainfeat.engine.aggregate.arguments import Argument
from plainfeat.engine.aggregate.summaries import WindowAggregate
from plainfeat.engine.caching import Cache
from plainfeat.engine.columns.numpy_columns import FLOAT, INTEGER, NumpyColumn, Values, as_series
from plainfeat.engine.columns.values import blanked, finite, gathered
from plainfeat.engine.formulas.operands import Operand
from plainfeat.engine.windows.frames import Bounds, WindowFrames
from plainfeat.engine.windows.queries import ONLY, Queries
from plainfeat.engine.windows.selections import GroupedLog, RecordFilter
from plainfeat.kernels.allocation import columns_in_blocks
from plainfeat.kernels.arrays import Integers, Places, take
from plainfeat.kernels.threads import SMALLEST_PART, run_in_parts

_Plan = dict[RecordFilter, dict[Node | None, dict[Window, list[Aggregate]]]]
_Results = dict[Node, Values]


@dataclass(eq=False)
class Histories:
    """Computes aggregates of one event log for one batch of prediction rows.

    `queries` holds each row's key and prediction time. `in_hindsight` is True when computing targets, which may also
    use data that arrived late.
    """

    grouped: GroupedLog
    queries: Queries
    cache: Cache
    in_hindsight: bool = False

    def aggregates(self, nodes: Collection[Aggregate]) -> _Results:
        """Return each aggregate's value for each row. Input columns are processed one at a time, to save memory."""
        plan = self.grouped.planned((self.in_hindsight, *nodes), lambda: self._plan(nodes))
        grouped = self.grouped.prefiltered(plan)
        results: _Results = {}
        outputs = columns_in_blocks(len(nodes), len(self.queries.places))
        with np.errstate(all="ignore"):
            for record_filter, by_argument in plan.items():
                bounds = Bounds(grouped, record_filter, self.queries, self.cache)
                for formula, by_window in by_argument.items():
                    argument = None if formula is None else grouped.argument(record_filter, bounds.timeline, formula)
                    for window, own in by_window.items():
                        results.update(zip(own, _values(own, window, bounds, argument, outputs), strict=True))
        return results

    def _plan(self, nodes: Iterable[Aggregate]) -> _Plan:
        plan: _Plan = {}
        for node in nodes:
            by_argument = plan.setdefault(self.filter_of(node), {})
            by_argument.setdefault(node.argument, {}).setdefault(node.window, []).append(node)
        return plan

    def filter_of(self, node: Aggregate) -> RecordFilter:
        return RecordFilter(None, node.where) if self.in_hindsight else self.grouped.filter_as_known(node)

    def bounds(self, record_filter: RecordFilter) -> Bounds:
        return Bounds(self.grouped, record_filter, self.queries, self.cache)


def _values(
    nodes: Sequence[Aggregate], window: Window, bounds: Bounds, argument: Argument | None, outputs: Iterator[Integers]
) -> list[Values]:
    """Compute aggregates that share a window and an input column. Results are in the prediction rows' order."""
    if cycles := cycles_of(window):
        by_query, places = _cycle_averages(nodes, cycles, bounds, argument), bounds.queries.places
    else:
        frames, places = WindowFrames(bounds, window), bounds.queries.observed_places(window)
        by_query = [WindowAggregate(node, frames, argument).values() for node in nodes]
    if places is ONLY:
        return by_query
    tasks = [(values, places, next(outputs)) for values in by_query]
    if len(places) < SMALLEST_PART:
        return [_in_row_order(*task) for task in tasks]
    # Each thread takes whole columns, so that the conversion to Polars runs in parallel too.
    return run_in_parts(lambda task: _in_row_order(*task), tasks)


def _in_row_order(values: Values, places: Places, output: Integers) -> Values:
    """Return `values[places]`, which is in the prediction rows' original order. An index of -1 gives null.

    Numeric results are written into the array `output`.
    """
    if isinstance(values, pl.Series) or values.dtype not in (FLOAT, INTEGER):
        return gathered(as_series(values), places)
    if values.dtype is FLOAT:
        return NumpyColumn(take(values.to_numpy(), places, np.nan, output), FLOAT).series
    return blanked(NumpyColumn(take(values.to_numpy(), places, 0, output), INTEGER), places >= 0)


def _cycle_averages(
    nodes: Sequence[Aggregate], cycles: Sequence[SamePeriod], bounds: Bounds, argument: Argument | None
) -> list[Values]:
    """Average each aggregate over the same period of several cycles, such as this hour in each of 8 weeks.

    A cycle is skipped if it was only partly observed or has no value. Results are in the order of `bounds.queries`.
    """
    totals, counts = np.zeros((2, len(nodes), len(bounds.queries.keys)))
    for cycle in cycles:
        frames, is_observed = WindowFrames(bounds, cycle), bounds.queries.observes_all_of(cycle)
        for node, total, count in zip(nodes, totals, counts, strict=True):
            numbers = Operand(node, WindowAggregate(node, frames, argument).values(), "the rows", '"usual"').numbers()
            counted = ~np.isnan(numbers) & is_observed
            np.add(total, numbers, out=total, where=counted)
            count += counted
    return [finite(averages) for averages in totals / counts]
