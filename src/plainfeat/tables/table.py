"""One input table, whose columns are typed as they are asked for."""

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
from plainfeat.tables.parsing.cells import Request, Role
from plainfeat.tables.parsing.conversion import read_column, read_levels
from plainfeat.tables.parsing.times import is_all_midnight
from plainfeat.tables.parsing.widening import are_uuids, why_unusable
from plainfeat.tables.readings import Reading
from plainfeat.tables.sources import Source

NOTHING_FROZEN: Mapping[str, Reading] = {}


class _TypedSource:
    """A source with the columns typed so far. Every subset of a table shares it, so all read alike."""

    def __init__(self, source: Source, learning: bool) -> None:
        self.source = source
        self.learning = learning
        self.positions = {name: position for position, name in enumerate(source.names)}
        self.readings: dict[str, Reading] = {}
        self.levels: dict[str, Levels] = {}
        self._roles: dict[str, Role] = {}
        self._typed: dict[tuple[str, Role, Column], pl.Series] = {}

    def column(self, name: str, asked_as: str, declared: Column, role: Role, frozen: Reading | None) -> pl.Series:
        role = max(role, self._roles.get(name, role))
        if (values := self._typed.get((name, role, declared))) is not None:
            return values
        is_repeat = role is self._roles.get(name)
        # Asked for again with nothing declared, a time column keeps the format and type that it was given.
        settled = self.readings.get(asked_as) if is_repeat and role >= Role.TIME else None
        if settled and declared.zone not in (None, settled.zone):
            # Whether they are all at midnight depends on the zone.
            settled = None
        request = Request(self.source, name, declared, frozen or settled, role, self.learning)
        values, reading = read_column(self.positions[name], request)
        if not (asked_as.startswith("^") and asked_as.endswith("$")):
            values = values.alias(asked_as)
        if frozen and (role is not Role.MOMENT or frozen.type == "time"):
            reading = frozen
        if reading and not (is_repeat and declared == UNDECLARED):
            self.readings[asked_as] = reading
        self._roles[name] = role
        self._typed[name, role, declared] = values
        return values

    def is_moment(self, name: str) -> bool:
        return self._roles.get(name) is Role.MOMENT


class _Part:
    """Some rows of a source: all of them if `indices` is None."""

    def __init__(self, typed: _TypedSource, indices: np.ndarray | None = None) -> None:
        self.typed = typed
        self.indices = indices
        self._gathered: dict[int, pl.Series] = {}

    def rows_of(self, values: pl.Series) -> pl.Series:
        """`values` must be one of `typed`'s columns, which live as long as this does."""
        if self.indices is None:
            return values
        if id(values) not in self._gathered:
            self._gathered[id(values)] = values.gather(self.indices)
        return self._gathered[id(values)]

    def take(self, indices: np.ndarray) -> "_Part":
        return _Part(self.typed, indices if self.indices is None else self.indices[indices])


