"""Seeded tables whose targets follow known rules."""

from datetime import datetime

import numpy as np
import polars as pl

import plainfeat as pf

VISITS = pf.Events("visits", key="customer", time="visited_at")
PLANS = pf.Versions("plans", key="customer", time="changed_at")
REFUNDS = pf.Events("refunds", key="customer", time="refunded_at")
LAST_MONTH = VISITS.previous_calendar("month").count()
USD = {"spend": pf.Column(unit="USD")}


def gym(seed=0, customers=250, noise=2.0):
    """Rows and tables for spend = 20 + 5 x last month's visits + 15 on Plus. A refund follows a high bill."""
    random = np.random.default_rng(seed)
    months = np.arange("2024-01", "2025-01", dtype="M8[M]").astype("M8[us]")
    habits = random.gamma(3, 1.5, (customers, 1)) * random.gamma(4, 0.25, (customers, len(months)))
    customer, month = np.divmod(np.repeat(np.arange(habits.size), random.poisson(habits).ravel()), len(months))
    visits = pl.DataFrame(
        {
            "customer": customer,
            "visited_at": months[month] + random.integers(1, 28 * 86_400, len(month)).astype("m8[s]"),
            "minutes": random.normal(45, 8, len(month)).round(),
        }
    )
    plans = pl.DataFrame(
        {
            "customer": np.arange(customers),
            "changed_at": datetime(2023, 12, 1, 9),
            "plan": random.choice(["Basic", "Plus"], customers, p=[0.6, 0.4]),
        }
    )
    rows = pl.DataFrame({"customer": np.tile(np.arange(customers), 9), "at": months[3:].repeat(customers)})
    rule = pf.FeatureSet({"spend": 20 + 5 * LAST_MONTH + 15 * (PLANS.current("plan") == "Plus")}, time="at")
    tables = {"visits": visits, "plans": plans}
    rows = rows.with_columns(rule.compute(rows, tables)["spend"] + random.normal(0, noise, rows.height))
    refunds = rows.filter(pl.col("spend") > 70).select(
        "customer", refunded_at=pl.col("at") + pl.duration(days=9, hours=3)
    )
    return rows, tables | {"refunds": refunds}


def payments(seed=0, count=6_000):
    """A few cards are stolen for good, so a card's past fraud tells its next."""
    random = np.random.default_rng(seed)
    card = random.integers(0, 150, count)
    return pl.DataFrame(
        {
            "card": card,
            "paid_at": np.datetime64("2024-01-01", "us") + random.integers(0, 365 * 86_400, count).astype("m8[s]"),
            "amount": random.lognormal(3, 1, count).round(2),
            "fraud": (random.random(count) < np.where(card % 6 == 0, 0.6, 0.02)).astype(int),
        }
    )


def normal_columns(random, rows, names):
    return pl.DataFrame({name: random.normal(size=rows) for name in names})


def sentences(model):
    return [feature.describe() for feature in model.features.values()]


def effect(model, name):
    """A straight effect's slope."""
    (term,) = (term for term in model.additive.terms if term.feature == name)
    (low, high), (start, end, _) = term.basis.knots, term.effect_table[:, 0]
    return (end - start) / (high - low)


def reasons_left_out(model):
    found = model.findings
    return {c.name: c.left_out for c in found.columns if c.left_out} | {c.name: c.reason for c in found.left_out}
