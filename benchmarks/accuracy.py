"""Scores `discover`, with its defaults, on the held-out rows of tasks that you supply.

    python benchmarks/accuracy.py TASK_FOLDER ...

A folder has `rows.parquet`, whose `split` column is "train" or "test", and `task.json` with a `target`. An event task
also has `time`, `horizon` and `tables`. Each table has a `name`, a Parquet `file`, a `kind` ("events" or "lookup"), a
`key`, the rows' columns for it as `rows_key`, and for events a `time` and `links` (each a `column` and a `table`).
The search sees no record from the test period. Beside it stand boosted trees on the features that it kept.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score

import plainfeat as pf


def declarations(entries):
    declared = {}
    for entry in sorted(entries, key=lambda entry: entry["kind"] != "lookup"):
        name, joins = entry["name"], {"key": entry["key"], "on": entry["rows_key"] or None}
        if entry["kind"] == "lookup":
            declared[name] = pf.Lookup(name, **joins)
        else:
            links = {link["column"]: declared[link["table"]] for link in entry["links"]}
            declared[name] = pf.Events(name, time=entry["time"], links=links, **joins)
    return sorted(declared.values(), key=lambda table: isinstance(table, pf.Lookup))


def trees_score(model, train, test, tables, target):
    learned, applied = (model.matrix(rows, tables).to_numpy() for rows in (train, test))
    if model.task == "regression":
        return HistGradientBoostingRegressor(random_state=0).fit(learned, train[target]).score(applied, test[target])
    chances = HistGradientBoostingClassifier(random_state=0).fit(learned, train[target]).predict_proba(applied)
    return roc_auc_score(test[target], chances[:, 1] if model.task == "binary" else chances, multi_class="ovr")


def run(folder):
    task = json.loads((folder / "task.json").read_text())
    parts = pl.read_parquet(folder / "rows.parquet").partition_by("split", as_dict=True, include_key=False)
    train, test, target = parts["train",], parts["test",], task["target"]
    entries = task.get("tables", [])
    tables = {entry["name"]: pl.read_parquet(folder / entry["file"]) for entry in entries}
    earlier, options = dict(tables), {}
    if entries:
        options = {"schema": declarations(entries), "time": task["time"], "horizon": task["horizon"]}
        for entry in (entry for entry in entries if entry["kind"] == "events"):
            earlier[entry["name"]] = tables[entry["name"]].filter(pl.col(entry["time"]) < test[task["time"]].min())
    began = time.perf_counter()
    model = pf.discover(train, earlier, target=target, **options)
    seconds, metric = time.perf_counter() - began, model.findings.metric
    own, trees = model.evaluate(test, tables)[metric], trees_score(model, train, test, tables, target)
    print(
        f"{folder.name:20} {metric:4}{own:.3f}  {len(model.features):2} features  {seconds:4.1f} s  trees {trees:.3f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    warnings.simplefilter("ignore", pf.PlainfeatWarning)
    for each in parser.parse_args().folders:
        run(each)
