"""A name in another letter case still finds its column, so it must also keep that column's role and declaration."""

import numpy as np
import polars as pl
import pytest
from inference import businesses

import plainfeat as pf


@pytest.fixture
def rows():
    x, hours, sex, noise = np.random.default_rng(0).uniform(1, 3, (4, 400))
    return pl.DataFrame({"x": x, "hours": hours, "sex": sex > 2, "spend": x + 3 * hours + (sex > 2) + noise})


@pytest.mark.parametrize(
    "options", [{"target": pf.col("Spend") - 9 * pf.col("Hours")}, {"target": "spend", "weight": "Hours"}]
)
def test_the_columns_of_the_target_and_the_weight_are_in_no_feature(rows, options):
    features = repr(list(pf.discover(rows, **options).features.values()))
    assert "hours" not in features and "spend" not in features


def test_a_feature_that_reads_the_target_is_refused(rows):
    with pytest.raises(pf.PlainfeatError, match="reads the target"):
        pf.discover(rows, target="spend", include=["Spend"])


def test_a_protected_or_excluded_column_is_not_read(rows):
    with pytest.raises(pf.PlainfeatError, match="which is protected"):
        pf.discover(rows, target="spend", protected=["sex"], include=["Sex"])
    model = pf.discover(rows, target="spend", protected=["sex"], exclude=["x"], candidates=["Sex", "X", "hours"])
    assert list(model.features) == ["hours"]


def test_columns_that_differ_only_in_case_are_excluded_separately(rows):
    model = pf.discover(rows.rename({"hours": "X"}), target="spend", exclude=["x"], candidates=["x", "X"])
    assert list(model.features) == ["X"]


def test_a_tables_column_keeps_its_delay_and_a_past_label_waits():
    random = np.random.default_rng(0)
    days, keys = np.arange(600) % 12 * 10, np.arange(600) // 12
    rows = pl.DataFrame({"k": keys, "t": businesses.moments(days), "Spend": random.normal(size=600)})
    log = rows.select("k", t=businesses.moments(days + 4.5), spend=random.normal(size=600), rating=random.random(600))
    schema = [pf.Events("log", key="k", time="t", columns={"Rating": pf.Column(known="30d")})]
    case = businesses.Case(rows, {"log": log}, "Spend", options={"time": "t", "label_delay": "7d", "schema": schema})
    (table,) = case.request().reading.tables
    assert (table.column("rating").known, table.column("spend").known) == ("30d", "7d")
