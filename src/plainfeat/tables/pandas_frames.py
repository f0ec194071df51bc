"""Converts between pandas and Polars, one column at a time and without needing pyarrow."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT
from plainfeat.tables.parsing.offsets import at_offset
from plainfeat.tables.series import dtype_of_first, from_array, from_arrow, from_objects, spell_periods
from plainfeat.tables.sources import TableSource


class PandasSource(TableSource):
    is_loosely_typed = True

    def __init__(self, label: str, frame: Any) -> None:
        super().__init__(label, [str(name) for name in frame.columns.tolist()])
        self._frame = frame

    @property
    def height(self) -> int:
        return len(self._frame)

    def read(self, position: int) -> pl.Series:
        return _from_pandas(self._frame.iloc[:, position], f'Column "{self.names[position]}" of {self.label}')

    def dtype(self, position: int) -> pl.DataType:
        values = self._frame.iloc[:, position]
        return dtype_of_first(values) if values.dtype == object else _from_pandas(values.head(1), self.label).dtype

    def coded_categories(self) -> list[str]:
        return [
            name
            for name, dtype in zip(self.names, self._frame.dtypes, strict=True)
            if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered and dtype.categories.dtype.kind in "iuf"
        ]

    def levels(self, position: int) -> pl.Series | None:
        dtype = self._frame.dtypes.iloc[position]
        return _from_pandas(pd.Series(dtype.categories), self.label) if getattr(dtype, "ordered", False) else None

    def give_back(self, frame: pl.DataFrame, indices: np.ndarray | None) -> Any:
        index = self._frame.index if indices is None else self._frame.index.take(indices)
        columns = {values.name: _to_pandas(values.alias("")) for values in frame.get_columns()}
        keeps_index = frame.height == len(index) or not columns
        return pd.DataFrame(columns, index=index if keeps_index else None, copy=False)


def _from_pandas(values: Any, where: str) -> pl.Series:
    dtype = values.dtype
    if isinstance(dtype, np.dtype):
        return from_array(values.to_numpy(), where)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pl.Series(values.cat.codes.to_numpy()).cast(pl.UInt32, strict=False)  # -1, for missing, becomes null
        return _from_pandas(pd.Series(dtype.categories), where).gather(codes)
    if isinstance(dtype, pd.DatetimeTZDtype):
        in_utc = from_array(values.dt.tz_convert(None).to_numpy(), where).dt.replace_time_zone("UTC")
        name, offset = _zone_name(dtype.tz), dtype.tz.utcoffset(None)
        return at_offset(in_utc, offset, where) if offset and name == "UTC" else in_utc.dt.convert_time_zone(name)
    if isinstance(dtype, pd.PeriodDtype):
        return spell_periods(values)
    if isinstance(dtype, pd.IntervalDtype):
        return from_objects([None if pd.isna(value) else str(value) for value in values], where)
    if isinstance(values.array, pd.arrays.ArrowExtensionArray):
        return from_arrow(values.array.__arrow_array__(), where)
    if isinstance(values.array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        filled = pl.Series(values.to_numpy(dtype=dtype.numpy_dtype, na_value=0))
        return filled.set(pl.Series(values.isna().to_numpy()), None)
    return from_objects(values.to_numpy(dtype=object, na_value=None).tolist(), where)


def _zone_name(zone: Any) -> str:
    """Return a time zone's IANA name, or "UTC" if it has none."""
    # The dateutil library identifies a time zone by a file path, such as /usr/share/zoneinfo/Europe/Paris.
    name = str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        return "UTC"


def _to_pandas(values: pl.Series) -> Any:
    dtype = values.dtype
    if dtype.is_nested() or dtype == pl.Int128:
        return pd.Series(values.to_list(), dtype=object).to_numpy()
    if isinstance(dtype, pl.Enum):
        # Make the categorical unordered, because LightGBM treats ordered categories as numbers.
        return pd.Categorical(values.cast(pl.String).to_numpy(), dtype.categories.to_list())
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(values.to_numpy()).tz_localize("UTC").tz_convert(dtype.time_zone).array
    if dtype.is_integer() and values.has_nulls() and (values.abs() > LARGEST_EXACT_FLOAT).any():
        return pd.arrays.IntegerArray(
            values.fill_null(0).to_numpy(writable=True), values.is_null().to_numpy(writable=True)
        )
    return values.to_numpy(writable=True)
