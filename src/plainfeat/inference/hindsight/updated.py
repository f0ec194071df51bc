"""Finds log columns that were updated after the record's time, such as a status that later became "refunded".

Such a column leaks. The newest records have not been updated yet, so they show the values that a live prediction would
see. The checks compare them with older records.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from plainfeat.definitions.builders.histories import History
from plainfeat.definitions.builders.sources import declaration_of
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import TableSpec
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.hindsight.columns import CheckedColumn, ColumnReader, ValueState, bulk_span, encoded, quoted
from plainfeat.inference.hindsight.entity_logs import MOST_RECORDS
from plainfeat.inference.schema.schema import redeclared
from plainfeat.inference.statistics import are_correlated, is_clearly_lower, ranks, sample_of
from plainfeat.inference.thresholds import LARGE_DROP, SIZEABLE_SHARE
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import Floats, as_numbers
from plainfeat.thresholds import CLEAR_Z, FEWEST_CASES, FEWEST_FOR_A_SHAPE, NEARLY_ALL, SAMPLE_ROWS, STRAY_SHARE, SURE_Z

# A timestamp counts as later than its record's time only if the delay exceeds this share of the log's time range.
# Shorter delays affect too few records to matter.
_PROMPT_SHARE = 0.002
# The z-score needed to conclude that too few of a log's newest records are still pending (such as unpaid). The
# threshold is low, because there are few pending records to count, and small counts give low z-scores.
_WAITING_Z = 2.5
# A "last modified" time equals the record's own time unless the record was changed. So a column counts as "last
# modified" only if at most this share of its values are later than the record's own time. This rules out delivery times
# and due dates, which are later in most records.
_MOST_CHANGED = 0.4
# Due dates follow a record's time by a few fixed delays, such as 30 or 60 days. A date column with more than this many
# distinct delays probably holds the times of real updates.
_MOST_TERMS = 5

_UPDATED, KNOWN_LATER = "updated", "known later"
# To compare a log's newest records with its older ones, the log is split by time into parts with equal numbers of
# records. The check tries 8 parts, then 12, and so on.
_PARTS = (8, 12, 16, 24, 32, 48, 64, 128)
# Thresholds for finding a value, such as "refunded", that is rare in the newest part of a log. The value is rare if its
# count in the newest part is below `_VANISHED` times its mean count in the earlier parts nearby. A recent part's count
# is normal if it is at least `_USUAL` times the counts in the older parts.
_VANISHED, _USUAL = 0.4, 0.6
# A value's frequency is stable over time if the standard deviation of its count per period is at most this many times
# what chance (Poisson noise) would give. A value that depends on the weather or on fashion varies more.
_TIMES_CHANCE = 1.7


@dataclass(frozen=True, eq=False)
class _Timestamp:
    """A second timestamp column in a log, such as a payment time or a "last modified" time.

    A real later event, such as a payment, takes time, so the newest records should often still be waiting for that
    event. The delays of the older records show how many should be waiting.

    - `days`: the records' main times, in days, sorted.
    - `waits`: the delay in days from the main time to this timestamp, or NaN if the timestamp is missing.
    - `prompt`: a delay of up to this many days counts as no delay.
    """

    column: CheckedColumn
    days: Floats
    waits: Floats
    prompt: float

    @classmethod
    def of(cls, column: CheckedColumn, days: Floats) -> "_Timestamp | None":
        """Wrap a time column, such as "paid at", as a `_Timestamp`. `days` holds the time of each record.

        Return None if too few of the column's values are later than the time of their record.
        """
        is_rounded = column.values.dtype == pl.Date or bool((days == np.floor(days)).all())
        stamp = cls(column, days, column.numbers - days, max(_PROMPT_SHARE * np.ptp(days), float(is_rounded)))
        return stamp if stamp._is_late.sum() >= FEWEST_CASES else None

    @cached_property
    def is_often_empty(self) -> bool:
        """Whether the timestamp is often missing, as a payment time is for unpaid orders.

        If so, a future timestamp can be read as null without leakage. An order that will be paid later then looks the
        same as an order that is never paid.
        """
        return bool(np.isnan(self.waits).sum() > STRAY_SHARE / 4 * self._is_late.sum())

    @cached_property
    def usual_wait(self) -> float:
        return float(np.median(self.waits[self._is_late]))

    @cached_property
    def moves_with_updates(self) -> bool:
        """Whether the column behaves like a "last modified" time.

        Such a time equals the record's main time until the record is updated, and is never later than the end of the
        log.
        """
        return self._is_mostly_prompt and self._none_wait(np.ones(len(self.days), bool), self._is_ahead)

    def fills_in(self, column: CheckedColumn) -> bool:
        """Return whether `column` is filled in for the same records as this timestamp.

        "Filled in" means not missing. If `column` has more than two distinct values, "neither missing nor 0" is also
        tried.
        """
        has_stamp, is_present = ~np.isnan(self.waits), ~np.isnan(column.numbers)
        rarer = min(has_stamp.sum(), (~has_stamp).sum())
        ways = (is_present, is_present & (column.numbers != 0)) if column.distinct > 2 else (is_present,)
        return any((is_filled != has_stamp).sum() <= STRAY_SHARE * rarer for is_filled in ways)

    def state_reached(self, column: CheckedColumn) -> ValueState | None:
        """Return a value of `column`, such as "refunded", that is set only once this timestamp has passed.

        The evidence is that records with a future timestamp almost never have that value. Return None if no value
        qualifies.
        """
        waits = np.nan_to_num(self.waits)
        for state in column.states():
            holds = state.holds
            if (holds & self._is_late).sum() < FEWEST_CASES or holds.all():
                continue
            shortest, others = np.quantile(waits[holds], SIZEABLE_SHARE), np.median(waits[~holds])
            if shortest <= max(others, self.prompt / 2):
                continue
            is_waiting = waits <= max(others, 0)
            # Decide whether the timestamps are update times or due dates. Due dates follow a few fixed delays, such as
            # 30 days, while updates come after many different delays. Being later than the log's last record does not
            # prove a due date, because updates continue until the table is exported.
            is_change = self._is_mostly_prompt and len(np.unique(waits[holds].round())) > _MOST_TERMS
            lag = max(float(np.nanmax(self.days + self.waits)) - self.days[-1], 0) if is_change else 0
            if self._none_wait(holds, is_waiting if is_change else is_waiting | self._is_ahead, lag):
                return state
        return None

    def records_lost(self) -> bool | None:
        """Return whether the log's last days lack records because records arrive late. None means unclear."""
        length, end = min(self.usual_wait, np.ptp(self.days) / 8), self.days[-1]
        # Use whole weeks, so that all the periods being compared have the same number of weekends.
        length = 7 * round(length / 7) if length > 5 else length
        counts = -np.diff(np.searchsorted(self.days, end - length * np.arange(8), side="right"))
        before = counts[1:3].mean()
        on_their_way = self._expected_waiting(np.ones(len(self.days), bool), within=length)[0]
        lost, error = before - counts[0], max(np.diff(counts[1:]).std(), math.sqrt(1.5 * before))
        if lost > on_their_way / 2:
            return True if lost > 2 * error else None
        return False if on_their_way - lost > 2 * _WAITING_Z * error else None

    @cached_property
    def _is_late(self) -> Flags:
        return self.waits > self.prompt

    @property
    def _is_ahead(self) -> Flags:
        return np.asarray(self.days + self.waits > self.days[-1] + self.prompt)

    @cached_property
    def _is_mostly_prompt(self) -> bool:
        return bool(self._is_late.mean() <= _MOST_CHANGED)

    def _expected_waiting(self, among: Flags, within: float = math.inf, lag: float = 0) -> tuple[float, int]:
        """Estimate how many records would still be pending, `lag` days after the log's end.

        A record is pending until the event in this timestamp column happens, such as its payment. The estimate uses the
        delays of the mature records, which are old enough that nearly all their events have happened. Return the
        estimate and the number of mature records.
        """
        end, is_late = self.days[-1], among & self._is_late
        longest = min(np.quantile(self.waits[is_late], NEARLY_ALL), np.ptp(self.days) / 2)
        mature = max(int(np.searchsorted(self.days, end - longest)), 1)
        waits = np.minimum(self.waits[:mature][is_late[:mature]] - self.prompt, min(within, longest))
        return float((len(self.days) - np.searchsorted(self.days, end + lag - waits)).sum() / mature), mature

    def _none_wait(self, among: Flags, is_waiting: Flags, lag: float = 0) -> bool:
        """Return whether far fewer of the newest records are pending than expected.

        A record is pending if the event at this timestamp, such as a payment, has not happened yet. The expected number
        comes from the delays of older records. `is_waiting` flags the pending records. Only the records in `among` are
        counted.
        """
        expected, mature = self._expected_waiting(among, lag=lag)
        waiting, young = among & is_waiting, len(self.days) - mature
        # Some records stay pending for ever, such as orders that are never paid. Estimate their number among the new
        # records from the share of old records that are still pending. Subtract it from the new pending records.
        forever = waiting[:mature].mean() * young
        seen, error = waiting[mature:].sum() - forever, math.sqrt(expected + forever)
        return is_clearly_lower(seen, expected, error, LARGE_DROP, _WAITING_Z)


