"""Finds a column that the user names, in the rows or in a table, to break results down by its values."""

from collections.abc import Sequence

import polars as pl

from plainfeat.definitions.builders.sources import Lookup, declaration_of
from plainfeat.definitions.columns import LABEL_KINDS, UNDECLARED
from plainfeat.definitions.nodes import Col, LookupValue, Node, TableSpec
from plainfeat.engine.formulas.categories import as_text
from plainfeat.inference.columns.row_columns import stored_and_derived
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices


def column_node(name: str, problem: Problem, tables: Sequence[TableSpec]) -> Node | None:
    """Return a formula for "column" or "table.column", or None. In a table with times, it gives the latest value."""
    if problem.rows.has(name):
        return Col(name, problem.columns.get(name, UNDECLARED))
    given = problem.database.sources.names
    for spec in tables:
        if (spec.is_untimed and spec.role != "lookup") or not all(map(problem.rows.has, spec.on)):
            continue
        for owner in dict.fromkeys([spec, *spec.linked()]) if spec.role == "lookup" else [spec]:
            column = name.removeprefix(f"{owner.name}.")
            if {spec.name, owner.name} <= set(given) and column in stored_and_derived(problem, owner):
                problem.database.sources.declare([spec])
                if isinstance(table := declaration_of(spec), Lookup):
                    return LookupValue(owner, column, (), None if owner is spec else spec)
                return (table.current(column) if spec.role == "versions" else table.latest(column)).node
    return None


def values_to_segment(node: Node, problem: Problem, rows: Indices) -> pl.Series:
    """Return the formula's values. Numbers that are declared as categories become text, so that they are not binned."""
    (values,) = problem.batch(rows).values([node])
    return as_text(values) if isinstance(node, Col) and node.declared.kind in LABEL_KINDS else values
