"""Finds leaking status values, such as "closed", that were set after the entity stopped appearing in a log.

Entities with such a value stop appearing one by one, and almost none is still active at the end of the log. Entities
with a fixed attribute may also leave sooner than others, but their retention rate stays the same over the whole log.
"""

from functools import cached_property

import numpy as np

from plainfeat.inference.hindsight.columns import CheckedColumn
from plainfeat.inference.hindsight.entity_logs import EntityLog
from plainfeat.inference.statistics import correlation, is_clearly_lower, ranks
from plainfeat.inference.thresholds import FEW_VALUES, LARGE_DROP
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Floats

# The time scales for measuring retention. (20, 3) splits the log into 20 periods, and counts an entity as retained if
# it is active 3 periods later.
_SCALES = ((20, 1), (20, 2), (20, 3), (20, 5), (60, 3))
# The z-score that a drop in retention must reach. It is high because many column values and time scales are tested.
_RETENTION_Z = 3.5
# Looser thresholds for the drop in retention and for its z-score. They apply when nearly all the entities that left the
# log have the tested value, such as "closed". That is already evidence of a leak, because a fixed attribute, such as
# the region, rarely separates leavers so well.
_WEAKER_DROP, _WEAKER_Z = 0.6, 1.5
# An entity counts as gone when the time since its last record exceeds `_RECORDS_MISSED` times its average gap between
# records. Only entities with at least `_FEWEST_RECORDS` records are judged.
_FEWEST_RECORDS, _RECORDS_MISSED = 4, 7
# A value such as "closed" covers nearly all the entities that left the log if entities without that value rarely leave.
# Their leaving rate must be at most this fraction of the rate for "closed" entities.
_OTHERS_GONE = 0.15
# A "closed" status is a leak only if closed entities are over this many times as likely as the rest to leave the log
# early. This rules out a seasonal group, whose entities leave together, when their season ends.
_SOONER = 1.5
# A "closed" status is a leak only if at least this many closed entities had records after the prediction time. Those
# entities must have been closed after the prediction time.
_FEWEST_ACTIVE = 5


