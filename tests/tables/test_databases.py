"""Every kind of database gives exact values from one snapshot, and is left as it was found."""

import pickle
import sqlite3
import sys
import traceback
import uuid
from contextlib import ExitStack, closing
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlalchemy
from laws.servers import engine_for, execute, new_database

import plainfeat as pf
from plainfeat.cli import main
from plainfeat.tables.formats.databases import DatabaseTable, opened
from plainfeat.tables.table import Table

SERVERS = ["postgres", "mariadb"]
METERS = """
CREATE TABLE sites (site INT PRIMARY KEY, seen TIMESTAMP, y DOUBLE PRECISION);
CREATE TABLE readings (site INT, taken TIMESTAMP, kwh DOUBLE PRECISION, tariff VARCHAR(9), note VARCHAR(9));
INSERT INTO sites VALUES (1, '2024-06-01 12:00:00', 1), (2, '2024-06-01 12:00:00', 2);
INSERT INTO readings VALUES (1, '2020-01-01 08:00:00', 1, 'day', ''), (1, '2024-05-30 08:00:00', 2, 'night', ''),
    (2, '2024-05-31 08:00:00', 4, 'day', '')
"""
READINGS = pf.Events("readings", key="site", time="taken")
USE = pf.FeatureSet({"kwh": READINGS.last("7d").sum("kwh")}, time="seen")


@pytest.fixture
def make(tmp_path):
    """Gives the address of a new database in which a script has run."""

    def make(kind, script):
        if kind == "duckdb":
            with duckdb.connect(tmp_path / "new.duckdb") as database:
                database.execute(script)
            return f"duckdb:///{tmp_path}/new.duckdb"
        address = f"sqlite:///{tmp_path}/new.db" if kind == "sqlite" else stack.enter_context(new_database(kind))
        execute(address, script)
        return address

    with ExitStack() as stack:
        yield make


def columns_of(database, name):
    with opened(database) as tables:
        table = Table.open(tables[name], name)
        return {name: table.why_unusable(name) or table.column(name).to_list() for name in table.names}


def numbers(size=300):
    """A table of rows in which y follows x."""
    return ", ".join(f"({n}, {n % 17}, {n % 17 * 3 + n * 7 % 5})" for n in range(size))


@pytest.mark.parametrize("is_engine", [False, True])
@pytest.mark.parametrize("kind", ["sqlite", *SERVERS])
def test_a_write_between_two_tables_is_not_seen(kind, is_engine, make, monkeypatch):
    address, fetch = make(kind, METERS), DatabaseTable.fetch
    if kind == "sqlite":
        execute(address, "PRAGMA journal_mode = WAL")

    def fetch_after_a_write(*arguments):
        execute(address, "UPDATE readings SET kwh = kwh + 1")
        fetch(*arguments)

    monkeypatch.setattr(DatabaseTable, "fetch", fetch_after_a_write)
    assert USE.compute("sites", engine_for(address) if is_engine else address)["kwh"].to_list() == [2, 4]


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", *SERVERS])
def test_only_times_that_are_stored_as_times_are_narrowed(kind, make):
    address = make(kind, METERS)
    batch = USE.batch("sites", address)
    assert batch.database.table("readings").height == (3 if kind == "sqlite" else 2)
    assert batch.database.table("readings").why_unusable("note") == "was not fetched"
    changes = pf.FeatureSet({"n": READINGS.last("7d").changes("tariff")}, time="seen")
    assert changes.compute("sites", address)["n"].to_list() == [1, 0]


def test_nothing_that_a_call_returns_holds_the_database(make, tmp_path):
    times = ", ".join(f"({n % 50}, '2024-01-01'::TIMESTAMP + to_hours({7 * n}), {n % 9})" for n in range(900))
    address = make("duckdb", f"CREATE TABLE readings AS FROM (VALUES {times}) t(site, taken, kwh)")
    rows = pf.snapshots(READINGS, address)
    features, target = {"kwh": READINGS.last("30d").sum("kwh")}, READINGS.next("1mo").count()
    model = pf.fit(features, READINGS, address, target=target)
    kept = [model.refit(tables=address), model.prepare(address), model.evaluate(rows, address)]
    kept += [model.drift(rows, address), model.eligible(address, "2024-06-01"), pf.group(model.features, rows, address)]
    expected = model.predict(rows, address)
    # DuckDB refuses this while the file is open for reading.
    duckdb.connect(tmp_path / "new.duckdb").close()
    (tmp_path / "new.duckdb").unlink()
    assert model.training_matrix.height == kept[0].training_matrix.height > 0
    assert pickle.loads(pickle.dumps(kept[1])).predict(rows) == pytest.approx(expected)


