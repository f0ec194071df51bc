"""Finds the foreign keys between tables. A declared foreign key takes priority over a guessed one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.wording.words import name_words, singular, spoken
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.formulas.categories import as_text
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.lexicon import is_id_name, kind_by_name
from plainfeat.inference.statistics import sample_of
from plainfeat.inference.thresholds import MAJORITY, SIZEABLE_SHARE
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.tables.table import Table
from plainfeat.thresholds import ALL_BUT_STRAYS, FEWEST_CASES, LARGE_MAJORITY

# A column that is named like another table's id column is a foreign key if at least this share of its values are found
# in that id column.
_LEAST_MATCHED = 0.3
# A rating or a percentage (0 to 100) has at most this many distinct values. So if a table has this many ids or fewer,
# such as 1 to 100, a column of ratings can match them by chance.
_LONGEST_SCALE = 101
# A text column counts as ids only if its values have fewer words than this on average. Addresses and titles have more.
_ID_WORDS = 1.5
# An id column still counts as unique if up to this share of its values are duplicates. The join then reports those
# duplicates with a clear error.
_REPEATED = 0.01
# The number of values sampled from each column to find foreign keys. It is small because every column may be compared
# with every table.
_SAMPLED = 5_000
# A name with only these words shows that a column is an id, but not what it identifies.
_BLANK_WORDS = frozenset({"id", "key", "pk", "no", "nr", "number", "code", "ref", "index", "row", "record", "unnamed:"})


@dataclass(frozen=True)
class KeyReference:
    """A foreign key: the `columns` of `table` hold values of the columns `ids` of `target`."""

    table: str
    columns: tuple[str, ...]
    target: str
    ids: tuple[str, ...]
    is_declared: bool = False


def counterpart(name: str, table_name: str, table: Table) -> str | None:
    """Return the column of `table` that corresponds to the column `name` in another table, or None.

    A column with the same words in its name is preferred. Otherwise a generic id matches by its table's name: "id" in
    the table "stores" corresponds to "store_id".
    """
    same = (column for column in table.names if name_words(column) == name_words(name))
    own = (c for c in table.names if is_blank(c) and is_id_name(name) and _thing(name) == _thing(singular(table_name)))
    return next(same, None) or next(own, None)


def is_blank(name: str) -> bool:
    """Return whether the name has only generic words, such as "id", that don't say what it identifies."""
    return not _thing(name)


def _thing(name: str) -> list[str]:
    return [word for word in name_words(name) if word not in _BLANK_WORDS and not word.isdigit()]


def names_table(column: str, table: str) -> bool:
    """Return whether the column is named after the table. This works in any language whose plurals add a suffix.

    >>> names_table("home_team_id", "teams"), names_table("id_kunde", "Kunden"), names_table("order_total", "orders")
    (True, True, False)
    """
    words, whole = _thing(column), "".join(name_words(table))
    stems = ("".join(words[start:]) for start in range(len(words)))
    one = "".join(name_words(singular(spoken(table))))
    return any(stem == one or (whole.startswith(stem) and 3 <= len(stem) >= len(whole) - 2) for stem in stems)


def key_frame(table: Table, key: Sequence[str]) -> pl.DataFrame:
    return by_position(map(table.key, key))


