"""A model whose tables are already indexed, for serving predictions quickly."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from threading import Lock
from typing import TYPE_CHECKING, Any

import polars as pl
from numpy.typing import NDArray

from plainfeat.api.feature_set import FeatureSet
from plainfeat.api.narrowing import fetch_needed_parts
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.holidays import holidays_in
from plainfeat.definitions.nodes import Col, LookupValue, aggregates_in, tables_in, walk
from plainfeat.engine.prepare.sources import ROWS, Sources
from plainfeat.engine.serve.additions import Additions, Amended
from plainfeat.engine.serve.indexed import IndexedDatabase
from plainfeat.engine.serve.single_row import is_one_record, open_rows
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.models.bases import Floats, Level
from plainfeat.tables.forking import refuse_if_stuck
from plainfeat.tables.formats.databases import opened
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.api.model import Model


@dataclass(frozen=True)
class _Contents:
    """An immutable snapshot of the tables, so that adding records cannot affect a prediction in progress."""

    tables: Mapping[str, Any]
    indexed: IndexedDatabase
    additions: Additions

    def merged(self) -> dict[str, Any]:
        grown = (table for table in self.additions.tables.values() if table.new.height)
        return {**self.tables, **{table.name: table.everything() for table in grown}}


class Prepared:
    """A model whose tables are already indexed, so that it predicts quickly. `Model.prepare` returns it.

    Its prediction methods are the same as those of `Model`, but take no `tables` argument. They accept a single row as
    a plain dict. Any number of threads may call them at the same time.
    """

    def __init__(self, model: "Model", tables: object) -> None:
        self._model, self._features = model, model.features
        self._row_readings = model.features.readings.get(ROWS, {})
        self._specs = list(dict.fromkeys(spec for each in model.features.values() for spec in tables_in(each.node)))
        with opened(tables) as named:
            fetch_needed_parts(Sources(named), self._features.plan.nodes)
        self._contents, self._adding = self._indexed(named), Lock()
        self._twins = {name: self._contents.indexed.sources.twins(name) for name in self._contents.additions.tables}

    def predict(self, rows: Any, *, check: bool = True) -> NDArray[Any]:
        return self._model.predict(*self.inputs(rows), check=check)

    def predict_proba(self, rows: Any, *, check: bool = True) -> Floats:
        return self._model.predict_proba(*self.inputs(rows), check=check)

    def predict_interval(self, rows: Any, coverage: float = 0.9, *, check: bool = True) -> Floats:
        return self._model.predict_interval(*self.inputs(rows), coverage, check=check)

    def explain(self, rows: Any, *, of_class: Level | None = None, check: bool = True) -> Any:
        return self._model.explain(*self.inputs(rows), of_class=of_class, check=check)

    def reasons(self, rows: Any, top: int = 3, *, of_class: Level | None = None, check: bool = True) -> Any:
        return self._model.reasons(*self.inputs(rows), top, of_class=of_class, check=check)

    def compute(self, rows: Any) -> Any:
        """Return the features' values."""
        return self._features.compute(*self.inputs(rows))

    def add(self, tables: Mapping[str, Any]) -> None:
        """Append new records to the `Events` or `Versions` tables. The records need not be in time order.

        A prediction that is running in another thread sees either all of the new records or none of them. If the same
        table was passed to `prepare` under two names, the records are added under both names.
        """
        refuse_if_stuck()
        if not isinstance(tables, Mapping):
            raise PlainfeatError(
                f'add takes new records by table, such as {{"visits": new_visits}}; got {type(tables).__name__}.'
            )
        with self._adding:
            contents = self._contents
            # As in `prepare`, a table that no feature reads is ignored.
            for name in tables.keys() - self._twins.keys():
                if any(spec.name == name for spec in self._specs):
                    raise PlainfeatError(f'"{name}" is a lookup, which never changes. Prepare the model again.')
                if name not in contents.tables:
                    raise PlainfeatError(f'No table "{name}" was prepared. {did_you_mean(name, contents.tables)}')
            given = {name: [each for each in (name, *twins) if each in tables] for name, twins in self._twins.items()}
            records = {name: _as_table(tables[names[0]]) for name, names in given.items() if names}
            grown = replace(contents, additions=contents.additions.adding(records))
            self._contents = self._indexed(grown.merged()) if grown.additions.needs_indexing else grown

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the tables, because their indexes are rebuilt on unpickling."""
        return Prepared, (self._model, self._contents.merged()), {"_twins": self._twins}

    def inputs(self, rows: Any) -> tuple[Table, Any]:
        refuse_if_stuck()
        contents = self._contents
        table = open_rows(rows, self._row_readings)
        if not contents.additions.latest:
            return table, contents.indexed
        return table, Amended(contents.indexed, contents.additions, self._features.batch(table, contents.indexed))

    def _indexed(self, tables: Mapping[str, Any]) -> _Contents:
        """Index the tables, so that the first real prediction is fast.

        The features are computed for one dummy row, which reads every column, builds every index and loads every Numba
        function.
        """
        indexed = IndexedDatabase(tables, self._features.readings)
        indexed.sources.declare(self._specs)
        batch = self._features.batch(_dummy_row(self._features), indexed)
        batch.values(self._features.plan)
        return _Contents(dict(tables), indexed, Additions.none(indexed.sources, self._specs))


def _as_table(given: Any) -> Any:
    return [given] if is_one_record(given) else given


def _dummy_row(features: FeatureSet) -> dict[str, pl.Series]:
    readings, nodes = features.readings.get(ROWS, {}), [feature.node for feature in features.values()]
    names: list[Any] = [*readings, *(column.known_column for column in features.columns.values())]
    for part in (part for node in nodes for part in walk(node)):
        if isinstance(part, Col):
            names += [part.name, part.declared.known_column]
        elif isinstance(part, LookupValue):
            names += part.via or (part.through or part.table).on
    tables = dict.fromkeys(part.table for node in nodes for part in aggregates_in(node))
    names += [name for table in tables for name in (*table.on, table.observed_from)]
    row = {name: pl.Series([None]) for name in names if isinstance(name, str)}
    if features.time is not None and features.columns.get(features.time, UNDECLARED).time_unit:
        row[features.time] = pl.Series([0])
    elif features.time is not None:
        # A holiday feature stores its holidays for a fixed range of years, so the dummy date must be in that range.
        years = [holidays.first_year for node in nodes for holidays in holidays_in(node)]
        zone = readings[features.time].zone if features.time in readings else None
        row[features.time] = pl.Series([datetime(max(years, default=2000), 7, 1)]).dt.replace_time_zone(zone)
    return row
