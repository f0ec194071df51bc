"""Lead times, plans, and forecasts of every period up to the lead time."""

import re
from datetime import date, datetime, timedelta

import holidays
import numpy as np
import polars as pl
import pytest
from backends.databases import DuckDB

import plainfeat as pf
from plainfeat import col

MEALS = pf.Events("meals", key="canteen", time="Tag")
MENUS = pf.Events("menus", key="canteen", time="Tag", scheduled=True)
DAYS, CANTEENS, NOW = pl.date_range(date(2021, 1, 4), date(2023, 6, 11), eager=True), 12, date(2023, 6, 2)
TARGET = MEALS.next("1d", after="9d").sum("served")


def sentences(model):
    return [feature.describe() for feature in model.features.values()]


@pytest.fixture(scope="module")
def log():
    """Meals follow each canteen's own week and level, the day's dish and public holidays."""
    random, off = np.random.default_rng(1), list(holidays.country_holidays("FR", years=range(2021, 2024)))
    sizes = pl.DataFrame({"canteen": [f"c{n:02}" for n in range(CANTEENS)], "size": np.geomspace(20, 400, CANTEENS)})
    log = sizes.join(DAYS.alias("Tag").to_frame(), how="cross")
    log = log.with_columns(dish=random.choice(["soup", "fish", "pizza"], log.height), noise=random.random(log.height))
    weekly = random.uniform(0.3, 1.5, (CANTEENS, 7))[:, DAYS.dt.weekday().to_numpy() - 1]
    weekly = (weekly * np.exp(random.normal(0, 0.01, weekly.shape).cumsum(axis=1))).ravel()
    factors = np.where(log["dish"] == "pizza", 1.6, 1) * np.where(log["Tag"].is_in(off), 0.3, 1)
    return log.with_columns(served=random.poisson(log["size"] * weekly * factors))


@pytest.fixture(scope="module")
def tables(log):
    meals = log.filter(pl.col("Tag") < NOW).select("canteen", "Tag", "served")
    return {"meals": meals, "menus": log.select("canteen", "Tag", "dish", "noise")}


@pytest.fixture(scope="module")
def model(tables):
    return pf.discover(MEALS, tables, target=TARGET, schema=[MENUS], holidays="FR")


def test_the_season_the_plan_and_the_holidays_are_those_of_the_predicted_day(model):
    told = "\n".join(sentences(model))
    assert "same weekday as 9 days ahead" in told
    assert "Dish on the day 9 days ahead, from menus" in told
    assert "Noise on the day" not in told
    assert "Whether the day 9 days ahead is a public holiday in FR" in told
    assert model.findings.fresh.evaluation["r2"] > 0.95


@pytest.mark.parametrize(
    ("feature", "words"),
    [
        (col("at").later("2w").weekday_name(), "Day of the week 2 weeks ahead"),
        (col("at").later("5h").hour(), "Hour of the day 5 hours ahead"),
        (col("at").later("1d").days_to_holiday("FR"), "Days from the day 1 day ahead to the next public holiday in FR"),
        (col("due_date").later("1mo").month(), "Month 1 month after due date"),
        (MEALS.next("7d", after="1w").count(), "Number of meals in the 7 days starting 1 week ahead"),
    ],
)
def test_a_lead_time_is_said_in_words(feature, words):
    assert feature.describe() == words


def test_the_naive_answer_repeats_the_predicted_weekday(model):
    assert "same weekday as 9 days ahead" in model.findings.fresh.references[0].label


def test_no_label_that_is_trained_on_ends_after_the_fresh_rows_begin(tables):
    own = {"recent": MEALS.last("7d").mean("served")}
    fitted = pf.fit(own, MEALS, tables, target=TARGET, test="2023-01-01", refit=False)._predictor.trained_on()
    assert fitted.problem.batch(fitted.fitted.rows).at.max() == datetime(2023, 1, 1) - timedelta(days=10)


def test_a_forecast_has_each_day_up_to_the_lead_time(model, tables, log):
    ahead, truth = model.forecast(tables, NOW), log.filter(pl.col("Tag") >= NOW)
    assert ahead.columns == ["canteen", "start", "prediction", "low", "high"]
    assert ahead.select("canteen", pl.col("start").dt.date()).rows() == truth.select("canteen", "Tag").rows()
    rows = truth.select("canteen", at=pl.col("Tag") - timedelta(days=9))
    np.testing.assert_allclose(ahead["prediction"], model.predict(rows, tables))
    np.testing.assert_allclose(ahead["low", "high"].to_numpy(), model.predict_interval(rows, tables, 0.8))
    assert truth["served"].is_between(ahead["low"], ahead["high"]).mean() == pytest.approx(0.8, abs=0.1)


