"""Finds the column that acts as time (the "clock") in a single table, so that rows can be split by time."""

from collections.abc import Mapping
from functools import cache
from itertools import product

import numpy as np
import polars as pl

from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.inference.splits.entities import ID_ROUGHNESS, STEADY_VARIANCE, numbered, roughness, within_share
from plainfeat.inference.statistics import (
    DAY_MICROSECONDS,
    group_difference_p_value,
    group_means,
    ranks,
    unexplained_share,
    values_repeat,
)
from plainfeat.inference.thresholds import LARGE_DROP, MAJORITY, SIZEABLE_SHARE
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.thresholds import ALL_BUT_STRAYS, NOTABLE_SHARE

_YEAR = UNIT_SECONDS["y"] * 1e6
# To be used as the time column, a column needs at least `_FEWEST_TIMES` distinct dates or years. Period numbers (1, 2,
# 3, ...) need `_FEWEST_PERIODS`, which is more, so that a grade or a dose is not mistaken for time.
_FEWEST_TIMES, _FEWEST_PERIODS = 4, 8
# A date column may hold birth dates, and not the times of the rows. That is suspected if the dates span at least
# `_LIFETIME_YEARS`. A span of `_COHORT_YEARS` is enough if few of the dates are near the end of the span.
_LIFETIME_YEARS, _COHORT_YEARS = 30, 4
# A date column may hold birth dates if the last tenth of its range has less than this share of the rows. Birth dates
# become gradually rarer towards the end, whereas the dates on which rows were recorded stop abruptly.
_TAPERED = 0.03
# The rows count as sorted by a date column if less than this share of consecutive rows are out of order.
_OUT_OF_ORDER = 0.25

# To test whether the outcome changes over time, the rows are split into 6 time bins, then 30, then 200. A few wide bins
# reveal a trend, and many narrow bins reveal brief changes.
_STRETCHES = (6, 30, 200)
# The outcome counts as changing over time if time bins explain more than `_LEAST_MOVEMENT` of its variance beyond
# chance, with a p-value below `_MOVEMENT_P_VALUE`.
_LEAST_MOVEMENT, _MOVEMENT_P_VALUE = 0.003, 1e-4
# The median of the square of a standard normal variable.
_MEDIAN_SQUARE = 0.455

# Whole numbers in this range are read as years.
_YEARS = (1800, 2100)
# The test for panel data (the same entities observed in each period) is stricter if there are fewer (entity, period)
# pairs than this, because a few pairs can look regular by chance.
_FEWEST_CELLS = 40
# `_is_panel` looks for a steady number of rows per period, and ignores periods with no rows. So a few rows on random
# dates look steady: nearly every date that occurs has one row. To rule that out, a panel with fewer rows per period
# than this must also have evenly spaced periods.
_ROWS_IN_A_PERIOD = 4
# A column's distinct numbers count as consecutive if at least this share of the steps between them are 1. Some jumps
# are allowed, as from 20214 (2021, quarter 4) to 20221.
_REGULAR_SHARE = 0.75


def find_clock(
    columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices, *, is_required: bool
) -> str | None:
    """Return the name of the time column over which the outcome changes most, or None if no change is significant.

    Dates are tried first, and then periods such as years. If `is_required` is true, the change need not be significant.
    """
    dates = {
        name: as_numbers(values.dt.epoch("us"))
        for name, values in columns.items()
        if values.dtype in (pl.Date, pl.Datetime)
        and values.null_count() <= NOTABLE_SHARE * len(values)
        and values.n_unique() >= (2 if is_required else _FEWEST_TIMES)
    }
    clocks = {name: times for name, times in dates.items() if not _is_an_attribute(times, [*dates.values()], entities)}
    moves = {name: _movement(times, outcomes, entities) for name, times in clocks.items()}
    if not any(moves.values()):
        for name, (times, members) in period_columns(columns, clocks, outcomes).items():
            # Subtract the mean outcome of each panel member (such as a country). Large differences between members
            # would otherwise hide a change over time that they all share.
            departures = outcomes - group_means(members, outcomes)[members]
            does_vary = within_share(members, outcomes) > 1e-9
            clocks[name], moves[name] = times, _movement(times, departures, entities) if does_vary else 0
    if is_required:
        choices = clocks or dates
        return max(choices, key=lambda name: (moves.get(name, 0), np.nanmedian(choices[name])), default=None)
    moving = [name for name in clocks if moves[name] > 0 and not _ends_in_one_outcome(clocks[name], outcomes)]
    return max(moving, key=lambda name: moves[name], default=None)


