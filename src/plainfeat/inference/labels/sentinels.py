"""Keeps sentinel values, such as -200 for "no measurement", out of the labels."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Aggregate, Col, Node, columns_in, rewrite
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.columns.cleaning import codes_words, with_special_codes
from plainfeat.inference.findings import DataFinding
from plainfeat.tables.table import Table

_VALUES_READ = 50_000


def target_with_codes(
    target: Node, database: Database, rows: Table, columns: Mapping[str, Column]
) -> tuple[Node, tuple[DataFinding, ...]]:
    """The target with its columns' sentinel values declared, so that they are no label."""
    findings = {}

    def coded(table: str | None, name: str, declared: Column, values: pl.Series) -> Column:
        used = with_special_codes(declared, values.gather_every(len(values) // _VALUES_READ + 1))
        if used != declared:
            findings[table, name] = DataFinding("sentinel", codes_words(name, used), table, name)
        return used

    def change(node: Node) -> Node:
        if isinstance(node, Col) and rows.has(node.name):
            declared = columns.get(node.name, UNDECLARED) if node.declared == UNDECLARED else node.declared
            used = coded(None, node.name, declared, rows.column(node.name, declared))
            return node if used == declared else Col(node.name, used)
        if isinstance(node, Aggregate) and node.argument and not node.table.rollup and node.function != "n_unique":
            spec = node.table
            for name in filter(database.table(spec.name).has, columns_in(node.argument)):
                used = coded(spec.name, name, spec.column(name), database.records(spec, [Col(name)])[0])
                if used != spec.column(name):
                    spec = replace(spec, columns=declared_columns({**dict(spec.columns), name: used}))
            return replace(node, table=spec)
        return node

    return rewrite(target, change), tuple(findings.values())
