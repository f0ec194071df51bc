"""The data for the chart of each feature's effect.

Effects are on the scale of the linear predictor, relative to the feature's average effect. The page's JavaScript turns
them into axis labels.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, share_words
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Curves, Floats, Knots, Levels, PooledLevels
from plainfeat.models.effects import rounding_noise
from plainfeat.models.histogram import THIN_TAIL, Histogram
from plainfeat.models.scales import Scale
from plainfeat.models.value_names import MISSING, level_words, number_and_group
from plainfeat.report.cards import FeatureCard, labelled
from plainfeat.report.wording import shown_value
from plainfeat.thresholds import MOST_LISTED, MOST_NAMED, NOTABLE_SHARE, Z_95

# The maximum number of lines in one chart. Colour-blind readers can't distinguish more colours than this.
_MOST_SERIES = 6
# Categories with the same effect share one chart label. The label names at most this many, and then says "or 4 more".
_MOST_NAMED_ON_A_LINE = 2 * MOST_NAMED
# A feature's axis becomes non-linear if its middle 80% of rows would fill less than this fraction of a linear axis.
_LEAST_ROOM = 0.15

Bar = tuple[float, float, float]


@dataclass(frozen=True)
class EffectSeries:
    """One line or set of dots in a chart. Each effect's 95% confidence interval is `effect ± margin`."""

    name: str | None
    effects: list[float]
    margins: list[float]


@dataclass(frozen=True)
class CurveChart:
    """The chart of a numeric feature's effect.

    - `series`: the lines to draw. Each line's last item is the effect of a missing value. That item is drawn only if
      `missing` is set.
    - `missing`: the label for a missing value.
    - `stops`: the feature values that are placed at equal distances along the horizontal axis.
    - `bars`: the feature's histogram, with (start, end, height) for each bar.
    - `steps`: for an ordered category that is encoded as 1, 2, and so on, the label of each number.
    - `legend`: the title of the legend, if there are several lines.
    """

    curve: Knots
    series: list[EffectSeries]
    stops: list[float]
    bars: list[Bar]
    missing: str | None
    axis: str
    steps: list[str]
    legend: str | None
    caption: str
    kind: str = "curve"


@dataclass(frozen=True)
class LevelChart:
    names: list[str]
    series: list[EffectSeries]
    shares: list[float]
    share_words: list[str]
    legend: str | None
    caption: str
    kind: str = "levels"


def effect_chart(model: AdditiveModel, card: FeatureCard) -> CurveChart | LevelChart:
    term, outputs = card.term, _outputs_drawn(model, card.term)
    if isinstance(term.basis, Curves):
        return _chart_of_curves(card, term.basis, outputs)
    chart: CurveChart | LevelChart
    if isinstance(term.basis, Levels):
        chart = _level_chart(card, term.basis, outputs)
    else:
        series = [_series(name, term, np.arange(term.basis.size), output) for output, name in outputs.items()]
        chart = _curve_chart(card, term.basis, series, card.label)
    if model.scale is not Scale.CLASSES:
        return chart
    left_off = f" The {len(outputs)} classes that it moves most." if len(outputs) < len(model.baseline) else ""
    return replace(chart, legend="Class", caption=(chart.caption + left_off).strip())


def _outputs_drawn(model: AdditiveModel, term: Term) -> dict[int, str | None]:
    if model.scale is not Scale.CLASSES:
        return {0: None}
    moved_most = np.argsort(-term.variances, kind="stable")[:_MOST_SERIES].tolist()
    return {output: level_words(model.task.classes[output]) for output in sorted(moved_most)}


def _series(name: str | None, term: Term, slots: np.ndarray, output: int) -> EffectSeries:
    margins = [float(f"{Z_95 * term.errors[slot][output]:.3g}") for slot in slots]
    effects = term.effect_table[slots, output] - term.average_effects[output]
    return EffectSeries(name, [float(f"{effect:.5g}") for effect in effects], margins)


def _pools_drawn(card: FeatureCard, levels: Levels, most: int) -> tuple[dict[PooledLevels, float], int]:
    """Choose up to `most` pools to draw. A pool is a set of categories that have the same effect.

    Pools that the effect's description mentions come first, and then the most common pools. Return each chosen pool's
    fraction of the rows, and the total number of pools that have rows or are mentioned.
    """
    shares = np.reshape(card.term.shares, (levels.size, -1)).sum(axis=1)
    pools = card.term.pools(levels)
    sizes = {pool: float(shares[list(pool.slots)].sum()) for pool in pools}
    held = [pool for pool in pools if sizes[pool] or pool.slots[0] in card.cited] or pools[:1]
    drawn = sorted(held, key=lambda pool: (pool.slots[0] not in card.cited, -sizes[pool]))[:most]
    return {pool: sizes[pool] for pool in sorted(drawn, key=card.names.place_of)}, len(held)


