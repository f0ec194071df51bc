"""A label is missing, not 0, where the value was not recorded. Anywhere else, no record is 0."""

from datetime import date, datetime

import holidays
import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.api.requests.request import read_data
from plainfeat.inference.columns.cleaning import find_sentinels
from plainfeat.storage.options import DEFAULTS

LOG = pf.Events("log", key="k", time="t")
RUNS = pf.Events("log", key="k", time="t", time_unit="run")
DAILY = LOG.next("1d").sum("v")


@pytest.fixture
def random(seed):
    return np.random.default_rng(seed)


def series(random, every="1d", periods=800, entities=1, zone=None, start=datetime(2021, 3, 1)):
    """Each entity has a record every period, with a value near 60. One in ten of them is marked "lost"."""
    times = pl.datetime_range(start, datetime(2040, 1, 1), every, time_zone=zone, eager=True)[:periods]
    log = pl.DataFrame({"k": np.arange(entities)}).join(times.to_frame("t"), how="cross")
    is_lost = pl.Series(random.random(len(log)) < 0.1) & (log["t"] > times[0])
    return log.with_columns(v=random.normal(60, 5, len(log)), lost=is_lost)


def labelled(log, target, table=LOG, **options):
    return read_data(table, {"log": log}, DEFAULTS.updated(options), target=target, own=[], infers_tables=False).problem


def labels(log, target, table=LOG, **options):
    problem = labelled(log, target, table, **options)
    return dict(zip(problem.places.tolist(), problem.labels, strict=True))


def assert_only_whole_windows_are_kept(whole, damaged, target, least=0.3):
    def by_row(log):
        problem = labelled(log, target)
        rows = zip(problem.rows.column("k"), problem.at, strict=True)
        return dict(zip(rows, problem.labels, strict=True))

    truth, kept = by_row(whole), by_row(damaged)
    assert kept == pytest.approx({row: truth[row] for row in kept})
    assert least * len(truth) < len(kept) < len(truth)


def is_never_missing(log, target=DAILY, table=LOG, **options):
    return all("not yet settled" in note for note in labelled(log, target, table, **options).notes)


@pytest.mark.parametrize(
    ("shape", "horizon"),
    [
        ({}, "1d"),
        ({"entities": 30, "periods": 150}, "7d"),
        ({"every": "1h", "zone": "Europe/Madrid"}, "1h"),
        ({"every": "15m", "periods": 3_000}, "1h"),
        ({"zone": "America/Chicago"}, "1d"),
        ({"every": "1w", "periods": 150, "entities": 5}, "1w"),
        ({"every": "1mo", "periods": 30, "entities": 60}, "3mo"),
        ({"every": "1mo", "periods": 40, "entities": 20, "start": datetime(2021, 1, 31)}, "1mo"),
    ],
)
def test_a_window_with_a_skipped_or_blank_period_has_no_label(random, shape, horizon):
    whole, target = series(random, **shape), LOG.next(horizon).sum("v")
    assert_only_whole_windows_are_kept(whole, whole.filter(~pl.col("lost")), target)
    assert_only_whole_windows_are_kept(whole, whole.with_columns(v=pl.when(~pl.col("lost")).then("v")), target)


@pytest.mark.parametrize(
    "target", [DAILY > 55, DAILY / 2 - LOG.last("1d").count() * 0, LOG.next("1d").sum(col("v") * 3)], ids=repr
)
def test_so_has_a_formula_of_such_a_total(random, target):
    whole = series(random)
    assert_only_whole_windows_are_kept(whole, whole.filter(~pl.col("lost")), target)


def test_a_code_for_no_reading_is_a_blank_however_common(random):
    whole = series(random)
    coded = whole.with_columns(v=pl.when(pl.Series(random.random(800) < 0.6)).then(-999).otherwise("v"))
    assert_only_whole_windows_are_kept(whole, coded, LOG.next("1d").sum(col("v") / 1_000))


def test_readings_at_any_time_of_day_and_busy_logs_are_judged_by_the_day(random):
    for each_day in (1, 40):
        whole = pl.concat([series(random, periods=200)] * each_day)
        whole = whole.with_columns(pl.col("t") + pl.duration(seconds=pl.Series(random.integers(1, 86_400, len(whole)))))
        assert_only_whole_windows_are_kept(whole, whole.filter(~pl.col("lost")), DAILY)


