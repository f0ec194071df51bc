"""What every kind of input looks like before its columns are typed."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from plainfeat.tables.readings import DecimalMark

# What Polars raises for a file or a value that it can't take.
POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
HEAD_VALUES = 1000


class ForeignKey(NamedTuple):
    """These `columns` hold the `ids` of a record of `table`."""

    columns: tuple[str, ...]
    table: str
    ids: tuple[str, ...]


class Source(ABC):
    """Columns as they came. They go by position, because Polars takes some names for patterns."""

    # A text file or a sheet: every column is text until its values say otherwise.
    is_untyped = False
    # The file, folder or pattern that it was opened from.
    path: object = None
    separator: str | None = None
    # Its text may hold numbers or dates that whatever read it first could not type.
    is_loosely_typed = False
    # For a part of a table: the columns whose timestamps are at midnight throughout the whole.
    undecided: frozenset[str] = frozenset()
    # A database stores an instant, and not the zone that it was given in.
    keeps_zones = True
    # As a database declares them.
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    def __init__(self, label: str, names: list[str]) -> None:
        self.label = label
        self.names = list(names)
        # Why a column can't be read at all. Of those with one name, later ones are numbered, to be written out.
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
        return self.read(position).head(HEAD_VALUES)

    def dtype(self, position: int) -> pl.DataType:
        return pl.String() if self.is_untyped else self.read(position).dtype

    def coded_categories(self) -> list[str]:
        """The columns of numbers whose type says that they are labels with no order."""
        return []

    def levels(self, position: int) -> pl.Series | None:
        """From lowest to highest, if the column's type is an ordered category."""
        return dtype.categories if isinstance(dtype := self.dtype(position), pl.Enum) else None

    def preload(self, positions: Sequence[int]) -> None:  # noqa: B027
        """Fetch columns together, where that is cheaper than one by one."""

    def locate(self, index: int) -> str:
        """Where the user finds a row."""
        return f"row {index} (counting from 0)"

    def decimal_mark_shown(self, name: str) -> DecimalMark | None:
        """A column's decimal mark, where something other than its own text shows it."""
        return None

    @property
    def usual_decimal_mark(self) -> DecimalMark | None:
        """The decimal mark of tables of this type, unless both are common."""
        return "."

    def give_back(self, frame: pl.DataFrame, indices: np.ndarray | None) -> Any:
        """A result in this source's own type. `indices` are the rows it is about, if not all."""
        return frame


def first_line(error: BaseException) -> str:
    """A library's reason without its advice, which names options that our user doesn't have."""
    return str(error).strip().partition("\n")[0].rstrip(".")
