"""Whole numbers that are no quantities: the year or period number of a panel, and the numbers of its members."""

from collections.abc import Mapping
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.inference.splits.entities import ID_ROUGHNESS, numbered, ranked, roughness
from plainfeat.inference.splits.movement import has_jumps
from plainfeat.models.bases import Floats, Indices

_YEARS = (1800, 2100)
# Years are known by their size. A count of periods needs more values to be told from a grade or a dose.
_FEWEST_YEARS, _FEWEST_PERIODS = 4, 8
# Rows that fall into periods by chance have a variance as large as their mean. A panel's have under this share of it.
# With fewer of the members' periods than this to judge by, their rows must be more even still.
_PANEL_DISPERSION, _FEWEST_CELLS = 0.5, 40
# With fewer rows than this in a period, chance leaves periods out and the rest look even. Then none may be missing.
_ROWS_IN_A_PERIOD = 4
# Numbers run on if this share of the steps between them are the usual one.
_REGULAR_SHARE = 0.75


class PanelPeriod(NamedTuple):
    """A column's name and values, and the member that each row is about."""

    name: str
    times: Floats
    members: Indices


def period_columns(
    columns: Mapping[str, pl.Series], dates: Mapping[str, Floats], outcomes: Floats
) -> list[PanelPeriod]:
    """The columns that may be a panel's periods. `dates` are those of its dates that may be a clock, as numbers."""
    distinct = {name: values.n_unique() for name, values in columns.items()}
    numbers = _whole_numbers(columns)
    calendar = {name: times for name, times in dates.items() if np.isfinite(times).all()}
    calendar |= {name: values for name, values in numbers.items() if _are_years(values)}
    labels = [name for name in columns if columns[name].dtype == pl.String or name in numbers]
    # From the fewest members to the most: where several fit, the last is kept.
    labels = sorted(
        (n for n in labels if n not in calendar and 2 * distinct[n] <= len(outcomes)), key=distinct.__getitem__
    )
    members, ranks = cache(lambda name: numbered(columns[name])), ranked(outcomes)
    found = {
        name: PanelPeriod(name, times, each)
        for name, times in calendar.items()
        for each in (np.zeros(len(outcomes), np.intp), *map(members, labels))
        if _is_panel(each, times)
    }
    if found:
        # Ages and months only go with the calendar.
        return list(found.values())

    @cache
    def is_smooth(name: str) -> bool:
        """Whether neighbouring numbers have more similar outcomes than the numbers of unrelated things would."""
        return bool(roughness(columns[name], members(name), ranks) < 1 - 2 / np.sqrt(distinct[name]))

    counters = [name for name in labels if name in numbers and _runs_on(numbers[name])]
    for name, member in product(counters, labels):
        if name == member or len(outcomes) > 2 * distinct[name] * distinct[member] or not is_smooth(name):
            continue
        # Two numbers that the outcome follows smoothly are the settings of an experiment. Very few can't be judged.
        is_setting = member in numbers and (distinct[member] < _FEWEST_PERIODS or is_smooth(member))
        if not is_setting and _counts_periods(members(member), numbers[name]):
            found[name] = PanelPeriod(name, numbers[name], members(member))
    return list(found.values())


def numbered_ids(columns: Mapping[str, pl.Series], outcomes: Floats, entities: Indices) -> list[str]:
    """The columns that number things, such as schools: each has its own level, unrelated to the next number's."""
    found = []
    for name, numbers in _whole_numbers(columns).items():
        # A count also starts at 0 or 1, but most of its rows are at the low end.
        is_counted_off = (
            numbers.min() % 100 <= 1
            and _runs_on(numbers)
            and np.median(numbers) >= np.quantile(np.unique(numbers), 0.25)
        )
        is_numbering = (is_counted_off or (np.diff(numbers) >= 0).all()) and not _are_years(numbers)
        if not (is_numbering and has_jumps(numbers, outcomes)):
            continue
        # One person's rows share their age and their luck, which must not make an id of age.
        rows = _one_of_each_unit(numbered(columns[name]), [entities, *map(numbered, columns.values())])
        values, ranks = columns[name][rows], ranked(outcomes[rows])
        if has_jumps(numbers[rows], ranks) and roughness(values, numbered(values), ranks) > ID_ROUGHNESS:
            found.append(name)
    return found


def _whole_numbers(columns: Mapping[str, pl.Series]) -> dict[str, Floats]:
    """The columns with a whole number in every row, whether stored as integers or as floats."""
    numbers = {
        name: values.cast(pl.Float64).to_numpy() for name, values in columns.items() if values.dtype.is_numeric()
    }
    return {
        name: values for name, values in numbers.items() if (np.isfinite(values) & (values == values.round())).all()
    }


def _one_of_each_unit(groups: Indices, others: list[Indices]) -> Indices:
    """One row for each unit of the coarsest other numbering that divides the groups further, or else all rows."""
    finer = [
        units
        for units in others
        if units.max() > 2 * groups.max() and numbered(pl.Series(units), pl.Series(groups)).max() == units.max()
    ]
    return np.unique(min(finer, key=np.max, default=np.arange(len(groups))), return_index=True)[1]


def _are_years(numbers: Floats) -> bool:
    return bool(numbers.min() >= _YEARS[0] and numbers.max() <= _YEARS[1] and len(np.unique(numbers)) >= _FEWEST_YEARS)


def _runs_on(numbers: Floats) -> bool:
    """Whether they go up in ones, but for a few gaps, as between 202112 and 202201."""
    steps = np.diff(np.unique(numbers))
    return bool(len(steps) + 1 >= _FEWEST_PERIODS and (steps == 1).mean() >= _REGULAR_SHARE)


def _cells(members: Indices, numbers: Floats) -> pl.DataFrame:
    """The number of rows of each member in each period, with the member's first and last period."""
    frame = pl.DataFrame({"member": members, "period": np.unique(numbers, return_inverse=True)[1]})
    cells = frame.group_by("member", "period").len("rows")
    return cells.with_columns(first=pl.min("period").over("member"), last=pl.max("period").over("member"))


def _is_panel(members: Indices, numbers: Floats) -> bool:
    """Whether each member has about as many rows in period after period, as streets in their years built don't."""
    steps = np.diff(np.unique(numbers))
    if len(numbers) < _ROWS_IN_A_PERIOD * len(steps) and np.ptp(steps) > 0:
        return False
    # Any member has rows in its own first and last period, so only those between are evidence.
    inner = _cells(members, numbers).filter(pl.col("period").is_between("first", "last", closed="none"))
    rows, span = pl.col("rows").cast(pl.Float64), (pl.col("last") - pl.col("first") - 1).first()
    each = inner.group_by("member").agg(total=rows.sum(), squares=(rows**2).sum(), span=span)
    totals, squares, spans = each.drop("member").to_numpy().T
    variance, by_chance = (squares - totals**2 / spans).sum(), (totals * (1 - 1 / spans)).sum()
    limit = _PANEL_DISPERSION * min((spans - 1).sum() / _FEWEST_CELLS, 1) ** 2
    return bool(4 * totals.sum() >= len(numbers) and variance < limit * by_chance)


def _counts_periods(members: Indices, numbers: Floats) -> bool:
    """Months and hours come round again for a member, and few members reach the highest age. Periods do neither."""
    # The quickest test comes first, because a wide table has thousands of pairs of columns to try.
    last_but_one = numbers[numbers < numbers.max()].max()
    most_reach_the_end = 2 * len(np.unique(members[numbers >= last_but_one])) > members.max()
    return bool(most_reach_the_end) and _cells(members, numbers)["rows"].median() == 1 and _is_panel(members, numbers)
