"""Finds rows whose label should be missing rather than 0, because the log lacks data for the target's window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from dateutil.easter import easter
from scipy.special import bdtrc

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Call, Node, columns_in, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.columns.values import numbers_of, truth
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.windows.queries import NOW, edges_of
from plainfeat.engine.windows.timelines import in_hindsight
from plainfeat.inference.splits.clocks import end_together, lifetimes
from plainfeat.inference.thresholds import MAJORITY
from plainfeat.kernels.arrays import Flags, Integers, Places, take
from plainfeat.models.bases import as_numbers
from plainfeat.models.question import Question, future_parts
from plainfeat.thresholds import FEWEST_CASES, STRAY_SHARE

_PAST_THE_END = "a window past the end of their entity's own clock"
_INCOMPLETE = "blank or skipped readings in the target's window. If those mean 0, add .fill_null(0) to its total"
# In a log with irregular intervals between records, a gap of this many times the average interval is unusually long.
_LONG_SILENCE = 3

# Intervals between records count as equal if they differ by at most this share, as the lengths of months do.
_STEP_SLACK = 0.1
# If a log has more than this many empty periods (such as days) per record, the empty periods are ignored, because a
# list of them could exhaust the memory.
_MOST_PERIODS_PER_RECORD = 20
# A log counts as regular, such as daily, only if it has few gaps: for the median entity, at most this share of the
# records are followed by a gap. Recurring closures, such as Sundays, do not count as gaps.
_MOST_SKIPS = 0.3
# If an entity's totals (such as daily sales) stay far above 0, a period with no record means lost data, not 0. Totals
# count as far above 0 if they pass two tests. First, for consecutive totals a and b, the median of |a - b| / (a + b) is
# below `_MOST_CHANGE`. Random counts with a mean of 6 or more pass this. Second, the 1st percentile is above
# `_LOWEST_SHARE` times the 25th percentile.
_MOST_CHANGE, _LOWEST_SHARE = 0.2, 0.15

# A recurring time counts as a regular closure if at least this share of its occurrences (such as all Sundays) have no
# data. The share is below 1 because a shop that closes on Sundays may still open on a few.
_NEARLY_ALWAYS = 0.8
# If time is a plain number, closures (such as weekends) are searched for in cycles of these lengths: 7 days, 12 months,
# 24 hours and 52 weeks.
_NUMERIC_CYCLES = (7, 12, 24, 52)


def unrecorded_labels(batch: Batch, question: Question) -> tuple[dict[str, Flags], frozenset[str]]:
    """Find the rows whose label must be treated as missing, because the log lacks data for the target's window.

    Return two things. The first maps each reason for a missing label to a mask of the affected rows. The second holds
    the names of the time series tables in which most entities have missing periods.

    An aggregate inside `fill_null` is not checked, because the user has said what a missing value means.
    """
    calls = [node for node in walk(question.target) if isinstance(node, Call)]
    filled = {call.arguments[0] for call in calls if call.operation == "fill_null"}
    is_past_the_end, is_incomplete = np.zeros((2, batch.rows.height), bool)
    incomplete_series = set()
    for part in set(future_parts(question.target)) - filled:
        may_end = part.table.time_unit and part.table.observed_until is None and question.split != "time"
        if (added := _added_up(part)) is None and not may_end:
            continue
        target_log = _TargetLog.of(batch, part)
        if added is not None:
            if (found := _find_period(target_log.records, target_log.log)) is not None:
                records, period = found
                lost = _lost_periods(records, period, target_log.log)
                is_incomplete |= target_log.holds_any(lost, period)
                is_series = not records.select("entity", "time").is_duplicated().any()
                if is_series and lost["entity"].n_unique() > records["entity"].n_unique() / 2:
                    incomplete_series.add(part.table.name)
            if target_log.records["is_blank"].any():
                blanks = replace(part, function="share", argument=Feature(added).is_null().node, setting=None)
                is_incomplete |= as_numbers(batch.values([blanks])[0]) > MAJORITY
        if may_end:
            is_past_the_end |= target_log.is_past_the_end()
            if (population := question.population) and population.table.name != part.table.name:
                # A log of rare events, such as failures, does not show when observation ended. So also check the log
                # that the prediction rows were generated from.
                of_rows = _TargetLog.of(batch, Aggregate("count", population.table, part.window))
                is_past_the_end |= of_rows.is_past_the_end()
    return {_PAST_THE_END: is_past_the_end, _INCOMPLETE: is_incomplete}, frozenset(incomplete_series)


def _added_up(part: Aggregate) -> Node | None:
    """Return the formula that the aggregate sums, or None if the aggregate is not a total."""
    rule = AGGREGATES[part.function]
    return part.argument if rule.takes == "number" and rule.empty == 0 else None


@dataclass(frozen=True)
class _TargetLog:
    """The log that one aggregate in the target reads, and each prediction row's entity and target window.

    `records` has the columns "entity", "time", "value" and "is_blank", and is sorted by entity and time. The value is
    null if it is missing or fails the aggregate's filter. `records` covers every entity in the log, even those with no
    prediction row. So a row gets the same label whichever other prediction rows are in the batch.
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
        row_entities = index.find(batch.scope.key(part.table.on))
        return cls(log, records.filter(is_in_span).fill_nan(None), row_entities, starts, ends)

    def holds_any(self, lost: pl.DataFrame, period: Duration) -> Flags:
        """Return whether more than a small share of the periods in each row's target window have `lost` data."""
        # Each (entity, time) pair is packed into one sortable number, so that one binary search can find the pair.
        times = np.unique(lost["time"].to_numpy())
        places, starts, ends = (
            entities.astype(np.int64) * (len(times) + 1) + np.searchsorted(times, ticks)
            for entities, ticks in (lost.to_numpy().T, (self.entities, self.starts), (self.entities, self.ends))
        )
        periods = (self.ends - self.starts) / (period.seconds * self.log.clock.per_second)
        return np.asarray(np.searchsorted(places, ends) - np.searchsorted(places, starts) > STRAY_SHARE * periods)

    def is_past_the_end(self) -> Flags:
        """Return whether each row's label needs records from after its entity's last record.

        This is for logs in which time is an age, such as engine cycles. A target that grows in most time steps, such as
        total fuel used, needs records up to the end of the target's window. Other targets need records only up to the
        start of the window. For example, an engine's records stop when it fails, but its label "fails within the
        window" is still known.
        """
        no_rows = np.zeros(len(self.entities), bool)
        if not len(steps := _steps_of(self.records)):
            return no_rows
        short, usual, long = np.quantile(steps, [0.25, 0.5, 0.75], method="lower")
        silence = usual if long <= (1 + _STEP_SLACK) * short else _LONG_SILENCE * steps.mean()
        are_rare = silence > max(usual, np.max(self.ends - self.starts))
        if are_rare or end_together(self.records, silence):
            return no_rows
        entities, _, lasts = lifetimes(self.records).to_numpy().T
        adds = self.records.group_by("entity", "time").agg((pl.col("value") != 0).any())["value"].to_numpy()
        needed = self.ends if adds.mean() > MAJORITY else self.starts
        own_lasts = pl.Series(self.entities).replace_strict(entities, lasts, default=None).to_numpy()
        return np.asarray(needed - usual > own_lasts)


