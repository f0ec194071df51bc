import subprocess
import sys
from datetime import datetime, timedelta
from os import environ
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.api.requests.request import make_request
from plainfeat.search.validation.folds import make_folds
from plainfeat.search.validation.holdout import set_aside
from plainfeat.storage.options import Options
from search.made_up import LAST_MONTH, PLANS, REFUNDS, USD, VISITS, effect, gym, payments, reasons_left_out, sentences

ASKED = {"target": "spend", "time": "at", "horizon": "1mo", "columns": USD}


@pytest.fixture(scope="module")
def data():
    return gym()


@pytest.fixture(scope="module")
def model(data):
    return pf.discover(*data, schema=[VISITS, PLANS, REFUNDS], **ASKED)


def test_finds_the_rule_and_nothing_else(model):
    assert sentences(model) == ["Number of visits in the previous calendar month", "Current plan"]
    assert effect(model, next(iter(model.features))) == pytest.approx(5, abs=0.05)


def test_reports_fresh_rows_beside_the_references(model):
    fresh = model.findings.fresh
    score = fresh.evaluation.scores["r2"]
    assert fresh.label == "the latest 2 months"
    assert 0.98 < score.low < score.value < score.high < 1
    assert [reference.role for reference in fresh.references] == ["naive", "boosted trees"]
    assert fresh.references[0].evaluation["r2"] < 0.01


def test_each_kept_feature_has_its_evidence(model):
    visits, plan = model.findings.features
    assert visits.adds > plan.adds > 0.05
    assert (visits.present, visits.chosen_in) == (1, model.findings.folds)
    assert visits.steady_in == len(visits.periods) >= 4
    assert model.findings.path[0] < 0.01 < 0.98 < model.findings.path[-1]


