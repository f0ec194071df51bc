import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from reference import catalogue
from reference.agreement import differences, named
from reference.worlds import RECIPES, make_world

import plainfeat as pf
from plainfeat.api.prepared import Prepared
from plainfeat.engine.serve import additions
from plainfeat.tables import forking

SAMPLE = Path(__file__).parents[1] / "storage" / "samples" / "format-1"
FILES = {name: SAMPLE / f"{name}.csv" for name in ("visits", "plans")}
ROWS = pl.read_csv(SAMPLE / "rows.csv", try_parse_dates=True)
EXPECTED = pl.read_csv(SAMPLE / "expected.csv")["prediction"].to_numpy()
SERVED_RECIPES = [
    "on time",
    "late columns of late records",
    "ties broken by order",
    "observed from a column",
    "dates known on a date",
    "clock changes",
    "finer tables",
    "text keys",
    "composite keys",
    "corrected versions",
    "no events",
]
VISITS = pl.read_csv(FILES["visits"], try_parse_dates=True)


@pytest.fixture(scope="module")
def model():
    return pf.load(SAMPLE / "model.json")


def test_single_rows_and_batches_agree_with_the_model(model):
    prepared = model.prepare(FILES)
    np.testing.assert_allclose(prepared.predict(ROWS), EXPECTED, rtol=1e-12)
    np.testing.assert_allclose([prepared.predict(row)[0] for row in ROWS.to_dicts()], EXPECTED, rtol=1e-12)
    assert prepared.explain(ROWS).equals(model.explain(ROWS, FILES))
    assert prepared.reasons(ROWS[:1]).equals(model.reasons(ROWS, FILES)[:1])
    assert len(prepared.predict(ROWS.clear())) == 0


@pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")
@pytest.mark.parametrize("recipe", SERVED_RECIPES)
def test_every_kind_of_table_is_served_as_it_is_computed_before_and_after_additions(recipe, seed):
    world, chance = make_world(RECIPES[recipe], seed), random.Random(seed)
    sources = [world.events]
    if world.events.spec.role == "events":
        sources.append(world.events.rollup("orders", by="invoice", columns={"x": world.events.sum("x")}))
    chosen = chance.sample(catalogue.sample(world.events, chance), 12)
    features = named([*chosen, *(source.last("1mo").mean("x") for source in sources), world.events.latest("size")])
    batch = pf.FeatureSet(features, "at").batch(world.rows, world.tables, learning=RECIPES[recipe].events > 0)
    expected = dict(zip(features, batch.values([feature.node for feature in features.values()]), strict=True))
    readings = {**batch.database.readings(), "(rows)": batch.rows.readings()}
    model = SimpleNamespace(features=pf.FeatureSet(features, "at", readings=readings))

    events = world.tables["events"]
    whole, growing = (Prepared(model, world.tables | {"events": part}) for part in (events, events[:-9]))
    for part in (events[-9:-1], events[-1:]):
        growing.add({"events": part})
    for prepared, size in ((whole, 1), (growing, 1), (growing, 16)):
        got = pl.concat([prepared.compute(rows) for rows in world.rows.iter_slices(size)], how="vertical_relaxed")
        assert differences(features, got, {name: values.to_list() for name, values in expected.items()}) == []


def test_many_additions_are_indexed_with_the_rest(model, monkeypatch):
    monkeypatch.setattr(additions, "_FEWEST_TO_INDEX", 7)
    prepared = model.prepare(FILES | {"visits": VISITS[:-40]})
    for visit in VISITS[-40:].to_dicts():
        prepared.add({"visits": visit})
    np.testing.assert_allclose(prepared.predict(ROWS), EXPECTED)


def served(feature, log):
    return Prepared(SimpleNamespace(features=pf.FeatureSet({"f": feature}, "at")), {"log": log})


