"""Targets that look ahead with next(...), and the moment from which each row's label was known."""

import numpy as np
import polars as pl

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Node, aggregates_in
from plainfeat.definitions.windows import Next
from plainfeat.engine.batch import Batch
from plainfeat.engine.clock import NEVER, zone_of
from plainfeat.engine.cuts import Cut
from plainfeat.engine.queries import edges_of
from plainfeat.engine.selections import Selection
from plainfeat.engine.values import blanked, presence
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import take
from plainfeat.kernels.inputs import Inputs
from plainfeat.kernels.sequences import Latest


def labels(batch: Batch, target: Node, delay: Duration | None) -> tuple[pl.Series, pl.Series]:
    """The target's values, and when each was settled. A label may be used at any time from `settled_at` on.

    Both are null for a row that is unsettled: by the end of the log its window had not ended, the delay after that
    had not passed, or one of its records or a column that the target reads of it was not known.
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
    assert log.scope.standpoint is not None
    _, log_end = batch.database.span_ticks(node.table, log.scope.standpoint)

    ends = queries.times(edges_of(node.window)[1])
    ends = ends if delay is None else log.clock.shifted(ends, delay, 1)
    # Whether a record passes the filter is not known until the record is, so all in the window count here.
    bounds = histories.bounds(Selection(None, None))
    moments = bounds.timeline.along(log.last_moments([node.where, node.argument]))
    slowest = Cut(bounds, node.window).reports(Latest, Inputs(times=moments))["position"]
    known_after = take(moments, slowest.astype(np.int32), -NEVER)

    is_settled = (ends <= log_end) & (known_after <= log_end)
    settled = np.where(is_settled, np.maximum(ends, known_after + 1), NEVER)
    times = log.clock.series(take(settled, queries.observed_places(node.window), NEVER))
    return times if zone_of(batch.at) else times.dt.replace_time_zone(None)
