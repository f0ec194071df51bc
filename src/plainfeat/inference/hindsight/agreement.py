"""Finds columns that leak because they match an aggregate of the whole log, such as total spend to date.

Such a column was overwritten after the prediction time. It matches the aggregate at the end of the log far better than
at any earlier cutoff time. A fixed attribute may also match an aggregate closely, as a shop's size matches its sales,
but it matches about equally well at every cutoff time.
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

# Each aggregate is computed at the end of the log, and also at two earlier cutoff times: these quantiles of the record
# times.
_EARLIER_SHARES = (0.5, 0.7)
# An aggregate is tested further only if its disagreement with the column (1 minus rank correlation) is below this.
_MOST_DISAGREEMENT = 0.45
# A column looks overwritten if it matches an aggregate much better at the end of the log than at earlier cutoffs. Its
# disagreement (1 minus rank correlation) must fall below this fraction of the earlier disagreement. A fixed attribute
# also matches better with time, because more records make the aggregate less noisy. Doubling the records multiplies the
# noise by 1/sqrt(2) = 0.71, so the fraction is set below 0.71.
_DISAGREEMENT_RATIO = 0.6
# As a test, an aggregate such as total spend is computed again from only this share of the records, oldest first. An
# overwritten column matches the whole log's aggregate clearly better than this earlier aggregate. A fixed attribute,
# such as region, matches both about equally.
_LATE_SHARE = 0.85


@dataclass(frozen=True)
class _PastLog:
    """The state of an event log at a cutoff time.

    `knows` marks the entities seen by that time, and `active` marks those with a record shortly before it.
    """

    cutoff: Cutoff
    knows: Flags
    active: Flags


class Agreement:
    """Compares columns with the per-entity aggregates of one log, to find columns that were overwritten later.

    `at` holds each entity's first prediction time, in days.
    """

    def __init__(self, log: EntityLog, summaries: Sequence[EntitySummary], at: Floats) -> None:
        self._log, self._summaries, self._at = log, summaries, at
        self._whole = self._past_log(log.end)
        self._values = np.array([summary.at(self._whole.cutoff) for summary in summaries])

    def summary_held(self, column: CheckedColumn) -> EntitySummary | None:
        """Find a whole-log aggregate that equals or determines the column. Return None if there is none."""
        return self._equalled(column) or (None if column.is_time else self._followed(column))

    def holds_time_since(self, column: CheckedColumn) -> bool:
        """Return whether the column holds the days from the prediction time to the entity's very last record."""
        return self._counts_days(self._at - column.numbers)

    def _past_log(self, day: float) -> _PastLog:
        log = self._log
        # The log on `day` is compared with the log at its end, so both must include entities by the same rule. The main
        # table may have no rows yet for new entities. For example, if its youngest entity is 30 days old when the log
        # ends, keep only the entities that were at least 30 days old on `day`.
        knows = log.first_days <= day - (log.end - log.first_days.max())
        if knows.sum() < FEWEST_CASES:  # All entities arrived at about the same time.
            knows = log.first_days <= day
        since = log.day_at_share(max(log.share_at_day(day) - NOTABLE_SHARE, 0))
        return _PastLog(log.cutoff(day), knows, knows & log.is_active(since, day))

    @cached_property
    def _earlier(self) -> list[_PastLog]:
        """The log as it was at several earlier times.

        A leaking column, such as total spend to date, matches an aggregate of the full log better than it matches the
        same aggregate of these earlier logs.
        """
        log = self._log
        days = [log.day_at_share(share) for share in _EARLIER_SHARES]
        # Also test the log as it was one year before its end, in the same season. A harmless seasonal column may match
        # the aggregates better in that season than in others. Without this test, the column would seem to match only at
        # the log's end, like a leak.
        year_ago = log.end - 52 * UNIT_SECONDS["w"] / DAY_SECONDS
        if NOTABLE_SHARE < log.share_at_day(year_ago) < LARGE_MAJORITY:
            days.append(year_ago)
        as_known = _PastLog(log.cutoff(self._at - 1e-6), self._whole.knows, self._whole.active)
        logs = [as_known, *map(self._past_log, days)]
        return [past for past in logs if past.knows.sum() >= FEWEST_CASES]

    def _equalled(self, column: CheckedColumn) -> EntitySummary | None:
        """Return an aggregate of the log, such as total spend, that the column seems to hold. Otherwise return None.

        The aggregate is computed at the log's end and at earlier times. The column must equal the final value for far
        more entities than it equals the earlier values.
        """
        numbers, recency = column.numbers, self._log.recency()
        if column.is_time:
            return recency if self._counts_days(numbers) else None
        # Zeros are ignored, because they match by coincidence: False in a boolean column equals any count that is 0.
        active, numbers = self._whole.active, np.where(numbers == 0, np.nan, numbers)
        tolerance = 0.501 * np.clip(column.step, 1e-5, 1)
        is_equal = np.abs(self._values[:, active] - numbers[active]) <= tolerance
        # A partial match is enough. If the column was exported after the log ends, or the log lacks early records, the
        # column equals the aggregate for only some entities.
        matches = is_equal.sum(axis=1)
        for place in np.argsort(-matches, kind="stable")[: np.sum(matches >= max(NOTABLE_SHARE * active.sum(), 1))]:
            summary = self._summaries[int(place)]
            earlier = ((np.abs(summary.at(r.cutoff) - numbers) <= tolerance)[r.active] for r in self._earlier)
            if all(_is_more_often(is_equal[place], then) for then in earlier):
                return summary
        may_be_days_since = column.is_number and column.distinct > FEW_VALUES
        return recency if may_be_days_since and self._counts_days(-column.numbers) else None

    def _counts_days(self, days: Floats) -> bool:
        """Return whether `days` equals the time of each entity's last record, plus a constant."""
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
        """Return an aggregate that determines the column, such as the total spend behind a loyalty tier, or None.

        The aggregate of the whole log must match the column better than the same aggregate at earlier times does.
        `disagreement` is 1 minus Chatterjee's correlation: sort the entities by the aggregate, and measure how much the
        column differs between neighbours.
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
            # Flag the column only if it matches `summary` better than it matches each of the `rivals`. One rival is the
            # day of each entity's first record. For example, the sign-up month does not leak, yet it may match the day
            # of the last record. It matches the day of the first record at least as well, so it is not flagged.
            rivals = [(self._log.first_days, self._whole.knows)]
            rivals += [(summary.at(past.cutoff), past.knows) for past in self._earlier]
            if summary.is_extreme or not all(_is_smaller(now[place], differences_along(*rival)) for rival in rivals):
                continue
            # A column with few values, such as region, can match the aggregate by chance. This can happen if all the
            # entities in each region have almost the same aggregate. Sorting by the aggregate then also sorts by
            # region. So skip that case.
            if any(_is_shared_in_groups(column.numbers[knows], earlier[knows]) for earlier, knows in rivals[1:]):
                continue
            late = self._past_log(self._log.day_at_share(_LATE_SHARE))
            if disagreement[place] < MODERATE_DROP * differences_along(summary.at(late.cutoff), late.knows).mean():
                return summary
        return None


def _order_of(summaries: Floats) -> Indices:
    """Return the indices that sort `summaries`, with ties in random order.

    Otherwise tied entities would keep their original order. A column that follows that order, such as an id, would then
    seem to follow the aggregate.
    """
    shuffled = np.random.default_rng(0).permutation(summaries.shape[-1])
    return shuffled[np.argsort(summaries[..., shuffled], kind="stable")]


def _is_shared_in_groups(groups: Floats, summary: Floats) -> bool:
    """Return whether there are few groups, and the entities in each group have almost the same `summary` value."""
    slots = np.unique(groups, return_inverse=True)[1]
    are_few = slots.max() < min(FEWEST_HISTORIES, len(slots) / 2)
    return bool(are_few and unexplained_share(slots, ranks(summary)) < STEADY_VARIANCE)


def _differences(ordered: Floats, are_labels: bool) -> Floats:
    steps = np.abs(np.diff(ordered))
    return np.sign(steps) if are_labels else steps


def _is_more_often(now: Flags, then: Flags) -> bool:
    """Return whether the share of True is far higher in `now` than in `then`, by a two-proportion z-test."""
    if len(then) < FEWEST_CASES:
        return len(now) >= FEWEST_CASES
    share, earlier, both = now.mean(), then.mean(), np.append(now, then).mean()
    error = np.sqrt(both * (1 - both) * (1 / len(now) + 1 / len(then)))
    # If both shares are near 1, their ratio cannot be large, so the shares of False are compared as well.
    is_far = earlier <= LARGE_DROP * share or 1 - share <= LARGE_DROP**2 * (1 - earlier)
    return bool(is_far and share - earlier > SURE_Z * error)


def _is_smaller(now: Floats, then: Floats) -> bool:
    """Return whether the mean of `now` is far smaller than the mean of `then`, by a two-sample z-test."""
    error = np.sqrt(now.var() / len(now) + then.var() / len(then))
    return is_clearly_lower(now.mean(), then.mean(), error, _DISAGREEMENT_RATIO, SURE_Z)