@pytest.mark.parametrize("is_indexed_again", [False, True])
@pytest.mark.parametrize(("old", "new"), [("ms", "us"), ("ms", "ns"), ("us", "ns")])
def test_an_added_time_is_not_rounded_into_the_past(old, new, is_indexed_again, monkeypatch):
    monkeypatch.setattr(additions, "_FEWEST_TO_INDEX", 1 if is_indexed_again else 100)
    log = pl.DataFrame({"id": [1], "t": pl.Series([datetime(2024, 1, 1, 9)]).cast(pl.Datetime(old))})
    prepared = served(pf.Events("log", "id", "t").count(), log)
    ticks = pl.Series([datetime(2024, 1, 2, 9)]).cast(pl.Datetime(new)).cast(pl.Int64)
    at, after = ((ticks + more).cast(pl.Datetime(new)) for more in (5, 6))
    prepared.add({"log": pl.DataFrame({"id": 1, "t": at})})
    prepared.add({"log": log})
    assert [prepared.compute(pl.DataFrame({"id": 1, "at": time})).item() for time in (at, after)] == [2, 3]


def test_an_added_time_that_nanoseconds_cannot_hold_is_refused():
    log = pl.DataFrame({"id": [1], "t": pl.Series([datetime(2024, 1, 1, 9)]).cast(pl.Datetime("ns"))})
    with pytest.raises(pf.PlainfeatError, match="after 2262"):
        served(pf.Events("log", "id", "t").count(), log).add({"log": {"id": 1, "t": datetime(9999, 1, 1, 9)}})


def test_an_added_record_may_bring_the_first_tie():
    record = {"id": 1, "t": datetime(2024, 1, 1, 9), "k": datetime(2024, 1, 1, 10), "n": 2, "x": "kept"}
    prepared = served(pf.Events("log", "id", "t", known="k", order="n").latest("x"), [record])
    prepared.add({"log": record | {"n": 1, "x": "passed over"}})
    assert prepared.compute({"id": 1, "at": datetime(2024, 1, 2)}).item() == "kept"


@pytest.mark.parametrize(
    ("declared", "stored", "asked"),
    [({}, date(2023, 5, 1), datetime(2023, 5, 1)), ({"derived": {"id": pf.col("raw") * 2}}, 4, 8)],
)
def test_added_records_join_as_indexed_ones_do(declared, stored, asked):
    record = {"raw" if declared else "id": stored, "t": datetime(2024, 1, 1, 9)}
    prepared = served(pf.Events("log", "id", "t", **declared).count(), [record])
    prepared.add({"log": record})
    assert prepared.compute({"id": asked, "at": datetime(2024, 1, 2)}).item() == 2


def test_the_user_is_told_of_added_records_with_no_key():
    prepared = served(pf.Events("log", "id", "t").count(), [{"id": 1, "t": datetime(2024, 1, 1, 9)}])
    with pytest.warns(pf.PlainfeatWarning, match='1 record of table "log" had no key'):
        prepared.add({"log": {"id": None, "t": datetime(2024, 1, 1, 9)}})


def test_data_under_two_names_gets_additions_under_both():
    payments = pl.DataFrame({"card": [1], "shop": [5], "t": [datetime(2024, 1, 1, 9)]})
    counts = {key: pf.Events(key, key, "t").count() for key in ("card", "shop")}
    model = SimpleNamespace(features=pf.FeatureSet(counts, "at"))
    prepared = Prepared(model, {"card": payments, "shop": payments})
    prepared.add({"card": {"card": 2, "shop": 5, "t": datetime(2024, 1, 2, 9)}})
    assert prepared.compute({"card": 2, "shop": 5, "at": datetime(2024, 1, 3)}).row(0) == (1, 2)


@pytest.mark.parametrize(
    ("added", "words"),
    [
        ({"visit": VISITS}, 'Did you mean "visits"'),
        ({"visits": VISITS.drop("status")}, 'no column "status"'),
        ({"visits": VISITS.with_columns(pl.col("visited_at").dt.replace_time_zone("UTC"))}, "time zone"),
        ({"visits": VISITS, "plans": {"customer": "nobody", "changed_at": "soon", "plan": "Plus"}}, "customer|soon"),
        (VISITS, "by table"),
    ],
)
def test_a_refused_addition_changes_nothing(model, added, words):
    prepared = model.prepare(FILES)
    with pytest.raises(pf.PlainfeatError, match=words):
        prepared.add(added)
    np.testing.assert_allclose(prepared.predict(ROWS), EXPECTED)


