"""A table of counts, with a row for each combination and outcome, as the cases that it stands for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.splits.entities import is_record_id, numbered

# Beyond this many cases, a row is cut into pieces that each stand for several.
_MOST_PIECES = 50_000
# In a table of counts nearly no row repeats another, while this share of the cases differ from others only in outcome.
_DIFFERENT_SHARE, _MIXED_SHARE = 0.95, 0.5


def as_cases(problem: Problem, columns: Mapping[str, pl.Series]) -> Problem | None:
    """The problem with each row repeated by its count, or None unless the weights are counts.

    A split of such a table's rows would put the yes of a combination on one side and its no on the other. Weights
    from sampling are different: one row is one observation, whose copies must never be on both sides.
    """
    described = [values for values in columns.values() if not is_record_id(values)]
    if problem.cases.max() <= 1 or not described or problem.question.exposure:
        return None
    cells = numbered(*described)
    is_mixed = np.bincount(cells)[cells] > 1
    is_counted = numbered(pl.Series(cells), problem.labels).max() + 1 >= _DIFFERENT_SHARE * len(problem)
    if not is_counted or np.average(is_mixed, weights=problem.cases) < _MIXED_SHARE:
        return None
    total = problem.cases.sum()
    pieces = np.ceil(problem.cases / max(total / _MOST_PIECES, 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(problem)), pieces)
    cases = (problem.cases / pieces)[rows]
    weight = problem.question.weight
    words = f'Read the {len(problem):,} rows as counts, in "{weight}", of {total:,.0f} cases, and split the cases.'
    expanded = problem.taking(rows).noting(DataFinding("counts", words, column=weight))
    entities = expanded.entities if problem.question.entity else np.arange(len(rows))
    return replace(expanded, weights=cases / cases.mean(), cases=cases, entities=entities)
