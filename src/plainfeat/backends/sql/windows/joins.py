"""Joins each prediction row to the records that were known at its prediction time, with one join per table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

from plainfeat.backends.sql import checks, times
from plainfeat.backends.sql.dialects import Condition, Sql, all_of, any_of, column
from plainfeat.backends.sql.query import Constants, GroupBy, Item, Relation, names_in
from plainfeat.backends.sql.scopes import SqlScope
from plainfeat.backends.sql.tables import PredictionTime, StoredTable
from plainfeat.backends.sql.values import Type, Value, constant, has_type, sort_keys
from plainfeat.backends.sql.windows.aggregates import KnownRecords, SqlAggregate, window_function
from plainfeat.backends.ties import tie_columns
from plainfeat.definitions.durations import DAY_SECONDS, as_time
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.definitions.windows import (
    FirstEvents,
    Last,
    LastEvents,
    Planned,
    PreviousCalendar,
    Window,
    window_seconds,
)
from plainfeat.engine.windows.queries import Edge, edges_of

# To speed up the join, time is cut into slices as long as the longest window, and the slice number is added to the join
# key. Slicing is skipped if that window is longer than this limit. Most event logs would then have only a few slices,
# so the join would gain little.
_LONGEST_SLICE_SECONDS = 200 * DAY_SECONDS
# Safety margins for the length of a calendar window. The factor covers a month that is longer than average. The extra
# seconds cover time zone changes, which have sometimes been a whole day.
_CALENDAR_STRETCH, _CLOCK_JUMP_SECONDS = 1.05, 2 * DAY_SECONDS


class RecordJoin:
    """Joins the prediction rows to the records of one table, and writes the SQL for that table's aggregates.

    `aggregates` lists all the aggregates in advance, so that the join can skip records that none of them needs. The
    aggregates must all use past records, or all use scheduled future records (such as bookings).

    `features` lists all the features in the query. The columns that they read decide the order of records with equal
    times.
    """

    def __init__(
        self, rows: SqlScope, spec: TableSpec, aggregates: Sequence[Aggregate], features: Sequence[Node]
    ) -> None:
        self._row_scope, self._rows, self._spec, self._features = rows, rows.table, spec, features
        self._at = cast("PredictionTime", rows.at).in_zone(spec.zone)
        self._table = table = checks.open_table(rows.table, spec.stored)
        self._now = self._round_down(self._at.instant, "now")

        r, row_scope = self._rows, replace(rows, r=rows.table)
        stored = replace(rows, r=table, spec=spec.stored, table=table, at=self._at)
        key_and_time, start = [*row_scope.key(spec.on), self._at.instant], self._observed_from
        same_key = row_scope.joins_to(spec.on, stored)
        # Rows with equal values in these columns have the same aggregates, so those are computed only once.
        self._group = list(dict.fromkeys([*key_and_time, *filter(None, [start])]))
        has_both = all_of(*(r.sql("x IS NOT NULL", x=part) for part in key_and_time))
        self._has_key_and_time = r.name(cast("Sql", has_both), "has_key_and_time")

        time = times.instant_of(stored.time(str(spec.time), self._at), self._at.clock_for(table))
        time = table.name(time, f"{table.table}_time")
        self._pairs = self._pair(stored, time, same_key, aggregates)
        self._records = self._known(spec, replace(stored, r=self._pairs), time)
        if spec.rollup is not None and start is not None:
            is_observed = r.sql("a >= b", a=self._records.time, b=start)
            self._records = self._filter(self._records, is_observed, "observed", "Only those that were observed.")
        about = "A row for each key and time."
        self._totals = GroupBy(self._records.scope.r, self._group, f"{spec.name}_totals", about)
        self._pairs.downstream.append(self._totals)
        rows.r.left_join(self._totals, self._group)

    def aggregate(self, node: Aggregate) -> Value:
        (start, end), since, r = self._bounds(node.window), self._observed_from, self._row_scope.r
        is_observed = all_of(self._has_key_and_time, None if since is None else r.sql("a > b", a=end, b=since))
        return SqlAggregate(node, self._records, self._totals, r, self._now, start, end, since, is_observed).write()

    def is_wholly_observed(self, window: Window) -> Condition:
        since = self._observed_from
        return True if since is None else self._rows.sql("a <= b", a=since, b=self._bounds(window)[0])

    @cached_property
    def _observed_from(self) -> Sql | None:
        spec, r = self._spec, self._rows
        if (start := spec.observed_from) is None:
            return None
        if isinstance(start, str):
            value = self._row_scope.column(start, Type.TIME, spec.clock)
        else:
            value = constant(r, as_time(start))
        value = replace(value, zoning=value.zoning.or_default(spec.zone))
        if isinstance(start, str) and not spec.time_unit:
            checks.refuse_one_sided_zone(self._at, r, start, value)
        return self._round_down(r.name(times.instant_of(value, self._at.clock), "observed_from"), "observed_from")

    def _round_down(self, instant: Sql, hint: str) -> Sql:
        """Round `instant`, a timestamp of the prediction rows, down to midnight if the joined table has only dates.

        A record with only a date becomes available when that day ends. Rounding down excludes the records from the day
        of the prediction.
        """
        r, spec, clock, name = self._rows, self._spec, self._at.clock, str(self._spec.time)
        kind = self._table.type_of(name, spec.stored.column(name), Type.TIME)
        if (has_dates := has_type(r, Value(self._table.typed_null(name), kind), "is_date")) is False:
            return instant
        if has_dates is not True:
            about = "A date is known once its day has ended, so against dates the prediction time is its midnight."
            has_dates = r.name(has_dates, f"{spec.name}_has_dates", about)
        midnight = clock.instant(r.sql("CAST(x AS TIMESTAMP_NTZ)", x=r.name(clock.day(instant), "today")), "midnight")
        return r.name(r.dialect.case([(has_dates, midnight)], instant), f"{spec.name}_{hint}")

    def _bounds(self, window: Window) -> tuple[Sql | None, Sql]:
        """Return SQL for the start and end of each window. A window such as "all history" has no start."""
        start, end = edges_of(window)
        return None if start is None else self._time_of(start), self._time_of(end)

    def _time_of(self, edge: Edge) -> Sql:
        r, clock, time, hint = self._rows, self._at.clock, self._now, ""
        if isinstance(edge.stride, str):
            hint = f"{edge.stride}_start_back_{-edge.steps}"
            return r.name(clock.period_start(self._at.instant, edge.stride, edge.steps, hint), hint)
        for length, steps in ((edge.after, 1), (edge.stride, edge.steps), (edge.then, edge.then_steps)):
            if length is not None:
                hint += f"_{'plus' if steps > 0 else 'back'}_{length.times(abs(steps))}"
                time = r.name(clock.shift(time, length, steps, hint), hint)
        if edge.steps < 0 and (edge.then or edge.after):
            # A window that looks back must not run past the prediction time.
            return r.name(r.dialect.call("LEAST", [time, self._now]), "up_to_now")
        return time

    def _pair(self, stored: SqlScope, time: Sql, same_key: Sql, aggregates: Sequence[Aggregate]) -> "_Pairs":
        """Join each prediction row to the records that its aggregates could need, and to few others."""
        r, spec, now = self._rows, self._spec, self._now
        plan_ends = [self._bounds(node.window)[1] for node in aggregates if isinstance(node.window, Planned)]
        until = r.name(r.dialect.extreme("GREATEST", [now, *plan_ends]), "planned_until")
        on = all_of(same_key, r.sql("a < b", a=time, b=until))
        if spec.rollup is None and self._observed_from is not None:
            on = all_of(on, r.sql("a >= b", a=time, b=self._observed_from))
        counts = {node: _latest_needed(node) for node in aggregates}
        if None in counts.values():
            return _Pairs(self._table, r, on)

        is_needed = []
        if windows := [node.window for node, count in counts.items() if not count]:
            starts = filter(None, (self._bounds(window)[0] for window in windows))
            earliest = r.name(r.dialect.extreme("LEAST", starts), f"{spec.name}_earliest")
            is_needed.append(r.sql("a >= b", a=time, b=earliest))
        if latest := {node: count for node, count in counts.items() if count}:
            # Breaking ties between records with equal times is slow. It is skipped if only the latest time is needed,
            # because ties do not affect that time.
            needs_order = any(n.function != "time_since_latest" or isinstance(n.window, LastEvents) for n in latest)
            order = self._position(stored, time) if needs_order or spec.role != "events" else time
            lead = r.sql("LEAD(x, n)", x=time, n=max(latest.values()))
            lead = window_function(lead, stored.own_key(), [(order, False)])
            about = "Once that later record's time has passed, this one is no longer among the latest."
            later = self._table.name(lead, f"{spec.name}_later_time", about)
            is_needed.append(r.sql("later IS NULL OR later >= now", later=later, now=now))
        pairs = _Pairs(self._table, r, all_of(on, any_of(*is_needed)))
        if not (latest or plan_ends) and (reach := max(map(_furthest_seconds, windows))) <= _LONGEST_SLICE_SECONDS:
            pairs.join_by_slices(time, now, reach)
        return pairs

    def _known(self, spec: TableSpec, scope: SqlScope, time: Sql) -> KnownRecords:
        """Filter the joined records to those that were known at each row's prediction time."""
        if spec.rollup is not None:
            return self._roll_up(spec, self._known(spec.rollup.source, scope, time))
        r, position = scope.r, partial(self._position, scope, time)
        records = KnownRecords(scope, self._group, time, position, self._at.clock_for(self._table))
        conditions = [r.sql("x IS NOT NULL", x=scope.column(name).sql) for name in _derived_keys(spec)]
        conditions += [scope.has_ended(wait, self._at) for wait in spec.waits]
        if conditions:
            records = self._filter(records, all_of(*conditions), "known", "Only those that were known.")
        if spec.role == "versions":
            ranking = window_function(r.sql("ROW_NUMBER()"), [*self._group, time], [(position(), True)])
            is_newest = r.sql("x = 1", x=records.scope.r.name(ranking, "newness"))
            records = self._filter(records, is_newest, "in_force", "A correction replaces its original.")
        return records

    def _filter(self, records: KnownRecords, condition: Condition, hint: str, about: str) -> KnownRecords:
        kept = Relation(self._rows.query, f"{self._spec.name}_{hint}", about, [records.scope.r], condition)
        self._pairs.downstream.append(kept)
        return replace(records, scope=replace(records.scope, r=kept))

    def _position(self, scope: SqlScope, time: Sql) -> Sql:
        """Return SQL for each record's rank among the records with the same key, from oldest to newest."""
        table, spec, order = self._table, self._spec.stored, [time]
        if spec.record_known.known_column is not None:
            known = scope.end_of(spec.wait_for(spec.record_known), self._at)
            order += filter(None, (known.day, known.instant))
        if spec.order is not None:
            order += sort_keys(table, scope.unmasked().operand(Col(spec.order), "order").value())
        # Records that are still tied are ordered by the columns that the features read. Date and timestamp columns come
        # last, because they may hold future information. For example, a future delivery date must not decide which of
        # two tied orders supplies the latest amount.
        time_keys = []
        for name in tie_columns(spec.name, self._features):
            if name not in (*spec.key, spec.time, spec.known) and not scope.route_to(name):
                kind, raw = table.type_of(name, spec.read_as(name), Type.UNKNOWN), table.raw(name)
                value = Value(table.sql("CAST(x AS TEXT)", x=raw) if kind is Type.TEXT else raw, kind)
                if (is_time := has_type(table, value, "is_time")) is not True:
                    *text_keys, own = sort_keys(table, value)
                    order += [*text_keys, table.dialect.case([(is_time, None)], own)]
                if is_time is not False:
                    time_keys.append(raw)
        about = "The order of the latest record: by time, known and order, and then by the values that are read."
        ranking = window_function(table.sql("ROW_NUMBER()"), scope.own_key(), [(k, False) for k in order + time_keys])
        return table.name(ranking, f"{spec.name}_place", about)

    def _roll_up(self, spec: TableSpec, lines: KnownRecords) -> KnownRecords:
        """Group records into larger records, such as order lines into orders, as the rollup `spec` defines.

        Each prediction row gets its own grouping, which uses only the records known at its prediction time.
        """
        rollup, r = spec.rollup, lines.scope.r
        assert rollup is not None
        by = [r.name(lines.scope.operand(Col(name), "by").value().sql, name) for name in rollup.by]
        belongs = [r.sql("x IS NOT NULL", x=part) for part in by]
        if rollup.where is not None:
            belongs.append(lines.scope.operand(rollup.where, "where").condition())
        lines = self._filter(lines, all_of(*belongs), "lines", f"Those that belong to one of {spec.name}.")
        lines = replace(lines, group=[*lines.group, *by])
        rolled = _RolledUp(lines.scope.r, lines.group, self._pairs, spec.name)
        self._pairs.downstream.append(rolled)

        def summarise(node: Node) -> Value:
            return SqlAggregate(cast("Aggregate", node), lines, rolled, rolled, self._now, None, self._now).write()

        def position() -> Sql:
            return rolled.add(r.sql("MIN(x)", x=lines.position()), f"{spec.name}_place")

        scope = replace(lines.scope, r=rolled, spec=spec, summarise=summarise)
        time = rolled.add(r.sql("MIN(x)", x=lines.time), f"{spec.name}_time")
        return KnownRecords(scope, self._group, time, position, replace(self._at.clock, r=rolled))


