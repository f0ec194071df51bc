"""Tells which of a log's empty periods follow a calendar, such as nights, Sundays or the same holidays each year."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from dateutil.easter import easter
from scipy.special import bdtrc

from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.engine.prepare.logs import Log

# A shop that opens on a few Sundays is still closed on Sundays.
_NEARLY_ALWAYS = 0.8
# Skips at random also fall on one date in two years. They may make up at most this share of the closures found.
_FALSE_DISCOVERY_RATE = 0.02
# A numeric clock may count days, months, hours or weeks.
_NUMERIC_CYCLES = (7, 12, 24, 52)


def closures(grid: pl.DataFrame, period: Duration, log: Log) -> pl.Series:
    """For each "entity" and "time" of a period, in order, whether it "is_empty" because of a regular closure."""
    seconds = log.clock.wall_seconds(grid["time"].to_numpy())
    days = pl.Series(seconds // DAY_SECONDS)
    grid = grid.select("entity", "is_empty", day=days, date=days.cast(pl.Date))
    day, date = pl.col("day"), pl.col("date").dt
    if log.spec.time_unit:
        return _recurring(grid, [[day % length] for length in _NUMERIC_CYCLES], day)

    slots = np.round(seconds % DAY_SECONDS / period.seconds) * (period.unit == "s")
    grid = grid.with_columns(slot=slots)
    is_closed = _recurring(grid, [[pl.col("slot")], [pl.col("slot"), date.weekday()], [date.day()]], day)

    grid = grid.filter(~is_closed)
    easters = {year: easter(year) for year in grid["date"].dt.year().unique()}
    yearly = [
        [date.month(), date.day()],
        [date.week(), date.weekday()],
        # Such as the fourth Thursday of November, and the last Monday of May.
        [date.month(), date.weekday(), (date.day() - 1) // 7],
        [date.month(), date.weekday(), (date.days_in_month() - date.day()) // 7],
        [pl.col("date") - date.year().replace_strict(easters, return_dtype=pl.Date)],
    ]
    if period == Duration(7, "d"):
        # A weekly log has other dates each year.
        del yearly[0]
    # A run of empty periods counts as a whole: two outages may overlap by chance, and a season's first day may move.
    is_mostly_holiday = pl.col("is_holiday").mean().over("entity", pl.col("is_empty").rle_id()) >= _NEARLY_ALWAYS
    holidays = grid.with_columns(is_holiday=_recurring(grid, yearly, date.year())).select(is_mostly_holiday)
    return is_closed.scatter((~is_closed).arg_true(), holidays.to_series())


def _recurring(grid: pl.DataFrame, calendars: Sequence[Sequence[pl.Expr]], cycle: pl.Expr) -> pl.Series:
    """The empty periods at a place in some calendar that is empty in nearly every `cycle`, unless that is chance."""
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
    if by_chance >= _FALSE_DISCOVERY_RATE * is_found.sum():
        return pl.Series(np.zeros(len(grid), bool))
    # Where the calendar explains every skip that it can be tested on, a date that is seen only once is part of it too.
    return pl.Series(is_found if skip_rate else is_empty)
