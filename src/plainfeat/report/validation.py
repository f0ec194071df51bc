"""The report's section on validation: the evidence that a model's reviewer asks for, as titled tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.wording.words import counted, listed, listed_names
from plainfeat.errors import PlainfeatError
from plainfeat.models.fairness import FALSE_ALARMS, LEAST_ASSOCIATION
from plainfeat.models.metrics import METRICS, Score, number_words, score_words
from plainfeat.models.outcomes import Task
from plainfeat.models.question import Question
from plainfeat.models.value_names import level_words
from plainfeat.report.backtest import Backtest, Comparison
from plainfeat.report.summary import Background, segment_words
from plainfeat.search.results.findings import Breakdown, CalibrationPoint, HoldoutReview, Segment


@dataclass(frozen=True)
class Exhibit:
    """One block of the validation section: a heading, a paragraph and an optional table.

    `scores` has (label, model's metric, naive baseline's metric) tuples for an optional chart.
    """

    heading: str
    words: str
    header: tuple[str, ...] = ()
    rows: Sequence[tuple[str, ...]] = ()
    scores: Sequence[tuple[str, Score, Score]] = ()


_LIMITS = Exhibit(
    "Limits, and what to watch",
    "These scores hold for rows like those above, whose outcome was recorded. They say nothing of cases that never "
    "got an outcome, or of another population. The model's use, any cut-off and its approval are for its owner to "
    "record. The model file keeps each feature's spread and the held-out score. On each new batch, plainfeat drift "
    "compares with those, and fails if a feature has moved or, once outcomes are known, if the score has fallen.",
)


def validation_exhibits(summary: Background, backtest: Backtest | None) -> list[Exhibit]:
    findings, task = summary.findings, summary.task
    exhibits = list(_record_exhibits(summary))
    if backtest is not None:
        if not isinstance(backtest, Backtest) or {each.name for each in backtest.recurrences} != set(summary.sentences):
            raise PlainfeatError("backtest is what this model's own backtest(rows, tables) returns.")
        exhibits += _backtest_exhibits(backtest, task, findings.for_trees is not None)
    if findings.fresh and findings.fresh.calibration:
        exhibits.append(_calibration_exhibit(findings.fresh.calibration, task))
    if findings.review is not None:
        exhibits += _holdout_exhibits(findings.review, findings.metric, task)
    exhibits += _proxy_exhibits(summary)
    for groups in findings.review.protected if findings.review else ():
        words = "On the held-out rows. A group's ratio is its average prediction over that of the largest group."
        exhibits.append(_groups_exhibit(groups, words, findings.metric, task))
    return [*exhibits, _LIMITS] if exhibits and findings.for_trees is None else exhibits


def _record_exhibits(summary: Background) -> Iterator[Exhibit]:
    findings, task = summary.findings, summary.task
    if (record := findings.provenance) is None:
        return
    has_dates = any(extent.first for extent in (*record.tables, *record.split))
    excluded = [column.name for column in findings.columns if column.left_out == "excluded"]
    words = [
        f"Made on {record.made_on} by plainfeat {record.version}, with {_option_words(summary.question)}.",
        "The same data, options and version give the same features and effects.",
        f"Excluded by the user: {listed(excluded) or 'no column'}.",
        f"Protected: {listed(list(findings.protected)) or 'no column'}.",
    ]
    if not has_dates:
        words.append("The rows were read with no time, so nothing here shows how the model holds in a later period.")
    rows = [
        (
            extent.name,
            f"{extent.rows:,}",
            *([f"{extent.first} to {extent.last}" if extent.first else ""] if has_dates else []),
            _average_words(extent.outcome, task),
        )
        for extent in (*record.tables, *record.split)
    ]
    header = ("Data", "Rows", *(["Span"] if has_dates else []), "Average outcome")
    yield Exhibit("The record", " ".join(words), header, rows)


def _option_words(question: Question) -> str:
    """List the options that affect the search and the fit, written as keyword arguments to `discover`."""
    options = {name: getattr(question.search, name) for name in ("seed", "max_features", "test", "refit", "check")}
    optional = {
        "split": question.split,
        "weight": question.weight,
        "exposure": question.exposure,
        "monotone": dict(question.search.monotone),
        "holidays": question.search.holidays,
    }
    options |= {name: value for name, value in optional.items() if value}
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _proxy_exhibits(summary: Background) -> Iterator[Exhibit]:
    findings, sentences = summary.findings, summary.sentences
    if not findings.protected:
        return
    words = (
        f"No feature reads {listed(list(findings.protected), 'or')}. A feature is named as a proxy if its correlation "
        f"with one is at least {LEAST_ASSOCIATION} and beyond chance. {'' if findings.proxies else 'None is. '}"
        "Features are tested one at a time, and together they may tell more. "
        "These are measurements, and no finding that the model complies with any law."
    )
    rows = [(sentences[proxy.feature], proxy.column, f"{proxy.strength:.2f}") for proxy in findings.proxies]
    yield Exhibit("Protected columns and their proxies", words, ("Feature", "Goes with", "Correlation"), rows)


def _backtest_exhibits(backtest: Backtest, task: Task, by_trees: bool) -> Iterator[Exhibit]:
    metric, periods = backtest.metric, backtest.periods
    stretch, known = (
        ("period", "only what was known and settled before it") if backtest.is_forward else ("fold", "the other folds")
    )
    naive = listed_names(dict.fromkeys(period.naive_label for period in periods), "or")
    scorer = "boosted trees on its features" if by_trees else "that model"
    yield Exhibit(
        "Backtest",
        f"For each of {len(periods)} {stretch}s, the whole search and fit ran again on {known}, and {scorer} scored "
        f"the {stretch}. So this tests the method, and not the final result. The naive answer is {naive}.",
        (stretch.capitalize(), "Trained on", *_header(metric), "Naive"),
        [
            (
                p.scored.label,
                f"{p.trained_rows:,}",
                *_cells(p.scored, metric, task),
                score_words(metric, Score(p.naive.value)),
            )
            for p in periods
        ],
        [(p.scored.label, p.scored.evaluation.scores[metric], p.naive) for p in periods],
    )
    yield Exhibit(
        "Are the same features chosen again?",
        f"In how many of those {len(periods)} searches, each from nothing. A near twin says the same over another "
        "window, or has nearly the same effect on the rows. A low count means that other features can do its job.",
        ("Feature", "Itself", "Itself or a near twin"),
        [
            (each.sentence, *(("Given by you", "") if each.is_users else (str(each.same), str(each.same_or_twin))))
            for each in backtest.recurrences
        ],
    )
    if backtest.comparison is not None:
        yield _comparison_exhibit(backtest.comparison)
    for breakdown in backtest.segments:
        yield _breakdown_exhibit(f"The backtest by {breakdown.column}", "", breakdown, metric, task)


def _comparison_exhibit(comparison: Comparison) -> Exhibit:
    rows = []
    for line in comparison.lines:
        rule, low, high = METRICS[line.metric], line.difference.low or 0, line.difference.high or 0
        verdict = "No clear difference" if low <= 0 <= high else "Better" if low * rule.direction > 0 else "Worse"
        values = (score_words(line.metric, Score(value)) for value in (line.ours, line.theirs))
        rows.append((rule.label, *values, score_words(line.metric, line.difference), verdict))
    words = f"The backtest's predictions and {comparison.other}, on the same {counted(comparison.rows, 'row')}."
    if comparison.other == "the other model":
        words += " If that model was fitted on any of them, this flatters it."
    header = ("Measure", "This model", "The other", "Paired difference", "This model is")
    return Exhibit(f"Against {comparison.other}", " ".join([words, *comparison.notes]), header, rows)


def _calibration_exhibit(points: Sequence[CalibrationPoint], task: Task) -> Exhibit:
    words = "The held-out rows in equal bands, from the lowest prediction to the highest."
    if task.name == "multiclass":
        words += " Predicted is the chance given to the likeliest class, and Actual is how often that class was right."
    shown = number_words if task.name == "regression" else "{:.1%}".format
    rows = [(f"Band {n}", f"{p.rows:,}", shown(p.predicted), shown(p.actual)) for n, p in enumerate(points, 1)]
    return Exhibit("Calibration by band", words, ("Band", "Rows", "Predicted", "Actual"), rows)


def _holdout_exhibits(review: HoldoutReview, metric: str, task: Task) -> Iterator[Exhibit]:
    if review.periods is not None:
        yield _breakdown_exhibit(
            "The held-out rows by period", "", replace(review.periods, column="Period"), metric, task
        )
    if review.examined:
        words = (
            f"{counted(review.examined, 'segment')} of the held-out rows were tested, by each usable or protected "
            f"column and each feature. The test allows for that number, at a level of {FALSE_ALARMS:.0%}. "
        )
        words += "These are the clearest, one for each column." if review.biased else "None is clearly biased."
        rows = [(segment_words(b, s), *_cells(s, metric, task)) for b in review.biased for s in b.segments]
        yield Exhibit("Segments with biased predictions", words, ("Segment", *_header(metric)), rows)


def _groups_exhibit(groups: Breakdown, words: str, metric: str, task: Task) -> Exhibit:
    heading, largest = f"Groups by {groups.column}", max(groups.segments, key=lambda group: group.evaluation.rows)
    if task.name == "multiclass" or min(group.predicted[0] for group in groups.segments) <= 0:
        return _breakdown_exhibit(heading, "On the held-out rows.", groups, metric, task)
    rows = [
        (group.label, *_cells(group, metric, task), f"{group.predicted[0] / largest.predicted[0]:.2f}")
        for group in groups.segments
    ]
    return Exhibit(heading, words, (groups.column, *_header(metric), "Ratio"), rows)


def _breakdown_exhibit(heading: str, words: str, breakdown: Breakdown, metric: str, task: Task) -> Exhibit:
    rows = [(segment.label, *_cells(segment, metric, task)) for segment in breakdown.segments]
    return Exhibit(heading, words, (breakdown.column, *_header(metric)), rows)


def _header(metric: str) -> tuple[str, ...]:
    return "Rows", "Predicted", "Actual", "Bias", METRICS[metric].label


def _cells(segment: Segment, metric: str, task: Task) -> tuple[str, ...]:
    gap = segment.gap
    if task.name == "regression" or gap.value is None or gap.low is None or gap.high is None:
        bias = score_words("bias", gap)
    else:
        bias = f"{100 * gap.value:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f})"
    averages = [_average_words(each, task) for each in (segment.predicted, segment.actual)]
    if task.name == "multiclass":
        # The bias is shown for the class with the largest error, so show the averages for that class too.
        worst = int(np.abs(np.subtract(segment.predicted, segment.actual)).argmax())
        averages = [
            f"{level_words(task.classes[worst])} {each[worst]:.1%}" for each in (segment.predicted, segment.actual)
        ]
    return f"{segment.evaluation.rows:,}", *averages, bias, score_words(metric, segment.evaluation.scores[metric])


def _average_words(averages: tuple[float, ...], task: Task) -> str:
    if task.name == "multiclass":
        return ", ".join(
            f"{level_words(label)} {share:.0%}" for label, share in zip(task.classes, averages, strict=False)
        )
    return "".join(number_words(each) if task.name == "regression" else f"{each:.1%}" for each in averages)
