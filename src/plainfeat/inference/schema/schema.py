"""The schema: the declarations of all tables, which each step of schema inference receives and updates."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.errors import PlainfeatError
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Schema:
    """The declarations of the main table and the other tables, as the user gave them or as inferred so far.

    - `rows`: the main table. If it will be generated from a log, this holds the log's keys and times instead.
    - `tables`: the tables that features may read. A table that joins the main table by two keys appears twice.
    - `inferred`: the names of the tables that the user did not declare.
    - `unused`: for each table that no feature may read, the reason.
    - `doubts`: a question to the user about each ambiguous table. `tables` holds its likeliest declaration, if any.
    """

    rows: Table
    time: str | None
    entity: tuple[str, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    tables: tuple[TableSpec, ...] = ()
    inferred: tuple[str, ...] = ()
    unused: Mapping[str, str] = field(default_factory=dict)
    doubts: Mapping[str, str] = field(default_factory=dict)

    @property
    def at(self) -> pl.Series | None:
        """The prediction times. None if there are none, or if time is a plain number such as cycles."""
        declared = self.columns.get(self.time or "", UNDECLARED)
        return None if self.time is None or declared.time_unit else self.rows.moment(self.time, declared)

    @property
    def declarations(self) -> dict[str, TableSpec]:
        """A dict from table name to declaration, for the tables that are declared exactly once.

        A child table (such as order items) is included only if its parent table is.
        """
        counts = Counter(spec.name for spec in self.tables)
        single = [s for s in self.tables if all(counts[t.name] == 1 for t in (s, *s.ancestors()) if t.role != "lookup")]
        linked = {lookup.name: lookup for spec in reversed(single) for lookup in spec.linked()}
        named = linked | {spec.name: spec for spec in single}
        return {name: spec for name, spec in named.items() if counts[name] < 2 or name in linked}

    def raise_if_ambiguous(self) -> None:
        for doubt in self.doubts.values():
            raise PlainfeatError(doubt)


def redeclared(spec: TableSpec, columns: Mapping[str, Column]) -> TableSpec:
    """Return the table's declaration with these declarations of columns added or replaced."""
    return replace(spec, columns=declared_columns({**dict(spec.columns), **columns})) if columns else spec
