"""Records in order of key and time, as flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.engine.clock import NEVER
from plainfeat.engine.logs import Log
from plainfeat.engine.scope import Mask, Scope
from plainfeat.kernels.arrays import Flags, Integers, Places, kept_places, take
from plainfeat.kernels.grouping import arrange


@dataclass(frozen=True, eq=False)
class Timeline:
    """Key `k` has the positions from `offsets[k]` to before `offsets[k + 1]`, in the order that `latest` uses.

    The record at a position is the one at `places[position]` in `scope`. For when it counts, see `Log`.
    """

    scope: Scope
    places: Places
    offsets: Integers
    times: Integers
    known_after: Integers | None = None
    known_until: Integers | None = None

    def keeping(self, keep: Flags) -> Timeline:
        if keep.all():
            return self
        kept, offsets = kept_places(keep, self.offsets)
        after, until = (None if part is None else take(part, kept) for part in (self.known_after, self.known_until))
        return Timeline(self.scope, take(self.places, kept), offsets, take(self.times, kept), after, until)

    def records(self) -> Places:
        """Each position's place in the log."""
        return self.places if self.scope.places is None else take(self.scope.places, self.places)


def in_hindsight(log: Log, codes: Places, size: int) -> Timeline:
    """Every record that has a code, by its time alone."""
    if log.is_usable is not None:
        codes = np.where(log.is_usable, codes, -1)
    return Timeline(log.scope, *arrange(codes, size, log.times, log.tie_breakers()))


def as_known(log: Log, timeline: Timeline) -> Timeline:
    """The same records, each with the stretch of prediction times at which it counts."""
    after, until = (
        None if part is None else take(part, timeline.places) for part in (log.known_after, log.known_until)
    )
    if log.spec.role == "versions" and (is_corrected := _has_successor_at_same_time(timeline)).any():
        if after is None:
            return timeline.keeping(~is_corrected)
        until = np.where(is_corrected, np.roll(after, -1), NEVER)
    if after is None:
        return timeline
    return replace(timeline, known_after=after, known_until=until).keeping(after < (NEVER if until is None else until))


def in_phases(log: Log, timeline: Timeline, masks: Sequence[Mask]) -> Timeline:
    """Split each record at the moments when its masked columns show, so that within a phase it never changes."""
    after = log.passing(timeline.times) if timeline.known_after is None else timeline.known_after
    until = np.full(len(after), NEVER) if timeline.known_until is None else timeline.known_until
    moments = [take(log.scope.moments(mask), timeline.places).clip(after, until) for mask in masks]
    edges = np.column_stack([after, *moments, until])
    if len(masks) > 1:
        edges.sort(axis=1)
    each = len(masks) + 1
    phases, offsets = kept_places((edges[:, :-1] < edges[:, 1:]).ravel(), timeline.offsets * each)
    owners = phases // each
    after, until = take(edges.ravel(), phases + owners), take(edges.ravel(), phases + owners + 1)
    scope = log.scope.seen_at(take(timeline.places, owners), as_of=after + 1)
    return Timeline(scope, np.arange(len(phases), dtype=np.int32), offsets, take(timeline.times, owners), after, until)


def _has_successor_at_same_time(timeline: Timeline) -> Flags:
    repeats = np.zeros(len(timeline.times) + 1, np.bool_)
    repeats[1:-1] = timeline.times[1:] == timeline.times[:-1]
    repeats[timeline.offsets] = False
    return repeats[1:]
