"""Builds prediction rows (snapshots) from an event log: one for each entity at each prediction time."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date, datetime
from numbers import Real
from typing import cast

import numpy as np
import polars as pl

from plainfeat.definitions.builders.feature import as_scalar
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration, Length, spelled, units_of
from plainfeat.definitions.nodes import (
    Aggregate,
    Call,
    Col,
    Lit,
    LookupValue,
    Node,
    TableSpec,
    Trend,
    all_of,
    rewrite,
    walk,
)
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.definitions.windows import CALENDAR_PERIODS, Next
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.columns.values import Holds, by_position, truth
from plainfeat.engine.formulas.operands import Operand, constant, read_time, zone_refusal
from plainfeat.engine.prepare.availability import Standpoint
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import ALWAYS, NEVER, Clock, as_numbers_of_units, as_times, localised, zone_of
from plainfeat.engine.windows.queries import edge_times, edges_of
from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.tables.readings import Reading
from plainfeat.tables.table import Table

AT = "at"
PERIODS = {"hour": Duration(1, "h"), **CALENDAR_PERIODS}
# The limits on the numbers of prediction rows and prediction times. More than this is probably a mistake, such as
# every="1s" over several years, and would exhaust the memory.
MOST_SNAPSHOTS = 50_000_000
MOST_TIMES = 1_000_000

Moment = str | date | datetime | float


def snapshot_columns(spec: TableSpec) -> dict[str, Column]:
    return {AT: spec.clock if spec.time_unit else Column(kind="time")}


def as_given_times(rows: pl.DataFrame, spec: TableSpec) -> pl.DataFrame:
    """Convert the prediction times in `rows` to numbers, if the log records time as a number (such as cycles)."""
    return rows.with_columns(as_numbers_of_units(rows[AT])) if spec.time_unit else rows


def moment_on_clock(moment: object, name: str, spec: TableSpec) -> date:
    if unit := spec.time_unit:
        number = pl.Series([moment]).cast(pl.Float64, strict=False) if isinstance(moment, str | Real) else None
        if number is None or number.has_nulls():
            raise PlainfeatError(f"{name} is a number of {units_of(unit)}; got {moment!r}.")
        return cast("datetime", as_times(number, unit, name)[0])
    if not isinstance(moment, str | date):
        raise PlainfeatError(f'{name} is a date or a time, such as "2024-03-01"; got {moment!r}.')
    return cast("date", read_time(moment) if isinstance(moment, str) else as_scalar(moment))


def snapshot_times(
    database: Database,
    spec: TableSpec,
    every: Length = "month",
    where: Node | None = None,
    start: Moment | None = None,
    end: Moment | None = None,
) -> pl.Series:
    """Return the prediction times from `start` to `end`, both included, in the time zone of the log.

    With a period, such as every="month", each time is the start of a period. With a duration, such as every="14d", the
    times are counted from `start`.

    If `start` is None, counting begins at the start of the log's first day, week, month or year, to match the
    duration's unit. Without `start`, a time is kept only if the log fully covers every window in `where`.
    """
    standpoint, step = database.own_standpoint(spec), spelled(every)
    if spec.time_unit:
        step = f"{Duration.parse(every, 'every', spec.time_unit).count}d"
    clock = standpoint.clock
    first, last = clock.ticks(pl.Series(database.span(spec))).tolist()
    lowest = first + 1 if start is None else _tick(moment_on_clock(start, "start", spec), "start", standpoint)
    highest = last if end is None else _tick(moment_on_clock(end, "end", spec), "end", standpoint)
    ticks = _regular_times(clock, step, lowest, highest, is_anchored=start is not None)
    if start is None and where is not None:
        ticks = ticks[_has_full_windows(database, where, clock, ticks)]
    if len(ticks) == 0:
        span = " to ".join(map(str, as_given_times(pl.DataFrame({AT: database.span(spec)}), spec)[AT]))
        raise PlainfeatError(
            f'No prediction time fits every={every!r}: "{spec.name}" runs from {span}. Use a shorter period'
            f"{', shorter windows in where' if where is not None else ''}, or set start and end."
        )
    return clock.series(ticks).alias(AT)


def membership(members: TableSpec | None) -> Node | None:
    """Return the condition that an entity is in `members`, has become a member, and has not yet left."""
    if members is None:
        return None
    conditions = [Call("is_not_null", (LookupValue(members, members.key[0]),))]
    if members.since:
        conditions.append(Call("lt", (LookupValue(members, members.since), Col(AT))))
    if members.until:
        has_left = Call("lt", (LookupValue(members, members.until), Col(AT)))
        conditions.append(Call("invert", (Call("fill_null", (has_left, Lit(False))),)))
    return all_of(*conditions)


def snapshot_rows(
    database: Database, spec: TableSpec, times: pl.Series, where: Node | None = None, members: TableSpec | None = None
) -> pl.DataFrame:
    """Return one row (entity key and prediction time) for each entity at each of `times`.

    At that time, the entity must already have an available record in the log, and must satisfy `where`. If the lookup
    table `members` is given, it supplies the entities instead, and `where` must include `membership(members)`.
    """
    if AT in spec.on:
        raise PlainfeatError(f'Snapshots call their prediction time "{AT}". Give the key another name with on=.')
    standpoint = database.own_standpoint(spec)
    log, clock = database.log(spec, standpoint), standpoint.clock
    times = times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times
    times = localised(times.drop_nulls().unique().sort(), clock.zone)
    if clock.zone is None and zone_of(times) and not log.is_dated:
        raise zone_refusal("the prediction times", standpoint.words)
    if zone_of(times) != clock.zone:
        clock = Clock(zone_of(times), clock.unit)
        log = database.log(spec, replace(standpoint, clock=clock))

    key = log.key if members is None else database.sources.own_key(members)
    index = KeyIndex(key)
    usable = np.flatnonzero(index.codes >= 0 if members or log.is_usable is None else log.is_usable)
    first_known, examples = np.full(index.size, NEVER), np.zeros(index.size, np.int64)
    np.minimum.at(first_known, index.codes[usable], ALWAYS if members else log.first_moments()[usable])
    examples[index.codes[usable]] = usable
    keys = by_position(part.values.gather(examples) for part in key)
    order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
    keys, first_known = keys[order], first_known[order]

    ticks = clock.ticks(times)
    counts = np.searchsorted(np.sort(first_known), ticks)
    refuse_too_many_snapshots(int(counts.sum()))
    entities = [np.flatnonzero(first_known < tick).astype(np.uint32) for tick in ticks]
    chosen = keys[np.concatenate(entities) if entities else []]
    at = times.gather(np.repeat(np.arange(len(ticks)), counts))
    rows = as_given_times(pl.DataFrame({**dict(zip(spec.on, chosen, strict=False)), AT: at}), spec)
    if where is None:
        return rows
    condition, readings = snapshot_condition(where), database.table(spec.stored.name).readings()
    table = Table.open(rows, "snapshots", frozen=key_readings(spec, readings))
    return rows.filter(holds_for(Batch(database, table, AT, snapshot_columns(spec)), condition))


def snapshot_condition(where: Node) -> Node:
    """Rewrite `where` so that it needs only a row's key and prediction time. Reject any use of future records."""
    if any(isinstance(part, Aggregate) and isinstance(part.window, Next) for part in walk(where)):
        raise PlainfeatError("where can't use next(...): who is scored would depend on the future.")
    return rewrite(where, _observed_throughout)


