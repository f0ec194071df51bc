"""Splits CSV and similar files into cells of text. Data types are inferred later, so that "007" is not read as 7."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from plainfeat.errors import PlainfeatError
from plainfeat.tables.formats.decoding import Content, decode
from plainfeat.tables.formats.layout import HEAD_ROWS, Grid, find_continuation, find_header
from plainfeat.tables.readings import DecimalMark
from plainfeat.tables.sources import POLARS_FAILURES

# If two separators split a file equally well, the earlier one here is used. The comma is last because it is the most
# likely to occur inside a cell.
SEPARATORS = ("\t", ";", "|", ",")
# This many bytes are searched for the separator and the header. That is enough for `HEAD_ROWS` rows of a wide file.
HEAD_BYTES = 1 << 20


class DelimitedGrid(Grid):
    @property
    def usual_decimal_mark(self) -> DecimalMark | None:
        # Spreadsheets separate cells with semicolons in countries where the decimal mark is a comma.
        return None if self.separator == ";" else "."

    def locate(self, index: int) -> str:
        breaks_in_cells = sum(cells.head(index).str.count_matches("\n", literal=True).sum() for cells in self.columns)
        return f"line {self.row_number(index) + int(breaks_in_cells)}"


def open_delimited(label: str, content: Content, path: Path) -> Grid:
    """Open UTF-8 `content`. If it is the memory-mapped file at `path`, Polars reads that path, which is faster."""
    head = content[:HEAD_BYTES].decode("utf-8-sig", errors="replace")
    separator = _sniff_separator(head, label)
    rows = list(islice(_split_rows(head, separator, label, is_whole=False), HEAD_ROWS))
    header_index = find_header([cells for _, cells in rows], label)
    header_line, header = rows[header_index]
    records = {line: [cell.strip() for cell in cells] for line, cells in rows[header_index + 1 :] if any(cells)}
    if (second := find_continuation(list(records.values()), len(header))) is not None:
        raise PlainfeatError(
            f"{label} seems to have records that run over two lines: line {list(records)[second]} continues the one "
            "above it. Export it with one line for each record, or join the lines."
        )

    # Polars parses only strict CSV, so other files are first rewritten with the `csv` module. Polars raises an error
    # for most faults. But it silently misreads two, so look for those here: lines that end in only "\r", and a space
    # after the separator, which would hide an opening quote.
    is_strict = "\n" in head and not (separator and f"{separator} " in head.split("\n", header_line)[header_line - 1])
    body = None
    if is_strict:
        with suppress(*POLARS_FAILURES):
            body = _split(content if isinstance(content, bytes) else path, separator, len(header), header_line)
    body = body or _split(_made_strict(content, separator, len(header), header_line, label), separator, len(header), 1)
    grid = DelimitedGrid(label, header, body, header_line + 1, separator)
    if all(len(cells) in (0, len(header)) for _, cells in rows[header_index:-1]):
        _refuse_cut_short(content, grid, len(header))
    return grid


def _sniff_separator(head: str, label: str) -> str | None:
    """Return the separator that splits the rows most consistently, or None for a one-column file."""
    scores = {}
    for separator in (each for each in SEPARATORS if each in head):
        with suppress(PlainfeatError):
            rows = islice(_split_rows(head, separator, label, is_whole=False), HEAD_ROWS)
            widths = [len(cells) for _, cells in rows if cells]
            split = Counter(width for width in widths if width > 1)
            if split and (widths[0] > 1 or 2 * split.total() >= len(widths)):
                scores[separator] = max((count, width) for width, count in split.items())
    return max(scores, key=scores.__getitem__, default=None)


def _split_rows(text: str, separator: str | None, label: str, *, is_whole: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells) for each row. A row that spans several lines gets the number of its last line."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator or ",", skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # A quote that is never closed makes all the remaining lines part of one cell.
            runs_to_the_end = is_whole and reader.line_num > start and lines.tell() == len(text)
            if runs_to_the_end and "\n" in cells[-1].strip() and text.rstrip()[-1] != '"':
                raise csv.Error
            yield reader.line_num, cells
            start = reader.line_num + 1
    except csv.Error:
        if is_whole or start == 1:
            raise PlainfeatError(
                f'{label}, line {start}, opens a quote (") that is never closed. Close or remove it.'
            ) from None


def _split(source: bytes | Path, separator: str | None, width: int, skipped_lines: int) -> list[pl.Series]:
    return pl.read_csv(
        source,
        has_header=False,
        separator=separator or ",",
        skip_lines=skipped_lines,
        schema=dict.fromkeys(map(str, range(width)), pl.String),
        missing_columns="insert",
        raise_if_empty=False,
        glob=False,
    ).get_columns()


def _made_strict(content: Content, separator: str | None, width: int, header_line: int, label: str) -> bytes:
    """Rewrite the records as strict CSV, with one placeholder line for the header."""
    strict = io.StringIO()
    writer = csv.writer(strict, delimiter=separator or ",")
    writer.writerow(range(width))
    for line, cells in _split_rows(decode(content, "utf-8-sig", label), separator, label, is_whole=True):
        if line <= header_line:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise PlainfeatError(
                f"{label}, line {line}, has {len(cells)} values, but the header on line {header_line} names {width}. "
                f"Put quotes around any value that contains {separator or ','!r}, or name every column."
            )
        writer.writerow(cells[:width] if any(cells) else ())
    return strict.getvalue().encode()


def _refuse_cut_short(content: Content, grid: Grid, width: int) -> None:
    """Refuse a file whose last line has too few cells and no line end, as after an interrupted copy."""
    last_line = content[-HEAD_BYTES:].replace(b"\r", b"\n").rpartition(b"\n")[2]
    if not (grid.height and grid.separator and last_line.strip()) or len(last_line) == HEAD_BYTES:
        return
    if grid.columns[-1][-1] is None and last_line.count(grid.separator.encode()) < width - 1 and b'"' not in last_line:
        raise PlainfeatError(
            f"{grid.label} stops in the middle of {grid.locate(grid.height - 1)}, so it may be cut short. "
            "Export it again, or complete or delete that line."
        )