def find_updated(reader: ColumnReader, spec: TableSpec) -> tuple[TableSpec, list[DataFinding]]:
    """Find log columns that were updated after the record's time. Return the corrected `spec` and the findings."""
    times, columns = reader.problem.database.time_column(spec), reader.columns(spec)
    sample = sample_of(len(times), MOST_RECORDS)
    days = encoded(times[sample])
    if not columns or np.count_nonzero(~np.isnan(days)) < FEWEST_FOR_A_SHAPE:
        return spec, []
    start, end = bulk_span(days[~np.isnan(days)])
    kept = np.flatnonzero((days >= start) & (days <= end))
    kept = kept[np.argsort(days[kept], kind="stable")]
    days, columns = days[kept], [column.take(sample[kept]) for column in columns]
    found: dict[str | None, DataFinding] = {}
    for column in (column for column in columns if column.is_time and not spec.column(column.name).scheduled):
        if stamp := _Timestamp.of(column, days):
            spec, findings = _by_stamp(reader, spec, columns, stamp)
            found = {finding.column: finding for finding in findings} | found
    # `_by_age` compares the newest records with older ones, so it needs calendar times. It is skipped if time is
    # measured from each entity's own start, such as a machine's age. With such times, the highest values mark the
    # oldest machines and not the newest records.
    if spec.known is None and not reader.problem.has_own_clocks:
        found = {finding.column: finding for finding in _by_age(spec, columns, days)} | found
    return spec, list(found.values())


