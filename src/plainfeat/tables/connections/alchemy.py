"""Any database that SQLAlchemy speaks to, and MySQL's way to a snapshot."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any, ClassVar

import polars as pl
import sqlalchemy

from plainfeat.tables.connections.snapshot import Field, Keys, Place, Snapshot, Values
from plainfeat.tables.sources import POLARS_FAILURES, ForeignKey

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


class AlchemySnapshot(Snapshot):
    arrow_options: ClassVar[dict[str, str]] = {}

    def __init__(self, connection: Any, cleanup: ExitStack, secrets: Sequence[str] = ()) -> None:
        super().__init__(cleanup, secrets)
        self._connection, self._inspector = connection, sqlalchemy.inspect(connection)
        # ADBC's connection, if it has one that sees the same snapshot.
        self._arrow: Any = None

    def begin(self, *, is_idle: bool) -> None:
        """A connection that is not idle is in its owner's transaction, which has to go on afterwards."""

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
                # Another schema may be closed to this user.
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
        """None if ADBC can't give the exact values. The ordinary driver then does, or says what is wrong."""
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
