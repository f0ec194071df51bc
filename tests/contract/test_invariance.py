"""What must change no value: the future, the order of the input, and the rest of the batch."""

import random
from dataclasses import replace
from datetime import timedelta

import polars as pl
import pytest
from reference import catalogue
from reference.agreement import compute, differences, named
from reference.worlds import RECIPES, World, make_world

from plainfeat import col

# In these, every time is a timestamp on one clock, so the test can tell what is known without any calendar.
PLAIN_TIMES = [
    "on time",
    "late records",
    "late columns of late records",
    "observed from a column",
    "corrected versions",
]


def features_of(world: World, seed: int) -> dict:
    events = world.events
    orders = events.rollup("orders", "invoice", {"x": events.sum("x")}) if events.spec.role == "events" else events
    others = [orders.mean("x"), orders.last("1mo").count(), events.max("ended"), events.share(col("grade") == "A")]
    return named(catalogue.sample(events, random.Random(seed)) + others)


def changes(features: dict, before: pl.DataFrame, after: pl.DataFrame) -> list[str]:
    return differences(features, after, before.to_dict(as_series=False))


def with_another_future(world: World, other: World, cut) -> World:
    """The same as `world` in all that is known at `cut`, and unlike it in all else."""
    spec, events = world.events.spec, world.tables["events"]

    def passed(name: str) -> pl.Expr:
        return (pl.col(name) < cut).fill_null(False)

    def moved(name: str) -> pl.Expr:
        return pl.when(passed(name)).then(name).otherwise(cut + timedelta(days=400, minutes=7)).alias(name)

    is_known = passed("t") & passed(spec.known or "t")
    kept = events.filter(is_known).with_columns(moved("ended"), moved("rated"))
    if spec.column("x").known:
        kept = kept.with_columns(x=pl.when(passed("rated")).then("x").otherwise(1e30))
    future = other.tables["events"].filter(~is_known).with_columns(x=1e30, kind=pl.lit("unheard of"))
    on_the_cut = events.with_columns(pl.lit(cut).alias(spec.known or "t"))
    stores = world.tables["stores"].with_columns(
        moved("opened"), grade=pl.when(passed("opened")).then("grade").otherwise(pl.lit("A"))
    )
    return replace(world, tables=world.tables | {"events": pl.concat([future, kept, on_the_cut]), "stores": stores})


@pytest.mark.parametrize("recipe", PLAIN_TIMES)
def test_adding_removing_or_changing_what_is_not_yet_known_changes_no_value(recipe, seed):
    world, other = (make_world(replace(RECIPES[recipe], rows=30), start) for start in (seed, seed + 1))
    cut = world.rows["at"].drop_nulls().sort()[15]
    world = replace(world, rows=world.rows.filter(pl.col("at") <= cut))
    features = features_of(world, seed)
    assert changes(features, compute(features, world), compute(features, with_another_future(world, other, cut))) == []


@pytest.mark.parametrize("recipe", [*PLAIN_TIMES, "composite keys", "text keys"])
def test_the_order_of_a_table_changes_nothing_but_which_of_tied_records_is_later(recipe, seed):
    world = make_world(RECIPES[recipe], seed)
    spec, features = world.events.spec, features_of(world, seed)
    # Records that tie in all that the declaration states keep their relative order.
    tie = pl.struct(name for name in (spec.time, spec.known, spec.order) if name)
    tables = {name: table.reverse() for name, table in world.tables.items()}
    tables["events"] = world.tables["events"].sort(tie.hash(seed), maintain_order=True)
    assert changes(features, compute(features, world), compute(features, replace(world, tables=tables))) == []


@pytest.mark.parametrize("recipe", ["on time", "late columns of late records", "clock changes", "corrected versions"])
def test_a_row_has_the_same_values_in_any_batch(recipe, seed):
    world = make_world(RECIPES[recipe], seed)
    features = features_of(world, seed)
    whole, places = compute(features, world), range(world.rows.height)
    for batch in ([seed % len(places)], random.Random(seed).choices(places, k=12)):
        assert changes(features, whole[batch], compute(features, replace(world, rows=world.rows[batch]))) == []


def test_a_feature_has_the_same_values_in_any_set(seed):
    world = make_world(RECIPES["late columns of late records"], seed)
    features = features_of(world, seed)
    whole = compute(features, world)
    for name in random.Random(seed).sample(list(features), 20):
        alone = {name: features[name]}
        assert changes(alone, whole, compute(alone, world)) == []
