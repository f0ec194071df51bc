"""The coming stretch in earlier cycles: "Usual number of trips in the same hour of the week, over the last 8 weeks"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.windows import Last, SamePeriod, season_of, window_seconds
from plainfeat.definitions.wording.words import records_noun
from plainfeat.inference.logs.pace import predicted_period
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Measure, Summary
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Pattern

# Each cycle, with the numbers of them that people average. The first that the log allows is the usual one.
_CYCLES = {Duration(1, "d"): (28, 14, 7, 3), Duration(1, "w"): (8, 4, 12, 2), Duration(1, "y"): (3, 2)}
_COST, _ODD_COUNT_COST, _PACE_COST, _SCALED_COST = 0.6, 0.7, 1.5, 2.5
_MOST_MEASURES = 24
_WEEK, _WEEKS_A_YEAR, _LEVEL_WEEKS = Duration(1, "w"), 52, (4, 8)
# Nobody thinks in periods such as 136 minutes.
_ROUND_COUNT = 90


@dataclass(frozen=True)
class _Season:
    summary: Summary


class Season(Pattern):
    @cached_property
    def _usual(self) -> list[Summary]:
        """Each measure in the last cycle of each length, and over the usual number of them."""
        measures = [m for m in Summaries(self.material).measures if m.table.role == "events" and not m.is_condition]
        measures = [m for m in measures if m.argument is None or (m.column and m.column.profile.is_quantity)]
        found, period = [], predicted_period(self.material.problem)
        if period is None or period.length.noun or period.length.count > _ROUND_COUNT:
            return []
        for measure in sorted(measures, key=lambda m: m.argument is not None)[:_MOST_MEASURES]:
            adds_up = measure.kind in ADDITIVE_KINDS and not measure.history.pace.has_lost_readings
            function = "count" if measure.kind is None else "sum" if adds_up else "mean"
            for ago in (ago for ago in _CYCLES if period.length.seconds <= ago.seconds / 2):
                latest = season_of(period, ago)
                windows = (replace(latest, cycles=count) for count in (1, *_counts(measure, ago)[:1]))
                found += [Summary(measure, function, window) for window in windows]
        return found

    def seeds(self) -> Iterator[Candidate | None]:
        return map(_seasonal, self._usual)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if not (isinstance(leader.origin, _Season) and isinstance(window := leader.origin.summary.window, SamePeriod)):
            return
        summary = leader.origin.summary
        for count in _counts(summary.measure, window.ago):
            yield _seasonal(replace(summary, window=replace(window, cycles=count)))
        if window.cycles > 1:
            yield _at_the_recent_level(leader, summary, window)
            problem = self.material.problem
            if problem.question.is_own_past(summary.node):
                longest = problem.longest_window(summary.measure.table.stored.name)
                yield from _with_a_years_pattern(leader, summary, window, longest)
            # The same measure of a wider group, such as the whole city, shows today's weather with less noise.
            for other in (each for each in self._usual if getattr(each.window, "ago", None) == window.ago):
                if other.measure.argument == summary.measure.argument and (pace := _pace(other)):
                    words = f"how busy {records_noun(other.measure.table)} are now"
                    yield from (pace, _scaled(leader, Feature(pace.node), pace, words))


def _counts(measure: Measure, ago: Duration) -> list[int]:
    return [count for count in _CYCLES[ago] if count * ago.seconds <= 1.02 * measure.history.pace.history_seconds]


def _seasonal(summary: Summary) -> Candidate | None:
    """It must beat the same summary over the whole of those cycles, or the log doesn't repeat."""
    window, pace = summary.window, summary.measure.history.pace
    assert isinstance(window, SamePeriod)
    whole = replace(summary, window=Last(window.ago.times(window.cycles))).candidate
    is_long_enough = window.length.seconds >= pace.resolution and window_seconds(window) <= 1.02 * pace.history_seconds
    if not (is_long_enough and whole and (own := summary.candidate)):
        return None
    cost = own.cost + _COST + _ODD_COUNT_COST * (window.cycles not in _counts(summary.measure, window.ago)[:1])
    topic = summary.topic(f"season of {window.ago}")
    return replace(own, cost=cost, parts=(whole,), topic=topic, reach=None, origin=_Season(summary))


def _pace(usual: Summary) -> Candidate | None:
    """The stretch just past, against what is usual for it."""
    window = usual.window
    assert isinstance(window, SamePeriod)
    recent, before = (
        replace(usual, window=Last(window.length)),
        replace(usual, window=replace(window, just_past=True, after=None)),
    )
    if window.cycles == 1 or usual.rule.empty != 0 or not (recent.candidate and before.candidate):
        return None
    words = f"{recent.candidate.sentence}, relative to the usual for this time of the {window.ago.words()}"
    node = recent.feature.relative_to(before.feature).described(words).node
    return Candidate(node, recent.candidate.cost + _PACE_COST, topic=usual.topic("pace"))


def _at_the_recent_level(leader: Candidate, summary: Summary, window: SamePeriod) -> Candidate | None:
    recent, whole = (replace(summary, window=Last(window.ago.times(count))) for count in (1, window.cycles))
    if summary.rule.empty != 0 or not (recent.candidate and whole.candidate):
        return None
    level = (_size(recent) * window.cycles).relative_to(_size(whole))
    return _scaled(leader, level, recent.candidate, f"the level of the last {window.ago.words()}")


def _with_a_years_pattern(
    leader: Candidate, summary: Summary, window: SamePeriod, longest: float
) -> Iterator[Candidate]:
    """Classical decomposition. The weekly pattern is steady, so it is taken from a year, and only the level from weeks.

    Both are averages of as much as there is, so they need no year of history. A level that reaches further back
    than `longest` seconds would meet an outage.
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


def _size(total: Summary) -> Feature:
    """Values of both signs could cancel, and a ratio of their totals would then have no bound."""
    node = total.node
    if node.function != "sum" or node.argument is None:
        return total.feature
    return Feature(replace(node, argument=Feature(node.argument).abs().node))


def _scaled(usual: Candidate, level: Feature, part: Candidate, words: str) -> Candidate:
    plain = re.sub(
        r"in the same [^,]* of the (\w+)$", r"at this time of the \1", usual.sentence.partition(", over ")[0]
    )
    feature = (Feature(usual.node) * level.fill_null(1)).described(f"{plain}, scaled by {words}")
    return Candidate(feature.node, usual.cost + _SCALED_COST, parts=(usual, part), is_one_idea=True, topic=usual.topic)
