from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def tenants() -> pl.DataFrame:
    """Rent follows the area. Hours worked go with a protected faith, and an old quote is a noisy rival."""
    random, count = np.random.default_rng(0), 3_000
    area, faith = random.gamma(9, 8, count), random.choice(["a", "b", "c"], count, p=[0.5, 0.3, 0.2])
    hours = random.normal(38, 3, count) - 9 * (faith == "c")
    rent = 8 * area + 12 * hours + random.normal(0, 60, count)
    return pl.DataFrame(
        {
            "area": area,
            "faith": faith,
            "hours": hours,
            "floor": random.integers(0, 5, count),
            "rent": rent,
            "tier": np.array(["low", "mid", "top"])[np.digitize(rent, np.quantile(rent, [0.3, 0.7]))],
            "quote": rent + random.normal(0, 150, count),
            "stands_for": random.integers(1, 4, count),
        }
    )


@pytest.fixture(scope="session")
def gym() -> dict[str, pl.DataFrame]:
    """A year of check-ins, each with its purchases, by members whose sex is in a lookup."""
    random = np.random.default_rng(0)
    is_woman = random.random(300) < 0.5
    who = np.repeat(np.arange(300), random.poisson(random.gamma(4, 5, 300) + 25 * is_woman) + 1)
    times = [datetime(2024, 1, 1) + timedelta(days=days) for days in random.uniform(0, 365, len(who))]
    ids = np.arange(len(who))
    return {
        "checkins": pl.DataFrame(
            {"checkin": ids, "member": who, "came": times, "minutes": random.gamma(9, 6, len(who))}
        ),
        "purchases": pl.DataFrame({"checkin": ids[::2], "price": random.gamma(2, 2, len(ids[::2]))}),
        "members": pl.DataFrame({"member": np.arange(300), "sex": np.where(is_woman, "f", "m")}),
    }
