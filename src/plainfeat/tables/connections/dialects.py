"""A `Snapshot` for each kind of database."""

import re
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, ClassVar

import polars as pl
import sqlalchemy
from sqlalchemy.dialects import postgresql

from plainfeat.tables.connections.snapshot import AS_TEXT, FINITE_TIME, INTERVAL, Field, Keys, Place, Snapshot, Values
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT
from plainfeat.tables.sources import POLARS_FAILURES, ForeignKey

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# These statements turn off the PostgreSQL settings that can make the order of a query's rows vary.
_IN_STORED_ORDER = tuple(
    f"SET LOCAL {name} = 0"
    for name in ("synchronize_seqscans", "max_parallel_workers_per_gather", "enable_indexonlyscan")
)
# PostgreSQL's tables and views. Partitions are left out, since their records are read through the parent table.
_PLACES = """
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname END, relname
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
"""
# How to select a column of each PostgreSQL type. The first match is used. Any type that is not listed is cast to text,
# which also strips the padding of char(n).
_POSTGRES_FIELDS: list[tuple[Any, Field]] = [
    (sqlalchemy.Date | sqlalchemy.DateTime, FINITE_TIME),
    (postgresql.INTERVAL, INTERVAL),
    (sqlalchemy.Integer | sqlalchemy.Float | sqlalchemy.Boolean | sqlalchemy.Time, Field()),
    (sqlalchemy.ARRAY | sqlalchemy.LargeBinary, Field()),
    (sqlalchemy.Numeric | postgresql.MONEY, Field("decimal", "CAST(CAST({0} AS NUMERIC) AS TEXT)")),
]

_HERE = "database_name = current_database()"
_AT_PLACE = f"{_HERE} AND schema_name = coalesce(?, current_schema()) AND table_name = ?"
# How to select a column of each DuckDB type. The first pattern that matches the type's name is used. The last pattern
# lists the types that Polars can't read from Arrow, so they are cast to text.
_DUCKDB_FIELDS = {
    r"^(DATE|TIMESTAMP[\w ]*)$": FINITE_TIME,
    "^INTERVAL$": INTERVAL,
    r"^(?!ENUM).*\b(INTERVAL|UNION|BIT|BIGNUM|VARIANT|GEOMETRY|TIME WITH)\b": AS_TEXT,
}


class AlchemySnapshot(Snapshot):
    """A read-only snapshot of any database that SQLAlchemy supports."""

    arrow_options: ClassVar[dict[str, str]] = {}

    def __init__(self, connection: Any, cleanup: ExitStack, secrets: Sequence[str] = ()) -> None:
        super().__init__(cleanup, secrets)
        self._connection, self._inspector = connection, sqlalchemy.inspect(connection)
        # A second, faster connection through ADBC that sees the same snapshot, if one could be opened.
        self._arrow: Any = None

    def begin(self, *, is_idle: bool) -> None:
        """Start a read-only transaction.

        If `is_idle` is false, the user already has a transaction open, and it must stay open.
        """

    def run(self, statement: str) -> Any:
        return self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True})

    def recover(self) -> None:
        self._connection.execute(sqlalchemy.select(1)).all()

    def places(self) -> list[Place]:
        inspector, found = self._inspector, list[Place]()
        skipped = (*_SYSTEM_SCHEMAS, str(inspector.default_schema_name).lower())
        others = [schema for schema in inspector.get_schema_names() if schema.lower() not in skipped]
        for schema in [None, *others] if inspector.default_schema_name or not others else others:
            for names in (inspector.get_table_names, inspector.get_view_names, inspector.get_materialized_view_names):
                # The user may not have permission to list the tables of a schema other than the default one.
                with suppress(NotImplementedError, *([sqlalchemy.exc.DBAPIError] if schema else [])):
                    found += [Place(schema, name) for name in names(schema)]
        return found

    def fields(self, place: Place) -> dict[str, Field]:
        # SQLAlchemy warns of each type that it doesn't know.
        with warnings.catch_warnings(action="ignore", category=sqlalchemy.exc.SAWarning):
            columns = self._inspector.get_columns(place.table, place.schema)
        return {column["name"]: self._field(column["type"]) for column in columns}

    def _field(self, declared: Any) -> Field:
        return Field("time" if isinstance(declared, sqlalchemy.Date | sqlalchemy.DateTime) else "other")

    def keys(self, place: Place) -> Keys:
        foreign = []
        for key in self._inspector.get_foreign_keys(place.table, place.schema):
            schema = None if key["referred_schema"] == self._inspector.default_schema_name else key["referred_schema"]
            table = str(Place(schema, key["referred_table"]))
            foreign.append(ForeignKey(tuple(key["constrained_columns"]), table, tuple(key["referred_columns"])))
        primary = self._inspector.get_pk_constraint(place.table, place.schema)["constrained_columns"]
        return tuple(primary), tuple(foreign)

    def quoted(self, name: str) -> str:
        marks = self._connection.dialect.identifier_preparer
        if self._connection.dialect.requires_name_normalize:
            name = self._connection.dialect.denormalize_name(name)
        return f"{marks.initial_quote}{name.replace(marks.final_quote, 2 * marks.final_quote)}{marks.final_quote}"

    def records(self, query: str, fields: Sequence[Field]) -> Sequence[Values]:
        if self._arrow is not None and (columns := self._through_arrow(query, fields)) is not None:
            return columns
        with closing(self.run(query)) as result:
            records = result.cursor.fetchall()
        return [[record[place] for record in records] for place in range(len(fields))]

    def _through_arrow(self, query: str, fields: Sequence[Field]) -> list[pl.Series] | None:
        """Run the query through ADBC (Arrow's database API). On failure, return None to use the usual driver."""
        from adbc_driver_manager import AdbcStatement, Error

        with suppress(Error, *POLARS_FAILURES), AdbcStatement(self._arrow) as statement:
            statement.set_options(**self.arrow_options)
            statement.set_sql_query(query)
            return pl.DataFrame(statement.execute_query()[0]).get_columns()
        return None

    def _open_arrow(self, database: Any, *statements: str) -> None:
        from adbc_driver_manager import AdbcConnection, AdbcStatement

        connection = self.cleanup.enter_context(AdbcConnection(self.cleanup.enter_context(database)))
        for text in statements:
            with AdbcStatement(connection) as statement:
                statement.set_sql_query(text)
                statement.execute_update()
        self._arrow = connection


