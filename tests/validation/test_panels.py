"""Whole numbers are told apart by their values: periods, numbered things, own ages and plain measurements."""

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.api.requests.request import make_request
from plainfeat.definitions.columns import Kind
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.splits import clocks
from plainfeat.storage.options import Options


def read(rows, tables=None, **options):
    return make_request(rows, tables, "y", Options(**options)).problem


def panel(seed, periods, members=25, kept=1.0):
    """`c1` numbers the members and `c2` the periods. Members differ far more than periods do."""
    random = np.random.default_rng(seed)
    member, period = np.divmod(np.arange(members * len(periods)), len(periods))
    level = np.cumsum(random.normal(1, 1, len(periods)))[period] + random.normal(0, 30, members)[member]
    rows = pl.DataFrame(
        {"c1": member + 1, "c2": np.array(periods)[period], "y": level + random.normal(size=len(level))}
    )
    return rows.sample(fraction=kept, shuffle=True, seed=seed)


PERIODS = {
    "years": range(1961, 1975),
    "every fifth year": range(1950, 2000, 5),
    "counted": range(1, 31),
    "year and month": [year * 100 + month for year in (2021, 2022) for month in range(1, 13)],
}


@pytest.mark.parametrize("periods", PERIODS.values(), ids=PERIODS)
@pytest.mark.parametrize("kept", [1.0, 0.8])
def test_a_panels_period_is_its_clock_and_its_members_number_is_an_id(periods, kept, seed):
    problem = read(panel(seed, periods, kept=kept))
    assert (problem.clock, problem.numbered_ids) == ("c2", ("c1",))


def test_a_sample_of_a_monthly_panel_still_has_its_year_for_a_clock():
    months = pl.concat([panel(0, range(1990, 2005))] * 12).sample(fraction=0.7, seed=0)
    assert read(months.with_columns(pl.col("y") + np.random.default_rng(0).normal(size=len(months)))).clock == "c2"


def test_a_panel_is_scored_at_each_years_level():
    rows = panel(0, range(1961, 1985)).with_columns(pl.col("c2").cast(pl.Float64))
    model = pf.discover(rows, target="y")
    assert model.findings.fresh.label == "the latest rows, from c2 1980"
    assert np.std(model.predict(rows) - rows["y"].to_numpy()) < 1.5
    assert read(rows, split="random").clock is None


def test_a_year_built_an_age_and_the_settings_of_an_experiment_are_no_clock(seed):
    random = np.random.default_rng(seed)
    built, street = random.integers(1950, 2010, 900), random.integers(0, 15 + 100 * seed, 900)
    assert read(pl.DataFrame({"c1": street, "c2": built, "y": built + random.normal(0, 9, 900)})).clock is None
    few = built[:50]
    assert read(pl.DataFrame({"c2": few, "y": few + random.normal(0, 3, 50)})).clock is None
    ages = panel(seed, range(1, 11), members=60).with_columns(pl.col("c2") + 20 + pl.col("c1") * 7 % 40)
    assert read(ages).clock is None
    grid = panel(seed, range(1, 21)).with_columns(y=pl.col("c1") + pl.col("c2") + random.normal(size=500))
    assert (read(grid).clock, read(grid).numbered_ids) == (None, ())


def test_a_number_that_repeats_with_a_person_is_no_id(seed):
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(150), 12)
    rows = pl.DataFrame({"c1": who, "c2": random.integers(0, 30, 150)[who], "c3": random.poisson(9, 1_800)})
    assert read(rows.with_columns(y=random.normal(size=150)[who] + random.normal(size=1_800))).numbered_ids == ("c1",)


def test_a_few_names_with_as_many_rows_each_are_said_to_come_again():
    rows = panel(0, range(1, 31), members=12).drop("c2").with_columns(pl.format("n{}", "c1").alias("c1"))
    assert 'entity="c1"' in read(rows).checks[0].words


