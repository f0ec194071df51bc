"""Converts features to the columns that boosted trees take: floats for numbers, and categoricals for categories."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from plainfeat.engine.formulas.categories import as_text
from plainfeat.models.bases import Level, Levels, as_numbers


def tree_column(values: pl.Series, levels: Sequence[Level] | None) -> pl.Series:
    """Return floats, or an Enum if there are `levels`. Unlike a Categorical, it has fixed codes in every batch.

    >>> tree_column(pl.Series(["tea", "mate", None, "other"]), ["tea", "other"]).to_list()
    ['tea', '(other)', None, 'other']
    """
    if levels is None:
        return pl.Series(np.array(as_numbers(values)), nan_to_null=True)
    labels = categories_of(levels)
    return pl.Series([*labels, None], dtype=pl.Enum(labels))[Levels(tuple(levels)).place(values).slots]


def categories_of(levels: Sequence[Level]) -> list[str]:
    """Return the levels as text, in the order of their codes, and then a new label for any other value.

    >>> categories_of([17, 3])
    ['17', '3', '-1']
    """
    other: Level = "other"
    while other in levels:
        other = f"({other})"
    if numbers := [level for level in levels if not isinstance(level, str)]:
        other = min(min(numbers), 0) - 1
    return as_text(pl.Series([*levels, other], strict=False)).to_list()
