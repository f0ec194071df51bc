"""What a drift check finds: one change, with its sentence and the figures for its chart."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self, get_args

import numpy as np

from plainfeat.definitions.wording.words import MONTHS
from plainfeat.engine.times.clock import date_of
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.models.metrics import Score

# Something that happened to a table or one of its columns.
CauseKind = Literal["vanished", "empty", "unit", "categories", "keys", "copies", "coverage", "events"]
ChangeKind = CauseKind | Literal["shift", "missing", "unseen", "scale", "accuracy"]

# A chart over time shows at most so many steps, and so many days before a change.
_MOST_STEPS, _DAYS_BEFORE = 60, 90


@dataclass(frozen=True)
class Shares:
    """The share of the rows under each label, at fit and now. 0 stands for fewer than ten rows."""

    labels: tuple[str, ...]
    usual: tuple[float, ...]
    now: tuple[float, ...]


@dataclass(frozen=True)
class Series:
    """A level for each period, by the ISO time of its start."""

    label: str
    starts: tuple[str, ...]
    values: tuple[float, ...]
    usual: float
    since: str | None


@dataclass(frozen=True)
class Timeline:
    """A line for each name, with a value for each stretch of days, by the ISO date of its start."""

    label: str
    starts: tuple[str, ...]
    lines: Mapping[str, tuple[float, ...]]
    since: str | None

    @classmethod
    def of(cls, flags: Mapping[str, Flags], days: Integers, since: int | None, noun: str) -> Self | None:
        """The percentage of the records for which each holds, in the stretches that have at least ten."""
        starts, steps, is_shown = _stretches(days, since, int(days.max()))
        counts = np.bincount(steps, minlength=len(starts))
        if (is_told := counts >= FEWEST_ROWS).sum() < 2:
            return None
        hits = {name: np.bincount(steps, has[is_shown], len(starts))[is_told] for name, has in flags.items()}
        lines = {name: tuple((100 * count / counts[is_told]).round(1).tolist()) for name, count in hits.items()}
        return cls(f"Share of {noun} (%)", _dates(starts[is_told]), lines, (since and str(date_of(since))) or None)

    @classmethod
    def of_records(cls, days: Integers, weight: float, since: int, last: int) -> Self:
        """`days` are those of a sample, in which each record stands for `weight`."""
        starts, steps, _ = _stretches(days, since, last)
        daily = weight * np.bincount(steps, minlength=len(starts)) / np.diff(starts, append=last + 1)
        return cls("Records per day", _dates(starts), {"records": tuple(daily.round(1).tolist())}, str(date_of(since)))


@dataclass(frozen=True)
class Scores:
    label: str
    usual: Score
    now: Score


@dataclass(frozen=True, repr=False)
class Change:
    """subject: the name of the feature, table or metric, or "table.column". features: those whose meaning it moves.

    since: about when it began, where that is known. is_fault: whether `predict` refuses such a batch.
    """

    kind: ChangeKind
    subject: str
    features: tuple[str, ...]
    sentence: str
    chart: Shares | Series | Timeline | Scores | None = None
    since: date | None = None
    is_fault: bool = False

    @property
    def is_cause(self) -> bool:
        """Whether it is about a table or its column, and not about what that did to a feature."""
        return self.kind in get_args(CauseKind)

    def __repr__(self) -> str:
        return f"Change({self.kind!r}, {self.subject!r}: {self.sentence!r})"


def share_words(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 or share == 0 else "under 1%"


def day_words(day: int) -> str:
    """
    >>> day_words(40)
    '10 February'
    """
    return f"{date_of(day).day} {MONTHS[date_of(day).month - 1]}"


def _stretches(days: Integers, since: int | None, last: int) -> tuple[Integers, Integers, Flags]:
    """Their first days, one of which is `since`; the stretch of each day that is in one; and which days are."""
    anchor = min(last + 1 if since is None else since, last + 1)
    first = min(max(int(days.min()), anchor - max(_DAYS_BEFORE, last - anchor) * (4 if since is None else 1)), last)
    # Whole weeks, so that weekends don't show.
    length = 1 if last - first < _MOST_STEPS else 7 * ((last - first) // (7 * _MOST_STEPS) + 1)
    starts = np.arange(first + (anchor - first) % length, last + 1, length)
    is_shown = (days >= starts[0]) & (days <= last)
    return starts, (days[is_shown] - starts[0]) // length, is_shown


def _dates(days: Integers) -> tuple[str, ...]:
    return tuple(str(date_of(day)) for day in days.tolist())
