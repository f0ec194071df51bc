"""Finds leakage in a user's feature function, by hiding future data and checking whether its values change."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.nodes import Col, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.keys import KeyIndex
from plainfeat.engine.columns.values import blanked, numbers_of, presence, truth
from plainfeat.engine.formulas.scope import Mask, Scope
from plainfeat.engine.prepare.cells import StoredCells
from plainfeat.engine.times.clock import ALWAYS, NEVER, elapsed, localised
from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.kernels.arrays import Flags, Integers, Numbers, Places, take
from plainfeat.kernels.bounds import positions
from plainfeat.kernels.grouping import Grouping
from plainfeat.tables.formats.writing import check_table_path, write_table
from plainfeat.tables.table import Table

Cause = Literal["future", "boundary", "late", "column"]
FeatureFunction = Callable[[Any, Any], Any]
Columns = dict[str, pl.Series]

_CAUSE_WORDS: dict[Cause, str] = {
    "future": "records from after the prediction time",
    "boundary": "records of the prediction time itself, or of a day that had not ended",
    "late": "records that had happened but were not yet recorded",
    "column": "values of {column!r} that were not yet known",
}
# Two runs' values count as equal within these tolerances, which allow for floating-point error. The first tolerance is
# relative to the value, and the second is relative to the column's spread.
_ROUNDING = (1e-9, 1e-7)
_FLOAT32_ROUNDING = (1e-5, 1e-5)


@dataclass(frozen=True, eq=False)
class Unknown:
    """One reason why some records of a table, or their values of `column`, are unavailable at a prediction time.

    `after` and `until` give two times for each record. The record is unavailable at the prediction time `t` if `after <
    t <= until`.

    - `table`: the table's name, or None for the main table.
    - `at`: each main-table row's prediction time, in the same time units as this table.
    - `exposure`: for each main-table row, how much of its entity's history is unavailable for this reason.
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
    """Return every reason why some data is unavailable at a prediction time, for all the tables.

    The main table comes last, so that it is named as the source of a leak only if no other table is.
    """
    found = [unknown for spec in tables for unknown in (_of_lookup if spec.time is None else _of_log)(batch, spec)]
    return [*found, *_of_rows(batch, columns)]


def rows_to_try(unknowns: Sequence[Unknown], most: int) -> list[int]:
    """Choose up to `most` prediction times at which to test for leakage. Return one row index for each.

    Evenly spread times find most leaks, but some leaks show only at a few times. Each item of `unknowns` is a reason
    why data is unavailable, such as late records. The times that each reason affects most are chosen too.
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

    # A record with no time never becomes available. A scheduled event, such as a booking, can be known in advance.
    arrival = np.where(log.times == NEVER, NEVER, ALWAYS if spec.scheduled else log.times - 1)
    following, arrivals, offsets = count_before(arrival)
    following = np.where((following < offsets[own + 1]) & (index.codes >= 0), following, -1)
    # A row is a better test for leakage if its entity's next record comes soon after the prediction time. Such a row
    # reveals even a feature that reads only a little of the future.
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
    """Yield the parts of the main table that are unavailable at a prediction time.

    These are the later rows, and the columns whose values arrive later (declared with `known`), such as the label.
    """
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
        # If plainfeat can't read a column's type, such as lists, the column holds no timestamps to set to null.
        with suppress(PlainfeatError):
            masks = scope.masks(Col(name))
        yield from ((name, scope.moments(mask)) for mask in masks if mask[:2] == ((), name))


def hidden_copy(given: Any, table: Table, keep: Flags, shown: Mapping[str, Flags], folder: Path) -> Any:
    """Return a copy of the user's table, of the same type as `given`, with only the records that `keep` marks.

    `shown` maps columns to masks. A value becomes null where its mask is False.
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
    # Renumber the rows if the original frame had a default index, because the user's code may assume 0, 1, 2, ...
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


@dataclass(frozen=True, repr=False)
class Leak:
    """A feature column that uses data not yet available at the prediction time, with one example row.

    - `table`: the table that the leaked data comes from, or "rows" for the main table.
    - `cause`: a description of the leaked data.
    - `row`: the example row's position in the main table.
    - `example`: that row's keys and prediction time.
    - `value`: that row's feature value, computed from all the data.
    - `known_value`: that row's feature value, computed only from the data available at the prediction time.
    """

    column: str
    table: str
    cause: str
    row: int
    example: Mapping[str, Any]
    value: Any
    known_value: Any

    def __repr__(self) -> str:
        where = ", ".join(f"{name}={repr(v) if isinstance(v, str) else v}" for name, v in self.example.items())
        return (
            f"{self.column!r} leaks from {self.table!r}: it reads {self.cause}. "
            f"Row {self.row} ({where}) has {self.value!r}, but {self.known_value!r} without them."
        )


