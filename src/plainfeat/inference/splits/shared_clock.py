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
from plainfeat.inference.splits.movement import has_jumps

# An entity is there at an end of the log if it has a record within this many of the usual gaps between records.
_NEAR_GAPS = 2
# Fewer entities than this share may reach the highest age by chance.
_FEWEST_AT_THE_END = 0.1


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
        pl.DataFrame({"entity": problem.entities, "at": problem.at})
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
        {"entity": numbered(*key), "at": problem.database.time_column(spec).dt.epoch("us")}
    ).drop_nulls()


def _end_together(records: pl.DataFrame) -> bool:
    """An export cuts everyone's calendar off at one time. Own ages begin together instead, and end apart."""
    spans = records.group_by("entity").agg(first=pl.min("at"), last=pl.max("at"))
    first, last = spans.drop("entity").cast(pl.Float64).to_numpy().T
    near = _NEAR_GAPS * (last - first).sum() / max(len(records) - len(spans), 1)
    at_the_start, at_the_end = (first <= first.min() + near).mean(), (last >= last.max() - near).mean()
    return bool(at_the_end >= max(at_the_start / 2, _FEWEST_AT_THE_END))
