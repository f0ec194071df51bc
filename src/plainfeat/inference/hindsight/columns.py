"""Prepares columns for the leakage checks: as floats, and as subsets of values such as "missing" or "zero"."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature, col
from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.engine.prepare.cells import cleaned
from plainfeat.engine.prepare.spans import is_in_bulk
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.known_times import filled_times
from plainfeat.inference.statistics import DAY_MICROSECONDS, ranks
from plainfeat.inference.thresholds import FEW_VALUES
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.tables.table import Table
from plainfeat.thresholds import STRAY_SHARE


@dataclass(frozen=True)
class ValueState:
    """A subset of a column's values. `condition` selects the subset, and `holds` marks the records that are in it."""

    condition: Feature
    holds: Flags


@dataclass(frozen=True, eq=False)
class CheckedColumn:
    """A column that is checked for leakage. `table` is its table's name, or None for the main table."""

    table: str | None
    name: str
    values: pl.Series

    @property
    def is_time(self) -> bool:
        return self.values.dtype in (pl.Date, pl.Datetime)

    @property
    def is_number(self) -> bool:
        return self.values.dtype.is_numeric() or self.values.dtype == pl.Duration

    @property
    def is_label(self) -> bool:
        return not (self.is_time or self.is_number)

    @cached_property
    def numbers(self) -> Floats:
        return encoded(self.values)

    @cached_property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()

    @cached_property
    def step(self) -> float:
        """The rounding step of the numbers, such as 0.01 or 100. It is 0 if they are not rounded."""
        present = self.numbers[~np.isnan(self.numbers)]
        return next((10.0**-d for d in range(-3, 6) if np.allclose(present, present.round(d), 1e-12, 1e-9)), 0.0)

    def take(self, places: np.ndarray) -> "CheckedColumn":
        return CheckedColumn(self.table, self.name, self.values[places])

    def states(self) -> Iterator[ValueState]:
        """Yield simple subsets of the column's values to test, such as "missing", "zero" or one category."""
        column, missing = col(self.name), np.isnan(self.numbers)
        if missing.any():
            yield from (ValueState(column.is_null(), missing), ValueState(~column.is_null(), ~missing))
        if self.is_time or self.values.dtype in (pl.Duration, pl.UInt64, pl.Int128):
            return
        if self.distinct <= FEW_VALUES:
            levels = self.values.drop_nulls().unique().sort()
            for level, number in zip(levels, encoded(levels), strict=True):
                yield ValueState(column == level, self.numbers == number)
        elif self.is_number:
            if (zero := self.numbers == 0).any():
                yield from (ValueState(column == 0, zero), ValueState(column != 0, ~zero & ~missing))
            if (negative := self.numbers < 0).any():
                yield ValueState(column < 0, negative)

    def numeric_forms(self) -> list[Floats]:
        """Return the column as arrays for a correlation: ranks if it is numeric, and 0/1 indicators otherwise."""
        return [ranks(self.numbers) / len(self.numbers)] if self.is_number else self.indicators()

    def indicators(self) -> list[Floats]:
        return [state.holds.astype(float) for state in self.states()]

    def left_out(self, kind: str, reason: str) -> DataFinding:
        """Return a finding that forbids features from using this column.

        `reason` is the rest of a sentence that begins with the column's name.
        """
        return DataFinding(kind, f"{quoted(self.table, self.name)} {reason}.", self.table, self.name, reason)


def quoted(table: str | None, name: str) -> str:
    return f'"{name}"' if table is None else f'"{name}" in "{table}"'


def encoded(values: pl.Series) -> Floats:
    """Return the values as floats, with NaN for missing. Times become days, and text becomes a hash."""
    if values.dtype in (pl.Date, pl.Datetime):
        return as_numbers(values.dt.epoch("us")) / DAY_MICROSECONDS
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Duration):
        return as_numbers(values)
    hashes = (values.cast(pl.String).hash(seed=0).to_numpy() >> np.uint64(16)).astype(np.float64)
    return np.where(values.is_null().to_numpy(), np.nan, hashes)


