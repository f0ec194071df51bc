"""A fitted effect in words and units: "+5.02 USD per additional visit"."""

import math
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from plainfeat.definitions.wording.words import singular, value_words
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Floats, Indices, Knots, Levels, PooledLevels
from plainfeat.models.histogram import Histogram
from plainfeat.models.metrics import number_words
from plainfeat.models.scales import Scale
from plainfeat.models.value_names import MISSING, ValueNames, level_words
from plainfeat.thresholds import MOST_LISTED, MOST_NAMED, SMALL_SHARE, STRAY_SHARE

_HOW_OFTEN = {"day": "daily", "7 days": "weekly", "week": "weekly", "month": "monthly", "year": "yearly"}
# A feature may have a separate curve for each group. Its description covers at most this many curves, because each
# curve takes many words.
_CURVES_NAMED = 2
# A curve is described as one jump if this fraction of its total rise or fall happens in a short range of the feature.
_MOST_OF_A_CHANGE = 0.85
# A peak or dip in a curve is mentioned only if its size is more than this fraction of the curve's whole range.
_NOTABLE_TURN = 0.2
# A multiplicative effect above this can't be estimated precisely, so it is described as "more than 1,000 times".
_LARGEST_FACTOR = 1000


class EffectWords(NamedTuple):
    """A description of a feature's effect.

    `cited` lists the categories that the description mentions, as row indices in the table of effects. If several
    categories share one effect, only the first is listed.
    """

    words: str
    cited: tuple[int, ...] = ()


def size_words(change: float, scale: Scale, unit: str | None) -> str:
    """Format a change in the linear predictor, as an added amount or as a factor.

    A factor within 1% of 1 is given as a percentage.

    >>> size_words(5.021, Scale.ADDS, "USD"), size_words(-1, Scale.ODDS, None), size_words(0.0123, Scale.ODDS, None)
    ('+5.02 USD', '× 0.37', '× 1.012')
    >>> size_words(0.00092, Scale.ODDS, None), size_words(9, Scale.ODDS, None)
    ('+0.092%', 'more than 1,000 times higher')
    """
    if scale is Scale.ADDS:
        return f"{'+' if change >= 0 else ''}{number_words(change)}{f' {unit}' if unit else ''}"
    if abs(change) > math.log(_LARGEST_FACTOR):
        return f"more than {_LARGEST_FACTOR:,} times {'higher' if change > 0 else 'lower'}"
    factor = math.exp(change)
    if not 0.1 <= factor < 10:
        return f"× {number_words(factor, 2 if factor < 1 else 3)}"
    if 1e-5 < abs(factor - 1) < 0.01:
        return f"{100 * (factor - 1):+.2g}%"
    return f"× {factor:.{3 if 0.01 <= abs(factor - 1) < 0.1 else 2}f}"


def rounding_noise(model: AdditiveModel) -> float:
    """Return the threshold below which an effect is only floating-point error."""
    sizes = [*np.abs(model.baseline), *(np.abs(term.effect_table).max() for term in model.terms)]
    return 1e-12 * (float(max(sizes)) if model.scale is Scale.ADDS else 1)


def what_changes(model: AdditiveModel, output: int) -> str:
    """Return the words to put before an effect's size, to say what changes. For regression, return "".

    They are "odds " for a yes/no target, and "weight of lemon " for the class "lemon" of a multiclass target.
    """
    if model.scale is Scale.CLASSES:
        return f"weight of {level_words(model.task.classes[output])} "
    if model.task.positive is None:
        return ""
    return "odds " if model.task.is_about_yes else f"odds of {level_words(model.task.positive)} "


def effect_words(model: AdditiveModel, term: Term, names: ValueNames, target_unit: str | None) -> EffectWords:
    """Describe a feature's effect in words. For a multiclass model, describe only the most affected class."""
    output, shares = term.main_output, np.array(term.shares)
    effects, basis = term.effect_table[:, output], term.basis
    if np.ptp(effects) <= rounding_noise(model):
        return EffectWords("no effect")

    def describer(own: Floats, held: Floats) -> _EffectDescriber:
        return _EffectDescriber(own, held / (held.sum() or 1), model.scale, target_unit, names, term.histogram)

    if isinstance(basis, Knots):
        told = EffectWords(describer(effects, shares).curve(basis))
    elif isinstance(basis, Levels):
        told = describer(effects, shares).levels(term.pools(basis))
    else:
        curves, parts = effects.reshape(basis.groups.size, -1), shares.reshape(basis.groups.size, -1)
        pools = term.pools(basis.groups)
        groups = {
            pool: replace(names, missing=MISSING).of_pool(pool, MOST_NAMED)
            for pool in pools
            if parts[list(pool.slots)].any() or pool.slots[0] == 0
        }
        if term.multipliers is None:
            describers = {
                pool: describer(curves[pool.slots[0]], parts[list(pool.slots)].sum(axis=0)) for pool in groups
            }
            told = _curves_words(describers, groups, basis.curve)
        else:
            told = _multiples_words(
                describer(curves[0], parts.sum(axis=0)).curve(basis.curve), groups, term.multipliers
            )
    return told._replace(words=what_changes(model, output) + told.words)


