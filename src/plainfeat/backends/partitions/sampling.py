"""Samples entities, each with all its records, so that the feature search can run on data that fits in memory.

The keys are divided into many small groups, called slots, by their hash. A first pass over the data counts the records
in each slot. Slots are then chosen in a seeded random order until the memory is full, and a second pass fetches their
records. This way, the size of the sample is known before anything is fetched.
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

# Keys are hashed into 2 ** _SLOT_BITS groups (slots), and whole slots are sampled. This is enough slots for a sample to
# nearly fill the memory limit, and few enough to count cheaply.
_SLOT_BITS = 14
_SLOTS = 1 << _SLOT_BITS
# Small tables are kept whole instead of sampled. Together they may use at most this share of the sample's memory.
_SMALL_TABLES_SHARE = 0.25


@dataclass(frozen=True)
class Outside:
    """A table that is stored outside memory. `names` lists the columns that the feature search may read."""

    scan: Scan
    names: list[str]
    row_bytes: float

    @classmethod
    def of(cls, table: Table, definitions: Sequence[Node | TableSpec] | None) -> Self:
        """Wrap `table`, and measure the bytes per row.

        If `definitions` is given, only the columns that those definitions mention are used.
        """
        scan, names = scan_of(table), table.names if definitions is None else mentioned_columns(table, definitions)
        return cls(scan, names, scan.head(names).row_bytes)

    @property
    def size(self) -> float:
        return self.scan.table.height * self.row_bytes

    def open(self, *chunks: Chunk) -> Table:
        """Concatenate fetched chunks into a table. Any column that was not fetched is filled with nulls."""
        table, chunk = self.scan.table, Chunk(chunks[0].names, pl.concat([c.frame for c in chunks], rechunk=True))
        nulls = pl.Series(dtype=pl.Null).clear(chunk.height)
        columns = [chunk.column(name) if name in chunk.names else nulls for name in table.names]
        return ChunkReader.of(table).open(Chunk(tuple(table.names), by_position(columns, chunk.height)), learning=True)

    def head(self) -> Table:
        """Return the first `LARGE_SAMPLE` records. That is enough to see repeated keys, even in a huge log."""
        return self.open(self.scan.head(self.names, LARGE_SAMPLE))


@dataclass(frozen=True)
class EntitySample:
    """The prediction rows of a sample of entities, with the related tables that were fetched for them.

    - `places`: the index of each sampled row in the full table, or None if that table has no row order.
    - `by`: the key columns by which the rows were sampled.
    - `cut`: the names of the tables that were reduced to the records of the sampled entities.
    """

    rows: Table
    places: Integers | None
    by: tuple[tuple[str, ...], ...] = ()
    tables: Mapping[str, Table] = field(default_factory=dict)
    cut: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Sampler:
    """Draws a sample of entities that fits in memory. Each entity keeps all its rows and records.

    `rows` is the table of prediction rows. If the prediction rows will be generated from the event log `log`, then
    `rows` holds that log's records instead.
    """

    database: Database
    rows: Table
    log: TableSpec | None
    outside: Mapping[Table, Outside]
    columns: Mapping[str, Column]
    seed: int
    progress: Progress

    def draw(self, specs: Sequence[TableSpec], nodes: Sequence[Node], entity: tuple[str, ...]) -> EntitySample:
        """Draw the sample of entities. `specs` holds the declaration of each table that the search reads."""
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
        """Return the names of the tables that must be read whole instead of being sampled.

        A table can be sampled only if it is always joined directly to the prediction rows, and always by the same key.
        """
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
        """Sample about `share` of the rows. An entity's rows are all kept or all dropped."""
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
            # If there is no entity column, each row is sampled independently, by a hash of its row number.
            opened, positions = keys.reader.open(chunk), pl.Series(np.arange(chunk.height) + chunk.number)
            key = [KeyColumn(use.read(opened), "") for use in uses.values()] or [KeyColumn(positions, "")]
            return hash_keys(key, date_columns(key))

        def take(chunk: Chunk) -> tuple[Chunk, Integers]:
            kept = np.flatnonzero(chosen[_slots(hashes_of(chunk))])
            return chunk.take(kept), kept + chunk.number

        # On Spark, row numbers depend on the chunk size, which depends on `row_bytes`. So this counting pass must use
        # the same `row_bytes` as the fetching pass below.
        chosen = self._choose_slots(replace(keys, row_bytes=outside.row_bytes), hashes_of, share)
        chunks, positions = zip(*outside.scan.map(outside.names, take, outside.row_bytes, self.progress), strict=True)
        places = None if is_on_spark(table) else np.concatenate(positions)
        return EntitySample(outside.open(*chunks), places, (entity,) if uses else ())

    def _thin(self, sample: EntitySample, log: PartitionedLog, share: float) -> EntitySample:
        """Drop entities from `sample` until the remaining entities have at most `share` of the records in `log`."""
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
            # The earliest and latest records are kept even if their entities were not sampled. They show when the log
            # starts and ends, which decides whether the log covers the whole period of a label.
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
        """Choose random slots (groups of keys with the same hash prefix) that hold at most `share` of the table.

        Return one flag for each slot. A slot that does not fit, such as one with a very frequent key, is skipped.
        """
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
    """Return the share of each table to sample, so that the tables fit in memory together."""
    limit = _SMALL_TABLES_SHARE * sample_bytes() / len(sizes)
    small = sum(size for size in sizes if size <= limit)
    share = min((sample_bytes() - small) / max(sum(sizes) - small, 1), 1.0)
    return [1.0 if size <= limit else share for size in sizes]


def _slots(hashes: Hashes) -> Integers:
    return (hashes >> np.uint64(64 - _SLOT_BITS)).astype(np.int64)
