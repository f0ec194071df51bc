"""The SQL of each aggregate in `definitions.rules.AGGREGATES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast

from sqlglot import exp

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Argument, Condition, Sql, all_of
from plainfeat.backends.sql.formulas import arithmetic
from plainfeat.backends.sql.query import GroupBy, Relation
from plainfeat.backends.sql.scopes import SqlScope
from plainfeat.backends.sql.values import TIMES, SqlOperand, Type, Value, finite_or_null, number, sort_keys
from plainfeat.definitions.durations import ELAPSED_SECONDS, Duration
from plainfeat.definitions.nodes import Aggregate, Node, columns_in
from plainfeat.definitions.ordering import level_position, levels_of
from plainfeat.definitions.windows import FirstEvents, LastEvents
from plainfeat.definitions.wording.sentences import sentence
from plainfeat.kernels.inputs import CANCELLED

# In a decayed sum or mean, records older than this many half-lives get weight 0. Their true weight is so small that it
# could raise an underflow error in PostgreSQL.
_MOST_HALF_LIVES = 800


@dataclass(frozen=True)
class KnownRecords:
    """Pairs of a prediction row and an event record that was already known at the row's prediction time.

    `group` holds the GROUP BY columns. `position` returns SQL for each record's rank, from oldest to newest. It is a
    function because ranking is slow, and only some aggregates need it.
    """

    scope: SqlScope
    group: Sequence[Sql]
    time: Sql
    position: Callable[[], Sql]
    clock: times.WallClock


@dataclass
class SqlAggregate:
    """Writes the SQL for one aggregate, such as a sum, over each prediction row's time window.

    - `totals`: the GROUP BY subquery, which computes SQL functions such as SUM and COUNT.
    - `results`: the subquery that combines those totals into the final value, such as a sum divided by a count.
    - `is_observed`: true if the row has a key and a prediction time, and the log covers some of the row's window.
    """

    node: Aggregate
    records: KnownRecords
    totals: GroupBy
    results: Relation
    now: Sql
    start: Sql | None
    end: Sql
    observed_from: Sql | None = None
    is_observed: Condition = True
    # An aggregate may need several SQL columns, such as a sum and a count. Only the first gets a SQL comment.
    _has_comment: bool = field(default=False, init=False)

    def write(self) -> Value:
        value = _SQL[self.node.function](self)
        return value if isinstance(value, Value) else number(value)

    @property
    def r(self) -> Relation:
        return self.records.scope.r

    @property
    def argument(self) -> SqlOperand:
        return self.records.scope.operand(cast("Node", self.node.argument), f'"{self.node.function}"')

    @cached_property
    def number(self) -> Sql:
        return self.r.name(self.argument.number().sql, "number")

    @cached_property
    def value(self) -> Value:
        """The SQL for the value to aggregate. If there is no argument, it is each record's unique rank."""
        if self.node.argument is None:
            return Value(self.records.position(), Type.COUNT)
        value = self.argument.value()
        if value.type is Type.PAIR:
            raise self.argument.type_error("plain values")
        sql = self.r.sql("CAST(NULL AS DOUBLE)") if value.type is Type.NULL else value.sql
        return Value(self.r.name(sql, "value"), value.type, value.zoning)

    @cached_property
    def hint(self) -> str:
        """The prefix for the names of this aggregate's SQL columns, such as "sum_amount_30d_back_1"."""
        node = self.node
        settings = [(name, setting) for name, setting in vars(node.window).items() if setting]
        window = [f"{name}_{setting}" if isinstance(setting, int) else str(setting) for name, setting in settings]
        return "_".join([node.function, *(columns_in(node.argument)[:1] if node.argument else ()), *window])

    @cached_property
    def passes_filter(self) -> Condition:
        if self.node.where is None:
            return True
        return self.r.name_if_long(self.records.scope.operand(self.node.where, "where").condition(), "passes")

    @cached_property
    def inside(self) -> Condition:
        """The SQL condition that a record passes the aggregate's filter and is inside its window."""
        r, window, time, passes = self.r, self.node.window, self.records.time, self.passes_filter
        if isinstance(window, FirstEvents | LastEvents):
            running_count = r.sql("COUNT(x)", x=r.dialect.case([(passes, 1)]))
            rank = self.over(running_count, "rank", latest_first=isinstance(window, LastEvents))
            skipped = window.back * window.count if isinstance(window, LastEvents) else 0
            return all_of(passes, r.sql("x BETWEEN a AND b", x=rank, a=skipped + 1, b=skipped + window.count))
        after_start = None if self.start is None else r.sql("a >= b", a=time, b=self.start)
        return all_of(passes, after_start, None if self.end == self.now else r.sql("a < b", a=time, b=self.end))

    def inside_with(self, x: Sql) -> Condition:
        return all_of(self.inside, self.r.sql("x IS NOT NULL", x=x))

    def elapsed(self, r: Relation, earlier: Sql, later: Sql) -> Sql:
        """Return SQL for the time from `earlier` to `later`, in the unit that this aggregate uses, such as days."""
        unit = self.node.setting
        seconds = unit.seconds if isinstance(unit, Duration) else ELAPSED_SECONDS[str(unit)]
        return times.elapsed(r, earlier, later, seconds)

    def total(self, template: str, suffix: str = "", *, where: Condition = True, **arguments: Argument) -> Sql:
        """Add a SQL aggregate function, such as "SUM(x)", to the GROUP BY subquery, and return its column.

        The function sees only the records that are inside the window, pass the aggregate's filter, and satisfy `where`.
        """
        inside = all_of(self.inside, where)
        template = template if "WHERE inside" in template else f"{template} FILTER (WHERE inside)"
        sql = self.r.dialect.sql(template, inside=inside, **arguments)
        if inside is True:
            sql = sql.transform(lambda node: node.this if isinstance(node, exp.Filter) else node)
        about, self._has_comment = None if self._has_comment else sentence(self.node), True
        return self.totals.add(sql, f"{self.hint}_{suffix}", about)

    def over(self, function: Sql, hint: str, *also_by: Sql, latest_first: bool | None = None) -> Sql:
        """Apply a SQL window function to each prediction row's records.

        `also_by` lists extra columns for the PARTITION BY.
        """
        order = [] if latest_first is None else [(self.records.position(), latest_first)]
        return self.r.name(window_function(function, [*self.records.group, *also_by], order), hint)

    def previous(self, x: Sql, among: Condition, hint: str) -> Sql:
        """Return SQL for the value of `x` in the previous record, counting only the records that satisfy `among`."""
        parts = [] if among is True else [self.r.name(self.r.sql("COALESCE(x, FALSE)", x=among), "counted")]
        return self.over(self.r.sql("LAG(x)", x=x), hint, *parts, latest_first=False)

    def or_if_empty(self, total: Sql, empty: Argument) -> Sql:
        """Return SQL that gives `total`, or the default `empty` (such as 0) if the time window has no records.

        The result is null if the prediction row has no key or no time, or if its window is entirely outside the event
        log's time range.
        """
        return self.r.dialect.case([(self.is_observed, self.results.sql("COALESCE(x, empty)", x=total, empty=empty))])


