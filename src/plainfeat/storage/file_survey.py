"""What one of the user's files holds, and which of its columns most likely say who and when."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from plainfeat.definitions.columns import ID_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.wording.words import name_words
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.lexicon import names_an_id
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.tables.formats.files import split_sheet
from plainfeat.tables.table import Table

# Predictions are more often about these than about an invoice or a product.
_SUBJECTS = frozenset(
    {"customer", "client", "user", "account", "member", "patient", "player", "employee", "student", "card", "device"}
)
_BOOKKEEPING = frozenset({"recorded", "known", "loaded", "ingested", "entered", "posted", "inserted", "imported"})
_PERSONAL = frozenset({"birth", "born", "dob"})


def table_name(file: str | os.PathLike[str]) -> str:
    """What a table is called when only its file is given.

    >>> [table_name(file) for file in ("data/orders.csv.gz", "shop.xlsx#Visits", "sales/*.parquet")]
    ['orders', 'Visits', 'sales']
    """
    path, sheet = split_sheet(file)
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    return sheet or (stem if stem.strip("*") else path.absolute().parent.name)


@dataclass(frozen=True, eq=False)
class Survey:
    """`columns` is what a project file should declare: the user's own facts, and which times are dates."""

    name: str
    file: Path | None
    table: Table
    kinds: Mapping[str, Kind]
    columns: Mapping[str, Column]

    @classmethod
    def of(cls, name: str, given: object, stated: Mapping[str, Column]) -> "Survey":
        """`given` is a file, or a database's table."""
        table = Table.open(given, name, learning=True)
        if table.height == 0:
            raise PlainfeatError(f"There are no rows in {table.label}.")
        table.preload(table.names)
        kinds, columns = {}, {}
        for column in (column for column in table.names if not table.why_unusable(column)):
            declared = stated.get(column, UNDECLARED)
            values = table.column(column, declared)
            if values.dtype == pl.Date and declared.kind is None:
                declared = Column(**{"kind": Kind.DATE, **declared.stated()})  # type: ignore[arg-type]
            kinds[column] = Kind(declared.kind or infer_kind(column, values[sample_of(table.height)]))
            if declared != UNDECLARED:
                columns[column] = declared
        return cls(name, given if isinstance(given, Path) else None, table, kinds, columns)

    def values(self, column: str) -> pl.Series:
        return self.table.column(column, self.columns.get(column, UNDECLARED)).alias("")

    def of_kind(self, kinds: Collection[Kind]) -> list[str]:
        return [column for column, kind in self.kinds.items() if kind in kinds]

    def times(self) -> list[str]:
        """The columns of times. The likeliest to be when a record happened is first: the fullest, then the earliest."""

        def unlikelihood(column: str) -> tuple[bool, int, float]:
            values = self.values(column)
            is_aside = not (_BOOKKEEPING | _PERSONAL).isdisjoint(name_words(column))
            return is_aside, values.null_count(), values.dt.epoch("s").to_frame().mean().item() or 0

        return sorted(self.of_kind(TIME_KINDS), key=unlikelihood)

    def known(self, time: str) -> str | None:
        """A column whose name says that it is when a record became available."""
        others = (column for column in self.of_kind(TIME_KINDS) if column != time)
        return next((column for column in others if not _BOOKKEEPING.isdisjoint(name_words(column))), None)

    def ids(self, others: Collection["Survey"] = ()) -> list[str]:
        """The columns that may say whose record it is, the likeliest first."""

        def likelihood(column: str) -> tuple[bool, int]:
            sharing = sum(other.table.has(column) for other in others if other is not self)
            return not _SUBJECTS.isdisjoint(name_words(column)), sharing

        found = [
            column
            for column, kind in self.kinds.items()
            if kind in ID_KINDS or (kind is Kind.CATEGORY and names_an_id(column))
        ]
        return sorted(found, key=likelihood, reverse=True)

    def shared_day(self, rows: Table) -> str | None:
        """A column of dates that the rows have too, where there is one record for each."""
        return next((day for day in self.of_kind({Kind.DATE}) if rows.has(day) and not self.repeats(day)), None)

    def repeats(self, column: str) -> bool:
        values = self.values(column).drop_nulls()
        return values.n_unique() < len(values)
