"""An input table. Each column is parsed when it is first used."""

import os
import sys
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import TIME_KINDS, UNDECLARED, Column
from plainfeat.definitions.ordering import Levels
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.forking import refuse_if_stuck
from plainfeat.tables.formats.files import open_file
from plainfeat.tables.frames import ListSource, open_frame
from plainfeat.tables.parsing.cells import ColumnRequest, Role
from plainfeat.tables.parsing.conversion import are_uuids, read_column, read_levels, why_unusable
from plainfeat.tables.parsing.times import is_all_midnight
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import TableSource

NOTHING_FROZEN: Mapping[str, Reading] = {}


class _TypedSource:
    """An input table with a cache of parsed columns.

    All subsets of its rows share the cache, so a column has the same data type in each of them.
    """

    def __init__(self, source: TableSource, learning: bool) -> None:
        self.source = source
        self.learning = learning
        self.positions = {name: position for position, name in enumerate(source.names)}
        self.readings: dict[str, Reading] = {}
        self.levels: dict[str, Levels] = {}
        self.roles: dict[str, Role] = {}
        self._typed: dict[tuple[str, Role, Column], pl.Series] = {}

    def column(self, name: str, asked_as: str, declared: Column, role: Role, frozen: Reading | None) -> pl.Series:
        role = max(role, self.roles.get(name, role))
        if (values := self._typed.get((name, role, declared))) is not None:
            return values
        is_repeat = role is self.roles.get(name)
        # If a time column is requested again, reuse the format and type that were found when it was first parsed.
        earlier = self.readings.get(asked_as) if is_repeat and role >= Role.TIME else None
        if earlier and declared.zone not in (None, earlier.zone):
            # Timestamps that are all at midnight are read as dates. In another time zone they may not be at midnight,
            # so infer the column's type again.
            earlier = None
        request = ColumnRequest(self.source, name, declared, frozen or earlier, role, self.learning)
        values, reading = read_column(self.positions[name], request)
        if not (asked_as.startswith("^") and asked_as.endswith("$")):
            values = values.alias(asked_as)
        if frozen and (role is not Role.MOMENT or frozen.type == "time"):
            reading = frozen
        if reading and not (is_repeat and declared == UNDECLARED):
            self.readings[asked_as] = reading
        self.roles[name] = role
        self._typed[name, role, declared] = values
        return values


class _RowSubset:
    """The rows of a source at `indices`, or all of its rows if `indices` is None."""

    def __init__(self, typed: _TypedSource, indices: np.ndarray | None = None) -> None:
        self.typed = typed
        self.indices = indices
        self._gathered: dict[int, pl.Series] = {}

    def rows_of(self, values: pl.Series) -> pl.Series:
        """Return this subset's rows of `values`.

        The cache is keyed by `id(values)`, so the caller must keep a reference to `values`.
        """
        if self.indices is None:
            return values
        if id(values) not in self._gathered:
            self._gathered[id(values)] = values.gather(self.indices)
        return self._gathered[id(values)]

    def take(self, indices: np.ndarray) -> "_RowSubset":
        return _RowSubset(self.typed, indices if self.indices is None else self.indices[indices])


