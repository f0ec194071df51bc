"""Every aggregate, window and operation agrees with the slow reference on every back end.

A slow back end runs the whole catalogue on one world, and a few features on some of the rest.
"""

import random
from dataclasses import replace
from datetime import date, datetime

import pytest
from backends.runners import in_tie_order
from contract.examples import frame, times
from reference import catalogue
from reference.agreement import differences, expected_values, named
from reference.worlds import RECIPES, REGIONS, STORES, make_world

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.rules import OPERATIONS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")]

# SQL refuses it by name.
EXPRESSIBLE = [name for name in OPERATIONS if name != "closeness_to"]
LINKED_ARGUMENTS = {"number": col("taxed"), "value": col("grade"), "condition": col("ended").is_null()}
FULL_WORLDS = ["clock changes with late records", "corrected versions", "dates in a zone"]
SLOW_WORLDS = [
    "corrected versions",
    "dates in a zone",
    "dates known after a delay",
    "a table's zone for unzoned rows",
    "periods with a delay",
    "composite keys",
    "codes",
    "no events",
]


def disagreements(backend, features, world, *, fitted=False):
    """With `fitted`, the features carry what a fit would have learned of the columns."""
    by_name = named(features)
    feature_set = pf.FeatureSet(by_name, time="at")
    if fitted:
        batch = feature_set.batch(world.rows, world.tables, learning=True)
        batch.values(feature_set.plan)
        readings = batch.database.readings() | {"(rows)": batch.rows.readings()}
        feature_set = pf.FeatureSet(by_name, time="at", readings=readings)
    got = backend.compute(feature_set, world.rows, world.tables)
    return differences(
        by_name, got, expected_values(by_name, replace(world, tables=in_tie_order(world.tables, by_name)))
    )


def operations(operands=catalogue.OPERANDS, without=()):
    return [catalogue.operation(name, operands) for name in EXPRESSIBLE if name not in without]


def worlds(backend, names, seed, **changes):
    for name in names[:1] if backend.is_slow else names:
        yield make_world(replace(RECIPES[name], **changes), f"{name} {seed}")


def test_every_aggregate_agrees_in_every_kind_of_window(backend, seed):
    for world in worlds(backend, FULL_WORLDS, seed):
        features = catalogue.sample(world.events, random.Random(seed))
        if backend.is_slow:
            windows = world.events.where(col("y") >= 0).last("1mo"), world.events.last_events(6)
            features = [feature for window in windows for feature in catalogue.aggregates_of(window)] + features[::11]
        assert disagreements(backend, features, world) == []


def test_every_window_agrees(backend, seed):
    for world in worlds(backend, ["clock changes", "on time", "dates in a zone"], seed):
        sums = [window.sum("x") for window in catalogue.windows_of(world.events)[1:]]
        trends = [] if backend.is_slow else [part for total in sums for part in catalogue.against_the_past(total)]
        rates = [world.events.last(length).rate(per="1d") for length in catalogue.WINDOWS["last"]]
        assert disagreements(backend, [*sums, *trends, *rates], world) == []


def test_seasons_first_events_and_open_items_agree(backend, seed):
    for world in worlds(backend, ["clock changes with late records", "dates in a zone", "one series"], seed):
        features = catalogue.seasonal_and_first(world.events, random.Random(seed)) + catalogue.open_items(world.events)
        assert disagreements(backend, features[:: 5 if backend.is_slow else 1], world) == []
        # Alone, each decides how far back the join reaches.
        for alone in (world.events.same_period("1d", "1w").count().usual(3), world.events.first_events(2).latest("x")):
            assert disagreements(backend, [alone], world) == []


def test_lead_times_and_plans_agree(backend, seed):
    for world in worlds(backend, ["an announced plan", "a plan", "a plan of dates", "a revised plan", "dates"], seed):
        features = catalogue.with_a_lead(world.events, random.Random(seed))
        assert disagreements(backend, features[:: 5 if backend.is_slow else 1], world) == []
        if world.events.spec.scheduled:
            # Alone, it decides how far the join reaches.
            assert disagreements(backend, [world.events.next("10d", after="1w").sum("x")], world) == []


def test_every_way_of_declaring_a_table_agrees(backend, seed):
    for recipe in SLOW_WORLDS if backend.is_slow else RECIPES:
        world = make_world(RECIPES[recipe], f"{recipe} {seed}")
        events, month = world.events, world.events.last("1mo")
        features = [events.latest("kind"), events.time_since_first("hours"), month.sum("x").change_from_earlier()]
        features += [month.rate(per="1d"), events.previous_calendar("week").share("flag")]
        assert disagreements(backend, features, world) == [], recipe
        if not backend.is_slow and world.tables["events"].height:
            assert disagreements(backend, features, world, fitted=True) == [], recipe


