"""Aggregates windows of records by merging partial aggregates. It never subtracts, to avoid rounding errors."""

from typing import Protocol, Self

import numpy as np

from plainfeat.kernels.accumulators import Decay, Ends, Gaps, Latest, Moments, Runs, Slope
from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.arrays import LOOK_AHEAD, SHORT_RUN, Numbers, Places, between
from plainfeat.kernels.bounds import QUERY_COST, Windows
from plainfeat.kernels.compiling import kernel, methods_as_steps, prefetch, step
from plainfeat.kernels.inputs import RecordValues
from plainfeat.kernels.lateness import ON_TIME, Lateness, always_seen, is_seen
from plainfeat.kernels.threads import even_ranges, run_in_parts

# How many records ahead to load into the CPU cache. The CPU can't predict the reads, as windows have gaps between them.
_RECORDS_AHEAD = 8 * LOOK_AHEAD


@methods_as_steps
class Accumulator(Protocol):
    """A partial aggregate of consecutive records. An instance created with no arguments covers no records."""

    def add(self, inputs: RecordValues, record: int) -> Self:
        """Return the partial aggregate with `record` added after the records that it already covers."""

    def merge(self, later: Self, inputs: RecordValues) -> Self:
        """Return the partial aggregate of this accumulator's records followed by the records of `later`."""

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        """Write the aggregate's statistics to column `query` of `reports`, one statistic in each row."""


REPORTS: dict[type[Accumulator], tuple[str, ...]] = {
    Moments: ("sum", "mean", "min", "max", "std"),
    Slope: ("slope",),
    Decay: ("latest", "weight", "total"),
    Ends: ("count", "first", "last"),
    Gaps: ("longest",),
    Latest: ("position",),
    Runs: ("runs", "last_code", "last_start", "last_length"),
}


def summarise(
    kind: type[Accumulator], inputs: RecordValues, windows: Windows, lateness: Lateness
) -> dict[str, Numbers]:
    """Aggregate the records in each window, and return an array for each statistic named in `REPORTS[kind]`."""
    count = len(windows.keys)
    reports, parts = allocated((len(REPORTS[kind]), count)), even_ranges(count, cost=QUERY_COST * count)
    if lateness is not ON_TIME or windows.are_costly_to_restart():
        seen = always_seen(int(windows.stops.max()), count) if lateness is ON_TIME else lateness
        run_in_parts(lambda part: _sweep(kind(), inputs, windows, seen, *part, reports), parts)
    else:
        run_in_parts(lambda part: _slide(kind(), inputs, windows.starts, windows.stops, *part, reports), parts)
    return dict(zip(REPORTS[kind], reports, strict=True))


@kernel
def _slide(
    empty: Accumulator, inputs: RecordValues, starts: Places, stops: Places, first: int, end: int, reports: Numbers
) -> None:
    """Aggregate the records in each of the windows `first:end`, by the two-stack sliding-window method.

    Overlapping windows are all cut at one record that they share, the pivot. This splits each window into a head and a
    tail. One backward pass aggregates all the heads, and one forward pass aggregates all the tails. Each window's head
    and tail are then merged.
    """
    heads = [empty]
    while first < end:
        first = _read_short_windows(empty, inputs, starts, stops, first, end, reports)
        if first == end:
            break
        pivot, after = stops[first] + 0, first + 1
        for query in between(first, end - 1):
            if not (starts[query] <= starts[query + 1] < pivot and stops[query] <= stops[query + 1]):
                break
            after += 1
        if after - first > len(heads):
            heads = [empty] * (2 * (after - first))

        head, edge = empty, pivot
        for back in range(after - first):
            start = starts[np.uint64(after - 1 - back)] + 0
            head, edge = _fold(empty, inputs, start, edge).merge(head, inputs), start
            heads[back] = head

        tail, edge = empty, pivot
        for query in between(first, after):
            tail, edge = _fold(tail, inputs, edge, stops[query] + 0), stops[query] + 0
            heads[after - 1 - query].merge(tail, inputs).report(inputs, reports, query)
        first = after


@step
def _read_short_windows(
    empty: Accumulator, inputs: RecordValues, starts: Places, stops: Places, first: int, end: int, reports: Numbers
) -> int:
    """Aggregate each window directly, until one has over `SHORT_RUN` records. Return its index, or else `end`."""
    for query in between(first, end):
        start, stop = starts[query] + 0, stops[query] + 0
        if stop - start > SHORT_RUN:
            return query
        _fold(empty, inputs, start, stop).report(inputs, reports, query)
    return end


