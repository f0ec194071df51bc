"""Reads a sheet of a workbook as cells of text. The data types are inferred later, as for a CSV file."""

from pathlib import Path
from typing import Any

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.formats.layout import HEAD_ROWS, Grid, find_header
from plainfeat.tables.parsing.cells import is_all_null
from plainfeat.tables.readings import DecimalMark
from plainfeat.tables.sources import refusing

_AROUND_1900 = r"^(1899|190[0-9])-[0-9-]+ [0-9:.]+$"


class SheetGrid(Grid):
    numeric_names: frozenset[str] = frozenset()

    def locate(self, index: int) -> str:
        return f"row {self.row_number(index)}"

    def decimal_mark_shown(self, name: str) -> DecimalMark | None:
        return "." if name in self.numeric_names else None

    @property
    def usual_decimal_mark(self) -> None:
        """Always None, because numbers stored as text in a sheet may use either a decimal point or a comma."""


def open_workbook(path: Path, sheet: str | None) -> Grid:
    import fastexcel

    fix = "Save it again as xlsx, with no password."
    with refusing(f"{path.name} can't be read as a workbook", fix, fastexcel.FastExcelError):
        book = fastexcel.read_excel(path)
        if sheet is None:
            sheet = _only_table(book, path)
        elif sheet not in book.sheet_names:
            raise PlainfeatError(f'{path.name} has no sheet "{sheet}". {did_you_mean(sheet, book.sheet_names)}')
        cells = pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string"))
        head = [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]
        header_index = find_header(head, path.name)
        body = cells.slice(header_index + 1).get_columns()
        typed = _typed_columns(book, sheet, body, header_index + 1)
    numbers = [position for position, values in typed.items() if values.dtype == pl.Float64]
    for position, values in typed.items():
        text = values.cast(pl.String).str.strip_suffix(".0") if position in numbers else _spell_durations(values)
        body[position] = text.fill_null(body[position])
    header = head[header_index]
    grid = SheetGrid(path.name, header, body, first_row=header_index + 2)
    grid.numeric_names = frozenset(header[position].strip() for position in numbers)
    return grid


def _only_table(book: Any, path: Path) -> str:
    """Return the name of the only sheet that holds a table. Hidden sheets and one-column notes are ignored."""
    if len(book.sheet_names) == 1:
        return str(book.sheet_names[0])
    sheets = [book.load_sheet(name, header_row=None, n_rows=2, dtypes="string") for name in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.width]
    tables = [sheet for sheet in filled if sheet.width > 1 and sheet.total_height > 1] or filled or sheets[:1]
    if len(tables) > 1:
        listed = ", ".join(f'"{sheet.name}"' for sheet in tables)
        largest = max(tables, key=lambda sheet: sheet.total_height)
        raise PlainfeatError(
            f"{path.name} has tables on several sheets: {listed}. Name one, as in {path.name}#{largest.name}"
        )
    return str(tables[0].name)


def _spell_durations(durations: pl.Series) -> pl.Series:
    """Return durations as ISO 8601 text that always has a time part.

    One day is written as "P1DT0S", because the shorter "P1D" could be mistaken for an id.
    """
    return durations.dt.to_string("iso").str.replace("D$", "DT0S")


def _typed_columns(book: Any, sheet: str, body: list[pl.Series], skipped_rows: int) -> dict[int, pl.Series]:
    """Read the numeric and duration columns again with their real types. Return them by column position.

    Reading as text loses information: fastexcel keeps only nine decimals, and turns durations into dates near 1900.
    """
    # Declaring the other columns as text stops fastexcel from logging that it can't infer their types.
    others = {
        position: "string"
        for position, cells in enumerate(body)
        if is_all_null(cells.cast(pl.Float64, strict=False)) and not cells.str.contains(_AROUND_1900).any()
    }
    if len(others) == len(body):
        return {}
    typed = book.load_sheet(
        sheet, header_row=None, skip_rows=skipped_rows, schema_sample_rows=None, dtypes=others or None
    )
    return {
        position: values
        for position, values in enumerate(pl.DataFrame(typed).get_columns())
        if values.dtype in (pl.Float64, pl.Duration)
    }