def _level_chart(card: FeatureCard, basis: Levels, outputs: dict[int, str | None]) -> LevelChart:
    """Return the chart of a categorical feature. Categories with no natural order are sorted by their effect."""
    term, (shares, count) = card.term, _pools_drawn(card, basis, MOST_LISTED)
    pools = list(shares)
    if len(outputs) == 1:
        pools.sort(key=lambda pool: (card.names.place_of(pool), -term.effects[pool.slots[0]][0]))
    slots = np.array([pool.slots[0] for pool in pools])
    return LevelChart(
        [card.names.of_pool(pool, _MOST_NAMED_ON_A_LINE) for pool in pools],
        [_series(name, term, slots, output) for output, name in outputs.items()],
        [shares[pool] for pool in pools],
        [share_words(shares[pool]) if shares[pool] else "" for pool in pools],
        None,
        f"{len(pools)} of its {count} lines; the scorecard has them all." if len(pools) < count else "",
    )


def _chart_of_curves(card: FeatureCard, basis: Curves, outputs: dict[int, str | None]) -> CurveChart:
    term, (pools, count) = card.term, _pools_drawn(card, basis.groups, _MOST_SERIES)
    output, along = term.main_output, np.arange(basis.curve.size)

    def name(pool: PooledLevels) -> str:
        words = replace(card.names, missing=MISSING).of_pool(pool, _MOST_NAMED_ON_A_LINE)
        return words if term.multipliers is None else f"{words} (multiplier {term.multipliers[pool.slots[0]]:.3g})"

    series = [_series(name(pool), term, pool.slots[0] * len(along) + along, output) for pool in pools]
    number, group = number_and_group(card.node) or (card.node, card.node)
    chart = _curve_chart(card, basis.curve, series, labelled(capitalised(phrase(number)), card.unit))
    remarks = [
        "One curve, with a multiplier for each group." if term.multipliers is not None else "",
        f"{len(pools)} of its {count} groups; the scorecard has them all." if len(pools) < count else "",
        f"For the class {outputs[output]}." if outputs[output] else "",
        chart.caption,
    ]
    return replace(chart, legend=capitalised(phrase(group)), caption=" ".join(filter(None, remarks)))


def _curve_chart(card: FeatureCard, basis: Knots, series: list[EffectSeries], label: str) -> CurveChart:
    shares = np.reshape(card.term.shares, (-1, basis.size)).sum(axis=0)
    steps = [level_words(level) for level in card.names.steps]
    missing = card.names.missing if shares[-1] else None
    stops, bars, caption = _value_axis(
        basis, card.term.histogram, shares[:-1], np.array([one.effects[:-1] for one in series])
    )
    return CurveChart(basis, series, stops, bars, missing, label, steps, None, caption)


def least_span(model: AdditiveModel) -> float:
    """Return the minimum range of a chart's effect axis, so that a tiny effect is not drawn as a large one."""
    if model.scale is not Scale.ADDS:
        return 0.1
    largest = max((float(np.sqrt(term.variances.max())) for term in model.terms), default=0)
    return max(largest / 10, 1_000 * rounding_noise(model)) or 1


def _value_axis(
    curve: Knots, histogram: Histogram | None, shares: Floats, heights: Floats
) -> tuple[list[float], list[Bar], str]:
    """Choose the horizontal axis for a feature's effect. Return its evenly spaced values, histogram and caption.

    `shares` has the fraction of the rows at each knot. `heights` has each plotted line's effects at the knots.
    """
    knots = np.array(curve.knots)
    bars = _histogram_bars(histogram) if histogram else _usual_bars(knots, shares)
    low, high = bars[0][0], bars[-1][1]
    if _turns_past(high, knots, heights):
        high = curve.knots[-1]
    if _turns_past(-low, -knots[::-1], heights[:, ::-1]):
        low = curve.knots[0]
    if len(knots) > 2 and _width_of_the_bulk(bars) < _LEAST_ROOM * (high - low):
        bars = [(*ends, share) for ends, share in zip(pairwise(_edges(knots)), shares.tolist(), strict=True)]
        return list(curve.knots), bars, "The axis is uneven, to give room to the values that most rows have."
    first, last = histogram.ends if histogram else (low, high)
    cuts = [f"{side} {shown_value(end)}" for side, end in (("below", first), ("above", last))]
    hidden = [cut for cut, is_cut in zip(cuts, (knots[0] < low, knots[-1] > high), strict=True) if is_cut]
    caption = f"Rare values {' and '.join(hidden)} are off the chart. The effect makes no turn there." if hidden else ""
    return [low, high], bars, caption


def _turns_past(end: float, knots: Floats, heights: Floats) -> bool:
    """Return whether a plotted line clearly changes direction beyond `end`, so the chart must not stop there."""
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
    """Return the edges of histogram bars, with one bar around each knot."""
    return list(map(float, [knots[0], *(knots[1:] + knots[:-1]) / 2, knots[-1]]))


def _usual_bars(knots: Floats, shares: Floats) -> list[Bar]:
    spans = zip(pairwise(_edges(knots)), shares.tolist(), strict=True)
    bars = [(low, high, share / (high - low)) for (low, high), share in spans]
    is_usual = (np.cumsum(shares) > THIN_TAIL) & (np.cumsum(shares[::-1])[::-1] > THIN_TAIL)
    return [bar for bar, usual in zip(bars, is_usual, strict=True) if usual] or bars
