"""A model predicts in each database what it predicts here."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from backends.runners import ROW_ID, SESSION_ZONE, numbered
from report import hand_built
from search import made_up

import plainfeat as pf
from plainfeat.models.scales import Scale


def assert_same_predictions(database, model, rows, tables):
    sql = model.to_sql(database.dialect, row_id=ROW_ID)
    got = database.run(sql, tables | {"rows": numbered(rows)}, SESSION_ZONE).sort(ROW_ID).drop(ROW_ID)
    if model.task == "regression":
        assert got.columns == ["prediction"]
        np.testing.assert_allclose(got["prediction"], model.predict(rows, tables), rtol=1e-9)
    else:
        assert got.columns == ["prediction", *(f"chance_{label}" for label in model.classes_)]
        assert got["prediction"].to_list() == model.predict(rows, tables).tolist()
        np.testing.assert_allclose(got[:, 1:].to_numpy(), model.predict_proba(rows, tables), atol=1e-9)


@pytest.mark.parametrize("scale", Scale)
def test_every_scale_and_basis_predicts_alike_on_missing_unseen_and_extreme_values(database, scale):
    extremes = hand_built.ROWS.head(2).with_columns(visits=pl.Series([10**9, -(10**9)]))
    assert_same_predictions(database, hand_built.every_basis(scale), pl.concat([hand_built.ROWS, extremes]), {})


def from_events():
    rows, tables = made_up.gym()
    del tables["refunds"]
    return pf.discover(rows, tables, target="spend", time="at", horizon="1mo"), rows, tables


def from_a_flat_table():
    random, count = np.random.default_rng(0), 3_000
    shop, kind = random.integers(0, 60, count), random.choice(["flat", "house", "barn"], count)
    debt, income = random.lognormal(3, 0.5, (2, count))
    score = np.sin(shop) + np.where(kind == "flat", 2, -1) * debt / income + random.normal(0, 0.3, count)
    rows = pl.DataFrame({"shop_id": shop, "kind": kind, "debt": debt, "income": income})
    grades = np.array(["low", "middle", "high"])[np.digitize(score, np.quantile(score, [0.3, 0.7]))]
    newcomer = pl.DataFrame({"shop_id": [999], "kind": "tent", "debt": None, "income": 0.0})
    model = pf.discover(rows.with_columns(grade=grades), target="grade")
    return model, pl.concat([rows, newcomer], how="vertical_relaxed"), {}


@cache
def discovered(make):
    return make()


@pytest.mark.parametrize("make", [from_events, from_a_flat_table])
def test_a_discovered_model_predicts_alike(database, make):
    model, rows, tables = discovered(make)
    assert len(model.features) >= 2
    assert_same_predictions(database, model, rows, tables)


def test_intervals_are_alike(database):
    model, rows, tables = discovered(from_events)
    sql = model.to_sql(database.dialect, row_id=ROW_ID, coverage=0.83)
    got = database.run(sql, tables | {"rows": numbered(rows)}, SESSION_ZONE).sort(ROW_ID)
    np.testing.assert_allclose(got["low", "high"], model.predict_interval(rows, tables, 0.83), rtol=1e-9)
