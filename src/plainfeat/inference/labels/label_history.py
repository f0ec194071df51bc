"""Prevents target leakage from tables that hold past labels, by hiding each label until it was really known."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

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
from plainfeat.inference.labels.censoring import Cases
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


class LabelHistory:
    """Finds copies of the labels in other tables, and declares the delay after which each copy becomes available.

    `sources` names the target's input columns. `closed` names the column that says when each label became final.
    """

    def __init__(self, database: Database, schema: Schema, sources: list[str], closed: str | None) -> None:
        rows, time = schema.rows, schema.time
        self._database, self._time, self._columns, self._closed = database, time, schema.columns, closed
        cases = Cases.read(database, rows, time, closed, schema.columns) if time and closed else None
        self._longest_case = cases.longest_duration if cases else None
        self._sources = [name for name in sources if name != time and rows.has(name)]
        self._rows = rows.take(sample_of(rows.height, SMALL_SAMPLE)) if self._sources and time else rows
        self._found: dict[TableSpec, tuple[list[str], float]] = {}

    def declared_delay(self, specs: Sequence[TableSpec]) -> Duration | None:
        """Return the longest declared delay before a label becomes available, or None.

        The user may declare a delay on the main table, or on a log that copies the labels.
        """
        waits = [self._columns[name].delay for name in self._sources if name in self._columns]
        if self._closed is None:
            for spec in specs:
                table, (names, _) = self._database.table(spec.stored.name), self._own_records(spec)
                waits += [_wait(table, spec.time, each) for n in names for each in (spec.column(n), spec.record_known)]
        return max(filter(None, waits), key=lambda wait: wait.seconds, default=None)

    def settled(self, spec: TableSpec, question: Question) -> TableSpec:
        """Return `spec`, changed so that each past label is read as null until the time when it was known.

        A column that already has a `known` setting is unchanged. For other label columns, the wait depends on the
        table:

        - In a copy of the main table's rows, each timestamp is a prediction time. The wait is the target's horizon plus
          the reporting delay.
        - In any other table, each timestamp is the time of the outcome. The wait is only the reporting delay.
        """
        if spec.rollup or spec.time is None or spec.is_untimed or not self._sources:
            return spec
        table, (own_columns, lead) = self._database.table(spec.name), self._own_records(spec)
        delay = question.label_delay if self._closed is None else self._longest_case
        # This table may spell a label column in another letter case than the main table does ("Churn" and "churn"). The
        # delay is set for both spellings.
        waits = {each: [delay] for name in self._sources if (own := table.own_name(name)) for each in (name, own)}
        if own_columns:
            horizon = _just_under(question.horizon, self._at, self._is_dated(spec)) if question.horizon else None
            waits |= {name: [_rounded_up(lead) if lead > 0 else None, horizon, delay] for name in own_columns}
        delayed = {
            name: replace(spec.column(name), known=str(replace(_total(stated), noun=None)))
            for name, each in waits.items()
            if (stated := [wait for wait in each if wait is not None]) and not spec.column(name).known
        }
        if self._closed and table.has(self._closed):
            delayed = {name: replace(facts, known=self._closed) for name, facts in delayed.items()}
        return redeclared(spec, delayed)

    @cached_property
    def _at(self) -> pl.Series:
        return Batch(self._database, self._rows, self._time, self._columns).at

    def _own_records(self, spec: TableSpec) -> tuple[list[str], float]:
        """Return the log's columns that copy the labels, and how early the log's records are dated.

        Each row of the main table is matched with a record. The second result is how many seconds a record's time can
        be before its row's prediction time (the 99th percentile).
        """
        is_a_log = spec.time is not None and not (spec.is_untimed or spec.rollup)
        if is_a_log and self._sources and self._time and all(map(self._rows.has, spec.on)) and spec not in self._found:
            self._found[spec] = self._compare(spec)
        return self._found.get(spec, ([], 0.0))

    def _compare(self, spec: TableSpec) -> tuple[list[str], float]:
        table, at = self._database.table(spec.name), self._at
        if spec.key:
            asked, records = comparable(key_frame(self._rows, spec.on), key_frame(table, spec.key))
        else:
            # A single time series has no key, so all rows and records get the same key for the join.
            asked, records = (by_position([pl.zeros(each.height, eager=True)]) for each in (self._rows, table))
        keys, stamps = asked.columns, self._database.time_column(spec).dt.epoch("us")
        records = records.with_row_index("record").with_columns(stamp=stamps)
        records = records.join(asked, on=keys, how="semi", maintain_order="left").drop_nulls().sort("stamp", "record")
        asked = asked.with_row_index("row").with_columns(at=at.dt.epoch("us")).drop_nulls().sort("at", "row")
        # Match each row with its entity's nearest record in time. The tolerance is a day plus the largest UTC offset,
        # because the record may have only a date, in any time zone.
        near = (DAY_SECONDS + _FURTHEST_ZONE) * 10**6
        pairs = asked.join_asof(
            records, left_on="at", right_on="stamp", by=keys, strategy="nearest", tolerance=near, check_sortedness=False
        ).drop_nulls()
        leads = (pairs["at"] - pairs["stamp"]).to_numpy() / 1e6
        # A record that is dated after its prediction time probably carries the date of the outcome. Features can't read
        # a record before its date, so its label needs no extra delay.
        if pairs.height <= asked.height / 2 or np.median(leads) < (-_FURTHEST_ZONE if self._is_dated(spec) else 0):
            return [], 0.0
        labels = [self._rows.column(name)[pairs["row"]] for name in self._sources]
        holding = [name for name in self._sources if table.has(name) and (leads == 0).mean() > MAJORITY]
        for name in (name for name in table.names if name not in (spec.time, *spec.key, *spec.awaited)):
            with suppress(PlainfeatError):  # A column that can't be read can't be in a feature either.
                values = table.column(name, spec.column(name))[pairs["record"]]
                if any(_agree(label, values) or are_copies(label, values) for label in labels):
                    holding.append(name)
        return list(dict.fromkeys(holding)), 0.0 if self._is_dated(spec) else float(np.quantile(leads, 0.99))

    def _is_dated(self, spec: TableSpec) -> bool:
        return self._database.time_column(spec).dtype == pl.Date


def _agree(labels: pl.Series, values: pl.Series) -> bool:
    """Return whether the values nearly always equal the labels, both for the most common label and for the rest."""
    spelled = [as_text(side).replace({"true": "1", "false": "0"}) for side in (labels, values)]
    if spelled[0].n_unique() < 2:
        return False
    is_same, is_unusual = spelled[0].eq_missing(spelled[1]), spelled[0].ne_missing(spelled[0].mode().sort()[0])
    return all(is_same.filter(part).to_numpy().mean() >= NEARLY_ALL for part in (is_unusual, ~is_unusual))


def _just_under(horizon: Duration, at: pl.Series, is_dated: bool) -> Duration | None:
    """Return the delay, counted from a record's time, that makes its label available just as `horizon` ends.

    The delay is slightly shorter than `horizon`, for two reasons. First, a prediction can use a value only if it became
    available strictly before the prediction time. Second, a record with only a date counts as available at the end of
    that day, so one day of the wait is already included.
    """
    has_one_time_of_day = at.dt.time().n_unique() == 1
    if horizon.unit in _LONGEST_DAYS:
        # A period of whole months can be about 2.4 days shorter than its average length, as February is.
        shortest_days = int(horizon.seconds / DAY_SECONDS - 2.4)
        return Duration(shortest_days - 1, "d") if has_one_time_of_day and (at.dt.day() == 1).all() else horizon
    if is_dated:
        days = math.ceil(horizon.seconds / DAY_SECONDS) - (1 if has_one_time_of_day else 0)
        return Duration(days, "d") if days else None
    return Duration(horizon.seconds - 1, "s") if horizon.seconds > 1 else horizon


def _wait(table: Table, time: str | None, declared: Column) -> Duration | None:
    """Return the delay from a record's time until a column's value is available. `declared` describes the column.

    If a timestamp column says when each value becomes available, return the longest such delay.
    """
    if declared.known_column is None or time is None:
        return declared.delay
    opened, known = (as_numbers(table.time(name).dt.epoch("us")) for name in (time, declared.known_column))
    return Cases(opened, known).without_placeholders().longest_duration


def _rounded_up(seconds: float) -> Duration:
    whole = math.ceil(seconds)
    return Duration(whole, "s") if whole % DAY_SECONDS else Duration(whole // DAY_SECONDS, "d")


def _total(waits: list[Duration]) -> Duration:
    """Return the sum of the delays. If their units differ, a month counts as 31 days and a year as 366."""
    if len({wait.unit for wait in waits}) == 1:
        return Duration(sum(wait.count for wait in waits), waits[0].unit)
    longest = (w.count * _LONGEST_DAYS[w.unit] * DAY_SECONDS if w.unit in _LONGEST_DAYS else w.seconds for w in waits)
    return _rounded_up(sum(longest))
