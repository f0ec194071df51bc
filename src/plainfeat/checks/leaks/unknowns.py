"""Lists the records and values that were not yet known at each prediction time, and makes copies without them."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.columns.values import blanked
from plainfeat.engine.formulas.scope import Mask, Scope
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.times.clock import ALWAYS, NEVER, elapsed, localised
from plainfeat.errors import PlainfeatError
from plainfeat.kernels.arrays import Flags, Integers, Numbers, Places, take
from plainfeat.kernels.bounds import positions
from plainfeat.kernels.grouping import Grouping
from plainfeat.tables.formats.writing import check_table_path, write_table
from plainfeat.tables.table import Table

Cause = Literal["future", "boundary", "late", "column"]


@dataclass(frozen=True, eq=False)
class Unknown:
    """One reason why records of a table, or their values of `column`, are not yet known.

    A record is unknown at a prediction time `t` if `after < t <= until`, where both have a time for each record.
    table: None for the rows themselves. at: each row's prediction time, on this table's clock.
    exposure: for each row, how much of its own entity's history is unknown for this reason.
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
    """Return every reason for hiding data. The rows' own come last, so that a leak is traced to a table first."""
    found = [unknown for spec in tables for unknown in (_of_lookup if spec.time is None else _of_log)(batch, spec)]
    return [*found, *_of_rows(batch, columns)]


def rows_to_try(unknowns: Sequence[Unknown], most: int) -> list[int]:
    """Return one row for each of up to `most` prediction times at which to test the function.

    Evenly spread times find most leaks. But a leak from a late record, or from one at the prediction time itself,
    shows only at the few times that have such a record. So each reason also picks the times that it affects most.
    """
    at = unknowns[-1].at
    times, first_rows, time_of_row = np.unique(at, return_index=True, return_inverse=True)
    count = int(np.count_nonzero(times < NEVER))
    # Multiples of the golden ratio, modulo 1, are spread evenly however few of them are taken.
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

    # A record with no time is never known. A record of a scheduled table can be known before its time.
    arrival = np.where(log.times == NEVER, NEVER, ALWAYS if spec.scheduled else log.times - 1)
    following, arrivals, offsets = count_before(arrival)
    following = np.where((following < offsets[own + 1]) & (index.codes >= 0), following, -1)
    # Rows whose next record comes soon are preferred, because they reveal even a short look into the future.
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
    """Yield what is unknown in the rows themselves: later rows, and columns with a `known`, such as the label."""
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
        # A column of a type that plainfeat can't read, such as lists, is not a timestamp and needs no hiding.
        with suppress(PlainfeatError):
            masks = scope.masks(Col(name))
        yield from ((name, scope.moments(mask)) for mask in masks if mask[:2] == ((), name))


def hidden_copy(given: Any, table: Table, keep: Flags, shown: Mapping[str, Flags], folder: Path) -> Any:
    """Return a copy of the user's table, of the same type as `given`, with only the records that `keep` marks.

    Each column in `shown` is null where its flags are False. If `given` is a path, the copy is written in `folder`.
    """
    if (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.DataFrame):
        return _pandas_copy(given, keep, shown, pandas)
    if type(given).__module__.startswith("pyarrow") and hasattr(given, "set_column"):
        return _arrow_copy(given, keep, shown)
    columns = table.as_given().to_dict()
    columns |= {name: blanked(columns[name].alias(""), flags) for name, flags in shown.items()}
    frame = pl.DataFrame(columns)[np.flatnonzero(keep)]
    if isinstance(given, str | os.PathLike):
        return type(given)(_written(frame, Path(given), folder))  # type: ignore[call-arg]
    if isinstance(given, Mapping):
        return frame.to_dict(as_series=False)
    if isinstance(given, list | tuple):
        return frame.to_dicts()
    return frame.lazy() if isinstance(given, pl.LazyFrame) else frame


def _pandas_copy(given: Any, keep: Flags, shown: Mapping[str, Flags], pandas: Any) -> Any:
    frame = given.copy()
    for position, name in enumerate(map(str, frame.columns)):
        if name in shown and not shown[name].all():
            frame.isetitem(position, frame.iloc[:, position].where(shown[name]))
    frame = frame.loc[keep].copy()
    # Code written for a default index often counts on it having no gaps.
    return frame.reset_index(drop=True) if given.index.equals(pandas.RangeIndex(len(given))) else frame


def _arrow_copy(given: Any, keep: Flags, shown: Mapping[str, Flags]) -> Any:
    import pyarrow.compute

    for name, flags in shown.items():
        position = given.schema.get_field_index(name)
        given = given.set_column(position, name, pyarrow.compute.if_else(flags, given.column(position), None))
    return given.filter(keep)


def _written(frame: pl.DataFrame, original: Path, folder: Path) -> Path:
    path = folder / original.name
    try:
        check_table_path(path)
    except PlainfeatError:
        path = folder / "table.parquet"
    write_table(frame, path)
    return path
