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
    """Records in order of key and time. Key `k` has the positions `offsets[k]:offsets[k + 1]`.

    `grouping` sorts values from the order of `scope` into the order of the unfiltered timeline, and is None if they are
    sorted already. `kept` then picks the positions that pass a filter. `Log` explains `known_after` and `known_until`.
    """

    scope: Scope
    grouping: Grouping | None
    kept: Places | slice | None
    offsets: Integers
    times: Integers
    known_after: Integers | None = None
    known_until: Integers | None = None

    def along(self, values: NDArray[Item]) -> NDArray[Item]:
        """Sort and filter `values`, which has an item for each record of the scope, to match the timeline."""
        return self.narrowed(self.whole(values))

    def whole(self, values: NDArray[Item]) -> NDArray[Item]:
        """Sort `values` into the order of the timeline, without dropping the records that a filter removed."""
        return np.require(values, requirements="W") if self.grouping is None else self.grouping.ordered(values)

    def narrowed(self, whole: NDArray[Item]) -> NDArray[Item]:
        return whole if self.kept is None else picked(whole, self.kept)

    def keeping(self, keep: Flags) -> RecordTimeline:
        return self if keep.all() else self.only(*kept_places(keep, self.offsets))

    def stretches_of(self, keys: Places) -> tuple[Places | slice, Integers]:
        """Return the positions of these keys' records, and the offsets of a timeline that holds only those.

        A single key gets a slice, so that its records are never copied.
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
        """Return the index in the scope of the record at each position. Position -1 gives -1."""
        if isinstance(self.kept, slice):
            positions = without(positions + self.kept.start, positions >= 0)
        elif self.kept is not None:
            positions = take(self.kept, positions, -1)
        return positions if self.grouping is None else take(self.grouping.places, positions, -1)

    def records_at(self, positions: Places) -> Places:
        """Return the index in the log of the record at each position. Position -1 gives -1."""
        places = self.places_at(positions)
        return places if self.scope.places is None else take(self.scope.places, places, -1)


def picked(values: NDArray[Item], positions: Places | slice) -> NDArray[Item]:
    return values[positions] if isinstance(positions, slice) else take(values, positions)


def in_hindsight(log: Log, codes: Places, size: int) -> RecordTimeline:
    """Return the timeline of all records that have a key code, without regard to when they became known."""
    grouping = Grouping(codes if log.is_usable is None else without(codes, log.is_usable), size)
    return RecordTimeline(log.scope, grouping, None, grouping.offsets, grouping.sort_by(log.times, log.tie_breakers))


def as_known(log: Log, timeline: RecordTimeline) -> RecordTimeline:
    """Return the timeline with, for each record, the range of prediction times at which the record is known."""
    after, until = (None if part is None else timeline.along(part) for part in (log.known_after, log.known_until))
    if log.spec.role == "versions" and (is_corrected := _has_successor_at_same_time(timeline)).any():
        if after is None:
            return timeline.keeping(~is_corrected)
        until = np.where(is_corrected, np.roll(after, -1), NEVER)
    if after is None:
        return timeline
    return replace(timeline, known_after=after, known_until=until).keeping(after < (NEVER if until is None else until))


def in_phases(log: Log, timeline: RecordTimeline, masks: Sequence[Mask]) -> RecordTimeline:
    """Split each record into phases at the times when its masked columns become known.

    Each phase is a record of the new timeline. Its values never change, and it counts only until the next begins.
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
