"""Detects that something which used to occur in a share of the records has stopped: one label, or any value."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from plainfeat.checks.chance import rounded
from plainfeat.checks.inputs.log_health import OFF_SEASON_DAYS, PAUSE_ALLOWANCE
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.thresholds import FEWEST_CASES, SMALL_SHARE, STRAY_SHARE

# A run of records without the value is a real pause if this many were expected in it, beyond the longest by chance.
_PAUSE_COUNT = 8


@dataclass(frozen=True)
class Stop:
    """The `day` on which a value stopped, or None if no record has it. `is_after` marks the records from then on."""

    day: int | None
    is_after: Flags
    share_before: float


@dataclass(frozen=True)
class Occurrence:
    """The share of the fitted records that had a value, and its longest real pause in days.

    is_segment: whether the value belongs to some entities only, so that a sound batch of other entities would lack it.
    """

    share: float
    longest_pause: int = 0
    is_segment: bool = False

    @classmethod
    def of(cls, has: Flags, days: Integers | None, is_segment: bool = False) -> Self | None:
        """Summarise the records that `has` marks. Return None if they are rare, or had already stopped at fit."""
        if np.count_nonzero(has) < FEWEST_ROWS or (days is not None and days.max() - days[has].max() > OFF_SEASON_DAYS):
            return None
        return cls(rounded(float(has.mean())), 0 if days is None else _longest_pause(has, days), is_segment)

    def stop(self, has: Flags, days: Integers | None) -> Stop | None:
        """Return where the value has stopped in new records, if it has. The records are in order of `days`."""
        if (expected := self.share * len(has)) < FEWEST_CASES:
            return None
        if np.count_nonzero(has) <= STRAY_SHARE / 2 * expected:
            is_long = days is None or days[-1] - days[0] + 1 > PAUSE_ALLOWANCE * self.longest_pause
            return Stop(None, np.ones(len(has), np.bool_), self.share) if is_long else None
        # Nearly every call ends here, because the latest records have the value.
        if days is None or has[-int(FEWEST_CASES / self.share) :].sum() > 2:
            return None
        # The stop is on the day from which the value is most short. A few late records may still have it after that.
        starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        shortage = np.cumsum((3 * SMALL_SHARE * self.share - has)[::-1])[::-1]
        start = int(starts[shortage[starts].argmax()])
        before = float(has[:start].sum() / max(start, 1))
        expected = min(before, self.share) * (len(has) - start)
        if expected < FEWEST_CASES or has[start:].sum() > SMALL_SHARE * expected:
            return None
        longest = max(self.longest_pause, _longest_pause(has[:start], days[:start]))
        is_long = days[-1] - days[start] + 1 > PAUSE_ALLOWANCE * longest
        return Stop(int(days[start]), np.arange(len(has)) >= start, before) if is_long else None


def is_of_some_entities(has: Flags, entities: Integers) -> bool:
    """Return whether far fewer entities have a value than if it fell on records at random."""
    counts = np.bincount(entities)
    expected = (1 - (1 - has.mean()) ** counts).sum()
    return bool(counts.mean() < 1.5 or np.count_nonzero(np.bincount(entities, has)) < 0.8 * expected)


def _longest_pause(has: Flags, days: Integers) -> int:
    """Return the most days in a row without the value that chance doesn't explain. `days` are in order."""
    marks = np.concatenate([[-1], np.flatnonzero(has), [len(has)]])
    is_plain = (np.diff(marks) - 1) * has.mean() >= _PAUSE_COUNT + np.log(len(marks))
    firsts, lasts = marks[:-1][is_plain] + 1, marks[1:][is_plain] - 1
    return int((days[lasts] - days[firsts] + 1).max(initial=0))
