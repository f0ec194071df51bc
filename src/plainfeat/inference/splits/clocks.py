"""Finds the clock of a table: the date or period number along which new rows will come and the outcome moves."""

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
# A clock needs this many different dates or years. Period numbers need more, to be told from a grade or a dose.
_FEWEST_TIMES, _FEWEST_PERIODS = 4, 8
# Dates that span the first number of years may be births. So may dates that span the second, if they taper off.
_LIFETIME_YEARS, _COHORT_YEARS = 30, 4
# Dates taper off if the last tenth of their span has less than this share of the rows. A clock ends abruptly.
_TAPERED = 0.03
# The rows are sorted by a date if it steps backwards in less than this share of them.
_OUT_OF_ORDER = 0.25

# The outcome is compared across this many stretches of time. Few stretches show a trend, and many show short spells.
_STRETCHES = (6, 30, 200)
# The outcome moves if the stretches explain this share of its variance beyond chance, with at most this p-value.
_LEAST_MOVEMENT, _MOVEMENT_P_VALUE = 0.003, 1e-4
# The median of the square of a standard normal variable.
_MEDIAN_SQUARE = 0.455

# Whole numbers in this range are read as years.
_YEARS = (1800, 2100)
# With fewer pairs of a member and a period than this, the counts of rows must be even more uniform to show a panel.
_FEWEST_CELLS = 40
# With fewer rows than this per period, chance leaves some periods empty and the rest look uniform. None may be missing.
_ROWS_IN_A_PERIOD = 4
# Numbers are consecutive if this share of the steps between them are 1, as with quarters written 20214, 20221.
_REGULAR_SHARE = 0.75


