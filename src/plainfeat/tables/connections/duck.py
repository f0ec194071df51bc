"""DuckDB, through its own driver, which gives Arrow."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import polars as pl

from plainfeat.tables.connections.snapshot import AS_TEXT, FINITE_TIME, INTERVAL, Field, Keys, Place, Snapshot
from plainfeat.tables.sources import ForeignKey

_HERE = "database_name = current_database()"
_AT_PLACE = f"{_HERE} AND schema_name = coalesce(?, current_schema()) AND table_name = ?"
# The first pattern that matches a type's name counts. Polars can't take the last kinds from Arrow.
_FIELDS = {
    r"^(DATE|TIMESTAMP[\w ]*)$": FINITE_TIME,
    "^INTERVAL$": INTERVAL,
    r"^(?!ENUM).*\b(INTERVAL|UNION|BIT|BIGNUM|VARIANT|GEOMETRY|TIME WITH)\b": AS_TEXT,
}


class DuckDBSnapshot(Snapshot):
    def __init__(self, connection: Any, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self._connection = connection

    def begin(self) -> None:
        # Outside a transaction each statement gets a new number. Trying to begin would abort an open one.
        if self._all("SELECT txid_current()") != self._all("SELECT txid_current()"):
            self.run("BEGIN TRANSACTION READ ONLY")
            self.cleanup.callback(self.run, "ROLLBACK")

    def recover(self) -> None:
        self.run("SELECT 1")

    def run(self, statement: str) -> Any:
        return self._connection.execute(statement)

    def places(self) -> list[Place]:
        columns = "nullif(table_schema, current_schema()), table_name"
        query = f"SELECT {columns} FROM information_schema.tables WHERE table_catalog = current_database()"
        return [Place(*record) for record in self._all(query)]

    def fields(self, place: Place) -> dict[str, Field]:
        return {
            name: next((field for pattern, field in _FIELDS.items() if re.search(pattern, declared)), Field())
            for name, declared, *_ in self._all(f"DESCRIBE {self.table(place)}")
        }

    def keys(self, place: Place) -> Keys:
        columns = "constraint_type, constraint_column_names, referenced_table, referenced_column_names"
        keys = self._all(f"SELECT {columns} FROM duckdb_constraints() WHERE {_AT_PLACE}", *place)
        primary = next((tuple(names) for kind, names, *_ in keys if kind == "PRIMARY KEY"), ())
        return primary, tuple(
            ForeignKey(tuple(names), str(Place(place.schema, table)), tuple(ids))
            for kind, names, table, ids in keys
            if kind == "FOREIGN KEY"
        )

    def order_clause(self, key: Sequence[str]) -> str:
        """DuckDB keeps the order in which records were inserted."""
        return ""

    def records(self, query: str, fields: Sequence[Field]) -> list[pl.Series]:
        return pl.DataFrame(self._connection.sql(query)).get_columns()

    def _all(self, query: str, *parameters: str | None) -> list[Any]:
        return list(self._connection.execute(query, parameters).fetchall())
