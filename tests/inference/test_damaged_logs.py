"""A damaged log costs the rows that it touches and no others, and a sound one costs none."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.api.requests.request import read_data
from plainfeat.checks.inputs.log_health import DailyRecords
from plainfeat.storage.options import Options

LOANS = pf.Events("ausleihen", key="leser", time="zeit")
WHEN, NEXT_MONTH = pl.col("zeit"), LOANS.next("1mo").count()
JUNE = WHEN.is_between(datetime(2022, 6, 1), datetime(2022, 7, 1))


def loans(days=730, each_day=12):
    """From 2021 on."""
    random = np.random.default_rng(0)
    seconds = np.sort(random.integers(0, days * 86_400, days * each_day))
    return pl.DataFrame(
        {
            "leser": random.integers(0, 60, len(seconds)),
            "zeit": np.datetime64("2021-01-01", "us") + seconds.astype("m8[s]"),
            "seiten": random.integers(50, 900, len(seconds)),
        }
    )


def read(log, rows=LOANS, target=NEXT_MONTH, own=(), **options):
    asked = Options(schema=[LOANS], **options)
    nodes = [feature.node for feature in own]
    return read_data(rows, {"ausleihen": log}, asked, target=target, own=nodes, infers_tables=not own).problem


def months_of(problem):
    return set(problem.rows.moment("at").dt.strftime("%Y-%m"))


def kinds_of(problem):
    return [finding.kind for finding in problem.checks]


def monthly_rows(first=date(2021, 4, 1), last=date(2022, 12, 1)):
    rows = pl.DataFrame({"at": pl.date_range(first, last, "1mo", eager=True)}).join(
        pl.DataFrame({"leser": range(60)}), how="cross"
    )
    return rows.with_columns(y=np.random.default_rng(0).normal(size=rows.height))


@pytest.mark.parametrize(
    "strays",
    [
        [datetime(2023, 2, 9)],
        [datetime(1970, 1, 1), datetime(2023, 5, 2), datetime(2099, 1, 1)],
        [datetime(1900, 1, 1)] * 300,
    ],
    ids=["one", "both ends", "a placeholder"],
)
def test_stray_dates_move_neither_snapshots_nor_settled_labels(strays):
    log = pl.concat([loans(), loans().head(len(strays)).with_columns(zeit=pl.Series(strays))])
    problem = read(log)
    assert months_of(problem) == months_of(read(loans()))
    assert kinds_of(problem) == ["stray dates"]
    assert str(strays[0].date()) in problem.checks[0].words
    assert pf.snapshots(LOANS, {"ausleihen": log})["at"].max() == datetime(2022, 12, 1)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_an_outage_costs_the_rows_whose_label_or_window_it_touches(zone):
    log = loans().filter(~JUNE).with_columns(WHEN.dt.replace_time_zone(zone))
    whole = months_of(read(loans()))
    assert whole - months_of(read(log, own=[LOANS.last("2mo").count()])) == {"2022-06", "2022-07", "2022-08"}
    assert whole - months_of(read(log, own=[LOANS.count()])) == {"2022-06"}


def test_the_search_keeps_its_windows_clear_of_an_outage():
    problem = read(loans().filter(~JUNE))
    at = problem.rows.moment("at")
    reach = timedelta(seconds=0.9 * problem.longest_window("ausleihen"))
    assert not at.is_between(datetime(2022, 6, 1), datetime(2022, 7, 1) + reach).any()
    assert len(problem) > 0.65 * len(read(loans()))
    assert "2022-06-01 to 2022-06-30" in problem.checks[0].words


def test_a_model_from_a_log_with_an_outage_is_not_bent_and_its_training_rows_stay_in_place():
    rows, features = monthly_rows(), {"recent": LOANS.last("1mo").count()}
    model = pf.fit(features, rows, {"ausleihen": loans().filter(~JUNE)}, target=NEXT_MONTH, time="at")
    sound = pf.fit(features, rows, {"ausleihen": loans()}, target=NEXT_MONTH, time="at")
    means = [each.predict(rows, {"ausleihen": loans()}).mean() for each in (model, sound)]
    assert means[0] == pytest.approx(means[1], rel=0.02)
    skipped = rows.filter(model.training_target.is_null())["at"].unique().sort().to_list()
    assert skipped == [date(2022, 6, 1), date(2022, 7, 1), date(2022, 12, 1)]


@pytest.mark.parametrize("new_ids", [False, True])
@pytest.mark.parametrize("copies", [2, 3])
def test_the_repeats_of_a_doubled_load_are_dropped(copies, new_ids):
    log = pl.concat([loans(), *[loans().filter(JUNE)] * (copies - 1)])
    problem = read(log.with_row_index("nr") if new_ids else log)
    assert problem.labels.equals(read(loans()).labels)
    assert kinds_of(problem) == ["doubled load"]


def test_a_log_that_was_loaded_twice_from_end_to_end_is_halved():
    assert read(pl.concat([loans(), loans()])).labels.equals(read(loans()).labels)


def test_rows_after_a_log_stops_are_skipped_or_refused():
    problem = read(loans(546), monthly_rows(), "y", time="at")
    assert max(months_of(problem)) == "2022-07"
    with pytest.raises(pf.PlainfeatError, match=r"stops on 2021-05-30.*2022-12-01.*check=False"):
        read(loans(150), monthly_rows(), "y", time="at")


def test_rows_before_a_log_begins_are_not_labelled_zero():
    assert min(months_of(read(loans(), monthly_rows(first=date(2020, 8, 1)), time="at"))) == "2021-01"


@pytest.mark.parametrize(("facts", "first"), [({}, "2021-01"), ({"observed_from": date(2020, 1, 1)}, "2020-08")])
def test_a_declared_end_says_nothing_about_the_start_of_a_log(facts, first):
    log = pf.Events("ausleihen", key="leser", time="zeit", observed_until=date(2023, 1, 1), **facts)
    rows, options = monthly_rows(first=date(2020, 8, 1)), Options(schema=[log], time="at")
    target = log.next("1mo").count()
    problem = read_data(rows, {"ausleihen": loans()}, options, target=target, own=[], infers_tables=True).problem
    assert min(months_of(problem)) == first


def test_check_false_and_exclude_take_a_log_as_it_is():
    log = pl.concat([loans(150), loans(150)])
    assert len(read(log, monthly_rows(), "y", time="at", check=False)) == monthly_rows().height
    assert not read(log, monthly_rows(), "y", time="at", exclude="ausleihen").checks


DAY, MONTH = WHEN.dt.ordinal_day(), WHEN.dt.month()
SOUND = {
    "closed at weekends and for Christmas": lambda log: log.filter(WHEN.dt.weekday() < 6, DAY.is_between(4, 355)),
    "closed each August": lambda log: log.filter(MONTH != 8),
    "two summers": lambda log: log.filter(MONTH.is_between(4, 9)),
    "weekly": lambda log: log.with_columns(WHEN.dt.truncate("1w")),
    "other readers after a gap": lambda log: log.filter(~JUNE).with_columns(
        pl.col("leser") + 100 * (datetime(2022, 6, 15) < WHEN)
    ),
    "scattered repeats": lambda log: pl.concat([log, log.gather_every(3)]),
    "two lines to a loan": lambda log: pl.concat([log, log.with_columns(pl.col("seiten") + 1)]).with_row_index("nr"),
    "nothing but a reader and a month": lambda log: log.select("leser", WHEN.dt.truncate("1mo")),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_log_loses_nothing(name):
    log = SOUND[name](loans())
    problem = read(log)
    assert not problem.checks
    assert problem.labels.equals(read(log, check=False).labels)


def outages_in(days):
    return DailyRecords(days, pl.zeros(len(days), eager=True), np.arange(len(days))).outages(days[:1])


def test_the_chance_pauses_of_a_sparse_log_are_no_outages():
    random, growing = np.random.default_rng(0), np.geomspace(0.03, 1.5, 600)
    assert not any(outages_in(np.arange(600).repeat(random.poisson(growing))) for _ in range(60))


def test_a_season_that_fades_out_and_in_again_is_no_outage():
    away = np.abs(np.arange(600) - 300)
    assert not outages_in(np.arange(600).repeat(np.where(away < 20, 0, np.where(away < 45, 20, 100))))
    assert outages_in(np.arange(600).repeat(np.where(away < 20, 0, 100)))


def test_a_short_pause_between_bursts_of_records_is_no_outage():
    days = np.delete(np.arange(300), range(100, 112))
    assert not outages_in(days.repeat(np.where(days % 10 == 0, 150, 10)))
    assert outages_in(days.repeat(10))


def test_a_week_without_records_is_an_outage_of_a_log_that_has_one_each_day():
    [outage] = outages_in(np.delete(np.arange(300), range(100, 107)))
    assert (outage.first, outage.last) == (100, 106)
