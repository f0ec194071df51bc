"""Ordered categories, single-precision floats and enums mean the same on every back end."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.storage.migrations.format_1 import by_stored_values

SIZES = ["S", "M", "L", "XL"]
ORDERED = pf.Column(levels=SIZES)
ORDERS = pf.Events("orders", key="k", time="t", columns={"size": ORDERED, "rank": pf.Column(levels=[3, 2, 1])})
AT = datetime(2024, 3, 1, 9)
ROWS = pl.DataFrame({"k": [1, 2, 3], "at": AT, "worn": ["XL", "M", "odd"], "bought": ["S", "L", "M"]})
TABLES = {
    "orders": pl.DataFrame(
        {
            "k": [1, 1, 1, 2, 2],
            "t": [datetime(2024, 2, day, 8) for day in range(1, 6)],
            "size": ["M", "XL", "S", "L", "odd"],
            "rank": [1, 2, 3, 2, None],
        }
    )
}
IN_ORDER = [
    (col("worn") >= "L", [True, False, None]),
    (col("worn") < col("bought"), [False, True, None]),
    (pf.highest("worn", "bought"), ["XL", "L", "M"]),
    (col("bought").bands(["M", "L"]), ['under "M"', '"L" or more', '"M" to under "L"']),
    (ORDERS.where(col("size") > "S").count(), [2, 1, 0]),
    (ORDERS.min("size"), ["S", "L", None]),
    (ORDERS.max("rank"), [1, 2, None]),
    (ORDERS.max("size") > col("bought"), [True, False, None]),
]


def feature_set(features):
    named = {f"f{n}": feature for n, feature in enumerate(features)}
    return pf.FeatureSet(named, time="at", columns={"worn": ORDERED, "bought": ORDERED})


def columns_of(frame):
    return [frame[name].to_list() for name in frame.columns]


def test_an_ordered_category_is_compared_in_its_order(backend):
    features, expected = zip(*IN_ORDER, strict=True)
    assert columns_of(backend.compute(feature_set(features), ROWS, TABLES)) == list(expected)


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (col("worn") > "XXL", '"XXL" is not a level'),
        (ORDERS.share(col("size") <= "m"), '"m" is not a level'),
        (col("worn") < col("k", levels=[2, 1]), "different levels"),
        (col("worn").bands(["L", "M"]), "lowest to highest"),
    ],
)
def test_a_comparison_that_the_order_cannot_settle_is_refused(feature, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        feature_set([feature]).compute(ROWS, TABLES)
    with pytest.raises(pf.PlainfeatError, match=words):
        feature_set([feature]).to_sql()


def test_an_older_definition_can_keep_comparing_stored_values():
    older = feature_set([col("worn") >= "N", ORDERS.where(col("size") > "S").count(), ORDERS.max("rank")])
    kept = feature_set(type(feature)(by_stored_values(feature.node)) for feature in older.values())
    assert columns_of(kept.compute(ROWS, TABLES)) == [[True, False, True], [1, 1, 0], [3, 2, None]]
    assert by_stored_values(plain := ORDERS.where(col("size") == "S").count().node) == plain


def test_a_single_precision_float_is_the_number_that_it_was_written_as(database):
    rows = pl.DataFrame({"id": [0, 1, 2], "a": pl.Series([0.1, 0.3, 0.7], dtype=pl.Float32), "b": [0.1, 0.2, 0.7]})
    share = col("a", kind="share")
    features = {
        "is": col("a") == 0.3,
        "band": share.bands([0.7]),
        "same": col("a") == col("b"),
        "typed": share == col("b"),
    }
    got = database.run(pf.FeatureSet(features).to_sql(database.dialect), {"rows": rows}).sort("id").drop("id")
    same = [True, False, True]
    assert columns_of(got) == [[False, True, False], ["under 0.7", "under 0.7", "0.7 or more"], same, same]


@pytest.mark.parametrize("fitted", [False, True])
def test_a_postgres_enum_is_text(postgres, fitted):
    log = pf.Events("orders", key="worn", time="t", columns={"size": pf.Column(codes=["odd"])})
    tables = {"orders": TABLES["orders"].with_columns(worn=pl.Series(["XL", "XL", "XL", "M", "M"]))}
    formulas = [col("worn") == "XXL", col("worn") < col("bought"), col("worn").is_in(["M"]), col("worn").fill_null("?")]
    formulas += [col("worn").together_with(col("bought")), log.latest("size"), log.most_common("size")]
    formulas += [log.n_unique("size"), log.latest("size") == col("bought"), log.changes("size")]
    formulas += [pf.when(col("k") > 1, col("worn"), log.first("size"))]
    features = pf.FeatureSet({f"f{n}": formula for n, formula in enumerate(formulas)}, time="at")
    if fitted:
        batch = features.batch(ROWS, tables, learning=True)
        batch.values(features.plan)
        readings = batch.database.readings() | {"(rows)": batch.rows.readings()}
        features = pf.FeatureSet(dict(features), time="at", readings=readings)
    for name, frame in {"rows": ROWS, **tables}.items():
        postgres.load(name, frame)
    postgres.connection.execute(f"CREATE TYPE size_{fitted} AS ENUM ('S', 'M', 'L', 'XL', 'odd')")
    for table, name in [("rows", "worn"), ("rows", "bought"), ("orders", "size"), ("orders", "worn")]:
        postgres.connection.execute(f"ALTER TABLE {table} ALTER {name} TYPE size_{fitted} USING {name}::size_{fitted}")
    got = postgres.query(features.to_sql("postgres", row_id="k")).sort("k").drop("k")
    assert columns_of(got) == columns_of(features.compute(ROWS, tables))


def test_a_wide_feature_set_stays_within_the_columns_that_postgres_allows(postgres):
    features = {f"f{days}": ORDERS.last(f"{days}d").mean("rank") for days in range(1, 301)}
    wide = pf.FeatureSet(features, time="at")
    sql = wide.to_sql("postgres", row_id="k")
    got = postgres.run(sql, {"rows": ROWS, **TABLES}).sort("k")
    assert got.columns == ["k", *features] and columns_of(got.drop("k")) == columns_of(wide.compute(ROWS, TABLES))
    with pytest.raises(postgres.error, match="an id of its own"):
        postgres.run(sql, {"rows": pl.concat([ROWS, ROWS])})


@pytest.mark.parametrize(
    ("length", "text"),
    [
        (timedelta(weeks=2), "14d"),
        (pd.Timedelta(minutes=90), "90m"),
        (np.timedelta64(36 * 3_600 * 10**9, "ns"), "36h"),
        (np.timedelta64(3, "M"), "3mo"),
    ],
)
def test_a_timedelta_is_a_length(length, text):
    def built(given):
        log = pf.Events("log", key="k", time="t", known=given, columns={"x": pf.Column(known=given)})
        return log.last(given).rate(per=given) + log.same_period(given, ago=given).decayed_sum("x", given)

    assert built(length).equals(built(text))


@pytest.mark.parametrize(
    "length",
    [
        timedelta(0),
        timedelta(days=-1),
        timedelta(seconds=1.5),
        pd.NaT,
        pd.Timedelta(10**9 + 1),
        np.timedelta64("NaT", "s"),
    ],
)
def test_a_timedelta_that_is_no_whole_number_of_seconds_above_0_is_refused(length):
    with pytest.raises(pf.PlainfeatError, match="whole number above 0"):
        ORDERS.last(length)
