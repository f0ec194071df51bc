"""The schema that each step of reading the tables takes and returns."""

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
    """The declarations of the rows and tables, as given or as inferred so far.

    rows: the rows. If they are to be made from a log, a stand-in that has the log's keys and times.
    columns: the declarations of columns, by name.
    tables: the tables that features may read. A table that joins the rows by two keys is there twice.
    inferred: the names of the tables that the user did not declare.
    unused: for each table that no feature may read, the reason.
    doubts: by table, a choice that only the user can make. `tables` holds the likeliest answer, if there is one.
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
        """The prediction times, or None if there are none or they are on a numeric clock."""
        declared = self.columns.get(self.time or "", UNDECLARED)
        return None if self.time is None or declared.time_unit else self.rows.moment(self.time, declared)

    @property
    def declarations(self) -> dict[str, TableSpec]:
        """The declaration of each table that has only one, by name. A child is included only if its parent is."""
        counts = Counter(spec.name for spec in self.tables)
        single = [s for s in self.tables if all(counts[t.name] == 1 for t in (s, *s.ancestors()) if t.role != "lookup")]
        linked = {lookup.name: lookup for spec in reversed(single) for lookup in spec.linked()}
        named = linked | {spec.name: spec for spec in single}
        return {name: spec for name, spec in named.items() if counts[name] < 2 or name in linked}

    def raise_if_ambiguous(self) -> None:
        """Raise the first choice that only the user can make, if there is one."""
        for doubt in self.doubts.values():
            raise PlainfeatError(doubt)


def redeclared(spec: TableSpec, columns: Mapping[str, Column]) -> TableSpec:
    """Return the table's declaration with these declarations of columns added or replaced."""
    return replace(spec, columns=declared_columns({**dict(spec.columns), **columns})) if columns else spec
