"""The horizontal axis of a curve's chart: how far it reaches, how it is spaced, and the bars that stand on it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from plainfeat.models.bases import Floats, Knots
from plainfeat.models.histogram import THIN_TAIL, Histogram
from plainfeat.report.wording import shown_value
from plainfeat.thresholds import NOTABLE_SHARE

# If the middle 80% of the rows would take less than this share of a linear axis, the axis is made uneven.
_LEAST_ROOM = 0.15

Bar = tuple[float, float, float]


@dataclass(frozen=True)
class ValueAxis:
    """An axis on which `stops` are evenly spaced. Each bar of the histogram is (start, end, height)."""

    stops: list[float]
    bars: list[Bar]
    caption: str


def value_axis(curve: Knots, histogram: Histogram | None, shares: Floats, heights: Floats) -> ValueAxis:
    """Choose the axis. `shares` has the share of rows at each knot, and `heights` each line's effects at the knots."""
    knots = np.array(curve.knots)
    bars = _histogram_bars(histogram) if histogram else _usual_bars(knots, shares)
    low, high = bars[0][0], bars[-1][1]
    if _turns_past(high, knots, heights):
        high = curve.knots[-1]
    if _turns_past(-low, -knots[::-1], heights[:, ::-1]):
        low = curve.knots[0]
    if len(knots) > 2 and _width_of_the_bulk(bars) < _LEAST_ROOM * (high - low):
        bars = [(*ends, share) for ends, share in zip(pairwise(_edges(knots)), shares.tolist(), strict=True)]
        return ValueAxis(list(curve.knots), bars, "The axis is uneven, to give room to the values that most rows have.")
    first, last = histogram.ends if histogram else (low, high)
    cuts = [f"{side} {shown_value(end)}" for side, end in (("below", first), ("above", last))]
    hidden = [cut for cut, is_cut in zip(cuts, (knots[0] < low, knots[-1] > high), strict=True) if is_cut]
    caption = f"Rare values {' and '.join(hidden)} are off the chart. The effect makes no turn there." if hidden else ""
    return ValueAxis([low, high], bars, caption)


def _turns_past(end: float, knots: Floats, heights: Floats) -> bool:
    """Whether any line clearly changes direction beyond `end`, so that cutting the chart there would mislead."""
    changes, last_drawn = np.diff(heights), max(int(np.searchsorted(knots, end)) - 1, 0)
    later = changes[:, last_drawn:]
    against = np.where(np.sign(later) == np.sign(later[:, :1]), 0, np.abs(later))
    return bool(against.sum(axis=1).max() > NOTABLE_SHARE * np.ptp(heights))


def _width_of_the_bulk(bars: list[Bar]) -> float:
    starts, ends, heights = np.array(bars).T
    up_to = np.cumsum(heights * (ends - starts))
    first, last = np.searchsorted(up_to, [0.1 * up_to[-1], 0.9 * up_to[-1]])
    return float(ends[last] - starts[first])


def _histogram_bars(histogram: Histogram) -> list[Bar]:
    edges = histogram.start + histogram.width * np.arange(len(histogram.shares) + 1)
    return [(*ends, share) for ends, share in zip(pairwise(edges.tolist()), histogram.shares, strict=True)]


def _edges(knots: Floats) -> list[float]:
    """Return the edges of bars that each hold one knot."""
    return list(map(float, [knots[0], *(knots[1:] + knots[:-1]) / 2, knots[-1]]))


def _usual_bars(knots: Floats, shares: Floats) -> list[Bar]:
    spans = zip(pairwise(_edges(knots)), shares.tolist(), strict=True)
    bars = [(low, high, share / (high - low)) for (low, high), share in spans]
    is_usual = (np.cumsum(shares) > THIN_TAIL) & (np.cumsum(shares[::-1])[::-1] > THIN_TAIL)
    return [bar for bar, usual in zip(bars, is_usual, strict=True) if usual] or bars
