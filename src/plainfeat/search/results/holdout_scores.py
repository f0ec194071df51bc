"""The one look at the fresh rows, once the definitions are fixed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from plainfeat.definitions.nodes import Col
from plainfeat.inference.problem import Problem
from plainfeat.kernels.threads import run_in_parts
from plainfeat.models.additive import natural_bounds
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.models.gains import gains_of
from plainfeat.models.intervals import Intervals
from plainfeat.models.scales import Scale
from plainfeat.search.candidates import Candidate
from plainfeat.search.results.final_fit import Fitted
from plainfeat.search.results.findings import CalibrationPoint, FreshResult, Reference, ReferenceRole
from plainfeat.search.results.references import boosted_trees, naive, on_raw_columns
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.stepwise import Selection
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.holdout import Split

_CALIBRATION_POINTS = 10


def look_at_fresh_rows(
    selection: Selection,
    split: Split,
    fitted: Fitted,
    columns: list[Candidate],
    members: list[Binned],
    metric: str,
    seed: int,
) -> FreshResult:
    """`fitted` has seen only development rows. `columns` are the raw ones, and `members` the strongest candidates."""
    objective, problem, pool = selection.objective, selection.objective.problem, selection.pool
    batch = problem.batch(split.fresh)
    own = dict(zip(fitted.features, batch.values(list(fitted.features.values())), strict=True))
    expected = fitted.model.expected(own, len(split.fresh), fitted.model.shifts_for(batch))
    raw = [member for member in pool.members_for(columns) if member.varies]
    raw = selection.screened(selection.submodel([]), raw)[: SETTINGS.most_raw_columns]
    # Trees find for themselves how one feature's effect depends on another.
    parts = pool.members_for(
        part for member in members if member.candidate.interaction for part in member.candidate.parts
    )
    strongest = list(
        dict.fromkeys([*(member for member in members if member.varies and not member.curves), *parts, *raw])
    )
    values = batch.values([pool.learner.frozen(member.candidate) for member in (*raw, *strongest)])

    label, usual = naive(problem, objective.folds.rows, objective.plain_weights, batch)
    predictors: dict[tuple[ReferenceRole, str], Callable[[], Floats]] = {("naive", label): lambda: usual}
    if raw:
        label = "The same model on raw columns"
        predictors["raw columns", label] = partial(on_raw_columns, selection, raw, values[: len(raw)])
    if strongest:
        label = f"Boosted trees on the {len(strongest)} strongest" if len(strongest) > 1 else "Boosted trees"
        predictors["boosted trees", label] = partial(boosted_trees, objective, strongest, values[len(raw) :], seed)

    def reference(name: tuple[ReferenceRole, str]) -> Reference:
        return Reference(*name, problem.evaluate(split.fresh, predictors[name](), None, (metric,)))

    # The trees take longer than the rest together, so they start first.
    references = run_in_parts(reference, reversed(predictors))[::-1]
    outcomes, weights = problem.outcomes[split.fresh], problem.weights[split.fresh]
    gains = () if problem.task.name == "multiclass" else gains_of(outcomes[:, 0], expected[:, 0], weights)
    return FreshResult(
        split.label,
        problem.evaluate(split.fresh, expected),
        tuple(references),
        _calibration(outcomes, expected, weights),
        tuple(line for line in gains if line.rows >= FEWEST_ROWS),
        _intervals(problem, split.fresh, expected[:, 0]) if problem.task.name == "regression" else None,
    )


def _intervals(problem: Problem, rows: Indices, expected: Floats) -> Intervals | None:
    """With an exposure, they are of each row's own amount, and not of the rate."""
    name, amounts = problem.question.exposure, problem.task.outcomes(problem.labels)
    exposures = 1.0 if name is None else as_numbers(problem.batch(rows).values([Col(name)])[0])
    weights, bounds = problem.weights[rows] / exposures, natural_bounds(amounts, Scale.ADDS)
    return Intervals.of(amounts[rows, 0], expected * exposures, weights, bounds)


def _calibration(outcomes: Floats, expected: Floats, weights: Floats) -> tuple[CalibrationPoint, ...]:
    """With several classes: the chance given to the likeliest one, against how often it was right."""
    rows, likeliest = np.arange(len(outcomes)), expected.argmax(axis=1)
    predicted, actual = expected[rows, likeliest], outcomes[rows, likeliest]
    if not (count := min(_CALIBRATION_POINTS, len(rows) // (2 * FEWEST_ROWS))):
        return ()
    parts = np.array_split(np.argsort(predicted, kind="stable"), count)
    averages = [[float(np.average(v[part], weights=weights[part])) for v in (predicted, actual)] for part in parts]
    return tuple(CalibrationPoint(said, seen, len(part)) for (said, seen), part in zip(averages, parts, strict=True))
