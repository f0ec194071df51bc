"""Converts one column of Arrow, NumPy or Python values to a Polars Series. `where` names the column for errors."""

import json
import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT, MOST_SCALE_POINTS
from plainfeat.tables.parsing.offsets import at_offset, parse_offset
from plainfeat.tables.sources import POLARS_FAILURES, refusing

_WORD_OR_NUMBER = re.compile(r"\D*|\s*-?(0|[1-9]\d*)(\.\d+)?\s*")


def from_arrow(values: Any, where: str) -> pl.Series:
    """Convert an Arrow array to a Series. Unsupported types become Python objects, which fail only when used."""
    import pyarrow as pa

    if pa.types.is_timestamp(values.type) and (values.type.tz or "").startswith(("+", "-")):
        instants = pl.Series(values.cast(pa.timestamp(values.type.unit, "UTC")))
        return at_offset(instants, parse_offset(values.type.tz), where)
    if pa.types.is_decimal256(values.type):
        return from_objects(values.to_pylist(), where)
    try:
        return without_extension(pl.Series(values))
    except (*POLARS_FAILURES, TypeError, ValueError):
        return pl.Series(values.to_pylist(), dtype=pl.Object)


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
    """Convert a list of Python values. Refuse mixed types, which Polars would silently turn into text or nulls."""
    types = set(map(type, values))
    are_float32 = types - {type(None)} == {np.float32}
    if any(issubclass(each, np.generic) for each in types):
        values = [_from_numpy_scalar(value) for value in values]
    if not types <= {str, int, bool, type(None)}:
        # NaN and NaT mean "missing" in a column of any type.
        values = [None if _is_missing(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, UUID) for each in types):
        return from_objects([str(value) if isinstance(value, UUID) else value for value in values], where)
    families = {_family(each) for each in types}
    if families == {"Period"}:
        if len({value.freqstr for value in values if value is not None}) > 1:
            raise PlainfeatError(f"{where} mixes periods of different lengths. Give them all one frequency.")
        return spell_periods(values)
    if families == {"numbers", "text"} and _is_one_quantity(values):
        return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    if len(families) > 1:
        examples = {_family(type(value)): value for value in reversed(values) if value is not None}
        listed = " and ".join(f"{family} ({value!r})" for family, value in sorted(examples.items()))
        raise PlainfeatError(f"{where} mixes {listed}. Give it one type; for codes, convert every value to text.")
    if any(issubclass(each, datetime) for each in types):
        values = _as_datetimes(values, where)
    elif families == {"numbers"} and (len(types) > 1 or Decimal in types):
        values = _as_one_number_type(values)
        types = set(map(type, values)) - {type(None)}
    with refusing(f"{where} can't be read", "Convert it or leave it out.", TypeError, ValueError, OverflowError):
        series = pl.Series(values, dtype=pl.Int128 if types == {int} else pl.Float32 if are_float32 else None)
    if getattr(series.dtype, "time_zone", None) == "UTC":
        # Polars converts times with a fixed offset, such as +02:00, to UTC. Convert them back if all have one offset.
        offsets = {value.utcoffset() for value in values if value is not None}
        return at_offset(series, offsets.pop(), where) if len(offsets) == 1 else series
    return series


def _is_one_quantity(values: list[Any]) -> bool:
    """Return whether a mix of numbers and text is really a numeric column with a few words, as in a spreadsheet."""
    texts = {value for value in values if isinstance(value, str)}
    numbers = {value for value in values if value is not None} - texts
    return len(numbers) > MOST_SCALE_POINTS and all(map(_WORD_OR_NUMBER.fullmatch, texts))


def dtype_of_first(values: Iterable[Any]) -> pl.DataType:
    """Return the type of the first value that is not missing, without converting the whole column."""
    first = next((value for value in values if value is not None and not _is_missing(value)), None)
    if isinstance(first, list | tuple | set | np.ndarray | dict):
        # Don't infer the item type of a list or dict, because Polars raises an error for mixed types.
        return pl.Struct([]) if isinstance(first, dict) else pl.List(pl.Null)
    return from_objects([first], "A column").dtype


def _from_numpy_scalar(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and np.datetime_data(value.dtype)[0] == "ns":
        # For nanosecond values, `item` would return a plain integer, so convert to microseconds first.
        return value.astype(f"{value.dtype.kind}8[us]").item()
    return value.item() if isinstance(value, np.generic) else value


def _is_missing(value: Any) -> bool:
    return (isinstance(value, float | datetime | Decimal) and value != value) or type(value).__name__ == "NAType"


def _family(value_type: type) -> str:
    families = {"yes/no values": bool, "numbers": (Real, Decimal), "text": str, "times": date}
    return next((name for name, base in families.items() if issubclass(value_type, base)), value_type.__name__)  # type: ignore[arg-type]


def _as_one_number_type(values: list[Any]) -> list[Any]:
    """Convert numbers of mixed types to floats.

    If all the numbers are whole, and one is too large for a float to hold exactly, convert them to integers instead.
    """
    if any(not isinstance(value, float | None) and abs(value) > LARGEST_EXACT_FLOAT for value in values) and all(
        value is None or (abs(value) < 2**127 and value == int(value)) for value in values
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


def spell_periods(periods: Any) -> pl.Series:
    """Convert pandas periods to ISO intervals such as "2024-01-01/2024-03-31". Daily periods become dates.

    Both the start and the end are kept. Later parsing uses the start if the column holds prediction times, and the end
    for any other column.
    """
    import pandas as pd

    index = pd.PeriodIndex(periods)
    start, end = (pl.Series(side.to_numpy().astype("M8[us]")) for side in (index.start_time, index.end_time))
    if index.freqstr == "D":
        return start.dt.date()
    are_days = (index.end_time - index.start_time).min() > pd.Timedelta(hours=23, minutes=59)
    format = "%Y-%m-%d" if are_days else "%Y-%m-%dT%H:%M:%S%.6f"
    return start.dt.to_string(format) + "/" + end.dt.to_string(format)


def without_extension(values: pl.Series) -> pl.Series:
    """Return the plain values behind an Arrow extension type, such as the one in which pandas saves periods."""
    dtype = values.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return values
    stored = values.ext.storage()
    if dtype.ext_name() != "pandas.period":
        return stored
    import pandas as pd

    ordinals = stored.fill_null(pd.NaT.value).to_numpy()
    return spell_periods(pd.PeriodIndex.from_ordinals(ordinals, freq=json.loads(dtype.ext_metadata() or "")["freq"]))
