"""PostgreSQL, whose snapshot a second connection can share."""

from contextlib import suppress
from typing import Any

import sqlalchemy
from sqlalchemy.dialects import postgresql

from plainfeat.tables.connections.alchemy import AlchemySnapshot
from plainfeat.tables.connections.snapshot import AS_TEXT, FINITE_TIME, INTERVAL, Field, Place

_BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# With any of these on, a table's records may come in another order each time.
_IN_STORED_ORDER = tuple(
    f"SET LOCAL {name} = 0"
    for name in ("synchronize_seqscans", "max_parallel_workers_per_gather", "enable_indexonlyscan")
)
# A partition's records are read through its parent.
_PLACES = """
    SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname END, relname
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
"""
# The first that fits counts. Any other type comes as text, which also strips the padding of char(n).
_FIELDS: list[tuple[Any, Field]] = [
    (sqlalchemy.Date | sqlalchemy.DateTime, FINITE_TIME),
    (postgresql.INTERVAL, INTERVAL),
    (sqlalchemy.Integer | sqlalchemy.Float | sqlalchemy.Boolean | sqlalchemy.Time, Field()),
    (sqlalchemy.ARRAY | sqlalchemy.LargeBinary, Field()),
    (sqlalchemy.Numeric | postgresql.MONEY, Field("decimal", "CAST(CAST({0} AS NUMERIC) AS TEXT)")),
]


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
        """Only for a connection of our own: a lent one may have a role or settings that a second would lack."""
        from psycopg.conninfo import make_conninfo

        info = self._connection.connection.dbapi_connection.info
        # A snapshot can't be exported from within a savepoint.
        self.run("RELEASE plainfeat_query")
        snapshot = self.run("SELECT pg_export_snapshot()").scalar()
        self.run("SAVEPOINT plainfeat_query")
        # A writer may be waiting for our first connection, and the second would wait behind it for ever.
        statements = _BEGIN, f"SET TRANSACTION SNAPSHOT '{snapshot}'", "SET LOCAL lock_timeout = '5s'"
        # Without ADBC, or without room for a second connection, the first one reads the records.
        with suppress(Exception):
            import adbc_driver_postgresql

            address = make_conninfo(info.dsn, password=info.password)
            self._open_arrow(adbc_driver_postgresql.connect(address), *statements, *_IN_STORED_ORDER)

    def places(self) -> list[Place]:
        return [Place(*record) for record in self.run(_PLACES)]

    def _field(self, declared: Any) -> Field:
        if isinstance(declared, postgresql.DOMAIN):
            return self._field(declared.data_type)
        return next((field for types, field in _FIELDS if isinstance(declared, types)), AS_TEXT)
