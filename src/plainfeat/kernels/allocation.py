"""Large arrays on whole huge pages. Touching fresh memory in small pages takes longer than most loops over it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# NumPy asks the system for huge pages from two of them on, and gets only those that lie wholly inside the array.
_HUGE_PAGE = 1 << 21
# Arrays that share a block keep all of it alive.
_LARGEST_BLOCK = 8 * _HUGE_PAGE


def allocated(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """`np.empty`.

    >>> allocated((3, 10**6), np.int32).shape
    (3, 1000000)
    """
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _HUGE_PAGE:
        return np.empty(shape, dtype)
    block = np.empty(size + 2 * _HUGE_PAGE, np.uint8)
    start = -block.ctypes.data % _HUGE_PAGE
    return block[start : start + size].view(dtype).reshape(shape)


def columns_in_blocks(count: int, height: int) -> Iterator[NDArray[np.int64]]:
    """At least `count` arrays of eight bytes a row, several to a block where each alone would be too small."""
    while True:
        width = max(min(count, _LARGEST_BLOCK // max(8 * height, 1)), 1)
        count -= width
        yield from allocated((width, height), np.int64)
