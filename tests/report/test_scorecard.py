import numpy as np
import polars as pl
import pytest
from report import calculator
from report.hand_built import ROWS, every_basis, expected_of, visits_and_plan

import plainfeat as pf
from plainfeat.models.scales import Scale


def by_hand(scorecard, rows) -> np.ndarray:
    printed = scorecard.to_markdown()
    return np.array([calculator.predict(printed, list(row)) for row in rows])


def with_pairs(rows: pl.DataFrame) -> list[tuple]:
    return [(*row[:-2], row[-2:]) for row in rows.rows()]


def test_the_printed_table_reproduces_every_basis_on_every_scale(scale):
    model = every_basis(scale)
    np.testing.assert_allclose(by_hand(model.scorecard(), with_pairs(ROWS)), expected_of(model, ROWS), rtol=5e-4)


def test_the_printed_table_explain_and_predict_agree_on_real_rows_with_missing_inputs(real):
    model, rows = real.model, real.rows.head(60)
    values = model.features.compute(rows)
    assert all(values.null_count().row(0))
    expected = expected_of(model, rows)
    np.testing.assert_allclose(by_hand(model.scorecard(), values.rows()), expected, rtol=5e-4)
    classes = model.classes_ if model.task == "multiclass" else [None]
    scores = np.column_stack([model.explain(rows, of_class=label).sum_horizontal() for label in classes])
    np.testing.assert_allclose(model.additive.scale.expected(scores), expected, rtol=1e-12)


@pytest.mark.parametrize("good", ["paid", "late"])
def test_points_follow_the_chosen_scaling(good):
    model = every_basis(Scale.ODDS)
    scorecard = model.scorecard(points_to_double=40, base_points=500, base_odds=10, good=good)
    chance = model.predict_proba(ROWS)[:, model.classes_.tolist().index(good)]
    np.testing.assert_allclose(scorecard.score(ROWS)["points"], 500 + 40 * np.log2(chance / (1 - chance) / 10))
    np.testing.assert_allclose(by_hand(scorecard, with_pairs(ROWS)), expected_of(model, ROWS), rtol=5e-4)


def test_the_csv_file_alone_gives_a_rows_points(tmp_path):
    scorecard = every_basis(Scale.ODDS, ["visits", "balance"]).scorecard()
    scorecard.save(tmp_path / "card.csv")
    table, rows = pl.read_csv(tmp_path / "card.csv"), ROWS.head(4)
    for row, points in zip(rows.rows(named=True), scorecard.score(rows)["points"], strict=True):
        value = pl.col("name").replace_strict({name: float(row[name]) for name in ("visits", "balance")}, default=None)
        bands = table.filter((value >= pl.col("from").fill_null(-np.inf)) & (value < pl.col("below").fill_null(np.inf)))
        earned = bands.select((pl.col("points") + pl.col("per_unit") * (value - pl.col("counted_from"))).sum()).item()
        assert table["points"][0] + earned == pytest.approx(points, abs=0.01)
    assert scorecard.rule in table["sentence"][-1]


def test_special_codes_missing_and_unseen_values_each_have_a_line():
    bands = every_basis(Scale.ODDS).scorecard().to_frame().group_by("name").agg("band").rows_by_key("name", unique=True)
    assert bands["balance"][0][-2:] == ["from 2500 up", "is missing or special code -999"]
    assert bands["plan"][0][-3:] == ['is "missing"', "is anything else", "is missing"]


def test_reason_codes_name_the_features_furthest_below_their_average():
    rows = pl.DataFrame({"visits": [0, 1, 1, 9], "plan": ["Basic", "Basic", "Plus", "Plus"]})
    scored = visits_and_plan().scorecard().score(rows, top=3)
    assert scored.rows() == [
        (20, "R01", "R02", None),
        (25, "R02", "R01", None),
        (40, "R01", None, None),
        (80, None, None, None),
    ]


def test_a_monotone_effect_gives_points_that_only_fall():
    random = np.random.default_rng(0)
    debt = random.uniform(0, 10, 2_000)
    rows = pl.DataFrame({"debt": debt, "late": random.logistic(size=2_000) < debt / 2 + 2 * np.sin(debt) - 3})
    slopes = pf.fit(["debt"], rows, target="late", monotone={"debt": 1}).scorecard().to_frame()["per_unit"]
    assert slopes.min() < 0
    assert slopes.max() < 1e-6


def test_a_model_with_no_features_has_only_starting_points():
    model = every_basis(Scale.ODDS, ())
    np.testing.assert_allclose(by_hand(model.scorecard(), [()]), expected_of(model, ROWS[0]), rtol=5e-4)
    assert model.scorecard().score(ROWS)["reason_code_1"].null_count() == len(ROWS)


@pytest.mark.parametrize("options", [{"points_to_double": 0}, {"base_odds": -1}, {"base_points": "600"}, {"good": 7}])
def test_a_scaling_that_means_nothing_is_refused(options):
    with pytest.raises(pf.PlainfeatError):
        every_basis(Scale.ODDS).scorecard(**options)


def test_the_number_of_reason_codes_may_be_a_numpy_integer():
    scorecard = every_basis(Scale.ODDS).scorecard()
    assert scorecard.score(ROWS, top=np.int64(2)).equals(scorecard.score(ROWS, top=2))


def test_a_scorecard_is_saved_only_to_a_path():
    with pytest.raises(pf.PlainfeatError, match="path is text or a Path; got None"):
        every_basis(Scale.ODDS).scorecard().save(None)
