"""A sheet of a workbook, as cells of text that are then typed like any file's."""

from pathlib import Path
from typing import Any

import polars as pl

from plainfeat.errors import PlainfeatError, did_you_mean
from plainfeat.tables.layout import HEAD_ROWS, Grid, find_header
from plainfeat.tables.readings import DecimalMark
from plainfeat.tables.sources import first_line


class SheetGrid(Grid):
    def locate(self, index: int) -> str:
        return f"row {self.row_number(index)}"

    @property
    def decimal_mark(self) -> DecimalMark:
        return "."


def open_workbook(path: Path, sheet: str | None) -> Grid:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if sheet is None:
            sheet = _only_table(book, path)
        elif sheet not in book.sheet_names:
            raise PlainfeatError(f'{path.name} has no sheet "{sheet}". {did_you_mean(sheet, book.sheet_names)}')
        cells = pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string"))
        head = [[cell or "" for cell in row] for row in cells.head(HEAD_ROWS).rows()]
        header_index = find_header(head, path.name)
        body = cells.slice(header_index + 1).get_columns()
        if cells.height > header_index + 1:
            typed = book.load_sheet(sheet, header_row=None, skip_rows=header_index + 1, schema_sample_rows=None)
            body = [_in_full(*pair) for pair in zip(body, pl.DataFrame(typed).get_columns(), strict=True)]
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        raise PlainfeatError(
            f"{path.name} can't be read as a workbook: {first_line(error)}. Save it again as xlsx, with no password."
        ) from None
    return SheetGrid(path.name, head[header_index], body, first_row=header_index + 2)


def _only_table(book: Any, path: Path) -> str:
    """The sheet with the data. Hidden sheets and notes in a single column don't compete."""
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


def _in_full(cells: pl.Series, typed: pl.Series) -> pl.Series:
    """The reader's own text for a number stops at nine decimals."""
    if typed.dtype != pl.Float64:
        return cells
    return typed.cast(pl.String).str.strip_suffix(".0").fill_null(cells)
