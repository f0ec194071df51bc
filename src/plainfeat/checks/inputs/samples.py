"""Samples the main table or an event log for the input checks, and finds unusual groups of rows in it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import cast

import numpy as np
import polars as pl

from plainfeat.checks.distributions import EXTREME_Z
from plainfeat.checks.history import WEEK_DAYS
from plainfeat.checks.inputs.log_health import DailyRecords, hashes_of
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
from plainfeat.models.bases import FEWEST_ROWS, Floats
from plainfeat.thresholds import CLEAR_Z, FEWEST_FOR_A_SHAPE, LARGE_MAJORITY, MOST_LISTED, SMALL_SAMPLE

# Maps a column name to the values that mark unusual groups of rows, such as {"fuel": ("electric",)}. The tuple is empty
# if there are too many such values, or if a value is so rare that it could identify an entity.
Segments = dict[str, tuple[str, ...]]
# At most this many columns are searched for unusual groups, so that fitting a very wide table stays fast.
_MOST_COLUMNS = 40


@dataclass(frozen=True)
class LookupJoin:
    """The result of joining sampled records to the table `lookup`.

    `key` holds the records' foreign key, and `own_key` holds the key of the lookup table.
    """

    lookup: TableSpec
    name: str
    key: list[KeyColumn]
    has_key: Flags
    is_found: Flags
    own_key: list[KeyColumn]


@dataclass(frozen=True)
class SampledColumn:
    """One column's values for a sample of records.

    If the column is in a lookup table, the records that have no match in that table are left out.

    - `places`: the position of each value's record in the sample.
    - `is_filled_later`: whether the value may be filled in after the record is created, as a delivery date is.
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


class SourceSample:
    """A sample of the main table or of an event log. `days` holds the sampled rows' dates, if they have any.

    Values are read as they are stored, even if they were not yet known at the prediction time.
    """

    def __init__(self, scope: Scope, places: Integers, key: tuple[str, ...], days: Integers | None) -> None:
        self.scope = Scope(scope.cells, scope.sources, None, places.astype(np.int32))
        self.places, self.days, self._key = places, days, key
        self.name = "rows" if scope.cells.spec is None else scope.cells.spec.name
        self.noun = "rows" if scope.cells.spec is None else "records"
        self.table = cast("StoredCells", scope.cells).table
        self._scopes: dict[Route, Scope] = {(): self.scope}
        self.joins: dict[Route, LookupJoin] = {}

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def entities(self) -> Integers:
        """An integer id for the entity of each sampled row. Each row with no key counts as a separate entity."""
        if not self._key and self.scope.cells.spec is None:
            return np.arange(len(self))
        key = key_frame(self.scope.key(self._key))
        return np.where(presence(key.to_series()), key.hash_rows().to_numpy().view(np.int64), np.arange(len(self)))

    def route_to(self, column: SourceColumn) -> Route:
        return locate(column.node, self.scope.cells, self.scope.sources)[0]

    def read_all(self, columns: Sequence[SourceColumn]) -> list[SampledColumn]:
        """Read these columns, and also the foreign key columns that join them to this table."""
        reads = [(column.node, read) for column in columns for read in column.reads]
        for column in columns:
            names = (name for link in self.route_to(column)[:1] for name in link.columns)
            reads += [(Col(name), replace(read, use="key")) for name in names for read in column.reads]
        return [self._read(column) for column in gathered(reads)]

    def stored(self, name: str) -> pl.Series | None:
        """Return a column's sampled values as the user gave them, or None if the column is absent or unusable."""
        if not self.table.has(name) or self.table.why_unusable(name):
            return None
        return None if (values := self.table.stored(name)).dtype == pl.Object else values.gather(self.places)

    def _read(self, column: SourceColumn) -> SampledColumn:
        route, name = locate(column.node, self.scope.cells, self.scope.sources)
        scope = self._along(route)
        declared = scope.cells.declaration(name, getattr(column.node, "declared", UNDECLARED))
        use: Use = "moment" if "time" in column.uses else "key" if column.uses == {"key"} else "column"
        values, places = as_series(scope.column(name, use, declared)), np.arange(len(self))
        if route and not (is_found := self.joins[route].is_found).all():
            values, places = values.filter(is_found), places[is_found]
        # Outside the main table, features read a timestamp (such as a delivery time) as null until that time has
        # passed. So the column counts as filled in later.
        is_filled_later = declared.known is not None or (values.dtype.is_temporal() and scope.cells.spec is not None)
        return SampledColumn(
            column, route[-1].lookup.name if route else self.name, name, values, places, is_filled_later
        )

    def _along(self, route: Route) -> Scope:
        if route not in self._scopes:
            start, link = self._along(route[:-1]), route[-1]
            key, sources = start.key(link.columns), start.sources
            places = sources.find_in(link.lookup, key)
            has_key = np.logical_and.reduce([presence(part.given) for part in key])
            own_key = sources.own_key(link.lookup)
            self.joins[route] = LookupJoin(link.lookup, join_name(link), key, has_key, places >= 0, own_key)
            self._scopes[route] = Scope(sources.cells(link.lookup), sources, None, places)
        return self._scopes[route]


