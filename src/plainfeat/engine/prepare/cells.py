"""A table's stored columns with their declarations applied, and nothing masked yet."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, get_args

import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Lit, Scalar, TableSpec
from plainfeat.engine.columns.numpy_columns import Values, single
from plainfeat.engine.columns.values import Holds, blanked, holds, truth
from plainfeat.engine.formulas.comparisons import is_in
from plainfeat.engine.formulas.operands import Operand, read_time
from plainfeat.engine.times.clock import localised
from plainfeat.engine.times.numeric_clock import as_times
from plainfeat.errors import PlainfeatError, did_you_mean, is_misspelt
from plainfeat.tables.table import Table

# What a column is read for, which is also the name of the method of `Table` that reads it.
Use = Literal["column", "key", "time", "moment"]
# A column's strictest use, the last here, decides its type.
USES: tuple[Use, ...] = get_args(Use)


class Cells(ABC):
    """`spec` is None for the rows. Masks depend on the prediction time, so they are a `Scope`'s to apply."""

    masks_timestamps: bool

    def __init__(self, spec: TableSpec | None, label: str, height: int, columns: Mapping[str, Column]) -> None:
        self.spec, self.label, self.height = spec, label, height
        self.derived = dict(spec.derived) if spec else {}
        self.declarations = columns

    def declared(self, name: str) -> Column:
        return self.declarations.get(name, UNDECLARED)

    def declaration(self, name: str, given: Column) -> Column:
        """A formula's own declaration of a column takes the place of the table's."""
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
        """`declared`, if given, takes the place of the table's own declaration."""

    def values(self, name: str, use: Use = "column", declared: Column = UNDECLARED) -> Values:
        """`read`, for a caller that needs no series."""
        return self.read(name, use, declared)

    def is_undecided(self, name: str) -> bool:
        """Whether its timestamps are all at midnight, with nothing to say if they are dates."""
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
            # Unnamed, since Polars' own methods take some names for patterns.
            values = cleaned(getattr(self.table, use)(name, declared).alias(""), declared)
            if declared.time_unit and use in ("time", "moment"):
                values = as_times(values, declared.time_unit, self.words(name))
            self._read[asked] = values
        return values

    def refuse_stray_declarations(self, linked: Sequence[Cells] = ()) -> None:
        """A misspelt name would lose its `known`, and leak. After the first fit, a column may just be left out."""
        undeclared = [name for name in self.names if name not in self.declarations]
        is_first_fit = self.table.is_learning and not self.table.frozen
        for name in self.declarations:
            is_there = any(cells.has(name) for cells in (self, *linked))
            if not is_there and (is_first_fit or is_misspelt(name, undeclared)):
                raise PlainfeatError(f"A declaration in columns matches nothing: {self.no_such(name)}")

    def asked_for(self) -> list[tuple[str, Use, Column]]:
        """The arguments of each `read` so far."""
        return list(self._read)

    def is_undecided(self, name: str) -> bool:
        return self.table.is_undecided(name, self._read_as(name))

    def _read_as(self, name: str) -> Column:
        return self.spec.read_as(name) if self.spec else self.declared(name)


class ComputedCells(Cells):
    """The records of a rollup, whose values were masked as they were worked out."""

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


def cleaned(values: pl.Series, declared: Column) -> pl.Series:
    """Infinity, NaN and the declared codes become null, and timestamps get the declared zone."""
    # A sum is the quickest way to see that every value is finite.
    if values.dtype.is_float() and not math.isfinite(values.sum()):
        values = blanked(values, truth(values.is_finite()))
    values = localised(values, declared.zone)
    codes = [code for given in declared.codes if (code := _as_value_of(values, given)) is not None]
    if codes:
        operands = (Operand(Lit(code), single(code), "", "A code") for code in codes)
        values = blanked(values, ~truth(is_in(Operand(Lit(None), values, "", "A code"), *operands)))
    return values


def _as_value_of(values: pl.Series, code: int | float | str) -> Scalar:
    """A code in the column's type, or None if no value of that type could equal it."""
    with suppress(ValueError):
        match holds(values):
            case Holds.TEXT:
                return str(code)
            case Holds.NUMBERS:
                return float(code) if isinstance(code, str) else code
            case Holds.TIMES:
                return read_time(str(code))
    return None
