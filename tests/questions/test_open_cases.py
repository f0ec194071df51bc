"""Outcomes that settle case by case: open cases have no label, and the quick ones don't speak for all."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col
from plainfeat.api.requests.request import make_request
from plainfeat.inference.labels.censoring import Cases
from plainfeat.storage.options import DEFAULTS

START, DAYS = np.datetime64("2021-01-01"), 900
KNOWN = {"zugesagt": pf.Column(known="erledigt")}


def claims(seed=0, count=6_000, days_if_yes=30, days_if_no=30, stale=0.1):
    """`truth` is how each claim ends. An export shows no for those that are still open."""
    random = np.random.default_rng(seed)
    day, size = random.integers(0, DAYS, count), random.normal(size=count)
    clerk = random.integers(0, 90, count)
    truth = random.random(count) < 1 / (1 + np.exp(size - random.normal(size=90)[clerk]))
    end = day + 1 + random.gamma(3, np.where(truth, days_if_yes, days_if_no) / 3).astype(int)
    is_open = (end >= DAYS) | (random.random(count) < stale)
    rows = pl.DataFrame({"eingang": START + day, "erledigt": START + end, "size": size, "clerk_id": clerk})
    closed = pl.when(pl.Series(~is_open)).then("erledigt")
    return rows.with_columns(erledigt=closed, zugesagt=truth & ~is_open), truth


def mean_chance(model, rows):
    return model.predict_proba(rows.drop("erledigt", "zugesagt", strict=False))[:, 1].mean()


def open_case_findings(model):
    return [finding for finding in model.findings.checks if finding.kind == "open cases"]


@pytest.mark.parametrize(
    "options", [{"time": "eingang", "columns": KNOWN}, {"time": "eingang"}, {"columns": KNOWN}, {}]
)
def test_open_cases_have_no_label_however_little_is_declared(options):
    rows, truth = claims()
    model = pf.discover(rows, target="zugesagt", **options)
    assert (model.question.closed, model.features.time) == ("erledigt", "eingang")
    assert model.training_target.is_null().to_list() == rows["erledigt"].is_null().to_list()
    assert mean_chance(model, rows) == pytest.approx(truth.mean(), abs=0.03)
    assert not any("erledigt" in repr(feature) for feature in model.features.values())


@pytest.mark.parametrize("spelling", ["empty label", "placeholder", "text", "formula", "amount"])
def test_other_spellings_of_an_open_case(spelling):
    rows, _ = claims(count=2_000)
    is_open, target = rows["erledigt"].is_null(), "zugesagt"
    if spelling == "empty label":
        rows = rows.with_columns(zugesagt=pl.when(~is_open).then("zugesagt"))
    elif spelling == "placeholder":
        rows = rows.with_columns(pl.col("erledigt").fill_null(pl.date(9999, 12, 31)))
    elif spelling == "text":
        rows = rows.with_columns(pl.col("erledigt", "eingang").dt.strftime("%d.%m.%Y"))
    elif spelling == "formula":
        stage = pl.when(is_open).then(pl.lit("offen")).when("zugesagt").then(pl.lit("ja")).otherwise(pl.lit("nein"))
        rows, target = rows.with_columns(zugesagt=stage), col("zugesagt") == "ja"
    else:
        rows = rows.with_columns(zugesagt=pl.col("zugesagt") * (pl.col("size").abs() + 1))
    model = pf.discover(rows, target=target, time="eingang")
    assert not model.training_target.filter(is_open).count() and model.training_target.count() > 1_200


@pytest.mark.parametrize(("days_if_yes", "days_if_no"), [(15, 90), (90, 15)])
def test_quick_cases_bend_neither_the_model_nor_its_score(days_if_yes, days_if_no):
    rows, truth = claims(1, 12_000, days_if_yes, days_if_no)
    model = pf.discover(rows, target="zugesagt", time="eingang")
    live, _ = claims(1, 12_000)
    live = live.with_columns(eingang=pl.lit(START + DAYS))
    assert mean_chance(model, live) == pytest.approx(truth.mean(), abs=0.04)
    points = model.findings.fresh.calibration
    assert np.mean([point.actual for point in points]) == pytest.approx(truth.mean(), abs=0.04)
    assert np.mean([point.predicted for point in points]) == pytest.approx(truth.mean(), abs=0.05)


@pytest.mark.parametrize("column", ["eingang", "erledigt"])
def test_one_mistyped_year_does_not_make_young_cases_count(column):
    rows, _ = claims(1, 6_000, 15, 90)
    mistyped = rows.with_columns(rows[column].clone().scatter(0, date(2032, 1, 1)))
    options = replace(DEFAULTS, time="eingang", columns=KNOWN)
    sound, damaged = (len(make_request(each, None, "zugesagt", options).problem) for each in (rows, mistyped))
    assert damaged == pytest.approx(sound, rel=0.01)


def test_a_saved_model_judges_and_refits_on_settled_cases_only(tmp_path):
    rows, _ = claims(1, 6_000, 15, 90)
    pf.discover(rows, target="zugesagt", time="eingang").save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    settled = model.refit(rows).training_target.count()
    assert model.evaluate(rows).rows == settled < rows["erledigt"].count()
    assert model.evaluate(rows.drop("erledigt")).rows == len(rows)


@pytest.mark.parametrize("stored_as", [pl.Date, pl.Datetime])
def test_a_case_that_closes_on_a_date_is_settled_once_that_day_has_ended(stored_as):
    rows = claims(count=500)[0].cast({"erledigt": stored_as})
    problem = make_request(rows, None, "zugesagt", replace(DEFAULTS, time="eingang", columns=KNOWN)).problem
    day_after = rows["erledigt"].gather(problem.places).cast(pl.Datetime("us")) + timedelta(1)
    assert problem.settled.tolist() == day_after.dt.epoch("us").to_list()


def test_a_case_teaches_only_once_it_has_closed():
    rows, _ = claims()
    options = {"target": "zugesagt", "time": "eingang", "columns": KNOWN, "test": 0}
    features = pf.discover(rows, exclude=["size"], **options).features
    assert ["same clerk" in feature.describe() for feature in features.values()] == [True]
    # The cases that opened before day 500 and closed after it trade outcomes, which keeps the overall rate.
    late = ((rows["eingang"].to_numpy() < START + 500) & (rows["erledigt"].to_numpy() >= START + 500)).nonzero()[0]
    changed = rows.with_columns(rows["zugesagt"].clone().scatter(late, rows["zugesagt"][late].reverse()))
    before, after = (pf.fit(features, each, **options).training_matrix.to_numpy()[:, 0] for each in (rows, changed))
    is_early, is_closed = rows["eingang"].to_numpy() < START + 500, rows["erledigt"].is_not_null().to_numpy()
    np.testing.assert_allclose(before[is_early & is_closed], after[is_early & is_closed])
    assert not np.allclose(before[~is_early & is_closed], after[~is_early & is_closed])


@pytest.mark.parametrize("columns", [None, KNOWN])
def test_the_cases_as_their_own_history_show_an_outcome_from_its_closing(columns):
    rows, _ = claims()
    history = pf.Events("claims", key="clerk_id", time="eingang")
    features, tables = {"rate": history.share(col("zugesagt"))}, {"claims": rows.clone()}
    model = pf.fit(features, rows, tables, target="zugesagt", time="eingang", columns=columns)
    sample = rows.filter(pl.col("eingang") > START + 300).head(50)
    expected = [
        rows.filter(pl.col("clerk_id") == clerk, pl.col("erledigt") < at)["zugesagt"].mean()
        for clerk, at in sample.select("clerk_id", "eingang").rows()
    ]
    assert model.features.compute(sample, tables)["rate"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["only one outcome has it", "missing at random", "earlier", "rare step", "a cut"])
def test_dates_that_close_nothing_leave_every_label(kind):
    random = np.random.default_rng(0)
    day, wait, size = random.integers(0, DAYS, 3_000), 1 + random.integers(0, 120, 3_000), random.normal(size=3_000)
    outcome, coin = random.random(3_000) < 1 / (1 + np.exp(size)), random.random(3_000)
    has_date = {"only one outcome has it": outcome, "missing at random": coin < 0.7}.get(kind, outcome | (coin < 0.7))
    if kind == "rare step":
        has_date = coin < 0.3
        outcome &= has_date
    elif kind == "a cut":
        has_date = coin < 0.8
        outcome = ~has_date | (wait > 60)
    rows = pl.DataFrame(
        {"at": START + day, "other": START + day + (-wait if kind == "earlier" else wait), "size": size}
    )
    rows = rows.with_columns(other=pl.when(pl.Series(has_date)).then("other"), y=outcome)
    model = pf.discover(rows, target="y", time="at")
    assert model.question.closed is None and model.training_target.count() == len(rows)
    assert bool(open_case_findings(model)) == (kind in ("rare step", "a cut"))


def test_labels_that_are_declared_known_at_once_all_count():
    rows, _ = claims(count=1_000)
    model = pf.discover(rows, target="zugesagt", time="eingang", columns={"zugesagt": pf.Column(known="eingang")})
    assert model.training_target.count() == len(rows)


def test_two_dates_that_could_be_the_opening_ask_for_a_choice():
    rows = claims(count=1_000)[0].with_columns(schaden=pl.col("eingang") - pl.duration(days=pl.col("clerk_id")))
    with pytest.raises(pf.PlainfeatError, match="prediction time, as time: 'eingang', 'schaden'"):
        pf.discover(rows, target="zugesagt")


def test_the_length_of_a_case_is_no_feature():
    rows = claims(1, 4_000, 15, 90)[0].with_columns(tage=(pl.col("erledigt") - pl.col("eingang")).dt.total_days())
    assert "tage" not in pf.discover(rows, target="zugesagt", time="eingang").features


@pytest.mark.parametrize("is_in_the_log", [False, True])
def test_a_placeholder_date_is_not_the_longest_wait_for_a_label(is_in_the_log):
    cases = claims(count=1_000)[0].with_row_index("claim")
    longest = (cases["erledigt"] - cases["eingang"]).max().days
    cases = cases.with_columns(pl.col("erledigt").fill_null(pl.date(9999, 12, 31)))
    # Only one side has the closing dates, so the other waits for as long as the longest case took.
    rows, log = (cases.drop("erledigt"), cases) if is_in_the_log else (cases, cases.drop("erledigt"))
    history = pf.Events("log", key="claim", time="eingang", columns=KNOWN if is_in_the_log else None)
    options = replace(DEFAULTS, time="eingang", schema=[history])
    reading = make_request(rows, {"log": log}, "zugesagt", options).reading
    wait = reading.problem.question.label_delay if is_in_the_log else reading.tables[0].column("zugesagt").delay
    assert longest <= wait.seconds / 86_400 <= longest + 1


def test_dates_that_are_never_empty_are_not_compared_in_pairs(monkeypatch):
    rows = claims(count=500)[0].drop("erledigt")
    rows = rows.with_columns((pl.col("eingang") + timedelta(days)).alias(f"plus_{days}") for days in range(2, 8))
    monkeypatch.setattr(Cases, "read", lambda *_: pytest.fail("A pair of dates was read."))
    assert make_request(rows, None, "zugesagt", DEFAULTS).problem.question.closed is None