def test_a_search_does_not_keep_writers_waiting(make, tmp_path):
    address = make("sqlite", f"CREATE TABLE r (id INT, x INT, y INT); INSERT INTO r VALUES {numbers()}")
    project = pf.Project(tmp_path.relative_to(tmp_path) / "r", database=address).with_options(target="y")
    with closing(sqlite3.connect(tmp_path / "new.db", timeout=0, isolation_level=None)) as writer:
        assert project.discover(lambda *_: writer.execute("UPDATE r SET id = id + 1")).features


@pytest.mark.parametrize("has_adbc", [True, False])
@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("REAL", [0.1234567890123, "", None], [0.1234567890123, None, None]),
        ("", ["", 0.1234567890123], [None, 0.1234567890123]),
        ("INT", [None] * 3000 + [2**53 + 1, ""], [None] * 3000 + [2**53 + 1, None]),
        ("NUMERIC", [1] * 3000 + [0.5], [1] * 3000 + [0.5]),
        ("", [2**53 + 1, 2.0], [2**53 + 1, 2]),
        ("REAL", [0.1234567890123, "NA", 2], [0.1234567890123, None, 2]),
        ("TEXT", ["007", "010"], ["007", "010"]),
    ],
)
def test_sqlite_gives_exact_values_of_a_mixed_column(declared, stored, expected, has_adbc, tmp_path, monkeypatch):
    if not has_adbc:
        monkeypatch.setitem(sys.modules, "adbc_driver_sqlite", None)
    with closing(sqlite3.connect(tmp_path / "a.db")) as database, database:
        database.execute(f"CREATE TABLE t (v {declared})")
        database.executemany("INSERT INTO t VALUES (?)", zip(stored))
    assert columns_of(tmp_path / "a.db", "t") == {"v": expected}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_plain_records_come_through_arrow(kind, make, monkeypatch):
    monkeypatch.setattr("plainfeat.tables.formats.databases.from_objects", None)
    assert USE.compute("sites", make(kind, METERS))["kwh"].to_list() == [2, 4]


def test_text_that_is_not_utf8_stops_only_what_reads_it(make):
    script = "CREATE TABLE t (v TEXT, n INT); INSERT INTO t VALUES (CAST(x'ff41' AS TEXT), 1), ('a', 2)"
    assert columns_of(make("sqlite", script), "t") == {"v": "holds bytes, not plain values", "n": [1, 2]}


def test_an_index_does_not_change_which_record_is_last(make):
    script = "CREATE TABLE t (v INT, pad TEXT); CREATE INDEX i ON t (v); INSERT INTO t VALUES (3, ''), (1, ''), (2, '')"
    with opened(make("sqlite", script)) as tables:
        tables["t"].fetch(["v"])
    assert tables["t"].read(0).to_list() == [3, 1, 2]


