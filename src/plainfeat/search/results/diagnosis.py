"""Measures what each kept feature adds and how stable it is, and what each unused column would add."""

import math
from collections.abc import Sequence

import numpy as np

from plainfeat.inference.columns.profiles import columns_read
from plainfeat.models.metrics import METRICS, measure
from plainfeat.search.results.findings import FeatureFinding, Period, Unused
from plainfeat.search.selection.acceptance import best_shapes
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.gains import Expansion, Submodel
from plainfeat.search.selection.objective import Objective
from plainfeat.search.selection.stepwise import Selector
from plainfeat.search.validation.folds import cut_times
from plainfeat.thresholds import FEWEST_CASES

# The training data is split into this many periods, to check that each feature's effect is stable over time.
_PERIODS = 6
# In each fold, a kept feature is compared with its alternatives. An alternative with at least this absolute rank
# correlation with the feature is a near copy, and is left out of the comparison.
_SAME_PICK = 0.8
# In each cross-validation fold, a kept feature is compared with this many of its best alternatives, to see whether the
# feature would still be chosen.
_RIVALS = 2

Source = tuple[str | None, str | None]


def diagnose(
    selector: Selector, names: list[str], metric: str
) -> tuple[tuple[float | None, ...], tuple[FeatureFinding, ...]]:
    """Return the cross-validated metric as the features are added one by one, and the findings on each feature."""
    by_fold = [_on_fold(selector, fold, metric) for fold in range(len(selector.objective.folds))]
    paths, withouts, picks = zip(*by_fold, strict=True)
    path, without_each = ([_average(values) for values in zip(*each, strict=True)] for each in (paths, withouts))
    whole, periods, findings = selector.without(), _periods(selector.objective), []
    for position, (name, choice) in enumerate(zip(names, selector.choices, strict=True)):
        without = selector.without(position)
        adds = METRICS[metric].direction * (path[-1] - without_each[position])
        steadiness = tuple(_period(label, rows, choice.member, whole, without) for label, rows in periods)
        chosen_in = None if choice.is_fixed else sum(picked[position] for picked in picks)
        findings.append(
            FeatureFinding(name, 0.0 if math.isnan(adds) else adds, choice.member.present, chosen_in, steadiness)
        )
    return tuple(None if math.isnan(value) else value for value in path), tuple(findings)


def _on_fold(selector: Selector, fold: int, metric: str) -> tuple[list[float], list[float], list[bool]]:
    """Return three lists for one cross-validation fold.

    - The metric with the first 0, 1, 2, ... kept features.
    - For each kept feature, the metric without that feature.
    - For each kept feature, whether the fold's training rows would choose it too.
    """
    objective, count = selector.objective, len(selector.choices)
    training = Expansion(
        objective, selector.expansion.design, selector.expansion.solution, objective.folds.training[fold]
    )
    rows = np.flatnonzero(objective.folds.validation[fold])

    def score(model: Submodel) -> float:
        if not len(rows):
            return math.nan
        expected = objective.scale.expected(model.scores[:, rows].T + training.level)
        return measure(metric, objective.outcomes[rows], expected, objective.plain_weights[rows])

    path = [score(selector.submodel(range(size), training)) for size in range(count + 1)]
    others = [selector.without(position, fold=training) for position in range(count)]
    picks = [_is_picked(selector, member, model) for member, model in zip(selector.members, others, strict=True)]
    return path, list(map(score, others)), picks


def _average(values: Sequence[float]) -> float:
    """Return the mean over the folds in which the metric is defined."""
    return math.nan if np.isnan(values).all() else float(np.nanmean(values))


def _periods(objective: Objective) -> list[tuple[str, np.ndarray]]:
    if objective.at is None or not objective.folds.is_forward:
        parts = [(f"fold {fold + 1}", rows) for fold, (_, rows) in enumerate(objective.folds)]
    else:
        starts = np.append(objective.at.min(), cut_times(objective.at, np.linspace(0, 1, _PERIODS + 1)[1:-1]))
        period = np.searchsorted(starts, objective.at, side="right") - 1
        words = objective.problem.time_words
        parts = [(words(int(start)), np.flatnonzero(period == index)) for index, start in enumerate(starts)]
    return [(label, rows) for label, rows in parts if len(rows) >= FEWEST_CASES]


def _period(label: str, rows: np.ndarray, member: Binned, whole: Submodel, without: Submodel) -> Period:
    """Measure the feature `member` in one period: the share of `rows` that have a value, and the effect's strength.

    `whole` is the model with the feature, and `without` is the model without it. The strength is the slope of a
    regression of the residuals of `without` on the feature's effect (`whole` minus `without`). A strength of 1 means
    that the effect in this period is exactly as large as the fitted effect.
    """
    weights, changes = whole.expansion.weights[:, rows], whole.scores[:, rows] - without.scores[:, rows]
    changes -= (weights * changes).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    size, product = float((weights * changes**2).sum()), float((without.gradients[:, rows] * changes).sum())
    strength = product / size if size > 1e-12 * whole.expansion.noise else None
    return Period(label, float(member.is_present[member.codes[rows]].mean()), strength)


def _is_picked(selector: Selector, member: Binned, without: Submodel) -> bool:
    """Return whether, in this fold, the kept feature `member` lowers the loss more than its best alternatives.

    Alternatives that are near copies of the feature are not compared.
    """
    rivals = [rival for rival in selector.rivals.get(member, []) if not rival.candidate.parts]
    subject = member.candidate.subject
    unlike = [rival for rival in rivals if rival.candidate.subject != subject and overlap(rival, member) < _SAME_PICK]
    return not unlike or max(without.gains([member, *unlike[:_RIVALS]]), key=lambda gain: gain.value).member is member


def unused_sources(selector: Selector, names: list[str], columns: list[Binned]) -> tuple[Unused, ...]:
    """Return the best candidate from each unused column and each unused table. `names` names the kept features."""
    kept = selector.members
    used = {source for member in kept for source in _sources(member)}
    empty, best = selector.submodel([]), dict[Source, Binned]()
    # Report on the raw column itself if it is a candidate, and otherwise on the strongest feature built from it.
    screened = sorted(selector.screened(alone=True), key=lambda member: bool(member.candidate.parts))
    for member in (member for member in (*columns, *screened) if member.varies):
        for source in _sources(member) - used:
            best.setdefault(source, member)
    members = list(dict.fromkeys(best.values()))
    alone, beside = (_shares_removed(model, members) for model in (empty, selector.without()))
    found = []
    for source, member in best.items():
        overlaps = [(round(overlap(member, own), 2), name) for name, own in zip(names, kept, strict=True) if own.varies]
        most, closest = max(overlaps, default=(0.0, None))
        found.append(Unused(*source, member.candidate.sentence, alone[member], beside[member], closest, most))
    return tuple(sorted(found, key=lambda each: (-each.alone, str(each.table), str(each.column))))


def _sources(member: Binned) -> set[Source]:
    read = set[Source](columns_read(member.candidate.node))
    return read | {(table, None) for table, _ in read if table is not None}


def _shares_removed(model: Submodel, members: list[Binned]) -> dict[Binned, float]:
    loss = max(model.loss, 1e-300)
    shares = {gain.member: min(max(gain.value / loss, 0), 1) for gain in best_shapes(model, members)}
    return {member: round(shares.get(member, 0.0), 4) for member in members}
