"""A series with no key, its holidays, and the reference that it is set against."""

from datetime import date

import holidays
import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat import col

POST = pf.Events("post", key=None, time="Tag")
DAYS = pl.date_range(date(2017, 1, 1), date(2023, 12, 31), eager=True)


@pytest.fixture(scope="module")
def tables():
    is_off = np.array([day in holidays.country_holidays("DE", subdiv="BY", years=day.year) for day in DAYS])
    letters = 500 + 40 * DAYS.dt.weekday().cast(int).to_numpy() % 130 - 300 * is_off
    return {"post": pl.DataFrame({"Tag": DAYS, "letters": letters + np.random.default_rng(0).normal(0, 9, len(DAYS))})}


@pytest.fixture(scope="module")
def model(tables):
    return pf.discover(POST, tables, target=POST.next("1d").sum("letters"), holidays="DE-BY")


def test_the_search_finds_a_regions_holidays(model):
    assert "Whether the day is a public holiday in DE-BY" in [each.describe() for each in model.features.values()]
    assert model.findings.fresh.evaluation["r2"] > 0.95


def test_the_naive_reference_is_the_same_day_of_the_last_cycle(model):
    assert model.findings.fresh.references[0].label.startswith("Repeating the same day last")


def test_a_saved_model_keeps_its_own_holidays(model, tables, tmp_path, monkeypatch):
    model.save(tmp_path / "model.json")
    rows = model.eligible(tables, "2024-01-01")
    expected = model.predict(rows, tables)
    monkeypatch.delattr(holidays, "country_holidays")
    assert pf.load(tmp_path / "model.json").predict(rows, tables) == pytest.approx(expected)
    assert expected < 300


def test_distances_cross_the_ends_of_the_frozen_years_and_other_years_are_refused():
    day = col("day")
    features = pf.FeatureSet(
        {n: getattr(day, n)("FR", years=(2024, 2024)) for n in ("days_to_holiday", "days_since_holiday")}
    )
    rows = {"day": [date(2024, 1, 1), date(2024, 12, 31), None]}
    assert features.compute(rows).rows() == [(0, 0), (1, 6), (None, None)]
    with pytest.raises(pf.PlainfeatError, match="frozen for 2024 to 2024"):
        features.compute({"day": [date(2025, 1, 1)]})


@pytest.mark.parametrize(("place", "words"), [("Atlantis", "ISO code"), ("US-ZZ", "no region"), (7, "ISO code")])
def test_an_unknown_place_is_refused(place, words, tables):
    with pytest.raises(pf.PlainfeatError, match=words):
        col("day").is_holiday(place)
    with pytest.raises(pf.PlainfeatError, match=words):
        pf.discover(POST, tables, target=POST.next("1d").sum("letters"), holidays=place)


def test_a_series_that_grows_past_all_that_was_seen_is_still_followed():
    level = 100 + np.cumsum(np.random.default_rng(1).normal(0.3, 1, len(DAYS)))
    tables = {"post": pl.DataFrame({"Tag": DAYS, "letters": level})}
    model = pf.discover(POST, tables, target=POST.next("1d").sum("letters"))
    assert model.findings.fresh.evaluation["mae"] < 2


def test_a_smooth_trend_under_noise_is_followed_too():
    counts = np.random.default_rng(1).poisson(20 * np.exp(np.arange(len(DAYS)) / 1500))
    tables = {"post": pl.DataFrame({"Tag": DAYS, "letters": counts})}
    model = pf.discover(POST, tables, target=POST.next("1d").sum("letters"))
    assert abs(model.findings.fresh.evaluation["bias"]) < 2


def test_a_weekly_series_that_sinks_through_zero_is_still_followed():
    random = np.random.default_rng(2)
    level = np.linspace(120, -5, len(DAYS)) + np.cumsum(random.normal(0, 0.3, len(DAYS)))
    balance = level - 50 * (DAYS.dt.weekday() < 3).to_numpy() + random.normal(0, 2, len(DAYS))
    tables = {"post": pl.DataFrame({"Tag": DAYS, "balance": balance})}
    model = pf.discover(POST, tables, target=POST.next("1d").sum("balance"))
    assert model.findings.fresh.evaluation["r2"] > 0.9


@pytest.mark.parametrize(
    ("place", "day", "is_off"),
    [
        ("GB", date(2024, 4, 1), True),
        ("GB", date(2024, 1, 2), False),
        ("GB-SCT", date(2024, 4, 1), False),
        ("CH", date(2024, 3, 29), True),
        ("SE", date(2024, 2, 11), False),
    ],
)
def test_a_country_has_the_days_off_of_most_of_its_regions_and_no_plain_sundays(place, day, is_off):
    features = pf.FeatureSet({"off": col("day").is_holiday(place, years=(2020, 2030))})
    assert features.compute(pl.DataFrame({"day": [day]}))["off"].to_list() == [is_off]