@pytest.mark.parametrize("is_engine", [False, True])
@pytest.mark.parametrize("kind", ["postgres"])
def test_the_odd_types_of_postgresql(kind, is_engine, make):
    id_ = uuid.uuid4()
    cells = {
        "padded": ("char(6)", "'ab'", "'abc'", ["ab", "abc"]),
        "price": ("money", "1234.5", "NULL", [1234.5, None]),
        "until": ("timestamp", "'infinity'", "'2024-01-02 03:00'", [None, datetime(2024, 1, 2, 3)]),
        "since": ("date", "'-infinity'", "'2024-01-02'", [date(1700, 1, 1), date(2024, 1, 2)]),
        "zoned": ("timestamptz", "'2024-01-02 03:00+02'", "NULL", [datetime(2024, 1, 2, 1, tzinfo=UTC), None]),
        "mixed": ("jsonb", """'{"a": 1}'""", "'[1]'", ['{"a": 1}', "[1]"]),
        "wait": ("interval", "'1 day 2 hours'", "NULL", [timedelta(hours=26), None]),
        "long": ("numeric(30)", "9007199254740993", "1", [2**53 + 1, 1]),
        "cents": ("numeric(9, 2)", "0.07", "NULL", [0.07, None]),
        "single": ("real", "0.7", "NULL", [0.7, None]),
        "id": ("uuid", f"'{id_}'", "NULL", [str(id_), None]),
        "mood": ("mood", "'sad'", "NULL", ["sad", None]),
        "score": ("score", "3", "NULL", [3, None]),
        "path": ("xml", "'<a/>'", "NULL", ["<a/>", None]),
        "opens": ("timetz", "'08:00+02'", "NULL", None),
        "tags": ("int[]", "'{1,2}'", "NULL", "holds lists, not plain values"),
        "100%": ("boolean", "true", "NULL", [True, None]),
    }
    declared = ", ".join(f'"{name}" {cell[0]}' for name, cell in cells.items())
    records = ", ".join(f"({', '.join(cell[n] for cell in cells.values())})" for n in (1, 2))
    types = "CREATE TYPE mood AS ENUM ('sad'); CREATE DOMAIN score AS int"
    address = make(kind, f"{types}; CREATE TABLE t ({declared}); INSERT INTO t VALUES {records}")
    in_tokyo = engine_for(address, connect_args={"options": "-c TimeZone=Asia/Tokyo"})
    found = columns_of(in_tokyo if is_engine else address, "t")
    assert found == {name: cell[3] or found[name] for name, cell in cells.items()}
    assert str(found["zoned"][0].tzinfo) == "UTC"


@pytest.mark.parametrize("kind", ["mariadb"])
def test_the_odd_types_of_mariadb(kind, make):
    script = """CREATE TABLE t (day DATE, cents DECIMAL(9, 2), wait TIME, `a "b` BIGINT UNSIGNED);
        INSERT INTO t VALUES ('0000-00-00', 0.07, '26:00', 18446744073709551615), ('2024-01-02', NULL, NULL, 1)"""
    assert columns_of(make(kind, script), "t") == {
        "day": [None, date(2024, 1, 2)],
        "cents": [0.07, None],
        "wait": [timedelta(hours=26), None],
        'a "b': [2**64 - 1, 1],
    }


def test_zoned_times_are_shown_in_the_zone_of_the_fit():
    at = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 1, 9), "1h", time_zone="Asia/Tokyo", eager=True)
    rows = pl.DataFrame({"at": at, "y": at.dt.hour() + np.sin(np.arange(len(at)))})
    model = pf.fit({"hour": pf.col("at").hour()}, rows, target="y", split="random")
    with duckdb.connect() as database:
        database.from_arrow(rows.to_arrow()).create("r")
        assert model.features.compute("r", database).equals(model.features.compute(rows))


def test_the_odd_types_of_duckdb(make):
    script = """CREATE TABLE t AS SELECT INTERVAL 26 HOUR AS wait, 'infinity'::TIMESTAMP_NS AS until, '101'::BIT AS b,
        [INTERVAL 1 DAY] AS waits, TIMESTAMPTZ '2024-01-02 03:00+02' AS zoned, '2024-01-02'::DATE AS day"""
    found = columns_of(make("duckdb", script), "t")
    assert (found["wait"], found["until"], found["day"]) == ([timedelta(hours=26)], [None], [date(2024, 1, 2)])
    assert found["zoned"][0].isoformat() == "2024-01-02T01:00:00+00:00"


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("kind", ["sqlite", *SERVERS])
def test_a_lent_sqlalchemy_connection_is_left_as_it_was(kind, is_busy, make):
    with engine_for(make(kind, METERS)).connect() as connection:
        level = connection.get_isolation_level()
        if is_busy:
            connection.exec_driver_sql("UPDATE readings SET kwh = 9")
        assert USE.compute("sites", connection)["kwh"].to_list() == ([9, 9] if is_busy else [2, 4])
        assert (connection.in_transaction(), connection.get_isolation_level()) == (is_busy, level)
        connection.exec_driver_sql("UPDATE readings SET kwh = kwh + 1")
        assert connection.exec_driver_sql("SELECT MAX(kwh) FROM readings").scalar() == (10 if is_busy else 5)
        connection.rollback()
        assert connection.exec_driver_sql("SELECT MAX(kwh) FROM readings").scalar() == 4


