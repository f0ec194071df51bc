"""One input table, whose columns are typed as they are asked for."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.readings import ColumnType, Reading


class Table:
    def __init__(self, frame: pl.DataFrame, label: str, source: Any, frozen: Mapping[str, Reading], learning: bool):
        self._frame, self.label, self._source, self._frozen, self._learning = frame, label, source, frozen, learning
        self.names: list[str] = frame.columns
        self.height: int = frame.height
        self._readings: dict[str, Reading] = {}
        self._moments: dict[str, pl.Series] = {}

    @classmethod
    def open(cls, source: Any, name: str, *, frozen: Mapping[str, Reading] = {}, learning: bool = False) -> "Table":
        if isinstance(source, Table):
            return source
        label = "the rows table" if name == "rows" else f'table "{name}"'
        if isinstance(source, str | Path):
            label = Path(source).name
            frame = (
                pl.read_parquet(source)
                if label.endswith("parquet")
                else pl.read_csv(source, infer_schema_length=None, try_parse_dates=True)
            )
        elif isinstance(source, np.ndarray):
            frame = pl.DataFrame({f"x{i}": source[:, i] for i in range(source.shape[1])})
        else:
            frame = source.collect() if isinstance(source, pl.LazyFrame) else pl.DataFrame(source)
        return cls(frame, label, source, frozen, learning)

    def has(self, name: str) -> bool:
        return name in self.names

    def preload(self, names: Iterable[str]) -> None:
        """Read these columns in one pass."""

    def column(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        if name in self._moments:
            return self._moments[name]
        if not self.has(name):
            raise PlainfeatError(f'{self.label} has no column "{name}". {did_you_mean(name, self.names)}')
        values = self._frame.get_column(name)
        kind: ColumnType = "text"
        if values.dtype.is_integer():
            values, kind = values.cast(pl.Int64), "integer"
        elif values.dtype.is_numeric():
            values, kind = values.cast(pl.Float64), "number"
        elif values.dtype in (pl.Categorical, pl.Enum):
            values = values.cast(pl.String)
        elif values.dtype == pl.Boolean:
            kind = "flag"
        elif values.dtype == pl.Duration:
            kind = "duration"
        elif values.dtype in (pl.Date, pl.Datetime):
            if declared.zone and values.dtype == pl.Datetime and not getattr(values.dtype, "time_zone", None):
                values = values.dt.replace_time_zone(declared.zone)
            wanted = declared.kind or (self._frozen[name].type if name in self._frozen else None)
            if wanted == "date" or (wanted is None and self._learning and _is_all_midnight(values)):
                values = values.dt.date()
            elif wanted == "time" and values.dtype == pl.Date:
                values = values.cast(pl.Datetime("us"))
            kind = "date" if values.dtype == pl.Date else "time"
        self._readings[name] = Reading(kind)
        return values

    def key(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        values = self.column(name, declared)
        return values.fill_nan(None).cast(pl.Int64) if values.dtype == pl.Float64 else values

    def time(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        values = self.column(name, declared)
        if values.dtype not in (pl.Date, pl.Datetime):
            raise PlainfeatError(f'Column "{name}" of {self.label} does not hold times.')
        return values

    def moment(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        self._moments[name] = self.time(name, Column(kind="time", zone=declared.zone))
        return self._moments[name]

    def is_undecided(self, name: str, declared: Column = UNDECLARED) -> bool:
        return not (declared.kind or name in self._frozen or self._learning) and _is_all_midnight(self.column(name))

    def readings(self) -> dict[str, Reading]:
        return dict(self._readings)

    def take(self, indices: np.ndarray) -> "Table":
        return Table(self._frame[indices], self.label, None, {**self._frozen, **self._readings}, self._learning)

    def with_columns(self, columns: Mapping[str, pl.Series]) -> "Table":
        frame = self._frame.with_columns(values.alias(name) for name, values in columns.items())
        return Table(frame, self.label, self._source, {**self._frozen, **self._readings}, self._learning)

    def as_given(self) -> pl.DataFrame:
        return self._frame

    def give_back(self, frame: pl.DataFrame) -> Any:
        library = type(self._source).__module__.partition(".")[0]
        if library == "pandas":
            result = frame.to_pandas()
            return result.set_axis(self._source.index) if frame.height == self.height else result
        return frame.to_arrow() if library == "pyarrow" else frame


def _is_all_midnight(values: pl.Series) -> bool:
    return values.dtype == pl.Datetime and values.count() > 0 and bool((values.dt.truncate("1d") == values).all())
