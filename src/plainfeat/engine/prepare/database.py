"""Opens the user's tables as event logs, and caches the work that doesn't depend on the prediction rows."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from datetime import date, datetime
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.caching import BoundedCache, Cache
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.logs import Log, read_log
from plainfeat.engine.prepare.rollups import RollupBuilder
from plainfeat.engine.prepare.sources import NO_READINGS, Readings, Sources, reads_any
from plainfeat.engine.prepare.spans import is_in_bulk
from plainfeat.engine.times.clock import NEVER, Clock, day_of, zone_of
from plainfeat.engine.windows.selections import GroupedLog
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Places
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table


class Database:
    """The user's tables, which are opened and read as event logs when they are first needed.

    - `readings`: the type and format with which to parse each column, as saved at fit.
    - `learning`: whether to infer the type and format of columns that are not in `readings`, as is done at fit.
    - `is_complete`: whether child tables already have the columns that they inherit from their parent tables.
    """

    # True if the user's tables are read unchanged. It is False in subclasses that index them or add records to them.
    reads_tables_as_given = True

    def __init__(
        self,
        tables: Mapping[str, object],
        readings: Readings = NO_READINGS,
        learning: bool = False,
        *,
        is_complete: bool = False,
    ) -> None:
        self.sources, self.learning = Sources(tables, readings, learning, not is_complete), learning
        self._logs: dict[tuple[TableSpec, Standpoint, bool], Log] = {}
        self._extents: dict[Log, tuple[int, int]] = {}
        self._spans: dict[Log, tuple[int, int]] = {}
        self._ignores_strays = True

    def taking_all_dates(self) -> Self:
        """Return a copy that includes outlier dates when it finds the start and end of an event log."""
        other = copy(self)
        other._spans, other._ignores_strays = {}, False
        return other

    def replacing(self, tables: Mapping[str, Table]) -> Self:
        """Return a copy of this database, in which `tables` replace the event tables with the same names."""
        other = copy(self)
        other.sources = self.sources.replacing(tables)
        other._logs = {key: log for key, log in self._logs.items() if not reads_any(key[0], tables)}
        return other

    def table(self, name: str) -> Table:
        return self.sources.table(name)

    def readings(self) -> dict[str, dict[str, Reading]]:
        """Return the type and format with which each column has been read so far, by table."""
        return self.sources.readings()

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        self.sources.preload(spec, formulas)

    def new_cache(self, rows: int, most_bytes: int) -> Cache:
        return BoundedCache(most_bytes)

    def time_column(self, spec: TableSpec) -> pl.Series:
        if spec.time is None:
            raise PlainfeatError(f'"{spec.name}" is a lookup, so it has no times. Use a table of events.')
        return self.sources.cells(spec.stored).read(spec.time, "time")

    def own_standpoint(self, spec: TableSpec) -> Standpoint:
        """Return the time zone and resolution of the table's times. Use this if there are no prediction times."""
        stored, times = spec.stored, [self.time_column(spec)]
        if (known := stored.record_known.known_column) is not None:
            times.append(self.sources.cells(stored).read(known, "time"))
        clock = Clock.fitting(*times)
        zone = zone_of(times[0]) or spec.zone or clock.zone
        return Standpoint(Clock(zone, clock.unit), True, self.sources.cells(stored).words(str(spec.time)))

    def log(self, spec: TableSpec, standpoint: Standpoint, in_hindsight: bool = False) -> Log:
        """Return the table `spec` as an event log. The result is cached.

        `in_hindsight` matters only for a table made by grouping records. If it is True, each group uses all its
        records, even those that were not yet available at the prediction time.
        """
        key = (spec, standpoint, in_hindsight and spec.rollup is not None)
        if key not in self._logs:
            if spec.rollup is None:
                self._logs[key] = read_log(spec, self.sources, standpoint)
            else:
                builder = RollupBuilder(spec, self.log(spec.rollup.source, standpoint, in_hindsight))
                self._logs[key] = builder.in_hindsight() if in_hindsight else builder.as_known()
        return self._logs[key]

    def grouped(self, log: Log, key: Sequence[KeyColumn], cache: Cache) -> tuple[GroupedLog, Places]:
        """Group a log by the prediction rows' `key`. Also return each row's group code, with -1 for a null key."""
        # Records that match no prediction row are not grouped. That is quickest when the log is used only once.
        index = KeyIndex(key)
        codes = index.find(log.key)
        self.sources.check_joined(codes, key, log.key)
        return GroupedLog(log, codes, index.size, cache), index.codes

    def whole_log(self, log: Log) -> Log:
        """Return the log with all entities' records. In subclasses, `log` may hold only one batch's entities."""
        return log

    def extent(self, log: Log) -> tuple[int, int]:
        """Return a log's earliest and latest time as integer timestamps, or `NEVER, -NEVER` if it is empty."""
        if log not in self._extents:
            times = log.times if log.is_usable is None else log.times[log.is_usable]
            self._extents[log] = int(times.min(initial=NEVER)), int(times.max(initial=-NEVER))
        return self._extents[log]

    def span(self, spec: TableSpec) -> tuple[datetime, datetime]:
        """Return the first time in a log, and the time up to which the log is complete. Ignore outlier dates."""
        standpoint = self.own_standpoint(spec)
        first, end = self.span_ticks(spec, standpoint)
        if first == NEVER:
            raise PlainfeatError(f"There is no record with a key and a time in {self.table(spec.stored.name).label}.")
        # Databases often write "never" as a date in the year 1 or 9999. Times are clipped to one day inside Python's
        # range of dates, so that they stay valid in any time zone.
        limits = [
            day * DAY_SECONDS * standpoint.clock.per_second for day in (day_of(date.min) + 1, day_of(date.max) - 1)
        ]
        ends = standpoint.clock.series(np.array([min(max(ticks, limits[0]), limits[1]) for ticks in (first, end)]))
        return ends[0], ends[1]

    def span_ticks(self, spec: TableSpec, standpoint: Standpoint) -> tuple[int, int]:
        """Return the start and the end of a log as integer timestamps. An empty log gives `NEVER, -NEVER`.

        The end is the latest value in the log's time column, or in its `known` column, which says when each record
        became available. If that value is a date, the end is the following midnight.
        """
        stored = spec.stored
        log, cells = self.log(stored, standpoint), self.sources.cells(stored)
        if log not in self._spans:
            first, end = NEVER, -NEVER
            for name in (name for name in (stored.time, stored.record_known.known_column) if name is not None):
                moments = standpoint.passing(cells, name)
                # A date that is too late to fit in an integer timestamp is stored as NEVER - 1. Such dates are ignored.
                counts = (moments < NEVER - 1) & (True if log.is_usable is None else log.is_usable)
                if self._ignores_strays and stored.role == "events":
                    counts[counts] = is_in_bulk(log.clock.days(moments[counts]))
                if name == stored.time:
                    first = int(log.times.min(initial=NEVER, where=counts))
                last = int(moments.max(initial=-NEVER, where=counts))
                if cells.read(name, "time").dtype == pl.Date:
                    last += 1
                # Scheduled events, such as bookings, have times in the future. So the end of such a log is the latest
                # time at which a record was entered, which is in its `known` column.
                end = last if stored.scheduled else max(end, last)
            self._spans[log] = first, end
        return self._spans[log]

    def records(self, spec: TableSpec, formulas: Sequence[Node]) -> list[pl.Series]:
        """Return each formula's value for every record, in the table's order. Future values are not hidden."""
        self.preload(spec, formulas)
        if spec.rollup:
            scope = self.log(spec, self.own_standpoint(spec), in_hindsight=True).scope
        else:
            scope = Scope(self.sources.cells(spec), self.sources, None)
        known: dict[Node, pl.Series] = {}
        return [scope.values(formula, known) for formula in formulas]
