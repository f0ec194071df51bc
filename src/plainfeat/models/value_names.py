"""The names and order of a feature's values, for sentences, charts and scorecards."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from plainfeat.definitions.builders.expressions import Feature
from plainfeat.definitions.columns import LABEL_KINDS, UNDECLARED, Column
from plainfeat.definitions.nodes import Call, Col, Described, Lit, LookupValue, Node, undescribed
from plainfeat.definitions.scopes import declaration, declaration_behind
from plainfeat.definitions.wording.words import MONTHS, WEEKDAYS, band_names, listed, value_words
from plainfeat.models.additive import Term
from plainfeat.models.bases import Curves, Floats, Knots, Level, Levels, PooledLevels, common_levels
from plainfeat.thresholds import MOST_LISTED

# Weekdays and months are recognised by at least this many letters, as in "Mon" and "Jan".
_SHORTEST_NAME = 3
# A column counts as weekdays or months only if it has this many distinct names. "May" and "June" alone could be people.
_FEWEST_NAMES = 3
MOST_NAMES = len(MONTHS)
OTHER, MISSING, OTHERWISE = "any other value", "missing", "otherwise"
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
_LIKE_A_LIST = re.compile(r", | or |[<>]")
# Labels such as "2 to 5 years" are sorted by their numbers, if at least this fraction of the labels contain a number.
_NUMBERED_SHARE = 0.75


def order_of(labels: Collection[Level], declared: Column) -> tuple[Level, ...]:
    """Return all the levels of an ordered category from lowest to highest, or () if it has no known order.

    The order is the declared one, or that of the weekdays or months. Weekdays and months are spelled in the same style
    as `labels`, which are the distinct values in the data.

    >>> order_of(["Fri", "Mon", "Tues"], Column())
    ('Mon', 'Tues', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun')
    """
    if declared.levels or declared.kind in LABEL_KINDS:
        return tuple(declared.levels)
    texts = [label for label in labels if isinstance(label, str)]
    if not _FEWEST_NAMES <= len(texts) <= MOST_NAMES:
        return ()
    return _spelled_like(texts, WEEKDAYS) or _spelled_like(texts, MONTHS)


def order_in(node: Node) -> tuple[Level, ...]:
    """Return the category levels that a feature encodes as 1, 2, and so on. Return () for ordinary numbers."""
    match node:
        case Described(inner) | Call("for_each" | "scaled_for_each", (inner, _)):
            return order_in(inner)
        case Call("position_in", (_, *levels)):
            return tuple(level.value for level in levels if isinstance(level, Lit) and isinstance(level.value, Level))
    return ()


def bands_in(node: Node) -> tuple[Level, ...]:
    """Return the names of a feature's bins, such as age bins, from lowest to highest. Return () if it has none."""
    match node:
        case Described(inner) | Call("for_each" | "scaled_for_each", (_, inner)):
            return bands_in(inner)
        case Call("bands", (_, *edges)):
            return tuple(band_names([edge.value for edge in edges if isinstance(edge, Lit)]))
    return ()


def curve_groups(groups: pl.Series, order: Sequence[Level], cases: Floats | None = None) -> tuple[Levels, bool]:
    """Return the groups that have enough rows for a separate curve, and whether they could be sorted by `order`."""
    common = common_levels(groups, MOST_LISTED, cases)
    is_ordered = bool(order) and set(common.levels) <= set(order)
    return Levels(tuple(sorted(common.levels, key=order.index))) if is_ordered else common, is_ordered


def _spelled_like(texts: list[str], titled: tuple[str, ...]) -> tuple[str, ...]:
    """Return the weekday or month names in `titled`, with the capitals and abbreviations that `texts` uses.

    Return () if any of `texts` is not one of those names.
    """
    names = [name.lower() for name in titled]
    spellings = {
        name: text
        for text in texts
        for name in names
        if len(stem := text.lower().removesuffix(".")) >= _SHORTEST_NAME and name.startswith(stem)
    }
    if len(spellings) < len(texts):
        return ()
    length = None if all(text.lower() == name for name, text in spellings.items()) else _SHORTEST_NAME
    cased = str.upper if texts[0].isupper() else str.lower if texts[0].islower() else str.title
    return tuple(spellings.get(name, cased(name[:length])) for name in names)


@dataclass(frozen=True)
class ValueNames:
    """How to display one feature's values in words.

    - `steps`: the level names of an ordered category that is encoded as 1, 2, and so on.
    - `missing`: the word to show for a null.
    - `order`: the natural order of the feature's categories or groups, if they have one.
    - `joined`: the number of columns that each label combines. It is 2 for labels such as "north & web".
    """

    unit: str | None = None
    steps: tuple[Level, ...] = ()
    missing: str = MISSING
    order: tuple[Level, ...] = ()
    joined: int = 1

    def quoted(self, level: Level) -> str:
        """Put a category label in quotes. The combined label `north & web` becomes `"north" with "web"`."""
        parts = str(level).split(" & ")
        return " with ".join(map(value_words, parts)) if len(parts) == self.joined > 1 else value_words(level)

    def of_pool(self, pool: PooledLevels, most: int | None = None) -> str:
        """List the categories in `pool`, as in "Basic, Plus or missing". A long list ends like "or 4 more"."""
        levels = self.levels_of(pool)
        # If a label contains a comma, "or", "<" or ">", quotes show the reader where each label ends.
        needs_quotes = len(levels) > 1 and any(_LIKE_A_LIST.search(str(level)) for level in levels)
        names = [value_words(level) if needs_quotes else level_words(level) for level in levels]
        if most is not None and len(names) > most + 1:
            names[most:] = [f"{len(names) - most} more"]
        # To the reader, "any other value" includes nulls, so a list that has those words doesn't also say "missing".
        if pool.has_other or pool.has_missing:
            names.append(OTHER if pool.has_other else self.missing)
        return listed(names, "or")

    def levels_of(self, pool: PooledLevels) -> list[Level]:
        return sorted(pool.levels, key=self._place)

    def place_of(self, pool: PooledLevels) -> tuple[bool, int]:
        """Return a sort key that follows `order`, and puts "any other value" and "missing" last."""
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
    match undescribed(node):
        case Call("together_with", parts):
            return sum(map(_joined_in, parts))
    return 1


def number_and_group(node: Node) -> tuple[Node, Node] | None:
    """Return (number, group) for a feature with a curve per group, such as (area, city). Otherwise return None."""
    match undescribed(node):
        case Call("for_each" | "scaled_for_each", (number, group)):
            return number, group
    return None


def own_codes(node: Node) -> tuple[Level, ...]:
    """Return the column's declared special codes, such as -1 for unknown, if the feature is a single column."""
    column = undescribed(node)
    return tuple(declaration(column, None).codes) if isinstance(column, Col | LookupValue) else ()


def label_order(node: Node, labels: Sequence[Level]) -> tuple[Level, ...]:
    """Return a categorical feature's labels in their natural order, or () if they have none.

    A declared order is preferred. Otherwise bins, weekdays, months and labels with numbers in them can be ordered.
    """
    known = declaration_behind(node).levels or bands_in(node) or order_of(labels, UNDECLARED)
    return tuple(known) or _by_their_numbers(labels)


def level_words(level: Level) -> str:
    """Format a label without quotes, unless it is blank or could be confused with a word such as "missing"."""
    is_plain = isinstance(level, str) and level.strip() and level not in (OTHER, MISSING, OTHERWISE)
    return str(level) if is_plain else value_words(level)


def _by_their_numbers(labels: Sequence[Level]) -> tuple[Level, ...]:
    """Sort labels such as "2 to 5 years" by the numbers in them."""
    keys = {label: numbers for label in labels if (numbers := _numbers_in(label))}
    return tuple(sorted(keys, key=keys.__getitem__)) if len(keys) >= _NUMBERED_SHARE * len(labels) else ()


def _numbers_in(label: Level) -> list[float]:
    if not isinstance(label, str):
        return [label]
    numbers = [float(number.replace(",", "")) for number in _NUMBER.findall(label)]
    return [-numbers[0], *numbers[1:]] if numbers and label.startswith("-") else numbers


def _is_gate(node: Node) -> bool:
    match undescribed(node):
        case Call("when", (_, _, Lit(None))):
            return True
    return False
