"""The results of the data checks. They are saved with the model, so they contain no values from any row."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ColumnFinding:
    """The kind of one column (such as category or amount), as inferred from the data or declared by the user.

    - `table`: the name of the column's table, or None for the main table.
    - `left_out`: the reason why no feature may use the column, or None if the column is usable.
    """

    table: str | None
    name: str
    kind: str
    declared: bool = False
    left_out: str | None = None


@dataclass(frozen=True)
class DataFinding:
    """The result of one data check that ran during fitting.

    - `words`: the message that the user reads.
    - `table`: the name of the table that was checked, or None for the main table.
    - `left_out`: if set, no generated feature may use the column, and this text gives the reason.
    """

    kind: str
    words: str
    table: str | None = None
    column: str | None = None
    left_out: str | None = None


@dataclass(frozen=True)
class JoinFinding:
    """A join from the table `source` (None for the main table) to `table`, and how well their keys match.

    - `columns`: the key columns in `source`. If `role` is "parts", `table` is a child table such as order items, and
      `columns` is the foreign key in that child table.
    - `matched`: the share of the keys in `columns` that have a match on the opposite side of the join.
    """

    source: str | None
    table: str
    role: Literal["events", "records", "versions", "lookup", "parts"]
    columns: tuple[str, ...]
    matched: float | None
