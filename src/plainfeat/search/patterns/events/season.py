"""Seasonal features, such as "Usual number of trips in the same hour of the week, over 8 weeks"."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Last, SamePeriod, season_of, window_seconds
from plainfeat.definitions.wording.words import records_noun
from plainfeat.inference.logs.pace import predicted_period
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import Derived, EventSummary, Measurement, derived_from, measures_in
from plainfeat.search.patterns.protocol import MOST_TRIED, Pattern

# The choices for how many past days, weeks or years to average over. The default is the first choice that fits within
# the log's history.
_CYCLES = {Duration(1, "d"): (28, 14, 7, 3), Duration(1, "w"): (8, 4, 12, 2), Duration(1, "y"): (3, 2)}
# A seasonal forecast takes its day-of-week pattern from the last 52 weeks, and its level from the last 4 or 8 weeks.
_WEEK, _WEEKS_A_YEAR, _LEVEL_WEEKS = Duration(1, "w"), 52, (4, 8)
# Seasonal features are skipped if the predicted period is more than this many of its own unit (minutes, days and so
# on). For example, "136 minutes" is unlikely to line up with a daily, weekly or yearly cycle.
_ROUND_COUNT = 90


class Season(Pattern):
    @cached_property
    def _usual(self) -> list[EventSummary]:
        """The first seasonal aggregates to try, such as sales last Monday and on the last eight Mondays."""
        measures = [m for m in measures_in(self.inputs) if m.table.role == "events" and not m.is_condition]
        measures = [m for m in measures if m.argument is None or (m.column and m.column.profile.is_quantity)]
        found, period = [], predicted_period(self.inputs.problem)
        if period is None or period.length.noun or period.length.count > _ROUND_COUNT:
            return []
        for measure in sorted(measures, key=lambda m: m.argument is not None)[:MOST_TRIED]:
            adds_up = measure.kind in ADDITIVE_KINDS and not measure.history.pace.has_lost_readings
            function = "count" if measure.kind is None else "sum" if adds_up else "mean"
            for ago in (ago for ago in _CYCLES if period.length.seconds <= ago.seconds / 2):
                latest = season_of(period, ago)
                windows = (replace(latest, cycles=count) for count in (1, *_counts(measure, ago)[:1]))
                found += [EventSummary(measure, function, window) for window in windows]
        return found

    def seeds(self) -> Iterator[Candidate | None]:
        return map(_seasonal, self._usual)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        summary = next(iter(derived_from(leader, "season")), None)
        if not (summary and isinstance(window := summary.window, SamePeriod)):
            return
        for count in _counts(summary.measure, window.ago):
            yield _seasonal(replace(summary, window=replace(window, cycles=count)))
        if window.cycles > 1:
            yield _at_the_recent_level(leader, summary, window)
            problem = self.inputs.problem
            if problem.question.is_own_past(summary.node):
                longest = problem.longest_window(summary.measure.table.stored.name)
                yield from _with_a_years_pattern(leader, summary, window, longest)
            # Also try recent activity that is measured in another table or by another key. For example, a whole city's
            # trips show how busy today is, with less noise than one station's trips.
            for other in (each for each in self._usual if getattr(each.window, "ago", None) == window.ago):
                if other.measure.argument == summary.measure.argument and (pace := _pace(other)):
                    words = f"how busy {records_noun(other.measure.table)} are now"
                    yield from (pace, _scaled(leader, Feature(pace.node), pace, words))


def _counts(measure: Measurement, ago: Duration) -> list[int]:
    return [count for count in _CYCLES[ago] if count * ago.seconds <= 1.02 * measure.history.pace.history_seconds]


def _seasonal(summary: EventSummary) -> Candidate | None:
    """Return a candidate for a seasonal aggregate, such as sales on the last eight Mondays.

    To prove seasonality, it must beat the same aggregate over whole cycles, such as the last eight full weeks.
    """
    window, pace = summary.window, summary.measure.history.pace
    assert isinstance(window, SamePeriod)
    whole = replace(summary, window=Last(window.ago.times(window.cycles))).candidate
    is_long_enough = window.length.seconds >= pace.resolution and window_seconds(window) <= 1.02 * pace.history_seconds
    if not (is_long_enough and whole and (own := summary.candidate)):
        return None
    is_default = window.cycles in _counts(summary.measure, window.ago)[:1]
    cost = own.cost + (costs.PHRASE if is_default else costs.CLAUSE)
    topic = summary.topic(f"season of {window.ago}")
    return replace(own, cost=cost, parts=(whole,), topic=topic, reach=None, origin=Derived("season", (summary,)))


def _pace(usual: EventSummary) -> Candidate | None:
    """Return a candidate for recent activity, such as the last hour's trips, relative to the usual for that time."""
    window = usual.window
    assert isinstance(window, SamePeriod)
    recent = replace(usual, window=Last(window.length))
    before = replace(usual, window=replace(window, just_past=True, after=None))
    if window.cycles == 1 or usual.rule.empty != 0 or not (recent.candidate and before.candidate):
        return None
    words = f"{recent.candidate.sentence}, relative to the usual for this time of the {window.ago.words()}"
    node = recent.feature.relative_to(before.feature).described(words).node
    return Candidate(node, recent.candidate.cost + costs.CLAUSE, topic=usual.topic("pace"))