def _by_stamp(
    reader: ColumnReader, spec: TableSpec, columns: list[CheckedColumn], stamp: _Timestamp
) -> tuple[TableSpec, list[DataFinding]]:
    """Find the columns that were set after their record was created, at the time `stamp` (such as "paid at").

    Return `spec` with its `known` settings corrected, and the findings.
    """
    name = stamp.column.name
    if spec.known not in (None, name) and not stamp.is_often_empty:
        return spec, []
    others = [c for c in columns if not c.is_time and spec.column(c.name).known in (None, name)]
    changed = {column: state for column in others if (state := stamp.state_reached(column))}
    if stamp.is_often_empty:
        undeclared = [column for column in others if spec.column(column.name).known is None and spec.known != name]
        along = [column for column in undeclared if stamp.fills_in(column)]
        known = {column.name: replace(spec.column(column.name), known=name) for column in along}
        findings = [_known_from(column, name) for column in along]
        findings += [reached_later(c, name) for c in undeclared if c in changed and c not in along]
        return redeclared(spec, known), findings
    if not (changed or stamp.moves_with_updates):
        return spec, []
    masking = "says when a record was last changed. That it lies ahead tells the future, and never happens live"
    if spec.known == name:
        lost = stamp.records_lost()
        tells = (_tells_outcome(reader, spec, c, state, stamp.usual_wait) for c, state in changed.items())
        # `spec` says that a record becomes available at this timestamp. That is right for an arrival time, but wrong
        # for the time of a later edit. If records really arrive late, the log's last days have too few records
        # (`lost`). If `lost` is unclear, `spec` is trusted, unless a column that gets edited is correlated with the
        # outcome.
        if lost is True or (lost is None and not any(tells)):
            return spec, []
        spec, masking = replace(spec, known=None), f'{masking}, so records are read as known from "{spec.time}"'
    masked = [column for column in columns if spec.column(column.name).known == name]
    findings = [reached_later(column, name) for column in dict.fromkeys([*changed, *masked]) if column.name != name]
    return spec, [stamp.column.left_out(_UPDATED, masking), *findings]


