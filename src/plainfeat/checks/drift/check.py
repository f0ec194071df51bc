"""Sets the features and the accuracy of new rows against what was usual when a model was fitted."""

import math
from collections.abc import Sequence

from plainfeat.checks.changes import Change, Scores
from plainfeat.checks.drift.features import FeatureDrift
from plainfeat.checks.drift.impact import impacts_on
from plainfeat.checks.inputs.reads import Readers
from plainfeat.checks.statistics import FitStatistics, observe, values_at
from plainfeat.engine.batch import Batch
from plainfeat.models.bases import Indices
from plainfeat.models.metrics import METRICS, Score, score_words

# The least loss worth a flag: of a score out of 1, and as a share of an error.
_LEAST_LOSS, _LEAST_ERROR_GROWTH = 0.02, 0.05
# From 95% intervals to a gap that chance gives about once in two hundred times.
_WIDENING = 1.3
# What a guess that ignores the row scores.
_BLIND_SCORES = {"r2": 0.0, "auc": 0.5}


def feature_drifts(
    batch: Batch, places: Indices, rows: int, readers: Readers, usual: FitStatistics
) -> list[FeatureDrift]:
    """Those that move the predictions most come first. The rows at `places` are worth `rows` independent ones."""
    values = values_at(batch, readers.nodes, places)
    impacts, seen = impacts_on(readers.model, values), observe(batch, readers, values, places)
    names = sorted(seen, key=lambda name: -impacts[name].size)
    return [FeatureDrift(name, usual.features[name], seen[name], usual.rows, rows, impacts[name]) for name in names]


def loss_of_accuracy(metric: str, usual: Score, now: Score, causes: Sequence[Change]) -> Change | None:
    """`usual` is the score on the fresh rows at fit, and `causes` the other changes, the weightiest first."""
    if usual.value is None or now.value is None:
        return None
    rule = METRICS[metric]
    reaches = [abs((score.high or 0) - (score.low or 0)) / 2 for score in (usual, now)]
    least = _LEAST_LOSS if rule.direction > 0 else _LEAST_ERROR_GROWTH * abs(usual.value)
    if rule.direction * (usual.value - now.value) <= max(least, _WIDENING * math.hypot(*reaches)):
        return None
    at_fit = f"{score_words(metric, usual)} on fresh rows at fit"
    if (blind := _BLIND_SCORES.get(metric)) is None or not now.value <= blind < usual.value:
        sentence = f"{rule.label} is {score_words(metric, now)}, against {at_fit}."
        return Change("accuracy", metric, (), sentence, Scores(rule.label, usual, now))
    why = f"The likely cause is the change in {causes[0].subject}." if causes else "No input has changed."
    sentence = f"The model no longer works: it does no better than a guess. {rule.label} was {at_fit}. {why}"
    return Change("accuracy", metric, (), sentence, Scores(rule.label, usual, now) if now.value > -1 else None)
