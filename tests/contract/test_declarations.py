"""What each aggregate declares about itself is true. A new aggregate gets these tests from its declaration."""

import math
import random
from datetime import datetime, timedelta

import duckdb
import polars as pl
import pytest
from reference import catalogue
from reference.agreement import agree

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.rules import AGGREGATES, Uses
from plainfeat.search.patterns.events.measures import break_ties_by_value, depends_on_row_order

pytestmark = pytest.mark.parametrize("name", AGGREGATES)

EVENTS = pf.Events("events", key="id", time="t")
ARGUMENTS = {"number": col("x"), "value": col("x"), "condition": col("x") > 1}
START, AT, KEYS = datetime(2024, 3, 1), datetime(2024, 4, 1), 60


def make_records(start: datetime = START) -> pl.DataFrame:
    """Return records over four weeks, three at each time. Some keys have a few records, and others have many."""
    generator = random.Random(str(start))
    records = [
        {"id": key, "t": start + timedelta(days=day), "x": generator.choice([1.0, 2.0, 2.0, 3.0, 7.0])}
        for key in range(KEYS)
        for day in generator.sample(range(28), 1 + key % 12)
        for _ in range(3)
    ]
    return pl.DataFrame(records)


RECORDS = make_records()


def example(name: str, window: str = "50d") -> pf.Feature:
    return next(f for f in catalogue.aggregates_of(EVENTS.last(window), ARGUMENTS) if f.node.function == name)


def values(feature: pf.Feature, records: pl.DataFrame = RECORDS, at: datetime = AT) -> list:
    rows = pl.DataFrame({"id": range(KEYS), "at": at})
    return pf.FeatureSet({"f": feature}, time="at").compute(rows, {"events": records})["f"].to_list()


def differ(before: list, after: list) -> bool:
    return not all(map(agree, before, after))


def shuffled(records: pl.DataFrame) -> pl.DataFrame:
    return records.sample(fraction=1, shuffle=True, seed=0)


def test_shuffling_the_log_changes_it_only_if_it_declares_that_it_uses_order(name):
    changes = differ(values(example(name)), values(example(name), shuffled(RECORDS)))
    assert changes == AGGREGATES[name].depends_on_order, f"Correct Uses.ORDER in the declaration of {name}."


def test_shuffling_the_log_never_changes_the_form_that_the_search_offers(name):
    node: Aggregate = example(name).node
    ordered = break_ties_by_value(node) if depends_on_row_order(node) else node
    is_offered = not depends_on_row_order(ordered)
    assert is_offered != differ(values(pf.Feature(ordered)), values(pf.Feature(ordered), shuffled(RECORDS)))


def test_it_needs_a_time_column_only_if_times_matter_to_it(name):
    other_times = RECORDS.with_columns(pl.col("t").shuffle(seed=0))
    changes = differ(values(example(name)), values(example(name, "60d"), other_times))
    assert changes == AGGREGATES[name].needs_time, f"Correct Uses.VALUES_ONLY in the declaration of {name}."


def test_the_prediction_time_changes_it_only_if_that_is_declared(name):
    changes = differ(values(example(name)), values(example(name), at=AT + timedelta(days=3)))
    # The weights of a decayed mean all shrink by the same factor, which cancels.
    assert not changes or Uses.PREDICTION_TIME in AGGREGATES[name].uses, f"Declare Uses.PREDICTION_TIME for {name}."


def test_a_longer_window_with_the_same_records_changes_it_only_if_that_is_declared(name):
    changes = differ(values(example(name)), values(example(name, "60d")))
    assert changes == (Uses.WINDOW_LENGTH in AGGREGATES[name].uses), f"Correct Uses.WINDOW_LENGTH for {name}."


def test_records_before_the_window_change_it_only_if_that_is_declared(name):
    longer = pl.concat([make_records(datetime(2023, 1, 1)), RECORDS])
    changes = differ(values(example(name)), values(example(name), longer))
    assert changes == (Uses.EARLIER_RECORDS in AGGREGATES[name].uses), f"Correct Uses.EARLIER_RECORDS for {name}."


def test_logging_every_record_twice_changes_it_by_its_declared_power(name):
    doubled = RECORDS.select(pl.all().gather(pl.int_range(2 * pl.len()) // 2))
    once, twice = (sum(abs(v or 0) for v in values(example(name), records)) for records in (RECORDS, doubled))
    power = {1: 0, 2: 1}.get(round(2 * twice / once) / 2, math.nan)
    assert power == pytest.approx(AGGREGATES[name].records_power, nan_ok=True), f"Give {name} records_power={power}."


def test_raising_values_never_lowers_it_if_it_is_declared_monotone(name):
    if AGGREGATES[name].monotone:
        raised = RECORDS.with_columns(pl.col("x") + pl.int_range(pl.len()).shuffle(seed=0) % 3)
        pairs = zip(values(example(name)), values(example(name), raised), strict=True)
        assert all(after >= before - 1e-9 for before, after in pairs), f"{name} is not monotone."


@pytest.mark.parametrize("huge", [[1e308, -1e308], [-1e308, 1e308], [1e308, 1e308]])
def test_a_result_that_overflows_is_missing_in_python_and_in_sql(name, huge):
    events = pl.DataFrame({"id": 0, "t": [AT - timedelta(days=2), AT - timedelta(days=1)], "x": huge})
    database = duckdb.connect()
    database.register("events", events)
    database.register("rows", pl.DataFrame({"id": [0], "at": AT}))
    query = pf.FeatureSet({"f": example(name)}, time="at").to_sql("duckdb")
    for value in (values(example(name), events)[0], database.sql(query).pl()["f"].item()):
        assert value is None or math.isfinite(value), f"Use finite and finite_or_null for {name}."
