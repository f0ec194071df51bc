"""The features that set a row furthest from the average row, each as a sentence with the row's own value."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import polars as pl

from plainfeat.models.additive import Term
from plainfeat.models.bases import Curves, Floats, Indices, as_numbers
from plainfeat.models.effects import size_words, what_changes
from plainfeat.models.explanations import Explanation, average_effects, unseen
from plainfeat.models.scales import Scale
from plainfeat.report.cards import FeatureCard
from plainfeat.report.inert import printable, without_formulas
from plainfeat.report.summary import Summary
from plainfeat.report.wording import SHOWN_DIGITS, shown_value

# Effects are cut short before they are worded, so that each wording is made once and reused. One that adds is shown
# to three digits. A factor is shown to about as many, which takes two more of its logarithm.
_ADDED_DIGITS, _LOGARITHM_DIGITS = 3, 5


def reasons(summary: Summary, values: Mapping[str, pl.Series], explanation: Explanation, top: int) -> pl.DataFrame:
    """Columns `reason_1` to `reason_{top}`, null where the model has fewer features."""
    outputs, cards = explanation.outputs, summary.features
    contributions = [explanation.contributions[card.name] for card in cards]
    departures = [own - average_effects(card.term)[outputs] for card, own in zip(cards, contributions, strict=True)]
    ranks = np.argsort(-np.abs(departures), axis=0, kind="stable")[:top] if cards else np.zeros((0, len(outputs)))
    columns = [
        pl.Series(f"reason_{rank + 1}", dtype=pl.String).extend_constant(None, len(outputs)) for rank in range(top)
    ]
    for column, chosen in zip(columns, ranks, strict=False):
        for position, card in enumerate(cards):
            if len(rows := np.flatnonzero(chosen == position)):
                told = _sentences(summary, card, values[card.name][rows], contributions[position][rows], outputs[rows])
                column.scatter(rows, told)
    return without_formulas(pl.DataFrame(columns))


def _sentences(summary: Summary, card: FeatureCard, values: pl.Series, effects: Floats, outputs: Indices) -> pl.Series:
    model, averages = summary.model, average_effects(card.term)
    digits = _ADDED_DIGITS if model.scale is Scale.ADDS else _LOGARITHM_DIGITS

    def size(effect: float) -> str:
        return printable(size_words(effect, model.scale, summary.unit))

    return (
        f"{printable(card.label)}: "
        + _value_words(card.term, values)
        + _worded(pl.Series(unseen(card.term, values)), lambda is_unseen: ", unseen or rare in fitting" * is_unseen)
        + _worded(pl.Series(outputs), lambda output: f" ({printable(what_changes(model, output))}")
        + _worded(pl.Series(effects).round_sig_figs(digits), size)
        + _worded(pl.Series(outputs), lambda output: f", against {size(averages[output])} on average)")
    )


def _value_words(term: Term, values: pl.Series) -> pl.Series:
    if isinstance(term.basis, Curves):
        number, group = values.struct.unnest()
        return _plain_words(number) + " for " + _plain_words(group)
    return _plain_words(values)


def _plain_words(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Duration:
        values = pl.Series(as_numbers(values), nan_to_null=True)
    if values.dtype.is_float():
        values = values.round_sig_figs(SHOWN_DIGITS).zip_with(values.abs() < 10**SHOWN_DIGITS, values.round())
    return _worded(values, lambda value: printable(shown_value(value)))


def _worded(values: pl.Series, words: Callable[[Any], str]) -> pl.Series:
    distinct = values.unique()
    return values.replace_strict(distinct, [words(value) for value in distinct], return_dtype=pl.String)
