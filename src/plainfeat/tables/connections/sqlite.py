"""SQLite, which has no type for times, and lets any column hold values of any type."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import sqlalchemy

from plainfeat.tables.connections.alchemy import AlchemySnapshot
from plainfeat.tables.connections.snapshot import Field, Place
from plainfeat.tables.sources import POLARS_FAILURES


class SQLiteSnapshot(AlchemySnapshot):
    # ADBC types a column by its first batch, and fails if a later value doesn't fit.
    arrow_options: ClassVar = {"adbc.sqlite.query.batch_rows": "1000000"}

    def begin(self, *, is_idle: bool) -> None:
        self.run("SAVEPOINT plainfeat")
        self.cleanup.callback(self.run, "RELEASE plainfeat")
        # The snapshot starts at the first read.
        self.run("SELECT COUNT(*) FROM sqlite_master").all()

    def use_arrow(self, path: Path) -> None:
        """ADBC has its own copy of SQLite, which can't see the locks of this process.

        So it only reads a file that holds the whole snapshot, and that our transaction keeps from changing.
        """
        if not any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal")):
            with suppress(ImportError):
                import adbc_driver_sqlite

                self._open_arrow(adbc_driver_sqlite.connect(f"{path.as_uri()}?mode=ro&immutable=1"))

    def table(self, place: Place) -> str:
        """An index that covers the columns would give the records in its own order."""
        return super().table(place) + ("" if self.keys(place)[0] else " NOT INDEXED")

    def _field(self, declared: Any) -> Field:
        return Field("text" if isinstance(declared, sqlalchemy.String) else "other")

    def _through_arrow(self, query: str, fields: Sequence[Field]) -> list[pl.Series] | None:
        columns = super()._through_arrow(query, fields)
        return None if columns is None or any(map(_may_be_wrong, columns, fields)) else columns


def _may_be_wrong(values: pl.Series, field: Field) -> bool:
    """ADBC gives a mixed column one type: numbers beside text become short text, and integers beside floats floats."""
    if values.dtype == pl.String:
        # Nor does it check that text is UTF-8, which Polars relies on.
        try:
            values.cast(pl.Binary).cast(pl.String)
        except POLARS_FAILURES:
            return True
        return field.kind != "text" and values.cast(pl.Float64, strict=False).is_not_null().any()
    return values.dtype == pl.Float64 and (values.abs() >= 2**53).any()
