"""When a difference between the fitted rows and new ones is more than chance and the usual ups and downs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices

# Standard errors that chance exceeds about once in a thousand times.
SURE = 3.3
# The most extreme of a couple of dozen periods is off by about this many through chance alone.
_EXPECTED_EXTREME = 2.0
# A new period may stray this much further than any fitted one did.
_ALLOWANCE = 1.25


@dataclass(frozen=True)
class Gap:
    """A distance between two samples. Chance alone gives about `floor`, give or take `error`."""

    size: float
    error: float
    floor: float = 0.0

    def is_plain(self, least: float, wobble: float) -> bool:
        """`least` is the smallest that matters."""
        return self.size > max(least, _ALLOWANCE * wobble + self.floor + SURE * self.error)


def wobble_of(gaps: Iterable[Gap]) -> float:
    """How far the furthest period of the fitted rows was from them all, beyond chance."""
    return rounded(max([0.0, *(gap.size - gap.floor - _EXPECTED_EXTREME * gap.error for gap in gaps)]))


def inverse_size(*counts: float) -> float:
    """What the variance of a difference between samples of these sizes is in proportion to."""
    return sum(1 / max(count, 1) for count in counts)


def shown_shares(counts: Indices) -> Floats:
    """0 for too few rows to tell of."""
    return np.where(counts >= FEWEST_ROWS, counts / max(counts.sum(), 1), 0).round(4)


def rounded(value: float, digits: int = 4) -> float:
    return float(f"{value:.{digits}g}")


@dataclass(frozen=True)
class UsualShare:
    """The share of the fitted rows of which something held, or 0 for fewer than ten."""

    share: float
    wobble: float

    @classmethod
    def of(cls, flags: Flags, periods: Iterable[Indices]) -> Self:
        share = float(shown_shares(np.bincount(flags, minlength=2))[1])
        gaps = (_share_gap(share, float(flags[period].mean()), inverse_size(len(period))) for period in periods)
        return cls(share, wobble_of(gaps) if share else 0.0)

    def has_moved(self, share: float, least: float, fitted_rows: float, rows: float) -> bool:
        gap = _share_gap(self.share, share, inverse_size(fitted_rows, rows))
        untold = 0 if self.share else FEWEST_ROWS / max(fitted_rows, 2 * FEWEST_ROWS)
        return Gap(gap.size, gap.error, untold).is_plain(least, self.wobble)


def _share_gap(usual: float, share: float, inverse: float) -> Gap:
    middle = min(max((usual + share) / 2, 0), 1)
    return Gap(abs(share - usual), math.sqrt(middle * (1 - middle) * inverse))
