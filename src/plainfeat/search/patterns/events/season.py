"""The coming stretch in earlier cycles: "Usual number of trips in the same hour of the week, over the last 8 weeks"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import ADDITIVE_KINDS
from plainfeat.definitions.durations import UNIT_SECONDS, Duration
from plainfeat.definitions.windows import Last, SamePeriod, window_seconds
from plainfeat.definitions.wording.words import records_noun
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Measure, Summary
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Pattern

# Each cycle, with the numbers of them that people average. The first that the log allows is the usual one.
_CYCLES = {Duration(1, "d"): (28, 14, 7, 3), Duration(1, "w"): (8, 4, 12, 2), Duration(1, "y"): (3, 2)}
_COST, _ODD_COUNT_COST, _PACE_COST, _SCALED_COST = 0.6, 0.7, 1.5, 2.5
_MOST_MEASURES = 24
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
        found, length = [], self._length()
        for measure in sorted(measures, key=lambda m: m.argument is not None)[:_MOST_MEASURES]:
            adds_up = measure.kind in ADDITIVE_KINDS and not measure.history.pace.has_lost_readings
            function = "count" if measure.kind is None else "sum" if adds_up else "mean"
            for ago in (ago for ago in _CYCLES if length and length.seconds <= ago.seconds / 2):
                assert length is not None
                windows = (SamePeriod(length, ago, cycles=count) for count in (1, *_counts(measure, ago)[:1]))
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
            # The same measure of a wider group, such as the whole city, shows today's weather with less noise.
            for other in (each for each in self._usual if getattr(each.window, "ago", None) == window.ago):
                if other.measure.argument == summary.measure.argument and (pace := _pace(other)):
                    words = f"how busy {records_noun(other.measure.table)} are now"
                    yield from (pace, _scaled(leader, Feature(pace.node), pace, words))

    def _length(self) -> Duration | None:
        """The target's window, or else the step from one prediction time to the next if that is a round one."""
        problem = self.material.problem
        if problem.time_unit:
            return None
        if problem.question.horizon or problem.at is None or len(times := np.unique(problem.at)) < 2:
            horizon = problem.question.horizon
            return horizon if horizon and horizon.count <= _ROUND_COUNT else None
        step = float(np.median(np.diff(times))) / 1e6
        return next(
            (Duration(1, unit) for unit in ("h", "d", "w", "mo") if abs(step / UNIT_SECONDS[unit] - 1) < 0.1), None
        )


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
    recent, before = replace(usual, window=Last(window.length)), replace(usual, window=replace(window, just_past=True))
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
