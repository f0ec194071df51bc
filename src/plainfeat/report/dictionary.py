"""The feature dictionary: a table with everything needed to understand and recompute each feature."""

from collections.abc import Sequence

import polars as pl

from plainfeat.definitions.wording.words import capitalised
from plainfeat.errors import printable
from plainfeat.report.cards import FeatureCard, FeatureDescription
from plainfeat.report.inert import without_formulas
from plainfeat.report.listing import Listing, markdown_table

_MEANING = ("name", "sentence", "unit", "window", "missing")
_CODE = ("definition", "fingerprint")
_MOST_DISPLAYED = 50


class Dictionary(Listing):
    """A table that documents each feature. For a fitted model, it includes each feature's effect and usefulness."""

    def __init__(self, features: Sequence[FeatureDescription]) -> None:
        self._rows = [_row(feature) for feature in features]
        self._shown = [_row(feature) | {"definition": feature.short_definition} for feature in features]
        fitted = dict.fromkeys(key for row in self._rows for key in row if key not in _MEANING + _CODE)
        self._columns = [*_MEANING, *fitted, *_CODE]

    def to_frame(self) -> pl.DataFrame:
        return without_formulas(pl.DataFrame(self._rows, schema=dict.fromkeys(self._columns, pl.String)))

    def to_markdown(self) -> str:
        rows = ([row.get(column) for column in self._columns] for row in self._shown)
        return markdown_table([capitalised(column) for column in self._columns], rows) + "\n"

    def __repr__(self) -> str:
        entries = (
            [f"{row['name']}", *(f"  {key + ':':12} {row[key]}" for key in self._columns[1:] if row.get(key))]
            for row in self._shown
        )
        return "\n\n".join("\n".join(map(printable, lines)) for lines in entries) or "No features."

    def _repr_html_(self) -> str:
        from plainfeat.report.rendering import render

        more = max(len(self._rows) - _MOST_DISPLAYED, 0)
        shown = [column for column in self._columns if column not in _CODE]
        return render("notebook/dictionary.html", columns=shown, rows=self._rows[:_MOST_DISPLAYED], more=more)


def _row(feature: FeatureDescription) -> dict[str, str | None]:
    row = {column: getattr(feature, column) for column in _MEANING + _CODE}
    if isinstance(feature, FeatureCard):
        row["effect"] = feature.effect_alone
        row |= {heading.lower(): words for heading, words in feature.evidence.items()}
    return row
