"""CSV and its relatives, split into cells of text."""

import csv
import gzip
import io
import mmap
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import compress, islice
from pathlib import Path

import numpy as np
import polars as pl

from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.tables.clean_files import Shortcuts, find_shortcuts
from plainfeat.tables.layout import HEAD_ROWS, Grid, find_header
from plainfeat.tables.readings import DecimalMark
from plainfeat.tables.sources import POLARS_FAILURES

SEPARATORS = (",", ";", "\t", "|")
# One single-byte code page only: offered more, a detector takes "café" for Russian and "£" for Polish.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932", "gb18030", "cp949")
BLOCK_BYTES = 1 << 16
HEAD_BYTES = 1 << 20
# The sniffer is slow, and learns nothing more from a longer sample.
SNIFFED_CHARACTERS = 4000

Content = bytes | mmap.mmap


class DelimitedGrid(Grid):
    @property
    def usual_decimal_mark(self) -> DecimalMark | None:
        # Semicolons are what spreadsheets write where the comma is the decimal mark.
        return None if self.separator == ";" else "."

    def locate(self, index: int) -> str:
        texts = (cells.head(index) for cells in self.columns if cells.dtype == pl.String)
        breaks_in_cells = sum(cells.str.count_matches("\n", literal=True).sum() for cells in texts)
        return f"line {self.row_number(index) + int(breaks_in_cells)}"


class TypedGrid(DelimitedGrid):
    """A clean file whose numbers are typed already. It is split again if their text is ever needed."""

    shortcuts: Shortcuts
    split_as_text: Callable[[], Grid]

    def decimal_mark_shown(self, name: str) -> DecimalMark | None:
        return self.shortcuts.decimal_mark

    def numbers(self, position: int) -> pl.Series | None:
        return None if self.columns[position].dtype == pl.String else self.columns[position]

    def read(self, position: int) -> pl.Series:
        return self.columns[position] if self.numbers(position) is None else self._as_text.read(position)

    @cached_property
    def _as_text(self) -> Grid:
        return self.split_as_text()


def open_delimited(path: Path) -> Grid:
    label, version = path.name, _version(path)
    content = _as_utf8(_load(path), label)
    head = content[:HEAD_BYTES].decode("utf-8-sig", errors="replace")
    separator = _sniff_separator(head)
    rows = list(islice(_split_rows(head, separator, label, is_whole=False), HEAD_ROWS))
    header_index = find_header([cells for _, cells in rows], label)
    header_line, header = rows[header_index]

    # Polars is quick, but knows only strict CSV: no lone CR, and no space or text before an opening quote.
    is_strict = "\n" in head and not (separator and f"{separator} " in head.split("\n", header_line)[header_line - 1])
    source, width = content if isinstance(content, bytes) else path, len(header)

    def split_as_text() -> Grid:
        body = _read_strict(source, separator, [pl.String()] * width, header_line) if is_strict else None
        body = body or _read_lenient(content, separator, width, header_line, label)
        return DelimitedGrid(label, header, body, header_line + 1, separator)

    def split_again() -> Grid:
        if isinstance(source, Path) and _version(path) != version:
            raise PlainfeatError(f"{label} changed while it was being read. Run again once it is complete.")
        return split_as_text()

    shortcuts = None
    if is_strict and separator:
        first_rows = [cells for _, cells in rows[header_index + 1 : -1]]
        shortcuts = find_shortcuts(_below(content, header_line), separator, first_rows, width)
    grid: Grid
    if shortcuts and (typed := _read_strict(source, separator, shortcuts.dtypes, header_line)):
        grid = TypedGrid(label, header, typed, header_line + 1, separator)
        grid.shortcuts, grid.split_as_text, grid.is_tidy = shortcuts, split_again, shortcuts.is_tidy
    else:
        grid = split_as_text()
    if all(len(cells) in (0, len(header)) for _, cells in rows[header_index:-1]):
        _refuse_cut_short(content, grid, len(header))
    return grid


