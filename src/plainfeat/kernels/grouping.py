"""Brings each key's records together, in a stable order."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.arrays import Integers, Item, Places, as_bits, between
from plainfeat.kernels.compiling import kernel, prefetch
from plainfeat.kernels.sorting import find_ties, sort_stretches
from plainfeat.kernels.threads import balanced_ranges, even_ranges, run_in_parts

Bins = NDArray[np.uint8]

# Code -1, however far it is shifted, as a byte.
_NO_BIN = 255
# A core can write to about this many places in turn before it waits for memory.
_MOST_BINS = 128
# This many values fit in a core's own cache.
_BIN_SIZE = 1 << 15
# The processor fetches ahead by itself for only a few bins at a time. This many items on is a cache line or two.
_NEXT_LINES = 16
# This many items are in order before bins have been set up for them.
_FEW = 8_192


class Grouping:
    """An order in which the items with code `k` run from `offsets[k]` to `offsets[k + 1]`. Code -1 is left out.

    >>> grouping = Grouping(np.array([1, -1, 0, 1], np.int32), 2)
    >>> grouping.ordered(np.array([5, 6, 7, 8])).tolist(), grouping.offsets.tolist()
    ([7, 5, 8], [0, 1, 3])
    """

    def __init__(self, codes: Places, size: int) -> None:
        self.offsets: Integers = np.zeros(size + 1, np.int64)
        self._count, self._bins = len(codes), _Bins(codes, size) if len(codes) > _FEW and size > 1 else None
        # For each position, the place from which it is filled: in its bin, or with no bins, among all the items.
        self._sources = _order(codes, self.offsets) if self._bins is None else self._bins.order(codes, self.offsets)

    def ordered(self, values: NDArray[Item]) -> NDArray[Item]:
        return values.take(self._sources) if self._bins is None else self._bins.ordered(values, self._sources)

    def sort_by(self, times: Integers, tie_breakers: Iterable[Callable[[], Integers]] = ()) -> Integers:
        """Order each group by time, then by each tie breaker, then as it came. Gives the times in that order."""
        values = sorted_times = self.ordered(times)
        starts, stops = self.offsets[:-1], self.offsets[1:]
        sort_stretches(starts, stops, values, self._sources)
        for tie_breaker in tie_breakers:
            starts, stops = find_ties(starts, stops, values)
            if len(starts) == 0:
                break
            values = self.ordered(tie_breaker())
            sort_stretches(starts, stops, values, self._sources)
        return sorted_times

    @cached_property
    def places(self) -> Places:
        """Where each item came from. Ask only once the order is final."""
        return self.ordered(np.arange(self._count, dtype=np.int32))


class _Bins:
    """Moving millions of values straight to their places would miss the cache for each one.

    So they are first dealt into a few bins of neighbouring codes, and then put in order within each bin.
    """

    def __init__(self, codes: Places, size: int) -> None:
        self._shift = shift = ((max(size, 1) - 1) // min(len(codes) // _BIN_SIZE + 1, _MOST_BINS)).bit_length()
        self._parts, self._bins = even_ranges(len(codes)), np.empty(len(codes), np.uint8)
        counts = np.zeros((len(self._parts), _NO_BIN + 1), np.int64)
        run_in_parts(lambda n: _choose_bins(codes, shift, *self._parts[n], self._bins, counts[n]), range(len(counts)))

        # Within a bin, each part's items follow those of the parts before it.
        counts = counts[:, : (max(size, 1) - 1 >> shift) + 1]
        self._offsets = np.concatenate([[0], counts.sum(axis=0).cumsum()])
        self._cursors = np.zeros((len(counts), _NO_BIN + 1), np.int64)
        self._cursors[:, : counts.shape[1]] = self._offsets[:-1] + counts.cumsum(axis=0) - counts
        # Each part drops what is left out on a spot of its own past the end, which takes no branch.
        self._cursors[:, _NO_BIN] = self._offsets[-1] + _NEXT_LINES * np.arange(len(counts))
        self._ranges = balanced_ranges(self._offsets[:-1], self._offsets[-1])

    def order(self, codes: Places, offsets: Integers) -> Places:
        sources = self._dealt(codes)
        run_in_parts(lambda bins: _order_bins(sources, self._shift, self._offsets, *bins, offsets), self._ranges)
        return sources

    def ordered(self, values: NDArray[Item], sources: Places) -> NDArray[Item]:
        dealt = self._dealt(as_bits(values))
        run_in_parts(lambda bins: _settle(dealt, sources, self._offsets, *bins), self._ranges)
        return dealt.view(values.dtype)

    def _dealt(self, values: NDArray[Item]) -> NDArray[Item]:
        source, size = as_bits(values), self._offsets[-1]
        dealt = allocated((size + _NEXT_LINES * (len(self._parts) + 1),), values.dtype)
        run_in_parts(
            lambda n: _deal(source, self._bins, *self._parts[n], self._cursors[n].copy(), dealt),
            range(len(self._parts)),
        )
        return dealt[:size]


def _order(codes: Places, offsets: Integers) -> Places:
    """A few items are one bin, and so are those of one code."""
    kept = np.flatnonzero(codes >= 0)
    if len(offsets) == 2:
        offsets[1] = len(kept)
        return kept.astype(np.int32)
    sources = codes[kept]
    _order_bins(sources, len(offsets).bit_length(), np.array([0, len(kept)]), 0, 1, offsets)
    return sources if len(kept) == len(codes) else kept[sources].astype(np.int32)


@kernel
def _choose_bins(codes: Places, shift: int, start: int, stop: int, bins: Bins, counts: Integers) -> None:
    for i in between(start, stop):
        own = np.uint8(codes[i] >> shift)
        bins[i] = own
        counts[own] += 1


@kernel
def _deal(values: NDArray[Item], bins: Bins, start: int, stop: int, cursors: Integers, dealt: NDArray[Item]) -> None:
    for i in between(start, stop):
        own = bins[i]
        place = cursors[own]
        cursors[own] = place + (own != _NO_BIN)
        dealt[np.uint64(place)] = values[i]
        prefetch(dealt, place + _NEXT_LINES)


@kernel
def _order_bins(dealt: Places, shift: int, bin_offsets: Integers, first: int, end: int, offsets: Integers) -> None:
    """A counting sort of each bin's codes. They give way to the place in the bin from which each position is filled."""
    for own in range(first, end):
        start, lowest = bin_offsets[own], own << shift
        sources = dealt[start : bin_offsets[own + 1]]
        codes, ends = sources - np.int32(lowest), offsets[lowest + 1 : lowest + (1 << shift) + 1]
        for code in codes:
            ends[np.uint32(code)] += 1
        total = 0
        for code in range(len(ends)):
            total, ends[code] = total + ends[code], total
        for i in range(len(codes)):
            code = np.uint32(codes[i])
            position = ends[code]
            ends[code] = position + 1
            sources[np.uint64(position)] = i
        for code in range(len(ends)):
            ends[code] += start


@kernel
def _settle(dealt: NDArray[Item], sources: Places, bin_offsets: Integers, first: int, end: int) -> None:
    for own in range(first, end):
        start, stop = bin_offsets[own], bin_offsets[own + 1]
        as_dealt = dealt[start:stop].copy()
        for position in between(start, stop):
            dealt[position] = as_dealt[np.uint32(sources[position])]