class RecordSample:
    """A random sample of about `size` records of an event log.

    Duplicate records are either all sampled or all left out, so that the sample can be checked for duplicates.
    """

    def __init__(self, log: Log, size: int) -> None:
        self.log, count = log, len(log.times)
        probe = log.times[np.random.default_rng(0).choice(count, min(count, SMALL_SAMPLE), replace=False)]
        # Records are sampled by a hash of their time, so records with equal times are picked together. If many times
        # are equal, the key is hashed too, although that is far slower.
        has_own_times = len(np.unique(probe)) >= 0.99 * len(probe)
        identities = log.times if has_own_times else self._hashes(None).view(np.int64) + log.times
        places = drawn_below(identities, size / max(count, 1))
        self.places = places if log.is_usable is None else places[log.is_usable[places]]
        self.draws: Draws = draws_of(identities[self.places])
        self.days = log.clock.days(log.times[self.places])

    @cached_property
    def daily(self) -> DailyRecords:
        return DailyRecords(self.days, pl.Series(self._hashes(self.places)), self.places)

    def up_to(self, last_day: int, most: int | None = None) -> SourceSample:
        """Return the sampled records up to `last_day`, in time order.

        If there are more than `most`, keep only about `most` of them. Recent records are more likely to be kept.
        """
        kept = np.flatnonzero(self.days <= last_day)
        if most is not None and len(kept) > most:
            # A record that is a week older than the latest record is half as likely to be kept.
            priority = self.draws[kept] * (self.days[kept].max() - self.days[kept] + float(WEEK_DAYS))
            kept = kept[priority <= np.partition(priority, most)[most]]
        kept = kept[np.argsort(self.log.times[self.places[kept]])]
        return SourceSample(self.log.scope, self.places[kept], self.log.spec.key, self.days[kept])

    def _hashes(self, places: Integers | None) -> Draws:
        parts = (part.values if places is None else part.values[pl.Series(places)] for part in self.log.key)
        return hashes_of(parts).to_numpy()


def sample_of_rows(batch: Batch, entity: tuple[str, ...], size: int) -> SourceSample:
    """Return a random sample of up to `size` rows. They are sorted by day if every row has a prediction time."""
    height, key = batch.rows.height, entity if all(map(batch.rows.has, entity)) else ()
    places = np.sort(np.random.default_rng(0).choice(height, size, False)) if height > size else np.arange(height)
    if batch.time is None or not batch.rows.has(batch.time) or (at := batch.at.gather(places)).has_nulls():
        return SourceSample(batch.scope, places, key, None)
    clock = Clock.fitting(at)
    days = clock.days(clock.ticks(at))
    order = np.argsort(days, kind="stable")
    return SourceSample(batch.scope, places[order], key, days[order])


def stored_log(batch: Batch, table: TableSpec) -> Log:
    """Return the stored event log behind `table`, before any grouping and with the records of all entities."""
    log = batch.histories(table, in_hindsight=False).grouped.log
    if table.rollup is not None and log.scope.standpoint is not None:
        log = batch.database.log(table.stored, log.scope.standpoint)
    return batch.database.whole_log(log)


def join_name(link: Link) -> str:
    return f"{link.lookup.name} by {', '.join(link.columns)}"


def key_frame(key: list[KeyColumn]) -> pl.DataFrame:
    return by_position(part.values for part in key)


