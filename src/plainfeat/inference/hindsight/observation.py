"""Finds columns that say for how long a row was observed, which is known only once observation has ended."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import Suspect, encoded
from plainfeat.inference.hindsight.formulas import find_computed
from plainfeat.inference.hindsight.reader import Reader
from plainfeat.models.bases import Indices
from plainfeat.models.question import future_parts


def find_lengths_of_observation(
    reader: Reader, rows: Indices, columns: Sequence[Suspect]
) -> dict[Suspect, DataFinding]:
    """Those that are computed from the `observed_until` of the target's log."""
    batch, sources = reader.problem.batch(rows), list[Suspect]()
    for spec in dict.fromkeys(part.table for part in future_parts(reader.problem.question.target)):
        if isinstance(name := spec.observed_until, str):
            end = encoded(batch.moments_of(name, spec))
            length = end - encoded(batch.at)
            # A study's last day, or its full term, is known beforehand.
            is_planned = (end == pl.Series(end).mode().max()) | (length == pl.Series(length).mode().max())
            for days in (length, end):
                sources.append(Suspect(None, name, pl.Series(np.where(is_planned, np.nan, days), nan_to_null=True)))
    dates = [column.take(rows) for column in reader.untimed(None) if column.is_time]
    return find_computed(sources, columns, dates=dates)
