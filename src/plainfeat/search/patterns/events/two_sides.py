"""One summary for one side of a row, less the same for the other: "Average margin of games so far, home minus away"."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Aggregate, Described, Node, TableSpec, aggregates_in, rewrite
from plainfeat.definitions.wording.words import identified, records_noun
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.logs.histories import History
from plainfeat.search.candidates import Candidate
from plainfeat.search.patterns.events.measures import Summary
from plainfeat.search.patterns.events.rates import Rates
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Material, Pattern

# Where a row has two sides, a summary of only one tells half the story.
_COST, _ONE_SIDED_COST = 0.4, 2.5
# Only summaries this easy to read start as differences.
_PLAIN = 3.2


@dataclass(frozen=True)
class _Difference:
    own: Candidate


class TwoSides(Pattern):
    @cached_property
    def _others(self) -> dict[TableSpec, TableSpec]:
        pairs = combinations(self.material.histories, 2)
        return {one.spec: other.spec for one, other in pairs if _are_two_sides(one, other, self.material)}

    @cached_property
    def _one_sided(self) -> tuple[Summaries, Rates]:
        own = replace(self.material, histories=[h for h in self.material.histories if h.spec in self._others])
        return Summaries(own), Rates(own)

    def seeds(self) -> Iterator[Candidate | None]:
        plain = (
            seed
            for pattern in self._one_sided
            for seed in pattern.seeds()
            if seed and seed.cost <= _PLAIN + _ONE_SIDED_COST
        )
        return map(self._difference, plain)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if isinstance(leader.origin, _Difference):
            around = (near for pattern in self._one_sided for near in pattern.neighbours(leader.origin.own))
            yield from map(self._difference, filter(None, around))
        elif isinstance(own := leader.origin, Summary):
            # A summary of either side leads to the difference, which is built from the first side's.
            first = next((one for one, other in self._others.items() if other == own.measure.table), own.measure.table)
            for measure in self._one_sided[0].measures:
                if (measure.table, measure.argument, measure.where) == (first, own.measure.argument, own.measure.where):
                    plain = replace(own, measure=measure).candidate
                    yield plain and self._difference(plain)

    def _difference(self, own: Candidate) -> Candidate | None:
        tables = {replace(part.table, order=None) for part in aggregates_in(own.node)}
        others = {replace(one, order=None): other for one, other in self._others.items()}
        if (
            own.is_category
            or _is_qualified_twice(own)
            or len(tables) != 1
            or (other := others.get(table := tables.pop())) is None
        ):
            return None

        def mirrored(node: Node) -> Node:
            return replace(node, table=replace(other, order=node.table.order)) if isinstance(node, Aggregate) else node

        theirs = replace(own, node=rewrite(own.node, mirrored), parts=(), topic=None, origin=None)
        gap = Feature(own.node) - Feature(theirs.node)
        if isinstance(own.node, Described):
            sides = [identified(" ".join(spec.on)) for spec in (table, other)]
            noun = records_noun(table).removeprefix(f"{sides[0]} ")
            gap = gap.described(f"{own.sentence.replace(records_noun(table), noun)}, {sides[0]} minus {sides[1]}")
        parts, topic = (own, theirs), ("sides", own.subject)
        return Candidate(
            gap.node,
            own.cost - _ONE_SIDED_COST + _COST,
            parts=parts,
            is_one_idea=True,
            topic=topic,
            reach=own.reach,
            origin=_Difference(own),
        )


def _is_qualified_twice(own: Candidate) -> bool:
    """A filter and a half-life leave no room in one sentence for two sides."""
    summary = own.origin
    return isinstance(summary, Summary) and summary.condition is not None and "half_life" in summary.rule.parameters


def _are_two_sides(one: History, other: History, material: Material) -> bool:
    """The same records, reached by two columns of the rows."""
    first, second = one.spec, other.spec
    tables = [material.problem.database.table(spec.stored.name) for spec in (first, second)]
    is_same_table = tables[0].height == tables[1].height and tables[0].names == tables[1].names
    return (
        is_same_table
        and (first.role, first.key, first.time) == (second.role, second.key, second.time)
        and first.on != second.on
    )


def with_both_sides(material: Material) -> list[History]:
    histories = material.histories + [side for own in material.histories for side in _other_sides(own, material)]
    sided = {h.spec for pair in combinations(histories, 2) if _are_two_sides(pair[0], pair[1], material) for h in pair}
    return [replace(history, reading_cost=_ONE_SIDED_COST * (history.spec in sided)) for history in histories]


def _other_sides(history: History, material: Material) -> Iterator[History]:
    """The table for each other column of the rows that holds the same entities as its own key does."""
    spec, declared = history.spec, {(each.spec.key, each.spec.on) for each in material.histories}
    is_open = len(spec.on) == 1 and not spec.parent and spec.name not in material.problem.sampled
    if not (is_open and (own := material.own_columns.get(spec.on[0])) and own.names_things):
        return
    for other in material.own_columns.values():
        if other.names_things and (spec.key, (other.name,)) not in declared and _hold_the_same_entities(own, other):
            label = f"{identified(other.name)} {records_noun(spec)}"
            yield replace(history, spec=replace(spec, on=(other.name,), label=label))


def _hold_the_same_entities(first: Profile, second: Profile) -> bool:
    """Two columns of small whole numbers overlap by chance, so there the names must agree too."""
    one, other = first.values, second.values
    if one.dtype != other.dtype or (one.dtype.is_integer() and not first.words & second.words - {"id"}):
        return False
    shared = min(a.is_in(b.unique().implode()).sum() / a.count() for a, b in ((one, other), (other, one)))
    return shared > 0.9 and (one == other).sum() < len(one) / 2