def holds_for(batch: Batch, condition: Node) -> Flags:
    return truth(Operand(condition, batch.values([condition])[0], batch.rows.label, "where").holding(Holds.CONDITIONS))


def key_readings(log: TableSpec, readings: Mapping[str, Reading]) -> dict[str, Reading]:
    """Return the types of the log's key columns, so that the snapshots' key columns get the same types."""
    return {on: Reading(readings[key].type) for key, on in zip(log.key, log.on, strict=True) if key in readings}


def _observed_throughout(node: Node) -> Node:
    """Remove an aggregate's `observed_from` setting if the setting names a column.

    Such a column says when observation of each entity began. Snapshots lack that column, because they have only a key
    and a prediction time. A rate keeps the setting, because it divides by the length of the observed period.
    """
    if not isinstance(node, Aggregate) or not isinstance(node.table.observed_from, str):
        return node
    if Uses.WINDOW_LENGTH in AGGREGATES[node.function].uses:
        return node
    return replace(node, table=replace(node.table, observed_from=None))


def _tick(moment: date, name: str, standpoint: Standpoint) -> int:
    time = localised(constant(moment), standpoint.clock.zone)
    if zone_of(time) and standpoint.clock.zone is None:
        raise zone_refusal(name, standpoint.words)
    return int(standpoint.clock.ticks(time)[0])


def _regular_times(clock: Clock, every: str, lowest: int, highest: int, is_anchored: bool) -> Integers:
    if not isinstance(every, str) or not (every in PERIODS or Duration.is_spelled_by(every)):
        raise PlainfeatError(
            f'every is a period or a length of time such as "14d"; got {every!r}. {did_you_mean(str(every), PERIODS)}'
        )
    length = PERIODS.get(every) or Duration.parse(every, "every")
    origin = np.array([lowest])
    if every in PERIODS or not is_anchored:
        period_of_unit = {"w": "week", "mo": "month", "y": "year"}.get(length.unit, "day")
        origin = clock.period_starts(origin, every if every in CALENDAR_PERIODS else period_of_unit, 0)
    # Months and days vary in length, so a few extra steps are taken, and times past the end are dropped.
    count = (highest - int(origin[0])) // (length.seconds * clock.per_second) + 3
    if count > MOST_TIMES:
        raise _too_many(f"about {count:,} prediction times", MOST_TIMES)
    ticks = clock.stepped(np.full(count, origin[0]), length, np.arange(count))
    return np.unique(ticks[(lowest <= ticks) & (ticks <= highest)])


def _has_full_windows(database: Database, where: Node, clock: Clock, ticks: Integers) -> Flags:
    """Return a mask of the prediction times at which every window in `where` starts within the log's data.

    A window that starts before the log would have too few records, which would look like low activity.
    """
    is_full = np.ones(len(ticks), np.bool_)
    for part in walk(where):
        node = part.earlier if isinstance(part, Trend) else part
        if isinstance(node, Aggregate) and (start := edges_of(node.window)[0]) is not None:
            # Assume that the log covers the whole day of its first record, from midnight.
            log_start = clock.rounded_down(clock.ticks(localised(constant(database.span(node.table)[0]), clock.zone)))
            is_full &= edge_times(clock, ticks, start) >= log_start
    return is_full


def refuse_too_many_snapshots(count: int, qualifier: str = "") -> None:
    if count > MOST_SNAPSHOTS:
        raise _too_many(f"{qualifier}{count:,} snapshots", MOST_SNAPSHOTS)


def _too_many(what: str, limit: int) -> PlainfeatError:
    return PlainfeatError(f"That makes {what}, and the limit is {limit:,}. Use a longer `every`, or set start and end.")
