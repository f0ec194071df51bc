"""Fetches from a database only the columns and the date range that the features need."""

from collections.abc import Sequence
from datetime import date, timedelta

from plainfeat.backends.partitions.reads import mentioned_columns, stored_tables
from plainfeat.backends.partitions.scans import is_on_spark
from plainfeat.checks.history import history_needs
from plainfeat.definitions.nodes import Node, tables_in
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.sources import Sources
from plainfeat.tables.formats.databases import DatabaseTable

# Extra days of records to fetch, because the data checks compare each feature's time window with earlier days.
_SPARE_DAYS = 120


def fetch_needed_parts(sources: Sources, nodes: Sequence[Node], batch: Batch | None = None) -> None:
    """Fetch from the database only the columns that `nodes` read.

    If `batch` is given, also fetch only the date range that its rows need.
    """
    for name in dict.fromkeys(spec.name for spec in stored_tables(nodes)):
        if isinstance(source := sources.source(name), DatabaseTable):
            table, needed = sources.as_given(name), batch and _needed_days(name, batch, nodes)
            time = needed and table.own_name(needed[0])
            source.fetch(mentioned_columns(table, nodes), (time, needed[1]) if needed and time else None)


def _needed_days(name: str, batch: Batch, nodes: Sequence[Node]) -> tuple[str, date] | None:
    """Return a log's time column and the first day that `batch` needs. Return None if the whole log is needed."""
    specs = [spec for node in nodes for spec in tables_in(node)]
    if any((s.parent and s.parent.table.name == name) or (s.name == name and s.role != "events") for s in specs):
        return None
    needs = [need for need in history_needs(nodes) if need.table.stored.name == name]
    times, days = {need.table.time for need in needs}, [need.days for need in needs]
    if len(times) != 1 or None in days or any(need.table.parent or need.table.rollup for need in needs):
        return None
    # Some aggregates compare each record with the previous one, which may be very old. They need the whole history.
    rules = [AGGREGATES[part.function] for need in needs for part in need.aggregates]
    if is_on_spark(batch.rows) or any(Uses.EARLIER_RECORDS in rule.uses for rule in rules):
        return None
    first, back = batch.at.dt.date().min(), timedelta(2 * max(filter(None, days)) + _SPARE_DAYS)
    return (str(times.pop()), first - back) if isinstance(first, date) and first - date.min > back else None
