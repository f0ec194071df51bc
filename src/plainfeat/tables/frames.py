"""Tables that are already in Python: Polars, Arrow, NumPy, lists and dicts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.sources import POLARS_FAILURES, Source, first_line

_EPOCH, _MICROSECOND, _UNZONED = datetime(1970, 1, 1), timedelta(microseconds=1), pl.Datetime("us")


class PolarsSource(Source):
    def __init__(self, label: str, frame: pl.DataFrame) -> None:
        super().__init__(label, frame.columns)
        self._frame = frame

    @property
    def height(self) -> int:
        return self._frame.height

    def read(self, position: int) -> pl.Series:
        return self._frame.to_series(position)


class LazySource(Source):
    """A query or a columnar file, of which only the columns asked for are read."""

    def __init__(self, label: str, query: pl.LazyFrame) -> None:
        self.label = label
        self._query = query
        self._columns: dict[int, pl.Series] = {}
        self._height: int | None = None
        self._schema: pl.Schema = self._attempt(query.collect_schema)
        super().__init__(label, self._schema.names())

    @property
    def height(self) -> int:
        if self._height is None:
            self._height = int(self._attempt(self._query.select(pl.len()).collect).item())
        return self._height

    def read(self, position: int) -> pl.Series:
        self.preload([position])
        return self._columns[position]

    def dtype(self, position: int) -> pl.DataType:
        return self._schema[self.names[position]]

    def preload(self, positions: Sequence[int]) -> None:
        if wanted := sorted(set(positions) - self._columns.keys()):
            frame = self._attempt(self._query.select(pl.nth(wanted)).collect)
            self._columns.update(zip(wanted, frame.get_columns(), strict=True))
            self._height = frame.height

    def stretch(self, positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        """Some rows of some columns, which aren't kept."""
        frame: pl.DataFrame = self._attempt(self._query.slice(start, length).select(pl.nth(positions)).collect)
        return frame.get_columns()

    def _attempt(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except (*POLARS_FAILURES, OSError) as error:
            raise PlainfeatError(
                f"{self.label} can't be read: {first_line(error)}. Check that it is whole and its extension is right."
            ) from None


class SparkSource(Source):
    """Only its names are known here. The Spark back end reads it where it lies."""

    def __init__(self, label: str, frame: Any) -> None:
        super().__init__(label, list(frame.columns))
        self.frame = frame

    @cached_property
    def height(self) -> int:
        return int(self.frame.count())

    def read(self, position: int) -> pl.Series:
        raise PlainfeatError(
            f"Got a Spark DataFrame as {self.label}, and this call works in one machine's memory. Pass the part that "
            "it needs, as frame.toArrow(). Spark runs compute, predict, explain, snapshots, fit and discover."
        )


class ListSource(Source):
    """Columns held as lists or arrays, each converted when it is asked for."""

    def __init__(self, label: str, columns: Mapping[Any, Any]) -> None:
        super().__init__(label, [str(name) for name in columns])
        self._columns = list(columns.values())
        for name, values in zip(self.names, self._columns, strict=True):
            if isinstance(values, str | bytes | Mapping | set) or not hasattr(values, "__len__"):
                raise PlainfeatError(
                    f'Column "{name}" of {label} is {values!r}, not a list. For a single row, put the dict in a list.'
                )
            if len(values) != self.height:
                raise PlainfeatError(
                    f'The columns of {label} differ in length: "{self.names[0]}" has {self.height} values '
                    f'and "{name}" has {len(values)}.'
                )

    @property
    def height(self) -> int:
        return len(self._columns[0]) if self._columns else 0

    def dtype(self, position: int) -> pl.DataType:
        values = self._columns[position]
        return values.dtype if isinstance(values, pl.Series) else dtype_of_first(values)

    def read(self, position: int) -> pl.Series:
        values = self._columns[position]
        if isinstance(values, pl.Series):
            return values
        where = f'Column "{self.names[position]}" of {self.label}'
        return from_array(values, where) if isinstance(values, np.ndarray) else from_objects(list(values), where)


class ArrowSource(Source):
    def __init__(self, label: str, table: Any) -> None:
        super().__init__(label, list(table.schema.names))
        self._table = table

    @property
    def height(self) -> int:
        return int(self._table.num_rows)

    def read(self, position: int) -> pl.Series:
        return from_arrow(self._table.column(position), f'Column "{self.names[position]}" of {self.label}')

    def give_back(self, frame: pl.DataFrame, indices: np.ndarray | None) -> Any:
        return pl.DataFrame({values.name: _for_arrow(values.alias("")) for values in frame.get_columns()}).to_arrow()


def _for_arrow(values: pl.Series) -> pl.Series:
    """Arrow has no integers of 128 bits."""
    return values.cast(pl.Decimal(38, 0), strict=False) if values.dtype == pl.Int128 else values


def open_frame(given: Any, label: str) -> Source:
    if isinstance(given, pl.DataFrame):
        return PolarsSource(label, given)
    if isinstance(given, pl.LazyFrame):
        # Collected whole: after a join or a grouping, two runs of a query may order its rows differently.
        try:
            return PolarsSource(label, given.collect())
        except (*POLARS_FAILURES, OSError) as error:
            raise PlainfeatError(f"The query behind {label} failed: {first_line(error)}.") from None
    if isinstance(given, np.ndarray):
        return ListSource(label, _array_columns(given, label))
    if isinstance(given, Mapping):
        return ListSource(label, given)
    if isinstance(given, list | tuple) and all(isinstance(row, Mapping) for row in given):
        names = dict.fromkeys(name for row in given for name in row)
        return ListSource(label, {name: [row.get(name) for row in given] for name in names})
    if type(given).__module__.startswith("pyspark.sql") and hasattr(given, "mapInArrow"):
        if find_spec("pyarrow") is None or not hasattr(given, "repartitionById"):
            raise PlainfeatError(
                'Spark DataFrames need PySpark 4.1 or later, and pyarrow. Install them: pip install "plainfeat[spark]"'
            )
        return SparkSource(label, given)
    is_pyarrow = type(given).__module__.startswith("pyarrow")
    if is_pyarrow and hasattr(given, "schema") and (hasattr(given, "num_rows") or hasattr(given, "read_all")):
        return ArrowSource(label, given.read_all() if hasattr(given, "read_all") else given)
    if hasattr(given, "__arrow_c_stream__") and type(given).__name__ not in ("Series", "ChunkedArray"):
        try:
            return PolarsSource(label, pl.DataFrame(given))
        except (*POLARS_FAILURES, TypeError, ValueError) as error:
            raise PlainfeatError(f"The Arrow stream behind {label} can't be read: {first_line(error)}.") from None
    raise PlainfeatError(
        f"Got a {type(given).__name__} as {label}. Pass a Polars, pandas or Arrow table, a 2-D NumPy array, "
        "a dict of lists, a list of dicts, or the path of a file."
    )


def _array_columns(array: np.ndarray, label: str) -> dict[str, np.ndarray]:
    if array.dtype.names and array.ndim == 1:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim != 2:
        raise PlainfeatError(
            f"The array given as {label} has shape {array.shape}. It needs two dimensions: rows and columns."
        )
    plain = np.asarray(array) if isinstance(array, np.matrix) else array
    return {f"x{position}": plain[:, position] for position in range(plain.shape[1])}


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
