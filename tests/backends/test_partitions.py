import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from backends import shop
from backends.shop import assert_same, visits

import plainfeat as pf
from plainfeat import col
from plainfeat.backends.partitions import job
from plainfeat.backends.partitions.run import Spill
from plainfeat.thresholds import SAMPLE_ROWS

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.errors.PlainfeatWarning")
DAY = datetime(2024, 3, 1)
# More records than are read to guess a table's types.
BEYOND_HEAD = SAMPLE_ROWS + 2_000


@pytest.fixture
def saved(tmp_path):
    """Writes a frame, and gives its path."""

    def save(frame, name=None):
        path = tmp_path / f"{name or len(list(tmp_path.iterdir()))}.parquet"
        frame.write_parquet(path, row_group_size=500)
        return path

    return save


@pytest.fixture
def by_partitions(monkeypatch):
    """Calls a function under a tiny budget, and makes sure that it went to disk."""

    def call(function, *arguments, budget="200KB", **options):
        spills, spill = [], Spill.__init__
        with monkeypatch.context() as patch:
            patch.setenv("PLAINFEAT_MEMORY", budget)
            patch.setattr(Spill, "__init__", lambda self: spills.append(spill(self)))
            result = function(*arguments, **options)
        assert spills
        return result

    return call


@pytest.fixture
def agree(saved, by_partitions):
    def check(features, rows, log, budget="20KB"):
        features = pf.FeatureSet(features, "at") if isinstance(features, dict) else features
        arguments = saved(rows), {"visits": saved(log)}
        assert_same(got := by_partitions(features.compute, *arguments, budget=budget), features.compute(*arguments))
        return got

    return check


def log_of(count=600, **columns):
    times = [DAY - timedelta(hours=1 + 5 * n) for n in range(count)]
    return pl.DataFrame({"customer": np.arange(count) % 50, "time": times, **columns})


def rows_of(**columns):
    return pl.DataFrame({"customer": np.arange(50), "at": DAY, **columns})


@pytest.fixture(scope="module")
def churn():
    rows, log = shop.churning()
    features = {"recent": visits.last("30d").count(), "spent": visits.last("60d").sum("amount")}
    return pf.fit(features, rows, {"visits": log}, "leaves", time="at"), rows, log


def test_values_types_and_order_are_those_of_memory(seed, saved, by_partitions):
    rows, tables = shop.simulated(seed)
    files = {name: saved(frame, name) for name, frame in tables.items()}
    assert_same(by_partitions(shop.FEATURES.compute, saved(rows), files), shop.FEATURES.compute(rows, tables))


def test_rows_in_memory_keep_their_type_and_index(saved, by_partitions):
    rows, tables = shop.simulated()
    given = rows.to_pandas().set_index(np.arange(len(rows))[::-1])
    got = by_partitions(shop.FEATURES.compute, given, {**tables, "sales": saved(tables["sales"])})
    pd.testing.assert_frame_equal(got, shop.FEATURES.compute(given, tables))


def test_a_text_file_beside_a_large_one_is_read_as_a_whole(tmp_path, saved, by_partitions):
    rows, tables = shop.simulated()
    for name, frame in {"rows": rows, "plans": tables["plans"], "stores": tables["stores"]}.items():
        frame.write_csv(tmp_path / f"{name}.csv", datetime_format="%d/%m/%Y %H:%M")
    given = (
        tables | {name: tmp_path / f"{name}.csv" for name in ("plans", "stores")} | {"sales": saved(tables["sales"])}
    )
    arguments = tmp_path / "rows.csv", given
    assert_same(by_partitions(shop.FEATURES.compute, *arguments), shop.FEATURES.compute(*arguments))


