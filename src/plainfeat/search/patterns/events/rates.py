"""One total as a share of another that holds it: "Clicks per impression in the last 30 days"."""

from collections.abc import Iterator
from dataclasses import dataclass

from plainfeat.definitions.nodes import Col
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.sentences import phrase, window_phrase
from plainfeat.definitions.wording.words import capitalised, records_noun
from plainfeat.inference.columns.profiles import rank_correlation
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Measure, Summary, measures_of
from plainfeat.search.patterns.protocol import Pattern

_COST = 1.5
_ROWS, _MOST_COLUMNS = 1_000, 24
# A part grows with its whole: at least this rank correlation.
_PART_OF = 0.75


@dataclass(frozen=True)
class Rate:
    part: Measure
    whole: Measure


class Rates(Pattern):
    def seeds(self) -> Iterator[Candidate | None]:
        for history in (history for history in self.material.histories if history.spec.role == "events"):
            for rate in _parts_and_wholes(history):
                yield from (rate_over(rate, window) for window in history.pace.spread[-2:])

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if isinstance(rate := leader.origin, Rate):
            yield from (rate_over(rate, window) for window in (*rate.part.history.pace.windows, EVERYTHING))


def rate_over(rate: Rate, window: Window) -> Candidate | None:
    """As a ratio of averages, which is that of the totals wherever both are recorded."""
    above, below = (Summary(measure, "mean", window) for measure in (rate.part, rate.whole))
    if not (above.candidate and below.candidate and rate.part.argument and rate.whole.argument):
        return None
    table = rate.part.table
    words = f"{capitalised(phrase(rate.part.argument, table))} as a share of {phrase(rate.whole.argument, table)}"
    node = (
        above.feature.relative_to(below.feature)
        .described(f"{words}, in {records_noun(table)} {window_phrase(window)}")
        .node
    )
    parts = (above.candidate, below.candidate)
    return Candidate(
        node, above.candidate.cost + _COST, parts=parts, is_one_idea=True, topic=above.topic("rate"), origin=rate
    )


def _parts_and_wholes(history: History) -> Iterator[Rate]:
    """For each count, the column that it follows most closely among those that it never exceeds."""
    samples = {
        measure: profile.values[:: len(profile.values) // _ROWS + 1]
        for measure in measures_of(history)
        if measure.column and isinstance(measure.argument, Col) and (profile := measure.column.profile).is_quantity
        if profile.numbers.min() >= 0 and (profile.numbers == profile.numbers.round()).all()
    }
    samples = dict(list(samples.items())[:_MOST_COLUMNS])
    for part, own in samples.items():
        wholes = {
            whole: rank_correlation(own, other)
            for whole, other in samples.items()
            if not (own > other).any() and (own < other).sum() > own.count() / 2
        }
        if wholes and wholes[best := max(wholes, key=wholes.__getitem__)] > _PART_OF:
            yield Rate(part, best)
