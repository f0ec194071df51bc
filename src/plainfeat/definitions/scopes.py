"""Resolves a column's name to its table and declaration."""

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Col, LookupValue, Node, TableSpec, undescribed
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import cycles_of

# The table whose columns a formula reads, or None for the main table.
Scope = TableSpec | None


def owner(node: Col | LookupValue, scope: Scope) -> tuple[Scope, str]:
    """Return a column's table (None for the main table) and the column's name."""
    return (node.table, node.column) if isinstance(node, LookupValue) else (scope, node.name)


def declaration(node: Col | LookupValue, scope: Scope) -> Column:
    """Return a column's declaration from its table, from a linked lookup, or from the node itself."""
    table, name = owner(node, scope)
    for candidate in (table, *table.linked()) if table else ():
        if candidate.column(name) != UNDECLARED:
            return candidate.column(name)
    return node.declared if isinstance(node, Col) else UNDECLARED


def declaration_behind(node: Node) -> Column:
    """If the feature `node` returns a column's values unchanged, return that column's declared settings.

    Examples are a plain column and a column's latest value. Any other feature gives `UNDECLARED`.
    """
    inner = undescribed(node)
    scope: Scope = None
    is_picked = isinstance(inner, Aggregate) and AGGREGATES[inner.function].picks_a_value
    if isinstance(inner, Aggregate) and is_picked and inner.argument and not cycles_of(inner.window):
        scope, inner = inner.table, inner.argument
    return declaration(inner, scope) if isinstance(inner, Col | LookupValue) else UNDECLARED


def formula_behind(node: Col | LookupValue, scope: Scope) -> tuple[Node, Scope] | None:
    """Return a computed column's formula, and the table that the formula reads. Return None for a stored column.

    A computed column is a derived column, or an aggregate in a table that was made by grouping records.
    """
    table, name = owner(node, scope)
    if table is None:
        return None
    if name in (derived := dict(table.derived)):
        return derived[name], table
    if table.rollup and name in (rolled := dict(table.rollup.columns)):
        return rolled[name], None
    return None
