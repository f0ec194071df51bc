"""A summary of a table's records over a window: "Total amount of completed orders in the last 90 days".

Which summaries suit which columns is declared with the aggregates, so none is listed here.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Col, TableSpec, columns_in
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.scopes import PICKS
from plainfeat.definitions.windows import LastEvents, Window
from plainfeat.definitions.wording.words import identified, records_noun
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Measure, Summary, measures_of, rolled_up
from plainfeat.search.patterns.protocol import Material, Pattern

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

    @cached_property
    def views(self) -> dict[TableSpec, list[TableSpec]]:
        return {history.spec: same_label_views(history, self.material) for history in self.material.histories}

    def seeds(self) -> Iterator[Candidate | None]:
        for measure in self.measures:
            yield from (summary.candidate for summary in first_summaries(measure))
        for history in (history for history in self.material.histories if history.spec.role == "events"):
            records, windows = Measure(history, history.spec), _windows(history)
            for condition in history.filters:
                yield from (Summary(records, "count", window, condition).candidate for window in windows)
                yield Summary(records, "time_since_latest", EVERYTHING, condition).candidate
            for view in self.views[history.spec]:
                yield from (Summary(records, "count", window, view=view).candidate for window in windows[-2:])
            if observed := _observed_from_its_start(history):
                # Only of the count: how often is a lasting trait, but amounts move, and this window keeps growing.
                yield Summary(Measure(history, rolled_up(history, observed) or observed), "rate").candidate

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if isinstance(leader.origin, Summary):
            yield from (summary.candidate for summary in self.around(leader.origin))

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
            # Where it matters how many such records there are, it may matter more how much they come to.
            amounts = (
                m for m in self.measures if m.table == measure.table and m.kind in ADDITIVE_KINDS and not m.where
            )
            yield from (replace(timed, measure=amount, function="sum") for amount in islice(amounts, _MOST_TOTALS))
        is_whole = summary.condition is None and summary.view is None and not measure.table.rollup
        is_plain = summary.rule.reading_cost <= _PLAIN and summary.function not in PICKS
        if is_whole and is_plain and not measure.is_condition and measure.where is None:
            read = set() if measure.argument is None else set(columns_in(measure.argument))
            unrelated = [condition for condition in history.filters if not read & set(columns_in(condition))]
            yield from (replace(summary, condition=condition) for condition in unrelated[:_MOST_FILTERS])
        if is_whole and summary.rule.aspect in ("level", "frequency", "total"):
            plain = replace(timed, function="mean") if summary.function == "latest" else summary
            for view in self.views[history.spec]:
                yield from (replace(plain, view=view, window=window) for window in _windows(history)[-2:])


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


def same_label_views(history: History, material: Material) -> list[TableSpec]:
    """The entity's records that also share a label with the row: this card's payments to this merchant."""
    spec, views = history.spec, []
    for name in shared_labels(history, material):
        column = next(column for column in history.usable if column.profile.node == Col(name))
        if not (column.marks_the_moment or column.describes_the_entity):
            label = f"{records_noun(spec)} with the same {identified(name)}"
            views.append(replace(spec, key=(*spec.key, name), on=(*spec.on, name), label=label))
    return views


def shared_labels(history: History, material: Material) -> list[str]:
    """The table's stored columns of labels that the rows hold too."""
    spec, names = history.spec, []
    for profile in (
        column.profile for column in history.usable if spec.role == "events" and not (spec.rollup or spec.parent)
    ):
        own = material.own_columns.get(profile.name)
        is_stored = isinstance(profile.node, Col) and profile.name not in dict(spec.derived)
        if (
            own
            and is_stored
            and profile.names_things
            and not spec.column(profile.name).known
            and own.name not in spec.on
        ):
            is_alike = own.values.dtype == profile.values.dtype
            if is_alike and own.values.drop_nulls().is_in(profile.values.unique().implode()).to_numpy().mean() > 0.5:
                names.append(profile.name)
    return names


def _windows(history: History) -> list[Window]:
    return [*history.pace.spread, EVERYTHING]


def _observed_from_its_start(history: History) -> TableSpec | None:
    """Where all-history totals would grow with the log's age, the table on which their rates don't."""
    spec, pace = history.spec, history.pace
    needs_it = spec.observed_from is None and not (
        pace.sees_beginnings or pace.is_late or spec.rollup or spec.time_unit
    )
    return replace(spec, observed_from=pace.first_day) if needs_it and pace.history_seconds > 7 * DAY_SECONDS else None
