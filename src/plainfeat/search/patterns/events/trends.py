"""A summary against the window before: "Change in total spend in the last 30 days, from the 30 days before"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from plainfeat.definitions.nodes import Trend
from plainfeat.definitions.windows import Last, PreviousCalendar, window_seconds
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Summary
from plainfeat.search.patterns.protocol import Pattern

_COST, _RATIO_COST = 2.0, 2.3


@dataclass(frozen=True)
class _Trend:
    recent: Summary


class Trends(Pattern):
    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        origin = leader.origin
        if isinstance(origin, _Trend):
            for window in origin.recent.measure.history.pace.windows:
                yield from _trends(replace(origin.recent, window=window))
                yield replace(origin.recent, function="slope", window=window).candidate
        # With a filter too, or a harder summary, the sentence could no longer be read in one go.
        elif (
            isinstance(origin, Summary)
            and origin.function in ("count", "sum", "mean")
            and not (origin.condition or origin.view)
        ):
            for each in dict.fromkeys([origin.window, *origin.measure.history.pace.spread]):
                yield from _trends(replace(origin, window=each))


def _trends(summary: Summary) -> Iterator[Candidate]:
    recent, seconds = summary.candidate, window_seconds(summary.window)
    if (
        recent
        and isinstance(summary.window, Last | PreviousCalendar)
        and 2 * seconds <= summary.measure.history.pace.history_seconds
    ):
        change = Candidate(
            Trend("change_from_earlier", summary.node),
            recent.cost + _COST,
            topic=summary.topic("course"),
            origin=_Trend(summary),
        )
        yield change
        if summary.rule.empty == 0:
            yield replace(change, node=Trend("ratio_to_earlier", summary.node), cost=recent.cost + _RATIO_COST)
