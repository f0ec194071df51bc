"""What a summary reads from each record."""

from typing import NamedTuple

import numpy as np

from plainfeat.kernels.arrays import Integers, Numbers, Places
from plainfeat.kernels.compiling import step

# A sum this close to 0, as a share of its absolute total, is rounding left over from values that cancel.
CANCELLED = 1e-12


class Inputs(NamedTuple):
    """One type for all summaries, each of which fills in what it reads."""

    numbers: Numbers = np.empty(0, np.float64)
    codes: Places = np.empty(0, np.int32)
    times: Integers = np.empty(0, np.int64)
    setting: float = 0.0


@step
def elapsed(earlier: int, later: int) -> float:
    """Unsigned, because two times in nanoseconds can be further apart than a signed integer holds."""
    return np.float64(np.uint64(later) - np.uint64(earlier))


@step
def net(total: float, absolute_total: float) -> float:
    return 0.0 if abs(total) <= CANCELLED * absolute_total < np.inf else total


@step
def finite(value: float) -> float:
    return value if abs(value) < np.inf else np.nan
