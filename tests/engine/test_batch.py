"""What the search and the model rely on, beyond the values of single features."""

import gc
import weakref
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from reference import catalogue
from reference.agreement import differences, expected_values, named
from reference.worlds import RECIPES, make_world

import plainfeat as pf
from plainfeat import col
from plainfeat.definitions.nodes import Col
from plainfeat.engine.aggregate import arguments, histories
from plainfeat.engine.caching import BoundedCache
from plainfeat.engine.columns.keys import Coded
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.serve import growing_table
from plainfeat.engine.serve.additions import Additions
from plainfeat.engine.serve.indexed import IndexedDatabase
from plainfeat.kernels import arrays

NOON = datetime(2024, 3, 1, 12)
STORES = pf.Lookup("stores", key="store")
VISITS = pf.Events("visits", key="id", time="t", columns={"x": pf.Column(known="1y")}, links={"store": STORES})
TABLES = {
    "visits": pl.DataFrame(
        {
            "id": [1, 1],
            "t": [NOON, datetime(2024, 1, 5, 9)],
            "x": [2.0, float("inf")],
            "store": [7, 9],
            "note": ["a", "b"],
        }
    ),
    "stores": pl.DataFrame({"store": [7], "size": [30]}),
}
ROWS = pl.DataFrame({"id": [1], "at": [datetime(2024, 4, 1)]})


def value(feature, rows=ROWS, tables=TABLES, learning=False):
    return pf.FeatureSet({}, time="at").batch(rows, tables, learning).values([feature.node])[0].to_list()


@pytest.mark.parametrize("memory_bytes", [0, 3_000, 10**9])
def test_values_do_not_depend_on_what_the_batch_remembers(memory_bytes, seed):
    world = make_world(RECIPES["late columns of late records"], seed)
    filtered = world.events.where(col("y") > 0)
    features = named(
        [*catalogue.aggregates_of(filtered.last("1mo")), *catalogue.aggregates_of(filtered.last_events(2))]
    )
    batch = pf.FeatureSet({}, time="at").batch(world.rows, world.tables, memory_bytes=memory_bytes)
    got = pl.DataFrame({name: batch.values([feature.node])[0] for name, feature in features.items()})
    assert differences(features, got, expected_values(features, world)) == []


@pytest.mark.parametrize("recipe", ["text keys", "late columns of late records"])
@pytest.mark.parametrize("few_codes", [100, -100])
def test_a_database_that_keeps_its_grouping_serves_any_rows(recipe, few_codes, seed, monkeypatch):
    monkeypatch.setattr(arguments, "_FEW_CODES", few_codes)
    world = make_world(RECIPES[recipe], seed)
    features = named(catalogue.aggregates_of(world.events.last("1mo")))
    database = IndexedDatabase(world.tables)
    parts = [pf.FeatureSet(features, time="at").compute(rows, database) for rows in world.rows.iter_slices(7)]
    assert differences(features, pl.concat(parts), expected_values(features, world)) == []


def test_columns_that_are_put_in_row_order_on_threads_have_the_reference_values(seed, monkeypatch):
    monkeypatch.setenv("PLAINFEAT_THREADS", "3")
    monkeypatch.setattr(histories, "SMALLEST_PART", 0)
    monkeypatch.setattr(arrays, "FEW_ITEMS", 0)
    world = make_world(RECIPES["late columns of late records"], seed)
    features = named(catalogue.aggregates_of(world.events.last("1mo")))
    got = pf.FeatureSet(features, time="at").compute(world.rows, world.tables)
    assert differences(features, got, expected_values(features, world)) == []


def test_sharing_no_key_is_an_error_only_while_learning():
    strangers = ROWS.with_columns(id=5)
    assert value(VISITS.count(), strangers) == [0]
    with pytest.raises(pf.PlainfeatError, match=r'No key value is shared by column "id" of the rows'):
        value(VISITS.count(), strangers, learning=True)
    with pytest.raises(pf.PlainfeatError, match=r'No key value is shared by column "store"'):
        value(VISITS.sum("size"), tables=TABLES | {"stores": {"store": [1], "size": [1]}}, learning=True)


def test_records_are_in_table_order_with_nothing_masked():
    got = Database(TABLES).records(VISITS.spec, [Col("x"), (col("size") * 2).node])
    assert [values.to_list() for values in got] == [[2.0, None], [60.0, None]]
    by_store = VISITS.rollup("by store", by="store", columns={"total": VISITS.sum("x")})
    assert Database(TABLES).records(by_store.spec, [Col("total")])[0].to_list() == [2.0, 0.0]


def test_a_span_runs_from_the_first_time_to_the_last_that_is_known():
    assert Database(TABLES).span(VISITS.spec) == (datetime(2024, 1, 5, 9), NOON)
    dated = pf.Events("log", key="id", time="t", known="k", zone="UTC")
    log = {"id": [1, 1], "t": [date(2024, 1, 5), date(2024, 1, 6)], "k": [date(2024, 1, 9), None]}
    assert Database({"log": log}).span(dated.spec) == (
        datetime(2024, 1, 5, tzinfo=UTC),
        datetime(2024, 1, 10, tzinfo=UTC),
    )


