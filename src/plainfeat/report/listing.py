"""The base class of the feature dictionary and the scorecard: tables that export to a DataFrame or a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from os import PathLike

import polars as pl

from plainfeat.definitions.builders.arguments import checked_path
from plainfeat.report.inert import markdown_text
from plainfeat.tables.formats.writing import write_atomically, write_table


class Listing(ABC):
    @abstractmethod
    def to_frame(self) -> pl.DataFrame:
        """Return a Polars frame. Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    @abstractmethod
    def to_markdown(self) -> str: ...

    def save(self, path: str | PathLike[str]) -> None:
        """Write Markdown (.md), CSV, TSV, Parquet or xlsx, depending on the path's extension."""
        if checked_path(path).suffix.lower() in (".md", ".markdown"):
            write_atomically(path, lambda target: target.write_text(self.to_markdown(), encoding="utf-8"))
        else:
            write_table(self.to_frame(), path)


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    lines = [[markdown_text(cell or "") for cell in row] for row in (header, *rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (lines[0], ["---"] * len(header), *lines[1:]))
