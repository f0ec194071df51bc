from pathlib import Path

import polars as pl

import plainfeat as pf


def test_drift_exits_with_one_only_when_something_has_changed(run, files, size_model):
    steady = run("drift", size_model, files / "loans.csv")
    assert (steady.status, steady.out.splitlines()[0]) == (0, "No drift found in 400 rows.")
    pl.read_csv(files / "loans.csv").with_columns(pl.col("income") * 1_000).write_csv("new.csv")
    moved = run("drift", size_model, "new.csv", "-o", "drift.html")
    assert moved.status == 1
    assert "income: Values are about 1,000 times as large" in moved.out
    assert "Change of scale" in Path("drift.html").read_text(encoding="utf-8")


def test_a_stale_log_is_refused_until_its_coverage_is_stated(refusal, succeed, files, log_model):
    command = ["predict", log_model, "old.csv", "--at", "2024-10-01", "-o", "out.csv"]
    pl.read_csv(files / "orders.csv", infer_schema=False).drop_nulls().head(2_000).write_csv("old.csv")
    assert "--coverage NAME=complete" in refusal(*command)
    succeed(*command, "--coverage", "orders=complete")
    succeed(*command, "--coverage", "orders=2024-01-01..2024-09-30")
    assert "NAME=FIRST..LAST" in refusal(*command, "--coverage", "orders")


def test_compute_takes_a_saved_feature_set(succeed, refusal, files):
    pf.FeatureSet({"twice": pf.col("age") * 2}).save("features.json")
    succeed("compute", "features.json", files / "loans.csv", "-o", "out.csv")
    assert pl.read_csv("out.csv").select((pl.col("twice") == 2 * pl.col("age")).all()).item()
    assert "nothing to predict" in refusal("predict", "features.json", files / "loans.csv", "-o", "out.csv")