def test_a_forecast_reads_nothing_after_now_and_comes_back_in_the_logs_kind_of_frame(model, tables, log):
    later = {"meals": log.select("canteen", "Tag", "served").to_pandas(), "menus": tables["menus"]}
    ahead = model.forecast(later, "2023-06-02", coverage=None)
    assert list(ahead.columns) == ["canteen", "start", "prediction"]
    np.testing.assert_allclose(ahead["prediction"].to_numpy(), model.forecast(tables, NOW)["prediction"])


def test_saved_prepared_partitioned_and_sql_models_agree(model, tables, tmp_path, monkeypatch):
    rows = model.eligible(tables, NOW)
    expected, ahead = model.predict_interval(rows, tables), model.forecast(tables, NOW)
    model.save(tmp_path / "model.json")
    loaded = pf.load(tmp_path / "model.json")
    assert loaded.question == model.question
    assert loaded.forecast(tables, NOW).equals(ahead)

    prepared = loaded.prepare(tables | {"menus": tables["menus"].filter(pl.col("Tag") < NOW)})
    prepared.add({"menus": tables["menus"].filter(pl.col("Tag") >= NOW)})
    np.testing.assert_allclose(prepared.predict_interval(rows), expected)
    np.testing.assert_allclose(prepared.predict_interval(rows.row(3, named=True)), expected[3:4])

    scored = DuckDB().run(loaded.to_sql(coverage=0.9), tables | {"rows": rows.with_row_index("id")}).sort("id")
    np.testing.assert_allclose(scored["low", "high"].to_numpy(), expected)

    monkeypatch.setenv("PLAINFEAT_MEMORY", "200KB")
    for name, table in tables.items():
        table.write_parquet(tmp_path / f"{name}.parquet")
    from_files = loaded.forecast({name: tmp_path / f"{name}.parquet" for name in tables}, NOW)
    np.testing.assert_allclose(from_files["high"], ahead["high"])


def test_a_plan_that_stops_short_of_the_lead_time_is_refused(model, tables):
    short = tables["menus"].filter(pl.col("Tag") < DAYS[-1])
    with pytest.raises(pf.PlainfeatError, match=r'"menus" has no record after 2023-06-10, .* up to 2023-06-11'):
        model.forecast(tables | {"menus": short}, NOW)


def test_a_plan_needs_no_past_if_only_its_future_is_read(tables):
    own = {"dish": MENUS.next("1d", after="9d").latest("dish"), "recent": MEALS.last("28d").mean("served")}
    model = pf.fit(own, MEALS, tables, target=TARGET)
    assert repr(model.history["menus"]) == "the plan for the next 10 days"
    coming = tables | {"menus": tables["menus"].filter(pl.col("Tag") >= NOW)}
    assert model.forecast(coming, NOW).equals(model.forecast(tables, NOW))


def test_the_report_draws_series_only_when_it_is_given_tables(model, tables, tmp_path):
    model.report(tmp_path / "plain.html")
    model.report(tmp_path / "drawn.html", tables=tables, now=NOW)
    plain, drawn = ((tmp_path / name).read_text(encoding="utf-8") for name in ("plain.html", "drawn.html"))
    assert 'data-kind="forecast"' not in plain
    ranked = model.forecast(tables, NOW).group_by("canteen").agg(pl.sum("prediction")).sort("prediction")["canteen"]
    assert re.findall(r"<figcaption>Canteen (\w+)", drawn) == ranked.gather([11, 7, 4, 0]).to_list()


def test_the_outcome_is_not_read_from_a_plan_that_holds_it(log, tables):
    leaky = tables | {"menus": log.select("canteen", "Tag", "dish", takings=4.5 * pl.col("served"))}
    model = pf.discover(MEALS, leaky, target=TARGET, schema=[MENUS], max_features=3)
    assert "takings" not in " ".join(sentences(model)).lower()
    assert '"menus" is declared as known ahead, and its total "takings"' in model.summary(500)


def test_a_plan_that_is_not_declared_is_pointed_out_and_not_read_ahead(model, tables):
    undeclared = pf.discover(MEALS, tables, target=TARGET, max_features=2)
    assert "from menus" not in " ".join(sentences(undeclared))
    assert [any("scheduled=True" in note for note in each.findings.notes) for each in (undeclared, model)] == [
        True,
        False,
    ]


