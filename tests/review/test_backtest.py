from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.api import backtesting

CHECKINS = pf.Events("checkins", key="member", time="came")
PURCHASES = pf.Events("purchases", key="checkin", parent=CHECKINS)


@pytest.fixture(scope="module")
def visits(gym, tmp_path_factory) -> pf.Model:
    path = tmp_path_factory.mktemp("gym") / "model.json"
    target = CHECKINS.next("1mo").count()
    pf.discover(CHECKINS, gym, target, schema=[PURCHASES], every="month", max_features=2).save(path)
    return pf.load(path)


def test_each_search_sees_only_settled_rows_and_earlier_records(visits, gym, monkeypatch):
    made, make = [], backtesting._made_again
    monkeypatch.setattr(backtesting, "_made_again", lambda *given: made.append(make(*given)) or made[-1])
    scores = visits.backtest(tables=gym, periods=2).scores
    assert (scores["r2"] > scores["naive_r2"]).all() and (scores["trained_until"] <= scores["start"]).all()
    for start, parts in zip(scores["start"], made, strict=True):
        problem = parts.training.problem
        assert problem.rows.column("at").dt.offset_by("1mo").cast(pl.Datetime).max() <= start
        earlier = gym["checkins"].filter(pl.col("came") < start)
        assert problem.database.table("checkins").height == earlier.height
        assert problem.database.table("purchases").height == gym["purchases"].join(earlier, on="checkin").height


def test_rows_that_share_one_prediction_time_are_backtested_in_folds():
    size, noise = np.random.default_rng(0).normal(size=(2, 400))
    rows = pl.DataFrame({"sold": datetime(2022, 1, 1), "size": size, "y": size + noise})
    backtest = pf.fit(["size"], rows, target="y", time="sold", horizon="7d").backtest(rows, periods=2)
    assert [(period.start, period.trained_rows) for period in backtest.periods] == [(None, 200)] * 2


def test_a_label_that_takes_long_is_not_trained_on():
    random = np.random.default_rng(0)
    days = [datetime(2022, 1, 1) + timedelta(days=day) for day in range(1_000)]
    rows = pl.DataFrame(
        {"sold": days, "size": (size := random.normal(size=1_000)), "y": size + random.normal(size=1_000)}
    )
    model = pf.fit(["size"], rows, target="y", time="sold", horizon="90d")
    backtest = model.backtest(rows, periods=3)
    for period in backtest.periods:
        assert period.trained_rows == (period.start - days[0]).days - 89
    assert backtest.features["same"].to_list() == [3] and "Chosen again" not in repr(backtest)


@pytest.mark.parametrize("columns", [{}, {"won": pf.Column(known="ended")}])
def test_a_case_is_trained_on_only_once_it_has_closed(columns):
    random, start = np.random.default_rng(0), np.datetime64("2022-01-01")
    begun, size = random.integers(0, 700, 3_000), random.normal(size=3_000)
    ended = begun + random.integers(1, 120, 3_000)
    rows = pl.DataFrame({"begun": start + begun, "ended": start + ended, "size": size})
    rows = rows.with_columns(
        ended=pl.when(pl.Series(ended < 700)).then("ended"), won=(random.logistic(size=3_000) < size) & (ended < 700)
    )
    backtest = pf.discover(rows, target="won", time="begun", columns=columns).backtest(rows, periods=2)
    for period in backtest.periods:
        closed = rows.filter(pl.col("ended") <= period.start)
        assert period.trained_rows <= closed.height < rows.filter(pl.col("begun") < period.start).height
        assert period.trained_until <= period.start and period.scored.evaluation["auc"] > 0.65


def test_rows_for_everyone_in_a_lookup_are_backtested(gym):
    members, tables = pf.Lookup("members", key="member"), {name: gym[name] for name in ("checkins", "members")}
    own, target = {"recent": CHECKINS.last("60d").count()}, CHECKINS.next("1w").count() > 0
    model = pf.fit(own, CHECKINS, tables, target, population=members, every="month")
    backtest = model.backtest(tables=tables, periods=2, by="sex")
    assert (backtest.scores["rows"] % 300 == 0).all()
    assert [segment.label for segment in backtest.segments[0].segments] == ["f", "m"]


