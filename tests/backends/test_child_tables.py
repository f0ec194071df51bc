"""A table of parts gives the values of the same table joined beforehand, on every back end."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from reference.agreement import agree
from reference.evaluation import evaluate

import plainfeat as pf
from plainfeat import col
from plainfeat.api.prepared import Prepared
from plainfeat.definitions.reader import read_feature

pytestmark = pytest.mark.filterwarnings("ignore::plainfeat.PlainfeatWarning")

DRUGS = pf.Lookup("drugs", key="drug")
STAYS = pf.Events("stays", key="patient", time="admitted", known="coded")
SCRIPTS = pf.Events("scripts", key="stay", on="stay_no", parent=STAYS, links={"drug": DRUGS})
DOSES = pf.Events("doses", key="script", parent=SCRIPTS)
TESTS = pf.Events("tests", key="stay", on="stay_no", parent=STAYS, time="taken")
ALLERGIES = pf.Events("allergies", key="patient", time=None)
START = datetime(2022, 1, 1, 7)


def hospital(seed):
    """Some parts have no parent, and some stays no patient or no coding."""
    rng = np.random.default_rng(seed)

    def times(count):
        return pl.Series([START + timedelta(minutes=int(m)) for m in rng.choice(400_000, count, replace=False)])

    admitted = times(60)
    stays = pl.DataFrame({"stay_no": rng.permutation(60), "patient": rng.integers(0, 6, 60), "admitted": admitted})
    stays = stays.with_columns(
        pl.when(pl.col("stay_no") % 9 > 0).then(pl.col("admitted") + timedelta(days=12)).alias("coded"),
        pl.when(pl.col("stay_no") % 13 > 0).then("patient"),
    )
    tables = {
        "stays": stays,
        "scripts": pl.DataFrame(
            {"script": range(150), "stay": rng.integers(0, 64, 150), "drug": rng.choice(list("abcd"), 150)}
        ),
        "doses": pl.DataFrame({"script": rng.integers(0, 155, 400), "mg": rng.gamma(2, 9, 400)}),
        "tests": pl.DataFrame({"stay": rng.integers(0, 64, 90), "taken": times(90), "level": rng.normal(size=90)}),
        "drugs": pl.DataFrame({"drug": list("abc"), "price": [1.5, 4.0, 9.0]}),
        "allergies": pl.DataFrame({"patient": rng.integers(0, 5, 14), "grade": rng.integers(1, 4, 14)}),
    }
    return pl.DataFrame({"patient": rng.integers(0, 7, 25), "at": times(25)}), tables


def features(scripts, doses):
    return {
        "scripts": scripts.last("90d").count(),
        "dear": scripts.where(col("price") > 2).n_unique("drug"),
        "mg": doses.last("60d").sum("mg"),
        "wait": doses.time_since_latest("days"),
    }


def by_the_reference(rows, tables):
    scripts = tables["scripts"].join(tables["stays"], left_on="stay", right_on="stay_no")
    joined = {"scripts": scripts, "doses": tables["doses"].join(scripts, on="script"), "drugs": tables["drugs"]}
    timing = {"key": "patient", "time": "admitted", "known": "coded"}
    flat = features(pf.Events("scripts", **timing, links={"drug": DRUGS}), pf.Events("doses", **timing))
    records = {name: frame.to_dicts() for name, frame in joined.items()}
    return evaluate({name: feature.node for name, feature in flat.items()}, rows.to_dicts(), records)


def assert_agrees(got, expected):
    for name, values in expected.items():
        assert all(map(agree, got[name].to_list(), values)), (name, got[name].to_list(), values)


def test_parts_take_the_entity_and_times_of_their_parents(backend, seed):
    rows, tables = hospital(seed)
    got = backend.compute(pf.FeatureSet(features(SCRIPTS, DOSES), time="at"), rows, tables)
    assert_agrees(got, by_the_reference(rows, tables))


def test_a_linked_lookup_is_needed_only_where_a_feature_reads_it(backend):
    rows, tables = hospital(0)
    found, lean = features(SCRIPTS, DOSES), {name: tables[name] for name in ("stays", "scripts", "doses")}
    expected = by_the_reference(rows, tables)
    del found["dear"], expected["dear"]
    assert_agrees(backend.compute(pf.FeatureSet(found, time="at"), rows, lean), expected)


def test_a_model_does_without_a_linked_lookup_that_it_does_not_read():
    rows, tables = hospital(0)
    labelled, lean = pl.concat([rows] * 4).with_columns(y=np.arange(100.0)), {**tables}
    del lean["drugs"]
    unread, read = (
        pf.fit({name: features(SCRIPTS, DOSES)[name]}, labelled, tables, target="y", time="at", test=0, check=False)
        for name in ("scripts", "dear")
    )
    for served in (unread.prepare(lean).predict(rows), unread.predict(rows, lean)):
        np.testing.assert_allclose(served, unread.predict(rows, tables))
    with pytest.raises(pf.PlainfeatError, match='No table "drugs"'):
        read.predict(rows, lean)


def test_records_with_no_time_are_all_counted(backend):
    rows, tables = hospital(0)
    found = pf.FeatureSet({"grades": ALLERGIES.sum("grade")}, time="at")
    totals = dict(tables["allergies"].group_by("patient").agg(pl.sum("grade")).iter_rows())
    got = backend.compute(found, rows, {"allergies": tables["allergies"]})
    assert got["grades"].to_list() == [totals.get(patient, 0) for patient in rows["patient"]]


def test_a_part_with_its_own_time_counts_from_then_but_never_before_its_parent():
    rows, tables = hospital(1)
    got = pf.FeatureSet({"n": TESTS.count()}, time="at").compute(rows, tables)
    joined = tables["tests"].join(tables["stays"], left_on="stay", right_on="stay_no")
    known = [joined.filter(pl.col("taken") < at, pl.col("coded") < at, patient=who) for who, at in rows.iter_rows()]
    assert got["n"].to_list() == [records.height for records in known]


def lineage(name):
    """Tables that wait for others in each way that there is."""
    wards = pf.Lookup("wards", key="ward", columns={"opened": pf.Column(known="listed")})
    stays = {
        "a period and a delay": pf.Events("stays", key="patient", time="admitted", period="1mo", known="3d"),
        "a masked key": pf.Events("stays", "patient", "admitted", columns={"patient": pf.Column(known="coded")}),
        "no time": pf.Events("stays", key="patient", time=None),
        "a zone": pf.Events("stays", key="patient", time="admitted", zone="Asia/Tokyo"),
        "a time through a link": pf.Events("stays", "patient", "opened", time_via="ward", links={"ward": wards}),
    }[name]
    tests = pf.Events("tests", key="stay", on="stay_no", parent=stays, time="taken")
    scripts = pf.Events("scripts", key="stay", on="stay_no", parent=stays)
    doses = pf.Events("doses", key="script", parent=scripts, time="given")
    notes = pf.Events("notes", key="test", parent=tests)
    found = {table.spec.name: table.count() for table in (stays, tests, scripts, doses, notes)}
    return found | {"lately": tests.last("90d").mean("level"), "last": doses.latest("mg")}


def with_wards(seed):
    rows, tables = hospital(seed)
    rng = np.random.default_rng(seed)

    def days(count):
        return pl.Series([START + timedelta(days=int(day)) for day in rng.permutation(count) * 280 // count])

    tables["stays"] = tables["stays"].with_columns(ward=rng.integers(0, 11, 60))
    tables["tests"] = tables["tests"].with_row_index("test").cast({"test": pl.Int64})
    tables["doses"] = tables["doses"][:120].with_columns(given=days(120))
    tables["wards"] = pl.DataFrame({"ward": range(10), "opened": days(10).dt.date(), "listed": days(10)})
    return rows, tables | {"notes": pl.DataFrame({"test": rng.integers(0, 95, 100)})}


def as_the_reference_has_them(found, rows, tables):
    records = {name: frame.to_dicts() for name, frame in tables.items()}
    return evaluate({name: feature.node for name, feature in found.items()}, rows.to_dicts(), records)


@pytest.mark.parametrize("name", ["a period and a delay", "a masked key", "no time", "a time through a link"])
def test_a_record_waits_for_all_of_its_ancestors(backend, name, seed):
    rows, tables = with_wards(seed)
    got = backend.compute(pf.FeatureSet(found := lineage(name), time="at"), rows, tables)
    assert_agrees(got, as_the_reference_has_them(found, rows, tables))


def test_a_parents_zone_serves_for_its_own_times_alone(backend):
    rows, tables = with_wards(3)
    got = backend.compute(pf.FeatureSet(lineage("a zone"), time="at"), rows, tables)
    tables["stays"] = tables["stays"].with_columns(ward=pl.col("stay_no"))
    tables["wards"] = tables["stays"].select("ward", opened="admitted", listed="admitted")
    assert_agrees(got, as_the_reference_has_them(lineage("a time through a link"), rows, tables))


@pytest.mark.parametrize("name", ["a period and a delay", "a masked key", "a time through a link"])
def test_waits_outlast_saving_and_hold_for_added_records(name, tmp_path):
    (rows, tables), found = with_wards(4), lineage(name)
    assert all(read_feature(repr(feature), []).node == feature.node for feature in found.values())
    labelled = pl.concat([rows] * 4).with_columns(y=np.arange(100.0))
    pf.fit(found, labelled, tables, target="y", time="at", test=0, check=False).save(tmp_path / "model.json")
    prepared = pf.load(tmp_path / "model.json").prepare({**tables, "stays": tables["stays"][:40]})
    prepared.add({"stays": tables["stays"][40:]})
    expected = as_the_reference_has_them(found, rows, tables)
    assert_agrees(prepared.compute(rows), expected)
    assert_agrees(prepared.compute(rows[:1]), {name: values[:1] for name, values in expected.items()})


def prepared_on(found, rows, tables, first):
    labelled = pl.concat([rows] * 4).with_columns(y=np.arange(100.0))
    return pf.fit(found, labelled, tables, target="y", time="at", test=0, check=False).prepare(first)


@pytest.mark.parametrize("name", ["a period and a delay", "a masked key", "no time", "a zone", "a time through a link"])
def test_records_of_a_family_may_arrive_in_any_order(name, seed):
    (rows, tables), found, rng = with_wards(seed), lineage(name), np.random.default_rng(seed)
    # The stays are a lookup too, which must stay whole beside the few stays of one patient.
    stays = pf.Lookup("stays", key="stay_no")
    if seed % 2:
        rows, found = rows.with_columns(stay_no=rng.integers(0, 60, len(rows))), found | {"ward": stays["ward"]}
    sizes = {name: len(table) // 2 for name, table in tables.items()}
    prepared = prepared_on(found, rows, tables, {name: tables[name][:size] for name, size in sizes.items()})
    growing = ["stays", "tests", "scripts", "doses", "notes"] + ["wards"] * (name == "a time through a link")
    for _ in range(12):
        counts = {str(name): int(rng.integers(1, 20)) for name in rng.choice(growing, rng.integers(1, 3))}
        prepared.add({name: tables[name].slice(sizes[name], count) for name, count in counts.items()})
        sizes |= {name: sizes[name] + count for name, count in counts.items()}
        so_far = {name: tables[name][:size] for name, size in sizes.items()}
        expected = pf.FeatureSet(found, time="at").compute(rows, so_far).to_dict(as_series=False)
        assert_agrees(prepared.compute(rows), expected)
        assert_agrees(prepared.compute(rows[:1]), {name: values[:1] for name, values in expected.items()})


def test_a_part_is_added_without_indexing_again_and_a_repeated_parent_changes_nothing(monkeypatch):
    rows, tables = hospital(3)
    prepared = prepared_on(features(SCRIPTS, DOSES), rows, tables, {**tables, "doses": tables["doses"][:300]})
    monkeypatch.delattr(Prepared, "_indexed")
    with pytest.raises(pf.PlainfeatError, match="stay_no"):
        prepared.add({"stays": tables["stays"][:1], "doses": tables["doses"][:50]})
    prepared.add({"doses": tables["doses"][300:]})
    assert_agrees(prepared.compute(rows), by_the_reference(rows, tables))


def test_find_leaks_hands_over_only_a_tables_own_columns():
    rows, tables = with_wards(5)
    stays = pf.Events("stays", "patient", "opened", time_via="ward", links={"ward": pf.Lookup("wards", key="ward")})

    def ever(rows, given):
        assert given["stays"].columns == tables["stays"].columns
        return rows.join(given["stays"].group_by("patient").len(), "patient", "left", maintain_order="left")[["len"]]

    given = {name: tables[name] for name in ("stays", "wards")}
    assert list(pf.find_leaks(ever, rows, given, time="at", schema=[stays]).leaks) == ["len"]


def test_a_total_is_known_from_the_moment_that_its_period_ends(backend):
    bills = pf.Events("bills", key="home", time="month", period="1mo")
    tables = {"bills": pl.DataFrame({"home": 1, "month": [date(2024, 1, 1), date(2024, 2, 1)], "kwh": [5, 7]})}
    at = [datetime(2024, 1, 31, 23, 59), datetime(2024, 2, 1), datetime(2024, 2, 29), datetime(2024, 3, 1)]
    got = backend.compute(
        pf.FeatureSet({"kwh": bills.latest("kwh")}, "at"), pl.DataFrame({"home": 1, "at": at}), tables
    )
    assert got["kwh"].to_list() == [None, 5, 5, 7]


def test_a_period_on_a_numeric_clock_is_a_number(backend):
    runs = pf.Events("runs", key="pump", time="cycle", time_unit="cycle", period=4)
    tables, rows = {"runs": pl.DataFrame({"pump": 1, "cycle": [0, 4]})}, pl.DataFrame({"pump": 1, "at": [3, 4, 7, 8]})
    assert backend.compute(pf.FeatureSet({"n": runs.count()}, "at"), rows, tables)["n"].to_list() == [0, 1, 1, 2]


def test_saved_features_and_serving_keep_the_parents(tmp_path):
    rows, tables = hospital(2)
    labelled = pl.concat([rows] * 4).with_columns(y=np.arange(100.0))
    pf.fit(features(SCRIPTS, DOSES), labelled, tables, target="y", time="at", test=0).save(tmp_path / "model.json")
    prepared = pf.load(tmp_path / "model.json").prepare({**tables, "stays": tables["stays"][:40]})
    prepared.add({"stays": tables["stays"][40:]})
    assert_agrees(prepared.compute(rows), by_the_reference(rows, tables))


def test_a_repeated_parent_is_refused_by_its_key():
    rows, tables = hospital(0)
    tables["stays"] = pl.concat([tables["stays"], tables["stays"][:1].with_columns(patient=pl.lit(3, pl.Int64))])
    with pytest.raises(pf.PlainfeatError, match="stay_no"):
        pf.FeatureSet({"n": SCRIPTS.count()}, time="at").compute(rows, tables)
