"""Finds leaks in any feature function: a value that changes when the unknown is hidden has read the unknown."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from plainfeat.checks.leaks.differences import differing
from plainfeat.checks.leaks.hiding import hidden_copy
from plainfeat.checks.leaks.unknowns import Cause, Unknown, rows_to_try
from plainfeat.engine.batch import Batch
from plainfeat.errors import PlainfeatError, PlainfeatWarning
from plainfeat.kernels.arrays import Flags
from plainfeat.tables.table import Table

FeatureFunction = Callable[[Any, Any], Any]
Columns = dict[str, pl.Series]

_CAUSE_WORDS: dict[Cause, str] = {
    "future": "records from after the prediction time",
    "boundary": "records of the prediction time itself, or of a day that had not ended",
    "late": "records that had happened but were not yet recorded",
    "column": "values of {column!r} that were not yet known",
}


@dataclass(frozen=True, repr=False)
class Leak:
    """A column that reads what was not known, with one row that shows it.

    table: the table that it leaks from, or "rows". cause: what it reads there, in words.
    row: the example's position among the rows. example: that row's keys and prediction time.
    value, known_value: the example's value with everything in view, and with the unknown hidden.
    """

    column: str
    table: str
    cause: str
    row: int
    example: Mapping[str, Any]
    value: Any
    known_value: Any

    def __repr__(self) -> str:
        where = ", ".join(
            f"{name}={value!r}" if isinstance(value, str) else f"{name}={value}" for name, value in self.example.items()
        )
        return (
            f"{self.column!r} leaks from {self.table!r}: it reads {self.cause}. "
            f"Row {self.row} ({where}) has {self.value!r}, but {self.known_value!r} without them."
        )


@dataclass(frozen=True, repr=False)
class LeakReport:
    """True if anything leaks. `columns` are all that were tested, at `times` prediction times."""

    leaks: Mapping[str, Leak]
    columns: tuple[str, ...]
    times: int

    def assert_none(self) -> None:
        """Fail a test, with every finding, if anything leaks."""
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
class Subject:
    """The function with its inputs as they were given. `keys` are the rows' columns that say whose row it is."""

    function: FeatureFunction
    rows: Any
    tables: Mapping[str, Any]
    batch: Batch
    keys: tuple[str, ...]

    def run(self, unknowns: Sequence[Unknown] = (), row: int = 0) -> tuple[Columns, Flags]:
        """Its columns, with these hidden as at one row's prediction time, and the rows that it was given."""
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


def leaks_of(subject: Subject, unknowns: Sequence[Unknown], most_times: int) -> LeakReport:
    whole, again = subject.run()[0], subject.run()[0]
    for name in (name for name, values in whole.items() if differing(values, again.get(name)).any()):
        raise PlainfeatError(
            f'The function gives different values of "{name}" for the same input, so a change proves nothing. '
            "Seed what is random, and keep the rows' order (in SQL, with ORDER BY)."
        )
    trial = _Trial(subject, unknowns, whole)
    leaks: dict[str, Leak] = {}
    failures: list[tuple[int, Exception]] = []
    rows = rows_to_try(unknowns, most_times)
    if not rows:
        raise PlainfeatError(f'No row has a prediction time in "{subject.batch.time}", so there is nothing to test.')
    for row in rows:
        try:
            changed = trial.changes(unknowns, row, [name for name in whole if name not in leaks])
        except Exception as error:  # The function is the user's, and may not expect an empty table.
            failures.append((row, error))
            continue
        leaks |= {leak.column: leak for leak in trial.blame(changed, row)}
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


@dataclass(frozen=True)
class _Trial:
    subject: Subject
    unknowns: Sequence[Unknown]
    whole: Columns

    def changes(self, hidden: Sequence[Unknown], row: int, names: Sequence[str]) -> dict[str, tuple[int, Any]]:
        """For each column that changes, the latest row in which it does, and its new value.

        Every row up to that time is compared: what was unknown then was unknown before, too.
        """
        columns, kept = self.subject.run(hidden, row)
        places, at = np.flatnonzero(kept), self.unknowns[-1].at
        found = {}
        for name in names:
            values = columns.get(name)
            changed = np.flatnonzero(differing(self.whole[name].gather(places), values) & (at[places] <= at[row]))
            if len(changed):
                latest = int(changed[at[places[changed]].argmax()])
                found[name] = int(places[latest]), None if values is None else values[latest]
        return found

    def blame(self, changed: Mapping[str, tuple[int, Any]], row: int) -> Iterator[Leak]:
        """Hides one more thing at a time. A column leaks from the first one that changes it."""
        left = dict(changed)
        for count, unknown in enumerate(self.unknowns, start=1):
            if not left or not unknown.hidden_for(row).any():
                continue
            try:
                found = self.changes(self.unknowns[:count], row, list(left))
            except Exception:  # It ran with everything hidden, so a later step will tell.
                continue
            for name, (place, value) in found.items():
                del left[name]
                yield self._leak(name, unknown, place, value)

    def _leak(self, name: str, unknown: Unknown, row: int, known_value: Any) -> Leak:
        batch = self.subject.batch
        example = {**{key: batch.rows.key(key)[row] for key in self.subject.keys}, str(batch.time): batch.at[row]}
        cause = _CAUSE_WORDS[unknown.cause].format(column=unknown.column)
        return Leak(name, unknown.table or "rows", cause, row, example, self.whole[name][row], known_value)
