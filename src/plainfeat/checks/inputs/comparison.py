"""Compares the rows and tables given for prediction with their summaries from the fit.

A fault is a change that makes the values of at least one feature wrong. `predict` raises an error for faults only,
whereas `drift` reports all changes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from plainfeat.backends.partitions.proxies import Evidence, LogEvidence
from plainfeat.checks.changes import Change, ChangeKind, LineChart
from plainfeat.checks.history import HistoryNeed, history_needs
from plainfeat.checks.inputs.columns import ColumnCheck
from plainfeat.checks.inputs.coverage import Covered, DaysRead, LogGap, RecordTimes, holes, short_ends, unstated_days
from plainfeat.checks.inputs.keys import blank_column
from plainfeat.checks.inputs.log_health import Stretch
from plainfeat.checks.inputs.reads import FeatureInputs, Rescaling, features_of
from plainfeat.checks.inputs.samples import RecordSample, SourceSample, sample_of_rows, stored_log
from plainfeat.checks.statistics import FitStatistics, SourceSummary, doubled
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import CountedWindow
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import date_of, day_of
from plainfeat.errors import PlainfeatError
from plainfeat.thresholds import FEWEST_CASES, LARGE_MAJORITY, MOST_NAMED


@dataclass(frozen=True)
class SampleSizes:
    """Sets how much data an input check samples.

    - `rows`: the number of prediction rows to check.
    - `counted`: the number of an event log's records that are used to count records per day.
    - `read`: the number of those records whose column values are checked. None means all of them.
    - `is_report`: whether to look also for changes that are only reported, and never stop a prediction.
    """

    rows: int
    counted: int
    read: int | None
    is_report: bool = False


# The thorough check runs only to confirm a fault that the quick check found, so valid data needs only the quick check.
_QUICK, _THOROUGH = SampleSizes(1_000, 12_000, 2_000), SampleSizes(50_000, 300_000, None)


@dataclass(frozen=True)
class InputCheck:
    """Checks the data given to one model for prediction against summaries of its training data.

    - `entity`: the names of the key columns of the prediction rows.
    - `stated`: for each table, the dates for which the user has said that it is complete.
    """

    readers: FeatureInputs
    statistics: FitStatistics
    entity: tuple[str, ...]
    stated: Mapping[str, Covered]
    # These caches avoid reading the same event log again for each batch.
    _sound: WeakKeyDictionary[Log, set[object]] = field(default_factory=WeakKeyDictionary, init=False)
    _timings: WeakKeyDictionary[Log, RecordTimes] = field(default_factory=WeakKeyDictionary, init=False)

    @cached_property
    def needs(self) -> list[HistoryNeed]:
        return history_needs(self.readers.nodes.values())

    def refuse_faults(self, evidence: Evidence) -> None:
        batch = evidence.rows
        if batch.database.sources.is_serving and batch.rows.height < FEWEST_CASES:
            # Serving a few rows has to be fast, so they get only the cheapest check.
            self.refuse_shortfalls(batch, self.needs)
        elif any(change.is_fault for change in self._found(evidence, _QUICK)):
            _refuse([change for change in self._found(evidence, _THOROUGH) if change.is_fault])

    def refuse_shortfalls(self, batch: Batch, needs: list[HistoryNeed]) -> None:
        """Raise an error if an event log ends too early or starts too late for the features' time windows.

        This usually reads only the first and last time of the log.
        """
        found = [(need.table.stored.name, gap) for need in needs for gap in self._short_ends(batch, batch, need)]
        _refuse([Change("coverage", name, (), f'"{name}" {gap.words}') for name, gap in found])

    def changes(self, batch: Batch) -> list[Change]:
        return self._found(Evidence(batch), replace(_THOROUGH, is_report=True))

    def _found(self, evidence: Evidence, sizes: SampleSizes) -> list[Change]:
        found = [each for need in self.needs for each in self._of_log(evidence.of_log(need.table.stored), need, sizes)]
        if evidence.rows.rows.height >= FEWEST_CASES:
            rows = sample_of_rows(evidence.rows, self.entity, sizes.rows)
            found += self._of_columns(rows, self.statistics.of_rows, None, sizes)
        return _merged(found)

    def _of_log(self, evidence: LogEvidence, need: HistoryNeed, sizes: SampleSizes) -> list[Change]:
        batch, name, usual = evidence.records, need.table.stored.name, self._usual(need)
        read = DaysRead(need, batch.histories(need.table, in_hindsight=False).queries)
        if len(read.queries.at) == 0:
            return []
        found = [self._of_gap(gap, read) for gap in self._short_ends(evidence.span, batch, need)]
        is_long, log = self._is_long(evidence.span, need), stored_log(batch, need.table)
        if usual.match and (words := usual.match.fault(evidence.keys, need.table, is_long, name in self.stated)):
            found.append(self._of_table("keys", f"{name}: {words}", read))
        asked = (need.table, sizes, read.days(read.queries.at.min(keepdims=True)).item(), read.last)
        if asked not in self._sound.setdefault(log, set()):
            found += self._of_records(batch, read, log, sizes)
        if not (sizes.is_report or any(change.is_fault for change in found)):
            self._sound[log].add(asked)
        return self._with_blanks(found, read, log)

    def _with_blanks(self, found: list[Change], read: DaysRead, log: Log) -> list[Change]:
        """Return the changes in `found`. If an empty column is the cause of other changes, report only the cause.

        For example, an empty key, time or grouping column also causes unmatched keys or missing days.
        """
        name, rollup = log.spec.name, read.need.table.rollup
        lost = [change for change in found if change.kind in ("keys", "coverage") and change.subject == name]
        others = [change for change in found if change not in lost]
        if blank := blank_column(log, self._usual(read.need).blank, has_gap=bool(lost)):
            subject = f"{name}.{blank[0]}"
            return [replace(self._of_table("empty", f"{subject}: {blank[1]}", read), subject=subject), *others]
        groups = {("empty", f"{name}.{column}") for column in (rollup.by if rollup else ())}
        return others if any((change.kind, change.subject) in groups for change in others) else found

    def _short_ends(self, span: Batch, records: Batch, need: HistoryNeed) -> Iterable[LogGap]:
        name, usual = need.table.stored.name, self._usual(need)
        if not need.is_checked_for(span.rows):
            return ()
        read = DaysRead(need, span.histories(need.table, in_hindsight=False).queries)
        if len(read.queries.at) and name in self.stated:
            return unstated_days(self.stated[name], read, usual.rhythm)
        if len(read.queries.at) == 0 or (rhythm := usual.rhythm) is None:
            return ()

        def timing() -> RecordTimes:
            if (log := stored_log(records, need.table)) not in self._timings:
                self._timings[log] = RecordTimes(RecordSample(log, _THOROUGH.counted), rhythm, usual.crowd)
            return self._timings[log]

        return short_ends(span.database.extent(stored_log(span, need.table)), read, rhythm, timing)

    def _is_long(self, span: Batch, need: HistoryNeed) -> bool:
        """Return whether the log has about as much history as it had at fit."""
        log, rhythm = stored_log(span, need.table), self._usual(need).rhythm
        first, last = span.database.extent(log)
        days = np.diff(log.clock.days(np.array([first, last]))).item() if first <= last else 0
        return rhythm is None or need.days is None or days >= LARGE_MAJORITY * rhythm.history_days

    def _of_records(self, batch: Batch, read: DaysRead, log: Log, sizes: SampleSizes) -> Iterator[Change]:
        stored, usual, records = read.need.table.stored, self._usual(read.need), RecordSample(log, sizes.counted)
        if len(sample := records.up_to(read.last, sizes.read)) < FEWEST_CASES:
            return

        def charted(change: Change, days: Stretch) -> Change:
            chart = LineChart.of_records(records.days, len(log.times) / len(records.days), days.first, read.last)
            return replace(change, chart=chart, since=date_of(days.first))

        if usual.rhythm and stored.name not in self.stated and read.need.is_checked_for(batch.rows):
            has_additions = batch.database.sources.is_serving and batch.database.extent(log)[1] > log.times.max()
            for gap in holes(RecordTimes(records, usual.rhythm, usual.crowd), read, has_additions):
                yield charted(self._of_gap(gap, read), gap.days)
        for days in doubled(log, sample, self.readers) if stored.role == "events" and not usual.has_copies else ():
            words = f"{stored.name}: nearly every record {days} is there twice or more, as from a doubled load."
            # If the duplicates cover the whole event log, every time window is fully affected.
            is_whole = days.first <= records.days.min() and days.last >= min(records.days.max(), read.last)
            features = self._moved(read, None if is_whole else days, _of_copies)
            yield charted(Change("copies", stored.name, features, words, is_fault=bool(features)), days)
        yield from self._of_columns(sample, usual, read, sizes)
        activity = usual.activity if sizes.is_report and stored.role == "events" else None
        if activity and (jump := activity.jump(batch, read.need)):
            since = Stretch(day_of(jump.since), read.last) if jump.since else None
            yield replace(jump, features=self._moved(read, since, _of_more_events))

    def _of_columns(
        self, sample: SourceSample, usual: SourceSummary, read: DaysRead | None, sizes: SampleSizes
    ) -> Iterator[Change]:
        columns = self.readers.columns(read.need.table.stored if read else None)
        # `drift` accepts rows that have no exposure column.
        has_exposure = sample.scope.cells.has(str(self.readers.exposure))
        reads = sample.read_all([each for each in columns if has_exposure or each.uses != {"exposure"}])
        for route, join in sample.joins.items():
            if (match := usual.lookups.get(join.name)) and (words := match.fault(join, sample)):
                joined = (each for each in columns if sample.route_to(each)[: len(route)] == route)
                features = features_of(use for each in joined for use in each.reads)
                yield Change("keys", join.lookup.name, features, f"{join.lookup.name}: {words}", is_fault=True)
        for each in reads:
            if summary := usual.columns.get(each.subject):
                check = ColumnCheck(summary, sample, each, self.readers, read, usual.crowd, sizes.is_report)
                yield from check.changes()

    def _usual(self, need: HistoryNeed) -> SourceSummary:
        return self.statistics.logs.get(need.table.stored.name) or SourceSummary()

    def _of_gap(self, gap: LogGap, read: DaysRead) -> Change:
        return self._of_table("coverage", f'"{read.need.table.stored.name}" {gap.words}', read, gap.days)

    def _of_table(self, kind: ChangeKind, words: str, read: DaysRead, days: Stretch | None = None) -> Change:
        """Return a `Change` that reports missing records. It lists every feature that reads the given `days`."""
        features = self._moved(read, days, lambda _: math.nan)
        return Change(kind, read.need.table.stored.name, features, words, is_fault=True)

    def _moved(self, read: DaysRead, days: Stretch | None, of_records: Callable[[Aggregate], float]) -> tuple[str, ...]:
        scaling = Rescaling(read.need.table.stored, lambda window: read.share(window, days), of_records=of_records)
        return scaling.features_moved(self.readers)


def _refuse(faults: list[Change]) -> None:
    if not faults:
        return
    told = " ".join(fault.sentence for fault in faults[:MOST_NAMED])
    more = f" model.drift lists {len(faults) - MOST_NAMED} more." if len(faults) > MOST_NAMED else ""
    advice = "Predictions from this would be wrong. Correct the data, or refit if the change is meant."
    if faults[0].kind == "coverage":
        advice = (
            "The gap would read as no activity. Give the missing records, or if there are none, "
            f'state that with model.with_coverage({{"{faults[0].subject}": "complete"}}).'
        )
    raise PlainfeatError(f"{told}{more} {advice} To score it as it is, pass check=False (--no-check).")


def _of_more_events(node: Aggregate) -> float:
    """Return the power p such that k times as many records multiply the aggregate by about k ** p.

    For example, p is 1 for a count and 0 for a mean. For a window such as "last 5 records" there is no such rule, so
    the result is NaN.
    """
    return math.nan if isinstance(node.window, CountedWindow) else AGGREGATES[node.function].records_power


def _of_copies(node: Aggregate) -> float:
    """Return the power p such that repeating each record k times is assumed to multiply the aggregate by k ** p.

    The power is 0 for a rollup (a table with one record per group), because duplicates create no new groups.
    """
    return 0 if node.table.rollup else _of_more_events(node)


def _merged(changes: list[Change]) -> list[Change]:
    """Merge the changes that have the same kind and subject, combining their lists of features.

    The first change's message is kept, unless a later change is more serious (`is_fault`).
    """
    merged: dict[tuple[ChangeKind, str], Change] = {}
    for change in changes:
        first = merged.setdefault((change.kind, change.subject), change)
        features = tuple(dict.fromkeys((*first.features, *change.features)))
        leading = change if change.is_fault and not first.is_fault else first
        merged[change.kind, change.subject] = replace(leading, features=features)
    return list(merged.values())
