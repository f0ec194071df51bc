"""The chance of winning each deal that is still open, from the deals that have closed."""

import polars as pl

import plainfeat as pf

model = pf.discover("deals.csv", target="won", time="opened", columns={"won": pf.Column(known="closed")})
print(model.summary())

live = pl.read_csv("deals.csv").filter(pl.col("closed").is_null())
live.with_columns(chance=model.predict_proba(live)[:, 1]).write_csv("scores.csv")