def test_the_largest_number_gets_a_finite_prediction():
    rows = pl.DataFrame({"x": np.linspace(0, 0.1, 50), "y": np.linspace(0, 30, 50)})
    model = pf.fit({"x": pf.col("x")}, rows, target="y")
    together = model.predict({"x": [1e308, -1e308]})
    assert np.isfinite(together).all()
    assert model.prepare().predict({"x": 1e308}) == together[0] > 30


def test_additions_keep_a_log_from_going_stale():
    start, random = datetime(2024, 1, 1, tzinfo=UTC), np.random.default_rng(0)
    log = pl.DataFrame({"id": random.integers(0, 50, 2_400), "t": [start + timedelta(hours=n) for n in range(2_400)]})
    rows = pl.DataFrame({"id": range(50), "at": start + timedelta(days=40), "y": random.random(50)})
    model = pf.fit([pf.Events("log", "id", "t").last("7d").count()], rows, {"log": log}, "y", time="at")
    prepared, row = model.prepare({"log": log[:1_200]}), {"id": 99, "at": start + timedelta(days=100)}
    with pytest.raises(pf.PlainfeatError, match="no record after"):
        prepared.predict(row)
    prepared.add({"log": log[1_200:]})
    assert prepared.predict(row) == model.predict([row], {"log": log})


def test_eight_threads_score_while_events_are_added(model, monkeypatch):
    monkeypatch.setattr(additions, "_FEWEST_TO_INDEX", 10)
    prepared, rows = model.prepare(FILES), ROWS.to_dicts()
    # They come after every prediction time, so each version of the tables gives the same answers.
    later = VISITS.head(25).with_columns(visited_at=datetime(2030, 1, 1, 9)).to_dicts()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(9) as pool:
            adding = pool.submit(lambda: [prepared.add({"visits": visit}) for visit in later])
            scores = list(pool.map(lambda _: [prepared.predict(row)[0] for row in rows], range(8)))
            adding.result()
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_allclose(scores, [EXPECTED] * 8)


def test_a_spawned_worker_gets_the_model_with_its_additions(model):
    prepared = model.prepare(FILES | {"visits": VISITS[:-40]})
    prepared.add({"visits": VISITS[-40:]})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_allclose(pool.submit(prepared.predict, ROWS).result(120), EXPECTED)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system can't fork.")
def test_a_forked_worker_works_or_is_told_why_not(model, monkeypatch):
    monkeypatch.setattr(forking, "_PATIENCE_SECONDS", 0.2)
    prepared, context = model.prepare(FILES), multiprocessing.get_context("fork")
    answers = context.Queue()

    def work():
        for call in (prepared.predict, lambda rows: model.predict(rows, FILES), lambda _: model.prepare(FILES)):
            try:
                call(ROWS)
                answers.put("works")
            except pf.PlainfeatError as error:
                answers.put(str(error))

    worker = context.Process(target=work)
    with warnings.catch_warnings(action="ignore"):
        worker.start()
    try:
        assert all(answer == "works" or "spawn" in answer for answer in [answers.get(timeout=30) for _ in range(3)])
    finally:
        worker.kill()


def test_a_read_only_install_serves(tmp_path):
    package = shutil.copytree(Path(pf.__file__).parent, tmp_path / "plainfeat", ignore=lambda *_: ["__pycache__"])
    # A file where each cache folder would go stops even a superuser from writing one.
    for blocked in (tmp_path / "home", package / "kernels" / "__pycache__"):
        blocked.touch()
    program = (
        "import sys, plainfeat as pf; rows, visits, plans, model = sys.argv[1:]; "
        "print(pf.__file__, pf.load(model).prepare({'visits': visits, 'plans': plans}).predict(rows)[0])"
    )
    home = str(tmp_path / "home")
    settings = {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1", "HOME": home, "XDG_CACHE_HOME": home}
    # Compiling without optimising takes half as long.
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | {"NUMBA_OPT": "0"}
    before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-c", program, SAMPLE / "rows.csv", *FILES.values(), SAMPLE / "model.json"]
    printed = subprocess.run(command, env=environment | settings, cwd=tmp_path, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    file, prediction = printed.stdout.rsplit(maxsplit=1)
    assert (Path(file).parent, float(prediction)) == (package, pytest.approx(EXPECTED[0]))
    assert set(tmp_path.rglob("*")) == before
