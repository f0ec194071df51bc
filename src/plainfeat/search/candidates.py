"""A feature that the search may keep: what it costs to read, what it measures, and what to call it."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, Trend, walk
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.scopes import declaration_behind
from plainfeat.definitions.windows import Last, LastEvents, PreviousCalendar
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.definitions.wording.words import name_words, records_noun
from plainfeat.models.bases import Level
from plainfeat.models.orders import bands_in


@dataclass(frozen=True)
class Recipe:
    """How to learn a feature's tables: the usual `measure` of each group, or without one, its outcome number `output`.

    Each chain lists groups from the narrowest to the widest. Several chains are averaged. `is_adjusted` takes the
    other features' effects out of the outcomes first.
    """

    sentence: str
    chains: tuple[tuple[Node, ...], ...]
    measure: Node | None = None
    output: int = 0
    is_adjusted: bool = False


@dataclass(frozen=True)
class Interaction:
    """How a candidate depends on a second column. It was the best of `tries` forms.

    With `multipliers`, one for each of the candidate's groups in `order`, it has one curve for them all.
    """

    tries: int
    multipliers: tuple[float, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """`cost` is how hard it is to read. `name` is the user's, and `order` lists its levels or groups.

    parts: the plainer candidates that it must beat together, or only match if it `is_one_idea`.
    topic: equal for candidates that say the same thing, over whatever past. By default, what its definition shows.
    reach: how many seconds back it looks, if that is known.
    origin: what its pattern needs to build its neighbours.
    """

    node: Node
    cost: float = 1.0
    is_category: bool = False
    name: str | None = None
    order: tuple[Level, ...] = ()
    recipe: Recipe | None = None
    parts: tuple["Candidate", ...] = ()
    is_one_idea: bool = False
    is_law: bool = False
    interaction: Interaction | None = None
    topic: Hashable = None
    reach: float | None = None
    origin: object = field(default=None, compare=False)

    @cached_property
    def subject(self) -> Hashable:
        return _subject(self.node) if self.topic is None else self.topic

    @cached_property
    def measurements(self) -> frozenset[Hashable]:
        """The stored columns that it reads. Counts, totals and times of records read their table."""
        found: set[Hashable] = set()
        for part in walk(self.node):
            if isinstance(part, Aggregate):
                table, is_counted = part.table, part.argument is None
                found.add((table.stored.name, table.key, table.on, part.argument, None if is_counted else part.where))
                if AGGREGATES[part.function].aspect == "total":
                    found.add((table.stored.name, table.key, table.on, None, None))
            elif isinstance(part, Col | LookupValue):
                found.add(part)
        return frozenset(found)

    @cached_property
    def sentence(self) -> str:
        return sentence(self.node)

    @property
    def holds_outcomes(self) -> bool:
        return self.recipe is not None and self.recipe.measure is None

    @property
    def is_contrived(self) -> bool:
        """Whether nobody has a word for it, so that it must remove a share of all the error that is left."""
        return self.is_law or self.interaction is not None

    @property
    def replaces_its_part(self) -> bool:
        """Whether it is its first part with a qualifier, so that the two together would read as a repeat."""
        return self.interaction is not None and not self.is_category

    @property
    def is_scaled(self) -> bool:
        """Whether it gets one curve with a multiplier for each group."""
        node = self.node.inner if isinstance(self.node, Described) else self.node
        return isinstance(node, Call) and node.operation == "scaled_for_each"


def users_candidate(name: str, node: Node) -> Candidate:
    """A user's feature. Its numbers are a category only if it hands on a column that is declared as one."""
    declared = declaration_behind(node)
    cost = sum(AGGREGATES[p.function].reading_cost + 1 if isinstance(p, Aggregate) else 0.5 for p in walk(node))
    is_category = declared.kind in LABEL_KINDS or bool(declared.levels)
    return Candidate(node, min(max(cost, 1.0), 3.0), is_category, name, bands_in(node) or tuple(declared.levels))


def idea_of(node: Node) -> Hashable:
    """Equal for definitions that differ only in their windows, constants or wording."""
    match node:
        case Described():
            return idea_of(node.inner)
        case Col():
            return node.name
        case Call():
            return node.operation, frozenset(idea_of(part) for part in node.arguments if not isinstance(part, Lit))
    return _subject(node)


def _subject(node: Node) -> Hashable:
    match node:
        case Described():
            return _subject(node.inner)
        case Trend():
            return ("course", _subject(node.recent))
        case Aggregate():
            return (node.table.stored.name, node.table.key, AGGREGATES[node.function].aspect, node.argument, node.where)
        case Call():
            return frozenset(_subject(argument) for argument in node.arguments if not isinstance(argument, Lit))
    return node


def name_for(node: Node, taken: Collection[str]) -> str:
    """A short name for use in code, such as `count_visits_30d`. A column keeps its own."""
    if isinstance(column := node.inner if isinstance(node, Described) else node, Col):
        stem = column.name
    else:
        stem = re.sub(r"\W+", "_", "_".join(word for part in _name_parts(node) for word in name_words(part)))
        stem = re.sub(r"_+", "_", stem)[:60].strip("_") or "feature"
    return next(
        name for number in range(1, 10**6) if (name := stem if number == 1 else f"{stem}_{number}") not in taken
    )


def by_name(candidates: Sequence[Candidate]) -> dict[str, Candidate]:
    """Each under the user's name for it, or one that no other has."""
    taken = {candidate.name for candidate in candidates if candidate.name is not None}
    named = {}
    for candidate in candidates:
        name = name_for(candidate.node, taken) if candidate.name is None else candidate.name
        named[name] = candidate
        taken.add(name)
    return named


def _name_parts(node: Node | None) -> list[str]:
    match node:
        case Lit():
            return [str(node.value)]
        case Col():
            return [node.name]
        case LookupValue():
            return [node.table.name, node.column]
        case Described():
            return [node.sentence.partition(" (")[0]] if node.sentence else _name_parts(node.inner)
        case Trend():
            return [*_name_parts(node.recent), node.comparison.partition("_")[0]]
        case Call("position_in", (first, *_)):
            return [*_name_parts(first), "position"]
        case Call("is_holiday" | "days_to_holiday" | "days_since_holiday" as operation, (first, *_)):
            return [*_name_parts(first), operation]
        case Call("closeness_to", (first, second, _)):
            return [*_name_parts(first), "closeness_to", *_name_parts(second)]
        case Call(operation, (first, *rest)):
            return [*_name_parts(first), operation, *(part for argument in rest for part in _name_parts(argument))]
        case Aggregate():
            window = node.window
            span = (
                f"{window.length}"
                if isinstance(window, Last)
                else f"last {window.count}"
                if isinstance(window, LastEvents)
                else f"previous {window.period}"
                if isinstance(window, PreviousCalendar)
                else ""
            )
            table = records_noun(node.table).removesuffix(" records")
            return [table, *_name_parts(node.own_filter)[-1:], node.function, *_name_parts(node.argument), span]
    return []
