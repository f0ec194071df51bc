"""Finds the table among a file's cells: skips titles and blank rows, and refuses rows of units, totals or notes."""

import math
import re
import unicodedata
from functools import cached_property
from itertools import compress, pairwise
from statistics import median_high

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.parsing.cells import MISSING_IN_TEXT, MISSING_WORDS
from plainfeat.tables.parsing.numbers import decimal_mark_shown
from plainfeat.tables.readings import DecimalMark
from plainfeat.tables.sources import TableSource

# This many rows are searched for the header. That is enough to get past any titles and to include some records.
HEAD_ROWS = 60
# Limits for recognising metadata above a table, such as "Printed,2024-01-31". The metadata has at most
# `MOST_DETAIL_CELLS` cells per row, and at most `MOST_DETAIL_ROWS` rows.
MOST_DETAIL_CELLS = 2
MOST_DETAIL_ROWS = 10

_VALUE = re.compile(r"[-+]?\.?\d[\d.,:/ TZ+-]*")
_YEAR_OR_DATE = re.compile(r"(19|20)\d\d(-.*)?")
_TOTAL = re.compile(r"((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)( ?:| \(.*\))?", re.IGNORECASE)
_NOTE = re.compile(r"[`*#(].*|(source|notes?|generated|exported|printed)\b.*|\d+ rows?\b.*", re.IGNORECASE)


class Grid(TableSource):
    """The cells below the header of a text file or a sheet, as columns of text."""

    is_untyped = True

    def __init__(
        self, label: str, header: list[str], body: list[pl.Series], first_row: int, separator: str | None = None
    ) -> None:
        names: list[str] = []
        self.columns: list[pl.Series] = []
        for position, (cell, cells) in enumerate(zip(header, body, strict=True), start=1):
            name = unicodedata.normalize("NFC", cell.strip())
            if name or not _is_blank(cells).all():
                names.append(f"column_{position}" if not name and "" in names else name)
                self.columns.append(cells.alias(""))
        super().__init__(label, names)
        self.separator = separator
        self._first_row = first_row
        self._kept_rows: np.ndarray | None = None
        self._drop_blank_rows()
        self._refuse_units_row()
        self._refuse_footer()

    @property
    def height(self) -> int:
        return len(self.columns[0])

    def read(self, position: int) -> pl.Series:
        return self.columns[position]

    def row_number(self, index: int) -> int:
        """Return a row's number in the file, counting from 1."""
        return self._first_row + (index if self._kept_rows is None else int(self._kept_rows[index]))

    def decimal_mark_shown(self, name: str) -> DecimalMark | None:
        return self._mark_of_first_rows

    @cached_property
    def _mark_of_first_rows(self) -> DecimalMark | None:
        return decimal_mark_shown(pl.concat([cells.head(HEAD_ROWS) for cells in self.columns]))

    def _drop_blank_rows(self) -> None:
        if len(self.columns) == 1:
            # With one column, a blank line is a missing value, so only blank lines at the end are dropped.
            filled = (~_is_blank(self.columns[0])).arg_true()
            self.columns = [self.columns[0].head(filled[-1] + 1 if len(filled) else 0)]
            return
        # For speed, each further column is checked only in the rows that were blank in all the columns checked so far.
        last = self.columns[-1]
        blank = (last.is_null() | (last == "") | last.str.starts_with(" ")).arg_true()
        for cells in self.columns:
            if blank.is_empty():
                return
            blank = blank.filter(_is_blank(cells.gather(blank)))
        if len(blank):
            is_kept = np.ones(self.height, dtype=bool)
            is_kept[blank.to_numpy()] = False
            self._kept_rows = np.flatnonzero(is_kept)
            self.columns = [cells.filter(pl.Series(is_kept)) for cells in self.columns]

    def _refuse_units_row(self) -> None:
        """Raise an error if the first row under the header looks like a row of units, such as "kg, cm, -"."""
        if self.height < 3:
            return
        tops = ([(cell or "").strip() for cell in cells.head(4)] for cells in self.columns)
        above_numbers = [top[0] for top in tops if all(map(_VALUE.fullmatch, top[1:]))]
        if len(above_numbers) > 2 and not any(
            cell in MISSING_IN_TEXT or re.match(r"\W*\d", cell) for cell in above_numbers
        ):
            raise PlainfeatError(
                f"{self.label}, {self.locate(0)}, looks like a row of units and not a record: "
                f"{', '.join(above_numbers[:4])}. Delete that row."
            )

    def _refuse_footer(self) -> None:
        """Raise an error if the last row holds totals or a note."""
        if self.height < 3 or len(self.columns) < 2:
            return
        last = [(cells[-1] or "").strip() for cells in self.columns]
        filled = [position for position, cell in enumerate(last) if cell]
        first = last[filled[0]]
        # The last row has a gap if it is empty in a column that every other row fills.
        has_gap = any(not cell and not cells[:-1].has_nulls() for cell, cells in zip(last, self.columns, strict=True))
        labelled = [position for position in filled if _TOTAL.fullmatch(last[position])]
        is_labelled = any((self.columns[position] == self.columns[position][-1]).sum() == 1 for position in labelled)
        is_bare = has_gap and not last[0] and all(_VALUE.fullmatch(last[position]) for position in filled)
        sums = (_ends_in_its_sum(self.columns[position]) for position in filled)
        if (is_labelled and (has_gap or labelled[0] == 0 or any(sums))) or (is_bare and any(sums)):
            problem = "a row of totals"
        elif has_gap and len(filled) == 1 and _NOTE.fullmatch(first):
            problem = "a note"
        else:
            return
        raise PlainfeatError(
            f'{self.label}, {self.locate(self.height - 1)}, looks like {problem} and not a record: "{first}" '
            f'in column "{self.names[filled[0]]}". Delete that row.'
        )


