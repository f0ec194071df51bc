from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from checks.planted import PLANS, VISITS

import plainfeat as pf
from plainfeat.checks.history import needs_by_name

AT = datetime(2025, 6, 1)
WHEN = pl.col("visited_at")


@pytest.fixture(scope="module")
def rows(world):
    return world.later.filter(pl.col("at") == AT)


@pytest.fixture(scope="module")
def yearly(world):
    return pf.fit({"visits": VISITS.last("365d").count()}, world.rows, world.tables, "spend", time="at")


def only(world, *conditions):
    return world.with_visits(world.tables["visits"].filter(*conditions)).tables


def test_a_model_states_the_history_that_it_needs(world, model, yearly):
    assert (repr(yearly.history["visits"]), yearly.history["visits"].days) == ("the last 365 days", 365)
    assert (repr(model.history["visits"]), model.history["visits"].days) == ("all history", None)
    features = [VISITS.last("30d").count().ratio_to_earlier(), VISITS.last_events(5).mean("amount")]
    need = pf.fit(features, world.rows, world.tables, "spend", time="at").history["visits"]
    assert repr(need) == "the last 60 days and the latest 5 matching records, however old"
    features = [VISITS.last("1h").count(), VISITS.last("20h").count()]
    assert repr(needs_by_name([each.node for each in features])["visits"]) == "the last 20 hours"


def test_an_export_that_stopped_weeks_ago_is_refused(world, yearly, rows):
    tables = only(world, AT - timedelta(days=21) > WHEN)
    for score in (yearly.predict, yearly.explain, yearly.evaluate, lambda r, t: yearly.prepare(t).predict(r[:1])):
        with pytest.raises(pf.PlainfeatError, match=r'"visits" has no record after 2025-05-10.* up to 2025-05-31'):
            score(rows, tables)


def test_thirty_days_are_refused_for_a_year_or_for_all_history(world, model, yearly, rows):
    tables = only(world, AT - timedelta(days=30) <= WHEN)
    with pytest.raises(pf.PlainfeatError, match="no record before 2025-05-02, but the features need the last 365 days"):
        yearly.predict(rows, tables)
    with pytest.raises(pf.PlainfeatError, match="need all history"):
        model.predict(rows, tables)


def test_stated_coverage_is_taken_at_its_word(world, yearly, rows):
    tables = only(world, WHEN.is_between(AT - timedelta(days=60), AT - timedelta(days=21)))
    for coverage in ("complete", {"visits": "complete"}, {"visits": ("2024-06-01", date(2025, 5, 31))}):
        assert len(yearly.with_coverage(coverage).predict(rows, tables)) == rows.height
    with pytest.raises(pf.PlainfeatError, match="stated to be whole up to 2025-05-30"):
        yearly.with_coverage({"visits": (None, "2025-05-30")}).predict(rows, world.tables)
    with pytest.raises(pf.PlainfeatError, match="stated to be whole from 2025-01-01"):
        yearly.with_coverage({"visits": ("2025-01-01", None)}).predict(rows, world.tables)
    with pytest.raises(pf.PlainfeatError, match="no record after"):
        yearly.predict(rows, tables)


@pytest.mark.parametrize("coverage", [{"visit": "complete"}, {"visits": "2024"}, {"visits": (AT, date.min)}, True])
def test_a_statement_that_makes_no_sense_is_refused(yearly, coverage):
    with pytest.raises(pf.PlainfeatError):
        yearly.with_coverage(coverage)


@pytest.mark.parametrize(
    "kept",
    [
        pytest.param((pl.col("customer") == 3) & (datetime(2024, 9, 1) > WHEN), id="one quiet customer"),
        pytest.param((pl.col("customer") < 5) & (datetime(2025, 5, 1) < WHEN), id="a few newcomers"),
        pytest.param(pl.int_range(pl.len()) % 5_000 == 0, id="a few records"),
        pytest.param(pl.lit(False), id="no records"),
        pytest.param(WHEN < AT, id="up to the end of last month"),
        pytest.param(AT - timedelta(days=4) > WHEN, id="a long weekend behind"),
        pytest.param(AT - timedelta(days=365) <= WHEN, id="just the window"),
    ],
)
def test_a_short_log_that_may_be_whole_is_scored(world, yearly, rows, kept):
    tables = only(world, kept)
    rows = rows if tables["visits"].height > 1_000 else rows.head(5)
    assert len(yearly.predict(rows, tables)) == rows.height


def test_rows_from_the_start_of_the_fitted_log_are_scored(world, model, yearly, rows):
    early = rows.with_columns(at=pl.lit(datetime(2024, 1, 3))).filter(pl.col("customer") % 4 == 0)
    for each in (model, yearly):
        assert len(each.predict(early, only(world, pl.col("customer") % 4 == 0))) == early.height


def test_the_previous_calendar_month_needs_nothing_of_this_one(world, rows):
    model = pf.fit([VISITS.previous_calendar("month").count()], world.rows, world.tables, "spend", time="at")
    model.predict(rows.with_columns(at=pl.lit(datetime(2025, 6, 28))), only(world, WHEN < AT))


