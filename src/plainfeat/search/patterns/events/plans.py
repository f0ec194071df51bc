"""What a scheduled table holds for the period that is predicted: "Discount on the day 13 days ahead, from offers"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import Kind
from plainfeat.definitions.nodes import Call, Lit
from plainfeat.definitions.windows import Planned
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.window_words import window_phrase
from plainfeat.definitions.wording.words import capitalised, mentioned
from plainfeat.inference.logs.pace import planned_window
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Measure, Summary
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Pattern

# A plan is the first thing that a forecaster looks at, so it costs less than the same summary of the past.
_COST, _AGAINST_USUAL_COST = 1.1, 1.5


@dataclass(frozen=True)
class _Plan:
    summary: Summary


class Plans(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        for measure in Summaries(self.material).measures:
            if (window := planned_window(self.material.problem, measure.table)) is None:
                continue
            # A price list or a monthly budget has no record in most periods, and still applies to them.
            if measure.table.role == "versions" or measure.history.pace.resolution > window.length.seconds:
                yield _in_force(measure, window)
            # A period may have one record, or several forecasts of which the latest replaces the others.
            history = measure.history
            is_single = not history.has_ties and history.pace.resolution > window.length.seconds / 2
            if is_single or (history.has_ties and measure.table.known):
                yield _own_value(Summary(measure, "latest", window))
            for function in ("count", "sum") if is_single else ("count", "sum", "mean", "max", "share", "most_common"):
                yield _planned(Summary(measure, function, window))

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        """A price means most beside the entity's own usual price, and a temperature beside that of recent days."""
        if not isinstance(leader.origin, _Plan):
            return
        summary, planned = leader.origin.summary, Feature(leader.node)
        column = summary.measure.column
        if summary.rule.aspect != "level" or column is None or not column.profile.is_quantity:
            return
        for window in summary.measure.history.pace.spread:
            usual = replace(summary, function="mean", window=window).feature
            if column.profile.numbers.min() > 0:
                yield _against_usual(
                    leader, planned.relative_to(usual), f"relative to its average {window_phrase(window)}"
                )
            yield _against_usual(leader, planned - usual, f"less its average {window_phrase(window)}")


def _planned(summary: Summary) -> Candidate | None:
    measure = summary.measure
    if (doubt := measure.doubt(summary.rule)) is None or (measure.column and measure.column.describes_the_entity):
        return None
    is_picked = summary.function in ("most_common", "latest")
    return Candidate(
        summary.node,
        _COST + summary.rule.reading_cost + measure.cost + doubt,
        is_category=is_picked and measure.column is not None and not measure.column.profile.is_ordered,
        topic=summary.topic("plan"),
        origin=_Plan(summary),
    )


def _own_value(summary: Summary) -> Candidate | None:
    measure = summary.measure
    if measure.argument is None or (candidate := _planned(summary)) is None:
        return None
    words = phrase(measure.argument, measure.table)
    if measure.kind is Kind.FLAG and measure.column and measure.column.profile.values.dtype != pl.String:
        words = f"whether {phrase(Call('eq', (measure.argument, Lit(True))), measure.table)}"
    source = measure.table.label or mentioned(measure.table.name)
    words = f"{capitalised(words)} {window_phrase(summary.window)}, from {source}"
    return replace(candidate, node=summary.feature.described(words).node, cost=_COST + measure.cost)


def _in_force(measure: Measure, window: Planned) -> Candidate | None:
    """The latest value by the end of the window, which may have been set before the window or before `at`."""
    if measure.argument is None or (inside := _planned(summary := Summary(measure, "latest", window))) is None:
        return None
    feature = summary.feature
    if window.after:
        feature = feature.fill_null(replace(summary, window=Planned(window.after)).feature)
    words = capitalised(f"{phrase(measure.argument, measure.table)} in force {window_phrase(window)}")
    return replace(inside, node=feature.fill_null(Summary(measure, "latest").feature).described(words).node)


def _against_usual(plan: Candidate, compared: Feature, words: str) -> Candidate:
    node = compared.described(f"{plan.sentence}, {words}").node
    return Candidate(node, plan.cost + _AGAINST_USUAL_COST, parts=(plan,), is_one_idea=True, topic=plan.topic)