def _values(part: Aggregate, log: Log) -> tuple[np.ndarray, Flags]:
    """Return what each record adds to the total (NaN for nothing), and whether the record's value is blank."""
    if (added := _added_up(part)) is None:
        return np.full(len(log.times), np.nan), np.zeros(len(log.times), bool)
    passes = np.ones(len(log.times), bool) if part.where is None else truth(log.scope.values(part.where))
    values = np.where(passes, numbers_of(log.scope.values(added)), np.nan)
    is_blank = passes & np.isnan(values)
    has_codes = any(part.table.column(name).codes for name in columns_in(added))
    if is_blank.sum() > passes.sum() / 2 and not has_codes:
        # If most records have no value, as with a refund amount, then a null means 0 and not lost data.
        return np.where(is_blank, 0, values), np.zeros(len(values), bool)
    return values, is_blank


def _steps_of(records: pl.DataFrame) -> Integers:
    """Return the intervals between each entity's distinct times. `records` must be sorted by entity and time."""
    steps = np.diff(records["time"].to_numpy())
    return np.asarray(steps[(np.diff(records["entity"].to_numpy()) == 0) & (steps > 0)])


def _find_period(records: pl.DataFrame, log: Log) -> tuple[pl.DataFrame, Duration] | None:
    """Return the records and their regular interval, such as one day, or None if they are irregular.

    If only the dates are regular, the returned times are rounded down to midnight.
    """
    for timed in (records, records.with_columns(time=log.clock.rounded_down(records["time"].to_numpy()))):
        seconds = _steps_of(timed) / log.clock.per_second
        usual = np.quantile(seconds, 0.5, method="lower") if len(seconds) else 0
        if usual < 1 or np.mean(np.abs(seconds - usual) <= _STEP_SLACK * usual) < MAJORITY:
            continue
        months, days = usual / UNIT_SECONDS["mo"], usual / DAY_SECONDS
        # Use half of `_STEP_SLACK`. With all of it, an interval of four weeks would pass as a month.
        if not log.spec.time_unit and abs(months - round(months)) < _STEP_SLACK / 2 * months:
            return timed, Duration(round(months), "mo")
        is_in_days = abs(days - round(days)) < _STEP_SLACK * min(days, 1)
        return timed, Duration(round(days), "d") if is_in_days else Duration(round(usual), "s")
    return None


