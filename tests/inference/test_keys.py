"""How undeclared tables are joined."""

import numpy as np
import polars as pl
import pytest
from inference.schemas import as_database, moments, patients, read, sentences, spec_of, visits

import plainfeat as pf


def clinic(own):
    """Every table numbers its own records under one name."""
    random = np.random.default_rng(0)
    rows = patients(key="patient_id").with_row_index(own, 1)
    log = visits(key="patient_id").rename({"visit_no": own})
    doses = {"visit_id": random.integers(1, 4001, 6000), "drug_id": random.integers(1, 31, 6000)}
    return rows, {
        "visits": log,
        "doses": pl.DataFrame(doses).with_row_index(own, 1),
        "drugs": pl.DataFrame({"strength": random.gamma(2, 5, 30)}).with_row_index(own, 1),
        "patients": pl.DataFrame({"height": random.normal(170, 9, 400)}).with_row_index(own, 1),
    }


@pytest.mark.parametrize("own", ["id", "ID", "pk", "row_id", "nummer", "编号"])
def test_a_name_under_which_each_table_numbers_its_records_joins_nothing(own):
    reading = read(*clinic(own))
    doses = spec_of(reading, "doses")
    assert (doses.parent.table.name, doses.parent.columns, doses.parent.ids) == ("visits", ("visit_id",), (own,))
    assert [(link.columns, link.lookup.name) for link in doses.links] == [(("drug_id",), "drugs")]
    assert {spec.name: spec.on for spec in reading.tables} == dict.fromkeys(
        ["visits", "doses", "patients"], ("patient_id",)
    )


def test_rows_whose_key_is_id_join_the_column_that_holds_it_and_not_the_logs_own_id():
    log = visits(key="patient_id").rename({"visit_no": "id"})
    for options in ({}, {"entity": "id"}):
        spec = spec_of(read(patients(key="id"), {"visits": log}, **options), "visits")
        assert (spec.key, spec.on) == (("patient_id",), ("id",))


def test_id_joins_id_where_the_values_show_it():
    details = pl.DataFrame({"id": np.arange(1, 401), "height": np.random.default_rng(0).normal(170, 9, 400)})
    some = patients(key="id").sample(280, seed=0)
    assert spec_of(read(some, {"details": details}), "details").on == ("id",)
    assert spec_of(read(some, {"visits": visits(key="id")}), "visits").key == ("id",)
    with pytest.raises(pf.PlainfeatError, match="nothing shows that to be a key"):
        read(patients(150, key="id"), {"details": details})
    assert spec_of(read(patients(150, key="id"), {"details": details}, entity="id"), "details").on == ("id",)


def test_a_declared_key_outranks_a_shared_name(tmp_path):
    """`code` is the ward's in the rows, and the diagnosis's in the log."""
    random = np.random.default_rng(0)
    database = as_database(
        tmp_path / "clinic.sqlite",
        """CREATE TABLE people(nr INT PRIMARY KEY);
        CREATE TABLE stays(who INT REFERENCES people, at TEXT, y REAL, code INT);
        CREATE TABLE visits(nr INT PRIMARY KEY, whom INT REFERENCES people, seen TEXT, code INT);""",
        people=patients().select("patient"),
        stays=patients().with_columns(code=random.integers(1, 90, 400)),
        visits=visits().with_columns(code=random.integers(1, 90, 4000)),
    )
    (join,) = (j for j in pf.discover("stays", database, target="y", time="at").findings.joins if j.table == "visits")
    assert join.columns == ("who",)


@pytest.mark.parametrize("spell", [lambda ids: ids, lambda ids: [f"P{each}" for each in ids]])
def test_two_keys_to_one_table_are_both_used_and_named(spell):
    random = np.random.default_rng(0)
    gives, takes = random.integers(1, 301, (2, 9000))
    gifts = pl.DataFrame(
        {"giver_id": spell(gives), "taker_id": spell(takes), "day": moments(random.uniform(0, 600, 9000))}
    )
    rows = patients(300, key="member_id").with_columns(member_id=pl.Series(spell(np.arange(1, 301))))
    counts = {key: pf.Events("gifts", key, "day", on="member_id").last("90d").count() for key in gifts.columns[:2]}
    counted = pf.FeatureSet(counts, time="at").compute(rows, {"gifts": gifts})
    rows = rows.with_columns(y=pl.col("y") / 5 + 2 * counted["giver_id"] - counted["taker_id"])
    model = pf.discover(rows, {"gifts": gifts, "members": rows.select("member_id")}, target="y", time="at")
    assert set(sentences(model)) == {f"Number of gifts as {role} in the last 90 days" for role in ("giver", "taker")}


