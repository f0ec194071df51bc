from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from inference import businesses, flat_tables

import plainfeat as pf
from plainfeat.inference.columns.cleaning import find_sentinels

FAMILIES = {
    businesses.overwritten: businesses.OVERWRITTEN,
    businesses.updated: businesses.UPDATED,
    flat_tables.filled_in: flat_tables.FILLED_IN,
    flat_tables.restated: flat_tables.RESTATED,
    flat_tables.cut: flat_tables.CUTS,
    flat_tables.computed: flat_tables.COMPUTED,
    flat_tables.observed: flat_tables.OBSERVED,
}
KINDS = [(make, kind) for make, kinds in FAMILIES.items() for kind in kinds]


@pytest.mark.parametrize("place", range(len(KINDS)), ids=[kind for _, kind in KINDS])
def test_hindsight_is_left_out_and_its_sound_twin_loses_nothing(place):
    make, kind = KINDS[place]
    planted = make(kind, place, True)
    assert planted.left_out() == planted.planted
    assert make(kind, place, False).left_out() == set()


@pytest.mark.parametrize(
    ("kind", "year"), [("total amount", 1900), ("closed", 1900), ("closed", 9999), ("time of update", 9999)]
)
def test_placeholder_dates_in_a_log_do_not_hide_hindsight(kind, year):
    make = businesses.overwritten if kind in businesses.OVERWRITTEN else businesses.updated
    case = make(kind, list(FAMILIES[make]).index(kind), True)
    name, log = next(iter(case.tables.items()))
    times = log.to_series(1).scatter(range(0, log.height, 50), datetime(year, 1, 1))
    assert replace(case, tables=case.tables | {name: log.with_columns(times)}).left_out() == case.planted


def test_a_date_of_leaving_that_is_filled_in_after_a_long_silence_is_left_out():
    b = businesses.Business(0)
    last = b.latest(b.day)
    assert b.case({"x": businesses.moments(np.where(last < b.today - 90, last, np.nan))}).left_out() == {"x"}


def test_the_days_since_the_very_last_record_are_left_out_although_they_differ_by_row():
    b = businesses.Business(0)
    case = b.case({"x": b.latest(b.day)}, pasted=True)
    rows = case.rows.with_columns(x=((pl.col("at") - businesses.START).dt.total_days() - pl.col("x")).floor())
    assert replace(case, rows=rows).left_out() == {"x"}


@pytest.mark.parametrize("seed", range(8))
def test_a_sentinel_is_found_however_common_and_an_honest_heap_is_not(seed):
    for is_planted in (True, False):
        numbers, codes = flat_tables.measurements(seed, is_planted)
        assert set(find_sentinels(numbers)) == set(codes)


def test_the_summary_names_the_column_and_include_brings_it_back():
    case = flat_tables.filled_in("amount, else 0", 0, True)
    model = case.discover()
    assert "x" not in model.features and case.findings()[0].words in " ".join(model.summary(1_000).split())
    kept = case.discover(include=["x"])
    assert "x" in kept.features and "The score may not hold on new data." in kept.summary(1_000)


def test_a_class_that_lies_apart_in_a_column_is_named_and_the_column_stays():
    (finding,) = flat_tables.cut("as measured", 3, False).request().problem.checks
    assert '"size" alone tells a class apart' in finding.words and not finding.left_out


@pytest.mark.parametrize("coding", [["Ost", "West", "Süd"], [0, 2, 1], [3, 1, 2]])
def test_a_valley_that_one_breed_keeps_to_stays(coding):
    random = np.random.default_rng(0)
    breed = random.choice(3, 900, p=[0.3, 0.2, 0.5])
    valley = np.where(breed == 0, random.integers(0, 3, 900), 2 - breed)
    rows = pl.DataFrame({"tal": np.array(coding)[valley], "rasse": np.array(list("uvw"))[breed]})
    assert businesses.Case(rows, None, "rasse").left_out() == set()


