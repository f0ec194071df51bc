"""Whole histories of some entities, in order, for questions about one record and the next."""

import numpy as np
import polars as pl

from plainfeat.inference.columns.profiles import SAMPLE_ROWS

# "The latest" is worth saying only if at most this share of moments hold records that differ.
_MOST_TIED = 0.12
# A number is a running total if it falls in less than this share of its steps, which it does only on a reset.
_RARELY_FALLS = 0.15
_FEWEST_RISES = 50
# A value that changes in fewer than this share of the entities describes them, and not their records.
_RARELY_CHANGES = 0.03
# A value is a state if it changes at most this share as often as values drawn at random would.
_LASTS = 0.75
# Records make up a larger thing, such as an order, when it has this many on average.
_RECORDS_PER_ROLLUP = 1.5


class Sequences:
    """Each method takes one value for every record of the table."""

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
        self.has_ties = bool(self._same_moment.sum() > _MOST_TIED * self._moments)

    def is_steady(self, values: pl.Series) -> bool:
        """Whether the latest value rarely hangs on a tie."""
        return not self.has_ties or bool(
            (self._same_moment & self._changes(values)).sum() <= _MOST_TIED * self._moments
        )

    def ever_ties(self, values: pl.Series) -> bool:
        """Whether any records of one moment differ in it."""
        return bool((self._same_moment & self._changes(values)).any())

    def describes_the_entity(self, values: pl.Series) -> bool:
        changing = np.unique(self._entities[1:][self._same_entity & self._changes(values)])
        return len(changing) < _RARELY_CHANGES * len(
            np.unique(self._entities[1:][self._same_entity & ~self._same_moment])
        )

    def is_state(self, values: pl.Series) -> bool:
        """Whether it lasts from one of an entity's records to the next, as a plan does and a basket's size doesn't."""
        counts = values[self._rows].unique_counts().to_numpy()
        by_chance = 1 - ((counts / max(counts.sum(), 1)) ** 2).sum()
        return bool((self._same_entity & self._changes(values)).sum() <= _LASTS * by_chance * self._same_entity.sum())

    def is_running_total(self, values: pl.Series) -> bool:
        numbers = values[self._rows].cast(pl.Float64).to_numpy()
        steps = np.diff(numbers)[self._same_entity & (numbers[:-1] > 0)]
        return bool((steps > 0).sum() > _FEWEST_RISES and (steps < 0).mean() < _RARELY_FALLS)

    def marks_the_moment(self, values: pl.Series) -> bool:
        """Whether an entity has each value, such as an invoice number, at just one moment."""
        return 0.9 * self._moments <= self._groups(values) <= 1.5 * self._moments

    def makes_up_larger(self, values: pl.Series) -> bool:
        """Whether the records with one value are the parts of something, as lines are of an invoice."""
        is_shared = self.has_ties and self._groups(values) * _RECORDS_PER_ROLLUP <= len(self._rows)
        if not (is_shared and self.marks_the_moment(values)):
            return False
        return bool((self._same_moment & self._changes(values)).sum() < 0.2 * self._same_moment.sum())

    def _changes(self, values: pl.Series) -> np.ndarray:
        """Remembered for the latest column, of which several questions are asked in turn."""
        if self._latest is None or self._latest[0] is not values:
            self._latest = values, ~_repeats(values[self._rows])
        return self._latest[1]

    def _groups(self, values: pl.Series) -> int:
        return pl.DataFrame({"entity": self._entities, "value": values[self._rows]}).n_unique()


def _repeats(values: pl.Series) -> np.ndarray:
    return values[1:].eq_missing(values[:-1]).to_numpy()
