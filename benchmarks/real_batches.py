"""Sound and broken batches of a task that you supply, for broken_inputs.py. accuracy.py describes its folder.

The sound ones are the test rows: all of them, those of one month, and those with one value of a column. The broken ones
have one fault each. A fault that changes no prediction makes a sound batch. One is left out if it changes few, or if
it touches under 100 records or 40 of the rows' keys, which is too little to be sure by.
"""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
from accuracy import declarations
from checks.broken import Case, Trial

import plainfeat as pf

FEWEST_ROWS, MOST_ROWS, MOST_MONTHS, MOST_VALUES = 20, 5_000, 12, 6
FEWEST_RECORDS, FEWEST_KEYS = 100, 40
# A fault counts if it moves this share of the predictions, by this share of their standard deviation.
LEAST_MOVED, LEAST_MOVE = 0.05, 0.01


def real_trial(folder: Path, is_development: bool) -> Trial:
    """In development, the last quarter of the training rows stands for the test rows."""
    task, rows = json.loads((folder / "task.json").read_text()), pl.read_parquet(folder / "rows.parquet")
    train, test = (rows.filter(pl.col("split") == part).drop("split") for part in ("train", "test"))
    time, entries = task.get("time") if task.get("tables") else None, task.get("tables", [])
    if is_development:
        order = train[time].rank("min") if time else pl.Series(np.random.default_rng(0).permutation(train.height))
        is_late = order >= order.quantile(0.75, "lower")
        train, test = train.filter(~is_late), train.filter(is_late)
    tables = {entry["name"]: pl.read_parquet(folder / entry["file"]) for entry in entries}
    logs = [entry for entry in entries if entry["kind"] == "events"]
    options = (
        {"schema": declarations(entries), "time": time, "horizon": task["horizon"]} if time else {"split": "random"}
    )
    model = pf.discover(train, _as_of(test[time].min(), tables, logs) if time else {}, target=task["target"], **options)
    test, logs = test.drop(task["target"]), [log for log in logs if log["name"] in model.history]

    def batch(kind: str, some: pl.DataFrame) -> Case:
        some = some.sample(min(some.height, MOST_ROWS), seed=0)
        return Case(kind, some, _as_of(some[time].max(), tables, logs) if time else {})

    sound = [batch(kind, some) for kind, some in _parts(test, time) if some.height >= FEWEST_ROWS]
    # A live batch has the latest rows.
    live = batch("", test.filter(pl.col(time) >= test[time].top_k(200).min()) if time else test)
    usual, broken = _scores(model, live), []
    for case in _faults(live, logs, time):
        if (moves := np.abs(_scores(model, case) - usual)).max() < 1e-9:
            sound.append(case._replace(kind=f"a fault that changes no prediction ({case.kind})", names=()))
        elif (moves > LEAST_MOVE * usual.std()).mean() >= LEAST_MOVED:
            broken.append(case)
    return Trial(model, broken, sound)


def _as_of(at, tables: dict, logs: list[dict]) -> dict:
    return tables | {log["name"]: tables[log["name"]].filter(pl.col(log["time"]) < at) for log in logs}


def _scores(model: pf.Model, case: Case) -> np.ndarray:
    if model.task == "regression":
        return model.predict(case.rows, case.tables, check=False)
    return model.predict_proba(case.rows, case.tables, check=False)[:, 0]


def _parts(rows: pl.DataFrame, time: str | None) -> Iterator[tuple[str, pl.DataFrame]]:
    """Of a column's values with enough rows, the commonest, the rarest and some between."""
    yield "all rows", rows
    for name, values in rows.to_dict().items():
        if values.dtype.is_float() or (time and values.dtype.is_temporal() and name != time):
            continue
        kind, most = ("one month", MOST_MONTHS) if values.dtype.is_temporal() else ("one category", MOST_VALUES)
        values = (values.dt.truncate("1mo") if values.dtype.is_temporal() else values).alias("value")
        common = values.drop_nulls().value_counts().filter(pl.col("count") >= FEWEST_ROWS).sort("count", "value")
        for place in np.unique(np.linspace(0, common.height - 1, min(most, common.height)).astype(int)).tolist():
            yield f"{kind} ({name} is {common['value'][place]})", rows.filter(values == common["value"][place])


def _faults(live: Case, logs: list[dict], time: str | None) -> Iterator[Case]:
    keys = {time or "", *(name for log in logs for name in (*log["key"], *(log["rows_key"] or ()), log["time"]))}
    for name, values in live.rows.drop(keys, strict=False).to_dict().items():
        for kind, changed in _column_faults(values):
            yield Case(f"rows: {kind} ({name})", live.rows.with_columns(changed), live.tables, (name,))
    for log in logs:
        name, records, at = log["name"], live.tables[log["name"]], live.rows[time].max()
        is_late = records[log["time"]] >= at - timedelta(21)
        damaged, early = (
            {"doubled": pl.concat([records, records])},
            records.filter(pl.col(log["time"]) < at - timedelta(7)),
        )
        if records.height - early.height >= FEWEST_RECORDS:
            damaged["stops a week early"] = early
        if live.rows.n_unique(log["rows_key"] or log["key"]) >= FEWEST_KEYS:
            damaged["lacks half of the keys"] = records.filter(pl.struct(log["key"]).hash(0) % 2 == 0)
        for kind, changed in damaged.items():
            yield Case(f"log: {kind} ({name})", live.rows, live.tables | {name: changed}, (name,))
        for column, values in records.drop(keys, strict=False).to_dict().items():
            for kind, changed in _column_faults(values):
                lately = (
                    {", lately": changed.zip_with(is_late, values)}
                    if values.filter(is_late).count() >= FEWEST_RECORDS
                    else {}
                )
                for when, new in {"": changed, **lately}.items():
                    tables = live.tables | {name: records.with_columns(new)}
                    yield Case(f"log: {kind}{when} ({name}.{column})", live.rows, tables, (name, column))


def _column_faults(values: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    yield "emptied", values.clear(len(values))
    if values.dtype.is_numeric() and values.n_unique() > 10:
        yield "times 100", values.cast(pl.Int64 if values.dtype.is_integer() else pl.Float64) * 100
