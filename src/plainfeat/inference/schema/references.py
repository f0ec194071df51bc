"""Foreign keys: which columns hold the ids of another table's records. Declared ones outrank guessed ones."""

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
from plainfeat.inference.columns.lexicon import kind_by_name, names_an_id
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.tables.table import Table

# This share of a column's records must hold one of the ids: the first where the names agree, else the second.
_SOME, _NEARLY_ALL = 0.3, 0.9
# With no help from names it takes so many different values, which are this share of the ids.
_FEWEST_VALUES, _COVERED = 10, 0.5
# Whole numbers meet by chance unless they fill less than this share of the numbers up to the highest of them.
_SPARSE = 0.2
# Or unless both end at the same number, to within this share of their range.
_SAME_END, _LONGEST_SCALE = 0.02, 101
# Ids are shorter than this many words on average, where addresses and titles are not.
_ID_WORDS = 1.5
# Ids with this share of repeats, or with two, are damaged ids. The join then refuses them by name.
_REPEATED = 0.01
_SAMPLED = 5_000
# A name made of only these words says that a column is an id, but not of what.
_BLANK_WORDS = frozenset({"id", "key", "pk", "no", "nr", "number", "code", "ref", "index", "row", "record", "unnamed:"})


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
    same = (column for column in table.names if name_words(column) == name_words(name))
    own = (c for c in table.names if is_blank(c) and names_an_id(name) and _thing(name) == _thing(singular(table_name)))
    return next(same, None) or next(own, None)


def is_blank(name: str) -> bool:
    return not _thing(name)


def _thing(name: str) -> list[str]:
    return [word for word in name_words(name) if word not in _BLANK_WORDS and not word.isdigit()]


