"""The full event histories of a sample of entities, and the aggregates that a leaking column might hold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import by_position
from plainfeat.inference.hindsight.columns import CheckedColumn, bulk_span, encoded
from plainfeat.inference.schema.references import comparable
from plainfeat.inference.thresholds import FEW_VALUES
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, Indices, as_numbers

# The fewest and the most entities that a leakage check samples. With fewer, no test could be significant. More would
# add little statistical power.
FEWEST_HISTORIES, MOST_HISTORIES = 40, 3_000
# A leakage check reads at most this many records, because it computes every aggregate at several cutoff times.
MOST_RECORDS = 100_000
# The lengths, in days, of the time windows that business reports usually use, as in "orders in the last 30 days".
_USUAL_WINDOWS = (30, 90, 365)
# Limits on the cost of checking a log with many columns: how many columns are aggregated, and how many are multiplied
# in pairs (such as price times quantity).
_MOST_SUMMARISED, _MOST_COMBINED = 16, 3


@dataclass(frozen=True)
class Cutoff:
    """Each entity's cutoff time (`day`), and the position just after its last record up to that time (`stops`)."""

    day: Floats
    stops: Indices


@dataclass(frozen=True)
class EntitySummary:
    """An aggregate of each entity's records, such as a total. `at` computes it as of a given cutoff time.

    `is_extreme` marks a minimum or maximum. Even a harmless column can correlate with a maximum more and more as
    records accumulate. So a column is flagged only if it equals the minimum or maximum.
    """

    words: str
    at: Callable[[Cutoff], Floats]
    is_extreme: bool = False


