"""How the rows and tables were read: the value that each step of reading them takes and gives."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import TableSpec
from plainfeat.errors import PlainfeatError
from plainfeat.tables.table import Table


@dataclass(frozen=True)
class Schema:
    """rows: where they are to be made from a log, a stand-in that has the log's keys and times.

    columns: the declarations of columns, by name.
    tables: those that features may read. A table that joins the rows by two keys is there twice.
    inferred: the names of the tables that the user did not declare.
    unused: for each table that no feature may read, why not. unjoined: the tables that no key leads to.
    doubts: by table, a choice that only the user can make. `tables` holds the likeliest answer, if there is one.
    """

    rows: Table
    time: str | None
    entity: tuple[str, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    tables: tuple[TableSpec, ...] = ()
    inferred: tuple[str, ...] = ()
    unused: Mapping[str, str] = field(default_factory=dict)
    unjoined: tuple[str, ...] = ()
    doubts: Mapping[str, str] = field(default_factory=dict)

    @property
    def at(self) -> pl.Series | None:
        """The prediction times, where they are on the calendar."""
        declared = self.columns.get(self.time or "", UNDECLARED)
        return None if self.time is None or declared.time_unit else self.rows.moment(self.time, declared)

    @property
    def declarations(self) -> dict[str, TableSpec]:
        """The tables that have one declaration each, by name. A child needs that of its parent too."""
        counts = Counter(spec.name for spec in self.tables)
        single = [s for s in self.tables if all(counts[t.name] == 1 for t in (s, *s.ancestors()) if t.role != "lookup")]
        linked = {lookup.name: lookup for spec in reversed(single) for lookup in spec.linked()}
        named = linked | {spec.name: spec for spec in single}
        return {name: spec for name, spec in named.items() if counts[name] < 2 or name in linked}

    def refuse_doubts(self) -> None:
        for doubt in self.doubts.values():
            raise PlainfeatError(doubt)
