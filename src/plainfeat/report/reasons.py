"""Explains a prediction in sentences, one for each feature whose effect differs most from its average."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.wording.words import value_words
from plainfeat.errors import printable
from plainfeat.models.bases import Curves, Floats, Indices, durations_in_days
from plainfeat.models.explanations import Explanation, unseen
from plainfeat.models.metrics import number_words
from plainfeat.models.scales import Scale
from plainfeat.models.value_names import MISSING
from plainfeat.report.cards import FeatureCard
from plainfeat.report.inert import without_formulas
from plainfeat.report.question_words import odds_subject
from plainfeat.report.summary import Summary
from plainfeat.report.wording import SHOWN_DIGITS, shown_value

# An effect smaller than this is not listed as a reason for a prediction. If effects multiply, the limit is a 1% change
# in the prediction. If effects add, the limit is 1% of the standard deviation of the predictions.
_NEGLIGIBLE = 0.01
# A multiplicative effect above this factor can't be estimated precisely, so it is described as "over 100-fold".
_LARGEST_FACTOR = 100


def reasons(summary: Summary, values: Mapping[str, pl.Series], explanation: Explanation, top: int) -> pl.DataFrame:
    """Return the reasons for each row's prediction, as text columns `reason_1` to `reason_{top}`.

    If a row has fewer than `top` reasons, its remaining columns are null.
    """
    outputs, cards = explanation.outputs, summary.features
    departures = [explanation.contributions[card.name] - card.term.average_effects[outputs] for card in cards]
    ranks = np.argsort(-np.abs(departures), axis=0, kind="stable")[:top] if cards else np.zeros((0, len(outputs)))
    spread = math.sqrt(sum(card.term.variances[0] for card in cards)) if summary.model.scale is Scale.ADDS else 1
    columns = [
        pl.Series(f"reason_{rank + 1}", dtype=pl.String).extend_constant(None, len(outputs)) for rank in range(top)
    ]
    for column, chosen in zip(columns, ranks, strict=False):
        for position, (card, own) in enumerate(zip(cards, departures, strict=True)):
            if len(rows := np.flatnonzero((chosen == position) & (np.abs(own) > _NEGLIGIBLE * spread))):
                column.scatter(rows, _sentences(summary, card, values[card.name][rows], own[rows], outputs[rows]))
    return without_formulas(pl.DataFrame(columns))


def _sentences(summary: Summary, card: FeatureCard, values: pl.Series, changes: Floats, outputs: Indices) -> pl.Series:
    return (
        f"{printable(card.label)}: "
        + _value_words(card, values)
        + _worded(
            pl.Series(unseen(card.term, values)), lambda is_unseen: ", unseen or rare in fitting" if is_unseen else ""
        )
        + _worded(pl.Series(changes > 0), lambda is_higher: " (raises " if is_higher else " (lowers ")
        + _worded(pl.Series(outputs), lambda output: _subject(summary, output))
        + _worded(
            pl.Series(changes).round_sig_figs(SHOWN_DIGITS - 1), lambda change: f" {_size_words(summary, change)})"
        )
    )


def _subject(summary: Summary, output: int) -> str:
    task = summary.model.task
    if task.name == "multiclass":
        return f"the weight of {value_words(task.classes[output])}"
    return f"the {odds_subject(summary.question, task) or 'prediction'}"


def _size_words(summary: Summary, change: float) -> str:
    if summary.model.scale is Scale.ADDS:
        return f"by {number_words(abs(change))} {summary.unit or ''}".strip()
    if abs(change) > math.log(_LARGEST_FACTOR):
        return f"over {_LARGEST_FACTOR}-fold" if change > 0 else f"by over {1 - 1 / _LARGEST_FACTOR:.0%}"
    factor = math.exp(change)
    return f"{number_words(factor, 2)}-fold" if factor >= 2 else f"by {abs(factor - 1):.0%}"


def _value_words(card: FeatureCard, values: pl.Series) -> pl.Series:
    if isinstance(card.term.basis, Curves):
        number, group = values.struct.unnest()
        return _own_words(card, number) + " for " + _worded(group, partial(_shown, card))
    return _own_words(card, values)


def _own_words(card: FeatureCard, values: pl.Series) -> pl.Series:
    names = dict[Any, str]({place: value_words(level) for place, level in enumerate(card.names.steps, 1)})
    names[None] = MISSING if card.names.missing == MISSING else "does not apply"
    values = durations_in_days(values)
    if values.dtype.is_float():
        values = values.round_sig_figs(SHOWN_DIGITS).zip_with(values.abs() < 10**SHOWN_DIGITS, values.round())
    return _worded(values, lambda value: names.get(value) or _shown(card, value))


def _shown(card: FeatureCard, value: Any) -> str:
    return card.names.quoted(value) if isinstance(value, str) else shown_value(value)


def _worded(values: pl.Series, words: Callable[[Any], str]) -> pl.Series:
    """Map values to text. `words` is called once for each distinct value, so numbers should already be rounded."""
    distinct = values.unique()
    return values.replace_strict(distinct, [printable(words(value)) for value in distinct], return_dtype=pl.String)
