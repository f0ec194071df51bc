"""Writes impressions.parquet and tomorrow.parquet, whose ids are 64-bit hashes. A few ids are common, and most rare.

The hidden rule: each ad and each site has an appeal of its own, lower positions are clicked less, and phones more.
The user and the browser don't matter.
"""

import numpy as np
import polars as pl

COUNT, DAYS = 63_000, 21
random = np.random.default_rng(4)


def draw(distinct):
    """For each impression, one of `distinct` hashes, and a number that belongs to that hash."""
    popularity = 1 / np.arange(5, distinct + 5)
    which = random.choice(distinct, COUNT, p=popularity / popularity.sum())
    return random.integers(2**64, size=distinct, dtype=np.uint64)[which], random.normal(size=distinct)[which]


(ad, ad_appeal), (site, site_appeal), (user, _) = draw(1500), draw(400), draw(30_000)
position = random.integers(1, 7, COUNT)
device = random.choice(["phone", "desktop", "tablet"], COUNT, p=[0.6, 0.3, 0.1])
log_odds = -2.2 + 0.8 * ad_appeal + 0.6 * site_appeal - 0.25 * position + 0.4 * (device == "phone")
seconds = np.sort(random.integers(DAYS * 86_400, size=COUNT))

impressions = pl.DataFrame(
    {
        "shown_at": np.datetime64("2024-05-01", "ms") + seconds.astype("timedelta64[s]"),
        "ad_id": ad,
        "site_id": site,
        "user_id": user,
        "position": position,
        "device": device,
        "browser": random.choice(["Chrome", "Safari", "Firefox", "Edge"], COUNT),
        "clicked": random.random(COUNT) < 1 / (1 + np.exp(-log_odds)),
    }
)
is_last_day = seconds >= (DAYS - 1) * 86_400
impressions.filter(~is_last_day).write_parquet("impressions.parquet")
impressions.filter(is_last_day).write_parquet("tomorrow.parquet")
