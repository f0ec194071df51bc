"""Rows to learn from, or to score, made from a log."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainfeat.api.asking import arguments
from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.progress import progress_bar
from plainfeat.api.results import Results
from plainfeat.backends.partitions.reads import snapshot_nodes, stored_tables
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.backends.partitions.sizes import needs_partitions
from plainfeat.definitions.builders.expressions import Feature, formula_node
from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import Lookup
from plainfeat.definitions.durations import Length
from plainfeat.definitions.nodes import Call, Node, TableSpec, all_of, tables_in
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.prepare.sources import NO_READINGS, ROWS, Readings
from plainfeat.engine.snapshots import (
    AT,
    Moment,
    holds_for,
    key_readings,
    membership,
    snapshot_columns,
    snapshot_condition,
    snapshot_rows,
    snapshot_times,
)
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.databases import fetch_whole, opened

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
    """A row for each entity and prediction time: its key and `at`, sorted by `at` and then by key.

    An entity appears once one of its records is known, and wherever `where` holds for it.

    every: "hour", "day", "week", "month", "quarter" or "year" for the start of each, or a length such as "14d".
        On a numeric clock it is a whole number, and `at` is a number.
    start, end: the earliest and latest time. By default the times end with the log, and begin once every window
        in `where` lies within it.
    population: a lookup whose entities appear from its `since` to its `until`, even if they have no record.

    `where` ignores an `observed_from` that names a column, since these rows don't have it yet.
    More than 50 million snapshots, counted before `where`, are refused. A log on Spark gives a Spark DataFrame, in no
    particular order, unless there is a population.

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
    spec, lookup = table.spec, arguments.members(population, table.spec)
    members = lookup.spec if lookup else None
    log = SnapshotLog(tables, spec, all_of(membership(members), condition), members=members)
    rows = log.rows(snapshot_times(log.span, spec, every, given, start, end))
    if is_on_spark(stored := log.database.table(spec.stored.name)):
        return rows
    # With none of the log's rows, so that a pandas index is never carried over.
    return stored.take(np.empty(0, np.int64)).give_back(rows)


class SnapshotLog:
    """A log of any size, to take snapshots of. `span` has all its records, or a few with the same span and coverage."""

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
        """A Polars frame, or for a log on Spark a DataFrame."""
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
