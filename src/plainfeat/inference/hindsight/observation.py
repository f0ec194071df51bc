"""Finds columns that say for how long a row was observed, which is known only once observation has ended."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import DAY_MICROSECONDS, Suspect, encoded
from plainfeat.inference.hindsight.formulas import find_computed
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.models.bases import Indices
from plainfeat.models.question import future_parts


def find_lengths_of_observation(
    reader: Reader, rows: Indices, columns: Sequence[Suspect]
) -> dict[Suspect, DataFinding]:
    """Those that are computed from the `observed_until` of the target's log, or from the time that a label settled."""
    problem, sources = reader.problem, list[Suspect]()
    limits = [part.table.observed_until for part in future_parts(problem.question.target)]
    limits.append(problem.question.closed)
    names = [name for name in dict.fromkeys(limits) if isinstance(name, str) and problem.rows.has(name)]
    if not names or problem.at is None:
        return {}
    for name in names:
        stored = (
            problem.rows.column(name)[rows]
            if problem.time_unit
            else problem.rows.time(name, reader.declared(None, name))[rows]
        )
        end = encoded(stored)
        length = end - problem.at[rows] / DAY_MICROSECONDS
        # A study's last day, or its full term, is known beforehand.
        is_planned = (end == pl.Series(end).drop_nans().mode().max()) | (
            length == pl.Series(length).drop_nans().mode().max()
        )
        for days in (length, end):
            sources.append(Suspect(None, name, pl.Series(np.where(is_planned, np.nan, days), nan_to_null=True)))
    dates = [column.take(rows) for column in reader.untimed(None) if column.is_time and column.name not in names]
    return find_computed(sources, columns, dates=dates)
