"""Computes rolling statistics, such as a median, by adding and removing one record at a time.

This is for statistics that can't be computed by merging the results for two parts of a window.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places, between
from plainfeat.kernels.bounds import QUERY_COST, Windows
from plainfeat.kernels.compiling import kernel, methods_as_steps, step
from plainfeat.kernels.lateness import Lateness, is_seen
from plainfeat.kernels.threads import even_ranges, run_in_parts

# A rolling quantile keeps the lower values in one heap and the higher values in another. These are the heaps' indices.
_LOW, _HIGH = 0, 1
# To find the most common category, its count and code are packed as `count * _ONE - code`. The lowest code wins a tie.
_ONE = 1 << 32


@methods_as_steps
class Bag(Protocol):
    """The state of a rolling statistic over the records in the current window.

    `size` counts the values in the window. The caller stores it and passes it to each method, so that it can stay in a
    CPU register.
    """

    def put(self, record: int, size: int) -> int:
        """Add a record to the window, and return the updated `size`: the count of values in the window."""

    def drop(self, record: int, size: int) -> int:
        """Remove a record from the window, and return the updated `size`: the count of values in the window."""

    def report(self, size: int, reports: Numbers, query: int) -> None:
        """Write the statistics of the current window to column `query` of `reports`, one statistic in each row."""


def count_distinct(codes: Places, code_count: int, windows: Windows, lateness: Lateness) -> Numbers:
    return _roll_in_parts(lambda: Distinct.empty(codes, code_count), 1, windows, lateness)[0]


def find_commonest(codes: Places, code_count: int, windows: Windows, lateness: Lateness) -> list[Numbers]:
    """Return the most common category code in each window, and the fraction of the window's codes that equal it.

    The lowest code wins a tie. The code is -1 if the window has no codes.
    """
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
    """Compute a statistic for each window in turn. `bag` is updated only with the records that leave or enter."""
    held_start = held_stop = size = last = 0
    for query in order:
        start, stop = starts[query], stops[query]
        # Records that are in both the previous window and this one stay in `bag`.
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
        bag.report(size, reports, query)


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


class Quantile(NamedTuple):
    """Tracks one quantile of a rolling window, with a heap of the lower values and a heap of the higher values.

    Both are min-heaps with their top at slot 1, so the low heap stores its values negated. The two heaps are
    interleaved in the same arrays: slot `n` of heap 0 or 1 is at index `2 * n + heap` of `keys` and `records`.
    `items[record]` is the index at which that record is stored.
    """

    numbers: Numbers
    share: float
    keys: Numbers
    records: Places
    items: Places
    sizes: Integers

    @classmethod
    def empty(cls, numbers: Numbers, share: float, longest_window: int) -> "Quantile":
        room, items = 2 * longest_window + 4, np.empty(len(numbers), np.int32)
        return cls(numbers, share, np.empty(room), np.empty(room, np.int32), items, np.zeros(2, np.int64))

    def put(self, record: int, size: int) -> int:
        value = self.numbers[record]
        if np.isnan(value):
            return size
        if self.sizes[_LOW] > 0:
            heap = int(value > -self.keys[2 + _LOW])
        else:
            heap = int(self.sizes[_HIGH] > 0 and value > self.keys[2 + _HIGH])
        _push(self, heap, value * (2 * heap - 1), record)
        return size + 1

    def drop(self, record: int, size: int) -> int:
        if np.isnan(self.numbers[record]):
            return size
        _remove(self, self.items[record])
        return size - 1

    def report(self, size: int, reports: Numbers, query: int) -> None:
        if size == 0:
            reports[0, query] = np.nan
            return
        rank = self.share * (size - 1)
        below = int(rank)
        while self.sizes[_LOW] != below + 1:
            fuller = int(self.sizes[_LOW] < below + 1)
            key, record = self.keys[2 + fuller], self.records[2 + fuller]
            _remove(self, 2 + fuller)
            _push(self, 1 - fuller, -key, record)
        low, beyond = -self.keys[2 + _LOW], rank - below
        high = self.keys[2 + _HIGH] if beyond > 0 else low
        # The values are halved first, because the gap between two finite numbers can overflow.
        reports[0, query] = low if low == high else 2 * (low / 2 + beyond * (high / 2 - low / 2))


@step
def _push(bag: Quantile, heap: int, key: float, record: int) -> None:
    bag.sizes[heap] += 1
    _settle(bag, heap, _rise(bag, heap, bag.sizes[heap], key), key, record)


@step
def _remove(bag: Quantile, item: int) -> None:
    """Remove an item from its heap. The heap's last entry fills the hole, and then moves up or down."""
    heap, slot = item & 1, item >> 1
    size = bag.sizes[heap] = bag.sizes[heap] - 1
    if slot > size:
        return
    key, record = bag.keys[2 * size + 2 + heap], bag.records[2 * size + 2 + heap]
    slot = _rise(bag, heap, slot, key)
    while 2 * slot <= size:
        child = 2 * slot
        # There is no need to check that the right child exists. The slot just past the heap's end still holds `key`, so
        # if that slot is chosen, the test below ends the loop.
        child += bag.keys[2 * child + 2 + heap] < bag.keys[2 * child + heap]
        if bag.keys[2 * child + heap] >= key:
            break
        _settle(bag, heap, slot, bag.keys[2 * child + heap], bag.records[2 * child + heap])
        slot = child
    _settle(bag, heap, slot, key, record)


