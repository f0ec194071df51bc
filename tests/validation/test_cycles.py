"""A model of snapshots is scored on another day or hour only where it holds."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf

START = datetime(2022, 1, 3)
REFILLS = pf.Events("refills", key="tank", time="t")


def refills(gap: timedelta, rounds: int, tanks: int = 150):
    """Each tank is refilled at its own moments, at a steady gap."""
    firsts = np.random.default_rng(0).random(tanks)
    records = [(tank, START + gap * (first + n)) for tank, first in enumerate(firsts) for n in range(rounds)]
    return {"refills": pl.DataFrame(records, ["tank", "t"], orient="row")}


def rows_at(at: datetime):
    return pl.DataFrame({"tank": range(150), "at": at})


@pytest.mark.parametrize(
    ("period", "length", "gap", "own", "other", "words"),
    [
        ("week", "7d", timedelta(14), datetime(2022, 5, 2, 9), datetime(2022, 5, 8), "on Sundays"),
        ("month", "1mo", timedelta(61), datetime(2023, 3, 2), datetime(2023, 3, 26), "on day 26 of the month"),
        ("day", "1d", timedelta(2), datetime(2022, 1, 20, 1), datetime(2022, 1, 20, 21), "in hour 21 of the day"),
    ],
)
def test_a_calendar_window_that_goes_stale_is_refused_late_in_its_period(period, length, gap, own, other, words):
    tables, target = refills(gap, 15), REFILLS.next(length).count() > 0
    model = pf.fit({"n": REFILLS.previous_calendar(period).count()}, REFILLS, tables, target=target)
    assert model.evaluate(rows_at(own), tables)["auc"] > 0.9
    with pytest.raises(pf.PlainfeatError, match=f"ask for predictions {words}"):
        model.predict(rows_at(other), tables)
    assert model.evaluate(rows_at(other), tables, check=False)["auc"] < 0.5

    rolling = pf.fit({"n": REFILLS.last(length).count()}, REFILLS, tables, target=target)
    assert rolling.evaluate(rows_at(other), tables)["auc"] > 0.9


def test_the_refusal_is_told_at_fit_and_lasts_through_saving_and_serving(tmp_path):
    tables, features = refills(timedelta(14), 15), {"n": REFILLS.previous_calendar("week").count()}
    rows = pf.snapshots(REFILLS, tables, every="week")
    pf.fit(features, rows, tables, target=REFILLS.next("7d").count(), time="at").save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    assert "fitted on Mondays" in model.summary(400)
    served = model.prepare(tables)
    assert len(served.predict({"tank": 3, "at": datetime(2022, 5, 2)})) == 1
    for call in (served.predict, served.explain):
        with pytest.raises(pf.PlainfeatError, match="Saturdays"):
            call({"tank": 3, "at": datetime(2022, 5, 7)})


def test_the_search_takes_a_rolling_window_that_holds_unless_the_user_chose_when_to_predict():
    """Nine in ten orders are followed by a refill exactly a week later."""
    random = np.random.default_rng(0)
    times = np.datetime64(START, "us") + random.integers(0, 200 * 86_400, 6_000).astype("m8[s]")
    orders = pl.DataFrame({"tank": random.integers(0, 150, 6_000), "t": times})
    tables = {"orders": orders, "refills": orders.with_columns(pl.col("t") + timedelta(7)).sample(fraction=0.9, seed=0)}
    options = {"target": REFILLS.next("7d").count(), "max_features": 1}
    free, weekly = (pf.discover(REFILLS, tables, every=every, **options) for every in (None, "week"))
    assert [feature.describe() for feature in free.features.values()] == ["Number of orders in the last 7 days"]
    assert free.evaluate(rows_at(datetime(2022, 5, 8)), tables)["r2"] > 0.8
    assert "previous calendar week" in weekly.summary(400) and weekly.findings.off_cycle


def test_a_day_with_a_level_of_its_own_is_refused_and_the_others_are_not():
    days = pl.date_range(START, START + timedelta(400), eager=True)
    random, sizes = np.random.default_rng(0), np.linspace(20, 200, 20)
    log = pl.DataFrame({"shop": range(20), "size": sizes}).join(days.to_frame("day"), how="cross")
    units = random.poisson(log["size"].to_numpy() * np.where(log["day"].dt.weekday() == 6, 3, 1))
    sales, tables = pf.Events("sales", key="shop", time="day"), {"sales": log.with_columns(units=units)}
    features = {"usual": sales.last("28d").mean("units")}
    model = pf.fit(features, sales, tables, target=sales.next("1d").sum("units"), every="week")
    assert [(each.cycle, each.failing) for each in model.findings.off_cycle] == [("weekday", (6,))]


@pytest.mark.parametrize("customers", [15, 300])
@pytest.mark.parametrize("length", ["7d", "1mo"])
def test_steady_habits_hold_on_every_day(customers, length, seed):
    random = np.random.default_rng(seed)
    habits, count = random.gamma(1.5, size=customers), 25 * customers
    times = np.datetime64(START, "us") + random.integers(0, 400 * 86_400, count).astype("m8[s]")
    tables = {"refills": pl.DataFrame({"tank": random.choice(customers, count, p=habits / habits.sum()), "t": times})}
    for window, where in (
        (REFILLS.previous_calendar("month"), None),
        (REFILLS.last("1mo"), REFILLS.last("30d").count() > 0),
    ):
        features = {"month": window.count(), "since": REFILLS.time_since_latest("days")}
        model = pf.fit(features, REFILLS, tables, target=REFILLS.next(length).count() > 0, where=where)
        assert not model.findings.off_cycle
