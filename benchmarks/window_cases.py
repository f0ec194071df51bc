"""What `windows.py` times: one feature each, as plainfeat says it and as the other tools do."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import polars as pl
from window_data import DAY, Shape

import plainfeat as pf

at, time, x, kind, flag = map(pl.col, ("at", "time", "x", "kind", "flag"))
LOG = pf.Events("log", key="key", time="time")
LATE_LOG = pf.Events("log", key="key", time="time", known="known")


@dataclass(frozen=True)
class Window:
    """Its bounds, from `at`. `latest` and `first` keep only so many records, and `frame` is the same window in SQL.

    With several `weeks`, the value is the average of so many windows, each a week before the other.
    """

    start: pl.Expr | None
    end: pl.Expr = field(default_factory=lambda: at)
    latest: int | None = None
    days: int | None = None
    frame: str | None = None
    first: int | None = None
    weeks: int = 1


def last(days: int) -> Window:
    frame = f"RANGE BETWEEN INTERVAL {days} DAYS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING"
    return Window(at - pl.duration(days=days), days=days, frame=frame)


@dataclass(frozen=True)
class Case:
    """Each of the last six fields is a recipe for one method in `window_peers`, where that method can do it.

    of_records: an aggregate of one window's records.
    of_bounds: a formula of the window's bounds in the sorted log, such as a difference of running totals.
    rolling: the name in one of Polars' rolling_*_by methods.
    as_of: a formula of the latest record.
    sql: a window function.
    open_from: the column from whose time a record counts, until that of `closed`.
    """

    feature: pf.Feature
    reads: tuple[str, ...] = ()
    window: Window = field(default_factory=lambda: last(30))
    shape: Shape = field(default_factory=Shape)
    where: pl.Expr | None = None
    of_records: pl.Expr | None = None
    of_bounds: Callable[["Bounds"], pl.Expr] | None = None
    rolling: str | None = None
    as_of: pl.Expr | None = None
    sql: str | None = None
    open_from: str | None = None


@dataclass(frozen=True)
class Bounds:
    """Expressions over the rows, whose columns `lo` and `hi` are positions in the sorted `log`."""

    log: pl.DataFrame

    @property
    def size(self) -> pl.Expr:
        return (pl.col("hi") - pl.col("lo")).cast(pl.Int64)

    def read(self, value: pl.Expr, place: pl.Expr) -> pl.Expr:
        return pl.lit(self.log.select(value).to_series()).gather(place)

    def first(self, value: pl.Expr) -> pl.Expr:
        return self.read(value, pl.when(self.size > 0).then("lo"))

    def last(self, value: pl.Expr) -> pl.Expr:
        return self.read(value, pl.when(self.size > 0).then(pl.col("hi") - 1))

    def total(self, value: pl.Expr) -> pl.Expr:
        running = self.log.select(value.cum_sum()).to_series()
        running = pl.lit(pl.concat([pl.Series([0], dtype=running.dtype), running], rechunk=True))
        return running.gather("hi") - running.gather("lo")

    def mean(self, value: pl.Expr) -> pl.Expr:
        return pl.when(self.size > 0).then(self.total(value) / self.size)

    def runs(self, value: pl.Expr) -> pl.Expr:
        run = (value != value.shift()).fill_null(True).cum_sum()
        return (self.last(run) - self.first(run) + 1).fill_null(0)


def days(elapsed: pl.Expr) -> pl.Expr:
    return elapsed.dt.total_microseconds() / DAY


def streak(b: Bounds) -> pl.Expr:
    since_miss = pl.col("hi") - b.last(pl.when(~flag).then(pl.int_range(1, pl.len() + 1)).forward_fill().fill_null(0))
    return pl.min_horizontal(since_miss, b.size)


def time_in_current(b: Bounds) -> pl.Expr:
    run_start = pl.when((kind != kind.shift()).fill_null(True)).then(pl.int_range(pl.len())).forward_fill()
    return days(at - b.read(time, pl.when(b.size > 0).then(pl.max_horizontal(b.last(run_start), "lo"))))


month, weight, age = LOG.last("30d"), 0.5 ** (days(at - time) / 7), days(at - time)
is_change = (kind != kind.shift()) & (pl.col("key") == pl.col("key").shift())

AGGREGATES = {
    "count": Case(month.count(), of_bounds=lambda b: b.size, sql="count(is_event)"),
    "sum": Case(
        month.sum("x"),
        ("x",),
        of_records=x.sum(),
        of_bounds=lambda b: b.total(x),
        sql="coalesce(sum(x) OVER w, 0)",
    ),
    "mean": Case(month.mean("x"), ("x",), of_bounds=lambda b: b.mean(x), rolling="mean", sql="avg(x)"),
    "min": Case(month.min("x"), ("x",), of_records=x.min(), rolling="min", sql="min(x)"),
    "max": Case(month.max("x"), ("x",), of_records=x.max(), rolling="max", sql="max(x)"),
    "range": Case(month.range("x"), ("x",), of_records=x.max() - x.min()),
    "std": Case(month.std("x"), ("x",), of_records=x.std(), rolling="std", sql="stddev_samp(x)"),
    "median": Case(month.median("x"), ("x",), of_records=x.median(), rolling="median", sql="median(x)"),
    "quantile": Case(
        month.quantile("x", 0.9), ("x",), of_records=x.quantile(0.9, "linear"), sql="quantile_cont(x, 0.9)"
    ),
    "n_unique": Case(month.n_unique("kind"), ("kind",), of_records=kind.n_unique(), sql="count(DISTINCT kind)"),
    "most_common": Case(month.most_common("kind"), ("kind",), of_records=kind.mode().min()),
    "most_common_share": Case(
        month.most_common_share("kind"), ("kind",), of_records=kind.unique_counts().max() / pl.len()
    ),
    "latest": Case(month.latest("x"), ("x",), of_bounds=lambda b: b.last(x), as_of=x),
    "first": Case(month.first("x"), ("x",), of_bounds=lambda b: b.first(x)),
    "share": Case(month.share("flag"), ("flag",), of_bounds=lambda b: b.mean(flag)),
    "any": Case(month.any("flag"), ("flag",), of_bounds=lambda b: b.total(flag) > 0),
    "all": Case(month.all("flag"), ("flag",), of_bounds=lambda b: b.mean(flag) == 1),
    "streak": Case(month.streak("flag"), ("flag",), of_bounds=streak),
    "active_days": Case(month.active_days(), ("time",), of_bounds=lambda b: b.runs(time.to_physical() // DAY)),
    "active_weeks": Case(
        month.active_weeks(), ("time",), of_bounds=lambda b: b.runs((time.to_physical() // DAY + 3) // 7)
    ),
    "rate": Case(month.rate(per="7d"), of_bounds=lambda b: b.size * 7 / 30),
    "time_since_latest": Case(
        month.time_since_latest(), ("time",), of_bounds=lambda b: days(at - b.last(time)), as_of=age
    ),
    "time_since_first": Case(month.time_since_first(), ("time",), of_bounds=lambda b: days(at - b.first(time))),
    "mean_gap": Case(
        month.mean_gap(),
        ("time",),
        of_bounds=lambda b: pl.when(b.size > 1).then(days(b.last(time) - b.first(time)) / (b.size - 1)),
    ),
    "longest_gap": Case(month.longest_gap(), ("time",), of_records=days(time.diff().max())),
    "slope": Case(
        month.slope("x"),
        ("time", "x"),
        of_records=-((age - age.mean()) * (x - x.mean())).sum() / ((age - age.mean()) ** 2).sum(),
    ),
    "decayed_count": Case(month.decayed_count("7d"), ("time",), of_records=weight.sum()),
    "decayed_sum": Case(month.decayed_sum("x", "7d"), ("time", "x"), of_records=(weight * x).sum()),
    "decayed_mean": Case(month.decayed_mean("x", "7d"), ("time", "x"), of_records=(weight * x).sum() / weight.sum()),
    "changes": Case(month.changes("kind"), ("kind", "key"), of_bounds=lambda b: b.total(is_change.fill_null(False))),
    "time_in_current": Case(month.time_in_current(of="kind"), ("kind", "time"), of_bounds=time_in_current),
}

# Everything else varies a sum, for which running totals give the other tools their quickest way.
SUM, MAX, MEDIAN = (AGGREGATES[name] for name in ("sum", "max", "median"))
this_month = at.dt.truncate("1mo")


def sum_over(records: object, window: Window, **more: object) -> Case:
    return replace(SUM, feature=records.sum("x"), window=window, **more)


same_day = LOG.same_period("1d", ago="1w")
week_ago = Window(
    last(7).start, last(6).start, frame="RANGE BETWEEN INTERVAL 7 DAYS PRECEDING AND INTERVAL 6 DAYS PRECEDING"
)
INVOICES = pf.Events("log", key="key", time="time", columns={"due": pf.Column(scheduled=True)})
WITH_CLOSINGS = Shape(has_closings=True)

WINDOWS = {
    "last 1d": sum_over(LOG.last("1d"), last(1)),
    "last 365d": sum_over(LOG.last("365d"), last(365)),
    "last 1mo": sum_over(LOG.last("1mo"), Window(at.dt.offset_by("-1mo"))),
    "earlier": replace(SUM, feature=SUM.feature.earlier(), window=Window(last(60).start, last(30).start)),
    "previous_calendar": sum_over(LOG.previous_calendar("month"), Window(this_month.dt.offset_by("-1mo"), this_month)),
    "last_events": sum_over(LOG.last_events(10), Window(None, latest=10)),
    "first_events": sum_over(LOG.first_events(20), Window(None, first=20)),
    "same_period": sum_over(same_day, week_ago),
    "usual": Case(same_day.sum("x").usual(8), ("x",), replace(week_ago, weeks=8), of_bounds=SUM.of_bounds),
    "still_open": Case(INVOICES.still_open("closed").sum("x"), shape=WITH_CLOSINGS, open_from="time"),
    "overdue": Case(INVOICES.overdue("due", "closed").sum("x"), shape=WITH_CLOSINGS, open_from="due"),
    "all history": sum_over(LOG, Window(None)),
    "next": sum_over(LOG.next("30d"), Window(at, at + pl.duration(days=30))),
    "filtered": sum_over(month.where("flag"), last(30), where=flag),
}
INPUTS = {
    "pandas": replace(SUM, shape=Shape(source="pandas")),
    "parquet": replace(SUM, shape=Shape(source="parquet")),
    "shuffled": replace(SUM, shape=Shape(is_shuffled=True)),
    "text keys": replace(SUM, shape=Shape(has_text_keys=True)),
    "late": sum_over(LATE_LOG.last("30d"), last(30), shape=Shape(is_late=True)),
    "late, max": replace(MAX, feature=LATE_LOG.last("30d").max("x"), shape=Shape(is_late=True)),
    "late, median": replace(MEDIAN, feature=LATE_LOG.last("30d").median("x"), shape=Shape(is_late=True)),
    "one series": sum_over(
        pf.Events("log", key=None, time="time").last("30d"), last(30), shape=Shape(is_one_series=True)
    ),
    "busy key, still_open": replace(WINDOWS["still_open"], shape=Shape(has_closings=True, has_busy_key=True)),
    "busy key": replace(SUM, shape=Shape(has_busy_key=True)),
    "busy key, max": replace(MAX, shape=Shape(has_busy_key=True)),
    # Polars' rolling median slows down with the length of the window.
    "busy key, median": replace(MEDIAN, shape=Shape(has_busy_key=True), rolling=None),
    "busy key, n_unique": replace(AGGREGATES["n_unique"], shape=Shape(has_busy_key=True)),
}
CASES = AGGREGATES | WINDOWS | INPUTS
