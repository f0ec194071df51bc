"""Converts float32 to float64 without adding false digits: 0.1 stays 0.1, and does not become 0.10000000149."""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel

# The powers of ten that a float64 holds exactly. Dividing by an exact power adds only one rounding error.
_POWERS = 10.0 ** np.arange(23)
# For each float32 exponent, the number of decimal places that gives five or six significant digits.
_DECIMALS = 5 - np.floor((np.arange(256) - 126) * np.log10(2)).astype(np.int64)
# The number of attempts to round a float32. The first attempt keeps 5 or 6 significant digits, and each further attempt
# keeps one more. Nine digits are always enough.
_ATTEMPTS = 5
_FRACTION_BITS = np.finfo(np.float32).nmant


@kernel
def shortest_decimals(singles: NDArray[np.float32], bits: NDArray[np.uint32], out: NDArray[np.float64]) -> None:
    """For each float32 in `singles`, write to `out` the shortest decimal number that rounds to it.

    `bits` is `singles` viewed as integers. The result is NaN where this method is not reliable:
    - The value needs a power of ten that a float64 can't hold exactly.
    - The value is a power of two and differs from the decimal. Floats are unevenly spaced around a power of two.
    """
    for index in range(len(singles)):
        single, found = singles[index], np.nan
        fewest = _DECIMALS[(bits[index] >> _FRACTION_BITS) & 255]
        if single == 0:
            found = single
        elif 0 <= fewest <= len(_POWERS) - _ATTEMPTS:
            # The loop has no early exit, because a branch that depends on the digits is hard for the CPU to predict.
            for attempt in range(_ATTEMPTS - 1, -1, -1):
                power = _POWERS[fewest + attempt]
                decimal = np.rint(single * power) / power
                found = decimal if np.float32(decimal) == single else found
            if bits[index] & (2**_FRACTION_BITS - 1) == 0 and found != single:
                found = np.nan
        out[index] = found
