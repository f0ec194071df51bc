"""Approximates a binary model with one effect for each bin of each feature, as credit scorecards do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import (
    FEWEST_ROWS,
    MISSING,
    Curves,
    Floats,
    Indices,
    Knots,
    Levels,
    PooledLevels,
    as_numbers,
    effects_at,
    without_groups,
)
from plainfeat.models.metrics import measure
from plainfeat.models.scorecard import Range, Scaling
from plainfeat.models.sources import are_whole
from plainfeat.thresholds import MOST_LISTED

# Credit scorecards usually have at most this many bins for a feature.
_MOST_BANDS = 8
# A bin is split if that explains at least this much variance of the log-odds. One scorecard point is 0.035 log-odds.
_LEAST_GAIN = 0.035**2
# A bin must hold at least this fraction of the rows, unless the log-odds jump by `_LEAST_STEP` or more at its edge.
_THINNEST_BAND = 0.01
_LEAST_STEP = 0.3
# The number of quantiles used to propose bin edges. One round number, such as 250, is tried as an edge between each
# pair of adjacent quantiles.
_QUANTILES = 50


class LabelledSample(NamedTuple):
    """The outcomes and weights of the training rows.

    `cases` is the number of observations that each row stands for. A statistic is saved with the model only if it is
    based on at least ten observations.
    """

    outcomes: Floats
    weights: Floats
    cases: Floats


class Cover(NamedTuple):
    """The feature values that one row of a scorecard applies to.

    - `stretch`: a range of numbers, for a numeric feature.
    - `values`: a set of categories, or the missing values.
    - `group`: the group that this row is limited to, if the feature has a separate curve for each group.
    """

    stretch: Range | None = None
    values: PooledLevels | None = None
    group: PooledLevels | None = None


@dataclass(frozen=True)
class FeatureBands:
    """One feature's scorecard bins: their edges, effects, shares of the rows, and outcome rates.

    The function `covers` gives the order of the bins. The rate is None for a bin with fewer than ten rows.
    """

    edges: tuple[float, ...]
    effects: tuple[float, ...]
    shares: tuple[float, ...]
    rates: tuple[float | None, ...]

    def points(self, term: Term, scaling: Scaling) -> Floats:
        """Return each bin's scorecard points, relative to the feature's average and rounded to whole numbers."""
        return np.asarray(np.round(scaling.per_score * (np.array(self.effects) - term.average_effects[0])) + 0.0)


@dataclass(frozen=True)
class Banding:
    """A scorecard's bins for every feature, and how closely the scorecard matches the exact model.

    - `exact_auc`: the exact model's AUC on the training rows.
    - `banded_auc`: the scorecard's AUC on the same rows, with its points rounded to whole numbers.
    - `usual_gap`, `worst_gap`: the median and the largest difference between the scorecard's probabilities and the
      exact model's. They are None if an older model file does not have them.
    """

    bands: dict[str, FeatureBands]
    exact_auc: float
    banded_auc: float
    usual_gap: float | None = None
    worst_gap: float | None = None


def banding_of(model: AdditiveModel, values: Mapping[str, pl.Series], sample: LabelledSample) -> Banding:
    bands = {term.feature: _bands(term, values[term.feature], sample) for term in model.terms}
    scaling, rows = Scaling(model.scale), len(sample.weights)
    totals = np.zeros(rows)
    for term in model.terms:
        own = bands[term.feature]
        totals += own.points(term, scaling)[lines_for(term, own.edges, values[term.feature])]
    scores = model.scores(values, rows), totals[:, None] / scaling.per_score
    aucs = (np.nan_to_num(measure("auc", sample.outcomes, each, sample.weights), nan=0.5) for each in scores)
    start = round(scaling.offset + scaling.per_score * model.average_scores[0])
    chances = model.scale.expected(np.hstack([scores[0], (start - scaling.offset) / scaling.per_score + scores[1]]))
    gaps = np.abs(np.diff(chances)[:, 0])
    usual = np.quantile(gaps, 0.5, weights=sample.weights, method="inverted_cdf")
    return Banding(bands, *(round(float(each), 4) for each in (*aucs, usual, gaps.max())))


def covers(term: Term, edges: tuple[float, ...]) -> list[Cover]:
    if isinstance(term.basis, Levels):
        return [Cover(values=pool) for pool in term.pools(term.basis)]
    along = [*(Cover(Range(low, high, 0)) for low, high in pairwise([None, *edges, None])), Cover(values=MISSING)]
    if isinstance(term.basis, Knots):
        return along
    return [cover._replace(group=pool) for pool in term.pools(term.basis.groups) for cover in along]


def lines_for(term: Term, edges: tuple[float, ...], values: pl.Series) -> Indices:
    """Return the index of each value's scorecard bin. The function `covers` gives the order of the bins."""
    if isinstance(term.basis, Levels):
        return _pool_places(term, term.basis, values)
    if isinstance(term.basis, Knots):
        return _band_places(edges, as_numbers(values))
    number, group = values.struct.unnest()
    return _pool_places(term, term.basis.groups, group) * (len(edges) + 2) + _band_places(edges, as_numbers(number))


def _pool_places(term: Term, levels: Levels, values: pl.Series) -> Indices:
    places = np.zeros(levels.size, np.intp)
    for place, pool in enumerate(term.pools(levels)):
        places[list(pool.slots)] = place
    return places[levels.place(values).slots]


