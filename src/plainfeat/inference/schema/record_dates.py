"""A table with one dated record for each key is hidden until that date."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.tables.table import Table

# A time that a larger share of the records lack is a fact about some of them, and not when each was made. The second
# share holds where the table has no fuller time.
_MOST_MISSING, _MOST_MISSING_ALONE = 0.1, 0.25
# Dates that all lie this long before the first prediction, as births do, hide nothing. Dates that lie this long after
# the last are plans, since no export holds records that are yet to be made.
_LONG_SECONDS = UNIT_SECONDS["y"]


def filled_times(table: Table, times: Sequence[str], columns: Mapping[str, Column]) -> list[str]:
    """The times that nearly every record has, and that aren't declared as known ahead, from earliest to latest."""
    declared = {name: columns.get(name, UNDECLARED) for name in times}
    seconds = {name: table.time(name, facts).dt.epoch("s") for name, facts in declared.items() if not facts.scheduled}
    missing = {name: values.null_count() / max(len(values), 1) for name, values in seconds.items() if values.count()}
    most = _MOST_MISSING if min(missing.values(), default=0) < _MOST_MISSING else _MOST_MISSING_ALONE
    filled = [name for name, share in missing.items() if share < most]
    return sorted(filled, key=lambda name: seconds[name].drop_nulls().to_numpy().mean())


def data_span(database: Database, tables: Sequence[TableSpec], at: np.ndarray) -> tuple[int, int]:
    """In seconds, as `at` is: the first prediction time, and the last time of the rows or of any log."""
    logs = (spec for spec in tables if spec.role == "events" and not (spec.is_untimed or spec.parent or spec.rollup))
    ends = (database.time_column(spec).dt.epoch("s").quantile(0.99) or 0 for spec in logs)
    return int(at.min()), int(max([at.max(), *ends]))


def with_record_date(lookup: TableSpec, table: Table, span: tuple[int, int], but: Collection[str] = ()) -> TableSpec:
    """`span` is the `data_span`. The dates in `but` were overwritten, so they date nothing."""
    columns = dict(lookup.columns)
    times = time_columns(table, columns)
    seconds = {name: table.time(name, lookup.column(name)).dt.epoch("s") for name in times if name not in but}
    filled = filled_times(table, list(seconds), columns)
    dates = [name for name in filled if np.quantile(seconds[name].drop_nulls(), 0.9) < span[1] + _LONG_SECONDS]
    facts = [name for name in table.names if name not in (*times, *lookup.key) and not table.why_unusable(name)]

    known = {}
    if dates and (seconds[date := dates[-1]] > span[0] - _LONG_SECONDS).any():
        # Any later time stays hidden until it has passed itself.
        earlier = [name for name in seconds if name != date and not (seconds[name] > seconds[date]).any()]
        known = dict.fromkeys([*facts, *earlier], date)
    for stamp in (name for name in seconds if name not in filled and not lookup.column(name).scheduled):
        # Such as the day that an account was closed. What is filled in only along with it is known only from then.
        is_open = seconds[stamp].is_null().to_numpy()
        for name in facts:
            is_set = table.column(name, lookup.column(name)).is_not_null().to_numpy()
            if is_set.any() and is_open[is_set].mean() < _MOST_MISSING * is_open.mean():
                known[name] = stamp
    hidden = {name: replace(lookup.column(name), known=lookup.column(name).known or at) for name, at in known.items()}
    return replace(lookup, columns=declared_columns(columns | hidden))
