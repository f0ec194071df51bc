"""A search runs from SQLite, DuckDB and PostgreSQL as it does from frames, and keeps passwords to itself."""

import json
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlalchemy
from laws.servers import new_database

import plainfeat as pf
from plainfeat.cli import main
from plainfeat.inference.schema.references import References
from plainfeat.tables.table import Table

# The keys have unlike names, and small numbers that overlap, so only the declared keys can join them.
SCHEMA = """
CREATE TABLE buch (nr INTEGER PRIMARY KEY, gattung TEXT);
CREATE TABLE leser (nr INTEGER PRIMARY KEY, jahre INTEGER);
CREATE TABLE besuch (nr INTEGER PRIMARY KEY, wer INTEGER REFERENCES leser (nr), wann TIMESTAMP);
CREATE TABLE ausleihe (bei INTEGER REFERENCES besuch (nr), was INTEGER REFERENCES buch (nr), tage INTEGER);
CREATE TABLE frage (person INTEGER REFERENCES leser (nr), stichtag TIMESTAMP, ziel DOUBLE PRECISION);
CREATE TABLE notiz (inhalt TEXT)
"""


@cache
def library():
    """The target is the days for which crime novels were lent in the last 90 days."""
    rng, start = np.random.default_rng(0), datetime(2022, 1, 1)
    books = pl.DataFrame({"nr": range(60), "gattung": rng.choice(["Krimi", "Lyrik", "Reise"], 60)})
    times = [start + timedelta(seconds=int(s)) for s in rng.integers(0, 450 * 86_400, 4000)]
    visits = pl.DataFrame({"nr": range(4000), "wer": rng.integers(0, 200, 4000), "wann": times})
    loans = pl.DataFrame({"bei": rng.integers(0, 4000, 9000), "was": rng.integers(0, 60, 9000)})
    loans = loans.with_columns(tage=rng.integers(1, 40, 9000))
    crime = loans.join(visits, left_on="bei", right_on="nr").join(books, left_on="was", right_on="nr")
    at = pl.datetime_range(datetime(2022, 7, 1), datetime(2023, 3, 1), "1mo", eager=True)
    rows = pl.DataFrame({"person": range(200)}).join(pl.DataFrame({"stichtag": at}), how="cross")
    lent = pf.Events("lent", key="wer", on="person", time="wann").last("90d").sum("tage")
    days = pf.FeatureSet({"days": lent}, time="stichtag").compute(rows, {"lent": crime.filter(gattung="Krimi")})
    return {
        "buch": books,
        "leser": pl.DataFrame({"nr": range(200), "jahre": rng.integers(10, 80, 200)}),
        "besuch": visits,
        "ausleihe": loans,
        "frage": rows.with_columns(ziel=days["days"] + rng.normal(0, 6, rows.height)),
        "notiz": pl.DataFrame({"inhalt": ["nichts"]}),
    }


def fill(address):
    engine = sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool)
    with engine.begin() as connection:
        for statement in SCHEMA.split(";"):
            connection.exec_driver_sql(statement)
        for name, frame in library().items():
            table = sqlalchemy.Table(name, sqlalchemy.MetaData(), autoload_with=connection)
            connection.execute(table.insert(), frame.to_dicts())


@pytest.fixture(scope="module")
def sqlite_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "library.sqlite"
    fill(f"sqlite:///{path}")
    return path


@pytest.fixture(scope="module")
def duckdb_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "library.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(SCHEMA)
        for name, frame in library().items():
            connection.register("incoming", frame.to_arrow())
            connection.execute(f"INSERT INTO {name} FROM incoming")
    return path


@pytest.fixture(scope="module")
def postgres_url(postgres):
    with new_database("postgres") as address:
        fill(address)
        yield address


def command(*arguments):
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code


def assert_found_the_crime_novels(model):
    assert model.findings.fresh.evaluation["r2"] > 0.95
    assert "Krimi" in next(iter(model.features.values())).describe()


