"""Finds the periods that were lost from a log that has a record every period, such as a meter's.

The `records` here are in order of "entity" and "time", and each has a "value" and whether that "is_blank".
"""

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS, Duration
from plainfeat.engine.prepare.logs import Log
from plainfeat.inference.labels.closures import closures
from plainfeat.kernels.arrays import Integers

# Steps from one record to the next are even if they differ by at most this share, as months do.
STEP_SLACK = 0.1
# With more periods than this for each record, a log is mostly silence, and a list of them could fill the memory.
_MOST_PERIODS_PER_RECORD = 20
# Apart from closures, the usual entity skips after at most this share of its records.
_MOST_SKIPS = 0.3
# Totals are nowhere near 0 if two in a row usually differ by less than this share of their sum, as counts of 6 or more
# do, and the lowest percentile is at least this share of the lowest quartile.
_MOST_CHANGE, _LOWEST_SHARE = 0.2, 0.15
# An entity with fewer totals than this is taken to be like most others.
_FEWEST_TOTALS = 20


def steps_of(records: pl.DataFrame) -> Integers:
    """The ticks from each time at which an entity has records to its next."""
    steps = np.diff(records["time"].to_numpy())
    return np.asarray(steps[(np.diff(records["entity"].to_numpy()) == 0) & (steps > 0)])


def find_period(records: pl.DataFrame, log: Log) -> tuple[pl.DataFrame, Duration] | None:
    """The length of most steps, with the records. Their times are rounded down to the day if only days are regular."""
    for timed in (records, records.with_columns(time=log.clock.rounded_down(records["time"].to_numpy()))):
        seconds = steps_of(timed) / log.clock.per_second
        usual = np.quantile(seconds, 0.5, method="lower") if len(seconds) else 0
        if usual < 1 or np.mean(np.abs(seconds - usual) <= STEP_SLACK * usual) < 0.5:
            continue
        months, days = usual / UNIT_SECONDS["mo"], usual / DAY_SECONDS
        # The slack is halved, because four weeks are not a month.
        if not log.spec.time_unit and abs(months - round(months)) < STEP_SLACK / 2 * months:
            return timed, Duration(round(months), "mo")
        is_in_days = abs(days - round(days)) < STEP_SLACK * min(days, 1)
        return timed, Duration(round(days), "d") if is_in_days else Duration(round(usual), "s")
    return None


def lost_periods(records: pl.DataFrame, period: Duration, log: Log) -> pl.DataFrame:
    """The "entity" and "time", in order, of each blank period and each skipped one that can't have been 0."""
    value, is_skipped = pl.col("value"), pl.col("is_blank").is_null()
    recorded = records.group_by("entity", "time", maintain_order=True).agg(
        total=pl.when(value.count() > 0).then(value.sum()), is_blank=pl.sum("is_blank") > value.count()
    )
    grid = pl.concat([recorded, _skipped(recorded, period, log)], how="diagonal").sort("entity", "time")
    grid = grid.with_columns(is_empty=is_skipped | pl.col("is_blank"))
    if grid["is_empty"].any():
        grid = grid.filter(~closures(grid, period, log))
    entities = grid.group_by("entity").agg(
        is_far=_is_far_from_0(pl.col("total").drop_nulls().abs()),
        totals=pl.count("total"),
        skips=(is_skipped & ~is_skipped.shift(fill_value=False)).sum() / (~is_skipped).sum(),
    )
    is_far = pl.when(pl.col("totals") >= _FEWEST_TOTALS).then("is_far").otherwise(pl.mean("is_far") > 0.5)
    is_regular = (pl.col("skips") <= 0.5) & (pl.median("skips").over("is_far") <= _MOST_SKIPS)
    regular = entities.with_columns(is_far=is_far).filter(is_regular)
    empty = grid.filter("is_empty").join(regular, on="entity", maintain_order="left")
    return empty.filter(~is_skipped | pl.col("is_far")).select("entity", "time")


def _skipped(recorded: pl.DataFrame, period: Duration, log: Log) -> pl.DataFrame:
    """The periods with no record. An entity's periods end with its last record, because it may have left.

    Where entities skip more often than they leave, a silence at the log's end counts too, if other skips are as long.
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
    lowest, changes = totals.quantile(0.01), (totals.diff().abs() / (totals + totals.shift())).fill_nan(1)
    # One or two units are near 0, whatever a unit is worth. A total that never changes is near 0 up to 1.
    unit = totals.round(9).unique().sort().diff().min().fill_null(0.5)
    return (changes.median() < _MOST_CHANGE) & (lowest > _LOWEST_SHARE * totals.quantile(0.25)) & (lowest > 2 * unit)
