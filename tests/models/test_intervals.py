"""Prediction intervals cover what they promise, among small and large predictions alike."""

import json

import numpy as np
import polars as pl
import pytest
from backends.databases import DuckDB

import plainfeat as pf
from plainfeat import col

ROWS = 20_000
OUTCOMES = {
    "even noise around 0": lambda random, x: 3 * (x - 5) + random.normal(0, 2, len(x)),
    "noise that grows": lambda random, x: 20 * x * random.gamma(4, 1 / 4, len(x)),
    "noise that shrinks": lambda random, x: -x + random.normal(0, 1, len(x)) * (1 + x / 5),
    "small counts": lambda random, x: random.poisson(x**2 / 8),
    "mostly nothing": lambda random, x: (random.random(len(x)) < x / 20) * random.lognormal(3, 0.7, len(x)),
    "a share with a cap": lambda random, x: np.clip(x / 10 + random.normal(0, 0.2, len(x)), 0, 1),
}


def rows_of(kind, count, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(1, 10, count)
    return pl.DataFrame({"x": x, "y": OUTCOMES[kind](random, x)})


def fitted(rows, **options):
    return pf.fit({"x": col("x")}, rows, target="y", task="regression", **options)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_the_coverage_holds_in_each_half_of_the_predictions(kind):
    model, new = fitted(rows_of(kind, ROWS, 0)), rows_of(kind, ROWS, 1)
    y, predictions = new["y"].to_numpy(), model.predict(new)
    for coverage in (0.88, 0.95):
        low, high = model.predict_interval(new, coverage=coverage).T
        assert (low <= predictions).all() and (predictions <= high).all()
        assert low.min() >= 0 or y.min() < 0
        inside = (low <= y) & (y <= high)
        halves = [inside[half].mean() for half in np.array_split(np.argsort(predictions), 2)]
        assert halves == pytest.approx([coverage, coverage], abs=0.04)
    scored = DuckDB().run(model.to_sql(coverage=0.95), {"rows": new.with_row_index("id")}).sort("id")
    np.testing.assert_allclose(scored["low", "high"].to_numpy(), np.column_stack([low, high]), atol=1e-9)


def test_where_most_outcomes_are_0_every_interval_holds_0():
    rows = rows_of("mostly nothing", ROWS, 0)
    assert not fitted(rows).predict_interval(rows, coverage=0.8)[:, 0].any()


def test_closed_days_do_not_pull_the_intervals_of_small_open_ones_to_0():
    random = np.random.default_rng(0)
    x, is_open = random.uniform(10, 100, ROWS), random.random(ROWS) > 0.025
    rows = pl.DataFrame({"x": x, "is_open": is_open, "y": random.poisson(x * is_open)})
    model = pf.fit({"size": pf.when("is_open", col("x"), 0)}, rows, target="y")
    closed, small = model.predict_interval({"x": [12, 12], "is_open": [False, True]}, coverage=0.8)
    assert closed == pytest.approx([0, 0], abs=1)
    assert small == pytest.approx([7.5, 16.5], abs=1.5)


def test_with_an_exposure_the_interval_is_of_the_rows_own_count():
    random = np.random.default_rng(0)
    x, hours = random.uniform(1, 3, ROWS), random.choice([5, 200], ROWS)
    rows = pl.DataFrame({"x": x, "hours": hours, "y": random.poisson(x * hours)})
    model, new = fitted(rows.head(ROWS // 2), exposure="hours"), rows.tail(ROWS // 2)
    inside = new["y"].is_between(*map(pl.Series, model.predict_interval(new, coverage=0.8).T))
    assert [inside.filter(new["hours"] == each).mean() for each in (5, 200)] == pytest.approx([0.8, 0.8], abs=0.04)


def test_weights_count():
    random, is_calm = np.random.default_rng(0), np.arange(ROWS) % 2 == 0
    columns = {"x": random.random(ROWS), "y": random.normal(0, np.where(is_calm, 1, 10)), "w": np.where(is_calm, 99, 1)}
    low, high = fitted(pl.DataFrame(columns), weight="w").predict_interval({"x": [0.5]}, coverage=0.8)[0]
    assert high - low == pytest.approx(2 * 1.28, rel=0.15)


def test_few_rows_support_only_a_modest_coverage():
    model = fitted(rows := rows_of("noise that grows", 150, 0))
    assert model.predict_interval(rows, coverage=0.9).shape == (150, 2)
    with pytest.raises(pf.PlainfeatError, match=r"at most 0\.95"):
        model.predict_interval(rows, coverage=0.99)


@pytest.mark.parametrize("coverage", [80, 0, 1, "0.8", None, True, float("nan")])
def test_a_coverage_is_a_share(coverage):
    model = fitted(rows := rows_of("noise that grows", 150, 0))
    with pytest.raises(pf.PlainfeatError, match="share between 0 and 1"):
        model.predict_interval(rows, coverage=coverage)


def test_a_classifier_and_a_model_with_no_fresh_rows_have_none():
    rows = rows_of("noise that grows", 300, 0)
    with pytest.raises(pf.PlainfeatError, match="Refit it"):
        fitted(rows, test=0).predict_interval(rows)
    with pytest.raises(pf.PlainfeatError, match="for a quantity"):
        pf.fit({"x": col("x")}, rows.with_columns(pl.col("y") > 90), target="y").to_sql(coverage=0.8)


def test_a_file_whose_intervals_lack_a_band_is_refused(tmp_path):
    fitted(rows_of("noise that grows", 300, 0)).save(path := tmp_path / "model.json")
    content = json.loads(path.read_text(encoding="utf-8"))
    content["findings"]["fresh"]["intervals"]["lows"] = []
    path.write_text(json.dumps(content), encoding="utf-8")
    with pytest.raises(pf.PlainfeatError, match="two quantiles for each band"):
        pf.load(path)
