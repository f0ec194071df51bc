"""Makes prediction rows from an event log: at regular times for training, or at one time for scoring."""

from collections.abc import Callable
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.requests import arguments
from plainfeat.api.results import Results, in_frame_type_of
from plainfeat.backends.partitions.reads import snapshot_nodes, stored_tables
from plainfeat.backends.partitions.scans import is_on_spark, needs_partitions
from plainfeat.definitions.builders.expressions import Feature, formula_node
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Lookup
from plainfeat.definitions.durations import Length
from plainfeat.definitions.nodes import Call, Node, TableSpec, all_of, tables_in
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import NO_READINGS, ROWS, Readings
from plainfeat.engine.snapshots import (
    AT,
    Moment,
    holds_for,
    key_readings,
    membership,
    moment_on_clock,
    snapshot_columns,
    snapshot_condition,
    snapshot_rows,
    snapshot_times,
)
from plainfeat.engine.times.clock import localised
from plainfeat.errors import PlainfeatError
from plainfeat.models.question import Population
from plainfeat.tables.formats.databases import fetch_whole, opened
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.backends.partitions.entities import Entities


def snapshots(
    table: History,
    tables: object,
    every: Length = "month",
    where: Feature | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
    population: Lookup | None = None,
) -> Any:
    """Return one row for each entity and prediction time, with the entity's key and the time `at`.

    The rows are sorted by `at` and then by key. An entity gets rows only after its first record is known. An error is
    raised if there would be more than 50 million rows before `where` is applied.

    If the log is on Spark and no `population` is given, the result is a Spark DataFrame in no particular order.

    Parameters
    ----------
    table : Events or Versions
        The log whose entities get rows.
    tables : mapping or database
        The data of that log, and of any table that `where` reads.
    every : str or int, default "month"
        "hour", "day", "week", "month", "quarter" or "year" for the start of each, or a length such as "14d".
        If the log's time is a number, this is a whole number, and so is `at`.
    where : Feature, optional
        A condition that an entity must meet at a prediction time to get a row. If the table's `observed_from` is a
        column name, it is not applied to this condition.
    start, end : str, date, datetime or int, optional
        The earliest and latest time. By default the times begin once every window in `where` lies within the log,
        and end with the log.
    population : Lookup, optional
        A table that lists the entities. Each entity gets rows between its `since` and `until` times, even if it has no
        record in the log.

    Examples
    --------
    >>> import polars as pl, plainfeat as pf
    >>> from datetime import date
    >>> log = pl.DataFrame({"customer": ["a", "b", "a"], "day": [date(2024, 1, 9), date(2024, 2, 3), date(2024, 3, 5)]})
    >>> rows = pf.snapshots(pf.Events("visits", key="customer", time="day"), {"visits": log})
    >>> [(customer, at.month) for customer, at in rows.rows()]
    [('a', 2), ('a', 3), ('b', 3)]
    """
    if not isinstance(table, History):
        raise PlainfeatError(f"snapshots takes a pf.Events or pf.Versions first; got {type(table).__name__}.")
    given = condition = None if where is None else formula_node(where)
    if table._where is not None:
        has_record = (table.count() > 0).node
        condition = has_record if condition is None else Call("and", (has_record, condition))
    spec, lookup = table.spec, arguments.population_lookup(population, table.spec)
    members = lookup.spec if lookup else None
    log = SnapshotLog(tables, spec, all_of(membership(members), condition), members=members)
    rows = log.rows(snapshot_times(log.span, spec, every, given, start, end))
    stored = log.database.table(spec.stored.name)
    return rows if is_on_spark(stored) else in_frame_type_of(stored, rows)


