"""Writes members.csv, a gym's members with a few blank cells.

The hidden rule: there are four kinds of member, who come often or seldom, and stay long or briefly. Visits and minutes
are each recorded twice, in different ways. Every other column is noise.
"""

import numpy as np
import polars as pl

COUNT = 3000
random = np.random.default_rng(6)

comes_often, stays_long = random.random(COUNT) < 0.4, random.random(COUNT) < 0.5
visits = random.normal(np.where(comes_often, 16, 5), 1.8).clip(0).round(1)
minutes = random.normal(np.where(stays_long, 95, 40), 10).clip(5).round()

members = pl.DataFrame(
    {
        "member_id": np.arange(COUNT) + 70_000,
        "visits_a_month": visits,
        "door_swipes": random.poisson(visits * 24),
        "minutes_a_visit": pl.Series(np.where(random.random(COUNT) < 0.02, np.nan, minutes), nan_to_null=True),
        "locker_hours": (minutes / 60 + random.normal(0.2, 0.12, COUNT)).round(2),
        "age": random.integers(18, 70, COUNT),
        "km_from_home": random.lognormal(1, 0.7, COUNT).round(1),
        "joined": np.datetime64("2019-01-01") + random.integers(2000, size=COUNT),
        "pays_by": random.choice(["card", "direct debit", "cash"], COUNT),
        "survey_score": random.choice(["1", "2", "3", "4", "5", "n/a"], COUNT),
    }
)
members.write_csv("members.csv")
