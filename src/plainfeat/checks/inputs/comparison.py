"""Compares a batch's rows and tables with their summaries from the fit.

`predict` refuses the changes that are faults, and `drift` reports them all. A change that no feature feels is no fault.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from plainfeat.backends.partitions.proxies import Evidence, LogEvidence
from plainfeat.checks.changes import Change, ChangeKind, Timeline
from plainfeat.checks.history import HistoryNeed, history_needs
from plainfeat.checks.inputs.columns import ColumnCheck
from plainfeat.checks.inputs.coverage import Covered, DaysRead, Gap, Pace, Rhythm, beyond_statement, holes, short_ends
from plainfeat.checks.inputs.keys import FEWEST_KEYS, blank_column
from plainfeat.checks.inputs.log_health import Stretch
from plainfeat.checks.inputs.reads import Readers, Scaling, features_of
from plainfeat.checks.inputs.samples import RecordSample, Sample, sample_of_rows, stored_log
from plainfeat.checks.inputs.summary import SourceSummary, doubled
from plainfeat.checks.statistics import FitStatistics
from plainfeat.definitions.nodes import Aggregate
from plainfeat.definitions.rules import AGGREGATES
from plainfeat.definitions.windows import CountedWindow
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import date_of, day_of
from plainfeat.errors import PlainfeatError

_MOST_TOLD = 3


@dataclass(frozen=True)
class Effort:
    """How many rows are looked at, how many records are counted by day, and how many of those are read.

    is_report: whether to look also for the changes that are never faults.
    """

    rows: int
    counted: int
    read: int | None
    is_report: bool = False


# What a glance finds is looked at again closely, so that a sound batch pays for the glance alone.
GLANCE, CLOSE_LOOK = Effort(1_000, 12_000, 2_000), Effort(50_000, 300_000, None)


@dataclass(frozen=True)
class InputCheck:
    """`entity` is the rows' columns that tell whose each is. `stated` is what the caller says that each log covers."""

    readers: Readers
    statistics: FitStatistics
    entity: tuple[str, ...]
    stated: Mapping[str, Covered]
    # A prepared log is not read again for each batch.
    _sound: WeakKeyDictionary[Log, set[object]] = field(default_factory=WeakKeyDictionary, init=False)
    _paces: WeakKeyDictionary[Log, Pace] = field(default_factory=WeakKeyDictionary, init=False)

    @cached_property
    def needs(self) -> list[HistoryNeed]:
        return history_needs(self.readers.nodes.values())

    def refuse_faults(self, evidence: Evidence) -> None:
        batch = evidence.rows
        if batch.database.sources.is_serving and batch.rows.height < FEWEST_KEYS:
            # A served row must not wait.
            self.refuse_shortfalls(batch, self.needs)
        elif any(change.is_fault for change in self._found(evidence, GLANCE)):
            refuse([change for change in self._found(evidence, CLOSE_LOOK) if change.is_fault])

    def refuse_shortfalls(self, batch: Batch, needs: list[HistoryNeed]) -> None:
        """Only the check of each log's first and last record, which costs next to nothing."""
        found = [(need.table.stored.name, gap) for need in needs for gap in self._short_ends(batch, batch, need)]
        refuse([Change("coverage", name, (), f'"{name}" {gap.words}') for name, gap in found])

    def changes(self, batch: Batch) -> list[Change]:
        return self._found(Evidence(batch), replace(CLOSE_LOOK, is_report=True))

    def _found(self, evidence: Evidence, effort: Effort) -> list[Change]:
        found = [
            change for need in self.needs for change in self._of_log(evidence.of_log(need.table.stored), need, effort)
        ]
        if evidence.rows.rows.height >= FEWEST_KEYS:
            rows = sample_of_rows(evidence.rows, self.entity, effort.rows)
            found += self._of_columns(rows, self.statistics.of_rows, None, effort)
        return _merged(found)

    def _of_log(self, evidence: LogEvidence, need: HistoryNeed, effort: Effort) -> list[Change]:
        batch, name, usual = evidence.records, need.table.stored.name, self._usual(need)
        read = DaysRead(need, batch.histories(need.table, in_hindsight=False).queries)
        if len(read.queries.at) == 0:
            return []
        found = [self._of_gap(gap, read) for gap in self._short_ends(evidence.span, batch, need)]
        is_long, log = self._is_long(evidence.span, need), stored_log(batch, need.table)
        if usual.match and (words := usual.match.fault(evidence.keys, need.table, is_long, name in self.stated)):
            found.append(self._of_table("keys", f"{name}: {words}", read))
        asked = (need.table, effort, read.days(read.queries.at.min(keepdims=True)).item(), read.last)
        if asked not in self._sound.setdefault(log, set()):
            found += self._of_records(batch, read, log, effort)
        if not (effort.is_report or any(change.is_fault for change in found)):
            self._sound[log].add(asked)
        return self._with_blanks(found, read, log)

    def _with_blanks(self, found: list[Change], read: DaysRead, log: Log) -> list[Change]:
        """Records that have no key, time or group are lost. That is the cause, where it shows as another fault."""
        name, rollup = log.spec.name, read.need.table.rollup
        lost = [change for change in found if change.kind in ("keys", "coverage") and change.subject == name]
        others = [change for change in found if change not in lost]
        if blank := blank_column(log, self._usual(read.need).blank, has_gap=bool(lost)):
            subject = f"{name}.{blank[0]}"
            return [replace(self._of_table("empty", f"{subject}: {blank[1]}", read), subject=subject), *others]
        groups = {("empty", f"{name}.{column}") for column in (rollup.by if rollup else ())}
        return others if any((change.kind, change.subject) in groups for change in others) else found

    def _short_ends(self, span: Batch, records: Batch, need: HistoryNeed) -> Iterable[Gap]:
        name, usual = need.table.stored.name, self._usual(need)
        if not need.is_checked_for(span.rows):
            return ()
        read = DaysRead(need, span.histories(need.table, in_hindsight=False).queries)
        if len(read.queries.at) and name in self.stated:
            return beyond_statement(self.stated[name], read, usual.rhythm)
        if len(read.queries.at) == 0 or (rhythm := usual.rhythm) is None:
            return ()
        extent = span.database.extent(stored_log(span, need.table))
        return short_ends(
            extent, read, rhythm, lambda: self._pace(stored_log(records, need.table), rhythm, usual.crowd)
        )

    def _pace(self, log: Log, rhythm: Rhythm, crowd: int) -> Pace:
        if (pace := self._paces.get(log)) is None:
            pace = self._paces[log] = Pace(RecordSample(log, CLOSE_LOOK.counted), rhythm, crowd)
        return pace

    def _is_long(self, span: Batch, need: HistoryNeed) -> bool:
        """Whether the log reaches back as the fitted one did."""
        log, rhythm = stored_log(span, need.table), self._usual(need).rhythm
        first, last = span.database.extent(log)
        days = np.diff(log.clock.days(np.array([first, last]))).item() if first <= last else 0
        return rhythm is None or need.days is None or days >= 0.9 * rhythm.history_days

    def _of_records(self, batch: Batch, read: DaysRead, log: Log, effort: Effort) -> Iterator[Change]:
        stored, usual, records = read.need.table.stored, self._usual(read.need), RecordSample(log, effort.counted)
        if len(sample := records.up_to(read.last, effort.read)) < FEWEST_KEYS:
            return

        def charted(change: Change, days: Stretch) -> Change:
            chart = Timeline.of_records(records.days, len(log.times) / len(records.days), days.first, read.last)
            return replace(change, chart=chart, since=date_of(days.first))

        if usual.rhythm and stored.name not in self.stated and read.need.is_checked_for(batch.rows):
            has_additions = batch.database.sources.is_serving and batch.database.extent(log)[1] > log.times.max()
            for gap in holes(Pace(records, usual.rhythm, usual.crowd), read, has_additions):
                yield charted(self._of_gap(gap, read), gap.days)
        for days in doubled(log, sample, self.readers) if stored.role == "events" and not usual.has_copies else ():
            words = f"{stored.name}: nearly every record {days} is there twice or more, as from a doubled load."
            # A load that is doubled from its first record to its last is so in every window.
            is_whole = days.first <= records.days.min() and days.last >= min(records.days.max(), read.last)
            features = self._moved(read, None if is_whole else days, _of_copies)
            yield charted(Change("copies", stored.name, features, words, is_fault=bool(features)), days)
        yield from self._of_columns(sample, usual, read, effort)
        if effort.is_report and usual.activity and (jump := usual.activity.jump(batch, read.need)):
            since = Stretch(day_of(jump.since), read.last) if jump.since else None
            yield replace(jump, features=self._moved(read, since, _of_more_events))

    def _of_columns(
        self, sample: Sample, usual: SourceSummary, read: DaysRead | None, effort: Effort
    ) -> Iterator[Change]:
        columns = self.readers.columns(read.need.table.stored if read else None)
        # `drift` takes rows that have no exposure.
        reads = sample.read_all(
            [
                each
                for each in columns
                if each.uses != {"exposure"} or sample.scope.cells.has(str(self.readers.exposure))
            ]
        )
        for route, join in sample.joins.items():
            if (match := usual.lookups.get(join.name)) and (words := match.fault(join, sample)):
                joined = (each for each in columns if sample.route_to(each)[: len(route)] == route)
                features = features_of(use for each in joined for use in each.reads)
                yield Change("keys", join.lookup.name, features, f"{join.lookup.name}: {words}", is_fault=True)
        for each in reads:
            if summary := usual.columns.get(each.subject):
                yield from ColumnCheck(
                    summary, sample, each, self.readers, read, usual.crowd, effort.is_report
                ).changes()

    def _usual(self, need: HistoryNeed) -> SourceSummary:
        return self.statistics.logs.get(need.table.stored.name) or SourceSummary()

    def _of_gap(self, gap: Gap, read: DaysRead) -> Change:
        return self._of_table("coverage", f'"{read.need.table.stored.name}" {gap.words}', read, gap.days)

    def _of_table(self, kind: ChangeKind, words: str, read: DaysRead, days: Stretch | None = None) -> Change:
        """A loss of records, which every aggregate feels."""
        return Change(
            kind, read.need.table.stored.name, self._moved(read, days, lambda _: math.nan), words, is_fault=True
        )

    def _moved(self, read: DaysRead, days: Stretch | None, of_records: Callable[[Aggregate], float]) -> tuple[str, ...]:
        scaling = Scaling(read.need.table.stored, lambda window: read.share(window, days), of_records=of_records)
        return scaling.features_moved(self.readers)