def _by_age(spec: TableSpec, columns: list[CheckedColumn], days: Floats) -> Iterator[DataFinding]:
    """Yield a finding for each column with a value that is common in older records but rare in the newest.

    Such a value, for example "refunded", was probably set some time after the record was created.
    """
    for column in columns:
        declared = spec.column(column.name)
        if column.is_time or declared.known_column:
            continue
        wait = declared.delay.seconds / DAY_SECONDS if declared.delay else 0
        known = np.count_nonzero(days <= days[-1] - wait)
        # Don't test "missing" as a value. If new records have fewer missing values than old records, the likely cause
        # is better record keeping, and not a later update.
        for state in (state for state in column.states() if not np.isnan(column.numbers[state.holds]).all()):
            if newest := _newest_without(state.holds[:known]):
                age = _days(days[-1] - days[known - newest])
                sign = f"the records of the last {age} seldom have a value that older ones often do"
                yield column.left_out(_UPDATED, f"shows a state that old records reached only later: {sign}")
                break


def _newest_without(holds: Flags) -> int:
    """Return the size of the newest part of the log if `holds` is true unusually rarely there, or else 0."""
    running = np.append(0, holds[::-1].cumsum())
    for parts in (parts for parts in _PARTS if len(holds) >= parts):
        size = len(holds) // parts
        counts = np.diff(running[: parts * size + 1 : size])
        newest, before, older = counts[0], counts[2:6].mean(), counts[3:]
        is_rare = is_clearly_lower(newest, before, math.sqrt(before), _VANISHED, CLEAR_Z)
        is_steady = older.std() <= max(_TIMES_CHANCE * math.sqrt(older.mean()), SIZEABLE_SHARE * older.mean())
        is_steady_until_now = is_steady and newest < _USUAL * older.min() and before > _USUAL * np.median(older)
        # A value such as "refunded" may be rare in the newest records and common in every earlier part of the log. That
        # is enough evidence that the value is set by a later update, even if the earlier counts vary a lot.
        is_always_there = counts[1:].min() * _VANISHED > newest + CLEAR_Z * math.sqrt(newest + 1)
        if is_rare and (is_always_there or is_steady_until_now):
            return size
    return 0


def _tells_outcome(
    reader: ColumnReader, spec: TableSpec, column: CheckedColumn, state: ValueState, days: float
) -> bool:
    """Return whether the outcome correlates with the share of each row's recent records that match `state`.

    `state` is a condition such as `status == "refunded"`. The condition uses each record's final value, even if that
    value arrived after the row's prediction time.
    """
    problem = reader.problem
    if not all(map(problem.rows.has, spec.on)):
        return False
    unmasked = redeclared(spec, {column.name: replace(spec.column(column.name), known=None)})
    log = declaration_of(replace(unmasked, role="events", known=None))
    assert isinstance(log, History)
    rows = sample_of(len(problem), SAMPLE_ROWS)
    length = max(math.ceil(days), 1) if spec.time_unit else f"{max(math.ceil(days * 24), 1)}h"
    share = log.last(length).share(state.condition)
    shares = as_numbers(problem.batch(rows).values([share.node])[0])
    seen = ~np.isnan(shares)
    return any(are_correlated(shares[seen], ranks(outcomes[seen]), SURE_Z) for outcomes in problem.outcomes[rows].T)


def reached_later(column: CheckedColumn, stamp: str) -> DataFinding:
    return column.left_out(_UPDATED, f'shows a state that old records reached only later, at "{stamp}"')


def _known_from(column: CheckedColumn, stamp: str) -> DataFinding:
    words = f'{quoted(column.table, column.name)} is filled in along with "{stamp}"'
    return DataFinding(KNOWN_LATER, f"{words}, so it counts as missing until then.", column.table, column.name)


def _days(days: float) -> str:
    return f"{round(days)} days" if days >= 1.5 else f"{max(round(days * 24), 2)} hours"
