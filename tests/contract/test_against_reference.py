"""Every aggregate, window and operation agrees with the slow reference, on data made of edge cases."""

import random
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial

import polars as pl
import pytest
from reference import catalogue
from reference.agreement import differences, disagreements, expected_values, named
from reference.worlds import RECIPES, REGIONS, STORES, Recipe, World, make_world

import plainfeat as pf
from plainfeat import col

LINKED_ARGUMENTS = {"number": col("taxed"), "value": col("grade"), "condition": col("ended").is_null()}
ROLLED_UP = [
    "on time",
    "late records",
    "late columns",
    "observed from a column",
    "clock changes",
    "composite keys",
    "one series",
    "no events",
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_aggregate_agrees(recipe, seed):
    chance = random.Random(f"{recipe} {seed}")
    world = make_world(RECIPES[recipe], chance.random())
    assert disagreements(catalogue.sample(world.events, chance), world) == []


@pytest.mark.parametrize("recipe", RECIPES)
def test_seasons_first_events_and_open_items_agree(recipe, seed):
    world = make_world(RECIPES[recipe], f"seasons {recipe} {seed}")
    features = catalogue.seasonal_and_first(world.events, random.Random(f"{recipe} {seed}"))
    assert disagreements(features + catalogue.open_items(world.events), world) == []


@pytest.mark.parametrize("recipe", RECIPES)
def test_lead_times_and_plans_agree(recipe, seed):
    world = make_world(RECIPES[recipe], f"leads {recipe} {seed}")
    assert disagreements(catalogue.with_a_lead(world.events, random.Random(f"{recipe} {seed}")), world) == []


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_window_agrees(recipe, seed):
    world = make_world(RECIPES[recipe], f"windows {recipe} {seed}")
    whole, *windows = catalogue.windows_of(world.events)
    rates = [world.events.last(length).rate(per="1d") for length in catalogue.WINDOWS["last"]]
    sums = [
        feature for window in windows for feature in (window.sum("x"), *catalogue.against_the_past(window.sum("x")))
    ]
    assert disagreements([whole.count(), *rates, *sums], world) == []


@pytest.mark.parametrize("recipe", ["on time", "late columns of late records", "clock changes", "corrected versions"])
def test_aggregates_of_linked_derived_and_masked_columns_agree(recipe, seed):
    world = make_world(RECIPES[recipe], seed)
    records = world.events.where((STORES["double_size"] > 2) | (col("due") > col("ended")))
    assert disagreements(catalogue.sample(records, random.Random(seed), LINKED_ARGUMENTS), world) == []


@pytest.mark.parametrize(
    "recipe", ["on time", "late records", "dates known on a date", "clock changes", "finer tables"]
)
def test_aggregates_of_every_type_of_value_agree(recipe, seed):
    world = make_world(RECIPES[recipe], seed)
    recent = world.events.last("1y")
    picks = [recent.latest, recent.first, recent.most_common, recent.n_unique, recent.changes]
    features = [pick(name) for pick in picks for name in ("x", "y", "flag", "t", "ended", "due")]
    features += [pick(name) for pick in (recent.min, recent.max) for name in ("y", "t", "ended", "due")]
    features += [recent.sum("flag"), recent.mean(col("y") > 0), recent.quantile("y", 0), recent.quantile("y", 1)]
    assert disagreements(features, world) == []


@pytest.mark.parametrize("recipe", ROLLED_UP)
def test_aggregates_of_a_rollup_agree(recipe, seed):
    world = make_world(replace(RECIPES[recipe], distinct_times=True), seed)
    lines = world.events
    columns = {
        "x": lines.sum("x"),
        "kind": lines.latest("kind"),
        "flag": lines.all("flag"),
        "y": lines.where("flag").count(),
    }
    orders = lines.where(col("place") > 0).rollup("orders", by=["invoice", "side"][: seed % 2 + 1], columns=columns)
    assert disagreements(catalogue.sample(orders, random.Random(seed)), world) == []


@pytest.mark.parametrize("recipe", ["on time", "clock changes", "dates known on a date", "coarser tables"])
def test_every_operation_agrees_on_the_rows(recipe, seed):
    world = make_world(replace(RECIPES[recipe], rows=100), seed)
    others = [col("due") - col("ended"), col("due") <= col("at"), col("kind") < "b", col("kind").is_in(["a", ""])]
    others += [col("at") >= date(2024, 3, 31), pf.when("flag", col("kind")), col("flag") + col("flag")]
    assert disagreements(catalogue.operations() + others, world) == []


@pytest.mark.parametrize("recipe", ["on time", "late columns", "clock changes with late records"])
def test_every_operation_agrees_inside_an_aggregate(recipe, seed):
    world = make_world(replace(RECIPES[recipe], rows=30), seed)
    assert disagreements([world.events.latest(formula) for formula in catalogue.operations()], world) == []


def test_every_operation_agrees_on_aggregates(seed):
    world = make_world(RECIPES["observed from a column"], seed)
    operands = catalogue.aggregates_as_operands(world.events)
    assert disagreements([catalogue.operation(name, operands) for name in catalogue.OPERATIONS], world) == []


@pytest.mark.parametrize("recipe", ["on time", "clock changes"])
def test_lookups_agree_on_the_rows(recipe, seed):
    world = make_world(replace(RECIPES[recipe], rows=60), seed)
    features = [STORES[name] for name in ("size", "grade", "opened", "double_size")]
    features += [STORES.value("size", via="y"), REGIONS.value("tax", through=STORES)]
    assert disagreements(features, world) == []


@pytest.mark.parametrize(
    "convert", [partial(pl.DataFrame.to_pandas, date_as_object=True), pl.DataFrame.to_arrow], ids=["pandas", "arrow"]
)
@pytest.mark.parametrize("recipe", ["text keys", "clock changes with late records", "dates"])
def test_pandas_and_arrow_frames_agree(recipe, convert, seed):
    world = make_world(RECIPES[recipe], seed)
    features = named([*catalogue.aggregates_of(world.events.last("1mo")), world.events.sum("taxed")])
    tables = {name: convert(table) for name, table in world.tables.items()}
    result = pf.FeatureSet(features, time="at").compute(convert(world.rows), tables)
    assert differences(features, pl.DataFrame(result), expected_values(features, world)) == []


def hourly_world(chance: random.Random, numbers: list[float], at_hours: list[int], **declared) -> World:
    """One key with a record each hour."""
    start, count = datetime(2024, 1, 1, 0, 30), len(numbers)
    hours = [start + timedelta(hours=hour) for hour in range(count)]
    events = {
        "id": [1] * count,
        "t": hours,
        "recorded": [hour + timedelta(hours=chance.choice([0, 0, 3, 700])) for hour in hours],
        "x": numbers,
        "y": [chance.randrange(-1, 4) for _ in hours],
        "kind": [str(chance.randrange(200)) for _ in hours],
        "flag": [chance.random() < 0.9 for _ in hours],
    }
    rows = pl.DataFrame({"id": 1, "at": [start + timedelta(hours=hour) for hour in at_hours]})
    table = pf.Events("events", key="id", time="t", **declared)
    return World(table, rows, {"events": pl.DataFrame(events).sample(fraction=1, shuffle=True, seed=0)})


@pytest.mark.parametrize("declared", [{}, {"known": "recorded"}], ids=["on time", "late"])
def test_a_busy_key_agrees(declared, seed):
    chance = random.Random(seed)
    numbers = [chance.lognormvariate(0, 2) for _ in range(3_000)]
    world = hourly_world(chance, numbers, chance.choices(range(3_200), k=400), **declared)
    windows = [world.events, world.events.last("1mo"), world.events.last_events(300)]
    features = named(feature for window in windows for feature in catalogue.aggregates_of(window))
    # The engine gets all the rows, so that its windows slide; the reference has time for only a few.
    result = pf.FeatureSet(features, time="at").compute(world.rows, world.tables)
    assert differences(features, result[:3], expected_values(features, replace(world, rows=world.rows[:3]))) == []


@pytest.mark.parametrize("declared", [{}, {"known": "recorded"}], ids=["on time", "late"])
def test_a_huge_value_leaves_no_trace_once_outside_the_window(declared, seed):
    chance = random.Random(seed)
    numbers = [chance.uniform(1, 2) * (10 ** chance.choice([18, 100]) if hour % 12 == 0 else 1) for hour in range(48)]
    world = hourly_world(chance, numbers, list(range(50)), **declared)
    windows = [world.events.last("5h"), world.events.last_events(4)]
    # A slope with the huge value in the middle cancels, and is right only relative to that value.
    features = [feature for window in windows for feature in catalogue.aggregates_of(window)]
    slopes = [pf.when(window.max("x") < 2, window.slope("x")) for window in windows]
    assert disagreements([f for f in features if f.node.function != "slope"] + slopes, world) == []


def test_many_keys_agree(seed):
    world = make_world(Recipe({"known": "recorded"}, keys=tuple(range(-300, 300, 7)), events=300, rows=40), seed)
    assert disagreements(catalogue.aggregates_of(world.events.last("1y")), world) == []