def names_table(column: str, table: str) -> bool:
    """Whether the column is named after the table, in any language that forms plurals by an ending.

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
    """Two frames of keys, as text if their types differ."""
    if one.dtypes == other.dtypes:
        return one, other
    return by_position(map(as_text, one)), by_position(map(as_text, other))


class References:
    """Between tables by name. Each pair is looked at only when it is asked about."""

    def __init__(self, tables: Mapping[str, Table], columns: Mapping[str, Column]) -> None:
        self.tables, self._columns = tables, columns
        self.repeats, self.between, self.share = cache(self._repeats), cache(self._between), cache(self._share)
        self._sample, self._own_id, self._ids = cache(self._sampled), cache(self._first_id), cache(self._different)

    def all(self) -> list[Reference]:
        return [each for table in self.tables for target in self.tables for each in self.between(table, target)]

    def is_id(self, table: str, *key: str) -> bool:
        """Whether the key tells the table's records apart, but for a few repeats."""
        height = self.tables[table].height
        return self.repeats(table, *key) <= max(_REPEATED * height, 2 if height >= 2 * _FEWEST_VALUES else 0)

    def meet_by_values(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Whether the first column's values are those of the second, as chance would not have them be."""
        if not self._covers(table, column, other, other_column):
            return False
        ids = self._ids(other, other_column)
        if ids.dtype == pl.String:
            return bool(ids.head(_SAMPLED).str.count_matches(r"\S+").to_numpy().mean() < _ID_WORDS)
        reach = self._reach(table, column, other, other_column)
        return reach > _COVERED and len(ids) < _SPARSE * np.abs(ids.to_numpy()).max()

    def end_together(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Whether the first column runs through the numbers of the second. Two tables seldom count equally far."""
        is_covered = self._covers(table, column, other, other_column) and self._ids(table, column).dtype.is_integer()
        return is_covered and self._reach(table, column, other, other_column) >= 1 - _SAME_END

    def may_be_chance(self, reference: Reference) -> bool:
        """Whether all that speaks for it is that two columns count equally far."""
        table, target, column = reference.table, reference.target, reference.columns[0]
        is_told = reference.is_declared or names_an_id(column) or names_table(column, target)
        return not (is_told or column in reference.ids or self.meet_by_values(table, column, target, reference.ids[0]))

    def _between(self, table: str, target: str) -> list[Reference]:
        if table == target:
            return []
        declared = (key for key in self.tables[table].source.foreign_keys if key.table.casefold() == target.casefold())
        ids = self.tables[target].source.primary_key
        stated = [Reference(table, key.columns, target, key.ids or ids, True) for key in declared]
        # SQLite accepts a foreign key to a table with no primary key, or to a column that is not there.
        if found := [r for r in stated if len(r.ids) == len(r.columns) and all(map(self.tables[target].has, r.ids))]:
            return found
        guessed = list(self._guessed(table, target))
        # A column that may only number the table's own records counts where no other column leads there.
        pairs = [pair for pair in guessed if not self._counts_own_records(table, pair[0], target)]
        pairs = pairs or [(column, key) for column, key in guessed if self.end_together(table, column, target, key)]
        return [Reference(table, (column,), target, (key,)) for column, key in pairs]

    def open_columns(self, table: str) -> list[str]:
        """Those of which no declared key says what they hold."""
        taken = {column for key in self.tables[table].source.foreign_keys for column in key.columns}
        return [name for name in self.tables[table].names if name not in taken]

    def _guessed(self, table: str, target: str) -> Iterator[tuple[str, str]]:
        own_id = self._own_id(target)
        for column in (name for name in self.open_columns(table) if not is_blank(name)):
            key = counterpart(column, target, self.tables[target])
            if key and (key == own_id or names_an_id(key)) and self.is_id(target, key):
                if self.share(table, column, target, key) >= _SOME:
                    yield column, key
            elif own_id and self._holds_other_ids(table, column, target, own_id):
                yield column, own_id

    def _counts_own_records(self, table: str, column: str, target: str) -> bool:
        """Whether it could number the records one by one, and its name doesn't say that it holds the target's ids."""
        if names_table(column, target) or not self.is_id(table, column):
            return False
        if names_an_id(column) and column != self._own_id(table):
            return False
        ids = self._ids(table, column)
        return ids.dtype.is_integer() and len(ids) > _COVERED * np.ptp(ids.to_numpy())

    def _holds_other_ids(self, table: str, column: str, target: str, key: str) -> bool:
        # As "customer_id" is after "dim_customers", unless there is a table "customers" too.
        is_free = names_an_id(column) and not any(names_table(column, name) for name in self.tables)
        if names_table(column, target) or (is_free and names_table(column, "".join(name_words(target)[-1:]))):
            is_inside = self.share(table, column, target, key) >= _NEARLY_ALL
            return is_inside and (names_an_id(column) or self._covers(table, column, target, key))
        return column != self._own_id(table) and self.hold_the_same_ids(table, column, target, key)

    def hold_the_same_ids(self, table: str, column: str, other: str, other_column: str) -> bool:
        """As far as their values tell, and unless the first column's name says that it holds other ids."""
        if self.meet_by_values(table, column, other, other_column):
            return True
        if not self.end_together(table, column, other, other_column) or self.is_id(table, column):
            return False
        if any(names_table(column, name) or (name != table and self._own_id(name) == column) for name in self.tables):
            return False
        # A score, a percentage or a minute may well run through a short list of numbers.
        is_long = len(self._ids(other, other_column)) > _LONGEST_SCALE and kind_by_name(column) is None
        return names_an_id(column) or is_long

    def _covers(self, table: str, column: str, other: str, other_column: str) -> bool:
        """Whether nearly all of the first column's records hold values of the second, and many of those values."""
        if self._sample(table, column) is None or self._sample(other, other_column) is None:
            return False
        ids = self._ids(other, other_column)
        needed = max(_FEWEST_VALUES, _COVERED * min(len(ids), _SAMPLED))
        if ids.dtype == pl.String or len(ids) < _SPARSE * np.ptp(ids.to_numpy()):
            # So many texts, or numbers from a sparse list, are not all among the ids by chance.
            needed = min(needed, _LONGEST_SCALE)
        is_inside = self.share(table, column, other, other_column) >= _NEARLY_ALL
        return is_inside and len(self._ids(table, column)) >= needed

    def _reach(self, table: str, column: str, other: str, other_column: str) -> float:
        """The share of the range of the second column's numbers that the first one's span, a few orphans aside."""
        own, ids = self._ids(table, column), self._ids(other, other_column)
        found = own.filter(own.is_in(ids.implode()))
        return float(np.ptp(found.to_numpy().astype(float)) / max(np.ptp(ids.to_numpy().astype(float)), 1))

    def _share(self, table: str, column: str, other: str, other_column: str) -> float:
        """Of a sample of one column's records, those whose value the other column has."""
        own, theirs = self._sample(table, column), self._sample(other, other_column)
        if own is None or theirs is None or own.dtype != theirs.dtype:
            return 0.0
        ids = self._ids(other, other_column)
        return float(own.is_in(ids.filter(ids.is_in(own.implode())).implode()).sum() / len(own))

    def _first_id(self, table: str) -> str | None:
        """Its primary key, or else its first unique column, with those that are named as ids before any other."""
        if key := self.tables[table].source.primary_key:
            return key[0] if len(key) == 1 else None
        names = sorted(self.tables[table].names, key=lambda name: not names_an_id(name))
        return next((n for n in names if self._sample(table, n) is not None and self.is_id(table, n)), None)

    def _repeats(self, table: str, *key: str) -> int:
        """How many records repeat the key of another. Where many do, only the first few are counted."""
        if key == self.tables[table].source.primary_key:
            return 0
        frame = key_frame(self.tables[table], key).drop_nulls()
        head = frame.head(_SAMPLED)
        if head.n_unique() < _NEARLY_ALL * head.height:
            return round(frame.height * (1 - head.n_unique() / head.height))
        return frame.height - frame.n_unique()

    def _values(self, table: str, column: str) -> pl.Series:
        values = self.tables[table].column(column, self._columns.get(column, UNDECLARED)).alias("")
        # Ids with gaps come from pandas as floats.
        is_whole = values.dtype.is_float() and (values.head(_SAMPLED).drop_nans() % 1 == 0).all()
        return values.cast(pl.Int64, strict=False) if is_whole else values

    def _different(self, table: str, column: str) -> pl.Series:
        values = self._values(table, column).drop_nulls()
        return values if (column,) == self.tables[table].source.primary_key else values.unique(maintain_order=True)

    def _sampled(self, table: str, column: str) -> pl.Series | None:
        """Some of its values, or None for a column that can't be a key."""
        if self.tables[table].why_unusable(column):
            return None
        try:
            values = self._values(table, column)
        except PlainfeatError:
            return None
        some = values[sample_of(len(values), _SAMPLED)].drop_nulls()
        return some if len(some) and (some.dtype.is_integer() or some.dtype == pl.String) else None
