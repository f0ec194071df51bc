"""A column as the checks for hindsight see it: one float for each value, and the states that its values fall into."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.builders.expressions import Feature, col
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.inference.findings import DataFinding
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers

# A state, such as "closed" or "refunded", is one of at most this many values.
MOST_STATES = 12
DAY_MICROSECONDS = DAY_SECONDS * 1e6
# A log ends where its bulk does: a record that lies this share of its span beyond nearly all the others is a stray.
_STRAY_MARGIN = 0.02


@dataclass(frozen=True)
class State:
    """Some of a column's values. `holds` says for each record whether it has one."""

    condition: Feature
    holds: Flags


@dataclass(frozen=True, eq=False)
class Suspect:
    """A column under test. `table` is None for the rows."""

    table: str | None
    name: str
    values: pl.Series

    @property
    def is_time(self) -> bool:
        return self.values.dtype in (pl.Date, pl.Datetime)

    @property
    def is_number(self) -> bool:
        return self.values.dtype.is_numeric() or self.values.dtype == pl.Duration

    @property
    def is_label(self) -> bool:
        return not (self.is_time or self.is_number)

    @cached_property
    def numbers(self) -> Floats:
        return encoded(self.values)

    @cached_property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()

    @cached_property
    def step(self) -> float:
        """The power of ten that the numbers are rounded to, or 0 if they aren't."""
        present = self.numbers[~np.isnan(self.numbers)]
        return next((10.0**-d for d in range(-3, 6) if np.allclose(present, present.round(d), 1e-12, 1e-9)), 0.0)

    def take(self, places: np.ndarray) -> "Suspect":
        return Suspect(self.table, self.name, self.values[places])

    def states(self) -> Iterator[State]:
        """Missing and present, each of a few values, and for amounts 0, not 0 and below 0."""
        column, missing = col(self.name), np.isnan(self.numbers)
        if missing.any():
            yield from (State(column.is_null(), missing), State(~column.is_null(), ~missing))
        if self.is_time or self.values.dtype in (pl.Duration, pl.UInt64, pl.Int128):
            return
        if self.distinct <= MOST_STATES:
            levels = self.values.drop_nulls().unique().sort()
            for level, number in zip(levels, encoded(levels), strict=True):
                yield State(column == level, self.numbers == number)
        elif self.is_number:
            if (zero := self.numbers == 0).any():
                yield from (State(column == 0, zero), State(column != 0, ~zero & ~missing))
            if (negative := self.numbers < 0).any():
                yield State(column < 0, negative)

    def left_out(self, kind: str, reason: str) -> DataFinding:
        """`reason` completes a sentence that begins with the column's name."""
        return DataFinding(kind, f"{quoted(self.table, self.name)} {reason}.", self.table, self.name, reason)


def quoted(table: str | None, name: str) -> str:
    return f'"{name}"' if table is None else f'"{name}" in "{table}"'


def encoded(values: pl.Series) -> Floats:
    """Times in days, and text as a whole number that is the same wherever the text is. Missing is NaN."""
    if values.dtype in (pl.Date, pl.Datetime):
        return as_numbers(values.dt.epoch("us")) / DAY_MICROSECONDS
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Duration):
        return as_numbers(values)
    hashes = (values.cast(pl.String).hash(seed=0).to_numpy() >> np.uint64(16)).astype(np.float64)
    return np.where(values.is_null().to_numpy(), np.nan, hashes)


def ranks(numbers: Floats) -> Floats:
    """From 0 to 1. Ties share their average rank, and missing values come last."""
    return as_numbers(pl.Series(numbers).rank()) / max(len(numbers), 1)


def bulk_span(days: Floats) -> tuple[float, float]:
    """The first and last of these times, strays aside."""
    low, high = np.quantile(days, [0.005, 0.995])
    margin = _STRAY_MARGIN * (high - low)
    return float(days[days >= low - margin].min()), float(days[days <= high + margin].max())


def correlation(first: Floats, second: Floats) -> float:
    """0 where either doesn't vary."""
    if len(first) < 3 or np.ptp(first) == 0 or np.ptp(second) == 0:
        return 0.0
    first, second = first - first.mean(), second - second.mean()
    first, second = first / np.abs(first).max(), second / np.abs(second).max()
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
