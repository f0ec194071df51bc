"""Finds the columns that are times or keys, although they are stored as plain numbers or text."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.columns import QUANTITY_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.definitions.nodes import TableSpec, rewrite_table
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.lexicon import is_id_name
from plainfeat.inference.columns.profiles import columns_read
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.schema import Schema, redeclared
from plainfeat.inference.statistics import sample_of
from plainfeat.tables.parsing.number_times import number_time_format
from plainfeat.tables.parsing.time_text import formats_of
from plainfeat.tables.table import Table
from plainfeat.thresholds import FEWEST_FOR_A_SHAPE

# Any ten-digit number could be a Unix time. So a column is read as Unix times only if its largest values are within
# this many seconds of the last prediction time. If there is no prediction time, the column's range must be less than
# twice this.
_NEAR_SECONDS = 10 * UNIT_SECONDS["y"]


def with_column_types(inputs: UserInputs, schema: Schema) -> Schema:
    """Apply the user's column declarations to every table, and detect times stored as numbers, such as 20240131."""
    if not (inputs.is_searched or inputs.undeclared or isinstance(inputs.target, str)):
        return _with_coded_rows(schema)
    taken = {name for node in inputs.formulas for _, name in columns_read(node)} | {*schema.entity, *schema.columns}
    taken |= {name for spec in schema.tables for name in (*spec.key, *spec.on, *dict(spec.columns))}
    taken |= {name for name in (inputs.weight, inputs.exposure) if name}
    latest = None if schema.at is None else schema.at.dt.epoch("s").max()
    names = [each.name for spec in schema.tables if not spec.rollup for each in (spec, *spec.linked())]
    for table in (schema.rows, *map(inputs.database.sources.as_given, dict.fromkeys([*names, *inputs.undeclared]))):
        read_number_times(table, taken, latest if isinstance(latest, int) else None)

    def with_facts(spec: TableSpec) -> TableSpec:
        return with_shared_columns(spec, inputs.database.sources.as_given(spec.name), schema.columns)

    tables = tuple(spec if spec.rollup else rewrite_table(spec, with_facts) for spec in schema.tables)
    return _with_coded_rows(replace(schema, tables=tables))


def read_number_times(table: Table, but: Collection[str], latest: int | None) -> None:
    """Convert the numeric columns that encode times, such as 20240131, to times. `table` keeps the conversion.

    `but` names the columns to skip. `latest` is the last prediction time, in seconds.
    """
    for name in table.names:
        if name in but or name in table.frozen or name in table.source.primary_key or table.why_unusable(name):
            continue
        with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
            values = table.column(name)[sample_of(table.height)]
            if not values.dtype.is_numeric() or (format := number_time_format(values)) is None:
                continue
            # Ids hardly ever form valid dates such as 20240131 by chance. But ids can look like Unix times, so a Unix
            # time needs further checks.
            if format == "%Y%m%d" or (not is_id_name(name) and _are_near(values, latest)):
                table.time(name)


def _are_near(numbers: pl.Series, latest: int | None) -> bool:
    seconds = Table.open({"time": numbers}, "sample").time("time").dt.epoch("s").drop_nulls().to_numpy()
    first, last = np.quantile(seconds, [0.01, 0.99])
    return bool(last - first < 2 * _NEAR_SECONDS if latest is None else abs(last - latest) < _NEAR_SECONDS)


def with_shared_columns(spec: TableSpec, table: Table, columns: Mapping[str, Column]) -> TableSpec:
    """Return `spec` with the column declarations in `columns` added.

    A declaration is added only if `table` has the column, and `spec` does not already declare it.
    """
    keys = [*spec.key, *(name for link in spec.links for name in link.columns)]
    added = {
        name: column
        for name, column in {**_coded_categories(table, keys), **columns}.items()
        if table.has(name) and name not in spec.inherited and not (column.delay and spec.role == "lookup")
    }
    if spec.parent:
        added |= {name: replace(c, known=None) for name, c in spec.parent.table.columns if name in spec.inherited}
    added |= dict(spec.columns)
    # The user may declare "price" for a column that the table spells "Price". Generated features use the table's
    # spelling, so the column's settings are stored under both spellings.
    return redeclared(spec, {table.own_name(name) or name: column for name, column in added.items()} | added)


