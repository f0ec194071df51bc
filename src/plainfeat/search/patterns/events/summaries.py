"""Aggregates of an event table over a window, such as "Total amount of completed orders in the last 90 days".

Which kinds of column suit an aggregate function is declared with that function, and not in this module.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import TableSpec, columns_in
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import FirstEvents, LastEvents, Window
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, EventSummary, Measurement, measures_in, rolled_up
from plainfeat.search.patterns.protocol import MOST_PAIRED, MOST_PARTNERS, Pattern

# An aggregate function counts as simple if its complexity cost is at most this. At first, each simple function is tried
# over several windows. The other functions are grouped by kind (such as spread or trend), and only the simplest of each
# kind is tried, over one window.
_PLAIN = 0.4
# The values of n to try in aggregates over the last n records, as in "the last 5 orders".
_EVENT_COUNTS = (5, 10, 20)


class Summaries(Pattern):
    @cached_property
    def measures(self) -> list[Measurement]:
        return measures_in(self.inputs)

    def seeds(self) -> Iterator[Candidate | None]:
        for measure in self.measures:
            yield from (summary.candidate for summary in _first_summaries(measure))
        for history in (history for history in self.inputs.histories if history.spec.role == "events"):
            records, windows = Measurement(history, history.spec), _windows(history)
            for condition in history.filters:
                yield from (EventSummary(records, "count", window, condition).candidate for window in windows)
                yield EventSummary(records, "time_since_latest", EVERYTHING, condition).candidate
            if observed := _observed_from_its_start(history):
                # An all-time rate is proposed only for the record count, such as orders per month. How often an entity
                # acts tends to be stable. Amounts drift over time, so their all-time rates would be out of date.
                yield EventSummary(Measurement(history, rolled_up(history, observed) or observed), "rate").candidate

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """Yield variations of the promising candidate `leader`, such as the same aggregate over other windows.

        If `leader` combines several aggregates, each aggregate is varied, because that aggregate alone may be the
        useful part. The exception is an aggregate of an entity's first records, such as its first five orders. Such an
        aggregate is useful only for comparison with the latest records.
        """
        for origin in (leader.origin, *(part.origin for part in leader.parts if leader.is_one_idea)):
            if isinstance(origin, EventSummary) and not isinstance(origin.window, FirstEvents):
                yield from (summary.candidate for summary in self._around(origin))

    def _around(self, summary: EventSummary) -> Iterator[EventSummary]:
        """Yield the same measurement over other windows, with other aggregates, and with filters."""
        measure, history = summary.measure, summary.measure.history
        windows: list[Window] = [*history.pace.windows, EVERYTHING, *map(LastEvents, _EVENT_COUNTS)]
        yield from (replace(summary, window=window) for window in windows)
        timed = replace(summary, window=history.pace.middle) if summary.is_timeless else summary
        for rule in AGGREGATES.values() if history.spec.role == "events" else ():
            other = replace(timed, function=rule.name)
            other = replace(other, window=EVERYTHING) if other.is_timeless else other
            yield from (replace(other, quantile=q) for q in ((0.1, 0.9) if "q" in rule.parameters else (0.9,)))
        if summary.condition is not None and measure.argument is None:
            # If a filtered count, such as the number of cancelled orders, is useful, then the share of orders that were
            # cancelled, or their total amount, may be better.
            same_table = [each for each in self.measures if each.table == measure.table]
            amounts = (each for each in same_table if each.kind in ADDITIVE_KINDS and not each.where)
            yield from (replace(timed, measure=amount, function="sum") for amount in islice(amounts, MOST_PARTNERS))
            shares = (each for each in same_table if each.argument == summary.condition)
            yield from (EventSummary(share, "share", window) for share in shares for window in history.pace.windows)
        # For readability, allow at most one filter. Joining on a different key (`view`) already makes a feature harder
        # to read, so such a feature gets a filter only if it is an average.
        is_whole = summary.condition is None and (summary.view is None or summary.function == "mean")
        is_plain = summary.rule.reading_cost <= _PLAIN and not summary.rule.picks_a_value
        if is_whole and is_plain and not (measure.is_condition or measure.table.rollup) and measure.where is None:
            read = set() if measure.argument is None else set(columns_in(measure.argument))
            unrelated = [condition for condition in history.filters if not read & set(columns_in(condition))]
            yield from (replace(summary, condition=condition) for condition in unrelated[:MOST_PAIRED])


def _first_summaries(measure: Measurement) -> Iterator[EventSummary]:
    aspects, history = set(), measure.history
    for rule in sorted(AGGREGATES.values(), key=lambda rule: rule.reading_cost):
        summary = EventSummary(measure, rule.name)
        is_plain = rule.reading_cost <= _PLAIN
        if history.spec.role == "versions" and not (summary.is_timeless or rule.name == "changes"):
            continue
        if measure.misfit(rule) is not None and (is_plain or rule.aspect not in aspects):
            windows = [EVERYTHING] if summary.is_timeless else _windows(history) if is_plain else [history.pace.middle]
            summaries = [replace(summary, window=window) for window in windows]
            yield from (*summaries, replace(summary, by_place=True))
            if any(each.candidate for each in summaries):
                aspects.add(rule.aspect)


def _windows(history: LogProfile) -> list[Window]:
    return [*history.pace.spread, EVERYTHING]


def _observed_from_its_start(history: LogProfile) -> TableSpec | None:
    """Return the table with `observed_from` set to its first day, or None if that is not needed or not possible.

    A start date is needed when entities were active before the log began. Their all-time totals then mostly show how
    long the log has been kept. With a start date, a rate such as orders per month can replace the total.
    """
    spec, pace = history.spec, history.pace
    if spec.observed_from is not None or pace.sees_beginnings or pace.is_late or spec.rollup or spec.time_unit:
        return None
    return replace(spec, observed_from=pace.first_day) if pace.history_seconds > 7 * DAY_SECONDS else None
