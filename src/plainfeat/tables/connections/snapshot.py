"""What every kind of database offers, within one transaction."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.sources import ForeignKey, first_line

# A column of a result: from Arrow, or as the driver's Python objects.
Values = pl.Series | list[Any]
Keys = tuple[tuple[str, ...], tuple[ForeignKey, ...]]


class Place(NamedTuple):
    """Where a table is. The schema is None if its name alone finds it."""

    schema: str | None
    table: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))


class Field(NamedTuple):
    """How to fetch a column. `sql` has {0} for its name. A duration comes in microseconds, and a decimal as text."""

    kind: Literal["time", "duration", "decimal", "text", "other"] = "other"
    sql: str = "{0}"


# For PostgreSQL and DuckDB. A time that never comes is missing, and one that has always passed is long ago.
FINITE_TIME = Field("time", "CASE WHEN isfinite({0}) THEN {0} WHEN {0} < '1700-01-01' THEN '1700-01-01' END")
INTERVAL = Field("duration", "CAST(EXTRACT(epoch FROM {0}) * 1000000 AS BIGINT)")
AS_TEXT = Field("text", "CAST({0} AS TEXT)")


class Snapshot(ABC):
    """`cleanup` ends the transaction, and closes what we opened."""

    def __init__(self, cleanup: ExitStack, secrets: Sequence[str] = ()) -> None:
        self.cleanup, self.secrets = cleanup, secrets

    @abstractmethod
    def run(self, statement: str) -> Any:
        """A result that has `fetchall`."""

    @abstractmethod
    def places(self) -> list[Place]:
        """The tables and views of every schema."""

    @abstractmethod
    def fields(self, place: Place) -> dict[str, Field]: ...

    @abstractmethod
    def keys(self, place: Place) -> Keys:
        """The primary key and the foreign keys."""

    @abstractmethod
    def records(self, query: str, fields: Sequence[Field]) -> Sequence[Values]:
        """The columns of a query that selects these fields."""

    def quoted(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def table(self, place: Place) -> str:
        return ".".join(map(self.quoted, filter(None, place)))

    def select(self, place: Place, fields: Mapping[str, Field]) -> str:
        columns = (field.sql.format(self.quoted(name)) for name, field in fields.items())
        listed = ", ".join(f"{sql} AS plainfeat_{number}" for number, sql in enumerate(columns))
        return f"SELECT {listed} FROM {self.table(place)}"

    def order_clause(self, key: Sequence[str]) -> str:
        """Of two records with the same time, the later in the table is the latest. So the order has to be stable."""
        return f"ORDER BY {', '.join(map(self.quoted, key))}" if key else ""

    @abstractmethod
    def recover(self) -> None:
        """Make the transaction usable again after a query has failed, or raise."""


@contextmanager
def explained(label: str, secrets: Iterable[str] = ()) -> Iterator[None]:
    """Drivers share no class of errors, and their tracebacks can hold an address."""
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