class MySQLSnapshot(AlchemySnapshot):
    def begin(self, *, is_idle: bool) -> None:
        if is_idle:
            self.run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            self.cleanup.callback(self.run, "ROLLBACK")


class PostgresSnapshot(AlchemySnapshot):
    def begin(self, *, is_idle: bool) -> None:
        if is_idle:
            self.run(_BEGIN)
            self.cleanup.callback(self.run, "ROLLBACK")
        else:
            self.run("SAVEPOINT plainfeat")
            self.cleanup.callback(self.run, "RELEASE plainfeat")
            self.cleanup.callback(self.run, "ROLLBACK TO plainfeat")
        for setting in _IN_STORED_ORDER:
            self.run(setting)
        self.run("SAVEPOINT plainfeat_query")

    def recover(self) -> None:
        self.run("ROLLBACK TO plainfeat_query")

    def use_arrow(self) -> None:
        """Open a second, faster connection through ADBC (Arrow's database API) that sees the same snapshot.

        Don't call this for the user's own connection, which may have a role or settings that a new one would lack.
        """
        from psycopg.conninfo import make_conninfo

        info = self._connection.connection.dbapi_connection.info
        # PostgreSQL can't export a snapshot inside a savepoint, so release the savepoint and create it again
        # afterwards.
        self.run("RELEASE plainfeat_query")
        snapshot = self.run("SELECT pg_export_snapshot()").scalar()
        self.run("SAVEPOINT plainfeat_query")
        # The lock timeout avoids a deadlock: our second connection waits for a writer, which waits for our first.
        statements = _BEGIN, f"SET TRANSACTION SNAPSHOT '{snapshot}'", "SET LOCAL lock_timeout = '5s'"
        # If the ADBC driver is missing, or the server refuses a second connection, the first connection is used.
        with suppress(Exception):
            import adbc_driver_postgresql

            address = make_conninfo(info.dsn, password=info.password)
            self._open_arrow(adbc_driver_postgresql.connect(address), *statements, *_IN_STORED_ORDER)

    def places(self) -> list[Place]:
        return [Place(*record) for record in self.run(_PLACES)]

    def _field(self, declared: Any) -> Field:
        if isinstance(declared, postgresql.DOMAIN):
            return self._field(declared.data_type)
        return next((field for types, field in _POSTGRES_FIELDS if isinstance(declared, types)), AS_TEXT)


