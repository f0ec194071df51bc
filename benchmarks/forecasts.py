"""Forecasts of daily demand at several lead times, beside the seasonal naive answer and mlforecast with LightGBM.

    pip install mlforecast
    python benchmarks/forecasts.py [--trips trip_starts.parquet] [--seeds 0 1] [--leads 0 6 13]

Each model is fitted once, on what was known when the first of the last 8 weeks was predicted. It then predicts each of
those days at its lead time. All get the same sales, plan and public holidays. `--trips` adds the stations of a bicycle
scheme, from a file with `station_id` and `left_at`, cut off at three dates. The error is the root mean squared one.
"""

import argparse
import warnings
from datetime import date, timedelta

import holidays
import numpy as np
import polars as pl
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, SeasonalRollingMean

import plainfeat as pf

SHOPS, DAYS, TEST_DAYS, COVERAGE = 60, 730, 56, 0.8
PLAN = ["discount", "is_open"]


def shops(seed: int) -> pl.DataFrame:
    """Slow and fast sellers, with weekly offers, closed days, seasons and trends of their own."""
    random, days = np.random.default_rng(seed), np.arange(DAYS)
    dates = pl.date_range(date(2022, 1, 3), date(2022, 1, 3) + timedelta(DAYS - 1), eager=True)
    weekly = np.log([1, 0.95, 1, 1.1, 1.35, 1.6, 0.7]) + random.normal(0, 0.1, (SHOPS, 7))
    trend = random.normal(0, 0.3, (SHOPS, 1)) * days / 365 + random.normal(0, 0.008, (SHOPS, DAYS)).cumsum(axis=1)
    discount = random.choice([0, 10, 20, 30], (SHOPS, DAYS // 7 + 1), p=[0.76, 0.1, 0.08, 0.06])[:, (days + 4) // 7]
    score = random.normal(2.2, 1.5, (SHOPS, 1)) + weekly[:, days % 7] + trend + 0.15 * np.sin(days / 365 * 2 * np.pi)
    score += discount * random.uniform(0.012, 0.028, (SHOPS, 1)) + np.log(0.6) * _are_holidays(dates)
    is_open = (random.random((SHOPS, DAYS)) > 0.015) & ~((random.random((SHOPS, 1)) < 0.3) & (days % 7 == 6))
    units = random.poisson(np.exp(score) * random.gamma(30, 1 / 30, score.shape)) * is_open
    columns = {"units": units.ravel(), "discount": discount.ravel(), "is_open": is_open.ravel()}
    return pl.DataFrame({"shop": np.repeat(np.arange(SHOPS), DAYS), "day": pl.concat([dates] * SHOPS), **columns})


def stations(path: str) -> pl.DataFrame:
    """Trips from each station on each day, from the station's first."""
    trips = pl.read_parquet(path).group_by(shop="station_id", day=pl.col("left_at").dt.date()).agg(units=pl.len())
    days = trips.group_by("shop").agg(day=pl.date_range(pl.min("day"), trips["day"].max())).explode("day")
    return days.join(trips, on=["shop", "day"], how="left").fill_null(0).sort("shop", "day")


def _are_holidays(days: pl.Series) -> np.ndarray:
    return days.is_in(list(holidays.country_holidays("US", years=days.dt.year().unique()))).to_numpy()


def by_plainfeat(log: pl.DataFrame, tested: pl.DataFrame, lead: int, fitted_until: date) -> tuple[pf.Model, np.ndarray]:
    """The model, and a row of prediction, low and high for each tested day."""
    sales, tables, schema = (
        pf.Events("sales", key="shop", time="day"),
        {"sales": log.select("shop", "day", "units")},
        [],
    )
    if PLAN[0] in log:
        tables["plans"] = log.drop("units")
        schema.append(pf.Events("plans", key="shop", time="day", scheduled=True))
    known = tables | {"sales": tables["sales"].filter(pl.col("day") < fitted_until)}
    target = sales.next("1d", after=f"{lead}d").sum("units")
    model = pf.discover(sales, known, target=target, schema=schema, holidays="US")
    rows = tested.select("shop", at=pl.col("day") - timedelta(lead))
    return model, np.column_stack([model.predict(rows, tables), model.predict_interval(rows, tables, COVERAGE)])


def by_peers(log: pl.DataFrame, tested: pl.DataFrame, lead: int, fitted_until: date) -> dict[str, np.ndarray]:
    """One direct model for the lead time: no lag is shorter than that."""
    nearest, same_weekday = lead + 1, 7 * (lead // 7 + 1)
    transforms = {nearest: [RollingMean(days, min_samples=1) for days in (7, 28, 91)]}
    transforms.setdefault(same_weekday, []).extend(SeasonalRollingMean(7, weeks, min_samples=1) for weeks in (4, 8))
    lags = sorted({*range(nearest, nearest + 7), *range(same_weekday, same_weekday + 28, 7)})
    forecaster = MLForecast([], "D", lags, transforms, date_features=["dayofweek", "month"])
    frame = log.with_columns(is_holiday=_are_holidays(log["day"])).cast({"units": pl.Float64}).to_pandas()
    frame = forecaster.preprocess(frame, "shop", "day", "units", static_features=[], dropna=False)
    frame = frame.astype({"shop": "category"})
    train = frame[(frame["day"] < np.datetime64(fitted_until)) & frame[f"lag{same_weekday}"].notna()]
    test = frame[frame["day"] >= np.datetime64(tested["day"].min())]
    inputs = frame.columns.difference(["day", "units"])
    predictions = {"seasonal naive": test[f"lag{same_weekday}"].to_numpy()}
    for objective in ("l2", "poisson"):
        trees = LGBMRegressor(objective=objective, n_estimators=400, learning_rate=0.04, verbose=-1, n_jobs=1)
        predictions[f"mlforecast, {objective}"] = trees.fit(train[inputs], train["units"]).predict(test[inputs])
    return predictions


def compare(name: str, log: pl.DataFrame, lead: int, *, shows_features: bool) -> None:
    first = log["day"].max() - timedelta(TEST_DAYS - 1)
    tested, fitted_until = log.filter(pl.col("day") >= first), first - timedelta(lead)
    (model, ours), actual = by_plainfeat(log, tested, lead, fitted_until), tested["units"].to_numpy()
    peers = by_peers(log, tested, lead, fitted_until)
    own, naive, *trees = (np.sqrt(np.mean((each - actual) ** 2)) for each in (ours[:, 0], *peers.values()))
    covered = np.mean((ours[:, 1] <= actual) & (actual <= ours[:, 2]))
    errors = " | ".join(f"{error:.2f}" for error in (own, naive, *trees))
    print(f"| {name} | {lead} | {errors} | {own / min(trees) - 1:+.1%} | {covered:.1%} | {len(model.features)} |")
    if shows_features:
        print(model.summary(160))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1])
    parser.add_argument("--leads", type=int, nargs="+", default=[0, 6, 13])
    parser.add_argument("--features", action="store_true", help="print each model's summary")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", pf.PlainfeatWarning)
    logs = {f"Shops, seed {seed}": shops(seed) for seed in arguments.seeds}
    if arguments.trips:
        trips = stations(arguments.trips)
        for end in (trips["day"].max() - timedelta(TEST_DAYS * back) for back in (2, 1, 0)):
            logs[f"Stations, to {end}"] = trips.filter(pl.col("day") <= end)
    names = ["plainfeat", "Seasonal naive", "mlforecast, L2", "mlforecast, Poisson", "Against the better", "Covered"]
    print(f"| Data | Lead, days | {' | '.join(names)} | Features |")
    for name, log in logs.items():
        for lead in arguments.leads:
            compare(name, log, lead, shows_features=arguments.features)


if __name__ == "__main__":
    main()
