"""Recognises a long table, in which a label says what the value beside it measures."""

import polars as pl

from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.lexicon import VALUE_WORDS, kind_by_name
from plainfeat.inference.columns.profiles import Profile
from plainfeat.models.bases import FEWEST_ROWS, Level

_MOST_VALUE_COLUMNS, _MOST_LABELS, _MOST_MEASURES = 3, 300, 60
# The share of the variance of a column's ranks that the labels explain. Different measures hardly overlap, where
# amounts of different sorts do. A name that says nothing, or says what is measured, moves the bar.
_APART, _APART_IF_BLANK, _APART_IF_NAMED = 0.7, 0.1, 0.97
# A value that hardly varies within its label, as a price does, is a fact about the label.
_FEWEST_VALUES = 5


def long_measures(profiles: list[Profile]) -> dict[Profile, tuple[Profile, tuple[Level, ...]]]:
    """For each column of values, its column of labels and their commonest values. The profiles share one sample."""
    values = [p for p in profiles if p.is_quantity and not p.declared and p.distinct > _FEWEST_VALUES]
    labels = [p for p in profiles if p.kind in (Kind.CATEGORY, Kind.ENTITY_ID) or p.values.dtype.is_integer()]
    found = {}
    # Beside other quantities, a column that depends on a label is one field of a record, as a journey's length is.
    offered = values if len(values) == 1 else [value for value in values if value.words <= VALUE_WORDS]
    for value in offered if len(values) <= _MOST_VALUE_COLUMNS else ():
        bar = _APART_IF_BLANK if value.words <= VALUE_WORDS else _APART_IF_NAMED if kind_by_name(value.name) else _APART
        shares = {
            label: _explained(value, label) for label in labels if label is not value and label.distinct <= _MOST_LABELS
        }
        if shares and shares[best := max(shares, key=lambda label: (round(shares[label], 2), label.distinct))] > bar:
            counts = (
                best.values.drop_nulls()
                .alias("label")
                .value_counts(name="rows")
                .filter(pl.col("rows") >= 2 * FEWEST_ROWS)
            )
            found[value] = best, tuple(counts.sort("rows", "label", descending=[True, False])["label"][:_MOST_MEASURES])
    return found


def _explained(value: Profile, label: Profile) -> float:
    """Less what a line through numbered labels would, since two quantities that go together are no such thing."""
    frame = (
        pl.DataFrame({"label": label.values, "value": value.values})
        .drop_nulls()
        .with_columns(rank=pl.col("value").rank())
    )
    groups = (
        frame.group_by("label")
        .agg(pl.len(), pl.mean("rank"), pl.n_unique("value"))
        .filter(pl.col("len") >= FEWEST_ROWS)
    )
    if groups.height < 2 or (groups["value"] > _FEWEST_VALUES).sum() < groups.height / 2:
        return 0.0
    share = frame.select(pl.mean("rank").over("label").var() / pl.var("rank")).item() - groups.height / frame.height
    line = frame.select(pl.corr("label", "rank", method="spearman")).item() ** 2 if label.is_quantity else 0
    return float(share if line < 0.7 * share else 0)
