"""Results in the types that Spark has."""

from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import to_arrow_type

from plainfeat.backends.partitions.spark.scans import column_name

# Spark copies a batch whole before it reads it.
_BATCH_ROWS = 20_000
_WHOLE = types.DecimalType(38, 0)
_PLAIN: dict[type, types.DataType] = {
    pl.Boolean: types.BooleanType(),
    pl.String: types.StringType(),
    pl.Enum: types.StringType(),
    pl.Date: types.DateType(),
    pl.Duration: types.DayTimeIntervalType(),
    pl.UInt64: _WHOLE,
    pl.Int128: _WHOLE,
}


def spark_type(dtype: pl.DataType) -> types.DataType:
    """A column with no type at all becomes numbers, since Spark can't save one of its own null type."""
    if isinstance(dtype, pl.Struct):
        return types.StructType([types.StructField(field.name, spark_type(field.dtype)) for field in dtype.fields])  # type: ignore[arg-type]
    if isinstance(dtype, pl.Datetime):
        return types.TimestampType() if dtype.time_zone else types.TimestampNTZType()
    return _PLAIN.get(type(dtype), types.LongType() if dtype.is_integer() else types.DoubleType())


def schema_of(fields: Sequence[types.DataType]) -> types.StructType:
    return types.StructType([types.StructField(column_name(position), each) for position, each in enumerate(fields)])


def arrow_columns(frame: pl.DataFrame, wanted: Sequence[types.DataType]) -> list[pa.Array]:
    columns = []
    for given, dtype in zip(frame.get_columns(), wanted, strict=True):
        values = given.alias("").cast(pl.Decimal(38, 0)) if dtype == _WHOLE else given
        # Spark's times end at microseconds.
        columns.append(values.to_arrow().cast(_arrow_type(dtype), safe=not values.dtype.is_temporal()))
    return columns


def _arrow_type(dtype: types.DataType) -> pa.DataType:
    """PySpark's versions differ in how they are told a timestamp's zone, so it is asked only about other types."""
    if isinstance(dtype, types.StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in dtype.fields])
    return pa.timestamp("us", "UTC") if isinstance(dtype, types.TimestampType) else to_arrow_type(dtype)


def arrow_batches(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Iterator[pa.RecordBatch]:
    table = pa.table(list(columns), names=list(map(column_name, range(len(columns)))))
    yield from table.combine_chunks().to_batches(_BATCH_ROWS)