def _is_an_attribute(times: Floats, all_times: list[Floats], entities: Indices) -> bool:
    """Return whether the dates are an attribute of the entity, such as a birth date, and not the time of the row."""
    known = np.flatnonzero(np.isfinite(times))
    low, high = np.quantile(times[known], [0.01, 0.99])
    for other in (other for other in all_times if other is not times):
        both = np.isfinite(other - times)
        ahead, width = (other - times)[both], np.subtract(*np.quantile(other[both], [0.99, 0.01]))
        # A date of birth or of sign-up is nearly always long before another date in the same row.
        if (ahead >= 0).mean() > ALL_BUT_STRAYS and np.median(ahead) > width / 4 and high - low > 1.2 * width:
            return True
    times = times[known[np.unique(entities[known], return_index=True)[1]]]
    distinct, counts = np.unique(times, return_counts=True)
    steps = np.diff(distinct)
    is_series = len(steps) > 0 and np.median(steps) < 1.2 * steps.min() and counts.var() < 0.3 * counts.mean() - 0.2
    is_series = is_series and np.quantile(steps, 0.75) < 1.2 * steps.min()
    has_time_of_day = len(sorted_unique(distinct % DAY_MICROSECONDS)) > 3
    is_ordered = min((np.diff(times) < 0).mean(), (np.diff(times) > 0).mean()) < _OUT_OF_ORDER
    if is_series or has_time_of_day or is_ordered or high - low < _COHORT_YEARS * _YEAR:
        return False
    is_tapered = ((times > high - (high - low) / 10) & (times <= high)).mean() < _TAPERED
    return bool(high - low >= _LIFETIME_YEARS * _YEAR or is_tapered)


def _ends_in_one_outcome(times: Floats, outcomes: Floats) -> bool:
    """Return whether the latest rows all have the same outcome. They would be useless as a holdout."""
    latest = outcomes[times >= np.nanquantile(times, 1 - SIZEABLE_SHARE)]
    return bool(np.ptp(latest, axis=0).max() == 0)


