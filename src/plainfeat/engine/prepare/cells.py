"""Reads a table's columns with their declared types and time zones. Future values are not hidden here."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, get_args

import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Lit, Scalar, TableSpec
from plainfeat.engine.columns.numpy_columns import Values, single
from plainfeat.engine.columns.values import Holds, blanked, holds, truth
from plainfeat.engine.formulas.operands import Operand, read_time
from plainfeat.engine.formulas.operations import is_in
from plainfeat.engine.times.clock import as_times, localised
from plainfeat.errors import PlainfeatError, did_you_mean, is_misspelt
from plainfeat.tables.table import Table

# The purposes for which a column is read. Each is also the name of a `Table` method.
Use = Literal["column", "key", "time", "moment"]
# The purposes for which a column is read, from least to most strict. The strictest one decides the column's type.
USES: tuple[Use, ...] = get_args(Use)


class Cells(ABC):
    """Reads the columns of one table (the main table if `spec` is None). It does not hide future values."""

    masks_timestamps: bool

    def __init__(self, spec: TableSpec | None, label: str, height: int, columns: Mapping[str, Column]) -> None:
        self.spec, self.label, self.height = spec, label, height
        self.derived = dict(spec.derived) if spec else {}
        self.declarations = columns

    def declared(self, name: str) -> Column:
        return self.declarations.get(name, UNDECLARED)

    def declaration(self, name: str, given: Column) -> Column:
        """Return the column settings `given`. If they are empty, return the table's settings for that column."""
        return self.declarations.get(name, UNDECLARED) if given is UNDECLARED or given == UNDECLARED else given

    def words(self, name: str) -> str:
        if self.spec and name in self.spec.inherited:
            owner, name = self.spec.origin(name)
            return f'column "{name}" of table "{owner.name}"'
        return f'column "{name}" of {self.label}'

    def has(self, name: str) -> bool:
        return name in self.derived or name in self.names

    def no_such(self, name: str, other_names: tuple[str, ...] = ()) -> PlainfeatError:
        advice = did_you_mean(name, [*self.names, *self.derived, *other_names])
        return PlainfeatError(f'{self.label} has no column "{name}". {advice}')

    @property
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def read(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> pl.Series:
        """Return a column. If `declared` is given, it overrides the table's settings for the column."""

    def values(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> Values:
        """Return the same column as `read`, possibly as a `NumpyColumn`."""
        return self.read(name, use, declared)

    def is_undecided(self, name: str) -> bool:
        """Return whether a column could hold either dates or exact times.

        A column is ambiguous if all its values are at 00:00, and the user has not declared its kind.
        """
        return False


class StoredCells(Cells):
    def __init__(self, table: Table, spec: TableSpec | None, columns: Mapping[str, Column]) -> None:
        super().__init__(spec, table.label, table.height, columns)
        self.table = table
        self.masks_timestamps = spec is not None
        self._read: dict[tuple[str, Use, Column], pl.Series] = {}

    @property
    def names(self) -> list[str]:
        return [name for name in self.table.names if not (self.spec and name in self.spec.awaited)]

    def has(self, name: str) -> bool:
        return name in self.derived or self.table.has(name)

    def read(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> pl.Series:
        declared = self._read_as(name) if declared in (UNDECLARED, self.declared(name)) else declared
        if (values := self._read.get(asked := (name, use, declared))) is None:
            refuse_other_spelling(name, self.declarations, self.table.own_name, self.words(name))
            # The series' name is removed, because some Polars methods treat a name such as "*" as a column pattern.
            values = cleaned(getattr(self.table, use)(name, declared).alias(""), declared)
            if declared.time_unit and use in ("time", "moment"):
                values = as_times(values, declared.time_unit, self.words(name))
            self._read[asked] = values
        return values

    def refuse_stray_declarations(self, linked: Sequence[Cells] = ()) -> None:
        """Raise an error if the user declared settings for a column that does not exist.

        A misspelt name could cause leakage, because the real column would lose its `known` (availability time) setting.
        In the first fit, every unknown name is an error. Later data may simply lack a column, so an unknown name is
        then an error only if it looks like a misspelling of another column.
        """
        undeclared = [name for name in self.names if name not in self.declarations]
        is_first_fit = self.table.is_learning and not self.table.frozen
        for name in self.declarations:
            is_there = any(cells.has(name) for cells in (self, *linked))
            if not is_there and (is_first_fit or is_misspelt(name, undeclared)):
                raise PlainfeatError(f"A declaration in columns matches nothing: {self.no_such(name)}")

    def asked_for(self) -> list[tuple[str, Use, Column]]:
        """Return the arguments of every call to `read` so far."""
        return list(self._read)

    def is_undecided(self, name: str) -> bool:
        return self.table.is_undecided(name, self._read_as(name))

    def _read_as(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self.declared(name)


class ComputedCells(Cells):
    """The columns of a table made by grouping records. Only available values were used, so none can leak."""

    masks_timestamps = False

    def __init__(self, spec: TableSpec, columns: Mapping[str, pl.Series]) -> None:
        super().__init__(spec, f'the rollup "{spec.name}"', len(columns[str(spec.time)]), {})
        self._columns = columns

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def read(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> pl.Series:
        if name not in self._columns:
            raise self.no_such(name)
        return self._columns[name]


def refuse_other_spelling(
    name: str, declarations: Mapping[str, Column], spelling: Callable[[str], str | None], words: str
) -> None:
    """Raise an error if the column `name` is declared under another spelling, such as "Rating" for "rating".

    Either spelling finds the column, but its settings apply only under the declared spelling. So a feature that reads
    "rating" would ignore a delay that was declared for "Rating", and could leak future values. `spelling` returns the
    same text for all names of one column. `words` describes the column in the error message.
    """
    if name in declarations or not (own := spelling(name)):
        return
    for other, column in declarations.items():
        changes_values = column.known or column.codes or column.zone
        if changes_values and spelling(other) == own:
            raise PlainfeatError(f'The declaration of {words} is under "{other}". Spell it "{name}" in columns.')


def cleaned(values: pl.Series, declared: Column) -> pl.Series:
    """Replace infinity, NaN and missing-value codes (such as 999) with null. Apply the declared time zone."""
    # A sum is the quickest way to check that every value is finite.
    if values.dtype.is_float() and not math.isfinite(values.sum()):
        values = blanked(values, truth(values.is_finite()))
    values = localised(values, declared.zone)
    codes = [code for given in declared.codes if (code := _as_value_of(values, given)) is not None]
    if codes:
        operands = (Operand(Lit(code), single(code), "", "A code") for code in codes)
        values = blanked(values, ~truth(is_in(Operand(Lit(None), values, "", "A code"), *operands)))
    return values


def _as_value_of(values: pl.Series, code: int | float | str) -> Scalar:
    """Convert a missing-value code, such as 999, to the type of `values`. Return None if that is impossible."""
    with suppress(ValueError):
        match holds(values):
            case Holds.TEXT:
                return str(code)
            case Holds.NUMBERS:
                return float(code) if isinstance(code, str) else code
            case Holds.TIMES:
                return read_time(str(code))
    return None
