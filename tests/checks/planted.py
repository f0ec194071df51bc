"""Simulated customers with features of many shapes, and the changes that a drift check should find in them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

import plainfeat as pf
from plainfeat import col

VISITS, PLANS = pf.Events("visits", "customer", "visited_at"), pf.Versions("plans", "customer", "changed_at")
NUMBERS, CATEGORIES = ("normal", "skewed", "uniform", "count", "two_peaks", "mostly_zero"), ("region", "product")
FEATURES = {
    **{name: col(name) for name in (*NUMBERS, *CATEGORIES, "flag", "months_with_us")},
    "visits": VISITS.last("30d").count(),
    "spent": VISITS.last("90d").sum("amount"),
    "basket": VISITS.last("90d").mean("amount"),
    "tenure": VISITS.time_since_first("days"),
    "visits_ever": VISITS.count(),
    "plan": PLANS.current("plan"),
}
COUNTING = ["visits", "spent", "visits_ever"]
JUMP = datetime(2025, 1, 10)
_START, _DAYS, _MONTHS = np.datetime64("2024-01-01", "us"), 550, 5


@dataclass(frozen=True)
class World:
    """`rows` are five monthly snapshots from May 2024, and `later` five from February 2025."""

    rows: pl.DataFrame
    later: pl.DataFrame
    tables: dict[str, pl.DataFrame]

    def fit(self, names=FEATURES) -> pf.Model:
        return pf.fit({name: FEATURES[name] for name in names}, self.rows, self.tables, "spend", time="at")

    def with_visits(self, visits: pl.DataFrame) -> "World":
        return replace(self, tables={**self.tables, "visits": visits})


def make_world(seed: int, row_count: int = 5_000) -> World:
    random, people = np.random.default_rng(seed), row_count // _MONTHS
    visitor = np.repeat(np.arange(people), random.poisson(random.gamma(3, 1 / 30, people) * _DAYS))

    def times(count):
        return _START + random.integers(0, _DAYS * 86_400, count).astype("m8[s]")

    visits = {"customer": visitor, "visited_at": times(len(visitor)), "amount": random.gamma(3, 10, len(visitor))}
    plans = {
        "customer": np.tile(np.arange(people), 2),
        "changed_at": np.append(np.full(people, _START), times(people)),
        "plan": random.choice(["Basic", "Plus"], 2 * people, p=[0.7, 0.3]),
    }
    joined = random.integers(0, 24, people)

    def snapshots(first_month):
        customer, month = np.tile(np.arange(people), _MONTHS), first_month + np.arange(_MONTHS).repeat(people)
        count = len(customer)
        columns = {
            "customer": customer,
            "at": (_START.astype("M8[M]") + month).astype("M8[us]"),
            "normal": random.normal(50, 10, count),
            "skewed": random.lognormal(3, 1, count),
            "uniform": random.random(count),
            "count": random.poisson(2, count),
            "two_peaks": random.normal(random.choice([-3, 3], count)),
            "mostly_zero": random.gamma(2, 50, count) * (random.random(count) < 0.15),
            "region": random.choice(["north", "south", "east", "west"], count, p=[0.4, 0.3, 0.2, 0.1]),
            "product": np.char.add("p", np.minimum(random.geometric(0.08, count), 80).astype(str)),
            "flag": random.random(count) < 0.3,
            "months_with_us": joined[customer] + month,
        }
        return pl.DataFrame(columns).with_columns(spend=pl.col("normal") + random.normal(0, 5, count))

    return World(snapshots(4), snapshots(13), {"visits": pl.DataFrame(visits), "plans": pl.DataFrame(plans)})


def planted_changes(world: World, seed: int) -> Iterator[tuple[str, World, list[str]]]:
    """The kind of each change, the world with it, and the features that it should flag."""
    random, later = np.random.default_rng(seed), world.later

    def changed(name, values):
        return replace(world, later=later.with_columns(values.alias(name))), [name]

    def a_tenth():
        return pl.Series(random.random(later.height) < 0.1)

    for name in NUMBERS:
        yield "shift", *changed(name, pl.col(name) + random.choice([-0.5, 0.5]) * later[name].std())
    for name in (*NUMBERS, *CATEGORIES, "flag"):
        yield "missing", *changed(name, pl.when(~a_tenth()).then(pl.col(name)))
    for name in CATEGORIES:
        yield "unseen", *changed(name, pl.when(a_tenth()).then(pl.lit("new")).otherwise(pl.col(name)))
    yield "events", with_more_visits(world, 0.5, seed), COUNTING


def with_more_visits(world: World, share: float, seed: int = 0) -> World:
    """From `JUMP` on, this share of the visits is logged twice."""
    visits = world.tables["visits"]
    again = visits.filter(pl.col("visited_at") >= JUMP).sample(fraction=share, seed=seed)
    return world.with_visits(pl.concat([visits, again]))
