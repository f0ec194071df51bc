"""How good the model is on fresh rows, in words that need no statistics course."""

from dataclasses import dataclass

from plainfeat.models.metrics import METRICS, Score, score_words
from plainfeat.report.wording import counted
from plainfeat.search.results.findings import CalibrationPoint, FreshResult

_MEANINGS = {
    "r2": "the share of the outcome's variation that is explained: 1 is perfect, 0 is no better than the average",
    "mae": "how far a prediction is from the outcome, on average",
    "bias": "how far predictions are above the outcome, on average",
    "poisson_deviance": "how badly the predicted rates fit the counts: lower is better",
    "tweedie_deviance": "how badly the predicted rates fit the amounts: lower is better",
    "balance": "the total predicted over the total that came: 1 is right",
    "auc": "how often a row with the outcome ranks above one without: 1 is perfect, 0.5 is a coin toss",
    "average_precision": "how often the highest-ranked rows do have the outcome: 1 is perfect",
    "log_loss": "how surprising the outcomes were, given the chances: 0 is perfect",
    "calibration": "the usual gap between the chance given and how often it came true",
    "accuracy": "the share of rows whose likeliest class was right",
}


@dataclass(frozen=True)
class ScoreLine:
    """`label` names a way to predict, or a metric."""

    label: str
    score: Score
    words: str
    meaning: str = ""


@dataclass(frozen=True)
class FreshScores:
    """compared: the leading metric, for this model and then each reference. metrics: this model's, leader first.

    warning: that a plain reference is clearly better, or else empty.
    """

    where: str
    compared: tuple[ScoreLine, ...]
    metrics: tuple[ScoreLine, ...]
    calibration: tuple[CalibrationPoint, ...]
    warning: str


def fresh_scores(fresh: FreshResult, metric: str, unit: str | None) -> FreshScores:
    def line(label: str, name: str, score: Score) -> ScoreLine:
        suffix = f" {unit}" if unit and METRICS[name].in_target_units and score.value is not None else ""
        shown = Score(score.value) if score.low == score.high else score
        return ScoreLine(label, score, score_words(name, shown) + suffix, _MEANINGS.get(name, ""))

    scores = fresh.evaluation.scores
    ways = [("This model", fresh.evaluation), *((other.label, other.evaluation) for other in fresh.references)]
    size = "" if f"{fresh.evaluation.rows:,}" in fresh.label else f" ({counted(fresh.evaluation.rows, 'row')})"
    return FreshScores(
        f"On {fresh.label}{size}, unseen by the search",
        tuple(line(label, metric, evaluation.scores.get(metric, Score(None))) for label, evaluation in ways),
        tuple(line(METRICS[name].label, name, scores[name]) for name in sorted(scores, key=metric.__ne__)),
        fresh.calibration,
        _warning(fresh, metric),
    )


def _warning(fresh: FreshResult, metric: str) -> str:
    """Trees are no plain reference: their lead is the price of a readable model."""
    own, direction = fresh.evaluation.scores.get(metric, Score(None)), METRICS[metric].direction
    plain = [other for other in fresh.references if other.role != "boosted trees" and metric in other.evaluation]
    better = [other for other in plain if _is_clearly_ahead(other.evaluation.scores[metric], own, direction)]
    if not better:
        return ""
    best = max(better, key=lambda other: direction * other.evaluation[metric])
    theirs, ours = (score_words(metric, Score(value)) for value in (best.evaluation[metric], own.value))
    return (
        f'On {fresh.label}, "{best.label}" does clearly better than this model: '
        f"{METRICS[metric].label} {theirs} against {ours}. Check it on new rows before you rely on it."
    )


def _is_clearly_ahead(one: Score, other: Score, direction: int) -> bool:
    """Whether each value lies outside the other's interval, with the first on the better side."""
    if one.value is None or other.value is None or direction * (one.value - other.value) <= 0:
        return False
    pairs = (one.value, other), (other.value, one)
    return all(s.low is not None and s.high is not None and not s.low <= value <= s.high for value, s in pairs)
