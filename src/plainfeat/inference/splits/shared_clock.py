"""Whether a numeric clock is one that all entities share, such as week numbers, or each one's own age."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.durations import units_of
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import numbered
from plainfeat.inference.splits.lifetimes import end_together, lifetimes
from plainfeat.inference.splits.movement import has_jumps

# An entity is there at the end of the log if it has a record within this many of the usual gaps between records.
_NEAR_GAPS = 2


def with_shared_clock(problem: Problem, tables: Sequence[TableSpec]) -> Problem:
    """Where the data allows both readings, the clock is shared: a split by entity could then flatter the score."""
    if not problem.has_own_clocks or problem.question.split is not None or problem.has_fixed_labels:
        return problem
    assert problem.at is not None
    logs = [
        spec
        for spec in tables
        if spec.role == "events" and spec.time_unit and spec.on == problem.question.entity and not spec.parent
    ]
    records = [_records(problem, spec) for spec in logs] or [
        pl.DataFrame({"entity": problem.entities, "time": problem.at})
    ]
    # No age is unlike the ages beside it for everyone at once, but a week can be.
    is_shared = any(map(_end_together, records)) or has_jumps(problem.at.astype(np.float64), problem.outcomes)
    if not is_shared or np.ptp(problem.at) == 0:
        return problem
    words = (
        f"The {units_of(str(problem.time_unit))} seem to be the same for every {problem.entity_words}, so the model is "
        'judged on later ones. If each counts from its own start, pass split="random".'
    )
    return replace(problem, is_clock_shared=True).noting(DataFinding("clock", words, column=problem.time))


def _records(problem: Problem, spec: TableSpec) -> pl.DataFrame:
    key = [part.values for part in problem.database.sources.own_key(spec.stored)]
    return pl.DataFrame(
        {"entity": numbered(*key), "time": problem.database.time_column(spec).dt.epoch("us")}
    ).drop_nulls()


def _end_together(records: pl.DataFrame) -> bool:
    spans = lifetimes(records).select(pl.col("last").cast(pl.Float64) - pl.col("first")).to_series()
    usual_gap = float(spans.sum()) / max(len(records) - len(spans), 1)
    return len(records) > 0 and end_together(records, _NEAR_GAPS * usual_gap)
