"""The SQL of each aggregate in `definitions.rules.AGGREGATES`."""

from collections.abc import Callable
from dataclasses import replace

from plainfeat.backends.sql import times
from plainfeat.backends.sql.dialects import Sql, all_of
from plainfeat.backends.sql.formulas import arithmetic
from plainfeat.backends.sql.formulas.arithmetic import number
from plainfeat.backends.sql.values import TIMES, Type, Value, finite, sort_keys
from plainfeat.backends.sql.windows.frames import WindowFrame, ranked
from plainfeat.definitions.ordering import levels_of, place_among
from plainfeat.kernels.inputs import CANCELLED

# After this many half-lives a weight is 0 for any purpose, and PostgreSQL would soon raise an underflow.
_MOST_HALF_LIVES = 800


def summarise(cut: WindowFrame) -> Value:
    value = _SQL[cut.node.function](cut)
    return value if isinstance(value, Value) else number(value)


def _count(c: WindowFrame, total: Sql) -> Value:
    return Value(c.otherwise(total, 0), Type.COUNT)


def _sum(c: WindowFrame, x: Sql, empty: Sql | None = None) -> Sql:
    total, size = c.total("SUM(x)", "total", x=x), c.total("SUM(ABS(x))", "size", x=x)
    r = c.results
    # Where the absolute total overflows, the total is not to be trusted.
    is_finite, rounding = r.sql(r.dialect.is_finite, x=size), r.sql("size * part", size=size, part=CANCELLED)
    branches = [(r.sql("x IS NULL", x=size), empty), (r.sql("NOT x", x=is_finite), None)]
    return r.dialect.case([*branches, (r.sql("ABS(total) > rounding", total=total, rounding=rounding), total)], 0)


def _sum_or_zero(c: WindowFrame, x: Sql) -> Sql:
    return c.results.name(_sum(c, x, c.r.dialect.case([(c.is_seen, 0)])), c.hint)


def _mean(c: WindowFrame) -> Sql:
    total = c.results.name(_sum(c, c.number), f"{c.hint}_sum")
    # Equal values have exactly that mean, whatever their sum rounds to.
    phrase = "CASE WHEN lowest = highest THEN lowest ELSE total / NULLIF(n, 0) END"
    return c.results.sql(phrase, total=total, n=c.total("COUNT(x)", "count", x=c.number), **_ends(c))


def _ends(c: WindowFrame) -> dict[str, Sql]:
    return {"lowest": c.total("MIN(x)", "min", x=c.number), "highest": c.total("MAX(x)", "max", x=c.number)}


def _share(c: WindowFrame) -> Value:
    return number(c.total("AVG(CAST(CAST(x AS INT) AS DOUBLE))", x=c.argument.condition()), is_moderate=True)


def _extreme(c: WindowFrame) -> Value | Sql:
    if levels := levels_of(c.node.argument, c.node.table, {}, c.records.scope.stored_levels):
        places = c.records.scope.value(place_among(c.argument.node, levels)).sql
        place, r = c.total(f"{c.node.function.upper()}(x)", x=c.r.name(places, "place")), c.results
        level = r.dialect.case((r.sql("a = b", a=place, b=n), level) for n, level in enumerate(levels, 1))
        return Value(level, Type.TEXT if isinstance(levels[0], str) else Type.EXACT)
    function, kind, dialect = c.node.function.upper(), c.argument.type, c.r.dialect
    if kind not in TIMES | {Type.UNKNOWN}:
        return c.total(f"{function}(x)", x=c.number)
    x = c.value.sql
    if kind is Type.UNKNOWN and dialect.is_strict:
        phrase = dialect.first_by if function == "MIN" else dialect.last_by
        return replace(c.value, sql=c.total(phrase, also=c.r.sql("x IS NOT NULL", x=x), x=x, place=x))
    return replace(c.value, sql=c.total(f"{function}(x)", x=x))


def _range(c: WindowFrame) -> Value:
    ends = _ends(c)
    return arithmetic.subtract(c.results, number(ends["highest"]), number(ends["lowest"]))