def _with_coded_rows(schema: Schema) -> Schema:
    keys = [*schema.entity, *(name for spec in schema.tables for name in spec.on)]
    return replace(schema, columns={**_coded_categories(schema.rows, keys), **schema.columns})


def _coded_categories(table: Table, keys: Collection[str]) -> dict[str, Column]:
    """Declare each pandas Categorical of numbers as a category, unless it is a key."""
    return {name: Column(kind="category") for name in table.source.coded_categories() if name not in keys}


def with_keys_as_ids(inputs: UserInputs, schema: Schema) -> Schema:
    """Declare every key column as an id, so that no feature treats a numeric key as a quantity and sums it."""
    if not inputs.is_searched:
        return schema
    specs = [each for spec in schema.tables if not spec.rollup for each in (spec, *spec.linked(), *spec.ancestors())]

    def with_ids(spec: TableSpec) -> TableSpec:
        table, declared = inputs.database.sources.as_given(spec.name), dict(spec.columns)
        keys = {name for other in specs for name in _keys_in(spec.name, other)} - {*spec.key, *spec.clock_columns}
        return redeclared(spec, _as_ids(table, keys, declared, spec.key))

    keys = {*schema.entity, *(name for spec in schema.tables for name in spec.on)}
    columns = {**schema.columns, **_as_ids(schema.rows, keys, schema.columns, (inputs.target_column, schema.time))}
    tables = tuple(spec if spec.rollup else rewrite_table(spec, with_ids) for spec in schema.tables)
    return replace(schema, columns=columns, tables=tables)


def _keys_in(table: str, spec: TableSpec) -> Iterator[str]:
    """Yield the columns of `table` that `spec` uses as join keys."""
    if spec.name == table:
        yield from spec.parent.columns if spec.parent else spec.key
        yield from (name for link in spec.links for name in link.columns)
    if spec.parent and spec.parent.table.name == table:
        yield from spec.parent.ids


def _as_ids(table: Table, keys: set[str], columns: Mapping[str, Column], but: Collection[object]) -> dict[str, Column]:
    """Return `Column` settings that mark key columns as ids, so that they are not treated as quantities."""
    own_key = table.source.primary_key
    keys = keys.union(*(key.columns for key in table.source.foreign_keys), own_key if len(own_key) == 1 else ())
    return {
        name: replace(columns.get(name, UNDECLARED), kind=infer_kind("id", table.key(name)[sample_of(table.height)]))
        for name in sorted(keys)
        if name not in but
        and table.has(name)
        and not columns.get(name, UNDECLARED).kind
        and kind_of(table, name, columns) in QUANTITY_KINDS
    }


def time_columns(table: Table, columns: Mapping[str, Column]) -> list[str]:
    return [name for name in table.names if kind_of(table, name, columns) in TIME_KINDS]


def why_dates_are_unread(table: Table, columns: Mapping[str, Column], excluded: Collection[str]) -> str | None:
    """Return the error message for the first column that looks like dates but cannot be parsed, or else None.

    This happens, for example, if the order of day and month is ambiguous.
    """
    for name in table.names:
        if name in excluded or columns.get(name, UNDECLARED).kind or table.why_unusable(name):
            continue
        cells = table.stored(name)[sample_of(table.height, FEWEST_FOR_A_SHAPE)].drop_nulls()
        if cells.dtype == pl.String and 2 * sum(bool(formats_of(cell)) for cell in cells) > len(cells):
            try:
                table.time(name, columns.get(name, UNDECLARED))
            except PlainfeatError as refusal:
                return str(refusal)
    return None


def kind_of(table: Table, name: str, columns: Mapping[str, Column]) -> Kind:
    declared = columns.get(name, UNDECLARED)
    if declared.kind:
        return Kind(declared.kind)
    with suppress(PlainfeatError):  # The error is raised later, if the column is needed.
        if not table.why_unusable(name):
            return infer_kind(name, table.column(name, declared)[sample_of(table.height)])
    return Kind.TEXT
