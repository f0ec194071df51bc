"""A fitted effect in words and units: "+5.02 USD per additional visit"."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from plainfeat.definitions.words import singular, value_words
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Curves, Floats, Indices, Knots, Level, Levels
from plainfeat.models.explanations import average_effects
from plainfeat.models.metrics import number_words
from plainfeat.models.scales import Scale

_HOW_OFTEN = {"day": "daily", "7 days": "weekly", "week": "weekly", "month": "monthly", "year": "yearly"}
_LEVELS_NAMED, _MANY_LEVELS = 3, 12
_CURVES_NAMED, _LINES_NAMED = 2, 4
# A curve is told as a line if it strays from one by less than this share of the tallest curve's height.
_NEARLY_STRAIGHT = 0.06
# A rise or fall is told by the shortest stretch that holds this share of it, if that has under half of the rows.
_MOST_OF_A_CHANGE = 0.85
# Curves are told between the values that leave this share of the rows on either side.
_TAIL = 0.05
# A turn is worth telling when it is at least this share of the curve's whole height.
_NOTABLE_TURN = 0.2
# Missing values get a mention from this share of the rows on, if they differ by this share of the curve's height.
_NOTABLE_MISSING, _NOTABLE_GAP = 0.02, 0.05
_MOST_FACTOR_PLACES = 5


def size_words(change: float, scale: Scale, unit: str | None) -> str:
    """A difference in score as a person reads it. A factor near 1 keeps two digits of its distance from 1.

    >>> size_words(5.021, Scale.ADDS, "USD"), size_words(-1, Scale.ODDS, None), size_words(0.0123, Scale.ODDS, None)
    ('+5.02 USD', '× 0.37', '× 1.012')
    """
    if scale is Scale.ADDS:
        return f"{'+' if change >= 0 else ''}{number_words(change)}{f' {unit}' if unit else ''}"
    factor = math.exp(min(change, 700))
    if not 0.1 <= factor < 10:
        return f"× {number_words(factor, 2 if factor < 1 else 3)}"
    places = 1 - math.floor(math.log10(abs(factor - 1) or 1))
    return f"× {factor:.{places if 2 < places <= _MOST_FACTOR_PLACES else 2}f}"


def what_changes(model: AdditiveModel, output: int) -> str:
    """The words that go before a size: "odds ", "weight of lemon ", or none."""
    if model.scale is Scale.CLASSES:
        return f"weight of {level_words(model.task.classes[output])} "
    return "odds " if model.scale is Scale.ODDS else ""


def level_words(level: Level) -> str:
    return level if isinstance(level, str) and level.strip() else value_words(level)


def slot_names(basis: Levels) -> list[str]:
    """A name for each slot. A value that is itself called "missing" or the like is quoted, to stay apart."""
    special = ["any other value", "missing"]
    return [value_words(level) if level in special else level_words(level) for level in basis.levels] + special


def spread_of(term: Term) -> Floats:
    """How much the term moves each score: the variance of its effect over the fitted rows."""
    return np.asarray(np.array(term.shares) @ (term.effect_table - average_effects(term)) ** 2)


def effect_words(
    model: AdditiveModel, term: Term, feature_unit: str | None, target_unit: str | None, order: Sequence[Level] = ()
) -> str:
    """For several classes, the effect on the one that the feature moves most. `order` names the values 1, 2, ..."""
    shares = np.array(term.shares)
    output = int(spread_of(term).argmax())
    effects, basis = term.effect_table[:, output], term.basis
    if not np.ptp(effects):
        return "no effect"
    if isinstance(basis, Curves):
        own, parts = effects.reshape(basis.groups.size, -1), shares.reshape(basis.groups.size, -1)
        tellers = {
            name: _Teller(own[slot], parts[slot] / parts[slot].sum(), model.scale, target_unit, order)
            for slot, name in enumerate(slot_names(basis.groups))
            if parts[slot].any()
        }
        return what_changes(model, output) + _curves_words(tellers, basis.curve, feature_unit)
    teller = _Teller(effects, shares, model.scale, target_unit, order)
    words = teller.curve(basis, feature_unit) if isinstance(basis, Knots) else teller.levels(basis)
    return what_changes(model, output) + words


def _curves_words(tellers: "dict[str, _Teller]", curve: Knots, unit: str | None) -> str:
    """The groups on which the feature has the most effect come first."""
    ranked = sorted(tellers.items(), key=lambda named: -named[1].height(curve))
    leeway = _NEARLY_STRAIGHT * ranked[0][1].height(curve)
    slopes = [slope for _, teller in ranked if (slope := teller.slope(curve, leeway)) is not None]
    if len(slopes) < len(ranked):
        return _first_few([f"{teller.curve(curve, unit)} for {name}" for name, teller in ranked], "; ", _CURVES_NAMED)
    step, per = ranked[0][1].step(curve, slopes[0], unit)
    told = [f"{teller.size(slope * step)} for {name}" for (name, teller), slope in zip(ranked, slopes, strict=True)]
    return f"{per}: {_first_few(told, ', ', _LINES_NAMED)}"


def _first_few(told: list[str], between: str, most: int) -> str:
    return between.join(told[:most] + [f"and {len(told) - most} more"] * (len(told) > most))


class _Teller:
    def __init__(self, effects: Floats, shares: Floats, scale: Scale, unit: str | None, order: Sequence[Level]) -> None:
        self._names = {float(place): level_words(level) for place, level in enumerate(order, 1)}
        self._effects, self._shares, self._scale, self._unit = effects, shares, scale, unit

    def size(self, change: float) -> str:
        return size_words(float(change), self._scale, self._unit)

    def levels(self, basis: Levels) -> str:
        # Among many values, the commonest is no natural one to compare with, and may be an extreme.
        names, are_many = slot_names(basis), len(basis.levels) > _MANY_LEVELS
        changes = self._effects - (self._shares @ self._effects / self._shares.sum() if are_many else self._effects[0])
        order = np.argsort(-np.abs(changes) * np.sqrt(self._shares), kind="stable")
        others = [slot for slot in order if (slot or are_many) and self._shares[slot]] or [basis.other]
        told = [f"{self.size(changes[slot])} for {names[slot]}" for slot in others]
        return f"{_first_few(told, ', ', _LEVELS_NAMED)}, compared with {'the average' if are_many else names[0]}"

    def curve(self, basis: Knots, unit: str | None) -> str:
        words = self._line(basis, unit) if len(basis.knots) == 2 else self._pieces(basis, unit)
        if self._shares[-1] < _NOTABLE_MISSING:
            return words
        average = self._shares[:-1] @ self._effects[:-1] / max(self._shares[:-1].sum(), 1e-9)
        gap = self._effects[-1] - average
        return f"{words}; {self.size(gap)} when missing" if abs(gap) > _NOTABLE_GAP * self.height(basis) else words

    def height(self, basis: Knots) -> float:
        return float(np.ptp(self._effects[self._usual(basis)]))

    def slope(self, basis: Knots, leeway: float) -> float | None:
        """That of a line which stays within `leeway` of the curve over its usual values, if one does."""
        usual = self._usual(basis)
        knots, heights = np.array(basis.knots)[usual], self._effects[usual]
        slope = float((heights[-1] - heights[0]) / (knots[-1] - knots[0]))
        return slope if np.ptp(heights - slope * knots) <= 2 * leeway else None

    def step(self, basis: Knots, slope: float, unit: str | None) -> tuple[float, str]:
        """A round step along a line that makes a visible difference, and its words."""
        if self._names:
            return 1, f"for each step toward {self._names[len(self._names)]}"
        span = basis.knots[-1] - basis.knots[0]
        step = 10.0 ** math.floor(math.log10(span / 2)) if span < 2 else 1.0
        while abs(slope * step) < 0.02 and step * 20 <= span:
            step *= 10
        if step != 1:
            return step, f"per additional {value_words(step)}{f' {unit}' if unit else ''}"
        thing, per, rest = (unit or "unit").partition(" per ")
        one = f"{_HOW_OFTEN[rest]} {singular(thing)}" if rest in _HOW_OFTEN else f"{singular(thing)}{per}{rest}"
        return step, f"per additional {one}"

    def _usual(self, basis: Knots) -> Indices:
        """The places of the knots that are not far out in a tail."""
        present = self._shares[:-1] / max(self._shares[:-1].sum(), 1e-9)
        usual = np.flatnonzero((np.cumsum(present) > _TAIL) & (np.cumsum(present[::-1])[::-1] > _TAIL))
        return usual if len(usual) > 1 else np.arange(len(basis.knots))

    def _line(self, basis: Knots, unit: str | None) -> str:
        slope = (self._effects[1] - self._effects[0]) / (basis.knots[1] - basis.knots[0])
        step, per = self.step(basis, slope, unit)
        return f"{self.size(slope * step)} {per}"

    def _pieces(self, basis: Knots, unit: str | None) -> str:
        usual = self._usual(basis)
        heights = self._effects[usual]
        beyond_ends = np.maximum(heights - heights[[0, -1]].max(), heights[[0, -1]].min() - heights)
        turns = beyond_ends.max() > _NOTABLE_TURN * np.ptp(heights)
        stops = usual[[0, int(beyond_ends.argmax()), -1]] if turns else self._steep_stretch(usual)
        start, middle, *end = (
            self._names.get(knot) or _knot_words(knot, basis) for knot in np.take(basis.knots, stops)
        )
        first, *second = map(self.size, np.diff(self._effects[stops]))
        words = f"{first} going from {start} to {middle}{f' {unit}' if unit and not self._names else ''}"
        return f"{words}, then {second[0]} up to {end[0]}" if turns else words

    def _steep_stretch(self, usual: Indices) -> Indices:
        """The ends of a step, if the curve is mostly one, and else of the usual values."""
        whole, up_to = self._effects[usual[-1]] - self._effects[usual[0]], np.cumsum(self._shares) - self._shares / 2
        steep = [
            (up_to[high] - up_to[low], low, high)
            for low, high in combinations(usual, 2)
            if (self._effects[high] - self._effects[low]) * whole >= _MOST_OF_A_CHANGE * whole**2
        ]
        rows, *ends = min(steep)
        return np.array(ends) if rows < (up_to[usual[-1]] - up_to[usual[0]]) / 2 else usual[[0, -1]]


def _knot_words(knot: float, basis: Knots) -> str:
    """Beside knots in the thousands, 0.00004 is 0."""
    return value_words(0.0 if abs(knot) < min(1e-3, 1e-4 * np.abs(basis.knots).max()) else float(knot))