def _version(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def _below(content: Content, lines: int) -> memoryview:
    start = 0
    for _ in range(lines):
        start = content.find(b"\n", start) + 1
    return memoryview(content)[start:]


def _load(path: Path) -> Content:
    with path.open("rb") as file:
        content: Content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.is_file() else file.read()
    if content[:2] != b"\x1f\x8b":
        return content
    try:
        return gzip.decompress(content)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise PlainfeatError(f"{path.name} is a damaged gzip file, perhaps cut short. Copy it again.") from None


def _as_utf8(content: Content, label: str) -> Content:
    import chardet

    # Plain ASCII says nothing about the encoding, and the first accent may be a million lines down.
    every_byte = np.frombuffer(content, np.uint8)
    blocks = range(0, len(content), BLOCK_BYTES)
    start = next((start for start in blocks if every_byte[start : start + BLOCK_BYTES].max() > 127), 0)
    encoding = chardet.detect(content[start : start + 2 * BLOCK_BYTES], include_encodings=ENCODINGS)["encoding"]
    if encoding is None:
        raise PlainfeatError(
            f"{label} is not a text file. Any other type needs its extension: .parquet, .arrow or .xlsx."
        )
    if encoding.lower().startswith("utf-8") or (start == 0 and _is_plain_ascii(content[:BLOCK_BYTES])):
        return content
    text = _decode(content, encoding, label)
    if not encoding.lower().startswith("utf"):
        _warn_of_code_page(text, encoding, label)
    return text.encode()


def _warn_of_code_page(text: str, encoding: str, label: str) -> None:
    """No file names its code page, and only a person can tell "Plzeň" from "Plzeò"."""
    if accent := re.search(r"[^\x00-\x7f]\w{0,20}", text):
        start = re.split(r"\W", text[max(accent.start() - 20, 0) : accent.start()])[-1]
        message = (
            f'{label} is not UTF-8, so it is read as {encoding}, which gives text such as "{start}{accent[0]}". '
            'If that is misspelt, save the file as "CSV UTF-8".'
        )
        warnings.warn(message, PlainfeatWarning, stacklevel=2)


def _is_plain_ascii(block: bytes) -> bool:
    """Whether there is nothing to convert. UTF-16 spells ASCII with a zero in every other byte."""
    return block.isascii() and block.count(0) < len(block) // 4


def _decode(content: Content, encoding: str, label: str) -> str:
    try:
        return str(content, encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise PlainfeatError(
            f"{label}, line {line}, is not {encoding} text like the rest. Save the file as UTF-8."
        ) from None


def _sniff_separator(head: str) -> str | None:
    """None for a file of one column."""
    # Whole lines only, and enough of them in a wide file. The sniffer's parser stops at a NUL.
    lines = head.replace("\0", "").splitlines()[:HEAD_ROWS]
    count = max(5, int(np.searchsorted(np.cumsum([len(line) for line in lines]), SNIFFED_CHARACTERS)))
    sample = "\n".join(line[: 5 * SNIFFED_CHARACTERS] for line in lines[:count] if line.strip())
    # Most files leave nothing to choose, and the sniffer takes a quarter of a second to import.
    counts = {tuple(line.count(mark) for mark in SEPARATORS) for line in sample.split("\n")}
    if len(counts) == 1 and len(used := list(compress(SEPARATORS, *counts))) == 1 and '"' not in sample:
        return used[0]
    from clevercsv.detect import Detector

    dialect = Detector().detect(sample, delimiters=list(SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter in SEPARATORS else None


def _split_rows(text: str, separator: str | None, label: str, *, is_whole: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells, with the line on which it ends."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator or ",", skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # A quote that is never closed swallows every line after it.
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


def _read_strict(
    source: bytes | Path, separator: str | None, dtypes: list[pl.DataType], skipped_lines: int
) -> list[pl.Series] | None:
    """None if the file is not strict CSV, or a cell is not of its column's type."""
    try:
        return pl.read_csv(
            source,
            has_header=False,
            separator=separator or ",",
            skip_lines=skipped_lines,
            schema={str(position): dtype for position, dtype in enumerate(dtypes)},
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
        ).get_columns()
    except POLARS_FAILURES:
        return None


def _read_lenient(
    content: Content, separator: str | None, width: int, skipped_lines: int, label: str
) -> list[pl.Series]:
    columns: list[list[str | None]] = [[] for _ in range(width)]
    for line, cells in _split_rows(_decode(content, "utf-8-sig", label), separator, label, is_whole=True):
        if line <= skipped_lines:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise PlainfeatError(
                f"{label}, line {line}, has {len(cells)} values, but the header on line {skipped_lines} names {width}. "
                f"Put quotes around any value that contains {separator or ','!r}, or name every column."
            )
        for position, column in enumerate(columns):
            column.append(cells[position] or None if position < len(cells) else None)
    return [pl.Series(column, dtype=pl.String) for column in columns]


def _refuse_cut_short(content: Content, grid: Grid, width: int) -> None:
    """A last line with no end and too few cells is what an interrupted copy leaves."""
    last_line = content[-BLOCK_BYTES:].replace(b"\r", b"\n").rpartition(b"\n")[2]
    if not (grid.height and grid.separator and last_line.strip()) or len(last_line) == BLOCK_BYTES:
        return
    if grid.columns[-1][-1] is None and last_line.count(grid.separator.encode()) < width - 1 and b'"' not in last_line:
        raise PlainfeatError(
            f"{grid.label} stops in the middle of {grid.locate(grid.height - 1)}, so it may be cut short. "
            "Export it again, or complete or delete that line."
        )
