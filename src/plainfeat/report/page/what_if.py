"""The data for the "what if" panel, which predicts in the browser: its inputs, and each feature's formula."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Call, Col, Lit, LookupValue, Node, undescribed
from plainfeat.definitions.ordering import in_order
from plainfeat.definitions.scopes import declaration_behind
from plainfeat.definitions.wording.words import band_names, capitalised
from plainfeat.engine.formulas.categories import as_text
from plainfeat.engine.prepare.sources import Readings, frozen_levels
from plainfeat.models.additive import Term
from plainfeat.models.bases import Curves, Knots, Level, Levels
from plainfeat.models.fit.finishing import to_significant_digits
from plainfeat.models.sources import MOST_LISTED, InputValues, source_key
from plainfeat.models.value_names import label_order, level_words, number_and_group, own_codes
from plainfeat.report.cards import FeatureCard, labelled
from plainfeat.report.question_words import odds_subject
from plainfeat.report.summary import Summary

_MATCHINGS = ("eq", "ne", "is_in", "position_in")


@dataclass(frozen=True)
class InputValue:
    """A formula's reference to one input of the "what if" panel, by index.

    `codes` lists the input's special values, such as -1 for unknown, which count as missing.
    """

    input: int
    codes: list[str]


@dataclass(frozen=True)
class Constant:
    value: object


@dataclass(frozen=True)
class Apply:
    operation: str
    operands: "list[Formula]"


Formula = InputValue | Constant | Apply


@dataclass(frozen=True)
class Input:
    """One form field of the "what if" panel.

    `options` has (value, display text) pairs. If `is_open` is true, the user may also type an unlisted value.
    """

    key: str
    label: str
    kind: str
    stops: tuple[float, ...]
    start: float | str | None
    options: list[tuple[str, str]]
    is_open: bool
    codes: list[str]


@dataclass(frozen=True)
class Part:
    """The data that the browser needs to compute one feature's effect.

    - `labels`, `curve`: a categorical feature has `labels`, and a numeric feature has a `curve`. A feature with a
      separate curve for each group has both.
    - `effects`: the effect at each category or knot, relative to the feature's average effect.
    - `is_rare`: for each category or knot, whether it had fewer than ten training rows.
    """

    label: str
    formula: Formula
    labels: list[str] | None
    curve: Knots | None
    effects: list[list[float]]
    is_rare: list[bool]
    steps: list[str]
    missing: str


@dataclass(frozen=True)
class WhatIf:
    """All the data for the "what if" panel.

    `start` is the linear predictor when every feature has its average effect. `subject` is the heading of the panel's
    column of effects, such as "Odds of churn".
    """

    start: list[float]
    bounds: tuple[float | None, float | None]
    classes: list[str]
    subject: str
    inputs: list[Input]
    parts: list[Part]


def what_if(summary: Summary) -> WhatIf:
    model, sources = summary.model, summary.findings.descriptives.sources
    sources = sources or {key: own for card in summary.features for key, own in _own_sources(card).items()}
    compiler = FormulaCompiler(sources, summary.column_readings)
    parts = [_part(card, compiler.formula(card.node)) for card in summary.features]
    return WhatIf(
        model.average_scores.tolist(),
        model.bounds,
        [level_words(label) for label in model.task.classes] if model.task.name == "multiclass" else [],
        capitalised(odds_subject(summary.question, model.task)) or "Prediction",
        compiler.inputs(),
        parts,
    )


@dataclass
class FormulaCompiler:
    """Converts feature definitions into formulas for the browser, and collects their inputs as form fields."""

    sources: dict[str, InputValues]
    readings: Readings = field(default_factory=dict)
    read: dict[str, Node] = field(default_factory=dict)
    named: dict[int, list[str]] = field(default_factory=dict)
    codes: dict[str, list[str]] = field(default_factory=dict)

    def formula(self, node: Node) -> Formula:
        if isinstance(node, Lit):
            return Constant(node.value)
        inner = undescribed(node)
        if (key := source_key(inner)) in self.sources:
            self.read.setdefault(key, inner if isinstance(inner, Col | LookupValue) else node)
            self.codes.setdefault(key, []).extend(_codes_of(inner))
            return InputValue(list(self.read).index(key), _codes_of(inner))
        assert isinstance(inner, Call), "every other node is a source"
        by_place = in_order(inner, None, {}, partial(frozen_levels, self.readings))
        return self.formula(by_place) if by_place else self._applied(inner)

    def _applied(self, call: Call) -> Formula:
        operands = [self.formula(argument) for argument in call.arguments]
        settings = [part.value for part in call.arguments if isinstance(part, Lit)]
        if call.operation == "bands":
            return Apply("bands", [operands[0], Constant(settings), Constant(band_names(settings))])
        if call.operation == "look_up":
            operands[1] = Constant(json.loads(str(cast("Lit", call.arguments[1]).value)))
        if call.operation in _MATCHINGS and isinstance(operands[0], InputValue):
            self.named.setdefault(operands[0].input, []).extend(text for text in settings if isinstance(text, str))
        return Apply(call.operation, operands)

    def inputs(self) -> list[Input]:
        return [
            _input(key, node, self.sources[key], self.named.get(place, []), self.codes[key])
            for place, (key, node) in enumerate(self.read.items())
        ]


def _input(key: str, node: Node, source: InputValues, named: list[str], codes: list[str]) -> Input:
    feature, options = Feature(node), list[tuple[str, str]]()
    if source.kind == "flag":
        options = [("true", "yes"), ("false", "no")]
    elif source.kind == "label":
        labels = list(dict.fromkeys([*source.levels, *named, *_texts(list(declaration_behind(node).levels))]))
        order = [str(label) for label in label_order(node, labels)]
        labels.sort(key=lambda label: (order.index(label) if label in order else len(order), label.casefold()))
        options = [(label, level_words(label)) for label in labels]
    start = source.stops[len(source.stops) // 2] if source.stops else next(iter(source.levels), None)
    label = labelled(feature.describe(), feature.unit)
    is_open = len(source.levels) > MOST_LISTED
    return Input(key, label, source.kind, source.stops, start, options, is_open, codes)


def _codes_of(node: Node) -> list[str]:
    return [text for code in own_codes(node) for text in _texts([code])]


def _part(card: FeatureCard, formula: Formula) -> Part:
    term, (levels, curve) = card.term, _layout(card.term)
    return Part(
        card.label,
        formula,
        _texts(list(levels.levels)) if levels else None,
        curve,
        [list(to_significant_digits(row)) for row in term.effect_table - term.average_effects],
        [not share for share in term.shares],
        [level_words(step) for step in card.names.steps],
        card.names.missing,
    )


def _layout(term: Term) -> tuple[Levels | None, Knots | None]:
    basis = term.basis
    if isinstance(basis, Curves):
        return basis.groups, basis.curve
    return (basis, None) if isinstance(basis, Levels) else (None, basis)


def _own_sources(card: FeatureCard) -> dict[str, InputValues]:
    """Return "what if" inputs that let the reader set the feature's value directly.

    This is for model files in format version 1, which have no statistics about the columns that a feature uses.
    """
    (number, group), (levels, curve) = number_and_group(card.node) or (card.node, card.node), _layout(card.term)
    sources = {}
    if levels:
        is_flag = any(isinstance(level, bool) for level in levels.levels)
        labels = tuple(_texts(list(levels.levels)))
        sources[source_key(undescribed(group))] = InputValues("flag" if is_flag else "label", levels=labels)
    if curve:
        shares = np.reshape(card.term.shares, (-1, curve.size)).sum(axis=0)[:-1]
        usual = curve.knots[np.searchsorted(np.cumsum(shares), shares.sum() / 2)]
        sources[source_key(undescribed(number))] = InputValues("number", (curve.knots[0], usual, curve.knots[-1]))
    return sources


def _texts(levels: list[Level]) -> list[str]:
    return as_text(pl.Series(levels, strict=False)).to_list()
