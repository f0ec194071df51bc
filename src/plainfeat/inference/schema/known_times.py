"""What can't be dated is not known: keeps a table only if the data says when each of its records became known."""

from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.code import literal
from plainfeat.definitions.durations import UNIT_SECONDS
from plainfeat.definitions.nodes import TableSpec, rewrite_table
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.inputs import Inputs
from plainfeat.inference.schema.record_dates import data_span, with_record_date
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.schema.row_keys import written
from plainfeat.inference.schema.schema import Schema
from plainfeat.models.bases import FEWEST_ROWS, Floats

_MOST_PARENTS = 200_000
# If most records link to dates from longer than this before the first prediction, those are dates such as openings.
_LONGEST_HISTORY = 2 * UNIT_SECONDS["y"]
# The newest parents are still waiting if they have under this share of the children that those before them have,
# and that is this many standard errors short.
_WAITING_SHARE, _STANDARD_ERRORS = 0.75, 3.5


def with_known_times(inputs: Inputs, schema: Schema) -> Schema:
    if schema.time is None or not schema.inferred:
        return schema
    database, unused = inputs.database, dict(schema.unused)
    at = None if schema.at is None else schema.at.dt.epoch("s").drop_nulls().to_numpy()
    for spec in sorted(schema.tables, key=lambda spec: len(list(spec.ancestors()))):
        if spec.name in schema.inferred and (reason := _why_undated(database, spec, at, unused)):
            unused[spec.name] = reason
    kept = [spec for spec in schema.tables if spec.name not in unused]
    if at is not None and len(at):
        span = data_span(database, kept, at)

        def dated(spec: TableSpec) -> TableSpec:
            is_inferred_lookup = spec.role == "lookup" and spec.name in schema.inferred
            return with_record_date(spec, database.table(spec.name), span) if is_inferred_lookup else spec

        kept = [rewrite_table(spec, dated) for spec in kept]
    return replace(schema, tables=tuple(kept), unused=unused)


def _why_undated(database: Database, spec: TableSpec, at: np.ndarray | None, unused: dict[str, str]) -> str | None:
    name, parent = literal(spec.name), spec.parent
    if spec.role == "lookup" or (parent and parent.has_own_time) or not (parent or spec.is_untimed):
        return None
    if parent is None or parent.is_lookup:
        if parent and at is not None and _is_dated_by_link(database, spec, at):
            return None
        on = "" if spec.on == spec.key else f", on={written(spec.on)}"
        return (
            f"nothing says when its records became known. Declare pf.Events({name}, key={written(spec.key)}{on}, "
            "time=...) with its column of times, or with time=None if they were all known at every prediction time."
        )
    if parent.table.name in unused:
        return f'it has no time of its own, and "{parent.table.name}" has none to give it.'
    if parent.table.is_untimed or not _newest_are_waiting(_children_by_parent(database, spec)[1]):
        return None
    return (
        f'its records come some time after those of "{parent.table.name}", since the newest of those have few yet. '
        f"Give it a column of times, or declare pf.Events({name}, key={written(parent.columns)}, parent=...)."
    )


def _is_dated_by_link(database: Database, spec: TableSpec, at: np.ndarray) -> bool:
    """A mailing is sent when its campaign starts, but a purchase can come any time after its product's launch.

    So the dates must run through the time of the predictions, and the newest must have their records already.
    """
    seconds, counts = _children_by_parent(database, spec)
    used = np.flatnonzero(counts)
    if len(np.unique(seconds[used])) < 3:
        return False
    seconds, counts = seconds[: used[-1] + 1], counts[: used[-1] + 1]
    middle = seconds[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    reach_the_rows = seconds[-1] + 2 * np.median(np.diff(np.unique(seconds))) >= np.median(at)
    if not (reach_the_rows and middle > at.min() - _LONGEST_HISTORY):
        return False
    newest = counts[-max(len(counts) // 4, 1) :]
    return bool(newest.mean() >= _WAITING_SHARE * counts.mean()) and not _newest_are_waiting(counts)


def _children_by_parent(database: Database, child: TableSpec) -> tuple[Floats, Floats]:
    """For a sample of the parent's records in order of time: that time in seconds, and how many children each has."""
    assert child.parent is not None
    parent, time = child.parent.table, str(child.time)
    times = database.sources.cells(parent).read(time, "time").dt.epoch("s")
    ids, own = comparable(
        key_frame(database.table(parent.name), child.parent.ids),
        key_frame(database.sources.as_given(child.name), child.parent.columns),
    )
    parents = ids.with_columns(seconds=times)[sample_of(len(times), _MOST_PARENTS)].drop_nulls()
    counts = own.join(parents, on=own.columns, how="semi").group_by(own.columns).len()
    counted = parents.join(counts, on=own.columns, how="left").sort("seconds", *own.columns)
    seconds, children = counted.select("seconds", pl.col("len").fill_null(0)).to_numpy().astype(np.float64).T
    return seconds, children


def _newest_are_waiting(counts: Floats) -> bool:
    """`counts` are the children of each parent, oldest first. Waits of any length are tried, by halving."""
    # One huge parent would hide any shortfall.
    counts = np.minimum(counts, max(np.quantile(counts, 0.99), 1)) if len(counts) else counts
    size = len(counts) // 3
    while size >= FEWEST_ROWS:
        newest, before = counts[-size:], counts[-4 * size : -size]
        seen, expected = newest.sum(), before.mean() * size
        if seen < _WAITING_SHARE * expected:
            # The Poisson deviance, which holds for small counts, over the dispersion that these parents have.
            deviance = 2 * (seen * np.log(max(seen, 1e-9) / expected) + expected - seen)
            dispersion = before.var() / before.mean() * (1 + size / len(before))
            if deviance > _STANDARD_ERRORS**2 * dispersion:
                return True
        size = size * 2 // 3
    return False
