"""Cumulative gains: what the rows with the highest predictions hold."""

from dataclasses import dataclass

import numpy as np

from plainfeat.models.bases import Floats

SHARES = (0.01, 0.05, *(tenths / 10 for tenths in range(1, 11)))


@dataclass(frozen=True)
class GainLine:
    """The gains of the top `share_of_rows`, by weight.

    threshold: their lowest prediction. rate: their average outcome.
    lift: that rate over the rate of all rows. share_of_total: their share of the sum of all outcomes.
    Both are None where the outcomes add up to 0 or less.
    """

    share_of_rows: float
    rows: int
    threshold: float
    rate: float
    lift: float | None
    share_of_total: float | None


def gains_of(outcomes: Floats, expected: Floats, weights: Floats) -> tuple[GainLine, ...]:
    """Return the gains at each of `SHARES`. Tied predictions are averaged, so the order of rows doesn't matter."""
    predictions, ranks = np.unique(-expected, return_inverse=True)
    reached, held, rows = (
        np.concatenate([[0], np.cumsum(np.bincount(ranks, each))])
        for each in (weights, weights * outcomes, np.ones(len(ranks)))
    )
    lines = []
    for share in SHARES:
        weight = share * reached[-1]
        own = float(np.interp(weight, reached, held))
        part = own / float(held[-1]) if held[-1] > 0 else None
        lowest = -float(predictions[np.searchsorted(reached[1:], weight * (1 - 1e-12))])
        count = round(float(np.interp(weight, reached, rows)))
        lines.append(GainLine(share, count, lowest, own / float(weight), None if part is None else part / share, part))
    return tuple(lines)