def window_function(function: Sql, group: Sequence[Sql], order: Sequence[tuple[Sql, bool]]) -> Sql:
    """Return `function OVER (PARTITION BY group ORDER BY order)`.

    Each item of `order` is (sort key, is descending). Nulls count as the lowest values.
    """
    keys = [exp.Ordered(this=key.copy(), desc=down or None, nulls_first=not down) for key, down in dict(order).items()]
    partition = [part.copy() for part in dict.fromkeys(group)]
    return exp.Window(this=function, partition_by=partition, order=exp.Order(expressions=keys) if keys else None)


def _count(a: SqlAggregate, total: Sql) -> Value:
    return Value(a.or_if_empty(total, 0), Type.COUNT)


def _sum(a: SqlAggregate, x: Sql, empty: Sql | None = None) -> Sql:
    """Return the sum of `x`: null if it overflows, and 0 if it is within rounding error of 0."""
    r, total, size = a.results, a.total("SUM(x)", "total", x=x), a.total("SUM(ABS(x))", "size", x=x)
    template = "CASE WHEN NOT is_finite THEN NULL WHEN ABS(total) > size * tolerance THEN total ELSE 0 END"
    checked = r.sql(template, is_finite=r.sql(r.dialect.is_finite, x=size), total=total, size=size, tolerance=CANCELLED)
    return r.dialect.case([(r.sql("x IS NULL", x=size), empty)], checked)


def _sum_or_zero(a: SqlAggregate, x: Sql) -> Sql:
    return a.results.name(_sum(a, x, a.r.dialect.case([(a.is_observed, 0)])), a.hint)


def _mean(a: SqlAggregate) -> Sql:
    total = a.results.name(_sum(a, a.number), f"{a.hint}_sum")
    # If all the values are equal, return that value, because sum / count could have a rounding error.
    template = "CASE WHEN lowest = highest THEN lowest ELSE total / NULLIF(n, 0) END"
    return a.results.sql(template, total=total, n=a.total("COUNT(x)", "count", x=a.number), **_extremes(a))


def _extremes(a: SqlAggregate) -> dict[str, Sql]:
    return {"lowest": a.total("MIN(x)", "min", x=a.number), "highest": a.total("MAX(x)", "max", x=a.number)}