@pytest.mark.parametrize("is_declared", [False, True])
def test_two_links_of_a_lookup_to_one_table_are_both_used_and_named(is_declared, tmp_path):
    random = np.random.default_rng(0)
    ports, homes, yards = random.gamma(2, 5, 40), *random.integers(0, 40, (2, 300))
    tables = {
        "ships": pl.DataFrame({"ship_id": range(300), "home_port_id": homes, "last_port_id": yards}),
        "ports": pl.DataFrame({"port_id": range(40), "depth": ports}),
    }
    ship = random.integers(0, 300, 900)
    rows = pl.DataFrame({"ship_id": ship, "y": ports[homes[ship]] - 2 * ports[yards[ship]] + random.normal(0, 4, 900)})
    links = dict.fromkeys(["home_port_id", "last_port_id"], pf.Lookup("ports", key="port_id"))
    model = pf.discover(rows, tables, target="y", schema=[pf.Lookup("ships", "ship_id", links=links)] * is_declared)
    assert set(sentences(model)) == {"Depth of the ship's home port", "Depth of the ship's last port"}
    model.save(tmp_path / "model.json")
    assert pf.load(tmp_path / "model.json").predict(rows, tables) == pytest.approx(model.predict(rows, tables))


def test_a_log_reads_one_lookup_by_two_routes():
    random = np.random.default_rng(0)
    wealth, doctors, wards = random.gamma(2, 5, 25), random.integers(0, 25, 60), random.integers(0, 25, 45)
    log = visits().with_columns(doctor_id=random.integers(0, 60, 4000), ward_id=random.integers(0, 45, 4000))
    tables = {
        "visits": log,
        "doctors": pl.DataFrame({"doctor_id": range(60), "town_id": doctors}),
        "wards": pl.DataFrame({"ward_id": range(45), "town_id": wards}),
        "towns": pl.DataFrame({"town_id": range(25), "wealth": wealth}),
    }
    usual = pf.FeatureSet({"x": pf.Events("visits", "patient", "seen").latest("x")}, time="at")
    x = usual.compute(patients(), {"visits": log.with_columns(x=wealth[wards[log["ward_id"]]])})["x"]
    model = pf.discover(patients().with_columns(y=pl.col("y") + x), tables, target="y", time="at")
    assert "Wealth of the ward's town" in sentences(model)[0]


def test_interlinked_lookups_are_each_reached_once():
    random, count = np.random.default_rng(0), 14
    names = [f"level{letter}" for letter in "abcdefghijklmn"]
    tables = {
        name: pl.DataFrame(
            {f"{name}_id": range(30)} | {f"{other}_id": random.integers(0, 30, 30) for other in names[n + 1 :]}
        )
        for n, name in enumerate(names)
    }
    (root,) = read(patients().with_columns(levela_id=random.integers(0, 30, 400)), tables).tables
    assert len(list(root.linked())) == count - 1


def test_a_key_is_no_quantity_whatever_its_name():
    random = np.random.default_rng(0)
    sizes = np.sort(random.choice(10**6, 80, replace=False))
    log = visits().with_columns(amount=random.choice(sizes, 4000))
    tables = {"visits": log, "rooms": pl.DataFrame({"room": sizes, "floor": random.integers(1, 5, 80)})}
    rows = patients().with_columns(total=random.choice(sizes, 400))
    kinds = {(c.table, c.name): c.kind for c in pf.discover(rows, tables, target="y", time="at").findings.columns}
    assert kinds["visits", "amount"] == kinds[None, "total"] == "entity id"


