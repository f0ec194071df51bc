"""44 window features on Spark: plainfeat against Spark's own window functions and a range join.

    python benchmarks/spark.py [--events 1e7] [--executors 2] [--patience 600] [METHOD ...]

All run on one local cluster of one-core executors, from the same Parquet files, after a warm-up on a small table.
The time runs from the call to the totals of all 44 columns, which must agree. A method is stopped after `patience`
seconds. The ratio is its time over plainfeat's.
"""

import argparse
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from pyspark.sql import Window
from pyspark.sql import functions as sql
from streaming_data import STATISTICS, WINDOW_DAYS, window_features, write_data

sys.path.append(str(Path(__file__).parents[1] / "tests" / "backends"))
from spark_cluster import start_cluster

DAY = 86_400 * 10**6


def with_plainfeat(rows, events):
    return window_features().compute(rows, {"log": events})


def ticks(name):
    return sql.unix_micros(sql.col(name).cast("timestamp"))


def window_functions(rows, events):
    """Rows and events in one stream, sorted once."""
    stream = events.select("entity", ticks("time").alias("tick"), "x", "y").unionByName(
        rows.select("entity", ticks("at").alias("tick"), "at"), allowMissingColumns=True
    )
    columns = {}
    for days in WINDOW_DAYS:
        frame = Window.partitionBy("entity").orderBy("tick").rangeBetween(-days * DAY, -1)
        columns[f"count_{days}"] = sql.count("x").over(frame)
        columns |= {f"{name}_{x}_{days}": getattr(sql, name)(x).over(frame) for name, x in STATISTICS}
    return stream.withColumns(columns).where(sql.col("at").isNotNull())


def range_join(rows, events):
    """One join over the longest window, and conditional aggregates for the others."""
    rows = rows.select("entity", ticks("at").alias("now"), sql.monotonically_increasing_id().alias("row"))
    events = events.select(sql.col("entity").alias("who"), ticks("time").alias("tick"), "x", "y")
    age = sql.col("now") - sql.col("tick")
    pairs = rows.join(events, (sql.col("entity") == sql.col("who")) & age.between(1, max(WINDOW_DAYS) * DAY), "left")
    columns = []
    for days in WINDOW_DAYS:
        within = {x: sql.when(age <= days * DAY, sql.col(x)) for x in "xy"}
        columns.append(sql.count(within["x"]).alias(f"count_{days}"))
        columns += [getattr(sql, name)(within[x]).alias(f"{name}_{x}_{days}") for name, x in STATISTICS]
    return pairs.groupBy("entity", "row").agg(*columns)


METHODS = {"plainfeat": with_plainfeat, "range join": range_join, "window functions": window_functions}


def measure(spark, method, folder, patience):
    """Seconds, and each feature's total unless it was stopped."""
    rows, events = (spark.read.parquet(str(folder / f"{name}.parquet")) for name in ("rows", "events"))
    stopper = threading.Timer(patience, spark.sparkContext.cancelAllJobs)
    began = time.perf_counter()
    stopper.start()
    try:
        totals = method(rows, events).agg(*(sql.sum(sql.abs(name)) for name in window_features())).head()
    except Exception:
        if time.perf_counter() - began < patience:
            raise
        totals = None
    finally:
        stopper.cancel()
    return time.perf_counter() - began, totals and np.array(totals, float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="*", default=list(METHODS), help=", ".join(METHODS))
    parser.add_argument("--events", type=float, default=1e7)
    parser.add_argument("--executors", type=int, default=2)
    parser.add_argument("--patience", type=float, default=600)
    args = parser.parse_args()
    spark = start_cluster(args.executors, executor_megabytes=2048)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        write_data(Path(small), 20_000, 200)
        write_data(Path(large), int(args.events), int(args.events // 100))
        for name in dict.fromkeys(["plainfeat", *args.methods]):
            measure(spark, METHODS[name], Path(small), args.patience)
            seconds, totals = measure(spark, METHODS[name], Path(large), args.patience)
            if name == "plainfeat":
                ours, expected = seconds, totals
            if totals is not None:
                np.testing.assert_allclose(totals, expected, rtol=1e-6)
            over = "over " if totals is None else ""
            print(f"{name:17} {over}{seconds:.1f} s  ratio {over}{seconds / ours:.1f}", flush=True)


if __name__ == "__main__":
    main()
