"""The one summary of features that were found for the user's own model."""

from collections.abc import Mapping
from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.models.metrics import METRICS, metric_words, score_words
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.report import question_words
from plainfeat.report.cards import FeatureDescription, description_of
from plainfeat.report.summary import Background, DeclaredFeatures, background_of
from plainfeat.report.wording import counted, share_words
from plainfeat.search.results.findings import Findings, TreeColumn


@dataclass(frozen=True)
class FoundCard:
    """A found feature. `meaning` has the name of its column in the matrix, and `share` its part of the trees' gain."""

    meaning: FeatureDescription
    share: str


@dataclass(frozen=True)
class FoundSummary(Background):
    title: str
    opening: str
    search: str
    gain: str
    features: tuple[FoundCard, ...]


def summarise_found(
    features: DeclaredFeatures,
    time: str | None,
    columns: Mapping[str, TreeColumn],
    question: Question,
    task: Task,
    findings: Findings,
) -> FoundSummary:
    cards = tuple(
        FoundCard(
            description_of(name, features[column.name]), share_words(column.share) if column.share else "next to none"
        )
        for name, column in columns.items()
    )
    raw = sum(column.is_raw for column in columns.values())
    nodes = {column.name: features[column.name].node for column in columns.values()}
    return FoundSummary(
        **vars(background_of(nodes, question, task, findings)),
        title=f"Features for: {Feature(question.target).describe()}",
        opening=question_words.what_and_when(question, task, time),
        search=f"Tried {counted(findings.tried, 'feature')} and kept {len(cards)}, with {counted(raw, 'raw column')} "
        "among them. Each is listed with its share of what boosted trees gained.",
        gain=_gain_words(findings),
        features=cards,
    )


def _gain_words(findings: Findings) -> str:
    trees, name = findings.for_trees, findings.metric
    if trees is None or trees.with_features is None:
        return ""
    metric, own, raw = METRICS[name], trees.with_features, trees.on_raw_columns
    words = f"On {trees.label}, unseen by the search, boosted trees reach {metric.label} "
    words += f"{score_words(name, own.scores[name])} with these features"
    if raw is None:
        return f"{words}. The rows have no usable column of their own to compare with."
    gain = metric.direction * (own[name] - raw[name])
    change = f"{'gain' if gain >= 0 else 'loss'} of {metric_words(name, abs(gain))}"
    return f"{words}, and {score_words(name, raw.scores[name])} on the raw columns: a {change}."
