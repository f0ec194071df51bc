"""Finds where each prediction row's time window starts and stops, among the records with the same key.

In this module, a "query" is one prediction row. Records are sorted by key and time, and queries by key and prediction
time.
"""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import SHORT_RUN, Integers, Places, between
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

# Finding the window of one prediction row (a query) takes about as long as a simple loop over this many items.
QUERY_COST = 16
# If a prediction row's time window lies before that of the previous row, some records must be read again. If this
# rereading adds up to more than this many passes over all the records, the windows are aggregated by another method.
_MOST_REREADING = 8


def positions(times: Integers, offsets: Integers, keys: Places, edges: Integers) -> Places:
    """Return, for each `i`, the position of the first record with key `keys[i]` and a time of at least `edges[i]`.

    The records of key `k` have the sorted times `times[offsets[k]:offsets[k + 1]]`.
    """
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
        # For one key, each time that is searched for (`edge`) is usually a little later than the one before. So
        # continue from the block of records where the previous search ended.
        if block + SHORT_RUN**2 <= end and times[np.uint64(block + SHORT_RUN**2 - 1)] < edge:
            block = first_not_below(times, block, end, edge)
        while block + SHORT_RUN <= end and times[np.uint64(block + SHORT_RUN - 1)] < edge:
            block += SHORT_RUN
        # Finish with a binary search inside the block. The next iteration depends only on `block`, and not on this
        # result, so the CPU can overlap several searches.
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
    """The time window of each prediction row: row `q` has the key `keys[q]` and the records `starts[q]:stops[q]`.

    From one row of a key to the next, the window usually moves forward. It can move backwards at month ends and at
    daylight saving changes. It often moves backwards if the key's rows have different observation starts
    (`observed_from`).
    """

    keys: Places
    starts: Places
    stops: Places

    def are_costly_to_restart(self) -> bool:
        """Return whether it would be too slow to reread the whole window each time that a window moves backwards."""
        return len(self.keys) > SHORT_RUN and _is_costly(self.starts, self.stops, True)

    def are_costly_to_follow(self) -> bool:
        """Return whether it would be too slow to update one running result by adding and removing records.

        That is slow if the windows often move far backwards, because the same records are then read many times.
        """
        return len(self.keys) > SHORT_RUN and _is_costly(self.starts, self.stops, False)

    def nearby_order(self) -> Places:
        """Return an order of the rows that keeps consecutive windows close together (Mo's algorithm).

        For `q` windows over `n` records, the boundaries then move by about `n * sqrt(q)` positions in total.
        """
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