def _movement(times: Floats, outcomes: Floats, entities: Indices) -> float:
    """Return the share of the outcome's variance that time bins explain, or 0 if that share is not significant."""
    rows = np.flatnonzero(np.isfinite(times))
    # Rows with the same entity and date are not independent, so keep only one of them. If an entity's label hardly
    # changes, keep only one row per entity.
    parts = [entities[rows]] if within_share(entities, outcomes) < STEADY_VARIANCE else [entities[rows], times[rows]]
    rows = rows[np.unique(numbered(*map(pl.Series, parts)), return_index=True)[1]]
    earlier = pl.Series(times[rows]).rank("min").to_numpy().astype(np.intp) - 1
    best = 0.0
    for column in ranks(outcomes[rows]).T:
        # Limit the number of time bins, so that each bin can have several rows of a rare class.
        evidence = len(rows) - np.unique(column, return_counts=True)[1].max()
        for count in {min(count, evidence // (FEWEST_ROWS // 2)) for count in _STRETCHES} - {0, 1}:
            stretches = numbered(pl.Series(earlier * count // len(rows)))
            excess = 1 - unexplained_share(stretches, column) - stretches.max() / len(rows)
            if excess > _LEAST_MOVEMENT and group_difference_p_value(stretches, column) < _MOVEMENT_P_VALUE:
                best = max(best, float(excess))
    return best


def has_jumps(numbers: Floats, outcomes: Floats) -> bool:
    """Return whether the mean outcome jumps significantly between most adjacent values of `numbers`."""
    places, sizes = np.unique(numbers, return_inverse=True, return_counts=True)[1:]
    if len(sizes) < FEWEST_ROWS or not values_repeat(len(sizes), len(numbers)):
        return False
    # The test below looks at the median squared jump. With few distinct values that median is noisy, so its threshold
    # (`least`) is higher.
    least = _MEDIAN_SQUARE * (1.5 + 10 / np.sqrt(len(sizes)))
    for column in ranks(outcomes).T:
        means = group_means(places, column)
        variance = ((column - means[places]) ** 2).sum() / (len(column) - len(sizes))
        by_chance = variance * (1 / sizes[:-2] + 4 / sizes[1:-1] + 1 / sizes[2:])
        are_jumpy = (np.diff(means, 2) ** 2 > least * by_chance).mean() > MAJORITY
        if are_jumpy and group_difference_p_value(places, column) < _MOVEMENT_P_VALUE:
            return True
    return False


def period_columns(
    columns: Mapping[str, pl.Series], dates: Mapping[str, Floats], outcomes: Floats
) -> dict[str, tuple[Floats, Indices]]:
    """Find columns that may be the period of panel data, such as the year in a table of countries by year.

    Return a dict from each such column's name to two arrays: the column's values, and a code for each row's country or
    other entity. `dates` holds the table's date columns as numbers.
    """
    distinct = {name: values.n_unique() for name, values in columns.items()}
    numbers = _whole_numbers(columns)
    calendar = {name: times for name, times in dates.items() if np.isfinite(times).all()}
    calendar |= {name: values for name, values in numbers.items() if _are_years(values)}
    labels = [name for name in columns if columns[name].dtype == pl.String or name in numbers]
    # Several columns, such as continent and country, may each identify the entities of a panel. `found` keeps the last
    # match, so `labels` is sorted to put the column with the most distinct values last.
    labels = [name for name in labels if name not in calendar and values_repeat(distinct[name], len(outcomes))]
    labels.sort(key=distinct.__getitem__)
    members, outcome_ranks = cache(lambda name: numbered(columns[name])), ranks(outcomes)
    found = {
        name: (times, each)
        for name, times in calendar.items()
        for each in (np.zeros(len(outcomes), np.intp), *map(members, labels))
        if _is_panel(each, times)
    }
    if found:
        # A year or date column is preferred as the period. So other columns of consecutive numbers, such as age or
        # month, are not tried.
        return found

    @cache
    def is_smooth(name: str) -> bool:
        """Return whether the outcome changes smoothly with the column, as it does with years but not with ids."""
        return bool(roughness(columns[name], members(name), outcome_ranks) < 1 - 2 / np.sqrt(distinct[name]))

    counters = [name for name in labels if name in numbers and _are_consecutive(numbers[name])]
    for name, member in product(counters, labels):
        if name == member or len(outcomes) > 2 * distinct[name] * distinct[member] or not is_smooth(name):
            continue
        # `member` is the possible entity id. Ids have no order, so the outcome should not change smoothly with it. If
        # the outcome does, `name` and `member` are probably settings of an experiment, such as dose and temperature.
        # The same is assumed if `member` is numeric and has too few values to test.
        is_setting = member in numbers and (distinct[member] < _FEWEST_PERIODS or is_smooth(member))
        if not is_setting and _counts_periods(members(member), numbers[name]):
            found[name] = (numbers[name], members(member))
    return found


def numbered_ids(columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices) -> list[str]:
    """Return the numeric columns that are ids, such as store numbers: adjacent values have unrelated outcomes."""
    found = []
    for name, numbers in _whole_numbers(columns).items():
        # Ids and counts can both start at 0 or 1. The median tells them apart: in a column of counts, most rows have
        # low values.
        is_centred = np.median(numbers) >= np.quantile(np.unique(numbers), 0.25)
        is_counted_off = is_centred and numbers.min() % 100 <= 1 and _are_consecutive(numbers)
        is_numbering = (is_counted_off or (np.diff(numbers) >= 0).all()) and not _are_years(numbers)
        if not (is_numbering and has_jumps(numbers, outcomes)):
            continue
        # Repeat the test with one row per person (or similar unit), so that a column such as age is not mistaken for an
        # id. Each person's rows share one age and have similar outcomes. With many rows from only a few people, the
        # mean outcome jumps from one age to the next, just as it does between ids.
        rows = _one_of_each_unit(numbered(columns[name]), [entities, *map(numbered, columns.values())])
        values, unit_ranks = columns[name][rows], ranks(outcomes[rows])
        if has_jumps(numbers[rows], unit_ranks) and roughness(values, numbered(values), unit_ranks) > ID_ROUGHNESS:
            found.append(name)
    return found


def _whole_numbers(columns: Mapping[str, pl.Series]) -> dict[str, Floats]:
    """Return the columns that have a whole number in every row, whether stored as integers or as floats."""
    numbers = {name: as_numbers(values) for name, values in columns.items() if values.dtype.is_numeric()}
    return {name: each for name, each in numbers.items() if (np.isfinite(each) & (each == each.round())).all()}


def _one_of_each_unit(groups: Indices, others: list[Indices]) -> Indices:
    """Return the index of one row for each unit, such as a person.

    `others` holds the groupings that could define the units. A grouping is suitable if it is much finer than `groups`
    and each unit lies in one group, as a person has one age. The coarsest suitable grouping is used. If there is none,
    every row is a unit.
    """
    finer = [
        units
        for units in others
        if units.max() > 2 * groups.max() and numbered(pl.Series(units), pl.Series(groups)).max() == units.max()
    ]
    return np.unique(min(finer, key=np.max, default=np.arange(len(groups))), return_index=True)[1]


def _are_years(numbers: Floats) -> bool:
    return bool(numbers.min() >= _YEARS[0] and numbers.max() <= _YEARS[1] and len(np.unique(numbers)) >= _FEWEST_TIMES)


def _are_consecutive(numbers: Floats) -> bool:
    """Return whether the distinct numbers rise in steps of 1, apart from a few gaps such as from 202112 to 202201."""
    steps = np.diff(np.unique(numbers))
    return bool(len(steps) + 1 >= _FEWEST_PERIODS and (steps == 1).mean() >= _REGULAR_SHARE)


def _cells(members: Indices, numbers: Floats) -> pl.DataFrame:
    """Count the rows for each panel member (such as a country) and period."""
    frame = pl.DataFrame({"member": members, "period": np.unique(numbers, return_inverse=True)[1]})
    cells = frame.group_by("member", "period").len("rows")
    return cells.with_columns(first=pl.min("period").over("member"), last=pl.max("period").over("member"))


def _is_panel(members: Indices, numbers: Floats) -> bool:
    """Return whether the rows form a panel, in which each member (such as a country) appears regularly over time.

    `numbers` holds each row's period. Each member must have about the same number of rows in every period. That number
    must vary far less than a random (Poisson) count would.
    """
    steps = np.diff(np.unique(numbers))
    if len(numbers) < _ROWS_IN_A_PERIOD * len(steps) and np.ptp(steps) > 0:
        return False
    # A member always has rows in its first and last period, so only the periods between them are evidence.
    inner = _cells(members, numbers).filter(pl.col("period").is_between("first", "last", closed="none"))
    rows, span = pl.col("rows").cast(pl.Float64), (pl.col("last") - pl.col("first") - 1).first()
    each = inner.group_by("member").agg(total=rows.sum(), squares=(rows**2).sum(), span=span)
    totals, squares, spans = each.drop("member").to_numpy().T
    variance, by_chance = (squares - totals**2 / spans).sum(), (totals * (1 - 1 / spans)).sum()
    limit = LARGE_DROP * min((spans - 1).sum() / _FEWEST_CELLS, 1) ** 2
    return bool(4 * totals.sum() >= len(numbers) and variance < limit * by_chance)


def _counts_periods(members: Indices, numbers: Floats) -> bool:
    """Return whether `numbers` holds period numbers, such as weeks 1 to 52.

    Each member (such as a store) must usually have one row per period, and most members must reach one of the last two
    periods.
    """
    # The quickest test comes first, because a wide table has thousands of pairs of columns to try.
    last_but_one = numbers[numbers < numbers.max()].max()
    most_reach_the_end = 2 * len(np.unique(members[numbers >= last_but_one])) > members.max()
    return bool(most_reach_the_end) and _cells(members, numbers)["rows"].median() == 1 and _is_panel(members, numbers)


def lifetimes(records: pl.DataFrame) -> pl.DataFrame:
    """Return each "entity" of the records with its "first" and "last" time."""
    return records.group_by("entity").agg(first=pl.min("time"), last=pl.max("time"))


def end_together(records: pl.DataFrame, silence: float) -> bool:
    """Return whether many entities have a record in the last part of the log, whose length is `silence`.

    If so, the entities probably share one calendar. If time were each entity's age, the entities would end at different
    times.
    """
    firsts, lasts = lifetimes(records).drop("entity").to_numpy().T
    middle = np.median(records["time"].to_numpy())
    in_the_middle, at_the_end = np.sum((firsts <= middle) & (middle <= lasts)), np.sum(lasts >= lasts.max() - silence)
    # If entities keep joining and leaving, few are active at any one time. So the number active at the end is compared
    # with the numbers active at the start and in the middle. The lower limit on `at_the_start` stops a false result
    # when time is an age, and a few entities reach the highest age by chance.
    at_the_start = max(int(np.sum(firsts <= firsts.min() + silence)), SIZEABLE_SHARE * len(firsts))
    return bool(at_the_end > max(LARGE_DROP * min(in_the_middle, at_the_start), 1))
