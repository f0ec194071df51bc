"""One column on its way to a type: where it is from, what is known about it, and how to point at a bad cell."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.errors import PlainfeatError
from plainfeat.tables.readings import Reading, ReadingRule
from plainfeat.tables.sources import Source

# What programs write for a missing value. Among numbers, times and flags, letter case doesn't matter.
MISSING_IN_TEXT = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_ZERO_DATES = ("0000-00-00", "0000/00/00", "00/00/0000", "00.00.0000", "00-00-0000")
_ZERO_CLOCKS = ("", " 00:00", " 00:00:00", " 00:00:00.000", " 00:00:00.000000", "t00:00:00", "t00:00:00z")
# "None" and "-" can be categories, but can't be measurements.
MISSING_WORDS = frozenset(
    {word.lower() for word in MISSING_IN_TEXT}
    | {"n.a.", "none", "nil", "nat", "missing", "-", "--", "\u2013", "\u2014", "?", ".", "(null)", "(blank)"}
    | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
    | {day + clock for day in _ZERO_DATES for clock in _ZERO_CLOCKS}
)
# A look at this many cells rules out most types before any pass over the whole column.
SAMPLED_CELLS = 200
# Below this, starting Polars' threads costs more than they save.
FEWEST_CELLS_FOR_THREADS = 100_000
LONGEST_SHOWN_VALUE = 60

CELL = pl.first()


class Role(IntEnum):
    """What a column is used as. Its most demanding use decides how it is read for all of them."""

    VALUE = 0
    KEY = 1
    TIME = 2
    MOMENT = 3


@dataclass(slots=True)
class Request:
    """Everything but its values that decides how a column is read."""

    source: Source
    name: str
    declared: Column
    frozen: Reading | None
    role: Role
    learning: bool

    @property
    def where(self) -> str:
        return f'Column "{self.name}" of {self.source.label}'

    def follows(self, rule: ReadingRule) -> bool:
        return self.frozen is not None and rule in self.frozen.exceptions

    def refuse(self, problem: str) -> PlainfeatError:
        return PlainfeatError(f"{self.where} {problem}")

    def refuse_cell(self, values: pl.Series, is_bad: pl.Series, problem: str) -> PlainfeatError:
        """An error that shows the first bad cell and says how many more there are."""
        bad = is_bad.arg_true()
        cell = values.slice(bad[0], 1)
        # Python's own times end sooner than Polars' do.
        shown = (
            cell.dt.to_string("polars" if cell.dtype == pl.Duration else "iso")[0]
            if cell.dtype.is_temporal()
            else str(cell[0])
        )
        shown = shown if len(shown) <= LONGEST_SHOWN_VALUE else shown[:LONGEST_SHOWN_VALUE] + "..."
        others = f" (and {len(bad) - 1:,} more)" if len(bad) > 1 else ""
        return self.refuse(f'has "{shown}" at {self.source.locate(bad[0])}{others}, {problem}')


def each_cell(cells: pl.Series, formula: pl.Expr) -> pl.Series:
    """A formula of `CELL`, on all cores. A Series' own methods use one."""
    if len(cells) < FEWEST_CELLS_FOR_THREADS:
        return cells.to_frame().select(formula).to_series()
    return cells.to_frame().lazy().select(formula).collect(engine="streaming").to_series()


def first_value(values: pl.Series) -> Any:
    """The first value that isn't null. There must be one."""
    first = values[0]
    return values[values.is_not_null().arg_max() or 0] if first is None else first


def sample_of(cells: pl.Series) -> pl.Series:
    """Filled cells from the whole length of a column, trimmed."""
    # Dropping nulls copies the column, which is worth it only when few cells are filled.
    if 2 * cells.null_count() > len(cells):
        cells = cells.drop_nulls()
    # An odd step doesn't fall in with cells that alternate.
    step = len(cells) // SAMPLED_CELLS | 1
    sample = cells.gather(np.arange(0, len(cells), step)).drop_nulls()
    return (cells.drop_nulls().head(SAMPLED_CELLS) if sample.is_empty() else sample).str.strip_chars()


def without_missing(cells: pl.Series, declared: Column) -> pl.Series:
    """Trimmed cells, null where they say that there is no measurement."""
    words = [*MISSING_WORDS, *(code.strip().lower() for code in declared.codes if isinstance(code, str))]
    trimmed = CELL.str.strip_chars()
    return each_cell(cells, pl.when(~trimmed.str.to_lowercase().is_in(words)).then(trimmed))


def is_all_null(values: pl.Series) -> bool:
    return values.null_count() == len(values)
