"""What fitting learned about how to read one column."""

from dataclasses import dataclass
from typing import Literal

ColumnType = Literal["integer", "number", "text", "flag", "date", "time", "duration"]


@dataclass(frozen=True)
class Reading:
    """How one column is read. It goes into the model file, so later files are read the same way."""

    type: ColumnType = "text"
    format: str | None = None
    decimal: Literal[".", ","] | None = None
