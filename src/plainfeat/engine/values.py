"""Columns as the engine passes them about: Polars series with nulls, and NumPy numbers with NaN.

Many of Polars' methods plan a query, which takes as long as all else for one row. So one value gets short cuts here.
"""

from enum import StrEnum
from functools import cache

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.kernels.arrays import Flags, Integers, Numbers, Places

_SMALL_COUNTS = 4_096
_PER_DAY = {"ms": DAY_SECONDS * 10**3, "us": DAY_SECONDS * 10**6, "ns": DAY_SECONDS * 10**9}


class Holds(StrEnum):
    """What a column holds, in the words that errors use."""

    NUMBERS = "numbers"
    CONDITIONS = "yes/no values"
    TEXT = "text"
    TIMES = "times"
    OTHER = "values of another type"


def holds(values: pl.Series) -> Holds:
    dtype = values.dtype
    if dtype.is_numeric() or isinstance(dtype, pl.Duration):
        return Holds.NUMBERS
    if isinstance(dtype, pl.Datetime | pl.Date):
        return Holds.TIMES
    if isinstance(dtype, pl.Boolean):
        return Holds.CONDITIONS
    return Holds.TEXT if isinstance(dtype, pl.String) else Holds.OTHER


def is_empty(values: pl.Series) -> bool:
    """A column with no value in it, which takes whatever type is expected."""
    return values.null_count() == len(values)


def nulls(count: int, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return _null(dtype).new_from_index(0, count)


@cache
def _null(dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(1)


def presence(values: pl.Series) -> Flags:
    if 0 < values.null_count() < len(values):
        return values.is_not_null().to_numpy()
    return np.full(len(values), not values.has_nulls())


def truth(conditions: pl.Series) -> Flags:
    """Where a condition is known to hold."""
    if is_empty(conditions):
        return np.zeros(len(conditions), np.bool_)
    return (conditions.fill_null(False) if conditions.has_nulls() else conditions).to_numpy()


def blanked(values: pl.Series, keep: Flags) -> pl.Series:
    """Null wherever `keep` doesn't hold."""
    if (kept := np.count_nonzero(keep)) == len(keep):
        return values
    if kept == 0:
        return nulls(len(keep), values.dtype).alias(values.name)
    return values.zip_with(pl.Series(keep), nulls(1, values.dtype))


def gathered(values: pl.Series, places: Places) -> pl.Series:
    """The values at these places, and null for -1."""
    if len(values) == 0:
        return nulls(len(places), values.dtype)
    if len(places) == 1:
        return values.slice(int(places[0]), 1) if places[0] >= 0 else nulls(1, values.dtype).alias(values.name)
    return values.gather(blanked(pl.Series(np.maximum(places, 0).view(np.uint32)), places >= 0))


def stretched(values: pl.Series, height: int) -> pl.Series:
    """A constant is one value until it has to fill a column."""
    return values if len(values) == height else values.new_from_index(0, height)


def numbers_of(values: pl.Series) -> Numbers:
    """Yes is 1, and a duration is in days."""
    if isinstance(dtype := values.dtype, pl.Duration):
        return numbers_of(values.to_physical()) / _PER_DAY[dtype.time_unit]
    return (values if isinstance(dtype, pl.Float64) else values.cast(pl.Float64)).to_numpy()


def integers_of(integers: Integers) -> pl.Series:
    if len(integers) == 1 and 0 <= (only := integers.item()) < _SMALL_COUNTS:
        return _small_counts().slice(only, 1)
    return pl.Series(integers)


@cache
def _small_counts() -> pl.Series:
    """A slice of it takes a tenth of the time that a new series does."""
    return pl.Series(np.arange(_SMALL_COUNTS))


def series_of(numbers: Numbers) -> pl.Series:
    """Infinity and NaN are null."""
    if np.count_nonzero(is_infinite := np.isinf(numbers)):
        numbers = np.where(is_infinite, np.nan, numbers)
    return pl.Series(numbers, nan_to_null=True)
