"""Computes targets over a future window, `next(...)`, and the time at which each row's label became available."""

from typing import cast

import numpy as np
import polars as pl

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Node, aggregates_in
from plainfeat.definitions.windows import Next
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import blanked, presence
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.times.clock import NEVER, zone_of
from plainfeat.engine.windows.frames import WindowFrames
from plainfeat.engine.windows.queries import edges_of
from plainfeat.engine.windows.selections import RecordFilter
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.accumulators import Latest
from plainfeat.kernels.arrays import Integers, Numbers, take
from plainfeat.kernels.inputs import RecordValues


def labels(batch: Batch, target: Node, delay: Duration | None) -> tuple[pl.Series, pl.Series]:
    """Return the target's value for each row, and the time at which that label became final.

    A label is final once its window and the `delay` have passed, and all values in the window are available. If a label
    is still not final at the end of the event log, its value and its time are both null.

    If the table declares `observed_until`, the log ends at the latest `observed_until` of any row. A row whose own
    observation ended sooner is censored. Use `window_ends` to find the censored rows.
    """
    ahead = [node for node in dict.fromkeys(aggregates_in(target)) if isinstance(node.window, Next)]
    if not ahead:
        raise PlainfeatError('This target doesn\'t look ahead. Build it on a window such as .next("1mo").')
    (values,) = batch.values([target])
    each = [_settled_at(batch, node, delay) for node in ahead]
    is_settled = np.logical_and.reduce([presence(times) for times in each])
    settled_at = pl.select(pl.max_horizontal(times.cast(each[0].dtype) for times in each)).to_series()
    return blanked(values, is_settled), blanked(settled_at, is_settled).alias("settled_at")


def _settled_at(batch: Batch, node: Aggregate, delay: Duration | None) -> pl.Series:
    histories = batch.histories(node.table, in_hindsight=True)
    log, queries = histories.grouped.log, histories.queries
    log_end = _log_end(batch, node)

    ends = queries.times(edges_of(node.window)[1])
    ends = ends if delay is None else log.clock.shifted(ends, delay, 1)
    # The label must wait for every record in the window, so the target's filter is not applied here. Until a record's
    # values are available, it is unknown whether that record passes the filter.
    bounds = histories.bounds(RecordFilter(None, None))
    moments = bounds.timeline.along(log.last_moments([node.where, node.argument]))
    slowest = WindowFrames(bounds, node.window).reports(Latest, RecordValues(times=moments))["position"]
    known_after = take(moments, slowest.astype(np.int32), -NEVER)

    is_settled = (ends <= log_end) & (known_after <= log_end)
    settled = np.where(is_settled, np.maximum(ends, known_after + 1), NEVER)
    times = log.clock.series(take(settled, queries.observed_places(node.window), NEVER))
    return times if zone_of(batch.at) else times.dt.replace_time_zone(None)


def window_ends(batch: Batch, node: Aggregate) -> tuple[Numbers, Numbers]:
    """Return the end of each target window and each censoring time, in seconds after the prediction time.

    The censoring time is the row's `observed_until`. If that is missing, the end of the window is used.
    """
    queries = batch.histories(node.table, in_hindsight=True).queries
    now, ends = (take(ticks, queries.places, 0) for ticks in (queries.now, queries.times(edges_of(node.window)[1])))
    left = _observed_until(batch, node)
    left = np.where(left == NEVER, ends, left)
    return (ends - now) / queries.clock.per_second, (left - now) / queries.clock.per_second


def seconds_to_first(batch: Batch, node: Aggregate) -> Numbers:
    """Return the seconds from each row's prediction time to the aggregate's first record, or infinity if none."""
    histories = batch.histories(node.table, in_hindsight=True)
    bounds, queries = histories.bounds(histories.filter_of(node)), histories.queries
    firsts = WindowFrames(bounds, node.window).firsts.astype(np.int32)
    times = take(bounds.timeline.along(histories.grouped.log.times), firsts)
    return take(np.where(firsts < 0, np.inf, (times - queries.now) / queries.clock.per_second), queries.places, np.inf)


def seconds_unobserved(batch: Batch, node: Aggregate) -> float:
    """Return the seconds for which the log continues after the latest `observed_until` of any row."""
    standpoint = _standpoint(batch, node)
    log_end = batch.database.span_ticks(node.table, standpoint)[1]
    return max(log_end - _log_end(batch, node), 0) / standpoint.clock.per_second


def _standpoint(batch: Batch, node: Aggregate) -> Standpoint:
    return cast("Standpoint", batch.histories(node.table, in_hindsight=True).grouped.log.scope.standpoint)


def _log_end(batch: Batch, node: Aggregate) -> int:
    last_record = batch.database.span_ticks(node.table, _standpoint(batch, node))[1]
    if node.table.observed_until is None:
        return last_record
    left = _observed_until(batch, node)
    # A row with no `observed_until` is observed for as long as the log continues.
    return int(np.where(left == NEVER, last_record, left).max())


def _observed_until(batch: Batch, node: Aggregate) -> Integers:
    """Return the time at which each row's observation ends, or `NEVER` if it doesn't end."""
    spec, standpoint = node.table, _standpoint(batch, node)
    assert spec.observed_until is not None
    times = batch.moments_of(spec.observed_until, spec)
    ticks = standpoint.ticks(times, f'observed_until of "{spec.name}"', spec.zone, missing=0)
    if spec.time_unit or times.dtype == pl.Date:
        # The last day (or cycle) is observed in full. So "until day 30" includes a record on day 30.
        ticks = standpoint.clock.day_ends(standpoint.clock.rounded_down(ticks)) + 1
    return np.where(presence(times), np.minimum(ticks, NEVER), NEVER)