def test_skips_are_told_from_closed_sundays_in_the_same_log(random):
    whole = series(random).filter(pl.col("t").dt.weekday() < 7)
    kept = labelled(whole.filter(~pl.col("lost")), DAILY)
    is_sunday = (kept.rows.column("at").dt.weekday() == 7).to_numpy()
    assert ((kept.labels == 0).to_numpy() == is_sunday).all() and is_sunday.sum() > 110


def _days(country):
    return list(holidays.country_holidays(country, years=range(2021, 2024), observed=False))


T = pl.col("t").dt


@pytest.mark.parametrize(
    ("shape", "is_closed"),
    [
        ({}, T.weekday() > 5),
        ({"entities": 7, "periods": 100}, T.weekday() == pl.col("k") + 1),
        ({}, (T.month() == 12) & (T.day() == 25)),
        ({}, T.date().is_in(_days("DE")) | (T.weekday() == 7)),
        ({"periods": 700}, T.date().is_in(_days("US"))),
        ({}, T.month() == 8),
        ({"every": "30m", "periods": 2_000}, ~T.time().is_between(pl.time(8, 30), pl.time(18))),
        ({"every": "1w", "periods": 200}, T.week() == 32),
        ({"entities": 20, "periods": 100}, T.ordinal_day() > 110 + 5 * pl.col("k")),
    ],
)
def test_a_closure_by_the_calendar_or_a_customer_who_has_left_is_0(random, shape, is_closed):
    assert is_never_missing(series(random, **shape).filter(~is_closed))


@pytest.mark.parametrize(("rate", "price"), [(0.3, 1), (1.5, 12.5), (3, 1), (5, 40)])
def test_a_slow_sellers_empty_days_are_0(random, rate, price):
    log = series(random, entities=10, periods=200).with_columns(v=random.poisson(rate, 2_000) * price)
    assert is_never_missing(log.filter(pl.col("v") > 0))


def test_a_regular_visitor_who_pays_a_fixed_fee_has_days_of_0(random):
    log = series(random, entities=10, periods=200).with_columns(v=8.5)
    assert is_never_missing(log.filter(random.random(2_000) < 0.55))


def test_a_count_a_filled_total_and_a_column_that_is_blank_by_design_keep_their_0(random):
    whole = series(random)
    assert is_never_missing(whole.filter(~pl.col("lost")), LOG.next("1d").count())
    assert is_never_missing(whole.filter(~pl.col("lost")), DAILY.fill_null(0))
    assert is_never_missing(whole, LOG.where(~col("lost")).next("1d").sum("v"))
    assert is_never_missing(whole.with_columns(v=pl.when("lost").then("v")))


def test_among_orders_only_a_window_that_is_mostly_blank_has_no_label(random):
    orders = series(random, "1h", 9_000, 20).sample(fraction=0.004, seed=1)
    orders = orders.with_columns(v=pl.when(~pl.col("lost")).then("v"))
    month = LOG.next("1mo")
    blank, kept = labels(orders, month.share(col("lost")).fill_null(0)), labels(orders, month.sum("v"))
    assert set(kept) == {row for row, share in blank.items() if share <= 0.5} != set(blank)


def machines(random, count=40):
    lives = random.integers(30, 120, count)
    log = pl.DataFrame({"k": np.arange(count), "life": lives}).with_columns(t=pl.int_ranges(1, pl.col("life") + 1))
    log = log.explode("t")
    return log.with_columns(v=random.uniform(20, 22, len(log)), failed=pl.col("t") == pl.col("life"))


def test_a_total_needs_its_whole_window_within_the_entitys_own_clock(random):
    log = machines(random)
    for given in (log, log.filter(random.random(len(log)) > 0.05)):
        assert labelled(given, RUNS.next(5).sum("v"), RUNS).labels.min() >= 100