class Table:
    """A file or frame. Columns come out as Int64, Float64, String, Boolean, Date, Datetime or Duration.

    Whole numbers beyond Int64, such as hashed ids, come out as UInt64 or Int128.

    >>> table = Table.open({"Day": ["2024-03-25"], "amount": [5]}, "visits")
    >>> table.column("day").dtype, table.readings()["day"].format
    (Date, '%Y-%m-%d')
    """

    def __init__(self, parts: list[_RowSubset], frozen: Mapping[str, Reading]) -> None:
        """Build a table from `parts`: the input, then any added columns. Call `Table.open` instead of this."""
        self._parts = parts
        self.frozen = frozen
        self._owners = {name: part for part in parts for name in part.typed.source.names}
        self.label = parts[0].typed.source.label
        self.names = list(self._owners)

    @classmethod
    def open(
        cls, source: Any, name: str, *, frozen: Mapping[str, Reading] = NOTHING_FROZEN, learning: bool = False
    ) -> "Table":
        """Open a file or DataFrame as a `Table`.

        `frozen` holds each column's parsing settings from a saved model. `learning` is True while a model is fitted.
        """
        refuse_if_stuck()
        if isinstance(source, Table):
            return source
        return cls([_RowSubset(_TypedSource(_open_source(source, name, frozen), learning))], frozen)

    @property
    def source(self) -> TableSource:
        return self._parts[0].typed.source

    @property
    def is_whole(self) -> bool:
        """Whether the table has exactly the rows and columns of its source."""
        return len(self._parts) == 1 and self._parts[0].indices is None

    @property
    def is_learning(self) -> bool:
        return self._parts[0].typed.learning

    @property
    def height(self) -> int:
        first = self._parts[0]
        return first.typed.source.height if first.indices is None else len(first.indices)

    def has(self, name: str) -> bool:
        return self.own_name(name) is not None

    def stored(self, name: str) -> pl.Series:
        """Return a column's raw, unparsed values as an unnamed Series."""
        part = self._owners[found := self.find(name)]
        values = part.typed.source.read(part.typed.positions[found]).alias("")
        return values if part.indices is None else values.gather(part.indices)

    def why_unusable(self, name: str) -> str | None:
        """Return why features cannot use a column, such as "holds lists", or None if it is usable or absent."""
        if (found := self.own_name(name)) is None:
            return None
        typed = self._owners[found].typed
        if reason := typed.source.unreadable.get(found):
            return reason
        dtype = typed.source.dtype(position := typed.positions[found])
        return None if dtype == pl.Binary and are_uuids(typed.source.head(position)) else why_unusable(dtype)

    def preload(self, names: Iterable[str]) -> None:
        """Fetch these columns in one pass. An unknown name is ignored here, and raises an error when it is read."""
        typed = self._parts[0].typed
        matches = (self.own_name(name) for name in names)
        typed.source.preload([typed.positions[match] for match in matches if match in typed.positions])

    def column(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        return self._typed(name, declared, Role.VALUE)

    def key(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """Return a column to join on.

        Floats that are whole numbers become Int64. Raise an error for a float so large that it may be a rounded id.
        """
        return self._typed(name, declared, Role.KEY)

    def time(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """Return a column as Date or Datetime. Raise an error if it does not hold times."""
        return self._typed(name, declared, Role.TIME)

    def moment(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """Return a column of prediction times as Datetime. A date becomes midnight at the start of that day."""
        return self._typed(name, declared, Role.MOMENT)

    def is_undecided(self, name: str, declared: Column = UNDECLARED) -> bool:
        """Return whether a column could hold either dates or exact times.

        A column is ambiguous if all its values are at 00:00 and the user has not declared its kind.
        """
        found = self.find(name)
        typed = self._owners[found].typed
        is_moment = typed.roles.get(found) is Role.MOMENT
        if declared.kind in TIME_KINDS or declared.time_unit or typed.learning or is_moment:
            return False
        if found in typed.source.undecided:
            return True
        if self._frozen_for(name, found):
            return False
        return is_all_midnight(typed.column(found, name, declared, Role.VALUE, None))

    def levels(self, name: str, declared: Column = UNDECLARED) -> Levels:
        """Return an ordered category's levels, or () if it has no order. A saved model's levels take priority."""
        if frozen := self.frozen.get(name) or self.frozen.get(found := self.find(name)):
            return frozen.levels
        typed = self._owners[found].typed
        if name not in typed.levels:
            request = ColumnRequest(typed.source, found, declared, None, Role.VALUE, typed.learning)
            typed.levels[name] = read_levels(typed.positions[found], request)
        return typed.levels[name]

    def readings(self) -> dict[str, Reading]:
        """Return the parsing settings, such as the date format, of each column that has been read so far.

        A column's category levels are included only if `levels` was called for that column. The levels may be ids, such
        as customer numbers, so they are saved only when needed.
        """
        return {
            name: replace(reading, levels=levels) if (levels := part.typed.levels.get(name)) else reading
            for part in self._parts
            for name, reading in part.typed.readings.items()
        }

    def take(self, indices: np.ndarray) -> "Table":
        """Return a table with only these rows. Its column types are still inferred from all rows of the original."""
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64, copy=False)
        return Table([part.take(indices) for part in self._parts], self.frozen)

    def with_columns(self, columns: Mapping[str, pl.Series]) -> "Table":
        """Return the table with these columns added, replacing any with the same names."""
        added = _TypedSource(ListSource(self.label, columns), self._parts[0].typed.learning)
        if columns and added.source.height != self.height:
            raise PlainfeatError(f"Got {added.source.height:,} values for the {self.height:,} rows of {self.label}.")
        return Table([*self._parts, _RowSubset(added)], self.frozen)

    def as_given(self) -> pl.DataFrame:
        """Return all the columns as they were in the input, for writing to an output file.

        Text from a file such as a CSV becomes numbers only if it would print the same. For example, "007" stays text.
        """
        self.preload(self.names)
        columns = {}
        for name, part in self._owners.items():
            values = part.typed.source.read(part.typed.positions[name]).alias("")
            reading = self._frozen_for(name, name) or part.typed.readings.get(name)
            if part.typed.source.is_untyped and not (reading and reading.type == "text"):
                values = _typed_without_loss(values)
            columns[name] = values if part.indices is None else values.gather(part.indices)
        return pl.DataFrame(columns)

    def give_back(self, frame: pl.DataFrame) -> Any:
        """Convert a result to the input's type of DataFrame. A pandas index is kept if the row counts match."""
        first = self._parts[0]
        return first.typed.source.give_back(frame, first.indices)

    def _typed(self, name: str, declared: Column, role: Role) -> pl.Series:
        found = self.find(name)
        part = self._owners[found]
        # If time is a count, such as engine cycles, and not a date, parse the time column as ordinary numbers.
        role = Role.VALUE if declared.time_unit and role >= Role.TIME else role
        return part.rows_of(part.typed.column(found, name, declared, role, self._frozen_for(name, found)))

    def _frozen_for(self, name: str, found: str) -> Reading | None:
        return self.frozen.get(name) or self.frozen.get(found)

    def find(self, name: str) -> str:
        """Return the table's spelling of a column's name. Refuse a column that is absent or unreadable."""
        if (found := self.own_name(name)) is None:
            raise PlainfeatError(f'{self.label} has no column "{name}". {did_you_mean(name, self.names)}')
        if reason := self._owners[found].typed.source.unreadable.get(found):
            raise PlainfeatError(f'Column "{name}" of {self.label} {reason}.')
        return found

    def own_name(self, name: str) -> str | None:
        """Return the table's spelling of a column's name, ignoring letter case and spacing, or None if absent."""
        if name in self._owners:
            return name
        matches = self._by_folded_name.get(folded_name(str(name)), [])
        # If the training data had both "x" and "X", they are different columns. So "X" must not be used for a missing
        # "x".
        if len(matches) != 1 or (name in self.frozen and matches[0] in self.frozen):
            return None
        return matches[0]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(folded_name(name), []).append(name)
        return groups


def _open_source(given: Any, name: str, frozen: Mapping[str, Reading]) -> TableSource:
    if isinstance(given, TableSource):
        return given
    if isinstance(given, str | os.PathLike):
        source = open_file(given, frozen)
        source.path = given
        return source
    label = "the rows table" if name == "rows" else f'table "{name}"'
    if (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.DataFrame):
        from plainfeat.tables.pandas_frames import PandasSource

        return PandasSource(label, given)
    return open_frame(given, label)


def folded_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _typed_without_loss(cells: pl.Series) -> pl.Series:
    """Return the cells as integers or floats if those print as exactly the same text, and otherwise as text."""
    for dtype in (pl.Int64, pl.Float64):
        if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in (cells.head(100), cells)):
            return cells.cast(dtype)
    return cells
