"""Finds the rows whose label is missing, not 0, because the log didn't record what happened in their window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Call, Node, columns_in, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.columns.values import numbers_of, truth
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.windows.queries import NOW, edges_of
from plainfeat.engine.windows.timelines import in_hindsight
from plainfeat.inference.labels.periods import STEP_SLACK, find_period, lost_periods, steps_of
from plainfeat.inference.splits.lifetimes import end_together, lifetimes
from plainfeat.kernels.arrays import Flags, Integers, Places, take
from plainfeat.models.bases import as_numbers
from plainfeat.models.question import Question, future_parts

# A total that lacks at most this share of its periods is as good as whole: three hours of a week, but not one of a day.
_HARMLESS_SHARE = 0.02
# A log with uneven steps is seldom silent for this many average steps.
_LONG_SILENCE = 3

_PAST_THE_END = "a window past the end of their entity's own clock"
_INCOMPLETE = "blank or skipped readings in the target's window. If those mean 0, add .fill_null(0) to its total"


def unrecorded_labels(batch: Batch, question: Question) -> tuple[dict[str, Flags], frozenset[str]]:
    """The rows with no label, by reason, and the names of the logs that are series with lost readings.

    An aggregate with `fill_null` is exempt, because the user has said what it is then.
    """
    calls = [node for node in walk(question.target) if isinstance(node, Call)]
    filled = {call.arguments[0] for call in calls if call.operation == "fill_null"}
    is_past_the_end, is_incomplete = np.zeros((2, batch.rows.height), bool)
    incomplete_series = set()
    for part in set(future_parts(question.target)) - filled:
        may_end = part.table.time_unit and part.table.observed_until is None and question.split != "time"
        if (added := _added_up(part)) is None and not may_end:
            continue
        recording = _Recording.of(batch, part)
        if added is not None:
            if (found := find_period(recording.records, recording.log)) is not None:
                records, period = found
                lost = lost_periods(records, period, recording.log)
                is_incomplete |= recording.holds_any(lost, period)
                is_series = not records.select("entity", "time").is_duplicated().any()
                if is_series and lost["entity"].n_unique() > records["entity"].n_unique() / 2:
                    incomplete_series.add(part.table.name)
            if recording.records["is_blank"].any():
                blanks = replace(part, function="share", argument=Feature(added).is_null().node, setting=None)
                is_incomplete |= as_numbers(batch.values([blanks])[0]) > 0.5
        if may_end:
            is_past_the_end |= recording.is_past_the_end()
            if (population := question.population) and population.table.name != part.table.name:
                # A log of rare failures doesn't show when a clock stops, but the log that gave the rows may.
                of_rows = _Recording.of(batch, Aggregate("count", population.table, part.window))
                is_past_the_end |= of_rows.is_past_the_end()
    return {_PAST_THE_END: is_past_the_end, _INCOMPLETE: is_incomplete}, frozenset(incomplete_series)


def _added_up(part: Aggregate) -> Node | None:
    """The formula of which the aggregate is a total, if it is one."""
    rule = AGGREGATES[part.function]
    return part.argument if rule.takes == "number" and rule.empty == 0 else None


@dataclass(frozen=True)
class _Recording:
    """One aggregate's whole log, so that no label depends on the other rows, and each row's entity and window in it.

    `records` are in order of "entity" and "time". Their "value" is null where it "is_blank" or fails the filter.
    """

    log: Log
    records: pl.DataFrame
    entities: Places
    starts: Integers
    ends: Integers

    @classmethod
    def of(cls, batch: Batch, part: Aggregate) -> Self:
        histories = batch.histories(part.table, in_hindsight=True)
        log, queries = histories.grouped.log, histories.queries
        index = KeyIndex(log.key)
        line = in_hindsight(log, index.codes, index.size)
        values, is_blank = map(line.along, _values(part, log))
        entities = np.repeat(np.arange(index.size), np.diff(line.offsets))
        records = pl.DataFrame({"entity": entities, "time": line.times, "value": values, "is_blank": is_blank})
        assert log.scope.standpoint is not None
        is_in_span = pl.col("time").is_between(*batch.database.span_ticks(part.table, log.scope.standpoint))
        starts, ends = (take(queries.times(edge or NOW), queries.places, 0) for edge in edges_of(part.window))
        return cls(
            log, records.filter(is_in_span).fill_nan(None), index.find(batch.scope.key(part.table.on)), starts, ends
        )

    def holds_any(self, lost: pl.DataFrame, period: Duration) -> Flags:
        """Whether each row's window holds more than a harmless share of `lost_periods`."""
        # An entity and the rank of a time make one number, which sorts by both.
        times = np.unique(lost["time"].to_numpy())
        places, starts, ends = (
            entities.astype(np.int64) * (len(times) + 1) + np.searchsorted(times, ticks)
            for entities, ticks in (lost.to_numpy().T, (self.entities, self.starts), (self.entities, self.ends))
        )
        periods = (self.ends - self.starts) / (period.seconds * self.log.clock.per_second)
        return np.asarray(np.searchsorted(places, ends) - np.searchsorted(places, starts) > _HARMLESS_SHARE * periods)

    def is_past_the_end(self) -> Flags:
        """A total that grows at most steps needs its whole window. Any other target may ask whether the end comes."""
        no_rows = np.zeros(len(self.entities), bool)
        if not len(steps := steps_of(self.records)):
            return no_rows
        short, usual, long = np.quantile(steps, [0.25, 0.5, 0.75], method="lower")
        silence = usual if long <= (1 + STEP_SLACK) * short else _LONG_SILENCE * steps.mean()
        are_rare = silence > max(usual, np.max(self.ends - self.starts))
        if are_rare or end_together(self.records, silence):
            return no_rows
        entities, _, lasts = lifetimes(self.records).to_numpy().T
        adds = self.records.group_by("entity", "time").agg((pl.col("value") != 0).any())["value"].to_numpy()
        needed = self.ends if adds.mean() > 0.5 else self.starts
        own_lasts = pl.Series(self.entities).replace_strict(entities, lasts, default=None).to_numpy()
        return np.asarray(needed - usual > own_lasts)


def _values(part: Aggregate, log: Log) -> tuple[np.ndarray, Flags]:
    """What each record adds to the total, or NaN, and whether that is because it is blank."""
    if (added := _added_up(part)) is None:
        return np.full(len(log.times), np.nan), np.zeros(len(log.times), bool)
    passes = np.ones(len(log.times), bool) if part.where is None else truth(log.scope.values(part.where))
    values = np.where(passes, numbers_of(log.scope.values(added)), np.nan)
    is_blank = passes & np.isnan(values)
    has_codes = any(part.table.column(name).codes for name in columns_in(added))
    if is_blank.sum() > passes.sum() / 2 and not has_codes:
        # A column that most records lack, such as a refund, is blank by design.
        return np.where(is_blank, 0, values), np.zeros(len(values), bool)
    return values, is_blank
