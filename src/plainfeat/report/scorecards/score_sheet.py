"""Prepares the exact and the binned scorecard for printing: rounded points, ranges in words, and instructions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.definitions.nodes import Col, LookupValue, Node, aggregates_in, walk
from plainfeat.definitions.scopes import declaration
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, listed, share_words, value_words
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.banding import Banding, Cover, covers
from plainfeat.models.bases import Floats, Levels, PooledLevels
from plainfeat.models.scales import Scale
from plainfeat.models.scorecard import Band, Range, Scaling, average_points, bands_of
from plainfeat.models.value_names import MISSING, level_words, own_codes
from plainfeat.report.cards import FeatureCard
from plainfeat.report.question_words import event_words
from plainfeat.report.summary import Summary

# The significant digits of printed scorecard points. Slopes get one more, as a feature's value multiplies their error.
_DIGITS = 5


@dataclass(frozen=True)
class SheetLine:
    """One printed row of a scorecard, for a range of values or a set of categories.

    `points` and the slope `per_unit` are rounded, with one number per class if multiclass. Only a binned scorecard has
    `share` (the bin's fraction of the training rows) and `rate` (its positive rate, or None with under ten rows).
    """

    words: str
    points: tuple[float, ...]
    per_unit: tuple[float, ...]
    stretch: Range | None = None
    multiplier: float | None = None
    share: float | None = None
    rate: float | None = None

    @property
    def cells(self) -> list[str]:
        """The text of this scorecard row's cells, except the first cell, which describes the feature's values."""
        if self.share is None:
            return self.formulas
        rows = ["under 10 rows", ""] if self.rate is None else [share_words(self.share), share_words(self.rate)]
        return [*self.formulas, *rows]

    @property
    def formulas(self) -> list[str]:
        """The points as text, such as "12.5 + 0.25 × (value − 3)"."""
        if self.multiplier is not None:
            times = f"{exact(self.multiplier)} × the points above"
            return [f"{times} {_signed(points)}" if points else times for points in self.points]
        origin = self.stretch.origin if self.stretch else 0
        value = f"(value {_signed(-origin)})" if origin else "value"
        return [
            f"{exact(points)} {_signed(slope)} × {value}" if slope else exact(points)
            for points, slope in zip(self.points, self.per_unit, strict=True)
        ]


@dataclass(frozen=True)
class Section:
    """The rows of a scorecard that belong to one feature. `average` is its mean points, or None if multiclass."""

    code: str
    feature: FeatureCard
    lines: tuple[SheetLine, ...]
    average: float | None
    remarks: str

    @property
    def heading(self) -> str:
        return f"{self.code}: {self.feature.label}"


@dataclass(frozen=True)
class ScoreSheet:
    """A whole scorecard, ready to print.

    - `classes`: the class names of a multiclass model, which has a column of points for each class.
    - `rate`: the heading of the column of outcome rates, if the scorecard has that column.
    - `earlier`: the base points (intercept) for each period of the training data. A row dated in one of these periods
      uses that period's points instead of `start`.
    """

    rule: tuple[str, ...]
    classes: tuple[str, ...]
    start: SheetLine
    sections: tuple[Section, ...]
    rate: str | None = None
    earlier: tuple[SheetLine, ...] = ()

    @property
    def header(self) -> list[str]:
        points = [f"Points for {name}" for name in self.classes] or ["Points"]
        return ["Band", *points, *(["Share of rows", self.rate] if self.rate else [])]

    def row(self, line: SheetLine) -> list[str]:
        """Return the cells of one table row, padded with empty strings to the length of `header`."""
        return [line.words, *line.cells, "", ""][: len(self.header)]


def score_sheet(summary: Summary, scaling: Scaling) -> ScoreSheet:
    model, places = summary.model, _decimal_places(summary, scaling)
    start = scaling.offset + scaling.per_score * np.array(model.baseline)
    classes = tuple(map(level_words, model.task.classes)) if model.scale is Scale.CLASSES else ()
    sections = []
    for place, card in enumerate(summary.features):
        bands, remarks = _possible(bands_of(card.term, scaling), card, summary)
        lines = _in_order([_line(band, card, places) for band in bands], bands, card)
        average = None if classes else round(average_points(card.term, scaling), places) + 0.0
        remarks = [*([] if average is None else [f"Average points: {exact(average)}."]), *remarks]
        sections.append(
            Section(_reason_code(place), card, lines, average, " ".join(remarks + _code_remarks(card.node)))
        )
    start_line = SheetLine("Starting points", _rounded(start, places), (0,) * len(start))
    earlier = _period_lines(model, start, scaling, places)
    return ScoreSheet(_points_rule(summary, scaling), classes, start_line, tuple(sections), earlier=earlier)


def _period_lines(model: AdditiveModel, start: Floats, scaling: Scaling, places: int) -> tuple[SheetLine, ...]:
    if (periods := model.periods) is None:
        return ()
    return tuple(
        SheetLine(f'Starting points where "{periods.column}" is {words}', _rounded(points, places), (0,) * len(start))
        for words, points in zip(periods.words, start + scaling.per_score * np.array(periods.shifts), strict=True)
    )


def _reason_code(place: int) -> str:
    return f"R{place + 1:02}"


def _in_order(lines: Sequence[SheetLine], covers: Sequence[Band | Cover], card: FeatureCard) -> tuple[SheetLine, ...]:
    """Sort one feature's scorecard rows by category, in natural order. Rows that apply to all groups come first."""

    def place(line: int) -> tuple[bool, int]:
        pool = covers[line].values if isinstance(card.term.basis, Levels) else covers[line].group
        return (False, -1) if pool is None else card.names.place_of(pool)

    return tuple(lines[line] for line in sorted(range(len(lines)), key=place))


def _possible(bands: list[Band], card: FeatureCard, summary: Summary) -> tuple[list[Band], list[str]]:
    """Drop scorecard rows for impossible values, such as negative counts. Also return notes for the reader."""
    is_count = card.name in summary.findings.descriptives.counts
    least = 1 if card.names.steps else 0 if is_count else None
    below = Range(None, least, least or 0)
    kept = [band for band in bands if least is None or band.stretch != below or band.values or band.per_unit.any()]
    if steps := card.names.steps:
        return kept, [f"The value is {listed([f'{n} for {value_words(step)}' for n, step in enumerate(steps, 1)])}."]
    return kept, ["A negative value counts as 0."] if len(kept) < len(bands) and not aggregates_in(card.node) else []


def exact(number: float) -> str:
    """Format a number for typing into a calculator: all its digits, with no separators or scientific notation."""
    return np.format_float_positional(number + 0.0, trim="-").replace("-", "−")


def _signed(number: float) -> str:
    return f"{'−' if number < 0 else '+'} {exact(abs(number))}"


def _decimal_places(summary: Summary, scaling: Scaling) -> int:
    size = abs(scaling.per_score)
    if scaling.scale is Scale.ADDS:
        heights = [float(np.ptp(term.effect_table)) for term in summary.model.terms]
        size = float(np.median([height for height in heights if height] or [abs(summary.model.baseline[0]) or 1]))
    return max(_DIGITS - 1 - math.floor(math.log10(size)), 0)


def _rounded(numbers: np.ndarray, places: int) -> tuple[float, ...]:
    return tuple(round(number, places) + 0.0 for number in numbers.tolist())


def _line(band: Band, card: FeatureCard, places: int) -> SheetLine:
    words = _line_words(band.stretch and _range_words(band.stretch), band.values, band.group, card)
    slopes = tuple(map(_significant, band.per_unit))
    multiplier = None if band.multiplier is None else _significant(band.multiplier)
    return SheetLine(words, _rounded(band.points, places), slopes, band.stretch, multiplier)


def _significant(number: float) -> float:
    return float(f"{number:.{_DIGITS + 1}g}") + 0.0


def _line_words(numbers: str | None, values: PooledLevels | None, group: PooledLevels | None, card: FeatureCard) -> str:
    """Describe the values of one scorecard row, as in 'is "a", "b" or missing', or 'group is "a"; below 5'."""

    def named(pool: PooledLevels, missing: list[str]) -> list[str]:
        names = [card.names.quoted(level) for level in card.names.levels_of(pool)]
        if pool.has_other:
            names.append("anything else")
        return [*names, *missing] if pool.has_missing else names

    covered = [numbers] if numbers else []
    if values:
        is_gate = card.names.missing != MISSING
        codes = [f"special code {value_words(code)}" for code in own_codes(card.node)]
        if names := named(values, [] if is_gate else [MISSING, *codes]):
            covered.append(f"is {listed(names, 'or')}")
        if is_gate and values.has_missing:
            covered.append(card.names.missing)
    whose = [f"group is {listed(named(group, [MISSING]), 'or')}"] if group else []
    return "; ".join(filter(None, [*whose, ", or ".join(covered)]))


def _range_words(stretch: Range) -> str:
    if stretch.low is None:
        return "any number" if stretch.high is None else f"below {exact(stretch.high)}"
    return f"from {exact(stretch.low)} {'up' if stretch.high is None else f'to below {exact(stretch.high)}'}"


def _code_remarks(node: Node) -> list[str]:
    columns = dict.fromkeys(part for part in walk(node) if isinstance(part, Col | LookupValue))
    return [
        f"A special code in {phrase(column)} ({listed([value_words(code) for code in codes], 'or')}) counts as missing."
        for column in columns
        if (codes := declaration(column, None).codes)
    ]


def _bounds_rule(model: AdditiveModel, scaling: Scaling) -> list[str]:
    limits = (exact(_significant(bound * scaling.per_score)) for bound in model.score_bounds)
    sides = zip(("below", "above"), limits, np.isfinite(model.score_bounds), strict=True)
    return [f"A total {side} {limit} counts as {limit}." for side, limit, applies in sides if applies]


def _points_rule(summary: Summary, scaling: Scaling) -> tuple[str, ...]:
    adding = "Add the starting points and, for each feature, the points of the band that its value is in."
    if summary.model.periods:
        adding += " A row in one of the listed periods takes that period's starting points instead."
    doubling, outcome = exact(scaling.points_to_double), capitalised(summary.outcome)
    bounds = _bounds_rule(summary.model, scaling)
    if scaling.scale is Scale.ADDS:
        return adding, *bounds, f"{outcome} = total{f', in {summary.unit}' if summary.unit else ''}."
    if scaling.scale is Scale.MULTIPLIES:
        return (
            adding,
            *bounds,
            f"{outcome} = 2^(total / {doubling}).",
            f"Every {doubling} points double the prediction.",
            *([f'Multiply it by the row\'s "{exposure}".'] if (exposure := summary.question.exposure) else []),
        )
    if scaling.scale is Scale.CLASSES:
        return (
            f"{adding} Each class has its own total.",
            f"A class's weight = 2^(total / {doubling}). Its chance is its weight divided by the sum of all weights.",
        )
    odds = f"{exact(scaling.base_odds)} × 2^((total {_signed(-scaling.base_points)}) / {doubling})"
    event = event_words(summary.question, summary.model.task)
    return (
        adding,
        f"{outcome} follows from the total: chance = {'1 − ' if scaling.positive_is_good else ''}1 / (1 + {odds}).",
        f"More points mean a {'higher' if scaling.positive_is_good else 'lower'} chance of {event}. "
        f"At {exact(scaling.base_points)} points the odds are {exact(scaling.base_odds)} to 1 "
        f"{'in favour' if scaling.positive_is_good else 'against'}, and every {doubling} more points double them.",
        "A row's reason codes are the features whose points fall furthest below their average.",
    )


def banding_in(summary: Summary) -> Banding:
    if summary.model.task.name != "binary":
        raise PlainfeatError("Whole points for each band are for yes/no models. Use the exact scorecard.")
    if (banding := summary.findings.descriptives.banding) is None:
        raise PlainfeatError("This model was saved without its bands' shares and rates. Refit it, and save it again.")
    return banding


def banded_sheet(summary: Summary, scaling: Scaling) -> ScoreSheet:
    """Return a binary model's credit scorecard, with whole-number points and an outcome rate for each bin."""
    banding, sections = banding_in(summary), []
    for place, card in enumerate(summary.features):
        bands = banding.bands[card.name]
        own = covers(card.term, bands.edges)
        columns = zip(own, bands.points(card.term, scaling).tolist(), bands.shares, bands.rates, strict=True)
        lines = [
            SheetLine(_words(summary, card, cover), (points,), (0,), cover.stretch, share=share, rate=rate)
            for cover, points, share, rate in columns
        ]
        remarks = " ".join(_code_remarks(card.node))
        sections.append(Section(_reason_code(place), card, _in_order(lines, own, card), 0, remarks))
    start = round(scaling.offset + scaling.per_score * summary.model.average_scores[0])
    return ScoreSheet(
        (*_points_rule(summary, scaling), _cost_words(banding, scaling)),
        (),
        SheetLine("Starting points", (start,), (0,), share=1, rate=summary.findings.descriptives.positive_share),
        tuple(sections),
        f"Rate of {event_words(summary.question, summary.model.task)}",
        _period_lines(summary.model, np.array([start]), scaling, 0),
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
        numbers = _range_words(stretch)
    return _line_words(numbers, cover.values, cover.group, card)


def _whole_words(stretch: Range, is_count: bool) -> str:
    if stretch.high is None:
        return _range_words(stretch) if stretch.low is None else f"{exact(np.ceil(stretch.low))} or more"
    last = math.ceil(stretch.high) - 1
    if stretch.low is None and not is_count:
        return f"{exact(last)} or less"
    first = math.ceil(stretch.low or 0)
    return f"is {exact(first)}" if first == last else f"{exact(first)} to {exact(last)}"
