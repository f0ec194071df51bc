"""Writes orders.csv, a shop's export: guests with no id, cancelled orders, and amounts such as "$1,204.50".

The hidden rule: each customer orders at a steady pace of their own, with a basket of their own size, until they leave
for good. Cancelled orders bring in nothing.
"""

import numpy as np
import polars as pl

CUSTOMERS, DAYS = 1500, 730
random = np.random.default_rng(1)

joined = random.uniform(-300, DAYS - 60, CUSTOMERS).clip(0)
left = np.minimum(joined + random.exponential(700, CUSTOMERS), DAYS)
orders_a_day = random.gamma(2, 1 / 25, CUSTOMERS)
basket = random.lognormal(4, 0.6, CUSTOMERS)

who = np.repeat(np.arange(CUSTOMERS), random.poisson(orders_a_day * (left - joined)))
count = len(who)
seconds = random.uniform(joined[who], left[who]) * 86_400
is_guest = random.random(count) < 0.02

orders = pl.DataFrame(
    {
        "customer": [None if guest else f"{number:05}" for number, guest in zip(who, is_guest, strict=True)],
        "ordered_at": np.datetime64("2023-01-01", "ms") + seconds.astype("timedelta64[s]"),
        "amount": [f"${amount:,.2f}" for amount in basket[who] * random.lognormal(0, 0.35, count)],
        "status": random.choice(["delivered", "cancelled"], count, p=[0.93, 0.07]),
        "channel": random.choice(["web", "app", "phone"], count),
    }
)
orders.sort("ordered_at").with_row_index("order_id", 10_001).write_csv("orders.csv", datetime_format="%F %T")
