from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from search.made_up import LAST_MONTH, PLANS, VISITS, effect, gym, normal_columns


@pytest.fixture(scope="module")
def rows():
    frame = normal_columns(np.random.default_rng(0), 800, ["a", "b", "c", "y"])
    return frame.with_columns(y=3 * pl.col("a") + pl.col("b") + pl.col("y"))


def test_included_features_go_in_first_and_the_most_is_kept(rows):
    assert list(pf.discover(rows, target="y", include={"mine": col("c")}, max_features=2).features) == ["mine", "a"]


def test_an_excluded_column_is_read_by_nothing(rows):
    assert list(pf.discover(rows, target="y", exclude="a").features) == ["b"]
    chosen = pf.discover(rows, target="y", exclude=["a"], candidates={"twice": col("a") * 2, "b": col("b")})
    assert list(chosen.features) == ["b"]


def test_an_excluded_event_column_takes_its_derived_columns_with_it():
    spend, tables = gym()
    visits = pf.Events("visits", key="customer", time="visited_at", derived={"hours": col("minutes") / 60})
    spend = spend.with_columns(pf.FeatureSet({"spend": visits.latest("hours")}, time="at").compute(spend, tables))
    found = pf.discover(spend, {"visits": tables["visits"]}, "spend", schema=[visits], exclude="visits.minutes")
    assert not found.features


def test_weights_decide_whose_effect_is_fitted(rows):
    is_heavy = np.arange(800) % 2 == 0
    split = rows.with_columns(
        y=pl.when(pl.Series(is_heavy)).then("y").otherwise(-pl.col("y")), w=np.where(is_heavy, 99.0, 1.0)
    )
    assert effect(pf.fit(["a"], split, target="y", weight="w"), "a") == pytest.approx(2.94, abs=0.2)
    assert "w" not in pf.discover(split, target="y", weight=split["w"].to_numpy(), exclude="w").features


def test_a_monotone_effect_never_turns(rows):
    wavy = rows.with_columns(y=pl.col("a") + (3 * pl.col("a")).sin() + pl.col("c") / 10)
    grid = pl.DataFrame({"a": np.linspace(-4, 4, 200), "b": 0.0, "c": 0.0})
    assert np.diff(pf.fit(["a"], wavy, target="y").predict(grid)).min() < -0.01
    assert np.diff(pf.discover(wavy, target="y", monotone={"a": 1}).predict(grid)).min() > -1e-8
    assert list(pf.discover(rows, target="y", monotone={"a": -1}).features) == ["b"]


def test_the_fresh_rows_can_be_a_share_a_column_a_time_or_none(rows):
    assert pf.discover(rows, target="y", test=0.5).findings.fresh.evaluation.rows == 400
    marked = rows.with_columns(held=pl.int_range(800) < 70)
    assert pf.discover(marked, target="y", test="held").findings.fresh.evaluation.rows == 70
    assert pf.discover(rows, target="y", test=0).findings.fresh is None
    fitted = pf.fit({"visits": LAST_MONTH}, *gym(), target="spend", test=date(2024, 10, 1))
    assert fitted.findings.fresh.label == "the latest 3 months"


def test_without_a_refit_the_model_is_the_one_that_was_scored(rows):
    marked = rows.with_columns(held=pl.int_range(800) < 200)
    model = pf.discover(marked, target="y", test="held", refit=False, metric="mae")
    assert (model.findings.rows, model.findings.refitted, model.findings.metric) == (600, False, "mae")
    assert model.evaluate(marked.head(200)) == model.findings.fresh.evaluation


def test_a_target_of_values_is_matched_by_position(rows):
    target = pd.Series(rows["y"].to_numpy(), index=np.arange(800)[::-1])
    assert list(pf.discover(rows.drop("y").to_numpy(), target=target).features) == ["x0", "x1"]


def test_group_puts_windows_of_one_measurement_together():
    features = {"month": LAST_MONTH, "quarter": VISITS.last("3mo").count(), "plan": PLANS.current("plan")}
    groups = pf.group(pf.FeatureSet(features, time="at"), *gym())
    assert [{member.name for member in group.members} for group in groups] == [{"month", "quarter"}, {"plan"}]
    assert [group.name for group in groups] == ["How often and when visits occur", "Plan of plans"]


def test_compare_says_which_sets_are_within_noise_of_the_best(rows):
    table = pf.compare({"one": ["a"], "two": ["a", "b"], "all": ["a", "b", "c"]}, rows, target="y")
    assert table["set"].to_list() == ["one", "two", "all"]
    assert table["within_noise"].to_list()[:2] == [False, True]
    assert table["r2"].to_list() == pytest.approx([9 / 11, 10 / 11, 10 / 11], abs=0.03)


@pytest.mark.parametrize("option", [{"protected": "b"}, {"exclude": "b"}, {"monotone": {"a": -1}}, {"max_features": 1}])
def test_compare_refuses_an_option_that_it_would_ignore(rows, option):
    with pytest.raises(pf.PlainfeatError, match=f"takes no {min(option)}"):
        pf.compare({"one": ["a"], "two": ["a", "b"]}, rows, target="y", **option)


def test_refit_refuses_a_text_model_that_it_would_ignore(rows):
    with pytest.raises(pf.PlainfeatError, match="takes no text_model"):
        pf.fit(["a"], rows, target="y").refit(rows, text_model="other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "yy"}, 'no column "yy". Did you mean "y"'),
        ({"exclude": "aa"}, 'exclude names "aa"'),
        ({"monotone": {"a": "up"}}, "monotone maps"),
        ({"metric": "auc"}, "not a metric for a regression target"),
        ({"task": "binary"}, "two values"),
        ({"task": "multiclass"}, "at most 50 classes"),
        ({"test": 5}, "test is a share"),
        ({"test": "2024-01-01"}, "need a prediction time"),
        ({"max_features": -1}, "whole number"),
        ({"weight": "a"}, "Weights are numbers of 0 or more"),
        ({"include": ["y"]}, "reads the target"),
        ({"include": ["a", "b"], "max_features": 1}, "Raise max_features"),
        ({"target": [1, 2]}, "2 values for 800 rows"),
        ({"horizon": "soon"}, "whole number above 0"),
    ],
)
def test_bad_options_are_refused_clearly(rows, options, message):
    with pytest.raises(pf.PlainfeatError, match=message):
        pf.discover(rows, **{"target": "y"} | options)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.head(0), "no rows"),
        (lambda rows: rows.head(7), "at least 20 labelled rows"),
        (lambda rows: rows.with_columns(y=1), "nothing to predict"),
        (lambda rows: rows.with_columns(y=None), "No row has a usable label"),
        (lambda rows: rows.with_columns(y=date(2024, 1, 1)), "holds times"),
    ],
)
def test_rows_with_nothing_to_learn_from_are_refused_clearly(rows, spoil, message):
    with pytest.raises(pf.PlainfeatError, match=message):
        pf.discover(spoil(rows), target="y")
