"""Tells a log that was cut short, which would read as "no activity", from one that is merely quiet.

Times here are whole days since 1970, on the log's clock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.history import HistoryNeed
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.prepare.spans import daily_counts
from plainfeat.engine.times.clock import NEVER, date_of, day_of
from plainfeat.engine.windows.queries import Queries, edges_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS

# An export may lag by a long weekend, or by up to a week where the windows are longer than that.
_SHORTEST_LAG, _LONGEST_LAG = 2, 7
# A log may begin this share of the longest window late.
_LATE_START = 0.1
# An off-season may last this much longer than any before it.
SILENCE_ALLOWANCE = 1.5
# In a log that is only passed in, a longer silence is a stray date and not its rhythm.
_LONGEST_RHYTHM = 3 * 365
# So many entities don't all fall silent, or all arrive, by chance.
_CROWD, _FEWEST_RECORDS = 20, 30


@dataclass(frozen=True)
class Covered:
    """The days for which the caller says that a log is whole. None is no limit."""

    first: date | None = None
    last: date | None = None


@dataclass(frozen=True)
class FittedLog:
    """The rhythm of the log that a model was fitted on.

    begun_by: the day of its tenth record. No log is asked for history from before then.
    longest_silence: the most days without a record, while the fitted rows' windows looked on.
    crowd: how many entities it takes to speak for the whole log.
    usual_history: the days of log behind the middle fitted row.
    """

    begun_by: date
    longest_silence: int
    crowd: int
    usual_history: int

    @classmethod
    def of(cls, batch: Batch, need: HistoryNeed) -> Self | None:
        histories = batch.histories(need.table, in_hindsight=False)
        log, at = histories.grouped.log, histories.queries.clock.days(histories.queries.at)
        days, counts = _active_days(log)
        if counts.sum() < FEWEST_ROWS or len(at) == 0:
            return None
        begun_by = int(days[np.searchsorted(counts.cumsum(), FEWEST_ROWS)])
        days = np.append(days, max(at.max(), days[-1]))
        is_watched = (days[1:] >= at.min() - need.reach_days) & (days[:-1] <= at.max())
        # A few records usually show a crowd, which spares counting the entities of them all.
        entities = _entities(log, np.arange(len(log.times)) % (len(log.times) // 1_000 + 1) == 0)
        entities = entities if entities >= 2 * _CROWD else _entities(log, np.ones(len(log.times), np.bool_))
        return cls(
            date_of(begun_by),
            int(np.diff(days)[is_watched].max(initial=0)),
            min(entities // 2 + 1, _CROWD),
            max(int(np.median(at)) - begun_by, 0),
        )


@dataclass(frozen=True)
class Shortfall:
    table: str
    words: str


def shortfalls(
    batch: Batch, needs: Sequence[HistoryNeed], fitted: Mapping[str, FittedLog], stated: Mapping[str, Covered]
) -> list[Shortfall]:
    """Each log that plainly doesn't cover the rows' windows, or doesn't by the caller's own account."""
    found = []
    for need in needs:
        name, usual = need.table.stored.name, fitted.get(need.table.name)
        if (usual is None and name not in stated) or not need.is_checked_for(batch.rows):
            continue
        histories = batch.histories(need.table, in_hindsight=False)
        if len(histories.queries.at) == 0:
            continue
        if name in stated:
            words = _beyond_statement(stated[name], need, histories.queries, usual)
        else:
            assert usual is not None
            log = batch.database.whole_log(histories.grouped.log)
            words = _beyond_records(log, batch.database.extent(log), need, histories.queries, usual)
        if words:
            found.append(Shortfall(name, f'"{name}" {words}'))
    return found


def _beyond_statement(covered: Covered, need: HistoryNeed, queries: Queries, usual: FittedLog | None) -> str | None:
    if covered == Covered():
        return None
    first, last = _days_needed(need, queries, usual)
    if covered.last is not None and last > day_of(covered.last):
        return f"is stated to be whole up to {covered.last}, but the features read it up to {date_of(last)}."
    if covered.first is not None and first < day_of(covered.first):
        return f"is stated to be whole from {covered.first}, but the features need {need!r}, from {date_of(first)}."
    return None


def _beyond_records(
    log: Log, extent: tuple[int, int], need: HistoryNeed, queries: Queries, usual: FittedLog
) -> str | None:
    day = DAY_SECONDS * log.clock.per_second
    lag = min(max(need.days or _LONGEST_LAG, _SHORTEST_LAG), _LONGEST_LAG)
    reach = max(need.reach_days, usual.usual_history * need.accumulates)
    # Nearly every call ends here, before any work on the calendar or the records.
    is_recent = int(queries.at.max()) <= extent[1] + (lag - 1) * day
    is_long = extent[0] <= max(int(queries.at.min()) - reach * day, day_of(usual.begun_by) * day)
    if extent[0] == NEVER or (is_recent and is_long):
        return None
    starts, ends = log.clock.days(np.array(extent)).tolist()
    first, last = _days_needed(need, queries, usual)
    # An export lacks the period that is still running, and the one before that is dated by its start.
    awaited = max((2 * wait.period.seconds // DAY_SECONDS for wait in log.spec.waits if wait.period), default=0)
    if last - ends > lag + awaited and _is_abrupt(log, ends, ends - last, usual):
        return f"has no record after {date_of(ends)}, but the features read it up to {date_of(last)}."
    if starts - first > max(_SHORTEST_LAG, _LATE_START * reach) and _is_abrupt(log, starts, starts - first, usual):
        return f"has no record before {date_of(starts)}, but the features need {need!r}, from {date_of(first)}."
    return None


def _days_needed(need: HistoryNeed, queries: Queries, usual: FittedLog | None) -> tuple[int, int]:
    edges = [edges_of(window) for window in need.windows]
    ends = np.maximum.reduce([queries.times(end) for _, end in edges])
    starts = [queries.times(start) for start, _ in edges if start is not None]
    if need.accumulates and usual is not None:
        # Nobody can tell when a log should have begun. Half of what the model is used to is plainly too little.
        starts.append(queries.now - min(usual.usual_history // 2, 36_500) * DAY_SECONDS * queries.clock.per_second)
    if not starts:
        return NEVER, int(queries.clock.days(ends - 1).max())
    earliest = np.minimum.reduce(starts)
    if queries.observed_from is not None:
        earliest = np.maximum(earliest, queries.observed_from)
    first, last = queries.clock.days(np.array([earliest.min(), ends.max() - 1])).tolist()
    return first if usual is None else max(first, day_of(usual.begun_by)), last


def _is_abrupt(log: Log, edge: int, inward: int, usual: FittedLog) -> bool:
    """Whether a gap is longer than the log's rhythm explains, with a crowd active for as long on its other side."""
    gap = abs(inward)
    if gap <= SILENCE_ALLOWANCE * usual.longest_silence:
        return False
    silences = np.diff(_active_days(log)[0])
    if gap <= SILENCE_ALLOWANCE * silences[silences <= _LONGEST_RHYTHM].max(initial=0):
        return False
    is_near = (np.abs(log.clock.days(log.times) - edge) < gap) & (True if log.is_usable is None else log.is_usable)
    return bool(is_near.sum() >= _FEWEST_RECORDS and _entities(log, is_near) >= usual.crowd)


def _active_days(log: Log) -> tuple[Integers, Integers]:
    """The days that have records, in order, and how many each has."""
    return daily_counts(log.clock.days(log.times if log.is_usable is None else log.times[log.is_usable]))


def _entities(log: Log, among: Flags) -> int:
    return pl.DataFrame({str(n): part.values.filter(among) for n, part in enumerate(log.key)}).n_unique()