def _is_blank(cells: pl.Series) -> pl.Series:
    return (cells.str.strip_chars() == "").fill_null(True)


def _ends_in_its_sum(cells: pl.Series) -> bool:
    numbers = cells.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    above = numbers[:-1]
    return bool(numbers[-1]) and (above != 0).sum() > 1 and math.isclose(numbers[-1], above.sum(), rel_tol=1e-6)


def find_header(rows: list[list[str]], label: str) -> int:
    """Return the index of the header among a file's first rows."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        raise PlainfeatError(f"{label} is empty. Export it again.")
    start = _end_of_details(rows)
    filled = [index for index in filled if index >= start]
    place = next(
        place
        for place, index in enumerate(filled)
        if not _is_title(rows[index], [rows[i] for i in filled[place + 1 :]])
    )
    header = filled[place]
    if place + 1 < len(filled) and _is_like_a_record(rows[header], rows[filled[place + 1]]):
        raise PlainfeatError(
            f"{label} has no header: its table starts with the values {', '.join(rows[header][:4])}. "
            "Add a first row that names the columns."
        )
    return header


def find_continuation(records: list[list[str]], width: int) -> int | None:
    """Return the index of the first line that continues the previous line's record, or None.

    A short line is not enough evidence, because some programs leave out empty cells at the end of a record.
    """
    widths, starts = list(map(len, records)), [bool(_VALUE.fullmatch(record[0])) for record in records]
    # Find lines that don't start with a date or number although the line above does. The last line may be a note.
    seconds = [at for at in range(1, len(records) - 1) if starts[at - 1] and not starts[at]]
    if len(seconds) > 1 and set(compress(widths, starts)).isdisjoint(widths[at] for at in seconds):
        return seconds[0]
    for at in seconds:
        # An unquoted line break splits one cell in two, so the two lines together have one more cell than the header.
        if widths[at - 1] + widths[at] - 1 == width and _are_unlike(records[at - 1][1:], records[at][1:]):
            return at
    takes_turns = len(records) > 3 and widths[2:] == widths[:-2] and widths[0] != widths[1]
    return 1 if takes_turns and _are_unlike(*records[-2:]) else None


def _are_unlike(row: list[str], other: list[str]) -> bool:
    """Return whether, in any column, one row has a date or a number and the other has a word."""
    pairs = zip(row, other, strict=False)
    return any(bool(_VALUE.fullmatch(cell)) != bool(_VALUE.fullmatch(under)) for cell, under in pairs if cell and under)


def _width(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_all_words(row: list[str]) -> bool:
    return any(row) and not any(_VALUE.fullmatch(cell) or cell.lower() in MISSING_WORDS for cell in row if cell)


def _end_of_details(rows: list[list[str]]) -> int:
    """Return the index of the first row after the metadata at the top of a file, or 0 if there is no metadata.

    The metadata is rows such as "Printed,2024-01-31", followed by a blank row.
    """
    for index, row in enumerate(rows[:MOST_DETAIL_ROWS]):
        if _width(row) > MOST_DETAIL_CELLS:
            break
        below = rows[index + 1 :]
        if not any(row) and len(below) > 1 and _width(below[0]) > 1 and _is_all_words(below[0]):
            records = [record for record in below[1:] if any(record)]
            if records and all(any(map(_VALUE.fullmatch, record)) for record in records):
                return index + 1
    return 0


def _is_title(row: list[str], below: list[list[str]]) -> bool:
    """Return whether a row is a title above the table, judging by the rows `below` it."""
    if not below:
        return False
    usual_width = median_high(map(_width, below))
    # A row with an empty first cell can still be the header, because pandas and R leave the index column unnamed.
    if _width(row) >= usual_width or (not row[0] and all(row[1:usual_width])):
        wider = max(below[:MOST_DETAIL_ROWS], key=_width)
        # A very short file can have more title rows than records. The median width (`usual_width`) is then the width of
        # a title, so compare with the widest row too.
        is_one_cell = _width(row) == 1 and bool(row[0])
        return is_one_cell and len(below) < MOST_DETAIL_ROWS and _width(wider) > 1 and _is_all_words(wider)
    first_full = next(other for other in below if _width(other) >= usual_width)
    return _is_all_words(first_full) or (
        2 * _width(row) <= usual_width and not _is_like_a_record(first_full, below[-1])
    )


def _is_like_a_record(row: list[str], record: list[str]) -> bool:
    """Return whether the supposed header `row` looks like data, with dates or numbers where `record` has them."""
    values = [cell for cell in row if _VALUE.fullmatch(cell)]
    # A real header can have dates or numbers too, if the columns are named by years, by dates, or 0, 1, 2.
    are_periods = len(values) > 1 and all(map(_YEAR_OR_DATE.fullmatch, values))
    are_positions = values == ["0"] or (
        len(values) > 1 and all(map(str.isdecimal, values)) and all(int(b) == int(a) + 1 for a, b in pairwise(values))
    )
    return bool(values) and not (are_periods or are_positions or _are_unlike(row, record))
