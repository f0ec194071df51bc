"""Widens a float32 to the float64 of the decimal that it was written as, so that 0.1 stays 0.1."""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel

# The powers of ten that a float64 holds exactly, so that dividing by one rounds only once.
_POWERS = 10.0 ** np.arange(23)
# For each float32 exponent, how many decimals leave five or six significant digits.
_DECIMALS = 5 - np.floor((np.arange(256) - 126) * np.log10(2)).astype(np.int64)
# The number of precisions to try: from five or six significant digits up to nine, which is always enough.
_ATTEMPTS = 5
_FRACTION_BITS = np.finfo(np.float32).nmant


@kernel
def shortest_decimals(singles: NDArray[np.float32], bits: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    """Write to `out` the shortest decimal that rounds to each float32. `bits` is the same array, viewed as integers.

    The result is NaN where this method can't be sure: where a power of ten would be inexact, and at a power of two,
    whose two neighbours are not equally far away.
    """
    for index in range(len(singles)):
        single, found = singles[index], np.nan
        fewest = _DECIMALS[(bits[index] >> _FRACTION_BITS) & 255]
        if single == 0:
            found = single
        elif 0 <= fewest <= len(_POWERS) - _ATTEMPTS:
            # The loop has no early exit, so no branch depends on the digits.
            for attempt in range(_ATTEMPTS - 1, -1, -1):
                power = _POWERS[fewest + attempt]
                decimal = np.rint(single * power) / power
                found = decimal if np.float32(decimal) == single else found
            if bits[index] & (2**_FRACTION_BITS - 1) == 0 and found != single:
                found = np.nan
        out[index] = found
