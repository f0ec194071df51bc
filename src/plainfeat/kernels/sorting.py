"""A stable sort of many stretches of one array, each by itself."""

import numpy as np

from plainfeat.kernels.arrays import Integers, Places
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import balanced_ranges, run_in_parts

# Up to this many items, insertion is quicker than another round of buckets.
_FEW = 32
# The counters of this many buckets, and the cache lines they write to, stay near the core.
_BUCKET_BITS = 11


def sort_stretches(starts: Integers, stops: Integers, values: Integers, places: Places) -> None:
    """Sort each `values[start:stop]` in place, and move `places` along with it."""

    def sort(part: tuple[int, int]) -> None:
        own_starts, own_stops = starts[slice(*part)], stops[slice(*part)]
        # Logs mostly come in time order, and then the sort need not even be compiled.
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
def find_ties(starts: Integers, stops: Integers, values: Integers) -> tuple[Integers, Integers]:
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
