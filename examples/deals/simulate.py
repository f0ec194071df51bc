"""Writes deals.csv, a sales pipeline as it stood at the end of 2024. A deal that is still open shows as not won.

The hidden rule: large deals are won less often, and each of 80 agents has their own skill. Lost deals close after about
three weeks, and won ones after about two months.
"""

import numpy as np
import polars as pl

DEALS, DAYS, START = 9_000, 1_096, np.datetime64("2022-01-01")
random = np.random.default_rng(22)
day, agent = random.integers(0, DAYS, DEALS), random.integers(0, 80, DEALS)
value = random.lognormal(9, 0.8, DEALS).round()
chance = 1 / (1 + np.exp(np.log(value) - 9 - random.normal(0, 0.8, 80)[agent]))
is_won = random.random(DEALS) < chance
end = day + 1 + random.gamma(3, np.where(is_won, 20, 7)).astype(int)
is_open = end >= DAYS

deals = pl.DataFrame({"opened": START + day, "closed": START + end, "agent_id": agent, "value": value})
deals.with_columns(closed=pl.when(pl.Series(~is_open)).then("closed"), won=is_won & ~is_open).write_csv("deals.csv")
