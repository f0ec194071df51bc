"""Chooses on the development folds whether effects add or multiply, and how much more recent rows count."""

import numpy as np

from plainfeat.models.additive import SCALES_BY_TASK
from plainfeat.models.bases import Floats, Indices
from plainfeat.models.newton import solve
from plainfeat.models.scales import Scale
from plainfeat.search.problem import Problem
from plainfeat.search.selection import Selection
from plainfeat.search.trial import Approach, Trial

# As shares of the rows' span of time.
HALF_LIVES = (0.5, 0.2)
# Effects may multiply only for a target that is at least this skewed, and almost never below 0.
_SKEWED = 0.7
_MOST_NEGATIVE = 0.1
# An approach that is harder to explain must cut the error by this share.
_CLEAR_WIN = {"scale": 0.005, "half_life": 0.001}


def scales_for(problem: Problem, outcomes: Floats) -> list[Scale]:
    """The plainest first."""
    if problem.task.name != "regression":
        return list(SCALES_BY_TASK[problem.task.name])
    values = outcomes[:, 0]
    skew = ((values - values.mean()) ** 3).mean() / max(values.std() ** 3, 1e-300)
    is_positive = (values < 0).mean() <= _MOST_NEGATIVE and -values[values < 0].sum() < 0.25 * values[values > 0].sum()
    return [Scale.ADDS, Scale.MULTIPLIES] if skew > _SKEWED and is_positive else [Scale.ADDS]


def fold_scores(selection: Selection, trial: Trial) -> tuple[Indices, Floats]:
    """The judged rows and their scores, with the selection's features refitted on each fold under `trial`."""
    design, folds, judged, scores = selection.expansion.design, trial.folds, [], []
    for fold in range(len(folds)):
        training = folds.training(fold)
        weights = trial.weights[training] / trial.recency[training].max()
        solution = solve(
            design.take(training),
            trial.outcomes[training],
            weights,
            trial.scale,
            selection.expansion.solution.coefficients,
            1e-4,
        )
        judged.append(folds.judged(fold))
        scores.append(design.take(judged[-1]).scores(solution.coefficients))
    return np.concatenate(judged), np.concatenate(scores)


def fold_errors(selection: Selection, trial: Trial, metric: str) -> Floats:
    """Measures of error on the judged rows. Less is better."""
    rows, joined = fold_scores(selection, trial)
    outcomes, weights, expected = trial.outcomes[rows], trial.plain_weights[rows], trial.scale.expected(joined)
    if not trial.scale.has_free_dispersion:
        return np.array([weights @ trial.scale.loss(outcomes, joined)])
    absolute = weights @ np.abs(outcomes - expected)[:, 0]
    # A few rows can decide the squared error of a skewed target, so the absolute error has a say too.
    return np.array([absolute] if metric == "mae" else [weights @ (outcomes - expected)[:, 0] ** 2, absolute])


def best_scale(selections: list[Selection], metric: str) -> Selection:
    if len(selections) == 1:
        return selections[0]
    errors = [fold_errors(selection, selection.trial, metric) for selection in selections]
    return selections[_winner(errors, _CLEAR_WIN["scale"])]


def best_recency(selection: Selection, metric: str) -> Trial:
    trial = selection.trial
    if not trial.folds.is_forward or not selection.choices:
        return trial
    others = [
        Trial(trial.problem, trial.folds, trial.plain_weights, Approach(trial.scale, life)) for life in HALF_LIVES
    ]
    errors = [fold_errors(selection, each, metric) for each in (trial, *others)]
    return (trial, *others)[_winner(errors, _CLEAR_WIN["half_life"])]


def _winner(errors: list[Floats], margin: float) -> int:
    relative = np.array([np.mean(error / np.maximum(errors[0], 1e-300)) for error in errors])
    relative[1:] += margin
    return int(np.nanargmin(relative))
