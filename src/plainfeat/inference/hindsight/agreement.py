"""The first sign of an overwritten column: it agrees with a summary of the whole log, and of no earlier one.

A fixed attribute may agree closely with a summary too, as a shop's size does with its sales. But it does so however
much of the log is read, while today's total singles out today.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.inference.hindsight.columns import Suspect, ranks
from plainfeat.inference.hindsight.entity_logs import FEWEST_ENTITIES, Cutoff, EntityLog, Summary
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, Indices

# The log is also read as it stood with these shares of its records, and a year before its end, for seasons.
_EARLIER_SHARES, _YEAR_DAYS, _LATEST_SHARE = (0.5, 0.7), 364, 0.9
# Entities are active at a cutoff if they have one of this share of the records just before it.
_ACTIVE_SHARE = 0.1
# An export made after the log's end, or a log that starts late, leaves only some entities equal to their summary.
_FEWEST_EQUAL, _TIMES_AS_OFTEN = 0.15, 2.0
# From 0 where the summary decides the column to 1 where it tells nothing.
_MOST_DISAGREEMENT = 0.45
# Half the records raise a fixed attribute's disagreement by at most the square root of 2.
_DISAGREEMENT_RATIO = 0.6
# Two groups that lie well apart are told apart quickly, but with no last leap from this share of the records on.
_LATE_SHARE, _LATE_RATIO = 0.85, 0.75
# Groups share their records if under this share of a summary's variance lay within them at an earlier time too.
_WITHIN_GROUPS = 0.1
_STANDARD_ERRORS = 4.0
_FEWEST_COMPARED = 15


@dataclass(frozen=True)
class _Reading:
    """The log at a cutoff, with the entities that it `knows` by then and those that are `active`."""

    cutoff: Cutoff
    knows: Flags
    active: Flags


class Agreement:
    """`at` is each entity's first prediction time, in days."""

    def __init__(self, log: EntityLog, summaries: Sequence[Summary], at: Floats) -> None:
        self._log, self._summaries, self._at = log, summaries, at
        self._whole = self._reading(log.end)
        self._values = np.array([summary.at(self._whole.cutoff) for summary in summaries])

    def summary_held(self, column: Suspect) -> Summary | None:
        """The summary of the whole log that the column holds, or is derived from, if any."""
        return self._equalled(column) or (None if column.is_time else self._followed(column))

    def holds_time_since(self, column: Suspect) -> bool:
        """Whether it is the time from the entity's very last record to the row's own prediction time."""
        return self._counts_days(self._at - column.numbers)

    def _reading(self, day: float) -> _Reading:
        log = self._log
        # Entities that came just before the end may have no row, so their like is left out of earlier readings too.
        knows = log.first_days <= day - (log.end - log.first_days.max())
        if knows.sum() < _FEWEST_COMPARED:  # All came at about the same time, as a chain's shops do.
            knows = log.first_days <= day
        since = log.day_by(max(log.share_by(day) - _ACTIVE_SHARE, 0))
        return _Reading(log.cutoff(day), knows, knows & log.is_active(since, day))

    @cached_property
    def _earlier(self) -> list[_Reading]:
        """The readings that must all agree less. The first is as of the prediction times."""
        log = self._log
        days = [log.day_by(share) for share in _EARLIER_SHARES]
        days += [day for day in [log.end - _YEAR_DAYS] if _ACTIVE_SHARE < log.share_by(day) < _LATEST_SHARE]
        as_known = _Reading(log.cutoff(self._at - 1e-6), self._whole.knows, self._whole.active)
        readings = [as_known, *map(self._reading, days)]
        return [reading for reading in readings if reading.knows.sum() >= _FEWEST_COMPARED]

    def _equalled(self, column: Suspect) -> Summary | None:
        numbers, recency = column.numbers, self._log.recency()
        if column.is_time:
            return recency if self._counts_days(numbers) else None
        # A flag that is off equals every count of nothing.
        active, numbers = self._whole.active, np.where(numbers == 0, np.nan, numbers)
        tolerance = 0.501 * np.clip(column.step, 1e-5, 1)
        is_equal = np.abs(self._values[:, active] - numbers[active]) <= tolerance
        for place in np.flatnonzero(is_equal.sum(axis=1) >= max(_FEWEST_EQUAL * active.sum(), 1)):
            summary = self._summaries[int(place)]
            earlier = ((np.abs(summary.at(r.cutoff) - numbers) <= tolerance)[r.active] for r in self._earlier)
            if all(_is_more_often(is_equal[place], then) for then in earlier):
                return summary
        return (
            recency
            if column.is_number and column.distinct > _FEWEST_COMPARED and self._counts_days(-column.numbers)
            else None
        )

    def _counts_days(self, days: Floats) -> bool:
        """Whether these are the days of the latest records, counted from any one day."""
        recency, width = self._log.recency(), min(1.0, self._log.span / 100)

        def is_equal(reading: _Reading) -> Flags:
            offsets = (recency.at(reading.cutoff) - days)[reading.active]
            ordered = np.sort(offsets[~np.isnan(offsets)])
            if not len(ordered):
                return np.zeros(len(offsets), bool)
            lowest = ordered[np.argmax(np.searchsorted(ordered, ordered + width) - np.arange(len(ordered)))]
            return np.asarray((offsets >= lowest) & (offsets < lowest + width))

        now = is_equal(self._whole)
        is_common = now.sum() >= max(_FEWEST_EQUAL * len(now), 1)
        return bool(is_common) and all(_is_more_often(now, is_equal(reading)) for reading in self._earlier)

    @cached_property
    def _orders(self) -> Indices:
        return _order_of(self._values)

    def _followed(self, column: Suspect) -> Summary | None:
        """By Chatterjee's correlation, which is high wherever one value decides another, as a total does a tier."""
        values = ranks(column.numbers)
        if not (by_chance := _steps(values, column.is_label).mean()):
            return None
        now = _steps(values[self._orders], column.is_label) / by_chance
        disagreement = now.mean(axis=1)

        def along(summary: Floats, knows: Flags) -> Floats:
            if knows.sum() < 2:
                return np.ones(1)
            chance = _steps(values[knows], column.is_label).mean()
            ordered = values[knows][_order_of(summary[knows])]
            return _steps(ordered, column.is_label) / chance if chance else np.ones(len(ordered))

        for place in np.argsort(disagreement)[: np.count_nonzero(disagreement < _MOST_DISAGREEMENT)]:
            summary = self._summaries[int(place)]
            # A cohort that has left by now agrees with the latest times, but no less with the first ones.
            rivals = [(self._log.first_days, self._whole.knows)]
            rivals += [(summary.at(reading.cutoff), reading.knows) for reading in self._earlier]
            if summary.is_extreme or not all(_is_smaller(now[place], along(*rival)) for rival in rivals):
                continue
            # A region's shops share its weather, and a few regions fall into a neat order by luck.
            if any(_is_shared(column.numbers[knows], earlier[knows]) for earlier, knows in rivals[1:]):
                continue
            late = self._reading(self._log.day_by(_LATE_SHARE))
            if disagreement[place] < _LATE_RATIO * along(summary.at(late.cutoff), late.knows).mean():
                return summary
        return None