def _at_the_recent_level(leader: Candidate, summary: EventSummary, window: SamePeriod) -> Candidate | None:
    recent, whole = (replace(summary, window=Last(window.ago.times(count))) for count in (1, window.cycles))
    if summary.rule.empty != 0 or not (recent.candidate and whole.candidate):
        return None
    level = (_size(recent) * window.cycles).relative_to(_size(whole))
    return _scaled(leader, level, recent.candidate, f"the level of the last {window.ago.words()}")


def _with_a_years_pattern(
    leader: Candidate, summary: EventSummary, window: SamePeriod, longest: float
) -> Iterator[Candidate]:
    """Yield seasonal forecasts: the last year's day-of-week pattern, scaled to the level of recent weeks.

    With less than a year of history, the pattern comes from the whole history. The level is measured over at most
    `longest` seconds, because a longer window could include an outage in the event log.
    """
    table, pace = summary.measure.table, summary.measure.history.pace
    if window.ago != _WEEK or table.rollup or pace.is_late:
        return
    table = table if table.observed_from is not None else replace(table, observed_from=pace.first_day)
    node = replace(summary.node, table=table)
    usual = Feature(replace(node, window=replace(window, cycles=_WEEKS_A_YEAR)))

    def level(weeks: int) -> Feature:
        total = replace(node, window=Last(_WEEK.times(weeks)))
        return Feature(total if node.function == "mean" else replace(total, function="rate", setting=_WEEK))

    column = summary.measure.column
    for weeks in _LEVEL_WEEKS if column is None or column.profile.numbers.min() >= 0 else ():
        recent = replace(summary, window=Last(_WEEK.times(weeks))).candidate
        if recent and weeks * _WEEK.seconds <= longest:
            year = replace(leader, node=usual.described(f"{leader.sentence.partition(', over ')[0]} over a year").node)
            words = f"the level of the last {_WEEK.times(weeks).words()}"
            scaled = _scaled(year, level(weeks).relative_to(level(_WEEKS_A_YEAR)), recent, words)
            yield replace(scaled, parts=(leader, recent))


def _size(total: EventSummary) -> Feature:
    """Turn a sum into a sum of absolute values.

    In a plain sum, positive and negative values can cancel to nearly 0. Dividing by that sum would give a huge ratio.
    """
    node = total.node
    if node.function != "sum" or node.argument is None:
        return total.feature
    return Feature(replace(node, argument=Feature(node.argument).abs().node))


def _scaled(usual: Candidate, level: Feature, part: Candidate, words: str) -> Candidate:
    plain = usual.sentence.partition(", over ")[0]
    plain = re.sub(r"in the same [^,]* of the (\w+)$", r"at this time of the \1", plain)
    feature = (Feature(usual.node) * level.fill_null(1)).described(f"{plain}, scaled by {words}")
    return one_idea(feature, usual.cost + costs.COMPARISON, (usual, part), topic=usual.topic)
