"""The interface of a database within one read-only transaction."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.sources import ForeignKey, first_line

# One column of a query's result, as a Series or as the driver's Python objects.
Values = pl.Series | list[Any]
Keys = tuple[tuple[str, ...], tuple[ForeignKey, ...]]


class Place(NamedTuple):
    """A table's database schema and name. The schema is None if SQL can find the table by its name alone."""

    schema: str | None
    table: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Field(NamedTuple):
    """How to select one column in SQL. In the expression `sql`, {0} stands for the column's name.

    `kind` is the type of the result. A "duration" is a number of microseconds, and a "decimal" is text.
    """

    kind: Literal["time", "duration", "decimal", "text", "other"] = "other"
    sql: str = "{0}"


# For PostgreSQL and DuckDB. 'infinity' is read as missing, and '-infinity' as the year 1700.
FINITE_TIME = Field("time", "CASE WHEN isfinite({0}) THEN {0} WHEN {0} < '1700-01-01' THEN '1700-01-01' END")
INTERVAL = Field("duration", "CAST(EXTRACT(epoch FROM {0}) * 1000000 AS BIGINT)")
AS_TEXT = Field("text", "CAST({0} AS TEXT)")


class Snapshot(ABC):
    """An open read-only transaction, which sees the database as it was at one moment.

    `cleanup` ends the transaction, and closes the connections that this library opened. `secrets` are strings, such as
    passwords, to hide in error messages.
    """

    def __init__(self, cleanup: ExitStack, secrets: Sequence[str] = ()) -> None:
        self.cleanup, self.secrets = cleanup, secrets

    @abstractmethod
    def run(self, statement: str) -> Any:
        """Execute a statement, and return a result that has `fetchall`."""

    @abstractmethod
    def places(self) -> list[Place]:
        """Return the tables and views of every schema."""

    @abstractmethod
    def fields(self, place: Place) -> dict[str, Field]: ...

    @abstractmethod
    def keys(self, place: Place) -> Keys:
        """Return a table's primary key and foreign keys."""

    @abstractmethod
    def records(self, query: str, fields: Sequence[Field]) -> Sequence[Values]:
        """Run a query that selects these fields, and return its columns."""

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def table(self, place: Place) -> str:
        return ".".join(map(self.quoted, filter(None, place)))

    def select(self, place: Place, fields: Mapping[str, Field]) -> str:
        columns = (field.sql.format(self.quoted(name)) for name, field in fields.items())
        listed = ", ".join(f"{sql} AS plainfeat_{number}" for number, sql in enumerate(columns))
        return f"SELECT {listed} FROM {self.table(place)}"

    def order_clause(self, key: Sequence[str]) -> str:
        """Return an ORDER BY clause. A fixed order is needed to break ties between records with equal times."""
        return f"ORDER BY {', '.join(map(self.quoted, key))}" if key else ""

    @abstractmethod
    def recover(self) -> None:
        """Make the transaction usable again after a failed query. Raise an error if that is impossible."""


@contextmanager
def explained(label: str, secrets: Iterable[str] = ()) -> Iterator[None]:
    """Turn any driver error into a `PlainfeatError`. Drop the traceback, because it may hold a password."""
    try:
        yield
    except PlainfeatError:
        raise
    except ImportError as error:
        fix = 'pip install "plainfeat[databases]" has the drivers of DuckDB, PostgreSQL and MariaDB'
        raise PlainfeatError(f"Can't read {label}: install {error.name or 'its driver'}. {fix}.") from None
    except (Exception, pl.exceptions.PanicException) as error:
        reason = first_line(getattr(error, "orig", None) or error)
        for secret in secrets:
            reason = reason.replace(secret, "***")
        raise PlainfeatError(f"Can't read {label}: {reason}.") from None
