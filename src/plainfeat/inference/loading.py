"""The first steps of reading the data: fetch the needed tables, and sample them if they do not fit in memory."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import polars as pl

from plainfeat.backends.partitions.budget import VARIABLE, sample_bytes
from plainfeat.backends.partitions.scans import could_exceed, is_in_memory, is_on_spark
from plainfeat.definitions.nodes import TableSpec, tables_in
from plainfeat.definitions.wording.words import listed
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.schema.reading import link_tables
from plainfeat.progress import Progress
from plainfeat.tables.formats.databases import fetch_whole, tables_to_search, unreadable_tables
from plainfeat.tables.table import Table

if TYPE_CHECKING:
    from plainfeat.backends.partitions.sampling import Outside


def fetch_tables(inputs: UserInputs) -> UserInputs:
    """Fetch the tables that may be needed, and return `inputs` with the tables listed in three groups.

    The groups are `declared` (by the user), `undeclared` (to be inferred) and `unread` (empty or unreadable).
    """
    sources = inputs.database.sources
    tables = {name: sources.source(name) for name in sources.names}
    in_formulas = [table for node in inputs.formulas for table in tables_in(node)]
    specs = _with_new_names(inputs.declared, [table for table in in_formulas if not table.rollup])
    sources.declare(specs)
    ancestors = [ancestor for spec in specs for ancestor in spec.stored.ancestors()]
    taken = {spec.name for table in (*specs, *ancestors) for spec in (table, *table.linked())}
    taken |= {name for name, given in tables.items() if isinstance(inputs.rows, Table) and given is inputs.rows.source}
    # A parent table with no time column only links its child records to entities. Features are built from it only if
    # the user declared it as a table of its own.
    specs = _with_new_names(specs, [spec for spec in ancestors if spec.role == "events" and not spec.is_untimed])
    fetch_whole(map(tables.get, [*(table.name for table in in_formulas), *taken]))
    others = []
    if inputs.is_searched or isinstance(inputs.target, str):
        others = [name for name in tables_to_search(tables, taken) if name not in (*taken, *inputs.excluded)]
    unread = unreadable_tables({name: tables[name] for name in others})
    # Sorted, so that the order in which the user gave the tables does not decide ties in the search.
    undeclared = sorted((name for name in others if name not in unread), key=str)
    return replace(inputs, declared=specs, undeclared=tuple(undeclared), unread=unread)


def _with_new_names(declared: Sequence[TableSpec], others: Sequence[TableSpec]) -> tuple[TableSpec, ...]:
    """Return `declared` without duplicates, plus each table of `others` that has a new name."""
    names = {spec.name for spec in declared}
    extra = {spec.name: spec for spec in reversed(others) if spec.name not in names}
    return tuple(dict.fromkeys([*declared, *reversed(extra.values())]))


def in_memory(
    inputs: UserInputs,
    tables: Mapping[str, Any],
    arrays: dict[str, pl.Series],
    seed: int,
    progress_bar: Callable[[str], AbstractContextManager[Progress]],
) -> tuple[UserInputs, dict[str, pl.Series]]:
    """If the data does not fit in memory, keep only a sample of the entities in `inputs` and `arrays`.

    `arrays` holds the target or the weights, if the user passed them separately from the table.
    """
    database, supplied = inputs.database, inputs.rows if isinstance(inputs.rows, Table) else None
    stored = [spec.stored for spec in inputs.declared]
    stored = [each for spec in stored for each in (spec, *spec.linked(), *spec.ancestors())]
    names = dict.fromkeys([*(spec.name for spec in stored), *inputs.undeclared])
    given = [table for table in (supplied, *map(database.table, names)) if table and not is_in_memory(table)]
    has_spark = any(map(is_on_spark, given))
    if not has_spark and not could_exceed(given, sample_bytes()):
        return inputs, arrays

    from plainfeat.backends.partitions.sampling import Outside, Sampler

    reads_any_column = inputs.is_searched or isinstance(inputs.target, str) or isinstance(inputs.where, str)
    definitions = None if reads_any_column else [*inputs.formulas, *inputs.declared]
    outside = {table: Outside.of(table, None if table is supplied else definitions) for table in given}
    if not has_spark and sum(each.size for each in outside.values()) <= sample_bytes():
        return inputs, arrays

    inferred = _inferred_tables(inputs, list(names), outside)
    database.sources.declare(inferred)
    for spec in (spec for spec in inferred if spec.parent or spec.is_untimed):
        if not is_in_memory(table := database.table(spec.name)):
            outside[table] = Outside.of(table, None)
    stored += [each for spec in inferred for each in (spec, *spec.linked())]
    log = inputs.log.stored if inputs.log else None
    population = supplied or database.table(log.name if log else "")
    # By default, sample by the largest log's entity key, so that each sampled entity keeps all its records in that log.
    logs = [spec for spec in stored if spec.time is not None and not spec.is_untimed]
    largest = max(logs, key=lambda spec: database.table(spec.name).height, default=None)
    entity = inputs.named_entity or (largest.on if largest else ())
    with progress_bar("Sampling") as progress:
        sampler = Sampler(database, population, log, outside, inputs.columns, seed, progress)
        sample = sampler.draw(stored, [] if reads_any_column else inputs.formulas, entity)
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
    if (places := sample.places) is not None:
        return sampled, {what: values.gather(places) for what, values in arrays.items()}
    if arrays:
        raise PlainfeatError(f"Rows on Spark have no order to match {min(arrays)} by. Name a column of theirs.")
    return sampled, arrays


def _inferred_tables(inputs: UserInputs, names: Sequence[str], outside: Mapping[Table, "Outside"]) -> list[TableSpec]:
    """Infer the undeclared tables' keys from their first records, in order to sample the tables by those keys."""
    if not inputs.undeclared:
        return []
    heads: dict[object, Table] = {table: each.head() for table, each in outside.items()}
    tables = {name: heads.get(table := inputs.database.table(name), table) for name in names}
    database = Database(tables, learning=True, is_complete=True)
    schema = link_tables(replace(inputs, database=database, rows=heads.get(inputs.rows, inputs.rows)))
    schema.raise_if_ambiguous()
    return [spec for spec in schema.tables if spec.name in inputs.undeclared]


def _note(kept: int, table: Table, by: Sequence[Sequence[str]]) -> str:
    keys = listed([" with ".join(f'"{name}"' for name in key) for key in by])
    chosen = f"chosen at random by {keys}, each with its whole history" if by else "chosen at random"
    return (
        f"Searched and fitted on a sample, to stay within memory: {kept:,} of the {table.height:,} rows of "
        f"{table.label}, {chosen}. Raise {VARIABLE} for more."
    )
