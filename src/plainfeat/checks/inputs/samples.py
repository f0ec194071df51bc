"""Samples of the rows or of a log's records, with the columns that features read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from plainfeat.checks.inputs.log_health import DailyRecords
from plainfeat.checks.inputs.reads import SourceColumn, gathered
from plainfeat.definitions.columns import UNDECLARED
from plainfeat.definitions.nodes import Col, Link, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyColumn
from plainfeat.engine.columns.numpy_columns import as_series
from plainfeat.engine.columns.values import by_position, presence
from plainfeat.engine.formulas.scope import Scope
from plainfeat.engine.prepare.cells import StoredCells, Use
from plainfeat.engine.prepare.links import Route, locate
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import Clock
from plainfeat.kernels.arrays import Flags, Integers
from plainfeat.kernels.draws import Draws, drawn_below, draws_of
from plainfeat.tables.table import Table

# So many of the times, drawn at random, show whether they alone tell records apart.
_PROBE = 2_000
# A record this many days older than the latest is half as likely to be among those looked at closely.
_HALVING_DAYS = 7


@dataclass(frozen=True)
class Join:
    """One step to a lookup: the keys that were looked for, and which of them it has."""

    lookup: TableSpec
    name: str
    key: list[KeyColumn]
    has_key: Flags
    is_found: Flags
    own_key: list[KeyColumn]


@dataclass(frozen=True)
class Sampled:
    """One column's values for the sampled rows or records that reach its table. `places` are those in the sample.

    is_filled_later: whether a recent record may lack a value that it will get.
    """

    column: SourceColumn
    table: str
    name: str
    values: pl.Series
    places: Integers
    is_filled_later: bool

    @property
    def subject(self) -> str:
        return f"{self.table}.{self.name}"


class Sample:
    """Some rows, or some records of a log, with nothing masked. `days` are their times, where they have any."""

    def __init__(self, scope: Scope, places: Integers, key: tuple[str, ...], days: Integers | None) -> None:
        self.scope = Scope(scope.cells, scope.sources, None, places.astype(np.int32))
        self.places, self.days, self._key = places, days, key
        self.name = "rows" if scope.cells.spec is None else scope.cells.spec.name
        self.noun = "rows" if scope.cells.spec is None else "records"
        self._scopes: dict[Route, Scope] = {(): self.scope}
        self.joins: dict[Route, Join] = {}

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def entities(self) -> Integers:
        """A number for each one's entity. A row with no key is its own."""
        if not self._key and self.scope.cells.spec is None:
            return np.arange(len(self))
        key = key_frame(self.scope.key(self._key))
        return np.where(presence(key.to_series()), key.hash_rows().to_numpy().view(np.int64), np.arange(len(self)))

    def route_to(self, column: SourceColumn) -> Route:
        return locate(column.node, self.scope.cells, self.scope.sources)[0]

    def read_all(self, columns: Sequence[SourceColumn]) -> list[Sampled]:
        """These columns, and those that hold the keys of their lookups."""
        reads = [(column.node, read) for column in columns for read in column.reads]
        for column in columns:
            names = (name for link in self.route_to(column)[:1] for name in link.columns)
            reads += [(Col(name), replace(read, use="key")) for name in names for read in column.reads]
        return [self._read(column) for column in gathered(reads)]

    def stored(self, name: str) -> pl.Series | None:
        """A column as it came, whether or not a feature reads it."""
        table = self._table
        if not table.has(name) or table.why_unusable(name) or (values := table.stored(name)).dtype == pl.Object:
            return None
        return values.gather(self.places)

    @property
    def stored_names(self) -> list[str]:
        return list(self._table.names)

    @property
    def _table(self) -> Table:
        return cast("StoredCells", self.scope.cells).table

    def _read(self, column: SourceColumn) -> Sampled:
        route, name = locate(column.node, self.scope.cells, self.scope.sources)
        scope = self._along(route)
        declared = scope.cells.declaration(name, getattr(column.node, "declared", UNDECLARED))
        use: Use = "moment" if "time" in column.uses else "key" if column.uses == {"key"} else "column"
        values, places = as_series(scope.column(name, use, declared)), np.arange(len(self))
        if route and not (is_found := self.joins[route].is_found).all():
            values, places = values.filter(is_found), places[is_found]
        # Any timestamp of a table is hidden until it has passed.
        is_filled_later = declared.known is not None or (values.dtype.is_temporal() and scope.cells.spec is not None)
        return Sampled(column, route[-1].lookup.name if route else self.name, name, values, places, is_filled_later)

    def _along(self, route: Route) -> Scope:
        if route not in self._scopes:
            start, link = self._along(route[:-1]), route[-1]
            key, sources = start.key(link.columns), start.sources
            places = sources.find_in(link.lookup, key)
            has_key = np.logical_and.reduce([presence(part.given) for part in key])
            self.joins[route] = Join(
                link.lookup, join_name(link), key, has_key, places >= 0, sources.own_key(link.lookup)
            )
            self._scopes[route] = Scope(sources.cells(link.lookup), sources, None, places)
        return self._scopes[route]


