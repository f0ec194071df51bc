"""Gives each distinct integer a code from 0 up (factorises them), and looks up the codes of other integers."""

import numpy as np

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.arrays import FEW_ITEMS, LOOK_AHEAD, Integers, Places, read_only
from plainfeat.kernels.compiling import kernel, prefetch, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

# An array indexed by value is faster than a hash table, but needs a slot for every integer from the minimum to the
# maximum. The array is used if that makes at most about this many slots per input value.
_SLOTS_PER_VALUE = 8
# 2**64 divided by the golden ratio. Multiplying by it gives well-spread hashes, even for ids that follow a pattern.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


class Numbering:
    """Factorises an integer array: `codes` gives each distinct value a code from 0 up.

    `firsts[code]` is the index at which the value with that code first appears in the array.

    >>> numbering = Numbering(np.array([70, 10**15, 70]))
    >>> numbering.codes.tolist(), numbering.find(np.array([10**15, 5])).tolist()
    ([0, 1, 0], [1, -1])
    """

    def __init__(self, values: Integers) -> None:
        self._lowest, highest = (int(values.min()), int(values.max())) if len(values) else (0, 0)
        spread = highest - self._lowest + 1
        self._hashed: Integers | None = None
        firsts = np.empty(len(values), np.int32)
        if spread <= _SLOTS_PER_VALUE * (len(values) + FEW_ITEMS):
            self._slots = np.full(spread, -1, np.int32)
            count = _number_directly(read_only(values), self._lowest, self._slots, firsts)
            self.codes = self.find(values)
        else:
            self.codes = allocated(values.shape, np.int32)
            self._hashed, count = _number_by_hash(read_only(values), self.codes, firsts)
        self.firsts: Places = firsts[:count].copy()

    def find(self, values: Integers) -> Places:
        """Return the code of each value, or -1 for a value that was not in the array."""
        if len(values) == 1 and self._hashed is None:
            slot = values.item() - self._lowest
            return self._slots[slot : slot + 1].copy() if 0 <= slot < len(self._slots) else np.full(1, -1, np.int32)
        codes, values = allocated(values.shape, np.int32), read_only(values)

        def find_part(part: tuple[int, int]) -> None:
            if self._hashed is None:
                _find_directly(values[slice(*part)], self._lowest, self._slots, codes[slice(*part)])
            else:
                _find_by_hash(values[slice(*part)], self._hashed, codes[slice(*part)])

        run_in_parts(find_part, even_ranges(len(values)))
        return codes


@kernel
def _number_directly(values: Integers, lowest: int, slots: Places, firsts: Places) -> int:
    for i in range(len(values) - 1, -1, -1):
        slots[np.uint64(values[i] - lowest)] = i
    count = 0
    for slot in range(len(slots)):
        if slots[slot] >= 0:
            firsts[count], slots[slot] = slots[slot], count
            count += 1
    return count


@kernel
def _find_directly(values: Integers, lowest: int, slots: Places, codes: Places) -> None:
    for i in range(len(values)):
        slot = np.uint64(values[i]) - np.uint64(lowest)
        codes[i] = slots[slot] if slot < np.uint64(len(slots)) else -1


@kernel
def _number_by_hash(values: Integers, codes: Places, firsts: Places) -> tuple[Integers, int]:
    """Build a hash table with open addressing, and return it with the number of distinct values.

    Each slot holds two numbers: a value, and its code + 1 (0 marks an empty slot). They are stored side by side, so
    that checking a slot reads only one cache line.
    """
    table, count = np.zeros((1 << 10, 2), np.int64), 0
    for i in range(len(values)):
        prefetch(table, 2 * _home_of(values[min(i + LOOK_AHEAD, len(values) - 1)], table))
        slot = _slot_of(values[i], table)
        if table[slot, 1] == 0:
            firsts[count] = i
            count += 1
            table[slot, 0], table[slot, 1] = values[i], count
        codes[i] = table[slot, 1] - 1
        if 2 * count > len(table):
            smaller, table = table, np.zeros((4 * len(table), 2), np.int64)
            for old in range(len(smaller)):
                if smaller[old, 1] != 0:
                    slot = _slot_of(smaller[old, 0], table)
                    table[slot, 0], table[slot, 1] = smaller[old, 0], smaller[old, 1]
    return table, count


@kernel
def _find_by_hash(values: Integers, table: Integers, codes: Places) -> None:
    for i in range(len(values)):
        prefetch(table, 2 * _home_of(values[min(i + LOOK_AHEAD, len(values) - 1)], table))
        codes[i] = table[_slot_of(values[i], table), 1] - 1


@step
def _slot_of(value: int, table: Integers) -> np.uint64:
    """Return the slot of the hash table that holds the value, or else the empty slot where it would go."""
    slot = _home_of(value, table)
    while table[slot, 1] != 0 and table[slot, 0] != value:
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@step
def _home_of(value: int, table: Integers) -> np.uint64:
    bits, half = np.uint64(value), np.uint64(32)
    # The upper 32 bits are mixed into the lower 32 first, because two floats may differ only in their upper bits.
    return ((((bits ^ (bits >> half)) * _SPREAD) >> half) * np.uint64(len(table))) >> half
