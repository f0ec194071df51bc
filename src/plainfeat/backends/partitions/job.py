"""Features for many rows, in three steps that each need only a part of the data.

1. Each chunk of a log, and of the rows, is dealt to buckets by the hash of its key. Each log has its own buckets.
2. In a bucket, the engine works out that log's aggregates. They go back to the chunk that their rows came from.
3. With all its aggregates, a chunk of rows gets its formulas, its lookups and a model's effects.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.backends.partitions.budget import bucket_bytes, working_bytes
from plainfeat.backends.partitions.chunks import Chunk, conformed
from plainfeat.backends.partitions.hashing import Hashes, dated_parts, hashes_of
from plainfeat.backends.partitions.logs import RECORDS, RoutedLog, key_of
from plainfeat.backends.partitions.lookups import Lookups
from plainfeat.backends.partitions.opening import scan_of
from plainfeat.backends.partitions.pieces import Piece, dealt, pieces_of
from plainfeat.backends.partitions.reads import questions_by_log, reads_of_rows
from plainfeat.backends.partitions.scans import Scan
from plainfeat.backends.partitions.survey import Survey, survey
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.numpy_columns import Values
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.plans import Plan
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import localised, zone_of
from plainfeat.errors import PlainfeatWarning
from plainfeat.progress import Progress
from plainfeat.tables.table import Table

ROWS, ANSWERS = "rows", "answers"
# A column of rows and of answers: each row's place in its chunk.
_PLACE = "place"
# A bucket reuses little but its windows' bounds.
_SHARED_BYTES = 1 << 26

# From a batch to its results. On Spark it has to be pickled.
Work = Callable[[Batch], pl.DataFrame]


class AnsweredBatch(Batch):
    """Rows whose aggregates were worked out elsewhere. Its database has only the lookups."""

    is_whole = False

    def __init__(self, batch: Batch, columns: Mapping[str, Column], answers: Mapping[Node, pl.Series]) -> None:
        super().__init__(batch.database, batch.rows, batch.time, columns)
        self._answers: dict[Node, Values] = dict(answers)

    def evaluate(self, nodes: Sequence[Node] | Plan) -> list[Values]:
        nodes = nodes.nodes if isinstance(nodes, Plan) else nodes
        return [self.scope.evaluate(node, self._answers) for node in nodes]


@dataclass(frozen=True)
class Route:
    """One log, the aggregates and trends that are asked of it, and the rows' columns that those need."""

    log: RoutedLog
    questions: tuple[Node, ...]
    row_names: tuple[str, ...]
    rows_at_once: int


@dataclass(frozen=True)
class Scans:
    rows: Scan
    logs: Sequence[Scan]