@pytest.mark.parametrize("kind", ["sqlite", *SERVERS])
def test_a_connection_with_autocommit_gets_a_snapshot_too(kind, make):
    address = make(kind, METERS)
    execute(address, "PRAGMA journal_mode = WAL" if kind == "sqlite" else "")
    with engine_for(address, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql("SELECT 1").all()
        with opened(connection) as tables:
            execute(address, "DELETE FROM sites")
            assert tables["sites"].height == 2
        assert connection.exec_driver_sql("SELECT COUNT(*) FROM sites").scalar() == 0


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "postgres"])
def test_a_drivers_own_connection_is_left_as_it_was(kind, is_busy, make):
    address = make(kind, METERS)
    if kind == "postgres":
        import psycopg

        connection = psycopg.connect(address.replace("+psycopg", ""), autocommit=True)
        connection.row_factory = psycopg.rows.namedtuple_row
    else:
        connection = (sqlite3 if kind == "sqlite" else duckdb).connect(sqlalchemy.make_url(address).database)
    with closing(connection):
        if is_busy:
            connection.execute("BEGIN")
            connection.execute("UPDATE readings SET kwh = 9")
        assert USE.compute("sites", connection)["kwh"].to_list() == ([9, 9] if is_busy else [2, 4])
        connection.execute("ROLLBACK" if is_busy else "BEGIN")
        connection.execute("UPDATE readings SET kwh = kwh + 1")
        assert connection.execute("SELECT MAX(kwh) FROM readings").fetchone() == (5,)


def test_a_duckdb_file_that_this_process_is_writing_to_can_be_read(make, tmp_path):
    address = make("duckdb", METERS)
    with duckdb.connect(tmp_path / "new.duckdb") as writer, opened(address) as tables:
        writer.execute("DELETE FROM readings")
        assert tables["readings"].height == 3


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "mariadb"])
def test_a_search_does_without_empty_tables_and_stale_views(kind, make):
    script = f"""CREATE TABLE r (id INT, x INT, y INT); INSERT INTO r VALUES {numbers()}; CREATE TABLE bare (id INT);
        CREATE TABLE old (id INT); CREATE VIEW stale AS SELECT id FROM old; DROP TABLE old;
        CREATE VIEW v AS SELECT x, y FROM r"""
    address = make(kind, script)
    bare, stale = (line for line in pf.discover("v", address, target="y").findings.tables if "Left" in line)
    assert bare == 'Left "bare" unused: it has no records.' and stale.startswith('Left "stale" unused: it can\'t be')
    with pytest.raises(pf.PlainfeatError, match='Can\'t read table "stale"'):
        pf.discover("stale", address, target="y")


def test_a_view_that_fails_stops_a_search_only_if_it_ends_the_transaction(make, tmp_path):
    script = (
        f"CREATE TABLE r AS FROM (VALUES {numbers()}) t(id, x, y); CREATE VIEW bad AS SELECT ('a' || x)::INT FROM r"
    )
    assert pf.discover("r", make("duckdb", script), target="y").features
    with duckdb.connect(tmp_path / "new.duckdb") as lent:
        with pytest.raises(pf.PlainfeatError, match=r'table "bad".*ended the transaction'):
            pf.discover("r", lent, target="y")
        assert pf.discover("r", lent, target="y", exclude="bad").features


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_table_or_a_column_without_permission_stops_only_what_reads_it(kind, make):
    user = f"user_{uuid.uuid4().hex}"
    script = f"""CREATE TABLE r (id INT, x INT, y INT); INSERT INTO r VALUES {numbers()};
        CREATE TABLE payroll (id INT); CREATE TABLE staff AS SELECT id, x + 1 AS z, y AS pay FROM r;
        CREATE USER {user} PASSWORD 'x'; GRANT SELECT (x, y) ON r TO {user}; GRANT SELECT (id, z) ON staff TO {user}"""
    owner = make(kind, script)
    address = sqlalchemy.make_url(owner).set(username=user, password="x").render_as_string(hide_password=False)
    try:
        model = pf.discover("r", address, target="y")
        assert any('"payroll" unused' in line and "permission denied" in line for line in model.findings.tables)
        assert "closed" in model.why_not("id") and len(model.predict("r", address)) == 300
        with pytest.raises(pf.PlainfeatError, match='"pay" of table "staff" is closed'):
            pf.FeatureSet({"pay": pf.col("pay")}).compute("staff", address)
    finally:
        execute(owner, f"DROP OWNED BY {user}; DROP USER {user}")


