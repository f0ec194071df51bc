"""Runs a partitioned computation of features on Spark.

Data is shuffled as whole Arrow tables, each stored in one binary cell, so Spark moves a few large values instead of
many rows.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions

from plainfeat.backends.partitions.budget import VARIABLE, chunk_rows, memory_budget
from plainfeat.backends.partitions.chunks import Chunk, Piece, piece_slices
from plainfeat.backends.partitions.job import ROWS, Job
from plainfeat.backends.partitions.logs import PartitionedLog, ScanSummary
from plainfeat.backends.partitions.scans import is_in_memory
from plainfeat.backends.partitions.spark import frames
from plainfeat.backends.partitions.spark.frames import CHUNK_BITS, Batches, SparkScan
from plainfeat.backends.partitions.survey import Survey
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress, silently

# This kind of `Piece` holds prediction rows with all their original columns. These pieces travel through Spark's
# shuffles with the other data, because a second read of the rows might return them in a different order.
_ORIGINAL = "original"


class _Parcel(NamedTuple):
    """A `Piece` (a part of a table) whose data is serialised as Arrow bytes, so that Spark can shuffle it.

    `checksum` is used to detect that Spark read a chunk of rows twice and got different data.
    """

    bucket: int
    kind: str
    chunk: int
    start: int
    data: bytes
    checksum: int = 0

    @classmethod
    def of(cls, piece: Piece, checksum: int = 0) -> "_Parcel":
        return cls(*piece[:-1], piece.frame.write_ipc_stream(None).getvalue(), checksum)

    @property
    def piece(self) -> Piece:
        return Piece(*self[:4], pl.read_ipc_stream(self.data))


_SCHEMA = "bucket long, kind string, chunk long, start long, data binary, checksum long"
_ARROW_TYPES = {int: pa.int64(), str: pa.string(), bytes: pa.binary()}
_ARROW_SCHEMA = pa.schema({name: _ARROW_TYPES[kind] for name, kind in _Parcel.__annotations__.items()})


def read_summary(log: PartitionedLog, progress: Progress) -> ScanSummary:
    """Scan an event log, and return its summary.

    The summary counts the records with a missing key or time, and holds a sample for each of `log.choosers`. With no
    choosers only that count is needed, so Spark first filters out the complete records, which is faster.
    """
    scan = log.survey.scan
    if isinstance(scan, SparkScan) and not log.choosers and (names := _key_and_time_if_plain(log)):
        if (scan := scan.where_any_is_null(names)).frame.isEmpty():
            return ScanSummary()
        log = replace(log, survey=replace(log.survey, scan=scan))
    return log.read_summary(progress)


def collect_aggregates(job: Job) -> Iterator[Piece]:
    """For prediction rows that are on this machine, compute the aggregates on Spark and fetch them."""
    session = next(scan.frame.sparkSession for log in job.logs if isinstance(scan := log.survey.scan, SparkScan))
    rows = _split(job.rows, job.row_pieces, job.row_bytes, session)
    return (_Parcel(*row).piece for row in _aggregate(job, rows).toLocalIterator())


def results(job: Job) -> DataFrame:
    """Return a Spark DataFrame of the prediction rows, in their original order, with the result columns added.

    A result column replaces an input column that has the same name.
    """
    rows = job.rows.scan
    assert isinstance(rows, SparkScan)
    names, size = rows.table.names, chunk_rows(job.row_bytes)
    # Serverless Spark hides its settings. To test if column names are case-sensitive, drop "ID" from a frame with "id".
    fold: Callable[[str], str] = str if rows.frame.sparkSession.range(0).drop("ID").columns else str.lower
    replaced = set(map(fold, job.empty_results.columns))
    kept = [position for position, name in enumerate(names) if fold(name) not in replaced]
    to_chunk = rows.converter(job.rows.names, names)

    def split(batches: Batches) -> Batches:
        for number, table in frames.numbered_tables(batches, size):
            parcels = list(map(_Parcel.of, job.row_pieces(to_chunk(table, number))))
            checksum = reduce(lambda checksum, parcel: zlib.crc32(parcel.data, checksum), parcels, 0)
            yield from _pack(parcel._replace(checksum=checksum) for parcel in parcels)
            bucket = ((number >> CHUNK_BITS) + number) % max(job.buckets, 1)
            for start, length in piece_slices(table.num_rows, table.nbytes):
                data = _to_bytes(table.slice(start, length))
                yield from _pack([_Parcel(bucket, _ORIGINAL, number, start, data, checksum)])

    def finish(batches: Batches) -> Iterator[tuple[list[pa.ChunkedArray], pl.DataFrame]]:
        for number, group in groupby(_unpack(batches), key=lambda parcel: parcel.chunk):
            parcels = sorted(group, key=lambda parcel: parcel.start)
            originals = [pa.ipc.open_stream(each.data).read_all() for each in parcels if each.kind == _ORIGINAL]
            if len({parcel.checksum for parcel in parcels}) > 1 or not originals:
                raise PlainfeatError(
                    "Spark read the rows again after a failure, and they came in another order. Run it again, or "
                    "save or checkpoint the rows first."
                )
            table, aggregates = pa.concat_tables(originals), (each.piece for each in parcels if each.kind != _ORIGINAL)
            yield [table.column(position) for position in kept], job.finish(to_chunk(table, number), aggregates)

    pieces = rows.frame.mapInArrow(split, _SCHEMA)
    if job.logs:
        count = rows.partition_count()
        # Spark may read the rows into more partitions than `count`. The extra partitions are merged into the last one,
        # which keeps the rows in order.
        partition = functions.least(functions.shiftright("chunk", CHUNK_BITS), functions.lit(count - 1)).cast("int")
        pieces = _aggregate(job, pieces).repartitionById(count, partition).sortWithinPartitions("chunk")
    leading = [(names[position], rows.frame.schema[position].dataType) for position in kept]
    return frames.map_to_frame(pieces, finish, leading, job.empty_results)


def map_buckets(
    log: PartitionedLog, function: Callable[[Iterable[Piece]], pl.DataFrame], empty: pl.DataFrame
) -> DataFrame:
    """Apply `function` to each bucket of a log that is on Spark.

    `empty` is a frame with the columns and types that `function` returns.
    """
    assert isinstance(log.survey.scan, SparkScan)
    buckets = _shuffle([_split_log(log, log.survey.scan.frame.sparkSession)], log.buckets.stop)
    return frames.map_to_frame(buckets, lambda batches: [([], function(p.piece for p in _unpack(batches)))], [], empty)


def _aggregate(job: Job, row_pieces: DataFrame) -> DataFrame:
    """Split the logs into hash buckets, one per Spark partition, and compute the aggregates for `row_pieces`."""

    def aggregate(batches: Batches) -> Batches:
        bucket, held, checksums = frames.begin_task().partitionId(), [], {}
        for parcel in _unpack(batches):
            if parcel.kind == _ORIGINAL:
                yield from _pack([parcel])
            else:
                held.append(parcel.piece)
                checksums[parcel.kind, parcel.chunk] = parcel.checksum
        # The list is emptied as it is read, so that each piece's memory can be freed.
        pieces = job.aggregate(bucket, (held.pop() for _ in range(len(held))))
        yield from _pack(_Parcel.of(piece, checksums[ROWS, piece.chunk]) for piece in pieces)

    logs = [_split_log(log, row_pieces.sparkSession) for log in job.logs]
    return _shuffle([row_pieces, *logs], job.buckets).mapInArrow(aggregate, _SCHEMA)


def _shuffle(pieces: Sequence[DataFrame], buckets: int) -> DataFrame:
    return reduce(DataFrame.union, pieces).repartitionById(buckets, functions.col("bucket").cast("int"))


def _split_log(log: PartitionedLog, session: SparkSession) -> DataFrame:
    return _split(log.survey, lambda chunk: log.pieces(log.records(chunk), chunk.number), log.survey.row_bytes, session)


def _split(
    table: Survey, split: Callable[[Chunk], Iterable[Piece]], row_bytes: float, session: SparkSession
) -> DataFrame:
    """Apply `split` to each chunk of a local or Spark table, and return the pieces as a Spark DataFrame."""

    def pack(chunk: Chunk) -> list[pa.RecordBatch]:
        return list(_pack(map(_Parcel.of, split(chunk))))

    if isinstance(scan := table.scan, SparkScan):
        return scan.map_chunks(table.names, pack, row_bytes, _SCHEMA)
    if table.height * row_bytes > memory_budget() and not is_in_memory(scan.table):
        raise PlainfeatError(
            f"{scan.table.label} is too large to send to Spark from here. Read it with spark.read.parquet, "
            f"or raise {VARIABLE}."
        )
    batches = [batch for packed in scan.map(table.names, pack, row_bytes, silently) for batch in packed]
    return session.createDataFrame(pa.Table.from_batches(batches, _ARROW_SCHEMA), _SCHEMA)


def _key_and_time_if_plain(log: PartitionedLog) -> list[str]:
    """Return the names of the log's key and time columns, if `IS NULL` finds all their missing values.

    Otherwise return an empty list. For example, `IS NULL` does not find a code such as -999 that means "missing".
    """
    spec, table = log.spec, log.survey.reader.open(log.survey.examples)
    names = [*spec.key, str(spec.time)]
    if any(name in dict(spec.derived) or spec.column(name).codes for name in names):
        return []

    def is_plain(name: str) -> bool:
        dtype, reading = table.stored(name).dtype, table.frozen.get(name)
        is_kept_text = dtype == pl.String and reading is not None and reading.type == "text" and not reading.tidy
        return dtype.is_integer() or dtype.is_temporal() or is_kept_text

    own_names = [table.own_name(name) or "" for name in names]
    return own_names if all(map(is_plain, own_names)) else []


def _pack(parcels: Iterable[_Parcel]) -> Batches:
    return (pa.record_batch([[value] for value in parcel], schema=_ARROW_SCHEMA) for parcel in parcels)


def _unpack(batches: Batches) -> Iterator[_Parcel]:
    return (_Parcel(*row) for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))


def _to_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())