@dataclass(frozen=True, repr=False)
class LeakReport:
    """The result of a leakage test. The report is truthy if any leak was found.

    - `leaks`: the leaks, by column name.
    - `columns`: all the columns that were tested.
    - `times`: the number of prediction times at which they were tested.
    """

    leaks: Mapping[str, Leak]
    columns: tuple[str, ...]
    times: int

    def assert_none(self) -> None:
        """Raise an AssertionError that lists every leak, if there are any."""
        __tracebackhide__ = True
        if self.leaks:
            raise AssertionError(repr(self))

    def __bool__(self) -> bool:
        return bool(self.leaks)

    def __repr__(self) -> str:
        found = f"Leaks in {len(self.leaks):,}" if self.leaks else "No leak found in any"
        heading = f"{found} of {len(self.columns):,} columns, tried at {self.times:,} prediction times."
        return "\n  ".join([heading, *map(repr, self.leaks.values())])


@dataclass(frozen=True)
class FunctionUnderTest:
    """The user's feature function and its inputs, for a leakage test. `keys` names the entity columns of `rows`."""

    function: FeatureFunction
    rows: Any
    tables: Mapping[str, Any]
    batch: Batch
    keys: tuple[str, ...]

    def run(self, unknowns: Sequence[Unknown] = (), row: int = 0) -> tuple[Columns, Flags]:
        """Run the user's function on copies of the data, without what was unknown at the prediction time of `row`.

        `unknowns` lists the records to drop and the values to set to null. Return the output columns, and a mask of the
        rows that were kept.
        """
        with TemporaryDirectory() as folder:

            def copy(name: str | None, given: Any, table: Table, place: int) -> tuple[Any, Flags]:
                keep, shown = np.ones(table.height, np.bool_), {}
                for unknown in (each for each in unknowns if each.table == name):
                    if unknown.column is None:
                        keep &= ~unknown.hidden_for(row)
                    else:
                        shown[unknown.column] = ~unknown.hidden_for(row)
                return hidden_copy(given, table, keep, shown, Path(folder, str(place))), keep

            rows, kept = copy(None, self.rows, self.batch.rows, 0)
            tables = {
                name: copy(name, given, self.batch.database.sources.as_given(name), place)[0]
                for place, (name, given) in enumerate(self.tables.items(), start=1)
            }
            return self._checked(self.function(rows, tables), kept), kept

    def _checked(self, result: Any, kept: Flags) -> Columns:
        result = result.to_frame() if type(result).__name__ == "Series" else result
        output, rows = Table.open(result, "the function's result"), self.batch.rows.take(kept)
        if output.height != rows.height:
            raise PlainfeatError(
                f"The function gave {output.height:,} rows for {rows.height:,}. It must give one for each, in order, "
                "also for a row with no history: use a left join."
            )
        columns = output.as_given().to_dict()
        for name in {*self.keys, str(self.batch.time)} & columns.keys():
            own, given = columns[name], rows.as_given()[name]
            if own.dtype == given.dtype and not own.equals(given) and own.sort().equals(given.sort()):
                raise PlainfeatError(f'The function changes the order of the rows, as "{name}" shows. Keep it.')
        return columns


def leaks_of(subject: FunctionUnderTest, unknowns: Sequence[Unknown], most_times: int) -> LeakReport:
    whole, again = subject.run()[0], subject.run()[0]
    for name in (name for name, values in whole.items() if _differing(values, again.get(name)).any()):
        raise PlainfeatError(
            f'The function gives different values of "{name}" for the same input, so a change proves nothing. '
            "Seed what is random, and keep the rows' order (in SQL, with ORDER BY)."
        )
    leaks: dict[str, Leak] = {}
    failures: list[tuple[int, Exception]] = []
    if not (rows := rows_to_try(unknowns, most_times)):
        raise PlainfeatError(f'No row has a prediction time in "{subject.batch.time}", so there is nothing to test.')
    for row in rows:
        unproven = {name: values for name, values in whole.items() if name not in leaks}
        try:
            changed = _changes(subject, unproven, unknowns, row, unknowns[-1].at)
        except Exception as error:  # The function is the user's, and may not expect an empty table.
            failures.append((row, error))
            continue
        leaks |= {
            leak.column: leak for leak in _traced(subject, {name: whole[name] for name in changed}, unknowns, row)
        }
    if failures:
        row, failure = failures[0]
        message = (
            f"The function failed at {len(failures)} of {len(rows)} prediction times when given only what was known "
            f"then, as at {subject.batch.at[row]}: {failure!r}."
        )
        if len(failures) == len(rows):
            raise PlainfeatError(message) from failure
        warnings.warn(f"{message} Those times were not tested.", PlainfeatWarning, stacklevel=3)
    return LeakReport({name: leaks[name] for name in whole if name in leaks}, tuple(whole), len(rows) - len(failures))