@dataclass(frozen=True, eq=False)
class EntityLog:
    """The records of a sample of entities, sorted by entity and time.

    `places` holds each entity's position in `wanted`, the keys that were passed to `EntityLog.of`.
    """

    name: str
    places: Indices
    entities: Indices
    days: Floats
    columns: list[CheckedColumn]

    @classmethod
    def of(
        cls,
        name: str,
        wanted: Sequence[pl.Series],
        keys: Sequence[pl.Series],
        times: pl.Series,
        columns: Sequence[CheckedColumn],
    ) -> "EntityLog | None":
        """Return the log records of the entities in `wanted`, or None if too few of them have records.

        Entities are taken in order, until there are about `MOST_RECORDS` records.
        """
        asked, held = comparable(by_position(wanted), by_position(keys))
        pairs = held.with_row_index("record").join(asked.with_row_index("place"), on=asked.columns)
        records, places = pairs["record"].to_numpy(), pairs["place"].to_numpy()
        days = encoded(times[records])
        if np.isnan(days).all():
            return None
        start, end = bulk_span(days[~np.isnan(days)])
        is_usable = (days >= start) & (days <= end)
        sizes = np.bincount(places[is_usable], minlength=asked.height)
        is_kept = (sizes > 0) & ((sizes.cumsum() <= MOST_RECORDS) | ((sizes > 0).cumsum() <= FEWEST_HISTORIES))
        if is_kept.sum() < FEWEST_HISTORIES or start == end:
            return None
        kept = np.flatnonzero(is_usable & is_kept[places])
        kept = kept[np.lexsort((records[kept], days[kept], places[kept]))]
        entities = (is_kept.cumsum() - 1)[places[kept]]
        taken = [column.take(records[kept]) for column in columns[:_MOST_SUMMARISED]]
        return cls(name, np.flatnonzero(is_kept), entities, days[kept], taken)

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def starts(self) -> Indices:
        return np.searchsorted(self.entities, np.arange(len(self)))

    @cached_property
    def end(self) -> float:
        return float(self.days.max())

    @property
    def span(self) -> float:
        return self.end - float(self.days.min())

    @cached_property
    def first_days(self) -> Floats:
        return self.days[self.starts]

    @cached_property
    def last_days(self) -> Floats:
        return np.asarray(self.days[np.append(self.starts[1:], len(self.days)) - 1])

    def day_at_share(self, share: float) -> float:
        """Return the quantile `share` of the record times, in days."""
        return float(self._sorted_days[int(share * (len(self.days) - 1))])

    def share_at_day(self, day: float) -> float:
        return float(np.searchsorted(self._sorted_days, day) / len(self.days))

    def cutoff(self, day: float | Floats) -> Cutoff:
        """Return the cutoff that includes the records up to and including `day`."""
        days = np.broadcast_to(np.asarray(day, np.float64), len(self))
        # The small margin prevents a rounding error from dropping a record that is exactly at the cutoff time.
        return Cutoff(days, self.starts + np.add.reduceat(self.days <= (days + 1e-7)[self.entities], self.starts))

    def is_active(self, after: float | Floats, until: float) -> Flags:
        return self.cutoff(until).stops > self.cutoff(after).stops

    def recency(self) -> EntitySummary:
        return EntitySummary("time of the latest record", partial(self._latest, self.days))

    def summaries(self) -> Iterator[EntitySummary]:
        """Yield the per-entity aggregates that business reports usually contain, the simplest first."""
        ones = np.ones(len(self.days))
        amounts = [(f'"{c.name}"', c.numbers) for c in self.columns if c.is_number and c.distinct > 1]
        few = amounts[:_MOST_COMBINED]
        products = [(f"{one} times {other}", a * b) for (one, a), (other, b) in combinations(few, 2)]
        counted = [("number of records", ones), *((f"total {name}", values) for name, values in few)]
        yield self.recency()
        yield EntitySummary("number of records", self._total(ones))
        yield EntitySummary(
            "time from first to latest record", lambda cut: self._latest(self.days, cut) - self.first_days
        )
        yield from self.value_summaries()
        yield from (EntitySummary(f"total {name}", self._total(values)) for name, values in products)
        for name, values in counted[:2]:
            total = self._total(values)
            for days in (days for days in _USUAL_WINDOWS if days < self.span):
                yield EntitySummary(f"{name} in the last {days} days", partial(self._trailing, total, days))
        for column in [c for c in self.columns if c.is_label and c.distinct <= FEW_VALUES][:_MOST_COMBINED]:
            for state in list(column.states())[: 2 * _MOST_COMBINED]:
                some = f'of one "{column.name}"'
                yield from (EntitySummary(f"{name} {some}", self._total(v * state.holds)) for name, v in counted[:3])
                yield EntitySummary(f"share of records {some}", self._mean(state.holds.astype(float)))

    def value_summaries(self) -> Iterator[EntitySummary]:
        for column in self.columns:
            name, values = f'"{column.name}"', column.numbers
            if column.is_number:
                yield EntitySummary(f"total {name}", self._total(values))
                yield EntitySummary(f"average {name}", self._mean(values))
                yield EntitySummary(f"highest {name}", partial(self._extreme, np.fmax, values), is_extreme=True)
                yield EntitySummary(f"lowest {name}", partial(self._extreme, np.fmin, values), is_extreme=True)
            elif column.is_label and column.distinct > 2:
                yield EntitySummary(f"number of different {name}", self._total(self._is_first_of_its_value(column)))
            yield EntitySummary(f"latest {name}", partial(self._latest, values))

    @cached_property
    def _sorted_days(self) -> Floats:
        return np.sort(self.days)

    def _is_first_of_its_value(self, column: CheckedColumn) -> Floats:
        return as_numbers(pl.DataFrame([self.entities, column.numbers]).to_struct().is_first_distinct())

    def _total(self, values: Floats) -> Callable[[Cutoff], Floats]:
        running = np.append(0.0, np.nancumsum(values))
        return lambda cut: running[cut.stops] - running[self.starts]

    def _mean(self, values: Floats) -> Callable[[Cutoff], Floats]:
        total, count = self._total(values), self._total(~np.isnan(values) * 1.0)
        return lambda cut: total(cut) / count(cut)

    def _trailing(self, total: Callable[[Cutoff], Floats], days: int, cut: Cutoff) -> Floats:
        return total(cut) - total(self.cutoff(cut.day - days))

    def _latest(self, values: Floats, cut: Cutoff) -> Floats:
        return np.where(cut.stops > self.starts, values[cut.stops - 1], np.nan)

    def _extreme(self, choose: np.ufunc, values: Floats, cut: Cutoff) -> Floats:
        edges = np.column_stack([self.starts, cut.stops]).ravel()
        return np.where(cut.stops > self.starts, choose.reduceat(np.append(values, np.nan), edges)[::2], np.nan)
