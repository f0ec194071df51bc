"""Finds overwritten columns that agree with a summary of the whole log better than with any earlier one.

A fixed attribute may agree closely with a summary too, as the size of a shop does with its sales. But it agrees about
equally well at every cutoff, while today's total agrees far better at the last one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS
from plainfeat.inference.hindsight.columns import CheckedColumn
from plainfeat.inference.hindsight.entity_logs import FEWEST_HISTORIES, Cutoff, EntityLog, EntitySummary
from plainfeat.inference.splits.entities import STEADY_VARIANCE
from plainfeat.inference.statistics import is_clearly_lower, ranks, unexplained_share
from plainfeat.inference.thresholds import FEW_VALUES, LARGE_DROP, MODERATE_DROP
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, Indices
from plainfeat.thresholds import FEWEST_CASES, LARGE_MAJORITY, NOTABLE_SHARE, SURE_Z

# The log is also summarised as it stood when it had these shares of its records.
_EARLIER_SHARES = (0.5, 0.7)
# The most disagreement that is worth testing. It is 0 if the summary determines the column, and 1 if it is unrelated.
_MOST_DISAGREEMENT = 0.45
# The disagreement must fall to this ratio. With twice the records, a fixed attribute's falls at most to 1/sqrt(2).
_DISAGREEMENT_RATIO = 0.6
# An overwritten column's disagreement still drops after this share of the records. A fixed attribute's levels off.
_LATE_SHARE = 0.85


@dataclass(frozen=True)
class _PastLog:
    """The log at a cutoff. `knows` marks the entities seen by then, and `active` those with a recent record."""

    cutoff: Cutoff
    knows: Flags
    active: Flags


class Agreement:
    """Compares columns with the summaries of one log. `at` is each entity's first prediction time, in days."""

    def __init__(self, log: EntityLog, summaries: Sequence[EntitySummary], at: Floats) -> None:
        self._log, self._summaries, self._at = log, summaries, at
        self._whole = self._past_log(log.end)
        self._values = np.array([summary.at(self._whole.cutoff) for summary in summaries])

    def summary_held(self, column: CheckedColumn) -> EntitySummary | None:
        """Return the summary of the whole log that the column equals or is derived from, if there is one."""
        return self._equalled(column) or (None if column.is_time else self._followed(column))

    def holds_time_since(self, column: CheckedColumn) -> bool:
        """Return whether the column counts the days from the entity's very last record to the prediction time."""
        return self._counts_days(self._at - column.numbers)

    def _past_log(self, day: float) -> _PastLog:
        log = self._log
        # Entities that arrived just before the end may have no row, so equally new ones are left out at this day too.
        knows = log.first_days <= day - (log.end - log.first_days.max())
        if knows.sum() < FEWEST_CASES:  # All entities arrived at about the same time.
            knows = log.first_days <= day
        since = log.day_at_share(max(log.share_at_day(day) - NOTABLE_SHARE, 0))
        return _PastLog(log.cutoff(day), knows, knows & log.is_active(since, day))

    @cached_property
    def _earlier(self) -> list[_PastLog]:
        """The log as of the prediction times and of several earlier days. A leaking column agrees less with each."""
        log = self._log
        days = [log.day_at_share(share) for share in _EARLIER_SHARES]
        # The same day a year earlier is added, so that a seasonal attribute agrees as well then as at the end.
        year_ago = log.end - 52 * UNIT_SECONDS["w"] / DAY_SECONDS
        if NOTABLE_SHARE < log.share_at_day(year_ago) < LARGE_MAJORITY:
            days.append(year_ago)
        as_known = _PastLog(log.cutoff(self._at - 1e-6), self._whole.knows, self._whole.active)
        logs = [as_known, *map(self._past_log, days)]
        return [past for past in logs if past.knows.sum() >= FEWEST_CASES]

    def _equalled(self, column: CheckedColumn) -> EntitySummary | None:
        """Return a summary that equals the column far more often at the end of the log than at any earlier cutoff."""
        numbers, recency = column.numbers, self._log.recency()
        if column.is_time:
            return recency if self._counts_days(numbers) else None
        # Zeros are ignored, because any flag that is off would equal any count that is 0.
        active, numbers = self._whole.active, np.where(numbers == 0, np.nan, numbers)
        tolerance = 0.501 * np.clip(column.step, 1e-5, 1)
        is_equal = np.abs(self._values[:, active] - numbers[active]) <= tolerance
        # If the export is later than the log's end, or the log starts late, only some entities equal their summary.
        matches = is_equal.sum(axis=1)
        for place in np.argsort(-matches, kind="stable")[: np.sum(matches >= max(NOTABLE_SHARE * active.sum(), 1))]:
            summary = self._summaries[int(place)]
            earlier = ((np.abs(summary.at(r.cutoff) - numbers) <= tolerance)[r.active] for r in self._earlier)
            if all(_is_more_often(is_equal[place], then) for then in earlier):
                return summary
        may_be_days_since = column.is_number and column.distinct > FEW_VALUES
        return recency if may_be_days_since and self._counts_days(-column.numbers) else None

    def _counts_days(self, days: Floats) -> bool:
        """Return whether `days` are the days of the entities' last records, apart from a constant offset."""
        recency, width = self._log.recency(), min(1.0, self._log.span / 100)

        def is_equal(past: _PastLog) -> Flags:
            offsets = (recency.at(past.cutoff) - days)[past.active]
            ordered = np.sort(offsets[~np.isnan(offsets)])
            if not len(ordered):
                return np.zeros(len(offsets), bool)
            lowest = ordered[np.argmax(np.searchsorted(ordered, ordered + width) - np.arange(len(ordered)))]
            return np.asarray((offsets >= lowest) & (offsets < lowest + width))

        now = is_equal(self._whole)
        is_common = now.sum() >= max(NOTABLE_SHARE * len(now), 1)
        return bool(is_common) and all(_is_more_often(now, is_equal(past)) for past in self._earlier)

    @cached_property
    def _orders(self) -> Indices:
        return _order_of(self._values)

    def _followed(self, column: CheckedColumn) -> EntitySummary | None:
        """Return a summary that determines the column, as a total does a tier, and does so only at the end of the log.

        The disagreement is 1 minus Chatterjee's correlation: how much the column differs between entities that are
        neighbours when sorted by the summary.
        """
        values = ranks(column.numbers)
        if not (by_chance := _differences(values, column.is_label).mean()):
            return None
        now = _differences(values[self._orders], column.is_label) / by_chance
        disagreement = now.mean(axis=1)

        def differences_along(summary: Floats, knows: Flags) -> Floats:
            if knows.sum() < 2:
                return np.ones(1)
            chance = _differences(values[knows], column.is_label).mean()
            ordered = values[knows][_order_of(summary[knows])]
            return _differences(ordered, column.is_label) / chance if chance else np.ones(len(ordered))

        for place in np.argsort(disagreement)[: np.count_nonzero(disagreement < _MOST_DISAGREEMENT)]:
            summary = self._summaries[int(place)]
            # A cohort predicts the day of the last record, but also that of the first. So that day is a rival too.
            rivals = [(self._log.first_days, self._whole.knows)]
            rivals += [(summary.at(past.cutoff), past.knows) for past in self._earlier]
            if summary.is_extreme or not all(_is_smaller(now[place], differences_along(*rival)) for rival in rivals):
                continue
            # If a few groups, such as regions, each share one summary, it may match their order by chance.
            if any(_is_shared_in_groups(column.numbers[knows], earlier[knows]) for earlier, knows in rivals[1:]):
                continue
            late = self._past_log(self._log.day_at_share(_LATE_SHARE))
            if disagreement[place] < MODERATE_DROP * differences_along(summary.at(late.cutoff), late.knows).mean():
                return summary
        return None


