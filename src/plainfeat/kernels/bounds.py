"""Finds where each query's window starts and stops among the records of its key.

Records are sorted by key and time, and queries by key and prediction time.
"""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import SHORT_RUN, Integers, Places, between
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

# Answering a query takes about as long as a simple loop over this many items.
QUERY_COST = 16
# Windows are not taken in order if their steps back would read all the records more than this many times.
_MOST_REREADING = 8


def positions(times: Integers, offsets: Integers, keys: Places, edges: Integers) -> Places:
    """Return for each query the position of its key's first record whose time is at or after the query's edge."""
    found = np.empty(len(keys), np.int32)
    if len(keys) == 1:
        _positions(times, offsets, keys, edges, 0, 1, found)
        return found
    parts = even_ranges(len(keys), cost=QUERY_COST * len(keys))
    run_in_parts(lambda part: _positions(times, offsets, keys, edges, *part, found), parts)
    return found


@kernel
def _positions(
    times: Integers, offsets: Integers, keys: Places, edges: Integers, start: int, stop: int, found: Places
) -> None:
    last_key, last_edge, block, end = -1, 0, 0, 0
    for query in between(start, stop):
        key, edge = keys[query], edges[query]
        if key != last_key or edge < last_edge:
            block, end = offsets[key], offsets[key + 1]
        # A key's edges mostly move forward a little, so the search goes on from the block of the last answer.
        if block + SHORT_RUN**2 <= end and times[np.uint64(block + SHORT_RUN**2 - 1)] < edge:
            block = first_not_below(times, block, end, edge)
        while block + SHORT_RUN <= end and times[np.uint64(block + SHORT_RUN - 1)] < edge:
            block += SHORT_RUN
        # The next query doesn't wait for this binary search within the block, so the CPU runs several at once.
        position, half = block, SHORT_RUN // 2
        while half > 0 and block < end:
            position += half * ((position + half <= end) & (times[np.uint64(min(position + half, end) - 1)] < edge))
            half //= 2
        found[query], last_key, last_edge = position, key, edge


@step
def first_not_below(values: Integers, start: int, stop: int, wanted: int) -> int:
    """Return the first index in sorted `values[start:stop]` whose value is at least `wanted`, or `stop` if none is.

    This is an exponential search, because the answer is usually near `start`.
    """
    stride = SHORT_RUN
    while start + stride < stop and values[np.uint64(start + stride - 1)] < wanted:
        start += stride
        stride *= 2
    size = min(stride, stop - start)
    while size > 1:
        half = size >> 1
        start += half * (values[np.uint64(start + half - 1)] < wanted)
        size -= half
    return start + (size == 1 and values[np.uint64(start)] < wanted)


class Windows(NamedTuple):
    """The window of each query. Query `q` has the key `keys[q]`, and covers the records `starts[q]:stops[q]`.

    A key's windows mostly move forward. They step back at month ends and clock changes, and very often if
    `observed_from` differs among the key's rows.
    """

    keys: Places
    starts: Places
    stops: Places

    def are_costly_to_restart(self) -> bool:
        """Return whether a pass that reads a whole window again after each step back would take too long."""
        return len(self.keys) > SHORT_RUN and _is_costly(self.starts, self.stops, True)

    def are_costly_to_follow(self) -> bool:
        """Return whether a pass that adds and removes records as the windows move would take too long."""
        return len(self.keys) > SHORT_RUN and _is_costly(self.starts, self.stops, False)

    def nearby_order(self) -> Places:
        """Return the order of Mo's algorithm, in which `q` windows over `n` records move about `n * sqrt(q)` in all."""
        firsts = np.flatnonzero(np.diff(self.keys, prepend=-1))
        counts, lowest = np.diff(firsts, append=len(self.keys)), np.minimum.reduceat(self.starts, firsts)
        widths = ((np.maximum.reduceat(self.stops, firsts) - lowest) / np.sqrt(counts)).astype(np.int64) + 1
        blocks = (self.starts - lowest.repeat(counts)) // widths.repeat(counts)
        return np.lexsort((blocks, self.keys)).astype(np.int32)


@kernel
def _is_costly(starts: Places, stops: Places, restarts: bool) -> bool:
    reread = 0
    for query in range(1, len(starts)):
        back = max(starts[query - 1] - starts[query], 0) + max(stops[query - 1] - stops[query], 0)
        reread += (stops[query] - starts[query]) * (back > 0) if restarts else back
    return bool(reread > _MOST_REREADING * (stops[-1] - starts[0] + QUERY_COST * len(starts)))
