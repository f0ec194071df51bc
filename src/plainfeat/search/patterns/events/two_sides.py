"""Differences between the two entities in a row, such as "Average margin of games so far, home minus away"."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.nodes import Aggregate, Described, Node, TableSpec, aggregates_in, rewrite
from plainfeat.definitions.wording.words import identified, records_noun
from plainfeat.inference.columns.profiles import Profile
from plainfeat.inference.logs.histories import LogProfile
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, one_idea
from plainfeat.search.patterns.events.measures import Derived, EventSummary
from plainfeat.search.patterns.events.ratios import Rates
from plainfeat.search.patterns.events.summaries import Summaries
from plainfeat.search.patterns.protocol import Pattern, PatternInputs

# The extra complexity cost of an aggregate for only one of a row's two entities, such as only the home team.
_ONE_SIDED_COST = costs.COMPARISON
_ORIGIN = Derived("sides")


class TwoSides(Pattern):
    @cached_property
    def _others(self) -> dict[TableSpec, TableSpec]:
        pairs = combinations(self.inputs.histories, 2)
        return {one.spec: other.spec for one, other in pairs if _are_two_sides(one, other, self.inputs)}

    @cached_property
    def _one_sided(self) -> tuple[Summaries, Rates]:
        own = replace(self.inputs, histories=[h for h in self.inputs.histories if h.spec in self._others])
        return Summaries(own), Rates(own)

    def seeds(self) -> Iterator[Candidate | None]:
        seeds = filter(None, (seed for pattern in self._one_sided for seed in pattern.seeds()))
        return (self._difference(seed) for seed in seeds if seed.cost - _ONE_SIDED_COST <= costs.EASY)

    def neighbours(self, leader: Candidate) -> Iterator[Candidate | None]:
        if leader.origin is _ORIGIN:
            around = (near for pattern in self._one_sided for near in pattern.neighbours(leader.parts[0]))
            yield from map(self._difference, filter(None, around))
        elif isinstance(own := leader.origin, EventSummary):
            # A difference, such as home minus away, is always built from the home team's aggregate. So if `leader` is
            # about the away team, start from the same aggregate for the home team.
            first = next((one for one, other in self._others.items() if other == own.measure.table), own.measure.table)
            for measure in self._one_sided[0].measures:
                if (measure.table, measure.argument, measure.where) == (first, own.measure.argument, own.measure.where):
                    plain = replace(own, measure=measure).candidate
                    yield plain and self._difference(plain)

    def _difference(self, own: Candidate) -> Candidate | None:
        tables = {replace(part.table, order=None) for part in aggregates_in(own.node)}
        others = {replace(one, order=None): other for one, other in self._others.items()}
        other = others.get(table := tables.pop()) if len(tables) == 1 else None
        if other is None or own.is_category or _is_qualified_twice(own):
            return None

        def mirrored(node: Node) -> Node:
            return replace(node, table=replace(other, order=node.table.order)) if isinstance(node, Aggregate) else node

        theirs = replace(own, node=rewrite(own.node, mirrored), parts=(), topic=None, origin=None)
        gap = Feature(own.node) - Feature(theirs.node)
        if isinstance(own.node, Described):
            sides = [identified(" ".join(spec.on)) for spec in (table, other)]
            noun = records_noun(table).removeprefix(f"{sides[0]} ")
            gap = gap.described(f"{own.sentence.replace(records_noun(table), noun)}, {sides[0]} minus {sides[1]}")
        cost = own.cost - _ONE_SIDED_COST + costs.WORD
        return one_idea(gap, cost, (own, theirs), topic=("sides", own.subject), reach=own.reach, origin=_ORIGIN)


def _is_qualified_twice(own: Candidate) -> bool:
    """Return whether an aggregate has both a filter and time decay.

    Adding "home minus away" to such an aggregate would make its description too long.
    """
    summary = own.origin
    return (
        isinstance(summary, EventSummary) and summary.condition is not None and "half_life" in summary.rule.parameters
    )


def _are_two_sides(one: LogProfile, other: LogProfile, inputs: PatternInputs) -> bool:
    """Return whether two event logs are one table joined on different columns, such as home team and away team."""
    first, second = one.spec, other.spec
    tables = [inputs.problem.database.table(spec.stored.name) for spec in (first, second)]
    is_same_table = tables[0].height == tables[1].height and tables[0].names == tables[1].names
    is_same_key = (first.role, first.key, first.time) == (second.role, second.key, second.time)
    return is_same_table and is_same_key and first.on != second.on


def with_both_sides(inputs: PatternInputs) -> list[LogProfile]:
    """Return the event logs, plus a copy of a log for each extra column that it can be joined on.

    For example, a log that is joined on the home team is also joined on the away team. A feature of just one team gets
    an extra complexity cost, so that the search prefers the difference between the two teams.
    """
    histories = inputs.histories + [side for own in inputs.histories for side in _other_sides(own, inputs)]
    sided = {h.spec for pair in combinations(histories, 2) if _are_two_sides(pair[0], pair[1], inputs) for h in pair}
    return [replace(each, reading_cost=_ONE_SIDED_COST) if each.spec in sided else each for each in histories]


def _other_sides(history: LogProfile, inputs: PatternInputs) -> Iterator[LogProfile]:
    """Yield a copy of the event log for each other column of the main table that it could be joined on.

    For example, a log that is joined on `home_team` could also be joined on `away_team`.
    """
    spec, declared = history.spec, {(each.spec.key, each.spec.on) for each in inputs.histories}
    is_open = len(spec.on) == 1 and not spec.parent and spec.name not in inputs.problem.sampled
    if not (is_open and (own := inputs.own_columns.get(spec.on[0])) and own.names_things):
        return
    for other in inputs.own_columns.values():
        if other.names_things and (spec.key, (other.name,)) not in declared and _hold_the_same_entities(own, other):
            label = f"{identified(other.name)} {records_noun(spec)}"
            yield replace(history, spec=replace(spec, on=(other.name,), label=label))


def _hold_the_same_entities(first: Profile, second: Profile) -> bool:
    """Return whether two columns hold ids of the same entities, as `home_team` and `away_team` do.

    Unrelated integer ids often overlap by chance, so integer columns need names that share a word besides "id".
    """
    one, other = first.values, second.values
    if one.dtype != other.dtype or (one.dtype.is_integer() and not first.words & second.words - {"id"}):
        return False
    shared = min(a.is_in(b.unique().implode()).sum() / a.count() for a, b in ((one, other), (other, one)))
    return shared > 0.9 and (one == other).sum() < len(one) / 2
