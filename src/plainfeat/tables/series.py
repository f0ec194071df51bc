"""One column of Arrow, NumPy or Python values, as a Polars series."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.sources import POLARS_FAILURES, first_line

_EPOCH, _MICROSECOND, _UNZONED = datetime(1970, 1, 1), timedelta(microseconds=1), pl.Datetime("us")


def from_arrow(values: Any, where: str) -> pl.Series:
    try:
        return pl.Series(values)
    except (*POLARS_FAILURES, TypeError, ValueError):
        raise PlainfeatError(f"{where} holds {values.type}, which can't be used. Convert it or leave it out.") from None


def from_array(values: np.ndarray, where: str) -> pl.Series:
    if values.ndim != 1 or values.dtype.kind not in "biufMm" or np.ma.isMaskedArray(values):
        return from_objects(values.tolist(), where)
    if values.dtype.kind in "Mm":
        resolution = np.datetime_data(values.dtype)[0]
        if resolution not in ("ms", "us", "ns") and (values.dtype.kind, resolution) != ("M", "D"):
            values = values.astype(f"{values.dtype.kind}8[us]")
    elif values.dtype.kind == "f" and values.dtype.itemsize > 8:
        values = values.astype(np.float64)
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def from_objects(values: list[Any], where: str) -> pl.Series:
    """Python values as a column. Polars would quietly turn mixed ones into text or nulls."""
    if len(values) == 1 and (single := _single(values[0])) is not None:
        return single
    types = set(map(type, values))
    if any(issubclass(each, np.generic) for each in types):
        values = [_from_numpy_scalar(value) for value in values]
    if not types <= {str, int, bool, type(None)}:
        # NaN and NaT stand for a missing value among any type.
        values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if len({_family(each) for each in types}) > 1:
        examples = {_family(type(value)): value for value in reversed(values) if value is not None}
        listed = " and ".join(f"{family} ({value!r})" for family, value in sorted(examples.items()))
        raise PlainfeatError(f"{where} mixes {listed}. Give it one type; for codes, convert every value to text.")
    if any(issubclass(each, datetime) for each in types):
        values = _as_datetimes(values, where)
    elif len(types) > 1 and _family(next(iter(types))) == "numbers":
        values = _as_one_number_type(values)
    try:
        return pl.Series(values, dtype=pl.Int128 if types == {int} else None)
    except (*POLARS_FAILURES, TypeError, ValueError, OverflowError) as error:
        raise PlainfeatError(f"{where} can't be read: {first_line(error)}. Convert it or leave it out.") from None


def _single(value: Any) -> pl.Series | None:
    """A served row's usual values, without the checks for mixed types."""
    if type(value) is datetime and value.tzinfo is None:
        return pl.Series("", [(value - _EPOCH) // _MICROSECOND], pl.Int64).cast(_UNZONED)
    if type(value) is int and abs(value) < 2**63:
        return pl.Series("", [value], pl.Int64)
    return pl.Series("", [value], pl.String) if type(value) is str and value.isascii() else None


def dtype_of_first(values: Iterable[Any]) -> pl.DataType:
    """The type of a column of Python values, without converting it."""
    first = next((value for value in values if value is not None and not _is_missing(value)), None)
    if isinstance(first, list | tuple | set | np.ndarray | dict):
        # Polars would refuse items that differ in type.
        return pl.Struct([]) if isinstance(first, dict) else pl.List(pl.Null)
    return from_objects([first], "A column").dtype


def _from_numpy_scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and np.datetime_data(value.dtype)[0] == "ns":
        # At this resolution `item` gives a bare integer.
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def _is_missing(value: Any) -> bool:
    return (isinstance(value, float | datetime) and value != value) or type(value).__name__ == "NAType"


def _family(value_type: type) -> str:
    families = {"yes/no values": bool, "numbers": (Real, Decimal), "text": str, "times": date}
    return next((name for name, base in families.items() if issubclass(value_type, base)), value_type.__name__)  # type: ignore[arg-type]


def _as_one_number_type(values: list[Any]) -> list[Any]:
    """Floats, unless that would round a long id."""
    if any(isinstance(value, int) and abs(value) > 2**53 for value in values) and all(
        value is None or value % 1 == 0 for value in values
    ):
        return [None if value is None else int(value) for value in values]
    return [None if value is None else float(value) for value in values]


def _as_datetimes(values: list[Any], where: str) -> list[datetime | None]:
    times = [
        value if value is None or isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        for value in values
    ]
    if len({time.tzinfo is None for time in times if time is not None}) > 1:
        raise PlainfeatError(f"{where} mixes times with and without a zone. Give them all a zone, or none.")
    return times
