"""Row formulas that make labels, or read them: pairs, look-up tables and words."""

import json
from functools import lru_cache

import numpy as np
import polars as pl

from plainfeat.engine.operands import Operand
from plainfeat.engine.values import Holds, blanked, holds, presence, series_of, stretched
from plainfeat.errors import PlainfeatError

# Every whole float below this is an Int64 too.
_LARGEST_WHOLE = 2.0**63


def floor(operand: Operand) -> pl.Series:
    if operand.holding(Holds.NUMBERS).dtype.is_integer():
        return operand.values
    return series_of(operand.numbers()).floor().cast(pl.Int64, strict=False)


def as_text(values: pl.Series) -> pl.Series:
    """A label's one spelling: 7.0 is "7", since a column of ids turns to floats as soon as one is missing."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    is_whole = (values == values.floor()) & (values.abs() < _LARGEST_WHOLE)
    return (
        values.cast(pl.Int64, strict=False).cast(pl.String).zip_with(is_whole.fill_null(False), values.cast(pl.String))
    )


def together(first: Operand, second: Operand) -> pl.Series:
    return _label(first) + " & " + _label(second)


def for_each(number: Operand, group: Operand) -> pl.Series:
    height = next((len(part.values) for part in (number, group) if len(part.values) != 1), 1)
    _label(group)
    parts = {"value": stretched(series_of(number.numbers()), height), "group": stretched(group.values, height)}
    return pl.DataFrame(parts).to_struct()


def look_up(key: Operand, table: Operand, otherwise: Operand) -> pl.Series:
    height = next((len(part.values) for part in (key, otherwise) if len(part.values) != 1), 1)
    labels = stretched(_label(key), height)
    if height == 1 and labels[0] is not None:
        entry = _parsed(str(table.setting)).get(labels[0])
        return series_of(otherwise.numbers() if entry is None else np.array([entry], np.float64))
    keys, values = _entries(str(table.setting))
    found = labels.replace_strict(keys, values, default=None, return_dtype=pl.Float64)
    return blanked(
        found.zip_with(found.is_not_null(), stretched(series_of(otherwise.numbers()), height)), presence(labels)
    )


def position_in(key: Operand, *levels: Operand) -> pl.Series:
    return positions(_label(key), pl.concat([_label(level) for level in levels]))


def positions(values: pl.Series, levels: pl.Series) -> pl.Series:
    """Each value's place among the levels, counting from 1. Both are compared as text."""
    return as_text(values).replace_strict(
        as_text(levels), range(1, len(levels) + 1), default=None, return_dtype=pl.Int64
    )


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
def _parsed(table: str) -> dict[str, float | None]:
    return dict(json.loads(table))


@lru_cache(maxsize=256)
def _entries(table: str) -> tuple[pl.Series, pl.Series]:
    entries = _parsed(table)
    return pl.Series(list(entries), dtype=pl.String), pl.Series(list(entries.values()), dtype=pl.Float64)
