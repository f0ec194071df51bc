"""Records per active entity, period by period. More customers leave it alone; logging each visit twice doubles it."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.chance import Gap, rounded, wobble_of
from plainfeat.checks.changes import Change, Series
from plainfeat.checks.history import HistoryNeed
from plainfeat.checks.inputs.samples import stored_log
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.wording.words import identified, listed
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import date_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers
from plainfeat.models.metrics import number_words

# Whole weeks, where the log is long enough, so that weekends don't show.
_PERIODS = tuple(map(Duration.parse, ("7d", "14d", "28d", "91d", "364d")))
_SHORT_PERIODS = tuple(map(Duration.parse, ("1d", "1h")))
_BY_SECONDS = {period.seconds: period for period in (*_PERIODS, *_SHORT_PERIODS)}
_FEWEST_PERIODS, _MOST_PERIODS = 3, 60
# Where most active entities have one record in a period, more records show only as more entities.
_RECORDS_EACH = 2.0
_FEWEST_RECORDS = 30
_SAMPLED_RECORDS, _FEWEST_SAMPLED_ENTITIES = 200_000, 2_000
_LEAST_JUMP = math.log(1.2)


@dataclass(frozen=True)
class Level:
    """One period, which begins at `start`. `error` is relative."""

    start: int
    records_each: float
    error: float


class Records:
    """A log's records from `start` to before `end`, as far as it reaches. Of a large log, those of some entities."""

    def __init__(self, log: Log, start: int, end: int) -> None:
        self.clock = log.clock
        usable = True if log.is_usable is None else log.is_usable
        self.start = max(start, int(log.times.min(initial=end, where=usable)))
        self.end = min(end, int(log.passing(log.times.max(initial=start, where=usable, keepdims=True))[0]) + 1)
        is_within = (log.times >= self.start) & (log.times < self.end) & usable
        entities = pl.DataFrame({str(n): part.values for n, part in enumerate(log.key)}).hash_rows().to_numpy()
        if (count := np.count_nonzero(is_within)) > 2 * _SAMPLED_RECORDS:
            is_sampled = is_within & (entities < np.uint64(2**64 * _SAMPLED_RECORDS // int(count)))
            if pl.Series(entities[is_sampled]).n_unique() >= _FEWEST_SAMPLED_ENTITIES:
                is_within = is_sampled
        self._entities, self._times = entities[is_within], log.times[is_within]

    def levels(self, period: Duration) -> list[Level]:
        """Whole periods that have enough records, counted back from the end, the earliest first."""
        length = period.seconds * self.clock.per_second
        count = min((self.end - self.start) // length, _MOST_PERIODS)
        each = (
            pl.DataFrame({"entity": self._entities, "back": (self.end - 1 - self._times) // length})
            .filter(pl.col("back") < count)
            .group_by("entity", "back")
            .len()
            .group_by("back")
            .agg(mean=pl.mean("len"), spread=pl.std("len", ddof=0), entities=pl.len())
            .sort("back", descending=True)
        )
        return [
            # Counts vary at least as a Poisson's do, however few the entities.
            Level(self.end - (back + 1) * length, mean, max(spread, math.sqrt(mean - 1)) / mean / math.sqrt(entities))
            for back, mean, spread, entities in each.rows()
            if mean * entities >= _FEWEST_RECORDS
        ]

    def day_of(self, tick: int) -> date:
        return date_of(int(self.clock.days(np.array([tick]))[0]))

    def day_of_change(self, around: int, period: Duration, is_rise: bool) -> date:
        """The day, within a period or so either way, that best parts fewer records a day from more."""
        length = period.seconds * self.clock.per_second
        days: Integers = self.clock.days(self._times[np.abs(self._times - around) < 2 * length])
        daily = np.bincount(days - days.min())[1:-1] if len(days) else days
        if len(daily) < 2:
            return self.day_of(around)
        before, excess = np.arange(1, len(daily)), np.cumsum(daily - daily.mean())[:-1]
        contrast = (-excess if is_rise else excess) / np.sqrt(before * (len(daily) - before))
        return date_of(int(days.min()) + 2 + int(contrast.argmax()))


@dataclass(frozen=True)
class UsualActivity:
    """How many records an entity had in a period in which it had any."""

    period_seconds: int
    records_each: float
    wobble: float

    def __post_init__(self) -> None:
        if self.period_seconds not in _BY_SECONDS or not self.records_each >= 1:
            raise PlainfeatError("an active entity has at least one record in each of the usual periods")

    @classmethod
    def of(cls, records: Records) -> Self | None:
        seconds = (records.end - records.start) / records.clock.per_second
        fitting = [period for period in _BY_SECONDS.values() if _FEWEST_PERIODS * period.seconds <= seconds]
        found = None
        for period in [period for period in fitting if period in _PERIODS] or fitting[:1]:
            if len(levels := records.levels(period)) >= _FEWEST_PERIODS:
                usual = rounded(float(np.median([level.records_each for level in levels])))
                found = cls(period.seconds, usual, wobble_of(_gap(usual, level) for level in levels))
                if usual >= _RECORDS_EACH:
                    break
        return found

    @property
    def length(self) -> Duration:
        return _BY_SECONDS[self.period_seconds]

    def jump(self, batch: Batch, need: HistoryNeed) -> Change | None:
        """A change that still holds in the latest period. It names no features yet."""
        # Looking further back than the windows do finds the date of an older change.
        records = records_behind(batch, need, _MOST_PERIODS * self.length.seconds)
        if records is None or not (levels := records.levels(self.length)):
            return None
        ratios = np.log([level.records_each / self.records_each for level in levels])
        # The run of latest periods that stands out most, which evens out the chance in any one.
        lengths = np.arange(1, len(levels) + 1)
        means = np.cumsum(ratios[::-1]) / lengths
        run = int((np.abs(means) * np.sqrt(lengths)).argmax()) + 1
        mean, error = float(means[run - 1]), math.hypot(*(level.error for level in levels[-run:])) / run
        if not Gap(abs(mean), error).is_plain(_LEAST_JUMP, self.wobble) or ratios[-1] / mean < 0.5:
            return None
        since = None if run == len(levels) else records.day_of_change(levels[-run].start, self.length, mean > 0)
        each = f" per active {listed(list(map(identified, need.table.key)))}" if need.table.key else ""
        label, now = f"Records{each} in {self.length.counted()}", number_words(self.records_each * math.exp(mean))
        when = f"since about {since}" if since else f"at least since {records.day_of(levels[0].start)}"
        starts = records.clock.series(np.array([level.start for level in levels])).dt.strftime("%Y-%m-%dT%H:%MZ")
        values = tuple(round(level.records_each, 3) for level in levels)
        chart = Series(label, tuple(starts), values, self.records_each, str(since) if since else None)
        sentence = f"{label}: {now} {when}, against {number_words(self.records_each)} at fit."
        return Change("events", need.table.stored.name, (), sentence, chart, since)


def records_behind(batch: Batch, need: HistoryNeed, more_seconds: int = 0) -> Records | None:
    """The events that the rows' windows can reach, and at least a quarter's."""
    histories = batch.histories(need.table, in_hindsight=False)
    if need.table.role != "events" or need.table.time_unit or len(now := histories.queries.now) == 0:
        return None
    log, reach = stored_log(batch, need.table), max(need.reach_days, 91) * DAY_SECONDS + more_seconds
    return Records(log, max(int(now.min()) - reach * log.clock.per_second, -(2**62)), int(now.max()))


def _gap(usual: float, level: Level) -> Gap:
    return Gap(abs(math.log(level.records_each / usual)), level.error)