def test_a_busy_log_with_uneven_steps_has_an_end_too(random):
    log = machines(random)
    uneven = pl.concat([log, log]).with_columns(pl.col("t") - random.random(2 * len(log)))
    assert labelled(uneven, RUNS.next(5).sum("v"), RUNS).labels.min() > 150


def test_a_log_of_failures_ends_with_the_log_that_gives_the_rows(random):
    log, failures = machines(random), pf.Events("failures", key="k", time="t", time_unit="run")
    tables = {"log": log, "failures": log.filter("failed")}
    model = pf.fit({"age": RUNS.count()}, RUNS, tables, failures.next(5).count() > 0)
    assert model.training_target.count() <= len(log) / 5


def test_whether_the_end_comes_can_still_be_asked_until_it_has_come(random):
    log = machines(random)
    for ending in (RUNS.next(5).count() < 5, RUNS.next(5).sum("failed") > 0, RUNS.next(5).any(col("failed"))):
        problem = labelled(log, ending, RUNS)
        lives = log.unique("k").sort("k")["life"].gather(problem.rows.column("k"))
        assert (problem.at // 86_400_000_000 <= lives.to_numpy() + 1).all() and problem.labels.sum() >= 30


def test_rare_events_a_shared_clock_and_a_declared_end_keep_their_0(random):
    log, total = machines(random), RUNS.next(5).sum("v")
    assert is_never_missing(log.sample(fraction=0.1, seed=0), total, RUNS)
    assert is_never_missing(log.filter(pl.col("t") < 60), total, RUNS)
    assert is_never_missing(log, total, RUNS, split="time")
    watched = pf.Events("log", key="k", time="t", time_unit="run", observed_until=120)
    assert is_never_missing(log, watched.next(5).sum("v"), watched)


def test_the_summary_evaluate_and_refit_follow_the_rule(random):
    log = series(random, periods=300).with_columns(pl.col("t").dt.date())
    tables = {"log": log.filter(~pl.col("lost") | (pl.col("t") > date(2021, 12, 20)))}
    model = pf.fit({"level": LOG.last("7d").mean("v")}, LOG, tables, DAILY)
    assert f"Dropped {300 - tables['log'].height} rows with blank or skipped readings" in model.summary(400)
    assert model.evaluate(pf.snapshots(LOG, tables, "day"), tables)["mae"] < 5
    assert model.refit(None, tables).training_target.min() > 40


def test_the_search_reads_no_lost_reading_as_0(random):
    log = series(random).with_columns(pl.col("v") + 30 * (pl.int_range(800) / 40).sin() + 20 * (T.weekday() > 5))
    model = pf.discover(LOG, {"log": log.filter(random.random(800) > 0.02)}, target=DAILY)
    sentences = [feature.describe() for feature in model.features.values()]
    assert not any(word in sentence.lower() for sentence in sentences for word in ("total", "number of"))


@pytest.mark.parametrize(
    ("make", "top", "is_code"),
    [
        (lambda r: r.choice([0.99, 1.29, 1.49, 1.79, 1.99, 2.49, 2.79, 2.99], 900), 9.99, False),
        (lambda r: r.integers(3, 20, 900) + 0.99, 99.99, False),
        (lambda r: r.choice([3.5, 4, 6.25, 7, 9.5, 12, 12.5, 15, 18], 900), 99.99, False),
        (lambda r: r.integers(1, 12, 900) * 10, 999, False),
        (lambda r: r.uniform(5, 40, 900).round(2), 99.99, False),
        (lambda r: r.integers(18, 50, 900), 99, False),
        (lambda r: r.integers(3, 40, 900) + 0.99, 99_999, True),
        (lambda r: r.integers(0, 21, 900), 99, True),
        (lambda r: r.normal(22, 4, 900).round(1), 99.99, True),
        (lambda r: r.normal(8, 8, 900).round(2), 99.99, True),
        (lambda r: r.exponential(0.4, 900).round(2), 99.99, True),
        (lambda r: r.gamma(3, 3, 900).round(1), 999.9, True),
    ],
)
def test_nines_are_a_code_among_measurements_and_a_value_among_prices(random, make, top, is_code):
    assert find_sentinels(np.append(make(random), [top] * 60).astype(float)) == ((top,) if is_code else ())
