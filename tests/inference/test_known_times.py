"""When the records of undeclared tables are known."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from inference.schemas import moments, patients, read, sentences, spec_of, visits

import plainfeat as pf

NUMBERS = {
    "seconds": lambda time: time.dt.epoch("s"),
    "fractions": lambda time: time.dt.epoch("ms") / 1000,
    "nanoseconds": lambda time: time.dt.epoch("ns"),
    "digits": lambda time: time.dt.strftime("%Y%m%d%H%M%S").cast(pl.Int64),
}


@pytest.fixture(scope="module")
def recent_visits():
    """The outcome is the number of visits in the last 90 days."""
    count = pf.FeatureSet({"n": pf.Events("visits", "patient", "seen").last("90d").count()}, time="at")
    return patients().with_columns(y=pl.col("y") / 4 + count.compute(patients(), {"visits": visits()})["n"])


@pytest.mark.parametrize("spelling", NUMBERS)
def test_times_that_are_numbers_give_the_same_model_and_are_saved_with_it(recent_visits, spelling, tmp_path):
    typed = pf.discover(recent_visits, {"visits": visits()}, target="y")
    rows, tables = (
        recent_visits.with_columns(NUMBERS[spelling](pl.col("at"))),
        {"visits": visits().with_columns(NUMBERS[spelling](pl.col("seen")))},
    )
    pf.discover(rows, tables, target="y").save(tmp_path / "model.json")
    model = pf.load(tmp_path / "model.json")
    assert sentences(model) == sentences(typed) == ["Number of visits in the last 90 days"]
    assert model.predict(rows, tables) == pytest.approx(typed.predict(recent_visits, {"visits": visits()}))


def test_an_epoch_joins_rows_in_any_zone(recent_visits):
    rows = recent_visits.with_columns(pl.col("at").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"))
    model = pf.discover(rows, {"visits": visits().with_columns(pl.col("seen").dt.epoch("s"))}, target="y", time="at")
    assert model.findings.fresh.evaluation["r2"] > 0.9


def test_large_numbers_that_are_no_times_stay_numbers():
    random = np.random.default_rng(0)
    others = {
        "c1": random.integers(10**9, 2 * 10**9, 4000),
        "c2": random.lognormal(21, 1, 4000).round(),
        "phone": random.integers(1_610_000_000, 1_650_000_000, 4000),
        "c3": random.integers(10_000_000, 99_999_999, 4000),
    }
    assert spec_of(read(patients(), {"visits": visits().with_columns(**others)}), "visits").time == "seen"


@pytest.mark.parametrize(
    "undated",
    [
        lambda log: log.drop("seen"),
        lambda log: log.with_columns(pl.col("seen").dt.epoch("d")),
        lambda log: log.with_columns(seen=pl.min("seen").over("patient")),
    ],
    ids=["no time", "unrecognised", "the patient's own date"],
)
def test_a_log_that_cannot_be_dated_is_unused_through_revise_and_says_how_to_declare_it(undated):
    rows = patients().join(visits().group_by("patient").len(), on="patient").with_columns(y=pl.col("y") + pl.col("len"))
    rows, tables = rows.drop("len").with_columns(x=pl.int_range(pl.len()) % 5), {"visits": undated(visits())}
    model = pf.discover(rows, tables, target="y", time="at", include=["x"])
    assert not model.features.table_names and "time=None" in model.why_not("visits")
    assert not model.revise(rows, tables, drop="x").features.table_names
    known = pf.discover(rows, tables, target="y", time="at", schema=[pf.Events("visits", "patient", None)])
    assert known.features.table_names == ("visits",)


def test_a_dated_child_of_an_undated_table_is_used_without_it():
    random = np.random.default_rng(0)
    cards = pl.DataFrame({"card_id": range(1000), "patient": random.integers(1, 401, 1000)})
    swipes = pl.DataFrame({"card_id": random.integers(0, 1000, 8000), "when": moments(random.uniform(0, 600, 8000))})
    rows = patients().join(cards.group_by("patient").len(), on="patient").with_columns(y=pl.col("y") + pl.col("len"))
    tables = {"cards": cards, "swipes": swipes}
    model = pf.discover(rows.drop("len"), tables, target="y", time="at")
    revised = model.revise(rows.drop("len"), tables, drop=list(model.features)[:1])
    for each in (model, revised):
        assert sentences(each) and not any("of cards" in words for words in sentences(each))


def test_dates_that_cannot_be_read_do_not_make_a_table_undated():
    days = [f"{1 + n % 12:02}/{1 + n % 11:02}/2022" for n in range(400)]
    with pytest.raises(pf.PlainfeatError, match="day or the month could come first"):
        read(patients(), {"forms": patients().select("patient", filled=pl.Series(days), pain="y")})


def lab_results(wait, seed, share=0.3):
    """Of some visits, each `wait` days later on average, as exported on day 600."""
    random, log = np.random.default_rng(seed), visits(seed=seed)
    ready = (log["seen"] - moments([0])[0]).dt.total_seconds().to_numpy() / 86_400 + wait * random.gamma(4, 0.25, 4000)
    results = log.select("visit_no", mg=random.gamma(2, 3, 4000)).filter((ready < 600) & (random.random(4000) < share))
    return {"visits": log, "results": results}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("wait", "share"), [(0, 0.3), (0, 0.03), (0, 1), (3, 1), (12, 0.3), (150, 0.3)])
def test_a_child_with_no_time_takes_its_parents_unless_the_newest_parents_are_waiting_for_it(wait, share, seed):
    schema = read(patients(), lab_results(wait, seed, share)).schema
    assert ("results" in schema.unused) == (wait > 0)


def test_a_childs_occasional_time_is_not_when_it_happened():
    tables = lab_results(0, 0, 1)
    redone = pl.when(pl.col("visit_no") % 9 == 0).then(tables["visits"]["seen"] + timedelta(5))
    spec = spec_of(read(patients(), {**tables, "results": tables["results"].with_columns(redone=redone)}), "results")
    assert spec.time == "seen"


def sessions(first_days, last_days, seed=0):
    """Patients attend each of some courses at times from its first day to its last."""
    random = np.random.default_rng(seed)
    days = random.uniform(0, 600, 30_000)
    course = random.integers(0, len(first_days), len(days))
    is_on = (first_days[course] <= days) & (days <= last_days[course])
    attended = pl.DataFrame({"patient": random.integers(1, 401, len(days)), "course_id": course}).filter(is_on)
    return {
        "attended": attended,
        "courses": pl.DataFrame({"course_id": range(len(first_days)), "opens": moments(first_days)}),
    }


def test_a_record_takes_a_linked_date_only_where_that_is_its_own():
    spread, old = np.linspace(0, 570, 40), np.linspace(-4000, 500, 40)
    assert spec_of(read(patients(), sessions(spread, spread + 20)), "attended").time == "opens"
    for first_days in (spread, old, old - 600):
        assert "attended" in read(patients(), sessions(first_days, first_days + 9000)).schema.unused


def forms(days, **more):
    return {
        "forms": pl.DataFrame({"patient": np.arange(1, 401), "filled": moments(days), "pain": patients()["y"], **more})
    }


@pytest.mark.parametrize("days", [(0, 600), (505, 520), (450, 520)], ids=["spread", "one late round", "at the end"])
@pytest.mark.parametrize("has_birth", [False, True])
def test_a_dated_record_tells_nothing_before_its_date(days, has_birth):
    random = np.random.default_rng(5)
    tables = forms(
        random.uniform(*days, 400), **({"born": moments(random.uniform(-20_000, -7_000, 400))} if has_birth else {})
    )
    rows = patients()
    model = pf.discover(rows, tables, target="y", time="at")
    is_early = (rows["at"] <= tables["forms"]["filled"]).to_numpy()
    predicted = model.predict(rows, tables)[is_early]
    assert np.mean((predicted - rows["y"].to_numpy()[is_early]) ** 2) > 0.8


def test_a_declared_lookup_and_one_with_only_old_or_planned_dates_are_known():
    tables = forms(np.random.default_rng(0).uniform(0, 600, 400))
    assert not spec_of(read(patients(), tables, schema=[pf.Lookup("forms", "patient")]), "forms").columns
    for days in ((-20_000, -7_000), (1_500, 4_000)):
        assert not spec_of(read(patients(), forms(np.random.default_rng(0).uniform(*days, 400))), "forms").columns


def test_a_date_of_last_change_dates_nothing_and_what_it_changed_is_left_out():
    random = np.random.default_rng(0)
    created, is_changed = random.uniform(-300, 150, 400), random.random(400) < 0.4
    changed = moments(np.where(is_changed, random.uniform(200, 600, 400), created))
    reading = read(patients(), forms(created, changed=changed, state=np.where(is_changed, "moved", "here")))
    assert {check.column for check in reading.problem.checks if check.left_out} >= {"changed", "state"}
    assert spec_of(reading, "forms").column("state").known == "filled"


@pytest.mark.parametrize(
    ("first", "step", "period"),
    [
        (date(2021, 1, 1), "1mo", "1mo"),
        (date(2015, 1, 1), "3mo", "3mo"),
        (date(2021, 1, 4), "1w", "1w"),
        (date(2021, 1, 3), "1w", "1w"),
        (date(2021, 1, 8), "1w", None),
        (date(2021, 1, 15), "1mo", None),
        (date(2021, 1, 1), "1d", None),
    ],
)
def test_records_on_the_first_days_of_periods_wait_for_their_ends(first, step, period):
    days = pl.DataFrame({"day": pl.date_range(first, date(2022, 9, 1), step, eager=True)})
    totals = patients(60).select("patient").join(days, how="cross")
    assert spec_of(read(patients(60), {"totals": totals}), "totals").period == period
    on_the_day = [pf.Events("totals", "patient", "day", period="1d")]
    assert spec_of(read(patients(60), {"totals": totals}, schema=on_the_day), "totals").period == "1d"


def test_the_users_own_feature_waits_for_a_period_too():
    months = pl.DataFrame({"month": pl.date_range(date(2021, 1, 1), date(2022, 9, 1), "1mo", eager=True)})
    totals = patients().select("patient").join(months, how="cross").with_columns(number=pl.col("month").dt.month())
    latest = pf.Events("totals", "patient", "month").latest("number")
    features = pf.fit({"latest": latest}, patients(), {"totals": totals}, target="y", time="at").features
    rows = pl.DataFrame({"patient": 1, "at": [date(2022, 5, 31), date(2022, 6, 1)]})
    assert features.compute(rows, {"totals": totals})["latest"].to_list() == [4, 5]


def test_a_sample_of_large_files_keeps_the_children(tmp_path, monkeypatch):
    tables = lab_results(0, 1, 1)
    mg = pf.Events("results", "visit_no", parent=pf.Events("visits", "patient", "seen")).last("90d").sum("mg")
    rows = patients().with_columns(
        y=pl.col("y") + pf.FeatureSet({"mg": mg}, time="at").compute(patients(), tables)["mg"]
    )
    for name, frame in tables.items():
        frame.write_parquet(tmp_path / f"{name}.parquet")
    monkeypatch.setenv("PLAINFEAT_MEMORY", "150KB")
    model = pf.discover(rows, {name: tmp_path / f"{name}.parquet" for name in tables}, target="y", time="at")
    assert "on a sample" in model.summary() and model.evaluate(rows, tables)["r2"] > 0.9
