"""Keeps protected columns, and the tables that are joined by them, out of every feature."""

from collections.abc import Collection, Iterable, Mapping

from plainfeat.definitions.nodes import Node, TableSpec, tables_in
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import reads_excluded


def joined_by(protected: Collection[str], tables: Iterable[TableSpec]) -> set[str]:
    """Return the names of the tables that are joined by a protected column, because their values would reveal it."""
    names = set()
    for spec in tables:
        if any(name in protected for name in spec.on):
            names |= {spec.stored.name, *(lookup.name for lookup in spec.linked())}
        for owner in (spec, *spec.linked()):
            for link in owner.links:
                if any(name in protected or f"{owner.name}.{name}" in protected for name in link.columns):
                    names |= {lookup.name for lookup in (link.lookup, *link.lookup.linked())}
    return names


def reads_protected(node: Node, protected: Collection[str]) -> bool:
    return reads_excluded(node, {*protected, *joined_by(protected, tables_in(node))})


def refuse_protected(features: Mapping[str, Node], protected: Collection[str]) -> None:
    for name, node in features.items():
        for column in protected:
            if reads_protected(node, [column]):
                raise PlainfeatError(
                    f'"{name}" reads "{column}", which is protected. Leave that feature out. To take it out of a '
                    "fitted model, use revise."
                )
