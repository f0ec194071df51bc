"""Input arrays and arithmetic helpers for aggregates over time windows."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places
from plainfeat.kernels.compiling import step

# A sum counts as 0 if `abs(sum(x)) <= CANCELLED * sum(abs(x))`, because such a small sum is only rounding error.
CANCELLED = 1e-12


class RecordValues(NamedTuple):
    """The inputs to an aggregate. Each kind of aggregate uses only some of the fields.

    `numbers`, `codes` and `times` have one item for each record. `setting` is the aggregate's numeric parameter, if it
    has one.
    """

    numbers: Numbers = np.empty(0, np.float64)
    codes: Places = np.empty(0, np.int32)
    times: Integers = np.empty(0, np.int64)
    setting: float = 0.0


@step
def elapsed(earlier: int, later: int) -> float:
    """Return `later - earlier` as a float. Unsigned integers are used, because an int64 could overflow."""
    return np.float64(np.uint64(later) - np.uint64(earlier))


@step
def net(total: float, absolute_total: float) -> float:
    return 0.0 if (abs(total) <= CANCELLED * absolute_total) & (absolute_total < np.inf) else total


@step
def finite(value: float) -> float:
    """Turn infinity into NaN. This uses arithmetic, because the CPU would often mispredict an `if`."""
    return value - (value - value)
