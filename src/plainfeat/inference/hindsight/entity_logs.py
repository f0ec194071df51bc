"""The whole histories of a sample of entities, and the summaries that a table of today's state might hold of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import polars as pl

from plainfeat.engine.columns.values import by_position
from plainfeat.inference.hindsight.columns import MOST_STATES, Suspect, bulk_span, encoded
from plainfeat.inference.schema.references import comparable
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, Indices

# Fewer entities than this can't show anything beyond chance. More than the most add cost and little power.
FEWEST_ENTITIES, MOST_ENTITIES = 40, 3_000
_MOST_RECORDS = 100_000
# The spans, in days, that reports count back over.
_USUAL_WINDOWS = (30, 90, 365)
# Only the first few columns of a wide log are combined with each other.
_MOST_SUMMARISED, _MOST_COMBINED = 16, 3


@dataclass(frozen=True)
class Cutoff:
    """The log as it stood on a day, which may differ by entity. `stops` is where each one's records end."""

    day: Floats
    stops: Indices


@dataclass(frozen=True)
class Summary:
    """An extreme tells groups apart better with every record, so only being equal to one is a sign of anything."""

    words: str
    at: Callable[[Cutoff], Floats]
    is_extreme: bool = False


@dataclass(frozen=True, eq=False)
class EntityLog:
    """Records in order of entity and time. `places` are the entities' positions among those that were asked for."""

    name: str
    places: Indices
    entities: Indices
    days: Floats
    columns: list[Suspect]

    @classmethod
    def of(
        cls,
        name: str,
        wanted: Sequence[pl.Series],
        keys: Sequence[pl.Series],
        times: pl.Series,
        columns: Sequence[Suspect],
    ) -> "EntityLog | None":
        """The records of as many of the first `wanted` keys as can be afforded, if that is enough of them."""
        asked, held = comparable(by_position(wanted), by_position(keys))
        pairs = held.with_row_index("record").join(asked.with_row_index("place"), on=asked.columns)
        records, places = pairs["record"].to_numpy(), pairs["place"].to_numpy()
        days = encoded(times[records])
        if np.isnan(days).all():
            return None
        start, end = bulk_span(days[~np.isnan(days)])
        is_usable = (days >= start) & (days <= end)
        sizes = np.bincount(places[is_usable], minlength=asked.height)
        is_kept = (sizes > 0) & ((sizes.cumsum() <= _MOST_RECORDS) | ((sizes > 0).cumsum() <= FEWEST_ENTITIES))
        if is_kept.sum() < FEWEST_ENTITIES or start == end:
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

    @cached_property
    def span(self) -> float:
        return self.end - float(self.days.min())

    @cached_property
    def first_days(self) -> Floats:
        return self.days[self.starts]

    @cached_property
    def last_days(self) -> Floats:
        return np.asarray(self.days[np.append(self.starts[1:], len(self.days)) - 1])

    def day_by(self, share: float) -> float:
        """The day by which this share of the records had come."""
        return float(self._sorted_days[int(share * (len(self.days) - 1))])

    def share_by(self, day: float) -> float:
        return float(np.searchsorted(self._sorted_days, day) / len(self.days))

    def cutoff(self, day: float | Floats) -> Cutoff:
        """With the records up to and including `day`."""
        days = np.broadcast_to(np.asarray(day, np.float64), len(self))
        reach = np.clip(days - self.end + self.span, -0.5, self.span + 0.5)
        return Cutoff(days, np.searchsorted(self._positions, self._offsets + reach + 1e-7, side="right"))

    def is_active(self, after: float | Floats, until: float) -> Flags:
        return self.cutoff(until).stops > self.cutoff(after).stops

    def recency(self) -> Summary:
        return Summary("time of the latest record", partial(self._latest, self.days))

    def summaries(self) -> Iterator[Summary]:
        """What reports usually hold of an entity's records, the plainest first."""
        ones = np.ones(len(self.days))
        amounts = [(f'"{c.name}"', c.numbers) for c in self.columns if c.is_number and c.distinct > 1]
        few = amounts[:_MOST_COMBINED]
        products = [(f"{one} times {other}", a * b) for (one, a), (other, b) in combinations(few, 2)]
        counted = [("number of records", ones), *((f"total {name}", values) for name, values in few)]
        yield self.recency()
        yield Summary("number of records", self._total(ones))
        yield Summary("time from first to latest record", lambda cut: self._latest(self.days, cut) - self.first_days)
        yield from self.value_summaries()
        yield from (Summary(f"total {name}", self._total(values)) for name, values in products)
        for name, values in counted[:2]:
            total = self._total(values)
            for days in (days for days in _USUAL_WINDOWS if days < self.span):
                yield Summary(f"{name} in the last {days} days", partial(self._trailing, total, days))
        for column in [c for c in self.columns if c.is_label and c.distinct <= MOST_STATES][:_MOST_COMBINED]:
            for state in list(column.states())[: 2 * _MOST_COMBINED]:
                some = f'of one "{column.name}"'
                yield from (Summary(f"{name} {some}", self._total(v * state.holds)) for name, v in counted[:3])
                yield Summary(f"share of records {some}", self._mean(state.holds.astype(float)))

    def value_summaries(self) -> Iterator[Summary]:
        for column in self.columns:
            name, values = f'"{column.name}"', column.numbers
            if column.is_number:
                yield Summary(f"total {name}", self._total(values))
                yield Summary(f"average {name}", self._mean(values))
                yield Summary(f"highest {name}", partial(self._extreme, np.fmax, values), is_extreme=True)
                yield Summary(f"lowest {name}", partial(self._extreme, np.fmin, values), is_extreme=True)
            elif column.is_label and column.distinct > 2:
                yield Summary(f"number of different {name}", self._total(self._is_first_of_its_value(column)))
            yield Summary(f"latest {name}", partial(self._latest, values))

    @cached_property
    def _sorted_days(self) -> Floats:
        return np.sort(self.days)

    @cached_property
    def _offsets(self) -> Floats:
        return np.arange(len(self), dtype=np.float64) * (self.span + 2)

    @cached_property
    def _positions(self) -> Floats:
        """Every entity's times laid end to end, so that one search finds a day in each history."""
        return self._offsets[self.entities] + (self.days - self.end + self.span)

    def _is_first_of_its_value(self, column: Suspect) -> Floats:
        pairs = pl.DataFrame({"entity": self.entities, "value": column.numbers})
        return pairs.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy().astype(float)

    def _total(self, values: Floats) -> Callable[[Cutoff], Floats]:
        running = np.append(0.0, np.where(np.isnan(values), 0, values).cumsum())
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
