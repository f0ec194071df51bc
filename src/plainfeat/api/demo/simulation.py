"""Simulated customers whose spending follows a known rule, so that a search can be checked against the truth."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.writing import write_atomically

USD_PER_VISIT = 5.0
BASE_USD = 30.0
PLAN_USD = {"Basic": 0.0, "Plus": 20.0, "Premium": 45.0}
NOISE_USD = 6.0

RULE = (
    f"spend = {BASE_USD:.0f} USD, plus {USD_PER_VISIT:.0f} USD for each completed visit in the previous calendar "
    f"month, plus {PLAN_USD['Plus']:.0f} USD on the Plus plan or {PLAN_USD['Premium']:.0f} USD on Premium, "
    f"plus noise with a standard deviation of {NOISE_USD:.0f} USD"
)

PROJECT = """\
# Simulated data. Change anything here and run: plainfeat discover plainfeat.toml -o out

rows = "spend.csv"   # one row for each customer and month
time = "at"          # the moment of the prediction
target = "spend"
horizon = "1mo"      # spend covers the month from `at`
include = []         # name a feature from below to put it in first

[columns]
spend = { unit = "USD" }

[tables.visits]
file = "visits.csv"
key = "customer"
time = "visited_at"

[tables.plans]
file = "plans.csv"
type = "versions"    # each record holds until the customer's next
key = "customer"
time = "changed_at"

# A high bill prompts a refund, which is dated back to an earlier visit.
# Delete the `known` line, and refunds seem to predict the bill that caused them.
[tables.refunds]
file = "refunds.csv"
key = "customer"
time = "visited_at"
known = "recorded_at"
columns.amount = { unit = "USD" }