def test_a_target_that_is_always_known_is_refused(tables):
    with pytest.raises(pf.PlainfeatError, match="always known"):
        pf.discover(MENUS, tables, target=MENUS.next("1d").sum("noise"))


@pytest.fixture(scope="module")
def stays():
    """Rooms are booked up to 40 days ahead. The export is of 1 March 2024."""
    random, nights = np.random.default_rng(2), np.arange("2023-01-01", "2024-04-10", dtype="M8[D]")
    hotel, night = np.repeat(np.arange(25), len(nights)), np.tile(nights, 25)
    each = np.repeat(np.arange(len(night)), random.poisson(random.gamma(2, 5, len(night))))
    stays = {"hotel": hotel[each], "night": night[each], "made": night[each] - random.integers(0, 40, len(each))}
    # Rooms that are booked together share a party, which the search would roll up in any other log.
    parties = pl.struct("hotel", "night").rank("dense")
    return pl.DataFrame(stays).with_columns(party_id=parties).filter(pl.col("made") < date(2024, 3, 1))


def test_bookings_so_far_predict_the_final_number_which_is_not_settled_until_the_night(stays):
    bookings = pf.Events("bookings", key="hotel", time="night", known="made", scheduled=True)
    tables, ahead = {"bookings": stays}, bookings.next("1d", after="14d").count()
    model = pf.discover(bookings, tables, target=ahead, max_features=2)
    assert next(iter(model.features.values())).describe() == ahead.describe()
    # About two thirds are on the books by then, so a perfect score would be a leak.
    assert 0.8 < model.findings.fresh.evaluation["r2"] < 0.97
    assert model._predictor.trained_on().problem.batch().at.max() == datetime(2024, 2, 15)
    assert model.forecast(tables, "2024-03-01").height == 25 * 15
    then = {"bookings": stays.filter(pl.col("made") < date(2024, 1, 10))}
    assert model.forecast(then, "2024-01-10").equals(model.forecast(tables, "2024-01-10"))


def test_a_price_list_gives_the_price_in_force_in_the_predicted_week():
    random, weeks = np.random.default_rng(3), np.arange("2022-01-03", "2024-01-01", 7, dtype="M8[D]")
    changes = (random.random((40, len(weeks))) < 0.3) | (np.arange(len(weeks)) == 0)
    log = pl.DataFrame({"sku": np.repeat(np.arange(40), len(weeks)), "from": np.tile(weeks, 40)})
    log = log.with_columns(price=pl.when(pl.Series(changes.ravel())).then(random.uniform(5, 15, log.height)))
    sold = log.with_columns(n=300 - 15 * pl.col("price").forward_fill() + random.normal(0, 5, log.height))
    sales, prices = pf.Events("sales", key="sku", time="from"), pf.Versions("prices", "sku", "from", scheduled=True)
    tables = {"sales": sold.drop("price"), "prices": log.drop_nulls()}
    model = pf.discover(sales, tables, target=sales.next("1w", after="2w").sum("n"), schema=[prices])
    assert sentences(model)[0] == "Price in force in the week starting 2 weeks ahead"
    assert model.findings.fresh.evaluation["r2"] > 0.97


def test_one_hourly_series_in_a_zone_is_forecast_across_a_clock_change():
    hours = pl.datetime_range(datetime(2024, 1, 15), datetime(2024, 3, 30, 21), "1h", time_zone="CET", eager=True)
    load = (
        50 + 20 * np.sin(hours.dt.hour().to_numpy() / 24 * 2 * np.pi) + np.random.default_rng(0).normal(size=len(hours))
    )
    grid, tables = pf.Events("grid", key=None, time="t"), {"grid": pl.DataFrame({"t": hours, "load": load})}
    model = pf.discover(grid, tables, target=grid.next("1h", after="5h").mean("load"))
    ahead = model.forecast(tables, "2024-03-30T22:00")
    assert ahead["start"].dt.hour().to_list() == [22, 23, 0, 1, 3, 4]
    wanted = 50 + 20 * np.sin(ahead["start"].dt.hour().to_numpy() / 24 * 2 * np.pi)
    np.testing.assert_allclose(ahead["prediction"], wanted, atol=3)


