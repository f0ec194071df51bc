"""Opens a snapshot of a database that is given as a file, a URL, an engine or a connection."""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from threading import RLock
from typing import Any

import sqlalchemy

from plainfeat.errors import PlainfeatError
from plainfeat.tables.connections.addresses import (
    is_address,
    kind_of_file,
    library_of,
    parsed,
    secrets_in,
    without_password,
)
from plainfeat.tables.connections.dialects import (
    AlchemySnapshot,
    DuckDBSnapshot,
    MySQLSnapshot,
    PostgresSnapshot,
    SQLiteSnapshot,
)
from plainfeat.tables.connections.snapshot import Snapshot, explained

_KINDS = {"sqlite": SQLiteSnapshot, "postgresql": PostgresSnapshot, "mysql": MySQLSnapshot, "mariadb": MySQLSnapshot}
# The default drivers, for a URL that does not name one. The `databases` extra installs them.
_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}

# When the ADBC (Arrow) driver closes a SQLite file, the whole process loses its locks on that file. So only one thread
# at a time may read SQLite files.
_ONE_SQLITE_FILE = RLock()


def take_snapshot(given: Any, cleanup: ExitStack) -> Snapshot:
    if isinstance(given, str | os.PathLike):
        return _at_address(str(given), cleanup) if is_address(str(given)) else _of_file(given, cleanup)
    with explained("the database"):
        if isinstance(given, sqlalchemy.Engine):
            return _begun(cleanup.enter_context(given.connect()), cleanup, secrets_in(given.url))
        if isinstance(given, sqlalchemy.Connection):
            return _of_lent_alchemy(given, cleanup)
        if library_of(given) != "duckdb":
            return _of_driver(given, cleanup)
        snapshot = DuckDBSnapshot(given, cleanup)
        snapshot.begin()
        return snapshot


def _of_file(given: str | os.PathLike[str], cleanup: ExitStack) -> Snapshot:
    path = Path(given).expanduser().resolve()
    with explained(path.name):
        return _of_sqlite_file(path, cleanup) if kind_of_file(path) == "sqlite" else _of_duckdb_file(path, cleanup)


def _of_sqlite_file(path: Path, cleanup: ExitStack) -> Snapshot:
    cleanup.enter_context(_ONE_SQLITE_FILE)
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection.text_factory = _decoded
    snapshot = _of_driver(cleanup.enter_context(closing(connection)), cleanup)
    assert isinstance(snapshot, SQLiteSnapshot)
    snapshot.use_arrow(path)
    return snapshot


def _decoded(text: bytes) -> str | bytes:
    """Decode UTF-8. Return invalid bytes unchanged, so that one bad value does not make the whole query fail."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text


def _of_duckdb_file(path: Path, cleanup: ExitStack) -> Snapshot:
    import duckdb

    try:
        # Nobody can write to a file while DuckDB has it open read-only, so no transaction is needed.
        snapshot = DuckDBSnapshot(cleanup.enter_context(duckdb.connect(path, read_only=True)), cleanup)
    except duckdb.ConnectionException:
        # This process already has the file open for writing, and DuckDB can't also open it read-only.
        snapshot = DuckDBSnapshot(cleanup.enter_context(duckdb.connect(path)), cleanup)
        snapshot.begin()
    # Use UTC, so that a view which extracts the day or hour from a timestamp doesn't depend on the machine's time zone.
    snapshot.run("SET SESSION TimeZone = 'UTC'")
    return snapshot


def _at_address(address: str, cleanup: ExitStack) -> Snapshot:
    url, label = parsed(address), without_password(address)
    if url.drivername == "duckdb" or url.get_backend_name() == "sqlite":
        if kind_of_file(url.database or "") is None:
            raise PlainfeatError(f"There is no database file at {label}.")
        return _of_file(url.database, cleanup)
    with explained(label, secrets_in(url)):
        url = url.set(drivername=_DRIVERS.get(url.drivername, url.drivername))
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        snapshot = _begun(cleanup.enter_context(engine.connect()), cleanup, secrets_in(url))
        if isinstance(snapshot, PostgresSnapshot) and engine.driver == "psycopg":
            snapshot.use_arrow()
        return snapshot


def _of_lent_alchemy(connection: Any, cleanup: ExitStack) -> Snapshot:
    if not connection.in_transaction():
        cleanup.callback(connection.rollback)
        return _begun(connection, cleanup, secrets_in(connection.engine.url))
    # In autocommit mode the server has no open transaction, even if SQLAlchemy reports one.
    dialect = connection.dialect
    is_idle = dialect.name in _KINDS and dialect.detect_autocommit_setting(connection.connection.dbapi_connection)
    return _begun(connection, cleanup, secrets_in(connection.engine.url), is_idle=is_idle)


def _of_driver(connection: Any, cleanup: ExitStack) -> Snapshot:
    """Wrap a sqlite3 or psycopg connection in SQLAlchemy, and open a snapshot on it."""
    is_sqlite = isinstance(connection, sqlite3.Connection)
    is_idle = not is_sqlite and connection.info.transaction_status.name == "IDLE"
    engine = sqlalchemy.create_engine(
        "sqlite://" if is_sqlite else "postgresql+psycopg://",
        poolclass=sqlalchemy.NullPool,
        creator=lambda: _Shielded(connection, may_roll_back=is_idle),
        **({} if is_sqlite else {"use_native_hstore": False}),
    )
    return _begun(cleanup.enter_context(engine.connect()), cleanup, is_idle=is_idle)


def _begun(connection: Any, cleanup: ExitStack, secrets: Sequence[str] = (), *, is_idle: bool = True) -> Snapshot:
    snapshot = _KINDS.get(connection.dialect.name, AlchemySnapshot)(connection, cleanup, secrets)
    snapshot.begin(is_idle=is_idle)
    return snapshot


class _Shielded:
    """Wraps a user's connection so that SQLAlchemy cannot close or change it. Its cursors always return tuples."""

    def __init__(self, connection: Any, may_roll_back: bool) -> None:
        self._connection = connection
        self._ignored = {"close", "create_function", "add_notice_handler", *([] if may_roll_back else ["rollback"])}

    def __getattr__(self, name: str) -> Any:
        return (lambda *_, **__: None) if name in self._ignored else getattr(self._connection, name)

    def cursor(self) -> Any:
        cursor = self._connection.cursor()
        cursor.row_factory = None if isinstance(cursor, sqlite3.Cursor) else lambda _: tuple
        return cursor