def _multiples_words(curve: str, groups: dict[PooledLevels, str], multipliers: tuple[float, ...]) -> EffectWords:
    first, *others = sorted(groups, key=lambda pool: pool.slots[0])
    told = [f"{_strength_words(multipliers[pool.slots[0]])} for {groups[pool]}" for pool in others]
    return EffectWords(
        f"{curve} for {groups[first]}; {'; '.join(told)}" if told else curve, _first_slots([first, *others])
    )


def _strength_words(multiplier: float) -> str:
    if multiplier in (0, 1):
        return "as strong" if multiplier else "no effect"
    return f"{'reversed and ' if multiplier < 0 else ''}{number_words(abs(multiplier), 2)} times as strong"


def _curves_words(
    describers: "dict[PooledLevels, _EffectDescriber]", groups: dict[PooledLevels, str], curve: Knots
) -> EffectWords:
    """Describe a separate curve for each group, starting with the group on which the feature has most effect."""
    ranked = sorted(describers, key=lambda pool: -describers[pool].height(curve))
    tallest = describers[ranked[0]]
    # A curve that stays within `leeway` of a straight line is described only by its slope.
    leeway = SMALL_SHARE * tallest.height(curve)
    slopes = [slope for pool in ranked if (slope := describers[pool].slope(curve, leeway)) is not None]
    if len(slopes) < len(ranked):
        told = [f"{describers[pool].curve(curve)} for {groups[pool]}" for pool in ranked]
        return EffectWords(_first_few(told, "; ", _CURVES_NAMED), _first_slots(ranked[:_CURVES_NAMED]))
    step, per = tallest.step(curve, slopes[0])
    told = [f"{tallest.size(slope * step)} for {groups[pool]}" for pool, slope in zip(ranked, slopes, strict=True)]
    return EffectWords(f"{per}: {_first_few(told, ', ', MOST_NAMED + 1)}", _first_slots(ranked[: MOST_NAMED + 1]))


def _first_slots(pools: list[PooledLevels]) -> tuple[int, ...]:
    return tuple(pool.slots[0] for pool in pools)


def _first_few(told: list[str], between: str, most: int) -> str:
    return between.join([*told[:most], f"and {len(told) - most} more"] if len(told) > most else told)


