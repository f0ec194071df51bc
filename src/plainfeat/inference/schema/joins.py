"""Measures how well the tables join: for each link, the share of the keys that find a record."""

from collections.abc import Iterator, Sequence

from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.findings import JoinFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.statistics import sample_of
from plainfeat.tables.table import Table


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
    """Return the share of the distinct keys in a sample of `table` that `other` has. None if no keys are stored."""
    if not (columns and all(map(table.has, columns)) and all(map(other.has, ids))):
        return None
    asked, held = comparable(key_frame(table, columns)[sample_of(table.height)], key_frame(other, ids))
    asked = asked.drop_nulls().unique()
    found = held.join(asked, on=asked.columns, how="semi").n_unique()
    return round(found / asked.height, 4) if asked.height else None