def _order_of(summaries: Floats) -> Indices:
    """Return the sorting order, with ties broken at random, since the entities' own order may follow the column."""
    shuffled = np.random.default_rng(0).permutation(summaries.shape[-1])
    return shuffled[np.argsort(summaries[..., shuffled], kind="stable")]


def _is_shared_in_groups(groups: Floats, summary: Floats) -> bool:
    """Return whether there are few groups, and the entities within each group have almost the same summary."""
    slots = np.unique(groups, return_inverse=True)[1]
    are_few = slots.max() < min(FEWEST_HISTORIES, len(slots) / 2)
    return bool(are_few and unexplained_share(slots, ranks(summary)) < STEADY_VARIANCE)


def _differences(ordered: Floats, are_labels: bool) -> Floats:
    steps = np.abs(np.diff(ordered))
    return np.sign(steps) if are_labels else steps


def _is_more_often(now: Flags, then: Flags) -> bool:
    """Return whether a flag is far more common `now` than `then`, by a two-proportion z-test."""
    if len(then) < FEWEST_CASES:
        return len(now) >= FEWEST_CASES
    share, earlier, both = now.mean(), then.mean(), np.append(now, then).mean()
    error = np.sqrt(both * (1 - both) * (1 / len(now) + 1 / len(then)))
    # Where both shares are high, the effect size is that of the exceptions.
    is_far = earlier <= LARGE_DROP * share or 1 - share <= LARGE_DROP**2 * (1 - earlier)
    return bool(is_far and share - earlier > SURE_Z * error)


def _is_smaller(now: Floats, then: Floats) -> bool:
    """Return whether the mean difference is far smaller `now` than `then`, by a two-sample z-test."""
    error = np.sqrt(now.var() / len(now) + then.var() / len(then))
    return is_clearly_lower(now.mean(), then.mean(), error, _DISAGREEMENT_RATIO, SURE_Z)
