"""Asks a database for only the days that a batch's windows can reach."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.checks.history import HistoryNeed, history_needs
from plainfeat.definitions.nodes import Node, tables_in
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.sources import Readings
from plainfeat.tables.formats.databases import DatabaseTable
from plainfeat.tables.table import Table

# The checks of a log compare the days that are read with some before them.
_SPARE_DAYS = 120


def narrow_to_needed_days(
    tables: Mapping[str, object], batch: Batch, nodes: Sequence[Node], readings: Readings
) -> None:
    """Only for a log whose every window is a stretch of time, and whose times the database can put in order."""
    sources = {name: table.source if isinstance(table, Table) else table for name, table in tables.items()}
    if not any(isinstance(source, DatabaseTable) for source in sources.values()):
        return
    needs: dict[str, list[HistoryNeed]] = {}
    for need in history_needs(nodes):
        needs.setdefault(need.table.stored.name, []).append(need)
    if not needs or is_on_spark(batch.rows) or (first := batch.at.dt.date().min()) is None:
        return
    assert isinstance(first, date)
    specs = [spec for node in nodes for spec in tables_in(node)]
    whole = {spec.parent.table.name for spec in specs if spec.parent} | {s.name for s in specs if s.role != "events"}
    for name, own in needs.items():
        source, times, days = sources.get(name), {need.table.time for need in own}, [need.days for need in own]
        is_plain = name not in whole and not any(need.table.parent or need.table.rollup for need in own)
        if isinstance(source, DatabaseTable) and is_plain and len(times) == 1 and None not in days:
            reading = readings.get(name, {}).get(time := str(times.pop()))
            back = timedelta(2 * max(filter(None, days)) + _SPARE_DAYS)
            if reading and (reading.format or "%Y-%m-%d").startswith("%Y-%m-%d") and first - date.min > back:
                source.narrow(time, first - back)
