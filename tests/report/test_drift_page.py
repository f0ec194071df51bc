import numpy as np
import polars as pl
import pytest
from report.pages import PHONE, texts

import plainfeat as pf


@pytest.fixture(scope="module")
def homes() -> pl.DataFrame:
    random = np.random.default_rng(0)
    area, age = random.gamma(9, 10, 2_000), random.uniform(0, 80, 2_000)
    return pl.DataFrame({"area": area, "age": age, "price": 2 * area - age + random.normal(0, 9, 2_000)})


@pytest.fixture(scope="module")
def model(homes) -> pf.Model:
    return pf.fit({"f1": pf.col("area"), "f2": pf.col("age")}, homes, target="price")


def test_the_page_opens_with_the_cause_and_the_features_that_it_changed(show, model, homes):
    page = show(model.drift(homes.with_columns(pl.col("area") * 1_000), None), PHONE)
    assert texts(page, "h1")[0].startswith("A new unit") and "area" in texts(page, "h1")[0]
    assert texts(page, ".cause + .changed li") == ["Area"]


def test_a_loss_of_accuracy_alone_is_the_headline(show, model, homes):
    page = show(model.drift(homes.with_columns(pl.col("price").shuffle(0))))
    assert texts(page, "h1")[0].startswith("Accuracy has fallen")
    assert "no longer works" in texts(page, "main")[0] and "features flagged" not in texts(page, "main")[0]


def test_no_drift_says_what_was_checked(show, shop):
    latest = shop.rows["at"].max()
    text = texts(show(shop.model.drift(shop.rows, shop.tables)), "main")[0]
    assert "visits, from 2024-01-01 to 2024-10-26: visited_at, amount" in text
    assert f"to {latest:%Y-%m-%d}: at." in text
