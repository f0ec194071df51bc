"""Chooses on the development folds whether effects add or multiply, and how much more recent rows count."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from plainfeat.models.bases import Floats, Indices
from plainfeat.models.newton import solve
from plainfeat.models.scales import Scale
from plainfeat.models.shapes import Shape
from plainfeat.search.selection import Selection
from plainfeat.search.trial import EVEN_FLOOR, Approach, Trial

# As shares of the rows' span of time.
_HALF_LIVES = (0.5, 0.2)
# Effects may multiply only for a target that is at least this skewed, and almost never below 0.
_SKEWED = 0.7
_MOST_NEGATIVE = 0.1
# An approach that is harder to explain must cut the error by this share.
# Inputs drift over time, and factors compound that, so there multiplying must win by more.
# By whether there is a time, and whether the folds run forward in it and so can show that.
_MULTIPLYING_WIN = {(False, False): 0.005, (True, True): 0.06, (True, False): 0.2}
_RECENCY_WIN = 0.001
_SUPPLE_WIN = 0.015


def may_multiply(trial: Trial) -> bool:
    values = trial.outcomes[:, 0]
    skew = ((values - values.mean()) ** 3).mean() / max(values.std() ** 3, 1e-300)
    is_positive = (values < 0).mean() <= _MOST_NEGATIVE and -values[values < 0].sum() < 0.25 * values[values > 0].sum()
    return bool(trial.scale is Scale.ADDS and skew > _SKEWED and is_positive)


def race_scales(plain: Trial, start: Callable[[Trial], Selection], metric: str) -> Selection:
    """`start` makes a selection under a trial. For a skewed target, the better of adding and multiplying goes on."""
    if not may_multiply(plain):
        return start(plain)
    multiplying = start(plain.under(Approach(Scale.MULTIPLIES)))
    expected = Scale.MULTIPLIES.expected(multiplying.expansion.solution.scores)
    approach = Approach(Scale.ADDS, error_growth=_error_growth(plain.outcomes, expected))
    selections = [start(plain.under(approach, approach.evening(expected))), multiplying]
    errors = [fold_errors(selection, selection.trial, metric) for selection in selections]
    return selections[_winner(errors, _MULTIPLYING_WIN[plain.at is not None, plain.folds.is_forward])]


def _error_growth(outcomes: Floats, expected: Floats) -> float:
    """From 0 for errors of one size throughout, to 1 for a variance in proportion to the prediction, or more."""
    low, *_, high = np.array_split(np.argsort(expected[:, 0], kind="stable"), 4)
    sizes, errors = expected[:, 0] / expected.mean() + EVEN_FLOOR, np.abs(outcomes - expected)[:, 0]
    apart = math.log(sizes[high].mean() / sizes[low].mean())
    growth = 2 * math.log((errors[high].mean() + 1e-300) / (errors[low].mean() + 1e-300)) / apart if apart > 0.1 else 0
    return round(min(max(growth, 0.0), 1.0), 1)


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


def best_recency(selection: Selection, metric: str) -> Trial:
    trial = selection.trial
    if not trial.folds.is_forward or not selection.choices:
        return trial
    others = [trial.under(replace(trial.approach, half_life=life), trial.evening) for life in _HALF_LIVES]
    errors = [fold_errors(selection, each, metric) for each in (trial, *others)]
    return (trial, *others)[_winner(errors, _RECENCY_WIN)]


def best_suppleness(selection: Selection, metric: str) -> Selection:
    """Many small bends, each too slight to earn its place, can together predict much better."""
    if selection.trial.at is not None or all(c.shape is Shape.FREE or c.member.levels for c in selection.choices):
        return selection
    both = [selection, selection.made_supple()]
    return both[_winner([fold_errors(each, each.trial, metric) for each in both], _SUPPLE_WIN)]


def _winner(errors: list[Floats], margin: float) -> int:
    relative = np.array([np.mean(error / np.maximum(errors[0], 1e-300)) for error in errors])
    relative[1:] += margin
    return int(np.nanargmin(relative))