@pytest.mark.parametrize("pattern", ["", "*/*.parquet"])
def test_a_folder_or_a_pattern_is_one_table(tmp_path, by_partitions, pattern):
    log = log_of(kind=np.arange(600) // 200)
    log.write_parquet(tmp_path / "log", partition_by="kind")
    features = pf.FeatureSet({"kind": visits.mean("kind")}, "at")
    got = by_partitions(features.compute, rows_of(), {"visits": tmp_path / "log" / pattern}, budget="20KB")
    assert_same(got, features.compute(rows_of(), {"visits": log}))


def test_small_files_stay_in_memory(saved, monkeypatch):
    monkeypatch.setattr(job.Job, "of", None)
    got = pf.FeatureSet({"n": visits.count()}, "at").compute(saved(rows_of()), {"visits": saved(log_of())})
    assert got["n"].to_list() == [12] * 50


def test_the_last_in_the_table_wins_a_tie(agree):
    log = log_of(amount=np.arange(600)[::-1]).with_columns(time=DAY - timedelta(hours=1))
    assert agree({"last": visits.latest("amount")}, rows_of(), log)["last"].to_list() == list(range(49, -1, -1))


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        (pl.all().cast(pl.Float64), pl.all().cast(pl.Int16)),
        (pl.all().cast(pl.Decimal(20, 0)), pl.all().cast(pl.UInt64)),
        (pl.all().cast(pl.UInt64) + 2**63, pl.all().cast(pl.Int128) + 2**63),
        (pl.all() * -0.5, pl.all() / -2 + 0.0),
        (pl.all().cast(pl.String).cast(pl.Categorical), pl.all().cast(pl.String)),
        (pl.all().cast(pl.Date), pl.all().cast(pl.Date).cast(pl.Datetime("ns"))),
    ],
)
def test_keys_of_different_types_meet_in_one_bucket(agree, own, theirs):
    rows, log = (f.with_columns(f.select("customer").select(key)) for f, key in ((rows_of(), own), (log_of(), theirs)))
    assert agree({"n": visits.count(), "who": col("customer")}, rows, log)["n"].to_list() == [12] * 50


def test_keys_that_cannot_join_are_refused(agree):
    with pytest.raises(pf.PlainfeatError, match="keys can't be joined"):
        agree({"n": visits.count()}, rows_of().cast({"customer": pl.String}), log_of())


def test_a_derived_key_and_awkward_names(agree):
    log = log_of().rename({"customer": "^c.*$", "time": "Place"})
    events = pf.Events("visits", key="half", on="customer", time="place", derived={"half": col("^c.*$") / 2})
    assert agree({"*": events.count(), "0": events.max("^c.*$")}, rows_of(), log)["*"].sum() == 300


def test_one_time_off_midnight_makes_them_all_exact(agree):
    log = log_of(BEYOND_HEAD).with_columns(pl.col("time").dt.truncate("1d"))
    log[-1, "time"] += timedelta(hours=1)
    got = agree({"n": visits.count()}, rows_of(at=DAY - timedelta(hours=12)), log, budget="1MB")
    assert got["n"].sum() == BEYOND_HEAD


def test_times_that_are_all_at_midnight_are_asked_about(agree):
    log = log_of().with_columns(pl.col("time").dt.truncate("1d"))
    with pytest.raises(pf.PlainfeatError, match=r"Every time in column .* is at midnight"):
        agree({"n": visits.count()}, rows_of(at=[DAY] * 49 + [DAY + timedelta(hours=1)]), log)


@pytest.mark.parametrize(
    ("usual", "last", "dtype"),
    [
        ("2030-01-01", "soon", pl.String),
        ("2020-01-01", "2020-01-01 10:30:00", pl.Datetime),
        ("NA", "2030-01-01", pl.Date),
        (None, 2.5, pl.Float64),
        (1, 2**63 + 1, pl.UInt64),
    ],
)
def test_the_last_cell_can_decide_the_type_of_a_column(agree, usual, last, dtype):
    values = pl.Series([usual] * (BEYOND_HEAD - 1) + [last], dtype=None if isinstance(last, str) else dtype)
    assert agree({"x": visits.first("x")}, rows_of(), log_of(BEYOND_HEAD, x=values), budget="1MB")["x"].dtype == dtype