@step
def _rise(bag: Quantile, heap: int, slot: int, key: float) -> int:
    """Move an empty slot up the heap, past all entries with keys greater than `key`. Return its new position."""
    while slot > 1 and bag.keys[2 * (slot >> 1) + heap] > key:
        parent = 2 * (slot >> 1) + heap
        _settle(bag, heap, slot, bag.keys[parent], bag.records[parent])
        slot >>= 1
    return slot


@step
def _settle(bag: Quantile, heap: int, slot: int, key: float, record: int) -> None:
    item = 2 * slot + heap
    bag.keys[item], bag.records[item], bag.items[record] = key, record, item


class Distinct(NamedTuple):
    """Counts the distinct category codes in a rolling window.

    Here `size` is the number of distinct codes, not the number of records.
    """

    codes: Places
    counts: Places

    @classmethod
    def empty(cls, codes: Places, code_count: int) -> "Distinct":
        return cls(codes, np.zeros(code_count, np.int32))

    def put(self, record: int, size: int) -> int:
        code = self.codes[record]
        if code < 0:
            return size
        self.counts[code] += 1
        return size + int(self.counts[code] == 1)

    def drop(self, record: int, size: int) -> int:
        code = self.codes[record]
        if code < 0:
            return size
        self.counts[code] -= 1
        return size - int(self.counts[code] == 0)

    def report(self, size: int, reports: Numbers, query: int) -> None:
        reports[0, query] = size


class Commonest(NamedTuple):
    """Tracks the most common category code in a rolling window, and the fraction of codes that equal it.

    `tree` is a binary tree stored in an array. Each leaf holds one code and its count. Every other node holds the
    greater of its two children, so the root gives the most common code.
    """

    codes: Places
    tree: Integers

    @classmethod
    def empty(cls, codes: Places, code_count: int) -> "Commonest":
        return cls(codes, np.zeros(2 * max(code_count, 1), np.int64))

    def put(self, record: int, size: int) -> int:
        code = self.codes[record]
        if code < 0:
            return size
        node = len(self.tree) // 2 + code
        entry = (_count(self.tree[node]) + 1) * _ONE - code
        while node > 0 and self.tree[node] < entry:
            self.tree[node] = entry
            node >>= 1
        return size + 1

    def drop(self, record: int, size: int) -> int:
        code = self.codes[record]
        if code < 0:
            return size
        node = len(self.tree) // 2 + code
        beaten = self.tree[node]
        entry = self.tree[node] = max(beaten - _ONE, 0)
        while node > 1 and self.tree[node >> 1] == beaten:
            entry = max(entry, self.tree[node ^ 1])
            node >>= 1
            self.tree[node] = entry
        return size - 1

    def report(self, size: int, reports: Numbers, query: int) -> None:
        count = _count(self.tree[1])
        reports[0, query] = count * _ONE - self.tree[1] if size > 0 else -1
        reports[1, query] = count / size


@step
def _count(entry: int) -> int:
    return (entry + _ONE - 1) >> 32
