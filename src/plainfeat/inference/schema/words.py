"""Describes each table in one line for the summary: how it joins, and from when its records are known."""

from collections import Counter

from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.definitions.wording.words import listed
from plainfeat.inference.schema.schema import Schema


def schema_words(schema: Schema) -> tuple[str, ...]:
    stored = [spec for spec in schema.tables if not spec.rollup]
    linked = {lookup.name: lookup for spec in stored for lookup in spec.linked()}
    only_linked = [linked[name] for name in schema.inferred if name in linked and all(name != s.name for s in stored)]
    lines = [_table_words(spec, is_declared=spec.name not in schema.inferred) for spec in (*stored, *only_linked)]
    lines += [f'Left "{name}" unused: {reason}' for name, reason in schema.unused.items()]
    said = {*linked, *(spec.name for spec in stored), *schema.unused}
    if unjoined := [name for name in schema.inferred if name not in said]:
        lines.append(f"No key leads to {_quoted(unjoined)}, which went unused.")
    return tuple(dict.fromkeys(lines))


def _table_words(spec: TableSpec, *, is_declared: bool) -> str:
    start = f'Read "{spec.name}" as'
    links = "".join(f', linked to "{link.lookup.name}" by {_quoted(link.columns)}' for link in spec.links)
    end = f"{links}, as declared." if is_declared else f"{links}."
    if spec.role == "lookup":
        dates = Counter(column.known for _, column in spec.columns if column.known)
        if not dates:
            return f"{start} facts that never change, one record for each {_quoted(spec.key)}{end}"
        hidden = listed([f'{count} of its columns until "{date}"' for date, count in dates.items()])
        advice = "" if is_declared else " Declare it as a pf.Lookup if they are known before that."
        return f"{start} one record for each {_quoted(spec.key)}, hiding {hidden}{end}{advice}"
    if spec.parent and not spec.parent.is_lookup:
        what = f'parts of "{spec.parent.table.name}" by {_quoted(spec.parent.columns)}'
    else:
        noun = "records" if spec.is_untimed else spec.role
        what = f"{noun} of each {_quoted(spec.key)}" if spec.key else "one series"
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


def _quoted(names: tuple[str, ...] | list[str]) -> str:
    return listed([f'"{name}"' for name in names])
