"""A log's records in order of key and time, as flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from plainfeat.engine.formulas.scope import Mask, Scope
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import NEVER
from plainfeat.kernels.arrays import Flags, Integers, Item, Places, kept_places, take, without
from plainfeat.kernels.grouping import Grouping


@dataclass(eq=False)
class RecordTimeline:
    """Records sorted by key and then by time. Key `k` has the positions `offsets[k]:offsets[k + 1]`.

    - `scope`: gives the records' column values, in their original order.
    - `grouping`: sorts values from that order into key and time order. It is None if they are already sorted.
    - `kept`: the positions, after sorting, of the records that pass a filter. It is None if there is no filter.
    - `known_after`, `known_until`: a record can be used at the prediction time `at` if `known_after < at <=
      known_until`.
    """

    scope: Scope
    grouping: Grouping | None
    kept: Places | slice | None
    offsets: Integers
    times: Integers
    known_after: Integers | None = None
    known_until: Integers | None = None

    def along(self, values: NDArray[Item]) -> NDArray[Item]:
        """Sort and filter `values` (one for each record, in the original order) to match this timeline's records."""
        return self.narrowed(self.whole(values))

    def whole(self, values: NDArray[Item]) -> NDArray[Item]:
        """Sort `values` by their records' key and time, without applying this timeline's filter."""
        return np.require(values, requirements="W") if self.grouping is None else self.grouping.ordered(values)

    def narrowed(self, whole: NDArray[Item]) -> NDArray[Item]:
        return whole if self.kept is None else picked(whole, self.kept)

    def keeping(self, keep: Flags) -> RecordTimeline:
        return self if keep.all() else self.only(*kept_places(keep, self.offsets))

    def stretches_of(self, keys: Places) -> tuple[Places | slice, Integers]:
        """Return the positions of the records that have these keys, and the offset where each key starts among them.

        For a single key the positions are a slice, so that its records are never copied.
        """
        if len(keys) == 1:
            start, stop = self.offsets.item(key := keys.item()), self.offsets.item(key + 1)
            return slice(start, stop), np.array([0, stop - start])
        starts = self.offsets[keys]
        sizes, offsets = self.offsets[keys + 1] - starts, np.zeros(len(keys) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        return (np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)).astype(np.int32), offsets

    def only(self, kept: Places | slice, offsets: Integers) -> RecordTimeline:
        after = None if self.known_after is None else picked(self.known_after, kept)
        until = None if self.known_until is None else picked(self.known_until, kept)
        assert not isinstance(self.kept, slice)
        of_whole = kept if self.kept is None else picked(self.kept, kept)
        return RecordTimeline(self.scope, self.grouping, of_whole, offsets, picked(self.times, kept), after, until)

    def places_at(self, positions: Places) -> Places:
        """Convert positions in the sorted, filtered records to row indices in `self.scope`. -1 stays -1."""
        if isinstance(self.kept, slice):
            positions = without(positions + self.kept.start, positions >= 0)
        elif self.kept is not None:
            positions = take(self.kept, positions, -1)
        return positions if self.grouping is None else take(self.grouping.places, positions, -1)

    def records_at(self, positions: Places) -> Places:
        """Convert positions in the sorted, filtered records to row indices in the original log. -1 stays -1."""
        places = self.places_at(positions)
        return places if self.scope.places is None else take(self.scope.places, places, -1)


def picked(values: NDArray[Item], positions: Places | slice) -> NDArray[Item]:
    return values[positions] if isinstance(positions, slice) else take(values, positions)


def in_hindsight(log: Log, codes: Places, size: int) -> RecordTimeline:
    """Return all records that have a key code, sorted by key and time, ignoring when they became available."""
    grouping = Grouping(codes if log.is_usable is None else without(codes, log.is_usable), size)
    return RecordTimeline(log.scope, grouping, None, grouping.offsets, grouping.sort_by(log.times, log.tie_breakers))


def as_known(log: Log, timeline: RecordTimeline) -> RecordTimeline:
    """Return `timeline` with the range of prediction times at which each record is available."""
    after, until = (None if part is None else timeline.along(part) for part in (log.known_after, log.known_until))
    if log.spec.role == "versions" and (is_corrected := _has_successor_at_same_time(timeline)).any():
        if after is None:
            return timeline.keeping(~is_corrected)
        until = np.where(is_corrected, np.roll(after, -1), NEVER)
    if after is None:
        return timeline
    return replace(timeline, known_after=after, known_until=until).keeping(after < (NEVER if until is None else until))


def in_phases(log: Log, timeline: RecordTimeline, masks: Sequence[Mask]) -> RecordTimeline:
    """Split each record into copies (phases): a new copy begins whenever one of its columns is filled in late.

    `masks` describes those columns. For example, if an order's refund is filled in later, the order gets one copy
    without the refund and one with it. The values of a copy never change, and a copy is used only until the next one
    begins.
    """
    after = log.passing(timeline.times) if timeline.known_after is None else timeline.known_after
    until = np.full(len(after), NEVER) if timeline.known_until is None else timeline.known_until
    moments = [timeline.along(log.scope.moments(mask)).clip(after, until) for mask in masks]
    edges = np.column_stack([after, *moments, until])
    if len(masks) > 1:
        edges.sort(axis=1)
    each = len(masks) + 1
    phases, offsets = kept_places((edges[:, :-1] < edges[:, 1:]).ravel(), timeline.offsets * each)
    owners = phases // each
    after, until = take(edges.ravel(), phases + owners), take(edges.ravel(), phases + owners + 1)
    scope = log.scope.seen_at(timeline.places_at(owners), as_of=after + 1)
    return RecordTimeline(scope, None, None, offsets, take(timeline.times, owners), after, until)


def _has_successor_at_same_time(timeline: RecordTimeline) -> Flags:
    repeats = np.zeros(len(timeline.times) + 1, np.bool_)
    repeats[1:-1] = timeline.times[1:] == timeline.times[:-1]
    repeats[timeline.offsets] = False
    return repeats[1:]