class RecordSample:
    """About `size` records, or all of them, each with the `draws` that chose it. A record's copies stay with it."""

    def __init__(self, log: Log, size: int) -> None:
        self.log, count = log, len(log.times)
        probe = log.times[np.random.default_rng(0).choice(count, min(count, _PROBE), replace=False)]
        # Hashing the keys takes several times as long, and is needed only where many records share a time.
        has_own_times = len(np.unique(probe)) >= 0.99 * len(probe)
        identities = log.times if has_own_times else self._hashes(None).view(np.int64) + log.times
        places = drawn_below(identities, size / max(count, 1))
        self.places = places if log.is_usable is None else places[log.is_usable[places]]
        self.draws: Draws = draws_of(identities[self.places])
        self.days = log.clock.days(log.times[self.places])

    @cached_property
    def daily(self) -> DailyRecords:
        return DailyRecords(self.days, pl.Series(self._hashes(self.places)), self.places)

    def up_to(self, last_day: int, most: int | None = None) -> Sample:
        """Those of that day and earlier, in order of time. Of more than `most`, later ones are likelier to stay."""
        kept = np.flatnonzero(self.days <= last_day)
        if most is not None and len(kept) > most:
            days = self.days[kept]
            priority = self.draws[kept] * (days.max() - days + float(_HALVING_DAYS))
            kept = kept[priority <= np.partition(priority, most)[most]]
        kept = kept[np.argsort(self.log.times[self.places[kept]])]
        return Sample(self.log.scope, self.places[kept], self.log.spec.key, self.days[kept])

    def _hashes(self, places: Integers | None) -> Draws:
        parts = (part.values if places is None else part.values[pl.Series(places)] for part in self.log.key)
        return by_position(parts).hash_rows().to_numpy()


def sample_of_rows(batch: Batch, entity: tuple[str, ...], size: int) -> Sample:
    """In order of time, if they all have one."""
    height, key = batch.rows.height, entity if all(map(batch.rows.has, entity)) else ()
    places = np.arange(height)
    if height > size:
        # One from each stretch, at a place that no regular layout of the rows lines up with.
        steps = np.arange(size)
        places = ((steps + steps * 0.618034 % 1) * (height / size)).astype(np.int64)
    if batch.time is None or not batch.rows.has(batch.time) or (at := batch.at.gather(places)).has_nulls():
        return Sample(batch.scope, places, key, None)
    clock = Clock.fitting(at)
    days = clock.days(clock.ticks(at))
    order = np.argsort(days, kind="stable")
    return Sample(batch.scope, places[order], key, days[order])


def stored_log(batch: Batch, table: TableSpec) -> Log:
    """With the records of every key, and not rolled up."""
    log = batch.histories(table, in_hindsight=False).grouped.log
    if table.rollup is not None and log.scope.standpoint is not None:
        log = batch.database.log(table.stored, log.scope.standpoint)
    return batch.database.whole_log(log)


def join_name(link: Link) -> str:
    return f"{link.lookup.name} by {', '.join(link.columns)}"


def key_frame(key: list[KeyColumn]) -> pl.DataFrame:
    return by_position(part.values for part in key)
