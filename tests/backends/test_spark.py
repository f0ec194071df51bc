import re
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from backends import shop
from backends.shop import assert_same, visits

import plainfeat as pf
from plainfeat import col
from plainfeat.tables import frames
from plainfeat.thresholds import SAMPLE_ROWS

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.errors.PlainfeatWarning")


@pytest.fixture
def on_spark(spark):
    """Timestamps with no zone become timestamp_ntz."""
    from pyspark.sql.pandas.types import from_arrow_schema

    def convert(frame):
        table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        return spark.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))

    return convert


@pytest.fixture
def session_zone(spark):
    yield lambda zone: spark.conf.set("spark.sql.session.timeZone", zone)
    spark.conf.set("spark.sql.session.timeZone", "UTC")


@pytest.fixture(scope="module")
def churn():
    rows, log = shop.churning()
    return pf.discover(rows.drop("spend"), {"visits": log}, "leaves", max_features=3), rows, log


def local(frame):
    return pl.DataFrame(frame.toArrow())


def test_several_keys_lookups_and_gaps_give_the_local_values_in_order(on_spark, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", "2MB")
    rows, tables = shop.simulated()
    tables = {name: frame.clone() for name, frame in tables.items()}
    with warnings.catch_warnings(record=True, action="always") as locally:
        expected = shop.FEATURES.compute(rows, tables)
    given = {name: frame if name in ("plans", "stores") else on_spark(frame) for name, frame in tables.items()}
    with warnings.catch_warnings(record=True, action="always") as caught:
        got = shop.FEATURES.compute(on_spark(rows), given)
    assert_same(local(got), rows.hstack(expected))
    assert {str(w.message) for w in caught if w.category is pf.PlainfeatWarning} == {str(w.message) for w in locally}


def test_local_rows_against_a_log_on_spark_come_back_local(on_spark, churn):
    model, rows, log = churn
    got = model.predict_proba(rows, {"visits": on_spark(log)})
    np.testing.assert_allclose(got, model.predict_proba(rows, {"visits": log}), rtol=1e-12)


def test_awkward_names_and_types_pass_through(spark):
    rows = spark.sql(
        "SELECT CAST(id AS decimal(30, 0)) AS `the.key`, DATE'2024-03-01' AS `a``t`, map('k', array(id)) AS X, "
        "'own' AS N, named_struct('a', id) AS x FROM VALUES (9007199254740993), (9007199254740992) AS t(id)"
    )
    log = spark.sql(
        "SELECT 9007199254740993 AS `the.key`, CAST(day AS date) AS `^d.*$`, CAST(paid AS decimal(8, 2)) AS `a b` "
        "FROM VALUES ('2024-02-28', 1.25), ('2024-02-29', 2.5), ('2024-03-01', 99) AS t(day, paid)"
    )
    events = pf.Events("log", key="the.key", time="^d.*$")
    features = {"n": events.count(), "s.`um": events.sum("a b"), "last": events.max("^d.*$"), "id": col("the.key")}
    got = pf.FeatureSet(features, "a`t").compute(rows, {"log": log})
    assert got.columns == ["the.key", "a`t", "X", "x", "n", "s.`um", "last", "id"]
    first, second = map(tuple, got.collect())
    long = 9007199254740993
    assert first == (Decimal(long), date(2024, 3, 1), {"k": [long]}, (long,), 2, 3.75, date(2024, 2, 29), long)
    assert second[4:] == (0, 0.0, None, long - 1)


def test_timestamps_follow_the_calendar_of_the_session(on_spark, session_zone):
    rows = pl.DataFrame({"customer": [1], "at": [datetime(2024, 3, 1, 12, tzinfo=UTC)]})
    log = pl.DataFrame({"customer": [1], "time": [datetime(2024, 3, 1, 2, tzinfo=UTC)]})
    features = {"n": visits.previous_calendar("month").count(), "hour": col("at").hour(), "t": visits.max("time")}
    compute = pf.FeatureSet(features, "at").compute
    session_zone("America/New_York")
    got = local(compute(on_spark(rows), {"visits": on_spark(log)}))
    assert got.select("n", "hour", "t").row(0) == (1, 7, log["time"][0])
    session_zone("+05:30")
    with pytest.raises(pf.PlainfeatError, match=r"Set spark\.sql\.session\.timeZone to a name"):
        compute(on_spark(rows), {"visits": on_spark(log)})


def test_a_model_keeps_the_zone_that_it_was_fitted_in(on_spark, churn):
    rows, log = (frame.with_columns(pl.col(pl.Datetime).dt.replace_time_zone("Asia/Tokyo")) for frame in churn[1:])
    model = pf.fit({"n": visits.previous_calendar("month").count()}, rows, {"visits": log}, "spend", time="at")
    got = local(model.predict(on_spark(rows), {"visits": on_spark(log)}))
    np.testing.assert_allclose(got["prediction"], model.predict(rows, {"visits": log}), rtol=1e-12)


def test_ties_go_by_the_values_whatever_the_order(on_spark):
    log = pl.DataFrame({"customer": 1, "time": datetime(2024, 1, 1, 9), "kind": ["b", "é", None, "Z"] * 5})
    rows = on_spark(pl.DataFrame({"customer": [1], "at": [datetime(2024, 2, 1)]}))
    features = pf.FeatureSet({"last": visits.latest("kind"), "first": visits.first("kind")}, "at")
    assert features.compute(rows, {"visits": on_spark(log).repartition(3)}).collect()[0][2:] == ("é", None)


def test_one_key_with_nearly_everything(spark, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", "200MB")
    time = "timestamp_seconds(1700000000 + id)"
    log = spark.range(1_500_000).selectExpr("if(id % 100 = 0, 2, 1) AS customer", f"{time} AS time")
    rows = spark.range(0, 1_500_000, 10).selectExpr("id", "1 AS customer", f"{time} AS at")
    got = local(pf.FeatureSet({"n": visits.count()}, "at").compute(rows, {"visits": log}))
    assert got["id"].to_list() == list(range(0, 1_500_000, 10))
    assert (got["n"] == got["id"] - (got["id"] + 99) // 100).all()


def test_a_discovered_model_predicts_and_explains_as_locally(on_spark, churn):
    model, rows, log = churn
    given, tables = (on_spark(rows), {"visits": on_spark(log)}), {"visits": log}
    got = local(model.predict(*given))
    assert got.columns == [*rows.columns, "prediction", "chance_no", "chance_yes"]
    assert got["prediction"].to_list() == model.predict(rows, tables).tolist()
    np.testing.assert_allclose(got[:, -2:], model.predict_proba(rows, tables), rtol=1e-12)
    np.testing.assert_allclose(local(model.explain(*given))[:, rows.width :], model.explain(rows, tables), atol=1e-12)


def test_a_log_that_was_cut_short_is_refused_at_once(on_spark, churn):
    model, rows, log = churn
    with pytest.raises(pf.PlainfeatError, match="has no record after 2024-04-14"):
        model.predict(on_spark(rows), {"visits": on_spark(log.filter(pl.col("time") < datetime(2024, 4, 15)))})


def test_discovery_on_tables_that_fit_is_the_local_one(on_spark, churn):
    model, rows, log = churn
    found = pf.discover(on_spark(rows.drop("spend")), {"visits": on_spark(log)}, "leaves", max_features=3)
    assert (found.features, found.additive) == (model.features, model.additive)


def test_discovery_on_larger_tables_takes_a_sample(on_spark, churn, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", "500KB")
    _, rows, log = churn
    given = on_spark(rows), {"visits": on_spark(log)}
    model = pf.discover(*given, "spend", schema=[visits], exclude="leaves", max_features=2)
    kept = int(re.search(r"sample.*: ([\d,]+) of the 1,600 rows", model.findings.notes[0])[1].replace(",", ""))
    assert 400 < kept < 800
    assert np.corrcoef(model.predict(rows, {"visits": log}), rows["spend"])[0, 1] > 0.95


def test_snapshots_stay_on_spark(on_spark, churn):
    log, where = churn[2], visits.last("30d").count() > 1
    got = pf.snapshots(visits, {"visits": on_spark(log)}, where=where)
    assert_same(local(got).sort("at", "customer"), pf.snapshots(visits, {"visits": log}, where=where))


def test_a_forecast_and_intervals_are_the_local_ones(on_spark, churn):
    log, target = churn[2], visits.next("1w", after="2w").count()
    model = pf.fit({"recent": visits.last("30d").count()}, visits, {"visits": log}, target=target, task="regression")
    now = log[visits.spec.time].max().date()
    local, remote = {"visits": log}, {"visits": on_spark(log)}
    ahead, expected = (model.forecast(tables, now, check=False) for tables in (remote, local))
    assert ahead.drop("start").equals(expected.drop("start"))
    rows = model.eligible(local, now)
    scored = pl.DataFrame(model.predict_interval(on_spark(rows), remote, check=False).toArrow()).sort(rows.columns[0])
    assert scored["low", "high"].to_numpy() == pytest.approx(model.predict_interval(rows, local, check=False))


def test_no_rows_and_no_logs(on_spark, churn):
    _, rows, log = churn
    got = pf.FeatureSet({"n": visits.count()}, "at").compute(on_spark(rows).limit(0), {"visits": on_spark(log)})
    assert (got.dtypes[-1], got.count()) == (("n", "bigint"), 0)
    got = pf.FeatureSet({"spend": col("spend") * 2}).compute(on_spark(rows))
    assert local(got)["spend"].to_list() == (rows["spend"] * 2).to_list()


def test_what_would_collect_a_table_is_refused(on_spark, churn, monkeypatch):
    model, rows, log = churn
    with pytest.raises(pf.PlainfeatError, match="works in one machine's memory"):
        model.prepare({"visits": on_spark(log)})
    monkeypatch.setenv("PLAINFEAT_MEMORY", "100KB")
    prices = on_spark(pl.DataFrame({"customer": range(2 * SAMPLE_ROWS), "price": 1.0}))
    with pytest.raises(pf.PlainfeatError, match="sent whole to each executor"):
        pf.FeatureSet({"p": pf.Lookup("prices", key="customer")["price"]}).compute(on_spark(rows), {"prices": prices})


def test_without_the_extra_it_says_what_to_install(spark, monkeypatch):
    monkeypatch.setattr(frames, "find_spec", lambda _: None)
    with pytest.raises(pf.PlainfeatError, match=re.escape('pip install "plainfeat[spark]"')):
        pf.FeatureSet({"id": col("id")}).compute(spark.range(3))