def test_a_feature_of_one_period_does_not_recur_even_after_a_refit():
    random, day = np.random.default_rng(0), np.arange(4_000) // 5
    steady, late = random.normal(size=(2, 4_000))
    rows = pl.DataFrame({"day": pl.Series(day + 19_000).cast(pl.Date), "steady": steady, "late": late})
    rows = rows.with_columns(y=steady + 3 * late * (day > 480) + random.normal(size=4_000))
    model = pf.discover(rows.tail(1_500), target="y", time="day").refit(rows)
    recurs = dict(model.backtest(rows).features.select("feature", "recurs").rows())
    assert recurs["steady"] == 4 and recurs["late"] <= 2


def test_with_no_time_every_row_is_scored_once_in_folds(tenants):
    rows = tenants.drop("rent", "quote").to_pandas()
    model = pf.discover(rows, target="tier", weight="stands_for", protected="faith", max_features=2)
    backtest = model.backtest(rows, periods=3, by="floor")
    assert backtest.scores["rows"].sum() == len(rows) and backtest.scores["start"].isna().all()
    assert (backtest.scores["auc"] > 0.85).all() and (backtest.scores["naive_auc"] == 0.5).all()
    assert [segment.label for segment in backtest.segments[0].segments] == list("01234")


def test_a_target_given_as_an_array_is_cut_with_its_rows(tenants):
    rows = tenants.select("area", "hours")
    model = pf.discover(rows, target=tenants["rent"].to_numpy())
    assert model.backtest(rows, target=tenants["rent"].to_numpy(), periods=2).scores["r2"].min() > 0.85


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"periods": 1}, "from 2 up"),
        ({"periods": 40}, "Ask for fewer"),
        ({"by": "sx"}, "no column or feature"),
        ({"test": 0.3}, "takes no test"),
    ],
)
def test_a_backtest_that_cannot_run_says_why(visits, gym, options, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        visits.backtest(tables=gym, **options)


def test_the_record_has_each_tables_size_and_span(visits, gym):
    record, log = visits.findings.provenance, gym["checkins"]
    checkins = next(table for table in record.tables if table.name == "checkins")
    assert (checkins.rows, checkins.first, checkins.last) == (log.height, "2024-01-01", f"{log['came'].max():%F}")
    _, chosen_on, held_out, _ = record.split
    assert chosen_on.last < held_out.first and held_out.rows == visits.findings.fresh.evaluation.rows
    assert sum(period.evaluation.rows for period in visits.findings.review.periods.segments) == held_out.rows


@pytest.mark.parametrize(("target", "metric"), [("rent", "r2"), ("tier", "auc"), ("is_dear", "auc")])
def test_found_features_are_backtested_with_trees(tenants, target, metric, tmp_path):
    rows = tenants.head(900).with_columns(is_dear=pl.col("rent") > 1_100).select("area", "faith", "hours", target)
    pf.find_features(rows, target=target, max_features=4).save(tmp_path / "features.json")
    found = pf.load(tmp_path / "features.json")
    backtest = found.backtest(rows, periods=2, by="faith")
    assert (backtest.scores[metric] > 0.8).all() and backtest.scores["rows"].sum() == rows.height
    assert backtest.features["recurs"].max() == 2
    found.report(tmp_path / "page.html", backtest=backtest)
    assert "boosted trees on its features" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_trees_find_no_skill_on_noise():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"shop": random.integers(0, 80, 1_600).astype(str), "y": random.normal(size=1_600)})
    rows = rows.with_columns(size=random.normal(size=1_600))
    scores = pf.find_features(rows, target="y", include=["shop", "size"]).backtest(rows, periods=2).scores
    assert (scores["r2"] < 0.02).all()
