"""When something that used to be in a share of the records is in none: a value, or any value at all."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from plainfeat.checks.chance import rounded
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS

# Where this many were to be expected, none is no accident, even if records come in small bunches.
_SURE_COUNT = 20
# A pause in which this many were to be expected is one of the value's own, and not chance.
_PAUSE_COUNT = 8
# Late records may still bring this share of what there used to be.
_STRAGGLERS = 0.05
# A pause may last this much longer than any before it.
_PAUSE_ALLOWANCE = 1.5
# What was absent for the last so many days of the fit had ended by then.
_ENDED_DAYS = 60


@dataclass(frozen=True)
class Stop:
    """`day` is None where it is absent throughout. `is_after` marks the records from then on."""

    day: int | None
    is_after: Flags
    share_before: float


@dataclass(frozen=True)
class Occurrence:
    """The share of the fitted records that had it, and the most days in a row on which it was plainly absent.

    is_segment: whether a label marks a group of entities or rows, so that a sound batch of the others would lack it.
    """

    share: float
    longest_pause: int = 0
    is_segment: bool = False

    @classmethod
    def of(cls, has: Flags, days: Integers | None, is_segment: bool = False) -> Self | None:
        if np.count_nonzero(has) < FEWEST_ROWS or (days is not None and days.max() - days[has].max() > _ENDED_DAYS):
            return None
        return cls(rounded(float(has.mean())), 0 if days is None else _longest_pause(has, days), is_segment)

    def stop(self, has: Flags, days: Integers | None) -> Stop | None:
        """`days` are in rising order."""
        expected, count = self.share * len(has), np.count_nonzero(has)
        if expected < _SURE_COUNT:
            return None
        if count <= _STRAGGLERS * expected / 5:
            is_long = days is None or not self.longest_pause or self._outlasts(days[-1] - days[0] + 1, 0)
            return Stop(None, np.ones(len(has), np.bool_), self.share) if is_long else None
        # Nearly every call ends here.
        if days is None or has[-int(_SURE_COUNT / self.share) :].sum() > 2:
            return None
        starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        shortage = np.cumsum((3 * _STRAGGLERS * self.share - has)[::-1])[::-1]
        start = int(starts[shortage[starts].argmax()])
        if start == 0 or not has[:start].any():
            return None
        before = float(has[:start].mean())
        expected = min(before, self.share) * (len(has) - start)
        if expected < _SURE_COUNT or has[start:].sum() > _STRAGGLERS * expected:
            return None
        if not self._outlasts(days[-1] - days[start] + 1, _longest_pause(has[:start], days[:start])):
            return None
        return Stop(int(days[start]), np.arange(len(has)) >= start, before)

    def _outlasts(self, days: int, own_pause: int) -> bool:
        return bool(days > _PAUSE_ALLOWANCE * max(self.longest_pause, own_pause))


def is_of_some_entities(has: Flags, entities: Integers) -> bool:
    """Whether far fewer entities have it than would if it fell on records at random. Entities are numbered from 0."""
    counts = np.bincount(entities)
    expected = (1 - (1 - has.mean()) ** counts).sum()
    return bool(counts.mean() < 1.5 or np.count_nonzero(np.bincount(entities, has)) < 0.8 * expected)


def _longest_pause(has: Flags, days: Integers) -> int:
    """`days` are in rising order."""
    marks = np.concatenate([[-1], np.flatnonzero(has), [len(has)]])
    is_plain = (np.diff(marks) - 1) * has.mean() >= _PAUSE_COUNT + np.log(len(marks))
    firsts, lasts = marks[:-1][is_plain] + 1, marks[1:][is_plain] - 1
    return int((days[lasts] - days[firsts] + 1).max(initial=0))
