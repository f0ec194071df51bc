"""The arrays that an accumulator reads from records, and the rules of arithmetic that accumulators share."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places
from plainfeat.kernels.compiling import step

# A sum counts as 0 if it is within this share of its absolute total, since that is only rounding error.
CANCELLED = 1e-12


class RecordValues(NamedTuple):
    """An array item for each record, and the aggregate's setting. Each accumulator needs only some of the fields."""

    numbers: Numbers = np.empty(0, np.float64)
    codes: Places = np.empty(0, np.int32)
    times: Integers = np.empty(0, np.int64)
    setting: float = 0.0


@step
def elapsed(earlier: int, later: int) -> float:
    """Return the ticks between two times. The difference is unsigned, because in nanoseconds it can exceed an int64."""
    return np.float64(np.uint64(later) - np.uint64(earlier))


@step
def net(total: float, absolute_total: float) -> float:
    return 0.0 if (abs(total) <= CANCELLED * absolute_total) & (absolute_total < np.inf) else total


@step
def finite(value: float) -> float:
    """Return NaN for infinity, and any other value unchanged. The CPU would often mispredict a branch here."""
    return value - (value - value)
