"""A feature that the search may keep: what it costs to read, what it measures, and what to call it."""

import math
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node, Trend, columns_in, walk
from plainfeat.definitions.scopes import declaration_behind
from plainfeat.definitions.sentences import phrase
from plainfeat.definitions.windows import Last, LastEvents, PreviousCalendar, window_seconds
from plainfeat.definitions.words import capitalised, listed, name_words, records_noun
from plainfeat.models.bases import Level
from plainfeat.models.orders import bands_in

MOST_WORDS = 30

# What each aggregate tells about its column, and how much harder than a count it is to take in. Extremes and spreads
# cost most, since they hang on single records and so tend to win by chance.
_ASPECTS_AND_COSTS = {
    "count": ("how many", 0.0),
    "active_days": ("how many", 0.3),
    "n_unique": ("how many", 0.5),
    "rate": ("how many", 0.8),
    "mean_gap": ("how many", 0.8),
    "decayed_count": ("how many", 1.5),
    "sum": ("total", 0.1),
    "decayed_sum": ("total", 1.6),
    "latest": ("usual", 0.0),
    "mean": ("usual", 0.2),
    "share": ("usual", 0.4),
    "median": ("usual", 0.7),
    "most_common": ("usual", 0.7),
    "decayed_mean": ("usual", 1.5),
    "max": ("highest", 4.0),
    "min": ("lowest", 4.5),
    "time_since_latest": ("recency", 0.0),
    "time_since_first": ("tenure", 0.1),
    "time_in_current": ("recency", 0.6),
}
_OTHER_AGGREGATE_COST = 5.0
_FILTER_COST = 0.8
_TREND_COST = 2.2
_OPERATION_COST = 0.5
_FAR_APART = 3.9


@dataclass(frozen=True)
class Recipe:
    """How to learn a feature's tables: the usual `measure` of each group, or without one, its outcome number `output`.

    Each chain lists groups from the narrowest to the widest. Several chains are averaged.
    """

    sentence: str
    chains: tuple[tuple[Node, ...], ...]
    measure: Node | None = None
    output: int = 0


@dataclass(frozen=True)
class Candidate:
    """`oddness` adds to the reading cost of a pattern that means less than its length suggests.

    `name` is the user's. `parts` are the two candidates whose effects this one lets depend on each other.
    `topic` stands in for the subject where the definition doesn't show it.
    `group_order` lists the groups of a feature with a curve for each, where they have an order.
    """

    node: Node
    is_category: bool = False
    oddness: float = 0.0
    name: str | None = None
    recipe: Recipe | None = None
    parts: tuple["Candidate", ...] = ()
    topic: Hashable = None
    group_order: tuple[Level, ...] = ()

    @cached_property
    def cost(self) -> float:
        return reading_cost(self.node) + self.oddness

    @cached_property
    def columns(self) -> frozenset[str]:
        return frozenset(columns_in(self.node))

    @cached_property
    def subject(self) -> Hashable:
        """Equal for candidates that say the same thing over different windows."""
        if self.topic is not None:
            return self.topic
        if self.parts:
            return ("together", frozenset(part.node for part in self.parts))
        if self.recipe is None:
            return _subject(self.node)
        # A label's past outcomes say what its own effect would.
        widest, recipe = self.recipe.chains[0][-1], self.recipe
        return (widest, recipe.measure, recipe.output) if recipe.measure or recipe.output else widest


def are_far_apart(first: Node, second: Node) -> bool:
    """Whether two summaries of one subject still tell different things: other records, or a far longer past."""
    if isinstance(first, Trend) or isinstance(second, Trend):
        return False
    if not (isinstance(first, Aggregate) and isinstance(second, Aggregate)):
        fewer, more = sorted((set(columns_in(first)), set(columns_in(second))), key=len)
        # A total of some of another total's columns would only correct their weights in it.
        return fewer != more and not (len(fewer) > 1 and fewer < more)
    if (first.where is None) == (second.where is None) and first.where != second.where:
        return True
    shorter, longer = sorted(map(_reach, (first, second)))
    return longer > _FAR_APART * shorter or (first.where != second.where and first.function in ("count", "sum"))


