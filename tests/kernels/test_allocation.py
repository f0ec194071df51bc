"""Memory is reused only when nothing can read it any more, and little of it is kept."""

import gc

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from plainfeat.kernels import allocation
from plainfeat.kernels.allocation import allocated
from plainfeat.kernels.threads import run_in_parts

SHAPE = (3, 400_000)


def filled(value):
    array = allocated(SHAPE)
    array[:] = value
    return array


@pytest.mark.parametrize(
    "hold",
    [
        lambda array: array[1, 5:],
        lambda array: array.view(np.int64)[2].view(np.float64),
        lambda array: memoryview(array[0]),
        lambda array: pl.Series(array[1], nan_to_null=True),
        lambda array: pl.Series(array[1]).to_arrow(),
        lambda array: pl.DataFrame({"x": array[1]}).to_pandas()["x"],
        lambda array: pa.array(array[1]),
    ],
    ids=["slice", "view", "memoryview", "polars", "polars to arrow", "pandas", "arrow"],
)
def test_memory_is_not_reused_while_anything_reads_it(hold):
    held = hold(filled(7))
    gc.collect()
    for _ in range(3):
        filled(0)
    assert (np.asarray(held) == 7).all()


def test_memory_that_is_no_longer_read_is_reused():
    address = filled(7).ctypes.data
    in_between = np.ones(SHAPE)
    assert allocated(SHAPE).ctypes.data == address != in_between.ctypes.data


def test_threads_never_get_the_same_memory():
    assert all(run_in_parts(lambda value: (filled(value) == value).all(), range(200)))


def test_the_memory_that_is_kept_is_limited():
    arrays = [allocated((size * 10**6,)) for size in range(1, 40, 3)]
    arrays.clear()
    assert sum(block.nbytes for block in allocation._spare_blocks.values()) <= 256 * 2**20
