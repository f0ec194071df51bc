"""Summarises every query's window with states that merge, so that no value is ever subtracted back out."""

from typing import Protocol, Self

import numpy as np

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.arrays import Numbers, Places, between
from plainfeat.kernels.compiling import kernel, load, methods_as_steps, step, store
from plainfeat.kernels.inputs import Inputs
from plainfeat.kernels.lateness import ON_TIME, Lateness, always_seen, is_seen
from plainfeat.kernels.moments import Decay, Moments, Slope
from plainfeat.kernels.sequences import Ends, Gaps, Latest, Runs
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.kernels.windows import QUERY_COST, Windows

# Records under one leaf of the tree. Reading this many costs about as much as climbing the levels they save.
_BLOCK = 16


@methods_as_steps
class State(Protocol):
    """The summary of a stretch of records. Made with no arguments, it summarises none."""

    def add(self, inputs: Inputs, record: int) -> Self:
        """With one more record at the end."""

    def merge(self, later: Self, inputs: Inputs) -> Self:
        """With the stretch that follows."""

    def report(self, inputs: Inputs, reports: Numbers, query: int) -> None:
        """Write its results, one to each row of `reports`."""


REPORTS: dict[type[State], tuple[str, ...]] = {
    Moments: ("sum", "mean", "min", "max", "std"),
    Slope: ("slope",),
    Decay: ("latest", "weight", "total"),
    Ends: ("count", "first", "last"),
    Gaps: ("longest",),
    Latest: ("position",),
    Runs: ("runs", "last_code", "last_start", "last_length"),
}


def summarise(family: type[State], inputs: Inputs, windows: Windows, lateness: Lateness) -> dict[str, Numbers]:
    """Each of the family's `REPORTS`, for each query."""
    count = len(windows.keys)
    reports, parts = allocated((len(REPORTS[family]), count)), even_ranges(count, cost=QUERY_COST * count)
    if lateness is ON_TIME and windows.are_costly_to_restart():
        lateness = always_seen(int(windows.stops.max()), count)
    empty, width = family(), len(family())  # type: ignore[arg-type]

    def summarise_part(part: tuple[int, int]) -> None:
        if lateness is ON_TIME:
            _slide(empty, inputs, *windows[1:], *part, np.empty((part[1] - part[0], width)), reports)
        else:
            tree = np.empty((2 * len(lateness.enters) // _BLOCK + 1, width))
            _sweep(empty, inputs, windows, lateness, *part, tree, reports)

    run_in_parts(summarise_part, parts)
    return dict(zip(REPORTS[family], reports, strict=True))


@kernel
def _slide(
    empty: State, inputs: Inputs, starts: Places, stops: Places, first: int, end: int, heads: Numbers, reports: Numbers
) -> None:
    """Two stacks: windows that move forward and all reach one pivot are each a part before it and a part after."""
    while first < end:
        pivot, after = stops[first], first + 1
        while after < end and starts[after - 1] <= starts[after] < pivot and stops[after - 1] <= stops[after]:
            after += 1

        state, edge = empty, pivot
        for query in range(after - 1, first - 1, -1):
            state, edge = _fold(empty, inputs, starts[query], edge).merge(state, inputs), starts[query]
            store(heads, query - first, state)

        state, edge = empty, pivot
        for query in range(first, after):
            state, edge = _fold(state, inputs, edge, stops[query]), stops[query]
            load(heads, query - first, empty).merge(state, inputs).report(inputs, reports, query)
        first = after


@step
def _fold(state: State, inputs: Inputs, start: int, stop: int) -> State:
    for record in between(start, stop):
        state = state.add(inputs, record)
    return state


@kernel
def _sweep(
    empty: State,
    inputs: Inputs,
    windows: Windows,
    lateness: Lateness,
    first: int,
    end: int,
    tree: Numbers,
    reports: Numbers,
) -> None:
    """For each key, a tree of states over blocks of records, mended as records enter and leave.

    Leaf `n` is node `leaves + n`, and every other node merges `2 * node` with `2 * node + 1`.
    """
    keys, starts, stops = windows
    while first < end:
        after, base, leaves = _plan_tree(keys, starts, stops, first, end)
        for node in range(2 * leaves - 1, 0, -1):
            _mend(tree, node, leaves, base, empty, inputs, lateness, first)

        for query in range(first, after):
            mended = -1
            for change in range(lateness.offsets[query], lateness.offsets[query + 1]):
                leaf = (lateness.changed[change] - base) // _BLOCK
                if leaf != mended and 0 <= leaf < leaves:
                    mended, node = leaf, leaves + leaf
                    while node > 0:
                        _mend(tree, node, leaves, base, empty, inputs, lateness, query)
                        node >>= 1

            # Adding 0 widens a position to 64 bits, or each step would be compiled for both widths.
            start, stop = starts[query] + 0, stops[query] + 0
            left, right = (start - base + _BLOCK - 1) // _BLOCK, min((stop - base) // _BLOCK, leaves)
            head_stop, tail_start = (base + left * _BLOCK, base + right * _BLOCK) if left < right else (stop, stop)
            head = _fold_seen(empty, inputs, start, head_stop, lateness, query)
            if left < right:
                tail = _fold_seen(empty, inputs, tail_start, stop, lateness, query)
                left, right = left + leaves, right + leaves
                while left < right:
                    if left & 1:
                        head = head.merge(load(tree, left, empty), inputs)
                    if right & 1:
                        tail = load(tree, right - 1, empty).merge(tail, inputs)
                    left, right = (left + 1) >> 1, right >> 1
                head = head.merge(tail, inputs)
            head.report(inputs, reports, query)
        first = after


@step
def _plan_tree(keys: Places, starts: Places, stops: Places, first: int, end: int) -> tuple[int, int, int]:
    """Where one key's queries end, the first record that they read, and the number of leaves."""
    after, base, top, reading = first, starts[first] + 0, stops[first] + 0, 0
    while after < end and keys[after] == keys[first]:
        base, top = min(base, starts[after] + 0), max(top, stops[after] + 0)
        reading += max(stops[after] - starts[after] - 2 * _BLOCK, 0)
        after += 1
    # Where the windows are few or short, reading each whole is less work than a tree.
    return after, base, (top - base) // _BLOCK if reading > 2 * (top - base) else 0


@step
def _mend(
    tree: Numbers, node: int, leaves: int, base: int, empty: State, inputs: Inputs, lateness: Lateness, query: int
) -> None:
    if node >= leaves:
        block = base + (node - leaves) * _BLOCK
        store(tree, node, _fold_seen(empty, inputs, block, block + _BLOCK, lateness, query))
    else:
        store(tree, node, load(tree, 2 * node, empty).merge(load(tree, 2 * node + 1, empty), inputs))


@step
def _fold_seen(state: State, inputs: Inputs, start: int, stop: int, lateness: Lateness, query: int) -> State:
    for record in between(start, stop):
        if is_seen(lateness, record, query):
            state = state.add(inputs, record)
    return state
