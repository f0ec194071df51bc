"""Prevents target leakage through tables that hold past labels, by masking each label until it was settled."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import by_position
from plainfeat.engine.formulas.categories import as_text
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.inference.hindsight.target_leakage import are_copies
from plainfeat.inference.labels.open_cases import Cases
from plainfeat.inference.schema.references import comparable, key_frame
from plainfeat.inference.schema.schema import Schema, redeclared
from plainfeat.inference.statistics import sample_of
from plainfeat.inference.thresholds import MAJORITY
from plainfeat.models.bases import as_numbers
from plainfeat.models.question import Question
from plainfeat.tables.table import Table
from plainfeat.thresholds import NEARLY_ALL, SMALL_SAMPLE

_LONGEST_DAYS = {"mo": 31, "y": 366}
# The largest offset of any time zone from UTC, in seconds.
_FURTHEST_ZONE = 14 * 3_600


@dataclass(frozen=True)
class _OwnRecords:
    """The columns of a log that repeat the rows' labels. `lead` is the most seconds that a record precedes its row."""

    columns: tuple[str, ...] = ()
    lead: float = 0.0
    # Whether all prediction times have the same time of day, and whether they are also all on the first of a month.
    is_daily: bool = False
    is_monthly: bool = False


class LabelHistory:
    """Finds the labels in other tables, and delays them.

    `sources` are the columns of the rows that the target reads. `closed` is the column of the times when labels settle.
    """

    def __init__(self, database: Database, schema: Schema, sources: list[str], closed: str | None) -> None:
        rows, time = schema.rows, schema.time
        self._database, self._time, self._columns, self._closed = database, time, schema.columns, closed
        cases = Cases.read(database, rows, time, closed, schema.columns) if time and closed else None
        self._longest_case = cases.longest_duration if cases else None
        self._sources = [name for name in sources if name != time and rows.has(name)]
        self._rows = rows.take(sample_of(rows.height, SMALL_SAMPLE)) if self._sources and time else rows
        self._found: dict[TableSpec, _OwnRecords] = {}

    def declared_delay(self, specs: Sequence[TableSpec]) -> Duration | None:
        """Return the longest label delay that the user declared, on the rows or on a log that repeats the labels."""
        waits = [self._columns[name].delay for name in self._sources if name in self._columns]
        for spec in specs if self._closed is None else ():
            table = self._database.table(spec.stored.name)
            for name in self._own(spec).columns:
                waits += [_wait(table, spec.time, declared) for declared in (spec.column(name), spec.record_known)]
        return max(filter(None, waits), key=lambda wait: wait.seconds, default=None)

    def settled(self, spec: TableSpec, question: Question) -> TableSpec:
        """Return the declaration with a delay on each column that holds labels, unless the user declared its `known`.

        A log that repeats the rows is dated by the prediction time, so its labels also wait for the horizon. Any other
        table is dated by the outcome, which is after the horizon already.
        """
        if spec.rollup or spec.time is None or spec.is_untimed or not self._sources:
            return spec
        own, table = self._own(spec), self._database.table(spec.name)
        delay = question.label_delay if self._closed is None else self._longest_case
        waits = {name: [delay] for name in self._sources if table.has(name)}
        horizon = question.horizon and _just_under(question.horizon, own, self._is_dated(spec))
        lead = _rounded_up(own.lead) if own.lead > 0 else None
        waits |= {name: [lead, horizon, delay] for name in own.columns}
        delayed = {
            name: replace(spec.column(name), known=str(replace(_total(stated), noun=None)))
            for name, each in waits.items()
            if (stated := [wait for wait in each if wait is not None]) and not spec.column(name).known
        }
        if self._closed and table.has(self._closed):
            delayed = {name: replace(facts, known=self._closed) for name, facts in delayed.items()}
        return redeclared(spec, delayed)

    def _own(self, spec: TableSpec) -> _OwnRecords:
        is_comparable = self._sources and self._time and spec.time and not spec.is_untimed
        is_comparable = is_comparable and all(map(self._rows.has, spec.on))
        if is_comparable and not spec.rollup and spec not in self._found:
            self._found[spec] = self._compare(spec, str(self._time))
        return self._found.get(spec, _OwnRecords())

    def _compare(self, spec: TableSpec, time: str) -> _OwnRecords:
        """Match each row with its entity's nearest record in time, and find the columns that repeat the labels."""
        table, at = self._database.table(spec.name), Batch(self._database, self._rows, time, self._columns).at
        if spec.key:
            asked, records = comparable(key_frame(self._rows, spec.on), key_frame(table, spec.key))
        else:
            # In a single series, all rows and records get the same key.
            asked, records = (by_position([pl.zeros(each.height, eager=True)]) for each in (self._rows, table))
        keys, stamps = asked.columns, self._database.time_column(spec).dt.epoch("us")
        records = records.with_row_index("record").with_columns(stamp=stamps)
        records = records.join(asked, on=keys, how="semi", maintain_order="left").drop_nulls().sort("stamp", "record")
        asked = asked.with_row_index("row").with_columns(at=at.dt.epoch("us")).drop_nulls().sort("at", "row")
        # A row's own record may have only the date of the prediction time, and in any time zone.
        near = (DAY_SECONDS + _FURTHEST_ZONE) * 10**6
        pairs = asked.join_asof(
            records, left_on="at", right_on="stamp", by=keys, strategy="nearest", tolerance=near, check_sortedness=False
        ).drop_nulls()
        leads = (pairs["at"] - pairs["stamp"]).to_numpy() / 1e6
        # Records that come after their rows are dated by the outcome, so they need no further delay.
        if pairs.height <= asked.height / 2 or np.median(leads) < -_FURTHEST_ZONE * self._is_dated(spec):
            return _OwnRecords()
        labels = [self._rows.column(name)[pairs["row"]] for name in self._sources]
        holding = [name for name in self._sources if table.has(name) and (leads == 0).mean() > MAJORITY]
        for name in (name for name in table.names if name not in (spec.time, *spec.key, *spec.awaited)):
            with suppress(PlainfeatError):  # A column that can't be read can't be in a feature either.
                values = table.column(name, spec.column(name))[pairs["record"]]
                if any(_agree(label, values) or are_copies(label, values) for label in labels):
                    holding.append(name)
        lead = 0.0 if self._is_dated(spec) else float(np.quantile(leads, 0.99))
        is_daily = at.dt.time().n_unique() == 1
        return _OwnRecords(tuple(dict.fromkeys(holding)), lead, is_daily, is_daily and (at.dt.day() == 1).all())

    def _is_dated(self, spec: TableSpec) -> bool:
        return self._database.time_column(spec).dtype == pl.Date


