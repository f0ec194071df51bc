"""The record of when, by which version and from what data a model was made."""

from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from plainfeat.api.asking.request import Request
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.problem import Problem, microseconds
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.search.discovery import Discovery
from plainfeat.search.results.review import Extent, Provenance


def provenance_of(request: Request, found: Discovery) -> Provenance:
    problem, split = request.problem, found.split
    specs = {spec.name: spec for table in request.reading.tables for spec in (table.stored, *table.linked())}
    parts = {
        "Rows with a usable outcome": np.arange(len(problem)),
        "Used to choose the features": split.development,
        "Held out for the score": split.fresh,
        "Used to fit the final effects": found.fitted.rows,
    }
    given = Extent("The rows", problem.given.height)
    return Provenance(
        datetime.now(UTC).date().isoformat(),
        version("plainfeat"),
        (given, *(_of_table(problem, spec) for name, spec in specs.items() if name not in request.steering.exclude)),
        tuple(_of_rows(problem, name, rows) for name, rows in parts.items() if len(rows)),
        tuple(name for name in found.fitted.features if name in request.own_features),
    )


def _of_table(problem: Problem, spec: TableSpec) -> Extent:
    name = f"{spec.name} (a sample)" if spec.name in problem.sampled else spec.name
    height = problem.database.table(spec.name).height
    if spec.time is None or spec.is_untimed or (times := problem.database.time_column(spec).drop_nulls()).is_empty():
        return Extent(name, height)
    if spec.time_unit:
        return Extent(name, height, *_span(problem, microseconds(times)))
    return Extent(name, height, *times.gather([times.arg_min() or 0, times.arg_max() or 0]).dt.strftime("%Y-%m-%d"))


def _of_rows(problem: Problem, name: str, rows: Indices) -> Extent:
    count = len(np.unique(problem.places[rows]))
    if problem.cases[rows].sum() < FEWEST_ROWS:
        return Extent(name, count)
    first, last = (None, None) if problem.at is None else _span(problem, problem.at[rows])
    average = np.average(problem.outcomes[rows], axis=0, weights=problem.weights[rows])
    return Extent(name, count, first, last, tuple(average.tolist()))


def _span(problem: Problem, times: Indices) -> tuple[str, str]:
    return problem.time_words(int(times.min())), problem.time_words(int(times.max()))