def bulk_span(days: Floats) -> tuple[float, float]:
    """Return the first and last time in `days`, ignoring placeholders (such as 1900-01-01) and rare outliers."""
    days = days[is_in_bulk(days)]
    low, high = np.quantile(days, [0.005, 0.995])
    margin = STRAY_SHARE * (high - low)
    return float(days[days >= low - margin].min()), float(days[days <= high + margin].max())


class ColumnReader:
    """Reads the columns to check for leakage, including values that became available after the prediction time.

    A `spec` of None means the main table. `skipped` names the excluded columns and tables, and `keys` the join keys.
    """

    def __init__(self, problem: Problem, skipped: Collection[str], keys: Collection[str]) -> None:
        self.problem, self._skipped = problem, skipped
        self._row_inputs = set(problem.input_names(problem.time, *problem.question.entity, *keys))
        self._columns: dict[TableSpec | None, list[CheckedColumn]] = {}

    def declared(self, spec: TableSpec | None, name: str) -> Column:
        return spec.column(name) if spec else self.problem.columns.get(name, UNDECLARED)

    def has(self, spec: TableSpec, name: str) -> bool:
        return self._table(spec).has(name) and not self._table(spec).why_unusable(name)

    def key(self, spec: TableSpec | None, name: str) -> pl.Series:
        return self._table(spec).key(name, self.declared(spec, name))

    def columns(self, spec: TableSpec | None) -> list[CheckedColumn]:
        """Return the table's columns that vary and are allowed as inputs to features."""
        if spec in self._columns:
            return self._columns[spec]
        table, columns = self._table(spec), self._columns.setdefault(spec, [])
        names = [name for name in table.names if self._is_input(spec, name) and not table.why_unusable(name)]
        table.preload(names)
        for name in names:
            with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
                values = self._values(spec, name)
                if values.count() and (values.has_nulls() or (values != values[0]).any()):
                    columns.append(CheckedColumn(spec.name if spec else None, name, values))
        return columns

    def untimed(self, spec: TableSpec | None) -> list[CheckedColumn]:
        """Return the columns whose values may have been set later than the user's declarations say.

        These columns have no `known` time of their own. Either `known` is not set, or it names a date of the whole
        record, such as the creation date. A value may have changed since its record was created.
        """
        declared = {column: self.declared(spec, column.name) for column in self.columns(spec)}
        stamps = {facts.known_column for facts in declared.values()}
        # Add the date columns that a `known` setting names but that never vary, because `record_dates` omits them.
        dates = {*self.record_dates(spec), *(stamps - {column.name for column in declared})} if spec else set()
        return [c for c, facts in declared.items() if facts.known in (None, c.name, *dates) and not facts.scheduled]

    def record_dates(self, lookup: TableSpec) -> list[str]:
        """Return the date columns that are filled in nearly every record, sorted by their mean date."""
        times = [column.name for column in self.columns(lookup) if column.is_time]
        return filled_times(self._table(lookup), times, dict(lookup.columns))

    def _table(self, spec: TableSpec | None) -> Table:
        return self.problem.table(spec.name if spec else None)

    def _values(self, spec: TableSpec | None, name: str) -> pl.Series:
        if spec is not None:
            return self.problem.database.records(spec, [Col(name)])[0]
        declared = self.declared(None, name)
        return cleaned(self.problem.rows.column(name, declared).alias(""), declared)

    def _is_input(self, spec: TableSpec | None, name: str) -> bool:
        if spec is None:
            return name in self._row_inputs and name not in self._skipped
        # A timestamp that says when other columns become available is always checked, even if the user excluded it.
        is_stamp = name in (spec.known, *(column.known for _, column in spec.columns))
        names = {spec.name} if is_stamp else {spec.name, name, f"{spec.name}.{name}"}
        return names.isdisjoint(self._skipped) and name not in (*spec.key, *spec.awaited, spec.time, spec.order)