def _min_or_max(a: SqlAggregate) -> Value | Sql:
    template, dialect, scope = f"{a.node.function.upper()}(x)", a.r.dialect, a.records.scope
    if levels := levels_of(a.node.argument, a.node.table, {}, scope.fitted_levels):
        rank = a.total(template, x=a.r.name(scope.value(level_position(a.argument.node, levels)).sql, "place"))
        level = dialect.case((dialect.sql("a = b", a=rank, b=n), level) for n, level in enumerate(levels, 1))
        return Value(level, Type.TEXT if isinstance(levels[0], str) else Type.EXACT)
    if a.argument.type not in TIMES | {Type.UNKNOWN}:
        return a.total(template, x=a.number)
    x = a.value.sql
    if a.argument.type is Type.UNKNOWN and dialect.is_strict:
        template = dialect.first_by if a.node.function == "min" else dialect.last_by
        return replace(a.value, sql=a.total(template, where=a.r.sql("x IS NOT NULL", x=x), x=x, position=x))
    return replace(a.value, sql=a.total(template, x=x))


def _range(a: SqlAggregate) -> Value:
    lowest, highest = map(number, _extremes(a).values())
    return arithmetic.subtract(a.results, highest, lowest)


def _std(a: SqlAggregate) -> Sql:
    # Equal values must give exactly 0. Rounding could give a tiny result, and a feature that divides by it would be
    # huge.
    template = "CASE WHEN lowest = highest THEN spread * 0 ELSE spread END"
    spread = a.results.sql(template, spread=a.total("STDDEV_SAMP(x)", "stddev_samp", x=a.number), **_extremes(a))
    return finite_or_null(a.results, spread, a.hint)


def _first_or_latest(a: SqlAggregate, template: str) -> Value:
    return replace(a.value, sql=a.total(template, x=a.value.sql, position=a.records.position()))


def _frequency(a: SqlAggregate) -> Sql:
    """Return, for each record, how many records in the window have the same value."""
    return a.over(a.r.sql("COUNT(x)", x=a.r.dialect.case([(a.inside, a.value.sql)])), "frequency", a.value.sql)


def _most_common(a: SqlAggregate) -> Value:
    order = [(_frequency(a), True), *((key, False) for key in sort_keys(a.r, a.value))]
    rank, x = a.r.name(window_function(a.r.sql("ROW_NUMBER()"), a.records.group, order), "commonness"), a.value.sql
    return replace(a.value, sql=a.total(a.r.dialect.first_by, where=a.r.sql("x IS NOT NULL", x=x), x=x, position=rank))


def _most_common_share(a: SqlAggregate) -> Sql:
    most, n = a.total("MAX(x)", "most", x=_frequency(a)), a.total("COUNT(x)", "count", x=a.value.sql)
    return a.results.sql("CAST(most AS DOUBLE) / NULLIF(n, 0)", most=most, n=n)


def _streak(a: SqlAggregate) -> Value:
    r, holds, position = a.r, a.r.name(a.argument.condition(), "condition"), a.records.position()
    breaks = r.dialect.case([(all_of(a.inside, r.sql("NOT x", x=holds)), position)])
    last_break = a.over(r.sql("MAX(x)", x=breaks), "last_break")
    in_streak = r.sql("holds AND x > COALESCE(last_break, 0)", holds=holds, x=position, last_break=last_break)
    return _count(a, a.total("COUNT(*)", where=in_streak))


def _distinct(a: SqlAggregate, x: Sql, hint: str) -> Value:
    return _count(a, a.total("COUNT(DISTINCT x)", x=a.r.name(x, hint)))


def _rate(a: SqlAggregate) -> Value:
    r, start = a.results, a.r.dialect.extreme("GREATEST", filter(None, (a.start, a.observed_from)))
    observed = number(r.name(a.elapsed(r, start, a.end), "periods_observed"), is_moderate=True)
    if a.node.argument is None:
        return arithmetic.divide(r, number(a.or_if_empty(a.total("COUNT(*)", "count"), 0), is_moderate=True), observed)
    return arithmetic.divide(r, number(_sum_or_zero(a, a.number)), observed)


def _time_since(a: SqlAggregate, template: str, where: Condition = True) -> Value:
    return number(a.elapsed(a.results, a.total(template, where=where, x=a.records.time), a.now), is_moderate=True)


def _mean_gap(a: SqlAggregate) -> Sql:
    first, last = (a.total(f"{end}(x)", end, x=a.records.time) for end in ("MIN", "MAX"))
    span = a.elapsed(a.results, first, last)
    return a.results.sql("span / NULLIF(n - 1, 0)", span=span, n=a.total("COUNT(*)", "count"))


