"""Makes ordered categories compare by the order of their levels, not alphabetically, in every back end."""

from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Call, Col, Described, Lit, LookupValue, Node
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.scopes import Scope, declaration, formula_behind, owner
from plainfeat.definitions.windows import cycles_of
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import band_names, listed, value_words
from plainfeat.errors import PlainfeatError

Levels = tuple[int | float | str, ...]
# A function that takes a table and a column's name, and returns the column's levels if its data type is ordered, such
# as an Enum. It returns None if the table has no such column.
StoredLevels = Callable[[Scope, str], Levels | None]

COMPARISONS = frozenset({"lt", "le", "gt", "ge"})
EXTREMES = frozenset({"highest", "lowest"})
EXTREME_AGGREGATES = frozenset({"min", "max"})
BY_ORDER = COMPARISONS | EXTREMES | {"bands"}


def levels_of(
    node: Node | None, scope: Scope, row_columns: Mapping[str, Column] = {}, stored: StoredLevels | None = None
) -> Levels:
    """If the formula `node` gives an ordered category, return its levels from lowest to highest, or else ().

    Levels that are increasing numbers also give (), because they already compare correctly.
    """
    match node:
        case Described():
            return levels_of(node.inner, scope, row_columns, stored)
        case Aggregate(function) if AGGREGATES[function].picks_a_value or function in EXTREME_AGGREGATES:
            return () if cycles_of(node.window) else levels_of(node.argument, node.table, {}, stored)
        case Call(operation, (first, *_)) if operation in EXTREMES:
            return levels_of(first, scope, row_columns, stored)
        case Col() | LookupValue():
            declared = declaration(node, scope)
            if declared == UNDECLARED and scope is None and isinstance(node, Col):
                declared = row_columns.get(node.name, UNDECLARED)
            if not declared.levels and (behind := formula_behind(node, scope)):
                return levels_of(*behind, {}, stored)
            levels = tuple(declared.levels) or (_stored_levels(node, scope, stored) if stored else ())
            return () if _are_rising_numbers(levels) else levels
    return ()


def _stored_levels(node: Col | LookupValue, scope: Scope, stored: StoredLevels) -> Levels:
    table, name = owner(node, scope)
    found = (stored(each, name) for each in ((table.stored, *table.stored.linked()) if table else (None,)))
    return next((levels for levels in found if levels is not None), ())


def in_order(node: Call, scope: Scope, row_columns: Mapping[str, Column], stored: StoredLevels) -> Node | None:
    """Rewrite an operation on an ordered category, such as `size < "large"`, to compare positions, not text.

    A position is a level's place in the category's order. Return None if the operation needs no rewriting.
    """
    if node.operation not in BY_ORDER:
        return None
    orders = {levels: part for part in node.arguments if (levels := levels_of(part, scope, row_columns, stored))}
    if not orders:
        return None
    if len(orders) > 1:
        names = listed([repr(phrase(part, scope)) for part in orders.values()])
        raise PlainfeatError(f"{names} have different levels, so they can't be compared. Give them the same levels.")
    ((levels, ordered),) = orders.items()
    for part in node.arguments:
        if isinstance(part, Lit) and part.value is not None and part.value not in levels:
            raise PlainfeatError(
                f"{value_words(part.value)} is not a level of {phrase(ordered, scope)!r}. "
                f"Use {listed(list(map(value_words, levels)), 'or')}."
            )
    places = tuple(level_position(part, levels) for part in node.arguments)
    if node.operation == "bands":
        return _band(node, places[0], levels)
    by_place = Call(node.operation, places)
    return level_at(by_place, levels) if node.operation in EXTREMES else by_place


def level_position(node: Node, levels: Levels) -> Node:
    """Return a formula for a value's position in `levels`, counted from 1. A value not in `levels` gives null."""
    if isinstance(node, Lit):
        return node if node.value is None else Lit(levels.index(node.value) + 1)
    return Call("position_in", (node, *map(Lit, levels)))


def level_at(place: Node, levels: Levels) -> Node:
    """Return a formula for the level at a position, which is the inverse of `level_position`."""
    return _first_that_holds([(Call("eq", (place, Lit(n))), level) for n, level in enumerate(levels, 1)])


def _band(node: Call, place: Node, levels: Levels) -> Node:
    edges = [edge.value for edge in node.arguments[1:] if isinstance(edge, Lit)]
    starts = [levels.index(edge) + 1 for edge in edges]
    if starts != sorted(set(starts)):
        raise PlainfeatError(f"bands needs levels from lowest to highest, in the order {list(levels)}; got {edges}.")
    tests = (Call("lt", (place, Lit(end))) for end in (*starts, len(levels) + 1))
    return _first_that_holds(list(zip(tests, band_names(edges), strict=True)))


def _first_that_holds(choices: list[tuple[Call, int | float | str]]) -> Node:
    nothing: Node = Lit(None)
    return reduce(lambda rest, choice: Call("when", (choice[0], Lit(choice[1]), rest)), reversed(choices), nothing)


def _are_rising_numbers(levels: Levels) -> bool:
    numbers = [level for level in levels if not isinstance(level, str)]
    return len(numbers) == len(levels) and all(low < high for low, high in pairwise(numbers))
