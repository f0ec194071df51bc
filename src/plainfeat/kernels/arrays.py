"""The array types that the compiled (Numba) functions use, with functions to allocate and index them."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

Numbers = NDArray[np.float64]  # NaN is a missing value
Integers = NDArray[np.int64]
Places = NDArray[np.int32]  # indices into another array, or codes from 0 up; -1 means none
Flags = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

# Up to this many items, a simple loop is faster than a more complex method, such as a tree or a radix sort.
SHORT_RUN = 16
# For an array of up to this many items, doing the work directly is cheaper than the overhead of calling a compiled
# function or caching a result.
FEW_ITEMS = 512
# A few arrays of this many items fit in the cache of one CPU core.
CACHED_ITEMS = 1 << 14
# A loop asks the CPU to load (prefetch) data this many items ahead, so that the data has arrived from memory when the
# loop needs it.
LOOK_AHEAD = 32


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """Return a read-only view of the array.

    Numba compiles a function separately for writable and read-only arrays. Polars gives read-only arrays, so making
    other inputs read-only too avoids a second compilation.
    """
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def as_bits(values: NDArray[Any]) -> NDArray[Any]:
    """Return a view of the values as integers of the same size, so that one compiled loop can move any type."""
    return read_only(values).view(f"i{values.itemsize}")


def take(values: NDArray[Item], places: Places, missing: Any = 0, out: Integers | None = None) -> NDArray[Item]:
    """Return `values[places]`, with `missing` wherever the index in `places` is -1.

    `out` is an optional preallocated buffer for the result. It can be used only if the values are 8 bytes each.

    >>> take(np.array([1.5, 2.5]), np.array([1, -1], np.int32), np.nan).tolist()
    [2.5, nan]
    """
    if len(places) == 1 and (place := places.item()) >= 0:
        return values[place : place + 1].copy()
    if len(places) <= FEW_ITEMS and len(values):
        few = values[places]
        few[places < 0] = missing
        return few
    source = as_bits(values)
    taken = allocated(places.shape, source.dtype) if out is None else out
    filler = np.array(missing, values.dtype).view(source.dtype).item()
    parts = (slice(*part) for part in even_ranges(len(places)))
    run_in_parts(lambda part: _take(source, places[part], filler, taken[part]), parts)
    return taken.view(values.dtype)


def sorted_unique(values: NDArray[Item]) -> NDArray[Item]:
    """Return `np.unique(values)`, but always by sorting. NumPy's hashing is 100 times slower for many integers."""
    return np.unique_counts(values).values


def without(codes: Places, keep: Flags) -> Places:
    """Return the codes, with -1 wherever `keep` is False."""
    if len(codes) == 1 and keep.item():
        return codes
    # -1 has every bit set, so `code | -1` is -1, and `code | 0` is the code. This needs no branch, and is several times
    # as fast as `np.where`.
    return codes | (keep.view(np.int8) - np.int8(1))


def inverse(places: Places, size: int) -> Places:
    """Return, for each number below `size`, its index in `places`, or -1 if it is not there."""
    found = np.full(size, -1, np.int32)
    _invert(places, found)
    return found


def kept_places(keep: Flags, offsets: Integers) -> tuple[Places, Integers]:
    """Return the indices at which `keep` is True, and where each group starts among those indices.

    `offsets` holds where each group starts before this filtering.
    """
    places, kept_offsets = np.empty(np.count_nonzero(keep) + 1, np.int32), np.zeros_like(offsets)
    _keep(read_only(keep), offsets, places, kept_offsets)
    return places[:-1], kept_offsets


@step
def between(start: int, stop: int) -> range:
    """Return `range(start, stop)` clipped at 0, so that Numba can skip its checks for negative indices."""
    return range(max(start, 0), max(stop, 0))


@kernel
def _take(values: NDArray[Item], places: Places, missing: int, taken: NDArray[Item]) -> None:
    for i in range(len(places)):
        place = places[i]
        taken[i] = values[np.uint32(place)] if place >= 0 else missing


@kernel
def _invert(places: Places, found: Places) -> None:
    for i in range(len(places)):
        found[np.uint32(places[i])] = i


@kernel
def _keep(keep: Flags, offsets: Integers, places: Places, kept_offsets: Integers) -> None:
    count = 0
    for group in range(len(offsets) - 1):
        for i in between(offsets[group], offsets[group + 1]):
            # Every index is written, and the count advances only for kept ones, so there is no branch to mispredict.
            places[count] = i
            count += keep[i]
        kept_offsets[group + 1] = count
