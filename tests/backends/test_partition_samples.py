import re

import numpy as np
import polars as pl
import pytest
from backends import shop
from backends.shop import visits

import plainfeat as pf
from plainfeat.api.requests.request import make_request
from plainfeat.storage.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.errors.PlainfeatWarning")
RECENT = {"recent": visits.last("30d").count()}
ROOM = 150_000


@pytest.fixture(autouse=True)
def _small_budget(monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", f"{4 * ROOM // 1000}KB")


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    rows, log = shop.churning(count=1_500)
    folder = tmp_path_factory.mktemp("churn")
    rows.write_parquet(folder / "rows.parquet")
    log.write_parquet(folder / "log.parquet")
    return rows, log, folder / "rows.parquet", {"visits": folder / "log.parquet"}


def problem_of(rows, tables, target, **options):
    return make_request(rows, tables, target, Options(**{"max_features": 20, **options})).problem


def test_discovery_finds_the_rule_on_a_sample_and_says_so(churn):
    rows, log, rows_file, files = churn
    model = pf.discover(rows_file, files, "spend", exclude="leaves", max_features=2)
    assert re.search(r'sample.* of the 6,000 rows of rows.parquet, chosen at random by "customer"', model.summary(999))
    assert np.corrcoef(model.predict(rows, {"visits": log}), rows["spend"])[0, 1] > 0.95


def test_a_sample_fits_its_room_and_every_history_in_it_is_whole(tmp_path, seed):
    rows, tables = shop.simulated(seed, events=20_000, rows=4_000)
    # A store has too many records to be sampled by.
    features = {name: feature for name, feature in shop.FEATURES.items() if name != "share_of_store"}
    files = {name: tmp_path / f"{name}.parquet" for name in tables}
    for name, file in files.items():
        tables[name].write_parquet(file)
    problem = problem_of(rows, files, np.arange(len(rows)) / 2, time="at", include=features, candidates={})

    kept = problem.rows.as_given()
    assert 0 < len(kept) < len(rows) / 2
    assert kept.drop("target").equals(rows[(2 * kept["target"]).cast(pl.Int64)])
    assert sum(problem.database.table(name).as_given().estimated_size() for name in ("sales", "by_both")) < ROOM
    got = pf.FeatureSet(features, "at").compute(kept, problem.database)
    shop.assert_same(got.cast({"last_note": pl.String}), pf.FeatureSet(features, "at").compute(kept, tables))


def test_few_rows_of_a_large_log_are_all_kept_and_their_labels_settle(churn):
    rows, log, _, files = churn
    quiet = log.group_by("customer").agg(pl.col("time").max()).sort("time")["customer"][:40]
    few, target = rows.filter(pl.col("customer").is_in(quiet.implode())), visits.next("20d").count()
    problem = problem_of(few, files, target, time="at", include=RECENT, candidates={})
    assert (len(problem), problem.notes) == (160, ())
    assert problem.database.table("visits").height < len(log) / 10


def test_rows_made_from_a_log_are_those_of_whole_entities(churn):
    _, log, _, files = churn
    problem = problem_of(visits, files, visits.next("1mo").count())
    sample = problem.database.table("visits").as_given()
    assert sample.equals(log.filter(pl.col("customer").is_in(sample["customer"].implode())))
    assert ROOM / 2 < sample.estimated_size() <= ROOM
    assert "sample" in problem.notes[0]


def test_a_flat_table_is_sampled_by_its_seed(tmp_path):
    (rows := pl.DataFrame({"x": np.arange(50_000) / 7}).with_columns(y=pl.col("x") * 2)).write_parquet(
        tmp_path / "r.pq"
    )
    first, again, other = (problem_of(tmp_path / "r.pq", None, "y", seed=seed).rows.as_given() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert first["x"].mean() == pytest.approx(rows["x"].mean(), rel=0.05)


def test_files_that_fit_are_not_sampled(churn, monkeypatch):
    monkeypatch.delenv("PLAINFEAT_MEMORY")
    assert len(problem_of(*churn[2:], "spend")) == 6_000


def test_keys_with_nothing_in_common_are_refused(churn):
    strangers = churn[0].with_columns(pl.col("customer") + 10_000)
    with pytest.raises(pf.PlainfeatError, match="No key value is shared"):
        pf.fit(RECENT, strangers, churn[3], "spend", time="at")


def test_one_entity_that_is_too_large_is_refused(tmp_path, churn):
    churn[1].with_columns(customer=1).write_parquet(tmp_path / "log.parquet")
    with pytest.raises(pf.PlainfeatError, match="Raise PLAINFEAT_MEMORY"):
        pf.fit(RECENT, churn[0], {"visits": tmp_path / "log.parquet"}, "spend", time="at")