class ClosedStates:
    """Tests whether a column has a value, such as "closed", that was set after an entity's activity in a log ended.

    `at` holds each entity's first prediction time, in days.
    """

    def __init__(self, log: EntityLog, at: Floats) -> None:
        self._log, self._at = log, at

    def are_in(self, column: CheckedColumn) -> bool:
        states = _states(column)
        if not (len(states) and self._periods):
            return False
        has_all, drops = self._has_all_who_left(states), np.zeros(len(states), bool)
        members = np.vstack([states, np.ones_like(states[0])], dtype=np.float32)
        for active, stayed in self._periods:
            drops |= _retention_drops(has_all, members @ active, members @ stayed)
        return any(self._left_one_by_one(state) and self._was_active_after_at(state) for state in states[drops])

    @cached_property
    def _periods(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """A pair of 0/1 matrices for each `(count, steps)` in `_SCALES`, with one row per entity.

        The columns are the periods of the log. The first matrix has 1 where the entity is active in the period. The
        second has 1 where the entity is active both in that period and `steps` periods later.
        """
        log, by_count = self._log, {}
        for count in dict(_SCALES):
            edges = np.unique([log.day_at_share(share) for share in np.linspace(0, 1, count + 1)])
            # float32 is exact for counts of this size, and makes the later matrix products fast.
            by_count[count] = (np.diff([log.cutoff(day).stops for day in edges], axis=0).T > 0).astype(np.float32)
        scales = ((by_count[count], steps) for count, steps in _SCALES)
        return [(each, each[:, :-steps] * each[:, steps:]) for each, steps in scales if each.shape[1] > 2 * steps + 1]

    def _has_all_who_left(self, states: Flags) -> Flags:
        """Return whether each group (a row of `states`) contains nearly all the entities that left the log."""
        log = self._log
        records = np.bincount(log.entities)
        can_tell = (records >= _FEWEST_RECORDS) & (log.last_days > log.first_days)
        silence, lifetime = log.end - log.last_days, log.last_days - log.first_days
        is_gone = can_tell & (silence * (records - 1) > _RECORDS_MISSED * lifetime)
        own, others = (
            (side & is_gone).sum(axis=1) / np.maximum((side & can_tell).sum(axis=1), 1) for side in (states, ~states)
        )
        return np.asarray((is_gone.sum() >= FEWEST_ROWS) & (others <= _OTHERS_GONE * own))

    def _left_one_by_one(self, state: Flags) -> bool:
        log = self._log
        early = log.day_at_share(0.6)
        came, left = log.first_days <= early, log.last_days <= early
        if not (came & state).any() or not (came & ~state).any():
            return False
        # Entities that arrived early also tend to leave early, which is not leakage. So a value such as "closed" must
        # be more strongly correlated with leaving early than with arriving early.
        by_first, by_last = (correlation(state.astype(float), ranks(days)) for days in (log.first_days, log.last_days))
        return bool(left[came & state].mean() > _SOONER * left[came & ~state].mean() and by_last < min(by_first, 0))

    def _was_active_after_at(self, state: Flags) -> bool:
        """Return whether the entities in `state` were active after the prediction time, and left only later.

        If so, a status such as "closed" cannot have been known at the prediction time.
        """
        log = self._log
        start = log.share_at_day(float(np.quantile(self._at, 0.1)))
        soon, late = (log.day_at_share(start + (1 - start) * part) for part in (1 / 3, 2 / 3))
        first, last = log.is_active(self._at, soon), log.is_active(np.maximum(self._at, late), log.end)
        if (first & state).sum() < _FEWEST_ACTIVE or not last.any():
            return False
        return bool(state[first].mean() > _SOONER * state[last].mean())


def _retention_drops(has_all: Flags, active: Floats, stayed: Floats) -> Flags:
    """Return, for each group of entities, whether its retention in the last period is far below its usual level.

    `active` counts the active entities, and `stayed` counts the active entities that were also active later. Both have
    a row for each group, a last row of totals, and a column for each period. `has_all` is true for a group that
    contains nearly all the entities that left. A smaller drop is enough for a group marked in `has_all`.
    """
    followed = stayed.shape[1]
    steps = active.shape[1] - followed
    present, own_stayed = active[:-1], stayed[:-1]
    own = present[:, :followed]
    others_staying = (stayed[-1] - own_stayed) / np.maximum(active[-1][:followed] - own, 1)
    # `alike` is the number of the group's entities that would stay if the group had the same retention rate as all
    # other entities. `usual` is the number that really stayed divided by `alike`, over the periods before the last.
    alike = own * others_staying
    usual = own_stayed[:, :-steps].sum(axis=1) / np.maximum(alike[:, :-steps].sum(axis=1), 1)
    expected, seen = np.minimum(alike[:, -1] * usual, own[:, -1]), own_stayed[:, -1]
    error = np.sqrt(expected * (1 - expected / (own[:, -1] + 1)) + 1)
    shares = present / np.maximum(active[-1], 1)
    is_lowest_yet = shares[:, -1] < LARGE_DROP * shares[:, :followed].min(axis=1)
    ratio, z_score = np.where(has_all, _WEAKER_DROP, LARGE_DROP), np.where(has_all, _WEAKER_Z, _RETENTION_Z)
    return np.asarray(is_lowest_yet & list(map(is_clearly_lower, seen, expected, error, ratio, z_score)))


def _states(column: CheckedColumn) -> Flags:
    """Return a boolean mask over the column's values for each condition to test, such as "is missing"."""
    states = [state.holds for state in column.states()]
    if column.is_number and column.distinct > FEW_VALUES:
        for cut in np.nanquantile(column.numbers, [0.2, 0.35, 0.5, 0.65, 0.8]):
            states += [column.numbers <= cut, column.numbers > cut]
    elif column.distinct > 2:
        states += [~state for state in states]
    return np.array(states, bool)
