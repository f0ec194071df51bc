"""The common interface of all input tables (files, DataFrames and databases), before column types are inferred."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import DecimalMark
from plainfeat.thresholds import SMALL_SAMPLE

# What Polars raises for a file or a value that it can't read.
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


class ForeignKey(NamedTuple):
    """A foreign key: `columns` refer to the columns `ids` of `table`."""

    columns: tuple[str, ...]
    table: str
    ids: tuple[str, ...]


class TableSource(ABC):
    """A table's raw columns. They are read by position, because Polars treats some names as regular expressions."""

    # True for a text file or a sheet. All its columns arrive as text, and their types are inferred.
    is_untyped = False
    # The file, folder or pattern that the table was opened from.
    path: object = None
    separator: str | None = None
    # True if text columns may hold numbers or dates that an earlier reader, such as pandas, failed to parse.
    is_loosely_typed = False
    # If this table is one chunk of a larger table: the columns whose timestamps are all at midnight in the whole table,
    # and so could be either dates or times.
    undecided: frozenset[str] = frozenset()
    # False for a database, which stores a timestamp as an instant and forgets its time zone.
    keeps_zones = True
    # The keys that a database declares.
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    def __init__(self, label: str, names: list[str]) -> None:
        self.label = label
        self.names = list(names)
        # Maps each column that can't be read to the reason. Columns that share a name can't be read. They are renamed
        # as x, x_2 and so on, so that the table can still be written to a file.
        self.unreadable: dict[str, str] = {}
        counts = Counter(names)
        for position, name in enumerate(names):
            if counts[name] > 1:
                numbered = (f"{name}_{number}" for number in count(2))
                free = (each for each in numbered if each not in counts and each not in self.unreadable)
                self.names[position] = next(free) if name in self.unreadable else name
                self.unreadable[self.names[position]] = (
                    f'is one of {counts[name]} columns named "{name}". Give each its own name'
                )

    @property
    @abstractmethod
    def height(self) -> int: ...

    @abstractmethod
    def read(self, position: int) -> pl.Series: ...

    def head(self, position: int) -> pl.Series:
        return self.read(position).head(SMALL_SAMPLE)

    def dtype(self, position: int) -> pl.DataType:
        return pl.String() if self.is_untyped else self.read(position).dtype

    def coded_categories(self) -> list[str]:
        """Return the names of numeric columns whose type is an unordered category."""
        return []

    def levels(self, position: int) -> pl.Series | None:
        """Return a column's levels from lowest to highest, or None if its type is not an ordered category."""
        return dtype.categories if isinstance(dtype := self.dtype(position), pl.Enum) else None

    def preload(self, positions: Sequence[int]) -> None:  # noqa: B027
        """Fetch these columns in one pass, if that is faster than reading them one by one."""

    def locate(self, index: int) -> str:
        """Return a row's position in words for an error message, such as "line 12"."""
        return f"row {index} (counting from 0)"

    def decimal_mark_shown(self, name: str) -> DecimalMark | None:
        """Return a column's decimal mark ("." or ","), if other columns or a spreadsheet's cell types reveal it."""
        return None

    @property
    def usual_decimal_mark(self) -> DecimalMark | None:
        """The usual decimal mark in this type of source, or None if both marks are common."""
        return "."

    def give_back(self, frame: pl.DataFrame, indices: np.ndarray | None) -> Any:
        """Convert a result to the type of DataFrame that the user passed in, such as pandas.

        `indices` gives the input row for each row of the result. None means all the input rows, in order.
        """
        return frame


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error. Later lines suggest options that our users don't have."""
    return str(error).strip().partition("\n")[0].rstrip(".")


@contextmanager
def refusing(problem: str, fix: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turn a failure of Polars, or one of `errors`, into a `PlainfeatError` that reads "problem: reason. fix"."""
    failures: tuple[type[BaseException], ...] = (*POLARS_FAILURES, *errors)
    try:
        yield
    except failures as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise PlainfeatError(f"{problem}: {reason}. {fix}".rstrip()) from None
