"""Tests how a column behaves from one record of an entity to the next, on the whole histories of some entities."""

import numpy as np
import polars as pl

from plainfeat.kernels.arrays import sorted_unique
from plainfeat.thresholds import NOTABLE_SHARE, SAMPLE_ROWS, STRAY_SHARE

# A running total falls only when it is reset, which is in less than this share of its steps. It takes this many rises.
_RARELY_FALLS, _FEWEST_RISES = 0.15, 50
# A column is a state if it changes at most this share as often as it would in shuffled records.
_STATE_CHANGES = 0.75
# Records are the parts of something larger, such as an order, if it has this many of them on average.
_RECORDS_PER_ROLLUP = 1.5


class Sequences:
    """A sample of entities' records, in order of time. Each method takes a whole column of the table.

    has_ties: whether an entity often has several records at the same moment.
    """

    def __init__(self, keys: list[pl.Series], times: pl.Series) -> None:
        keys = keys or [pl.zeros(len(times), pl.Int8, eager=True)]
        names = [str(index) for index in range(len(keys))]
        frame = pl.DataFrame({**dict(zip(names, keys, strict=True)), "time": times}).with_row_index("row").drop_nulls()
        if (parts := frame.height // SAMPLE_ROWS) > 1:
            part = frame.select(names).hash_rows(seed=0) % parts
            frame = frame.filter(part == part[frame.height // 2]).head(3 * SAMPLE_ROWS)
        frame = frame.sort(*names, "time", maintain_order=True)
        self._rows = frame["row"]
        self._same_entity = np.all([_repeats(frame[name]) for name in names], axis=0)
        self._same_moment = self._same_entity & _repeats(frame["time"])
        self._entities = np.cumsum(np.append(0, ~self._same_entity))[: frame.height]
        self._moments = max(frame.height - int(self._same_moment.sum()), 1)
        self._latest: tuple[pl.Series, np.ndarray] | None = None
        self.has_ties = bool(self._same_moment.sum() > NOTABLE_SHARE * self._moments)

    def is_steady(self, values: pl.Series) -> bool:
        """Return whether records of the same moment rarely differ, so that "the latest value" is well defined."""
        return bool(self._ties(values) <= NOTABLE_SHARE * self._moments)

    def ever_ties(self, values: pl.Series) -> bool:
        """Return whether any two records of the same entity and moment differ in this column."""
        return self._ties(values) > 0

    def describes_the_entity(self, values: pl.Series) -> bool:
        """Return whether the column is constant for nearly every entity that has records at several times."""
        changing = sorted_unique(self._entities[1:][self._same_entity & self._changes(values)])
        returning = sorted_unique(self._entities[1:][self._same_entity & ~self._same_moment])
        return len(changing) < STRAY_SHARE * len(returning)

    def is_state(self, values: pl.Series) -> bool:
        """Return whether a value tends to last from one record to the next, as a plan does and an amount doesn't."""
        counts = values[self._rows].unique_counts().to_numpy()
        by_chance = 1 - ((counts / max(counts.sum(), 1)) ** 2).sum()
        changes = (self._same_entity & self._changes(values)).sum()
        return bool(changes <= _STATE_CHANGES * by_chance * self._same_entity.sum())

    def is_running_total(self, values: pl.Series) -> bool:
        numbers = values[self._rows].cast(pl.Float64).to_numpy()
        steps = np.diff(numbers)[self._same_entity & (numbers[:-1] > 0)]
        return bool((steps > 0).sum() > _FEWEST_RISES and (steps < 0).mean() < _RARELY_FALLS)

    def marks_the_moment(self, values: pl.Series) -> bool:
        """Return whether each of an entity's moments has a value of its own, as an invoice number does."""
        return 0.9 * self._moments <= self._groups(values) <= 1.5 * self._moments

    def makes_up_larger(self, values: pl.Series) -> bool:
        """Return whether the records that share a value are parts of one thing, as the lines of an invoice are."""
        is_shared = self.has_ties and self._groups(values) * _RECORDS_PER_ROLLUP <= len(self._rows)
        return is_shared and self.marks_the_moment(values) and bool(self._ties(values) < 0.2 * self._same_moment.sum())

    def _ties(self, values: pl.Series) -> int:
        return int((self._same_moment & self._changes(values)).sum())

    def _changes(self, values: pl.Series) -> np.ndarray:
        """Flag each record that differs from the one before it. The latest column's flags are cached."""
        if self._latest is None or self._latest[0] is not values:
            self._latest = values, ~_repeats(values[self._rows])
        return self._latest[1]

    def _groups(self, values: pl.Series) -> int:
        return pl.DataFrame({"entity": self._entities, "value": values[self._rows]}).n_unique()


def _repeats(values: pl.Series) -> np.ndarray:
    return values[1:].eq_missing(values[:-1]).to_numpy()
