"""For each kept feature: what it adds, how often it is present, how steady it is, and how many folds chose it."""

import math
from collections.abc import Sequence

import numpy as np

from plainfeat.models.metrics import METRICS, measure
from plainfeat.search.results.findings import FeatureFinding, Period
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.gains import Expansion, Submodel
from plainfeat.search.selection.objective import Objective
from plainfeat.search.selection.stepwise import Selection
from plainfeat.search.validation.folds import cut_times

_PERIODS = 6
_FEWEST_PERIOD_ROWS = 30
# A fold that picks a candidate overlapping a kept feature this much has picked the same thing.
_SAME_PICK = 0.8
# Only so many of the closest rivals for a place could win it in a fold.
_RIVALS = 2


def diagnose(
    selection: Selection, names: list[str], metric: str
) -> tuple[tuple[float | None, ...], tuple[FeatureFinding, ...]]:
    """The cross-validated metric as the features come in one by one, and the findings on each."""
    by_fold = [_on_fold(selection, fold, metric) for fold in range(len(selection.objective.folds))]
    paths, withouts, picks = zip(*by_fold, strict=True)
    path, without_each = ([_average(values) for values in zip(*each, strict=True)] for each in (paths, withouts))
    whole, periods, findings = selection.without(None), _periods(selection.objective), []
    for position, (name, choice) in enumerate(zip(names, selection.choices, strict=True)):
        without = selection.without(position)
        adds = METRICS[metric].direction * (path[-1] - without_each[position])
        steadiness = tuple(_period(label, rows, choice.member, whole, without) for label, rows in periods)
        chosen_in = None if choice.is_fixed else sum(picked[position] for picked in picks)
        findings.append(
            FeatureFinding(name, 0.0 if math.isnan(adds) else adds, choice.member.present, chosen_in, steadiness)
        )
    return tuple(None if math.isnan(value) else value for value in path), tuple(findings)


def _on_fold(selection: Selection, fold: int, metric: str) -> tuple[list[float], list[float], list[bool]]:
    """The metric with the first few features, and without each. Then whether the fold would pick each again."""
    objective, count = selection.objective, len(selection.choices)
    training = Expansion(
        objective, selection.expansion.design, selection.expansion.solution, objective.folds.trains[fold]
    )
    rows = objective.folds.judged(fold)

    def score(model: Submodel) -> float:
        expected = objective.scale.expected(model.scores[:, rows].T + training.level)
        return measure(metric, objective.outcomes[rows], expected, objective.plain_weights[rows])

    path = [score(selection.submodel(range(size), training)) if len(rows) else math.nan for size in range(count + 1)]
    others = [selection.without(position, training) for position in range(count)]
    picks = [_is_picked(selection, c.member, model) for c, model in zip(selection.choices, others, strict=True)]
    return path, [score(model) if len(rows) else math.nan for model in others], picks


def _average(values: Sequence[float]) -> float:
    """Over the folds in which the metric is defined."""
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))


def _periods(objective: Objective) -> list[tuple[str, np.ndarray]]:
    if objective.at is None or not objective.folds.is_forward:
        parts = [(f"fold {fold + 1}", objective.folds.judged(fold)) for fold in range(len(objective.folds))]
    else:
        starts = np.append(objective.at.min(), cut_times(objective.at, np.linspace(0, 1, _PERIODS + 1)[1:-1]))
        period = np.searchsorted(starts, objective.at, side="right") - 1
        parts = [
            (objective.problem.time_words(int(start)), np.flatnonzero(period == i)) for i, start in enumerate(starts)
        ]
    return [(label, rows) for label, rows in parts if len(rows) >= _FEWEST_PERIOD_ROWS]


def _period(label: str, rows: np.ndarray, member: Binned, whole: Submodel, without: Submodel) -> Period:
    """The slope of the errors without the feature on the change that the feature makes."""
    weights, changes = whole.expansion.weights[:, rows], whole.scores[:, rows] - without.scores[:, rows]
    changes -= (weights * changes).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    size = float((weights * changes**2).sum())
    strength = (
        float((without.gradients[:, rows] * changes).sum()) / size if size > 1e-12 * whole.expansion.noise else None
    )
    return Period(label, float(member.is_present[member.codes[rows]].mean()), strength)


def _is_picked(selection: Selection, member: Binned, without: Submodel) -> bool:
    """Whether no unlike rival for its place gains more than it does."""
    rivals = [rival for rival in selection.rivals.get(member, []) if not rival.candidate.parts]
    subject = member.candidate.subject
    unlike = [rival for rival in rivals if rival.candidate.subject != subject and overlap(rival, member) < _SAME_PICK]
    return not unlike or max(without.gains([member, *unlike[:_RIVALS]]), key=lambda gain: gain.value).member is member
