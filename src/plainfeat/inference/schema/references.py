"""Which columns hold the ids of another table's records: as declared, or else by their values and then their names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.wording.words import name_words, singular, spoken
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.lexicon import names_an_id
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.tables.table import Table

# This share of a column's values must be among the ids: the first where the names agree, else the second.
_SOME, _NEARLY_ALL = 0.3, 0.95
# With no help from names it takes so many different values, which are this share of the ids.
_FEWEST_VALUES, _COVERED = 10, 0.5
# Whole numbers meet by chance unless they fill less than this share of the numbers up to the highest of them.
_SPARSE = 0.2
# Ids are shorter than this many words on average, where addresses and titles are not.
_ID_WORDS = 1.5
_SAMPLED = 5_000


@dataclass(frozen=True)
class Reference:
    """These `columns` of `table` hold the `ids` of a record of `target`."""

    table: str
    columns: tuple[str, ...]
    target: str
    ids: tuple[str, ...]
    is_declared: bool = False


def counterpart(name: str, table_name: str, table: Table) -> str | None:
    """The table's column that stands for another table's `name`: the same words, or "id" for "store_id"."""
    for column in table.names:
        own = name_words(column)
        if name_words(name) in (own, [*name_words(singular(spoken(table_name))), *own] if own == ["id"] else own):
            return column
    return None


class References:
    """Between tables by name. Each pair is looked at only when it is asked about."""

    def __init__(self, tables: Mapping[str, Table], columns: Mapping[str, Column]) -> None:
        self._tables, self._columns = tables, columns
        self.is_unique = cache(self._is_unique)
        self.between = cache(self._between)
        self._sample, self._own_id = cache(self._sampled), cache(self._first_id)

    def all(self) -> list[Reference]:
        return [each for table in self._tables for target in self._tables for each in self.between(table, target)]

    def share(self, table: str, column: str, other: str, other_column: str) -> float:
        """Of a sample of one column's different values, those that the other column has."""
        own = self._sample(table, column)
        if own is None or self._sample(other, other_column) is None:
            return 0.0
        theirs = self._values(other, other_column)
        if own.dtype != theirs.dtype:
            return 0.0
        return theirs.filter(theirs.is_in(own.implode())).n_unique() / len(own)

    def meet_by_values(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Whether the first column's values are those of the second, as chance would not have them be."""
        own, theirs = self._sample(table, column), self._sample(other, other_column)
        if own is None or theirs is None or own.dtype != theirs.dtype:
            return False
        if len(own) < max(_FEWEST_VALUES, _COVERED * len(theirs)):
            return False
        if own.dtype == pl.String:
            is_telling = theirs.str.count_matches(r"\S+").to_numpy().mean() < _ID_WORDS
        else:
            ids = self._values(other, other_column).drop_nulls()
            is_telling = ids.n_unique() < _SPARSE * np.abs(ids.to_numpy()).max() and _span(own) > _COVERED * _span(ids)
        return bool(is_telling) and self.share(table, column, other, other_column) >= _NEARLY_ALL

    def _between(self, table: str, target: str) -> list[Reference]:
        if table == target:
            return []
        source = self._tables[table].source
        declared = (key for key in source.foreign_keys if key.table.casefold() == target.casefold())
        ids = self._tables[target].source.primary_key
        found = [Reference(table, key.columns, target, key.ids or ids, True) for key in declared]
        taken = {column for key in source.foreign_keys for column in key.columns}
        return found or list(self._found(table, target, [n for n in self._tables[table].names if n not in taken]))

    def _found(self, table: str, target: str, columns: list[str]) -> Iterator[Reference]:
        # Two tables that each number their own records "id" have nothing in common.
        columns = [column for column in columns if name_words(column) != ["id"]]
        named = {column: key for column in columns if (key := counterpart(column, target, self._tables[target]))}
        for column, key in named.items():
            is_id = self.is_unique(target, key) and (names_an_id(key) or key == self._own_id(target))
            if (
                is_id
                and self.share(table, column, target, key) >= _SOME
                and not self._is_own(table, column, target, key)
            ):
                yield Reference(table, (column,), target, (key,))
        if (own_id := self._own_id(target)) is not None:
            for column in (c for c in columns if named.get(c) != own_id and c != self._own_id(table)):
                # As "home_team_id" does for the table "teams".
                ends_alike = names_an_id(column) and name_words(column)[-2:-1] == name_words(singular(spoken(target)))
                is_named = ends_alike and self.share(table, column, target, own_id) >= _NEARLY_ALL
                if is_named or self.meet_by_values(table, column, target, own_id):
                    yield Reference(table, (column,), target, (own_id,))

    def _is_own(self, table: str, column: str, target: str, key: str) -> bool:
        """Whether each table only numbers its own records under that name, as with "nr" or "code"."""
        names_the_target = singular(spoken(target)).replace(" ", "").casefold() in "".join(name_words(column))
        is_first = column == self._own_id(table)
        return is_first and not names_the_target and not self.meet_by_values(table, column, target, key)

    def _first_id(self, table: str) -> str | None:
        """Its primary key, or else its first unique column, with those that are named as ids before any other."""
        if key := self._tables[table].source.primary_key:
            return key[0] if len(key) == 1 else None
        names = sorted(self._tables[table].names, key=lambda name: not names_an_id(name))
        return next((n for n in names if self._sample(table, n) is not None and self.is_unique(table, n)), None)

    def _is_unique(self, table: str, *key: str) -> bool:
        opened = self._tables[table]
        if key == opened.source.primary_key:
            return True
        frame = pl.DataFrame({str(place): opened.key(name) for place, name in enumerate(key)}).drop_nulls()
        # Most columns repeat within their first few values.
        return all(part.n_unique() == part.height for part in (frame.head(_SAMPLED), frame))

    def _values(self, table: str, column: str) -> pl.Series:
        values = self._tables[table].column(column, self._columns.get(column, UNDECLARED)).alias("")
        # Ids with gaps come from pandas as floats.
        is_whole = values.dtype.is_float() and (values.head(_SAMPLED).drop_nans() % 1 == 0).all()
        return values.cast(pl.Int64, strict=False) if is_whole and names_an_id(column) else values

    def _sampled(self, table: str, column: str) -> pl.Series | None:
        """Some of its different values, or None for a column that can't be a key."""
        if self._tables[table].why_unusable(column):
            return None
        try:
            values = self._values(table, column)
        except PlainfeatError:
            return None
        some = values[sample_of(len(values), 10 * _SAMPLED)].drop_nulls().unique(maintain_order=True).head(_SAMPLED)
        return some if len(some) and (some.dtype.is_integer() or some.dtype == pl.String) else None


def _span(numbers: pl.Series) -> float:
    return float(np.ptp(numbers.to_numpy().astype(np.float64)))
