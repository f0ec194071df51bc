import re
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from checks.broken import make_business
from checks.planted import COUNTING, JUMP, planted_changes, with_more_visits

import plainfeat as pf


def kinds(report):
    return [(change.kind, change.subject) for change in report.changes]


def test_unchanged_data_and_features_that_grow_by_design_raise_no_flag(model, world):
    for rows in (world.rows, world.later, world.later.tail(1_000), world.later.tail(40)):
        report = model.drift(rows, world.tables)
        assert not report, report
    assert [name for name, feature in report.features.items() if feature.grows] == [
        "months_with_us",
        "tenure",
        "visits_ever",
    ]


def test_each_planted_change_flags_its_features_and_no_other(model, world):
    for kind, changed, names in planted_changes(world, seed=0):
        report = model.drift(changed.later.drop("spend"), changed.tables)
        assert report.flagged == names, report
        assert kind in dict(kinds(report)) or (kind, dict(kinds(report))) == ("shift", {"scale": names[0]}), report


def test_two_visits_logged_for_each_flags_the_visit_features_with_the_date(model, world):
    report = model.drift(world.later, with_more_visits(world, 1.0).tables)
    assert report.flagged == COUNTING
    [jump] = [change for change in report.changes if change.kind == "events"]
    assert abs((jump.since - JUMP.date()).days) <= 1
    assert f"since about {jump.since}" in repr(report)


def test_a_jump_in_events_is_reported_even_if_no_feature_counts_them(world):
    report = world.fit(["basket"]).drift(world.later.drop("spend"), with_more_visits(world, 1.0).tables)
    assert ("events", "visits") in kinds(report)


def test_more_customers_are_not_more_events_for_each(model, world):
    visits = world.tables["visits"]
    newcomers = visits.filter(pl.col("visited_at") >= JUMP).with_columns(pl.col("customer") + 10_000)
    assert not model.drift(world.later, world.with_visits(pl.concat([visits, newcomers])).tables)


@pytest.mark.parametrize("name", ["skewed", "region", "flag", "months_with_us"])
def test_an_input_that_is_all_missing_is_flagged_alone(model, world, name):
    assert kinds(model.drift(world.later.drop("spend").with_columns(pl.lit(None).alias(name)), world.tables)) == [
        ("empty", f"rows.{name}"),
        ("missing", name),
    ]


@pytest.mark.parametrize(("name", "factor"), [("skewed", 100), ("mostly_zero", 0.01), ("months_with_us", 30.4)])
def test_a_new_unit_is_a_change_of_scale(model, world, name, factor):
    report = model.drift(world.later.drop("spend").with_columns(pl.col(name) * factor), world.tables)
    assert kinds(report) == [("unit", f"rows.{name}"), ("scale", name)]
    assert ("times as large" if factor > 1 else "times smaller") in report.changes[1].sentence


def test_a_loss_of_accuracy_is_found_when_labels_are_given(model, world):
    unlabelled = world.later.drop("spend")
    assert "Accuracy was not checked" in repr(model.drift(unlabelled, world.tables))
    report = model.drift(unlabelled, world.tables, world.later["spend"].shuffle(seed=0))
    assert report
    assert (kinds(report), report.flagged) == ([("accuracy", "r2")], [])


def test_a_log_that_was_cut_short_is_reported_and_not_refused(model, world):
    stopped = world.with_visits(world.tables["visits"].filter(pl.col("visited_at") < datetime(2025, 4, 20)))
    assert ("coverage", "visits") in kinds(model.drift(world.later, stopped.tables))


def test_a_feature_can_be_ignored_by_its_exact_name(model, world):
    moved = world.later.drop("spend").with_columns(pl.col("uniform") + 1)
    assert not model.drift(moved, world.tables, ignore="uniform")
    with pytest.raises(pf.PlainfeatError, match='Did you mean "uniform"'):
        model.drift(moved, world.tables, ignore="unifrom")


def test_a_season_that_the_fit_saw_is_no_drift():
    random, day = np.random.default_rng(0), np.arange(730).repeat(8)
    temperature = 10 - 10 * np.cos(day / 365 * 2 * np.pi) + random.normal(0, 3, len(day))
    rows = pl.DataFrame({"at": np.datetime64("2022-01-01") + day, "temperature": temperature, "sold": 2 * temperature})
    model = pf.fit(["temperature"], rows, target="sold", time="at")
    assert not model.drift(rows.filter(pl.col("at").dt.month() == 7))


def test_the_summaries_hold_no_statistic_of_under_ten_rows(world):
    rows = world.rows.head(60)
    for norm in pf.fit(
        ["skewed", "mostly_zero", "product"], rows, target="spend"
    ).findings.fit_statistics.features.values():
        counts = 60 * np.array((norm.bands or norm.mix).shares)
        assert ((counts == 0) | (counts > 9.9)).all()
        assert not norm.bands or not {*norm.bands.edges} & {*rows["skewed"], *rows["mostly_zero"]}


