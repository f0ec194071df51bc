"""The user's tables by name, each opened when first needed."""

import inspect
import os
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Self

from plainfeat.definitions.nodes import Col, Node, TableSpec, columns_in
from plainfeat.definitions.ordering import Levels
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex, no_shared_key, record_of_each_code
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.prepare.children import completed
from plainfeat.errors import PlainfeatError, PlainfeatWarning, did_you_mean
from plainfeat.kernels.arrays import Places, take
from plainfeat.kernels.grouping import Grouping
from plainfeat.tables.forking import refuse_if_stuck
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

Readings = Mapping[str, Mapping[str, Reading]]
NO_READINGS: Readings = {}
# The name under which the main table's column types are saved in `Readings`. The name is reserved, so a feature must
# not read another table called "(rows)".
ROWS = "(rows)"
_REPEATED = (
    "A lookup has one record for each key, but {} is repeated in {}. If its values change over time, "
    "declare pf.Versions."
)


class Sources:
    def __init__(
        self,
        tables: Mapping[str, object],
        readings: Readings = NO_READINGS,
        learning: bool = False,
        adds_columns: bool = True,
    ) -> None:
        refuse_if_stuck()
        self.learning, self.is_serving, self._adds_columns = learning, False, adds_columns
        self._sources, self._frozen = dict(tables), readings
        self._tables: dict[str, Table] = {}
        self._completing: dict[str, TableSpec] = {}
        self._completed: dict[str, Table] = {}
        self._cells: dict[TableSpec, StoredCells] = {}
        self._lookups: dict[TableSpec, tuple[KeyIndex, Places]] = {}
        # Each log's key index, and its records grouped by key. They are reused when records are added to a live model.
        self.indexed_logs: dict[TableSpec, tuple[KeyIndex, Grouping]] = {}
        self._joined: set[tuple[str, ...]] = set()
        self._warned: set[str] = set()

    def declare(self, specs: Iterable[TableSpec]) -> None:
        """Register table declarations, so that `self.table` can add the columns that a table needs but lacks.

        For example, a table of order items may get its time column from its parent table of orders.
        """
        for spec in [each for given in specs for each in (given.stored, *given.stored.ancestors())]:
            earlier = self._completing.get(spec.name)
            needs_more = earlier is None or not spec.inherited.keys() <= earlier.inherited.keys()
            # If `_adds_columns` is false, the table normally has copies of its parent table's columns already. The
            # exception is the columns that say when each parent record became available (`awaited`). Those are missing
            # if the user declared the parent's delay after the copies were made.
            lacks = (not self.as_given(spec.name).has(name) for name in spec.awaited if spec.name in self._sources)
            if (spec.parent or spec.is_untimed) and needs_more and (self._adds_columns or any(lacks)):
                self._completing[spec.name] = spec
                self._completed.pop(spec.name, None)

    def table(self, name: str) -> Table:
        if (spec := self._completing.get(name)) is None:
            return self.as_given(name)
        if name not in self._completed:
            parent = self._table_of(spec.parent.table) if spec.parent else None
            self._completed[name] = completed(spec, self.as_given(name), parent, self.find_in, learning=self.learning)
        return self._completed[name]

    def _table_of(self, spec: TableSpec) -> Table:
        """Return the table that `spec` declares.

        The same data can be declared both as a lookup table and as an event log. When the method `replacing` swaps the
        log's data, a lookup table that is already open must keep its original, complete data.
        """
        return self._cells[spec].table if spec.role == "lookup" and spec in self._cells else self.table(spec.name)

    def as_given(self, name: str) -> Table:
        if name not in self._tables:
            if name not in self._sources:
                advice = did_you_mean(name, map(str, self._sources)) if self._sources else "Pass it in tables."
                raise PlainfeatError(f'No table "{name}" was given. {advice}')
            opened = next((self._tables[twin] for twin in self.twins(name) if twin in self._tables), None)
            self._tables[name] = self.opened_like(name, self._sources[name]) if opened is None else opened
        return self._tables[name]

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def given(self, specs: Iterable[TableSpec]) -> list[TableSpec]:
        """Return `specs` without the lookup tables for which the user passed no data.

        A missing lookup table is not an error here, because it is needed only if a formula reads it.
        """
        return [spec for spec in specs if spec.role != "lookup" or spec.name in self._sources]

    def source(self, name: str) -> object:
        """Return the user's data for this table name, without opening it. Return None if there is no data."""
        given = self._sources.get(name)
        return given.source if isinstance(given, Table) else given

    def twins(self, name: str) -> list[str]:
        """Return all table names that refer to the same object or file path as `name`, including `name` itself."""
        return [other for other, given in self._sources.items() if _is_same(given, self._sources[name])]

    def opened_like(self, name: str, source: object) -> Table:
        """Open `source` with the column types and formats that were saved for the table `name` during fitting."""
        frozen = {column: how for twin in self.twins(name) for column, how in self._frozen.get(twin, {}).items()}
        return Table.open(source, name, frozen=frozen, learning=self.learning)

    def replacing(self, tables: Mapping[str, object]) -> Self:
        """Return a copy with new data for the event tables in `tables`. Other tables keep their cached results."""
        other = copy(self)
        other._tables = self._tables | {name: self.opened_like(name, source) for name, source in tables.items()}
        other._completing = self._completing.copy()
        other._cells = {
            spec: cells
            for spec, cells in self._cells.copy().items()
            if spec.role == "lookup" or not reads_any(spec, tables)
        }
        other._completed = {n: t for n, t in self._completed.items() if not reads_any(self._completing[n], tables)}
        return other

    def readings(self) -> dict[str, dict[str, Reading]]:
        return {name: table.readings() for name, table in (self._tables | self._completed).items()}

    def levels(self, spec: TableSpec, name: str) -> Levels | None:
        """Return the ordered categories of a column, or None if there is no such column.

        If the categories were saved during fitting, the table's data is not read.
        """
        if frozen := self._frozen.get(spec.name, {}).get(name):
            return frozen.levels
        is_there = spec.name in self._sources and self.table(spec.name).has(name)
        return self.table(spec.name).levels(name, spec.column(name)) if is_there else None

    def cells(self, spec: TableSpec) -> StoredCells:
        if spec not in self._cells:
            self.declare([spec])
            cells = StoredCells(self.table(spec.name), spec, dict(spec.columns))
            # Every column that the user declared must exist, unless this table is one partition of a larger table, or
            # is passed to a fitted model. In those two cases, it may lack columns that no feature reads.
            if self._adds_columns and spec.name not in self._frozen:
                cells.refuse_stray_declarations([self.cells(lookup) for lookup in self.given(spec.linked())])
            self._cells[spec] = cells
        return self._cells[spec]

    def preload(self, spec: TableSpec, formulas: Iterable[Node]) -> None:
        """Read every column that the formulas need, in a single pass over the file."""
        names = {name for formula in formulas for name in columns_in(formula)}
        if spec.rollup:
            inner = [spec.rollup.where, *map(Col, spec.rollup.by)]
            inner += [getattr(node, part) for _, node in spec.rollup.columns for part in ("where", "argument")]
            self.preload(spec.rollup.source, [formula for formula in inner if formula is not None])
            return
        names |= {read for name, formula in spec.derived if name in names for read in columns_in(formula)}
        names |= {column.known_column for name, column in spec.columns if name in names and column.known_column}
        names |= {name for name in (*spec.key, spec.time, spec.known, spec.order) if name is not None}
        table = self.table(spec.name)
        table.preload([name for name in sorted(names) if table.has(name)])

    def own_key(self, spec: TableSpec) -> list[KeyColumn]:
        cells = self.cells(spec)
        return [KeyColumn(cells.read(name, "key"), cells.words(name)) for name in spec.key]

    def find_in(self, lookup: TableSpec, key: Sequence[KeyColumn]) -> Places:
        """Return the index of each key's record in the lookup, or -1 if the lookup has no such key."""
        if lookup not in self._lookups:
            index = KeyIndex(self.own_key(lookup))
            if self.is_serving:
                index.expect_single_keys()
            self._lookups[lookup] = index, record_of_each_code(index, self.own_key(lookup), _REPEATED)
        index, records = self._lookups[lookup]
        return take(records, index.find(key), -1)

    def check_joined(self, found: Places, one: Sequence[KeyColumn], other: Sequence[KeyColumn]) -> None:
        """During fitting, raise an error if a join matches no key at all.

        After fitting this is not an error, because a batch may contain only new entities.
        """
        join = tuple(column.words for column in (*one, *other))
        if self.learning and len(one[0].values) > 0 and join not in self._joined:
            if found.max(initial=-1) < 0:
                raise no_shared_key(one, other)
            self._joined.add(join)

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warnings.warn(message, PlainfeatWarning, stacklevel=_levels_to_caller())


def frozen_levels(readings: Readings, spec: TableSpec | None, name: str) -> Levels | None:
    """Return the ordered categories that a column had during fitting, or None if the fit did not read it."""
    reading = readings.get(spec.name if spec else ROWS, {}).get(name)
    return reading.levels if reading else None


def reads_any(spec: TableSpec, names: Collection[str]) -> bool:
    return any(table.name in names for table in (spec.stored, *spec.stored.ancestors()))


def _is_same(source: object, other: object) -> bool:
    are_paths = isinstance(source, str | os.PathLike) and isinstance(other, str | os.PathLike)
    return source is other or (are_paths and str(source) == str(other))


def _levels_to_caller() -> int:
    """Return the `stacklevel` that makes a warning point at the user's own line."""
    package, frame, levels = str(Path(__file__).parents[2]) + os.sep, inspect.currentframe(), 0
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, levels = frame.f_back, levels + 1
    return levels
