"""A known label in another letter case or spacing is that label, wherever it is read."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from backends.test_sql_models import assert_same_predictions
from polars.testing import assert_frame_equal

import plainfeat as pf
from plainfeat import col

TOWNS = {"New York": "NEWYORK", "Straße": "STRASSE", "İzmir": "izmir ", "Βόλος": "ΒΌΛΟΣ", "東京 都": "東京\u3000都"}
STREETS = [f"Street {number}" for number in range(20)]
START = datetime(2024, 1, 1)


def world():
    random, count = np.random.default_rng(0), 600
    rows = pl.DataFrame(
        {
            "user": [f"u{number}" for number in range(count)],
            "at": START + timedelta(60),
            "town": random.choice([*TOWNS], count),
            "street": random.choice(STREETS, count),
            "grade": random.choice(["ab", "AB", "c"], count),
            "shop": random.choice(["s1", "s2", "s3"], count),
            "y": random.normal(size=count),
        }
    )
    calls = pl.DataFrame(
        {
            "user": rows["user"].sample(3_000, with_replacement=True, seed=0),
            "time": [START + timedelta(minutes=28 * number) for number in range(3_000)],
            "status": random.choice(["done", "no show"], 3_000),
        }
    )
    return rows, {"calls": calls, "shops": pl.DataFrame({"shop": ["s1", "s2", "s3"], "zone": ["east", "west", "east"]})}


def respelled(rows, tables):
    def in_some(name):
        return pl.when(pl.int_range(pl.len()) % 3 > 0).then(pl.col(name).str.to_uppercase()).otherwise(name).alias(name)

    rows = rows.with_columns(pl.col("town").replace(TOWNS), pl.col("street").str.replace(" ", "  "))
    return rows, {
        "calls": tables["calls"].with_columns(in_some("status")),
        "shops": tables["shops"].with_columns(in_some("zone")),
    }


@pytest.fixture(scope="module")
def model():
    calls, shops = pf.Events("calls", key="user", time="time"), pf.Lookup("shops", key="shop")
    features = {
        "town": col("town"),
        "street": col("street").look_up({name: number for number, name in enumerate(STREETS)}),
        "grade": col("grade"),
        "zone": shops["zone"],
        "missed": calls.where(col("status") == "no show").count(),
        "statuses": calls.n_unique("status"),
        "latest": calls.latest("status"),
    }
    return pf.fit(features, *world(), target="y", time="at")


def test_every_back_end_reads_it_as_the_known_label(backend, model):
    assert_frame_equal(
        backend.compute(model.features, *respelled(*world())), model.features.compute(*world()), check_dtypes=False
    )


def test_a_saved_model_scores_it_alike_in_batches_single_rows_and_sql(model, duckdb, tmp_path):
    model.save(tmp_path / "model.json")
    loaded, (rows, tables) = pf.load(tmp_path / "model.json"), respelled(*world())
    expected = model.predict(*world())
    assert loaded.predict(rows, tables) == pytest.approx(expected)
    assert_same_predictions(duckdb, loaded, rows, tables)
    served = loaded.prepare(tables | {"calls": tables["calls"].head(2_500)})
    served.add({"calls": tables["calls"].slice(2_500)})
    assert [served.predict(row)[0] for row in rows.head(20).to_dicts()] == pytest.approx(expected[:20])


def test_keys_new_labels_and_labels_that_differ_only_in_case_stay_as_they_are(backend, model):
    rows, tables = world()
    rows = rows.head(3).with_columns(
        pl.col("user", "shop").str.to_uppercase(),
        grade=pl.Series(["ab", "AB", "Ab"]),
        town=pl.Series(["Newark", "New-York", None]),
    )
    got = backend.compute(model.features, rows, tables)
    assert got["grade", "town"].equals(rows["grade", "town"])
    assert got["zone"].is_null().all() and got["statuses"].sum() == 0


def test_matrices_read_it_as_the_known_label():
    rows = world()[0].select("town", y=pl.col("y") + 3 * pl.col("town").str.len_chars())
    for made in (pf.find_features(rows, target="y"), pf.FeatureSet({"town": col("town")}).encoder(rows)):
        assert made.matrix(rows.with_columns(pl.col("town").replace(TOWNS))).equals(made.matrix(rows))


def test_no_rare_label_and_no_declared_id_is_kept_for_this():
    rows = world()[0].with_columns(pl.when(pl.int_range(pl.len()) > 2).then("town").otherwise(pl.lit("Little Snoring")))
    features = {"town": col("town"), "street": col("street")}
    model = pf.fit(features, rows, target="y", columns={"street": pf.Column(kind="entity id")})
    odd = pl.DataFrame({"town": "LITTLE SNORING", "street": "STREET 1"})
    assert model.features.compute(odd).equals(odd)
