"""One row's prediction from a prepared model, against filtering a Polars frame by hand for the same features.

python benchmarks/serving.py [--events 10000000] [--text-keys] [--zone Europe/Paris]
"""

import argparse
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat import col

VISITS = pf.Events("visits", key="customer", time="visited_at")
DONE = VISITS.where(col("status") == "completed")
FEATURES = {
    "visits": VISITS.last("30d").count(),
    "completed": DONE.last("90d").count(),
    "spent": DONE.last("90d").sum("amount"),
    "basket": VISITS.last("180d").mean("amount"),
    "largest": VISITS.last("180d").max("amount"),
    "stores": VISITS.last("90d").n_unique("store"),
    "days_since": VISITS.time_since_latest("days"),
    "last_status": VISITS.latest("status"),
    "growth": VISITS.last("30d").count().ratio_to_earlier(),
    "age": col("age"),
}
STORES, PLANS = pf.Lookup("stores", key="store"), pf.Versions("plans", key="customer", time="changed_at")
# Three tables, calendar windows, categories and formulas.
MIXED = {
    "region": STORES["region"],
    "plan": PLANS.current("plan"),
    "last_month": VISITS.previous_calendar("month").count(),
    "spent": DONE.last("3mo").sum("amount"),
    "usual": VISITS.last("1y").median("amount"),
    "against_usual": col("basket") / VISITS.last("90d").mean("amount"),
    "days_since": VISITS.time_since_latest("days"),
    "channel": col("channel"),
    "weekday": col("at").weekday(),
    "is_young": col("age") < 30,
}
START, AT = datetime(2024, 1, 1), datetime(2024, 12, 31, 9, 30)
EVENTS_EACH = 100


def make_log(events: int, has_text_keys: bool) -> pl.DataFrame:
    random = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "customer": random.integers(0, events // EVENTS_EACH, events),
            "visited_at": np.datetime64(START, "us")
            + np.sort(random.integers(0, 365 * 86_400, events)).astype("m8[s]"),
            "amount": random.gamma(3, 10, events),
            "store": random.integers(0, 200, events),
            "status": pl.Series(["completed", "cancelled"]).gather((random.random(events) < 0.2).astype(np.uint32)),
        }
    )
    return log.with_columns(pl.format("C{}", "customer").alias("customer")) if has_text_keys else log


def in_zone(frame: pl.DataFrame, zone: str | None) -> pl.DataFrame:
    zoned = pl.col(pl.Datetime).dt.replace_time_zone("UTC").dt.convert_time_zone(zone or "UTC")
    return frame.with_columns(zoned) if zone else frame


def mixed_model(rows: pl.DataFrame, log: pl.DataFrame, random: np.random.Generator) -> tuple[Callable, list[dict]]:
    changes = log.gather_every(50)
    tables = {
        "visits": log,
        "stores": pl.DataFrame({"store": range(200), "region": random.choice(["north", "south", "west"], 200)}),
        "plans": changes.select("customer", changed_at="visited_at", plan=random.choice(["a", "b"], len(changes))),
    }
    rows = rows.with_columns(
        store=random.integers(0, 200, len(rows)),
        basket=random.gamma(3, 10, len(rows)),
        channel=random.choice(["web", "shop", "app"], len(rows)),
    )
    return pf.fit(MIXED, rows, tables, random.normal(size=len(rows)), time="at").prepare(
        tables
    ).predict, rows.to_dicts()


def by_hand(log: pl.DataFrame, row: dict) -> pl.DataFrame:
    at, when, amount = row["at"], pl.col("visited_at"), pl.col("amount")

    def last(days):
        return when >= at - timedelta(days=days)

    done = last(90) & (pl.col("status") == "completed")
    return log.filter((pl.col("customer") == row["customer"]) & (when < at)).select(
        visits=last(30).sum(),
        completed=done.sum(),
        spent=amount.filter(done).sum(),
        basket=amount.filter(last(180)).mean(),
        largest=amount.filter(last(180)).max(),
        stores=pl.col("store").filter(last(90)).n_unique(),
        days_since=(at - when.max()).dt.total_seconds() / 86_400,
        last_status=pl.col("status").last(),
        growth=last(30).sum() / (last(60) & ~last(30)).sum(),
        age=pl.lit(row["age"]),
    )


