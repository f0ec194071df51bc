"""A few features and a target for a drafted project, to show the language on the user's own columns."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import islice

import polars as pl

from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import ADDITIVE_KINDS, QUANTITY_KINDS, TIME_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.reader import short_name
from plainfeat.definitions.wording.words import name_words
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.column_types import kind_of
from plainfeat.inference.schema.schema import Schema
from plainfeat.tables.table import Table

_EXAMPLES_PER_FILE = 3
_USABLE_KINDS = QUANTITY_KINDS | {Kind.CATEGORY, Kind.FLAG}


@dataclass(frozen=True)
class Pace:
    """Lengths that suit a log of at least `days`: enough periods to learn from, and a window of a few."""

    days: int
    every: str
    horizon: str
    window: str


_PACES = (Pace(240, "month", "1mo", "90d"), Pace(70, "week", "1w", "28d"), Pace(8, "day", "1d", "3d"))
_BRIEFEST = Pace(0, "hour", "1h", "3h")


def pace_of(times: pl.Series) -> Pace:
    seconds = times.drop_nulls().dt.epoch("s").to_numpy()
    days = (seconds.max() - seconds.min()) / DAY_SECONDS if len(seconds) else 0
    return next((pace for pace in _PACES if days >= pace.days), _BRIEFEST)


def example_target(log: TableSpec, pace: Pace) -> str:
    return f"{short_name(log)}.next({literal(pace.horizon)}).count() > 0"


def example_features(inputs: Inputs, schema: Schema) -> dict[str, str]:
    """The text of each, by a name that no column of the rows has."""
    joined = [spec for spec in schema.declarations.values() if spec in schema.tables]
    examples = [] if joined else list(islice(_of_rows(schema, inputs.target_column), _EXAMPLES_PER_FILE))
    for spec in joined:
        examples += islice(_of_table(spec, inputs.database), _EXAMPLES_PER_FILE)
    named: dict[str, str] = {}
    for words, text in examples:
        name = "_".join(name_words(words))
        while name in named or schema.rows.has(name):
            name += "_"
        named[name] = text
    return named


def _of_rows(schema: Schema, target: str | None) -> Iterator[tuple[str, str]]:
    amounts = _of_kind(ADDITIVE_KINDS, schema.rows, schema.columns, [target])
    if len(amounts) > 1:
        yield f"{amounts[0]} per {amounts[1]}", f"col({literal(amounts[0])}).per(col({literal(amounts[1])}))"
    for column in amounts[:1]:
        yield f"has {column}", f"col({literal(column)}) > 0"
    for column in _of_kind(_USABLE_KINDS, schema.rows, schema.columns, [target])[:1]:
        yield f"{column} is missing", f"col({literal(column)}).is_null()"
    for column in _of_kind(TIME_KINDS, schema.rows, schema.columns, [target])[:1]:
        yield f"weekday of {column}", f"col({literal(column)}).weekday()"


def _of_table(spec: TableSpec, database: Database) -> Iterator[tuple[str, str]]:
    name, table = short_name(spec), database.sources.as_given(spec.name)
    keys = [*spec.key, *(column for link in spec.links for column in link.columns)]
    if spec.time is None:
        for column in _of_kind(_USABLE_KINDS, table, dict(spec.columns), keys)[:1]:
            yield f"{spec.name} {column}", f"{name}[{literal(column)}]"
    elif spec.parent or spec.is_untimed:
        yield f"number of {spec.name}", f"{name}.count()"
    else:
        window = pace_of(database.time_column(spec)).window
        yield f"{spec.name} in {window}", f"{name}.last({literal(window)}).count()"
        for column in _of_kind(ADDITIVE_KINDS, table, dict(spec.columns), keys)[:1]:
            yield f"{spec.name} {column} in {window}", f"{name}.last({literal(window)}).sum({literal(column)})"
        yield f"days since {spec.name}", f'{name}.time_since_latest("days")'


def _of_kind(kinds: Set[Kind], table: Table, columns: Mapping[str, Column], but: Sequence[str | None]) -> list[str]:
    found = [name for name in table.names if name not in but and kind_of(table, name, columns) in kinds]
    return [name for name in found if table.column(name, columns.get(name, UNDECLARED)).dtype != pl.Duration]
