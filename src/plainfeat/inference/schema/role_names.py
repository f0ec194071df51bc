"""Tells apart two keys that lead to one table, such as a sender and a receiver, so that sentences say which."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from plainfeat.definitions.nodes import Link, TableSpec, rewrite_table
from plainfeat.definitions.wording.words import identified, records_noun
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.schema import Schema


def with_role_names(inputs: Inputs, schema: Schema) -> Schema:
    if not inputs.is_searched:
        return schema
    tables = (_named_by_key(rewrite_table(spec, _with_distinct_links), schema.tables) for spec in schema.tables)
    return replace(schema, tables=tuple(tables))


def _named_by_key(spec: TableSpec, tables: Sequence[TableSpec]) -> TableSpec:
    """As in "transfers as sender", or "home team games" where it is the rows that have two keys."""
    twins = [other for other in tables if other.name == spec.name]
    if spec.label or spec.rollup or spec.role == "lookup" or len(twins) < 2:
        return spec
    label = records_noun(spec)
    if any(other.on != spec.on for other in twins):
        label = f"{identified(' '.join(spec.on))} {label}"
    if any(other.key != spec.key for other in twins):
        label = f"{label} as {identified(' '.join(spec.key))}"
    return replace(spec, label=label)


def _with_distinct_links(spec: TableSpec) -> TableSpec:
    """A feature names only the first link of its route. So two later links to one lookup differ by its `on`."""
    counts = Counter(link.lookup for link in spec.links)
    links = (
        Link(link.columns, replace(link.lookup, on=link.columns)) if counts[link.lookup] > 1 else link
        for link in spec.links
    )
    return replace(spec, links=tuple(links)) if spec.role == "lookup" else spec
