"""Each example runs from its raw files, and is judged against the hidden rule of its simulation."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import adjusted_rand_score, r2_score, roc_auc_score

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Gives the simulation's variables, the job's variables and the scores that it wrote."""
    monkeypatch.chdir(tmp_path)

    def run_job(name):
        truth, job = (runpy.run_path(str(EXAMPLES / name / file)) for file in ("simulate.py", "job.py"))
        return SimpleNamespace(**truth), SimpleNamespace(**job), pl.read_csv("scores.csv")

    return run_job


def sentences(features):
    return " ".join(feature.describe().lower() for feature in features.values())


def left_out(model):
    return {column.name for column in model.findings.columns if column.left_out and column.table is None}


def test_spend_follows_each_customers_pace_and_basket(run):
    with pytest.warns(match="no key"):
        truth, job, scores = run("spend")
    average_order = truth.basket * np.exp(0.35**2 / 2)
    expected = 31 * 0.93 * truth.orders_a_day * average_order * (truth.left == truth.DAYS)
    assert r2_score(expected[scores["customer"]], scores["spend"]) > 0.75
    fresh = job.model.findings.fresh
    [repeating] = [other.evaluation for other in fresh.references if other.role == "naive"]
    assert fresh.evaluation["r2"] > repeating["r2"] + 0.1


def test_fraud_is_found_without_the_column_that_gives_it_away(run):
    truth, job, scores = run("fraud")
    used = sentences(job.model.features)
    assert "chargeback_fee" in left_out(job.model) and "chargeback" not in used
    assert all(part in used for part in ("amount", "merchant", "hour"))
    unseen = np.argsort(truth.seconds)[scores["payment_id"]]
    best = roc_auc_score(truth.fraud[unseen], truth.log_odds[unseen])
    assert roc_auc_score(truth.fraud[unseen], scores["chance"]) > best - 0.04


def test_the_scorecards_points_follow_the_true_odds(run):
    truth, job, scores = run("scorecard")
    used = sentences(job.model.features)
    assert all(name in used for name in ("debt", "income", "late payments", "months in job", "housing"))
    assert not any(name in used for name in ("branch", "applied on"))
    points = 600 - 20 * (truth.log_odds[-truth.NEW :] + np.log(50)) / np.log(2)
    assert r2_score(points, scores["points"]) > 0.85


def test_clicks_follow_the_ad_and_the_site_and_not_the_user(run):
    truth, job, scores = run("clicks")
    used = sentences(job.model.features)
    assert all(name in used for name in ("same ad", "same site", "position", "device"))
    assert not any(name in used for name in ("user", "browser"))
    assert r2_score(truth.log_odds[truth.is_last_day], scores.sum_horizontal()) > 0.65


def test_each_flavour_gets_its_own_slope(run):
    truth, job, scores = run("flavours")
    assert "wind" not in sentences(job.model.features)
    days = pl.DataFrame({"date": ["2025-01-08", "2025-01-15"]})
    tables = {"weather": days.with_columns(temperature=pl.Series([10.0, 20.0]), rain=pl.lit("no"))}
    for flavour, (level, slope) in truth.LEVEL_AND_SLOPE.items():
        cool, warm = job.model.predict(days.with_columns(flavour=pl.lit(flavour)), tables)
        assert (warm - cool) / 10 == pytest.approx(slope, abs=0.25)
        expected = (level + slope * truth.temperature + truth.shared)[-7:]
        np.testing.assert_allclose(scores.filter(flavour=flavour)["cones"], expected, atol=6)


def test_the_four_kinds_of_member_are_told_apart_by_two_features(run):
    truth, job, scores = run("segments")
    assert len(job.found.features) == 2
    assert adjusted_rand_score(2 * truth.comes_often + truth.stays_long, scores["segment"]) > 0.9


def test_claims_follow_the_true_rate(run):
    truth, job, scores = run("claims")
    assert set(job.model.features) == {"driver_age", "power_kw", "area"}
    assert np.abs(scores["prediction"] / truth.rate[-truth.NEW :] - 1).mean() < 0.08


def test_spending_on_toys_is_found_three_joins_away(run):
    truth, job, scores = run("shop")
    assert all(part in sentences(job.model.features) for part in ("total amount", "toys", "90 days"))
    assert r2_score(truth.chances_at(truth.DAYS), scores["chance_1"]) > 0.97


def test_lightgbm_values_homes_on_the_found_features(run):
    truth, _, scores = run("trees")
    assert r2_score(truth.worth[-truth.NEW :], scores["price"]) > 0.93


def test_hourly_demand_beats_the_same_hour_of_the_last_cycle(run):
    _, job, scores = run("demand")
    fresh = job.model.findings.fresh
    assert "same hour" in fresh.references[0].label and scores.height == 1
    assert fresh.evaluation["r2"] > fresh.references[0].evaluation["r2"] + 0.1


def test_wear_is_read_from_one_sensor_against_its_own_start(run):
    truth, job, scores = run("sensors")
    used = sentences(job.model.features)
    assert "vibration" in used and "temperature" not in used and "pressure" not in used
    assert r2_score(np.minimum(truth.life - truth.seen, 60)[: truth.RUNNING], scores["prediction"]) > 0.7


def test_two_weeks_of_stock_follow_the_offers_and_mostly_fall_in_their_intervals(run):
    truth, job, scores = run("stock")
    is_coming = (truth.log["day"].dt.year() == 2025).to_numpy()
    assert r2_score(truth.expected[is_coming], scores["prediction"]) > 0.95
    assert "discount on the day 13 days ahead" in sentences(job.model.features)
    inside = truth.log["units"].filter(is_coming).is_between(scores["low"], scores["high"])
    assert inside.mean() == pytest.approx(0.8, abs=0.07)


def test_open_deals_get_the_chance_that_they_had_when_they_opened(run):
    truth, _, scores = run("deals")
    assert r2_score(truth.chance[truth.is_open], scores["chance"]) > 0.85