def _changes(
    subject: FunctionUnderTest, whole: Columns, hidden: Sequence[Unknown], row: int, at: Integers
) -> dict[str, tuple[int, Any]]:
    """Hide the data that was unknown at `row`'s prediction time, rerun the function, and find what changes.

    Return {changed column: (index of its latest changed row, new value)}. `whole` is the output for the full data.
    Earlier rows are compared too, because the hidden data was also unknown at their prediction times.
    """
    columns, kept = subject.run(hidden, row)
    places, found = np.flatnonzero(kept), {}
    for name, usual in whole.items():
        values = columns.get(name)
        if len(changed := np.flatnonzero(_differing(usual.gather(places), values) & (at[places] <= at[row]))):
            latest = int(changed[at[places[changed]].argmax()])
            found[name] = int(places[latest]), None if values is None else values[latest]
    return found


def _traced(subject: FunctionUnderTest, leaking: Columns, unknowns: Sequence[Unknown], row: int) -> Iterator[Leak]:
    """Yield a `Leak`, with its cause, for each of the `leaking` columns.

    Each of `unknowns` is a kind of data that was not available at the prediction time. Each step removes one more kind
    from the inputs, and reruns the user's function. When a column first changes, the kind just removed is its cause.
    """
    batch, left = subject.batch, dict(leaking)
    for count, unknown in enumerate(unknowns, start=1):
        if not left or not unknown.hidden_for(row).any():
            continue
        try:
            found = _changes(subject, left, unknowns[:count], row, unknowns[-1].at)
        except Exception:
            # The user's function failed on this partly removed data. It ran earlier with all future data removed, so
            # the last step of this loop will still find the cause of the leak.
            continue
        cause = _CAUSE_WORDS[unknown.cause].format(column=unknown.column)
        for name, (place, value) in found.items():
            example = {key: batch.rows.key(key)[place] for key in subject.keys} | {str(batch.time): batch.at[place]}
            yield Leak(name, unknown.table or "rows", cause, place, example, left.pop(name)[place], value)


def _differing(whole: pl.Series, hidden: pl.Series | None) -> Flags:
    """Return a mask of the rows where a column differs between two runs. Rounding errors are ignored.

    `whole` was computed from all the data, and `hidden` without future data. `hidden` is None if that run produced no
    such column, as a pivot can do. Then every value that is not 0 or null counts as different.
    """
    whole = _comparable(whole)
    if hidden is None:
        return truth(whole.cast(pl.Float64) != 0) if _is_number(whole) else presence(whole)
    hidden = _comparable(hidden)
    if not (whole.count() and hidden.count()):
        return presence(whole) | presence(hidden)
    if _is_number(whole) and _is_number(hidden) and (whole.dtype.is_float() or hidden.dtype.is_float()):
        first, second = numbers_of(whole), numbers_of(hidden)
        of_value, of_spread = _FLOAT32_ROUNDING if pl.Float32 in (whole.dtype, hidden.dtype) else _ROUNDING
        finite = first[np.isfinite(first)]
        spread = float(np.abs(finite - np.median(finite)).mean()) if len(finite) else 0.0
        return ~np.isclose(second, first, of_value, of_spread * spread, equal_nan=True)
    if whole.dtype != hidden.dtype:
        hidden = hidden.cast(whole.dtype, strict=False)
    return truth(whole.ne_missing(hidden))


def _comparable(values: pl.Series) -> pl.Series:
    values = values.alias("")
    if values.dtype.is_float():
        return values.fill_nan(None)
    return values.cast(pl.String) if isinstance(values.dtype, pl.Categorical | pl.Enum) else values


def _is_number(values: pl.Series) -> bool:
    return values.dtype.is_numeric() or values.dtype == pl.Boolean
