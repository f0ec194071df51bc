"""Each row's known records of one table: one join, which all of that table's features share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.scopes import Scope, open_table
from plainfeat.backends.sql.steps import Filtered, Grouped
from plainfeat.backends.sql.values import Type, Value, has_type, sort_keys
from plainfeat.backends.sql.windows.aggregates import summarise
from plainfeat.backends.sql.windows.frames import Records, WindowFrame, ranked, windowed
from plainfeat.backends.sql.windows.pairs import Paired, Reach, RolledUp, derived_keys
from plainfeat.backends.sql.windows.timelines import Timeline
from plainfeat.backends.ties import tie_columns
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec
from plainfeat.definitions.windows import AllHistory, Planned


class History:
    """`aggregates` are all that will be asked of it, which tells how far the join must reach.

    They all look back, or all look ahead in a plan.
    """

    def __init__(self, rows: Scope, spec: TableSpec, aggregates: Sequence[Aggregate], features: Sequence[Node]) -> None:
        self._rows, self._spec, self._features = rows, spec, features
        self._table = open_table(rows.rows, spec.stored)
        self.timeline = Timeline(rows, spec, self._table)
        r, timeline = rows.rows, self.timeline
        stored = Scope(self._table, spec.stored, self._table, timeline.standpoint, r, rows.joined)
        key, same_key = replace(rows, r=r).matching(spec.on, stored)
        start = timeline.observed_from
        self._point = list(dict.fromkeys([*key, timeline.standpoint.instant, *filter(None, [start])]))
        has_point = all_of(*(r.sql("x IS NOT NULL", x=part) for part in (*key, timeline.standpoint.instant)))
        self._has_point = r.name(cast("Sql", has_point), "has_key_and_time")

        time = times.instant_of(stored.time(cast("str", spec.time)), timeline.standpoint.clock_for(self._table))
        time = self._table.name(time, f"{spec.stored.name}_time")
        ends = dict.fromkeys(timeline.bounds(n.window)[1] for n in aggregates if isinstance(n.window, Planned))
        last = r.name(r.dialect.call("GREATEST", [timeline.now, *ends]), "planned_until") if ends else timeline.now
        limits = [r.sql("a < b", a=time, b=last)]
        if spec.rollup is None and start is not None:
            limits.append(r.sql("a >= b", a=time, b=start))
        if reach := Reach.of(aggregates):
            limits.append(reach.condition(timeline, time, partial(self._later_time, stored, time, reach)))
        self._pairs = Paired(self._table, r, cast("Sql", all_of(same_key, *limits)))
        if reach and reach.slice_seconds:
            self._pairs.join_by_slices(time, timeline.now, reach.slice_seconds)
        self._records = self._known(spec, replace(stored, r=self._pairs), time)
        if spec.rollup is not None and start is not None:
            is_observed = r.sql("a >= b", a=self._records.time, b=start)
            self._records = self._where(self._records, is_observed, "observed", "Only those that were observed.")
        self._totals = Grouped(
            self._records.scope.r, self._point, f"{spec.name}_totals", "A row for each key and time."
        )
        self._pairs.downstream.append(self._totals)
        rows.r.left_join(self._totals, self._point)

    def aggregate(self, node: Aggregate) -> Value:
        timeline, r = self.timeline, self._rows.r
        start, end = timeline.bounds(node.window)
        observed = timeline.observed_from
        is_seen = all_of(self._has_point, observed and r.sql("a > b", a=end, b=observed))
        return summarise(WindowFrame(node, self._records, self._totals, r, timeline.now, start, end, observed, is_seen))

    def _later_time(self, scope: Scope, time: Sql, reach: Reach) -> Sql:
        table, key = self._table, [part.sql for part in replace(scope, r=self._table).own_key()]
        about = "Once that later record's time has passed, this one is no longer among the latest."
        lead = table.sql("LEAD(x, n)", x=time, n=reach.latest)
        order = self._place(scope, time) if reach.minds_ties else time
        return windowed(table, lead, key, [(order, False)], f"{self._spec.name}_later_time", about)

    def _known(self, spec: TableSpec, scope: Scope, time: Sql) -> Records:
        """The records that count for each row, whenever they were observed."""
        if spec.rollup is not None:
            return self._rolled_up(spec, self._known(spec.rollup.source, scope, time))
        r, standpoint = scope.r, self.timeline.standpoint
        records = Records(scope, self._point, time, lambda: self._place(scope, time), standpoint.clock_for(self._table))
        conditions = [r.sql("x IS NOT NULL", x=scope.column(name).sql) for name in derived_keys(spec)]
        conditions += map(scope.has_waited, spec.waits)
        if conditions:
            records = self._where(records, cast("Sql", all_of(*conditions)), "known", "Only those that were known.")
        if spec.role == "versions":
            newness = ranked(records.scope.r, [*self._point, time], [(records.place(), True)], "newness")
            records = self._where(records, r.sql("x = 1", x=newness), "in_force", "A correction replaces its original.")
        return records

    def _where(self, records: Records, condition: Sql, hint: str, about: str) -> Records:
        kept = Filtered(records.scope.r, condition, f"{self._spec.name}_{hint}", about)
        self._pairs.downstream.append(kept)
        return replace(records, scope=replace(records.scope, r=kept))

    def _place(self, scope: Scope, time: Sql) -> Sql:
        """Each record's place among those of its key, in the order of `latest`."""
        table, spec = self._table, cast("TableSpec", scope.spec)
        unmasked, order = replace(scope, r=table, standpoint=None), [time]
        if spec.record_known.known_column is not None:
            moment = scope.moment(spec.wait_for(spec.record_known))
            order += filter(None, (moment.day, moment.instant))
        if spec.order is not None:
            order += sort_keys(table, unmasked.operand(Col(spec.order), "order").value())
        order += self._tie_keys(scope)
        about = "The order of the latest record: by time, known and order, and then by the values that are read."
        key = [part.sql for part in unmasked.own_key()]
        return ranked(table, key, [(part, False) for part in order], f"{spec.name}_place", about)

    def _tie_keys(self, scope: Scope) -> list[Sql]:
        """By the rule of `ties`."""
        table, spec = self._table, cast("TableSpec", scope.spec)
        keys, time_keys = [], []
        for name in tie_columns(spec.name, self._features):
            if name not in (*spec.key, spec.time, spec.known) and not scope.route_to(name):
                kind, raw = table.type_of(name, spec.read_as(name), Type.UNKNOWN), table.raw(name)
                value = Value(table.sql("CAST(x AS TEXT)", x=raw) if kind is Type.TEXT else raw, kind)
                if (is_time := has_type(table, value, "is_time")) is not True:
                    *texts, own = sort_keys(table, value)
                    keys += [*texts, table.dialect.case([(is_time, None)], own)]
                time_keys += [] if is_time is False else [raw]
        return keys + time_keys

    def _rolled_up(self, spec: TableSpec, lines: Records) -> Records:
        rollup, r = spec.rollup, lines.scope.r
        assert rollup is not None
        by = {name: lines.scope.operand(Col(name), "by").value() for name in rollup.by}
        by = {name: replace(value, sql=r.name(value.sql, name)) for name, value in by.items()}
        belongs = [r.sql("x IS NOT NULL", x=value.sql) for value in by.values()]
        belongs += [] if rollup.where is None else [lines.scope.operand(rollup.where, "where").condition()]
        lines = self._where(lines, cast("Sql", all_of(*belongs)), "lines", f"Those that belong to one of {spec.name}.")
        lines = replace(lines, group=[*lines.group, *(value.sql for value in by.values())])

        rolled = RolledUp(lines.scope.r, lines.group, self._pairs, spec.name)
        self._pairs.downstream.append(rolled)
        now = self.timeline.now

        def value_of(node: Node) -> Value:
            return summarise(WindowFrame(cast("Aggregate", node), lines, rolled, rolled, now, None, now, None, True))

        def earliest(name: str) -> Node:
            return Aggregate("first", rollup.source, AllHistory(), None, Col(name))

        nodes = {name: earliest(name) for name in (*spec.key, cast("str", spec.time), *by)} | dict(rollup.columns)
        cells = _Lazily(nodes, value_of)
        scope = Scope(rolled, spec, cells, lines.scope.standpoint, self._rows.rows, self._rows.joined)
        time = rolled.total(r.sql("MIN(x)", x=lines.time), f"{spec.name}_time")

        def place() -> Sql:
            return rolled.total(r.sql("MIN(x)", x=lines.place()), f"{spec.name}_place")

        return Records(scope, self._point, time, place, replace(self.timeline.clock, r=rolled))


class _Lazily(Mapping[str, Value]):
    """A rollup's columns, each written when first read."""

    def __init__(self, nodes: Mapping[str, Node], value_of: Callable[[Node], Value]) -> None:
        self._nodes, self._value_of = nodes, value_of

    def __getitem__(self, name: str) -> Value:
        return self._value_of(self._nodes[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)
