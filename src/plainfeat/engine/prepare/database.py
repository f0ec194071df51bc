"""The user's tables as logs: everything that can be worked out before the rows are known."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.memory import Memory
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.logs import Log, read_log
from plainfeat.engine.prepare.rollups import RollingUp
from plainfeat.engine.prepare.sources import NO_READINGS, Readings, Sources, reads_any
from plainfeat.engine.prepare.spans import bulk_of, daily_counts
from plainfeat.engine.times.clock import NEVER, Clock, zone_of
from plainfeat.engine.windows.selections import Grouped
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, Integers, Places
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

# From 2 January of the year 1 to 30 December 9999, counted from 1970.
_CALENDAR_SECONDS = (-62_135_510_400, 253_402_128_000)


class Database:
    """`readings` fixes how columns are read. While `learning`, those not yet fixed are worked out from their values."""

    # False where the tables were indexed or amended after they were given.
    reads_tables_as_given = True

    def __init__(
        self,
        tables: Mapping[str, object],
        readings: Readings = NO_READINGS,
        learning: bool = False,
        *,
        is_complete: bool = False,
    ) -> None:
        """`is_complete` where the tables are parts of ones that have their parents' columns already."""
        self.sources, self.learning = Sources(tables, readings, learning, not is_complete), learning
        self._logs: dict[tuple[TableSpec, Standpoint, bool], Log] = {}
        self._extents: dict[Log, tuple[int, int]] = {}
        self._spans: dict[Log, tuple[int, int]] = {}
        self._ignores_strays = True

    def taking_all_dates(self) -> Self:
        """The same tables, whose spans run from their very first record to their very last."""
        other = copy(self)
        other._spans, other._ignores_strays = {}, False
        return other

    def replacing(self, tables: Mapping[str, Table]) -> Self:
        """With other records for some tables of events."""
        other = copy(self)
        other.sources = self.sources.replacing(tables)
        other._logs = {key: log for key, log in self._logs.items() if not reads_any(key[0], tables)}
        return other

    def table(self, name: str) -> Table:
        return self.sources.table(name)

    def readings(self) -> dict[str, dict[str, Reading]]:
        """How each column that has been used was read, by table."""
        return self.sources.readings()

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        self.sources.preload(spec, formulas)

    def memory(self, rows: int, most_bytes: int) -> Memory:
        """Where a batch of so many rows keeps its shared work."""
        return Memory(most_bytes)

    def time_column(self, spec: TableSpec) -> pl.Series:
        if spec.time is None:
            raise PlainfeatError(f'"{spec.name}" is a lookup, so it has no times. Use a table of events.')
        return self.sources.cells(spec.stored).read(spec.time, "time")

    def standpoint(self, at: pl.Series, clock: Clock, words: str) -> Standpoint:
        """For looking at the tables from these prediction times."""
        ticks = clock.ticks(at.drop_nulls() if at.has_nulls() else at)
        # The first few usually settle it.
        is_at_midnight = all(np.array_equal(some, clock.rounded_down(some)) for some in (ticks[:16], ticks))
        return Standpoint(clock, is_at_midnight, words)

    def own_standpoint(self, spec: TableSpec) -> Standpoint:
        """For looking at a log with no prediction times: on the clock of its own times."""
        stored, times = spec.stored, [self.time_column(spec)]
        if (known := stored.record_known.known_column) is not None:
            times.append(self.sources.cells(stored).read(known, "time"))
        clock = Clock.fitting(*times)
        zone = zone_of(times[0]) or spec.zone or clock.zone
        return Standpoint(Clock(zone, clock.unit), True, self.sources.cells(stored).words(str(spec.time)))

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        """Only a rollup has other records in hindsight."""
        key = (spec, standpoint, in_hindsight and spec.rollup is not None)
        if key not in self._logs:
            if spec.rollup is None:
                self._logs[key] = read_log(spec, self.sources, standpoint)
            else:
                rolling = RollingUp(spec, self.log(spec.rollup.source, standpoint, in_hindsight))
                self._logs[key] = rolling.in_hindsight() if in_hindsight else rolling.as_known()
        return self._logs[key]

    def grouped(self, log: Log, key: Sequence[KeyColumn], memory: Memory) -> tuple[Grouped, Places]:
        """The log grouped for rows with this key, and each row's code in it. A null key has -1."""
        # Only the records of the rows' own keys are grouped, which is quickest for one use.
        index = KeyIndex(key)
        codes = index.find(log.key)
        self.sources.check_joined(codes, key, log.key)
        return Grouped(log, codes, index.size, memory), index.codes

    def whole_log(self, log: Log) -> Log:
        """The log of every key, where `log` may hold only those of one batch."""
        return log

    def extent(self, log: Log) -> tuple[int, int]:
        """Its earliest and latest time. An empty log ends before it starts."""
        if log not in self._extents:
            times = log.times if log.is_usable is None else log.times[log.is_usable]
            self._extents[log] = int(times.min(initial=NEVER)), int(times.max(initial=-NEVER))
        return self._extents[log]

    def span(self, spec: TableSpec) -> tuple[datetime, datetime]:
        """The first time in a log, and the moment up to which it is known. Stray dates of events don't count."""
        standpoint = self.own_standpoint(spec)
        first, end = self.span_ticks(spec, standpoint)
        if first == NEVER:
            raise PlainfeatError(f"There is no record with a key and a time in {self.table(spec.stored.name).label}.")
        # In a zone, the "never" of a database can fall outside Python's calendar.
        limits = [ticks * standpoint.clock.per_second for ticks in _CALENDAR_SECONDS]
        ends = standpoint.clock.series(np.array([min(max(ticks, limits[0]), limits[1]) for ticks in (first, end)]))
        return ends[0], ends[1]

    def span_ticks(self, spec: TableSpec, standpoint: Standpoint) -> tuple[int, int]:
        """It ends with its last time or `known`, and for a date, with that day. An empty log ends before it starts."""
        stored = spec.stored
        log, cells = self.log(stored, standpoint), self.sources.cells(stored)
        if log not in self._spans:
            first, end = NEVER, -NEVER
            for name in (name for name in (stored.time, stored.record_known.known_column) if name is not None):
                moments = standpoint.passing(cells, name)
                # A date far beyond the clock's reach ends a tick before NEVER.
                counts = (moments < NEVER - 1) & (True if log.is_usable is None else log.is_usable)
                if self._ignores_strays and stored.role == "events":
                    counts[counts] = _is_in_bulk(log.clock.days(moments[counts]))
                if name == stored.time:
                    first = int(log.times.min(initial=NEVER, where=counts))
                last = int(moments.max(initial=-NEVER, where=counts))
                last += cells.read(name, "time").dtype == pl.Date
                # The times of a plan run past the export, so only its `known` shows when that was.
                end = last if stored.scheduled else max(end, last)
            self._spans[log] = first, end
        return self._spans[log]

    def records(self, spec: TableSpec, formulas: Sequence[Node]) -> list[pl.Series]:
        """Each formula for every record, in the table's order and with nothing masked."""
        self.preload(spec, formulas)
        if spec.rollup:
            scope = self.log(spec, self.own_standpoint(spec), in_hindsight=True).scope
        else:
            scope = Scope(self.sources.cells(spec), self.sources, None)
        known: dict[Node, pl.Series] = {}
        return [scope.values(formula, known) for formula in formulas]


def _is_in_bulk(days: Integers) -> Flags:
    active, counts = daily_counts(days)
    bulk = active[bulk_of(active, counts)]
    return np.asarray((days >= bulk.min(initial=NEVER)) & (days <= bulk.max(initial=-NEVER)))
