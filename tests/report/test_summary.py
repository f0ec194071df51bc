import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from report.calculator import table_rows
from report.hand_built import BASES, every_basis, model_of, term_for, visits_and_plan

import plainfeat as pf
from plainfeat.models.bases import Knots
from plainfeat.models.histogram import histogram_of
from plainfeat.models.scales import Scale


def test_the_summary_gives_effects_in_units():
    text = visits_and_plan().summary(100)
    assert "Predicting spend, for each row." in text
    assert "Completed visits   +5.00 USD per additional visit" in text
    assert "+15.0 USD for Plus, compared with Basic" in text
    assert "starts from 36.0 USD for the average row" in text


@pytest.mark.parametrize(
    ("scale", "effects", "words"),
    [
        (Scale.ADDS, [0, 1, 3, 0], "+3.00 going from 0 to 20; -1.33 when missing"),
        (Scale.ADDS, [0, 4, 1, 5 / 3], "+4.00 going from 0 to 10, then -3.00 up to 20"),
        (Scale.MULTIPLIES, np.log([1, 1.2, 2, 1]), "× 2.00 going from 0 to 20"),
        (Scale.ODDS, np.log([1, 0.8, 0.5, 1]), "odds of late × 0.50 going from 0 to 20"),
        (Scale.ODDS, [0, 0, 0, 0], "no effect"),
    ],
)
def test_a_curve_is_told_by_its_ends_and_its_turn(scale, effects, words):
    feature = pf.col("x")
    model = model_of({"x": feature}, [term_for("x", feature, Knots((0.0, 10.0, 20.0)), effects)], scale)
    assert f"X   {words}" in model.summary(100)


def test_a_search_is_summarised_with_its_scores_and_references(shop):
    text, fresh = " ".join(shop.model.summary().split()), shop.model.findings.fresh
    assert text.startswith("Predicting total amount of visits in the next month, for each customer")
    assert f"R² {fresh.evaluation['r2']:.3f} (" in text
    for words in (*(other.label for other in fresh.references), *shop.model.findings.notes):
        assert words in text
    assert repr(shop.model) == str(shop.model) == shop.model.summary()


def test_a_model_found_from_a_log_says_when_and_for_whom(shop):
    visits = pf.Events("visits", key="customer", time="visited_at")
    active, target = visits.last("60d").count() > 0, visits.next("14d").count() == 0
    model = pf.fit({"visits": visits.last("30d").count()}, visits, shop.tables, target, every="14d", where=active)
    assert " ".join(model.summary().split()).startswith(
        "Predicting the chance that number of visits in the next 14 days is 0, every 14 days, for each customer "
        "where number of visits in the last 60 days is above 0. It uses 1 feature, built from the visits known "
        "before then. Fitted your 1 feature."
    )


@pytest.mark.parametrize("width", [40, 80, 120])
def test_the_summary_fits_its_width(shop, scale, width):
    for model in (shop.model, every_basis(scale), every_basis(scale, ())):
        assert max(map(len, model.summary(width).splitlines())) <= width


def test_the_start_is_the_average_rows_chance_and_says_whose(loans):
    text = " ".join(loans.model.summary().split())
    chances = loans.model.predict_proba(loans.rows)[:, 0]
    usual = 1 / (1 + np.exp(-np.average(np.log(chances / (1 - chances)), weights=loans.rows["stands_for"])))
    stated = re.search(r'average row, whose odds of "bad" are .*? \(a chance of (\d+)%', text)
    assert int(stated[1]) == pytest.approx(100 * usual, abs=1)
    assert re.search(r"judged on \d+ folds, made at random", " ".join(loans.model._predictor.summary.method))


def test_only_tables_that_a_feature_reads_are_named(shop):
    stores, towns = pf.Lookup("stores", key="store"), pf.Lookup("towns", key="town")
    visits = pf.Events("visits", key="customer", time="visited_at", links={"store": stores, "town": towns})
    tables = {
        "visits": shop.tables["visits"].with_columns(store=pl.int_range(pl.len()) % 2, town=0),
        "stores": pl.DataFrame({"store": [0, 1], "size": [3.0, 8.0]}),
        "towns": pl.DataFrame({"town": [0], "people": [900]}),
    }
    model = pf.fit({"size": visits.last("30d").sum("size")}, shop.rows, tables, visits.next("1mo").count(), time="at")
    opening = model.summary(300).partition("\n\n")[0]
    assert "the table of stores" in opening and "towns" not in opening


def test_a_loaded_model_gives_the_same_page(shop, tmp_path):
    shop.model.save(tmp_path / "model.json")
    shop.model.report(tmp_path / "before.html")
    pf.load(tmp_path / "model.json").report(tmp_path / "after.html")
    assert (tmp_path / "before.html").read_bytes() == (tmp_path / "after.html").read_bytes()


def test_the_dictionary_reads_back_as_the_same_features(shop, tmp_path):
    dictionary, features = shop.model.dictionary(), shop.model.features
    for name in ("features.csv", "features.md"):
        dictionary.save(tmp_path / name)
    from_csv, (_, *from_markdown) = (
        pl.read_csv(tmp_path / "features.csv", infer_schema=False),
        table_rows((tmp_path / "features.md").read_text(encoding="utf-8")),
    )
    assert from_csv["name"].to_list() == list(features)
    for row, cells in zip(from_csv.rows(named=True), from_markdown, strict=True):
        feature = features[row["name"]]
        assert pf.read_feature(row["definition"]).equals(feature)
        assert (row["sentence"], row["unit"], row["missing"]) == (feature.describe(), feature.unit, feature.missing)
        assert cells == [(cell or "").removeprefix("'") for cell in row.values()]
    assert from_csv["window"][0] == "The last 30 days and the 30 days before the last 30 days"


def test_a_feature_set_has_a_dictionary_without_a_model(shop):
    own = shop.model.features.dictionary().to_frame()
    assert own.equals(shop.model.dictionary().to_frame().select(own.columns))
    assert pf.FeatureSet({}).dictionary().to_frame().shape == (0, own.width)


def test_notebooks_show_sentences_and_need_no_script(shop):
    model, feature = shop.model, shop.model.features["growth"]
    for shown in (feature, model.features, model, model.dictionary(), model.scorecard()):
        assert feature.describe() in shown._repr_html_()
        assert "<script" not in shown._repr_html_()


def test_predicting_imports_nothing_that_only_fitting_or_reporting_needs(tmp_path):
    every_basis(Scale.ODDS, list(BASES)[:3]).save(tmp_path / "model.json")
    script = (
        "import sys, polars as pl, plainfeat as pf;"
        "pf.load(sys.argv[1]).predict(pl.DataFrame({'visits': [1], 'balance': [2], 'plan': ['Plus']}));"
        "assert not {'sklearn', 'jinja2', 'markupsafe'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.json"], check=True)


def test_a_histogram_shows_no_extreme_and_no_bar_of_fewer_than_ten_rows():
    numbers = np.append(np.random.default_rng(0).lognormal(size=300), 987_654.0)
    histogram = histogram_of(numbers)
    assert histogram.start + histogram.width * len(histogram.shares) < 20
    assert all(share == 0 or round(share * len(numbers)) >= 10 for share in histogram.shares)
    assert histogram_of(numbers[:15]) is histogram_of(np.ones(100)) is None


def test_weights_count_in_a_histogram():
    assert histogram_of(np.repeat([0.0, 1], 50), np.repeat([3.0, 1], 50)).shares == (0.75, 0.25)
