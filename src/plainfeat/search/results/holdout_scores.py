"""Scores the model once on the holdout, beside a naive forecast, a model on raw columns, and boosted trees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Col, Node, rewrite
from plainfeat.definitions.windows import Last, Next, Window, season_of
from plainfeat.definitions.wording.words import window_phrase
from plainfeat.engine.batch import Batch
from plainfeat.inference.problem import Problem
from plainfeat.kernels.threads import run_in_parts
from plainfeat.models.additive import natural_bounds
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.models.fit.ridge import Design
from plainfeat.models.fit.shapes import Shape
from plainfeat.models.intervals import Intervals
from plainfeat.models.metrics import gains_of
from plainfeat.models.scales import Scale
from plainfeat.search.candidates import Candidate
from plainfeat.search.results.final_fit import Fitted
from plainfeat.search.results.findings import CalibrationPoint, HoldoutResult, Reference, ReferenceRole
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Objective
from plainfeat.search.selection.stepwise import Selector
from plainfeat.search.selection.trees import fit_trees, tree_scale
from plainfeat.search.settings import SETTINGS
from plainfeat.search.validation.folds import INNER_FOLDS, random_parts
from plainfeat.search.validation.holdout import Split

# The calibration curve has at most this many points.
_CALIBRATION_POINTS = 10
_AVERAGE = "Always the average"
_CYCLES = (Duration(1, "d"), Duration(1, "w"), Duration(1, "y"))


def score_holdout(
    selector: Selector,
    split: Split,
    fitted: Fitted,
    columns: list[Candidate],
    members: list[Binned],
    metric: str,
    seed: int,
) -> HoldoutResult:
    """Return the holdout scores of the `fitted` model and of the reference models, such as boosted trees.

    The reference models are fitted on the raw columns (`columns`) and the best candidate features (`members`).
    """
    objective, problem, pool = selector.objective, selector.objective.problem, selector.pool
    batch = problem.batch(split.holdout)
    expected = fitted.expected(batch)
    raw = selector.screened(alone=True, only=pool.varying(columns))[: SETTINGS.most_raw_columns]
    # Trees find interactions by themselves, so give them the separate features that each interaction is made of.
    parts = pool.members_for(part for m in members if m.candidate.interaction for part in m.candidate.parts)
    strongest = list(dict.fromkeys([*(m for m in members if m.varies and not m.curves), *parts, *raw]))
    values = batch.values([pool.learner.frozen(member.candidate) for member in (*raw, *strongest)])

    label, usual = naive(problem, objective.folds.rows, objective.plain_weights, batch)
    predictors: dict[tuple[ReferenceRole, str], Callable[[], Floats]] = {("naive", label): lambda: usual}
    if raw:
        label = "The same model on raw columns"
        predictors["raw columns", label] = partial(_on_raw_columns, selector, raw, values[: len(raw)])
    if strongest:
        label = f"Boosted trees on the {len(strongest)} best candidates" if len(strongest) > 1 else "Boosted trees"
        predictors["boosted trees", label] = partial(boosted_trees, objective, strongest, values[len(raw) :], seed)

    def reference(name: tuple[ReferenceRole, str]) -> Reference:
        return Reference(*name, problem.evaluate(split.holdout, predictors[name](), None, (metric,)))

    # The boosted trees take longer than all the other models together, so they start first.
    references = run_in_parts(reference, reversed(predictors))[::-1]
    outcomes, weights = problem.outcomes[split.holdout], problem.weights[split.holdout]
    gains = () if problem.task.name == "multiclass" else gains_of(outcomes[:, 0], expected[:, 0], weights)
    return HoldoutResult(
        split.label,
        problem.evaluate(split.holdout, expected),
        tuple(references),
        _calibration(outcomes, expected, weights),
        tuple(line for line in gains if line.rows >= FEWEST_ROWS),
        _intervals(problem, split.holdout, expected[:, 0]) if problem.task.name == "regression" else None,
    )


def _intervals(problem: Problem, rows: Indices, expected: Floats) -> Intervals | None:
    """Return prediction intervals, calibrated on the errors in these `rows`.

    With an exposure, such as years insured, each interval is for the row's total amount, not for its rate.
    """
    name, amounts = problem.question.exposure, problem.task.outcomes(problem.labels)
    exposures = 1.0 if name is None else as_numbers(problem.batch(rows).values([Col(name)])[0])
    weights, bounds = problem.weights[rows] / exposures, natural_bounds(amounts, Scale.ADDS)
    return Intervals.of(amounts[rows, 0], expected * exposures, weights, bounds)


def _calibration(outcomes: Floats, expected: Floats, weights: Floats) -> tuple[CalibrationPoint, ...]:
    """Return the calibration curve. With several classes, use each row's most likely class."""
    rows, likeliest = np.arange(len(outcomes)), expected.argmax(axis=1)
    predicted, actual = expected[rows, likeliest], outcomes[rows, likeliest]
    if not (count := min(_CALIBRATION_POINTS, len(rows) // (2 * FEWEST_ROWS))):
        return ()
    parts = np.array_split(np.argsort(predicted, kind="stable"), count)
    averages = [[float(np.average(v[part], weights=weights[part])) for v in (predicted, actual)] for part in parts]
    return tuple(CalibrationPoint(said, seen, len(part)) for (said, seen), part in zip(averages, parts, strict=True))


def naive(problem: Problem, known: Indices, weights: Floats, new: Batch) -> tuple[str, Floats]:
    """Return the name and the predictions of a naive forecast for the `new` rows.

    Where possible, the forecast repeats the target's value from the previous time window, or from one day, week or year
    earlier. Otherwise it is the mean outcome of the `known` rows.
    """
    question, outcomes, rows = problem.question, problem.outcomes[known], new.rows.height
    average = weights @ outcomes / weights.sum()
    if len(question.windows) != 1 or problem.task.name == "multiclass" or question.family is not None:
        return _AVERAGE, np.tile(average, (rows, 1))

    def repeating(window: Window, batch: Batch) -> Floats:
        (repeated,) = batch.values([rewrite(question.target, partial(_looking_back, window))])
        predictions, present = np.tile(average, (len(repeated), 1)), np.flatnonzero(repeated.is_not_null().to_numpy())
        if problem.task.name == "binary":
            # Average the past outcome (0 or 1) with the base rate. A predicted probability of exactly 0 or 1 would give
            # infinite log loss if it were wrong even once.
            predictions[present, 0] = (average + (repeated[present] == problem.task.positive).to_numpy()) / 2
        else:
            predictions[present, 0] = as_numbers(repeated[present])
        return predictions

    period, length = question.windows[0], question.windows[0].length
    windows: list[Window] = [Last(length)]
    windows += [season_of(period, ago) for ago in _CYCLES if 2 * length.seconds <= ago.seconds and not length.noun]
    seen = problem.batch(known)
    window = min(windows, key=lambda w: weights @ (repeating(w, seen) - outcomes)[:, 0] ** 2)
    predictions = repeating(window, new)
    if not np.ptp(predictions):
        # If every row has the same past value, repeating that value is a useless baseline. In churn, for example, every
        # customer was active in the previous period. So predict the mean training outcome instead.
        return _AVERAGE, np.tile(average, (rows, 1))
    return f"Repeating {window_phrase(window).partition(' ')[2]}", predictions


def _looking_back(window: Window, node: Node) -> Node:
    return replace(node, window=window) if isinstance(node, Aggregate) and isinstance(node.window, Next) else node


def _on_raw_columns(selector: Selector, members: list[Binned], new_values: list[pl.Series]) -> Floats:
    """Return the predictions of an additive model with a smooth effect for each raw column."""
    objective, learned, applied = selector.objective, [], []
    for member, values in zip(members, new_values, strict=True):
        matrix = member.shapes[Shape.SMOOTH if member.levels is None else Shape.CLOSE_LEVELS]
        learned.append((member.places, matrix))
        applied.append((member.basis.place(values), matrix))
    solution = objective.solve(Design.of(len(objective.weights), learned))
    return objective.scale.expected(Design.of(len(new_values[0]), applied).scores(solution.coefficients))


def boosted_trees(objective: Objective, members: list[Binned], new_values: list[pl.Series], seed: int) -> Floats:
    """Return boosted trees' predictions for `new_values`. Early stopping uses a random part of the training rows."""
    rows = objective.folds.rows
    is_held = random_parts(objective.problem, rows, INNER_FOLDS, seed) == 0
    trees = fit_trees(objective, members, np.flatnonzero(~is_held), np.flatnonzero(is_held), seed, new_values)
    return tree_scale(objective).expected(trees.scores[len(rows) :])
