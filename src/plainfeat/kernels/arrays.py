"""The kinds of array that kernels work on, and moving their items about."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel, step
from plainfeat.kernels.threads import even_ranges, run_in_parts

Numbers = NDArray[np.float64]  # NaN is a missing value
Integers = NDArray[np.int64]
Places = NDArray[np.int32]  # positions in another array, or codes from 0 up; -1 is none
Flags = NDArray[np.bool_]
Item = TypeVar("Item", bound=np.generic)


def read_only(array: NDArray[Item]) -> NDArray[Item]:
    """Polars lends read-only arrays, and Numba would compile a kernel once for each kind."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def take(values: NDArray[Item], places: Places, missing: Any = 0) -> NDArray[Item]:
    """`values[places]`, with `missing` where a place is -1.

    >>> take(np.array([1.5, 2.5]), np.array([1, -1], np.int32), np.nan).tolist()
    [2.5, nan]
    """
    # Items of one size share one compiled loop.
    bits = f"i{values.itemsize}"
    source, taken = read_only(values).view(bits), np.empty(len(places), bits)
    filler = np.array(missing, values.dtype).view(bits)[()]
    run_in_parts(
        lambda part: _take(source, places[slice(*part)], filler, taken[slice(*part)]), even_ranges(len(places))
    )
    return taken.view(values.dtype)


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
def _take(values: NDArray[Item], places: Places, missing: Item, taken: NDArray[Item]) -> None:
    for i in range(len(places)):
        place = places[i]
        taken[i] = values[place] if place >= 0 else missing


@kernel
def _keep(keep: Flags, offsets: Integers, places: Places, kept_offsets: Integers) -> None:
    count = 0
    for group in range(len(offsets) - 1):
        for i in between(offsets[group], offsets[group + 1]):
            # Writing every place and stepping past the kept ones leaves no branch to guess wrong.
            places[count] = i
            count += keep[i]
        kept_offsets[group + 1] = count
