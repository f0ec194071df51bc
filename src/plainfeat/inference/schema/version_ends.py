"""Finds the column that says when each version stopped holding, so that a lapsed plan is no plan."""

from dataclasses import replace

import polars as pl

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.inference.schema.references import key_frame
from plainfeat.inference.schema.schema import Schema
from plainfeat.models.bases import FEWEST_ROWS
from plainfeat.tables.table import Table

_NEARLY_ALL = 0.95


def with_version_ends(inputs: Inputs, schema: Schema) -> Schema:
    def ended(spec: TableSpec) -> TableSpec:
        # Where versions arrive late, their ends do too, and only the user can say when.
        is_open = spec.role == "versions" and not (spec.until or spec.known or spec.scheduled or spec.parent)
        if not (is_open and inputs.is_searched and spec.key and spec.name not in inputs.excluded):
            return spec
        table = inputs.database.table(spec.name)
        others = (name for name in time_columns(table, dict(spec.columns)) if name != spec.time)
        unbanned = (name for name in others if not {name, f"{spec.name}.{name}"} & set(inputs.excluded))
        return replace(spec, until=next((name for name in unbanned if _ends_versions(table, spec, name)), None))

    return replace(schema, tables=tuple(map(ended, schema.tables)))


def _ends_versions(table: Table, spec: TableSpec, name: str) -> bool:
    """Whether it lies between each version's start and the next one's, mostly at that, and some versions lapse."""
    if not all(map(table.has, spec.key)):
        return False
    keys = key_frame(table, spec.key)
    start, end = (table.time(each, spec.read_as(each)).dt.epoch("s") for each in (str(spec.time), name))
    versions = keys.with_columns(start=start, end=end).drop_nulls([*keys.columns, "start"]).sort("start")
    versions = versions.with_columns(gap=pl.col("start").shift(-1).over(keys.columns) - pl.col("end"))
    ended, gaps = versions.drop_nulls("end"), versions["gap"].drop_nulls().to_numpy()
    # An end may be the day on which the next version starts, or the day before.
    lapsed = ended.filter(pl.col("end") < start.max(), (pl.col("gap") > DAY_SECONDS).fill_null(True))
    return bool(
        min(len(gaps), lapsed.height) >= FEWEST_ROWS
        and (ended["end"] >= ended["start"]).to_numpy().mean() >= _NEARLY_ALL
        and (gaps >= -DAY_SECONDS).mean() >= _NEARLY_ALL
        and (abs(gaps) <= DAY_SECONDS).mean() >= 0.5
    )
