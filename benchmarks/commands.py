"""Times each command and Python entry point in a fresh process, beside one that only reads the same file with Polars.

python benchmarks/commands.py                     # a small log, with the loops compiled
python benchmarks/commands.py --cold              # also with an empty Numba cache for each
python benchmarks/commands.py --orders 5000000    # a large log
python benchmarks/commands.py demo predict        # chosen cases
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

LOG = ["--entity", "customer", "--time", "ordered_at"]
SCORING = ["out/model.json", "orders.csv", "--at", "2025-01-01"]
PRELUDE = """
import plainfeat as pf
orders, tables = pf.Events("orders", key="customer", time="ordered_at"), {"orders": "orders.csv"}
spend, own = orders.next("1mo").sum("amount"), {"n": orders.last("90d").count(), "a": orders.last("90d").sum("amount")}
"""
LOADED = PRELUDE + 'model = pf.load("out/model.json"); rows = "rows.parquet"\n'


def command(*words):
    return ["-m", "plainfeat", *words]


def cases():
    in_python = {
        "pf.snapshots": PRELUDE + 'pf.snapshots(orders, tables, every="month")',
        "FeatureSet.compute": PRELUDE + 'pf.FeatureSet(own, time="at").compute("rows.parquet", tables)',
        "pf.fit": PRELUDE + "pf.fit(own, orders, tables, target=spend)",
        "pf.discover, lead time": PRELUDE + 'pf.discover(orders, tables, target=orders.next("7d", after="7d").count())',
        "pf.find_features": PRELUDE + "pf.find_features(orders, tables, target=spend)",
        "pf.group": LOADED + "pf.group(model.features, rows, tables)",
        "pf.compare": LOADED + 'pf.compare({"own": own, "found": model.features}, orders, tables, target=spend)',
        "pf.find_leaks": PRELUDE + "features = pf.FeatureSet(own, time='at')\n"
        'pf.find_leaks(features.compute, "rows.parquet", tables, time="at", schema=[orders])',
        "pf.load": LOADED,
        "Model.evaluate": LOADED + "model.evaluate(rows, tables)",
        "Model.evaluate, by": LOADED + 'model.evaluate(rows, tables, by="at")',
        "Model.compare_with": LOADED + "model.compare_with(model, rows, tables)",
        "Model.predict_interval": LOADED + "model.predict_interval(rows, tables)",
        "Model.backtest": LOADED + "model.backtest(tables=tables)",
        "Model.revise": LOADED + 'model.revise(tables=tables, exclude=["channel"])',
        "Model.refit": LOADED + "model.refit(tables=tables)",
        "Model.prepare": LOADED + "model.prepare(tables).predict(rows)",
        "Model.report": LOADED + 'model.report("report.html")',
    }
    return {
        "--help": command("--help"),
        "demo": command("demo"),
        "init": command("init", "orders.csv", "-o", "draft.toml"),
        "discover": command("discover", "orders.csv", *LOG, "--target", 'next("1mo").sum("amount")'),
        "discover, no target": command("discover", "orders.csv", *LOG, "-o", "segments"),
        "predict": command("predict", *SCORING, "-o", "scores.csv"),
        "explain": command("explain", *SCORING, "-o", "reasons.csv"),
        "compute": command("compute", *SCORING, "-o", "features.csv"),
        "predict --interval": command("predict", *SCORING, "--interval", "0.8", "-o", "scores.csv"),
        "drift": command("drift", *SCORING),
        "evaluate": command("evaluate", *SCORING[:2], "--at", "2024-11-01"),
        "validate": command("validate", *SCORING[:2]),
    } | {name: ["-c", code] for name, code in in_python.items()}


def write_log(folder, count):
    random = np.random.default_rng(0)
    pace = random.gamma(2, size=count // 30)
    who = random.choice(len(pace), count, p=pace / pace.sum())
    seconds = np.sort(random.integers(731 * 86_400, size=count))
    orders = {
        "order_id": np.arange(count),
        "customer": who,
        "ordered_at": np.datetime64("2023-01-01", "ms") + seconds.astype("timedelta64[s]"),
        "amount": (random.lognormal(3, 0.5, len(pace))[who] * random.lognormal(0, 0.4, count)).round(2),
        "channel": random.choice(["web", "app", "phone"], count),
    }
    pl.DataFrame(orders).write_csv(folder / "orders.csv", datetime_format="%F %T")
    pl.select(customer=pl.int_range(len(pace)), at=pl.datetime(2024, 11, 1)).write_parquet(folder / "rows.parquet")


def seconds_for(arguments, folder, **variables):
    (folder / "draft.toml").unlink(missing_ok=True)
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=os.environ | variables, capture_output=True, text=True
    )
    if done.returncode and "drift" not in arguments:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("chosen", nargs="*", metavar="CASE")
    parser.add_argument("--orders", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=2, help="the best is kept, so the first may fill the cache")
    parser.add_argument("--cold", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_log(folder, options.orders)
        chosen = {case: cases()[case] for case in options.chosen or cases()}
        if "discover" not in chosen and set(chosen) - {"--help", "demo", "init"}:
            seconds_for(cases()["discover"], folder)
        reading = ["-c", 'import polars; polars.read_csv("orders.csv", try_parse_dates=True)']
        peer = min(seconds_for(reading, folder) for _ in range(3))
        print(f"Polars reads the {options.orders:,} orders in {peer:.2f} s.\n")
        print("| Case | Seconds | Times Polars' read | Cold, seconds |\n|---|--:|--:|--:|")
        for case, arguments in chosen.items():
            warm = min(seconds_for(arguments, folder) for _ in range(options.rounds))
            cold = ""
            if options.cold:
                cold = f"{seconds_for(arguments, folder, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)):.1f}"
            print(f"| `{case}` | {warm:.1f} | {warm / peer:.1f} | {cold} |", flush=True)


if __name__ == "__main__":
    main()
