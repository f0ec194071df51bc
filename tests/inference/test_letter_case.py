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


LOG = pl.DataFrame({"k": 1, "t": businesses.moments(np.array([1.5, 9.5])), "rating": [2.0, -1.0]})
ROW = pl.DataFrame({"k": 1, "at": businesses.moments(np.array([10])), "rating": -1.0, "t": LOG["t"][:1]})


@pytest.mark.parametrize("facts", [{"known": "t"}, {"codes": [-1]}])
@pytest.mark.parametrize(("declared", "read"), [("rating", "Rating"), ("RATING", "rating"), ("Rating ", "RATING")])
def test_a_formula_cannot_lose_a_declaration_by_spelling_its_column_differently(facts, declared, read):
    columns = {declared: pf.Column(**facts)}
    log, lookup = pf.Events("log", key="k", time="t", columns=columns), pf.Lookup("row", "k", columns=columns)
    for feature, own in ((log.mean(read), None), (pf.col(read), columns), (lookup[read], None)):
        features, tables = pf.FeatureSet({"f": feature}, time="at", columns=own), {"log": LOG, "row": ROW}
        for call, arguments in ((features.compute, (ROW, tables)), (features.to_sql, ("duckdb",))):
            with pytest.raises(pf.PlainfeatError, match=f'is under "{declared}"'):
                call(*arguments)


def test_two_columns_that_differ_only_in_case_keep_their_own_declarations():
    log = pf.Events("log", key="k", time="t", columns={"rating": pf.Column(known="5d")})
    features = pf.FeatureSet({"late": log.sum("rating"), "prompt": log.sum("Rating")}, time="at")
    assert features.compute(ROW, {"log": LOG.with_columns(Rating=10.0)}).row(0) == (2, 20)


def test_another_spelling_is_accepted_if_the_declaration_changes_no_value():
    log = pf.Events("log", key="k", time="t", columns={"rating": pf.Column(unit="stars")})
    assert pf.FeatureSet({"f": log.sum("Rating")}, time="at").compute(ROW, {"log": LOG}).item() == 1
