"""What was not yet known at each prediction time, by the engine's own rules, and which times are worth trying."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.formulas.scope import Mask, Scope
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.times.clock import ALWAYS, NEVER, elapsed, localised
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, Integers, Numbers, Places, take
from plainfeat.kernels.bounds import positions
from plainfeat.kernels.grouping import Grouping

Cause = Literal["future", "boundary", "late", "column"]


@dataclass(frozen=True, eq=False)
class Unknown:
    """One reason why records of a table, or their `column`, are not known where `after < at <= until`.

    table: None for the rows themselves.
    at: each row's prediction time, on this table's clock.
    exposure: for each row, how much of its own entity's history this reason hides.
    """

    table: str | None
    cause: Cause
    column: str | None
    after: Integers | int
    until: Integers
    at: Integers
    exposure: Numbers | None = None

    def hidden_for(self, row: int) -> Flags:
        return np.asarray((self.after < self.at[row]) & (self.at[row] <= self.until))


def unknowns_of(batch: Batch, tables: Sequence[TableSpec], columns: Mapping[str, Column]) -> list[Unknown]:
    """The rows' own come last, so that a table gets the blame first."""
    found = [unknown for spec in tables for unknown in (_of_lookup if spec.time is None else _of_log)(batch, spec)]
    return [*found, *_of_rows(batch, columns)]


def rows_to_try(unknowns: Sequence[Unknown], most: int) -> list[int]:
    """A row for each of up to `most` prediction times.

    An even spread finds the broad leaks. One at a boundary or from a late record shows only at the few times that
    have such a record, so each reason for hiding also picks the times that it affects most.
    """
    at = unknowns[-1].at
    times, first_rows, time_of_row = np.unique(at, return_index=True, return_inverse=True)
    count = int(np.count_nonzero(times < NEVER))
    # Steps of the golden ratio are spread evenly however few are taken.
    spread = ((0.5 + 0.618034 * np.arange(most)) % 1 * count).astype(np.intp)
    rankings = [spread]
    for exposure in (unknown.exposure for unknown in unknowns if unknown.exposure is not None):
        totals = np.bincount(time_of_row, exposure)[:count]
        rankings.append(np.argsort(-totals, kind="stable")[: min(most, np.count_nonzero(totals))])
    in_turn = [time for each in zip_longest(*rankings) for time in each if time is not None]
    chosen = list(dict.fromkeys([*in_turn, *range(min(count, most))]))[:most] if count else []
    return [int(first_rows[time]) for time in chosen]


def _of_log(batch: Batch, spec: TableSpec) -> Iterator[Unknown]:
    log = batch.histories(spec, in_hindsight=False).grouped.log
    at = log.clock.ticks(localised(batch.at, spec.zone))
    index = KeyIndex(batch.scope.key(spec.on))
    codes, own = index.find(log.key), np.maximum(index.codes, 0)

    def count_before(moments: Integers) -> tuple[Places, Integers, Integers]:
        grouping = Grouping(codes, index.size + 1)
        ordered = grouping.sort_by(moments)
        return positions(ordered, grouping.offsets, own, at), ordered, grouping.offsets

    def between(cause: Cause, column: str | None, after: Integers, until: Integers) -> Unknown:
        pending = count_before(after)[0] - count_before(np.maximum(after, until))[0]
        return Unknown(spec.name, cause, column, after, until, at, pending * (index.codes >= 0).astype(np.float64))

    # A record with no time is never known. One of a plan doesn't wait for its time.
    arrival = np.where(log.times == NEVER, NEVER, ALWAYS if spec.scheduled else log.times - 1)
    following, arrivals, offsets = count_before(arrival)
    following = np.where((following < offsets[own + 1]) & (index.codes >= 0), following, -1)
    # The sooner an entity's next record, the smaller the look ahead that it gives away.
    nearness = np.where(following >= 0, 1 / (1 + elapsed(at, take(arrivals, following, NEVER))), 0)
    yield Unknown(spec.name, "future", None, ALWAYS, arrival, at, nearness)
    passing, known = arrival if spec.scheduled else log.passing(log.times), log.first_moments()
    yield between("boundary", None, arrival, passing)
    if log.known_after is not None:
        yield between("late", None, passing, known)
    for name, moments in _masked_columns(log.scope):
        yield between("column", name, known, moments)


def _of_lookup(batch: Batch, spec: TableSpec) -> Iterator[Unknown]:
    sources, standpoint = batch.database.sources, batch.scope.standpoint
    assert standpoint is not None
    for name, moments in _masked_columns(Scope(sources.cells(spec), sources, standpoint)):
        yield Unknown(spec.name, "column", name, ALWAYS, moments, standpoint.clock.ticks(batch.at))


def _of_rows(batch: Batch, columns: Mapping[str, Column]) -> Iterator[Unknown]:
    """Later rows are not known, and neither is a column such as the label until its `known`."""
    standpoint = batch.scope.standpoint
    assert standpoint is not None
    at = standpoint.clock.ticks(batch.at)
    yield Unknown(None, "future", None, ALWAYS, at - 1, at)
    as_events = StoredCells(batch.rows, TableSpec("events", "rows", (), (), batch.time), columns)
    for name, column in columns.items():
        if column.known is not None and batch.rows.has(name):
            yield Unknown(None, "column", name, ALWAYS, standpoint.declared_moments(as_events, column), at)


def _masked_columns(scope: Scope) -> Iterator[tuple[str, Integers]]:
    for name in dict.fromkeys(name for name in scope.cells.names if name not in scope.cells.derived):
        masks: frozenset[Mask] = frozenset()
        # A column of a type that plainfeat can't read, such as lists, holds no time to wait for.
        with suppress(PlainfeatError):
            masks = scope.masks(Col(name))
        yield from ((name, scope.moments(mask)) for mask in masks if mask[:2] == ((), name))
