"""Brings a search's inputs into memory: all of them if they fit, and else a sample of their entities."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from plainfeat.api.progress import progress_bar
from plainfeat.backends.partitions.budget import VARIABLE, sample_bytes
from plainfeat.backends.partitions.scans import is_in_memory, is_on_spark
from plainfeat.backends.partitions.sizes import could_exceed
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.reading import link_tables
from plainfeat.kernels.arrays import Integers
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.backends.partitions.sampling import Outside


def in_memory(
    inputs: Inputs, tables: Mapping[str, Any], arrays: Mapping[str, Any], seed: int
) -> tuple[Inputs, dict[str, Any]]:
    """`arrays` have a value for each row, and come back with those of the rows that were kept."""
    database, supplied = inputs.database, inputs.rows if isinstance(inputs.rows, Table) else None
    stored = [each for spec in inputs.declared for each in _with_relatives(spec.stored)]
    names = dict.fromkeys([*(spec.name for spec in stored), *inputs.undeclared])
    given = [table for table in (supplied, *map(database.table, names)) if table and not is_in_memory(table)]
    has_spark = any(map(is_on_spark, given))
    if not has_spark and not could_exceed(given, sample_bytes()):
        return inputs, dict(arrays)

    from plainfeat.backends.partitions.sampling import Outside, Sampler

    formulas = [node for node in (*inputs.features, inputs.target, inputs.where) if isinstance(node, Node)]
    reads_any_column = inputs.is_searched or isinstance(inputs.target, str) or isinstance(inputs.where, str)
    definitions = None if reads_any_column else [*formulas, *inputs.declared]
    outside = {table: Outside.of(table, None if table is supplied else definitions) for table in given}
    if not has_spark and sum(each.size for each in outside.values()) <= sample_bytes():
        return inputs, dict(arrays)

    inferred = _from_first_records(inputs, list(names), outside)
    database.sources.declare(inferred)
    for spec in (spec for spec in inferred if spec.parent or spec.is_untimed):
        if not is_in_memory(table := database.table(spec.name)):
            outside[table] = Outside.of(table, None)
    stored += [each for spec in inferred for each in (spec, *spec.linked())]
    log = inputs.log and inputs.log.stored
    population = supplied or database.table(log.name if log else "")
    # The entities of the largest log are the ones whose records have to be whole.
    logs = [spec for spec in stored if spec.time is not None and not spec.is_untimed]
    largest = max(logs, key=lambda spec: database.table(spec.name).height, default=None)
    entity = inputs.named_entity or (largest.on if largest else ())
    with progress_bar("Sampling") as progress:
        sampler = Sampler(database, population, log, outside, inputs.columns, seed, progress)
        sample = sampler.draw(stored, [] if reads_any_column else formulas, entity)
    fetched = {**tables, **{name: database.table(name) for name in names}, **sample.tables}
    is_whole = sample.rows.height == population.height
    if inputs.members and (not is_whole or inputs.members.name in sample.cut):
        raise PlainfeatError(
            "This log is too large to search whole, and a sample of it can't go with population. Make the rows with "
            "pf.snapshots(..., population=), and pass those."
        )
    sampled = replace(
        inputs,
        database=Database(fetched, learning=True, is_complete=True),
        rows=inputs.log or sample.rows,
        sampled={spec.name: spec for spec in stored if spec.name in sample.cut or spec.parent or spec.is_untimed},
        notes=() if is_whole else (_note(sample.rows.height, population, sample.by),),
    )
    return sampled, {what: _kept(values, what, population.height, sample.places) for what, values in arrays.items()}


def _with_relatives(spec: TableSpec) -> list[TableSpec]:
    return [spec, *spec.linked(), *spec.ancestors()]


def _from_first_records(inputs: Inputs, names: Sequence[str], outside: Mapping[Table, "Outside"]) -> list[TableSpec]:
    """The declarations that the undeclared tables suggest, which say how to sample them."""
    if not inputs.undeclared:
        return []
    heads: dict[object, Table] = {table: each.head() for table, each in outside.items()}
    tables = {name: heads.get(table := inputs.database.table(name), table) for name in names}
    database = Database(tables, learning=True, is_complete=True)
    schema = link_tables(replace(inputs, database=database, rows=heads.get(inputs.rows, inputs.rows)))
    schema.refuse_doubts()
    return [spec for spec in schema.tables if spec.name in inputs.undeclared]


def _kept(given: Any, what: str, all_rows: int, places: Integers | None) -> Any:
    if places is None:
        raise PlainfeatError(f"Rows on Spark have no order to match {what} by. Name a column of theirs.")
    values = given if isinstance(given, pl.Series) else np.asarray(given)
    if values.shape[:1] != (all_rows,):
        raise PlainfeatError(f"{what} is a column's name, or one value for each of the {all_rows:,} rows.")
    return values[places]


def _note(kept: int, table: Table, by: Sequence[Sequence[str]]) -> str:
    keys = listed([" with ".join(f'"{name}"' for name in key) for key in by])
    chosen = f"chosen at random by {keys}, each with its whole history" if by else "chosen at random"
    return (
        f"Searched and fitted on a sample, to stay within memory: {kept:,} of the {table.height:,} rows of "
        f"{table.label}, {chosen}. Raise {VARIABLE} for more."
    )