def find_clock(
    columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices, *, is_required: bool
) -> str | None:
    """Return the column of dates, or else of panel periods, with which the outcome moves most.

    If a clock `is_required`, the best column is returned even if its movement is not significant.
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
            # Each member's mean is subtracted, since large differences between members would hide a common movement.
            departures = outcomes - group_means(members, outcomes)[members]
            does_vary = within_share(members, outcomes) > 1e-9
            clocks[name], moves[name] = times, _movement(times, departures, entities) if does_vary else 0
    if is_required:
        choices = clocks or dates
        return max(choices, key=lambda name: (moves.get(name, 0), np.nanmedian(choices[name])), default=None)
    moving = [name for name in clocks if moves[name] > 0 and not _ends_in_one_outcome(clocks[name], outcomes)]
    return max(moving, key=lambda name: moves[name], default=None)


def _is_an_attribute(times: Floats, all_times: list[Floats], entities: Indices) -> bool:
    """Return whether the dates describe the entities, as dates of birth do, and don't say when rows were made."""
    known = np.flatnonzero(np.isfinite(times))
    low, high = np.quantile(times[known], [0.01, 0.99])
    for other in (other for other in all_times if other is not times):
        both = np.isfinite(other - times)
        ahead, width = (other - times)[both], np.subtract(*np.quantile(other[both], [0.99, 0.01]))
        # A birth or a sign-up comes long before the row's other date.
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
    """Return the share of the outcome's variance that lies between stretches of time, or 0 if it isn't significant."""
    rows = np.flatnonzero(np.isfinite(times))
    # An entity's rows with the same date are not independent, so one is kept. With a steady label, one row in all is.
    parts = [entities[rows]] if within_share(entities, outcomes) < STEADY_VARIANCE else [entities[rows], times[rows]]
    rows = rows[np.unique(numbered(*map(pl.Series, parts)), return_index=True)[1]]
    earlier = pl.Series(times[rows]).rank("min").to_numpy().astype(np.intp) - 1
    best = 0.0
    for column in ranks(outcomes[rows]).T:
        # Each stretch should have several rows of a rare class.
        evidence = len(rows) - np.unique(column, return_counts=True)[1].max()
        for count in {min(count, evidence // (FEWEST_ROWS // 2)) for count in _STRETCHES} - {0, 1}:
            stretches = numbered(pl.Series(earlier * count // len(rows)))
            excess = 1 - unexplained_share(stretches, column) - stretches.max() / len(rows)
            if excess > _LEAST_MOVEMENT and group_difference_p_value(stretches, column) < _MOVEMENT_P_VALUE:
                best = max(best, float(excess))
    return best


def has_jumps(numbers: Floats, outcomes: Floats) -> bool:
    """Return whether, for most numbers, the mean outcome differs from that of the two neighbours beyond chance."""
    places, sizes = np.unique(numbers, return_inverse=True, return_counts=True)[1:]
    if len(sizes) < FEWEST_ROWS or not values_repeat(len(sizes), len(numbers)):
        return False
    # The median of a few squared jumps is noisy, so the limit is higher for fewer values.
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
    """Return the columns that may be the periods of a panel, each with its values and the member of each row.

    `dates` are the columns of dates that may be a clock, as numbers.
    """
    distinct = {name: values.n_unique() for name, values in columns.items()}
    numbers = _whole_numbers(columns)
    calendar = {name: times for name, times in dates.items() if np.isfinite(times).all()}
    calendar |= {name: values for name, values in numbers.items() if _are_years(values)}
    labels = [name for name in columns if columns[name].dtype == pl.String or name in numbers]
    # Columns are tried from the fewest members to the most, so that the finest one that fits is kept.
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
        # If there are years or dates, other counters (ages, months) only follow them, and are not the clock.
        return found

    @cache
    def is_smooth(name: str) -> bool:
        """Return whether neighbouring numbers have more similar outcomes than arbitrary ids would have."""
        return bool(roughness(columns[name], members(name), outcome_ranks) < 1 - 2 / np.sqrt(distinct[name]))

    counters = [name for name in labels if name in numbers and _are_consecutive(numbers[name])]
    for name, member in product(counters, labels):
        if name == member or len(outcomes) > 2 * distinct[name] * distinct[member] or not is_smooth(name):
            continue
        # If the outcome follows the members' numbers smoothly too, or may do, both are settings of an experiment.
        is_setting = member in numbers and (distinct[member] < _FEWEST_PERIODS or is_smooth(member))
        if not is_setting and _counts_periods(members(member), numbers[name]):
            found[name] = (numbers[name], members(member))
    return found


def numbered_ids(columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices) -> list[str]:
    """Return the numeric columns that are ids: each number has its own mean outcome, unrelated to its neighbours'."""
    found = []
    for name, numbers in _whole_numbers(columns).items():
        # A count also starts at 0 or 1, but most of its rows are at the low end.
        is_centred = np.median(numbers) >= np.quantile(np.unique(numbers), 0.25)
        is_counted_off = is_centred and numbers.min() % 100 <= 1 and _are_consecutive(numbers)
        is_numbering = (is_counted_off or (np.diff(numbers) >= 0).all()) and not _are_years(numbers)
        if not (is_numbering and has_jumps(numbers, outcomes)):
            continue
        # One person's rows share an age and a random effect, which would make age look like an id. So one row is used.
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
    """Return one row for each unit of the coarsest grouping in `others` that is nested in `groups`, or all rows."""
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
    """Count the rows of each member in each period, and add each member's first and last period."""
    frame = pl.DataFrame({"member": members, "period": np.unique(numbers, return_inverse=True)[1]})
    cells = frame.group_by("member", "period").len("rows")
    return cells.with_columns(first=pl.min("period").over("member"), last=pl.max("period").over("member"))


def _is_panel(members: Indices, numbers: Floats) -> bool:
    """Return whether each member's rows are spread over the periods far more evenly than Poisson counts would be."""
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
    """Return whether the numbers are periods: each member has one row for each, and most members reach the last."""
    # The quickest test comes first, because a wide table has thousands of pairs of columns to try.
    last_but_one = numbers[numbers < numbers.max()].max()
    most_reach_the_end = 2 * len(np.unique(members[numbers >= last_but_one])) > members.max()
    return bool(most_reach_the_end) and _cells(members, numbers)["rows"].median() == 1 and _is_panel(members, numbers)


def lifetimes(records: pl.DataFrame) -> pl.DataFrame:
    """Return each "entity" of the records with its "first" and "last" time."""
    return records.group_by("entity").agg(first=pl.min("time"), last=pl.max("time"))


def end_together(records: pl.DataFrame, silence: float) -> bool:
    """Return whether many entities have a record within `silence` of the log's end, compared with its start or middle.

    An export cuts off a shared clock for all entities at once. Clocks of the entities' own ages end at different times.
    """
    firsts, lasts = lifetimes(records).drop("entity").to_numpy().T
    middle = np.median(records["time"].to_numpy())
    in_the_middle, at_the_end = np.sum((firsts <= middle) & (middle <= lasts)), np.sum(lasts >= lasts.max() - silence)
    # If entities come and go, the start has few too. The minimum is there because a few reach the top age by chance.
    at_the_start = max(int(np.sum(firsts <= firsts.min() + silence)), SIZEABLE_SHARE * len(firsts))
    return bool(at_the_end > max(LARGE_DROP * min(in_the_middle, at_the_start), 1))