def _lost_periods(records: pl.DataFrame, period: Duration, log: Log) -> pl.DataFrame:
    """Return the "entity" and "time" of each period whose data is missing from a regular log, such as daily sales.

    A period is missing if most of its values are null. A period with no record at all may just be a day with no sales.
    Such a period counts as missing only if the entity's totals in other periods stay far from 0.
    """
    value, is_skipped = pl.col("value"), pl.col("is_blank").is_null()
    recorded = records.group_by("entity", "time", maintain_order=True).agg(
        total=pl.when(value.count() > 0).then(value.sum()), is_blank=pl.sum("is_blank") > value.count()
    )
    grid = pl.concat([recorded, _skipped(recorded, period, log)], how="diagonal").sort("entity", "time")
    grid = grid.with_columns(is_empty=is_skipped | pl.col("is_blank"))
    if grid["is_empty"].any():
        grid = grid.filter(~_regular_closures(grid, period, log))
    entities = grid.group_by("entity").agg(
        is_far=_is_far_from_0(pl.col("total").drop_nulls().abs()),
        totals=pl.count("total"),
        skips=(is_skipped & ~is_skipped.shift(fill_value=False)).sum() / (~is_skipped).sum(),
    )
    # An entity may have too few totals to show whether its totals stay far from 0. In that case, assume that they do if
    # this is true of most entities.
    is_far = pl.when(pl.col("totals") >= FEWEST_CASES).then("is_far").otherwise(pl.mean("is_far") > MAJORITY)
    is_regular = (pl.col("skips") <= MAJORITY) & (pl.median("skips").over("is_far") <= _MOST_SKIPS)
    regular = entities.with_columns(is_far=is_far).filter(is_regular)
    empty = grid.filter("is_empty").join(regular, on="entity", maintain_order="left")
    return empty.filter(~is_skipped | pl.col("is_far")).select("entity", "time")


def _skipped(recorded: pl.DataFrame, period: Duration, log: Log) -> pl.DataFrame:
    """Return the "entity" and "time" of each period that has no record.

    The empty periods after an entity's last record are normally left out, because the entity may have left for good.
    They count as a pause, and are included, under two conditions: entities in this log pause more often than they
    leave, and the log has another pause that was at least as long.
    """
    times, is_last = recorded["time"].to_numpy(), recorded["entity"].is_last_distinct().to_numpy()
    following = np.where(is_last, times.max(), np.roll(times, -1))
    steps = np.round((following - times) / (period.seconds * log.clock.per_second)).astype(np.int64)
    skips = np.where(is_last, steps, np.maximum(steps - 1, 0))
    inner, final = skips[~is_last], skips[is_last]
    longest = inner.max() if np.count_nonzero(inner) > np.count_nonzero(final) else 0
    skips[is_last & (skips > longest)] = 0
    if skips.sum() > _MOST_PERIODS_PER_RECORD * len(times):
        skips[:] = 0
    before = np.repeat(np.arange(len(times)), skips)
    numbers = 1 + np.arange(len(before)) - (np.cumsum(skips) - skips)[before]
    return recorded[before].select("entity", time=log.clock.stepped(times[before], period, numbers))


