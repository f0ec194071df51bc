"""Applies the user's new declarations of tables to a model's features, and refuses one that is out of date."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.code import Printer
from plainfeat.definitions.columns import with_facts
from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.definitions.nodes import Node, TableSpec, tables_in
from plainfeat.definitions.reader import read_declaration, read_feature
from plainfeat.engine.aggregate.targets import seconds_unobserved
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem

_FACTS = ("known", "period", "since", "until", "order", "observed_from", "zone")


@dataclass(frozen=True)
class Redeclarations(Printer):
    """Rewrites a definition as code with the new facts, and parses it again, so that child tables inherit the facts.

    New facts are added to the old declaration, which may hold inferred links and masks. The exception is
    `observed_until`: a new declaration without one removes it.
    """

    given: Mapping[str, TableSpec] = field(default_factory=dict)

    def in_node(self, node: Node) -> Node:
        is_touched = any(table.name in self.given for table in tables_in(node))
        return read_feature(self.node(node)).node if is_touched else node

    def in_table(self, table: TableSpec) -> TableSpec:
        return read_declaration(self.declaration(table)).spec if self.given else table

    def declaration(self, table: TableSpec) -> str:
        if table.parent and table.observed_until == table.parent.table.observed_until:
            table = replace(table, observed_until=None)
        if (new := self.given.get(table.name)) and new.role == table.role:
            facts = {name: getattr(new, name) for name in _FACTS if getattr(new, name) is not None}
            columns = declared_columns(with_facts(dict(table.columns), new.columns))
            table = replace(table, **facts, columns=columns, observed_until=new.observed_until)
        return super().declaration(table)


def unobserved_seconds(problem: Problem) -> float:
    """Return how far the target's log runs past its `observed_until`, if that is one fixed time, and else 0."""
    return max((seconds_unobserved(problem.batch(), part) for part in problem.question.fixed_ends), default=0.0)


def refuse_stale_end(problem: Problem, earlier_seconds: float, redeclared: Mapping[str, TableSpec]) -> None:
    """Refuse a refit on a log that has grown past the old `observed_until`, unless the user declared it again.

    The refit would silently ignore the new records, and only the user knows up to when they are complete.
    """
    for part in problem.question.fixed_ends:
        table, grown = part.table.stored, seconds_unobserved(problem.batch(), part) - earlier_seconds
        if grown > 0 and not any(spec.name in redeclared for spec in (table, *table.ancestors())):
            raise PlainfeatError(
                f'"{table.name}" was declared with observed_until={table.observed_until}, and now runs '
                f"{grown / UNIT_SECONDS['d']:,.4g} {table.time_unit or 'day'}s further past that, where no label would "
                "count. Pass its declaration as schema=[...], with a later observed_until, with none, or with the "
                "same one to stop there."
            )
