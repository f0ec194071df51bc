"""The simulated log, rows and 44 window features that the streaming and Spark benchmarks share."""

from pathlib import Path

import numpy as np
import polars as pl

import plainfeat as pf

WINDOW_DAYS = (7, 30, 90, 365)
STATISTICS = [(name, column) for name in ("sum", "mean", "min", "max", "std") for column in "xy"]
_DAY = 86_400 * 10**6
_START = int(np.datetime64("2023-01-01", "us").astype(np.int64))


def write_data(folder: Path, events: int, keys: int, busiest: float = 0.0) -> None:
    """Two years of events in time order, and a row for every ten of them. `busiest` is one key's share of both."""
    random = np.random.default_rng(0)
    weights = np.exp(1.25 * random.standard_normal(keys))
    weights *= (1 - busiest) / weights.sum()
    weights[0] += busiest

    def table(count: int, time: str, first_day: int) -> pl.DataFrame:
        times = pl.Series(_START + np.sort(random.integers(first_day * _DAY, 730 * _DAY, count)))
        return pl.DataFrame({"entity": random.choice(keys, count, p=weights), time: times.cast(pl.Datetime("us"))})

    log = table(events, "time", 0).with_columns(x=random.lognormal(3, 1, events), y=random.standard_normal(events))
    log.write_parquet(folder / "events.parquet")
    table(events // 10, "at", 365).write_parquet(folder / "rows.parquet")


def window_features() -> pf.FeatureSet:
    log, features = pf.Events("log", key="entity", time="time"), {}
    for days in WINDOW_DAYS:
        window = log.last(f"{days}d")
        features[f"count_{days}"] = window.count()
        features |= {f"{name}_{column}_{days}": getattr(window, name)(column) for name, column in STATISTICS}
    return pf.FeatureSet(features, time="at")