def _std(c: WindowFrame) -> Sql:
    # Rounding can leave equal values a tiny spread, which a ratio would then blow up.
    phrase = "CASE WHEN lowest = highest THEN spread * 0 ELSE spread END"
    spread = c.results.sql(phrase, spread=c.total("STDDEV_SAMP(x)", "stddev_samp", x=c.number), **_ends(c))
    return finite(c.results, spread, c.hint)


def _quantile(c: WindowFrame, q: float) -> Sql:
    return c.total(c.r.dialect.quantile, x=c.number, q=float(q))


def _picked(c: WindowFrame, phrase: str) -> Value:
    return replace(c.value, sql=c.total(phrase, x=c.value.sql, place=c.records.place()))


def _frequency(c: WindowFrame) -> Sql:
    """How many records inside have this record's value."""
    return c.over(c.r.sql("COUNT(x)", x=c.r.dialect.case([(c.inside, c.value.sql)])), "frequency", c.value.sql)


def _most_common(c: WindowFrame) -> Value:
    order = [(_frequency(c), True), *((key, False) for key in sort_keys(c.r, c.value))]
    rank, x = ranked(c.r, c.records.group, order, "commonness"), c.value.sql
    return replace(c.value, sql=c.total(c.r.dialect.first_by, also=c.having(x), x=x, place=rank))


def _most_common_share(c: WindowFrame) -> Sql:
    most, n = c.total("MAX(x)", "most", x=_frequency(c)), c.total("COUNT(x)", "count", x=c.value.sql)
    return c.results.sql("CAST(most AS DOUBLE) / NULLIF(n, 0)", most=most, n=n)


def _streak(c: WindowFrame) -> Value:
    r, holds, place = c.r, c.r.name(c.argument.condition(), "condition"), c.records.place()
    broken = r.dialect.case([(all_of(c.inside, r.sql("NOT x", x=holds)), place)])
    last_break = c.over(r.sql("MAX(x)", x=broken), "last_break")
    since = r.sql("holds AND place > COALESCE(last_break, 0)", holds=holds, place=place, last_break=last_break)
    return _count(c, c.total("COUNT(*)", also=since))


def _active_days(c: WindowFrame) -> Value:
    day = c.r.name(c.records.clock.day(c.records.time), "day")
    return _count(c, c.total("COUNT(DISTINCT x)", x=day))


def _active_weeks(c: WindowFrame) -> Value:
    monday = c.r.name(c.records.clock.period_start(c.records.time, "week", 0, "monday"), "monday")
    return _count(c, c.total("COUNT(DISTINCT x)", x=monday))


def _rate(c: WindowFrame) -> Value:
    r, starts = c.results, [start for start in (c.start, c.observed_from) if start is not None]
    start = r.dialect.call("GREATEST", starts) if starts[1:] else starts[0]
    observed = number(r.name(times.elapsed(r, start, c.end, c.unit_seconds), "periods_observed"), is_moderate=True)
    if c.node.argument is None:
        return arithmetic.divide(r, number(c.otherwise(c.total("COUNT(*)", "count"), 0), is_moderate=True), observed)
    return arithmetic.divide(r, number(_sum_or_zero(c, c.number)), observed)


def _age(c: WindowFrame, time: Sql) -> Value:
    return number(times.elapsed(c.results, time, c.now, c.unit_seconds), is_moderate=True)


def _mean_gap(c: WindowFrame) -> Sql:
    first, last = (c.total(f"{end}(x)", end, x=c.records.time) for end in ("MIN", "MAX"))
    covered = times.elapsed(c.results, first, last, c.unit_seconds)
    return c.results.sql("covered / NULLIF(n - 1, 0)", covered=covered, n=c.total("COUNT(*)", "count"))


def _longest_gap(c: WindowFrame) -> Sql:
    before = c.previous(c.records.time, c.inside, "time_before")
    return c.total("MAX(x)", x=times.elapsed(c.r, before, c.records.time, c.unit_seconds))


