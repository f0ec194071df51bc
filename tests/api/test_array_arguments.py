"""A target or weights that are given as arrays reach the right rows, also when the data is sampled."""

import numpy as np
import pytest
from backends import shop

import plainfeat as pf

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.errors.PlainfeatWarning")


@pytest.fixture
def fit_on_a_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", "200KB")
    rows, log = shop.churning(count=1_500)
    log.write_parquet(tmp_path / "log.parquet")
    rows = rows.select("customer", "at").to_pandas().assign(x=np.random.default_rng(0).normal(size=len(rows)))
    features = {"x": pf.col("x"), "recent": shop.visits.last("30d").count()}
    tables = {"visits": tmp_path / "log.parquet"}
    return rows, lambda target: pf.fit(features, rows, tables, target, time="at")


def test_a_pandas_target_is_matched_by_its_index(fit_on_a_sample):
    rows, fit = fit_on_a_sample
    model = fit((rows["x"] + np.sin(rows.index)).sample(frac=1, random_state=0))
    assert len(model.training_target) < len(rows)
    assert np.abs(model.training_target - model.training_matrix["x"]).max() <= 1


def test_a_target_of_another_length_is_refused(fit_on_a_sample):
    _, fit = fit_on_a_sample
    with pytest.raises(pf.PlainfeatError, match="target has 3 values for 6,000 rows"):
        fit([1.0, 2.0, 3.0])