def comparable(one: pl.DataFrame, other: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return two frames of keys with the same types, by casting both to text if their types differ."""
    if one.dtypes == other.dtypes:
        return one, other
    return by_position(map(as_text, one)), by_position(map(as_text, other))


class References:
    """The foreign keys between named tables. Each pair of tables is examined on first use."""

    def __init__(self, tables: Mapping[str, Table], columns: Mapping[str, Column]) -> None:
        self.tables, self._columns = tables, columns
        self.repeats, self.between, self.share = cache(self._repeats), cache(self._between), cache(self._share)
        self._sample, self._own_id, self._ids = cache(self._sampled), cache(self._first_id), cache(self._different)

    def all(self) -> list[KeyReference]:
        return [each for table in self.tables for target in self.tables for each in self.between(table, target)]

    def is_id(self, table: str, *key: str) -> bool:
        """Return whether the key is unique in the table, apart from a few repeats."""
        height = self.tables[table].height
        return self.repeats(table, *key) <= max(_REPEATED * height, 2 if height >= FEWEST_CASES else 0)

    def meet_by_values(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Return whether the values of `column` are found in `other_column` too often for it to be chance."""
        if not self._covers(table, column, other, other_column):
            return False
        ids = self._ids(other, other_column)
        if ids.dtype == pl.String:
            return bool(ids.head(_SAMPLED).str.count_matches(r"\S+").to_numpy().mean() < _ID_WORDS)
        # Consecutive integers, such as 1 to 1000, overlap by chance. Only ids with large gaps give evidence.
        reach = self._reach(table, column, other, other_column)
        return reach > MAJORITY and len(ids) < SIZEABLE_SHARE * np.abs(ids.to_numpy()).max()

    def end_together(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Return whether most integers in `column` occur in `other_column`, and cover nearly its whole range.

        Unrelated columns rarely have the same range.
        """
        is_covered = self._covers(table, column, other, other_column) and self._ids(table, column).dtype.is_integer()
        return is_covered and self._reach(table, column, other, other_column) >= ALL_BUT_STRAYS

    def may_be_chance(self, reference: KeyReference) -> bool:
        """Return whether the only evidence for the foreign key is that two columns span the same range of integers."""
        table, target, column = reference.table, reference.target, reference.columns[0]
        is_told = reference.is_declared or is_id_name(column) or names_table(column, target)
        return not (is_told or column in reference.ids or self.meet_by_values(table, column, target, reference.ids[0]))

    def _between(self, table: str, target: str) -> list[KeyReference]:
        if table == target:
            return []
        declared = (key for key in self.tables[table].source.foreign_keys if key.table.casefold() == target.casefold())
        ids = self.tables[target].source.primary_key
        stated = [KeyReference(table, key.columns, target, key.ids or ids, True) for key in declared]
        # SQLite accepts a foreign key to a table with no primary key, or to a column that does not exist. Such foreign
        # keys are ignored.
        if found := [r for r in stated if len(r.ids) == len(r.columns) and all(map(self.tables[target].has, r.ids))]:
            return found
        guessed = list(self._guessed(table, target))
        # A column that may be just a row number counts as a foreign key only if no other column refers to `target`.
        pairs = [pair for pair in guessed if not self._counts_own_records(table, pair[0], target)]
        pairs = pairs or [(column, key) for column, key in guessed if self.end_together(table, column, target, key)]
        return [KeyReference(table, (column,), target, (key,)) for column, key in pairs]

    def open_columns(self, table: str) -> list[str]:
        """Return the table's columns that are not part of a declared foreign key."""
        taken = {column for key in self.tables[table].source.foreign_keys for column in key.columns}
        return [name for name in self.tables[table].names if name not in taken]

    def _guessed(self, table: str, target: str) -> Iterator[tuple[str, str]]:
        own_id = self._own_id(target)
        for column in (name for name in self.open_columns(table) if not is_blank(name)):
            key = counterpart(column, target, self.tables[target])
            if key and (key == own_id or is_id_name(key)) and self.is_id(target, key):
                if self.share(table, column, target, key) >= _LEAST_MATCHED:
                    yield column, key
            elif own_id and self._holds_other_ids(table, column, target, own_id):
                yield column, own_id

    def _counts_own_records(self, table: str, column: str, target: str) -> bool:
        """Return whether the column may just be a row number, rather than a reference to the table `target`.

        A column whose name refers to `target` is never taken for a row number.
        """
        if names_table(column, target) or not self.is_id(table, column):
            return False
        if is_id_name(column) and column != self._own_id(table):
            return False
        ids = self._ids(table, column)
        return ids.dtype.is_integer() and len(ids) > MAJORITY * np.ptp(ids.to_numpy())

    def _holds_other_ids(self, table: str, column: str, target: str, key: str) -> bool:
        # "customer_id" may refer to "dim_customers", unless there is also a table "customers".
        is_free = is_id_name(column) and not any(names_table(column, name) for name in self.tables)
        if names_table(column, target) or (is_free and names_table(column, "".join(name_words(target)[-1:]))):
            is_inside = self.share(table, column, target, key) >= LARGE_MAJORITY
            return is_inside and (is_id_name(column) or self._covers(table, column, target, key))
        return column != self._own_id(table) and self.hold_the_same_ids(table, column, target, key)

    def hold_the_same_ids(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Return whether two columns hold the same ids.

        Two columns can share a range of integers, such as 1 to 100, by chance. If that range is the only evidence, the
        name of `column` decides. For example, a column named "age" gives False. So does a column that is named after a
        table.
        """
        if self.meet_by_values(table, column, other, other_column):
            return True
        if not self.end_together(table, column, other, other_column) or self.is_id(table, column):
            return False
        if any(names_table(column, name) or (name != table and self._own_id(name) == column) for name in self.tables):
            return False
        is_long = len(self._ids(other, other_column)) > _LONGEST_SCALE and kind_by_name(column) is None
        return is_id_name(column) or is_long

    def _covers(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Return whether most values of `column` are in `other_column`, and `column` has many distinct values."""
        if self._sample(table, column) is None or self._sample(other, other_column) is None:
            return False
        ids = self._ids(other, other_column)
        needed = max(FEWEST_ROWS, MAJORITY * min(len(ids), _SAMPLED))
        if ids.dtype == pl.String or len(ids) < SIZEABLE_SHARE * np.ptp(ids.to_numpy()):
            # Strings and widely spaced integers rarely match by chance, so fewer distinct values are enough.
            needed = min(needed, _LONGEST_SCALE)
        is_inside = self.share(table, column, other, other_column) >= LARGE_MAJORITY
        return is_inside and len(self._ids(table, column)) >= needed

    def _reach(self, table: str, column: str, other: str, other_column: str) -> float:
        """Return the range (max - min) of the ids found in both columns, divided by the range of `other_column`."""
        own, ids = self._ids(table, column), self._ids(other, other_column)
        found = own.filter(own.is_in(ids.implode()))
        return float(np.ptp(found.to_numpy().astype(float)) / max(np.ptp(ids.to_numpy().astype(float)), 1))

    def _share(self, table: str, column: str, other: str, other_column: str) -> float:
        """Return the share of the values of `column` that are also in `other_column`, estimated from a sample."""
        own, theirs = self._sample(table, column), self._sample(other, other_column)
        if own is None or theirs is None or own.dtype != theirs.dtype:
            return 0.0
        ids = self._ids(other, other_column)
        return float(own.is_in(ids.filter(ids.is_in(own.implode())).implode()).sum() / len(own))

    def _first_id(self, table: str) -> str | None:
        """Return the table's primary key, or else its first unique column. Columns named like ids are tried first."""
        if key := self.tables[table].source.primary_key:
            return key[0] if len(key) == 1 else None
        names = sorted(self.tables[table].names, key=lambda name: not is_id_name(name))
        return next((n for n in names if self._sample(table, n) is not None and self.is_id(table, n)), None)

    def _repeats(self, table: str, *key: str) -> int:
        """Return the number of records whose key duplicates that of an earlier record.

        If the first records already have many duplicates, the number is estimated from those records alone.
        """
        if key == self.tables[table].source.primary_key:
            return 0
        frame = key_frame(self.tables[table], key).drop_nulls()
        head = frame.head(_SAMPLED)
        if head.n_unique() < LARGE_MAJORITY * head.height:
            return round(frame.height * (1 - head.n_unique() / head.height))
        return frame.height - frame.n_unique()

    def _values(self, table: str, column: str) -> pl.Series:
        values = self.tables[table].column(column, self._columns.get(column, UNDECLARED)).alias("")
        # pandas stores integer ids as floats if some are missing, so convert them back.
        is_whole = values.dtype.is_float() and (values.head(_SAMPLED).drop_nans() % 1 == 0).all()
        return values.cast(pl.Int64, strict=False) if is_whole else values

    def _different(self, table: str, column: str) -> pl.Series:
        values = self._values(table, column).drop_nulls()
        return values if (column,) == self.tables[table].source.primary_key else values.unique(maintain_order=True)

    def _sampled(self, table: str, column: str) -> pl.Series | None:
        """Return a sample of the column's values, or None if the column can't be a key."""
        if self.tables[table].why_unusable(column):
            return None
        try:
            values = self._values(table, column)
        except PlainfeatError:
            return None
        some = values[sample_of(len(values), _SAMPLED)].drop_nulls()
        return some if len(some) and (some.dtype.is_integer() or some.dtype == pl.String) else None
