"""A simulated shop with two keys, a composite key, lookups, gaps, duplicate rows and one very busy customer."""

from datetime import datetime

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

import plainfeat as pf
from plainfeat import col

START = np.datetime64("2024-01-01", "us")
HOUR = np.timedelta64(1, "h")

stores = pf.Lookup("stores", key="store")
customers = pf.Lookup("customers", key="customer")
ordering = {"time": "time", "known": "recorded", "order": "line"}
sales = pf.Events("sales", key="customer", links={"store": stores}, observed_from="joined", **ordering)
by_store = pf.Events("by_store", key="store", **ordering)
by_both = pf.Events("by_both", key=["customer", "store"], **ordering)
plans = pf.Versions("plans", key="customer", time="changed", order="line")
days = sales.rollup("days", by="store", columns={"spent": sales.sum("amount")})

FEATURES = pf.FeatureSet(
    {
        "visits": sales.last("30d").count(),
        "spend": sales.where(col("region") == "north").last("90d").sum("amount"),
        "growth": sales.last("30d").count().ratio_to_earlier(),
        "last_note": sales.latest("note"),
        "last_time": sales.max("time"),
        "per_store": days.mean("spent"),
        "share_of_store": sales.last("30d").sum("amount") / by_store.last("30d").sum("amount"),
        "here": by_both.last_events(3).median("amount"),
        "plan": plans.current("plan"),
        "is_regular": sales.count() > 5,
        "age": customers["age"] + col("bonus"),
    },
    time="at",
)


def simulated(seed=0, events=3_000, rows=600):
    random = np.random.default_rng(seed)

    def times(count, first=0, last=180 * 24):
        return START + random.integers(first, last, count) * HOUR

    def with_gaps(values):
        return pl.Series(values).set(pl.Series(random.random(len(values)) < 0.03), None)

    def customer(count):
        return with_gaps(np.where(random.random(count) < 0.3, 7, random.integers(0, 120, count)))

    def store(count):
        return with_gaps(random.choice(["a", "b", "007", "é", "far"], count))

    time = times(events)
    log = pl.DataFrame(
        {
            "customer": customer(events),
            "store": store(events),
            "time": with_gaps(time),
            "recorded": time + random.integers(0, 72, events) * HOUR,
            "line": random.permutation(events),
            "amount": with_gaps(random.lognormal(3, 1, events)),
            # Most buckets have none.
            "note": [None] * (events - 3) + ["late"] * 3,
        }
    )
    asked = pl.DataFrame(
        {
            "customer": customer(rows).cast(pl.Float64),
            "store": store(rows),
            "at": with_gaps(times(rows, 60 * 24)),
            "joined": with_gaps(times(rows, 0, 40 * 24)),
            "bonus": random.integers(0, 3, rows),
        }
    )
    tables = {
        **dict.fromkeys(("sales", "by_store", "by_both"), log),
        "plans": pl.DataFrame(
            {"customer": customer(200), "changed": times(200), "line": range(200), "plan": store(200)}
        ),
        "stores": pl.DataFrame({"store": ["a", "b", "007"], "region": ["north", "south", "north"]}),
        "customers": pl.DataFrame({"customer": range(100), "age": random.integers(18, 80, 100)}),
    }
    return pl.concat([asked, asked.head(20)]), tables


visits = pf.Events("visits", key="customer", time="time")
END = datetime(2024, 7, 1)


def churning(seed=0, count=400):
    """Rows whose `spend` and `leaves` follow their visits of the last 30 days, and the log of those."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(count), random.poisson(random.gamma(2, 12, count)) + 1)
    time = START + random.integers(0, 182 * 86_400, len(who)) * np.timedelta64(1, "s")
    log = pl.DataFrame({"customer": who, "time": time, "amount": random.lognormal(3, 0.5, len(who))}).sort("time")
    rows = pl.DataFrame({"customer": np.arange(count)}).join(
        pl.DataFrame({"at": [datetime(2024, month, 1) for month in (3, 4, 5, 6)]}), how="cross"
    )
    recent = pf.FeatureSet({"n": visits.last("30d").count()}, "at").compute(rows, {"visits": log})["n"].to_numpy()
    spend = 20 + 5 * recent + random.normal(0, 4, len(rows))
    return rows.with_columns(spend=spend, leaves=pl.Series(np.where(spend < 33, "yes", "no"))), log


def assert_same(got, expected):
    assert_frame_equal(got, expected, rel_tol=1e-12, abs_tol=1e-12)