def _band_places(edges: tuple[float, ...], numbers: Floats) -> Indices:
    return np.where(np.isnan(numbers), len(edges) + 1, np.searchsorted(edges, numbers, side="right"))


def _bands(term: Term, values: pl.Series, sample: LabelledSample) -> FeatureBands:
    edges: tuple[float, ...] = ()
    if isinstance(term.basis, Levels):
        effects = term.effect_table[[pool.slots[0] for pool in term.pools(term.basis)], 0]
    else:
        edges, effects = _stepped_curves(term, term.basis, values, sample)
    lines = lines_for(term, edges, values)
    cases, masses, events = (
        np.bincount(lines, each, len(effects))
        for each in (sample.cases, sample.weights, sample.weights * sample.outcomes[:, 0])
    )
    is_told = cases >= FEWEST_ROWS
    rates = [round(float(events[line] / masses[line]), 4) if is_told[line] else None for line in range(len(effects))]
    shares = np.where(is_told, masses / masses.sum(), 0).round(5)
    return FeatureBands(edges, tuple(effects.round(5).tolist()), tuple(shares.tolist()), tuple(rates))


def _stepped_curves(
    term: Term, basis: Knots | Curves, values: pl.Series, sample: LabelledSample
) -> tuple[tuple[float, ...], Floats]:
    """Approximate a numeric feature's effect curve with bins, and return the bins' edges and effects.

    The effects are the curve's mean in each bin, followed by its effect for a missing value. If there is a curve for
    each group of rows, such as each city, the effects are listed one curve after another.
    """
    if isinstance(basis, Curves):
        curve, slots = basis.curve, [list(pool.slots) for pool in term.pools(basis.groups)]
    else:
        curve, slots = basis, [[0]]
    numbers = as_numbers(without_groups(values))
    curves = term.effect_table.reshape(-1, curve.size)[[own[0] for own in slots]].T
    group_shares = np.array([np.reshape(term.shares, (-1, curve.size))[own].sum() for own in slots])
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    if not len(order):
        return (), curves[[0, -1]].T.ravel()
    numbers, weights = numbers[order], sample.weights[order] / sample.weights.sum()
    heights = effects_at(curves, curve.place_numbers(numbers))
    edges = _edges(numbers, heights * np.sqrt(group_shares), weights, sample.cases[order], curve)
    starts = np.searchsorted(numbers, [-np.inf, *edges])
    averages = np.add.reduceat(heights * weights[:, None], starts) / np.add.reduceat(weights, starts)[:, None]
    return edges, np.vstack([averages, curves[-1]]).T.ravel()


def _edges(numbers: Floats, heights: Floats, weights: Floats, cases: Floats, curve: Knots) -> tuple[float, ...]:
    """Choose bin edges greedily, as a regression tree does, so that each bin's mean is close to its `heights`."""
    round_edges = _round_edges(numbers, curve)
    choices = dict(zip(np.searchsorted(numbers, round_edges), round_edges, strict=True))
    mass, count, total = (
        np.insert(np.cumsum(each, axis=0), 0, 0, axis=0) for each in (weights, cases, heights * weights[:, None])
    )

    def gain(start: int, cut: int, stop: int) -> float:
        """Return the variance explained by splitting a bin at `cut`, or 0 if the split is not worth an extra bin."""
        left, right = mass[cut] - mass[start], mass[stop] - mass[cut]
        if min(count[cut] - count[start], count[stop] - count[cut]) < FEWEST_ROWS or min(left, right) <= 0:
            return 0
        step = np.linalg.norm((total[cut] - total[start]) / left - (total[stop] - total[cut]) / right)
        variance = float(step**2 * left * right / (left + right))
        is_broad = len(cuts) <= _MOST_BANDS and min(left, right) >= _THINNEST_BAND and variance >= _LEAST_GAIN
        return variance if is_broad or step >= _LEAST_STEP else 0

    cuts = [0, len(numbers)]
    while len(cuts) <= MOST_LISTED:
        gains = [(gain(low, cut, high), cut) for low, high in pairwise(cuts) for cut in choices if low < cut < high]
        if not gains or max(gains)[0] == 0:
            break
        cuts = sorted([*cuts, max(gains)[1]])
    return tuple(choices[cut] for cut in cuts[1:-1])


def _round_edges(numbers: Floats, curve: Knots) -> list[float]:
    """Return candidate bin edges: a simple number, such as 250, between each two quantiles or curve knots.

    The tails of the distribution get extra quantiles.
    """
    tail = 0.5 ** np.arange(1, 8) / _QUANTILES
    quantiles = np.quantile(numbers, [*np.linspace(0, 1, _QUANTILES + 1), *tail, *(1 - tail)], method="inverted_cdf")
    stops = np.unique([*quantiles, *np.clip(curve.knots, numbers[0], numbers[-1])])
    is_whole = are_whole(numbers)
    return [
        _roundest(low, high, is_whole)
        for low, high in pairwise(np.unique(np.ceil(stops) if is_whole else stops).tolist())
    ]


def _roundest(low: float, high: float, is_whole: bool) -> float:
    """Return the number with the fewest digits that is above `low` and at most `high`."""
    power = math.ceil(math.log10(max(abs(low), abs(high))))
    for places in range(-power, 1 if is_whole else 15 - power):
        for digit in (5, 1):
            step = digit * 10.0**-places
            if low < (edge := round((math.floor(low / step + 1e-9) + 1) * step, places) + 0.0) <= high:
                return edge
    return high
