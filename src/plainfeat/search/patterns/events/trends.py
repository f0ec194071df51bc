"""Features that compare an entity with its own past: its previous window, its first records or its average."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Col, Trend
from plainfeat.definitions.windows import FirstEvents, Last, LastEvents, PreviousCalendar, window_seconds
from plainfeat.definitions.wording.words import identified, records_noun, singular
from plainfeat.models.bases import as_numbers
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import (
    EVERYTHING,
    Derived,
    EventSummary,
    Measurement,
    derived_from,
    measures_in,
)
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.columns import as_it_is

_COURSE_COST = costs.NAMED_FORMULA + costs.WORD
# Pairs (m, n) for comparing the mean of an entity's last m records with the mean of its first n. Simplest first.
_LENGTHS = ((1, 1), (5, 20), (10, 20), (1, 20), (5, 5))


class Trends(Pattern):
    """Generates features such as "Change in spend in the last 30 days, from the 30 days before"."""

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        for recent in derived_from(leader, "trend"):
            for window in recent.measure.history.pace.windows:
                yield from _trends(replace(recent, window=window))
                yield replace(recent, function="slope", window=window).candidate
        if isinstance(own := leader.origin, EventSummary) and own.is_plain:
            for each in dict.fromkeys([own.window, *own.measure.history.pace.spread]):
                yield from _trends(replace(own, window=each))


def _trends(summary: EventSummary) -> Iterator[Candidate]:
    has_history = 2 * window_seconds(summary.window) <= summary.measure.history.pace.history_seconds
    if (recent := summary.candidate) and isinstance(summary.window, Last | PreviousCalendar) and has_history:
        cost, topic, origin = recent.cost + costs.COMPARISON, summary.topic("course"), Derived("trend", (summary,))
        yield Candidate(Trend("change_from_earlier", summary.node), cost - costs.WORD, topic=topic, origin=origin)
        if summary.rule.empty == 0:
            yield Candidate(Trend("ratio_to_earlier", summary.node), cost, topic=topic, origin=origin)


class Course(Pattern):
    """Generates changes since an entity's first records, such as an engine's latest temperature minus its first."""

    def seeds(self) -> Iterator[Candidate]:
        for measure in measures_in(self.inputs):
            is_a_reading = measure.column and measure.kind in (Kind.LEVEL, Kind.SHARE, Kind.AMOUNT)
            if is_a_reading and measure.table.role == "events" and not measure.table.is_untimed:
                yield from self._changes(measure, _LENGTHS[:2])

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        for end in derived_from(leader, "course"):
            yield from self._changes(end.measure, _LENGTHS)
        if isinstance(latest := leader.origin, EventSummary) and latest.function == "latest" and not latest.condition:
            yield _against_average(latest)

    def _changes(self, measure: Measurement, lengths: Sequence[tuple[int, int]]) -> Iterator[Candidate]:
        """Yield candidates for the mean of an entity's last few records minus the mean of its first few.

        Each pair in `lengths` says how many last records and how many first records to use. A pair is skipped if the
        median entity has too few records for it. For example, with only 4 records, the last 3 and the first 3 overlap.
        """
        readings = replace(EventSummary(measure, "latest").node, function="count", argument=None, table=measure.table)
        median = np.median(np.nan_to_num(as_numbers(self.inputs.batch.values([readings])[0])))
        base = _COURSE_COST + measure.cost + (costs.CLAUSE if measure.kind is Kind.AMOUNT else 0)
        for place, (last, first) in enumerate(lengths):
            end = EventSummary(measure, "latest") if last == 1 else EventSummary(measure, "mean", LastEvents(last))
            start = EventSummary(measure, "first") if first == 1 else EventSummary(measure, "mean", FirstEvents(first))
            if last + first <= median and end.candidate and start.candidate:
                cost, parts = base + costs.TIE_BREAK * place, (end.candidate, start.candidate)
                topic, origin = end.topic("since the start"), Derived("course", (end,))
                yield one_idea(end.feature - start.feature, cost, parts, topic=topic, origin=origin)


def _against_average(latest: EventSummary) -> Candidate | None:
    usual, column = EventSummary(latest.measure, "mean"), latest.measure.column
    if not (latest.candidate and usual.candidate and column) or latest.view:
        return None
    if column.profile.is_positive:
        gap, words = latest.feature.relative_to(usual.feature), "relative to"
    else:
        gap, words = latest.feature - usual.feature, "minus"
    gap, parts = (
        gap.described(f"{latest.candidate.sentence}, {words} its average so far"),
        (latest.candidate, usual.candidate),
    )
    return one_idea(gap, _COURSE_COST + latest.measure.cost, parts, topic=latest.topic("since the start"))


class OwnPast(Pattern):
    """Generates features that compare a row's value, such as an amount, with the same entity's past values."""

    def seeds(self) -> Iterator[Candidate]:
        for measure in measures_in(self.inputs):
            own = self.inputs.own_columns.get(measure.argument.name) if isinstance(measure.argument, Col) else None
            if own is None or own.left_out or measure.column is None or measure.table.role != "events":
                continue
            profile, latest = measure.column.profile, EventSummary(measure, "latest")
            if own.is_quantity and profile.is_quantity:
                has_true_zero = profile.is_positive and (profile.kind is not Kind.LEVEL or "price" in profile.words)
                for window in (*measure.history.pace.spread[1:], EVERYTHING):
                    if usual := (mean := EventSummary(measure, "mean", window)).candidate:
                        gap = own.feature.relative_to(mean.feature) if has_true_zero else own.feature - mean.feature
                        yield one_idea(gap, usual.cost + costs.COMPARISON, (as_it_is(own), usual))
            elif own.names_things and own.values.dtype == profile.values.dtype and latest.candidate:
                record = singular(records_noun(measure.table))
                words = f"Whether the {identified(own.name)} is that of the latest {record}"
                yield Candidate((own.feature == latest.feature).described(words).node, costs.COLUMN + costs.COMPARISON)
