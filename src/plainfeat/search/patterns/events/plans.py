"""Features from a table of values that are planned in advance, such as the predicted day's discount."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Call, Lit
from plainfeat.definitions.windows import Planned
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, mentioned, window_phrase
from plainfeat.inference.logs.pace import planned_window
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import Derived, EventSummary, Measurement, derived_from, measures_in
from plainfeat.search.patterns.protocol import Pattern

# The base complexity cost of a planned value. It is lower than that of an aggregate of past records, so that the search
# prefers plans, as a human forecaster does.
_COST = costs.COLUMN + costs.TIE_BREAK


class Plans(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        for measure in measures_in(self.inputs):
            if (window := planned_window(self.inputs.problem, measure.table)) is None:
                continue
            # A price list or a monthly budget has no new record in most periods, but its last record still applies.
            if measure.table.role == "versions" or measure.history.pace.resolution > window.length.seconds:
                yield _in_force(measure, window)
            # Use the latest value if each period has one record, or if each new forecast replaces the previous one.
            history = measure.history
            is_single = not history.has_ties and history.pace.resolution > window.length.seconds / 2
            if is_single or (history.has_ties and measure.table.known):
                yield _own_value(EventSummary(measure, "latest", window))
            for function in ("count", "sum") if is_single else ("count", "sum", "mean", "max", "share", "most_common"):
                yield _planned(EventSummary(measure, function, window))

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """Yield features that compare a planned value, such as a price, with its recent average."""
        for summary in derived_from(leader, "plan"):
            column, planned, cost = summary.measure.column, Feature(leader.node), leader.cost + costs.CLAUSE
            if summary.rule.aspect != "level" or column is None or not column.profile.is_quantity:
                return
            for window in summary.measure.history.pace.spread:
                usual = replace(summary, function="mean", window=window).feature
                ratio = {"relative to": planned.relative_to(usual)} if column.profile.numbers.min() > 0 else {}
                for how, compared in {**ratio, "less": planned - usual}.items():
                    words = f"{leader.sentence}, {how} its average {window_phrase(window)}"
                    yield one_idea(compared.described(words), cost, (leader,), topic=leader.topic)


def _planned(summary: EventSummary) -> Candidate | None:
    measure = summary.measure
    if (misfit := measure.misfit(summary.rule)) is None or (measure.column and measure.column.describes_the_entity):
        return None
    cost, origin = _COST + summary.rule.reading_cost + measure.cost + misfit, Derived("plan", (summary,))
    return Candidate(summary.node, cost, summary.is_category, topic=summary.topic("plan"), origin=origin)


def _own_value(summary: EventSummary) -> Candidate | None:
    measure = summary.measure
    if measure.argument is None or (candidate := _planned(summary)) is None:
        return None
    words = phrase(measure.argument, measure.table)
    if measure.kind is Kind.FLAG and measure.column and measure.column.profile.values.dtype != pl.String:
        words = f"whether {phrase(Call('eq', (measure.argument, Lit(True))), measure.table)}"
    source = measure.table.label or mentioned(measure.table.name)
    words = f"{capitalised(words)} {window_phrase(summary.window)}, from {source}"
    return replace(candidate, node=summary.feature.described(words).node, cost=_COST + measure.cost)


def _in_force(measure: Measurement, window: Planned) -> Candidate | None:
    """Return a candidate for the planned value that applies at the end of `window`, such as the price at that time.

    The value may have been set before the window starts, or even before the prediction time.
    """
    if measure.argument is None or (inside := _planned(summary := EventSummary(measure, "latest", window))) is None:
        return None
    feature = summary.feature
    if window.after:
        feature = feature.fill_null(replace(summary, window=Planned(window.after)).feature)
    words = capitalised(f"{phrase(measure.argument, measure.table)} in force {window_phrase(window)}")
    return replace(inside, node=feature.fill_null(EventSummary(measure, "latest").feature).described(words).node)
