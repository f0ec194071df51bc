"""The queries' windows, and what it costs to go through them in turn."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Places
from plainfeat.kernels.compiling import kernel

# A query costs about as much as this many items of a simple loop.
QUERY_COST = 16
# Going through windows in turn is given up once its steps back would read all records this many times over.
_MOST_REREADING = 8
# So few queries can't read much, in whatever order.
_FEW = 32


class Windows(NamedTuple):
    """Query `q` belongs to `keys[q]`, and covers the records that it sees from `starts[q]` to before `stops[q]`.

    A key's windows mostly move forward. They step back at month ends and clock changes, and all the time if
    `observed_from` differs among its rows.
    """

    keys: Places
    starts: Places
    stops: Places

    def are_costly_to_restart(self) -> bool:
        """For a pass that reads a window afresh whenever it steps back."""
        return len(self.keys) > _FEW and _is_costly(self.starts, self.stops, True)

    def are_costly_to_follow(self) -> bool:
        """For a pass whose work is how far the bounds move."""
        return len(self.keys) > _FEW and _is_costly(self.starts, self.stops, False)

    def nearby_order(self) -> Places:
        """Mo's order: by blocks of starts, then by time. `q` windows on `n` records move about `n * sqrt(q)` in all."""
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