def test_too_few_rows_are_refused(model, world):
    with pytest.raises(pf.PlainfeatError, match="at least 10 rows"):
        model.drift(world.later.head(9), world.tables)


def test_the_page_draws_each_change_and_keeps_text_as_text(world, tmp_path, browser):
    name, category = "<img src=x onerror=window.ran=1>\x1b[2J", "</script><script>window.ran=1</script>"
    features = {name: pf.col("region"), "normal": pf.col("normal"), "count": pf.col("count")}
    visits = pf.Events("visits", "customer", "visited_at").last("30d").count()
    model = pf.fit({**features, "visits": visits}, world.rows, world.tables, "spend", time="at")
    rows = world.later.with_columns(
        region=world.later["region"].replace({"north": category, "west": None}).scatter([0], "Secretville"),
        normal=pl.col("normal") * 100,
    )
    report = model.drift(rows, with_more_visits(world, 1.0).tables)
    assert {"unseen", "missing", "scale", "events", "accuracy"} <= dict(kinds(report)).keys()
    assert "\x1b" not in repr(report)
    report.report(page := tmp_path / "drift.html")
    assert not re.search("<img src=x|<script>window|Secretville", page.read_text(encoding="utf-8"))
    browser.get(page.as_uri())
    drawn = browser.execute_script("return [...document.querySelectorAll('.chart')].map(c => !!c.querySelector('svg'))")
    assert drawn == [True] * (sum(bool(change.chart) for change in report.changes) + 1)
    assert browser.execute_script("return window.ran") is None
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("days", [10, 70])
def test_a_renamed_value_leads_the_report_with_its_date(days, tmp_path, browser):
    world = make_business(0, people=2_000, rhythm="steady")
    day, status = world.at - timedelta(days), pl.col("status")
    renamed = pl.when(pl.col("ordered_at") >= day).then(status.replace("completed", "done")).otherwise(status)
    report = world.fit().drift(world.rows, world.tables(world.log.with_columns(status=renamed)))
    told = f"orders.status: 'completed' stops on {day.day} {day:%B} and 'done' begins"
    assert report.changes[0].sentence.startswith(told) and "kept" in report.flagged
    report.report(page := tmp_path / "drift.html")
    browser.get(page.as_uri())
    assert browser.execute_script("return document.querySelector('main p.cause').textContent").startswith(told)
    assert browser.execute_script("return document.querySelectorAll('#vanished .chart svg path').length") >= 2
    assert browser.get_log("browser") == []


@pytest.mark.parametrize(("weight", "flagged"), [(4, ["alarm"]), (0, [])])
def test_a_small_change_counts_by_what_it_does_to_the_predictions(weight, flagged):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"alarm": random.random(4_000) < 0.08, "load": random.normal(size=4_000)})
    model = pf.fit(
        rows.columns, rows, target=rows["load"] + weight * rows["alarm"].cast(int) + random.normal(size=4_000)
    )
    report = model.drift(rows.with_columns(pl.col("alarm") & (pl.int_range(pl.len()) % 8 == 0)))
    assert report.flagged == flagged
    assert not flagged or "lowers the prediction by 0.2" in report.changes[0].sentence


def test_a_model_that_no_longer_works_says_so_and_why():
    rows = pl.DataFrame({"metres": np.random.default_rng(0).lognormal(3, 0.5, 2_000)}).with_columns(y=pl.col("metres"))
    loss = pf.fit(["metres"], rows, target="y").drift(rows.with_columns(pl.col("metres") * 100)).changes[-1]
    assert loss.sentence.startswith("The model no longer works") and "rows.metres" in loss.sentence


def test_the_charts_show_shares_of_all_rows(model, world):
    is_kept = pl.int_range(pl.len()) % 4 > 0
    rows = world.later.with_columns(pl.when(is_kept).then(pl.col("region", "count")))
    rows = rows.with_columns(pl.col("region").replace("west", "far west"))
    spreads = {name: feature.spread for name, feature in model.drift(rows, world.tables).features.items()}
    region, count = (dict(zip(spreads[n].labels, spreads[n].now, strict=True)) for n in ("region", "count"))
    actual = {label: (rows["region"] == label).sum() / rows.height for label in ("north", "far west")}
    assert region['"north"'] == pytest.approx(actual["north"], abs=1e-3)
    assert region["unknown to the model"] == pytest.approx(actual["far west"], abs=1e-3)
    assert (region["missing"], count["missing"]) == pytest.approx((0.25, 0.25), abs=1e-3)
    assert count["2"] == pytest.approx((rows["count"] == 2).sum() / rows.height, abs=1e-3)
