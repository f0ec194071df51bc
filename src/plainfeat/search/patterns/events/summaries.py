"""A summary of a table's records over a window: "Total amount of completed orders in the last 90 days".

Which summaries suit which columns is declared with the aggregates, so none is listed here.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import TableSpec, columns_in
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.scopes import PICKS
from plainfeat.definitions.windows import FirstEvents, LastEvents, Window
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Measure, Summary, measures_of, rolled_up
from plainfeat.search.patterns.protocol import Pattern

# Summaries this easy to read start on every usual window. Of the others, the plainest of each aspect starts on one.
_PLAIN = 0.4
_EVENT_COUNTS = (5, 10, 20)
_MOST_FILTERS, _MOST_TOTALS = 16, 8


class Summaries(Pattern):
    @cached_property
    def measures(self) -> list[Measure]:
        """Without a fact about the entity that the rows hold themselves."""
        own = self.material.own_columns
        found = (measure for history in self.material.histories for measure in measures_of(history))
        return [m for m in found if not (m.column and m.column.describes_the_entity and m.column.profile.name in own)]

    def seeds(self) -> Iterator[Candidate | None]:
        for measure in self.measures:
            yield from (summary.candidate for summary in first_summaries(measure))
        for history in (history for history in self.material.histories if history.spec.role == "events"):
            records, windows = Measure(history, history.spec), _windows(history)
            for condition in history.filters:
                yield from (Summary(records, "count", window, condition).candidate for window in windows)
                yield Summary(records, "time_since_latest", EVERYTHING, condition).candidate
            if observed := _observed_from_its_start(history):
                # Only of the count: how often is a lasting trait, but amounts move, and this window keeps growing.
                yield Summary(Measure(history, rolled_up(history, observed) or observed), "rate").candidate

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """A formula of summaries may stand in for some other summary of the same measurement.

        How a history began means something only beside how it ended, so that part has no neighbours.
        """
        for origin in (leader.origin, *(part.origin for part in leader.parts if leader.is_one_idea)):
            if isinstance(origin, Summary) and not isinstance(origin.window, FirstEvents):
                yield from (summary.candidate for summary in self.around(origin))

    def around(self, summary: Summary) -> Iterator[Summary]:
        """The same measure over other windows, summarised in other ways, or of only some records."""
        measure, history = summary.measure, summary.measure.history
        windows: list[Window] = [*history.pace.windows, EVERYTHING, *map(LastEvents, _EVENT_COUNTS)]
        yield from (replace(summary, window=window) for window in windows)
        timed = replace(summary, window=history.pace.middle) if summary.is_timeless else summary
        for rule in AGGREGATES.values() if history.spec.role == "events" else ():
            other = replace(timed, function=rule.name)
            other = replace(other, window=EVERYTHING) if other.is_timeless else other
            yield from (replace(other, quantile=q) for q in ((0.1, 0.9) if "q" in rule.parameters else (0.9,)))
        if summary.condition is not None and measure.argument is None:
            # Where it matters how many such records there are, their share or their total may matter more.
            amounts = (
                m for m in self.measures if m.table == measure.table and m.kind in ADDITIVE_KINDS and not m.where
            )
            yield from (replace(timed, measure=amount, function="sum") for amount in islice(amounts, _MOST_TOTALS))
            shares = (m for m in self.measures if m.table == measure.table and m.argument == summary.condition)
            yield from (Summary(share, "share", window) for share in shares for window in history.pace.windows)
        # Only an average is easy to read with a filter and a label in common too.
        is_whole = summary.condition is None and (summary.view is None or summary.function == "mean")
        is_plain = summary.rule.reading_cost <= _PLAIN and summary.function not in PICKS
        if is_whole and is_plain and not (measure.is_condition or measure.table.rollup) and measure.where is None:
            read = set() if measure.argument is None else set(columns_in(measure.argument))
            unrelated = [condition for condition in history.filters if not read & set(columns_in(condition))]
            yield from (replace(summary, condition=condition) for condition in unrelated[:_MOST_FILTERS])


def first_summaries(measure: Measure) -> Iterator[Summary]:
    aspects, history = set(), measure.history
    for rule in sorted(AGGREGATES.values(), key=lambda rule: rule.reading_cost):
        summary = Summary(measure, rule.name)
        is_plain = rule.reading_cost <= _PLAIN
        if history.spec.role == "versions" and not (summary.is_timeless or rule.name == "changes"):
            continue
        if measure.doubt(rule) is not None and (is_plain or rule.aspect not in aspects):
            windows = [EVERYTHING] if summary.is_timeless else _windows(history) if is_plain else [history.pace.middle]
            summaries = [replace(summary, window=window) for window in windows]
            yield from (*summaries, replace(summary, by_place=True))
            aspects.update([rule.aspect] * any(each.candidate for each in summaries))


def _windows(history: History) -> list[Window]:
    return [*history.pace.spread, EVERYTHING]


def _observed_from_its_start(history: History) -> TableSpec | None:
    """Where all-history totals would grow with the log's age, the table on which their rates don't."""
    spec, pace = history.spec, history.pace
    needs_it = spec.observed_from is None and not (
        pace.sees_beginnings or pace.is_late or spec.rollup or spec.time_unit
    )
    return replace(spec, observed_from=pace.first_day) if needs_it and pace.history_seconds > 7 * DAY_SECONDS else None
