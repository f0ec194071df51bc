"""A fingerprint changes with every part of the meaning, and not with the wording."""

import random
from dataclasses import fields
from datetime import date

import pytest
from reference import catalogue
from reference.formulas import CONSTANTS, REGIONS, STORES, random_formula

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.nodes import Described, TableSpec, rewrite

TABLE_CHANGES = {
    "name": "other",
    "key": "other",
    "on": "other",
    "time": "other",
    "known": "other",
    "period": "1mo",
    "scheduled": True,
    "order": "other",
    "observed_from": "other",
    "observed_until": "other",
    "parent": pf.Events("orders", key="customer", time="t"),
    "zone": "UTC",
    "columns": {"x": pf.Column(known="1d")},
    "derived": {"x": col("y")},
    "links": {"store": STORES},
}
COLUMN_CHANGES = {
    "kind": "level",
    "unit": "USD",
    "known": "other",
    "scheduled": True,
    "codes": [-1],
    "levels": [1, 2],
    "zone": "UTC",
    "format": "%Y",
}


def events(**changes) -> pf.Events:
    return pf.Events(**{"name": "events", "key": "id", "time": "t"} | changes)


def are_all_different(features: list[pf.Feature]) -> bool:
    return len({feature.fingerprint for feature in features}) == len(features)


def test_every_part_of_a_table_declaration_counts():
    assert {f.name for f in fields(TableSpec)} == {*TABLE_CHANGES, "role", "rollup", "label", "since", "until"}
    tables = [events(), pf.Versions("events", "id", "t"), events(observed_from=date(2024, 1, 1))]
    tables.append(pf.Versions("events", "id", "t", until="other"))
    tables += [events(time_unit="cycle"), events(time_unit="km"), events(time_via="store", links={"store": STORES})]
    tables += [events(**{part: value}) for part, value in TABLE_CHANGES.items()]
    assert are_all_different([table.sum("x") for table in tables])


def test_every_fact_about_a_column_counts():
    assert {f.name for f in fields(pf.Column)} == {*COLUMN_CHANGES, "label"}
    facts = [{}, *({fact: value} for fact, value in COLUMN_CHANGES.items())]
    assert are_all_different([col("x", **stated) for stated in facts])
    assert are_all_different([events(columns={"x": pf.Column(**stated)}).sum("x") for stated in facts])


def test_every_aggregate_window_and_trend_differs_from_the_others():
    windows = catalogue.windows_of(events())
    features = [feature for window in windows for feature in catalogue.aggregates_of(window)]
    features += [feature for window in windows[1:] for feature in catalogue.against_the_past(window.count())]
    assert are_all_different([*features, events().next("1mo").count()])


def test_filters_arguments_and_settings_count():
    recent = events().last("30d")
    assert are_all_different(
        [
            *(recent.where(col("y") > limit).count() for limit in (1, 2)),
            *(recent.sum(name) for name in ("x", "X")),
            *(recent.rate(per) for per in ("1d", "7d")),
            *(recent.quantile("x", q) for q in (0.1, 0.1000001)),
            *(recent.time_since_latest(unit) for unit in ("days", "hours")),
        ]
    )


def test_operations_their_order_and_their_grouping_count():
    a, b, c = col("a"), col("b"), col("c")
    assert are_all_different([*catalogue.operations(), a / b, b / a, a - b - c, a - (b - c), -(a**b), (-a) ** b])


def test_constants_count_with_their_type():
    assert are_all_different([col("a").fill_null(value) for value in [*CONSTANTS, "1", 1.0, "2024-02-29"]])


def test_every_part_of_a_rollup_counts():
    lines = events()
    rollups = [
        lines.rollup("orders", by="invoice"),
        lines.rollup("orders", by="till"),
        lines.where("flag").rollup("orders", by="invoice"),
        lines.rollup("orders", by="invoice", columns={"x": lines.sum("x")}),
        lines.rollup("orders", by="invoice", columns={"x": lines.max("x")}),
        events(known="recorded").rollup("orders", by="invoice"),
    ]
    assert are_all_different([rollup.count() for rollup in rollups])


def test_the_way_to_a_lookup_counts():
    routes = [{}, {"via": ["a", "b"]}, {"via": ["b", "a"]}, {"through": STORES}]
    assert are_all_different([REGIONS.value("tax", **route) for route in routes])


def test_a_stated_unit_counts():
    assert are_all_different([col("a"), col("a").described(unit="kg"), col("a").described(unit="g")])


@pytest.mark.parametrize(
    ("plain", "worded"),
    [
        (col("x"), col("x", label="size")),
        (col("x") + 1, col("x") + pf.constant(1).described("One")),
        (col("x") > events().mean("x"), col("x") > events().mean("x").described("The usual")),
        (events().sum("x"), events().sum("x").described("Spend")),
        (events().sum("x"), events().sum(col("x").described("Spend"))),
        (events().sum("x"), events(label="calls", columns={"x": pf.Column(label="size")}).sum("x")),
    ],
)
def test_wording_does_not_count(plain, worded):
    assert plain.fingerprint == worded.fingerprint
    assert plain.describe() != worded.describe()


def test_a_sentence_on_any_part_of_a_random_formula_does_not_count():
    chance = random.Random(0)
    for _ in range(60):
        feature = random_formula(chance)
        unworded = rewrite(feature.node, lambda n: n.inner if isinstance(n, Described) and not n.unit else n)
        assert pf.Feature(unworded).fingerprint == feature.fingerprint


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (col("x", codes=[1, 2]), col("x", codes=[2, 1, 1])),
        (col("x") * 0.0, col("x") * -0.0),
        (events().count(), events(on="id", columns={"x": pf.Column()}).count()),
        (events().where("a").last("1d").count(), events().last("1d").where("a").count()),
        (events(derived={"a": "x", "b": "y"}).count(), events(derived={"b": "y", "a": "x"}).count()),
    ],
)
def test_two_spellings_of_one_definition_are_equal(one, other):
    assert one.equals(other)
    assert one.fingerprint == other.fingerprint
