"""A stable sort of records by key, and then by time within each key."""

from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.arrays import CACHED_ITEMS, LOOK_AHEAD, SHORT_RUN, Integers, Item, Places, as_bits, between
from plainfeat.kernels.compiling import kernel, prefetch, step
from plainfeat.kernels.threads import balanced_ranges, even_ranges, run_in_parts

Bins = NDArray[np.uint8]

# Items with group code -1 go to this bin and are not sorted. An item's bin is its code shifted right and stored in one
# byte. The shift leaves -1 unchanged, and -1 in a byte is 255.
_NO_BIN = 255
# The most bins to distribute items into. A CPU core slows down if it writes to more memory regions than this in turn.
_MOST_BINS = 128

# Each pass of the radix sort uses at most this many bits of a value, so that its bucket counters fit in the CPU cache.
_BUCKET_BITS = 11


class Grouping:
    """A stable sort of items by their integer group codes. Items with code -1 are left out.

    After sorting, the items with code `k` are at positions `offsets[k]:offsets[k + 1]`.

    >>> grouping = Grouping(np.array([1, -1, 0, 1], np.int32), 2)
    >>> grouping.ordered(np.array([5, 6, 7, 8])).tolist(), grouping.offsets.tolist()
    ([7, 5, 8], [0, 1, 3])
    """

    def __init__(self, codes: Places, size: int) -> None:
        self.offsets: Integers = np.zeros(size + 1, np.int64)
        self._count, self._bins = len(codes), _Bins(codes, size) if len(codes) > CACHED_ITEMS and size > 1 else None
        # `_sources[p]` is the index of the item that belongs at sorted position `p`. The index counts from the start of
        # the item's bin, or from the first item if there are no bins.
        self._sources = _order(codes, self.offsets) if self._bins is None else self._bins.order(codes, self.offsets)

    def ordered(self, values: NDArray[Item]) -> NDArray[Item]:
        return values.take(self._sources) if self._bins is None else self._bins.ordered(values, self._sources)

    def sort_by(self, times: Integers, tie_breakers: Iterable[Callable[[], Integers]] = ()) -> Integers:
        """Sort each group by time, then by each tie breaker, then by original order. Return the sorted times."""
        values = sorted_times = self.ordered(times)
        starts, stops = self.offsets[:-1], self.offsets[1:]
        _sort_stretches(starts, stops, values, self._sources)
        for tie_breaker in tie_breakers:
            starts, stops = _find_ties(starts, stops, values)
            if len(starts) == 0:
                break
            values = self.ordered(tie_breaker())
            _sort_stretches(starts, stops, values, self._sources)
        return sorted_times

    @cached_property
    def places(self) -> Places:
        """The original index of the item at each sorted position. It is cached, so call `sort_by` first."""
        return self.ordered(np.arange(self._count, dtype=np.int32))


