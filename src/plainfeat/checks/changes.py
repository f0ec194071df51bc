"""The result of a drift or data quality check: a change in the data, its description and its chart data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self, get_args

import numpy as np

from plainfeat.checks.history import QUARTER_DAYS, WEEK_DAYS
from plainfeat.definitions.wording.words import MONTHS
from plainfeat.engine.times.clock import date_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.models.metrics import Score, number_words
from plainfeat.models.scales import LARGEST_SCORE

# The kinds of change in an input table or column. `ChangeKind` adds their effects on features and accuracy.
CauseKind = Literal["vanished", "empty", "unit", "categories", "keys", "copies", "coverage", "events"]
ChangeKind = CauseKind | Literal["shift", "missing", "unseen", "scale", "accuracy"]
# The most points on the time axis of a chart. More would be hard to read.
MOST_STEPS = 60


@dataclass(frozen=True)
class Shares:
    """Data for a bar chart of the share of rows with each label, in training (`usual`) and in new data (`now`).

    For privacy, a share is stored as 0 if it represents fewer than ten rows.
    """

    labels: tuple[str, ...]
    usual: tuple[float, ...]
    now: tuple[float, ...]


@dataclass(frozen=True)
class RateChart:
    """Chart data: one value per time period, and the value in training (`usual`). The change began on `since`."""

    label: str
    starts: tuple[str, ...]
    values: tuple[float, ...]
    usual: float
    since: str | None


@dataclass(frozen=True)
class LineChart:
    """Chart data: named lines over time. `starts` has each period's ISO date, and the change began on `since`."""

    label: str
    starts: tuple[str, ...]
    lines: Mapping[str, tuple[float, ...]]
    since: str | None

    @classmethod
    def of(cls, flags: Mapping[str, Flags], days: Integers, since: int | None, noun: str) -> Self | None:
        """Make a chart with one line for each array in `flags`: the percentage of true flags, over time.

        Periods with fewer than ten records are left out. Return None if fewer than two periods remain.
        """
        starts, steps, is_shown = _steps(days, since, int(days.max()))
        counts = np.bincount(steps, minlength=len(starts))
        if (has_enough := counts >= FEWEST_ROWS).sum() < 2:
            return None
        hits = {name: np.bincount(steps, has[is_shown], len(starts))[has_enough] for name, has in flags.items()}
        lines = {name: tuple((100 * count / counts[has_enough]).round(1).tolist()) for name, count in hits.items()}
        marked = None if since is None else str(date_of(since))
        return cls(f"Share of {noun} (%)", _dates(starts[has_enough]), lines, marked)

    @classmethod
    def of_records(cls, days: Integers, weight: float, since: int, last: int) -> Self:
        """Chart the number of records per day.

        `days` holds the dates of a sample of the records. Each sampled record counts as `weight` records.
        """
        starts, steps, _ = _steps(days, since, last)
        daily = weight * np.bincount(steps, minlength=len(starts)) / np.diff(starts, append=last + 1)
        return cls("Records per day", _dates(starts), {"records": tuple(daily.round(1).tolist())}, str(date_of(since)))


@dataclass(frozen=True)
class Scores:
    label: str
    usual: Score
    now: Score


@dataclass(frozen=True, repr=False)
class Change:
    """One way in which new data differs from the training data.

    - `subject`: the name of the feature, table or metric that changed, or "table.column" for a column.
    - `features`: the names of the features that the change affects.
    - `since`: the approximate date on which the change began, if it is known.
    - `is_fault`: true if the change is so serious that `predict` raises an error for this data.
    """

    kind: ChangeKind
    subject: str
    features: tuple[str, ...]
    sentence: str
    chart: Shares | RateChart | LineChart | Scores | None = None
    since: date | None = None
    is_fault: bool = False

    @property
    def is_cause(self) -> bool:
        """Whether the change is in an input table or column, as opposed to a resulting change in a feature."""
        return self.kind in get_args(CauseKind)

    def __repr__(self) -> str:
        return f"Change({self.kind!r}, {self.subject!r}: {self.sentence!r})"


def factor_of(logarithm: float) -> float:
    return math.exp(min(max(logarithm, -LARGEST_SCORE), LARGEST_SCORE))


def factor_words(factor: float) -> str:
    comparison = "as large as" if factor > 1 else "smaller than"
    return f"{number_words(max(factor, 1 / factor), 2)} times {comparison}"


def day_words(day: int) -> str:
    """Format `day`, a number of days since 1970-01-01, as a day and month with no year.

    >>> day_words(40)
    '10 February'
    """
    return f"{date_of(day).day} {MONTHS[date_of(day).month - 1]}"


def _steps(days: Integers, since: int | None, last: int) -> tuple[Integers, Integers, Flags]:
    """Divide the days up to `last` into equal periods for a chart. One period starts on the day `since`.

    `days` holds the day of each record. Return each period's first day, the period number of each record in the chart,
    and a mask of the records that are in the chart.
    """
    anchor = min(last + 1 if since is None else since, last + 1)
    first = min(max(int(days.min()), anchor - max(QUARTER_DAYS, last - anchor) * (4 if since is None else 1)), last)
    # A period longer than one day is a whole number of weeks, so that all periods have the same share of weekend days.
    length = 1 if last - first < MOST_STEPS else WEEK_DAYS * ((last - first) // (WEEK_DAYS * MOST_STEPS) + 1)
    starts = np.arange(first + (anchor - first) % length, last + 1, length)
    is_shown = (days >= starts[0]) & (days <= last)
    return starts, (days[is_shown] - starts[0]) // length, is_shown


def _dates(days: Integers) -> tuple[str, ...]:
    return tuple(str(date_of(day)) for day in days.tolist())
