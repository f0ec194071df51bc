"""A bag of numbers that tells one quantile. See `rolling.Bag` for what each method does."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places
from plainfeat.kernels.compiling import step

_LOW, _HIGH = 0, 1


class Quantile(NamedTuple):
    """Two heaps that meet at the quantile. Nothing is sorted, and most records come and go near the leaves.

    Both have their smallest key on top, at slot 1, so the low one holds its values negated. They are interleaved:
    slot `n` of a heap is item `2 * n + heap` of `keys` and `records`. `items[record]` is where a record is.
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

    def tell(self, size: int, reports: Numbers, query: int) -> None:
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
        # Halves, since the gap between two finite numbers can overflow.
        reports[0, query] = low if low == high else 2 * (low / 2 + beyond * (high / 2 - low / 2))


@step
def _push(bag: Quantile, heap: int, key: float, record: int) -> None:
    bag.sizes[heap] += 1
    _settle(bag, heap, _rise(bag, heap, bag.sizes[heap], key), key, record)


@step
def _remove(bag: Quantile, item: int) -> None:
    """The heap's last entry fills the hole, and rises or sinks from there."""
    heap, slot = item & 1, item >> 1
    size = bag.sizes[heap] = bag.sizes[heap] - 1
    if slot > size:
        return
    key, record = bag.keys[2 * size + 2 + heap], bag.records[2 * size + 2 + heap]
    slot = _rise(bag, heap, slot, key)
    while 2 * slot <= size:
        child = 2 * slot
        # A right child past the end is the entry being placed, which never beats itself.
        child += bag.keys[2 * child + 2 + heap] < bag.keys[2 * child + heap]
        if bag.keys[2 * child + heap] >= key:
            break
        _settle(bag, heap, slot, bag.keys[2 * child + heap], bag.records[2 * child + heap])
        slot = child
    _settle(bag, heap, slot, key, record)


@step
def _rise(bag: Quantile, heap: int, slot: int, key: float) -> int:
    """Move the hole up past the entries with greater keys."""
    while slot > 1 and bag.keys[2 * (slot >> 1) + heap] > key:
        parent = 2 * (slot >> 1) + heap
        _settle(bag, heap, slot, bag.keys[parent], bag.records[parent])
        slot >>= 1
    return slot


@step
def _settle(bag: Quantile, heap: int, slot: int, key: float, record: int) -> None:
    item = 2 * slot + heap
    bag.keys[item], bag.records[item], bag.items[record] = key, record, item