class _Pairs(Relation):
    """The join of a table's records to the prediction rows.

    `downstream` lists this join and the subqueries that read from it.
    """

    def __init__(self, records: StoredTable, rows: StoredTable, on: Condition) -> None:
        about = f"Each of those with its earlier records of {records.table}."
        super().__init__(rows.query, f"{records.table}_paired", about, [records, rows])
        self.records, self.rows, self._on = records, rows, cast("Sql", on)
        self._slices: tuple[Constants, Item] | None = None
        self.downstream: list[Relation] = [self]

    def join_by_slices(self, time: Sql, now: Sql, seconds: int) -> None:
        """Speed up the join by cutting time into slices of `seconds`, and adding the slice number to the join key.

        `seconds` is the length of the longest window, so each row needs only its own slice and the one before. Without
        slices, a database pairs every record with every row that has the same key before it compares their times. That
        is slow for a key with many records.
        """
        about = f"Time in slices of {seconds:,} seconds. Windows lie in the row's own slice and the one before."
        record_slice = self.records.name(times.units_since_epoch(self.records, time, seconds), "slice", about)
        row_slice = self.rows.name(times.units_since_epoch(self.rows, now, seconds), "slice", about)
        steps = Constants(self.query, "two_slices", None, [[0], [1]], ["slices_back"])
        wanted = Item(self.sql("a - b", a=row_slice, b=steps.columns[0]), self.query.new_column("slice_asked"))
        self._slices = steps, wanted
        self._on = cast("Sql", all_of(self._on, self.sql("a = b", a=record_slice, b=column(wanted.name))))

    def needs(self) -> Iterator[Sql]:
        yield from (self._on, *super().needs(), *([self._slices[1].sql] if self._slices else []))

    def row_columns(self) -> list[Sql]:
        """Return the prediction rows' columns that this join or a later subquery reads."""
        read = [sql for r in self.downstream for sql in (*r.needs(), *(item.sql for item in r.used_items()))]
        names = {name for sql in read for name in names_in(sql)}
        return [column(name) for name in self.query.items if name in names and self.rows.has(name)]

    def source(self) -> list[str]:
        records, rows, table = self.records.write_steps(), self.rows.write_steps(), self.records.table
        items, clauses = [Item(part, part.name) for part in self.row_columns()], [f"FROM {rows}"]
        if self._slices is not None:
            items.append(self._slices[1])
            clauses.append(f"CROSS JOIN {self._slices[0].write_steps()}")
        body = self.query.select(items, clauses, verb="SELECT DISTINCT")
        distinct = self.query.add_step(f"{table}_asked", f"Each key and time for which {table} is summarised.", body)
        return [distinct, f"JOIN {records} ON {self.query.write(self._on)}"]


