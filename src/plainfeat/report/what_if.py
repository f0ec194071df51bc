"""What the page needs to predict by itself: each term's table, and a typical value to start from."""

from dataclasses import dataclass

import numpy as np

from plainfeat.models.additive import SlotTable
from plainfeat.models.bases import Curves, Floats, Knots, Levels
from plainfeat.models.effects import level_words, slot_names
from plainfeat.models.scales import Scale
from plainfeat.report.cards import FeatureCard
from plainfeat.report.summary import Summary
from plainfeat.report.wording import shown_number


@dataclass(frozen=True)
class Choice:
    """A list to pick a slot from."""

    names: list[str]
    start: int


@dataclass(frozen=True)
class Number:
    curve: Knots
    start: float


@dataclass(frozen=True)
class Input:
    """A category has a `choice`, a quantity has a `number`, and a curve for each group has both."""

    choice: Choice | None
    number: Number | None
    effects: SlotTable


@dataclass(frozen=True)
class WhatIf:
    baseline: tuple[float, ...]
    classes: list[str]
    inputs: list[Input]


def what_if(summary: Summary) -> WhatIf:
    model = summary.model
    classes = [level_words(label) for label in model.task.classes] if model.scale is Scale.CLASSES else []
    return WhatIf(model.baseline, classes, [_input(card) for card in summary.features])


def _input(card: FeatureCard) -> Input:
    basis, effects, shares = card.term.basis, card.term.effects, np.array(card.term.shares)
    if isinstance(basis, Curves):
        by_group = shares.reshape(basis.groups.size, -1)
        return Input(_choice(basis.groups, by_group.sum(axis=1)), _number(basis.curve, by_group.sum(axis=0)), effects)
    if isinstance(basis, Levels):
        return Input(_choice(basis, shares), None, effects)
    return Input(None, _number(basis, shares), effects)


def _choice(basis: Levels, shares: Floats) -> Choice:
    return Choice(slot_names(basis), int(shares.argmax()))


def _number(basis: Knots, shares: Floats) -> Number:
    """Starts at the middle knot by rows, or on a straight line at the average, which its two shares give."""
    knots, present = np.array(basis.knots), shares[:-1] + 1e-12
    if len(knots) > 2:
        return Number(basis, float(knots[np.searchsorted(np.cumsum(present), present.sum() / 2)]))
    average, is_whole = float(np.average(knots, weights=present)), (knots == knots.round()).all() and np.ptp(knots) > 1
    return Number(basis, float(round(average)) if is_whole else shown_number(average))
