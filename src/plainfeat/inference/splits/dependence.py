"""Decides how to split rows into training and test sets: by entity, by time, or case by case."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Kind
from plainfeat.definitions.durations import units_of
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.inference.splits.clocks import end_together, find_clock, has_jumps, lifetimes, numbered_ids
from plainfeat.inference.splits.entities import (
    FEWEST_ENTITIES,
    FIXED_VARIANCE,
    Groups,
    find_copies,
    find_groups,
    is_record_id,
    numbered,
    within_share,
)
from plainfeat.inference.statistics import sample_of, values_repeat
from plainfeat.inference.thresholds import MAJORITY
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.thresholds import MOST_NAMED, NEARLY_ALL

# To limit memory use, a frequency table (one with a count per row) is expanded to at most about this many rows.
_MOST_PIECES = 50_000

# An entity counts as still active at the end of a log if the time since its last record is at most this many times the
# average gap between records.
_NEAR_GAPS = 2


def with_dependence(problem: Problem, test: object = None) -> Problem:
    """Infer each row's entity and the time column, and return `problem` with both. They decide how rows are split.

    `test` is the `test` option of `discover`, with which the user can choose the test rows.
    """
    columns = _columns(problem)
    if (cases := _as_cases(problem, columns)) is not None:
        return _with_clock(cases, _columns(cases), cases.entities, test)
    groups = None if problem.question.entity else _groups(problem, columns)
    problem = _with_clock(problem, columns, problem.entities if groups is None else groups.numbers, test)
    if not problem.question.entity:
        # With a split by time, an entity may safely have rows in both training and test. So only duplicate rows are
        # kept on one side of the split. But if the label hardly changes within an entity, its training rows would
        # reveal its test labels. Then all its rows are kept on one side.
        is_forward = problem.at is not None and problem.question.split != "random"
        if groups and is_forward and within_share(groups.numbers, problem.outcomes) >= FIXED_VARIANCE:
            groups = find_copies(columns, problem.labels)
        if groups is not None:
            problem = problem.with_findings(_kept_together(groups))
            problem = replace(problem, entities=groups.numbers, grouped_by=groups.columns)
    return _with_ids(problem, columns)


def with_groups(problem: Problem) -> Problem:
    """Infer each row's entity, so that the bootstrap can resample whole entities.

    This is used for rows that are only evaluated, and need no split into training and test sets.
    """
    groups = None if problem.question.entity else _groups(problem, _columns(problem))
    return problem if groups is None else replace(problem, entities=groups.numbers)


def _columns(problem: Problem) -> dict[str, pl.Series]:
    """Return the main table's readable columns, except the target, weight, exposure and end of observation."""
    columns = {}
    problem.rows.preload(problem.rows.names)
    for name in problem.input_names():
        with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
            columns[name] = problem.rows.column(name, problem.columns.get(name, UNDECLARED))
    return columns


def _groups(problem: Problem, columns: dict[str, pl.Series]) -> Groups | None:
    found = find_groups(columns, problem.outcomes, are_classes=problem.task.name != "regression")
    return found or find_copies(columns, problem.labels)


def _with_clock(problem: Problem, columns: dict[str, pl.Series], entities: Indices, test: object) -> Problem:
    split = problem.question.split
    if problem.time is not None or split == "random":
        return problem
    marks = columns.get(problem.rows.own_name(test) or "") if isinstance(test, str) else None
    is_from_a_date = isinstance(test, str | date) and marks is None
    if is_from_a_date:
        columns = {name: values for name, values in columns.items() if values.dtype.is_temporal()}
    is_asked = split == "time" or is_from_a_date
    name = find_clock(columns, problem.outcomes, entities, is_required=is_asked)
    if name is None and split == "time":
        raise PlainfeatError(
            f'split="time" needs a column of dates that nearly every row has, or the periods of a panel, and '
            f"{problem.rows.label} has none. If a date is spelled unusually, declare it, as in "
            'columns={"day": pf.Column(kind="date", format=...)}.'
        )
    if name is None:
        return problem
    # A row with no date gets the earliest one, so that it is only used for training.
    times = columns[name].fill_null(strategy="min")
    at = microseconds(times) if times.dtype.is_temporal() else times.to_numpy().astype(np.intp)
    if not is_asked and marks is not None and not _marks_the_latest(marks, at):
        return problem
    words = f'Judged forward in time by "{name}", as asked.'
    if not is_asked:
        words = (
            f'The outcome moves with "{name}", so the model is judged on later rows than it learned from. '
            'If new rows will be from the same period, pass split="random".'
        )
    timed = replace(problem, clock=name, at=at, settled=at, zone=zone_of(times))
    return timed.with_findings(DataFinding("clock", words, column=name))


def _marks_the_latest(marks: pl.Series, at: Indices) -> bool:
    """Return whether the test rows that the user marked are the latest in time."""
    is_marked = (marks.cast(pl.Float64, strict=False) == 1).fill_null(False).to_numpy()
    return bool(at[is_marked].min(initial=at.max()) >= at[~is_marked].max(initial=at.min()))


def _kept_together(groups: Groups) -> DataFinding:
    if not groups.columns:
        return DataFinding("copies", "Some rows repeat others exactly, so copies were kept on one side of every split.")
    words = (
        f"The target hardly varies among rows with the same {_quoted(groups.columns)}, so they were kept on one side "
        "of every split, and the score is for new ones."
    )
    return DataFinding("entity", words, column=groups.columns[0])