# Written by hand. To see their values: plainfeat compute plainfeat.toml -o features.csv
[features]
cancelled_share = 'visits.last("90d").share(col("status") == "cancelled")'
days_since_visit = 'visits.time_since_latest("days")'
refunded = 'refunds.last("90d").sum("amount")'
"""

_CUSTOMERS = 400
_FIRST_MONTH = date(2024, 1, 1)
_MONTHS = 15
# The months of simulated history before the first prediction, so that features with long time windows have data.
_LEAD_MONTHS = 3

Numbers = NDArray[np.int64]
_MONTH_STARTS: Numbers = (np.datetime64(_FIRST_MONTH, "M") + np.arange(_MONTHS + 1)).astype("M8[s]").astype(np.int64)


@dataclass(frozen=True)
class Simulation:
    """The simulated tables. `spend` holds the rows to predict, and the others are related tables."""

    spend: pl.DataFrame
    visits: pl.DataFrame
    plans: pl.DataFrame
    refunds: pl.DataFrame


def write_demo(folder: Path, seed: int = 0) -> Path:
    """Write the simulated tables and their project file into `folder`, and return the project file's path.

    If one of the files already exists with different content, raise an error and write nothing.
    """
    project_file = folder / "plainfeat.toml"
    contents = {folder / f"{name}.csv": table.write_csv().encode() for name, table in vars(simulate(seed)).items()}
    contents[project_file] = PROJECT.encode()
    for path, content in contents.items():
        if path.exists() and not _has_content(path, content):
            raise PlainfeatError(f"{path} is not as the demo writes it, and would be lost. Choose another folder.")
    for path, content in contents.items():
        write_atomically(path, partial(Path.write_bytes, data=content))
    return project_file


def _has_content(path: Path, content: bytes) -> bool:
    try:
        return path.stat().st_size == len(content) and path.read_bytes() == content
    except OSError:
        return False


def simulate(seed: int = 0) -> Simulation:
    random = np.random.default_rng(seed)
    visits, plans = _visits(random), _plans(random)
    spend = _spend(random, visits, plans)
    refunds = _refunds(random, spend)
    return Simulation(
        _as_exported(spend.select("customer", pl.col("at").dt.date(), "spend"), "at"),
        _as_exported(visits, "visited_at"),
        _as_exported(plans, "changed_at"),
        _as_exported(refunds, "recorded_at"),
    )


def _visits(random: np.random.Generator) -> pl.DataFrame:
    # Spend depends on the previous month's visits. The visit rate changes every month, so that a count over any other
    # time window predicts spend less well.
    expected = random.gamma(4, 1.1, (_CUSTOMERS, 1)) * random.gamma(5, 0.2, (_CUSTOMERS, _MONTHS))
    customer, month = np.divmod(np.repeat(np.arange(expected.size), random.poisson(expected).ravel()), _MONTHS)
    is_cancelled = random.random(len(customer)) < random.beta(2, 8, _CUSTOMERS)[customer]
    return pl.DataFrame(
        {
            "customer": customer,
            "visited_at": _times(random.integers(_MONTH_STARTS[month], _MONTH_STARTS[month + 1])),
            "status": np.where(is_cancelled, "cancelled", "completed"),
            "channel": random.choice(["app", "phone", "web"], len(customer)),
        }
    )


def _plans(random: np.random.Generator) -> pl.DataFrame:
    customer = np.repeat(np.arange(_CUSTOMERS), 1 + random.poisson(1.2, _CUSTOMERS))
    is_first = np.diff(customer, prepend=-1) > 0
    joined = _MONTH_STARTS[0] - random.integers(1, 365 * DAY_SECONDS, len(customer))
    changed = random.integers(_MONTH_STARTS[0], _MONTH_STARTS[-1], len(customer))
    return pl.DataFrame(
        {
            "customer": customer,
            "changed_at": _times(np.where(is_first, joined, changed)),
            "plan": random.choice(list(PLAN_USD), len(customer), p=[0.5, 0.3, 0.2]),
        }
    )


def _spend(random: np.random.Generator, visits: pl.DataFrame, plans: pl.DataFrame) -> pl.DataFrame:
    """Return one row for each customer and month, with the simulated spend.

    The spend is computed with plain Polars instead of plainfeat's feature engine, so the demo also tests that engine.
    """
    last_month = (
        visits.filter(pl.col("status") == "completed")
        .group_by("customer", at=pl.col("visited_at").dt.truncate("1mo").dt.offset_by("1mo"))
        .agg(pl.col("visited_at").max(), visits=pl.len())
    )
    rows = (
        pl.DataFrame({"at": _times(_MONTH_STARTS[_LEAD_MONTHS:-1])})
        .join(pl.DataFrame({"customer": np.arange(_CUSTOMERS)}), how="cross")
        .join(last_month, on=["customer", "at"], how="left")
        .sort("at", "customer")
        .join_asof(
            plans.sort("changed_at"),
            left_on="at",
            right_on="changed_at",
            by="customer",
            allow_exact_matches=False,
            check_sortedness=False,
        )
    )
    rule = BASE_USD + USD_PER_VISIT * pl.col("visits").fill_null(0) + pl.col("plan").replace_strict(PLAN_USD)
    noise = pl.Series(random.normal(0, NOISE_USD, rows.height))
    return rows.with_columns(noise=noise, spend=(rule + noise).round(2))


def _refunds(random: np.random.Generator, spend: pl.DataFrame) -> pl.DataFrame:
    """Return simulated refunds that leak the target.

    Each refund's amount equals the random noise in one month's spend. The refund has the date of a visit before that
    month, but it is recorded only after the month ends.
    """
    disputed = spend.filter(pl.col("noise") > NOISE_USD, pl.col("visits") > 0)
    wait = pl.Series(random.integers(DAY_SECONDS, 10 * DAY_SECONDS, disputed.height))
    return disputed.select(
        "customer",
        "visited_at",
        recorded_at=pl.col("at").dt.offset_by("1mo") + pl.duration(seconds=pl.lit(wait)),
        amount=pl.col("noise").round(2),
    )


def _times(seconds: Numbers) -> pl.Series:
    return pl.Series(seconds * 1_000_000).cast(pl.Datetime("us"))


def _as_exported(table: pl.DataFrame, order: str) -> pl.DataFrame:
    return table.sort(order, "customer").with_columns(
        pl.selectors.datetime().dt.strftime("%Y-%m-%d %H:%M:%S"),
        customer="C" + (pl.col("customer") + 1).cast(pl.String).str.zfill(4),
    )
