"""`evaluate(by=)`, the search for biased segments, and `compare_with`."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import plainfeat as pf
from plainfeat.models.fairness import bias_p_values
from plainfeat.models.segments import segments_of


@pytest.fixture(scope="module")
def model(tenants) -> pf.Model:
    return pf.fit(["area", "hours"], tenants, target="rent", weight="stands_for")


def test_each_segment_has_its_own_weighted_scores(model, tenants):
    lines = model.evaluate(tenants, by="floor")
    assert lines["floor"].to_list() == [0, 1, 2, 3, 4]
    for line in lines.rows(named=True):
        own = tenants.filter(floor=line["floor"])
        predicted, weights = model.predict(own), own["stands_for"]
        assert line["rows"] == own.height and line["r2_low"] < line["r2"] < line["r2_high"]
        assert line["r2"] == pytest.approx(r2_score(own["rent"], predicted, sample_weight=weights))
        assert line["predicted"] == pytest.approx(np.average(predicted, weights=weights))
        assert line["bias"] == pytest.approx(line["predicted"] - line["actual"])


def test_numbers_are_banded_and_a_formula_gives_other_bands(model, tenants):
    assert model.evaluate(tenants, by="area")["rows"].len() == 5
    assert model.evaluate(tenants, by=pf.col("area").bands([70]))["rows"].sum() == tenants.height
    with pytest.raises(pf.PlainfeatError, match='Did you mean "floor"'):
        model.evaluate(tenants, by="flor")


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([date(2024, month, day) for month in (1, 2) for day in range(1, 21)], ["2024-01", "2024-02"]),
        (["a"] * 30 + ["b"] * 12 + ["secret"], ["a", "other values"]),
        ([True] * 10 + [None] * 10, ["yes", "missing"]),
        ([0.0] * 200 + [*np.arange(1.0, 31)], ["under 1", "1 or more"]),
        ([None] * 12, ["missing"]),
        (["a", "b"], ["other values"]),
    ],
)
def test_segments_are_named_and_small_ones_pooled(values, labels):
    assert segments_of(pl.Series(values), np.ones(len(values))).labels == labels


@pytest.mark.parametrize("target", ["rent", "tier"])
def test_a_biased_segment_is_named_and_a_sound_model_has_none(tenants, target):
    sound = pf.fit(["area", "hours"], tenants.select("area", "hours", "floor", target), target=target)
    assert sound.findings.review.biased == () and sound.findings.review.examined >= 15
    rows = tenants.with_columns(pl.col("area") - 20 * (pl.col("floor") == 3)).select("area", "hours", "floor", target)
    model = pf.fit(["area", "hours"], rows, target=target)
    worst = model.findings.review.biased[0]
    assert (worst.column, worst.segments[0].label) == ("floor", "3")
    assert 'clearly biased where "floor" is 3' in model.summary(300)


def test_a_segment_of_a_lookups_column_is_named_once(tenants):
    floors = pl.DataFrame({"flat": np.arange(tenants.height), "floor": tenants["floor"]})
    rows = tenants.select("area", flat=floors["flat"], rent=pl.col("rent") + 900 * (pl.col("floor") == 2))
    flats = pf.Lookup("flats", key="flat")
    features = {"area": pf.col("area"), "floor": flats["floor"]}
    model = pf.fit(features, rows, {"flats": floors}, "rent", schema=[flats], monotone={"floor": 1})
    assert [each.column for each in model.findings.review.biased] == ["flats.floor"]


def test_a_paired_interval_is_narrower_than_the_scores_own(model, tenants):
    other = pf.fit(["area", "hours", "floor"], tenants.head(500), target="rent")
    line, own = model.compare_with(other, tenants).row(0, named=True), model.evaluate(tenants).scores["r2"]
    assert line["ours"] == pytest.approx(own.value) and line["difference"] == line["ours"] - line["theirs"]
    assert line["high"] - line["low"] < (own.high - own.low) / 2


def test_a_reversed_score_with_gaps_is_compared_on_the_rows_that_have_it(tenants):
    rows = tenants.with_columns(
        dear=pl.col("tier") == "top", points=pl.when(pl.col("floor") > 0).then(-pl.col("quote"))
    )
    model, scored = pf.fit(["area", "hours"], rows.select("area", "hours", "dear"), target="dear"), rows.drop_nulls()
    with pytest.warns(pf.PlainfeatWarning) as caught:
        lines = model.compare_with("points", rows)
    assert ["left out" in str(caught[0].message), "in reverse" in str(caught[1].message)] == [True, True]
    assert lines["metric"].to_list() == ["auc", "average_precision"] and lines["low"][0] > 0
    assert lines["theirs"][0] == pytest.approx(roc_auc_score(scored["dear"], scored["quote"]))
    assert lines["ours"][0] == pytest.approx(model.evaluate(scored)["auc"])


def test_a_model_compared_with_its_own_amounts_ties():
    random = np.random.default_rng(0)
    years, age = random.uniform(0.2, 3, 2_000), random.normal(size=2_000)
    rows = pl.DataFrame({"years": years, "age": age, "claims": random.poisson(years * np.exp(age / 2))})
    model = pf.fit(["age"], rows, target="claims", exposure="years")
    lines = model.compare_with("tariff", rows.with_columns(tariff=model.predict(rows)))
    assert lines["difference"].abs().max() < 1e-9


def test_what_cannot_be_compared_is_refused(model, tenants):
    tiers = pf.fit(["area"], tenants, target="tier")
    for ours, other, words in [
        (model, "faith", "holds numbers"),
        (model, tiers, "different things"),
        (tiers, "quote", "several classes"),
    ]:
        with pytest.raises(pf.PlainfeatError, match=words):
            ours.compare_with(other, tenants)


def test_a_few_rows_with_no_event_are_no_proof_of_bias(tenants):
    rows = tenants.with_columns(late=np.random.default_rng(0).random(tenants.height) < 0.1)
    model = pf.fit(["floor"], rows.select("floor", "late"), target="late")
    (line,) = model.evaluate(rows.filter(floor=1, late=False).head(12), by="floor").rows(named=True)
    assert line["bias_low"] < 0 < line["bias"]


def test_rows_that_err_together_raise_no_more_alarms_than_the_level_allows():
    random, shops = np.random.default_rng(0), np.arange(3_000) // 50
    alarms = 0
    for _ in range(200):
        outcomes = (random.normal(size=60)[shops] + random.normal(size=3_000))[:, None]
        p_values = bias_p_values(shops % 4, outcomes, 0 * outcomes, np.ones(3_000), shops, are_chances=False)
        alarms += 4 * p_values.min() < 0.05
    assert 0 < alarms <= 16


def test_the_interval_of_a_bias_implies_no_rate_below_0():
    random = np.random.default_rng(0)
    x = random.normal(size=3_000)
    rows = pl.DataFrame({"x": x, "y": random.random(3_000) < 1 / (1 + np.exp(3 - x))})
    model = pf.fit({"x": pf.col("x")}, rows, target="y")
    few = rows.filter(~pl.col("y")).head(14).with_columns(part=pl.lit("few"))
    lines = model.evaluate(pl.concat([few, rows.with_columns(part=pl.lit("rest"))]), by="part")
    assert 0 < lines["bias_high"][0] <= model.predict_proba(few)[:, 1].mean() + 1e-9