@pytest.mark.parametrize("source", ["sqlite_file", "duckdb_file", "postgres_url"])
def test_a_search_follows_the_declared_keys(source, request):
    database = request.getfixturevalue(source)
    model = pf.discover("frage", database, target="ziel", time="stichtag")
    assert_found_the_crime_novels(model)
    assert model.predict("frage", database) == pytest.approx(model.predict(library()["frage"], library()))
    joins = {(join.source, join.table): join.matched for join in model.findings.joins}
    assert joins[None, "besuch"] == joins["besuch", "ausleihe"] == joins["ausleihe", "buch"] == 1


def test_no_password_is_written_or_shown(postgres_url, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    password = sqlalchemy.make_url(postgres_url).password
    assert command("init", "--database", postgres_url, "--target", "ziel") == 0
    assert command("discover", "plainfeat.toml", "--database", postgres_url, "-o", "out") == 0
    assert_found_the_crime_novels(pf.load("out/model.json"))
    assert command("discover", "frage", "--database", f"{postgres_url}_gone", "--target", "ziel") == 2
    assert command("discover", postgres_url, "--target", "nr") == 2
    texts = [*capsys.readouterr(), *(path.read_text() for path in tmp_path.rglob("*.*"))]
    assert len(texts) == 5 and not any(password in text for text in texts)


def test_one_command_goes_from_a_database_file_to_a_report(sqlite_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = sqlite_file.read_bytes()
    assert command("discover", sqlite_file, "--target", "ziel", "-o", "out") == 0
    assert_found_the_crime_novels(pf.load("out/model.json"))
    assert "100% of keys match" in Path("out/report.html").read_text()
    assert command("predict", "out/model.json", "frage", "--database", sqlite_file, "-o", "scores.csv") == 0
    assert pl.read_csv("scores.csv").select(pl.corr("ziel", "prediction")).item() > 0.97
    assert sqlite_file.read_bytes() == before


def test_a_table_of_a_database_can_be_the_log(sqlite_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    question = ("--entity", "wer", "--time", "wann", "--target", 'besuch.next("1mo").count()')
    assert command("discover", sqlite_file, *question, "-o", "out") == 0
    assert command("predict", "out/model.json", sqlite_file, "--at", "2023-03-01", "-o", "scores.csv") == 0
    assert pl.read_csv("scores.csv").height == 200


def test_a_project_file_declares_parts_of_a_database(sqlite_file, tmp_path):
    lines = [
        f"database = {json.dumps(str(sqlite_file))}",
        'rows = "frage"\ntime = "stichtag"',
        '[tables.ausleihe]\nparent = "besuch"\nkey = "bei"\non = "nr"',
        '[tables.besuch]\nkey = "wer"\non = "person"\ntime = "wann"',
        "[features]\nloans = 'ausleihe.count()'",
    ]
    (tmp_path / "plainfeat.toml").write_text("\n".join(lines))
    assert command("compute", tmp_path / "plainfeat.toml", "-o", tmp_path / "values.csv") == 0
    loans = library()["ausleihe"].join(library()["besuch"], left_on="bei", right_on="nr")
    latest = pl.read_csv(tmp_path / "values.csv").filter(pl.col("stichtag").str.starts_with("2023-03"))
    assert latest["loans"].sum() == loans.filter(pl.col("wann") < datetime(2023, 3, 1)).height


def test_a_misspelt_table_gets_a_suggestion(sqlite_file):
    with pytest.raises(pf.PlainfeatError, match=r'no table "frag".*frage'):
        pf.discover("frag", sqlite_file, target="ziel")


def test_links_are_found_by_values_and_not_by_chance():
    rng = np.random.default_rng(0)
    codes = [f"K{n:05}" for n in rng.choice(99_999, 80, replace=False)]
    frames = {
        "firms": {"code": codes, "Phone": [f"555 {n}" for n in range(80)], "floor": range(80)},
        "deals": {"number": range(500), "buyer": rng.choice(codes, 500), "units": rng.integers(1, 60, 500)},
        "staff": {"id": range(40), "Phone": [f"555 {n}" for n in range(70, 110)]},
    }
    references = References({name: Table.open(pl.DataFrame(data), name) for name, data in frames.items()}, {})
    assert [(each.table, *each.columns, each.target) for each in references.all()] == [("deals", "buyer", "firms")]