def test_one_late_date_shows_that_the_day_comes_first(agree):
    log = log_of(BEYOND_HEAD).with_columns(time=pl.Series(["01/02/2024"] * (BEYOND_HEAD - 1) + ["25/01/2024"]))
    assert agree({"t": visits.max("time")}, rows_of(), log, budget="1MB")["t"][0] == date(2024, 2, 1)


def test_a_bad_cell_is_named_by_its_row_in_the_file(agree):
    log = log_of().with_columns(pl.col("time").cast(pl.String))
    log[555, "time"] = "yesterday"
    with pytest.raises(pf.PlainfeatError, match='"yesterday" at row 555 '):
        agree({"n": visits.count()}, rows_of(), log)


def test_records_left_out_are_counted_once_for_the_table(saved, by_partitions):
    log = log_of().with_columns(
        pl.when(pl.int_range(600) % 7 > 0).then("customer"), pl.when(pl.int_range(600) != 599).then("time")
    )
    arguments = rows_of(), {"visits": saved(log, "log")}
    with warnings.catch_warnings(record=True, action="always") as caught:
        by_partitions(pf.FeatureSet({"n": visits.count()}, "at").compute, *arguments, budget="20KB")
    assert [(str(each.message), each.filename) for each in caught] == [
        ('87 records of log.parquet had no key in "customer" or no time in "time" and were left out.', __file__)
    ]


def test_no_rows_no_records_and_no_logs(agree):
    features = {"n": visits.count(), "next": col("customer") + 1}
    assert agree(features, rows_of().clear(), log_of()).columns == ["n", "next"]
    assert agree(features, rows_of(), log_of().clear(), budget="2KB")["n"].sum() == 0
    assert agree({"next": features["next"]}, rows_of(), log_of(), budget="2KB")["next"][-1] == 50


def test_a_model_scores_as_in_memory(churn, saved, by_partitions):
    model, rows, log = churn
    files, frames = (saved(rows), {"visits": saved(log)}), (rows, {"visits": log})
    assert by_partitions(model.predict, *files).tolist() == model.predict(*frames).tolist()
    np.testing.assert_allclose(by_partitions(model.predict_proba, *files), model.predict_proba(*frames), rtol=1e-12)
    for method in (model.explain, model.reasons, model.matrix):
        assert_same(by_partitions(method, *files), method(*frames))


@pytest.mark.parametrize("kept", [pl.col("time") < datetime(2024, 5, 1), pl.col("time") > datetime(2024, 2, 15)])
def test_a_log_that_was_cut_short_is_refused_as_in_memory(churn, saved, by_partitions, kept):
    model, rows, log = churn
    arguments = saved(rows), {"visits": saved(log.filter(kept))}
    with pytest.raises(pf.PlainfeatError, match="has no record") as in_memory:
        model.predict(*arguments)
    with pytest.raises(pf.PlainfeatError) as partitioned:
        by_partitions(model.predict, *arguments)
    assert str(partitioned.value) == str(in_memory.value)
    assert len(by_partitions(model.with_coverage("complete").predict, *arguments)) == len(rows)


def test_a_log_is_covered_if_any_key_shows_it(churn, saved, by_partitions):
    model, rows, log = churn
    log = log.filter((pl.col("time") < datetime(2024, 5, 1)) | (pl.col("customer") % 100 == 0))
    got = by_partitions(model.predict, saved(rows), {"visits": saved(log)})
    assert got.tolist() == model.predict(rows, {"visits": log}).tolist()


@pytest.mark.parametrize("ending", ["parquet", "csv", "tsv.gz", "xlsx"])
def test_results_go_straight_to_a_file_beside_the_rows(churn, tmp_path, saved, by_partitions, ending):
    model, rows, log = churn
    arguments, paths = (saved(rows), {"visits": saved(log)}), [tmp_path / f"{name}.{ending}" for name in "ab"]
    assert by_partitions(model.predict, *arguments, output=paths[0]) is None
    model.predict(*arguments, output=paths[1])
    read = {"parquet": pl.read_parquet, "xlsx": pl.read_excel}.get(
        ending, lambda path: pl.read_csv(path, separator="," if ending == "csv" else "\t")
    )
    assert_same(got := read(paths[0]), read(paths[1]))
    assert got.columns == [*rows.columns, "prediction", "chance_no", "chance_yes"]


