"""Brings each key's records together, in a stable order."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from plainfeat.kernels.arrays import Integers, Places, between, take
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

# Up to this many items, insertion is quicker than another round of buckets.
_FEW = 32
# The counters of this many buckets, and the cache lines they write to, stay near the core.
_BUCKET_BITS = 11
# One key can hold half the records. Many small parts let the other threads get on with the rest.
_PARTS_PER_THREAD = 8


def group(codes: Places, size: int) -> tuple[Places, Integers]:
    """A counting sort: the places that hold code `k` are `places[offsets[k]:offsets[k + 1]]`. Code -1 is left out.

    >>> [array.tolist() for array in group(np.array([1, -1, 0, 1], np.int32), 2)]
    [[2, 0, 3], [0, 1, 3]]
    """
    # Each part needs counters of its own, so parts pay only where codes repeat.
    parts = even_ranges(len(codes), cost=len(codes) - size)
    counts, offsets = np.zeros((len(parts), size), np.int32), np.zeros(size + 1, np.int64)
    run_in_parts(lambda n: _count(codes, *parts[n], counts[n]), range(len(parts)))
    _turn_into_cursors(counts, offsets)
    places = np.empty(offsets[-1], np.int32)
    run_in_parts(lambda n: _distribute(codes, *parts[n], counts[n], places), range(len(parts)))
    return places, offsets


def arrange(
    codes: Places, size: int, times: Integers, tie_breakers: Iterable[Integers] = ()
) -> tuple[Places, Integers, Integers]:
    """`group`, with each group in order of time, then of each tie breaker, then of place. Adds the times in order."""
    places, offsets = group(codes, size)
    values = sorted_times = take(times, places)
    starts, stops = offsets[:-1], offsets[1:]
    _sort_stretches(starts, stops, values, places)
    for tie_breaker in tie_breakers:
        starts, stops = _ties(starts, stops, values)
        if len(starts) == 0:
            break
        values = take(tie_breaker, places)
        _sort_stretches(starts, stops, values, places)
    return places, offsets, sorted_times


def _sort_stretches(starts: Integers, stops: Integers, values: Integers, places: Places) -> None:
    def sort(part: tuple[int, int]) -> None:
        own_starts, own_stops = starts[slice(*part)], stops[slice(*part)]
        # Logs mostly come in time order, and then the sort need not even be compiled.
        if not _are_sorted(own_starts, own_stops, values):
            _sort(own_starts, own_stops, values, places)

    threads = len(even_ranges(len(values)))
    shares = np.linspace(0, len(values), threads * _PARTS_PER_THREAD if threads > 1 else 1, endpoint=False)
    run_in_parts(sort, pairwise([*np.searchsorted(starts, shares.astype(np.int64)).tolist(), len(starts)]))


@kernel
def _count(codes: Places, start: int, stop: int, counts: Places) -> None:
    for i in between(start, stop):
        if codes[i] >= 0:
            counts[codes[i]] += 1


@kernel
def _turn_into_cursors(counts: Places, offsets: Integers) -> None:
    total = 0
    for code in range(counts.shape[1]):
        for part in range(counts.shape[0]):
            count = counts[part, code]
            counts[part, code] = total
            total += count
        offsets[code + 1] = total


@kernel
def _distribute(codes: Places, start: int, stop: int, cursors: Places, places: Places) -> None:
    for i in between(start, stop):
        code = codes[i]
        if code >= 0:
            places[np.uint32(cursors[code])] = i
            cursors[code] += 1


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
    """A stable radix sort from the top bits down, fitted to the range that each stretch's values have."""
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
            if stop - start <= _FEW:
                _insertion_sort(own_values, own_places)
            elif not _is_sorted(own_values):
                buckets = _into_buckets(own_values, own_places, spare_values, spare_places, ends)
                # Neighbouring small buckets are finished in one go: no item has far to move.
                done = begin = 0
                for bucket in range(buckets):
                    end = ends[bucket]
                    if end - begin > _FEW:
                        _insertion_sort(own_values[done:begin], own_places[done:begin])
                        waiting.append((start + begin, start + end))
                        done = end
                    begin = end
                _insertion_sort(own_values[done:], own_places[done:])


@step
def _into_buckets(
    values: Integers, places: Places, spare_values: Integers, spare_places: Places, ends: Integers
) -> int:
    """Sort by the top bits in which the values differ. Gives the number of buckets, and fills in where each ends."""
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
def _ties(starts: Integers, stops: Integers, values: Integers) -> tuple[Integers, Integers]:
    """The runs of two or more equal values within the stretches."""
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
