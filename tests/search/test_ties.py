"""What the search finds must not hang on the place of records in their table."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import plainfeat as pf
from plainfeat.search.patterns.events.measures import break_ties_by_value

START = datetime(2024, 1, 1)


def readings_and_rows(tied_share):
    """The outcome is each meter's latest level. Some moments have a second reading."""
    random, count = np.random.default_rng(0), 4000

    def moments(name):
        minutes = np.sort(random.choice(200_000, count, replace=False))
        times = [START + timedelta(minutes=int(minute)) for minute in minutes]
        return pl.DataFrame({"meter_id": random.integers(300, size=count), name: times})

    table = moments("taken").with_columns(level=random.normal(50, 10, count))
    rows = moments("at").join_asof(table, left_on="at", right_on="taken", by="meter_id", check_sortedness=False)
    rows = rows.select("meter_id", "at", y=pl.col("level") + random.normal(size=count)).drop_nulls()
    again = table.sample(fraction=tied_share, seed=1).with_columns(pl.col("level") + 1)
    return pl.concat([table, again]), rows


def discovered(table, rows, **declared):
    readings = pf.Events("readings", key="meter_id", time="taken", **declared)
    return pf.discover(rows, {"readings": table}, target="y", time="at", horizon="1d", schema=[readings])


@pytest.mark.parametrize("tied_share", [0.002, 0.05, 0.5])
def test_predictions_are_the_same_in_any_order_of_the_table(tied_share):
    table, rows = readings_and_rows(tied_share)
    model = discovered(table, rows)
    forward, backward = (model.predict(rows, {"readings": each}) for each in (table, table.reverse()))
    np.testing.assert_allclose(forward, backward, rtol=1e-9)
    assert np.corrcoef(forward, rows["y"])[0, 1] > (0.95 if tied_share < 0.1 else 0.5)


def test_a_broken_tie_is_written_in_the_definition_and_survives_saving(tmp_path):
    table, rows = readings_and_rows(0.05)
    discovered(table, rows).save(tmp_path / "model.json")
    first = next(iter(pf.load(tmp_path / "model.json").features.values()))
    assert 'order="level"' in repr(first)


def test_a_table_without_ties_keeps_its_declaration():
    first = next(iter(discovered(*readings_and_rows(0)).features.values()))
    assert "latest" in repr(first)
    assert "order" not in repr(first)


def test_tied_records_are_never_sorted_into_a_sequence_that_did_not_happen():
    readings = pf.Events("readings", key="meter_id", time="taken")
    assert break_ties_by_value(readings.latest("level").node).table.order == "level"
    assert break_ties_by_value(readings.streak(pf.col("level") > 50).node).table.order is None
