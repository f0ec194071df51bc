"""Other ways to predict the fresh rows, so that the user sees what the model earns and what readability costs."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Node, rewrite
from plainfeat.definitions.windows import Last, Next, Window, season_of
from plainfeat.definitions.wording.window_words import window_phrase
from plainfeat.engine.batch import Batch
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Floats, Indices, as_numbers
from plainfeat.models.fit.design import Design
from plainfeat.models.fit.newton import solve
from plainfeat.models.fit.shapes import Shape
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.objective import Objective
from plainfeat.search.selection.stepwise import Selection
from plainfeat.search.selection.tree_inputs import boosted_on, tree_scale
from plainfeat.search.validation.folds import random_parts

_PARTS = 8
_AVERAGE = "Always the average"
_CYCLES = (Duration(1, "d"), Duration(1, "w"), Duration(1, "y"))


def naive(problem: Problem, known: Indices, weights: Floats, fresh: Batch) -> tuple[str, Floats]:
    """A label and predictions: the target's own last window or season, else its average over the `known` rows."""
    question, outcomes, rows = problem.question, problem.outcomes[known], fresh.rows.height
    average = weights @ outcomes / weights.sum()
    if len(question.windows) != 1 or problem.task.name == "multiclass" or question.family is not None:
        return _AVERAGE, np.tile(average, (rows, 1))

    def repeating(window: Window, batch: Batch) -> Floats:
        (repeated,) = batch.values([rewrite(question.target, partial(_looking_back, window))])
        predictions, present = np.tile(average, (len(repeated), 1)), np.flatnonzero(repeated.is_not_null().to_numpy())
        if problem.task.name == "binary":
            # A certain answer that is wrong once would have an endless log loss.
            predictions[present, 0] = (average + (repeated[present] == problem.task.positive).to_numpy()) / 2
        else:
            predictions[present, 0] = as_numbers(repeated[present])
        return predictions

    period, length = question.windows[0], question.windows[0].length
    windows: list[Window] = [Last(length)]
    windows += [season_of(period, ago) for ago in _CYCLES if 2 * length.seconds <= ago.seconds and not length.noun]
    seen = problem.batch(known)
    window = min(windows, key=lambda w: weights @ (repeating(w, seen) - outcomes)[:, 0] ** 2)
    predictions = repeating(window, fresh)
    if not np.ptp(predictions):
        # Everyone who could churn was active last time.
        return _AVERAGE, np.tile(average, (rows, 1))
    return f"Repeating {window_phrase(window).partition(' ')[2]}", predictions


def _looking_back(window: Window, node: Node) -> Node:
    return replace(node, window=window) if isinstance(node, Aggregate) and isinstance(node.window, Next) else node


def on_raw_columns(selection: Selection, members: list[Binned], fresh_values: list[pl.Series]) -> Floats:
    """The same kind of model, with a smooth effect for each column as it came."""
    objective, learned, applied = selection.objective, [], []
    for member, values in zip(members, fresh_values, strict=True):
        matrix = member.shapes[Shape.SMOOTH if member.levels is None else Shape.CLOSE_LEVELS]
        learned.append((member.places, matrix))
        applied.append((member.basis.place(values), matrix))
    solution = solve(
        Design.of(len(objective.weights), learned), objective.outcomes, objective.weights, objective.scale, None, 1e-4
    )
    return objective.scale.expected(Design.of(len(fresh_values[0]), applied).scores(solution.coefficients))


def boosted_trees(objective: Objective, members: list[Binned], fresh_values: list[pl.Series], seed: int) -> Floats:
    """They stop growing once some of the development rows, held out, no longer gain."""
    rows = objective.folds.rows
    is_held = random_parts(objective.problem, rows, _PARTS, seed) == 0
    trees = boosted_on(objective, members, np.flatnonzero(~is_held), np.flatnonzero(is_held), seed, fresh_values)
    return tree_scale(objective).expected(trees.scores[len(rows) :])