def _reach(node: Aggregate) -> float:
    """Roughly how many seconds back it looks. A number of events says nothing of that, so it is NaN."""
    if node.function.startswith("decayed") and isinstance(node.setting, Duration):
        return 2 * node.setting.seconds
    if node.function == "latest":
        return 0
    return math.nan if isinstance(node.window, LastEvents) else window_seconds(node.window) or math.inf


def users_candidate(name: str, node: Node) -> Candidate:
    """A user's feature. Its numbers are a category only if it hands on a column that is declared as one."""
    declared = declaration_behind(node)
    return Candidate(node, declared.kind in LABEL_KINDS or bool(declared.levels), name=name, group_order=bands_in(node))


def reading_cost(node: Node) -> float:
    """About 1 for a column, and more for each thing that a reader must hold in mind."""
    match node:
        case Lit():
            return 0.0
        case Col():
            return 1.0
        case LookupValue():
            return 1.2
        case Described():
            return 1.0 if node.sentence else reading_cost(node.inner)
        case Trend():
            return reading_cost(node.recent) + _TREND_COST
        case Call():
            return _OPERATION_COST + sum(map(reading_cost, node.arguments))
    cost = 1.3 + _ASPECTS_AND_COSTS.get(node.function, ("", _OTHER_AGGREGATE_COST))[1]
    cost += 0.0 if node.argument is None else reading_cost(node.argument) - 0.9
    cost += 0.0 if node.where is None else reading_cost(node.where) - 1.5 + _FILTER_COST
    # Of two windows with the same values, a person would name the calendar period.
    return (
        cost
        + {PreviousCalendar: 0.05, Last: 0.1, LastEvents: 0.3}.get(type(node.window), 0.0)
        + len(node.table.key) / 2
        - 0.5
    )


def _subject(node: Node) -> Hashable:
    match node:
        case Described():
            return _subject(node.inner)
        case Trend():
            return ("trend", _subject(node.recent))
        case Aggregate():
            aspect = _ASPECTS_AND_COSTS.get(node.function, (node.function,))[0]
            if aspect == "how many" and node.function != "n_unique" and node.argument is not None:
                aspect = "total"
            return (node.table.stored.name, node.table.key, aspect, node.argument)
        case Call():
            return frozenset(_subject(argument) for argument in node.arguments if not isinstance(argument, Lit))
    return node


def measurements(node: Node) -> list[str]:
    """The things that a feature measures, in words: "amount of visits"."""
    found = []
    for part in walk(node):
        if isinstance(part, Aggregate):
            noun = records_noun(part.table.stored)
            inner = [] if part.argument is None or part.function == "n_unique" else list(walk(part.argument))
            columns = [phrase(column, part.table) for column in inner if isinstance(column, Col | LookupValue)]
            columns = [phrase(part.argument, part.table)] if isinstance(part.argument, Described) else columns
            columns = [column.removeprefix("total ") for column in columns if not column.endswith(noun)]
            found += [f"{column} of {noun}" for column in columns] or [f"how often and when {noun} occur"]
        elif isinstance(part, Col | LookupValue):
            found.append(phrase(part))
    return list(dict.fromkeys(found))


def group_name(nodes: list[Node]) -> str:
    """What most of the features measure, the first one's measurement leading."""
    each = [measurements(node) for node in nodes]
    named = list(dict.fromkeys(thing for things in each for thing in things))
    named.sort(key=lambda thing: (thing not in each[0], -sum(thing in things for things in each)))
    return capitalised(listed(named[:2] + ["related measures"] * (len(named) > 2))) or "Constants"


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
            return [table, *_name_parts(node.where)[-1:], node.function, *_name_parts(node.argument), span]
    return []