class SQLiteSnapshot(AlchemySnapshot):
    """A snapshot of a SQLite database. SQLite has no time type, and lets any column hold values of any type."""

    # Read very many rows per batch. The ADBC (Arrow) driver infers each column's type from the first batch, and fails
    # if a later value has another type.
    arrow_options: ClassVar = {"adbc.sqlite.query.batch_rows": "1000000"}

    def begin(self, *, is_idle: bool) -> None:
        self.run("SAVEPOINT plainfeat")
        self.cleanup.callback(self.run, "RELEASE plainfeat")
        # SQLite starts the snapshot only at the first read, so read something here.
        self.run("SELECT COUNT(*) FROM sqlite_master").all()

    def use_arrow(self, path: Path) -> None:
        """Open a second, faster connection through ADBC (Arrow's database API), if that is safe.

        ADBC has its own copy of SQLite, which can't see this process's locks. So the file is opened as immutable, which
        uses no locks. That is safe only if there is no WAL or journal file, so that the main file holds all the data.
        Our open transaction then keeps the main file from changing.
        """
        if not any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal")):
            with suppress(ImportError):
                import adbc_driver_sqlite

                self._open_arrow(adbc_driver_sqlite.connect(f"{path.as_uri()}?mode=ro&immutable=1"))

    def table(self, place: Place) -> str:
        """Return the table's name for FROM. With no primary key, add NOT INDEXED to keep the stored row order."""
        return super().table(place) + ("" if self.keys(place)[0] else " NOT INDEXED")

    def _field(self, declared: Any) -> Field:
        return Field("text" if isinstance(declared, sqlalchemy.String) else "other")

    def _through_arrow(self, query: str, fields: Sequence[Field]) -> list[pl.Series] | None:
        columns = super()._through_arrow(query, fields)
        return None if columns is None or any(map(_may_be_wrong, columns, fields)) else columns


def _may_be_wrong(values: pl.Series, field: Field) -> bool:
    """Return whether the ADBC driver may have rounded the numbers in a SQLite column that has mixed types."""
    if values.dtype == pl.String:
        # The ADBC driver doesn't check that text is valid UTF-8. Polars needs valid UTF-8, so check it here.
        try:
            values.cast(pl.Binary).cast(pl.String)
        except POLARS_FAILURES:
            return True
        return field.kind != "text" and values.cast(pl.Float64, strict=False).is_not_null().any()
    return values.dtype == pl.Float64 and (values.abs() >= LARGEST_EXACT_FLOAT).any()


class DuckDBSnapshot(Snapshot):
    """A snapshot of a DuckDB database. It uses DuckDB's own driver, which returns Arrow data."""

    def __init__(self, connection: Any, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self._connection = connection

    def begin(self) -> None:
        # BEGIN would abort a transaction that the user has open, so check for one first. Two statements get different
        # transaction ids only if no transaction is open.
        if self._all("SELECT txid_current()") != self._all("SELECT txid_current()"):
            self.run("BEGIN TRANSACTION READ ONLY")
            self.cleanup.callback(self.run, "ROLLBACK")

    def recover(self) -> None:
        self.run("SELECT 1")

    def run(self, statement: str) -> Any:
        return self._connection.execute(statement)

    def places(self) -> list[Place]:
        columns = "nullif(table_schema, current_schema()), table_name"
        query = f"SELECT {columns} FROM information_schema.tables WHERE table_catalog = current_database()"
        return [Place(*record) for record in self._all(query)]

    def fields(self, place: Place) -> dict[str, Field]:
        return {
            name: next((field for pattern, field in _DUCKDB_FIELDS.items() if re.search(pattern, declared)), Field())
            for name, declared, *_ in self._all(f"DESCRIBE {self.table(place)}")
        }

    def keys(self, place: Place) -> Keys:
        columns = "constraint_type, constraint_column_names, referenced_table, referenced_column_names"
        keys = self._all(f"SELECT {columns} FROM duckdb_constraints() WHERE {_AT_PLACE}", *place)
        primary = next((tuple(names) for kind, names, *_ in keys if kind == "PRIMARY KEY"), ())
        return primary, tuple(
            ForeignKey(tuple(names), str(Place(place.schema, table)), tuple(ids))
            for kind, names, table, ids in keys
            if kind == "FOREIGN KEY"
        )

    def order_clause(self, key: Sequence[str]) -> str:
        """Return an empty ORDER BY clause, since DuckDB keeps the order in which records were inserted."""
        return ""

    def records(self, query: str, fields: Sequence[Field]) -> list[pl.Series]:
        return pl.DataFrame(self._connection.sql(query)).get_columns()

    def _all(self, query: str, *parameters: str | None) -> list[Any]:
        return list(self._connection.execute(query, parameters).fetchall())
