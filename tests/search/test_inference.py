from datetime import datetime

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.inference.columns.cleaning import find_sentinels
from plainfeat.inference.columns.kinds import infer_kind
from search.made_up import gym, reasons_left_out, sentences

RANDOM = np.random.default_rng(0)
FLIGHTS = RANDOM.choice(400, 20_000, p=RANDOM.dirichlet(np.ones(400))) + 100


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("order_id", np.arange(500), "record id"),
        ("CustomerID", RANDOM.integers(0, 100, 500), "entity id"),
        ("service", FLIGHTS, "entity id"),
        ("region_code", RANDOM.integers(1, 5, 500), "category"),
        ("colour", RANDOM.choice(["red", "blue"], 500), "category"),
        ("active", RANDOM.integers(0, 2, 500), "flag"),
        ("number_of_rooms", RANDOM.integers(1, 9, 500), "count"),
        ("hits", RANDOM.geometric(0.2, 500) - 1, "count"),
        ("amount", RANDOM.lognormal(size=500), "amount"),
        ("UnitPrice", RANDOM.lognormal(size=500), "level"),
        ("place", RANDOM.integers(1, 21, 5_000), "level"),
        ("wait_minutes", RANDOM.lognormal(size=500), "duration"),
        ("delay", RANDOM.normal(size=500), "level"),
        ("pickup_lat", RANDOM.uniform(40, 41, 500), "coordinate"),
        ("note", [f"the parcel {n} came late again" for n in range(500)], "text"),
    ],
)
def test_a_kind_follows_from_type_values_and_name(name, values, kind):
    assert infer_kind(name, pl.Series(values)) == kind


@pytest.mark.parametrize(
    ("values", "extra", "codes"),
    [(range(20, 70), -1, (-1,)), (range(20, 70), 999, (999,)), (range(20, 90), 99, ()), (range(12), -1, ())],
)
def test_only_a_value_well_apart_is_a_special_code(values, extra, codes):
    assert find_sentinels(np.array([*values, extra] * 5, float)) == codes


def test_undeclared_tables_are_inferred_and_the_reading_is_shown():
    rows, tables = gym()
    random = np.random.default_rng(0)
    visits = tables["visits"].with_columns(club_id=random.integers(0, 4, tables["visits"].height))
    clubs = pl.DataFrame({"id": range(4), "district": ["north", "north", "south", "south"]})
    people = tables["plans"].select("customer", "plan", joined=pl.lit(datetime(2020, 1, 1, 9)))
    model = pf.discover(rows, {"visits": visits, "clubs": clubs, "people": people}, "spend", horizon="1mo")
    assert model.findings.tables == (
        'Read "people" as facts that never change, one record for each "customer".',
        'Read "visits" as events of each "customer", known from "visited_at", linked to "clubs" by "club_id".',
        'Read "clubs" as facts that never change, one record for each "id".',
    )
    assert sentences(model) == ["Number of visits in the previous calendar month", "Plan"]
    assert model.findings.assumed_known == ("people.plan",)


def test_what_is_filled_in_along_with_a_closing_date_is_known_from_then():
    rows, tables = gym()
    is_closed = pl.col("customer") % 2 == 0
    closing = {"closed_at": pl.when(is_closed).then(datetime(2030, 1, 1, 9)), "why": pl.when(is_closed).then("plan")}
    model = pf.discover(rows, {"people": tables["plans"].select("customer", "plan", **closing)}, "spend", horizon="1mo")
    assert sentences(model) == ["Plan"]
    assert "never known" in reasons_left_out(model)["why"] and 'until "closed_at"' in model.findings.tables[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda visits: visits.with_columns(logged_at="visited_at"),
            '2 columns of times: "visited_at" and "logged_at"',
        ),
        (lambda visits: visits.rename({"customer": "who"}), "no key in common"),
        (
            lambda visits: visits.drop("visited_at").unique("customer").vstack(visits.drop("visited_at")[:3]),
            "no column of times",
        ),
    ],
)
def test_where_two_readings_are_possible_the_error_names_the_choice(change, message):
    rows, tables = gym(customers=50)
    with pytest.raises(pf.PlainfeatError, match=message):
        pf.discover(rows, {"visits": change(tables["visits"])}, "spend", time="at")
