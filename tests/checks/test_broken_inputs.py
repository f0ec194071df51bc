from datetime import datetime

import numpy as np
import polars as pl
import pytest
from checks.broken import LANGUAGES, broken_batches, make_business, meter_trial, policy_trial, refusal, sound_batches

import plainfeat as pf


@pytest.fixture(scope="module", params=range(len(LANGUAGES)))
def business(request):
    world = make_business(request.param, people=500)
    return world, world.fit()


@pytest.mark.filterwarnings("ignore:.*left out")
def test_a_broken_batch_is_refused_by_its_table_and_column(business):
    world, model = business
    refusals = {case.kind: (refusal(model, case) or "", case.names) for case in broken_batches(world)}
    assert [kind for kind, (words, names) in refusals.items() if not all(name in words for name in names)] == []


def test_a_sound_batch_is_scored(business):
    world, model = business
    assert {case.kind: words for case in sound_batches(world) if (words := refusal(model, case))} == {}


@pytest.mark.parametrize(
    ("make", "seed"), [*((meter_trial, seed) for seed in range(5)), (policy_trial, 0), (policy_trial, 1)]
)
def test_series_and_flat_tables_are_refused_only_when_broken(make, seed):
    model, broken, sound = make(seed)
    assert [case.kind for case in broken if case.names[0] not in (refusal(model, case) or "")] == []
    assert {case.kind: words for case in sound if (words := refusal(model, case))} == {}


def test_every_route_refuses_and_has_a_way_past(tmp_path):
    world = make_business(0, people=500)
    model, tables = world.fit(), world.tables(world.log.with_columns(pl.col("amount") * 100))
    world.rows.write_parquet(rows := tmp_path / "rows.parquet")
    routes = [model.predict, model.explain, model.reasons, model.matrix, model.evaluate]
    routes += [lambda rows, tables, **more: model.predict(rows, tables, output=tmp_path / "out.csv", **more)]
    routes += [lambda rows, tables, **more: model.prepare(tables).predict(rows, **more)]
    for route in routes:
        with pytest.raises(pf.PlainfeatError, match=r"orders\.amount.*check=False"):
            route(rows, tables)
        route(rows, tables, check=False)
    assert pl.read_csv(tmp_path / "out.csv").height == model.features.compute(rows, tables).height == 500


def test_twins_that_the_fit_saw_are_no_doubled_load_however_a_feature_orders_the_log():
    """Each crew files two reports a day. They agree in `grade` for one summer, and never in `hours`."""
    random, days = np.random.default_rng(0), pl.datetime_range(datetime(2023, 1, 1), datetime(2024, 3, 1), eager=True)
    log = pl.DataFrame({"crew": range(40)}).join(days.alias("day").to_frame(), how="cross")
    log = pl.concat([log, log]).with_columns(hours=random.random(2 * log.height), grade=random.random(2 * log.height))
    log = log.with_columns(grade=pl.when(pl.col("day").dt.month() == 7).then(1.0).otherwise("grade"))
    rows = log.filter(pl.col("day").dt.day() == 1, pl.col("day") > days[60]).unique(
        ["crew", "day"], maintain_order=True
    )
    rows = rows.select("crew", at="day", pay=random.random(rows.height))
    features = {
        "hours": pf.Events("log", key="crew", time="day").last("30d").sum("hours"),
        "grade": pf.Events("log", key="crew", time="day", order="grade").mean("grade"),
    }
    model = pf.fit(pf.FeatureSet(features, time="at"), rows, {"log": log}, target="pay", horizon="1d")
    assert len(model.predict(rows, {"log": log})) == rows.height
    with pytest.raises(pf.PlainfeatError, match=r"log\.grade"):
        model.predict(rows, {"log": log.with_columns(pl.col("grade") * 100)})
    with pytest.raises(pf.PlainfeatError, match="doubled load"):
        model.predict(rows, {"log": pl.concat([log, log])})