def test_versions_and_a_log_observed_from_its_start_are_not_cut_short(world, rows):
    start = AT - timedelta(days=30)
    visits = pf.Events("visits", "customer", "visited_at", observed_from="since")
    features = [PLANS.current("plan"), visits.last("365d").rate(per="7d")]
    model = pf.fit(features, world.rows.with_columns(since=datetime(2024, 1, 1)), world.tables, "spend", time="at")
    old_plans = world.tables["plans"].filter(pl.col("changed_at") < datetime(2024, 6, 1))
    model.predict(rows.with_columns(since=start), only(world, start <= WHEN) | {"plans": old_plans})


@pytest.mark.parametrize(
    ("days_of_the_year", "each_day"),
    [(range(350, 351), 200), (range(90, 300), 5), (range(0, 365, 30), 1)],
    ids=["once a year", "with an off-season", "sparse"],
)
def test_a_log_may_be_as_silent_as_it_was_at_fit(days_of_the_year, each_day):
    random = np.random.default_rng(0)
    days = [date(year, 1, 1) + timedelta(day) for year in range(2018, 2024) for day in days_of_the_year] * each_day
    log = pl.DataFrame({"customer": random.integers(0, 100, len(days)), "visited_at": days})
    rows = pl.DataFrame(
        [(n, date(year, 12, 1), random.normal()) for year in (2020, 2021, 2022) for n in range(100)],
        ["customer", "at", "y"],
        orient="row",
    )
    model = pf.fit([VISITS.last("1y").count()], rows, {"visits": log}, "y", time="at")
    for at in (date(2023, 3, 25), date(2023, 12, 1)):
        model.predict(rows.with_columns(at=at), {"visits": log.filter(WHEN.is_between(at - timedelta(365), at))})
    if each_day > 1:
        with pytest.raises(pf.PlainfeatError, match="no record after"):
            model.predict(rows.with_columns(at=date(2027, 1, 1)), {"visits": log})


def calls(days, closed=()):
    """Of 200 lines, in office hours. Days count from the start of 2023."""
    random = np.random.default_rng(0)
    day = random.choice(np.setdiff1d(np.arange(days), closed), 60 * days)
    seconds = day * 86_400 + random.integers(8 * 3_600, 18 * 3_600, len(day))
    times = np.datetime64("2023-01-01", "us") + seconds.astype("m8[s]")
    return pl.DataFrame({"customer": random.integers(0, 200, len(day)), "visited_at": times})


def fitted_on(log, feature):
    return pf.fit([feature], VISITS, {"visits": log}, VISITS.next("1mo").count())


def everyone(at):
    return pl.DataFrame({"customer": range(200), "at": at})


def test_a_week_at_the_years_end_is_missed_unless_the_fit_saw_such_a_closure():
    rows, feature = everyone(datetime(2025, 1, 1)), VISITS.last("90d").count()
    always_open, closing = calls(724), calls(724, closed=range(358, 366))
    with pytest.raises(pf.PlainfeatError, match="no record after 2024-12-24"):
        fitted_on(always_open, feature).predict(rows, {"visits": always_open})
    assert len(fitted_on(closing, feature).predict(rows, {"visits": closing})) == 200


def test_how_stale_a_log_may_be_depends_on_the_window():
    log, rows = calls(400), everyone(datetime(2024, 2, 7))
    assert len(fitted_on(log, VISITS.last("7d").count()).predict(rows, {"visits": log})) == 200
    short = fitted_on(log, VISITS.last("2d").count())
    for score in (
        lambda: short.predict(rows, {"visits": log}),
        lambda: short.prepare({"visits": log}).predict(rows[:1]),
    ):
        with pytest.raises(pf.PlainfeatError, match="no record after 2024-02-04"):
            score()


def test_a_night_is_no_gap_even_for_a_window_of_an_hour():
    log = calls(400)
    model = fitted_on(log, VISITS.last("1h").count())
    assert len(model.predict(everyone(datetime(2024, 2, 5, 8)), {"visits": log})) == 200
    with pytest.raises(pf.PlainfeatError, match=r"no record after 2024-02-04 17:\d\d.* up to 2024-02-05 23:00"):
        model.predict(everyone(datetime(2024, 2, 5, 23)), {"visits": log})


def test_an_export_may_lack_the_records_that_are_not_known_yet():
    log, late = calls(400), pf.Events("visits", "customer", "visited_at", known="10d")
    model = pf.fit([late.last("30d").count()], late, {"visits": log}, late.next("1mo").count())
    assert len(model.predict(everyone(datetime(2024, 2, 15)), {"visits": log})) == 200
    with pytest.raises(pf.PlainfeatError, match="no record after"):
        model.predict(everyone(datetime(2024, 2, 25)), {"visits": log})


def test_a_stale_log_does_not_just_leave_nobody_eligible(world):
    target, active = VISITS.next("1mo").count(), VISITS.last("30d").count() > 0
    model = pf.fit([VISITS.last("30d").sum("amount")], VISITS, world.tables, target, where=active)
    assert model.eligible(world.tables, "2025-07-01").height > 0
    with pytest.raises(pf.PlainfeatError, match="no record after"):
        model.eligible(world.tables, "2026-01-01")
