"""The search writes the one ratio, product or like-for-like average that an expert would, and no other."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm, rankdata

import plainfeat as pf
from plainfeat import col
from search.made_up import normal_columns, sentences

START = datetime(2021, 1, 4)
TRIPS, FAULTS = (pf.Events(name, key="van", time="t") for name in ("trips", "faults"))


def levelling_off(values):
    """An effect that the parts' own curves can't add up to."""
    numbers = values.to_numpy().astype(float)
    return np.tanh(2 * norm.ppf(rankdata(np.nan_to_num(numbers, nan=np.nanmedian(numbers))) / (len(numbers) + 1)))


def fleet(seed, vans=1_500):
    random = np.random.default_rng(seed)

    def log(per_van):
        van = np.repeat(np.arange(vans), random.poisson(per_van * random.gamma(4, 0.25, vans)))
        moments = np.datetime64(START, "us") + random.integers(0, 800 * 86_400, len(van)).astype("m8[s]")
        return pl.DataFrame({"van": van, "t": moments}), van

    def sizes(van, usual):
        return (usual * random.lognormal(0, 0.5, vans)[van] * random.lognormal(0, 0.5, len(van))).round(1)

    (trips, van), (faults, _) = log(70), log(25)
    trips = trips.with_columns(cost=sizes(van, 60), weight=sizes(van, 9))
    times = pl.Series("at", [START + timedelta(day) for day in (500, 590, 680, 770)]).to_frame()
    return pl.DataFrame({"van": range(vans)}).join(times, how="cross"), {"trips": trips, "faults": faults}


@pytest.mark.parametrize(
    ("hidden", "words"),
    [
        (FAULTS.last("1y").count().per(TRIPS.last("1y").count()), "Number of faults per trip in the last year"),
        (
            TRIPS.last("1y").sum("cost").per(TRIPS.last("1y").sum("weight")),
            "Cost per unit of weight, in trips in the last year",
        ),
        (
            TRIPS.latest("cost").relative_to(TRIPS.mean("cost")),
            "Cost at the latest trip, relative to its average so far",
        ),
    ],
)
def test_a_ratio_of_two_summaries_takes_the_place_of_both(hidden, words, seed):
    rows, tables = fleet(seed)
    values = pf.FeatureSet({"x": hidden}, time="at").compute(rows, tables)["x"]
    rows = rows.with_columns(y=levelling_off(values) + np.random.default_rng(seed).normal(0, 0.7, rows.height))
    assert sentences(pf.discover(rows, tables, target="y", time="at", horizon="30d")) == [words]


def test_two_summaries_that_only_add_up_stay_apart(seed):
    rows, tables = fleet(seed)
    parts = pf.FeatureSet({"a": FAULTS.last("1y").count(), "b": TRIPS.last("1y").count()}, time="at")
    a, b = map(levelling_off, parts.compute(rows, tables))
    rows = rows.with_columns(y=a - b + np.random.default_rng(seed).normal(0, 0.7, rows.height))
    found = sentences(pf.discover(rows, tables, target="y", time="at", horizon="30d"))
    assert set(found) == {"Number of faults in the last year", "Number of trips in the last year"}


@pytest.mark.parametrize("hidden", [col("q") * col("s"), col("q") / col("s")])
def test_a_product_or_ratio_of_unnamed_columns_is_found_beside_other_effects(hidden, seed):
    random = np.random.default_rng(seed)
    rows = normal_columns(random, 5_000, "pqrstu").select(pl.all().mul(0.5).exp().mul(20).round(2))
    values = pf.FeatureSet({"x": hidden}).compute(rows)["x"]
    outcome = levelling_off(values) + 1.5 * levelling_off(rows["u"]) + random.normal(size=rows.height)
    model = pf.discover(rows.with_columns(y=outcome), target="y")
    alike = [abs(np.corrcoef(each.rank(), values.rank())[0, 1]) for each in model.features.compute(rows)]
    assert len(alike) == 2 and max(alike) > 0.99


@pytest.mark.parametrize("keeps_its_sign", [True, False])
def test_a_gap_keeps_its_sign_unless_only_its_size_matters(keeps_its_sign):
    random = np.random.default_rng(0)
    planned = random.lognormal(6, 1.2, 900).round()
    rows = pl.DataFrame({"planned": planned, "made": (planned * random.uniform(0.4, 1.1, 900)).round()})
    gap = rows["planned"] - rows["made"]
    model = pf.discover(rows.with_columns(y=gap if keeps_its_sign else gap.abs()), target="y")
    over = model.predict(pl.DataFrame({"planned": [3_000.0], "made": [3_200.0]}))[0]
    assert over == pytest.approx(-200 if keeps_its_sign else 200, abs=60)


def test_records_like_the_row_are_averaged():
    """Each line has its own pace for each shift and mould, and a line that is stopped makes nothing."""
    random, count = np.random.default_rng(0), 40 * 500
    line, shift, mould = np.repeat(np.arange(40), 500), random.integers(0, 3, count), random.integers(0, 2, count)
    running = 1 * (random.random(count) < 0.8)
    made = random.lognormal(5, 0.4, (40, 3, 2))[line, shift, mould] * random.lognormal(0, 0.08, count) * running
    log = pl.DataFrame({"line": line, "shift": np.array(["early", "late", "night"])[shift], "mould": mould})
    days = pl.Series(np.datetime64(START, "us") + np.tile(np.arange(500), 40).astype("m8[D]")) + timedelta(hours=20)
    log = log.with_columns(running=running, made=made.round(), t=days)
    rows = log.filter(pl.col("running") == 1, pl.col("t") > START + timedelta(200)).sample(5_000, seed=0)
    rows = rows.select("line", "shift", "mould", at=pl.col("t") - timedelta(3), y="made")
    runs = pf.Events("runs", key="line", time="t")
    model = pf.discover(rows, {"runs": log}, target="y", time="at", horizon="4d", schema=[runs])
    assert sentences(model)[0] == 'Average made of past runs with the same shift and mould that are marked "running"'
    assert model.findings.fresh.evaluation["r2"] > 0.93


def test_what_the_second_did_to_the_first_is_tried():
    random, count = np.random.default_rng(0), 9_000
    pairs = random.integers(0, 150, (1_200, 2))
    giver, taker = pairs[random.integers(0, 1_200, count)].T
    is_back = random.random(count) < 0.3
    moments = np.datetime64(START, "us") + random.integers(0, 600 * 86_400, count).astype("m8[s]")
    names = np.char.add("m", np.arange(150).astype(str))
    sides = {"giver": names[np.where(is_back, taker, giver)], "taker": names[np.where(is_back, giver, taker)]}
    gifts = pl.DataFrame(sides | {"t": moments})
    rows = gifts.filter(pl.col("t") > START + timedelta(300)).rename({"t": "at"})
    back = pf.Events("gifts", key=["giver", "taker"], on=["taker", "giver"], time="t").last("90d").count()
    counts = pf.FeatureSet({"n": back}, time="at").compute(rows, {"gifts": gifts})["n"]
    rows = rows.with_columns(y=counts + random.normal(size=rows.height))
    declared = [pf.Events("gifts", key="giver", time="t")]
    model = pf.discover(rows, {"gifts": gifts}, target="y", time="at", schema=declared)
    assert sentences(model) == ["Number of gifts with the same giver and taker the other way round in the last 90 days"]


def test_a_group_that_is_a_cut_of_the_quantity_does_not_qualify_it(seed):
    random = np.random.default_rng(seed + 1)
    hours = (42 - random.gamma(1.5, 2.5, 800)).round()
    pay = np.where(hours < 36, 0.45 * (hours - 36), 0.15 * np.minimum(hours - 36, 3)) + random.normal(9, 1, 800)
    rows = pl.DataFrame({"hours": hours, "contract": np.where(hours < 36, "part", "full"), "pay": pay})
    assert sentences(pf.discover(rows, target="pay")) == ["Hours"]
