"""Describes the holdout metrics and the cumulative gains table in plain words."""

from dataclasses import dataclass

from plainfeat.definitions.wording.words import counted, share_words
from plainfeat.models.metrics import METRICS, GainLine, Score, number_words, score_words
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.report.question_words import event_words
from plainfeat.search.results.findings import CalibrationPoint, HoldoutResult
from plainfeat.thresholds import NOTABLE_SHARE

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
    """One metric's value, formatted in `words`. `label` names either the evaluated model or the metric."""

    label: str
    score: Score
    words: str
    meaning: str = ""


@dataclass(frozen=True)
class HoldoutScores:
    """The metrics on the holdout, as text.

    - `compared`: the main metric for this model, and then for each baseline model.
    - `metrics`: every metric for this model, with the main one first.
    - `warning`: a sentence if a simple baseline is clearly better, and otherwise "".
    """

    where: str
    compared: tuple[ScoreLine, ...]
    metrics: tuple[ScoreLine, ...]
    calibration: tuple[CalibrationPoint, ...]
    warning: str


def holdout_scores(holdout: HoldoutResult, metric: str, unit: str | None) -> HoldoutScores:
    def line(label: str, name: str, score: Score) -> ScoreLine:
        suffix = f" {unit}" if unit and METRICS[name].in_target_units and score.value is not None else ""
        shown = Score(score.value) if score.low == score.high else score
        return ScoreLine(label, score, score_words(name, shown) + suffix, _MEANINGS.get(name, ""))

    scores = holdout.evaluation.scores
    ways = [("This model", holdout.evaluation), *((other.label, other.evaluation) for other in holdout.references)]
    size = "" if f"{holdout.evaluation.rows:,}" in holdout.label else f" ({counted(holdout.evaluation.rows, 'row')})"
    return HoldoutScores(
        f"On {holdout.label}{size}, unseen by the search",
        tuple(line(label, metric, evaluation.scores.get(metric, Score(None))) for label, evaluation in ways),
        tuple(line(METRICS[name].label, name, scores[name]) for name in sorted(scores, key=metric.__ne__)),
        holdout.calibration,
        _warning(holdout, metric),
    )


def _warning(holdout: HoldoutResult, metric: str) -> str:
    """Return a warning if a simple baseline is clearly better than the model on the holdout, and otherwise "".

    The boosted-trees baseline is ignored, since it often beats a readable model.
    """
    own, direction = holdout.evaluation.scores.get(metric, Score(None)), METRICS[metric].direction
    plain = [other for other in holdout.references if other.role != "boosted trees" and metric in other.evaluation]
    better = [other for other in plain if _is_clearly_ahead(other.evaluation.scores[metric], own, direction)]
    if not better:
        return ""
    best = max(better, key=lambda other: direction * other.evaluation[metric])
    theirs, ours = (score_words(metric, Score(value)) for value in (best.evaluation[metric], own.value))
    return (
        f'On {holdout.label}, "{best.label}" does clearly better than this model: '
        f"{METRICS[metric].label} {theirs} against {ours}. Check it on new rows before you rely on it."
    )


def _is_clearly_ahead(one: Score, other: Score, direction: int) -> bool:
    """Return whether `one` is better than `other`, and each value is outside the other's confidence interval."""
    if one.value is None or other.value is None or direction * (one.value - other.value) <= 0:
        return False
    pairs = (one.value, other), (other.value, one)
    return all(s.low is not None and s.high is not None and not s.low <= value <= s.high for value, s in pairs)


@dataclass(frozen=True)
class GainsTable:
    """A cumulative gains table as text. `line` is a one-sentence summary for short reports, and may be empty."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    line: str


def gains_table(holdout: HoldoutResult | None, question: Question, task: Task) -> GainsTable | None:
    if holdout is None or not holdout.gains or holdout.gains[0].lift is None:
        return None
    is_binary = task.name == "binary"
    words = share_words if is_binary else number_words
    rows = tuple(
        (
            f"{g.share_of_rows:.0%}",
            words(g.threshold),
            words(g.rate),
            f"{g.lift:.2f}",
            share_words(g.share_of_total or 0),
        )
        for g in holdout.gains
    )
    top = f"Top share of {'exposure' if question.exposure else 'rows'}"
    rate = "Rate" if is_binary or question.exposure else "Average"
    header = top, "Predicted at least", rate, "Lift", f"Share of {'all cases' if is_binary else 'the total'}"
    line = (
        _top_rows(holdout.gains, question, task) if is_binary else _lift_by_decile(holdout) if question.family else ""
    )
    return GainsTable(header, rows, line)


def _top_rows(gains: tuple[GainLine, ...], question: Question, task: Task) -> str:
    top = next(line for line in gains if line.share_of_rows >= NOTABLE_SHARE)
    event = event_words(question, task)
    return (
        f"The {top.share_of_rows:.0%} of those rows with the highest chance hold "
        f"{share_words(top.share_of_total or 0)} of all {'yes cases' if event == 'yes' else f'cases of {event}'}: "
        f"a rate of {share_words(top.rate)}, "
        f"against {share_words(gains[-1].rate)} overall."
    )


def _lift_by_decile(holdout: HoldoutResult) -> str:
    lifts = ", ".join(f"{point.actual / holdout.gains[-1].rate:.2f}" for point in holdout.calibration)
    parts = "decile" if len(holdout.calibration) == 10 else "group"
    return f"Lift by {parts}, from the lowest predicted rate to the highest: {lifts}." if lifts else ""
