"""What a feature's values are called, and their order, wherever an effect is told."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Call, Col, Described, Lit, LookupValue, Node
from plainfeat.definitions.scopes import declaration, declaration_behind
from plainfeat.definitions.wording.words import listed, value_words
from plainfeat.models.additive import Term
from plainfeat.models.bases import Curves, Knots, Level
from plainfeat.models.orders import bands_in, order_in, order_of
from plainfeat.models.pools import Pool

OTHER, MISSING, OTHERWISE = "any other value", "missing", "otherwise"
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
# Beside bands of a quantity there is often one such as "unknown".
_NEARLY_ALL = 0.75


@dataclass(frozen=True)
class ValueNames:
    """steps: the levels that the numbers 1, 2, ... stand for. missing: what having no value is called.

    order: the values of a category, or the groups of a curve, where they have an order.
    joined: how many values each label stands for, as `together_with` joins them.
    """

    unit: str | None = None
    steps: tuple[Level, ...] = ()
    missing: str = MISSING
    order: tuple[Level, ...] = ()
    joined: int = 1

    def quoted(self, level: Level) -> str:
        """Each value in its own quotes: "north" with "web"."""
        parts = str(level).split(" & ")
        return " with ".join(map(value_words, parts)) if len(parts) == self.joined > 1 else value_words(level)

    def of_pool(self, pool: Pool, most: int | None = None) -> str:
        """Such as "Basic, Plus or missing". Past `most` levels, the rest are counted."""
        names = [level_words(level) for level in self.levels_of(pool)]
        if most is not None and len(names) > most + 1:
            names[most:] = [f"{len(names) - most} more"]
        # A missing value is one more other value, unless it has an effect of its own.
        return listed(names + ([OTHER] if pool.has_other else [self.missing] * pool.has_missing), "or")

    def levels_of(self, pool: Pool) -> list[Level]:
        return sorted(pool.levels, key=self._place)

    def place_of(self, pool: Pool) -> tuple[bool, int]:
        """For sorting: by the order, if there is one, with any other value and missing last."""
        is_last = pool.has_other or not pool.levels
        return is_last, 0 if is_last else min(map(self._place, pool.levels))

    def _place(self, level: Level) -> int:
        return self.order.index(level) if level in self.order else len(self.order)


def value_names(node: Node, term: Term) -> ValueNames:
    number, labelled = number_and_group(node) or (node, node)
    basis, order = term.basis, tuple[Level, ...]()
    if not isinstance(basis, Knots):
        order = label_order(labelled, (basis.groups if isinstance(basis, Curves) else basis).levels)
    missing = OTHERWISE if _is_gate(node) else MISSING
    return ValueNames(Feature(node).unit, order_in(number), missing, order, _joined_in(labelled))


def _joined_in(node: Node) -> int:
    match node:
        case Described(inner):
            return _joined_in(inner)
        case Call("together_with", parts):
            return sum(map(_joined_in, parts))
    return 1


def number_and_group(node: Node) -> tuple[Node, Node] | None:
    """The two parts of a feature with a curve for each group."""
    match node:
        case Described(inner):
            return number_and_group(inner)
        case Call("for_each" | "scaled_for_each", (number, group)):
            return number, group
    return None


def own_codes(node: Node) -> tuple[Level, ...]:
    """The special codes of a feature that is one column."""
    column = node.inner if isinstance(node, Described) else node
    return tuple(declaration(column, None).codes) if isinstance(column, Col | LookupValue) else ()


def label_order(node: Node, labels: Sequence[Level]) -> tuple[Level, ...]:
    """As declared, or that of bands, days, months or the numbers in them. Empty where they have none."""
    known = declaration_behind(node).levels or bands_in(node) or order_of(labels, UNDECLARED)
    return tuple(known) or _by_their_numbers(labels)


def level_words(level: Level) -> str:
    """A value that is blank, or is itself called "missing" or the like, is quoted, to stay apart."""
    is_plain = isinstance(level, str) and level.strip() and level not in (OTHER, MISSING, OTHERWISE)
    return str(level) if is_plain else value_words(level)


def _by_their_numbers(labels: Sequence[Level]) -> tuple[Level, ...]:
    """Numbers, and texts such as "2 to 5 years" where nearly all are such."""
    keys = {label: numbers for label in labels if (numbers := _numbers_in(label))}
    return tuple(sorted(keys, key=keys.__getitem__)) if len(keys) >= _NEARLY_ALL * len(labels) else ()


def _numbers_in(label: Level) -> list[float]:
    if not isinstance(label, str):
        return [label]
    numbers = [float(number.replace(",", "")) for number in _NUMBER.findall(label)]
    return [-numbers[0], *numbers[1:]] if numbers and label.startswith("-") else numbers


def _is_gate(node: Node) -> bool:
    match node:
        case Described(inner):
            return _is_gate(inner)
        case Call("when", (_, _, Lit(None))):
            return True
    return False
