"""Writes sales.xlsx, next_week.csv and weather.csv, which has each day's forecast and lacks a few days.

The hidden rule: each flavour has its own level. A degree adds 4 cones of lemon, 2 of strawberry, 1 of vanilla and none
of chocolate. Saturdays and Sundays add 25, and rain takes away 15.
"""

import numpy as np
import polars as pl

DAYS = 737
LEVEL_AND_SLOPE = {"chocolate": (90, 0), "lemon": (40, 4), "strawberry": (55, 2), "vanilla": (80, 1)}
random = np.random.default_rng(5)

dates = np.datetime64("2023-01-01") + np.arange(DAYS)
temperature = (15 - 9 * np.cos(np.arange(DAYS) * 2 * np.pi / 365) + random.normal(0, 4, DAYS)).round(1)
rain = random.random(DAYS) < 0.3
shared = 25 * ~np.is_busday(dates) - 15 * rain

sales = pl.concat(
    pl.DataFrame(
        {"date": dates, "flavour": flavour, "cones": random.poisson((level + slope * temperature + shared).clip(1))}
    )
    for flavour, (level, slope) in LEVEL_AND_SLOPE.items()
).sort("date", "flavour")
sales.head(-28).write_excel("sales.xlsx")
sales.tail(28).drop("cones").write_csv("next_week.csv")

weather = pl.DataFrame(
    {
        "date": dates,
        "temperature": [f"{degrees} °C" for degrees in temperature],
        "rain": np.where(rain, "yes", "no"),
        "wind": random.gamma(3, 4, DAYS).round(),
    }
)
weather.filter(np.arange(DAYS) % 90 != 45).write_csv("weather.csv")
