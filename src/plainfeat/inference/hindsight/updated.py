"""Finds columns in which an old record shows a state that it reached only later, such as "refunded".

The newest records haven't had time to reach the state, so the end of the log shows what a live prediction will see.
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

# A wait below this share of the log's span masks too few records to matter.
_PROMPT_SHARE = 0.002
# The z-score by which too few of the newest records are waiting. It is low, because few are expected to wait.
_WAITING_Z = 2.5
# A time of last change is late in at most this share of the records. Times of delivery and due dates mostly are.
_MOST_CHANGED = 0.4
# Payment terms, such as "30 days", come in at most this many lengths.
_MOST_TERMS = 5

_UPDATED, KNOWN_LATER = "updated", "known later"
# The log is cut into each of these numbers of equal parts. The last part holds the newest records.
_PARTS = (8, 12, 16, 24, 32, 48, 64, 128)
# A state has vanished if the newest part has it at most the first share as often as the parts before. It is at its
# usual level in a part that has at least the second share of the others' count.
_VANISHED, _USUAL = 0.4, 0.6
# The counts of a steady state vary by at most this many Poisson deviations. Those of rain or a fashion vary more.
_TIMES_CHANCE = 1.7


@dataclass(frozen=True, eq=False)
class _Timestamp:
    """A second timestamp in a log's records, such as a time of payment or of last change.

    If a value honestly comes late, the newest records are still waiting for it, just as the old records once were.

    `days` are the records' own times, sorted. `waits` are the days from those to the timestamp, or NaN if there is
    none. A wait of up to `prompt` days counts as no wait.
    """

    column: CheckedColumn
    days: Floats
    waits: Floats
    prompt: float

    @classmethod
    def of(cls, column: CheckedColumn, days: Floats) -> "_Timestamp | None":
        """Return the column as a second timestamp, or None if it seldom comes after the record's own time."""
        is_rounded = column.values.dtype == pl.Date or bool((days == np.floor(days)).all())
        stamp = cls(column, days, column.numbers - days, max(_PROMPT_SHARE * np.ptp(days), float(is_rounded)))
        return stamp if stamp._is_late.sum() >= FEWEST_CASES else None

    @cached_property
    def is_often_empty(self) -> bool:
        """Whether the timestamp is empty until its event happens, as a time of payment is. Masking it is then safe."""
        return bool(np.isnan(self.waits).sum() > STRAY_SHARE / 4 * self._is_late.sum())

    @cached_property
    def usual_wait(self) -> float:
        return float(np.median(self.waits[self._is_late]))

    @cached_property
    def moves_with_updates(self) -> bool:
        """Whether the timestamp equals the record's own time until an update, so that it never lies in the future."""
        return self._is_mostly_prompt and self._none_wait(np.ones(len(self.days), bool), self._is_ahead)

    def fills_in(self, column: CheckedColumn) -> bool:
        """Return whether the column is filled in, or is not 0, in exactly the records that have the timestamp."""
        has_stamp, is_present = ~np.isnan(self.waits), ~np.isnan(column.numbers)
        rarer = min(has_stamp.sum(), (~has_stamp).sum())
        ways = (is_present, is_present & (column.numbers != 0)) if column.distinct > 2 else (is_present,)
        return any((is_filled != has_stamp).sum() <= STRAY_SHARE * rarer for is_filled in ways)

    def state_reached(self, column: CheckedColumn) -> ValueState | None:
        """Return a state of the column that records get only at the timestamp, since no waiting record has it yet."""
        waits = np.nan_to_num(self.waits)
        for state in column.states():
            holds = state.holds
            if (holds & self._is_late).sum() < FEWEST_CASES or holds.all():
                continue
            shortest, others = np.quantile(waits[holds], SIZEABLE_SHARE), np.median(waits[~holds])
            if shortest <= max(others, self.prompt / 2):
                continue
            is_waiting = waits <= max(others, 0)
            # If the export is much later than the log's end, changes lie after that end too. Unlike due dates, they
            # come after waits of many different lengths.
            is_change = self._is_mostly_prompt and len(np.unique(waits[holds].round())) > _MOST_TERMS
            lag = max(float(np.nanmax(self.days + self.waits)) - self.days[-1], 0) if is_change else 0
            if self._none_wait(holds, is_waiting if is_change else is_waiting | self._is_ahead, lag):
                return state
        return None

    def records_lost(self) -> bool | None:
        """Return whether the log's last days lack the records that would arrive late, or None if that is unclear."""
        length, end = min(self.usual_wait, np.ptp(self.days) / 8), self.days[-1]
        # Whole weeks are compared, so that every stretch has the same number of weekends.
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
        """Return how many records should still be waiting `lag` days after the log's end, and how many are mature.

        A record is mature if it is older than nearly any wait. The waits of the mature records give the expectation.
        """
        end, is_late = self.days[-1], among & self._is_late
        longest = min(np.quantile(self.waits[is_late], NEARLY_ALL), np.ptp(self.days) / 2)
        mature = max(int(np.searchsorted(self.days, end - longest)), 1)
        waits = np.minimum(self.waits[:mature][is_late[:mature]] - self.prompt, min(within, longest))
        return float((len(self.days) - np.searchsorted(self.days, end + lag - waits)).sum() / mature), mature

    def _none_wait(self, among: Flags, is_waiting: Flags, lag: float = 0) -> bool:
        """Return whether far fewer of the newest records are waiting than the waits of the older records imply."""
        expected, mature = self._expected_waiting(among, lag=lag)
        waiting, young = among & is_waiting, len(self.days) - mature
        # Some records never get a timestamp, however old they are, so their share is subtracted.
        forever = waiting[:mature].mean() * young
        seen, error = waiting[mature:].sum() - forever, math.sqrt(expected + forever)
        return is_clearly_lower(seen, expected, error, LARGE_DROP, _WAITING_Z)


