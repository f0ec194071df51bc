"""Summarises every query's window with a bag that records are put into and dropped from, where states can't merge."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from plainfeat.kernels.arrays import Numbers, Places, between
from plainfeat.kernels.compiling import kernel, methods_as_steps, step
from plainfeat.kernels.lateness import Lateness, is_seen
from plainfeat.kernels.quantiles import Quantile
from plainfeat.kernels.tallies import Commonest, Distinct
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.kernels.windows import QUERY_COST, Windows


@methods_as_steps
class Bag(Protocol):
    """The records of one window. The caller keeps its size, where it can stay in a register."""

    def put(self, record: int, size: int) -> int:
        """Take a record in, and give the new size."""

    def drop(self, record: int, size: int) -> int:
        """Let go of a record that was put, and give the new size."""

    def tell(self, size: int, reports: Numbers, query: int) -> None:
        """Write its results, one to each row of `reports`."""


def count_distinct(codes: Places, code_count: int, windows: Windows, lateness: Lateness) -> Numbers:
    return _roll_in_parts(lambda: Distinct.empty(codes, code_count), 1, windows, lateness)[0]


def find_commonest(codes: Places, code_count: int, windows: Windows, lateness: Lateness) -> list[Numbers]:
    """The most common code, the lowest in a tie and -1 for none, and its share."""
    return _roll_in_parts(lambda: Commonest.empty(codes, code_count), 2, windows, lateness)


def find_quantile(numbers: Numbers, share: float, windows: Windows, lateness: Lateness) -> Numbers:
    longest = int((windows.stops - windows.starts).max(initial=0))
    return _roll_in_parts(lambda: Quantile.empty(numbers, share, longest), 1, windows, lateness)[0]


def _roll_in_parts(new_bag: Callable[[], Bag], results: int, windows: Windows, lateness: Lateness) -> list[Numbers]:
    count = len(windows.keys)
    reports, parts = np.empty((results, count)), even_ranges(count, cost=QUERY_COST * count)
    order = windows.nearby_order() if windows.are_costly_to_follow() else np.arange(count, dtype=np.int32)
    starts, stops = windows.starts, windows.stops
    run_in_parts(lambda part: _roll(new_bag(), starts, stops, lateness, order[slice(*part)], reports), parts)
    return list(reports)


@kernel
def _roll(bag: Bag, starts: Places, stops: Places, lateness: Lateness, order: Places, reports: Numbers) -> None:
    """Go from each window to the next by their difference, so the work is how far the bounds move."""
    held_start = held_stop = size = last = 0
    for query in order:
        start, stop = starts[query], stops[query]
        # Records in both windows stay. The rest of each window lies to either side of them.
        size = _drop_all(bag, size, held_start, min(held_stop, start), lateness, last)
        size = _drop_all(bag, size, max(held_start, stop), held_stop, lateness, last)
        if len(lateness.enters) > 0 and max(held_start, start) < min(held_stop, stop):
            for change in range(lateness.offsets[min(last, query) + 1], lateness.offsets[max(last, query) + 1]):
                record = lateness.changed[change]
                if max(held_start, start) <= record < min(held_stop, stop):
                    was_seen, is_seen_now = is_seen(lateness, record, last), is_seen(lateness, record, query)
                    if was_seen != is_seen_now:
                        size = bag.put(record, size) if is_seen_now else bag.drop(record, size)
        size = _put_all(bag, size, start, min(stop, held_start), lateness, query)
        size = _put_all(bag, size, max(start, held_stop), stop, lateness, query)
        held_start, held_stop, last = start, stop, query
        bag.tell(size, reports, query)


@step
def _put_all(bag: Bag, size: int, start: int, stop: int, lateness: Lateness, query: int) -> int:
    for record in between(start, stop):
        if len(lateness.enters) == 0 or is_seen(lateness, record, query):
            size = bag.put(record, size)
    return size


@step
def _drop_all(bag: Bag, size: int, start: int, stop: int, lateness: Lateness, query: int) -> int:
    for record in between(start, stop):
        if len(lateness.enters) == 0 or is_seen(lateness, record, query):
            size = bag.drop(record, size)
    return size
