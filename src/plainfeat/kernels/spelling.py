"""One look at a delimited file's bytes for cells that can't be taken as they stand."""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.compiling import kernel

_LINE_FEED, _RETURN, _SPACE, _QUOTE, _ZERO, _NINE, _LAST_ASCII = b'\n\r "09\x7f'


@kernel
def find_odd_spellings(text: NDArray[np.uint8], separator: np.uint8) -> tuple[bool, bool]:
    """Whether a cell may start as "007" or with a space, and whether one may otherwise need tidying.

    That is one that ends with a space, is not ASCII, or has quotes, which are not followed and could hide anything.
    With no branch in it, the loop takes many bytes at a time.
    """
    has_odd_start = has_odd_rest = False
    for index in range(len(text) - 2):
        before, byte, after = text[index], text[index + 1], text[index + 2]
        starts = (before == separator) | (before == _LINE_FEED) | (before == _QUOTE)
        ends = (after == separator) | (after == _LINE_FEED) | (after == _RETURN)
        is_return = (byte == _RETURN) & (after == _LINE_FEED)
        is_space = (byte <= _SPACE) & (byte != separator) & (byte != _LINE_FEED) & (not is_return)
        has_odd_start |= starts & (is_space | ((byte == _ZERO) & (after >= _ZERO) & (after <= _NINE)))
        has_odd_rest |= (ends & is_space) | (byte > _LAST_ASCII) | (byte == _QUOTE)
    return has_odd_start, has_odd_rest
