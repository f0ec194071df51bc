import re

import numpy as np
import polars as pl
import pytest
from report.hand_built import every_basis
from sklearn.metrics import roc_auc_score

import plainfeat as pf
from plainfeat.models.scales import Scale
from plainfeat.report.scorecards.scorecard import Scorecard


@pytest.fixture(scope="module")
def applicants() -> pl.DataFrame:
    random = np.random.default_rng(1)
    late, ratio, home = random.poisson(1, 3_000), random.gamma(2, 2e-4, 3_000), random.choice(["own", "rent"], 3_000)
    is_bad = random.logistic(size=3_000) < 0.7 * late + 2_500 * ratio + (home == "rent") - 3.5
    rows = {"late": late, "ratio": ratio, "home": home, "y": np.where(is_bad, "bad", "good")}
    return pl.DataFrame(rows).with_columns(w=np.where(is_bad, 0.5, 2.5))


@pytest.fixture(scope="module")
def model(applicants, tmp_path_factory) -> pf.Model:
    path = tmp_path_factory.mktemp("banded") / "model.json"
    pf.fit(["late", "ratio", "home"], applicants, target="y", weight="w").save(path)
    return pf.load(path)


def holds(band: dict) -> pl.Expr:
    value = pl.col(band["name"])
    if band["name"] == "home" or band["band"] == "is missing":
        return pl.lit(band["band"]) == 'is "' + value.cast(pl.String) + '"'
    return value.is_between(band["from"] or -np.inf, band["below"] or np.inf, closed="left")


def test_whole_points_from_the_table_give_each_rows_total(model, applicants):
    card = model.scorecard(points_to_double=40).banded()
    start, *bands, _ = card.to_frame().rows(named=True)
    by_hand = applicants.select(start["points"] + pl.sum_horizontal(holds(band) * band["points"] for band in bands))
    points = card.score(applicants)["points"]
    assert points.dtype.is_integer()
    assert points.to_list() == by_hand.to_series().to_list()
    assert (points - model.scorecard(points_to_double=40).score(applicants)["points"]).abs().median() < 6


def test_shares_and_outcome_rates_are_those_of_the_weighted_rows(model, applicants):
    for band in model.scorecard().banded().to_frame().filter(pl.col("share_of_rows") > 0)[1:].rows(named=True):
        own = applicants.filter(holds(band))
        assert band["share_of_rows"] == pytest.approx(own["w"].sum() / applicants["w"].sum(), abs=1e-4)
        assert band["outcome_rate"] == pytest.approx(np.average(own["y"] == "bad", weights=own["w"]), abs=1e-4)


def test_the_rule_states_what_the_bands_cost_in_auc(model, applicants):
    for card in (model.scorecard(), model.scorecard().banded()):
        auc = roc_auc_score(applicants["y"] == "good", card.score(applicants)["points"], sample_weight=applicants["w"])
        stated = re.findall(r"0\.\d{3}", model.scorecard().banded().rule)[-1 if type(card) is Scorecard else -2]
        assert float(stated) == pytest.approx(auc, abs=6e-4)


def test_a_count_has_bands_of_whole_numbers_and_none_below_zero(model):
    exact, banded = (card.to_frame().filter(name="late") for card in (model.scorecard(), model.scorecard().banded()))
    assert banded["band"].to_list()[:3] == ["is 0", "is 1", "is 2"]
    assert "below 0" not in exact["band"]


def test_reason_codes_name_the_bands_that_cost_most(model):
    rows = pl.DataFrame({"late": [5, 0], "ratio": [1e-4, 1e-4], "home": ["rent", "own"]})
    codes = model.scorecard().banded().score(rows, top=3).drop("points")
    assert codes.rows() == [("R01", "R03", None), (None, None, None)]


@pytest.mark.parametrize(("scale", "advice"), [(Scale.ADDS, "yes/no"), (Scale.ODDS, "Refit")])
def test_a_model_with_no_bands_says_why(scale, advice):
    with pytest.raises(pf.PlainfeatError, match=advice):
        every_basis(scale).scorecard().banded()


def test_the_rule_states_how_far_the_cards_chance_is_from_the_models(model, applicants):
    card = model.scorecard().banded()
    by_card = 1 / (1 + 50 * 2 ** ((card.score(applicants)["points"].to_numpy() - 600) / 20))
    gaps = 100 * np.abs(by_card - model.predict_proba(applicants)[:, 0])
    usual, worst = map(float, re.findall(r"by (\d+\.\d)\b", card.rule))
    assert worst == pytest.approx(gaps.max(), abs=0.06)
    assert usual == pytest.approx(np.quantile(gaps, 0.5, weights=applicants["w"], method="inverted_cdf"), abs=0.06)
