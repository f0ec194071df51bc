"""Bags of codes: how many differ, and which is the most common. See `rolling.Bag` for what each method does."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places
from plainfeat.kernels.compiling import step

# An entry of the tournament is a count times this, less the code, so that a tie goes to the lowest code.
_ONE = 1 << 32


class Distinct(NamedTuple):
    """The number of different codes. Its size counts those, and not the records."""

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

    def tell(self, size: int, reports: Numbers, query: int) -> None:
        reports[0, query] = size


class Commonest(NamedTuple):
    """The most common code, or -1, and its share.

    A knockout tournament: the leaves are in the second half of `tree`, and each node holds its better child.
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

    def tell(self, size: int, reports: Numbers, query: int) -> None:
        count = _count(self.tree[1])
        reports[0, query] = count * _ONE - self.tree[1] if size > 0 else -1
        reports[1, query] = count / size


@step
def _count(entry: int) -> int:
    return (entry + _ONE - 1) >> 32
