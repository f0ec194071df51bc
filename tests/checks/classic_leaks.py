"""Classic leaks, each beside its honest twin, written as people write them in pandas, Polars and SQL."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl

import plainfeat as pf

SCHEMA = [
    pf.Events("visits", "customer", "visited_at", known="recorded_at", columns={"rating": pf.Column(known="rated_at")}),
    pf.Events("payments", "customer", "paid_on"),
    pf.Versions("plans", "customer", "changed_at"),
    pf.Lookup("customers", "customer"),
]
COLUMNS = {"spend": pf.Column(known="30d")}
_START, _DAY = np.datetime64("2024-01-01", "us"), np.timedelta64(1, "D")


def world(seed: int, row_count: int) -> tuple[pl.DataFrame, dict[str, pl.DataFrame]]:
    """Nearly every row has a prediction time of its own, and only three have a visit at that very moment."""
    random, people = np.random.default_rng(seed), row_count // 10

    def times(count, first=0, last=365):
        return _START + random.integers(first * 86_400, last * 86_400, count).astype("m8[s]")

    def owners(count):
        return random.integers(0, people, count)

    rows = {"id": np.arange(row_count), "customer": owners(row_count), "at": times(row_count, 60, 330)}
    rows["spend"] = random.gamma(2, 20, row_count)
    count = 4 * row_count
    visitor, visited = np.append(owners(count - 3), rows["customer"][:3]), np.append(times(count - 3), rows["at"][:3])
    is_late = (random.random(count) < 0.01) & (np.arange(count) < count - 3)
    visits = {
        "customer": visitor,
        "visited_at": visited,
        "recorded_at": visited + is_late * 10 * _DAY,
        "amount": random.gamma(2, 10, count),
        "rating": random.integers(1, 6, count),
        "rated_at": visited + 12 * _DAY,
    }
    changes = 3 * people
    tables = {
        "visits": visits,
        "payments": {"customer": owners(row_count), "paid_on": times(row_count).astype("M8[D]")},
        "plans": {
            "customer": owners(changes),
            "changed_at": times(changes),
            "plan": random.choice(["A", "B"], changes),
        },
        "customers": {"customer": np.arange(people), "left_at": times(people, 100, 900)},
    }
    return pl.DataFrame(rows), {name: pl.DataFrame(columns) for name, columns in tables.items()}


def as_pandas(frame: pl.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({values.name: values.to_numpy(writable=True) for values in frame})


def in_sql(rows, tables):
    known = "v.customer = r.customer AND recorded_at < r.at"
    columns = {
        "boundary": "count(*) FROM visits v WHERE v.customer = r.customer AND recorded_at <= r.at",
        "boundary_twin": f"count(*) FROM visits v WHERE {known}",
        "late_records": "sum(amount) FROM visits v WHERE v.customer = r.customer AND visited_at < r.at",
        "late_records_twin": f"sum(amount) FROM visits v WHERE {known}",
        "late_column": f"avg(rating) FROM visits v WHERE {known}",
        "late_column_twin": f"avg(rating) FROM visits v WHERE {known} AND rated_at < r.at",
        "same_day": "count(*) FROM payments p WHERE p.customer = r.customer AND paid_on < r.at",
        "same_day_twin": "count(*) FROM payments p WHERE p.customer = r.customer AND paid_on < r.at::DATE",
    }
    with duckdb.connect(config={"threads": 1}) as database:
        for name, frame in {"rows": rows, **tables}.items():
            database.register(name, frame)
        selected = ", ".join(f"(SELECT {query}) AS {name}" for name, query in columns.items())
        return database.sql(f"SELECT {selected} FROM rows r ORDER BY id").df()


def in_pandas(rows, tables):
    visits, plans = tables["visits"], tables["plans"].sort_values("changed_at")
    by_time = rows.sort_values("at")
    pairs = rows.merge(visits, on="customer")
    past = pairs[pairs["recorded_at"] < pairs["at"]]
    running = visits.sort_values("recorded_at").assign(mean=lambda frame: frame["amount"].expanding().mean())
    earlier = rows.merge(rows, on="customer", suffixes=("", "_then"))

    def as_of(right, time, **options):
        joined = pd.merge_asof(by_time, right, left_on="at", right_on=time, allow_exact_matches=False, **options)
        return joined.set_axis(by_time.index)

    def past_spend(days):
        settled = earlier[earlier["at_then"] + pd.Timedelta(days=days) < earlier["at"]]
        return rows["id"].map(settled.groupby("id")["spend_then"].mean())

    columns = {
        "whole_history": rows["customer"].map(visits.groupby("customer")["amount"].sum()),
        "whole_history_twin": rows["id"].map(past.groupby("id")["amount"].sum()),
        "global_mean": pd.Series(visits["amount"].mean(), rows.index),
        "global_mean_twin": as_of(running, "recorded_at")["mean"],
        "latest_version": rows["customer"].map(plans.groupby("customer")["plan"].last()),
        "latest_version_twin": as_of(plans, "changed_at", by="customer")["plan"],
        "nearest_match": as_of(plans, "changed_at", by="customer", direction="nearest")["changed_at"],
        "nearest_match_twin": as_of(plans, "changed_at", by="customer")["changed_at"],
        "unsettled_labels": past_spend(0),
        "unsettled_labels_twin": past_spend(30),
        "rows_per_customer": rows.groupby("customer")["id"].transform("count"),
        "rows_per_customer_twin": by_time.groupby("customer").cumcount(),
    }
    return pd.DataFrame(columns).loc[rows.index]


def in_polars(rows, tables):
    at, visited, is_known = pl.col("at"), pl.col("visited_at"), pl.col("recorded_at") < pl.col("at")
    days, zone_slip = pl.duration(days=15), pl.duration(hours=1)
    return (
        rows.join(tables["customers"], on="customer", how="left")
        .join(tables["visits"], on="customer", how="left")
        .group_by("id")
        .agg(
            centred_window=visited.is_between(at - days, at + days).sum(),
            centred_window_twin=((visited >= at - days) & is_known).sum(),
            wrong_zone=(visited.is_between(at + zone_slip / 60, at + zone_slip) | is_known).sum(),
            wrong_zone_twin=(pl.col("recorded_at") < at - zone_slip).sum(),
            future_timestamp=pl.col("left_at").is_not_null().any(),
            future_timestamp_twin=(pl.col("left_at") < at).any(),
        )
        .sort("id")
        .drop("id")
    )


# Each function, whether it takes pandas frames, and the table that each of its leaks comes from.
FUNCTIONS = {
    in_sql: (True, {"boundary": "visits", "late_records": "visits", "late_column": "visits", "same_day": "payments"}),
    in_pandas: (
        True,
        dict.fromkeys(["whole_history", "global_mean"], "visits")
        | dict.fromkeys(["latest_version", "nearest_match"], "plans")
        | dict.fromkeys(["unsettled_labels", "rows_per_customer"], "rows"),
    ),
    in_polars: (False, {"centred_window": "visits", "wrong_zone": "visits", "future_timestamp": "customers"}),
}


def leaks_in(function, seed: int, row_count: int):
    rows, tables = world(seed, row_count)
    if FUNCTIONS[function][0]:
        rows, tables = as_pandas(rows), {name: as_pandas(frame) for name, frame in tables.items()}
        tables["payments"]["paid_on"] = tables["payments"]["paid_on"].dt.date
    return pf.find_leaks(function, rows, tables, schema=SCHEMA, columns=COLUMNS)
