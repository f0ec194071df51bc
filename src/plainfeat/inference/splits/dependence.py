"""How rows depend on each other, which decides how they may be split: by entity, in time, or as counted cases."""

from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Kind
from plainfeat.definitions.nodes import columns_in
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.times.clock import zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.inference.splits.clocks import find_clock
from plainfeat.inference.splits.counts import as_cases
from plainfeat.inference.splits.entities import (
    FEWEST_ENTITIES,
    FIXED_SHARE,
    Groups,
    find_copies,
    find_groups,
    numbered,
    within_share,
)
from plainfeat.inference.splits.panels import numbered_ids
from plainfeat.models.bases import FEWEST_ROWS, Indices

_MOST_NAMED = 3
# An id comes again if it is on this many rows on average.
_ROWS_EACH = 2


def with_dependence(problem: Problem, test: object = None) -> Problem:
    """With the entities and the clock that its values show, each said in a finding. `test` is the user's option."""
    columns = _columns(problem)
    if (cases := as_cases(problem, columns)) is not None:
        return _with_clock(cases, _columns(cases), cases.entities, test)
    groups = None if problem.question.entity else _groups(problem, columns)
    problem = _with_clock(problem, columns, problem.entities if groups is None else groups.numbers, test)
    if not problem.question.entity:
        # Forward in time, the same store on a later day is a fair test, unless its label never changes.
        is_forward = problem.at is not None and problem.question.split != "random"
        if groups and is_forward and within_share(groups.numbers, problem.outcomes) >= FIXED_SHARE:
            groups = find_copies(columns, problem.labels)
        if groups is not None:
            problem = replace(problem, entities=groups.numbers, grouped_by=groups.columns).noting(
                _kept_together(groups)
            )
    return _with_ids(problem, columns)


def with_groups(problem: Problem) -> Problem:
    """Only with its entities, for intervals on rows that are scored and not split."""
    groups = None if problem.question.entity else _groups(problem, _columns(problem))
    return problem if groups is None else replace(problem, entities=groups.numbers)


def _columns(problem: Problem) -> dict[str, pl.Series]:
    """All but those of the target, the weight and their like."""
    own = set(map(problem.rows.own_name, (*columns_in(problem.question.target), *problem.question.own_columns)))
    columns = {}
    problem.rows.preload(problem.rows.names)
    for name in (name for name in problem.rows.names if name not in own):
        with suppress(PlainfeatError):  # Whoever needs the column will say what is wrong with it.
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
    # A row with no date only ever trains.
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
    return timed.noting(DataFinding("clock", words, column=name))


def _marks_the_latest(marks: pl.Series, at: Indices) -> bool:
    """Rows that the user marked for testing say how new rows will come: later, or from the same period."""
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
    """With the numbers that are ids, and a finding on the repeating ids that the split doesn't keep together."""
    rows = sample_of(len(problem))
    sample = {name: values[rows] for name, values in columns.items() if name not in (problem.clock, problem.time)}
    declared = {name: problem.columns.get(name, UNDECLARED).kind for name in sample}
    found = numbered_ids(sample, problem.outcomes[rows], numbered(pl.Series(problem.entities[rows])))
    problem = replace(problem, numbered_ids=tuple(name for name in found if not declared[name]))
    ids = list(problem.numbered_ids)
    if problem.question.entity or problem.grouped_by:
        return problem.noting(
            *_coming_again([n for n in ids if n not in (*problem.question.entity, *problem.grouped_by)])
        )
    for name, values in sample.items():
        may_be_an_id = values.dtype.is_integer() or values.dtype == pl.String
        if may_be_an_id and name not in ids and _ROWS_EACH * columns[name].n_unique() <= len(problem):
            kind = declared[name] or infer_kind(name, values)
            if kind == Kind.ENTITY_ID or (kind == Kind.CATEGORY and not declared[name] and _are_members(columns[name])):
                ids.append(name)
    return problem.noting(*_coming_again(ids))


def _are_members(labels: pl.Series) -> bool:
    """Whether few labels may still name things: there are enough to hold some out, or each has as many rows."""
    sizes = labels.drop_nulls().unique_counts().to_numpy()
    return len(sizes) >= FEWEST_ENTITIES or (len(sizes) >= FEWEST_ROWS and np.bincount(sizes).max() > len(sizes) / 2)


def _coming_again(ids: list[str]) -> list[DataFinding]:
    if not ids:
        return []
    words = (
        f"Values of {_quoted(tuple(ids))} repeat, and were taken to come again in new rows. "
        f'If new rows will be about other ones, pass entity="{ids[0]}".'
    )
    return [DataFinding("returning id", words, column=ids[0])]


def _quoted(names: tuple[str, ...]) -> str:
    more = [f"{len(names) - _MOST_NAMED} more columns"] * (len(names) > _MOST_NAMED + 1)
    return listed([*(f'"{name}"' for name in (names[:_MOST_NAMED] if more else names)), *more])
