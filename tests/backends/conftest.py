"""`backend` runs a test on every back end, and `database` on each that takes SQL."""

import os

import pytest
from backends.databases import DuckDB, Postgres, SparkSQL
from backends.runners import InDatabase, Local, OnSpark, Partitioned
from backends.spark_cluster import spark as spark

POSTGRES_VARIABLE = "PLAINFEAT_TESTS_POSTGRES"
DATABASES = ["duckdb", "postgres", "spark_sql"]


@pytest.fixture(scope="session")
def duckdb():
    return DuckDB()


@pytest.fixture(scope="session")
def postgres():
    if not (address := os.environ.get(POSTGRES_VARIABLE)):
        give_up = pytest.fail if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") == "1" else pytest.skip
        give_up(f"PostgreSQL's tests need a server: set {POSTGRES_VARIABLE} to its connection string.")
    database = Postgres(address)
    yield database
    database.close()


@pytest.fixture(scope="session")
def spark_sql(spark):
    return SparkSQL(spark)


@pytest.fixture(params=DATABASES)
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["local", "partitions", *DATABASES, "spark_frames"])
def backend(request, tmp_path, monkeypatch):
    if request.param == "partitions":
        # Less than any test's tables take.
        monkeypatch.setenv("PLAINFEAT_MEMORY", "8KB")
        return Partitioned(tmp_path)
    if request.param == "spark_frames":
        return OnSpark(request.getfixturevalue("spark_sql"))
    return Local() if request.param == "local" else InDatabase(request.getfixturevalue(request.param))