def find_updated(reader: ColumnReader, spec: TableSpec) -> tuple[TableSpec, list[DataFinding]]:
    """Return the log's declaration with safe `known` times, and findings on the columns that were updated later."""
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
    # If time is each entity's own age, the last records belong to the oldest entities, and are no newer than others.
    if spec.known is None and not reader.problem.has_own_clocks:
        found = {finding.column: finding for finding in _by_age(spec, columns, days)} | found
    return spec, list(found.values())


def _by_stamp(
    reader: ColumnReader, spec: TableSpec, columns: list[CheckedColumn], stamp: _Timestamp
) -> tuple[TableSpec, list[DataFinding]]:
    """Check the columns against a second timestamp: that of a record's last change, or of a later event."""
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
        # Records that arrive late are missing from the end of the export. Those that are changed late are there.
        if lost is True or (lost is None and not any(tells)):
            return spec, []
        spec, masking = replace(spec, known=None), f'{masking}, so records are read as known from "{spec.time}"'
    masked = [column for column in columns if spec.column(column.name).known == name]
    findings = [reached_later(column, name) for column in dict.fromkeys([*changed, *masked]) if column.name != name]
    return spec, [stamp.column.left_out(_UPDATED, masking), *findings]


def _by_age(spec: TableSpec, columns: list[CheckedColumn], days: Floats) -> Iterator[DataFinding]:
    """Yield a finding for each column with a state that is steady in the log, but rare in its newest records."""
    for column in columns:
        declared = spec.column(column.name)
        if column.is_time or declared.known_column:
            continue
        wait = declared.delay.seconds / DAY_SECONDS if declared.delay else 0
        known = np.count_nonzero(days <= days[-1] - wait)
        # Fewer missing values in the newest records mean better record keeping, and not a later update.
        for state in (state for state in column.states() if not np.isnan(column.numbers[state.holds]).all()):
            if newest := _newest_without(state.holds[:known]):
                age = _days(days[-1] - days[known - newest])
                sign = f"the records of the last {age} seldom have a value that older ones often do"
                yield column.left_out(_UPDATED, f"shows a state that old records reached only later: {sign}")
                break


def _newest_without(holds: Flags) -> int:
    """Return the number of newest records in which a state is far rarer than ever before, or 0 if there are none."""
    running = np.append(0, holds[::-1].cumsum())
    for parts in (parts for parts in _PARTS if len(holds) >= parts):
        size = len(holds) // parts
        counts = np.diff(running[: parts * size + 1 : size])
        newest, before, older = counts[0], counts[2:6].mean(), counts[3:]
        is_rare = is_clearly_lower(newest, before, math.sqrt(before), _VANISHED, CLEAR_Z)
        is_steady = older.std() <= max(_TIMES_CHANCE * math.sqrt(older.mean()), SIZEABLE_SHARE * older.mean())
        is_steady_until_now = is_steady and newest < _USUAL * older.min() and before > _USUAL * np.median(older)
        # A state that is common in every earlier part need not also be steady, since it has never vanished before.
        is_always_there = counts[1:].min() * _VANISHED > newest + CLEAR_Z * math.sqrt(newest + 1)
        if is_rare and (is_always_there or is_steady_until_now):
            return size
    return 0


def _tells_outcome(
    reader: ColumnReader, spec: TableSpec, column: CheckedColumn, state: ValueState, days: float
) -> bool:
    """Return whether the outcome correlates with the share of a row's recent records that have the state, unmasked."""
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