def _since_latest_value(c: WindowFrame, x: Sql) -> Sql:
    """Each record's age at the latest record that has a value. It keeps more digits than its age at the row's time."""
    latest = c.over(c.r.sql("MAX(x)", x=c.r.dialect.case([(c.having(x), c.records.time)])), "latest_time")
    return c.r.name(times.elapsed(c.r, c.records.time, latest, c.unit_seconds), "age")


def _slope(c: WindowFrame) -> Sql:
    age = _since_latest_value(c, c.number)
    slope = c.total("REGR_SLOPE(x, -age)", x=c.number, age=age)
    return finite(c.results, slope, c.hint)


def _weight(c: WindowFrame, half_lives: Sql) -> Sql:
    phrase = "CASE WHEN age BETWEEN 0 AND oldest THEN POWER(half, age) WHEN age > 0 THEN 0 END"
    return c.r.name(c.r.sql(phrase, age=c.r.name(half_lives, "age"), oldest=_MOST_HALF_LIVES, half=0.5), "weight")


def _decayed_total(c: WindowFrame) -> Sql:
    weight = _weight(c, times.elapsed(c.r, c.records.time, c.now, c.unit_seconds))
    if c.node.argument is None:
        return c.otherwise(c.total("SUM(x)", x=weight), 0)
    return _sum_or_zero(c, c.r.sql("weight * x", weight=weight, x=c.number))


def _decayed_mean(c: WindowFrame) -> Sql:
    weight = _weight(c, _since_latest_value(c, c.number))
    total = _sum(c, c.r.sql("weight * x", weight=weight, x=c.number))
    weights = c.total("SUM(x)", "weight", also=c.having(c.number), x=weight)
    return finite(c.results, c.results.sql("total / weights", total=total, weights=weights), c.hint)


def _changes(c: WindowFrame) -> Value:
    """The first record inside is set against the last before the window."""
    x = c.value.sql
    before = c.previous(x, all_of(c.passes, c.r.sql("x IS NOT NULL", x=x)), "value_before")
    return _count(c, c.total("COUNT(*)", also=c.r.sql("a <> b", a=x, b=before)))


def _time_in_current(c: WindowFrame) -> Value:
    x = c.value.sql
    starts_run = c.r.sql(
        "x IS NOT NULL AND COALESCE(x <> before, TRUE)", x=x, before=c.previous(x, c.having(x), "value_before")
    )
    return _age(c, c.total("MAX(x)", also=starts_run, x=c.records.time))


_SQL: dict[str, Callable[[WindowFrame], Value | Sql]] = {
    "count": lambda c: _count(c, c.total("COUNT(*)")),
    "sum": lambda c: _sum_or_zero(c, c.number),
    "mean": _mean,
    "min": _extreme,
    "max": _extreme,
    "range": _range,
    "std": _std,
    "median": lambda c: _quantile(c, 0.5),
    "quantile": lambda c: _quantile(c, float(str(c.node.setting))),
    "n_unique": lambda c: _count(c, c.total("COUNT(DISTINCT x)", x=c.value.sql)),
    "most_common": _most_common,
    "most_common_share": _most_common_share,
    "latest": lambda c: _picked(c, c.r.dialect.last_by),
    "first": lambda c: _picked(c, c.r.dialect.first_by),
    "share": _share,
    "any": lambda c: Value(c.otherwise(c.total("BOOL_OR(x)", x=c.argument.condition()), False), Type.FLAG),
    "all": lambda c: Value(c.total("BOOL_AND(x)", x=c.argument.condition()), Type.FLAG),
    "streak": _streak,
    "active_days": _active_days,
    "active_weeks": _active_weeks,
    "rate": _rate,
    "time_since_latest": lambda c: _age(c, c.total("MAX(x)", x=c.records.time)),
    "time_since_first": lambda c: _age(c, c.total("MIN(x)", x=c.records.time)),
    "mean_gap": _mean_gap,
    "longest_gap": _longest_gap,
    "slope": _slope,
    "decayed_count": _decayed_total,
    "decayed_sum": _decayed_total,
    "decayed_mean": _decayed_mean,
    "changes": _changes,
    "time_in_current": _time_in_current,
}
