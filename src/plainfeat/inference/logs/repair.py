"""Drops the duplicates of a doubled load and reports stray dates, before any row is made or labelled."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from plainfeat.checks.inputs.log_health import DailyRecords, Stretch, doubled_loads
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import date_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.splits.entities import is_record_id
from plainfeat.kernels.arrays import Flags
from plainfeat.tables.table import Table
from plainfeat.thresholds import MOST_NAMED


def daily_records(database: Database, log: TableSpec) -> DailyRecords:
    return DailyRecords.of(database.log(log, database.own_standpoint(log)))


def repaired(database: Database, logs: Sequence[TableSpec]) -> tuple[Database, list[DataFinding]]:
    """Return the database without doubled loads in `logs`, which are stored tables of events, and the findings."""
    findings = []
    for log in {log.name: log for log in logs}.values():
        records, table = daily_records(database, log), database.table(log.name)
        if len(records.strays):
            findings.append(DataFinding("stray dates", _stray_words(log, records.strays), log.name, log.time))
        # A child table keeps its duplicates, because an order may well have two identical items.
        if log.parent or not records.may_be_doubled(times := database.time_column(log)[records.places]):
            continue
        stretches, is_extra = _duplicates(table, log, records, times)
        if count := int(is_extra.sum()):
            kept = table.take(np.delete(np.arange(table.height), records.places[is_extra]))
            database = database.replacing(dict.fromkeys(database.sources.twins(log.name), kept))
            when = listed(list(map(str, stretches)))
            words = f'"{log.name}" was loaded twice {when}. Dropped the {count:,} duplicates.'
            findings.append(DataFinding("doubled load", words, log.name))
    return database, findings


def _duplicates(table: Table, log: TableSpec, records: DailyRecords, times: pl.Series) -> tuple[list[Stretch], Flags]:
    others = [name for name in table.names if name != table.own_name(str(log.time)) and not table.why_unusable(name)]
    table.preload(others)
    columns = [table.stored(name)[records.places] for name in others]
    stretches, is_extra = doubled_loads(records.days, [times, *columns])
    # A second load may have given its records new ids, or a new time of loading.
    kept = [values for values in columns if not (is_record_id(values) or _is_load_stamp(values, times))]
    if stretches or len(kept) == len(columns):
        return stretches, is_extra
    return doubled_loads(records.days, [times, records.entities, *kept], needs_contrast=True)


def _is_load_stamp(values: pl.Series, times: pl.Series) -> bool:
    """Return whether a column could be the time of loading: a time that is never before the record's own day."""
    if values.dtype == pl.String:
        values = values.str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
    is_filled = values.dtype in (pl.Date, pl.Datetime) and not values.has_nulls()
    return is_filled and bool((values.dt.date() >= times.dt.date()).all())


def _stray_words(log: TableSpec, strays: np.ndarray) -> str:
    days = np.unique(strays)
    shown = [str(date_of(int(day))) for day in days[:MOST_NAMED]] + (["other days"] if len(days) > MOST_NAMED else [])
    records, lie, they = ("record", "lies", "It does") if len(strays) == 1 else ("records", "lie", "They do")
    return (
        f'{len(strays):,} {records} of "{log.name}" {lie} far from the rest, on {listed(shown)}. '
        f"{they} not count toward the time that the log covers."
    )
