"""The scorecard of a yes/no model as credit teams print it: whole points for each band, beside its rows' outcomes."""

import math

import numpy as np

from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.errors import PlainfeatError
from plainfeat.models.banding import Banding, Cover, covers
from plainfeat.models.explanations import average_scores
from plainfeat.models.scorecard import Range, Scaling
from plainfeat.report.cards import FeatureCard
from plainfeat.report.question_words import event_words
from plainfeat.report.scorecards.score_sheet import (
    ScoreSheet,
    Section,
    SheetLine,
    code_remarks,
    exact,
    in_order,
    line_words,
    period_lines,
    points_rule,
    range_words,
    reason_code,
)
from plainfeat.report.summary import Summary


def banding_in(summary: Summary) -> Banding:
    if summary.model.task.name != "binary":
        raise PlainfeatError("Whole points for each band are for yes/no models. Use the exact scorecard.")
    if (banding := summary.findings.descriptives.banding) is None:
        raise PlainfeatError("This model was saved without its bands' shares and rates. Refit it, and save it again.")
    return banding


def banded_sheet(summary: Summary, scaling: Scaling) -> ScoreSheet:
    banding, sections = banding_in(summary), []
    for place, card in enumerate(summary.features):
        bands = banding.bands[card.name]
        own = covers(card.term, bands.edges)
        columns = zip(own, bands.points(card.term, scaling).tolist(), bands.shares, bands.rates, strict=True)
        lines = [
            SheetLine(_words(summary, card, cover), (points,), (0,), cover.stretch, share=share, rate=rate)
            for cover, points, share, rate in columns
        ]
        remarks = " ".join(code_remarks(card.node))
        sections.append(Section(reason_code(place), card, in_order(lines, own, card), 0, remarks))
    start = round(scaling.offset + scaling.per_score * average_scores(summary.model)[0])
    return ScoreSheet(
        (*points_rule(summary, scaling), _cost_words(banding, scaling)),
        (),
        SheetLine("Starting points", (start,), (0,), share=1, rate=summary.findings.descriptives.positive_share),
        tuple(sections),
        f"Rate of {event_words(summary.question, summary.model.task)}",
        period_lines(summary.model, np.array([start]), scaling, 0),
    )


def _cost_words(banding: Banding, scaling: Scaling) -> str:
    exact_auc, banded_auc = round(banding.exact_auc, 3), round(banding.banded_auc, 3)
    cost = f"cost {exact_auc - banded_auc:.3f}" if exact_auc > banded_auc else "cost nothing"
    usual = Scaling.points_to_double
    measured = "" if scaling.points_to_double == usual else f", at {exact(usual)} points to double the odds"
    gaps = ""
    if banding.usual_gap is not None and banding.worst_gap is not None:
        gaps = (
            f" The card's chance usually differs from the exact model's by {100 * banding.usual_gap:.1f} percentage "
            f"points, and at worst by {100 * banding.worst_gap:.1f}."
        )
    return (
        f"Points count from the average row. Bands and whole points {cost} in AUC: {banded_auc:.3f} against the exact "
        f"model's {exact_auc:.3f}, both on the fitted rows{measured}.{gaps}"
    )


def _words(summary: Summary, card: FeatureCard, cover: Cover) -> str:
    descriptives, stretch = summary.findings.descriptives, cover.stretch
    if stretch is None:
        numbers = None
    elif card.names.steps:
        steps = card.names.steps[int(stretch.low or 1) - 1 : None if stretch.high is None else int(stretch.high) - 1]
        numbers = f"is {listed([value_words(step) for step in steps], 'or')}"
    elif card.name in descriptives.whole:
        numbers = _whole_words(stretch, card.name in descriptives.counts)
    else:
        numbers = range_words(stretch)
    return line_words(numbers, cover.values, cover.group, card)


def _whole_words(stretch: Range, is_count: bool) -> str:
    if stretch.high is None:
        return range_words(stretch) if stretch.low is None else f"{exact(np.ceil(stretch.low))} or more"
    last = math.ceil(stretch.high) - 1
    if stretch.low is None and not is_count:
        return f"{exact(last)} or less"
    first = math.ceil(stretch.low or 0)
    return f"is {exact(first)}" if first == last else f"{exact(first)} to {exact(last)}"
