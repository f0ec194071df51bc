"""Time a whole `discover` on large simulated tables, and check what it keeps.

    python benchmarks/discovery.py [CASE ...]

Each case runs in a process of its own, so that its peak memory is its own. The peer is scikit-learn's boosted
trees with their defaults, fitted in the same run: on the raw columns, or for events on the features that were kept.
"""

import resource
import subprocess
import sys
import time

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingRegressor

import plainfeat as pf

DAY = 86_400


def events(random):
    """A million rows and ten million events. The target follows the last 30 days' spend and the time since a visit."""
    customers, count = 100_000, 10_000_000
    activity = random.lognormal(0, 1, customers)
    log = pl.DataFrame(
        {
            "customer": random.choice(customers, count, p=activity / activity.sum()),
            "time": (
                np.datetime64("2023-01-01") + np.sort(random.integers(0, 730 * DAY, count)).astype("m8[s]")
            ).astype("M8[us]"),
            "amount": random.lognormal(3, 1, count),
            "channel": pl.Series(["app", "shop", "web"]).gather(random.integers(0, 3, count)),
        }
    )
    months = np.arange("2024-03", "2025-01", dtype="M8[M]").astype("M8[us]")
    rows = pl.DataFrame({"customer": np.tile(np.arange(customers), len(months)), "at": months.repeat(customers)})
    orders = pf.Events("orders", key="customer", time="time")
    rule = (
        orders.previous_calendar("month").sum("amount") / 100
        - orders.time_since_latest().fill_null(90).clip(0, 90) / 30
    )
    rows = rows.with_columns(
        pf.FeatureSet({"y": rule}, time="at").compute(rows, {"orders": log})["y"] + random.normal(size=rows.height)
    )
    return rows, {"tables": {"orders": log}, "schema": [orders], "time": "at", "horizon": "1mo"}


def grouped(random, rows, groups, per_group):
    """Correlated groups of columns, of which the first ten matter. A column's name starts with its group."""
    hidden = random.normal(size=(groups, rows))
    columns = {f"g{g}_{i}": hidden[g] + random.normal(0, 0.4, rows) for g in range(groups) for i in range(per_group)}
    return pl.DataFrame(columns).with_columns(
        y=random.uniform(0.5, 1.5, 10) @ hidden[:10] + random.normal(size=rows)
    ), {}


CASES = {
    "events": events,
    "groups": lambda random: grouped(random, 20_000, 25, 20),
    "wide": lambda random: grouped(random, 20_000, 100, 20),
    "tall": lambda random: grouped(random, 1_000_000, 15, 2),
}


def run(case):
    random = np.random.default_rng(0)
    pf.discover(grouped(random, 500, 10, 1)[0], target="y")
    rows, options = CASES[case](random)
    began = time.perf_counter()
    model = pf.discover(rows, target="y", **options)
    seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    inputs = model.features.compute(rows, options["tables"]) if options else rows.drop("y")
    began = time.perf_counter()
    HistGradientBoostingRegressor(random_state=0).fit(inputs, rows["y"])
    ratio = seconds / (time.perf_counter() - began)
    print(f"{case}: {seconds:.1f} s, {ratio:.1f} times the trees' fit, peak {peak:.2f} GB", *model.features)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run(sys.argv[1])
    else:
        for name in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
