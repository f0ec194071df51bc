"""The result of a check: a change in the data, with its sentence and the figures for its chart."""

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

# The kinds of change in a table or one of its columns. They cause the other kinds, which are changes in features.
CauseKind = Literal["vanished", "empty", "unit", "categories", "keys", "copies", "coverage", "events"]
ChangeKind = CauseKind | Literal["shift", "missing", "unseen", "scale", "accuracy"]
# A chart over time stays readable with up to this many steps.
MOST_STEPS = 60


@dataclass(frozen=True)
class Shares:
    """A bar chart of the share of the rows that have each label, at fit and now. 0 means under ten rows."""

    labels: tuple[str, ...]
    usual: tuple[float, ...]
    now: tuple[float, ...]


@dataclass(frozen=True)
class RateChart:
    """A chart of one value for each period, beside the `usual` value at fit. `starts` and `since` are ISO times."""

    label: str
    starts: tuple[str, ...]
    values: tuple[float, ...]
    usual: float
    since: str | None


@dataclass(frozen=True)
class LineChart:
    """A chart of several named lines over time. `starts` and `since` are ISO dates."""

    label: str
    starts: tuple[str, ...]
    lines: Mapping[str, tuple[float, ...]]
    since: str | None

    @classmethod
    def of(cls, flags: Mapping[str, Flags], days: Integers, since: int | None, noun: str) -> Self | None:
        """Chart the percentage of the records for which each flag is set, in steps with at least ten records."""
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
        """Chart the records per day. `days` come from a sample, in which each record stands for `weight`."""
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
    """One change in the data since the fit.

    subject: the name of the feature, table or metric, or "table.column". features: the features that it affects.
    since: about when it began, if that is known. is_fault: whether `predict` refuses a batch that has it.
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
        """Whether the change is in a table or a column, and not the resulting change in a feature."""
        return self.kind in get_args(CauseKind)

    def __repr__(self) -> str:
        return f"Change({self.kind!r}, {self.subject!r}: {self.sentence!r})"


def factor_of(logarithm: float) -> float:
    return math.exp(min(max(logarithm, -LARGEST_SCORE), LARGEST_SCORE))


def factor_words(factor: float) -> str:
    comparison = "as large as" if factor > 1 else "smaller than"
    return f"{number_words(max(factor, 1 / factor), 2)} times {comparison}"


def day_words(day: int) -> str:
    """Write a day since 1970 without its year.

    >>> day_words(40)
    '10 February'
    """
    return f"{date_of(day).day} {MONTHS[date_of(day).month - 1]}"


def _steps(days: Integers, since: int | None, last: int) -> tuple[Integers, Integers, Flags]:
    """Cut the days up to `last` into a chart's steps, one of which begins on `since`.

    Return the first day of each step, the step of each record that is shown, and a flag for the records shown.
    """
    anchor = min(last + 1 if since is None else since, last + 1)
    first = min(max(int(days.min()), anchor - max(QUARTER_DAYS, last - anchor) * (4 if since is None else 1)), last)
    # Steps of more than a day are whole weeks, so that each has the same share of weekend days.
    length = 1 if last - first < MOST_STEPS else WEEK_DAYS * ((last - first) // (WEEK_DAYS * MOST_STEPS) + 1)
    starts = np.arange(first + (anchor - first) % length, last + 1, length)
    is_shown = (days >= starts[0]) & (days <= last)
    return starts, (days[is_shown] - starts[0]) // length, is_shown


def _dates(days: Integers) -> tuple[str, ...]:
    return tuple(str(date_of(day)) for day in days.tolist())
