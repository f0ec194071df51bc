"""A batch of rows with their tables, for which any feature definitions can be computed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import as_time
from plainfeat.definitions.nodes import Node, TableSpec, Trend
from plainfeat.definitions.windows import LastEvents, Window
from plainfeat.engine.aggregate.histories import Histories
from plainfeat.engine.caching import MEMORY_BYTES, cached_property
from plainfeat.engine.columns.numpy_columns import Values, as_series, single
from plainfeat.engine.columns.values import blanked, is_empty, nulls, numbers_of, presence, stretched
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.plans import Plan, earlier_count
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.prepare.children import FAR_AHEAD
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.serve.single_row import SingleRow, SingleRowCells
from plainfeat.engine.times.clock import ALWAYS, Clock, Unit, fits_nanoseconds, localised, needs_nanoseconds, zone_of
from plainfeat.engine.windows.queries import Queries
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, without
from plainfeat.tables.table import Table


class Batch:
    """The rows to compute features for, and the tables that they need. `time` names the prediction time column."""

    # False if this batch is one part of a larger batch, which has already read and checked the tables.
    is_whole = True

    def __init__(
        self,
        database: Database,
        rows: Table,
        time: str | None,
        columns: Mapping[str, Column] = {},
        memory_bytes: int = MEMORY_BYTES,
    ) -> None:
        self.database, self.rows, self.time = database, rows, time
        self._cells = (SingleRowCells if isinstance(rows, SingleRow) else StoredCells)(rows, None, columns)
        self._cache = database.new_cache(rows.height, memory_bytes)
        self._histories: dict[tuple[TableSpec, bool], Histories] = {}
        self._grouped: dict[Log, Histories] = {}

    @cached_property
    def at(self) -> pl.Series:
        return as_series(self._at)

    @cached_property
    def _at(self) -> Values:
        if self.time is None:
            # If there is no prediction time, features can use only tables that have no time column. A prediction time
            # far in the future makes all their records available.
            return stretched(single(FAR_AHEAD), self.rows.height)
        return self._cells.values(self.time, "moment")

    def values(self, nodes: Sequence[Node] | Plan) -> list[pl.Series]:
        """Compute each feature definition, and return one series for each."""
        return [as_series(values) for values in self.evaluate(nodes)]

    def evaluate(self, nodes: Sequence[Node] | Plan) -> list[Values]:
        """Return the same columns as `values`, without converting NumPy columns to series."""
        plan = nodes if isinstance(nodes, Plan) else Plan.of(nodes)
        if not isinstance(self.rows, SingleRow):
            self._preload(plan)
        scope = self.scope
        known: dict[Node, Values] = {}
        for (spec, in_hindsight), own in plan.aggregates.items():
            known.update(self.histories(spec, in_hindsight).aggregates(own))
        for trend, (formula, window) in plan.trends.items():
            known[trend] = blanked(scope.evaluate(formula, known), self._is_wholly_observed(trend, window, known))
        return [scope.evaluate(node, known) for node in plan.nodes]

    def histories(self, spec: TableSpec, in_hindsight: bool) -> Histories:
        """Return the records of the table `spec`, grouped by key.

        With `in_hindsight`, as for a target, data that became available after the prediction time can be read too.
        """
        if (found := self._histories.get((spec, in_hindsight))) is None:
            standpoint, at, observed_from = self._times_for(spec)
            log = self.database.log(spec, standpoint, in_hindsight)
            if log not in self._grouped:
                self._grouped[log] = self._group(log, standpoint, at, observed_from)
            found = self._grouped[log]
            found = self._histories[spec, in_hindsight] = replace(found, in_hindsight=True) if in_hindsight else found
        return found

    @cached_property
    def scope(self) -> Scope:
        """The `Scope` that evaluates formulas on the rows. It hides values not yet known at the prediction time."""
        if self.time is None:
            return Scope(self._cells, self.database.sources, None)
        standpoint = self._standpoint(self._at, Clock.fitting(self._at))
        as_of = standpoint.clock.ticks(self._at, missing=ALWAYS)
        return Scope(self._cells, self.database.sources, standpoint, as_of=as_of)

    def moments_of(self, given: str | date | float, spec: TableSpec) -> Values:
        """Return `given` (a column name or one fixed time) as a time for each row, in the time zone of `spec`."""
        times = self.scope.column(given, "time", spec.clock) if isinstance(given, str) else single(as_time(given))
        return stretched(localised(times, spec.zone), self.rows.height)

    def _preload(self, plan: Plan) -> None:
        """Read all the columns that the plan needs from each file in one pass."""
        self.rows.preload(name for name in (*plan.columns, self.time) if name and self.rows.has(name))
        for (spec, _), own in plan.aggregates.items():
            self.database.preload(spec, (part for node in own for part in (node.where, node.argument) if part))

    def _is_wholly_observed(self, trend: Trend, window: Window, known: Mapping[Node, Values]) -> Flags:
        """Return a mask of the rows for which both time windows that `trend` compares were fully observed.

        `window` is the earlier of the two windows.
        """
        if isinstance(window, LastEvents):
            return np.equal(numbers_of(known[earlier_count(trend)]), window.count)
        return self.histories(trend.recent.table, False).queries.rows_observing(window)

    def _times_for(self, spec: TableSpec) -> tuple[Standpoint, Values, Values | None]:
        """Return the time settings, prediction times and observation start times for reading the table `spec`.

        The settings (`Standpoint`) are the time zone and resolution. The times are in the table's time zone.
        """
        at, times = localised(self._at, spec.zone), self.database.time_column(spec)
        if is_empty(at):
            at = nulls(len(at), pl.Datetime("us", self.database.own_standpoint(spec).clock.zone))
        observed_from = None if spec.observed_from is None else self.moments_of(spec.observed_from, spec)
        unit = self._unit_for(spec, times, (at,) if observed_from is None else (at, observed_from))
        return self._standpoint(at, Clock(zone_of(at), unit)), at, observed_from

    def _unit_for(self, spec: TableSpec, times: pl.Series, own: tuple[Values, ...]) -> Unit:
        """Choose microseconds or nanoseconds as the unit for comparing a table's `times` with `own`.

        `own` holds the time columns of the prediction rows. Nanosecond timestamps cover only the years 1677 to 2262. So
        `own` is treated as microseconds, unless its values would lose precision.
        """
        unit = Clock.fitting(times, *filter(needs_nanoseconds, own)).unit
        if unit == "us" or fits_nanoseconds(own[0]):
            return unit
        if any(map(needs_nanoseconds, (times, *own))):
            raise PlainfeatError(
                f"Some prediction times in {self._cells.words(str(self.time))} are before 1677 or after 2262, which "
                f'times in nanoseconds can\'t reach. Round the times of "{spec.name}" and the rows to microseconds.'
            )
        return "us"

    def _standpoint(self, at: Values, clock: Clock) -> Standpoint:
        words = self._cells.words(str(self.time))
        if self.database.sources.is_serving:
            # When serving, `is_at_midnight` is always False, so that all requests share one cached index of each log.
            # Otherwise the first request at midnight would rebuild every index.
            return Standpoint(clock, False, words)
        ticks = clock.ticks(as_series(at).drop_nulls() if at.has_nulls() else at)
        # The first 16 times are checked first, because they are usually enough to find one that is not midnight.
        is_at_midnight = all(np.array_equal(some, clock.rounded_down(some)) for some in (ticks[:16], ticks))
        return Standpoint(clock, is_at_midnight, words)

    def _group(self, log: Log, standpoint: Standpoint, at: Values, observed_from: Values | None) -> Histories:
        spec = log.spec
        grouped, codes = self.database.grouped(log, self.scope.key(spec.on), self._cache)
        for times in (at, observed_from):
            if times is not None and times.has_nulls():
                codes = without(codes, presence(times))
        starts = None
        if observed_from is not None:
            given = spec.observed_from
            words = self._cells.words(given) if isinstance(given, str) else f'observed_from of "{spec.name}"'
            starts = standpoint.ticks(observed_from, words, spec.zone)
        queries = Queries(codes, grouped.size, log.clock.ticks(at), starts, log.clock, log.is_dated)
        return Histories(grouped, queries, self._cache)