def test_one_source_under_two_names_is_opened_once():
    database = Database({"by card": TABLES["visits"], "by shop": TABLES["visits"]})
    assert database.table("by card") is database.table("by shop")


def test_a_link_on_a_future_date_leads_nowhere_yet():
    days = pf.Lookup("days", key="day")
    orders = pf.Events("orders", key="id", time="t", links={"shipped": days})
    tables = {
        "orders": {"id": [1, 1], "t": [NOON, NOON], "shipped": [date(2024, 3, 2), date(2024, 5, 2)]},
        "days": {"day": [date(2024, 3, 2), date(2024, 5, 2)], "rain": [1, 10]},
    }
    assert value(orders.sum("rain"), tables=tables) == [1]


@pytest.mark.parametrize(
    "feature",
    [VISITS.sum("note"), VISITS.where(col("note") > 1).count(), VISITS.where("note").count(), VISITS.share("note")],
)
def test_a_type_that_does_not_fit_is_refused_by_table_and_column(feature):
    with pytest.raises(pf.PlainfeatError, match='column "note" of table "visits" holds text'):
        value(feature)


def test_a_rate_over_more_than_nanoseconds_can_span():
    tables = {"visits": TABLES["visits"].with_columns(pl.col("t").cast(pl.Datetime("ns")))}
    assert value(VISITS.last("500y").rate(per="500y"), tables=tables) == pytest.approx([2], rel=1e-4)


def test_a_prediction_time_beyond_nanoseconds_is_exact_or_refused():
    visits, far = TABLES["visits"].with_columns(pl.col("t").cast(pl.Datetime("ns"))), NOON.replace(year=2500)
    feature, rows = VISITS.time_since_latest("days"), ROWS.with_columns(at=far)
    assert value(feature, rows, {"visits": visits}) == [(far - NOON).days]
    with pytest.raises(pf.PlainfeatError, match="after 2262"):
        value(feature, rows, {"visits": visits.with_columns(pl.col("t") + pl.duration(nanoseconds=1))})


def test_a_day_that_comes_round_twice_is_active_once():
    # In St John's the clocks went back from 00:01 to 23:01.
    times = [datetime(2006, 10, 29, 2, minute, tzinfo=UTC) for minute in (29, 30, 40)]
    rows = pl.DataFrame({"id": [1], "at": [datetime(2006, 11, 5, 1, tzinfo=ZoneInfo("America/St_Johns"))]})
    assert value(VISITS.active_days(), rows, {"visits": {"id": [1] * 3, "t": times}}) == [2]


def test_a_lookups_value_from_a_repeated_hour_is_hidden_until_that_hour_is_over():
    stores = pf.Lookup("stores", key="id", zone="Europe/London", columns={"grade": pf.Column(known="graded")})
    graded = [datetime(2024, 10, 27, hour, 15, tzinfo=UTC) for hour in (0, 1)]
    tables = {"stores": {"id": [1, 2], "grade": ["first 01:15", "second 01:15"], "graded": graded}}
    times = [datetime(2024, 10, 27, 1, 59, 59, 999_999), datetime(2024, 10, 27, 2)]
    rows = {"id": [1, 2, 2], "at": [times[0], *times]}
    assert value(stores["grade"], rows, tables) == ["first 01:15", None, "second 01:15"]


def test_texts_with_one_hash_keep_different_codes(monkeypatch):
    monkeypatch.setattr(
        pl.Series, "hash", lambda texts, seed: texts.str.len_bytes().fill_null(0).cast(pl.UInt64) * seed
    )
    coded = Coded(pl.Series(["a", "bb", None, "a"]))
    assert coded.codes.tolist() == [0, 1, -1, 0]
    assert coded.find(pl.Series(["bb", "cc", None])).tolist() == [1, -1, -1]


def test_a_bounded_cache_drops_the_least_recently_used():
    memory, made = BoundedCache(most_bytes=16), []
    for key in "abacab":
        memory.cached(key, lambda key=key: made.append(key) or np.zeros(1))
    assert made == list("abcb")


@pytest.mark.parametrize("opened", [Database, IndexedDatabase])
def test_a_batch_frees_its_arrays_without_the_garbage_collector(opened):
    batch = pf.FeatureSet({}, time="at").batch(ROWS, opened(TABLES))
    batch.values([VISITS.where(col("size") > 0).sum("x").node])
    watched = [weakref.ref(batch.database.sources), weakref.ref(batch.histories(VISITS.spec, False).grouped)]
    gc.disable()
    try:
        del batch
        assert [watch() for watch in watched] == [None, None]
    finally:
        gc.enable()


def test_preparing_for_additions_reuses_the_index_of_a_log(monkeypatch):
    database = IndexedDatabase(TABLES)
    pf.FeatureSet({"visits": VISITS.count()}, time="at").compute(ROWS, database)
    monkeypatch.setattr(growing_table, "KeyIndex", None)
    additions = Additions.none(database.sources, [VISITS.spec]).adding({"visits": TABLES["visits"].head(1)})
    assert additions.for_rows(pf.FeatureSet({}, time="at").batch(ROWS, database))["visits"].height == 3
