"""A table of records on its way to the buckets of its keys."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np
import polars as pl

from plainfeat.backends.partitions.budget import bucket_count, working_bytes
from plainfeat.backends.partitions.chunks import Chunk
from plainfeat.backends.partitions.hashing import Hashes, dated_parts, hashes_of
from plainfeat.backends.partitions.lookups import Lookups
from plainfeat.backends.partitions.pieces import Piece, dealt
from plainfeat.backends.partitions.proxies import (
    SAMPLED_KEYS,
    SAMPLED_RECORDS,
    extreme_places,
    lowest_keys,
    telling_records,
)
from plainfeat.backends.partitions.reads import reads_of_log
from plainfeat.backends.partitions.scans import Scan, is_on_spark
from plainfeat.backends.partitions.survey import Survey, survey
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import by_position, presence
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import left_out_words
from plainfeat.engine.times.clock import localised
from plainfeat.kernels.arrays import Flags
from plainfeat.kernels.draws import drawn_below
from plainfeat.progress import Progress
from plainfeat.tables.table import Table

RECORDS = "records"


def key_of(database: Database, spec: TableSpec) -> list[KeyColumn]:
    return Scope(database.sources.cells(spec), database.sources, None).key(spec.key)


@dataclass(frozen=True)
class Records:
    """The records of a chunk that have a key and a time. `gaps` names the columns in which others lacked one."""

    chunk: Chunk
    hashes: Hashes
    times: list[pl.Series]
    left_out: int
    gaps: frozenset[str]

    def only(self, is_kept: Flags) -> Self:
        kept = np.flatnonzero(is_kept)
        times = [values.gather(kept) for values in self.times]
        return replace(self, chunk=self.chunk.take(kept), hashes=self.hashes[kept], times=times)


@dataclass(frozen=True)
class Tally:
    """What has to be known of a whole log: how many records were left out, and a few that can stand in for all.

    The three kinds of those are for the three parts of a `LogEvidence`.
    """

    left_out: int = 0
    gaps: frozenset[str] = field(default_factory=frozenset)
    proxies: Chunk | None = None
    sample: Chunk | None = None
    keyed: Chunk | None = None


@dataclass(frozen=True)
class RoutedLog:
    """spec: of a stored table. by_day: as for `hashes_of`. has_order: whether the table's order breaks ties.

    zone: where the prediction times' days begin. is_watched: whether a tally keeps proxies.
    asked: the hashes of a sample of the rows' keys, which has all of theirs up to `asked_up_to`. With it, a
    tally also keeps what the checks of a batch need.
    """

    spec: TableSpec
    survey: Survey
    lookups: Lookups
    buckets: range
    by_day: tuple[bool, ...]
    has_order: bool
    zone: str | None
    is_watched: bool = False
    asked: Hashes | None = None
    asked_up_to: int = 0

    @classmethod
    def of(cls, spec: TableSpec, scan: Scan, nodes: Sequence[Node], lookups: Lookups, progress: Progress) -> Self:
        """With buckets and a zone to suit the log alone."""
        found = survey(scan, reads_of_log(scan.table, spec, nodes), progress)
        example = lookups.database({spec.name: found.reader.open(found.examples)})
        buckets = range(bucket_count(working_bytes(found.height, found.row_bytes, 0, 0, 0)))
        by_day = dated_parts(key_of(example, spec))
        zone = None if spec.time is None else example.own_standpoint(spec).clock.zone
        return cls(spec, found, lookups, buckets, by_day, not is_on_spark(scan.table), zone)

    def example(self) -> Database:
        """With two made-up records whose columns have the log's types."""
        return self.lookups.database({self.spec.name: self.survey.reader.open(self.survey.examples)})

    def records(self, chunk: Chunk) -> Records:
        spec = self.spec
        database = self.lookups.database({spec.name: self.survey.checked(chunk)})
        key, cells = key_of(database, spec), database.sources.cells(spec)
        times = [cells.read(name, "time") for name in (spec.time, spec.record_known.known_column) if name is not None]
        needed = {name: part.values for name, part in zip(spec.key, key, strict=False)}
        needed |= {} if spec.time is None else {spec.time: times[0]}
        hashes = hashes_of(key, self.by_day)
        gaps = {name: presence(values) for name, values in needed.items() if values.has_nulls()}
        if not gaps:
            return Records(chunk, hashes, times, 0, frozenset())
        is_usable = reduce(np.logical_and, gaps.values())
        return Records(chunk, hashes, times, int(np.count_nonzero(~is_usable)), frozenset(gaps)).only(is_usable)

    def columns_with_plain_gaps(self) -> list[str]:
        """The key and the time, if a record can lack one only by holding a null there."""
        table, names = self.example().table(self.spec.name), [*self.spec.key, str(self.spec.time)]
        own = [table.own_name(name) or "" for name in names]
        if any(name in dict(self.spec.derived) or self.spec.column(name).codes for name in names):
            return []

        def is_plain(name: str) -> bool:
            dtype, reading = table.stored(name).dtype, table.frozen.get(name)
            is_kept_text = dtype == pl.String and reading is not None and reading.type == "text" and not reading.tidy
            return dtype.is_integer() or dtype.is_temporal() or is_kept_text

        return own if all(map(is_plain, own)) else []

    def warn(self, database: Database, tally: Tally) -> None:
        if tally.left_out and self.spec.time is not None:
            lacking = [name for name in (*self.spec.key, self.spec.time) if name in tally.gaps]
            words = left_out_words(tally.left_out, self.survey.reader.label, self.spec, lacking)
            database.sources.warn_once(self.spec.name, words)

    def pieces(self, records: Records, number: int) -> Iterator[Piece]:
        return dealt(records.chunk.frame, records.hashes, self.buckets, RECORDS, number)

    def tally(self, records: Records) -> Tally:
        if not self.is_watched:
            return Tally(records.left_out, records.gaps)
        if self.asked is None:
            return Tally(records.left_out, records.gaps, self._telling(records))
        identities = records.hashes.view(np.int64) + records.times[0].to_physical().to_numpy()
        sample = records.chunk.take(drawn_below(identities, SAMPLED_RECORDS / max(self.survey.height, 1)))
        return Tally(records.left_out, records.gaps, self._telling(records), sample, self._keyed(records))

    def merged(self, first: Tally, second: Tally) -> Tally:
        def joined(*chunks: Chunk | None) -> Chunk:
            return Chunk.joined([chunk for chunk in chunks if chunk is not None])

        both = Tally(first.left_out + second.left_out, first.gaps | second.gaps)
        if first.proxies is None and second.proxies is None:
            return both
        both = replace(both, proxies=self._telling(self.records(joined(first.proxies, second.proxies))))
        if self.asked is None:
            return both
        keyed = self._keyed(self.records(joined(first.keyed, second.keyed)))
        return replace(both, sample=joined(first.sample, second.sample), keyed=keyed)

    def stand_in(self, chunk: Chunk | None) -> Table:
        return self.survey.reader.open(chunk or self._chunk_of([]))

    def _telling(self, records: Records) -> Chunk:
        telling = telling_records(localised(records.times[0], self.zone), records.hashes, self.zone)
        return records.chunk.take(np.union1d(telling, extreme_places(records.times)))

    def _keyed(self, records: Records) -> Chunk:
        """A record of each key that was asked for, and of as many that no row has."""
        low = np.flatnonzero(records.hashes <= np.uint64(self.asked_up_to))
        is_asked = pl.Series(records.hashes[low]).is_in(pl.Series(self.asked).implode()).to_numpy()
        parts = [part[lowest_keys(records.hashes[part], SAMPLED_KEYS)] for part in (low[is_asked], low[~is_asked])]
        return records.chunk.take(np.concatenate(parts))

    def bucket(self, pieces: Sequence[Piece]) -> Database:
        """With the records of one bucket."""
        ordered = sorted(pieces, key=lambda piece: (piece.chunk, piece.start))
        chunk = self._chunk_of([piece.frame for piece in ordered])
        return self.lookups.database({self.spec.name: self.survey.reader.open(self._with_ties_in_order(chunk))})

    def _chunk_of(self, frames: Sequence[pl.DataFrame]) -> Chunk:
        return Chunk(self.survey.names, pl.concat(frames or [self.survey.examples.frame.clear()], rechunk=True))

    def _with_ties_in_order(self, chunk: Chunk) -> Chunk:
        """By the rule of `ties`. Only records that share their key and time need sorting."""
        if self.has_order or chunk.height < 2:
            return chunk
        database = self.lookups.database({self.spec.name: self.survey.reader.open(chunk)})
        moment = [*(part.values for part in key_of(database, self.spec)), database.time_column(self.spec)]
        hashes = by_position(moment).hash_rows().to_numpy()
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if len(repeated) == 0:
            return chunk
        tied = pl.Series(hashes).is_in(pl.Series(repeated).implode()).arg_true().to_numpy()
        order = np.arange(chunk.height, dtype=np.uint32)
        by = sorted(chunk.frame.columns, key=lambda name: chunk.frame.schema[name] in (pl.Date, pl.Datetime))
        order[tied] = tied[chunk.frame[tied].select(pl.arg_sort_by(by)).to_series().to_numpy()]
        return chunk.take(order)


def tally_of(log: RoutedLog, scan: Scan, progress: Progress) -> Tally:
    tallies = scan.map(log.survey.names, lambda chunk: log.tally(log.records(chunk)), log.survey.row_bytes, progress)
    return reduce(log.merged, tallies, Tally())
