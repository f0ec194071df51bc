"""Generates the prediction rows (snapshots) from an event log, when the user supplies no main table."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT, as_given_times, key_readings, snapshot_rows, snapshot_times
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.splits.entities import numbered
from plainfeat.models.question import Population
from plainfeat.tables.table import Table
from plainfeat.thresholds import SMALL_SHARE


def keys_and_times(database: Database, log: TableSpec) -> Table:
    """Return the key and time of each log record, as a temporary main table until the real one is generated."""
    table, stored = database.table(log.stored.name), log.stored
    keys = {on: table.key(key, stored.column(key)) for key, on in zip(stored.key, stored.on, strict=True)}
    return _as_rows(database, log, as_given_times(pl.DataFrame({**keys, AT: database.time_column(log)}), log))


def usual_step(horizons: list[Duration]) -> str:
    """Return the default interval between prediction times: about the longest horizon, but at most a month."""
    if not horizons:
        raise PlainfeatError('Rows made from a log need a target that looks ahead, such as next("1mo").count().')
    longest = max(horizons, key=lambda horizon: horizon.seconds)
    if longest.noun:
        return str(longest)
    days = longest.seconds / DAY_SECONDS
    return "month" if days >= 28 else "week" if days >= 7 else "day" if days >= 1 else "hour"


def population_rows(database: Database, population: Population) -> Table:
    times = snapshot_times(database, population.table, population.every, population.where, None, None)
    rows = snapshot_rows(database, population.table, times, population.condition, population.members)
    return _as_rows(database, population.table, rows)


def unlisted_notes(database: Database, log: TableSpec, tables: Iterable[TableSpec]) -> Iterator[str]:
    """Yield a note if many entities in a lookup table have no log record, and therefore get no prediction rows."""
    for spec in (spec for spec in tables if spec.role == "lookup" and spec.on == log.on):
        listed, seen = comparable(*(key_frame(database.table(each.name), each.key) for each in (spec, log.stored)))
        more = listed.drop_nulls().join(seen, on=listed.columns, how="anti").height
        if more >= SMALL_SHARE * max(listed.height, 1):
            yield (
                f'{more:,} of the {listed.height:,} in "{spec.name}" have no record in "{log.name}", and get no '
                f'prediction. To predict for them all, pass population="{spec.name}" (--population).'
            )


def in_order_of_arrival(problem: Problem, log: TableSpec) -> Problem:
    """Sort the rows by prediction time, and then by the time of each entity's first record in the log.

    The order does not depend on the entity ids, so renaming the entities cannot change the train/test split.
    """
    if not log.key:
        return problem
    times = problem.database.time_column(log).dt.epoch("us")
    records = key_frame(problem.database.table(log.stored.name), log.stored.key)
    rows, records = comparable(key_frame(problem.rows, log.on), records)
    time = pl.col("time")
    histories = records.with_columns(time=times).group_by(rows.columns).agg(time.min(), all=time.cast(pl.Int128).sum())
    ranked = rows.join(histories, on=rows.columns, how="left", maintain_order="left").with_columns(at=problem.at)
    ordered = problem.take(ranked.with_row_index().sort("at", "time", "all", "index")["index"].to_numpy())
    # An entity's integer code decides its cross-validation fold. Shuffle the codes, so that the folds do not depend on
    # the order in which the entities first appeared.
    entities = numbered(pl.Series(ordered.entities))
    return replace(ordered, entities=np.random.default_rng(0).permutation(entities.max() + 1)[entities])


def _as_rows(database: Database, log: TableSpec, frame: pl.DataFrame) -> Table:
    frozen = key_readings(log, database.table(log.stored.name).readings())
    return Table.open(frame, "rows", frozen=frozen, learning=database.learning)
