"""Detects a jump in the records per active entity (such as a customer), a sign that events are logged twice."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.changes import MOST_STEPS, Change, RateChart
from plainfeat.checks.distributions import FEWEST_PERIODS, Distance, change_point, largest_variation, rounded
from plainfeat.checks.history import QUARTER_DAYS, HistoryNeed
from plainfeat.checks.inputs.log_health import hashes_of
from plainfeat.checks.inputs.samples import stored_log
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.wording.words import identified, listed
from plainfeat.engine.batch import Batch
from plainfeat.engine.times.clock import date_of
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Integers
from plainfeat.models.bases import Floats
from plainfeat.models.metrics import number_words
from plainfeat.thresholds import FEWEST_CASES, LARGE_SAMPLE, SMALL_SAMPLE

# The lengths of the periods in which records are counted. Whole weeks are used, so that each period has the same share
# of weekend days. A short event log uses days or hours.
_WEEKS = tuple(map(Duration.parse, ("7d", "14d", "28d", "91d", "364d")))
_PERIODS = {period.seconds: period for period in (*_WEEKS, Duration(1, "d"), Duration(1, "h"))}
# A period should be long enough for an active entity to have this many records in it, on average. In a shorter period,
# extra records mostly raise the number of active entities, and not the records per entity.
_RECORDS_EACH = 2.0
# A jump in the records per active entity is reported only if it is at least this large (a factor of 1.2).
_LEAST_JUMP = math.log(1.2)


class RecentEvents:
    """Holds the records of an event log that are recent enough for the features' time windows.

    It holds at least the quarter of a year before the earliest prediction time. `more_seconds` adds older history.
    """

    def __init__(self, batch: Batch, need: HistoryNeed, more_seconds: int = 0) -> None:
        log, now = stored_log(batch, need.table), batch.histories(need.table, in_hindsight=False).queries.now
        self.clock, usable = log.clock, True if log.is_usable is None else log.is_usable
        reach = (max(need.reach_days, QUARTER_DAYS) * DAY_SECONDS + more_seconds) * log.clock.per_second
        self.start = max(int(now.min()) - reach, int(log.times.min(initial=now.max(), where=usable)))
        last = log.passing(log.times.max(initial=self.start, where=usable, keepdims=True))
        self.end = min(int(now.max()), int(last[0]) + 1)
        is_kept = (log.times >= self.start) & (log.times < self.end) & usable
        entities = hashes_of(part.values for part in log.key).to_numpy()
        # A large log is sampled by entity, unless that would leave too few entities.
        if (parts := int(np.count_nonzero(is_kept)) // LARGE_SAMPLE) > 1:
            is_sampled = is_kept & (entities % parts == 0)
            is_kept = is_sampled if pl.Series(entities[is_sampled]).n_unique() >= SMALL_SAMPLE else is_kept
        self._entities, self._times = entities[is_kept], log.times[is_kept]

    def rates(self, period: Duration) -> tuple[Integers, Floats, Floats]:
        """Return three arrays: each period's start, its records per active entity, and that rate's error.

        The error is a relative standard error. Periods are counted back from `self.end`, and listed earliest first. A
        period with too few records is left out.
        """
        length = period.seconds * self.clock.per_second
        back, mean, spread, entities = (
            pl.DataFrame({"entity": self._entities, "back": (self.end - 1 - self._times) // length})
            .filter(pl.col("back") < min((self.end - self.start) // length, MOST_STEPS))
            .group_by("entity", "back")
            .len()
            .group_by("back")
            .agg(mean=pl.mean("len"), spread=pl.std("len", ddof=0), entities=pl.len())
            .filter(pl.col("mean") * pl.col("entities") >= FEWEST_CASES)
            .sort("back", descending=True)
            .to_numpy()
            .T
        )
        # The standard deviation of the records per entity is taken to be at least that of Poisson counts. Otherwise a
        # few entities with equal counts would give too small an error.
        errors = np.maximum(spread, np.sqrt(mean - 1)) / mean / np.sqrt(entities)
        return self.end - (back.astype(np.int64) + 1) * length, mean, errors

    def day_of(self, tick: int) -> date:
        return date_of(int(self.clock.days(np.array([tick]))[0]))

    def day_of_change(self, around: int, period: Duration) -> date:
        """Return the day on which the daily record count changes most. Search two periods each side of `around`."""
        days = self.clock.days(self._times[np.abs(self._times - around) < 2 * period.seconds * self.clock.per_second])
        # The first and the last day may be incomplete, so they are left out.
        if len(days) == 0 or len(daily := np.bincount(days - days.min())[1:-1]) < 2:
            return self.day_of(around)
        return date_of(int(days.min()) + 1 + change_point(daily.astype(np.float64), np.arange(1, len(daily))))


@dataclass(frozen=True)
class UsualActivity:
    """Stores the mean records per active entity per period in the training data, and how much it varied."""

    period_seconds: int
    records_each: float
    period_variation: float

    def __post_init__(self) -> None:
        if self.period_seconds not in _PERIODS or not self.records_each >= 1:
            raise PlainfeatError("an active entity has at least one record in each of the usual periods")

    @classmethod
    def of(cls, batch: Batch, need: HistoryNeed) -> Self | None:
        """Measure the records per active entity, using the shortest period that gives each entity enough records.

        If every period gives too few records, use the longest period for which the log has enough history. Return None
        if the log cannot be measured in this way.
        """
        if need.table.role != "events" or need.table.time_unit:
            return None
        events, found = RecentEvents(batch, need), None
        seconds = (events.end - events.start) / events.clock.per_second
        fitting = [period for period in _PERIODS.values() if FEWEST_PERIODS * period.seconds <= seconds]
        for period in [period for period in fitting if period in _WEEKS] or fitting[:1]:
            _, rates, errors = events.rates(period)
            if len(rates) >= FEWEST_PERIODS:
                usual = rounded(float(np.median(rates)))
                found = cls(period.seconds, usual, largest_variation(map(Distance, abs(np.log(rates / usual)), errors)))
                if usual >= _RECORDS_EACH:
                    break
        return found

    def jump(self, batch: Batch, need: HistoryNeed) -> Change | None:
        """Return a `Change` if the records per active entity have jumped and not returned to the usual level.

        The caller adds the affected features.
        """
        # More history is read than the features need, so that the date of an older change can still be found.
        events, period = RecentEvents(batch, need, MOST_STEPS * self.period_seconds), _PERIODS[self.period_seconds]
        starts, rates, errors = events.rates(period)
        if len(rates) == 0:
            return None
        # One period is noisy, so the test uses the mean of the last `run` periods. `run` is chosen to give the largest
        # z-score.
        ratios, lengths = np.log(rates / self.records_each), np.arange(1, len(rates) + 1)
        run = int((np.abs(np.cumsum(ratios[::-1])) / np.sqrt(lengths)).argmax()) + 1
        mean, error = float(ratios[-run:].mean()), math.hypot(*errors[-run:]) / run
        if not Distance(abs(mean), error).is_significant(_LEAST_JUMP, self.period_variation) or ratios[-1] / mean < 0.5:
            return None
        since = None if run == len(rates) else events.day_of_change(starts[-run], period)
        each = f" per active {listed(list(map(identified, need.table.key)))}" if need.table.key else ""
        label, now = f"Records{each} in {period.counted()}", number_words(self.records_each * math.exp(mean))
        when = f"since about {since}" if since else f"at least since {events.day_of(starts[0])}"
        times, values = events.clock.series(starts).dt.strftime("%Y-%m-%dT%H:%MZ"), rates.round(3).tolist()
        chart = RateChart(label, tuple(times), tuple(values), self.records_each, str(since) if since else None)
        sentence = f"{label}: {now} {when}, against {number_words(self.records_each)} at fit."
        return Change("events", need.table.stored.name, (), sentence, chart, since)