class SnapshotLog:
    """An event log opened for making snapshots, which are rows with an entity's key and a prediction time.

    `span` is the `Database` from which the log's first and last times are read. For a log that is too large for memory,
    it holds only a small sample that covers the same days.
    """

    def __init__(
        self,
        tables: object,
        spec: TableSpec,
        where: Node | None,
        readings: Readings = NO_READINGS,
        members: TableSpec | None = None,
    ) -> None:
        with opened(tables) as named:
            database = Database(named, readings)
            fetch_whole(database.sources.source(table.name) for table in stored_tables(snapshot_nodes(spec, where)))
        self.database, self._spec, self._where, self._members = database, spec, where, members
        self._entities: Entities | None = None
        database.sources.declare(table for node in snapshot_nodes(spec, where) for table in tables_in(node))
        if needs_partitions(database, None, snapshot_nodes(spec, where), AT):
            from plainfeat.backends.partitions import entities

            with progress_bar("Reading") as progress:
                self._entities = entities.Entities.of(database, spec, where, progress)
        self.span = database if self._entities is None else self._entities.proxies

    def rows(self, times: pl.Series) -> Any:
        """Return the snapshots at these times, as a Polars frame, or as a Spark DataFrame for a log on Spark."""
        if self._entities is None:
            return snapshot_rows(self.database, self._spec, times, self._where, self._members)
        with progress_bar("Reading") as progress:
            if self._members is None:
                rows = self._entities.at(times, progress)
            else:
                rows = snapshot_rows(self.span, self._spec, times, members=self._members)
        if self._where is None:
            return rows
        condition, name = snapshot_condition(self._where), "_".join(["holds", *rows.columns])
        frozen = key_readings(self._spec, self.span.table(self._spec.stored.name).readings())
        features = FeatureSet(
            {"where": Feature(condition)}, AT, columns=snapshot_columns(self._spec), readings={ROWS: frozen}
        )
        batch = features.batch(rows, self.database)
        results = Results.of(features, batch, lambda part: pl.DataFrame({name: holds_for(part, condition)}))
        if isinstance(rows, pl.DataFrame):
            return rows.filter(results.frame().to_series())
        flagged = results.delivered().toDF(*(f"c{position}" for position in range(len(rows.columns))), "holds")
        return flagged.where("holds").drop("holds").toDF(*rows.columns)


def eligible_rows(
    features: FeatureSet,
    population: Population | None,
    tables: object,
    at: Any,
    check: Callable[[Batch], None] | None = None,
) -> Any:
    """Return one row for each entity (such as a customer) that qualifies for a prediction at time `at`.

    `check` is called with a batch of one row: an arbitrary entity at time `at`. This lets `check` raise an error if the
    event logs do not cover that time.
    """
    if population is None:
        raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to predict for.")
    has_dates = not population.table.time_unit
    moment = timestamp(at) if has_dates and isinstance(at, str) else at
    times = pl.Series(
        [moment if has_dates and isinstance(moment, date) else moment_on_clock(at, "at", population.table)]
    )
    log = SnapshotLog(tables, population.table, population.condition, features.readings, population.members)
    if check is not None and has_dates:
        check(_anyone_at(log.span, population.table, times))
    rows = log.rows(times)
    is_local = isinstance(rows, pl.DataFrame)
    if not is_local or rows.height == 0 or population.members:
        _refuse_time_before_log(log.span, population.table, times[0])
    return rows


def _refuse_time_before_log(database: Database, log: TableSpec, at: date) -> None:
    start = database.span(log)[0]
    moment = at if isinstance(at, datetime) else datetime(at.year, at.month, at.day)
    if not log.time_unit and (moment if moment.tzinfo else moment.replace(tzinfo=start.tzinfo)) <= start:
        raise PlainfeatError(
            f"Nobody is known at {at}: the first record of {database.table(log.stored.name).label} is at {start}. "
            "Choose a later time, or pass a log that starts earlier."
        )


def _anyone_at(database: Database, spec: TableSpec, times: pl.Series) -> Batch:
    parts = zip(spec.on, database.sources.own_key(spec.stored), strict=True)
    row = pl.DataFrame({name: part.values for name, part in parts}).drop_nulls().head(1).to_dict()
    zone, height = database.own_standpoint(spec).clock.zone, min(map(len, row.values()), default=1)
    at = localised(times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times, zone)
    return Batch(database, Table.open({**row, AT: at.head(height)}, "rows"), AT)