def test_a_saved_model_predicts_the_same(model, data, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.features == model.features
    assert loaded.findings == model.findings
    np.testing.assert_array_equal(loaded.predict(*data), model.predict(*data))


def test_the_effect_is_in_units_and_belongs_to_its_definition(data):
    plan, weekly = PLANS.current("plan"), VISITS.previous_calendar("month").rate(per="7d")
    fitted = pf.fit({"visits": LAST_MONTH, "plan": plan}, *data, **ASKED)
    assert "USD per additional visit" in fitted.summary(width=200)
    assert effect(fitted, "visits") == pytest.approx(5, abs=0.05)
    with pytest.raises(pf.PlainfeatError, match="refit"):
        fitted.with_features({"visits": weekly})
    refitted = pf.fit({"visits": weekly, "plan": plan}, *data, **ASKED)
    assert "USD per additional weekly visit" in refitted.summary(width=200)
    assert effect(refitted, "visits") == pytest.approx(5 * 30.5 / 7, rel=0.02)


def test_one_of_a_group_is_kept_and_the_rest_are_explained(data):
    candidates = {
        "last_month": LAST_MONTH,
        "two_months": VISITS.last("2mo").count(),
        "minutes": VISITS.previous_calendar("month").sum("minutes"),
        "plan": PLANS.current("plan"),
        "customer": col("customer"),
        "refund": REFUNDS.next("1mo").count(),
    }
    chosen = pf.discover(*data, candidates=candidates, **ASKED)
    assert list(chosen.features) == ["last_month", "plan"]
    activity = chosen.findings.grouping[0]
    assert (activity.chosen, set(activity.runners_up)) == ("last_month", {"two_months", "minutes"})
    assert all(member.would_add < 0.005 for member in activity.members[1:])
    reasons = reasons_left_out(chosen)
    assert "identifies" in reasons["customer"]
    assert reasons["refund"] == "comes after the prediction time"


def test_shuffled_targets_give_the_baseline_and_a_score_at_chance(data, seed):
    rows, tables = data
    shuffled = rows.with_columns(high=(pl.col("spend") > 45).shuffle(seed)).drop("spend")
    found = pf.discover(shuffled, tables, target="high", time="at", horizon="1mo", schema=[VISITS, PLANS, REFUNDS])
    assert not found.features
    assert found.findings.fresh.evaluation["auc"] == pytest.approx(0.5)
    assert "baseline alone" in found.summary()
    assert np.ptp(found.predict_proba(shuffled, tables)[:, 1]) == 0


def test_the_fresh_labels_change_nothing_that_is_chosen_or_fitted(data):
    rows, tables = data
    is_holdout = pl.col("at") >= datetime(2024, 11, 1)
    spoiled = rows.with_columns(spend=pl.when(is_holdout).then(pl.col("spend").shuffle(0)).otherwise("spend"))
    first, second = (
        pf.discover(r, tables, schema=[VISITS, PLANS, REFUNDS], refit=False, **ASKED) for r in (rows, spoiled)
    )
    assert first.additive == second.additive
    assert second.findings.fresh.evaluation["r2"] < 0


def test_a_log_and_a_target_are_enough_and_unsettled_rows_are_dropped(data):
    tables = {"visits": data[1]["visits"]}
    found = pf.discover(VISITS, tables, target='next("1mo").count()')
    assert "Dropped 250 rows with a target that is not yet settled." in found.findings.notes
    assert found.findings.fresh.references[0].label == "Repeating the last month"
    assert found.findings.fresh.evaluation["r2"] > found.findings.fresh.references[0].evaluation["r2"]
    assert len(found.predict(found.eligible(tables, "2025-01-01"), tables)) == 250


def test_past_labels_count_only_once_settled():
    paid = payments()
    history = pf.Events("payments", key="card", time="paid_at")
    asked = {"target": "fraud", "time": "paid_at", "schema": [history], "label_delay": "30d"}
    found = pf.discover(paid, {"payments": paid}, **asked)
    assert "fraud" in sentences(found)[0]

    at = datetime(2024, 9, 1)
    rows = paid.filter(pl.col("paid_at").is_between(at - timedelta(days=5), at))
    is_unsettled = pl.col("paid_at") >= at - timedelta(days=30)
    flipped = paid.with_columns(fraud=pl.when(is_unsettled).then(1 - pl.col("fraud")).otherwise("fraud"))
    assert found.features.compute(rows, {"payments": flipped}).equals(found.features.compute(rows, {"payments": paid}))

    problem = make_request(paid, {"payments": paid}, asked.pop("target"), Options(**asked)).problem
    split, month = set_aside(problem, 0.2, 0), 30 * 86_400 * 10**6
    assert problem.at[split.development].max() + month <= problem.at[split.holdout].min()
    folds = make_folds(problem, split.development, 0)
    times = problem.at[folds.rows]
    assert all(times[training].max() + month <= times[validation].min() for training, validation in folds)


def test_a_users_own_feature_of_past_labels_waits_for_them_too():
    paid = payments()
    history = pf.Events("payments", key="card", time="paid_at")
    fitted = pf.fit(
        {"share": history.mean("fraud")}, paid, {"payments": paid}, "fraud", time="paid_at", label_delay="30d"
    )
    assert 'known="30d"' in repr(fitted.features["share"])


def test_a_payment_is_set_against_its_cards_own_past():
    random, paid = np.random.default_rng(0), payments()
    surprise = random.lognormal(0, 0.6, paid.height)
    usual = random.lognormal(3, 1.5, 150)[paid["card"].to_numpy()]
    paid = paid.with_columns(amount=usual * surprise, fraud=random.random(paid.height) < 0.02 + 0.8 * (surprise > 2.2))
    found = pf.discover(paid, {"payments": paid}, target="fraud", time="paid_at", entity="card")
    assert sentences(found)[0].startswith("Amount relative to average amount of payments")


def test_too_few_prediction_times_are_folded_by_entity_and_it_says_so(data):
    rows, tables = data
    found = pf.discover(rows.filter(pl.col("at").dt.month() <= 5), tables, schema=[VISITS, PLANS, REFUNDS], **ASKED)
    assert found.findings.folding.startswith("by customer, as there are too few prediction times")


def test_rows_whose_window_reaches_before_the_log_are_skipped(data):
    fitted = pf.fit({"visits": VISITS.last("4mo").count()}, *data, **ASKED)
    assert "Skipped 250 early rows whose windows reach back before the log starts." in fitted.findings.notes
    assert fitted.findings.rows == 2_000


def test_the_same_seed_gives_the_same_model_in_any_process_and_on_any_threads(tmp_path):
    program = (
        "import sys, plainfeat as pf; from search.made_up import VISITS, gym\n"
        "pf.discover(VISITS, {'visits': gym(customers=900)[1]['visits']}, target='next(\"1mo\").count()')"
        ".save(sys.argv[1])"
    )
    for threads in ("1", "2"):
        settings = {"PLAINFEAT_THREADS": threads, "POLARS_MAX_THREADS": threads, "PYTHONHASHSEED": threads}
        command = [sys.executable, "-c", program, tmp_path / f"{threads}.json"]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[1], env=environ | settings)
    first, second = (pf.load(tmp_path / f"{threads}.json") for threads in "12")
    assert first.features == second.features
    assert first.features
    assert first.additive == second.additive


def readings_with_a_mode(stays):
    """Machines report a mode that stays as it was with the chance `stays`. The target is the days since it changed."""
    random, records, rows = np.random.default_rng(4), [], []
    for machine in range(1500):
        days, mode, since = np.sort(random.choice(300, 25, replace=False)), None, 0
        for day in days:
            if mode is None or random.random() >= stays:
                drawn = str(random.choice(["eco", "boost", "idle"]))
                mode, since = drawn, day if drawn != mode else since
            records.append((machine, datetime(2024, 1, 1) + timedelta(days=int(day)), mode))
        rows.append((machine, datetime(2024, 1, 1) + timedelta(days=300), 300.0 - since + random.normal()))
    log = pl.DataFrame(records, schema=["machine", "sent", "mode"], orient="row")
    return pl.DataFrame(rows, schema=["machine", "at", "wear"], orient="row"), {"reports": log}


@pytest.mark.parametrize(("stays", "is_state"), [(0.9, True), (0.0, False)])
def test_a_change_is_timed_only_in_a_value_that_lasts(stays, is_state):
    schema = [pf.Events("reports", key="machine", time="sent")]
    model = pf.discover(*readings_with_a_mode(stays), schema=schema, target="wear", time="at")
    assert any("change" in sentence for sentence in sentences(model)) == is_state
