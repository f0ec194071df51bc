"""Where each query's window starts and stops among its key's records.

Records are in order of key and time, and queries in order of key and prediction time.
"""

import numpy as np

from plainfeat.kernels.arrays import Integers, Places, between
from plainfeat.kernels.compiling import kernel, prefetch, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

# A search costs about as much as this many items of a simple loop.
_SEARCH_COST = 4
_NEARBY = 16


def positions(times: Integers, offsets: Integers, keys: Places, edges: Integers) -> Places:
    """For each query, the position of its key's first record that is not before its edge."""
    found = np.empty(len(keys), np.int32)
    if len(keys) == 1:
        _positions(times, offsets, keys, edges, 0, 1, found)
        return found
    parts = even_ranges(len(keys), cost=_SEARCH_COST * len(keys))
    run_in_parts(lambda part: _positions(times, offsets, keys, edges, *part, found), parts)
    return found


@kernel
def _positions(
    times: Integers, offsets: Integers, keys: Places, edges: Integers, start: int, stop: int, found: Places
) -> None:
    last_key, last_edge, position = -1, 0, 0
    for query in between(start, stop):
        key, edge = keys[query], edges[query]
        if key != last_key or edge < last_edge:
            position = offsets[key]
        prefetch(times, position + 8 * _NEARBY)
        prefetch(times, position + 8 * _NEARBY + 8)
        # The answer is usually nearby, and counting there needs no branch and no chain of reads.
        passed, left = _NEARBY, offsets[key + 1] - position
        if position + _NEARBY <= len(times):
            passed = 0
            for i in range(_NEARBY):
                passed += (times[np.uint64(position + i)] < edge) & (i < left)
            position += passed
        if passed == _NEARBY:
            position = first_not_below(times, position, offsets[key + 1], edge)
        found[query], last_key, last_edge = position, key, edge


@step
def first_not_below(values: Integers, start: int, stop: int, wanted: int) -> int:
    """Search a sorted stretch in strides that double, since the answer is usually near its start."""
    stride = 16
    while start + stride < stop and values[np.uint64(start + stride - 1)] < wanted:
        start += stride
        stride *= 2
    size = min(stride, stop - start)
    while size > 1:
        half = size >> 1
        start += half * (values[np.uint64(start + half - 1)] < wanted)
        size -= half
    return start + (size == 1 and values[np.uint64(start)] < wanted)
