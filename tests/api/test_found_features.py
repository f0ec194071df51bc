"""Features for the user's own trees."""

import lightgbm
import numpy as np
import polars as pl
import pytest
from search import made_up
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score

import plainfeat as pf


def homes(seed, count=4_000):
    random = np.random.default_rng(seed)
    debt, income = random.lognormal(3, 1, (2, count))
    city = random.choice(["Reno, NV", "São Paulo", '"x": [1]'], count)
    y = np.tanh(np.log(debt / income) * 4) + (city == "Reno, NV") + random.normal(0, 0.2, count)
    rows = pl.DataFrame(
        {"debt": debt, "income": income, "city: {name}": city, "ad_id": random.integers(0, 200, count), "y": y}
    )
    return rows.with_columns(pl.when(pl.int_range(count) % 50 > 0).then("city: {name}"))


def trees():
    return lightgbm.LGBMRegressor(n_estimators=60, verbose=-1, n_jobs=1)


@pytest.fixture(scope="module")
def found():
    return pf.find_features(homes(0), target="y")


def test_trees_gain_from_a_ratio_that_they_cannot_build(found):
    new = homes(1)
    fitted = trees().fit(found.training_matrix.to_pandas(), found.training_target)
    assert r2_score(new["y"], fitted.predict(found.matrix(new.to_pandas()))) > 0.95
    scores = found.findings.for_trees
    assert scores.with_features["r2"] > scores.on_raw_columns["r2"]
    assert any("debt" in words.lower() and "income" in words.lower() for words in found.columns.values())


def test_categories_stay_categories_and_missing_stays_missing(found):
    [city] = [name for name in found.columns if name.startswith("city")]
    matrix = found.matrix(homes(1))
    assert matrix.schema == found.training_matrix.schema and matrix.schema[city] == pl.Enum
    assert matrix[city].cast(pl.String).equals(homes(1)["city: {name}"], check_names=False)
    assert all(name.isidentifier() for name in matrix.columns)


def test_past_outcomes_of_a_meaningless_id_give_trees_nothing():
    def noise(seed):
        return homes(seed).select("ad_id", y=np.random.default_rng(seed).normal(size=4_000))

    telling = noise(0).with_columns(pl.col("y") + pl.col("ad_id").sin())
    learned = pf.discover(telling, target="y").features
    found = pf.find_features(noise(1), target="y", include=learned)
    matrix, target = found.training_matrix.select(list(learned)).to_pandas(), found.training_target.to_numpy()
    assert cross_val_score(trees(), matrix, target).mean() < 0
    assert (
        r2_score(
            noise(2)["y"], trees().fit(matrix, target).predict(found.matrix(noise(2)).select(list(learned)).to_pandas())
        )
        < 0
    )


def test_it_lasts_through_saving_serving_and_every_account_of_it(found, tmp_path):
    rows = homes(2, 300)
    found.save(tmp_path / "features.json")
    loaded = pf.load(tmp_path / "features.json", pf.FoundFeatures)
    assert loaded.matrix(rows).equals(found.matrix(rows))
    assert loaded.prepare().matrix(rows.row(3, named=True)).row(0) == pytest.approx(found.matrix(rows).row(3))
    assert loaded.summary() == found.summary() and "raw columns" in found.summary(400)
    assert loaded.dictionary().to_frame()["name"].to_list() == list(found.columns)
    assert not loaded.drift(rows).flagged and loaded.drift(rows.with_columns(pl.col("debt") * 1_000)).flagged
    loaded.report(tmp_path / "report.html")
    assert all(words in (tmp_path / "report.html").read_text() for words in found.columns.values())


def test_rows_of_a_log_all_come_back_with_unsettled_labels_empty():
    _, tables = made_up.gym()
    visits = pf.Events("visits", key="customer", time="visited_at")
    tables = {"visits": tables["visits"]}
    rows = pf.snapshots(visits, tables)
    found = pf.find_features(rows, tables, target=visits.next("2mo").count(), max_features=5)
    assert found.training_matrix.height == rows.height and found.training_matrix.width <= 5
    assert found.training_target.filter(rows["at"] == rows["at"].max()).is_null().all()


def test_the_transformer_can_choose_for_trees():
    rows = homes(0).to_pandas()
    search = pf.FeatureSearch(for_trees=True)
    matrix = search.fit_transform(rows.drop(columns="y"), rows["y"])
    assert cross_val_score(trees(), matrix, rows["y"]).mean() > 0.95


def test_built_features_that_add_nothing_give_way_to_the_raw_columns():
    random, count = np.random.default_rng(0), 4_000
    rows = pl.DataFrame({"income": random.lognormal(10, 0.5, count), "debt": random.lognormal(9, 0.5, count)})
    rows = rows.with_columns(risk=(pl.col("income") > 20_000) + (pl.col("debt") > 9_000) + random.normal(size=count))
    assert set(pf.find_features(rows, target="risk").columns) == {"income", "debt"}


def test_a_date_reaches_the_trees_as_a_number_where_rows_are_split_at_random():
    random, count = np.random.default_rng(1), 3_000
    days = random.integers(0, 700, count)
    rows = pl.DataFrame(
        {"sold_on": np.datetime64("2021-03-01") + days, "price": days / 100 + random.normal(size=count)}
    )
    found = pf.find_features(rows, target="price", split="random")
    (name,) = (name for name, words in found.columns.items() if words.startswith("Days from 2021-01-01"))
    assert found.training_matrix[name].to_list() == (days + 59).tolist()
