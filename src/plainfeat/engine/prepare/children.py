"""Copies a parent table's key and times to its child table. A table without times gets a placeholder time."""

from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import reduce
from typing import Any

import polars as pl

from plainfeat.definitions.nodes import NO_TIME, TableSpec
from plainfeat.engine.columns.keys import KeyColumn, KeyIndex, no_shared_key, record_of_each_code
from plainfeat.engine.columns.values import gathered
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Places, take
from plainfeat.tables.frames import SparkSource
from plainfeat.tables.table import Table

# Placeholder times: `LONG_AGO` for a record with no time, and `FAR_AHEAD` for a row with no prediction time. Both are
# within the range of nanosecond timestamps.
LONG_AGO, FAR_AHEAD = date(1700, 1, 1), datetime(2260, 1, 1)

FindIn = Callable[[TableSpec, Sequence[KeyColumn]], Places]


def completed(spec: TableSpec, table: Table, parent: Table | None, find_in: FindIn, *, learning: bool) -> Table:
    """Add to `table` the key and time columns that it inherits from `parent`.

    For example, order items get the customer and the time of their order. A record with no parent record gets nulls,
    and is left out later. A table with no time column gets a placeholder time. `parent` must already have its own
    inherited columns.
    """
    if any(each and isinstance(each.source, SparkSource) for each in (table, parent)):
        return _on_spark(spec, table, parent)
    added = {NO_TIME: pl.repeat(LONG_AGO, table.height, eager=True)} if spec.is_untimed else {}
    if spec.parent and parent:
        theirs = spec.parent.table
        table.preload(spec.parent.columns)
        parent.preload([*spec.parent.ids, *spec.inherited.values()])
        own, ids = _key(table, spec, spec.parent.columns), _key(parent, theirs, spec.parent.ids)
        if spec.parent.is_lookup:
            places = find_in(theirs, own)
        else:
            index = KeyIndex(ids)
            places = take(record_of_each_code(index, ids, _repeating(spec)), index.find(own), -1)
        if learning and len(places) and places.max() < 0:
            raise no_shared_key(own, ids)
        for own_name, name in spec.inherited.items():
            read = parent.key if name in theirs.key else parent.time
            added[own_name] = gathered(read(name, spec.read_as(own_name)), places)
    return table.with_columns(added)


def _key(table: Table, spec: TableSpec, names: tuple[str, ...]) -> list[KeyColumn]:
    cells = StoredCells(table, spec, dict(spec.columns))
    return [KeyColumn(cells.read(name, "key"), cells.words(name)) for name in names]


def _repeating(spec: TableSpec) -> str:
    """Return the error message for a repeated parent id, with a `{}` for the id and a `{}` for its column."""
    name = spec.name.replace("{", "{{").replace("}", "}}")
    return f'Each record of "{name}" has one parent, but {{}} is repeated in {{}}. The join would multiply records.'


def _on_spark(spec: TableSpec, table: Table, parent: Table | None) -> Table:
    from pyspark.sql import functions

    session = next(t.source.frame.sparkSession for t in (table, parent) if t and isinstance(t.source, SparkSource))

    def by_position(of: Table, prefix: str) -> Any:
        """Return a Spark frame with numbered columns, because Spark parses dots in names and ignores letter case."""
        frame = of.source.frame if isinstance(of.source, SparkSource) else session.createDataFrame(_typed(of))
        return frame.toDF(*(f"{prefix}{place}" for place in range(len(of.names))))

    def column(of: Table, prefix: str, name: str) -> Any:
        return functions.col(f"{prefix}{of.names.index(of.find(name))}")

    frame, frozen = by_position(table, "own"), dict(table.frozen)
    replaced = {table.own_name(name) for name in spec.inherited}
    columns = {name: column(table, "own", name) for name in table.names if name not in replaced}
    if spec.parent and parent:
        theirs, ids = by_position(parent, "parent"), [column(parent, "parent", name) for name in spec.parent.ids]
        has_id = reduce(lambda a, b: a & b, (part.isNotNull() for part in ids))
        for *repeated, _ in theirs.where(has_id).groupBy(*ids).count().where("count > 1").head(1):
            words = " with ".join(f'column "{name}" of {parent.label}' for name in spec.parent.ids)
            raise PlainfeatError(_repeating(spec).format(", ".join(map(repr, repeated)), words))
        matches = [column(table, "own", name) == part for name, part in zip(spec.parent.columns, ids, strict=True)]
        frame = frame.join(theirs, matches, "left")
        columns |= {own: column(parent, "parent", name) for own, name in spec.inherited.items()}
        frozen |= {own: parent.frozen[name] for own, name in spec.inherited.items() if name in parent.frozen}
    if spec.is_untimed:
        columns[NO_TIME] = functions.lit(LONG_AGO)
    joined = frame.select(*columns.values()).toDF(*columns)
    return Table.open(SparkSource(table.label, joined), spec.name, frozen=frozen, learning=table.is_learning)


def _typed(table: Table) -> Any:
    return pl.DataFrame({str(place): table.column(name) for place, name in enumerate(table.names)}).to_arrow()