def _agree(labels: pl.Series, values: pl.Series) -> bool:
    """Return whether the values nearly always equal the labels, both for the most common label and for the rest."""
    spelled = [as_text(side).replace({"true": "1", "false": "0"}) for side in (labels, values)]
    if spelled[0].n_unique() < 2:
        return False
    is_same, is_unusual = spelled[0].eq_missing(spelled[1]), spelled[0].ne_missing(spelled[0].mode().sort()[0])
    return all(is_same.filter(part).to_numpy().mean() >= NEARLY_ALL for part in (is_unusual, ~is_unusual))


def _just_under(horizon: Duration, own: _OwnRecords, is_dated: bool) -> Duration | None:
    """Return the delay that makes a label known when its horizon ends.

    A value counts only if it is known strictly before the prediction time, and a date is known when its day has ended.
    So the delay is slightly shorter than the horizon.
    """
    if horizon.unit in _LONGEST_DAYS:
        shortest_days = int(horizon.seconds / DAY_SECONDS - 2.4)
        return Duration(shortest_days - 1, "d") if own.is_monthly else horizon
    if is_dated:
        days = math.ceil(horizon.seconds / DAY_SECONDS) - own.is_daily
        return Duration(days, "d") if days else None
    return Duration(horizon.seconds - 1, "s") if horizon.seconds > 1 else horizon


def _wait(table: Table, time: str | None, declared: Column) -> Duration | None:
    """Return the declared delay of a column or, if its `known` is a column, the longest delay that any record had."""
    if declared.known_column is None or time is None:
        return declared.delay
    opened, known = (as_numbers(table.time(name).dt.epoch("us")) for name in (time, declared.known_column))
    return Cases(opened, known).without_placeholders().longest_duration


def _rounded_up(seconds: float) -> Duration:
    whole = math.ceil(seconds)
    return Duration(whole, "s") if whole % DAY_SECONDS else Duration(whole // DAY_SECONDS, "d")


def _total(waits: list[Duration]) -> Duration:
    """Return the sum of the delays. If their units differ, months and years count at their longest."""
    if len({wait.unit for wait in waits}) == 1:
        return Duration(sum(wait.count for wait in waits), waits[0].unit)
    longest = (w.count * _LONGEST_DAYS[w.unit] * DAY_SECONDS if w.unit in _LONGEST_DAYS else w.seconds for w in waits)
    return _rounded_up(sum(longest))
