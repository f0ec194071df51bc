"""What all column parsers share: a column's parsing options, the words for missing values, and sampling."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import Reading, ReadingRule
from plainfeat.tables.sources import TableSource

# Text that programs write for a missing value. In number, time and boolean columns, letter case is ignored.
MISSING_IN_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_ZERO_DATES = ("0000-00-00", "0000/00/00", "00/00/0000", "00.00.0000", "00-00-0000")
_ZERO_CLOCKS = ("", " 00:00", " 00:00:00", " 00:00:00.000", " 00:00:00.000000", "t00:00:00", "t00:00:00z")
# The words that mean "missing" in a column of numbers, times or booleans. This list is longer than the list for text
# columns, where a value such as "None" or "-" can be a real category.
MISSING_WORDS = frozenset(
    {word.lower() for word in MISSING_IN_TEXT}
    | {"n.a.", "none", "nil", "nat", "missing", "-", "--", "\u2013", "\u2014", "?", ".", "(null)", "(blank)"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {day + clock for day in _ZERO_DATES for clock in _ZERO_CLOCKS}
)
# To infer a column's data type quickly, a sample of this many cells is tested first. The sample is enough to rule out
# most types.
SAMPLED_CELLS = 200
# For a column with fewer cells than this, starting Polars' threads takes more time than they save.
FEWEST_CELLS_FOR_THREADS = 100_000
# A message shows this many characters of a cell, so that it fits on a line or two.
LONGEST_SHOWN_VALUE = 60

CELL = pl.first()


class Role(IntEnum):
    """How a column is used: as an ordinary `VALUE`, a join `KEY`, an event `TIME` or the prediction time (`MOMENT`).

    The role affects parsing. If a column has several roles, the one with the highest number applies.
    """

    VALUE = 0
    KEY = 1
    TIME = 2
    MOMENT = 3


@dataclass(slots=True)
class ColumnRequest:
    """Everything, apart from the values, that decides how a column is parsed.

    - `frozen`: the parsing settings that were saved when the model was fitted, such as the date format, or None.
    - `learning`: whether a model is being fitted in this call.
    """

    source: TableSource
    name: str
    declared: Column
    frozen: Reading | None
    role: Role
    learning: bool

    @property
    def where(self) -> str:
        return f'Column "{self.name}" of {self.source.label}'

    def follows(self, rule: ReadingRule) -> bool:
        """Return whether the column must be parsed with the legacy `rule`, because the saved model used it."""
        return self.frozen is not None and rule in self.frozen.exceptions

    def check_cells(self, values: pl.Series, is_bad: pl.Series, problem: str) -> None:
        if is_bad.any():
            raise self.refuse_cell(values, is_bad, problem)

    def refuse_cell(self, values: pl.Series, is_bad: pl.Series, problem: str) -> PlainfeatError:
        """Return an error that shows the first bad cell and counts the others."""
        bad = is_bad.arg_true()
        cell = values.slice(bad[0], 1)
        # Format a time with Polars, because the value may lie outside the range of Python's datetime.
        style = "polars" if cell.dtype == pl.Duration else "iso"
        shown = cell.dt.to_string(style)[0] if cell.dtype.is_temporal() else str(cell[0])
        shown = shown if len(shown) <= LONGEST_SHOWN_VALUE else shown[:LONGEST_SHOWN_VALUE] + "..."
        others = f" (and {len(bad) - 1:,} more)" if len(bad) > 1 else ""
        return PlainfeatError(f'{self.where} has "{shown}" at {self.source.locate(bad[0])}{others}, {problem}')


def each_cell(cells: pl.Series, formula: pl.Expr) -> pl.Series:
    """Evaluate a Polars expression on a column, using all CPU cores. In the expression, `CELL` is the column.

    The methods of a Series would use only one core.
    """
    if len(cells) < FEWEST_CELLS_FOR_THREADS:
        return cells.to_frame().select(formula).to_series()
    return cells.to_frame().lazy().select(formula).collect(engine="streaming").to_series()


def first_value(values: pl.Series) -> Any:
    """Return the first value that is not null. The column must have such a value."""
    first = values[0]
    return values[values.is_not_null().arg_max() or 0] if first is None else first


def sample_of(cells: pl.Series) -> pl.Series:
    """Return an evenly spaced sample of the cells that are not null, with leading and trailing spaces removed."""
    # Dropping nulls copies the column, so it is done only when most cells are null.
    if 2 * cells.null_count() > len(cells):
        cells = cells.drop_nulls()
    # Make the step odd. If two kinds of value alternate from row to row, an even step would sample only one kind.
    step = len(cells) // SAMPLED_CELLS | 1
    sample = cells.gather(np.arange(0, len(cells), step)).drop_nulls()
    return (cells.drop_nulls().head(SAMPLED_CELLS) if sample.is_empty() else sample).str.strip_chars()


def without_missing(cells: pl.Series, declared: Column) -> pl.Series:
    """Strip spaces from the cells. Replace words such as "N/A", and the declared missing-value codes, with null."""
    words = [*MISSING_WORDS, *(code.strip().lower() for code in declared.codes if isinstance(code, str))]
    trimmed = CELL.str.strip_chars()
    return each_cell(cells, pl.when(~trimmed.str.to_lowercase().is_in(words)).then(trimmed))


def is_all_null(values: pl.Series) -> bool:
    return values.null_count() == len(values)


def nulls(length: int, dtype: pl.DataType | None = None) -> pl.Series:
    return pl.Series(dtype=dtype or pl.Null).extend_constant(None, length)


def zone_of(values: pl.Series) -> str | None:
    """Return the time zone of a column, or None if the column doesn't hold timestamps with a zone."""
    return getattr(values.dtype, "time_zone", None)
