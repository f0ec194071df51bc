import numpy as np
import polars as pl
import pytest

import plainfeat as pf


def ads(seed, strength):
    random = np.random.default_rng(seed)
    ad = random.integers(0, 400, 6_000)
    return pl.DataFrame({"ad_id": ad, "y": strength * random.normal(size=400)[ad] + random.normal(size=6_000)})


@pytest.fixture(scope="module")
def model():
    return pf.discover(ads(0, 1), target="y")


def test_no_row_of_the_training_matrix_holds_its_own_outcome(model):
    noise = ads(1, 0)
    refitted = model.refit(noise)
    assert refitted.training_target.equals(noise["y"], check_names=False)
    assert np.corrcoef(refitted.matrix(noise).to_series(), noise["y"])[0, 1] > 0.15
    assert np.corrcoef(refitted.training_matrix.to_series(), noise["y"])[0, 1] < 0.03
    assert refitted.findings.fresh.evaluation["r2"] < 0.01


def test_refit_learns_the_tables_again(model):
    other = ads(2, 1)
    assert model.evaluate(other)["r2"] < 0 < 0.4 < model.refit(other).evaluate(other)["r2"]


def test_a_saved_model_has_no_training_rows(model, tmp_path):
    model.save(tmp_path / "model.json")
    with pytest.raises(pf.PlainfeatError, match="holds no rows"):
        _ = pf.load(tmp_path / "model.json").training_matrix


def test_a_models_matrix_can_be_written_to_a_file(model, tmp_path):
    rows = ads(3, 1)
    model.matrix(rows, output=tmp_path / "matrix.parquet")
    assert pl.read_parquet(tmp_path / "matrix.parquet").equals(rows.hstack(model.matrix(rows)))
