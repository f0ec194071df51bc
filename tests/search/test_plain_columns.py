"""Columns as they are: many weak ones, numbers that are codes, labels that don't last, and the ends of curves."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.models.bases import Knots, Levels
from search.made_up import normal_columns, sentences

NAMES = [f"q{letter}" for letter in "abcdefghijklmnopqrst"]


def test_many_weak_effects_are_kept_where_none_would_be_alone():
    random = np.random.default_rng(0)
    rows = normal_columns(random, 5_400, NAMES)
    signal = 0.13 * rows[NAMES[:12]].sum_horizontal().to_numpy()
    model = pf.discover(rows[:400].with_columns(y=signal[:400] + random.normal(size=400)), target="y")
    assert len(model.features) >= 6
    assert np.corrcoef(model.predict(rows[400:]), signal[400:])[0, 1] > 0.7


def test_noise_in_small_tables_gives_no_feature():
    worlds = (normal_columns(np.random.default_rng(seed), 150, [*NAMES, "y"]) for seed in range(20))
    assert not any(pf.discover(rows, target="y").features for rows in worlds)


@pytest.mark.parametrize("are_codes", [True, False])
def test_a_few_dozen_numbers_are_a_category_only_if_their_order_means_nothing(are_codes):
    random = np.random.default_rng(0)
    numbers, effects = np.sort(random.choice(400, 30, replace=False)), random.normal(size=30)
    which = random.integers(0, 30, 4_000)
    outcome = (effects if are_codes else np.sort(effects))[which] + random.normal(size=4_000)
    model = pf.discover(pl.DataFrame({"kanal": numbers[which], "y": outcome}), target="y")
    assert sentences(model) == ["Kanal"]
    assert isinstance(model.additive.terms[0].basis, Levels if are_codes else Knots)


@pytest.mark.parametrize("kind", [None, "category"])
def test_too_many_codes_to_list_get_their_past_outcomes(kind):
    random = np.random.default_rng(0)
    numbers, which = random.choice(5_000, 200, replace=False), random.integers(0, 200, 12_000)
    rows = pl.DataFrame({"rota": numbers[which], "y": random.normal(size=200)[which] + random.normal(size=12_000)})
    model = pf.discover(rows, target="y", columns={"rota": pf.Column(kind=kind)})
    assert sentences(model) == ["Usual y for the same rota"]


def test_a_small_group_is_drawn_toward_the_usual_group_and_not_toward_the_largest():
    random = np.random.default_rng(0)
    site = np.concatenate([np.zeros(40_000, int), np.repeat(np.arange(1, 101), 40)])
    chances = np.where(site == 0, 0.001, random.uniform(0.02, 0.06, 101)[site])
    rows = pl.DataFrame({"site_id": site, "y": random.random(len(site)) < chances}).sample(fraction=1, shuffle=True)
    rates = pf.discover(rows, target="y").features.compute(pl.DataFrame({"site_id": range(1, 101)}))[:, 0]
    assert rates.min() > 0.012


def test_a_label_that_later_rows_never_have_is_not_kept():
    random = np.random.default_rng(0)
    day = np.sort(random.integers(0, 700, 6_000))
    lot = day // 25 * 2 + random.integers(0, 2, len(day))
    rows = normal_columns(random, len(day), "x").with_columns(
        at=pl.Series([datetime(2022, 1, 1, 8) + timedelta(int(each)) for each in day]),
        lot=np.char.add("lot ", lot.astype(str)),
    )
    rows = rows.with_columns(y=pl.col("x") + random.normal(size=56)[lot] + random.normal(size=len(day)))
    assert list(pf.discover(rows, target="y", time="at").features) == ["x"]


def test_one_wild_row_does_not_flatten_the_effect_that_the_others_show():
    random = np.random.default_rng(0)
    extras = np.concatenate([random.choice(3, 5_999, p=[0.8, 0.197, 0.003]), [9]])
    outcome = np.where(extras == 9, -12, 0.3 * (extras > 0)) + random.normal(size=6_000)
    model = pf.fit({"extras": pf.col("extras")}, pl.DataFrame({"extras": extras, "y": outcome}), target="y")
    assert np.diff(model.predict(pl.DataFrame({"extras": [0, 1]})))[0] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(("rows_past_the_top", "turns"), [(60, False), (1_500, True)])
def test_a_curve_turns_at_its_end_only_on_more_than_a_sliver_of_rows(rows_past_the_top, turns):
    random = np.random.default_rng(0)
    late = np.concatenate([random.integers(0, 4, 9_000), random.integers(5, 8, rows_past_the_top)])
    outcome = np.where(late < 4, late, 2.3) + random.normal(size=len(late))
    model = pf.fit({"late": pf.col("late")}, pl.DataFrame({"late": late, "y": outcome}), target="y")
    top, end = model.predict(pl.DataFrame({"late": [3, 7]}))
    assert (end < top - 0.3) == turns


def test_a_split_that_keeps_copies_together_says_so():
    rows = normal_columns(np.random.default_rng(0), 400, "abc").with_columns(y=pl.col("a") + pl.col("b").sin())
    assert "with identical rows kept together" in pf.discover(pl.concat([rows, rows[:70]]), target="y").summary(500)