class _Bins:
    """Sorts many items by code in two steps, to make good use of the CPU cache.

    The items are first distributed into a few bins, each of which covers a range of codes. They are then sorted within
    each bin. Moving each item straight to its final position would cause many cache misses.
    """

    def __init__(self, codes: Places, size: int) -> None:
        self._shift = shift = ((max(size, 1) - 1) // min(len(codes) // CACHED_ITEMS + 1, _MOST_BINS)).bit_length()
        self._parts, self._bins = even_ranges(len(codes)), allocated(codes.shape, np.uint8)
        counts, parts = np.zeros((len(self._parts), _NO_BIN + 1), np.int64), [slice(*part) for part in self._parts]
        run_in_parts(lambda n: _choose_bins(codes[parts[n]], shift, self._bins[parts[n]], counts[n]), range(len(parts)))

        # The input is cut into parts that are processed in parallel. Within each bin, items from earlier parts come
        # first, so the sort is stable.
        counts = counts[:, : (max(size, 1) - 1 >> shift) + 1]
        self._offsets = np.concatenate([[0], counts.sum(axis=0).cumsum()])
        self._cursors = np.zeros((len(counts), _NO_BIN + 1), np.int64)
        self._cursors[:, : counts.shape[1]] = self._offsets[:-1] + counts.cumsum(axis=0) - counts
        # Items with code -1 are written to spare space after the output, so the copying loop needs no `if` to skip
        # them.
        self._cursors[:, _NO_BIN] = self._offsets[-1] + LOOK_AHEAD * np.arange(len(counts))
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
        dealt = allocated((size + LOOK_AHEAD * (len(self._parts) + 1),), values.dtype)
        run_in_parts(
            lambda n: _deal(source, self._bins, *self._parts[n], self._cursors[n].copy(), dealt),
            range(len(self._parts)),
        )
        return dealt[:size]


def _order(codes: Places, offsets: Integers) -> Places:
    """Sort the items by code, and return their original indices. Items with a negative code are left out.

    `offsets` is filled in with the start position of each code's items.
    """
    kept = np.flatnonzero(codes >= 0)
    if len(offsets) == 2:
        offsets[1] = len(kept)
        return kept.astype(np.int32)
    sources = codes[kept]
    _order_bins(sources, len(offsets).bit_length(), np.array([0, len(kept)]), 0, 1, offsets)
    return sources if len(kept) == len(codes) else kept[sources].astype(np.int32)


@kernel
def _choose_bins(codes: Places, shift: int, bins: Bins, counts: Integers) -> None:
    # The two loops are kept separate, because the compiler can then vectorise the first.
    for i in range(len(codes)):
        bins[i] = codes[i] >> shift
    for own in bins:
        counts[own] += 1


@kernel
def _deal(values: NDArray[Item], bins: Bins, start: int, stop: int, cursors: Integers, dealt: NDArray[Item]) -> None:
    for i in between(start, stop):
        own = bins[i]
        place = cursors[own]
        cursors[own] = place + (own != _NO_BIN)
        dealt[np.uint64(place)] = values[i]
        prefetch(dealt, place + LOOK_AHEAD)


@kernel
def _order_bins(dealt: Places, shift: int, bin_offsets: Integers, first: int, end: int, offsets: Integers) -> None:
    """Sort the items of each bin from `first` to `end` by their codes, with a counting sort.

    At the start, `dealt` holds the codes. At the end, it holds each bin's `argsort`, counted from the bin's start.
    """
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


def _sort_stretches(starts: Integers, stops: Integers, values: Integers, places: Places) -> None:
    """Sort each `values[start:stop]` in place, and reorder `places` in the same way."""

    def sort(part: tuple[int, int]) -> None:
        own_starts, own_stops = starts[slice(*part)], stops[slice(*part)]
        # Event logs usually come in time order. Checking first avoids both running and compiling `_sort`.
        if not _are_sorted(own_starts, own_stops, values):
            _sort(own_starts, own_stops, values, places)

    run_in_parts(sort, balanced_ranges(starts, len(values)))


@kernel
def _are_sorted(starts: Integers, stops: Integers, values: Integers) -> bool:
    for n in range(len(starts)):  # noqa: SIM110
        if not _is_sorted(values[starts[n] : stops[n]]):
            return False
    return True


@step
def _is_sorted(values: Integers) -> bool:
    falls = 0
    for i in range(len(values) - 1):
        falls += values[i] > values[i + 1]
    return falls == 0


@kernel
def _sort(starts: Integers, stops: Integers, values: Integers, places: Places) -> None:
    """Sort each `values[start:stop]` in place with a stable radix sort, and reorder `places` in the same way."""
    longest = 0
    for n in range(len(starts)):
        longest = max(longest, stops[n] - starts[n])
    spare_values, spare_places = np.empty(longest, np.int64), np.empty(longest, np.int32)
    ends = np.empty((1 << _BUCKET_BITS) + 1, np.int64)
    for n in range(len(starts)):
        waiting = [(starts[n], stops[n])]
        while waiting:
            start, stop = waiting.pop()
            own_values, own_places = values[start:stop], places[start:stop]
            if stop - start <= SHORT_RUN:
                _insertion_sort(own_values, own_places)
            elif not _is_sorted(own_values):
                buckets = _into_buckets(own_values, own_places, spare_values, spare_places, ends)
                # Neighbouring small buckets share one insertion sort. It is fast, because no item has far to move.
                done = begin = 0
                for bucket in range(buckets):
                    end = ends[bucket]
                    if end - begin > SHORT_RUN:
                        _insertion_sort(own_values[done:begin], own_places[done:begin])
                        waiting.append((start + begin, start + end))
                        done = end
                    begin = end
                _insertion_sort(own_values[done:], own_places[done:])


@step
def _into_buckets(
    values: Integers, places: Places, spare_values: Integers, spare_places: Places, ends: Integers
) -> int:
    """Sort `values` into buckets by the highest bits in which they differ. Return the number of buckets.

    `places` is reordered in the same way, and `ends` is filled in with the position at which each bucket ends.
    """
    lowest = highest = values[0]
    for i in range(len(values)):
        lowest, highest = min(lowest, values[i]), max(highest, values[i])
    base, shift = np.uint64(lowest), np.uint64(0)
    spread = np.uint64(highest) - base
    while (spread >> shift) >= np.uint64(min(2 * len(values), 1 << _BUCKET_BITS)):
        shift += np.uint64(1)
    buckets = int(np.int64(spread >> shift)) + 1
    for bucket in range(buckets):
        ends[bucket] = 0
    for i in range(len(values)):
        spare_values[i], spare_places[i] = values[i], places[i]
        ends[(np.uint64(values[i]) - base) >> shift] += 1
    total = 0
    for bucket in range(buckets):
        total, ends[bucket] = total + ends[bucket], total
    for i in range(len(values)):
        own = (np.uint64(spare_values[i]) - base) >> shift
        target = np.uint64(ends[own])
        values[target], places[target] = spare_values[i], spare_places[i]
        ends[own] += 1
    return buckets


@step
def _insertion_sort(values: Integers, places: Places) -> None:
    for i in range(1, len(values)):
        if values[i - 1] > values[i]:
            value, place, hole = values[i], places[i], i
            while hole > 0 and values[hole - 1] > value:
                values[hole], places[hole] = values[hole - 1], places[hole - 1]
                hole -= 1
            values[hole], places[hole] = value, place


@kernel
def _find_ties(starts: Integers, stops: Integers, values: Integers) -> tuple[Integers, Integers]:
    """Return the start and stop of each run of two or more equal values in the sorted slices of `values`."""
    tie_starts, tie_stops = np.empty(len(values) // 2, np.int64), np.empty(len(values) // 2, np.int64)
    count = 0
    for n in range(len(starts)):
        start = starts[n]
        for i in range(starts[n] + 1, stops[n] + 1):
            if i == stops[n] or values[i] != values[start]:
                if i - start > 1:
                    tie_starts[count], tie_stops[count] = start, i
                    count += 1
                start = i
    return tie_starts[:count], tie_stops[:count]