@step
def _fold(state: Accumulator, inputs: RecordValues, start: int, stop: int) -> Accumulator:
    # `stride` is always 1, but the compiler cannot tell. That stops the compiler from unrolling the loop, which would
    # be slower for short windows. `max(record, 0)` lets the compiler omit its check for negative indices.
    record, stride = start, min(stop, 1)
    while record < stop:
        prefetch(inputs.numbers, record + _RECORDS_AHEAD)
        state = state.add(inputs, max(record, 0))
        record += stride
    return state


@kernel
def _sweep(
    empty: Accumulator,
    inputs: RecordValues,
    windows: Windows,
    lateness: Lateness,
    first: int,
    end: int,
    reports: Numbers,
) -> None:
    """Aggregate the records in each of the windows `first:end`, using one segment tree for each entity.

    The tree is updated when a record arrives late or is replaced. Leaf `n` is node `leaves + n`, and aggregates
    `SHORT_RUN` records. Every other node merges its two children.
    """
    keys, starts, stops = windows
    tree = [empty]
    while first < end:
        after, base, leaves = _plan_tree(keys, starts, stops, first, end)
        if 2 * leaves > len(tree):
            tree = [empty] * (2 * leaves)
        for node in range(2 * leaves - 1, 0, -1):
            if node >= leaves:
                block = base + (node - leaves) * SHORT_RUN
                tree[node] = _fold_seen(empty, inputs, block, block + SHORT_RUN, lateness, first)
            else:
                tree[node] = tree[2 * node].merge(tree[2 * node + 1], inputs)

        for query in range(first, after):
            updated = -1
            for change in range(lateness.offsets[query], lateness.offsets[query + 1]):
                leaf = (lateness.changed[change] - base) // SHORT_RUN
                if leaf != updated and 0 <= leaf < leaves:
                    updated, node, block = leaf, leaves + leaf, base + leaf * SHORT_RUN
                    tree[node] = _fold_seen(empty, inputs, block, block + SHORT_RUN, lateness, query)
                    while (node := node >> 1) > 0:
                        tree[node] = tree[2 * node].merge(tree[2 * node + 1], inputs)

            # Adding 0 converts int32 to int64. Otherwise Numba would compile each helper function for both types.
            start, stop = starts[query] + 0, stops[query] + 0
            left, right = (start - base + SHORT_RUN - 1) // SHORT_RUN, min((stop - base) // SHORT_RUN, leaves)
            head_stop, tail_start = (
                (base + left * SHORT_RUN, base + right * SHORT_RUN) if left < right else (stop, stop)
            )
            head = _fold_seen(empty, inputs, start, head_stop, lateness, query)
            if left < right:
                tail = _fold_seen(empty, inputs, tail_start, stop, lateness, query)
                left, right = left + leaves, right + leaves
                while left < right:
                    if left & 1:
                        head = head.merge(tree[left], inputs)
                    if right & 1:
                        tail = tree[right - 1].merge(tail, inputs)
                    left, right = (left + 1) >> 1, right >> 1
                head = head.merge(tail, inputs)
            head.report(inputs, reports, query)
        first = after


@step
def _plan_tree(keys: Places, starts: Places, stops: Places, first: int, end: int) -> tuple[int, int, int]:
    """Plan a segment tree for the consecutive windows that have the same key as window `first`.

    Return the index just after the last of these windows, the index of the first record that they cover, and the number
    of leaves in the tree.
    """
    after, base, top, reading = first, starts[first] + 0, stops[first] + 0, 0
    while after < end and keys[after] == keys[first]:
        base, top = min(base, starts[after] + 0), max(top, stops[after] + 0)
        reading += max(stops[after] - starts[after] - 2 * SHORT_RUN, 0)
        after += 1
    # Zero leaves means no tree. If the windows are few or short, reading their records is less work than building one.
    return after, base, (top - base) // SHORT_RUN if reading > 2 * (top - base) else 0


@step
def _fold_seen(
    state: Accumulator, inputs: RecordValues, start: int, stop: int, lateness: Lateness, query: int
) -> Accumulator:
    for record in between(start, stop):
        if is_seen(lateness, record, query):
            state = state.add(inputs, record)
    return state