def test_an_input_is_never_the_output(saved):
    log = saved(log_of())
    with pytest.raises(pf.PlainfeatError, match="also an input"):
        pf.FeatureSet({"n": visits.count()}, "at").compute(rows_of(), {"visits": log}, output=log)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, pf.PlainfeatError("late")])
def test_a_failure_while_writing_leaves_the_old_file_and_nothing_else(
    churn, tmp_path, saved, by_partitions, monkeypatch, failure
):
    model, rows, log = churn
    arguments, finish = (saved(rows), {"visits": saved(log)}), job.Job.finish
    (output := tmp_path / "out.parquet").write_text("old")
    before = sorted(tmp_path.iterdir())

    def fail_late(self, chunk, pieces):
        if chunk.number > 1_000:
            raise failure
        return finish(self, chunk, pieces)

    monkeypatch.setattr(job.Job, "finish", fail_late)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises((KeyboardInterrupt, pf.PlainfeatError)):
        by_partitions(model.predict, *arguments, output=output)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == before


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_is_stopped_leaves_no_files(churn, tmp_path, saved, stop):
    model, rows, log = churn
    model.save(tmp_path / "model.json")
    (scratch := tmp_path / "scratch").mkdir()
    files = [tmp_path / "model.json", saved(pl.concat([rows] * 30)), "--table", f"visits={saved(log)}"]
    command = [sys.executable, "-m", "plainfeat", "explain", *files, "-o", scratch / "out.parquet"]
    with subprocess.Popen(command, env=os.environ | {"PLAINFEAT_MEMORY": "2MB", "TMPDIR": str(scratch)}) as process:
        while process.poll() is None and not list(scratch.glob(".*.parquet")):
            time.sleep(0.01)
        process.send_signal(stop)
    assert process.returncode != 0
    assert list(scratch.iterdir()) == []


def test_snapshots_are_those_of_memory(seed, saved, by_partitions):
    _, tables = shop.simulated(seed)
    files = {name: saved(frame, name) for name, frame in tables.items()}
    busy = shop.sales.where(col("region") == "north").last("30d").count() > 1
    for table, where in ((shop.sales, busy), (shop.by_both, None), (shop.days, None)):
        got = by_partitions(pf.snapshots, table, files, "week", where)
        assert_same(got, pf.snapshots(table, tables, "week", where))


def test_who_is_eligible_is_as_in_memory(churn, saved, by_partitions):
    tables, where = {"visits": churn[2]}, visits.last("30d").count() > 1
    model = pf.fit({"n": visits.last("30d").count()}, visits, tables, visits.next("1mo").count(), where=where)
    files = {"visits": saved(churn[2])}
    assert_same(by_partitions(model.eligible, files, "2024-06-15"), model.eligible(tables, "2024-06-15"))
    with pytest.raises(pf.PlainfeatError, match="has no record after 2024-06-30"):
        by_partitions(model.eligible, files, "2024-09-01")


@pytest.mark.parametrize("given", ["lots", "0GB", "2"])
def test_a_budget_that_is_not_an_amount_is_refused(saved, monkeypatch, given):
    monkeypatch.setenv("PLAINFEAT_MEMORY", given)
    with pytest.raises(pf.PlainfeatError, match="PLAINFEAT_MEMORY is an amount of memory"):
        pf.FeatureSet({"x": col("customer")}).compute(saved(rows_of()))


def test_a_column_of_times_needs_no_name(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_MEMORY", "8KB")
    pl.DataFrame({"id": range(500), "": datetime(2024, 2, 1, 9)}).write_parquet(tmp_path / "log.parquet")
    features = pf.FeatureSet({"n": pf.Events("log", key="id", time="").count()}, time="at")
    rows = pl.DataFrame({"id": [7, 500], "at": datetime(2024, 3, 1)})
    assert features.compute(rows, {"log": tmp_path / "log.parquet"})["n"].to_list() == [1, 0]
