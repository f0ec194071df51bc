"""The matrices of `find_features`, as LightGBM, XGBoost and CatBoost take them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from search import made_up

import plainfeat as pf

RENTS = {"Oslo": 40, "Bergen": 10, "other": 30, "Tromsø": 0, None: 55}
FLOORS = {17: 9, 3: 0, 42: 18}
CODED = {"floor": pf.Column(kind="category")}


def flats(count=1_200):
    random = np.random.default_rng(0)
    towns, floors = random.choice([*RENTS], count), random.choice([*FLOORS], count)
    rents = [RENTS[town] + FLOORS[floor] for town, floor in zip(towns, floors, strict=True)]
    return pl.DataFrame({"town": towns.tolist(), "floor": floors, "rent": rents + random.normal(size=count)})


@pytest.fixture(scope="module")
def found():
    return pf.find_features(flats().to_pandas(), target="rent", columns=CODED)


def with_lightgbm(found):
    trees = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1, learning_rate=0.3, n_estimators=30)
    return trees.fit(found.training_matrix, found.training_target).predict


def with_xgboost(found):
    trees = xgboost.XGBRegressor(enable_categorical=True, n_jobs=1, n_estimators=30)
    return trees.fit(found.training_matrix, found.training_target).predict


def with_catboost(found):
    def filled(matrix):
        return matrix.astype(dict.fromkeys(found.categories, object)).fillna(dict.fromkeys(found.categories, "?"))

    trees = catboost.CatBoostRegressor(
        60, 0.3, one_hot_max_size=255, thread_count=1, verbose=False, allow_writing_files=False
    )
    trees.fit(filled(found.training_matrix), found.training_target, cat_features=list(found.categories))
    return lambda matrix: trees.predict(filled(matrix))


@pytest.mark.parametrize("train", [with_lightgbm, with_xgboost, with_catboost])
def test_a_row_gets_the_same_prediction_alone_as_in_a_batch(found, train):
    predict = train(found)
    rows = pd.DataFrame({"town": [*RENTS, "never seen", "nor this"], "floor": [42, 3, 17, 42, 3, 99, 98]})
    together = predict(found.matrix(rows))
    assert together[:5] == pytest.approx([58, 10, 39, 18, 55], abs=1)
    assert together[5] == together[6]
    for place in range(len(rows)):
        row = rows.iloc[[place]]
        assert predict(found.matrix(row))[0] == together[place]
        assert predict(found.matrix(pl.from_pandas(row)).to_pandas())[0] == together[place]


def test_lightgbm_is_given_categories_and_not_their_codes_as_numbers(found):
    data = lightgbm.Dataset(found.training_matrix, found.training_target, params={"verbose": -1}).construct()
    assert data.params["categorical_column"] == [0, 1]


def test_every_kind_of_frame_and_file_has_the_codes_of_training(found, tmp_path):
    row = flats(1).with_columns(town=pl.lit("Tromsø"))
    found.save(tmp_path / "features.json")
    found.matrix(row, output=tmp_path / "matrix.parquet")
    for matrix in (
        found.training_matrix,
        found.matrix(row.clear().to_pandas()),
        found.matrix(row.to_arrow()).to_pandas(),
        pf.load(tmp_path / "features.json").prepare().matrix(row.row(0, named=True)).to_pandas(),
        pl.read_parquet(tmp_path / "matrix.parquet").to_pandas(),
    ):
        assert {name: list(matrix[name].cat.categories) for name in found.columns} == found.categories
    assert sorted(found.categories["town"]) == ["(other)", "Bergen", "Oslo", "Tromsø", "other"]


@pytest.mark.parametrize("search", [pf.find_features, pf.discover])
def test_the_training_rows_come_back_as_they_went_in(search):
    rows = flats(300).to_pandas().set_axis(range(900, 0, -3))
    result = search(rows, target="rent")
    for part in (result.training_matrix, result.training_target, result.training_weight):
        assert part.index.equals(rows.index)
    assert result.training_target.equals(rows["rent"])
    from_arrow = search(flats(300).to_arrow(), target="rent")
    assert isinstance(from_arrow.training_matrix, pa.Table)
    assert from_arrow.training_target.to_pylist() == rows["rent"].tolist()


def test_rows_made_from_a_pandas_log_come_back_as_pandas():
    visits = pf.Events("visits", key="customer", time="visited_at")
    tables = {"visits": made_up.gym()[1]["visits"].to_pandas()}
    model = pf.fit({"recent": visits.last("30d").count()}, visits, tables, target=visits.next("1mo").count())
    assert isinstance(model.training_matrix, pd.DataFrame)
    assert model.training_matrix.index.equals(model.training_target.index)


@pytest.mark.parametrize("weight", [None, "share"])
def test_with_an_exposure_the_target_is_the_rate_and_the_weight_the_exposure(weight):
    random, count = np.random.default_rng(0), 3_000
    hours, is_old = random.uniform(1, 900, count), random.random(count) < 0.5
    rows = pl.DataFrame({"is_old": is_old, "hours": hours, "faults": random.poisson(hours * (1 + is_old) / 500)})
    shares = random.choice([0.5, 1.5], count) if weight else np.ones(count)
    found = pf.find_features(rows.with_columns(share=shares), target="faults", exposure="hours", weight=weight)
    assert found.training_target.to_numpy() == pytest.approx(rows["faults"].to_numpy() / hours)
    assert found.training_weight.to_numpy() == pytest.approx(hours * shares / shares.mean())
    trees = xgboost.XGBRegressor(objective="reg:tweedie", max_depth=1, n_jobs=1)
    trees.fit(found.training_matrix, found.training_target, sample_weight=found.training_weight)
    assert trees.predict(found.matrix(rows)) @ hours == pytest.approx(rows["faults"].sum(), rel=0.03)
