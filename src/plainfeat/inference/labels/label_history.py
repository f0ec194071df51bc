"""Where a table holds the target's own values, its past ones are known only once they were settled."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from plainfeat.definitions.builders.sources import declared_columns
from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import DAY_SECONDS, Duration
from plainfeat.definitions.nodes import TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.formulas.categories import as_text
from plainfeat.engine.prepare.database import Database
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.hindsight.restatements import are_copies
from plainfeat.inference.schema.schema import Schema
from plainfeat.models.question import Question
from plainfeat.tables.table import Table

_LONGEST_DAYS = {"mo": 31, "y": 366}
_FURTHEST_ZONE = 14 * 3_600
_ROWS_COMPARED = 2_000
# A row's own record may be stamped this far from it, as a date is from a time of that day in any zone.
_NEAR_MICROSECONDS = 38 * 3_600 * 10**6
# A column holds the labels if it has the same value for this share of the rows whose label is not the commonest.
_AGREEMENT = 0.95


@dataclass(frozen=True)
class _OwnRecords:
    """The columns that hold the rows' labels, and the most seconds by which a record is stamped before its row."""

    columns: tuple[str, ...] = ()
    lead: float = 0.0
    # Whether the rows are all at one time of day, and all on the first of a month.
    is_daily: bool = False
    is_monthly: bool = False


class LabelHistory:
    """`sources` are the rows' columns that the target is made of, and `closed` says when each row's became known."""

    def __init__(self, database: Database, schema: Schema, sources: list[str], closed: str | None) -> None:
        rows, time = schema.rows, schema.time
        self._database, self._time, self._columns, self._closed = database, time, schema.columns, closed
        self._longest_case = _wait(rows, time, Column(known=closed))
        self._sources = [name for name in sources if name != time and rows.has(name)]
        self._rows = rows.take(sample_of(rows.height, _ROWS_COMPARED)) if self._sources and time else rows
        self._found: dict[TableSpec, _OwnRecords] = {}

    def declared_delay(self, specs: list[TableSpec], columns: dict[str, Column]) -> Duration | None:
        """The longest wait for a label that the user has declared on a column, in the rows or their own table."""
        waits = [columns[name].delay for name in self._sources if name in columns]
        for spec in specs if self._closed is None else ():
            table = self._database.table(spec.stored.name)
            for name in self._own(spec).columns:
                waits += [_wait(table, spec.time, declared) for declared in (spec.column(name), spec.record_known)]
        return max(filter(None, waits), key=lambda wait: wait.seconds, default=None)

    def settled(self, spec: TableSpec, question: Question) -> TableSpec:
        """The declaration with the labels' columns delayed, unless the user said when they are known.

        In the rows' own records a label also waits for its horizon. Any other table is stamped when the outcome
        happened, which is after the horizon already.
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
        return replace(spec, columns=declared_columns(dict(spec.columns) | delayed))

    def _own(self, spec: TableSpec) -> _OwnRecords:
        is_comparable = self._sources and self._time and spec.time and not spec.is_untimed
        is_comparable = is_comparable and all(map(self._rows.has, spec.on))
        if is_comparable and not spec.rollup and spec not in self._found:
            self._found[spec] = self._compare(spec, str(self._time))
        return self._found.get(spec, _OwnRecords())

    def _compare(self, spec: TableSpec, time: str) -> _OwnRecords:
        table, keys = self._database.table(spec.name), [str(index) for index in range(len(spec.key))]
        own_keys, their_keys = [self._rows.key(name) for name in spec.on], [table.key(name) for name in spec.key]
        if not keys:
            # In one series, all rows and records share a key.
            keys, own_keys, their_keys = ["0"], *([pl.zeros(each.height, eager=True)] for each in (self._rows, table))
        if [key.dtype for key in own_keys] != [key.dtype for key in their_keys]:
            own_keys, their_keys = (list(map(as_text, side)) for side in (own_keys, their_keys))
        at = Batch(self._database, self._rows, time, self._columns).at
        asked = pl.DataFrame({**dict(zip(keys, own_keys, strict=True)), "at": at.dt.epoch("us")})
        records = pl.DataFrame(dict(zip(keys, their_keys, strict=True))).with_row_index("record")
        records = records.with_columns(stamp=self._database.time_column(spec).dt.epoch("us"))
        records = records.join(asked, on=keys, how="semi", maintain_order="left").drop_nulls().sort("stamp", "record")
        asked = asked.with_row_index("row").drop_nulls().sort("at", "row")
        pairs = asked.join_asof(
            records,
            left_on="at",
            right_on="stamp",
            by=keys,
            strategy="nearest",
            tolerance=_NEAR_MICROSECONDS,
            check_sortedness=False,
        ).drop_nulls()
        leads = (pairs["at"] - pairs["stamp"]).to_numpy() / 1e6
        # A record that comes after its row is stamped when the outcome happened.
        if pairs.height <= asked.height / 2 or np.median(leads) < -_FURTHEST_ZONE * self._is_dated(spec):
            return _OwnRecords()
        labels = [self._rows.column(name)[pairs["row"]] for name in self._sources]
        holding = [name for name in self._sources if table.has(name) and (leads == 0).mean() > 0.5]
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
    """Yes and 1 are one label."""
    spelled = [as_text(side).replace({"true": "1", "false": "0"}) for side in (labels, values)]
    if spelled[0].n_unique() < 2:
        return False
    is_same, is_unusual = spelled[0].eq_missing(spelled[1]), spelled[0].ne_missing(spelled[0].mode().sort()[0])
    return all(is_same.filter(part).to_numpy().mean() >= _AGREEMENT for part in (is_unusual, ~is_unusual))


def _just_under(horizon: Duration, own: _OwnRecords, is_dated: bool) -> Duration | None:
    """A label is whole just as its horizon ends, but `known` must lie before that, and a date lasts to its end."""
    if horizon.unit in _LONGEST_DAYS:
        shortest_days = int(horizon.seconds / DAY_SECONDS - 2.4)
        return Duration(shortest_days - 1, "d") if own.is_monthly else horizon
    if is_dated:
        days = math.ceil(horizon.seconds / DAY_SECONDS) - own.is_daily
        return Duration(days, "d") if days else None
    return Duration(horizon.seconds - 1, "s") if horizon.seconds > 1 else horizon


def _wait(table: Table, time: str | None, declared: Column) -> Duration | None:
    if declared.known_column is None or time is None:
        return declared.delay
    longest = (table.time(declared.known_column).dt.epoch("s") - table.time(time).dt.epoch("s")).max()
    return Duration(math.ceil(longest / DAY_SECONDS), "d") if isinstance(longest, int) and longest > 0 else None


def _rounded_up(seconds: float) -> Duration:
    whole = math.ceil(seconds)
    return Duration(whole, "s") if whole % DAY_SECONDS else Duration(whole // DAY_SECONDS, "d")


def _total(waits: list[Duration]) -> Duration:
    """Their sum, or a little more where their units differ."""
    if len({wait.unit for wait in waits}) == 1:
        return Duration(sum(wait.count for wait in waits), waits[0].unit)
    longest = (w.count * _LONGEST_DAYS[w.unit] * DAY_SECONDS if w.unit in _LONGEST_DAYS else w.seconds for w in waits)
    return _rounded_up(sum(longest))
