"""Operations that make or read labels: pairs of categories, look-up tables, and words in text."""

import json
from functools import lru_cache

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Lit
from plainfeat.engine.columns.numpy_columns import Values, single
from plainfeat.engine.columns.values import (
    Holds,
    blanked,
    common_height,
    finite,
    holds,
    nulls,
    presence,
    series_of,
    stretched,
)
from plainfeat.engine.formulas.operands import Operand, constant
from plainfeat.errors import PlainfeatError

# Every whole-number float below this fits in an Int64.
LARGEST_WHOLE = 2.0**63


def floor(operand: Operand) -> Values:
    if operand.checked(Holds.NUMBERS).dtype.is_integer():
        return operand.given
    return series_of(np.floor(operand.numbers())).cast(pl.Int64, strict=False)


def as_text(values: pl.Series) -> pl.Series:
    """Return labels as text. 7.0 becomes "7", because a column of integer ids turns into floats if one is missing."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    numbers = values.to_numpy()
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < LARGEST_WHOLE)
    return values.cast(pl.Int64, strict=False).cast(pl.String).zip_with(pl.Series(is_whole), values.cast(pl.String))


def together(first: Operand, second: Operand) -> pl.Series:
    return _label(first) + " & " + _label(second)


def for_each(number: Operand, group: Operand) -> pl.Series:
    height = common_height(number.given, group.given)
    _label(group)  # Refuses a column that can't hold labels.
    parts = {"value": stretched(series_of(number.numbers()), height), "group": stretched(group.values, height)}
    return pl.DataFrame(parts).to_struct()


def look_up(key: Operand, table: Operand, otherwise: Operand) -> Values:
    height = common_height(key.given, otherwise.given)
    labels = stretched(_label(key), height)
    if height == 1 and labels[0] is not None:
        entry = _parsed(str(table.setting)).get(labels[0])
        return finite(otherwise.numbers() if entry is None else np.array([entry], np.float64))
    keys, values = _entries(str(table.setting))
    found = labels.replace_strict(keys, values, default=None, return_dtype=pl.Float64)
    defaults = stretched(series_of(otherwise.numbers()), height)
    return blanked(found.zip_with(found.is_not_null(), defaults), presence(labels))


def position_in(key: Operand, *levels: Operand) -> Values:
    labels, listed = _label(key), _labels_of(*(level.node for level in levels))
    if len(labels) == 1:
        return single(listed.index(labels[0]) + 1) if labels[0] in listed else nulls(1, pl.Int64)
    return positions(labels, pl.Series(listed, dtype=pl.String))


def positions(values: pl.Series, levels: pl.Series) -> pl.Series:
    """Return each value's position in `levels`, counting from 1, or null if absent. They are compared as text."""
    numbers = range(1, len(levels) + 1)
    return as_text(values).replace_strict(as_text(levels), numbers, default=None, return_dtype=pl.Int64)


def mentions(text: Operand, word: Operand) -> pl.Series:
    edge = r"[^\p{L}\p{N}]"
    pattern = f"(?:^|{edge}){pl.escape_regex(str(word.setting).lower())}(?:$|{edge})"
    return text.holding(Holds.TEXT).str.to_lowercase().str.contains(pattern)


def _label(operand: Operand) -> pl.Series:
    if holds(operand.values) in (Holds.TIMES, Holds.OTHER) and operand.values.count():
        raise PlainfeatError(f"{operand.user} needs labels, but {operand.words} holds {holds(operand.values)}.")
    if isinstance(operand.values.dtype, pl.Duration):
        return as_text(series_of(operand.numbers()))
    return as_text(operand.values)


@lru_cache(maxsize=256)
def _labels_of(*levels: Lit) -> list[str]:
    return [as_text(constant(level.value))[0] for level in levels]


@lru_cache(maxsize=256)
def _parsed(table: str) -> dict[str, float | None]:
    return dict(json.loads(table))


@lru_cache(maxsize=256)
def _entries(table: str) -> tuple[pl.Series, pl.Series]:
    entries = _parsed(table)
    return pl.Series(list(entries), dtype=pl.String), pl.Series(list(entries.values()), dtype=pl.Float64)
