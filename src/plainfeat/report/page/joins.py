"""Arranges the joins as a tree. The main table is the root, and each table is under the table that it joins to."""

from collections.abc import Sequence
from dataclasses import dataclass

from plainfeat.inference.findings import JoinFinding

_ROLES = {
    "events": "events",
    "records": "records with no time",
    "versions": "versions",
    "lookup": "one record for each key",
    "parts": "parts of each record",
}


@dataclass(frozen=True)
class Branch:
    join: JoinFinding
    role: str
    branches: tuple["Branch", ...]


def join_tree(joins: Sequence[JoinFinding], path: tuple[str | None, ...] = (None,)) -> tuple[Branch, ...]:
    return tuple(
        Branch(join, _ROLES[join.role], join_tree(joins, (*path, join.table)))
        for join in joins
        if join.source == path[-1] and join.table not in path
    )