def test_a_few_orphans_keep_a_link_and_a_repeated_parent_is_refused_by_name():
    random = np.random.default_rng(0)
    log = visits().with_columns(visit_no="V" + pl.col("visit_no").cast(pl.String))
    tests = pl.DataFrame({"during": [f"V{n}" for n in random.integers(1, 4200, 9000)], "mg": random.gamma(2, 3, 9000)})
    with pytest.warns(pf.PlainfeatWarning, match="left out"):
        assert spec_of(read(patients(), {"visits": log, "tests": tests}), "tests").parent.columns == ("during",)
    with pytest.raises(pf.PlainfeatError, match=r"repeated in .*visit_no"):
        read(patients(), {"visits": pl.concat([log, log.sample(3, seed=0)]), "tests": tests})


def test_a_count_that_is_named_after_a_table_is_no_link_to_it():
    random = np.random.default_rng(0)
    people = patients().select("patient", visits=random.integers(1, 30, 400))
    assert not spec_of(read(patients(), {"visits": visits(), "people": people}), "people").links


def test_a_column_finds_a_table_whose_name_has_a_prefix():
    log = visits().with_columns(ward_id=pl.int_range(pl.len()) % 4 + 1)
    wards = pl.DataFrame({"id": [1, 2, 3, 4], "beds": [8, 20, 12, 9]})
    assert [
        link.columns for link in spec_of(read(patients(), {"visits": log, "dim_wards": wards}), "visits").links
    ] == [("ward_id",)]


@pytest.mark.parametrize(("each", "is_refused"), [(3, False), (30, True)])
def test_two_times_stop_a_database_only_in_its_longest_log(each, is_refused, tmp_path):
    bills = visits(each=each).drop("visit_no").with_columns(paid=pl.col("seen") + pl.duration(days=9))
    statements = """CREATE TABLE stays(patient INT, at TEXT, y REAL);
        CREATE TABLE bills(patient INT, seen TEXT, paid TEXT);
        CREATE TABLE visits(visit_no INT, patient INT, seen TEXT);"""
    database = as_database(tmp_path / "clinic.sqlite", statements, stays=patients(), bills=bills, visits=visits())
    if is_refused:
        with pytest.raises(pf.PlainfeatError, match="2 columns of times"):
            pf.discover("stays", database, target="y")
    else:
        assert 'known from "paid"' in pf.discover("stays", database, target="y").findings.tables[0]


def test_a_parent_is_neither_a_sibling_nor_a_table_that_few_records_refer_to():
    random, log = np.random.default_rng(0), visits().rename({"visit_no": "visit_id"})
    doses = pl.DataFrame({"visit_id": random.integers(1, 4001, 6000), "call_id": [*range(1, 301), *[None] * 5700]})
    tables = {"visits": log, "bills": log.select("visit_id", sent="seen"), "doses": doses}
    tables["calls"] = visits(each=2).rename({"visit_no": "call_id"})
    assert spec_of(read(patients(), tables), "doses").parent.table.name == "visits"


def test_a_parent_that_a_name_speaks_for_outranks_one_that_only_counts_equally_far():
    random, log = np.random.default_rng(0), visits().rename({"visit_no": "visit_id"})
    doses = pl.DataFrame({"visit_id": random.integers(1, 4001, 6000), "drops": random.integers(1, 801, 6000)})
    tables = {"visits": log, "calls": visits(each=2).rename({"visit_no": "id"}), "doses": doses}
    assert spec_of(read(patients(), tables), "doses").parent.table.name == "visits"


@pytest.mark.parametrize("other", ["audits", "reviews"])
def test_a_column_links_to_the_table_that_lists_all_its_ids(other):
    random = np.random.default_rng(0)
    tables = {
        "visits": visits().with_columns(doctor_id=random.integers(0, 60, 4000)),
        "doctors": pl.DataFrame({"doctor_id": range(60), "age": random.integers(30, 65, 60)}),
        other: pl.DataFrame({"doctor_id": range(57), "mark": random.random(57)}),
    }
    (link,) = spec_of(read(patients(), tables), "visits").links
    assert link.lookup.name == "doctors"
