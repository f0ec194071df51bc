"""Infers when the records of each table became available. A table is not used if that cannot be inferred."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from plainfeat.definitions.code import literal
from plainfeat.definitions.columns import UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS, UNIT_SECONDS
from plainfeat.definitions.nodes import TableSpec, rewrite_table
from plainfeat.engine.prepare.database import Database
from plainfeat.inference.inputs import UserInputs
from plainfeat.inference.problem import Problem
from plainfeat.inference.schema.column_types import time_columns
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.schema.row_keys import written
from plainfeat.inference.schema.schema import Schema, redeclared
from plainfeat.inference.statistics import sample_of
from plainfeat.inference.thresholds import MAJORITY, MODERATE_DROP
from plainfeat.kernels.arrays import sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.models.question import future_parts
from plainfeat.tables.table import Table
from plainfeat.thresholds import LARGE_MAJORITY, LARGE_SAMPLE, NEARLY_ALL, NOTABLE_SHARE

# A table with no time column can take its times from a linked table. The linked times are rejected if their median is
# more than this long before the first prediction. Such old times probably mark another event, such as the launch of a
# product and not its purchase.
_LONGEST_HISTORY = 2 * UNIT_SECONDS["y"]
# The z-score needed to conclude that the newest parent records (such as orders) have too few child records (such as
# returns). It is high because many tests are run.
_SHORTFALL_Z = 3.5

# A date column normally must be nearly complete to serve as a table's time column. If the table has no such column, a
# date column with up to this share of missing values is accepted.
_MOST_MISSING_ALONE = 0.25
# A lookup record's values are read as null before a date in that record, such as the sign-up date. A date column is not
# used for this if all its dates are this long before the first prediction time, as birth dates are. Nor is it used if
# many of its dates are this long after the data ends, because those must be planned dates.
_LONG_SECONDS = UNIT_SECONDS["y"]

# The periods that a record may summarise, longest first. The offset "1d" is for weeks that start on Sunday.
_PERIODS = (("1y", "0d"), ("3mo", "0d"), ("1mo", "0d"), ("1w", "0d"), ("1w", "1d"), ("1h", "0d"))
# The fewest distinct times needed to infer a pattern in a table's times, such as "always the first of a month". Fewer
# times could fit any pattern by chance.
_FEWEST_TIMES = 3


def with_known_times(inputs: UserInputs, schema: Schema) -> Schema:
    """Prevent leakage from the tables that the user did not declare.

    A table is dropped if the data does not show when its records became available. If a lookup table's record has a
    date, the record's values are read as null until that date.
    """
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
    """Return a message if we can't tell when the table's records became available. Otherwise return None.

    The message gives the reason. `at` holds the prediction times in seconds.
    """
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
    """Return whether a table with no time column can use the dates of the records that it links to.

    A mailing can use its campaign's start date, but a purchase can come years after its product's launch. Two tests
    separate these cases. First, new campaigns must keep starting during the period of the prediction times `at`.
    Second, the newest campaigns must already have about as many mailings as older campaigns. A new product would have
    few purchases so far.
    """
    seconds, counts = _children_by_parent(database, spec)
    used = np.flatnonzero(counts)
    if len(sorted_unique(seconds[used])) < _FEWEST_TIMES:
        return False
    seconds, counts = seconds[: used[-1] + 1], counts[: used[-1] + 1]
    middle = seconds[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
    reach_the_rows = seconds[-1] + 2 * np.median(np.diff(sorted_unique(seconds))) >= np.median(at)
    if not (reach_the_rows and middle > at.min() - _LONGEST_HISTORY):
        return False
    newest = counts[-max(len(counts) // 4, 1) :]
    return bool(newest.mean() >= MODERATE_DROP * counts.mean()) and not _newest_are_waiting(counts)


def _children_by_parent(database: Database, child: TableSpec) -> tuple[Floats, Floats]:
    """Return the time (in seconds) and the number of child records of each sampled parent record, oldest first."""
    assert child.parent is not None
    parent, time = child.parent.table, str(child.time)
    times = database.sources.cells(parent).read(time, "time").dt.epoch("s")
    ids, own = comparable(
        key_frame(database.table(parent.name), child.parent.ids),
        key_frame(database.sources.as_given(child.name), child.parent.columns),
    )
    parents = ids.with_columns(seconds=times)[sample_of(len(times), LARGE_SAMPLE)].drop_nulls()
    counts = own.join(parents, on=own.columns, how="semi").group_by(own.columns).len()
    counted = parents.join(counts, on=own.columns, how="left").sort("seconds", *own.columns)
    seconds, children = counted.select("seconds", pl.col("len").fill_null(0)).to_numpy().astype(np.float64).T
    return seconds, children


def _newest_are_waiting(counts: Floats) -> bool:
    """Return whether the newest parent records have far fewer child records (`counts`, oldest first) than the rest.

    If so, child records probably arrive some time after their parent, as returns do after an order.
    """
    # Cap the counts. Otherwise one new parent with very many children could make up for all the other new parents that
    # have too few.
    counts = np.minimum(counts, max(np.quantile(counts, 0.99), 1)) if len(counts) else counts
    size = len(counts) // 3
    while size >= FEWEST_ROWS:
        newest, before = counts[-size:], counts[-4 * size : -size]
        seen, expected = newest.sum(), before.mean() * size
        if seen < MODERATE_DROP * expected:
            # A quasi-Poisson test. It uses the deviance, which stays valid for small counts.
            deviance = 2 * (seen * np.log(max(seen, 1e-9) / expected) + expected - seen)
            dispersion = before.var() / before.mean() * (1 + size / len(before))
            if deviance > _SHORTFALL_Z**2 * dispersion:
                return True
        size = size * 2 // 3
    return False


def filled_times(table: Table, times: Sequence[str], columns: Mapping[str, Column]) -> list[str]:
    """Return the nearly complete columns in `times`, sorted by mean time. Skip scheduled (planned) columns."""
    declared = {name: columns.get(name, UNDECLARED) for name in times}
    seconds = {name: table.time(name, facts).dt.epoch("s") for name, facts in declared.items() if not facts.scheduled}
    missing = {name: values.null_count() / max(len(values), 1) for name, values in seconds.items() if values.count()}
    most = NOTABLE_SHARE if min(missing.values(), default=0) < NOTABLE_SHARE else _MOST_MISSING_ALONE
    filled = [name for name, share in missing.items() if share < most]
    return sorted(filled, key=lambda name: seconds[name].drop_nulls().to_numpy().mean())


def data_span(database: Database, tables: Sequence[TableSpec], at: np.ndarray) -> tuple[int, int]:
    """Return the first prediction time and the end of the data, in seconds. A log ends at its 99th percentile."""
    logs = (spec for spec in tables if spec.role == "events" and not (spec.is_untimed or spec.parent or spec.rollup))
    ends = (database.time_column(spec).dt.epoch("s").quantile(0.99) or 0 for spec in logs)
    return int(at.min()), int(max([at.max(), *ends]))


def with_record_date(lookup: TableSpec, table: Table, span: tuple[int, int], but: Collection[str] = ()) -> TableSpec:
    """Declare that a lookup record's values are read as null before its date, such as a sign-up date.

    `span` is the first prediction time and the end of the data, in seconds. `but` names date columns that must not be
    used, because their values get overwritten.
    """
    columns = dict(lookup.columns)
    times = time_columns(table, columns)
    seconds = {name: table.time(name, lookup.column(name)).dt.epoch("s") for name in times if name not in but}
    filled, latest = filled_times(table, list(seconds), columns), span[1] + _LONG_SECONDS
    dates = [name for name in filled if np.quantile(seconds[name].drop_nulls(), LARGE_MAJORITY) < latest]
    facts = [name for name in table.names if name not in (*times, *lookup.key) and not table.why_unusable(name)]

    known = {}
    if dates and (seconds[date := dates[-1]] > span[0] - _LONG_SECONDS).any():
        # The time columns that are never later than `date`, such as a birth date, also become available on `date`. A
        # later time, such as a closing date, needs no rule here: it is already read as null until it has passed.
        earlier = [name for name in seconds if name != date and not (seconds[name] > seconds[date]).any()]
        known = dict.fromkeys([*facts, *earlier], date)
    for stamp in (name for name in seconds if name not in filled and not lookup.column(name).scheduled):
        # `stamp` is a date that only some records have, such as an account's closing date. A column that is filled in
        # only for those records, such as the closing reason, becomes available on that date.
        is_open = seconds[stamp].is_null().to_numpy()
        for name in facts:
            is_set = table.column(name, lookup.column(name)).is_not_null().to_numpy()
            if is_set.any() and is_open[is_set].mean() < NOTABLE_SHARE * is_open.mean():
                known[name] = stamp
    hidden = {name: replace(lookup.column(name), known=lookup.column(name).known or at) for name, at in known.items()}
    return redeclared(lookup, hidden)


def with_periods(table: TableSpec, problem: Problem, *, only_if_needed: bool) -> TableSpec:
    """Detect a log whose records each summarise a period, such as a month, and declare that period.

    In such a log, every record is dated at the start of its period, but is available only after the period ends. With
    `only_if_needed`, the period is declared only if some prediction time falls in the middle of a period.
    """

    def with_period(spec: TableSpec) -> TableSpec:
        if spec.parent and not spec.parent.has_own_time and not spec.parent.is_lookup:
            return replace(spec, period=spec.parent.table.period)
        is_declared = spec.known or spec.period or spec.scheduled
        is_settled = is_declared or spec.time_unit or spec.column(str(spec.time)).kind == Kind.TIME
        if problem.time is None or spec.role != "events" or spec.rollup or spec.is_untimed or is_settled:
            return spec
        return replace(spec, period=_period_of(spec, problem, only_if_needed))

    return rewrite_table(table, with_period)


def _period_of(spec: TableSpec, problem: Problem, only_if_needed: bool) -> str | None:
    times, at = problem.database.time_column(spec), problem.batch().at
    some = times[sample_of(len(times))].drop_nulls().unique()
    is_predicted = any(part.table.name == spec.name for part in future_parts(problem.question.target))
    if len(some) < _FEWEST_TIMES:
        return None
    for period, offset in _PERIODS:
        if (period == "1h" and some.dtype == pl.Date) or not _are_starts(some, period, offset):
            continue
        # A weekly record dated on a Sunday could cover the week before that day or the week after it. If the target
        # reads this table, a wrong guess would spoil the labels, so don't guess.
        if offset != "0d" and is_predicted:
            return None
        is_needed = not _are_starts(at.unique(), period, offset)
        return period if is_needed or not (only_if_needed or period == "1h") else None
    return None


def _are_starts(times: pl.Series, period: str, offset: str) -> bool:
    moments = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times.dt.replace_time_zone(None)
    moments = moments.dt.offset_by(offset)
    return (moments.dt.truncate(period) == moments).all()


def with_version_ends(inputs: UserInputs, schema: Schema) -> Schema:
    """Find the end time column of each table of versions, so that an expired subscription is not read as current."""

    def ended(spec: TableSpec) -> TableSpec:
        # Skip tables whose versions become available with a delay. A version's end time is then probably delayed too,
        # and only the user can say by how much.
        is_open = spec.role == "versions" and not (spec.until or spec.known or spec.scheduled or spec.parent)
        if not (is_open and inputs.is_searched and spec.key and spec.name not in inputs.excluded):
            return spec
        table = inputs.database.table(spec.name)
        others = (name for name in time_columns(table, dict(spec.columns)) if name != spec.time)
        unbanned = (name for name in others if not {name, f"{spec.name}.{name}"} & set(inputs.excluded))
        return replace(spec, until=next((name for name in unbanned if _ends_versions(table, spec, name)), None))

    return replace(schema, tables=tuple(map(ended, schema.tables)))


def _ends_versions(table: Table, spec: TableSpec, name: str) -> bool:
    """Return whether the column `name` holds the time at which each version of a record ended.

    Most of the column's times must be within a day of the next version's start. There must also be some versions that
    expired, as a subscription does: they end more than a day before the next version starts, or have no next version.
    """
    if not all(map(table.has, spec.key)):
        return False
    keys = key_frame(table, spec.key)
    start, end = (table.time(each, spec.read_as(each)).dt.epoch("s") for each in (str(spec.time), name))
    versions = keys.with_columns(start=start, end=end).drop_nulls([*keys.columns, "start"]).sort("start")
    versions = versions.with_columns(gap=pl.col("start").shift(-1).over(keys.columns) - pl.col("end"))
    ended, gaps = versions.drop_nulls("end"), versions["gap"].drop_nulls().to_numpy()
    # A version may end on the day when the next version starts, or on the day before. It counts as expired only if the
    # gap is longer, or if no version follows it.
    lapsed = ended.filter(pl.col("end") < start.max(), (pl.col("gap") > DAY_SECONDS).fill_null(True))
    return bool(
        min(len(gaps), lapsed.height) >= FEWEST_ROWS
        and (ended["end"] >= ended["start"]).to_numpy().mean() >= NEARLY_ALL
        and (gaps >= -DAY_SECONDS).mean() >= NEARLY_ALL
        and (abs(gaps) <= DAY_SECONDS).mean() >= MAJORITY
    )
