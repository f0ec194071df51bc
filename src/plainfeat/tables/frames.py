"""Tables that are already in Python: Polars, Arrow, NumPy, lists and dicts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.series import dtype_of_first, from_array, from_arrow, from_objects, without_extension
from plainfeat.tables.sources import TableSource, refusing
from plainfeat.thresholds import SMALL_SAMPLE


class PolarsSource(TableSource):
    def __init__(self, label: str, frame: pl.DataFrame) -> None:
        super().__init__(label, frame.columns)
        self._frame = frame

    @property
    def height(self) -> int:
        return self._frame.height

    def read(self, position: int) -> pl.Series:
        return without_extension(self._frame.to_series(position))


class LazySource(TableSource):
    """A Parquet, Arrow or Delta scan, from which only the requested columns are read."""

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
        dtype = self._schema[self.names[position]]
        return self.head(position).dtype if isinstance(dtype, pl.BaseExtension) else dtype

    def head(self, position: int) -> pl.Series:
        return self.read_slice([position], 0, SMALL_SAMPLE)[0]

    def preload(self, positions: Sequence[int]) -> None:
        if wanted := sorted(set(positions) - self._columns.keys()):
            frame = self._attempt(self._query.select(pl.nth(wanted)).collect)
            self._columns.update(zip(wanted, map(without_extension, frame.get_columns()), strict=True))
            self._height = frame.height

    def read_slice(self, positions: Sequence[int], start: int, length: int) -> list[pl.Series]:
        """Read `length` rows, starting at row `start`, of the columns at `positions`. The result is not cached."""
        frame: pl.DataFrame = self._attempt(self._query.slice(start, length).select(pl.nth(positions)).collect)
        return list(map(without_extension, frame.get_columns()))

    def _attempt(self, step: Callable[[], Any]) -> Any:
        with refusing(f"{self.label} can't be read", "Check that it is whole and its extension is right.", OSError):
            return step()


class SparkSource(TableSource):
    """A Spark DataFrame. Only its column names are read here; the Spark back end reads its values."""

    def __init__(self, label: str, frame: Any) -> None:
        super().__init__(label, list(frame.columns))
        self.frame = frame
        for reason in self.unreadable.values():
            raise PlainfeatError(f"A column of {label} {reason}.")

    @cached_property
    def height(self) -> int:
        return int(self.frame.count())

    def read(self, position: int) -> pl.Series:
        raise PlainfeatError(
            f"Got a Spark DataFrame as {self.label}, and this call works in one machine's memory. Pass the part that "
            "it needs, as frame.toArrow(). Spark runs compute, predict, explain, snapshots, fit and discover."
        )

    def levels(self, position: int) -> None:
        """Return None, since Spark has no ordered categories."""


class ListSource(TableSource):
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


class ArrowSource(TableSource):
    def __init__(self, label: str, table: Any, *, gives_arrow_back: bool = True) -> None:
        super().__init__(label, list(table.schema.names))
        self._table, self._gives_arrow_back = table, gives_arrow_back

    @property
    def height(self) -> int:
        return int(self._table.num_rows)

    def read(self, position: int) -> pl.Series:
        return from_arrow(self._table.column(position), f'Column "{self.names[position]}" of {self.label}')

    def levels(self, position: int) -> pl.Series | None:
        values = self._table.column(position)
        if not getattr(values.type, "ordered", False):
            return None
        whole = values.combine_chunks() if hasattr(values, "chunks") else values
        return from_arrow(whole.dictionary, self.label)

    def give_back(self, frame: pl.DataFrame, indices: np.ndarray | None) -> Any:
        if not self._gives_arrow_back:
            return frame
        import pyarrow as pa

        return pa.table({values.name: _for_arrow(values.alias("")) for values in frame.get_columns()})


def _for_arrow(values: pl.Series) -> Any:
    """Convert a column to Arrow. Arrow has no 128-bit integers, and old pyarrow needs signed category codes."""
    import pyarrow as pa

    if isinstance(values.dtype, pl.Enum):
        codes = values.to_physical().cast(pl.Int32).to_arrow()
        return pa.DictionaryArray.from_arrays(codes, values.dtype.categories.to_list())
    return (values.cast(pl.Decimal(38, 0), strict=False) if values.dtype == pl.Int128 else values).to_arrow()


def open_frame(given: Any, label: str) -> TableSource:
    if isinstance(given, pl.DataFrame):
        return PolarsSource(label, given)
    if isinstance(given, pl.LazyFrame):
        # The query is run only once, because two runs of a join or a grouping may order the rows differently.
        with refusing(f"The query behind {label} failed", "", OSError):
            return PolarsSource(label, given.collect())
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
        with refusing(f"The Arrow stream behind {label} can't be read", "", TypeError, ValueError):
            return PolarsSource(label, pl.DataFrame(given))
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