def _longest_gap(a: SqlAggregate) -> Sql:
    before = a.previous(a.records.time, a.inside, "time_before")
    return a.total("MAX(x)", x=a.elapsed(a.r, before, a.records.time))


def _age_at_latest_value(a: SqlAggregate) -> Sql:
    """Return SQL for each record's age, measured from the window's latest record with a non-null value.

    Ages measured from the prediction time would be larger, and would lose numerical precision.
    """
    latest = a.over(a.r.sql("MAX(x)", x=a.r.dialect.case([(a.inside_with(a.number), a.records.time)])), "latest_time")
    return a.r.name(a.elapsed(a.r, a.records.time, latest), "age")


def _slope(a: SqlAggregate) -> Sql:
    return finite_or_null(a.results, a.total("REGR_SLOPE(x, -age)", x=a.number, age=_age_at_latest_value(a)), a.hint)


def _decay_weight(a: SqlAggregate, half_lives: Sql) -> Sql:
    template = "CASE WHEN age BETWEEN 0 AND oldest THEN POWER(half, age) WHEN age > 0 THEN 0 END"
    return a.r.name(a.r.sql(template, age=a.r.name(half_lives, "age"), oldest=_MOST_HALF_LIVES, half=0.5), "weight")


def _decayed_total(a: SqlAggregate) -> Sql:
    weight = _decay_weight(a, a.elapsed(a.r, a.records.time, a.now))
    if a.node.argument is None:
        return a.or_if_empty(a.total("SUM(x)", x=weight), 0)
    return _sum_or_zero(a, a.r.sql("weight * x", weight=weight, x=a.number))


def _decayed_mean(a: SqlAggregate) -> Sql:
    weight = _decay_weight(a, _age_at_latest_value(a))
    total = _sum(a, a.r.sql("weight * x", weight=weight, x=a.number))
    weights = a.total("SUM(x)", "weight", where=a.r.sql("x IS NOT NULL", x=a.number), x=weight)
    return finite_or_null(a.results, a.results.sql("total / weights", total=total, weights=weights), a.hint)


def _changes(a: SqlAggregate) -> Value:
    # The first record in the window is compared with the last record before the window.
    x = a.value.sql
    before = a.previous(x, all_of(a.passes_filter, a.r.sql("x IS NOT NULL", x=x)), "value_before")
    return _count(a, a.total("COUNT(*)", where=a.r.sql("a <> b", a=x, b=before)))


def _time_in_current(a: SqlAggregate) -> Value:
    x = a.value.sql
    before = a.previous(x, a.inside_with(x), "value_before")
    return _time_since(a, "MAX(x)", a.r.sql("x IS NOT NULL AND COALESCE(x <> before, TRUE)", x=x, before=before))


_SQL: dict[str, Callable[[SqlAggregate], Value | Sql]] = {
    "count": lambda a: _count(a, a.total("COUNT(*)")),
    "sum": lambda a: _sum_or_zero(a, a.number),
    "mean": _mean,
    "min": _min_or_max,
    "max": _min_or_max,
    "range": _range,
    "std": _std,
    "median": lambda a: a.total(a.r.dialect.quantile, x=a.number, q=0.5),
    "quantile": lambda a: a.total(a.r.dialect.quantile, x=a.number, q=float(str(a.node.setting))),
    "n_unique": lambda a: _distinct(a, a.value.sql, "value"),
    "most_common": _most_common,
    "most_common_share": _most_common_share,
    "latest": lambda a: _first_or_latest(a, a.r.dialect.last_by),
    "first": lambda a: _first_or_latest(a, a.r.dialect.first_by),
    "share": lambda a: number(a.total("AVG(CAST(CAST(x AS INT) AS DOUBLE))", x=a.argument.condition()), True),
    "any": lambda a: Value(a.or_if_empty(a.total("BOOL_OR(x)", x=a.argument.condition()), False), Type.FLAG),
    "all": lambda a: Value(a.total("BOOL_AND(x)", x=a.argument.condition()), Type.FLAG),
    "streak": _streak,
    "active_days": lambda a: _distinct(a, a.records.clock.day(a.records.time), "day"),
    "active_weeks": lambda a: _distinct(a, a.records.clock.period_start(a.records.time, "week", 0, "monday"), "monday"),
    "rate": _rate,
    "time_since_latest": lambda a: _time_since(a, "MAX(x)"),
    "time_since_first": lambda a: _time_since(a, "MIN(x)"),
    "mean_gap": _mean_gap,
    "longest_gap": _longest_gap,
    "slope": _slope,
    "decayed_count": _decayed_total,
    "decayed_sum": _decayed_total,
    "decayed_mean": _decayed_mean,
    "changes": _changes,
    "time_in_current": _time_in_current,
}