def milliseconds(label: str, call: Callable, inputs: Sequence) -> np.ndarray:
    call(inputs[0])
    times = []
    for given in inputs:
        started = time.perf_counter()
        call(given)
        times.append(1_000 * (time.perf_counter() - started))
    quick, median, slow = np.quantile(times, [0.1, 0.5, 0.99])
    print(f"{label:40} ms: 10th percentile {quick:6.2f}   median {median:6.2f}   99th {slow:6.2f}")
    return np.array([quick, median])


def adding_a_child(count: int) -> tuple[Callable, list[dict]]:
    """One line of an order at a time, to a model that was prepared with `count` of them."""
    random, orders = np.random.default_rng(2), make_log(count // 4, False).with_row_index("order")
    lines = pl.DataFrame({"order": random.integers(0, orders.height, count), "price": random.gamma(2, 9, count)})
    child = pf.Events("lines", key="order", parent=pf.Events("orders", key="customer", time="visited_at"))
    rows, tables = orders.select("customer", at=AT).head(500), {"orders": orders, "lines": lines}
    model = pf.fit({"spend": child.last("90d").sum("price")}, rows, tables, random.normal(size=500), time="at")
    prepared = model.prepare(tables)
    return lambda line: prepared.add({"lines": line}), lines.head(200).to_dicts()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--text-keys", action="store_true")
    parser.add_argument("--zone", help="give every time this zone")
    arguments = parser.parse_args()
    log, random = in_zone(make_log(arguments.events, arguments.text_keys), arguments.zone), np.random.default_rng(1)
    customers = log["customer"].head(5_000).unique(maintain_order=True).head(2_000)
    # Each row has a time of its own, within two days.
    at = np.datetime64(AT, "us") - random.integers(0, 2 * 86_400, len(customers)).astype("m8[s]")
    rows = pl.DataFrame({"customer": customers, "at": at, "age": random.integers(18, 80, len(customers))})
    rows = in_zone(rows, arguments.zone)
    model = pf.fit(FEATURES, rows, {"visits": log}, random.normal(size=len(rows)), time="at")

    started = time.perf_counter()
    prepared = model.prepare({"visits": log})
    print(f"{len(log):,} events, {len(FEATURES)} features; prepare took {time.perf_counter() - started:.2f} s")
    singles = rows.to_dicts()
    for row in singles[:20]:
        expected = by_hand(log, row).with_columns(growth=pl.when(pl.col("growth").is_finite()).then("growth"))
        got = prepared.compute(row)
        assert got["last_status"].equals(expected["last_status"])
        np.testing.assert_allclose(*(f.drop("last_status").cast(pl.Float64).to_numpy() for f in (got, expected)))

    served = milliseconds("predict, one row as a dict", prepared.predict, singles)
    milliseconds("predict, one row as a Polars frame", prepared.predict, list(rows.iter_slices(1)))
    in_pandas = rows.to_pandas()
    milliseconds("predict, one row as a pandas frame", prepared.predict, [in_pandas[n : n + 1] for n in range(500)])
    in_json = [row | {"at": row["at"].isoformat()} for row in singles]
    milliseconds("predict, one row with its time as text", prepared.predict, in_json)
    filtered = milliseconds("Polars by hand, features only", lambda row: by_hand(log, row), singles[:200])
    print("{:.1f} times as fast as by hand at the 10th percentile, and {:.1f} at the median".format(*filtered / served))
    milliseconds("predict, 1,000 rows", prepared.predict, [rows.head(1_000)] * 20)
    new = log.tail(500).with_columns(customer=customers.head(500)).to_dicts()
    milliseconds("add one event", lambda event: prepared.add({"visits": event}), new)
    milliseconds("predict, an entity with added events", prepared.predict, singles[:500])
    milliseconds("predict, another entity after that", prepared.predict, singles[500:])
    for count in (200_000, 2_000_000):
        milliseconds(f"add one child record to {count:,}", *adding_a_child(count))
    milliseconds("predict, one row of the mixed model", *mixed_model(rows, log, random))


if __name__ == "__main__":
    main()
