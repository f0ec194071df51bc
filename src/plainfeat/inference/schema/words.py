"""Writes a sentence about each table for the fit summary: how it joins, and when its records become available."""

from collections import Counter
from collections.abc import Iterator, Sequence

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed, listed_names
from plainfeat.inference.findings import JoinFinding
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.schema.schema import Schema
from plainfeat.inference.statistics import sample_of
from plainfeat.tables.table import Table


def schema_words(schema: Schema) -> tuple[str, ...]:
    stored = [spec for spec in schema.tables if not spec.rollup]
    linked = {lookup.name: lookup for spec in stored for lookup in spec.linked()}
    only_linked = [linked[name] for name in schema.inferred if name in linked and all(name != s.name for s in stored)]
    lines = [_table_words(spec, is_declared=spec.name not in schema.inferred) for spec in (*stored, *only_linked)]
    lines += [f'Left "{name}" unused: {reason}' for name, reason in schema.unused.items()]
    said = {*linked, *(spec.name for spec in stored), *schema.unused}
    if unjoined := [name for name in schema.inferred if name not in said]:
        lines.append(f"No key leads to {listed_names(unjoined)}, which went unused.")
    return tuple(dict.fromkeys(lines))


def _table_words(spec: TableSpec, *, is_declared: bool) -> str:
    start = f'Read "{spec.name}" as'
    links = "".join(f', linked to "{link.lookup.name}" by {listed_names(link.columns)}' for link in spec.links)
    end = f"{links}, as declared." if is_declared else f"{links}."
    if spec.role == "lookup":
        dates = Counter(column.known for _, column in spec.columns if column.known)
        if not dates:
            return f"{start} facts that never change, one record for each {listed_names(spec.key)}{end}"
        hidden = listed([f'{count} of its columns until "{date}"' for date, count in dates.items()])
        advice = "" if is_declared else " Declare it as a pf.Lookup if they are known before that."
        return f"{start} one record for each {listed_names(spec.key)}, hiding {hidden}{end}{advice}"
    if spec.parent and not spec.parent.is_lookup:
        what = f'parts of "{spec.parent.table.name}" by {listed_names(spec.parent.columns)}'
    else:
        noun = "records" if spec.is_untimed else spec.role
        what = f"{noun} of each {listed_names(spec.key)}" if spec.key else "one series"
    if spec.until:
        what += f' that hold until "{spec.until}"'
    return f"{start} {what}, {_known_words(spec)}{end}"


def _known_words(spec: TableSpec) -> str:
    parent = spec.parent
    if spec.scheduled:
        return f'planned for "{spec.time}" and ' + (f'known from "{spec.known}"' if spec.known else "always known")
    if spec.is_untimed:
        return "with no time, and assumed known"
    if parent and not (parent.has_own_time or parent.is_lookup):
        return "whose time each takes"
    time = f'"{spec.time}" in "{parent.table.name}"' if parent and parent.is_lookup else f'"{spec.time}"'
    if spec.period:
        time = f"the end of the {Duration.parse(spec.period).words()} that starts at {time}"
    if delay := spec.record_known.delay:
        return f"known {delay.counted()} after {time}"
    return f'known from "{spec.known}"' if spec.known else f"known from {time}"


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
    """Return the share of sampled keys in `table` that are also in `other`, or None if there are no keys."""
    if not (columns and all(map(table.has, columns)) and all(map(other.has, ids))):
        return None
    asked, held = comparable(key_frame(table, columns)[sample_of(table.height)], key_frame(other, ids))
    asked = asked.drop_nulls().unique()
    found = held.join(asked, on=asked.columns, how="semi").n_unique()
    return round(found / asked.height, 4) if asked.height else None