class _EffectDescriber:
    """Describes in words the effect of a numeric feature's curve, or of a categorical feature's levels.

    `effects` has the effect at each knot or level, and `shares` has the fraction of the training rows there.
    """

    def __init__(
        self,
        effects: Floats,
        shares: Floats,
        scale: Scale,
        unit: str | None,
        names: ValueNames,
        histogram: Histogram | None,
    ) -> None:
        self._values, self._ends = names, histogram.ends if histogram else (-np.inf, np.inf)
        self._names = {float(place): level_words(level) for place, level in enumerate(names.steps, 1)}
        self._effects, self._shares, self._scale, self._unit = effects, shares, scale, unit

    def size(self, change: float) -> str:
        return size_words(float(change), self._scale, self._unit)

    def levels(self, pools: list[PooledLevels]) -> EffectWords:
        names = [self._values.of_pool(pool, MOST_NAMED) for pool in pools]
        shares = np.array([self._shares[list(pool.slots)].sum() for pool in pools])
        effects, commonest = self._effects[[pool.slots[0] for pool in pools]], int(shares.argmax())
        # Effects are normally compared with the most common category. If there are many categories, even the most
        # common one may be untypical, so effects are compared with the average.
        are_many = len(pools) > MOST_LISTED
        changes = effects - (shares @ effects / shares.sum() if are_many else effects[commonest])
        order = np.argsort(-np.abs(changes) * np.sqrt(shares), kind="stable")
        others = [place for place in order if place != commonest or are_many]
        others = [place for place in others if shares[place]] or others[:1]
        told = [f"{self.size(changes[place])} for {names[place]}" for place in others]
        reference = "the average" if are_many else names[commonest]
        between = "; " if any(len(pools[place].levels) > 1 for place in others) else ", "
        cited = _first_slots([pools[place] for place in (commonest, *others[:MOST_NAMED])])
        return EffectWords(f"{_first_few(told, between, MOST_NAMED)}, compared with {reference}", cited)

    def curve(self, basis: Knots) -> str:
        words = self._line(basis) if len(basis.knots) == 2 else self._pieces(basis)
        if self._shares[-1] < STRAY_SHARE:
            return words
        average = self._shares[:-1] @ self._effects[:-1] / max(self._shares[:-1].sum(), 1e-9)
        gap = self._effects[-1] - average
        when = "when missing" if self._values.missing == MISSING else self._values.missing
        return f"{words}; {self.size(gap)} {when}" if abs(gap) > SMALL_SHARE * self.height(basis) else words

    def height(self, basis: Knots) -> float:
        return float(np.ptp(self._effects[self._usual(basis)]))

    def slope(self, basis: Knots, leeway: float) -> float | None:
        """Return the curve's slope, or None if the curve is further than `leeway` from a straight line.

        The feature's extreme values are ignored.
        """
        usual = self._usual(basis)
        knots, heights = np.array(basis.knots)[usual], self._effects[usual]
        slope = float((heights[-1] - heights[0]) / (knots[-1] - knots[0]))
        return slope if np.ptp(heights - slope * knots) <= 2 * leeway else None

    def step(self, basis: Knots, slope: float) -> tuple[float, str]:
        """Return a round increase in the feature, such as 1 or 10, and its words, such as "per additional 10".

        The effect is stated for an increase of this size.
        """
        if self._names:
            return 1, f"for each step toward {self._names[len(self._names)]}"
        span, unit = basis.knots[-1] - basis.knots[0], self._values.unit
        step = 10.0 ** math.floor(math.log10(span / 2)) if span < 2 else 1.0
        while abs(slope * step) < 0.02 and step * 20 <= span:
            step *= 10
        if step != 1:
            return step, f"per additional {value_words(step)}{f' {unit}' if unit else ''}"
        thing, per, rest = (unit or "unit").partition(" per ")
        one = f"{_HOW_OFTEN[rest]} {singular(thing)}" if rest in _HOW_OFTEN else f"{singular(thing)}{per}{rest}"
        return step, f"per additional {one}"

    def _usual(self, basis: Knots) -> Indices:
        """Return the indices of the knots, except those in the tails, where there are few training rows."""
        present = self._shares[:-1] / max(self._shares[:-1].sum(), 1e-9)
        usual = np.flatnonzero((np.cumsum(present) > SMALL_SHARE) & (np.cumsum(present[::-1])[::-1] > SMALL_SHARE))
        return usual if len(usual) > 1 else np.arange(len(basis.knots))

    def _line(self, basis: Knots) -> str:
        slope = (self._effects[1] - self._effects[0]) / (basis.knots[1] - basis.knots[0])
        step, per = self.step(basis, slope)
        return f"{self.size(slope * step)} {per}"

    def _pieces(self, basis: Knots) -> str:
        usual, unit = self._usual(basis), self._values.unit
        heights = self._effects[usual]
        beyond_ends = np.maximum(heights - heights[[0, -1]].max(), heights[[0, -1]].min() - heights)
        turns = beyond_ends.max() > _NOTABLE_TURN * np.ptp(heights)
        stops = usual[[0, int(beyond_ends.argmax()), -1]] if turns else self._steep_stretch(usual)
        # The outermost knots lie beyond nearly all the training values, so they are clipped to the histogram's range.
        knots = np.take(basis.knots, stops)
        if (np.diff(within := np.clip(knots, *self._ends)) > 0).all():
            knots = within
        start, middle, *end = (self._names.get(knot) or _knot_words(knot, basis) for knot in knots)
        first, *second = map(self.size, np.diff(np.interp(knots, basis.knots, self._effects[:-1])))
        words = f"{first} going from {start} to {middle}{f' {unit}' if unit and not self._names else ''}"
        if not turns:
            return words
        # A curve that rises once and falls once has a total absolute change of at most twice its range. A much larger
        # total therefore means that the curve has other ups and downs.
        is_jagged = np.abs(np.diff(heights)).sum() > 3 * np.ptp(heights)
        return f"{words}, then {second[0]} up to {end[0]}{', with other ups and downs' if is_jagged else ''}"

    def _steep_stretch(self, usual: Indices) -> Indices:
        """Return the indices of the two knots to mention when describing the curve's rise or fall.

        `usual` lists the knots that are not in the tails of the data. If most of the rise or fall happens in one short
        range, the ends of that range are returned. Otherwise the first and last knots in `usual` are returned.
        """
        whole, up_to = self._effects[usual[-1]] - self._effects[usual[0]], np.cumsum(self._shares) - self._shares / 2
        steep = [
            (up_to[high] - up_to[low], low, high)
            for low, high in combinations(usual, 2)
            if (self._effects[high] - self._effects[low]) * whole >= _MOST_OF_A_CHANGE * whole**2
        ]
        rows, *ends = min(steep)
        return np.array(ends) if rows < (up_to[usual[-1]] - up_to[usual[0]]) / 2 else usual[[0, -1]]


def _knot_words(knot: float, basis: Knots) -> str:
    """Format a knot's value. A relatively tiny value is shown as 0, such as 0.00004 when another knot is 5,000."""
    if abs(knot) < min(1e-3, 1e-4 * np.abs(basis.knots).max()):
        return "0"
    # Avoid scientific notation: "9e-05" is hard to compare with "0.00015", and a browser may split it at the "-".
    return np.format_float_positional(knot, 12, trim="-") if 1e-8 < abs(knot) < 1e-4 else value_words(float(knot))
