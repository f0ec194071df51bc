from pathlib import Path

import numpy as np
import polars as pl
from backends.databases import DuckDB
from polars.testing import assert_frame_equal

import plainfeat as pf

LOANS = pl.DataFrame({"loan": range(200), "debt": np.arange(200) % 17 * 10.0, "town": ["Köln", "Łódź"] * 100})
LOANS = LOANS.with_columns(cost=pl.col("debt") * 2 + 50 * (pl.col("town") == "Köln"))
FEATURES = pf.FeatureSet({"debt": pf.col("debt"), "town": pf.col("town")})


def result_of(sql):
    return DuckDB().run(sql, {"loans": LOANS}).sort("loan")


def test_a_model_is_printed_as_a_query_of_its_predictions_or_its_features(succeed):
    model = pf.fit(FEATURES, LOANS, target="cost")
    model.save("model.json")
    command = ["sql", "model.json", "--rows", "loans", "--row-id", "loan"]
    np.testing.assert_allclose(result_of(succeed(*command).out)["prediction"], model.predict(LOANS), atol=1e-9)
    assert_frame_equal(result_of(succeed(*command, "--features-only").out), LOANS.drop("cost"))


def test_a_projects_features_go_to_a_file_in_the_dialect_asked_for(succeed):
    LOANS.write_csv("loans.csv")
    Path("plainfeat.toml").write_text('rows = "loans.csv"\n[features]\nhalf = \'col("debt") / 2\'\n')
    succeed("sql", "plainfeat.toml", "--dialect", "spark", "-o", "half.sql")
    assert Path("half.sql").read_text() == pf.FeatureSet({"half": pf.col("debt") / 2}).to_sql("spark")


def test_an_unknown_dialect_and_writing_over_the_input_are_refused(refusal):
    FEATURES.save("features.json")
    assert '"duckdb", "postgres"' in refusal("sql", "features.json", "--dialect", "oracle")
    assert "features.json" in refusal("sql", "features.json", "-o", "features.json")
    assert pf.load("features.json") == FEATURES