@pytest.mark.parametrize("kind", SERVERS)
def test_a_key_is_followed_into_another_schema(kind, make, tmp_path, monkeypatch):
    crm, other = (f"{name}_{uuid.uuid4().hex}" for name in ("crm", "other"))
    sizes = np.random.default_rng(0).integers(1, 30, 60)
    script = f"""CREATE SCHEMA {crm}; CREATE TABLE {crm}.firms (nr INT PRIMARY KEY, staff INT);
        CREATE SCHEMA {other}; CREATE TABLE {other}.firms (nr INT PRIMARY KEY, staff INT);
        CREATE TABLE deals (buyer INT, worth INT, FOREIGN KEY (buyer) REFERENCES {crm}.firms (nr));
        INSERT INTO {crm}.firms VALUES {", ".join(f"({n}, {size})" for n, size in enumerate(sizes))};
        INSERT INTO deals VALUES {", ".join(f"({n % 60}, {2 * sizes[n % 60] + n * n % 47})" for n in range(400))}"""
    address = make(kind, script)
    monkeypatch.chdir(tmp_path)
    try:
        with pytest.raises(SystemExit, match="0"):
            main(["discover", address, "--target", "worth", "-o", "out"])
    finally:
        execute(address, f"DROP TABLE deals, {crm}.firms, {other}.firms; DROP SCHEMA {crm}; DROP SCHEMA {other}")
    model = pf.load("out/model.json")
    assert model.features.table_names == (f"{crm}.firms",) and other not in model.summary()


def test_a_search_from_one_schema_leaves_the_others_alone(make, tmp_path):
    script = f"""CREATE SCHEMA marts; CREATE SCHEMA staging; CREATE TABLE marts.bare (id INT);
        CREATE TABLE marts.r AS FROM (VALUES {numbers()}) t(id, x, y); CREATE TABLE staging.r AS FROM marts.r"""
    (tmp_path / "p.toml").write_text(f'database = "{make("duckdb", script)}"\nrows = "marts.r"\ntarget = "y"')
    model = pf.load_project(tmp_path / "p.toml").discover()
    assert model.findings.tables == ('Left "marts.bare" unused: it has no records.',)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ana:s3cret@/shop?host={folder}",
        "postgresql://ana@/shop?host={folder}&sslpassword=s3cret&password=s3cret",
        "postgresql://ana:a@s3cret@/shop?host={folder}",
        "postgresql://ana:a@b/s3cret@/shop?host={folder}",
        "postgresql:///shop?host={folder}&password=a@s3cret",
        "mysql://ana:s3cret@localhost/shop?unix_socket={folder}/none",
        "nosuchkind://ana:s3cret@/shop?token=s3cret",
        "host={folder} password=s3cret",
    ],
)
def test_no_refusal_shows_a_password(address, tmp_path, capsys, monkeypatch):
    address = address.format(folder=tmp_path)
    with pytest.raises(pf.PlainfeatError) as raised:
        USE.compute("sites", address)
    monkeypatch.chdir(tmp_path)
    USE.save("f.json")
    commands = [["discover", address], ["discover", "r", "--database", address], ["init", address]]
    for command in [*commands, ["compute", "f.json", address, "-o", "x.csv"]]:
        with pytest.raises(SystemExit, match="2"):
            main(command)
    assert "s3cret" not in "".join([*traceback.format_exception(raised.value), *capsys.readouterr()])