def refuse(faults: list[Change]) -> None:
    if not faults:
        return
    told = " ".join(fault.sentence for fault in faults[:_MOST_TOLD])
    more = f" model.drift lists {len(faults) - _MOST_TOLD} more." if len(faults) > _MOST_TOLD else ""
    advice = "Predictions from this would be wrong. Correct the data, or refit if the change is meant."
    if faults[0].kind == "coverage":
        advice = (
            "The gap would read as no activity. Give the missing records, or if there are none, "
            f'state that with model.with_coverage({{"{faults[0].subject}": "complete"}}).'
        )
    raise PlainfeatError(f"{told}{more} {advice} To score it as it is, pass check=False (--no-check).")


def _of_more_events(node: Aggregate) -> float:
    return math.nan if isinstance(node.window, CountedWindow) else AGGREGATES[node.function].counts_records


def _of_copies(node: Aggregate) -> float:
    """A copy joins the same group of a rollup, and so makes no new one."""
    return 0 if node.table.rollup else _of_more_events(node)


def _merged(changes: list[Change]) -> list[Change]:
    """One for each kind and subject, with the features of all. The first fault among them gives the words."""
    merged: dict[tuple[ChangeKind, str], Change] = {}
    for change in changes:
        first = merged.setdefault((change.kind, change.subject), change)
        features = tuple(dict.fromkeys((*first.features, *change.features)))
        merged[change.kind, change.subject] = replace(
            change if change.is_fault > first.is_fault else first, features=features
        )
    return list(merged.values())