@dataclass(frozen=True)
class Job:
    rows: Survey
    time: str | None
    columns: Mapping[str, Column]
    lookups: Lookups
    routes: tuple[Route, ...]
    work: Work
    scans: Scans

    @classmethod
    def of(
        cls,
        batch: Batch,
        columns: Mapping[str, Column],
        nodes: Sequence[Node],
        work: Work,
        progress: Progress,
    ) -> Self:
        by_log, columns = questions_by_log(nodes), dict(columns)
        scans = Scans(scan_of(batch.rows), [scan_of(batch.database.table(spec.name)) for spec in by_log])
        lookups = Lookups.of(batch.database, nodes)
        rows = survey(scans.rows, reads_of_rows(batch.rows, nodes, batch.time, columns), progress)
        example = Batch(lookups.database(), rows.reader.open(rows.examples), batch.time, columns)
        routes: list[Route] = []
        for (spec, questions), scan in zip(by_log.items(), scans.logs, strict=True):
            log = RoutedLog.of(spec, scan, nodes, lookups, progress)
            row_size = working_bytes(0, 0, 1, rows.row_bytes, len(questions))
            first = routes[-1].log.buckets.stop if routes else 0
            log = replace(
                log,
                buckets=range(first, first + len(log.buckets) + int(rows.height * row_size / bucket_bytes())),
                by_day=dated_parts(key_of(log.example(), spec), example.scope.key(spec.on)),
                zone=zone_of(localised(example.at, spec.zone)),
            )
            row_names = tuple(reads_of_rows(batch.rows, questions, batch.time, columns))
            routes.append(Route(log, questions, row_names, max(int(bucket_bytes() / row_size), 1)))
        job = cls(rows, batch.time, columns, lookups, tuple(routes), work, scans)
        job.example  # noqa: B018 (most refusals come here, before any long work)
        return job

    def __getstate__(self) -> dict[str, object]:
        """An executor gets its chunks from Spark."""
        return {name: value for name, value in vars(self).items() if name != "scans"}

    @property
    def buckets(self) -> int:
        return self.routes[-1].log.buckets.stop if self.routes else 0

    @property
    def row_bytes(self) -> float:
        """Of a row with its answers and its results."""
        return self.rows.row_bytes + 8 * max(sum(len(route.questions) for route in self.routes), self.example.width)

    @cached_property
    def example(self) -> pl.DataFrame:
        """No rows, and the columns and types of the results."""
        places = pl.Series(np.arange(self.rows.examples.height))
        answers = [[*frame.get_columns(), places] for frame in self._example_answers]
        return self._worked(self.rows.examples, answers).clear()

    def row_hashes(self, chunk: Chunk) -> list[Hashes]:
        """For each route."""
        batch = self.batch(self.lookups.database(), self.rows.checked(chunk))
        return [hashes_of(batch.scope.key(route.log.spec.on), route.log.by_day) for route in self.routes]

    def row_pieces(self, chunk: Chunk, hashes: Sequence[Hashes]) -> Iterator[Piece]:
        for route, own in zip(self.routes, hashes, strict=True):
            frame = chunk.only(route.row_names).frame.with_row_index(_PLACE)
            yield from dealt(frame, own, route.log.buckets, ROWS, chunk.number)

    def answer(self, bucket: int, pieces: Iterable[Piece]) -> Iterator[Piece]:
        """The aggregates for a bucket's rows. Where one key has very many rows, they take turns."""
        number, route = next((n, route) for n, route in enumerate(self.routes) if bucket in route.log.buckets)
        by_kind: dict[str, list[Piece]] = defaultdict(list)
        for piece in pieces:
            by_kind[piece.kind].append(piece)
        if not by_kind[ROWS]:
            return
        database = route.log.bucket(by_kind.pop(RECORDS, []))
        for turn in _turns(by_kind[ROWS], route.rows_at_once):
            rows = pl.concat([frame for _, frame in turn], rechunk=True)
            answers = self._answers(route, database, Chunk(route.row_names, rows.drop(_PLACE)))
            answers = conformed(answers, self._example_answers[number].schema).with_columns(rows[_PLACE])
            start = 0
            for chunk, frame in turn:
                yield from pieces_of(answers.slice(start, frame.height), bucket, ANSWERS, chunk)
                start += frame.height

    def finish(self, chunk: Chunk, pieces: Iterable[Piece]) -> pl.DataFrame:
        """The results for a chunk of rows, from all its answers."""
        if chunk.height == 0:
            return self.example
        return conformed(self._worked(chunk, self._by_route(pieces)), self.example.schema)

    @cached_property
    def _example_answers(self) -> list[pl.DataFrame]:
        with warnings.catch_warnings(action="ignore", category=PlainfeatWarning):
            return [self._answers(route, route.log.example(), self.rows.examples) for route in self.routes]

    def batch(self, database: Database, rows: Table) -> Batch:
        return Batch(database, rows, self.time, self.columns, _SHARED_BYTES)

    def _answers(self, route: Route, database: Database, rows: Chunk) -> pl.DataFrame:
        return by_position(self.batch(database, self.rows.reader.open(rows)).values(route.questions), rows.height)

    def _by_route(self, pieces: Iterable[Piece]) -> list[list[pl.Series]]:
        held = list(pieces)
        frames = ([piece.frame for piece in held if piece.bucket in route.log.buckets] for route in self.routes)
        return [pl.concat(own, rechunk=False).get_columns() for own in frames]

    def _worked(self, chunk: Chunk, answers: Sequence[list[pl.Series]]) -> pl.DataFrame:
        """Each route's columns end with the rows' places. They are used up one by one, so none is held twice."""
        known: dict[Node, pl.Series] = {}
        for route, columns in zip(self.routes, answers, strict=True):
            places = np.empty(chunk.height, np.uint32)
            places[columns.pop().to_numpy()] = np.arange(chunk.height, dtype=np.uint32)
            order = pl.Series(places)
            known |= {node: columns.pop(0).rechunk().gather(order).alias("") for node in route.questions}
        batch = self.batch(self.lookups.database(), self.rows.checked(chunk))
        return self.work(AnsweredBatch(batch, self.columns, known))


def _turns(pieces: Iterable[Piece], most_rows: int) -> Iterator[list[tuple[int, pl.DataFrame]]]:
    turn: list[tuple[int, pl.DataFrame]] = []
    rows = 0
    for piece in pieces:
        turn.append((piece.chunk, frame := piece.frame))
        if (rows := rows + frame.height) >= most_rows:
            yield turn
            turn, rows = [], 0
    if turn:
        yield turn