@pytest.mark.parametrize("beside", ["a fee", "blanks", "an average", "many columns", "rounding"])
def test_the_parts_of_the_target_are_named_and_stay(beside):
    random = np.random.default_rng(0)
    parts = random.gamma(2, [30, 10, 50, 15], (200, 4))
    total, others = parts.sum(axis=1) + 25 * (beside == "a fee"), {}
    if beside == "blanks":
        parts[random.random(parts.shape) < 0.05] = np.nan
    elif beside == "an average":
        others = {"m": (parts[:, 0] + parts[:, 2]) / 2}
    elif beside == "many columns":
        others = {f"m{place}": random.normal(parts[:, place % 4], 20) for place in range(60)}
    elif beside == "rounding":
        parts, total = parts.round(), total.round()
    rows = pl.DataFrame({**others, **dict(zip("abcd", parts.T, strict=True)), "y": total}, nan_to_null=True)
    (finding,) = businesses.Case(rows, None, "y").request().problem.checks
    assert finding.words.startswith('"a", "b", "c" and "d" add up to the target') and not finding.left_out


@pytest.mark.parametrize(
    ("label", "record", "waits"),
    [
        (lambda x: x, lambda x: (1.19 * x).round(), True),
        (lambda x: x > 55, lambda x: np.where(x > 55, "perdu", "resté"), True),
        (lambda x: x > 55, lambda x: x, True),
        (lambda x: x, lambda x: np.random.default_rng(1).normal(x, 2), False),
    ],
    ids=["rescaled", "renamed", "before its cut", "only a close measurement"],
)
def test_a_copy_of_the_label_in_a_log_waits_for_the_horizon(label, record, waits):
    values = np.random.default_rng(0).normal(50, 10, 600)
    keys = pl.DataFrame({"k": np.arange(600) // 12, "t": businesses.moments(np.arange(600) % 12 * 10)})
    options = {"time": "t", "horizon": "30d", "schema": [pf.Events("log", key="k", time="t")]}
    tables = {"log": keys.with_columns(v=pl.Series(record(values)))}
    case = businesses.Case(keys.with_columns(y=pl.Series(label(values))), tables, "y", options=options)
    assert bool(case.request().reading.tables[0].column("v").known) == waits


@pytest.mark.parametrize("seed", range(3))
def test_the_calendar_and_the_districts_of_meters_that_all_began_together_stay(seed):
    random = np.random.default_rng(seed)
    district, meter, day = random.integers(0, 6, 60), np.arange(18_000) // 300, np.arange(18_000) % 300
    frost = random.random((6, 300)) < random.uniform(0.1, 0.5, (6, 1))
    log = pl.DataFrame({"k": meter, "t": businesses.moments(day), "frost": frost[district].ravel() * 1})
    rows = log.filter(day > 60).sample(4_000, seed=seed).select("k", "t", nth=pl.col("t").dt.day())
    tables = {"log": log, "meters": pl.DataFrame({"k": range(60), "district": np.array(list("pqrstu"))[district]})}
    rows = rows.with_columns(y=random.normal(size=4_000))
    assert businesses.Case(rows, tables, "y", options={"time": "t", "horizon": "7d"}).left_out() == set()


def test_the_time_that_a_label_took_to_settle_is_left_out():
    random = np.random.default_rng(0)
    opened, wait = random.integers(0, 600, 800), random.integers(1, 90, 800)
    times = {"t0": businesses.moments(opened), "t1": businesses.moments(opened + wait)}
    rows = pl.DataFrame({**times, "weeks": wait // 7, "quarter": opened // 91, "y": random.random(800) < wait / 100})
    options = {"time": "t0", "columns": {"y": pf.Column(known="t1")}}
    assert businesses.Case(rows, None, "y", options=options).left_out() == {"weeks", "t1"}


def test_a_table_whose_records_all_have_one_date_is_still_checked():
    business = businesses.Business(5, is_declared=False, lag=0, earlier=0)
    facts = {"loaded": businesses.moments(np.zeros(business.size)), "x": business.total()}
    assert business.case(facts).left_out() == {"x"}


def test_a_sentinel_in_the_target_is_no_label():
    random = np.random.default_rng(0)
    x = random.normal(size=1_000)
    rows = pl.DataFrame(
        {"x": x, "ozon": np.where(random.random(1_000) < 0.3, -200, random.normal(40 + 5 * x).round(1))}
    )
    np.testing.assert_allclose(pf.discover(rows, target="ozon").predict(rows), 40 + 5 * x, atol=2)
