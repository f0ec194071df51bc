"""Whatever the types and sizes, compute gives the right values or a PlainfeatError."""

import random
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest
from reference import catalogue
from reference.agreement import compute, differences, expected_values, named
from reference.worlds import RECIPES, World, make_world

import plainfeat as pf
from plainfeat import col

COLUMNS = [col(name) for name in ("x", "y", "kind", "flag", "due", "ended", "nothing")]
CONSTANTS = [
    pf.constant(value) for value in (0, -2.5, True, None, "a", date(2024, 3, 1), datetime(2024, 3, 1, tzinfo=UTC))
]


def mixed_world(seed: int) -> World:
    """Columns of every type, one of them wholly empty."""
    world = make_world(replace(RECIPES["late records"], dates=("ended",), events=20, rows=6), seed)
    tables = {name: table.with_columns(nothing=None) for name, table in world.tables.items()}
    return replace(world, rows=world.rows.with_columns(nothing=None), tables=tables)


def computed_or_refused(features: list[pf.Feature], world: World) -> list[int]:
    heights = []
    for feature in features:
        with suppress(pf.PlainfeatError):
            heights.append(compute({"f": feature}, world).height)
    return heights


def test_an_operation_on_any_types_is_computed_or_refused(seed):
    chance, world = random.Random(seed), mixed_world(seed)
    features = [
        catalogue.operation(name, dict.fromkeys(catalogue.OPERANDS, chance.choices(COLUMNS + CONSTANTS, k=2)))
        for name in list(catalogue.OPERATIONS) * 6
    ]
    features += [world.events.latest(feature) for feature in chance.sample(features, 60)]
    assert set(computed_or_refused(features, world)) == {world.rows.height}


def test_an_aggregate_of_any_type_is_computed_or_refused(seed):
    chance, world = random.Random(seed), mixed_world(seed)
    features = [
        chance.choice([aggregate, aggregate.change_from_earlier()])
        for argument in chance.sample(COLUMNS + CONSTANTS, 6)
        for aggregate in catalogue.aggregates_of(world.events.last("1mo"), dict.fromkeys(catalogue.ARGUMENTS, argument))
    ]
    assert set(computed_or_refused(features, world)) == {world.rows.height}


@pytest.mark.parametrize("declared", [{}, {"known": "recorded"}], ids=["on time", "late"])
def test_input_large_enough_to_be_split_among_threads_agrees(declared, seed):
    chance, size, keys = np.random.default_rng(seed), 200_000, 4_000

    def moments(count: int) -> np.ndarray:
        return np.datetime64("2024-01-01", "us") + chance.integers(0, 24 * 90, count).astype("timedelta64[h]")

    columns = {"id": keys, "x": 50, "y": 3, "kind": 9, "flag": 2}
    events = pl.DataFrame({name: chance.integers(0, top, size) for name, top in columns.items()})
    events = events.with_columns(flag=pl.col("flag") > 0, t=pl.Series(moments(size)), recorded=pl.Series(moments(size)))
    rows = pl.DataFrame({"id": chance.integers(0, keys, 40_000), "at": moments(40_000)})
    world = World(pf.Events("events", key="id", time="t", **declared), rows, {"events": events})
    features = named(catalogue.aggregates_of(world.events.where(col("y") > 0).last("1mo")))

    checked = [0, 1, keys // 2, keys - 1]
    is_checked = rows["id"].is_in(checked)
    part = World(world.events, rows.filter(is_checked), {"events": events.filter(pl.col("id").is_in(checked))})
    assert differences(features, compute(features, world).filter(is_checked), expected_values(features, part)) == []
