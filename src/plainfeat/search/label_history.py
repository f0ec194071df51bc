"""Where a table holds the target's own column, its past values are known only once they were settled."""

import math
from dataclasses import replace

import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.search.problem import Problem
from plainfeat.search.profiles import sample_of

_LONGEST_DAYS = {"mo": 31, "y": 366}


def with_settled_labels(problem: Problem, spec: TableSpec) -> TableSpec:
    """The declaration with the target's column delayed, unless the user said when it is known.

    If the rows are the table's own records, a label also waits for its horizon. Any other table is stamped
    when the outcome happened, which is after the horizon already.
    """
    question, target = problem.question, problem.question.target
    if spec.rollup or spec.time is None or not isinstance(target, Col) or spec.column(target.name).known:
        return spec
    if not problem.database.table(spec.name).has(target.name):
        return spec
    waits = [question.label_delay, question.horizon if question.horizon and _holds_the_rows(problem, spec) else None]
    if not (stated := [wait for wait in waits if wait is not None]):
        return spec
    delayed = replace(spec.column(target.name), known=str(_total(stated)))
    return replace(spec, columns=tuple(sorted((dict(spec.columns) | {target.name: delayed}).items())))


def _holds_the_rows(problem: Problem, spec: TableSpec) -> bool:
    """Whether most rows have a record of their key at their very prediction time."""
    if problem.time is None or not all(map(problem.rows.has, spec.on)):
        return False
    rows, table = problem.rows.take(sample_of(len(problem), 2_000)), problem.database.table(spec.name)

    def keyed(keys: list[pl.Series], times: pl.Series) -> pl.DataFrame:
        named = {str(index): key.cast(pl.String) for index, key in enumerate(keys)}
        return pl.DataFrame({**named, "time": times.dt.epoch("us")})

    asked = keyed([rows.key(name) for name in spec.on], rows.moment(problem.time))
    records = keyed([table.key(name) for name in spec.key], problem.database.time_column(spec))
    return asked.join(records, on=asked.columns, how="semi").height > rows.height / 2


def _total(waits: list[Duration]) -> Duration:
    """Their sum, or a little more where their units differ."""
    if len({wait.unit for wait in waits}) == 1:
        return Duration(sum(wait.count for wait in waits), waits[0].unit)
    seconds = sum(
        w.count * _LONGEST_DAYS[w.unit] * DAY_SECONDS if w.unit in _LONGEST_DAYS else w.seconds for w in waits
    )
    return (
        Duration(seconds // DAY_SECONDS, "d") if seconds % DAY_SECONDS == 0 else Duration(math.ceil(seconds / 60), "m")
    )
