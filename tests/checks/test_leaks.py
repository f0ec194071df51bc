from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from checks.classic_leaks import FUNCTIONS, SCHEMA, as_pandas, leaks_in, world

import plainfeat as pf

VISITS = pl.DataFrame({"customer": ["a", "a", "b"], "day": [date(2024, 1, 9), date(2024, 3, 5), date(2024, 1, 2)]})
ROWS = pl.DataFrame({"customer": ["b", "a"], "at": [datetime(2024, 2, 1)] * 2})


def total(rows, tables):
    counts = tables["visits"].group_by("customer").len("visits")
    return rows.join(counts, on="customer", how="left", maintain_order="left")


@pytest.mark.parametrize("function", FUNCTIONS)
def test_classic_leaks_are_caught_and_their_honest_twins_are_not(function):
    report = leaks_in(function, seed=0, row_count=400)
    assert {name: leak.table for name, leak in report.leaks.items()} == FUNCTIONS[function][1]


def test_a_finding_names_the_column_the_table_and_a_row():
    report = pf.find_leaks(total, ROWS, {"visits": VISITS})
    leak = report.leaks["visits"]
    assert (leak.table, leak.row, leak.example["customer"], leak.value, leak.known_value) == ("visits", 1, "a", 2, 1)
    assert report
    with pytest.raises(AssertionError, match="'visits' leaks from 'visits': it reads records from after"):
        report.assert_none()


def test_plainfeats_own_features_pass():
    visits, payments, plans, customers = SCHEMA
    features = {
        "rating": visits.last("90d").mean("rating"),
        "payments": payments.last("7d").count(),
        "plan": plans.current("plan"),
        "left": customers["left_at"],
    }
    report = pf.find_leaks(pf.FeatureSet(features, "at").compute, *world(0, 300), schema=SCHEMA)
    report.assert_none()
    assert not report
    assert (report.columns, report.times) == (tuple(features), 20)


def test_files_stay_files(tmp_path):
    VISITS.write_csv(path := tmp_path / "visits.csv")

    def from_file(rows, tables):
        assert isinstance(tables["visits"], Path)
        return total(rows, {"visits": pl.read_csv(tables["visits"])})

    assert list(pf.find_leaks(from_file, ROWS, {"visits": path}).leaks) == ["visits"]
    assert pl.read_csv(path).height == 3


def test_a_function_may_change_its_inputs_and_give_one_series():
    rows, visits = as_pandas(ROWS).set_axis([40, 7]), as_pandas(VISITS)

    def careless(rows, tables):
        return rows["customer"].map(tables["visits"].pop("customer").value_counts()).rename("visits")

    assert pf.find_leaks(careless, rows, {"visits": visits}).leaks["visits"].row == 1
    assert "customer" in visits


def test_a_pivots_column_for_a_later_category_is_no_leak():
    def pivoted(rows, tables):
        return pl.DataFrame({f"month_{day.month}": [0] * len(rows) for day in tables["visits"]["day"]})

    assert not pf.find_leaks(pivoted, ROWS, {"visits": VISITS})


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda rows, tables: rows.head(1), "gave 1 rows for 2"),
        (lambda rows, tables: rows.sort("customer"), "changes the order"),
        (lambda rows, tables: {"noise": np.random.default_rng().random(2)}, 'different values of "noise"'),
        (lambda rows, tables: rows.with_columns(last=tables["visits"]["day"][2]), "failed at 1 of 1"),
        ("total", "takes a function"),
    ],
)
def test_a_function_that_cannot_be_tested_is_refused(function, words):
    with pytest.raises(pf.PlainfeatError, match=words):
        pf.find_leaks(function, ROWS, {"visits": VISITS})
