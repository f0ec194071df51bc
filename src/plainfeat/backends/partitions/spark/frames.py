"""Converts a Spark DataFrame to Polars chunks on the executors, and results back to Spark, using Arrow."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, cast

import polars as pl
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions, types
from pyspark.sql.pandas.types import to_arrow_type

from plainfeat.backends.partitions.budget import chunk_rows
from plainfeat.backends.partitions.chunks import Chunk, group_by_size
from plainfeat.backends.partitions.scans import Result, Scan
from plainfeat.engine.columns.values import by_position
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress
from plainfeat.tables.frames import SparkSource
from plainfeat.tables.series import from_arrow
from plainfeat.tables.sources import POLARS_FAILURES
from plainfeat.tables.table import Table
from plainfeat.thresholds import SAMPLE_ROWS

Batches = Iterator[pa.RecordBatch]

# A chunk's number is `(Spark partition id << CHUNK_BITS) + index of the chunk within that partition`.
CHUNK_BITS = 24
# The most rows in one Arrow batch of results. It is small, since Spark copies a whole batch before it reads it.
_BATCH_ROWS = 20_000
_LONG_INTEGER = types.DecimalType(38, 0)
_SPARK_TYPES: dict[type, types.DataType] = {
    pl.Boolean: types.BooleanType(),
    pl.String: types.StringType(),
    pl.Enum: types.StringType(),
    pl.Date: types.DateType(),
    pl.Duration: types.DayTimeIntervalType(),
    pl.UInt64: _LONG_INTEGER,
    pl.Int128: _LONG_INTEGER,
}


class SparkScan(Scan):
    """Reads a Spark DataFrame in chunks.

    The columns are renamed c0, c1, ..., because Spark ignores case in column names and treats dots as special.
    """

    def __init__(self, table: Table, frame: DataFrame | None = None) -> None:
        super().__init__(table)
        given: DataFrame = cast("SparkSource", table.source).frame
        self.frame = given.toDF(*_positional_names(len(table.names))) if frame is None else frame

    def head(self, names: Sequence[str], rows: int = SAMPLE_ROWS) -> Chunk:
        # `limit` is avoided for a whole table, because it makes Spark read only a few partitions at a time.
        selected = self._select(names) if rows >= self.table.height else self._select(names).limit(rows)
        return self.converter(names, names)(selected.toArrow(), 0)

    def map(
        self, names: Sequence[str], function: Callable[[Chunk], Result], row_bytes: float, progress: Progress
    ) -> Iterator[Result]:
        def pickled(chunk: Chunk) -> Batches:
            yield pa.record_batch({"result": pa.array([pickle.dumps(function(chunk))], pa.binary())})

        progress(f"Reading {self.table.label}", 0, 1)
        results = self.map_chunks(names, pickled, row_bytes, "result binary").toArrow()
        return (pickle.loads(result.as_py()) for result in results["result"])

    def map_chunks(
        self, names: Sequence[str], function: Callable[[Chunk], Iterable[pa.RecordBatch]], row_bytes: float, schema: str
    ) -> DataFrame:
        """Return a lazy DataFrame of the Arrow batches that the function makes from each chunk."""
        to_chunk, size = self.converter(names, names), chunk_rows(row_bytes)

        def apply(batches: Batches) -> Batches:
            for number, table in numbered_tables(batches, size):
                yield from function(to_chunk(table, number))

        return self._select(names).mapInArrow(apply, schema)

    def converter(self, names: Sequence[str], among: Sequence[str]) -> Callable[[pa.Table, int], Chunk]:
        """Return a function that makes a `Chunk` of the columns `names` from an Arrow table.

        `among` lists all the columns of the Arrow table.
        """
        # A Spark timestamp has no time zone. Use the one that the column had in training, or else the Spark session's.
        fitted = {self.table.own_name(name): reading.zone for name, reading in self.table.frozen.items()}
        zones = {name: fitted.get(name) or self._session_zone for name in names}
        return partial(_to_chunk, self.table.label, zones, list(among))

    def partition_count(self) -> int:
        last = self.frame.select(functions.spark_partition_id().alias("partition")).agg({"partition": "max"}).head()
        return 1 + ((last and last[0]) or 0)

    def where_any_is_null(self, names: Sequence[str]) -> "SparkScan":
        return SparkScan(self.table, self.frame.where(" OR ".join(f"{own} IS NULL" for own in self._own(names))))

    def _select(self, names: Sequence[str]) -> DataFrame:
        # Arrow needs at least one column to keep the number of rows.
        return self.frame.select([functions.col(own) for own in self._own(names)] or [functions.lit(0)])

    def _own(self, names: Sequence[str]) -> list[str]:
        return [f"c{self.table.names.index(name)}" for name in names]

    @cached_property
    def _session_zone(self) -> str:
        # Serverless Spark does not allow its settings to be read, so the time zone is queried with SQL.
        return str(self.frame.sparkSession.sql("VALUES (current_timezone())").collect()[0][0])


def begin_task() -> Any:
    """Limit plainfeat's threads to the number of CPUs that this Spark task has, and return the task's context."""
    task: Any = TaskContext.get()
    os.environ.setdefault("PLAINFEAT_THREADS", str(task.cpus()))
    return task


def numbered_tables(batches: Batches, rows: int) -> Iterator[tuple[int, pa.Table]]:
    """On an executor, combine Arrow batches into tables of about `rows` rows, each with a globally unique number."""
    groups = group_by_size((batch for batch in batches if batch.num_rows), len, rows)
    return enumerate(map(pa.Table.from_batches, groups), begin_task().partitionId() << CHUNK_BITS)


def map_to_frame(
    frame: DataFrame,
    function: Callable[[Batches], Iterable[tuple[list[pa.ChunkedArray], pl.DataFrame]]],
    leading: Sequence[tuple[str, types.DataType]],
    empty: pl.DataFrame,
) -> DataFrame:
    """Apply `function` to each partition of `frame`, and return its output as a Spark DataFrame.

    `function` yields pairs of a list of Arrow columns and a Polars frame, which are put side by side. `leading` gives
    the names and types of the Arrow columns. `empty` is an empty frame with the same columns as the Polars frame.
    """
    result_types = list(map(_spark_type, empty.dtypes))
    names = _positional_names(len(leading) + empty.width)

    def apply(batches: Batches) -> Batches:
        begin_task()
        for columns, results in function(batches):
            table = pa.table([*columns, *map(_to_arrow, results.get_columns(), result_types)], names=names)
            yield from table.combine_chunks().to_batches(_BATCH_ROWS)

    schema = types.StructType(list(map(types.StructField, names, [*(own for _, own in leading), *result_types])))
    return frame.mapInArrow(apply, schema).toDF(*(name for name, _ in leading), *empty.columns)


def _positional_names(count: int) -> list[str]:
    return [f"c{position}" for position in range(count)]


def _to_chunk(label: str, zones: Mapping[str, str], among: Sequence[str], table: pa.Table, number: int) -> Chunk:
    columns = []
    for name, zone in zones.items():
        values, where = table.column(among.index(name)), f'Column "{name}" of {label}'
        if not (pa.types.is_timestamp(values.type) and values.type.tz):
            columns.append(from_arrow(values, where).rechunk())
            continue
        instants = from_arrow(values.cast(pa.timestamp("us", "UTC")), where).rechunk()
        try:
            columns.append(instants.dt.convert_time_zone(zone))
        except POLARS_FAILURES:
            raise PlainfeatError(
                f'{where} is in Spark\'s time zone, "{zone}", which has no calendar here. Set '
                'spark.sql.session.timeZone to a name such as "Asia/Kolkata" or "UTC".'
            ) from None
    return Chunk(tuple(zones), by_position(columns, table.num_rows), number=number)


def _spark_type(dtype: pl.DataType) -> types.DataType:
    """Return the Spark type for `dtype`. The null type becomes double, because Spark cannot save a null type."""
    if isinstance(dtype, pl.Struct):
        return types.StructType([types.StructField(field.name, _spark_type(field.dtype)) for field in dtype.fields])  # type: ignore[arg-type]
    if isinstance(dtype, pl.Datetime):
        return types.TimestampType() if dtype.time_zone else types.TimestampNTZType()
    return _SPARK_TYPES.get(type(dtype), types.LongType() if dtype.is_integer() else types.DoubleType())


def _to_arrow(values: pl.Series, dtype: types.DataType) -> pa.Array:
    values = values.alias("").cast(pl.Decimal(38, 0)) if dtype == _LONG_INTEGER else values
    # Spark's times have microseconds at most, so finer digits may be dropped.
    return values.to_arrow().cast(_arrow_type(dtype), safe=not values.dtype.is_temporal())


def _arrow_type(dtype: types.DataType) -> pa.DataType:
    # Zoned timestamps are handled here, because the time zone argument of `to_arrow_type` varies by PySpark version.
    if isinstance(dtype, types.StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in dtype.fields])
    return pa.timestamp("us", "UTC") if isinstance(dtype, types.TimestampType) else to_arrow_type(dtype)
