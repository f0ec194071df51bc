"""Tells a log that is stale, cut short or holed, which would read as "no activity", from one that is merely quiet.

Times here are seconds since 1970, or whole days where a name says so.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from plainfeat.checks.history import HistoryNeed
from plainfeat.checks.inputs.log_health import YEAR_DAYS, YEARLY_SLACK, Stretch, is_yearly
from plainfeat.checks.inputs.samples import RecordSample
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import AllHistory, LastEvents, Window
from plainfeat.engine.batch import Batch
from plainfeat.engine.times.clock import NEVER, date_of, day_of
from plainfeat.engine.windows.queries import Queries, edge_times, edges_of
from plainfeat.kernels.arrays import Integers
from plainfeat.models.bases import FEWEST_ROWS, Floats, as_numbers

# A window may lose a long weekend, but no more than half of itself. One of the latest n records may lose n and a few.
_LONG_WEEKEND, _SPARE_RECORDS = 4.5 * DAY_SECONDS, 2
# A log may begin two days late, or this share of the longest window.
_LATE_START_DAYS, _LATE_START = 2, 0.1
# A silence may last this much longer than any before it.
_ALLOWANCE = 1.5
# One fitted silence in so many may be an accident and not the log's rhythm, up to this many in all.
_ACCIDENT_EVERY, _MOST_ACCIDENTS = 30, 3
# A silence is compared with those within so many of its lengths, and at least five weeks.
_NEARBY_LENGTHS, _NEARBY = 20, 35 * DAY_SECONDS
# A window with no start, such as that of the latest record, rests mostly on so many days.
_RECENT_DAYS = 30
# Fewer records than this show no pace.
_FEWEST_RECORDS = 12
# A closure of under three days is a holiday with a fixed date. A longer one may move with the moon.
_SHORTEST_MOVING = 3 * DAY_SECONDS


@dataclass(frozen=True)
class Covered:
    """The days for which the caller says that a log is whole. None is no limit."""

    first: date | None = None
    last: date | None = None


class Gap(NamedTuple):
    """`words` follow the log's name."""

    words: str
    days: Stretch


