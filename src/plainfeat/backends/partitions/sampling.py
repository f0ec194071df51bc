"""A sample of entities that fits in memory, each with its whole history, for the search to work on.

Keys fall into slots by their hash. One pass counts each slot's records, slots are taken in a seeded random order while
they fit, and a second pass fetches them. So the size of the sample is known before anything is fetched.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from plainfeat.backends.partitions.budget import VARIABLE, sample_bytes
from plainfeat.backends.partitions.chunks import Chunk, ChunkReader, Hashes, date_columns, hash_keys, is_among
from plainfeat.backends.partitions.logs import HashedRecords, Lookups, PartitionedLog, ScanSummary, key_of, read_lookup
from plainfeat.backends.partitions.proxies import extreme_positions
from plainfeat.backends.partitions.reads import TypedRead, mentioned_columns, parts_within, snapshot_nodes
from plainfeat.backends.partitions.scans import Scan, is_on_spark
from plainfeat.backends.partitions.survey import Survey, scan_of, survey
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Link, LookupValue, Node, TableSpec
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.progress import Progress
from plainfeat.tables.table import Table
from plainfeat.thresholds import LARGE_SAMPLE

# Enough slots to fill the memory closely, and few enough that each chunk's counts are small.
_SLOT_BITS = 14
_SLOTS = 1 << _SLOT_BITS
# Tables that together take no more than this share of the sample's memory are kept whole.
_SMALL_TABLES_SHARE = 0.25


@dataclass(frozen=True)
class Outside:
    """A table that is not in memory. `names` are the columns that the search may read."""

    scan: Scan
    names: list[str]
    row_bytes: float

    @classmethod
    def of(cls, table: Table, definitions: Sequence[Node | TableSpec] | None) -> Self:
        """Measure the columns that the definitions mention, or every column if `definitions` is None."""
        scan, names = scan_of(table), table.names if definitions is None else mentioned_columns(table, definitions)
        return cls(scan, names, scan.head(names).row_bytes)

    @property
    def size(self) -> float:
        return self.scan.table.height * self.row_bytes

    def open(self, *chunks: Chunk) -> Table:
        """Join fetched chunks into a table, in which the columns that were not fetched are null."""
        table, chunk = self.scan.table, Chunk(chunks[0].names, pl.concat([c.frame for c in chunks], rechunk=True))
        nulls = pl.Series(dtype=pl.Null).clear(chunk.height)
        columns = [chunk.column(name) if name in chunk.names else nulls for name in table.names]
        return ChunkReader.of(table).open(Chunk(tuple(table.names), by_position(columns, chunk.height)), learning=True)

    def head(self) -> Table:
        """Return the first records: enough to show that keys repeat, even in a log that has millions of keys."""
        return self.open(self.scan.head(self.names, LARGE_SAMPLE))


@dataclass(frozen=True)
class EntitySample:
    """The sampled `rows`, with the `tables` that were fetched for them.

    places: the rows' positions in their table, or None if it has no order.
    by: the keys by which the rows were sampled.
    cut: the names of the tables that hold only these rows' records.
    """

    rows: Table
    places: Integers | None
    by: tuple[tuple[str, ...], ...] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    cut: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Sampler:
    """Draws an `EntitySample`. If the rows are to be made from a `log`, then `rows` is that log's table."""

    database: Database
    rows: Table
    log: TableSpec | None
    outside: Mapping[Table, Outside]
    columns: Mapping[str, Column]
    seed: int
    progress: Progress

    def draw(self, specs: Sequence[TableSpec], nodes: Sequence[Node], entity: tuple[str, ...]) -> EntitySample:
        """Draw the sample. `specs` declares each stored table that is read."""
        others = {spec.name: spec for spec in specs if self.database.table(spec.name) in self.outside}
        if self.log is not None:
            others.pop(self.log.name, None)
        whole = self._needed_whole(specs, nodes)
        sizes = {name: self._outside(spec).size for name, spec in others.items() if name not in whole}
        own_size = self.outside[self.rows].size if self.rows in self.outside else 0.0
        own_share, *shares = _shares([own_size, *sizes.values()])
        cut = {name: share for name, share in zip(sizes, shares, strict=True) if share < 1}

        sample = self._sample_rows(entity, own_share)
        logs = {name: self._partitioned(others[name], sample.rows) for name in cut}
        for name, log in logs.items():
            sample = self._thin(sample, log, cut[name])
        tables = {name: self._records_of(sample.rows, log) for name, log in logs.items()}
        for name, spec in others.items():
            if name not in cut and is_on_spark((outside := self._outside(spec)).scan.table):
                tables[name] = outside.open(read_lookup(outside.scan, outside.names))
        if self.log is not None:
            tables[self.log.name] = sample.rows
        return replace(sample, tables=tables, cut=frozenset(cut))

    def _outside(self, spec: TableSpec) -> Outside:
        return self.outside[self.database.table(spec.name)]

    def _needed_whole(self, specs: Sequence[TableSpec], nodes: Sequence[Node]) -> set[str]:
        """Return the names of the tables that can't be sampled, since they are not joined by one key of the rows."""
        parts = list(parts_within((*specs, *nodes)))
        names = {part.lookup.name for part in parts if isinstance(part, Link)}
        names |= {part.table.name for part in parts if isinstance(part, LookupValue) and part.via}
        for spec in specs:
            keys = {(other.key, other.on) for other in specs if other.name == spec.name}
            is_in_rows = all(name in self.log.on if self.log else self.rows.has(name) for name in spec.on)
            if not (spec.on and len(keys) == 1 and is_in_rows):
                names.add(spec.name)
        return names

    def _sample_rows(self, entity: tuple[str, ...], share: float) -> EntitySample:
        """Return about this share of the rows, with all the rows of each sampled entity."""
        table = self.rows
        if share == 1 and not is_on_spark(table):
            return EntitySample(table, np.arange(table.height))
        outside = self.outside[table]
        if share == 1:
            return EntitySample(outside.open(outside.scan.head(outside.names, table.height)), None)
        if self.log is not None:
            log = self._partitioned(self.log, None)
            chosen = self._choose_slots(log.survey, lambda chunk: log.records(chunk).hashes, share)
            return EntitySample(self._fetch(log, lambda records: chosen[_slots(records.hashes)]), None, (self.log.on,))
        uses = {table.find(n): TypedRead(n, "key", self.columns.get(n, UNDECLARED)) for n in entity if table.has(n)}
        keys = survey(table, uses, self.progress)

        def hashes_of(chunk: Chunk) -> Hashes:
            # Rows with no entity are sampled one by one, by their positions.
            opened, positions = keys.reader.open(chunk), pl.Series(np.arange(chunk.height) + chunk.number)
            key = [KeyColumn(use.read(opened), "") for use in uses.values()] or [KeyColumn(positions, "")]
            return hash_keys(key, date_columns(key))

        def take(chunk: Chunk) -> tuple[Chunk, Integers]:
            kept = np.flatnonzero(chosen[_slots(hashes_of(chunk))])
            return chunk.take(kept), kept + chunk.number

        # On Spark the positions depend on the size of the chunks, so both passes must use the same size.
        chosen = self._choose_slots(replace(keys, row_bytes=outside.row_bytes), hashes_of, share)
        chunks, positions = zip(*outside.scan.map(outside.names, take, outside.row_bytes, self.progress), strict=True)
        places = None if is_on_spark(table) else np.concatenate(positions)
        return EntitySample(outside.open(*chunks), places, (entity,) if uses else ())

    def _thin(self, sample: EntitySample, log: PartitionedLog, share: float) -> EntitySample:
        """Drop entities from the sample until their records are no more than this share of the log."""
        wanted = pl.Series(hashes := self._row_hashes(sample.rows, log)).unique().to_numpy()

        def wanted_hashes(chunk: Chunk) -> Hashes:
            own = log.records(chunk).hashes
            return own[is_among(own, wanted)]

        if (is_kept := self._choose_slots(log.survey, wanted_hashes, share)[_slots(hashes)]).all():
            return sample
        places = None if sample.places is None else sample.places[is_kept]
        return EntitySample(sample.rows.take(is_kept), places, tuple(dict.fromkeys([*sample.by, log.spec.on])))

    def _records_of(self, rows: Table, log: PartitionedLog) -> Table:
        wanted = pl.Series(self._row_hashes(rows, log)).unique().to_numpy()

        def is_wanted(records: HashedRecords) -> Flags:
            is_kept = is_among(records.hashes, wanted).copy()
            # The first and last records of any entity show how far the log goes, and so which labels are settled.
            is_kept[extreme_positions(records.times)] = True
            return is_kept

        return self._fetch(log, is_wanted)

    def _partitioned(self, spec: TableSpec, rows: Table | None) -> PartitionedLog:
        lookups = Lookups.of(self.database, snapshot_nodes(spec, None) if spec.derived else [])
        log = PartitionedLog.of(spec, self.database.table(spec.name), [], lookups, self.progress)
        if rows is None:
            return log
        return replace(log, by_day=date_columns(key_of(log.database(), spec), self._row_key(rows, spec.on)))

    def _row_key(self, rows: Table, on: Sequence[str]) -> list[KeyColumn]:
        if self.log is None:
            cells = StoredCells(rows, None, self.columns)
            return [KeyColumn(cells.read(name, "key"), cells.words(name)) for name in on]
        own = dict(zip(self.log.on, key_of(Database({self.log.name: rows}, is_complete=True), self.log), strict=False))
        return [own[name] for name in on]

    def _row_hashes(self, rows: Table, log: PartitionedLog) -> Hashes:
        return hash_keys(self._row_key(rows, log.spec.on), log.by_day)

    def _fetch(self, log: PartitionedLog, is_wanted: Callable[[HashedRecords], Flags]) -> Table:
        def fetch(chunk: Chunk) -> tuple[Chunk, ScanSummary]:
            records = log.records(chunk)
            return records.filter(is_wanted(records)).chunk, log.summarise(records)

        outside = self._outside(log.spec)
        chunks, summaries = zip(*outside.scan.map(outside.names, fetch, outside.row_bytes, self.progress), strict=True)
        log.warn_of_left_out(self.database, log.combine(summaries))
        return outside.open(*chunks)

    def _choose_slots(self, table: Survey, hashes_of: Callable[[Chunk], Hashes], share: float) -> Flags:
        """Choose slots that hold at most this share of a table. Skip a slot that doesn't fit, such as a busy key's."""
        parts = table.map(lambda chunk: np.bincount(_slots(hashes_of(chunk)), minlength=_SLOTS), self.progress)
        counts, chosen, room = np.asarray(sum(parts)), np.zeros(_SLOTS, np.bool_), share * table.height
        for slot in np.random.default_rng(self.seed).permutation(_SLOTS).tolist():
            if counts[slot] <= room:
                chosen[slot], room = True, room - counts[slot]
        if counts.any() and not counts[chosen].any():
            raise PlainfeatError(
                f"No entity of {table.reader.label} has so few records that a search could hold them. "
                f"Raise {VARIABLE}, or pass a part of the table."
            )
        return chosen


def _shares(sizes: Sequence[float]) -> list[float]:
    """Return the share of each table that fits in memory, given the tables' sizes."""
    limit = _SMALL_TABLES_SHARE * sample_bytes() / len(sizes)
    small = sum(size for size in sizes if size <= limit)
    share = min((sample_bytes() - small) / max(sum(sizes) - small, 1), 1.0)
    return [1.0 if size <= limit else share for size in sizes]


def _slots(hashes: Hashes) -> Integers:
    return (hashes >> np.uint64(64 - _SLOT_BITS)).astype(np.int64)
