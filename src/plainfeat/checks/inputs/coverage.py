"""Detects missing data in an event log: a gap, a late start or an early end. Quiet periods are allowed.

Missing records would otherwise be read as "no activity". Times are seconds since 1970, unless a name says days.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from plainfeat.checks.history import MONTH_DAYS, YEAR_DAYS, HistoryNeed
from plainfeat.checks.inputs.log_health import PAUSE_ALLOWANCE, SEASON_SLACK, Stretch, is_yearly
from plainfeat.checks.inputs.samples import RecordSample
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import AllHistory, LastEvents, Window
from plainfeat.engine.batch import Batch
from plainfeat.engine.times.clock import NEVER, date_of, day_of
from plainfeat.engine.windows.queries import Queries, edge_times, edges_of
from plainfeat.kernels.arrays import Integers, sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Floats, as_numbers
from plainfeat.thresholds import NOTABLE_SHARE, STRAY_SHARE

# A log's last record may be this much earlier than the features need, for example after a long weekend. The missing
# days must also be at most half of each feature's time window.
_LONG_WEEKEND = 4.5 * DAY_SECONDS
# Sets the longest gap that an event log may have, for a feature that reads an entity's latest n records. If an entity's
# latest record is usually 3 days old, the limit is (n + `_SPARE_RECORDS`) * 3 days.
_SPARE_RECORDS = 2
# An event log may start a little later than the features need, without an error. The allowed delay is this many days,
# or `NOTABLE_SHARE` of the longest time window, whichever is longer.
_LATE_START_DAYS = 2
# The very longest gaps in a training log are treated as accidents, such as outages, and are ignored when the longest
# normal gap is measured. At most this many gaps are ignored.
_MOST_ACCIDENTS = 3
# A gap in a log is normal if a similar gap is nearby: within `_NEARBY_LENGTHS` times the length of the gap being
# tested, or within `_NEARBY` seconds.
_NEARBY_LENGTHS, _NEARBY = 20, 35 * DAY_SECONDS
# A log may have a gap every year. A gap shorter than this must fall on the same date each year to count as yearly. A
# longer gap may fall on different dates, as the Easter holiday does.
_SHORTEST_MOVING = 3 * DAY_SECONDS


@dataclass(frozen=True)
class Covered:
    """The first and last day for which the user says that an event log is complete. None means no limit."""

    first: date | None = None
    last: date | None = None


class LogGap(NamedTuple):
    """A range of `days` missing from an event log. `words` is a message such as "has no record after ..."."""

    words: str
    days: Stretch


@dataclass(frozen=True)
class DaysRead:
    """The time span of an event log that the features read for one batch of prediction rows."""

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
        """The start and end times of each time window, for up to 101 prediction times, including the latest."""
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
        """Return, for each prediction row, the days of its window inside `stretch`, and the window's total days.

        `stretch` is a range of days. A window with no start is assumed to be `unbounded_days` long.
        """
        (start, end), queries = edges_of(window), self.queries
        last = self.days(queries.times(end) - 1)
        first = last - unbounded_days if start is None else self.days(queries.times(start))
        if queries.observed_from is not None:
            first = np.maximum(first, self.days(queries.observed_from))
        return np.minimum(last, stretch.last) - np.maximum(first, stretch.first) + 1, last - first + 1

    def share(self, window: Window, stretch: Stretch | None) -> float:
        """Return 1 if every row's time window is inside `stretch`, 0 if no window overlaps it, and otherwise 0.5."""
        if stretch is None:
            return 1
        within, whole = self.days_within(window, stretch, 1_000 * YEAR_DAYS)
        return 0 if within.max() <= 0 else 1 if (within >= whole).all() else 0.5

    def share_harmed(self, start: float, end: float, spare: float = math.inf, age: float | None = None) -> float:
        """Return the share of prediction rows that are harmed if the records from `start` to `end` are missing.

        A row is harmed if one of its time windows loses more than half of its length, or more than `spare` seconds.
        `age` is the usual age of an entity's latest record. If it is given, a feature that reads only the latest n
        records is also harmed by losing more than `(n + _SPARE_RECORDS) * age` seconds.
        """
        is_harmed = np.zeros(1, np.bool_)
        for node in self.need.aggregates:
            first, last = self._edges[node.window]
            most = np.minimum((last - first) / 2, spare)
            if age is not None and (count := _latest_records(node)):
                most = np.minimum(most, (count + _SPARE_RECORDS) * age)
            is_harmed = is_harmed | (np.minimum(last, end) - np.maximum(first, start) > most)
        return float(np.mean(is_harmed))

    def first(self, usual: "UsualTiming | None") -> int:
        """Return the first day of the log that the features' time windows need, or NEVER if there is none."""
        queries, need = self.queries, self.need
        starts = [queries.times(start) for start, _ in map(edges_of, need.windows) if start is not None]
        if need.accumulates and usual is not None:
            # A feature such as an all-time total has no fixed start. It is taken to need half as many days of history
            # as a typical training row had.
            starts.append(queries.now - min(usual.history_days // 2, 36_500) * DAY_SECONDS * queries.clock.per_second)
        if not starts:
            return NEVER
        earliest = np.minimum.reduce(starts)
        if queries.observed_from is not None:
            earliest = np.maximum(earliest, queries.observed_from)
        first = int(self.days(earliest.min(keepdims=True))[0])
        return first if usual is None else max(first, day_of(usual.begun_by))


@dataclass(frozen=True)
class UsualTiming:
    """Describes the timing of an event log's records in the training data.

    - `begun_by`: the day of the tenth record. New data never needs history from before that day.
    - `history_days`: the median number of days of history before a training row's prediction time.
    - `silence`: the longest normal gap between records, in seconds, in the period that the features read. Rare and
      yearly gaps are not counted.
    - `pauses`: the first and last day of each unusually long gap, such as a yearly closure or an outage.
    - `age`: the median time from an entity's latest record to the prediction time, if that is known.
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
        ticks = sorted_unique(records.log.times[records.places])
        ticks = np.append(ticks, max(at.max(), ticks[-1]))
        times, days, pauses = ticks / per_second, read.days(ticks), records.daily.pauses
        is_met = (times[1:] >= at.min() / per_second - read.need.reach_days * DAY_SECONDS) & (ticks[:-1] <= at.max())
        for pause in (pause for pause in pauses if is_yearly(pause, pauses)):
            is_met &= (days[1:] <= pause.first) | (days[:-1] >= pause.last)
        lengths = np.diff(times)
        met = np.flatnonzero(is_met)[np.argsort(-lengths[is_met], kind="stable")]
        accidents = min(int(STRAY_SHARE * len(met)), _MOST_ACCIDENTS)
        silence = float(lengths[met[accidents]]) if len(met) else 0.0
        rare = (Stretch(*days[n : n + 2]) for n in met[:accidents] if lengths[n] > PAUSE_ALLOWANCE * silence)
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


class RecordTimes:
    """Holds the times of a sample of new records, to compare their gaps with the `usual` gaps in training.

    - `silences`: the gaps between consecutive record times, in seconds.
    - `crowd`: a gap counts as missing data only if at least this many entities are active just before or after it.
    - `step`: the median time between records.
    - `wait`: the median delay from a record's time until the record becomes available.
    """

    def __init__(self, records: RecordSample, usual: UsualTiming, crowd: int) -> None:
        self.records, self._usual, self._crowd, log = records, usual, crowd, records.log
        self._each: Floats = log.times[records.places] / log.clock.per_second
        self.times = sorted_unique(self._each)
        self.silences = np.diff(self.times)
        self.step = float(np.median(self.silences)) if len(self.silences) else 0.0
        # An exported log lacks records that are not available yet, such as the current month's total. The usual delay
        # from a record's time until it is available is measured, so that such records are not reported as missing.
        known = log.times if log.known_after is None or log.spec.scheduled else log.known_after
        waits = (known[records.places] / log.clock.per_second - self._each)[known[records.places] < NEVER - 1]
        self.wait = float(np.median(waits)) if len(waits) else 0.0

    def is_abrupt(self, start: float, end: float) -> bool:
        """Return whether a gap without records, from `start` to `end`, looks like missing data.

        It does if the gap is unusual for this log, and many entities have records just before or after it.
        """
        if end - start <= PAUSE_ALLOWANCE * self._usual.silence or len(self.times) == 0:
            return False
        # `self.times` is only a sample of the records, so its last time can be well before the gap starts. In that
        # case, count the active entities just before that last time.
        before, reach = min(start, self.times[-1]), max(end - start, MONTH_DAYS * DAY_SECONDS)
        if self._is_rhythm(start, end, before):
            return False
        side = (end, end + reach) if end <= self.times[0] else (before - reach, before)
        is_beside = (self._each >= side[0]) & (self._each <= side[1])
        crowd = self.records.daily.entities.filter(is_beside).n_unique()
        return bool(is_beside.sum() >= max(FEWEST_ROWS, PAUSE_ALLOWANCE * self._crowd) and crowd >= self._crowd)

    def _is_rhythm(self, start: float, end: float, before: float) -> bool:
        """Return whether the gap in the records from `start` to `end` is normal for this log.

        The gap is normal if the log has a similar gap on about the same date in another year. The gap is also normal if
        the log has a similar gap shortly before or after it, unless that nearby gap is a yearly closure.
        """
        length, middle = end - start, (start + end) / 2
        is_like = (PAUSE_ALLOWANCE * self.silences >= length) & ((self.times[1:] <= start) | (self.times[:-1] >= end))
        own = np.column_stack([self.times[:-1], self.times[1:]])[is_like]
        fitted = [(day_of(first), day_of(last) + 1) for first, last in self._usual.pauses]
        # Old history may be only partly loaded, and then its gaps do not show what is normal. So count the days with
        # records in the month before each gap. Another gap is used for comparison only if its count is at least half of
        # the count for the gap from `start` to `end`.
        days, ends = np.unique(self.times // DAY_SECONDS), np.append(own[:, 0], before) // DAY_SECONDS
        active = np.searchsorted(days, ends, "right") - np.searchsorted(days, ends - MONTH_DAYS)
        like = np.concatenate([own[2 * active[:-1] >= active[-1]], np.reshape(fitted, (-1, 2)) * DAY_SECONDS])
        like = like[PAUSE_ALLOWANCE * np.ptp(like, axis=1) >= length]
        year, lengths = UNIT_SECONDS["y"], np.ptp(like, axis=1)
        apart = np.abs((like.mean(axis=1) - middle + year / 2) % year - year / 2)
        slack = np.where(lengths < _SHORTEST_MOVING, 1, SEASON_SLACK) * DAY_SECONDS
        if (apart <= slack + np.maximum(lengths - length, 0) / 2).any():
            return True
        reach = max(_NEARBY_LENGTHS * length, _NEARBY)
        nearby = own[(own[:, 1] >= before - reach) & (own[:, 0] <= end + reach)]
        others = [Stretch(*days) for days in (like // DAY_SECONDS).astype(int).tolist()]
        return not all(is_yearly(Stretch(*days), others) for days in (nearby // DAY_SECONDS).astype(int).tolist())


def unstated_days(covered: Covered, read: DaysRead, usual: UsualTiming | None) -> Iterator[LogGap]:
    """Yield the days that the features need but that are outside `covered`.

    `covered` is the period for which the log is declared to be complete.
    """
    if covered.last is not None and read.last > day_of(covered.last):
        words = f"is stated to be whole up to {covered.last}, but the features read it up to {date_of(read.last)}."
        yield LogGap(words, Stretch(day_of(covered.last) + 1, read.last))
    elif covered.first is not None and (first := read.first(usual)) < day_of(covered.first):
        needed = f"{read.need!r}, from {date_of(first)}"
        words = f"is stated to be whole from {covered.first}, but the features need {needed}."
        yield LogGap(words, Stretch(first, day_of(covered.first) - 1))


def short_ends(
    extent: tuple[int, int], read: DaysRead, usual: UsualTiming, timing: Callable[[], RecordTimes]
) -> Iterator[LogGap]:
    """Yield the missing days of an event log that ends too early or starts too late.

    `extent` holds the times of the log's first and last record. `timing` reads the records, which would slow down
    serving, so it is called only if `extent` suggests that days are missing.
    """
    clock, need, at = read.queries.clock, read.need, read.queries.at
    if extent[0] == NEVER:
        return
    is_harmed = partial(read.share_harmed, end=math.inf, spare=_LONG_WEEKEND, age=usual.age)
    begins, ends = (ticks / clock.per_second for ticks in extent)
    needed_until = read.end if need.table.scheduled else int(at.max()) / clock.per_second
    if needed_until - ends > PAUSE_ALLOWANCE * usual.silence and is_harmed(ends):
        due, end = ends + timing().step + timing().wait, read.end
        if is_harmed(due) and timing().is_abrupt(ends, end - timing().wait):
            last, needed = (_time_words(read, moment, end - ends) for moment in (ends, end))
            days = Stretch(read.day_of(due), read.last)
            yield LogGap(f"has no record after {last}, but the features read it up to {needed}.", days)
    reach = max(need.reach_days, usual.history_days if need.accumulates else 0)
    if begins > max(int(at.min()) / clock.per_second - reach * DAY_SECONDS, day_of(usual.begun_by) * DAY_SECONDS):
        first, starts = read.first(usual), read.day_of(begins)
        is_late = starts - first > max(_LATE_START_DAYS, NOTABLE_SHARE * reach)
        if is_late and timing().is_abrupt(begins - (starts - first) * DAY_SECONDS, begins):
            words = f"has no record before {date_of(starts)}, but the features need {need!r}, from {date_of(first)}."
            yield LogGap(words, Stretch(first, starts - 1))


def holes(timing: RecordTimes, read: DaysRead, is_open: bool) -> Iterator[LogGap]:
    """Yield the gaps in an event log that affect the features.

    A gap is either a run of days with very few records, or a period with no record at all. A period with no record
    counts only if it covers much of a time window for most prediction rows.

    `is_open` means that the log has newer records than those in `timing`. The end of the log is then not checked.
    """
    daily = timing.records.daily

    def is_abrupt(days: Stretch) -> bool:
        return timing.is_abrupt((days.first - 1) * DAY_SECONDS, (days.last + 1) * DAY_SECONDS)

    # A table of future events, such as bookings, always has fewer records near its end. That is not missing data.
    thins_out = read.need.table.scheduled and read.need.table.known is not None
    end = None if is_open or thins_out else daily.early_end(read.last - int(timing.wait // DAY_SECONDS))
    if end is not None and is_abrupt(end):
        last, needed = date_of(int(daily.active[-1])), date_of(end.last)
        yield LogGap(f"has hardly any record after {last}, but the features read it up to {needed}.", end)
    # The `if` saves time: the days of the prediction rows are computed only if the log has a long gap, which is rare.
    for days in daily.outages(np.unique(read.days(read.queries.now))) if daily.pauses else ():
        lost = max(read.days_within(window, days, MONTH_DAYS)[0].max() for window in read.need.windows)
        if lost * DAY_SECONDS > _LONG_WEEKEND and is_abrupt(days):
            yield LogGap(f"has a hole: it has hardly any record {days}, and the features read those days.", days)
    earliest = int(read.queries.now.min()) / read.queries.clock.per_second - read.need.reach_days * DAY_SECONDS
    silences = np.where((timing.times[1:] > earliest) & (timing.times[:-1] < read.end), timing.silences, 0)
    if silences.any():
        start, stop = timing.times[silences.argmax() :][:2].tolist()
        if read.share_harmed(start + timing.step, stop) > 0.5 and timing.is_abrupt(start, stop):
            between = " and ".join(_time_words(read, moment, 0) for moment in (start, stop))
            days = Stretch(read.day_of(start + timing.step), read.day_of(stop - 1))
            yield LogGap(f"has a hole: it has no record between {between}, which leaves a window nearly empty.", days)


def _latest_records(node: Aggregate) -> int:
    """Return n if the aggregate depends mainly on an entity's latest n records. Otherwise return 0."""
    if isinstance(node.window, LastEvents):
        return node.window.count
    reads_the_latest = node.function == "latest" or AGGREGATES[node.function].aspect == "recency"
    return int(reads_the_latest and node.window == AllHistory())


def _time_words(read: DaysRead, seconds: float, silence: float) -> str:
    """Format a time as a date. Add the time of day if `silence`, a gap's length in seconds, is under two days.

    If `silence` is above 0, the date is at most the last day that the features read. For example, a window that ends at
    midnight at the start of 1 March is shown as ending on the last day of February.
    """
    wall = int(read.queries.clock.wall_seconds(np.array([math.floor(seconds) * read.queries.clock.per_second]))[0])
    day, minutes = divmod(wall // 60, 24 * 60)
    if silence < 2 * DAY_SECONDS and minutes:
        return f"{date_of(day)} {minutes // 60:02}:{minutes % 60:02}"
    return str(date_of(min(day, read.last) if silence else day))