class _RolledUp(GroupBy):
    """The GROUP BY that makes the records of a rollup, such as orders from order lines, for each prediction row.

    It also groups by the columns of the prediction rows, so that later subqueries can still read those columns.
    """

    def __init__(self, members: Relation, keys: Sequence[Sql], pairs: _Pairs, name: str) -> None:
        super().__init__(members, keys, name, f"The records of {name}, as each row knew them.")
        self.parents, self._pairs = [pairs.rows], pairs

    def source(self) -> list[str]:
        self.members.write_steps()
        self.keys = [*self._pairs.row_columns(), *self.keys]
        return super().source()


def _latest_needed(node: Aggregate) -> int | None:
    """Return how many of an entity's most recent records the aggregate `node` needs.

    Return 0 if a time window limits the records instead. Return None if all the records may be needed.
    """
    window, spec = node.window, node.table
    if spec.rollup or Uses.EARLIER_RECORDS in AGGREGATES[node.function].uses or isinstance(window, FirstEvents):
        return None
    if edges_of(window)[0] is not None:
        return 0
    # Picking each entity's latest records before the join works only if every record is usable. A record is unusable if
    # it fails the filter, is not yet known, or has a computed key that is null.
    if node.where is not None or spec.waits or _derived_keys(spec):
        return None
    if isinstance(window, LastEvents):
        count = window.count * (window.back + 1)
        return None if spec.role == "versions" and count > 1 else count
    return 1 if node.function in ("latest", "time_since_latest") else None


def _derived_keys(spec: TableSpec) -> list[str]:
    """Return the key columns that are computed by a formula. A record is usable only when they all have values."""
    return [name for name in spec.key if name in dict(spec.derived)]


def _furthest_seconds(window: Window) -> int:
    """Return an upper bound on how far back a window reaches from the prediction time."""
    if isinstance(window, Last) and not window.length.follows_wall_clock:
        return int(window_seconds(window))
    current_period = window.length.seconds if isinstance(window, PreviousCalendar) else 0
    return int((window_seconds(window) + current_period) * _CALENDAR_STRETCH) + _CLOCK_JUMP_SECONDS
