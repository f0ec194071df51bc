"""Summarises windows by merging accumulators. No value is ever subtracted, so rounding errors don't build up."""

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

# Windows skip records, so the CPU can't predict which memory comes next. The loop prefetches this far ahead.
_RECORDS_AHEAD = 8 * LOOK_AHEAD


@methods_as_steps
class Accumulator(Protocol):
    """A summary of consecutive records. An accumulator that is made with no arguments summarises no records."""

    def add(self, inputs: RecordValues, record: int) -> Self:
        """Return the summary with one more record at its end."""

    def merge(self, later: Self, inputs: RecordValues) -> Self:
        """Return the summary of these records followed by the records of `later`."""

    def report(self, inputs: RecordValues, reports: Numbers, query: int) -> None:
        """Write the results for `query`, one to each row of `reports`."""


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
    """Return, by name, each of an accumulator's `REPORTS` for every query's window."""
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
    """Summarise the windows of the queries `first:end` by the two-stack method.

    Consecutive windows that move forward and share a pivot record are each a head before the pivot and a tail after it.
    The heads are built in one pass backward, and the tails in one pass forward.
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
    """Summarise each short window by reading all its records, and return the first query whose window is long."""
    for query in between(first, end):
        start, stop = starts[query] + 0, stops[query] + 0
        if stop - start > SHORT_RUN:
            return query
        _fold(empty, inputs, start, stop).report(inputs, reports, query)
    return end


@step
def _fold(state: Accumulator, inputs: RecordValues, start: int, stop: int) -> Accumulator:
    """Return `state` with the records `start:stop` added."""
    # The stride is 1, but the compiler can't tell, so it doesn't unroll the loop. Most loops here are short, and an
    # unrolled loop has more branches to mispredict. `max` does what `between` does.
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
    """Summarise the windows of the queries `first:end` with a segment tree, updated as records enter and leave.

    Each key gets its own tree. Leaf `n` is node `leaves + n`, and summarises a block of `SHORT_RUN` records. Every
    other node merges the nodes `2 * node` and `2 * node + 1`.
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

            # Adding 0 widens a position to 64 bits. Otherwise each step would be compiled for both widths.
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
    """Return where the queries of one key end, the first record that they read, and the number of leaves for them."""
    after, base, top, reading = first, starts[first] + 0, stops[first] + 0, 0
    while after < end and keys[after] == keys[first]:
        base, top = min(base, starts[after] + 0), max(top, stops[after] + 0)
        reading += max(stops[after] - starts[after] - 2 * SHORT_RUN, 0)
        after += 1
    # If the windows are few or short, reading each one whole is less work than building a tree.
    return after, base, (top - base) // SHORT_RUN if reading > 2 * (top - base) else 0


@step
def _fold_seen(
    state: Accumulator, inputs: RecordValues, start: int, stop: int, lateness: Lateness, query: int
) -> Accumulator:
    for record in between(start, stop):
        if is_seen(lateness, record, query):
            state = state.add(inputs, record)
    return state