def test_a_numeric_clock_takes_a_lead_time_a_plan_and_a_class():
    random = np.random.default_rng(4)
    log = pl.DataFrame({"rig": np.repeat(np.arange(30), 80), "run": np.tile(np.arange(80), 30)})
    log = log.with_columns(load=random.uniform(0, 1, log.height))
    runs, duties = (pf.Events(n, "rig", "run", time_unit="run", scheduled=n == "duties") for n in ("runs", "duties"))
    tables = {"runs": log.select("rig", "run", heat=pl.col("load") + random.normal(0, 0.2, log.height)), "duties": log}
    model = pf.discover(runs, tables, target=runs.next(1, after=3).max("heat") > 0.5, schema=[duties])
    ahead = model.forecast(tables, 60)
    assert ahead.columns == ["rig", "start", "prediction", "chance_false", "chance_true"]
    loads = log.filter(pl.col("run").is_between(60, 63))
    assert ahead["rig", "start"].rows() == loads["rig", "run"].rows()
    assert (ahead["prediction"] == (loads["load"] > 0.5)).mean() > 0.9


@pytest.mark.parametrize(
    ("length", "lead", "starts"),
    [("1w", "10d", ["05-04", "05-11"]), ("1mo", "2mo", ["05-01", "06-01", "07-01"]), ("1d", "0d", ["05-01"])],
)
def test_the_last_period_is_the_one_at_the_lead_time(tables, length, lead, starts):
    target = MEALS.next(length, after=lead).sum("served")
    model = pf.fit({"recent": MEALS.last("28d").mean("served")}, MEALS, tables, target=target)
    ahead = model.forecast(tables, "2023-05-01", check=False)
    assert ahead["start"].unique().sort().dt.strftime("%m-%d").to_list() == starts


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: MEALS.next("1d", after="-2d"), "A lead time is a whole number"),
        (lambda: MEALS.same_period("1d", "1w", just_past=True, after="2d"), "takes no after"),
        (lambda: pf.FeatureSet({"x": MEALS.next("1d").count()}, time="at"), "scheduled=True"),
        (lambda: pf.Events("x", "k", "t", scheduled=True, known="2d"), "when each record was announced"),
        (lambda: pf.Events("x", "k", None, scheduled=True), "needs a time"),
        (lambda: pf.Events("x", "k", "t", scheduled="yes"), "True or False"),
        (lambda: pf.Events("x", "k", parent=MEALS, scheduled=True), "no parent"),
        (lambda: MENUS.rollup("weeks", by="dish"), "can't be rolled up"),
        (lambda: MENUS.next("1d").time_since_latest(), "can't follow next"),
    ],
)
def test_a_mistake_is_refused_in_words(mistake, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        mistake()


def test_a_model_of_supplied_rows_has_no_forecast():
    rows = pl.DataFrame({"x": np.arange(200.0), "y": np.arange(200.0) % 17})
    with pytest.raises(pf.PlainfeatError, match="use predict"):
        pf.fit({"x": col("x")}, rows, target="y").forecast({}, NOW)


def test_find_leaks_lets_a_function_read_a_plan_once_it_is_announced(stays):
    bookings = pf.Events("bookings", key="hotel", time="night", known="made", scheduled=True)
    rows = pl.DataFrame({"hotel": range(10), "at": [date(2023, 3 + n, 5) for n in range(10)]})

    def function(rows, tables):
        pairs = rows.join(tables["bookings"], on="hotel", how="left", maintain_order="left")
        is_coming = pl.col("night") > pl.col("at")
        counts = {"so_far": (is_coming & (pl.col("made") < pl.col("at"))).sum(), "final": is_coming.sum()}
        return pairs.group_by("hotel", maintain_order=True).agg(**counts).drop("hotel")

    assert list(pf.find_leaks(function, rows, {"bookings": stays}, time="at", schema=[bookings]).leaks) == ["final"]


def test_one_seller_that_dwarfs_the_rest_does_not_empty_the_model():
    random, days = np.random.default_rng(0), pl.date_range(date(2023, 1, 2), date(2024, 6, 30), eager=True)
    levels = (
        np.r_[3_000, random.lognormal(2, 1, 39)][:, None] * np.array([1, 1, 1, 1, 1.4, 1.8, 0.6])[np.arange(546) % 7]
    )
    units = random.poisson(levels * random.gamma(30, 1 / 30, levels.shape)).ravel()
    log = pl.DataFrame({"kiosk": np.repeat(np.arange(40), 546), "tag": pl.concat([days] * 40), "menge": units})
    sales = pf.Events("sales", key="kiosk", time="tag")
    fresh = pf.discover(sales, {"sales": log}, target=sales.next("1d").sum("menge")).findings.fresh
    assert fresh.evaluation["r2"] > fresh.references[0].evaluation["r2"] > 0.8
