"""Features that would say one thing twice, or more than one sentence holds."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

import plainfeat as pf
from search.made_up import sentences


def test_a_district_is_not_kept_beside_the_usual_outcome_of_the_area():
    random, count = np.random.default_rng(0), 6_000
    north, east = random.uniform(40, 41, count), random.uniform(10, 11, count)
    district = ((north - 40) * 5).astype(int) * 5 + ((east - 10) * 5).astype(int)
    rent = random.normal(0, 1, 25)[district] + 0.3 * np.sin(40 * north) + random.normal(0, 0.4, count)
    rows = pl.DataFrame({"lat": north, "lon": east, "district": [f"d{each}" for each in district], "rent": rent})
    said = sentences(pf.discover(rows, target="rent"))
    assert ("District" in said) != any("in this area" in each for each in said)


def test_a_label_that_mostly_copies_another_must_add_much():
    random, count = np.random.default_rng(1), 20_000
    booked = random.integers(0, 6, count)
    given = np.where(random.random(count) < 0.85, booked, random.integers(0, 6, count))
    rows = pl.DataFrame({"booked": np.array(list("ABCDEF"))[booked], "given": np.array(list("ABCDEF"))[given]})

    def found(effect):
        price = booked + effect * given + random.normal(0, 1.5, count)
        return sorted(sentences(pf.discover(rows.with_columns(price=price), target="price")))

    assert found(0.12) == ["Booked"]
    assert found(1.0) == ["Booked", "Given"]


def test_a_series_with_a_record_every_day_is_counted_in_records_and_not_in_weeks():
    random, start = np.random.default_rng(2), datetime(2024, 1, 1)
    begins = random.integers(0, 200, 150)
    days = [(unit, start + timedelta(int(day))) for unit, first in enumerate(begins) for day in range(first, 400)]
    log = pl.DataFrame(days, ["unit", "day"], orient="row")
    rows = log.filter(pl.col("day").dt.day() == 1).rename({"day": "at"})
    runs = pf.Events("runs", key="unit", time="day")
    age = pf.FeatureSet({"wear": runs.active_weeks()}, time="at").compute(rows, {"runs": log})["wear"]
    rows = rows.with_columns(age + random.normal(0, 0.5, rows.height))
    said = sentences(pf.discover(rows, {"runs": log}, target="wear", time="at", horizon="1d", schema=[runs]))
    assert said[0] in ("Number of runs so far", "Days since the first run")
    assert not any(each.startswith(("Weeks with", "Days with")) for each in said)


def test_past_outcomes_by_a_lookups_column_say_whose_it_is():
    random, count = np.random.default_rng(3), 12_000
    vans = pl.DataFrame({"van": range(1_000), "make": [f"m{each % 100}" for each in range(1_000)]})
    van = random.integers(0, 1_000, count)
    rows = pl.DataFrame({"van": van, "fuel": random.normal(size=100)[van % 100] + random.normal(size=count)})
    model = pf.discover(rows, {"vans": vans}, target="fuel", schema=[pf.Lookup("vans", key="van")])
    assert sentences(model) == ["Usual fuel for the same van make"]
