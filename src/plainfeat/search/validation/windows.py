"""Skips rows whose windows are not wholly covered by their logs, since those rows would show false low activity."""

from collections.abc import Iterable

import numpy as np

from plainfeat.definitions.nodes import Node
from plainfeat.inference.logs.gaps import touches_gaps
from plainfeat.inference.logs.pace import warm_up_end
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices
from plainfeat.search.validation.holdout import FEWEST_DEVELOPMENT_ROWS

# The largest share of the rows that may be skipped. If more are affected, all are kept.
_MOST_SKIPPED = 0.5


def usable_rows(problem: Problem, rows: Indices, nodes: Iterable[Node]) -> Indices:
    """Return the rows for which no window overlaps an outage or starts before its log, if enough rows are left."""
    if problem.at is None or problem.time is None:
        return rows
    nodes = list(nodes)
    if problem.gaps:
        rows = _if_enough(rows, ~touches_gaps(problem, problem.at[rows], nodes, problem.gaps))
    return rows if (end := warm_up_end(problem, nodes)) is None else _if_enough(rows, problem.at[rows] >= end)


def _if_enough(rows: Indices, is_kept: np.ndarray) -> Indices:
    return rows[is_kept] if is_kept.sum() >= max((1 - _MOST_SKIPPED) * len(rows), FEWEST_DEVELOPMENT_ROWS) else rows
