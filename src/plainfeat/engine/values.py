"""Columns as the engine passes them about: Polars series with nulls, and NumPy numbers with NaN."""

from enum import StrEnum

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.kernels.arrays import Flags, Numbers, Places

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
    return pl.Series(dtype=dtype).clear(count)


def presence(values: pl.Series) -> Flags:
    return values.is_not_null().to_numpy() if values.has_nulls() else np.ones(len(values), np.bool_)


def truth(conditions: pl.Series) -> Flags:
    """Where a condition is known to hold."""
    return (conditions.fill_null(False) if conditions.has_nulls() else conditions).to_numpy()


def blanked(values: pl.Series, keep: Flags) -> pl.Series:
    """Null wherever `keep` doesn't hold."""
    return values if keep.all() else values.zip_with(pl.Series(keep), nulls(1, values.dtype))


def gathered(values: pl.Series, places: Places) -> pl.Series:
    """The values at these places, and null for -1."""
    if len(values) == 0:
        return nulls(len(places), values.dtype)
    return values.gather(blanked(pl.Series(np.maximum(places, 0).view(np.uint32)), places >= 0))


def stretched(values: pl.Series, height: int) -> pl.Series:
    """A constant is one value until it has to fill a column."""
    return values if len(values) == height else values.new_from_index(0, height)


def numbers_of(values: pl.Series) -> Numbers:
    """Yes is 1, and a duration is in days."""
    if isinstance(values.dtype, pl.Duration):
        return numbers_of(values.to_physical()) / _PER_DAY[values.dtype.time_unit]
    return (values if values.dtype == pl.Float64 else values.cast(pl.Float64)).to_numpy()


def series_of(numbers: Numbers) -> pl.Series:
    """Infinity and NaN are null."""
    if (is_infinite := np.isinf(numbers)).any():
        numbers = np.where(is_infinite, np.nan, numbers)
    return pl.Series(numbers, nan_to_null=True)
