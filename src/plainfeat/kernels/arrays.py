"""The kinds of array that kernels work on, and moving their items about."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.compiling import kernel, prefetch, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

Numbers = NDArray[np.float64]  # NaN is a missing value
Integers = NDArray[np.int64]
Places = NDArray[np.int32]  # positions in another array, or codes from 0 up; -1 is none
Flags = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)

# A read from memory takes about as long as a simple loop over this many items.
LOOK_AHEAD = 48
# NumPy has moved this many items before a kernel's call is even set up.
_FEW = 512


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """Polars lends read-only arrays, and Numba would compile a kernel once for each kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def as_bits(values: NDArray[Any]) -> NDArray[Any]:
    """As integers of the same size, so that one compiled loop can move any of them."""
    return read_only(values).view(f"i{values.itemsize}")


def take(
    values: NDArray[Item], places: Places, missing: Any = 0, room: Iterator[Integers] | None = None
) -> NDArray[Item]:
    """`values[places]`, with `missing` where a place is -1. `room` supplies the result's array, for items of its size.

    >>> take(np.array([1.5, 2.5]), np.array([1, -1], np.int32), np.nan).tolist()
    [2.5, nan]
    """
    if len(places) == 1 and (place := places.item()) >= 0:
        return values[place : place + 1].copy()
    if len(places) <= _FEW and len(values):
        few = values[places]
        few[places < 0] = missing
        return few
    source = as_bits(values)
    taken = next(room) if room and source.dtype == np.int64 else allocated(places.shape, source.dtype)
    filler = np.array(missing, values.dtype).view(source.dtype).item()
    parts = (slice(*part) for part in even_ranges(len(places)))
    run_in_parts(lambda part: _take(source, places[part], filler, taken[part]), parts)
    return taken.view(values.dtype)


def without(codes: Places, keep: Flags) -> Places:
    """The codes, with -1 wherever `keep` doesn't hold."""
    if len(codes) == 1 and keep.item():
        return codes
    # -1 has every bit set. This is several times quicker than a choice that can't be foreseen.
    return codes | (keep.view(np.int8) - np.int8(1))


def inverse(places: Places, size: int) -> Places:
    """For each number below `size`, where it is in `places`, or -1."""
    found = np.full(size, -1, np.int32)
    _invert(places, found)
    return found


def kept_places(keep: Flags, offsets: Integers) -> tuple[Places, Integers]:
    """The places at which `keep` holds, and the offsets that groups have once the others are gone."""
    places, kept_offsets = np.empty(np.count_nonzero(keep) + 1, np.int32), np.zeros_like(offsets)
    _keep(read_only(keep), offsets, places, kept_offsets)
    return places[:-1], kept_offsets


@step
def between(start: int, stop: int) -> range:
    """`range`, for positions. An index that the compiler can't tell from a negative one costs a check at each use."""
    return range(max(start, 0), max(stop, 0))


@kernel
def _take(values: NDArray[Item], places: Places, missing: int, taken: NDArray[Item]) -> None:
    for i in range(len(places)):
        prefetch(values, places[min(i + LOOK_AHEAD, len(places) - 1)])
        place = places[i]
        taken[i] = values[place] if place >= 0 else missing


@kernel
def _invert(places: Places, found: Places) -> None:
    for i in range(len(places)):
        found[np.uint32(places[i])] = i


@kernel
def _keep(keep: Flags, offsets: Integers, places: Places, kept_offsets: Integers) -> None:
    count = 0
    for group in range(len(offsets) - 1):
        for i in between(offsets[group], offsets[group + 1]):
            # Writing every place and stepping past the kept ones leaves no branch to guess wrong.
            places[count] = i
            count += keep[i]
        kept_offsets[group + 1] = count
