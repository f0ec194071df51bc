"""Empty databases for a test, in a file or on the servers that .ci/run starts, and a writer at work in one."""

import os
import threading
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy

SERVERS = {"postgres": "PLAINFEAT_TESTS_POSTGRES", "mariadb": "PLAINFEAT_TESTS_MARIADB"}


def engine_for(address, **options):
    return sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool, **options)


def _server(kind):
    if not (given := os.environ.get(SERVERS[kind])):
        give_up = pytest.fail if os.environ.get("PLAINFEAT_TESTS_SKIP_NOTHING") == "1" else pytest.skip
        give_up(f"This test needs a server: set {SERVERS[kind]}.")
    if kind == "mariadb":
        return sqlalchemy.make_url(given)
    from psycopg.conninfo import conninfo_to_dict

    parts = map(conninfo_to_dict(given).get, ("user", "password", "host", "port", "dbname"))
    return sqlalchemy.URL.create("postgresql+psycopg", *parts)


@contextmanager
def new_database(kind):
    """Its address. Dropping it fails if a connection to PostgreSQL was left open."""
    server, name = _server(kind), f"test_{uuid.uuid4().hex}"
    with engine_for(server, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield server.set(database=name).render_as_string(hide_password=False)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name}")


def execute(address, script):
    """The statements between its semicolons, in one transaction."""
    with engine_for(address).begin() as connection:
        for statement in filter(str.strip, script.split(";")):
            connection.exec_driver_sql(statement, execution_options={"no_parameters": True})


@contextmanager
def writing(address, script):
    """Commits the script again and again."""
    is_done, failures = threading.Event(), []

    def work():
        try:
            while not is_done.wait(0.005):
                execute(address, script)
        except Exception as error:
            failures.append(error)

    (thread := threading.Thread(target=work)).start()
    try:
        yield
    finally:
        is_done.set()
        thread.join()
    assert not failures
