"""Sampling by hash. Equal integers get equal hashes, so a sample holds all copies of a record or none."""

import numpy as np
from numpy.typing import NDArray

from plainfeat.kernels.arrays import Integers

Draws = NDArray[np.uint64]

# Multipliers for hashing: odd, with well-mixed bits. With only one, evenly spaced times would give patterned hashes.
_FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def draws_of(identities: Integers) -> Draws:
    """Return a hash of each integer. The hashes are spread evenly from 0 to 2**64."""
    draws = identities.view(np.uint64) * _FIRST
    draws ^= draws >> np.uint64(32)
    draws *= _SECOND
    return draws


def drawn_below(identities: Integers, share: float) -> Integers:
    """Return the indices of a pseudo-random sample that holds about this `share` of the integers.

    >>> drawn_below(np.arange(4), 1).tolist(), round(len(drawn_below(np.arange(100_000), 0.1)), -3)
    ([0, 1, 2, 3], 10000)
    """
    if share >= 1:
        return np.arange(len(identities))
    return np.flatnonzero(draws_of(identities) < np.uint64(share * 2**64))
