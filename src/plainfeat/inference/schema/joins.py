"""How well the tables join: for each link, the share of keys that find their record."""

from collections.abc import Iterator, Sequence

import polars as pl

from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.formulas.categories import as_text
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.findings import JoinFinding
from plainfeat.inference.problem import Problem
from plainfeat.tables.table import Table

_SAMPLED = 5_000


def joins_of(problem: Problem, specs: Sequence[TableSpec]) -> tuple[JoinFinding, ...]:
    return tuple(dict.fromkeys(join for spec in specs if not spec.rollup for join in _joins(problem, spec)))


def _joins(problem: Problem, spec: TableSpec) -> Iterator[JoinFinding]:
    given = problem.database.sources.as_given
    if (parent := spec.parent) and not parent.is_lookup:
        share = _matched(given(spec.name), parent.columns, given(parent.table.name), parent.ids)
        yield JoinFinding(parent.table.name, spec.name, "parts", parent.columns, share)
    elif all(map(problem.rows.has, spec.on)):
        share = _matched(problem.rows, spec.on, given(spec.name), spec.key)
        yield JoinFinding(None, spec.name, "records" if spec.is_untimed else spec.role, spec.on, share)
    for source in (spec, *spec.linked()):
        for link in source.links:
            share = _matched(given(source.name), link.columns, given(link.lookup.name), link.lookup.key)
            yield JoinFinding(source.name, link.lookup.name, "lookup", link.columns, share)


def _matched(table: Table, columns: Sequence[str], other: Table, ids: Sequence[str]) -> float | None:
    """Of the different keys in a sample of `table`. None for one series, and for keys that a formula derives."""
    if not (columns and all(map(table.has, columns)) and all(map(other.has, ids))):
        return None
    own, theirs = {}, {}
    for column, key in zip(columns, ids, strict=True):
        pair = [table.key(column)[sample_of(table.height, _SAMPLED)], other.key(key)]
        own[key], theirs[key] = pair if pair[0].dtype == pair[1].dtype else map(as_text, pair)
    asked = pl.DataFrame(own).drop_nulls().unique()
    found = pl.DataFrame(theirs).join(asked, on=list(ids), how="semi").n_unique()
    return round(found / asked.height, 4) if asked.height else None