def _order_of(summaries: Floats) -> Indices:
    """Ties are broken at random. The entities' own order may follow the column, as that of their arrival does."""
    shuffled = np.random.default_rng(0).permutation(summaries.shape[-1])
    return shuffled[np.argsort(summaries[..., shuffled], kind="stable")]


def _is_shared(groups: Floats, summary: Floats) -> bool:
    """Whether there are few groups, and each one's entities have all but the same summary."""
    slots, summary = np.unique(groups, return_inverse=True)[1], np.nan_to_num(ranks(summary))
    within = summary - (np.bincount(slots, summary) / np.bincount(slots))[slots]
    return bool(slots.max() < min(FEWEST_ENTITIES, len(slots) / 2) and within.var() < _WITHIN_GROUPS * summary.var())


def _steps(ordered: Floats, are_labels: bool) -> Floats:
    steps = np.abs(np.diff(ordered))
    return np.sign(steps) if are_labels else steps


def _is_more_often(now: Flags, then: Flags) -> bool:
    if len(then) < _FEWEST_COMPARED:
        return len(now) >= _FEWEST_COMPARED
    share, earlier, both = now.mean(), then.mean(), np.append(now, then).mean()
    error = np.sqrt(both * (1 - both) * (1 / len(now) + 1 / len(then)))
    is_far = share >= _TIMES_AS_OFTEN * earlier or _TIMES_AS_OFTEN**2 * (1 - share) <= 1 - earlier
    return bool(is_far and share - earlier > _STANDARD_ERRORS * error)


def _is_smaller(now: Floats, then: Floats) -> bool:
    error = np.sqrt(now.var() / len(now) + then.var() / len(then))
    return bool(now.mean() < _DISAGREEMENT_RATIO * then.mean() and then.mean() - now.mean() > _STANDARD_ERRORS * error)