class Table:
    """A file or frame. Columns come out as Int64, Float64, String, Boolean, Date, Datetime or Duration.

    Whole numbers beyond Int64, such as hashed ids, come out as UInt64 or Int128.

    >>> table = Table.open({"Day": ["2024-03-25"], "amount": [5]}, "visits")
    >>> table.column("day").dtype, table.readings()["day"].format
    (Date, '%Y-%m-%d')
    """

    def __init__(self, parts: list[_Part], frozen: Mapping[str, Reading]) -> None:
        """Use `Table.open`. The first part is the input, and later ones hold added columns."""
        self._parts = parts
        self.frozen = frozen
        self._owners = {name: part for part in parts for name in part.typed.source.names}
        self.label = parts[0].typed.source.label
        self.names = list(self._owners)

    @classmethod
    def open(
        cls, source: Any, name: str, *, frozen: Mapping[str, Reading] = NOTHING_FROZEN, learning: bool = False
    ) -> "Table":
        """`frozen` is what fitting learned about the columns. `learning` says that this is the fit."""
        refuse_if_stuck()
        if isinstance(source, Table):
            return source
        return cls([_Part(_TypedSource(_open_source(source, name, frozen), learning))], frozen)

    @property
    def source(self) -> Source:
        """What it was opened from."""
        return self._parts[0].typed.source

    @property
    def is_whole(self) -> bool:
        """Whether it has its source's rows and columns, no fewer and no more."""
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
        """A column as it came, unnamed."""
        part = self._owners[found := self.find(name)]
        values = part.typed.source.read(part.typed.positions[found]).alias("")
        return values if part.indices is None else values.gather(part.indices)

    def why_unusable(self, name: str) -> str | None:
        """Why no feature can read this column, such as that it holds lists. None for any other name."""
        if (found := self.own_name(name)) is None:
            return None
        typed = self._owners[found].typed
        if reason := typed.source.unreadable.get(found):
            return reason
        dtype = typed.source.dtype(position := typed.positions[found])
        return None if dtype == pl.Binary and are_uuids(typed.source.head(position)) else why_unusable(dtype)

    def preload(self, names: Iterable[str]) -> None:
        """Fetch these columns in one pass. Unknown names are left for whoever asks for them."""
        typed = self._parts[0].typed
        matches = (self.own_name(name) for name in names)
        typed.source.preload([typed.positions[match] for match in matches if match in typed.positions])

    def column(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        return self._typed(name, declared, Role.VALUE)

    def key(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """A column to join on: whole floats are Int64, and no id has been rounded."""
        return self._typed(name, declared, Role.KEY)

    def time(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """A column that must be Date or Datetime."""
        return self._typed(name, declared, Role.TIME)

    def moment(self, name: str, declared: Column = UNDECLARED) -> pl.Series:
        """The prediction times: always Datetime, and a date is its midnight."""
        return self._typed(name, declared, Role.MOMENT)

    def is_undecided(self, name: str, declared: Column = UNDECLARED) -> bool:
        """Whether these are all-midnight timestamps, with nothing to say if they are dates or exact times."""
        found = self.find(name)
        typed = self._owners[found].typed
        if declared.kind in TIME_KINDS or declared.time_unit or typed.learning or typed.is_moment(found):
            return False
        if found in typed.source.undecided:
            return True
        if self._frozen_for(name, found):
            return False
        return is_all_midnight(typed.column(found, name, declared, Role.VALUE, None))

    def levels(self, name: str, declared: Column = UNDECLARED) -> Levels:
        """The order that a column's type gives its values, or gave them at fit. Empty if there is none."""
        if frozen := self.frozen.get(name) or self.frozen.get(found := self.find(name)):
            return frozen.levels
        typed = self._owners[found].typed
        if name not in typed.levels:
            request = Request(typed.source, found, declared, None, Role.VALUE, typed.learning)
            typed.levels[name] = read_levels(typed.positions[found], request)
        return typed.levels[name]

    def readings(self) -> dict[str, Reading]:
        """How the columns asked for so far were read. An order is kept only if it was asked for: it may list ids."""
        return {
            name: replace(reading, levels=levels) if (levels := part.typed.levels.get(name)) else reading
            for part in self._parts
            for name, reading in part.typed.readings.items()
        }

    def take(self, indices: np.ndarray) -> "Table":
        """Some of the rows, typed by the whole table's values."""
        indices = np.flatnonzero(indices) if indices.dtype == bool else indices.astype(np.int64, copy=False)
        return Table([part.take(indices) for part in self._parts], self.frozen)

    def with_columns(self, columns: Mapping[str, pl.Series]) -> "Table":
        """The table with these columns added, in place of any with the same names."""
        added = _TypedSource(ListSource(self.label, columns), self._parts[0].typed.learning)
        if columns and added.source.height != self.height:
            raise PlainfeatError(f"Got {added.source.height:,} values for the {self.height:,} rows of {self.label}.")
        return Table([*self._parts, _Part(added)], self.frozen)

    def as_given(self) -> pl.DataFrame:
        """Every column, for writing back out. A file's cells become numbers only where they would be written alike."""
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
        """A result as the type of frame that came in, with pandas' index if it has a row for each row."""
        first = self._parts[0]
        return first.typed.source.give_back(frame, first.indices)

    def _typed(self, name: str, declared: Column, role: Role) -> pl.Series:
        found = self.find(name)
        part = self._owners[found]
        # The times of a numeric clock are stored, and frozen, as the numbers that they are.
        role = Role.VALUE if declared.time_unit and role >= Role.TIME else role
        return part.rows_of(part.typed.column(found, name, declared, role, self._frozen_for(name, found)))

    def _frozen_for(self, name: str, found: str) -> Reading | None:
        return self.frozen.get(name) or self.frozen.get(found)

    def find(self, name: str) -> str:
        if (found := self.own_name(name)) is None:
            raise PlainfeatError(f'{self.label} has no column "{name}". {did_you_mean(name, self.names)}')
        if reason := self._owners[found].typed.source.unreadable.get(found):
            raise PlainfeatError(f'Column "{name}" of {self.label} {reason}.')
        return found

    def own_name(self, name: str) -> str | None:
        """The table's spelling of a column's name."""
        if name in self._owners:
            return name
        matches = self._by_folded_name.get(_folded(str(name)), [])
        # Where fitting saw both "x" and "X", one can't stand in for the other.
        if len(matches) != 1 or (name in self.frozen and matches[0] in self.frozen):
            return None
        return matches[0]

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(_folded(name), []).append(name)
        return groups


def _open_source(given: Any, name: str, frozen: Mapping[str, Reading]) -> Source:
    if isinstance(given, Source):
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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _typed_without_loss(cells: pl.Series) -> pl.Series:
    for dtype in (pl.Int64, pl.Float64):
        if all(part.cast(dtype, strict=False).cast(pl.String).equals(part) for part in (cells.head(100), cells)):
            return cells.cast(dtype)
    return cells
