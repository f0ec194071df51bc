"""Who gets a prediction at one time, where the rows are made from a log."""

from collections.abc import Callable
from datetime import date, datetime
from typing import Any

import polars as pl

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.snapshots import SnapshotLog
from plainfeat.definitions.builders.feature import timestamp
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.snapshots import AT, moment_on_clock
from plainfeat.engine.times.clock import localised
from plainfeat.errors import PlainfeatError
from plainfeat.models.question import Population, Question
from plainfeat.tables.table import Table


def rows_at(
    features: FeatureSet,
    question: Question,
    tables: object,
    at: Any,
    check: Callable[[Batch], None] | None = None,
) -> Any:
    """Everyone who is eligible. `check` first gets a batch with any one entity at that time."""
    population, times = _population_at(question, at)
    log = SnapshotLog(tables, population.table, population.condition, features.readings, population.members)
    if check is not None and not population.table.time_unit:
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
    key = pl.DataFrame(
        {on: part.values for on, part in zip(spec.on, database.sources.own_key(spec.stored), strict=True)}
    )
    row = key.drop_nulls().head(1).to_dict()
    zone = database.own_standpoint(spec).clock.zone
    at = localised(times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times, zone).head(
        min(map(len, row.values()), default=1)
    )
    return Batch(database, Table.open({**row, AT: at}, "rows"), AT)


def _population_at(question: Question, at: Any) -> tuple[Population, pl.Series]:
    if question.population is None:
        raise PlainfeatError("This model was fitted on rows that you supplied, so it needs such rows to predict for.")
    table = question.population.table
    moment = timestamp(at) if isinstance(at, str) and not table.time_unit else at
    return question.population, pl.Series(
        [moment if isinstance(moment, date) and not table.time_unit else moment_on_clock(at, "at", table)]
    )
