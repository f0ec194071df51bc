"""Candidate features that are ratios of two aggregates of event tables."""

from collections.abc import Iterator
from dataclasses import replace

from plainfeat.definitions.nodes import Col
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import capitalised, records_noun, singular, window_phrase
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.inference.statistics import rank_correlation
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import (
    EVERYTHING,
    Derived,
    EventSummary,
    Measurement,
    derived_from,
    measures_of,
)
from plainfeat.search.patterns.protocol import MOST_TRIED, Pattern
from plainfeat.search.selection.binning import Binned
from plainfeat.search.selection.pairs import Pair
from plainfeat.thresholds import (
    SMALL_SAMPLE,
)

# Two count columns can be a part and its whole, such as clicks and impressions. They are treated as such a pair only if
# their rank correlation is above this.
_PART_OF = 0.75


class Ratios(Pattern):
    """Generates ratios of two aggregates over the same window: "Number of tickets per order in the last year"."""

    def for_pair(self, pair: Pair) -> Iterator[Candidate | None]:
        above, below = (part.origin for part in pair.parts)
        if not (isinstance(above, EventSummary) and isinstance(below, EventSummary)):
            return
        are_plain = all(each.is_plain and each.measure.where is None for each in (above, below))
        if are_plain and _as_a_divisor(below, pair.second) > _as_a_divisor(above, pair.first):
            yield from (_ratio(above, below, window) for window in dict.fromkeys([above.window, below.window]))

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if pair := derived_from(leader, "ratio"):
            above, below = pair
            yield from (_ratio(above, below, window) for window in (*below.measure.history.pace.windows, EVERYTHING))


def _as_a_divisor(summary: EventSummary, member: Binned) -> tuple[int, float]:
    """Return a sort key that is higher for the aggregate that makes the better denominator.

    Counts are best, and among them a larger median is better. Among other aggregates, a smaller median is better.
    """
    median = float(member.quantile(0.5))
    return (1, median) if summary.function == "count" else (0, -median)


def _ratio(above: EventSummary, below: EventSummary, window: Window) -> Candidate | None:
    above, below = replace(above, window=window), replace(below, window=window)
    if not (above.candidate and below.candidate and (words := _words(above, below))):
        return None
    node = above.feature.per(below.feature).described(f"{capitalised(words)} {window_phrase(window)}").node
    cost = max(above.candidate.cost, below.candidate.cost) + costs.COMPARISON + costs.PHRASE
    return Candidate(node, cost, parts=(above.candidate, below.candidate), origin=Derived("ratio", (above, below)))


def _words(above: EventSummary, below: EventSummary) -> str | None:
    """Return the words for a ratio, or None if it has no natural wording."""
    table, quantity, divisor = above.measure.table, above.measure.argument, below.measure.argument
    if divisor is None:
        per_record = f"{records_noun(table)} per {singular(records_noun(below.measure.table))}"
        what = "number" if quantity is None else f"total {phrase(quantity, table)}"
        return f"{what} of {per_record}" if above.function != "mean" and table != below.measure.table else None
    # "Price per unit of weight" means total price / total weight, so both columns must make sense as totals. The words
    # also fit mean price / mean weight over the same records, which is the same number.
    column, add_up = below.measure.column, all(s.measure.misfit(AGGREGATES["sum"]) is not None for s in (above, below))
    is_alike = table == below.measure.table and above.function == below.function
    if quantity is None or not (add_up and is_alike and column and column.profile.is_positive):
        return None
    return f"{phrase(quantity, table)} per unit of {phrase(divisor, table)}, in {records_noun(table)}"


class Rates(Pattern):
    """Generates rates from two count columns, such as "Clicks as a share of impressions, in the last 30 days"."""

    def seeds(self) -> Iterator[Candidate | None]:
        for history in (history for history in self.inputs.histories if history.spec.role == "events"):
            for part, whole in _parts_and_wholes(history):
                yield from (_rate(part, whole, window) for window in history.pace.spread[-2:])

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if pair := derived_from(leader, "rate"):
            part, whole = (each.measure for each in pair)
            yield from (_rate(part, whole, window) for window in (*part.history.pace.windows, EVERYTHING))


def _rate(part: Measurement, whole: Measurement, window: Window) -> Candidate | None:
    """Return a candidate for `mean(part) / mean(whole)` over the window, such as clicks per impression."""
    above, below = EventSummary(part, "mean", window), EventSummary(whole, "mean", window)
    if not (above.candidate and below.candidate and part.argument and whole.argument):
        return None
    words = f"{capitalised(phrase(part.argument, part.table))} as a share of {phrase(whole.argument, part.table)}"
    words += f", in {records_noun(part.table)} {window_phrase(window)}"
    rate, parts = above.feature.relative_to(below.feature).described(words), (above.candidate, below.candidate)
    origin = Derived("rate", (above, below))
    return one_idea(rate, above.candidate.cost + costs.CLAUSE, parts, topic=above.topic("rate"), origin=origin)


def _parts_and_wholes(history: LogProfile) -> Iterator[tuple[Measurement, Measurement]]:
    """Yield (part, whole) pairs of count columns, such as (clicks, impressions). A part never exceeds its whole.

    If several columns could be the whole, the column most correlated with the part is chosen.
    """
    samples = {
        measure: profile.values[:: len(profile.values) // SMALL_SAMPLE + 1]
        for measure in measures_of(history)
        if measure.column and isinstance(measure.argument, Col) and (profile := measure.column.profile).is_quantity
        if profile.numbers.min() >= 0 and (profile.numbers == profile.numbers.round()).all()
    }
    samples = dict(list(samples.items())[:MOST_TRIED])
    for part, own in samples.items():
        wholes = {
            whole: rank_correlation(own, other)
            for whole, other in samples.items()
            if not (own > other).any() and (own < other).sum() > own.count() / 2
        }
        if wholes and wholes[best := max(wholes, key=wholes.__getitem__)] > _PART_OF:
            yield part, best
