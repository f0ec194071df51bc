"""A chart of each feature's window and the target's window, relative to the prediction time."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import (
    Ahead,
    FirstEvents,
    Last,
    LastEvents,
    PreviousCalendar,
    SamePeriod,
    Window,
    window_seconds,
)
from plainfeat.report.cards import windowed_parts
from plainfeat.report.summary import Summary

Role = Literal[
    "window",
    "repeating periods in this span",
    "first records",
    "latest records",
    "value at the time",
    "outcome",
    "wait for the outcome",
]
# A point on the time axis: its offset in seconds from the prediction time, and a label such as "7 days before".
Moment = tuple[float, str]
_NOW: Moment = (0, "prediction time")
_BEGINNING: Moment = (-math.inf, "all history")


@dataclass(frozen=True)
class Bar:
    """One time window, drawn as a horizontal bar. `start` and `end` are indices of tick marks on the axis.

    The tick marks are evenly spaced, not to scale, so that an hour is still visible next to a year.
    """

    row: int
    start: int
    end: int
    role: Role


@dataclass(frozen=True)
class WindowChart:
    labels: list[str]
    ticks: list[str]
    now: int
    bars: list[Bar]
    has_calendar_windows: bool


def timeline(summary: Summary) -> WindowChart | None:
    """Return the chart of time windows, or None if neither the features nor the target use a time window."""
    windows = [[part.window for part in windowed_parts(card.node)] for card in summary.features]
    outcome = _outcome_spans(summary)
    if not outcome and not any(windows):
        return None
    rows = [list(dict.fromkeys(map(_span, own))) or [(_NOW, _NOW, "value at the time")] for own in windows]
    labels = [f"{number}. {card.sentence}" for number, card in enumerate(summary.features, start=1)]
    if outcome:
        rows, labels = [*rows, outcome], [*labels, f"To predict: {summary.title}"]
    words = dict(sorted({_NOW, *(moment for row in rows for span in row for moment in span[:2])}))
    position = {seconds: index for index, seconds in enumerate(words)}
    return WindowChart(
        labels,
        list(words.values()),
        position[0],
        [Bar(i, position[start[0]], position[end[0]], role) for i, row in enumerate(rows) for start, end, role in row],
        any(isinstance(window, PreviousCalendar) for own in windows for window in own),
    )


def _span(window: Window) -> tuple[Moment, Moment, Role]:
    if isinstance(window, Last | PreviousCalendar):
        return _before(window.length.times(window.back + 1)), _before(window.length.times(window.back)), "window"
    if isinstance(window, Ahead):
        return *_ahead(window), "window"
    if isinstance(window, SamePeriod) and window.after:
        cycles = math.ceil(window_seconds(window) / window.ago.seconds)
        return _before(window.ago.times(cycles)), _NOW, "repeating periods in this span"
    if isinstance(window, SamePeriod):
        # A repeating window, such as the last four Mondays, is drawn as one bar. A tick for every repeat would crowd
        # the axis.
        start, latest = (window.ago.times(window.cycles_back[place]) for place in (-1, 0))
        role: Role = "window" if window.cycles == 1 else "repeating periods in this span"
        if window.just_past:
            first = (-window_seconds(window), f"{start.counted()} and {window.length.counted()} before")
            return first, _before(latest), role
        end = window.length.seconds - latest.seconds
        words = f"{latest.counted()} before, plus {window.length.counted()}"
        return _before(start), (end, words) if end < 0 else _NOW, role
    if isinstance(window, FirstEvents):
        return _BEGINNING, _NOW, "first records"
    return _BEGINNING, _NOW, "latest records" if isinstance(window, LastEvents) else "window"


def _before(length: Duration) -> Moment:
    return (-length.seconds, f"{length.counted()} before") if length.count else _NOW


def _ahead(window: Ahead) -> tuple[Moment, Moment]:
    length, after = window.length, window.after
    if after is None:
        return _NOW, (length.seconds, f"{length.counted()} after")
    end = f"{after.counted()} and {length.counted()}"
    if after.unit == length.unit:
        end = replace(after, count=after.count + length.count).counted()
    return (after.seconds, f"{after.counted()} after"), (window.seconds_to_end, f"{end} after")


def _outcome_spans(summary: Summary) -> list[tuple[Moment, Moment, Role]]:
    question = summary.question
    start, end = _ahead(question.period) if question.period else (_NOW, _NOW)
    spans: list[tuple[Moment, Moment, Role]] = [(start, end, "outcome")] if question.period else []
    if delay := question.label_delay:
        spans.append((end, (end[0] + delay.seconds, f"settled {delay.counted()} later"), "wait for the outcome"))
    return spans
