"""The one summary of a model. The terminal, the page, the dictionary and the notebook only lay it out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from plainfeat.checks.history import needs_by_name
from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Node
from plainfeat.engine.prepare.sources import Readings
from plainfeat.inference.findings import ColumnFinding
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.models.sources import with_declarations
from plainfeat.report import question_words
from plainfeat.report.cards import FeatureCard, card_for
from plainfeat.report.scores import GainsTable, HoldoutScores, gains_table, holdout_scores
from plainfeat.report.wording import counted
from plainfeat.search.results.findings import Breakdown, Findings, LeftOut, Segment
from plainfeat.thresholds import MOST_LISTED


class DeclaredFeatures(Protocol):
    """The parts of a `FeatureSet` that a summary reads. This layer may not import that class."""

    def __getitem__(self, name: str, /) -> Feature: ...

    @property
    def columns(self) -> Mapping[str, Column]: ...

    @property
    def readings(self) -> Readings: ...


@dataclass(frozen=True)
class Background:
    """What the summaries of a model and of found features share.

    readings: sentences on how the data was read. left_out: the names of unused columns, by reason.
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
        """What the checks at fit found, a line each."""
        return list(dict.fromkeys(finding.words for finding in self.findings.checks))

    @property
    def remarks(self) -> dict[str, list[str]]:
        notes = (*self.findings.notes, *self.concerns)
        return remarks_on(self.readings, self.left_out, notes, self.findings.assumed_known, self.history)

    @property
    def concerns(self) -> list[str]:
        """One sentence for each proxy of a protected column, and one on any biased segments."""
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
    """The summary of a model. outcome: what a prediction means, in words. unit: the unit of the target."""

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


def background_of(nodes: Mapping[str, Node], question: Question, task: Task, findings: Findings) -> Background:
    needs = needs_by_name([*nodes.values(), *question.conditions])
    readings = question_words.task_reading(question, task), *findings.tables
    history = "; ".join(f"{name}, {need!r}" for name, need in needs.items())
    left_out = left_out_by_reason(findings.columns, findings.left_out)
    sentences = {name: Feature(node).describe() for name, node in nodes.items()}
    return Background(readings, left_out, history, findings, task, question, sentences)


def remarks_on(
    readings: Sequence[str],
    left_out: Mapping[str, list[str]],
    notes: Sequence[str],
    assumed_known: Sequence[str] = (),
    history: str = "",
) -> dict[str, list[str]]:
    """Return the remarks that end the terminal and notebook summaries, by heading."""
    remarks = {
        "How the data was read": list(readings),
        "Left out": [f"{some_of(names)} ({reason})" for reason, names in left_out.items()],
        "Assumed known at prediction time": [some_of(assumed_known)] if assumed_known else [],
        "History needed to predict": [history] if history else [],
        "Notes": list(notes),
    }
    return {heading: items for heading, items in remarks.items() if items}


def summarise(
    features: DeclaredFeatures, time: str | None, question: Question, model: AdditiveModel, findings: Findings
) -> Summary:
    unit = Feature(question.target).unit if model.task.name == "regression" and not question.exposure else None
    nodes = {term.feature: with_declarations(features[term.feature].node, features.columns) for term in model.terms}
    return Summary(
        **vars(background_of(nodes, question, model.task, findings)),
        title=Feature(question.target).describe(),
        opening=(
            question_words.what_and_when(question, model.task, time),
            question_words.from_what(nodes.values(), time, features.readings),
        ),
        outcome=question_words.outcome_words(question, model.task),
        unit=unit,
        search=_search_words(findings, len(nodes)),
        holdout=holdout_scores(findings.fresh, findings.metric, unit) if findings.fresh else None,
        features=tuple(
            card_for(features[term.feature], nodes[term.feature], term, model, findings, unit) for term in model.terms
        ),
        combining=question_words.how_effects_combine(question, model, unit, findings.descriptives.positive_share),
        method=_method(findings),
        gains=gains_table(findings.fresh, question, model.task) if nodes else None,
        model=model,
        column_readings=features.readings,
    )


def segment_words(breakdown: Breakdown, segment: Segment) -> str:
    return f'"{breakdown.column}" is {segment.label}'


def some_of(names: Sequence[str]) -> str:
    """List the first few names, and count the rest."""
    more = len(names) - MOST_LISTED
    return ", ".join(names) if more <= 1 else f"{', '.join(names[:MOST_LISTED])} and {more:,} more"


def _search_words(findings: Findings, kept: int) -> str:
    had_no_choice = len(findings.grouping.names) <= kept
    if kept and had_no_choice and all(finding.chosen_in is None for finding in findings.features):
        return f"Fitted your {counted(kept, 'feature')}."
    return f"Tried {counted(findings.tried, 'feature')}, kept {kept or 'none'}."


def left_out_by_reason(columns: Iterable[ColumnFinding], candidates: Iterable[LeftOut]) -> dict[str, list[str]]:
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
