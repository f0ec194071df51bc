"""Runs a job on Spark. Pieces cross each shuffle as Arrow in a binary column, so Spark moves few, large values."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, groupby
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession, functions

from plainfeat.backends.partitions.budget import VARIABLE, chunk_rows, memory_budget
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.job import ROWS, Job
from plainfeat.backends.partitions.logs import RoutedLog, Tally, tally_of
from plainfeat.backends.partitions.pieces import MOST_PIECE_BYTES, Piece
from plainfeat.backends.partitions.scans import Scan, is_in_memory
from plainfeat.backends.partitions.spark.scans import CHUNK_BITS, SparkScan, begin_task, numbered_tables
from plainfeat.backends.partitions.spark.types import arrow_batches, arrow_columns, schema_of, spark_type
from plainfeat.errors import PlainfeatError
from plainfeat.progress import Progress, silently

# The rows as they came. They travel with the pieces, since a second reading might order them differently.
_OWN = "own"


class _Parcel(NamedTuple):
    """A piece as Arrow. `check` tells one reading of a chunk of rows from another."""

    bucket: int
    kind: str
    chunk: int
    start: int
    data: bytes
    check: int = 0

    @classmethod
    def of(cls, piece: Piece, check: int = 0) -> "_Parcel":
        return cls(*piece[:-1], piece.frame.write_ipc_stream(None).getvalue(), check)

    @property
    def piece(self) -> Piece:
        return Piece(*self[:4], pl.read_ipc_stream(self.data))


_PIECES = "bucket long, kind string, chunk long, start long, data binary, check long"
_TYPES = {int: pa.int64(), str: pa.string(), bytes: pa.binary()}
_ARROW_PIECES = pa.schema({name: _TYPES[kind] for name, kind in _Parcel.__annotations__.items()})

Batches = Iterable[pa.RecordBatch]


def session_of(scans: Iterable[Scan]) -> SparkSession:
    return next(scan.frame.sparkSession for scan in scans if isinstance(scan, SparkScan))


def tallies_on_spark(job: Job, progress: Progress) -> list[Tally]:
    return [_tally(route.log, scan, progress) for route, scan in zip(job.routes, job.scans.logs, strict=True)]


def _tally(log: RoutedLog, scan: Scan, progress: Progress) -> Tally:
    """Spark itself finds the records with a gap, where a gap can only be a null."""
    if isinstance(scan, SparkScan) and not log.is_watched and (names := log.columns_with_plain_gaps()):
        scan = scan.where_any_is_null(names)
        if scan.frame.isEmpty():
            return Tally()
    return tally_of(log, scan, progress)


def log_pieces(log: RoutedLog, scan: Scan, session: SparkSession) -> DataFrame:
    def deal(chunk: Chunk) -> list[Piece]:
        return list(log.pieces(log.records(chunk), chunk.number))

    return _pieces(scan, log.survey.names, deal, log.survey.row_bytes, session)


def answers_on_spark(job: Job) -> DataFrame:
    """Steps 1 and 2."""
    session, rows = session_of([job.scans.rows, *job.scans.logs]), job.scans.rows
    if isinstance(rows, SparkScan):
        dealt = _row_pieces(job, rows)
    else:
        dealt = _pieces(rows, job.rows.names, lambda c: job.row_pieces(c, job.row_hashes(c)), job.row_bytes, session)
    if not job.routes:
        return dealt
    logs = [log_pieces(route.log, scan, session) for route, scan in zip(job.routes, job.scans.logs, strict=True)]

    def answer(batches: Batches) -> Iterator[pa.RecordBatch]:
        bucket, held, checks = begin_task().partitionId(), [], {}
        for parcel in _unpacked(batches):
            if parcel.kind == _OWN:
                yield from _packed([parcel])
            else:
                held.append(parcel.piece)
                checks[parcel.kind, parcel.chunk] = parcel.check
        yield from _packed(
            _Parcel.of(piece, checks[ROWS, piece.chunk]) for piece in job.answer(bucket, _emptying(held))
        )

    return in_buckets([dealt, *logs], job.buckets).mapInArrow(answer, _PIECES)


def collected(pieces: DataFrame) -> Iterator[Piece]:
    return (_Parcel(*row).piece for row in pieces.toLocalIterator())


def results_on_spark(job: Job) -> DataFrame:
    """Step 3: the rows in their order, each with its own columns and then its results, which replace any namesakes."""
    rows = job.scans.rows
    assert isinstance(rows, SparkScan)
    names, example = rows.table.names, job.example
    # Told by what Spark does, since serverless Spark refuses to show its settings.
    is_case_sensitive = bool(rows.frame.sparkSession.range(0).drop("ID").columns)
    spelled: Callable[[str], str] = str if is_case_sensitive else str.lower
    taken = set(map(spelled, example.columns))
    kept = [position for position, name in enumerate(names) if spelled(name) not in taken]
    arrival, types = rows.arrival(job.rows.names, names), list(map(spark_type, example.dtypes))

    def finish(batches: Batches) -> Iterator[pa.RecordBatch]:
        begin_task()
        for number, group in groupby(_unpacked(batches), key=lambda parcel: parcel.chunk):
            parcels = sorted(group, key=lambda parcel: parcel.start)
            own = [parcel for parcel in parcels if parcel.kind == _OWN]
            if len({parcel.check for parcel in parcels}) > 1 or not own:
                raise PlainfeatError(
                    "Spark read the rows again after a failure, and they came in another order. Run it again, or "
                    "save or checkpoint the rows first."
                )
            table = pa.concat_tables(pa.ipc.open_stream(parcel.data).read_all() for parcel in own)
            results = job.finish(arrival.chunk(table, number), [each.piece for each in parcels if each.kind != _OWN])
            yield from arrow_batches([*(table.column(position) for position in kept), *arrow_columns(results, types)])

    fields = [*(rows.frame.schema[position].dataType for position in kept), *types]
    pieces = answers_on_spark(job)
    if job.routes:
        partition = functions.shiftright("chunk", CHUNK_BITS)
        count = rows.partition_count()
        # Should there be more partitions this time, the last takes the rest, and the order still holds.
        pieces = pieces.repartitionById(count, functions.least(partition, functions.lit(count - 1)).cast("int"))
        pieces = pieces.sortWithinPartitions("chunk")
    return pieces.mapInArrow(finish, schema_of(fields)).toDF(*(names[position] for position in kept), *example.columns)


def bucket_results(
    log: RoutedLog, scan: Scan, function: Callable[[Sequence[Piece]], pl.DataFrame], example: pl.DataFrame
) -> DataFrame:
    """What a function makes of each bucket of one log."""
    types = list(map(spark_type, example.dtypes))

    def apply(batches: Batches) -> Iterator[pa.RecordBatch]:
        begin_task()
        if pieces := [parcel.piece for parcel in _unpacked(batches)]:
            yield from arrow_batches(arrow_columns(function(pieces), types))

    buckets = in_buckets([log_pieces(log, scan, session_of([scan]))], log.buckets.stop)
    return buckets.mapInArrow(apply, schema_of(types)).toDF(*example.columns)


def in_buckets(pieces: Sequence[DataFrame], buckets: int) -> DataFrame:
    return reduce(DataFrame.union, pieces).repartitionById(buckets, functions.col("bucket").cast("int"))


def _row_pieces(job: Job, rows: SparkScan) -> DataFrame:
    names = rows.table.names
    arrival, size = rows.arrival(job.rows.names, names), chunk_rows(job.row_bytes)

    def deal(batches: Batches) -> Iterator[pa.RecordBatch]:
        for number, table in numbered_tables(batches, size):
            chunk = arrival.chunk(table, number)
            dealt = list(map(_Parcel.of, job.row_pieces(chunk, job.row_hashes(chunk))))
            check = reduce(lambda check, parcel: zlib.crc32(parcel.data, check), dealt, 0)
            bucket = ((number >> CHUNK_BITS) + number) % max(job.buckets, 1)
            step = max(table.num_rows * MOST_PIECE_BYTES // max(table.nbytes, 1), 1)
            starts = range(0, table.num_rows, step)
            own = (_Parcel(bucket, _OWN, number, start, _as_bytes(table.slice(start, step))) for start in starts)
            yield from _packed(parcel._replace(check=check) for parcel in chain(dealt, own))

    return rows.frame.mapInArrow(deal, _PIECES)


def _pieces(
    scan: Scan, names: Sequence[str], deal: Callable[[Chunk], Iterable[Piece]], row_bytes: float, session: SparkSession
) -> DataFrame:
    if isinstance(scan, SparkScan):
        arrival, size = scan.arrival(names), chunk_rows(row_bytes)

        def apply(batches: Batches) -> Iterator[pa.RecordBatch]:
            for number, table in numbered_tables(batches, size):
                yield from _packed(map(_Parcel.of, deal(arrival.chunk(table, number))))

        return scan.select(names).mapInArrow(apply, _PIECES)
    if scan.table.height * row_bytes > memory_budget() and not is_in_memory(scan.table):
        raise PlainfeatError(
            f"{scan.table.label} is too large to send to Spark from here. Read it with spark.read.parquet, "
            f"or raise {VARIABLE}."
        )
    batches = [
        batch for dealt in scan.map(names, deal, row_bytes, silently) for batch in _packed(map(_Parcel.of, dealt))
    ]
    return session.createDataFrame(pa.Table.from_batches(batches, _ARROW_PIECES), _PIECES)


def _packed(parcels: Iterable[_Parcel]) -> Iterator[pa.RecordBatch]:
    return (pa.record_batch([[value] for value in parcel], schema=_ARROW_PIECES) for parcel in parcels)


def _unpacked(batches: Batches) -> Iterator[_Parcel]:
    return (_Parcel(*row) for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))


def _emptying(pieces: list[Piece]) -> Iterator[Piece]:
    """So that their memory is freed once they have been read."""
    while pieces:
        yield pieces.pop()


def _as_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())
