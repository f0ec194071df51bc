"""Before any row is made or labelled: drops the repeats of a doubled load, and says which dates are strays."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from plainfeat.checks.inputs.log_health import DailyRecords, Repeats, doubled_loads
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import date_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.splits.entities import is_record_id

_MOST_SHOWN = 3


def daily_records(database: Database, log: TableSpec) -> DailyRecords:
    return DailyRecords.of(database.log(log, database.own_standpoint(log)))


def repaired(database: Database, logs: Sequence[TableSpec]) -> tuple[Database, list[DataFinding]]:
    """`logs` are stored tables of events."""
    findings = []
    for log in {log.name: log for log in logs}.values():
        records, table = daily_records(database, log), database.table(log.name)
        if len(strays := records.strays):
            findings.append(DataFinding("stray dates", _stray_words(log, strays), log.name, log.time))
        repeats = _repeats(database, log, records)
        if count := int(repeats.is_extra.sum()):
            kept = table.take(np.delete(np.arange(table.height), records.places[repeats.is_extra]))
            if log.parent:
                # Two like items of one order may well be meant.
                continue
            twins = database.sources.twins(log.name)
            database = database.replacing(dict.fromkeys(twins, kept))
            when = listed(list(map(str, repeats.stretches)))
            words = f'"{log.name}" was loaded twice {when}. Dropped the {count:,} duplicates.'
            findings.append(DataFinding("doubled load", words, log.name))
    return database, findings


def _repeats(database: Database, log: TableSpec, records: DailyRecords) -> Repeats:
    table, times = database.table(log.name), database.time_column(log)[records.places]
    # Most logs are cleared by their keys and times alone, without reading the other columns.
    if not records.may_be_doubled(times):
        return Repeats((), np.zeros(0, bool))
    others = [name for name in table.names if name != table.own_name(str(log.time)) and not table.why_unusable(name)]
    table.preload(others)
    columns = {name: table.stored(name)[records.places] for name in others}
    exact = doubled_loads(records.days, [times, *columns.values()])
    if exact.stretches:
        return exact
    # A reload may have given its records new ids, or a new time of loading.
    kept = [values for values in columns.values() if not (is_record_id(values) or _is_load_stamp(values, times))]
    if len(kept) == len(columns):
        return exact
    return doubled_loads(records.days, [times, records.entities, *kept], needs_contrast=True)


def _is_load_stamp(values: pl.Series, times: pl.Series) -> bool:
    """Whether it is a time that comes no earlier than the record's own day."""
    if values.dtype == pl.String:
        values = values.str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
    is_filled = values.dtype in (pl.Date, pl.Datetime) and not values.has_nulls()
    return is_filled and bool((values.dt.date() >= times.dt.date()).all())


def _stray_words(log: TableSpec, strays: np.ndarray) -> str:
    days = np.unique(strays)
    shown = [str(date_of(int(day))) for day in days[:_MOST_SHOWN]] + ["other days"] * (len(days) > _MOST_SHOWN)
    records, lie, they = ("record", "lies", "It does") if len(strays) == 1 else ("records", "lie", "They do")
    return (
        f'{len(strays):,} {records} of "{log.name}" {lie} far from the rest, on {listed(shown)}. '
        f"{they} not count toward the time that the log covers."
    )
