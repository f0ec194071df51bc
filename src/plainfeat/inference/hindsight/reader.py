"""Reads the columns that are worth checking, as they are stored and with nothing masked."""

from collections.abc import Collection
from contextlib import suppress

import polars as pl

from plainfeat.definitions.columns import UNDECLARED, Column
from plainfeat.definitions.nodes import Col, TableSpec, columns_in
from plainfeat.engine.prepare.cells import cleaned
from plainfeat.errors import PlainfeatError
from plainfeat.inference.hindsight.columns import Suspect
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.record_dates import filled_times
from plainfeat.tables.table import Table


class Reader:
    """A table is given by its declaration, or as None for the rows. `skipped` is as `exclude=`."""

    def __init__(self, problem: Problem, skipped: Collection[str], keys: Collection[str]) -> None:
        self.problem, self._skipped = problem, skipped
        question = problem.question
        self._not_inputs = {problem.time, *question.own_columns, *question.entity, *keys, *columns_in(question.target)}
        self._columns: dict[TableSpec | None, list[Suspect]] = {}

    def declared(self, spec: TableSpec | None, name: str) -> Column:
        return spec.column(name) if spec else self.problem.columns.get(name, UNDECLARED)

    def has(self, spec: TableSpec, name: str) -> bool:
        return self._table(spec).has(name) and not self._table(spec).why_unusable(name)

    def key(self, spec: TableSpec | None, name: str) -> pl.Series:
        return self._table(spec).key(name, self.declared(spec, name))

    def columns(self, spec: TableSpec | None) -> list[Suspect]:
        """All that vary and that a feature could read."""
        if spec not in self._columns:
            table, self._columns[spec] = self._table(spec), []
            names = [name for name in table.names if self._is_input(spec, name) and not table.why_unusable(name)]
            table.preload(names)
            for name in names:
                with suppress(PlainfeatError):  # Whoever needs the column will say what is wrong with it.
                    values = self._values(spec, name)
                    if values.count() and (values.has_nulls() or (values != values[0]).any()):
                        self._columns[spec].append(Suspect(spec.name if spec else None, name, values))
        return self._columns[spec]

    def untimed(self, spec: TableSpec | None) -> list[Suspect]:
        """Those with no time of their own. The date of a whole record doesn't say when a value last changed."""
        declared = {column: self.declared(spec, column.name) for column in self.columns(spec)}
        stamps = {facts.known_column for facts in declared.values()}
        # A date that is the same in every record is not among the columns, and is the whole record's too.
        dates = {*self.record_dates(spec), *(stamps - {column.name for column in declared})} if spec else set()
        return [c for c, facts in declared.items() if facts.known in (None, c.name, *dates) and not facts.scheduled]

    def record_dates(self, lookup: TableSpec) -> list[str]:
        """The dates that nearly every record has, from earliest to latest."""
        times = [column.name for column in self.columns(lookup) if column.is_time]
        return filled_times(self._table(lookup), times, dict(lookup.columns))

    def _table(self, spec: TableSpec | None) -> Table:
        return self.problem.database.table(spec.name) if spec else self.problem.rows

    def _values(self, spec: TableSpec | None, name: str) -> pl.Series:
        if spec is not None:
            return self.problem.database.records(spec, [Col(name)])[0]
        declared = self.declared(None, name)
        return cleaned(self.problem.rows.column(name, declared).alias(""), declared)

    def _is_input(self, spec: TableSpec | None, name: str) -> bool:
        if spec is None:
            return name not in self._not_inputs and name not in self._skipped
        # A column that says when others are known is checked for their sake, even if it is excluded itself.
        is_stamp = name in (spec.known, *(column.known for _, column in spec.columns))
        is_skipped = not {name, f"{spec.name}.{name}"}.isdisjoint(self._skipped) and not is_stamp
        return not (
            is_skipped or spec.name in self._skipped or name in (*spec.key, *spec.awaited, spec.time, spec.order)
        )
