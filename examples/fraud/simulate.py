"""Writes payments.csv and merchants.csv. A payment's `fraud` is settled 30 days later, so the latest are blank.

The hidden rule: the odds of fraud rise with the amount relative to the card's usual, at night, for another payment
within the hour, and at a few crooked merchants. `chargeback_fee` is filled in afterwards, and gives the answer away.
"""

import numpy as np
import polars as pl

CARDS, MERCHANTS, DAYS, VISITS = 800, 120, 240, 40_000
random = np.random.default_rng(2)

card, seconds = random.integers(CARDS, size=VISITS), random.uniform(0, DAYS * 86_400 - 3600, VISITS)
again = np.flatnonzero(random.random(VISITS) < 0.08)
card = np.concatenate([card, card[again]])
seconds = np.concatenate([seconds, seconds[again] + random.uniform(30, 3000, len(again))])
count = len(card)

merchant = random.integers(MERCHANTS, size=count)
surprise = random.normal(0, 0.6, count)
amount = np.exp(random.normal(3.5, 0.9, CARDS)[card] + surprise)
at_night, is_repeat, is_crooked = seconds % 86_400 < 5 * 3600, np.arange(count) >= VISITS, merchant % 15 == 0
log_odds = -5.2 + 1.8 * surprise + 1.3 * at_night + 2.0 * is_repeat + 2.0 * is_crooked
fraud = random.random(count) < 1 / (1 + np.exp(-log_odds))

payments = pl.DataFrame(
    {
        "card": 4_000_000_000_000_000 + card * 7919,
        "merchant": [f"M{number:03}" for number in merchant],
        "paid_at": np.datetime64("2024-01-01", "ms") + seconds.astype("timedelta64[s]"),
        "amount": amount.round(2),
        "entry": random.choice(["chip", "contactless", "online"], count),
        "fraud": pl.Series(np.where(seconds < (DAYS - 30) * 86_400, fraud, np.nan), nan_to_null=True).cast(pl.Int8),
    }
).with_columns(chargeback_fee=15 * pl.col("fraud"))
payments.sort("paid_at").with_row_index("payment_id").write_csv("payments.csv", datetime_format="%FT%TZ")

trades = random.choice(["grocery", "fuel", "travel", "clothing"], MERCHANTS)
pl.DataFrame({"merchant": [f"M{number:03}" for number in range(MERCHANTS)], "trade": trades}).write_csv("merchants.csv")
