"""The tables of a database. Each is fetched by one query, and all come from one snapshot."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.connections.addresses import is_database
from plainfeat.tables.connections.snapshot import Field, Keys, Place, Snapshot, Values, explained
from plainfeat.tables.parsing.cells import is_all_null, nulls, zone_of
from plainfeat.tables.parsing.numbers import LARGEST_EXACT_FLOAT
from plainfeat.tables.series import from_objects
from plainfeat.tables.sources import ForeignKey, TableSource


class SnapshotLostError(PlainfeatError):
    """The transaction has ended. No other table can be read either, so the search must stop."""


class DatabaseTable(TableSource):
    """One table of a database. It is queried on first use, and its data stays usable after the database closes."""

    # A column's declared type can't be trusted: SQLite keeps dates as text, and lets a column hold values of any type.
    is_loosely_typed = True
    keeps_zones = False

    def __init__(self, snapshot: Snapshot, place: Place) -> None:
        self.place, self.name, self.label = place, str(place), f'table "{place}"'
        self._snapshot: Snapshot | None = snapshot
        self.unreadable = {}
        self._fetched: dict[str, Values] = {}
        self._series: dict[str, pl.Series] = {}

    @cached_property
    def names(self) -> list[str]:  # type: ignore[override]
        """The names of the columns, or an empty list if the table can't be read. `fetch` then raises the error."""
        with suppress(PlainfeatError):
            return list(self._fields)
        return []

    @property
    def primary_key(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._keys[0]

    @property
    def foreign_keys(self) -> tuple[ForeignKey, ...]:  # type: ignore[override]
        return self._keys[1]

    @property
    def height(self) -> int:
        self.fetch()
        return len(next(iter(self._fetched.values())))

    def read(self, position: int) -> pl.Series:
        self.fetch()
        name = self.names[position]
        where = f'Column "{name}" of {self.label}'
        if name in self.unreadable:
            raise PlainfeatError(f"{where} {self.unreadable[name]}.")
        if name not in self._series:
            self._series[name] = self._fetched[name] = _as_series(self._fetched[name], self._fields[name], where)
        return self._series[name]

    def fetch(self, columns: Collection[str] | None = None, since: tuple[str, date] | None = None) -> None:
        """Fetch the table's records. This happens only once, because a second query might return another row order.

        `columns` limits the columns. `since` is (time column, date): records before that date are skipped where
        possible.
        """
        if self._fetched:
            return
        allowed = [name for name in self._fields if name not in self.unreadable]
        names = [name for name in allowed if columns is None or name in columns] or allowed[:1]
        fields = [self._fields[name] for name in names]
        with self._querying() as snapshot:
            query = snapshot.select(self.place, dict(zip(names, fields, strict=True)))
            order, found = snapshot.order_clause(self.primary_key), None
            # Filter by date in SQL only if the column has a date or time type. Text would be compared alphabetically.
            if since and self._fields[since[0]].kind == "time":
                found = snapshot.records(f"{query} WHERE {snapshot.quoted(since[0])} >= '{since[1]}' {order}", fields)
            # If there are no recent records, fetch them all, so that the data checks can report when the log ended.
            if found is None or len(found[0]) == 0:
                found = snapshot.records(f"{query} {order}", fields)
        self._fetched = dict(zip(names, found, strict=True))
        self.unreadable |= {name: "was not fetched" for name in allowed if name not in names}

    def close(self) -> None:
        if self._snapshot is not None:
            # Closing a broken connection fails too, and that error would hide the original one.
            with suppress(Exception):
                self._snapshot.cleanup.close()
        self._snapshot = None

    @cached_property
    def _fields(self) -> dict[str, Field]:
        with self._querying() as snapshot:
            fields = snapshot.fields(self.place)
            if (failure := self._failure(snapshot, fields)) is not None:
                # The user may have permission to read only some of the columns, so test each column separately.
                closed = [name for name in fields if self._failure(snapshot, {name: fields[name]})]
                if len(closed) == len(fields):
                    raise failure
                self.unreadable = dict.fromkeys(closed, "is closed to this user, or can't be selected")
        return fields

    @cached_property
    def _keys(self) -> Keys:
        with suppress(PlainfeatError), self._querying() as snapshot:
            return snapshot.keys(self.place)
        return (), ()

    def _failure(self, snapshot: Snapshot, fields: Mapping[str, Field]) -> Exception | None:
        """Return the error that selecting these columns raises, or None if they can be selected."""
        try:
            snapshot.run(f"{snapshot.select(self.place, fields)} WHERE 1 = 0").fetchall()
        except Exception as error:
            snapshot.recover()
            return error
        return None

    @contextmanager
    def _querying(self) -> Iterator[Snapshot]:
        if self._snapshot is None:
            raise PlainfeatError(f"Can't read {self.label}: the call that opened its database has ended.")
        try:
            with explained(self.label, self._snapshot.secrets):
                yield self._snapshot
        except PlainfeatError as error:
            try:
                self._snapshot.recover()
            except Exception:
                raise SnapshotLostError(f"{error} That ended the transaction. Try again, or exclude it.") from None
            raise


def _as_series(values: Values, field: Field, where: str) -> pl.Series:
    series = values if isinstance(values, pl.Series) else from_objects(_of_one_type(values), where)
    if is_all_null(series):
        return nulls(len(series))
    if field.kind == "duration":
        return series.cast(pl.Int64).cast(pl.Duration("us"))
    if field.kind == "decimal":
        floats = series.cast(pl.Float64)
        may_round = (floats.abs() >= LARGEST_EXACT_FLOAT).any()
        return from_objects([Decimal(text) if text else None for text in series], where) if may_round else floats
    # Drivers use the session's time zone, often the machine's. Convert to UTC, so that all machines agree.
    return series.dt.convert_time_zone("UTC") if zone_of(series) else series


def _of_one_type(values: list[Any]) -> list[Any]:
    """Convert a SQLite column that mixes text with other values to one type.

    Empty strings become missing. If other text remains, every value becomes text, to be parsed later like CSV.
    """
    types = set(map(type, values)) - {type(None)}
    if str not in types or len(types) == 1:
        return values
    if bytes in types:
        return [value.encode() if isinstance(value, str) else value for value in values]
    values = [None if value == "" else value for value in values]
    return [None if value is None else str(value) for value in values] if str in map(type, values) else values


@contextmanager
def opened(tables: object) -> Iterator[Mapping[str, object]]:
    """Yield a mapping from names to tables. If `tables` is a database, it stays open until the `with` block ends."""
    if tables is None or isinstance(tables, Mapping):
        yield {} if tables is None else tables
        return
    if not is_database(tables):
        # Text with "=" or "@" may hold a password, so the message shows the argument's Python type instead of the text.
        is_safe = isinstance(tables, str | os.PathLike) and not re.search("[=@]", str(tables))
        shown = tables if is_safe else type(tables).__name__
        raise PlainfeatError(
            'tables maps each name to its data, such as {"visits": visits}, or is a SQLite or DuckDB file, a '
            f"connection, or an address such as postgresql://user@host/name; got {shown}."
        )
    from plainfeat.tables.connections.opening import take_snapshot

    with ExitStack() as cleanup:
        snapshot = take_snapshot(tables, cleanup)
        with explained("the database", snapshot.secrets):
            named = {str(place): DatabaseTable(snapshot, place) for place in sorted(snapshot.places(), key=str)}
        try:
            yield named
        finally:
            close_database(named.values())


def _database_tables(sources: Mapping[str, object]) -> dict[str, DatabaseTable]:
    return {name: source for name, source in sources.items() if isinstance(source, DatabaseTable)}


def fetch_whole(sources: Iterable[object]) -> None:
    for source in sources:
        if isinstance(source, DatabaseTable):
            source.fetch()


def unreadable_tables(sources: Mapping[str, object]) -> dict[str, str]:
    """Fetch the database tables. Return {name: reason} for those that are empty or can't be read."""
    reasons = {}
    for name, source in _database_tables(sources).items():
        try:
            if source.height == 0:
                reasons[name] = "it has no records."
        except SnapshotLostError:
            raise
        except PlainfeatError as error:
            reasons[name] = str(error).replace(f"Can't read {source.label}", "it can't be read")
    return reasons


def list_columns(sources: Iterable[object]) -> list[list[str]]:
    """Return the column names of each database table, and cache them for use after the database closes."""
    return [source.names for source in sources if isinstance(source, DatabaseTable)]


def close_database(sources: Iterable[object]) -> None:
    for source in sources:
        if isinstance(source, DatabaseTable):
            source.close()


def resolve_rows(rows: object, tables: Mapping[str, object]) -> object:
    """Return `rows`, the main table. If it is the name of one of a database's `tables`, return that table."""
    names = list(_database_tables(tables))
    if names and isinstance(rows, str | os.PathLike):
        if str(rows) not in names and not may_be_a_file(rows):
            raise PlainfeatError(
                f'The database has no table "{rows}", and there is no such file. {did_you_mean(str(rows), names)}'
            )
        rows = tables[str(rows)] if str(rows) in names else rows
    fetch_whole([rows])
    return rows


def may_be_a_file(name: str | os.PathLike[str], folder: Path = Path()) -> bool:
    return bool(re.search(r"[/\\*#]", str(name))) or os.path.lexists(folder / name)


def tables_to_search(sources: Mapping[str, object], named: Collection[str]) -> list[str]:
    """Return the tables to search for features.

    These are the tables in the default schema, or in the same schema as a `named` table. Any other table is included
    only if a chain of foreign keys connects it to one of them.
    """
    stored = _database_tables(sources)
    schemas = {None, *(stored[name].place.schema for name in named if name in stored)}
    far = {name for name, table in stored.items() if table.place.schema not in schemas}
    # If the default schema and the named tables' schemas are all empty, search every schema.
    far = far if far != stored.keys() else set()
    links = [{name, key.table} for name, table in stored.items() if far for key in table.foreign_keys]
    while reached := {name for link in links if not link <= far for name in link & far}:
        far -= reached
    return [name for name in sources if name not in far]
