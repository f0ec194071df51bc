"""A cause names exactly the features whose values it changes, and is refused only if there are any."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col

AT = datetime(2024, 6, 1)
LINES = pf.Events("lines", "shop", "sold_at")
ORDERS = LINES.rollup("orders", by="order", columns={"units": LINES.sum("units"), "dearest": LINES.max("price")})
FEATURES = {
    "web": LINES.where(col("channel") == "web").last("30d").count(),
    "phone": LINES.where(col("channel") == "phone").last("30d").count(),
    "not_store": LINES.where(col("channel") != "store").last("30d").count(),
    "units": LINES.last("30d").sum("units"),
    "units_before": LINES.last("30d").sum("units").earlier(),
    "growth": LINES.last("30d").sum("units").ratio_to_earlier(),
    "returns": LINES.last("60d").share(col("units") < 0),
    "bulk": LINES.last("60d").share(col("units") > 5),
    "free": LINES.last("60d").share(col("price") == 0),
    "order_size": ORDERS.last("60d").mean("units"),
    "orders": ORDERS.last("60d").count(),
}
TIME = pl.col("sold_at")


@pytest.fixture(scope="module")
def lines():
    random, count = np.random.default_rng(0), 40_000
    order = np.sort(random.integers(0, count // 3, count))
    shop, seconds = random.integers(0, 150, count)[order], random.integers(1, 500 * 86_400, count)[order]
    return pl.DataFrame(
        {
            "shop": shop,
            "order": order,
            "sold_at": np.datetime64(AT, "us") - seconds.astype("m8[s]"),
            "channel": random.choice(["web", "phone", "store"], count),
            "units": random.lognormal(1, 1, count).round(2) * random.choice([1, -1], count, p=[0.97, 0.03]),
            "price": random.gamma(2, 5, count).round(2) * (random.random(count) < 0.9),
        }
    )


@pytest.fixture(scope="module")
def shop_model(lines):
    return pf.fit(FEATURES, LINES, {"lines": lines.filter(AT - timedelta(100) > TIME)}, LINES.next("1mo").count())


def lately(changed, days=20):
    return pl.when(AT - timedelta(days) <= TIME).then(changed).otherwise(changed.meta.output_name())


ROWS = pl.DataFrame({"shop": range(150), "at": AT})
CHANGES = {
    "a new unit": ("unit", "lines.units", lambda log: log.with_columns(pl.col("units") * 100)),
    "a new unit, lately": ("unit", "lines.units", lambda log: log.with_columns(lately(pl.col("units") * 100))),
    "a renamed value": (
        "vanished",
        "lines.channel",
        lambda log: log.with_columns(lately(pl.col("channel").replace("phone", "call"))),
    ),
    "an emptied column": ("empty", "lines.units", lambda log: log.with_columns(lately(pl.col("units") * None))),
    "blank groups": ("empty", "lines.order", lambda log: log.with_columns(lately(pl.col("order") * None))),
    "blank keys": ("empty", "lines.shop", lambda log: log.with_columns(pl.col("shop") * None)),
    "a doubled load": ("copies", "lines", lambda log: pl.concat([log, log])),
    "an early end": ("coverage", "lines", lambda log: log.filter(AT - timedelta(10) > TIME)),
}


@pytest.mark.filterwarnings("ignore:.*left out")
@pytest.mark.parametrize("name", CHANGES)
def test_a_cause_names_the_features_that_changed(lines, shop_model, name):
    kind, subject, change = CHANGES[name]
    tables = {"lines": change(lines)}
    before, after = (shop_model.features.compute(ROWS, each).cast(pl.Float64) for each in ({"lines": lines}, tables))
    changed = {feature for feature in FEATURES if not np.allclose(before[feature], after[feature], equal_nan=True)}
    cause = shop_model.drift(ROWS, tables).changes[0]
    assert (cause.kind, cause.subject, set(cause.features)) == (kind, subject, changed)
    with pytest.raises(pf.PlainfeatError, match=subject):
        shop_model.predict(ROWS, tables)


def test_a_new_unit_that_no_feature_feels_is_scored(lines, shop_model):
    in_cents = {"lines": lines.with_columns(pl.col("price") * 100)}
    assert (shop_model.predict(ROWS, in_cents) == shop_model.predict(ROWS, {"lines": lines})).all()
    model = pf.fit([FEATURES["growth"], FEATURES["returns"]], LINES, {"lines": lines}, LINES.next("1mo").count())
    in_grams = {"lines": lines.with_columns(pl.col("units") * 1_000)}
    assert model.predict(ROWS, in_grams) == pytest.approx(model.predict(ROWS, {"lines": lines}))
    assert [(change.kind, change.features) for change in model.drift(ROWS, in_grams).changes] == [("unit", ())]


@pytest.mark.parametrize("column", ["shop", "at"])
def test_a_blank_key_or_time_in_the_rows_is_the_only_cause(lines, shop_model, column):
    changes = shop_model.drift(ROWS.with_columns(ROWS[column].clear(ROWS.height)), {"lines": lines}).changes
    [cause] = [change for change in changes if change.is_cause]
    assert (cause.kind, cause.subject, set(cause.features)) == ("empty", f"rows.{column}", set(FEATURES))


def test_a_log_that_only_averages_are_taken_of_may_be_doubled(lines):
    model = pf.fit([LINES.last("60d").mean("units")], LINES, {"lines": lines}, LINES.next("1mo").count())
    doubled = model.predict(ROWS, {"lines": pl.concat([lines, lines])})
    assert doubled == pytest.approx(model.predict(ROWS, {"lines": lines}))


def test_a_doubled_log_is_refused_where_it_moves_both_sides_of_a_ratio_in_opposite_directions(lines):
    recent = LINES.last("60d")
    model = pf.fit([recent.count() / recent.mean_gap()], LINES, {"lines": lines}, LINES.next("1mo").count())
    with pytest.raises(pf.PlainfeatError, match="doubled load"):
        model.predict(ROWS, {"lines": pl.concat([lines, lines])})


def test_a_segment_that_a_lookup_or_a_log_lacked_at_fit_may_be_scored_alone(lines):
    random, shops = np.random.default_rng(0), pf.Lookup("shops", "shop")
    rows = pl.DataFrame(
        {"shop": range(200), "at": AT, "kind": ["own"] * 150 + ["partner"] * 50, "y": random.random(200)}
    )
    tables = {"lines": lines, "shops": pl.DataFrame({"shop": range(150), "area": random.gamma(5, 20, 150)})}
    model = pf.fit([shops["area"], LINES.last("60d").count()], rows, tables, "y", time="at")
    assert len(model.predict(rows.filter(kind="partner"), tables)) == 50
    for name in tables:
        with pytest.raises(pf.PlainfeatError, match=f"{name}: the keys don't match"):
            model.predict(rows, tables | {name: tables[name].filter(pl.col("shop") % 2 == 0)})


def test_drift_counts_the_weights_of_a_sample_of_a_rare_class():
    random = np.random.default_rng(0)
    is_fraud = random.random(60_000) < 0.02
    everyone = pl.DataFrame({"risk": random.normal(2 * is_fraud), "fraud": is_fraud})
    sample = everyone.filter(is_fraud | (random.random(60_000) < 1 / 40)).with_columns(w=40 - 39 * pl.col("fraud"))
    model = pf.fit(["risk"], sample, target="fraud", weight="w")
    assert not model.drift(everyone.drop("fraud")) and not model.drift(sample)
    assert model.drift(sample.select("risk")).flagged == ["risk"]