def _with_ids(problem: Problem, columns: dict[str, pl.Series]) -> Problem:
    """Record which numeric columns are ids. Warn about repeated ids that could be in both training and test rows."""
    rows = sample_of(len(problem))
    sample = {name: values[rows] for name, values in columns.items() if name not in (problem.clock, problem.time)}
    declared = {name: problem.columns.get(name, UNDECLARED).kind for name in sample}
    found = numbered_ids(sample, problem.outcomes[rows], numbered(pl.Series(problem.entities[rows])))
    problem = replace(problem, numbered_ids=tuple(name for name in found if not declared[name]))
    grouping = (*problem.question.entity, *problem.grouped_by)
    ids = [name for name in problem.numbered_ids if name not in grouping]
    for name, values in sample.items():
        may_be_an_id = not grouping and (values.dtype.is_integer() or values.dtype == pl.String)
        if may_be_an_id and name not in ids and values_repeat(columns[name].n_unique(), len(problem)):
            kind = declared[name] or infer_kind(name, values)
            if kind == Kind.ENTITY_ID or (kind == Kind.CATEGORY and not declared[name] and _are_members(columns[name])):
                ids.append(name)
    if not ids:
        return problem
    words = (
        f"Values of {_quoted(ids)} repeat, and were taken to come again in new rows. "
        f'If new rows will be about other ones, pass entity="{ids[0]}".'
    )
    return problem.with_findings(DataFinding("returning id", words, column=ids[0]))


def _are_members(labels: pl.Series) -> bool:
    """Return whether a categorical column may be an entity id.

    The column needs enough distinct values that some entities can be held out for testing. The minimum is lower if most
    values have the same number of rows, as in a study with five visits per patient.
    """
    sizes = labels.drop_nulls().unique_counts().to_numpy()
    return len(sizes) >= FEWEST_ENTITIES or (len(sizes) >= FEWEST_ROWS and np.bincount(sizes).max() > len(sizes) / 2)


def _quoted(names: Sequence[str]) -> str:
    quoted = [f'"{name}"' for name in names]
    if len(names) > MOST_NAMED + 1:
        quoted[MOST_NAMED:] = [f"{len(names) - MOST_NAMED} more columns"]
    return listed(quoted)


def _as_cases(problem: Problem, columns: Mapping[str, pl.Series]) -> Problem | None:
    """Expand a frequency table, whose weights are counts, by repeating each row. Return None for other data.

    Such a table keeps the positive and negative cases of each combination in separate rows. A split could then put all
    the positives in training and all the negatives in test. Rows with sampling weights are not expanded, because each
    is a single observation.
    """
    described = [values for values in columns.values() if not is_record_id(values)]
    if problem.cases.max() <= 1 or not described or problem.question.exposure:
        return None
    # Two signs identify a frequency table. Almost no row is a duplicate. And most rows have a partner row that differs
    # from them only in the outcome.
    cells = numbered(*described)
    is_mixed = np.bincount(cells)[cells] > 1
    is_counted = numbered(pl.Series(cells), problem.labels).max() + 1 >= NEARLY_ALL * len(problem)
    if not is_counted or np.average(is_mixed, weights=problem.cases) < MAJORITY:
        return None
    total = problem.cases.sum()
    pieces = np.ceil(problem.cases / max(total / _MOST_PIECES, 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(problem)), pieces)
    cases = (problem.cases / pieces)[rows]
    weight = problem.question.weight
    words = f'Read the {len(problem):,} rows as counts, in "{weight}", of {total:,.0f} cases, and split the cases.'
    expanded = problem.take(rows).with_findings(DataFinding("counts", words, column=weight))
    entities = expanded.entities if problem.question.entity else np.arange(len(rows))
    return replace(expanded, weights=cases / cases.mean(), cases=cases, entities=entities)


def with_shared_clock(problem: Problem, tables: Sequence[TableSpec]) -> Problem:
    """Decide whether a numeric time column is shared by all entities (like week numbers) or is each entity's age.

    If it is shared, the rows are split by time. If it is an age, they are split by entity. In unclear cases it counts
    as shared, because a wrong split by entity could make the test score look too good.
    """
    if not problem.has_own_clocks or problem.question.split is not None or problem.has_fixed_labels:
        return problem
    assert problem.at is not None
    logs = [spec for spec in tables if spec.role == "events" and spec.time_unit and not spec.parent]
    records = [_records(problem, spec) for spec in logs if spec.on == problem.question.entity]
    records = records or [pl.DataFrame({"entity": problem.entities, "time": problem.at})]
    # Time may be a calendar that all entities share, or each entity's own age. Jumps in the outcome suggest a calendar:
    # a holiday week affects all entities at once, while the effect of age is smooth.
    is_shared = any(map(_end_together, records)) or has_jumps(problem.at.astype(np.float64), problem.outcomes)
    if not is_shared or np.ptp(problem.at) == 0:
        return problem
    words = (
        f"The {units_of(str(problem.time_unit))} seem to be the same for every {problem.entity_words}, so the model is "
        'judged on later ones. If each counts from its own start, pass split="random".'
    )
    return replace(problem, is_clock_shared=True).with_findings(DataFinding("clock", words, column=problem.time))


def _records(problem: Problem, spec: TableSpec) -> pl.DataFrame:
    key = [part.values for part in problem.database.sources.own_key(spec.stored)]
    times = problem.database.time_column(spec).dt.epoch("us")
    return pl.DataFrame({"entity": numbered(*key), "time": times}).drop_nulls()


def _end_together(records: pl.DataFrame) -> bool:
    spans = lifetimes(records).select(pl.col("last").cast(pl.Float64) - pl.col("first")).to_series()
    usual_gap = float(spans.sum()) / max(len(records) - len(spans), 1)
    return len(records) > 0 and end_together(records, _NEAR_GAPS * usual_gap)
