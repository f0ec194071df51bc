import pickle
from datetime import datetime

import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.engine.prepare.sources import ROWS
from plainfeat.tables.readings import Reading

VISITS = pf.Events("visits", key="id", time="t")


def test_it_is_a_mapping_that_compares_by_definition():
    features = pf.FeatureSet({"visits": VISITS.count()}, time="at")
    assert features == pf.FeatureSet({"visits": VISITS.count()}, time="at") == pickle.loads(pickle.dumps(features))
    assert features != pf.FeatureSet({"visits": VISITS.last("1d").count()}, time="at")
    assert (list(features), features.get("other"), "other" in features) == (["visits"], None, False)
    with pytest.raises(pf.PlainfeatError, match='Did you mean "visits"'):
        features["visit"]
    assert repr(features).startswith('FeatureSet of 1 feature, as known at "at"\n  visits  Number of visits')


def test_declared_columns_become_part_of_the_features():
    columns = {"a": pf.Column(unit="USD", codes=[-1]), "b": pf.Column(unit="kg")}
    features = pf.FeatureSet({"twice": col("a") * 2}, columns=columns)
    assert features["twice"].unit == "USD"
    assert features.compute(pl.DataFrame({"a": [1, -1]}))["twice"].to_list() == [2, None]
    with pytest.raises(pf.PlainfeatError, match="can't be added"):
        pf.FeatureSet({"both": col("a") + col("b")}, columns=columns)


def test_frozen_readings_decide_how_the_rows_are_read():
    features = pf.FeatureSet({"month": col("day").month()}, readings={ROWS: {"day": Reading("date", "%d/%m/%Y")}})
    assert features.compute(pl.DataFrame({"day": ["02/05/2024"]}))["month"].to_list() == [5]


def test_no_features_still_give_a_row_for_each_row():
    assert pf.FeatureSet({}).compute(pl.DataFrame({"at": [datetime(2024, 1, 1)] * 3})).shape == (3, 0)


@pytest.mark.parametrize(
    ("features", "time", "message"),
    [
        ({"ahead": VISITS.next("1d").count() + 1}, "at", "targets only"),
        ({"visits": VISITS.count()}, None, "prediction time"),
        ({"visits": VISITS.last("1d")}, "at", "End it with an aggregate"),
        ([VISITS.count()], "at", "mapping"),
    ],
)
def test_what_is_not_a_set_of_inputs_is_refused(features, time, message):
    with pytest.raises(pf.PlainfeatError, match=message):
        pf.FeatureSet(features, time)
