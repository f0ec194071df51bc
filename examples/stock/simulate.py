"""Writes store_sales.csv, with 40 stores' daily sales up to 2024, and offers.csv, their plan up to 14 January 2025.

The hidden rule: each store has a wandering level and its own weekly pattern. Each point of discount adds 2%, and a
closed store sells nothing.
"""

from datetime import date

import numpy as np
import polars as pl

STORES = 40
random = np.random.default_rng(21)
days = pl.date_range(date(2023, 7, 3), date(2025, 1, 14), eager=True)
numbers = np.arange(len(days))

level = random.lognormal(3.5, 0.8, (STORES, 1)) * np.exp(random.normal(0, 0.01, (STORES, len(days))).cumsum(axis=1))
weekly = (np.array([1, 0.9, 1, 1.1, 1.4, 1.7, 0.7]) * random.lognormal(0, 0.15, (STORES, 7)))[:, numbers % 7]
discount = random.choice([0, 10, 25], (STORES, len(days)), p=[0.7, 0.2, 0.1])[:, numbers // 7]
is_open = random.random(level.shape) > 0.02
expected = (level * weekly * 1.02**discount * is_open).ravel()

log = pl.DataFrame({"store": np.repeat(np.arange(1, STORES + 1), len(days)), "day": pl.concat([days] * STORES)})
log.with_columns(discount=discount.ravel(), is_open=is_open.ravel()).write_csv("offers.csv")
log = log.with_columns(units=random.poisson(expected))
log.filter(pl.col("day") < date(2025, 1, 1)).write_csv("store_sales.csv")
