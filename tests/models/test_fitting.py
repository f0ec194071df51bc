import numpy as np
import polars as pl
import pytest
from search.made_up import normal_columns
from sklearn import metrics as sklearn_metrics

import plainfeat as pf
from plainfeat.models.fit.knots import knots_for
from plainfeat.models.metrics import bootstrap_weights, measure


def test_effects_multiply_where_that_is_how_the_target_is_made(seed):
    random = np.random.default_rng(seed)
    rows = normal_columns(random, 3_000, "ab").with_columns(size=random.choice(["large", "small"], 3_000))
    truth = rows.select((0.6 * pl.col("a") + 0.5 * pl.col("b") + (pl.col("size") == "large")).exp()).to_series()
    model = pf.fit(["a", "b", "size"], rows.with_columns(y=truth * random.gamma(30, 1 / 30, 3_000)), target="y")
    assert model.additive.scale == "multiplies"
    assert np.median(np.abs(model.predict(rows) / truth.to_numpy() - 1)) < 0.03


def test_a_mostly_zero_target_with_a_few_huge_and_some_negative_values_is_predicted(seed):
    random = np.random.default_rng(seed)
    past = random.lognormal(4, 1.5, 6_000)
    spend = (
        (random.random(6_000) < 0.3)
        * past
        * random.lognormal(0, 0.7, 6_000)
        * np.where(random.random(6_000) < 0.03, -0.3, 1)
    )
    rows = normal_columns(random, 6_000, "ab").with_columns(past=past, spend=spend)
    model = pf.discover(rows, target="spend")
    assert next(iter(model.features)) == "past"
    assert np.median(model.predict(rows) / (0.37 * past)) == pytest.approx(1, abs=0.25)


def test_two_positives_in_a_thousand_are_found_and_their_rate_is_kept():
    random = np.random.default_rng(0)
    rows = normal_columns(random, 80_000, "abc")
    rows = rows.with_columns(y=random.random(80_000) < 0.0005 * np.exp(1.7 * rows["a"].to_numpy()))
    model = pf.discover(rows, target="y")
    assert list(model.features) == ["a"]
    assert model.predict_proba(rows)[:, 1].mean() == pytest.approx(rows["y"].mean(), rel=0.02)
    assert model.findings.fresh.evaluation["auc"] > 0.8


def test_unseen_and_one_class_categories_get_finite_shrunken_effects():
    random = np.random.default_rng(0)
    shop = np.array(["pure"] * 12 + ["other"] * 300 + ["usual"] * 300 + ["rare"] * 3 + [None] * 60)
    chance = np.select([shop == "pure", shop == "other", shop == "usual"], [1, 0.6, 0.2], 0.9)
    model = pf.fit(["shop"], pl.DataFrame({"shop": shop.tolist(), "y": random.random(len(shop)) < chance}), target="y")
    new = pl.DataFrame({"shop": ["pure", "never seen", "rare", "other", None]})
    pure, unseen, rare, other, missing = model.predict_proba(new)[:, 1]
    assert 0.6 < pure < 0.97
    assert rare == unseen == pytest.approx(0.47, abs=0.08)
    assert len({unseen, other, missing}) == 3
    assert model.reasons(new.slice(1, 1)).row(0) == (None, None, None)
    assert model.additive.terms[0].basis.levels == ("other", "usual", "pure")


def test_missing_values_get_an_effect_of_their_own():
    rows = normal_columns(np.random.default_rng(0), 500, ["a", "noise"]).with_columns(
        pl.when(pl.int_range(500) > 99).then("a")
    )
    model = pf.fit(["a"], rows.with_columns(y=pl.col("a").fill_null(7) + pl.col("noise") / 10), target="y")
    np.testing.assert_allclose(model.predict(pl.DataFrame({"a": [None, 1.0, 10.0]})), [7, 1, 10], atol=0.15)


def test_one_wild_input_does_not_make_a_wild_prediction():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"size": random.uniform(1, 10, 2_000), "kind": random.choice(["a", "b"], 2_000)})
    price = pl.col("size") ** 3 * pl.when(pl.col("kind") == "a").then(3).otherwise(1) * random.gamma(50, 0.02, 2_000)
    model = pf.fit(["size", "kind"], rows.with_columns(price=price), target="price")
    assert model.predict(pl.DataFrame({"size": [1e6], "kind": ["a"]}))[0] < 6_000


def test_knots_are_round_rising_and_enclose_the_values(seed):
    random = np.random.default_rng(seed)
    for values in (random.lognormal(0, 3, 5_000), random.normal(1e9, 1e-2, 500), random.poisson(0.3, 50) * 1.0):
        knots = knots_for(values, np.ones(len(values))).knots
        assert knots[0] <= values.min() <= values.max() <= knots[-1]
        assert all((values >= knot).sum() >= 5 and (values <= knot).sum() >= 5 for knot in knots[1:-1])
    assert not set(knots_for(spread := random.normal(size=1_000), np.ones(1_000)).knots) & set(spread)


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        ("auc", sklearn_metrics.roc_auc_score),
        ("average_precision", sklearn_metrics.average_precision_score),
        ("log_loss", sklearn_metrics.log_loss),
        ("r2", sklearn_metrics.r2_score),
        ("mae", sklearn_metrics.mean_absolute_error),
    ],
)
def test_metrics_agree_with_scikit_learn_on_weights_and_ties(metric, theirs, seed):
    random = np.random.default_rng(seed)
    chances, weights = random.uniform(0.05, 0.95, 300).round(1).clip(0.05, 0.95), random.uniform(0, 2, 300)
    outcomes = (random.random(300) < chances).astype(float)
    expected = theirs(outcomes, chances, sample_weight=weights)
    assert measure(metric, outcomes[:, None], chances[:, None], weights) == pytest.approx(expected)


def test_intervals_resample_whole_entities():
    resamples = bootstrap_weights(np.ones(6), np.array([7, 3, 7, 3, 9, 9]))
    np.testing.assert_array_equal(resamples[:, [0, 1, 4]], resamples[:, [2, 3, 5]])
    assert resamples.std() > 0.5


def test_the_last_fit_uses_every_row_when_sizes_come_from_a_sample(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=6_000)
    rows = pl.DataFrame({"x": x, "y": 3 * x + random.normal(size=6_000)})
    features = pf.FeatureSet({"x": pf.col("x")})
    whole = pf.fit(features, rows, target="y").predict(rows)
    monkeypatch.setattr("plainfeat.models.fit.ridge.LARGE_SAMPLE", 200)
    np.testing.assert_allclose(pf.fit(features, rows, target="y").predict(rows), whole, atol=0.01)
