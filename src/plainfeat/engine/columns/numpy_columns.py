"""Columns that stay NumPy arrays until a Polars series is needed. For one row, making a series is the main cost."""

from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.engine.caching import cached_property

FLOAT, INTEGER, FLAG, TEXT = pl.Float64(), pl.Int64(), pl.Boolean(), pl.String()
_TIMES = {pl.Date, pl.Datetime}
_EPOCH, _ZONED_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class NumpyColumn:
    """A NumPy array with a few methods of a Polars series. Times are integers. Only floats have nulls, as NaN."""

    def __init__(self, array: NDArray[Any], dtype: pl.DataType) -> None:
        self._array, self.dtype = array, dtype

    def __len__(self) -> int:
        return len(self._array)

    def null_count(self) -> int:
        return int(np.count_nonzero(np.isnan(self._array))) if self.dtype is FLOAT else 0

    def has_nulls(self) -> bool:
        return self.dtype is FLOAT and self.null_count() > 0

    def to_numpy(self) -> NDArray[Any]:
        return self._array

    def item(self) -> Any:
        if type(self.dtype) in _TIMES:
            return self.series.item()
        value = self._array.item()
        return value if value == value else None

    @cached_property
    def series(self) -> pl.Series:
        if self.dtype is TEXT:
            return pl.Series("", self._array.tolist(), TEXT)
        series = pl.Series(self._array, nan_to_null=True)
        return series.cast(self.dtype) if type(self.dtype) in _TIMES else series


Values = pl.Series | NumpyColumn

_HELD_AS: dict[type, tuple[type, pl.DataType]] = {
    bool: (np.bool_, FLAG),
    int: (np.int64, INTEGER),
    float: (np.float64, FLOAT),
    str: (object, TEXT),
}


def single(value: Any) -> Values:
    """Return a column that holds one Python value."""
    if type(value) is date:
        return NumpyColumn(np.array([(value - _EPOCH.date()).days]), pl.Date())
    if type(value) is datetime and value.tzinfo is None:
        return timestamp(microseconds(value), None)
    held = _HELD_AS.get(type(value))
    if held is None or (held[1] is INTEGER and abs(value) >= 2**63):
        return pl.Series([value])
    return NumpyColumn(np.array([value], held[0]), held[1])


def microseconds(time: datetime) -> int:
    """Return the microseconds since 1970, in UTC if `time` has a time zone, and otherwise in local time."""
    return (time - (_EPOCH if time.tzinfo is None else _ZONED_EPOCH)) // _MICROSECOND


def timestamp(microseconds: int, zone: str | None) -> NumpyColumn:
    return NumpyColumn(np.array([microseconds]), _timestamps(zone))


@cache
def _timestamps(zone: str | None) -> pl.DataType:
    return pl.Datetime("us", zone)


def as_series(values: Values) -> pl.Series:
    return values.series if isinstance(values, NumpyColumn) else values
