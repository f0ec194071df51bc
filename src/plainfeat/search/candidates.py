"""Candidate features: their definitions, their complexity costs, and how they are grouped and named."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import LABEL_KINDS
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Described,
    Lit,
    LookupValue,
    Node,
    Trend,
    undescribed,
    walk,
)
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.scopes import declaration_behind
from plainfeat.definitions.windows import Last, LastEvents, PreviousCalendar
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.definitions.wording.words import name_words, records_noun
from plainfeat.models.bases import Level
from plainfeat.models.value_names import bands_in
from plainfeat.search import costs


@dataclass(frozen=True)
class Recipe:
    """Instructions for learning a feature's lookup tables, which map each group of rows to a number.

    - `measure`: if set, the number is the group's median of this value. Otherwise it is the group's mean outcome.
    - `output`: the index of the outcome column to average. A multiclass target has a column for each class.
    - `chains`: lists of groupings from narrow to wide, such as street and then city. The chains' results are averaged.
    - `is_adjusted`: whether the other features' effects are removed from the outcomes before averaging.
    """

    sentence: str
    chains: tuple[tuple[Node, ...], ...]
    measure: Node | None = None
    output: int = 0
    is_adjusted: bool = False


@dataclass(frozen=True)
class Interaction:
    """Marks a candidate feature as an interaction, in which one column's effect depends on a second column.

    - `tries`: the number of alternatives that were compared. It is used to correct for multiple testing.
    - `multipliers`: each group's factor, if every group's curve is one shared curve times a factor. The groups are in
      the order of `Candidate.order`.
    """

    tries: int
    multipliers: tuple[float, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """A candidate feature, which the search may select.

    - `cost`: a penalty for how hard the feature is to understand. A raw column costs 1.
    - `name`: the user's name for the feature, or None if the search generated it.
    - `order`: the feature's categories or groups in their natural order, if they have one.
    - `parts`: the simpler candidates that it is built from. It must predict better than all of them together.
    - `is_one_idea`: true for a familiar combination, such as a rate. It then only has to predict as well as its parts.
    - `is_law`: true for a formula that was suggested by the data's values, and not by the columns' names.
    - `topic`: if set, it overrides `subject`, the key that groups candidates which measure the same thing.
    - `reach`: how far back in time the feature looks, in seconds, if that is known.
    - `origin`: the data that is needed to generate variations of this candidate.
    """

    node: Node
    cost: float = costs.COLUMN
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
        """A key that is equal for candidates that measure the same thing, even over different time windows."""
        return _subject(self.node) if self.topic is None else self.topic

    @cached_property
    def measurements(self) -> frozenset[Hashable]:
        """Keys that identify the source columns that this candidate reads.

        A count, or a time since the latest record, reads no column, so its key identifies the table. A sum gets a
        column key and a table key, because it also depends on the number of records.
        """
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
    def is_target_encoding(self) -> bool:
        return self.recipe is not None and self.recipe.measure is None

    @property
    def is_ad_hoc(self) -> bool:
        """Whether the candidate has no familiar meaning: it is an interaction, or a formula found in the data.

        To be selected, such a candidate must remove a fraction of the model's remaining loss. That is usually a
        stricter test than other candidates face.
        """
        return self.is_law or self.interaction is not None

    @property
    def replaces_its_part(self) -> bool:
        """Whether this replaces `parts[0]`, as "minutes, where plan is international" replaces "minutes"."""
        return self.interaction is not None and not self.is_category

    @property
    def is_scaled(self) -> bool:
        """Whether the candidate's effect is one curve with a multiplier for each group."""
        return isinstance(node := undescribed(self.node), Call) and node.operation == "scaled_for_each"


def one_idea(feature: Feature, cost: float, parts: tuple[Candidate, ...], **fields: Any) -> Candidate:
    """Return a candidate for a familiar quantity, such as a rate.

    It may replace the `parts` that it is built from, if it predicts as well as they do.
    """
    return Candidate(feature.node, cost, parts=parts, is_one_idea=True, **fields)


def users_candidate(name: str, node: Node) -> Candidate:
    """Return a `Candidate` for a user's feature. Numbers count as categories only if they are declared as such."""
    declared = declaration_behind(node)
    cost = sum(AGGREGATES[p.function].reading_cost + 1 if isinstance(p, Aggregate) else 0.5 for p in walk(node))
    is_category = declared.kind in LABEL_KINDS or bool(declared.levels)
    return Candidate(
        node,
        min(max(cost, costs.COLUMN), 3 * costs.COLUMN),
        is_category,
        name,
        bands_in(node) or tuple(declared.levels),
    )


def idea_of(node: Node) -> Hashable:
    """Return a key that is equal for definitions that differ only in their windows, constants or wording."""
    match node := undescribed(node):
        case Col():
            return node.name
        case Call():
            return node.operation, frozenset(idea_of(part) for part in node.arguments if not isinstance(part, Lit))
    return _subject(node)


def _subject(node: Node) -> Hashable:
    match node := undescribed(node):
        case Trend():
            return ("course", _subject(node.recent))
        case Aggregate():
            return (node.table.stored.name, node.table.key, AGGREGATES[node.function].aspect, node.argument, node.where)
        case Call():
            return frozenset(_subject(argument) for argument in node.arguments if not isinstance(argument, Lit))
    return node


def name_for(node: Node, taken: Collection[str]) -> str:
    """Return an unused short name for use in code, such as `count_visits_30d`. A column keeps its own name."""
    if isinstance(column := undescribed(node), Col):
        stem = column.name
    else:
        stem = re.sub(r"\W+", "_", "_".join(word for part in _name_parts(node) for word in name_words(part)))
        stem = re.sub(r"_+", "_", stem)[:60].strip("_") or "feature"
    return stem if stem not in taken else next(name for n in count(2) if (name := f"{stem}_{n}") not in taken)


def by_name(candidates: Sequence[Candidate]) -> dict[str, Candidate]:
    """Return the candidates by name: the user's name, or else a generated one that is unique."""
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
            table = records_noun(node.table).removesuffix(" records")
            return [table, *_name_parts(node.own_filter)[-1:], node.function, *_name_parts(node.argument), _span(node)]
    return []


def _span(node: Aggregate) -> str:
    if isinstance(window := node.window, LastEvents):
        return f"last {window.count}"
    if isinstance(window, PreviousCalendar):
        return f"previous {window.period}"
    return str(window.length) if isinstance(window, Last) else ""
