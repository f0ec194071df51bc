"""The search is never far behind a plain model, and says so first where only the held-out rows show one ahead."""

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from search.made_up import normal_columns


def close_readings(seed, count, is_signal=True):
    """Six gauges read nearly the same level. Only how they differ matters, so no single one tells anything."""
    random = np.random.default_rng(seed)
    level, errors = random.normal(size=count), random.normal(size=(6, count))
    names = ["nord", "sued", "ost", "west", "oben", "unten"]
    signal = is_signal * np.array([1.0, 0.6, -0.8, -0.5, -0.3, 0]) @ errors
    rows = pl.DataFrame(dict(zip(names, level + 0.1 * errors, strict=True)))
    return rows.with_columns(y=signal + random.normal(size=count))


@pytest.mark.parametrize("count", [400, 3_000])
@pytest.mark.parametrize("is_binary", [False, True])
def test_columns_that_only_tell_something_together_are_kept(count, is_binary):
    rows = close_readings(count, count + 3_000).with_columns(y=pl.col("y") > 0 if is_binary else pl.col("y"))
    known, new, metric = rows[:count], rows[count:], "auc" if is_binary else "r2"
    plain = pf.fit({name: pf.col(name) for name in rows.columns[:-1]}, known, target="y")
    assert pf.discover(known, target="y").evaluate(new)[metric] > plain.evaluate(new)[metric] - 0.05


def test_close_readings_that_tell_nothing_give_no_feature():
    assert not any(pf.discover(close_readings(seed, 400, False), target="y").features for seed in range(10))


def test_going_on_from_the_plain_model_keeps_the_users_features_and_limit():
    rows = close_readings(0, 2_000).with_columns(own=np.random.default_rng(1).normal(size=2_000))
    model = pf.discover(rows, target="y", include=["own"], max_features=4)
    assert next(iter(model.features)) == "own" and len(model.features) == 4


@pytest.mark.parametrize("later_effect", [1, -1])
def test_the_summary_says_first_that_a_reference_is_clearly_better(later_effect, tmp_path):
    random = np.random.default_rng(0)
    rows = normal_columns(random, 2_000, "ab").with_columns(later=pl.int_range(2_000) >= 1_500)
    effect = pl.when("later").then(later_effect).otherwise(1)
    model = pf.discover(rows.with_columns(y=effect * pl.col("a") + random.normal(size=2_000)), target="y", test="later")
    model.report(tmp_path / "report.html")
    first = model.summary(500).splitlines()[0]
    for text in (first, (tmp_path / "report.html").read_text(encoding="utf-8"), model._repr_html_()):
        assert ("does clearly better than this model" in text) == (later_effect < 0)
