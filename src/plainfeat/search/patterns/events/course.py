"""How far a reading has moved from the entity's own start: "Change in heat from the first 20 flights to the last 5"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from plainfeat.definitions.columns import Kind
from plainfeat.definitions.windows import FirstEvents, LastEvents
from plainfeat.models.bases import as_numbers
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Measure, Summary
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Pattern

_COST = 2.6
# How many readings are averaged at the end and at the start. Longer ones cost a little more to read.
_LENGTHS = ((1, 1), (5, 20), (10, 20), (1, 20), (5, 5))


@dataclass(frozen=True)
class _Course:
    measure: Measure


class Course(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        for measure in Summaries(self.material).measures:
            if (
                measure.kind in (Kind.LEVEL, Kind.SHARE, Kind.AMOUNT)
                and measure.column
                and measure.table.role == "events"
            ):
                yield from self._changes(measure, _LENGTHS[:2])

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if isinstance(leader.origin, _Course):
            yield from self._changes(leader.origin.measure, _LENGTHS)
        if isinstance(latest := leader.origin, Summary) and latest.function == "latest" and latest.condition is None:
            yield _against_usual(latest)

    def _changes(self, measure: Measure, lengths: Sequence[tuple[int, int]]) -> Iterator[Candidate | None]:
        """Only where a usual history has enough readings for its start and its end to be different ones."""
        if measure.table.is_untimed:
            return iter(())
        readings = replace(Summary(measure, "latest").node, function="count", argument=None, table=measure.table)
        usual = np.median(np.nan_to_num(as_numbers(self.material.batch.values([readings])[0])))
        return (_change(measure, place) for place, ends in enumerate(lengths) if sum(ends) <= usual)


def _change(measure: Measure, place: int) -> Candidate | None:
    last, first = _LENGTHS[place]
    end = Summary(measure, "latest") if last == 1 else Summary(measure, "mean", LastEvents(last))
    start = Summary(measure, "first") if first == 1 else Summary(measure, "mean", FirstEvents(first))
    if not (end.candidate and start.candidate):
        return None
    return Candidate(
        (end.feature - start.feature).node,
        _COST + measure.cost + place / 10 + (measure.kind is Kind.AMOUNT),
        parts=(end.candidate, start.candidate),
        is_one_idea=True,
        topic=end.topic("since the start"),
        origin=_Course(measure),
    )


def _against_usual(latest: Summary) -> Candidate | None:
    usual, column = Summary(latest.measure, "mean"), latest.measure.column
    if not (latest.candidate and usual.candidate and column) or latest.view:
        return None
    if column.profile.is_positive:
        gap, words = latest.feature.relative_to(usual.feature), "relative to"
    else:
        gap, words = latest.feature - usual.feature, "minus"
    return Candidate(
        gap.described(f"{latest.candidate.sentence}, {words} its average so far").node,
        _COST + latest.measure.cost,
        parts=(latest.candidate, usual.candidate),
        is_one_idea=True,
        topic=latest.topic("since the start"),
    )
