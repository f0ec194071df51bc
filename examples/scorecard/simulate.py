"""Writes loans.csv and applicants.csv, as a European spreadsheet saves them: semicolons, decimal commas, day first.

The hidden rule: the odds of default rise with debt over income and with late payments, fall with the months in the
job, and are higher for those who rent. In `months_in_job`, -1 means "not stated".
"""

import numpy as np
import polars as pl

COUNT, NEW = 8200, 200
random = np.random.default_rng(3)

income = random.lognormal(10.5, 0.5, COUNT).round(-1)
burden = random.beta(2, 5, COUNT)
late_payments = random.poisson(0.6, COUNT)
months_in_job = random.exponential(50, COUNT).round()
housing = random.choice(["owns", "rents", "with family"], COUNT, p=[0.45, 0.45, 0.1])
log_odds = -3.4 + 4.5 * burden + 0.55 * late_payments - 0.015 * months_in_job.clip(max=96) + 0.6 * (housing == "rents")

everyone = pl.DataFrame(
    {
        "Application no": [f"A-{number:06}" for number in range(COUNT)],
        "Applied on": np.datetime64("2022-01-01") + np.sort(random.integers(730, size=COUNT)),
        "Age": random.integers(19, 75, COUNT),
        "Income": pl.Series(np.where(random.random(COUNT) < 0.04, np.nan, income), nan_to_null=True),
        "Debt": (income * burden).round(2),
        "Late payments": late_payments,
        "Months in job": np.where(random.random(COUNT) < 0.06, -1, months_in_job).astype(int),
        "Housing": housing,
        "Branch": random.integers(101, 125, COUNT),
        "Defaulted": np.where(random.random(COUNT) < 1 / (1 + np.exp(-log_odds)), "yes", "no"),
    }
)
for name, table in {"loans": everyone.head(-NEW), "applicants": everyone.tail(NEW).drop("Defaulted")}.items():
    table.write_csv(f"{name}.csv", separator=";", decimal_comma=True, date_format="%d/%m/%Y")