@dataclass(frozen=True)
class DaysRead:
    """The part of a log that some rows' windows read."""

    need: HistoryNeed
    queries: Queries

    @cached_property
    def last(self) -> int:
        return self.day_of(math.ceil(self.end) - 1)

    @cached_property
    def end(self) -> float:
        return max(float(ends.max()) for _, ends in self._edges.values())

    @cached_property
    def _edges(self) -> dict[Window, list[Floats]]:
        """Where each window starts and ends, for the latest row and up to a hundred others."""
        clock, now = self.queries.clock, self.queries.now
        now, never = np.append(now[:: len(now) // 100 + 1], now.max()), np.array([-np.inf])
        return {
            window: [edge_times(clock, now, edge) / clock.per_second if edge else never for edge in edges_of(window)]
            for window in self.need.windows
        }

    def days(self, ticks: Integers) -> Integers:
        return self.queries.clock.days(ticks)

    def day_of(self, seconds: float) -> int:
        return int(self.days(np.array([math.floor(seconds) * self.queries.clock.per_second]))[0])

    def days_within(self, window: Window, stretch: Stretch, unbounded_days: int) -> tuple[Integers, Integers]:
        """For each row, how many of its days the window reads, and how many days in all."""
        (start, end), queries = edges_of(window), self.queries
        last = self.days(queries.times(end) - 1)
        first = last - unbounded_days if start is None else self.days(queries.times(start))
        if queries.observed_from is not None:
            first = np.maximum(first, self.days(queries.observed_from))
        return np.minimum(last, stretch.last) - np.maximum(first, stretch.first) + 1, last - first + 1

    def share(self, window: Window, stretch: Stretch | None) -> float:
        """0 if no row's window reads these days, 1 if every row's reads only them, or else a half. None is all days."""
        if stretch is None:
            return 1
        within, whole = self.days_within(window, stretch, 1_000 * YEAR_DAYS)
        return 0 if within.max() <= 0 else 1 if (within >= whole).all() else 0.5

    def share_harmed(self, start: float, end: float, spare: float = math.inf, age: float | None = None) -> float:
        """That of the rows with a window that has half of its time, or over `spare`, between these times."""
        is_harmed = np.zeros(1, np.bool_)
        for node in self.need.aggregates:
            first, last = self._edges[node.window]
            most = np.minimum((last - first) / 2, spare)
            if age is not None and (count := _latest_records(node)):
                most = np.minimum(most, (count + _SPARE_RECORDS) * age)
            is_harmed = is_harmed | (np.minimum(last, end) - np.maximum(first, start) > most)
        return float(np.mean(is_harmed))

    def first(self, usual: "Rhythm | None") -> int:
        """The first day that is needed, or NEVER if no day is."""
        queries, need = self.queries, self.need
        starts = [queries.times(start) for start, _ in map(edges_of, need.windows) if start is not None]
        if need.accumulates and usual is not None:
            # Nobody can tell when a log should have begun. Half of what the model is used to is plainly too little.
            starts.append(queries.now - min(usual.history_days // 2, 36_500) * DAY_SECONDS * queries.clock.per_second)
        if not starts:
            return NEVER
        earliest = np.minimum.reduce(starts)
        if queries.observed_from is not None:
            earliest = np.maximum(earliest, queries.observed_from)
        first = int(self.days(earliest.min(keepdims=True))[0])
        return first if usual is None else max(first, day_of(usual.begun_by))


@dataclass(frozen=True)
class Rhythm:
    """How the records of a log came at fit.

    begun_by: the day of its tenth record. No log is asked for history from before then.
    history_days: the days of log behind the middle fitted row.
    silence: the longest time without a record that the fitted rows' windows met again and again.
    pauses: the first and last day of each silence that stood out, as a yearly closure or an accident does.
    age: how old an entity's latest record was for the middle fitted row, where that is known.
    """

    begun_by: date
    history_days: int
    silence: float
    pauses: tuple[tuple[date, date], ...] = ()
    age: float | None = None

    @classmethod
    def of(cls, batch: Batch, read: DaysRead, records: RecordSample) -> Self:
        per_second, at = records.log.clock.per_second, read.queries.at
        begun_by = int(np.sort(records.days)[max(FEWEST_ROWS * len(records.days) // len(records.log.times) - 1, 0)])
        ticks = np.unique(records.log.times[records.places])
        ticks = np.append(ticks, max(at.max(), ticks[-1]))
        times, days, pauses = ticks / per_second, read.days(ticks), records.daily.pauses
        is_met = (times[1:] >= at.min() / per_second - read.need.reach_days * DAY_SECONDS) & (ticks[:-1] <= at.max())
        for pause in (pause for pause in pauses if is_yearly(pause, pauses)):
            is_met &= (days[1:] <= pause.first) | (days[:-1] >= pause.last)
        met = np.flatnonzero(is_met)[np.argsort(-np.diff(times)[is_met], kind="stable")]
        accidents = min(len(met) // _ACCIDENT_EVERY, _MOST_ACCIDENTS)
        silence = float(np.diff(times)[met[accidents]]) if len(met) else 0.0
        rare = (
            Stretch(days[n], days[n + 1]) for n in met[:accidents] if times[n + 1] - times[n] > _ALLOWANCE * silence
        )
        pauses = pauses + [each for each in rare if Stretch(each.first + 1, each.last - 1) not in pauses]
        recency = Aggregate("time_since_latest", read.need.table, AllHistory(), setting="seconds")
        ages = as_numbers(batch.values([recency])[0].drop_nulls())
        return cls(
            date_of(begun_by),
            max(int(np.median(read.days(at))) - begun_by, 0),
            math.ceil(silence),
            tuple((date_of(int(pause.first)), date_of(int(pause.last))) for pause in pauses),
            math.ceil(np.median(ages)) if len(ages) >= FEWEST_ROWS else None,
        )


class Pace:
    """When a sample of a log's records came, beside the `usual` at fit. `crowd` entities speak for the whole log."""

    def __init__(self, records: RecordSample, usual: Rhythm, crowd: int) -> None:
        self.records, self._usual, self._crowd, log = records, usual, crowd, records.log
        self._each: Floats = log.times[records.places] / log.clock.per_second
        self.times = np.unique(self._each)
        self.silences = np.diff(self.times)
        self.step = float(np.median(self.silences)) if len(self.silences) else 0.0
        # An export lacks the records that aren't known yet, such as that of a period which is still running.
        known = log.times if log.known_after is None or log.spec.scheduled else log.known_after
        waits = (known[records.places] / log.clock.per_second - self._each)[known[records.places] < NEVER - 1]
        self.wait = float(np.median(waits)) if len(waits) else 0.0

    def is_abrupt(self, start: float, end: float) -> bool:
        """Whether a silence is more than the log's rhythm explains, with a crowd active beside it."""
        if end - start <= _ALLOWANCE * self._usual.silence or len(self.times) == 0:
            return False
        # Records that were added, or left out of the sample, came at the pace of the last ones here.
        before, reach = min(start, self.times[-1]), max(end - start, _RECENT_DAYS * DAY_SECONDS)
        if self._is_rhythm(start, end, before):
            return False
        side = (end, end + reach) if end <= self.times[0] else (before - reach, before)
        is_beside = (self._each >= side[0]) & (self._each <= side[1])
        crowd = self.records.daily.entities.filter(is_beside).n_unique()
        return bool(is_beside.sum() >= max(_FEWEST_RECORDS, _ALLOWANCE * self._crowd) and crowd >= self._crowd)

    def _is_rhythm(self, start: float, end: float, before: float) -> bool:
        """Whether a silence about as long came in the same season, or came nearby and is not another season's."""
        length, middle = end - start, (start + end) / 2
        is_like = (_ALLOWANCE * self.silences >= length) & ((self.times[1:] <= start) | (self.times[:-1] >= end))
        own = np.column_stack([self.times[:-1], self.times[1:]])[is_like]
        fitted = [(day_of(first), day_of(last) + 1) for first, last in self._usual.pauses]
        # A time in which the log had far fewer days with records, such as a backfill, says nothing of this one.
        days, ends = np.unique(self.times // DAY_SECONDS), np.append(own[:, 0], before) // DAY_SECONDS
        active = np.searchsorted(days, ends, "right") - np.searchsorted(days, ends - _RECENT_DAYS)
        like = np.concatenate([own[2 * active[:-1] >= active[-1]], np.reshape(fitted, (-1, 2)) * DAY_SECONDS])
        like = like[_ALLOWANCE * np.ptp(like, axis=1) >= length]
        year, lengths = 365.25 * DAY_SECONDS, np.ptp(like, axis=1)
        apart = np.abs((like.mean(axis=1) - middle + year / 2) % year - year / 2)
        slack = np.where(lengths < _SHORTEST_MOVING, 1, YEARLY_SLACK) * DAY_SECONDS
        if (apart <= slack + np.maximum(lengths - length, 0) / 2).any():
            return True
        reach = max(_NEARBY_LENGTHS * length, _NEARBY)
        nearby = own[(own[:, 1] >= before - reach) & (own[:, 0] <= end + reach)]
        others = [Stretch(*days) for days in (like // DAY_SECONDS).astype(int).tolist()]
        return not all(is_yearly(Stretch(*days), others) for days in (nearby // DAY_SECONDS).astype(int).tolist())


def beyond_statement(covered: Covered, read: DaysRead, usual: Rhythm | None) -> Iterator[Gap]:
    if covered.last is not None and read.last > day_of(covered.last):
        words = f"is stated to be whole up to {covered.last}, but the features read it up to {date_of(read.last)}."
        yield Gap(words, Stretch(day_of(covered.last) + 1, read.last))
    elif covered.first is not None and (first := read.first(usual)) < day_of(covered.first):
        words = (
            f"is stated to be whole from {covered.first}, but the features need {read.need!r}, from {date_of(first)}."
        )
        yield Gap(words, Stretch(first, day_of(covered.first) - 1))


def short_ends(extent: tuple[int, int], read: DaysRead, usual: Rhythm, pace: Callable[[], Pace]) -> Iterator[Gap]:
    """A log that is stale, or begins too late. `extent` is its first and last time, in ticks.

    A served row can't wait, so the records are looked at only where the extent alone gives cause.
    """
    clock, need, at = read.queries.clock, read.need, read.queries.at
    if extent[0] == NEVER:
        return
    is_harmed = partial(read.share_harmed, end=math.inf, spare=_LONG_WEEKEND, age=usual.age)
    begins, ends = (ticks / clock.per_second for ticks in extent)
    needed_until = read.end if need.table.scheduled else int(at.max()) / clock.per_second
    if needed_until - ends > _ALLOWANCE * usual.silence and is_harmed(ends):
        due, end = ends + pace().step + pace().wait, read.end
        if is_harmed(due) and pace().is_abrupt(ends, end - pace().wait):
            last, needed = (_time_words(read, moment, end - ends) for moment in (ends, end))
            days = Stretch(read.day_of(due), read.last)
            yield Gap(f"has no record after {last}, but the features read it up to {needed}.", days)
    reach = max(need.reach_days, usual.history_days * need.accumulates)
    if begins > max(int(at.min()) / clock.per_second - reach * DAY_SECONDS, day_of(usual.begun_by) * DAY_SECONDS):
        first, starts = read.first(usual), read.day_of(begins)
        is_late = starts - first > max(_LATE_START_DAYS, _LATE_START * reach)
        if is_late and pace().is_abrupt(begins - (starts - first) * DAY_SECONDS, begins):
            words = f"has no record before {date_of(starts)}, but the features need {need!r}, from {date_of(first)}."
            yield Gap(words, Stretch(first, starts - 1))


def holes(pace: Pace, read: DaysRead, is_open: bool) -> Iterator[Gap]:
    """Days with next to no records, and any silence that empties the windows of most rows.

    is_open: whether records were added after these, so that their end is not the log's.
    """
    daily = pace.records.daily

    def is_abrupt(days: Stretch) -> bool:
        return pace.is_abrupt((days.first - 1) * DAY_SECONDS, (days.last + 1) * DAY_SECONDS)

    # A plan that is announced bit by bit, as bookings are, thins out toward its end.
    thins_out = read.need.table.scheduled and read.need.table.known is not None
    end = None if is_open or thins_out else daily.early_end(read.last - int(pace.wait // DAY_SECONDS))
    if end and is_abrupt(end):
        last, needed = date_of(daily.last_day), date_of(end.last)
        yield Gap(f"has hardly any record after {last}, but the features read it up to {needed}.", end)
    for days in daily.outages():
        lost = max(read.days_within(window, days, _RECENT_DAYS)[0].max() for window in read.need.windows)
        is_read = lost * DAY_SECONDS > _LONG_WEEKEND
        if is_read and is_abrupt(days) and not daily.is_closure(days, np.unique(read.days(read.queries.now))):
            yield Gap(f"has a hole: it has hardly any record {days}, and the features read those days.", days)
    earliest = int(read.queries.now.min()) / read.queries.clock.per_second - read.need.reach_days * DAY_SECONDS
    silences = np.where((pace.times[1:] > earliest) & (pace.times[:-1] < read.end), pace.silences, 0)
    if silences.any():
        start, stop = pace.times[silences.argmax() :][:2].tolist()
        if read.share_harmed(start + pace.step, stop) > 0.5 and pace.is_abrupt(start, stop):
            between = " and ".join(_time_words(read, moment, 0) for moment in (start, stop))
            days = Stretch(read.day_of(start + pace.step), read.day_of(stop - 1))
            yield Gap(f"has a hole: it has no record between {between}, which leaves a window nearly empty.", days)


def _latest_records(node: Aggregate) -> int:
    """How many of an entity's latest records decide its value, or 0 if older ones count as much."""
    if isinstance(node.window, LastEvents):
        return node.window.count
    return int(
        node.window == AllHistory() and (node.function == "latest" or AGGREGATES[node.function].aspect == "recency")
    )


def _time_words(read: DaysRead, seconds: float, silence: float) -> str:
    """The date, with the time of day where the silence is short. An end at midnight is that of the day before."""
    wall = int(read.queries.clock.wall_seconds(np.array([math.floor(seconds) * read.queries.clock.per_second]))[0])
    day, minutes = divmod(wall // 60, 24 * 60)
    if silence < 2 * DAY_SECONDS and minutes:
        return f"{date_of(day)} {minutes // 60:02}:{minutes % 60:02}"
    return str(date_of(min(day, read.last) if silence else day))
