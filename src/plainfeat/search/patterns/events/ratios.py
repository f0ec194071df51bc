"""One summary divided by another over the same window: "Number of tickets per order in the last year"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import Window
from plainfeat.definitions.wording.sentences import phrase, window_phrase
from plainfeat.definitions.wording.words import capitalised, records_noun, singular
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import EVERYTHING, Summary
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.selection.pairs import Pair

_COST = 3.0


@dataclass(frozen=True)
class _Ratio:
    above: Summary
    below: Summary


class Ratios(Pattern):
    def for_pair(self, pair: Pair) -> Iterator[Candidate | None]:
        above, below = pair.first.candidate.origin, pair.second.candidate.origin
        if isinstance(above, Summary) and isinstance(below, Summary) and _is_plain(above) and _is_plain(below):
            is_upright = _standing(below, pair.second.quantile(0.5).item()) > _standing(
                above, pair.first.quantile(0.5).item()
            )
            for window in dict.fromkeys([above.window, below.window]) if is_upright else ():
                yield _over(_Ratio(above, below), window)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if isinstance(ratio := leader.origin, _Ratio):
            yield from (_over(ratio, window) for window in (*ratio.below.measure.history.pace.windows, EVERYTHING))


def _is_plain(summary: Summary) -> bool:
    """A count, a total or an average of all of a table's records."""
    is_whole = summary.condition is None and summary.view is None and summary.measure.where is None
    return is_whole and summary.function in ("count", "sum", "mean")


def _standing(summary: Summary, median: float) -> tuple[int, float]:
    """The higher goes below the line: the commoner of two kinds of record, or the smaller of two quantities."""
    return (1, median) if summary.function == "count" else (0, -median)


def _over(ratio: _Ratio, window: Window) -> Candidate | None:
    above, below = replace(ratio.above, window=window), replace(ratio.below, window=window)
    if not (above.candidate and below.candidate and (words := _words(above, below))):
        return None
    node = above.feature.per(below.feature).described(f"{capitalised(words)} {window_phrase(window)}").node
    cost = max(above.candidate.cost, below.candidate.cost) + _COST
    return Candidate(node, cost, parts=(above.candidate, below.candidate), origin=ratio)


def _words(above: Summary, below: Summary) -> str | None:
    """None for a ratio that nobody would say."""
    table, quantity, divisor = above.measure.table, above.measure.argument, below.measure.argument
    if divisor is None:
        per_record = f"{records_noun(table)} per {singular(records_noun(below.measure.table))}"
        what = "number" if quantity is None else f"total {phrase(quantity, table)}"
        return f"{what} of {per_record}" if above.function != "mean" and table != below.measure.table else None
    # Over the same records, a ratio of averages is the ratio of the totals. So both must have a total.
    column, add_up = below.measure.column, all(s.measure.doubt(AGGREGATES["sum"]) is not None for s in (above, below))
    is_alike = table == below.measure.table and above.function == below.function
    if quantity is None or not (add_up and is_alike and column and column.profile.is_positive):
        return None
    return f"{phrase(quantity, table)} per unit of {phrase(divisor, table)}, in {records_noun(table)}"
