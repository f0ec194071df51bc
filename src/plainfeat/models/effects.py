"""A fitted effect in words and units: "+5.02 USD per additional visit"."""

import math
from collections.abc import Sequence

import numpy as np

from plainfeat.definitions.words import singular, value_words
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Curves, Floats, Knots, Level, Levels, effects_at
from plainfeat.models.explanations import average_effects
from plainfeat.models.metrics import number_words
from plainfeat.models.scales import Scale

_HOW_OFTEN = {"day": "daily", "7 days": "weekly", "week": "weekly", "month": "monthly", "year": "yearly"}
_LEVELS_NAMED = 3
_CURVES_NAMED = 2
# Curves are told between the values that leave this share of the rows on either side.
_TAIL = 0.05
# A turn is worth telling when it is at least this share of the curve's whole height.
_NOTABLE_TURN = 0.2
# Missing values get a mention from this share of the rows on.
_NOTABLE_MISSING = 0.02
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
        told = [f"{teller.curve(basis.curve, feature_unit)} for {name}" for name, teller in tellers.items()]
        return what_changes(model, output) + _first_few(told, "; ", _CURVES_NAMED)
    teller = _Teller(effects, shares, model.scale, target_unit, order)
    words = teller.curve(basis, feature_unit) if isinstance(basis, Knots) else teller.levels(basis)
    return what_changes(model, output) + words


def _first_few(told: list[str], between: str, most: int) -> str:
    return between.join(told[:most] + [f"and {len(told) - most} more"] * (len(told) > most))


class _Teller:
    def __init__(self, effects: Floats, shares: Floats, scale: Scale, unit: str | None, order: Sequence[Level]) -> None:
        self._names = {float(place): level_words(level) for place, level in enumerate(order, 1)}
        self._effects, self._shares, self._scale, self._unit = effects, shares, scale, unit

    def _size(self, change: float) -> str:
        return size_words(float(change), self._scale, self._unit)

    def levels(self, basis: Levels) -> str:
        names, changes = slot_names(basis), self._effects - self._effects[0]
        order = np.argsort(-np.abs(changes) * np.sqrt(self._shares), kind="stable")
        others = [slot for slot in order if slot and self._shares[slot]] or [basis.other]
        told = [f"{self._size(changes[slot])} for {names[slot]}" for slot in others]
        return f"{_first_few(told, ', ', _LEVELS_NAMED)}, compared with {names[0]}"

    def curve(self, basis: Knots, unit: str | None) -> str:
        words = self._line(basis, unit) if len(basis.knots) == 2 else self._pieces(basis, unit)
        if self._shares[-1] < _NOTABLE_MISSING:
            return words
        average = self._shares[:-1] @ self._effects[:-1] / max(self._shares[:-1].sum(), 1e-9)
        return f"{words}; {self._size(self._effects[-1] - average)} when missing"

    def _line(self, basis: Knots, unit: str | None) -> str:
        span = basis.knots[1] - basis.knots[0]
        slope = (self._effects[1] - self._effects[0]) / span
        step = 10.0 ** math.floor(math.log10(span / 2)) if span < 2 else 1.0
        while abs(slope * step) < 0.02 and step * 20 <= span:
            step *= 10
        if self._names:
            return f"{self._size(slope)} for each step toward {self._names[len(self._names)]}"
        if step == 1:
            thing, per, rest = (unit or "unit").partition(" per ")
            if rest in _HOW_OFTEN:
                return f"{self._size(slope)} per additional {_HOW_OFTEN[rest]} {singular(thing)}"
            return f"{self._size(slope)} per additional {singular(thing)}{per}{rest}"
        return f"{self._size(slope * step)} per additional {value_words(step)}{f' {unit}' if unit else ''}"

    def _pieces(self, basis: Knots, unit: str | None) -> str:
        knots, present = np.array(basis.knots), self._shares[:-1] / max(self._shares[:-1].sum(), 1e-9)
        usual = knots[(np.cumsum(present) > _TAIL) & (np.cumsum(present[::-1])[::-1] > _TAIL)]
        usual = usual if len(usual) > 1 else knots
        heights = effects_at(self._effects[:, None], basis.place_numbers(usual))[:, 0]
        beyond_ends = np.maximum(heights - heights[[0, -1]].max(), heights[[0, -1]].min() - heights)
        turn = int(beyond_ends.argmax()) if beyond_ends.max() > _NOTABLE_TURN * np.ptp(heights) else -1
        start, middle, end = (self._names.get(usual[stop]) or value_words(float(usual[stop])) for stop in (0, turn, -1))
        unit = None if self._names else unit
        words = f"{self._size(heights[turn] - heights[0])} going from {start} to {middle}{f' {unit}' if unit else ''}"
        return words if turn == -1 else f"{words}, then {self._size(heights[-1] - heights[turn])} up to {end}"