class Segmenter:
    """Finds groups of training rows in which the data is unusual. A group is one value of a categorical column.

    For example, electric cars have no cylinders. So a later batch of only electric cars is valid, although its
    cylinders column is empty.
    """

    def __init__(self, sample: SourceSample, ignored: Collection[str]) -> None:
        columns = ((name, sample.stored(name)) for name in sample.table.names if name not in ignored)
        labels = ((name, values) for name, values in columns if values is not None and _holds_labels(values))
        self._columns = {name: (values, _numbered(values)) for name, values in islice(labels, _MOST_COLUMNS)}
        self.entities = _numbered(pl.Series(sample.entities))

    def groups(self, places: Integers, without: str) -> list[Integers]:
        """Return, for each categorical column except `without`, the category codes of the rows at `places`."""
        return [groups[places] for name, (_, groups) in self._columns.items() if name != without]

    def where(self, is_unlike: Callable[[Integers], Flags], places: Integers, without: str = "") -> Segments:
        """Return the categories that the function `is_unlike` marks as unusual, using only the row indices `places`.

        `is_unlike` is called for each categorical column. It takes each row's category code, and returns one boolean
        per category.
        """
        found = {}
        for name, (values, groups) in self._columns.items():
            own = groups[places]
            unlike = np.flatnonzero(is_unlike(own) & (np.bincount(own) >= FEWEST_ROWS))
            if len(unlike) and name != without:
                is_listed = len(unlike) <= MOST_LISTED and all(self._is_public(groups == each) for each in unlike)
                found[name] = tuple(sorted(_text(values.filter(np.isin(groups, unlike))).unique())) if is_listed else ()
        return found

    def short_of(self, has: Flags, share: float, places: Integers, without: str = "") -> Segments:
        """Return the categories in which `has` is True much less often than in all rows together.

        A category's share of True values must be below `share` times the overall share, and the shortfall must be
        significant.
        """

        def is_short(groups: Integers) -> Flags:
            expected, count = np.bincount(groups) * has.mean(), np.bincount(groups, has)
            chance = CLEAR_Z * np.sqrt(expected * (1 - has.mean()))
            return np.asarray((count < share * expected) & (count < expected - chance))

        return {} if has.all() else self.where(is_short, places, without)

    def _is_public(self, among: Flags) -> bool:
        return len(np.unique(self.entities[among])) >= fewest_entities(int(self.entities.max()) + 1)


def is_in_segment(segments: Segments | None, sample: SourceSample, places: Integers) -> bool | None:
    """Return whether nearly all the rows at `places` are in one of the groups `segments`, such as electric cars.

    Return None if that is unknown, for example because the column that defines a group is absent.
    """
    verdict: bool | None = None if segments is None else False
    for name, labels in (segments or {}).items():
        if (values := sample.stored(name)) is None or not _holds_text(values):
            verdict = None
            continue
        text = _text(values.gather(places))
        if (text.is_in(labels).sum() if labels else text.unique_counts().max() or 0) >= LARGE_MAJORITY * len(text):  # type: ignore[operator]
            return True
    return verdict


def fewest_entities(entities: int) -> int:
    """Return how many entities must share a category before it may be saved with the model.

    A rarer category could identify a person.
    """
    return FEWEST_ROWS if entities > FEWEST_FOR_A_SHAPE else 1


def _numbered(values: pl.Series) -> Integers:
    return np.unique(values.hash().to_numpy(), return_inverse=True)[1]


def group_offsets(numbers: Floats, groups: Integers) -> Floats:
    """Return each group's mean minus the overall mean, shrunk towards 0 to allow for sampling error."""
    counts = np.bincount(groups)
    offsets = np.bincount(groups, numbers) / np.maximum(counts, 1) - numbers.mean()
    beyond = np.maximum(np.abs(offsets) - EXTREME_Z * numbers.std() / np.sqrt(np.maximum(counts, 1)), 0)
    return np.where(counts >= FEWEST_ROWS, np.sign(offsets) * beyond, 0)


def _holds_text(values: pl.Series) -> bool:
    return not values.dtype.is_nested() and values.dtype not in (pl.Binary, pl.Duration)


def _holds_labels(values: pl.Series) -> bool:
    return _holds_text(values) and not (values.dtype.is_float() or values.dtype.is_temporal())


def _text(values: pl.Series) -> pl.Series:
    """Return the values as normalised text, so that "1", 1 and 1.0 are all equal."""
    return values.cast(pl.String).str.to_lowercase().str.strip_chars().str.strip_suffix(".0").fill_null("")