def test_a_category_with_a_few_large_values_is_no_entity(seed):
    random = np.random.default_rng(seed)
    kind = random.zipf(1.6, 4_000) % 90
    size = random.normal(0, 1, 90)[kind] + random.normal(0, 0.05, 4_000)
    rows = pl.DataFrame(
        {"c1": [f"k{k}" for k in kind], "c2": (size * 20 + random.normal(size=4_000)).round(), "y": size}
    )
    assert read(rows).grouped_by == ()


def test_sales_of_long_ago_have_a_clock():
    day = np.random.default_rng(0).integers(2_000, 5_000, 900)
    rows = pl.DataFrame({"c1": pl.Series(day, dtype=pl.Int32).cast(pl.Date), "y": np.sin(day / 400) + day % 7 / 9})
    assert read(rows).clock == "c1"


def log_of(firsts, lasts, shocks=0.0):
    random = np.random.default_rng(0)
    who = np.repeat(np.arange(len(firsts)), lasts - firsts)
    step = np.concatenate([np.arange(first, last) for first, last in zip(firsts, lasts, strict=True)])
    value = step / 20 + random.normal(0, shocks, lasts.max())[step] + random.normal(size=len(step))
    return pl.DataFrame({"c1": who, "c2": step, "y": value})


@pytest.mark.parametrize(
    ("firsts", "lasts", "shocks", "is_shared"),
    [
        (np.zeros(40, int), np.full(40, 60), 0, True),
        (np.arange(40), np.minimum(np.arange(40) + 30, 60), 0, True),
        (np.zeros(40, int), np.arange(40) + 30, 2, True),
        (np.zeros(40, int), np.arange(40) + 30, 0, False),
    ],
    ids=["all throughout", "come and go", "drop out, with good and bad weeks", "own lives"],
)
def test_a_numeric_clock_is_shared_unless_it_looks_like_each_ones_age(firsts, lasts, shocks, is_shared):
    log = log_of(firsts, lasts, shocks)
    schema = [pf.Events("log", key="c1", time="c2", time_unit="step")]
    assert read(log, {"log": log.rename({"y": "c3"})}, schema=schema, time="c2").has_own_clocks != is_shared


def test_sorted_numbers_are_a_record_id_only_if_they_run_on():
    random = np.random.default_rng(0)
    assert infer_kind("c1", pl.Series(np.unique(random.integers(0, 9_000, 500)))) is Kind.RECORD_ID
    for measure in (random.gamma(3, 9_000, 300), random.uniform(0, 900_000, 300)):
        assert infer_kind("c1", pl.Series(np.unique(measure.astype(int)))) is not Kind.RECORD_ID


@pytest.mark.parametrize("factor", [1.8, 2.2046, 2.54])
def test_a_measurement_that_was_mostly_converted_from_whole_units_is_no_id(factor):
    random = np.random.default_rng(0)
    exact = random.uniform(20, 110, 8_000)
    converted = (np.where(random.random(8_000) < 0.8, exact.round(), exact) * factor).round()
    assert infer_kind("c1", pl.Series(converted)) is not Kind.ENTITY_ID


def test_codes_are_an_id_where_most_rows_have_none():
    random = np.random.default_rng(0)
    shares = random.lognormal(0, 1.2, 200)
    codes = random.choice(np.arange(1, 201), 9_000, p=shares / shares.sum())
    assert infer_kind("c1", pl.Series(np.where(random.random(9_000) < 0.6, 0, codes))) is Kind.ENTITY_ID


def test_a_wide_table_of_whole_numbers_is_not_grouped_by_every_pair_of_columns(monkeypatch):
    random = np.random.default_rng(0)
    signal = random.normal(size=800)
    columns = {f"c{n}": pl.Series(30 * (signal * (n % 2) + random.normal(size=800))).round() for n in range(40)}
    monkeypatch.setattr(clocks, "_cells", lambda *_: pytest.fail("A pair was grouped."))
    assert not clocks.period_columns(columns, {}, signal[:, None])
