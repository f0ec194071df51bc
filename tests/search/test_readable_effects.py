"""What is kept, and how its effect is told, must read as true."""

import re

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.inference.columns.cleaning import find_sentinels
from plainfeat.models.bases import Curves
from search.made_up import sentences


def test_an_ids_past_outcomes_are_adjusted_for_what_else_its_rows_have(seed):
    random, shops, count = np.random.default_rng(seed), 300, 12_000
    shop, own, usual_size = random.integers(shops, size=count), *random.normal(size=(2, shops))
    size = usual_size[shop] + random.normal(size=count)
    rows = pl.DataFrame({"shop_id": shop, "size": size, "y": own[shop] + 2 * size + random.normal(0, 0.5, count)})
    model = pf.discover(rows, target="y")
    assert sorted(sentences(model)) == ["Size", "Usual y for the same shop, other things equal"]
    learned = model.features.compute(pl.DataFrame({"shop_id": range(shops), "size": 0.0})).drop("size").to_series()
    # The shops' plain averages have a correlation of only 0.45 with their own effects.
    assert np.corrcoef(learned, own)[0, 1] > 0.6


def test_bands_are_listed_from_the_lowest_up_and_their_slopes_are_told():
    random = np.random.default_rng(0)
    dose, age = random.uniform(0, 10, 2_000), 90 - random.exponential(25, 2_000)
    y = dose * np.digitize(age, [30, 60]) + random.normal(0, 0.3, 2_000)
    features = pf.FeatureSet(
        {"dose": pf.col("dose").for_each(pf.col("age").bands([30, 60])), "age": pf.col("age").bands([30, 60])}
    )
    model = pf.fit(features, pl.DataFrame({"dose": dose, "age": age, "y": y}), target="y")
    [basis] = [term.basis for term in model.additive.terms if isinstance(term.basis, Curves)]
    assert basis.groups.levels == ("under 30", "30 to under 60", "60 or more")
    told = re.search(r"per additional unit: (\S+) for 60 or more, (\S+) for 30 to under 60", model.summary(200))
    assert [float(slope) for slope in told.groups()] == pytest.approx([2, 1], abs=0.05)


def test_a_step_is_told_where_it_is():
    random = np.random.default_rng(0)
    hour = random.integers(24, size=8_000)
    rows = pl.DataFrame({"hour": hour, "y": 10.0 * (hour < 5) + random.normal(0, 3, 8_000)})
    start, end = map(float, re.search(r"going from (\S+) to (\S+)", pf.discover(rows, target="y").summary()).groups())
    assert 2 <= start < 5 <= end <= 7


def test_a_part_is_not_added_to_what_is_outside_its_whole():
    random = np.random.default_rng(0)
    finished, unfinished, garage = random.uniform(20, 80, (3, 2_000))
    rows = pl.DataFrame(
        {
            "total_cellar_area": finished + unfinished,
            "unfinished_cellar_area": unfinished,
            "garage_area": garage,
            "price": 3 * (finished + unfinished) + unfinished + garage + random.normal(0, 20, 2_000),
        }
    )
    assert not [s for s in sentences(pf.discover(rows, target="price")) if "unfinished" in s and "garage" in s]


@pytest.mark.parametrize("monotone", [{"debt": 1}, {"debt": 1, "income": -1}])
def test_a_ratio_that_keeps_to_the_monotone_directions_is_still_found(monotone):
    random = np.random.default_rng(0)
    debt, income = random.lognormal(9, 0.6, (2, 3_000))
    rows = pl.DataFrame({"debt": debt, "income": income, "y": debt / income + random.normal(0, 0.1, 3_000)})
    model = pf.discover(rows, target="y", monotone=monotone)
    assert sentences(model) == ["Debt relative to income"]
    steps = np.linspace(2_000, 30_000, 50)
    assert (np.diff(model.predict(pl.DataFrame({"debt": steps, "income": 9_000.0}))) >= 0).all()
    assert (np.diff(model.predict(pl.DataFrame({"debt": 9_000.0, "income": steps}))) <= 0).all()


def test_a_heap_at_minus_one_is_a_code_beside_a_long_scale_only():
    random = np.random.default_rng(0)
    months = random.integers(0, 120, 3_000).astype(float)
    assert find_sentinels(np.append(months, [-1] * 200)) == (-1,)
    assert find_sentinels(months - 1) == ()
    assert find_sentinels(np.append(months % 9, [-1] * 1_000)) == ()


def test_a_reading_that_stays_near_one_level_is_not_added_up():
    random = np.random.default_rng(0)
    start, machine = np.datetime64("2024-01-01", "us"), random.integers(0, 400, 12_000)
    times = start + random.integers(0, 200 * 86_400, 12_000).astype("m8[s]")
    log = pl.DataFrame({"machine": machine, "t": times, "drehzahl": random.normal(3_000, 150, 12_000)})
    totals = np.bincount(machine, log["drehzahl"])
    rows = pl.DataFrame({"machine": range(400), "at": np.full(400, start + np.timedelta64(201, "D")), "y": totals})
    model = pf.discover(rows, {"runs": log}, target="y", time="at", schema=[pf.Events("runs", key="machine", time="t")])
    assert model.features and not any(".sum(" in repr(feature) for feature in model.features.values())


def test_a_flag_of_0_and_1_reads_as_yes_in_a_condition():
    random = np.random.default_rng(0)
    hours, member = random.uniform(0, 10, 3_000), random.integers(0, 2, 3_000)
    rows = pl.DataFrame({"hours": hours, "member": member, "y": hours * member + random.normal(size=3_000)})
    assert any(
        'where "member" is yes' in feature.describe() for feature in pf.discover(rows, target="y").features.values()
    )
