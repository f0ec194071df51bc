"""A fitted effect in words and units: "+5.02 USD per additional visit"."""

import math

import numpy as np

from plainfeat.definitions.words import singular, value_words
from plainfeat.models.additive import AdditiveModel, Term
from plainfeat.models.bases import Curves, Floats, Knots, Level, Levels, effects_at
from plainfeat.models.metrics import number_words
from plainfeat.models.scales import Scale

_LEVELS_NAMED = 3
# Curves are told between the values that leave this share of the rows on either side.
_TAIL = 0.05
# A turn is worth telling when it is at least this share of the curve's whole height.
_NOTABLE_TURN = 0.2
# Missing values get a mention from this share of the rows on.
_NOTABLE_MISSING = 0.02


def change_words(change: float, scale: Scale, unit: str | None) -> str:
    """A difference in score as a person reads it: "+5.02 USD", "× 1.25" or "odds × 1.25"."""
    if scale is Scale.ADDS:
        return f"{'+' if change >= 0 else ''}{number_words(change)}{f' {unit}' if unit else ''}"
    factor = math.exp(min(change, 700))
    digits = 3 if abs(change) > 0.1 or change == 0 else min(2 - math.floor(math.log10(abs(change))), 6)
    return f"{'' if scale is Scale.MULTIPLIES else 'odds '}× {number_words(factor, digits)}"


def level_words(level: Level) -> str:
    return level if isinstance(level, str) and level.strip() else value_words(level)


def effect_words(model: AdditiveModel, term: Term, feature_unit: str | None, target_unit: str | None) -> str:
    """For several classes, the effect on the one that the feature moves most."""
    shares = np.array(term.shares)
    spread = shares @ (term.effect_table - shares @ term.effect_table) ** 2
    output = int(spread.argmax())
    effects, basis = term.effect_table[:, output], term.basis
    if isinstance(basis, Curves):
        by_group = zip(
            basis.groups.levels, *(v.reshape(basis.groups.size, -1) for v in (effects, shares)), strict=False
        )
        told = [
            f"for {level_words(level)}, {_Teller(own, part / (part.sum() or 1), model.scale, target_unit).curve(basis.curve, feature_unit)}"
            for level, own, part in by_group
        ]
        words = "; ".join(told[:_LEVELS_NAMED]) + (
            f"; and {len(told) - _LEVELS_NAMED} more" if len(told) > _LEVELS_NAMED else ""
        )
    else:
        teller = _Teller(effects, shares, model.scale, target_unit)
        words = teller.curve(basis, feature_unit) if isinstance(basis, Knots) else teller.levels(basis)
    return f"{level_words(model.task.classes[output])}: {words}" if model.scale is Scale.CLASSES else words


class _Teller:
    def __init__(self, effects: Floats, shares: Floats, scale: Scale, unit: str | None) -> None:
        self._effects, self._shares, self._scale, self._unit = effects, shares, scale, unit

    def _change(self, change: float) -> str:
        return change_words(float(change), self._scale, self._unit)

    def levels(self, basis: Levels) -> str:
        names = [*map(level_words, basis.levels), "any other value", "missing"]
        weight = np.abs(self._effects - self._effects[0]) * np.sqrt(self._shares)
        others = [slot for slot in np.argsort(-weight, kind="stable") if slot and self._shares[slot]]
        if not others:
            return "no effect"
        named = [f"{names[slot]} {self._change(self._effects[slot] - self._effects[0])}" for slot in others]
        more = f" and {len(named) - _LEVELS_NAMED} more" if len(named) > _LEVELS_NAMED else ""
        return f"{', '.join(named[:_LEVELS_NAMED])}{more}, compared with {names[0]}"

    def curve(self, basis: Knots, unit: str | None) -> str:
        words = self._line(basis, unit) if len(basis.knots) == 2 else self._pieces(basis)
        if self._shares[-1] < _NOTABLE_MISSING:
            return words
        average = self._shares[:-1] @ self._effects[:-1] / max(self._shares[:-1].sum(), 1e-9)
        return f"{words}; {self._change(self._effects[-1] - average)} when missing"

    def _line(self, basis: Knots, unit: str | None) -> str:
        span = basis.knots[1] - basis.knots[0]
        slope = (self._effects[1] - self._effects[0]) / span
        if slope == 0:
            return "no effect"
        step = 10.0 ** math.floor(math.log10(span / 2)) if span < 2 else 1.0
        while self._scale is not Scale.ADDS and abs(slope * step) < 0.02 and step * 20 <= span:
            step *= 10
        if step == 1:
            thing, per, rest = (unit or "unit").partition(" per ")
            return f"{self._change(slope)} per additional {singular(thing)}{per}{rest}"
        return f"{self._change(slope * step)} per additional {value_words(step)}{f' {unit}' if unit else ''}"

    def _pieces(self, basis: Knots) -> str:
        knots, present = np.array(basis.knots), self._shares[:-1] / max(self._shares[:-1].sum(), 1e-9)
        usual = knots[(np.cumsum(present) > _TAIL) & (np.cumsum(present[::-1])[::-1] > _TAIL)]
        usual = usual if len(usual) > 1 else knots
        heights = effects_at(self._effects[:, None], basis.place_numbers(usual))[:, 0]
        ends = sorted(heights[[0, -1]])
        turn = int(np.maximum(heights - ends[1], ends[0] - heights).argmax())
        turns = max(heights[turn] - ends[1], ends[0] - heights[turn]) > _NOTABLE_TURN * np.ptp(heights)
        stops = [turn, -1] if turns else [-1]
        told = [f"{self._change(heights[stop] - heights[0])} at {value_words(float(usual[stop]))}" for stop in stops]
        return f"{', '.join(told)}, compared with {value_words(float(usual[0]))}"
