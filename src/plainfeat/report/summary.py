"""Builds the summaries of a fitted model, a feature search and an unsupervised search.

The terminal output and the HTML pages only format these summaries.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from plainfeat.checks.history import needs_by_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Node
from plainfeat.definitions.wording.words import capitalised, counted, share_words, value_words
from plainfeat.engine.plans import Definitions
from plainfeat.engine.prepare.sources import Readings
from plainfeat.inference.findings import ColumnFinding
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.histogram import Histogram
from plainfeat.models.matrices import Encoding, column_names
from plainfeat.models.metrics import METRICS, metric_words, score_words
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.report import question_words
from plainfeat.report.cards import FeatureCard, FeatureDescription, card_for, description_of
from plainfeat.report.scores import GainsTable, HoldoutScores, gains_table, holdout_scores
from plainfeat.search.results.findings import (
    Breakdown,
    Findings,
    Group,
    LeftOut,
    Representative,
    Segment,
    StructureFindings,
    TreeColumn,
)
from plainfeat.thresholds import MOST_LISTED


@dataclass(frozen=True)
class Background:
    """The fields that a model's summary shares with the summary of a feature search.

    - `readings`: sentences that say how the input data was interpreted.
    - `left_out`: the names of the excluded columns, grouped by the reason for excluding them.
    """

    readings: tuple[str, ...]
    left_out: dict[str, list[str]]
    history: str
    findings: Findings
    task: Task
    question: Question
    sentences: dict[str, str]

    @property
    def checks(self) -> list[str]:
        """The results of the data checks that ran during fitting, as one line of text for each distinct result."""
        return list(dict.fromkeys(finding.words for finding in self.findings.checks))

    @property
    def remarks(self) -> dict[str, list[str]]:
        notes = (*self.findings.notes, *self.concerns)
        return _remarks_on(self.readings, self.left_out, notes, self.findings.assumed_known, self.history)

    @property
    def concerns(self) -> list[str]:
        """Fairness warnings: features that are proxies for a column like sex, and groups with biased predictions."""
        proxies, review = self.findings.proxies, self.findings.review
        lines = [
            f'"{self.sentences[p.feature]}" may stand in for "{p.column}" (correlation {p.strength:.2f}).'
            for p in proxies
        ]
        if review and review.biased:
            segments = ", and where ".join(segment_words(each, each.segments[0]) for each in review.biased)
            lines.append(f"On the held-out rows, predictions are clearly biased where {segments}.")
        return lines


@dataclass(frozen=True)
class Summary(Background):
    """A model's summary. `outcome` is a phrase like "the chance of churn", and `unit` is the target's unit."""

    title: str
    opening: tuple[str, str]
    outcome: str
    unit: str | None
    search: str
    holdout: HoldoutScores | None
    features: tuple[FeatureCard, ...]
    combining: str
    method: tuple[str, ...]
    model: AdditiveModel
    column_readings: Readings
    gains: GainsTable | None


def _background_of(nodes: Mapping[str, Node], question: Question, task: Task, findings: Findings) -> Background:
    needs = needs_by_name([*nodes.values(), *question.conditions])
    readings = question_words.task_reading(question, task), *findings.tables
    history = "; ".join(f"{name}, {need!r}" for name, need in needs.items())
    left_out = _left_out_by_reason(findings.columns, findings.left_out)
    sentences = {name: Feature(node).describe() for name, node in nodes.items()}
    return Background(readings, left_out, history, findings, task, question, sentences)


def _remarks_on(
    readings: Sequence[str],
    left_out: Mapping[str, list[str]],
    notes: Sequence[str],
    assumed_known: Sequence[str] = (),
    history: str = "",
) -> dict[str, list[str]]:
    """Return the remarks that are shown at the end of the terminal and notebook summaries, grouped by heading."""
    remarks = {
        "How the data was read": list(readings),
        "Left out": [f"{_some_of(names)} ({reason})" for reason, names in left_out.items()],
        "Assumed known at prediction time": [_some_of(assumed_known)] if assumed_known else [],
        "History needed to predict": [history] if history else [],
        "Notes": list(notes),
    }
    return {heading: items for heading, items in remarks.items() if items}


def summarise(definitions: Definitions, question: Question, model: AdditiveModel, findings: Findings) -> Summary:
    unit = Feature(question.target).unit if model.task.name == "regression" and not question.exposure else None
    nodes = {term.feature: definitions.features[term.feature] for term in model.terms}
    return Summary(
        **vars(_background_of(nodes, question, model.task, findings)),
        title=Feature(question.target).describe(),
        opening=(
            question_words.what_and_when(question, model.task, definitions.time),
            question_words.from_what(nodes.values(), definitions.time, definitions.readings),
        ),
        outcome=question_words.outcome_words(question, model.task),
        unit=unit,
        search=_search_words(findings, len(nodes)),
        holdout=holdout_scores(findings.fresh, findings.metric, unit) if findings.fresh else None,
        features=tuple(card_for(nodes[term.feature], term, model, findings, unit) for term in model.terms),
        combining=question_words.how_effects_combine(question, model, unit, findings.descriptives.positive_share),
        method=_method(findings),
        gains=gains_table(findings.fresh, question, model.task) if nodes else None,
        model=model,
        column_readings=definitions.readings,
    )


def segment_words(breakdown: Breakdown, segment: Segment) -> str:
    return f'"{breakdown.column}" is {segment.label}'


def _some_of(names: Sequence[str]) -> str:
    """Join the names with commas. A long list is shortened, and ends with a count such as "and 5 more"."""
    more = len(names) - MOST_LISTED
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:MOST_LISTED])} and {more:,} more"


def _search_words(findings: Findings, kept: int) -> str:
    had_no_choice = len(findings.grouping.names) <= kept
    if kept and had_no_choice and all(finding.chosen_in is None for finding in findings.features):
        return f"Fitted your {counted(kept, 'feature')}."
    return f"Tried {counted(findings.tried, 'feature')}, kept {kept or 'none'}."


def _left_out_by_reason(columns: Iterable[ColumnFinding], candidates: Iterable[LeftOut]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for column in columns:
        if column.left_out:
            name = column.name if column.table is None else f"{column.table}.{column.name}"
            names.setdefault(column.left_out, []).append(name)
    for candidate in candidates:
        names.setdefault(candidate.reason, []).append(candidate.name)
    return names


def _method(findings: Findings) -> tuple[str, ...]:
    rows = counted(findings.rows, "row")
    fitted = f"The effects were fitted on {rows}."
    if findings.refitted:
        fitted = f"After the held-out rows were scored, the effects were fitted again on {rows}, those included."
    elif findings.fresh:
        fitted = f"The effects were fitted on {rows}, without the held-out ones."
    judged = f"Features were judged on {counted(findings.folds, 'fold')}, made {findings.folding}."
    return (judged, fitted) if findings.folding else (fitted,)


@dataclass(frozen=True)
class FoundCard(FeatureDescription):
    """The description of a feature that the search chose for a tree model.

    `name` is its column name in the feature matrix. `share` is its importance, as a share of the boosted trees' total
    gain.
    """

    share: str


@dataclass(frozen=True)
class FoundSummary(Background):
    title: str
    opening: str
    search: str
    gain: str
    features: tuple[FoundCard, ...]


def summarise_found(
    definitions: Definitions, columns: Mapping[str, TreeColumn], question: Question, task: Task, findings: Findings
) -> FoundSummary:
    nodes = {column.name: definitions.features[column.name] for column in columns.values()}
    cards = tuple(
        FoundCard(
            **vars(description_of(name, Feature(nodes[column.name]))),
            share=share_words(column.share) if column.share else "next to none",
        )
        for name, column in columns.items()
    )
    raw = sum(column.is_raw for column in columns.values())
    return FoundSummary(
        **vars(_background_of(nodes, question, task, findings)),
        title=f"Features for: {Feature(question.target).describe()}",
        opening=question_words.what_and_when(question, task, definitions.time),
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


@dataclass(frozen=True)
class Bars:
    """A small histogram. `heights` are relative to the tallest bar, and `ends` are the values at its two edges."""

    heights: list[float]
    ends: tuple[str, str]

    @classmethod
    def of(cls, histogram: Histogram | None) -> "Bars | None":
        if histogram is None or not any(histogram.shares):
            return None
        heights = [round(share / max(histogram.shares), 3) for share in histogram.shares]
        return cls(heights, (value_words(histogram.ends[0]), value_words(histogram.ends[1])))


@dataclass(frozen=True)
class StructureCard(FeatureDescription):
    why: str
    columns: str
    bars: Bars | None
    group: Group | None


@dataclass(frozen=True)
class StructureSummary:
    opening: str
    search: str
    features: tuple[StructureCard, ...]
    matrix: str
    readings: tuple[str, ...]
    left_out: dict[str, list[str]]
    findings: StructureFindings

    @property
    def remarks(self) -> dict[str, list[str]]:
        return _remarks_on(self.readings, self.left_out, self.findings.notes)


def summarise_structure(
    features: Mapping[str, Feature], encodings: Sequence[Encoding], findings: StructureFindings
) -> StructureSummary:
    def card(kept: Representative, columns: list[str]) -> StructureCard:
        return StructureCard(
            **vars(description_of(kept.name, features[kept.name])),
            why=capitalised("; ".join(kept.reasons)),
            columns=_some_of(columns),
            bars=Bars.of(kept.histogram),
            group=next((group for group in findings.grouping.groups if group.chosen == kept.name), None),
        )

    names = column_names(encodings)
    matrix = (
        f"For clustering, the matrix has {counted(sum(map(len, names)), 'column')}, with numbers "
        "standardised and missing values filled."
    )
    return StructureSummary(
        opening="There is no target, so the search keeps one feature for each group that carries the data's structure.",
        search=f"Tried {counted(findings.tried, 'feature')}, kept {len(features) or 'none'}.",
        features=tuple(map(card, findings.kept, names)),
        matrix=matrix if features else "",
        readings=findings.tables,
        left_out=_left_out_by_reason(findings.columns, findings.left_out),
        findings=findings,
    )
