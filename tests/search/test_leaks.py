"""Ways in which the answer could reach a feature under the defaults. In each, nothing honest predicts the target."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from search.made_up import normal_columns, reasons_left_out, sentences

HISTORY = pf.Events("payments", key="card", time="at")


@pytest.fixture(scope="module")
def bursts():
    """Fraud comes in five-day bursts on a card, so only labels too young to be settled would tell of it."""
    random = np.random.default_rng(0)
    card, seconds = random.integers(0, 25, 6_000), random.integers(0, 360 * 86_400, 6_000)
    is_burst = (random.random((25, 72)) < 0.2)[card, seconds // (5 * 86_400)]
    at = np.datetime64("2024-01-01", "us") + seconds.astype("m8[s]")
    return pl.DataFrame({"card": card, "at": at, "fraud": is_burst.astype(int)})


def fresh_auc(model):
    return model.findings.fresh.evaluation["auc"]


def test_unsettled_labels_would_give_the_bursts_away(bursts):
    assert fresh_auc(pf.discover(bursts, {"payments": bursts}, "fraud", schema=[HISTORY])) > 0.8


@pytest.mark.parametrize("form", ["formula", "values", "renamed"])
def test_the_label_delay_holds_however_the_target_is_given(bursts, form):
    rows, target = {
        "formula": (bursts, col("fraud") == 1),
        "values": (bursts.drop("fraud"), bursts["fraud"].to_numpy()),
        "renamed": (bursts.rename({"fraud": "label"}), "label"),
    }[form]
    assert fresh_auc(pf.discover(rows, {"payments": bursts}, target, schema=[HISTORY], label_delay="30d")) < 0.6


@pytest.mark.parametrize("place", ["rows", "table"])
def test_a_delay_declared_on_the_targets_column_is_the_label_delay(bursts, place):
    late = {"fraud": pf.Column(known="30d")}
    schema = [pf.Events("payments", key="card", time="at", columns=late) if place == "table" else HISTORY]
    model = pf.discover(bursts, {"payments": bursts}, "fraud", schema=schema, columns=late if place == "rows" else None)
    assert str(model.question.label_delay) == "30d"
    assert fresh_auc(model) < 0.6


def panel(monthly_values, months_ahead):
    entities, months = monthly_values.shape
    ahead = sum(monthly_values[:, step : months - months_ahead + step] for step in range(months_ahead))
    at = (np.datetime64("2021-01") + np.arange(ahead.shape[1])).astype("M8[us]")
    return pl.DataFrame(
        {"shop": np.arange(entities).repeat(len(at)), "at": np.tile(at, entities), "sales": ahead.ravel()}
    )


@pytest.mark.parametrize("hours", [0, 9])
def test_a_panel_that_is_its_own_history_waits_for_each_horizon(hours):
    history = panel(np.random.default_rng(0).normal(size=(80, 36)), 3)
    rows = history.with_columns(pl.col("at") + timedelta(hours=hours))
    model = pf.discover(
        rows, {"past": history}, "sales", schema=[pf.Events("past", key="shop", time="at")], horizon="3mo"
    )
    assert model.findings.fresh.evaluation["r2"] < 0.05


def test_a_label_counts_from_the_moment_that_its_horizon_ends():
    rows = panel(np.random.default_rng(0).normal(size=(80, 36)).cumsum(axis=1), 1)
    past = pf.Events("past", key="shop", time="at")
    model = pf.fit({"last": past.last("1mo").sum("sales")}, rows, {"past": rows}, "sales", horizon="1mo")
    assert model.features.compute(rows, {"past": rows})["last"][1:5].to_list() == rows["sales"][:4].to_list()


@pytest.mark.parametrize("time", ["at", None])
def test_the_date_of_the_outcome_is_no_feature(bursts, time):
    rows = bursts.with_columns(blocked_at=pl.when(pl.col("fraud") == 1).then(pl.col("at") + timedelta(days=3)))
    model = pf.discover(rows, target="fraud", time=time, exclude=["card", "at"])
    assert not model.features
    assert ("after the prediction time" if time else "after the outcome") in reasons_left_out(model)["blocked_at"]


def test_a_scheduled_time_is_a_feature(bursts):
    days = np.random.default_rng(0).integers(1, 60, bursts.height)
    rows = bursts.select(
        "at", due=pl.col("at") + pl.duration(days=pl.Series(days)), y=pl.Series(days) + 20 * pl.col("fraud")
    )
    model = pf.discover(rows, target="y", time="at", columns={"due": pf.Column(scheduled=True)})
    assert sentences(model)[0] == 'Days from the prediction time to the "due" date'


def test_a_formula_targets_own_column_is_no_feature():
    rows = normal_columns(np.random.default_rng(0), 300, ["spend", "other"]).with_columns(customer=pl.int_range(300))
    with pytest.raises(pf.PlainfeatError, match="reads the target"):
        pf.fit(["spend"], rows, target=col("spend") > 0)
    assert not pf.discover(rows, {"people": rows.select("customer", "spend")}, col("spend") > 0).features


def test_a_label_that_never_changes_is_tested_on_other_entities():
    random = np.random.default_rng(0)
    rows = panel(random.normal(size=(300, 12)), 1)
    shop = rows["shop"].to_numpy()
    rows = rows.with_columns(
        sales=(random.random(300) < 0.5)[shop], town=pl.Series(shop // 2).cast(str), size=random.normal(size=300)[shop]
    )
    model = pf.discover(rows, target="sales", entity="shop", horizon="1mo")
    assert model.findings.folding == "by shop, as each has one label throughout"
    assert fresh_auc(model) < 0.65


def test_rows_marked_as_fresh_are_never_learned_from_through_unsettled_labels(bursts):
    rows = bursts.with_columns(held=pl.col("at").dt.month() > 9)
    marked, timed = (
        pf.fit(["card"], rows, target="fraud", label_delay="60d", test=test, refit=False)
        for test in ("held", "2024-10-01")
    )
    assert marked.findings.rows == pytest.approx(timed.findings.rows, abs=20)


def test_copies_of_a_row_stay_on_one_side_of_every_split():
    rows = normal_columns(np.random.default_rng(0), 150, "ay").with_columns(
        town=pl.format("town {}", pl.int_range(150))
    )
    model = pf.discover(pl.concat([rows] * 15), target="y")
    assert model.findings.fresh.evaluation["r2"] < 0.1


@pytest.fixture(scope="module")
def sales():
    """Each seller has a small effect on the price, and `tip` has the price's distribution and is pure noise."""
    random = np.random.default_rng(0)
    seller = random.integers(0, 300, 4_000)
    price, tip = random.normal(0, 0.5, 300)[seller] + random.normal(size=4_000), random.normal(size=4_000)
    rows = pl.DataFrame({"seller_id": [f"s{each}" for each in seller], "price": price, "tip": tip})
    (encoding,) = pf.discover(rows, target="price", exclude=["tip"]).features.values()
    return rows, encoding


@pytest.mark.parametrize("words", ["Usual sale price for the same seller", "Seller quality"])
def test_an_included_target_encoding_is_learned_again_whatever_its_sentence(sales, words):
    rows, encoding = sales
    usual, reworded = (
        pf.discover(rows, target="price", include={"mine": feature}, max_features=1).findings
        for feature in (encoding, encoding.described(words))
    )
    assert reworded.fresh.evaluation["r2"] == pytest.approx(usual.fresh.evaluation["r2"])
    assert reworded.learned == ("mine",)


def test_a_table_written_by_hand_or_learned_for_another_target_stays_as_given(sales):
    rows, encoding = sales
    means = rows.group_by("seller_id").agg(pl.mean("price").sign() / 2)
    by_hand = col("seller_id").look_up(dict(means.rows()), 0.0).described("Usual grade of the seller")
    for feature, target in ((by_hand, "price"), (encoding, "tip")):
        assert pf.fit({"mine": feature}, rows, target=target).features["mine"].fingerprint == feature.fingerprint
