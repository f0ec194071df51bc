"""Basic operations on a column, which may be a Polars series or a `NumpyColumn`."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.engine.columns.numpy_columns import FLOAT, NumpyColumn, Values, as_series
from plainfeat.kernels.arrays import Flags, Numbers, Places

Given = TypeVar("Given", bound=Values)

_PER_DAY = {"ms": DAY_SECONDS * 10**3, "us": DAY_SECONDS * 10**6, "ns": DAY_SECONDS * 10**9}


class Holds(StrEnum):
    """The broad type of a column's values, in the words that error messages use."""

    NUMBERS = "numbers"
    CONDITIONS = "yes/no values"
    TEXT = "text"
    TIMES = "times"
    OTHER = "values of another type"


def holds(values: Values) -> Holds:
    return _held_by(type(values.dtype))


@cache
def _held_by(dtype: type[pl.DataType]) -> Holds:
    if dtype.is_numeric() or dtype is pl.Duration:
        return Holds.NUMBERS
    if dtype in (pl.Datetime, pl.Date):
        return Holds.TIMES
    if dtype is pl.Boolean:
        return Holds.CONDITIONS
    return Holds.TEXT if dtype is pl.String else Holds.OTHER


def is_empty(values: Values) -> bool:
    """Return whether every value is null. An all-null column passes any type check."""
    return values.null_count() == len(values)


def nulls(count: int, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return _null(dtype).new_from_index(0, count)


@cache
def _null(dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    return pl.Series(dtype=dtype).clear(1)


def presence(values: Values) -> Flags:
    if 0 < (gaps := values.null_count()) < len(values):
        return as_series(values).is_not_null().to_numpy()
    return np.full(len(values), gaps == 0)


def truth(conditions: Values) -> Flags:
    """Return True where a condition is true, and False where it is false or null."""
    if is_empty(conditions):
        return np.zeros(len(conditions), np.bool_)
    return (as_series(conditions).fill_null(False) if conditions.has_nulls() else conditions).to_numpy()


def blanked(values: Given, keep: Flags) -> Given | pl.Series:
    """Return the values, with null wherever `keep` is False."""
    if (kept := np.count_nonzero(keep)) == len(keep):
        return values
    series = as_series(values)
    if kept == 0:
        return nulls(len(keep), series.dtype).alias(series.name)
    return series.zip_with(pl.Series(keep), nulls(1, series.dtype))


def gathered(values: pl.Series, places: Places) -> pl.Series:
    """Return the values at these indices, with null for the index -1."""
    if len(values) == 0:
        return nulls(len(places), values.dtype)
    if len(places) == 1:
        return values.slice(int(places[0]), 1) if places[0] >= 0 else nulls(1, values.dtype).alias(values.name)
    return values[blanked(as_index(np.maximum(places, 0)), places >= 0)]


def picked_from(values: pl.Series, places: Places) -> pl.Series:
    """Return the values at the indices `places`, none of which may be -1.

    For a few indices, this is 5 times as fast as Polars' `gather`.
    """
    return values[as_index(places)]


def as_index(places: Places) -> pl.Series:
    return pl.Series(places.view(np.uint32))


def stretched(values: Given, height: int) -> Given | pl.Series:
    """Repeat a one-value column to `height` rows. A column that already has that length is returned unchanged."""
    return values if len(values) == height else as_series(values).new_from_index(0, height)


def by_position(columns: Iterable[pl.Series], height: int = 0) -> pl.DataFrame:
    """Return a data frame of the columns, renamed "0", "1", and so on.

    The original names are not safe, because Polars would read a name such as "*" as a pattern.
    """
    named = {str(position): values for position, values in enumerate(columns)}
    return pl.DataFrame(named) if named else pl.DataFrame(height=height)


def common_height(*columns: Values) -> int:
    """Return the length of the columns that are not constants, or 1 if all are constants."""
    return next((len(values) for values in columns if len(values) != 1), 1)


def numbers_of(values: Values) -> Numbers:
    """Return the values as floats, with NaN for null. True is 1, and a duration is a number of days."""
    if isinstance(values, NumpyColumn):
        return values.to_numpy().astype(np.float64, copy=False)
    if isinstance(dtype := values.dtype, pl.Duration):
        return numbers_of(values.cast(pl.Int64)) / _PER_DAY[dtype.time_unit]
    return (values if isinstance(dtype, pl.Float64) else values.cast(pl.Float64)).to_numpy()


def finite(numbers: Numbers) -> NumpyColumn:
    """Return the numbers as a column in which infinity and NaN are null."""
    if np.count_nonzero(is_infinite := np.isinf(numbers)):
        numbers = np.where(is_infinite, np.nan, numbers)
    return NumpyColumn(numbers, FLOAT)


def series_of(numbers: Numbers) -> pl.Series:
    return finite(numbers).series