def test_what_is_not_yet_known_does_not_break_a_tie_between_known_values(backend):
    events = pf.Events("events", key="id", time="t", columns={"fraud": pf.Column(known="30d")})
    features = pf.FeatureSet({name: events.latest(name) for name in ("x", "ended", "fraud")}, time="at")
    ended = times("04-01 09:00", "05-01 09:00", "05-01 09:00", "04-01 09:00")
    log = frame(id=[1, 1, 2, 2], t=datetime(2024, 2, 28, 9), x=[5, 7, 5, 7], ended=ended, fraud=[0, 1, 1, 0])
    got = backend.compute(features, frame(id=[1, 2], at=times("03-01", "03-01")), {"events": log})
    assert got.rows() == [(7, None, None)] * 2


def test_a_join_that_reaches_no_further_than_its_features_loses_nothing(backend, seed):
    for world in worlds(backend, ["clock changes", "on time", "dates in a zone", "observed from a column"], seed):
        events = world.events
        reaches = [
            [window.count(), window.mean("x").earlier()]
            for window in catalogue.windows_of(events)[1:]
            if not backend.is_slow or window.count().equals(events.last("36h").count())
        ]
        reaches += [[events.latest("x"), events.time_since_latest("days"), events.last("1d").count()]]
        for features in reaches:
            assert disagreements(backend, features, world) == []


def test_linked_derived_and_masked_columns_agree(backend, seed):
    for world in worlds(backend, ["late columns of late records", "clock changes", "corrected versions"], seed):
        records = world.events.where((STORES["double_size"] > 2) | (col("due") > col("ended")))
        features = list(catalogue.aggregates_of(records.last("1y"), LINKED_ARGUMENTS))
        features += [records.mean("size"), records.latest("opened")]
        features += [STORES[name] for name in ("size", "grade", "opened", "double_size")]
        features += [STORES.value("size", via="y"), REGIONS.value("tax", through=STORES)]
        for fitted in [False] if backend.is_slow else [False, True]:
            assert disagreements(backend, features, world, fitted=fitted) == []


def test_aggregates_of_every_type_of_value_agree(backend, seed):
    for world in worlds(backend, ["clock changes", "late records", "dates known on a date"], seed):
        recent = world.events.last("1y")
        picks = [recent.latest, recent.first, recent.most_common, recent.n_unique, recent.changes]
        features = [pick(name) for pick in picks for name in ("x", "y", "flag", "t", "ended", "due")]
        features += [pick(name) for pick in (recent.min, recent.max) for name in ("y", "t", "ended", "due")]
        features += [recent.sum("flag"), recent.mean(col("y") > 0), recent.quantile("y", 0), recent.quantile("y", 1)]
        for fitted in [False] if backend.is_slow else [False, True]:
            assert disagreements(backend, features, world, fitted=fitted) == []


def test_aggregates_of_a_rollup_agree(backend, seed):
    names = ["late columns of late records", "observed from a column", "clock changes", "composite keys", "no events"]
    for world in worlds(backend, names, seed, distinct_times=True):
        lines = world.events
        columns = {"x": lines.sum("x"), "kind": lines.latest("kind"), "flag": lines.all("flag")}
        columns["y"] = lines.where("flag").count()
        orders = lines.where(col("place") > 0).rollup("orders", by=["invoice", "side"], columns=columns)
        invoices = orders.rollup("invoices", by="invoice", columns={"x": orders.max("x")})
        features = [*catalogue.aggregates_of(orders.last("1y")), orders.last_events(2).sum("y"), orders.first("t")]
        features += [invoices.sum("x"), invoices.latest("invoice"), orders.last("1mo").count().ratio_to_earlier()]
        assert disagreements(backend, features, world) == []


def test_every_operation_agrees_on_the_rows(backend, seed):
    others = [col("due") - col("ended"), col("due") <= col("at"), col("kind") < "b", col("kind").is_in(["a", ""])]
    others += [col("at") >= date(2024, 3, 31), pf.when("flag", col("kind")), col("flag") + col("flag")]
    others += [col("kind") < col("hand"), col("due").fill_null(col("at")).hour()]
    others += [col("due") > datetime(2024, 3, 31, 2), col("y").fill_null(0), col("kind").together_with(col("flag"))]
    others += [col("y").look_up({str(n): n / 2 for n in range(-3, 30)}, col("x")), col("x") == 1, col("flag") == True]  # noqa: E712
    for world in worlds(backend, ["clock changes", "on time", "dates known on a date"], seed, rows=100):
        for fitted in [False] if backend.is_slow else [False, True]:
            assert disagreements(backend, operations() + others, world, fitted=fitted) == []


def test_every_operation_agrees_inside_an_aggregate(backend, seed):
    for world in worlds(backend, ["late columns", "on time"], seed, rows=30):
        features = [world.events.latest(formula) for formula in operations(without=["for_each", "scaled_for_each"])]
        assert disagreements(backend, features, world) == []


def test_every_operation_agrees_on_aggregates(backend, seed):
    world = make_world(RECIPES["observed from a column"], seed)
    operands = catalogue.aggregates_as_operands(world.events)
    assert disagreements(backend, operations(operands), world) == []
