"""What the checks found in the data. Findings are saved with the model, so they hold no values of any row."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ColumnFinding:
    """The kind of one column. `table` is None for the rows. `left_out` says why no feature may read the column."""

    table: str | None
    name: str
    kind: str
    declared: bool = False
    left_out: str | None = None


@dataclass(frozen=True)
class DataFinding:
    """The result of one check at fit. `words` is the line that the user reads. `table` is None for the rows.

    If `left_out` is set, no generated feature may read the column, and `left_out` gives the reason.
    """

    kind: str
    words: str
    table: str | None = None
    column: str | None = None
    left_out: str | None = None


@dataclass(frozen=True)
class JoinFinding:
    """A join from the table `source` (None for the rows) to `table`.

    `matched` is the share of the keys in `columns` that the other side of the join has. For a child table ("parts"),
    `columns` are the child's columns that hold the parent's ids. Otherwise they are columns of `source`.
    """

    source: str | None
    table: str
    role: Literal["events", "records", "versions", "lookup", "parts"]
    columns: tuple[str, ...]
    matched: float | None
