"""Two small categories that matter only together: "FitPlan and channel together"."""

from collections.abc import Iterator

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.search.candidates import Candidate, Interaction
from plainfeat.search.patterns.protocol import Pattern
from plainfeat.search.patterns.rows.conditions import can_be_a_condition
from plainfeat.search.selection.pairs import Pair
from plainfeat.search.settings import SETTINGS

_COST = 7.5
_MOST_CELLS = 24


class CrossTables(Pattern):
    def for_pair(self, pair: Pair) -> Iterator[Candidate]:
        members = (pair.first, pair.second)
        sizes = [len(member.levels.levels) for member in members if member.levels and can_be_a_condition(member)]
        is_small = len(sizes) == 2 and min(sizes) <= SETTINGS.most_groups and sizes[0] * sizes[1] <= _MOST_CELLS
        if is_small and pair.first.plainness < pair.second.plainness:
            first, second = parts = pair.first.candidate, pair.second.candidate
            node = Feature(first.node).together_with(Feature(second.node)).node
            yield Candidate(node, _COST, True, parts=parts, interaction=Interaction(pair.tries), topic=frozenset(parts))