def _is_far_from_0(totals: pl.Expr) -> pl.Expr:
    """Return whether one entity's totals per period are always steady and far above 0.

    For example, if a shop sells about 500 items every day, a day with no record means missing data, and not 0 sales.
    """
    lowest, changes = totals.quantile(0.01), (totals.diff().abs() / (totals + totals.shift())).fill_nan(1)
    # `unit` is the step in which the totals vary, such as 1 for a count: the smallest difference between two distinct
    # totals. It is 0.5 if all totals are equal. A total within two steps of 0 counts as near 0.
    unit = totals.round(9).unique().sort().diff().min().fill_null(0.5)
    return (changes.median() < _MOST_CHANGE) & (lowest > _LOWEST_SHARE * totals.quantile(0.25)) & (lowest > 2 * unit)


def _regular_closures(grid: pl.DataFrame, period: Duration, log: Log) -> pl.Series:
    """Return which periods in `grid` are empty because of a closure, such as nights, Sundays or yearly holidays."""
    seconds = log.clock.wall_seconds(grid["time"].to_numpy())
    days = pl.Series(seconds // DAY_SECONDS)
    grid = grid.select("entity", "is_empty", day=days, date=days.cast(pl.Date))
    day, date = pl.col("day"), pl.col("date").dt
    if log.spec.time_unit:
        return _recurring(grid, [[day % length] for length in _NUMERIC_CYCLES], day)

    grid = grid.with_columns(slot=np.round(seconds % DAY_SECONDS / period.seconds) if period.unit == "s" else 0)
    is_closed = _recurring(grid, [[pl.col("slot")], [pl.col("slot"), date.weekday()], [date.day()]], day)

    grid = grid.filter(~is_closed)
    easters = {year: easter(year) for year in grid["date"].dt.year().unique()}
    yearly = [
        [date.month(), date.day()],
        [date.week(), date.weekday()],
        # These two match holidays such as the fourth Thursday of November, and the last Monday of May.
        [date.month(), date.weekday(), (date.day() - 1) // 7],
        [date.month(), date.weekday(), (date.days_in_month() - date.day()) // 7],
        [pl.col("date") - date.year().replace_strict(easters, return_dtype=pl.Date)],
    ]
    if period == Duration(7, "d"):
        # A weekly log has records on different dates each year, so the test for holidays on a fixed date is removed.
        del yearly[0]
    # Consecutive empty periods are judged together: either all are a holiday, or none is. For example, a shop that
    # closes every August may close a day earlier one year, and that extra day is also a holiday. But if two long
    # outages in different years share one date by chance, that date is not a holiday.
    is_mostly_holiday = pl.col("is_holiday").mean().over("entity", pl.col("is_empty").rle_id()) >= _NEARLY_ALWAYS
    holidays = grid.with_columns(is_holiday=_recurring(grid, yearly, date.year())).select(is_mostly_holiday)
    return is_closed.scatter((~is_closed).arg_true(), holidays.to_series())


def _recurring(grid: pl.DataFrame, calendars: Sequence[Sequence[pl.Expr]], cycle: pl.Expr) -> pl.Series:
    """Return which empty periods in `grid` are part of a recurring pattern, such as every Sunday or every 1 May.

    Each item of `calendars` groups the periods, for example by month and day. A group, such as every 1 May, is a
    pattern if it is nearly always empty, and occurs in more than one `cycle` (here, in more than one year).
    """
    is_empty = grid["is_empty"].to_numpy()
    shares, repeats = (
        grid.select(each.over("entity", *place).alias(str(n)) for n, place in enumerate(calendars)).to_numpy()
        for each in (pl.col("is_empty").mean(), cycle.n_unique())
    )
    is_found = is_empty & ((shares >= _NEARLY_ALWAYS) & (repeats > 1)).any(axis=1)
    is_seen_once = repeats[:, 0] == 1
    others = is_empty[~is_found & ~is_seen_once]
    skip_rate = others.mean() if len(others) else 1.0
    trials, periods = np.unique(repeats[repeats > 1].astype(int), return_counts=True)
    by_chance = periods @ bdtrc(np.ceil(_NEARLY_ALWAYS * trials) - 1, trials, skip_rate)
    # Random gaps can also repeat on the same date. Report no pattern if chance could explain too many of the matches.
    if by_chance >= STRAY_SHARE * is_found.sum():
        return pl.Series(np.zeros(len(grid), bool))
    # With only one year of data for a calendar date, a yearly closure on that date cannot be proved. But if all the
    # gaps on dates with several years of data are closures, then every gap is assumed to be a closure.
    return pl.Series(is_found if skip_rate else is_empty)
