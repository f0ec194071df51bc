"""Allocates large arrays in huge memory pages, and reuses the memory of arrays that are no longer needed.

The first write to new memory causes a page fault. On a virtual machine, the faults can take longer than computing the
values that are written.
"""

import math
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_HUGE_PAGE = 1 << 21
# The maximum size, in bytes, of a memory block that several columns share. It is limited because the whole block stays
# in memory while any of the columns is in use.
_LARGEST_BLOCK = 8 * _HUGE_PAGE
# The most bytes of unused array memory that are kept for reuse. Any more go back to the operating system.
_MOST_SPARE_BYTES = 1 << 28

# Unused memory blocks, keyed by their `id` and oldest first. No lock is needed: a thread takes a block with `pop`,
# which is atomic, so two threads never get the same block.
_spare_blocks: dict[int, NDArray[np.uint8]] = {}


def allocated(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return an array with arbitrary contents, as `np.empty` does.

    >>> allocated((3, 10**6), np.int32).shape
    (3, 1000000)
    """
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _HUGE_PAGE:
        return np.empty(shape, dtype)
    # A huge page must start at an address that is a multiple of `_HUGE_PAGE`. The block has one spare page, so that the
    # array can start at such an address.
    block = _block_of((math.ceil(size / _HUGE_PAGE) + 1) * _HUGE_PAGE)
    # The block must not be reused while a view of `array` exists. Building `array` from the memoryview `block.data`
    # makes every NumPy view keep `array` alive, and not just `block`. So the finaliser runs only after the last view is
    # deleted.
    array = np.frombuffer(block.data, dtype, math.prod(shape), offset=-block.ctypes.data % _HUGE_PAGE)
    weakref.finalize(array, _keep_for_reuse, block).atexit = False
    return array.reshape(shape)


def columns_in_blocks(count: int, height: int) -> Iterator[NDArray[np.int64]]:
    """Yield at least `count` uninitialised int64 arrays. They share allocations, to use fast huge memory pages."""
    while True:
        width = max(min(count, _LARGEST_BLOCK // max(8 * height, 1)), 1)
        count -= width
        yield from allocated((width, height), np.int64)


def _block_of(size: int) -> NDArray[np.uint8]:
    for key, block in reversed(_spare_blocks.copy().items()):
        if len(block) == size:
            with suppress(KeyError):
                return _spare_blocks.pop(key)
    return np.empty(size, np.uint8)


def _keep_for_reuse(block: NDArray[np.uint8]) -> None:
    _spare_blocks[id(block)], kept = block, 0
    for key, spare in reversed(_spare_blocks.copy().items()):
        kept += len(spare)
        if kept > _MOST_SPARE_BYTES:
            _spare_blocks.pop(key, None)
