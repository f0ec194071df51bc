"""Rows to learn from, or to score, made from a log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from plainfeat.definitions.expressions import Feature, formula_node
from plainfeat.definitions.nodes import Call
from plainfeat.definitions.sources import History
from plainfeat.engine.database import Database
from plainfeat.engine.snapshots import Moment, snapshot_rows, snapshot_times
from plainfeat.errors import PlainfeatError


def snapshots(
    table: History,
    tables: Mapping[str, object],
    every: str = "month",
    where: Feature | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
) -> Any:
    """A row for each entity and prediction time: its key and `at`, sorted by `at` and then by key.

    An entity appears once one of its records is known, and wherever `where` holds for it.

    every: "hour", "day", "week", "month", "quarter" or "year" for the start of each, or a length such as "14d".
    start, end: the earliest and latest time. By default the times end with the log, and begin once every window
        in `where` lies within it.

    `where` ignores an `observed_from` that names a column, since these rows don't have it yet.
    More than 50 million snapshots, counted before `where`, are refused.

    >>> import polars as pl, plainfeat as pf
    >>> from datetime import date
    >>> log = pl.DataFrame({"customer": ["a", "b", "a"], "day": [date(2024, 1, 9), date(2024, 2, 3), date(2024, 3, 5)]})
    >>> rows = pf.snapshots(pf.Events("visits", key="customer", time="day"), {"visits": log})
    >>> [(customer, at.month) for customer, at in rows.rows()]
    [('a', 2), ('a', 3), ('b', 3)]
    """
    if not isinstance(table, History):
        raise PlainfeatError(f"snapshots takes a pf.Events or pf.Versions first; got {type(table).__name__}.")
    database, spec = Database(tables), table.spec
    condition = None if where is None else formula_node(where)
    times = snapshot_times(database, spec, every, condition, start, end)
    if table._where is not None:
        has_record = (table.count() > 0).node
        condition = has_record if condition is None else Call("and", (has_record, condition))
    # With none of the log's rows, so that a pandas index is never carried over.
    like_the_log = database.table(spec.stored.name).take(np.empty(0, np.int64))
    return like_the_log.give_back(snapshot_rows(database, spec, times, condition))
