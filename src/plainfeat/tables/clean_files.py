"""The quick way through a large file that a program wrote: Polars types its numbers as it splits the lines.

Polars reads "007" as 7, so this is open only to files whose bytes show no such cell. It never decides anything
that the cells' text would decide differently: in doubt, a column is read again as text.
"""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from plainfeat.kernels.spelling import find_odd_spellings
from plainfeat.kernels.threads import even_ranges, run_in_parts
from plainfeat.tables.number_text import decimal_mark_shown
from plainfeat.tables.readings import DecimalMark

# Below this, loading the kernel costs more than it saves.
SMALLEST_BYTES = 50_000_000
_SAMPLED_LINES = 1000
_LONGEST_SAMPLED_LINE = 4096

# Longer ones may be ids that Int64 can't hold or that a float would round.
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?(e-[0-9]+)?")


class Shortcuts(NamedTuple):
    """The type to split each column as, whether all text is trimmed ASCII, and the first rows' decimal mark."""

    dtypes: list[pl.DataType]
    is_tidy: bool
    decimal_mark: DecimalMark | None


def find_shortcuts(body: memoryview, separator: str, first_rows: list[list[str]], width: int) -> Shortcuts | None:
    """`body` is the file below its header."""
    if len(body) < SMALLEST_BYTES:
        return None
    decimal_mark = decimal_mark_shown(pl.Series([cell for row in first_rows for cell in row], dtype=pl.String))
    # Each byte is judged with its neighbours, so parts overlap, and both ends get a line break.
    parts = [body[start : stop + 2] for start, stop in even_ranges(len(body))]
    parts += [memoryview(b"\n" + body[:2]), memoryview(bytes(body[-2:]) + b"\n")]
    mark = np.uint8(ord(separator))
    found = run_in_parts(lambda part: find_odd_spellings(np.frombuffer(part, np.uint8), mark), parts)
    has_odd_start, has_odd_rest = np.any(found, axis=0)
    if has_odd_start:
        return None
    rows = [row for row in (*first_rows, *_rows_throughout(body, separator)) if len(row) == width]
    dtypes = [_dtype_of([row[position] for row in rows if row[position]]) for position in range(width)]
    return Shortcuts(dtypes, not has_odd_rest, decimal_mark)


def _rows_throughout(body: memoryview, separator: str) -> Iterator[list[str]]:
    """A wrong guess at a type costs a second reading, so the first rows alone don't make it."""
    for start in np.random.default_rng(0).integers(len(body), size=_SAMPLED_LINES):
        for line in bytes(body[start : start + _LONGEST_SAMPLED_LINE]).splitlines()[1:-1][:1]:
            yield next(csv.reader([line.decode(errors="replace")], delimiter=separator))


def _dtype_of(cells: list[str]) -> pl.DataType:
    if cells and all(map(_INTEGER.fullmatch, cells)):
        return pl.Int64()
    return pl.Float64() if cells and all(map(_NUMBER.fullmatch, cells)) else pl.String()
