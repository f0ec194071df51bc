"""What the search tells from values, where the names say nothing."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.definitions.columns import UNDECLARED, Kind
from plainfeat.definitions.nodes import Col
from plainfeat.inference.columns.kinds import infer_kind
from plainfeat.inference.columns.points import places_on_the_map
from plainfeat.inference.columns.profiles import Profile, follows_time
from search.made_up import gym, sentences

ROWS = 4_000


def places(**columns):
    profiles = [Profile.of(None, name, Col(name), pl.Series(values), UNDECLARED) for name, values in columns.items()]
    return [(point.first.name, point.second.name) for point in places_on_the_map(profiles)]


@pytest.mark.parametrize("names", [("Breite", "Länge"), ("経度", "緯度"), ("c7", "c8")])
def test_an_area_is_found_whatever_its_coordinates_are_called(names):
    random = np.random.default_rng(0)
    north, east = random.uniform(48.0, 48.3, ROWS).round(5), random.uniform(11.4, 11.8, ROWS).round(5)
    rent = 100 + 20 * np.sin(north * 50) * np.cos(east * 40) + random.normal(0, 3, ROWS)
    model = pf.discover(pl.DataFrame({names[0]: north, names[1]: east, "rent": rent}), target="rent")
    assert sentences(model)[0].lower() == f"usual rent in this area of {names[0]} and {names[1]}".lower()
    assert model.findings.fresh.evaluation["r2"] > 0.75


def test_columns_that_only_look_like_a_place_stay_apart_where_their_effects_add():
    random = np.random.default_rng(1)
    first, second = random.normal(37, 0.4, ROWS).round(3), random.normal(7.4, 0.2, ROWS).round(3)
    rows = pl.DataFrame({"a": first, "b": second, "y": first + 2 * second + random.normal(0, 0.3, ROWS)})
    assert sorted(sentences(pf.discover(rows, target="y"))) == ["A", "B"]


def test_towns_across_a_wide_map_are_a_place_and_ordinary_measurements_are_not():
    random = np.random.default_rng(2)
    towns = random.uniform([-30, -100], [60, 120], (60, 2))[random.integers(0, 60, ROWS)]
    north, east = (towns + random.normal(0, 0.3, towns.shape)).round(3).T
    assert places(a=north, b=east) == [("a", "b")]
    level = random.normal(size=ROWS)
    assert places(a=level, b=level + random.normal(size=ROWS), c=random.random(ROWS), d=random.random(ROWS)) == []
    assert places(a=random.normal(70, 1, ROWS), b=random.normal(70, 1, ROWS)) == []
    assert places(weight=north, price=east) == []


def test_heaped_sizes_with_a_long_tail_are_no_codes():
    random = np.random.default_rng(3)
    packs = random.choice(np.arange(1, 400), 20_000, p=random.dirichlet(np.full(399, 0.5)))
    assert infer_kind("c1", pl.Series(packs)) is Kind.ENTITY_ID
    bulk = np.where(random.random(len(packs)) < 0.1, random.lognormal(10, 2, len(packs)).round(), packs)
    assert infer_kind("c1", pl.Series(bulk)) is not Kind.ENTITY_ID


def test_a_few_values_in_a_mostly_empty_column_are_not_taken_for_the_calendar():
    times = pl.int_range(500, eager=True)
    assert follows_time(times // 10, times)
    assert not follows_time(pl.Series([day if day % 150 == 0 else None for day in range(500)]), times)


def test_two_tables_pair_up_though_one_is_kept_by_group():
    random, start, people = np.random.default_rng(4), datetime(2024, 1, 1, 12), 900
    due = [(team, start + timedelta(days=day)) for team in range(60) for day in range(0, 200, 6 + team % 20)]
    care = random.choice([1.0, 0.9, 0.7], people)
    done = [(who, at) for who in range(people) for team, at in due if team == who % 60 and random.random() < care[who]]
    done = [(who, at + timedelta(hours=int(random.integers(1, 90)))) for who, at in done]
    tables = {
        "tasks": pl.DataFrame(due, ["team", "due_at"], orient="row"),
        "reports": pl.DataFrame(done, ["person", "sent_at"], orient="row"),
    }
    schema = [pf.Events("tasks", key="team", time="due_at"), pf.Events("reports", key="person", time="sent_at")]
    asked = [(who, who % 60, start + timedelta(days=day)) for who in range(people) for day in range(100, 200, 17)]
    rows = pl.DataFrame(asked, ["person", "team", "at"], orient="row")
    behind = pf.FeatureSet({"y": schema[0].count() - schema[1].count()}, time="at").compute(rows, tables)["y"]
    rows = rows.with_columns(behind + random.normal(0, 0.5, rows.height))
    model = pf.discover(rows, tables, target="y", time="at", horizon="1d", schema=schema)
    assert sentences(model) == ["Number of tasks so far, less the number of reports"]


def test_places_written_as_text_give_no_filter_but_their_codes_do():
    rows, tables = gym()
    random, visits = np.random.default_rng(5), tables["visits"]
    place = random.choice([*map(str, range(1, 13)), "R"], visits.height, p=[0.07] * 12 + [0.16])
    log = {"races": visits.select("customer", raced_at="visited_at", c1=pl.Series(place))}
    races = pf.Events("races", key="customer", time="raced_at")
    counts = {code: races.where(pf.col("c1") == code).last("90d").count() for code in ("6", "R")}
    both = pf.FeatureSet(counts, time="at").compute(rows, log)
    rows = rows.with_columns(spend=both["6"] + both["R"] + random.normal(0, 0.3, rows.height))
    said = " ".join(sentences(pf.discover(rows, log, target="spend", time="at", horizon="1mo", schema=[races])))
    assert '"R"' in said
    assert '"6"' not in said


def test_trees_get_no_label_that_later_rows_never_share():
    random, count = np.random.default_rng(6), 6_000
    term, size = np.sort(random.integers(0, 10, count)), random.normal(size=count)
    rows = pl.DataFrame(
        {
            "at": np.datetime64("2020-01-01", "us") + (term * 180 + random.integers(0, 60, count)).astype("m8[D]"),
            "class": [f"{each}-{group}" for each, group in zip(term, random.choice(list("ab"), count), strict=True)],
            "town": random.choice(list("xyz"), count),
            "size": size,
        }
    ).with_columns(y=pl.col("size") + (pl.col("town") == "x") + random.normal(size=count))
    found = pf.find_features(rows.head(5_400), target="y", time="at", horizon="1d")
    assert {"size", "town"} <= set(found.columns)
    assert "class" not in found.columns
    assert found.matrix(rows.tail(500)).height == 500


def test_a_numbered_weekday_is_a_category_and_a_count_on_weekdays_is_not():
    numbers = pl.Series(np.arange(700) % 7)
    assert infer_kind("order_weekday", numbers) is Kind.CATEGORY
    assert infer_kind("weekday_count", numbers) is Kind.COUNT


def test_an_outcome_that_levels_off_with_a_product_of_some_columns_is_fitted():
    random = np.random.default_rng(0)
    rows = pl.DataFrame({name: random.uniform(1, 10, 500) for name in "abcd"})
    rows = rows.with_columns(y=30 - 20 / (pl.col("a") * pl.col("b")) + random.normal(0, 0.05, 500))
    assert pf.discover(rows, target="y").findings.fresh.evaluation["r2"] > 0.9
