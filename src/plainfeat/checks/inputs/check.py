"""Finds what is plainly broken in a batch's rows and tables. `predict` refuses it, and `drift` reports it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from plainfeat.backends.partitions.proxies import Evidence
from plainfeat.checks.changes import Change, ChangeKind, Timeline
from plainfeat.checks.history import HistoryNeed, features_reading, history_needs
from plainfeat.checks.inputs.column_faults import ColumnCheck
from plainfeat.checks.inputs.coverage import Covered, shortfalls
from plainfeat.checks.inputs.key_faults import FEWEST_KEYS, unmatched_log, unmatched_lookup
from plainfeat.checks.inputs.log_faults import DaysRead, doubled, silences
from plainfeat.checks.inputs.log_health import Stretch
from plainfeat.checks.inputs.record_samples import RecordSample
from plainfeat.checks.inputs.source_columns import Sample, SourceColumn, SourceColumns, source_columns
from plainfeat.checks.statistics.fit import FitStatistics
from plainfeat.checks.statistics.format_1 import OlderStatistics
from plainfeat.checks.statistics.inputs import TableStatistics, identifying_columns, sample_of_rows, stored_log
from plainfeat.definitions.nodes import Node, TableSpec
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import date_of
from plainfeat.errors import PlainfeatError
from plainfeat.models.additive import AdditiveModel

_MOST_TOLD = 3
# A doubled load spoils a count over all history however long ago it was.
_ALL_DAYS = 100_000


@dataclass(frozen=True)
class Effort:
    """How many rows are looked at, how many records are counted by day, and how many of those are read.

    by_time: whether the rows, and the categories that no filter names, are also followed over time.
    """

    rows: int
    counted: int
    read: int | None
    by_time: bool = False


# What a glance finds is looked at again closely, so that a sound batch pays for the glance alone.
GLANCE, CLOSE_LOOK = Effort(1_000, 12_000, 2_000), Effort(50_000, 300_000, None)


@dataclass(frozen=True)
class InputCheck:
    """`stated` is what the caller says that each log covers."""

    nodes: Mapping[str, Node]
    model: AdditiveModel
    statistics: FitStatistics
    stated: Mapping[str, Covered]
    _sound: WeakKeyDictionary[Log, set[object]] = field(default_factory=WeakKeyDictionary, init=False)

    @cached_property
    def needs(self) -> list[HistoryNeed]:
        return history_needs(self.nodes.values())

    def refuse_faults(self, evidence: Evidence) -> None:
        batch = evidence.rows
        if batch.database.sources.is_serving and batch.rows.height < FEWEST_KEYS:
            # A served row must not wait.
            self.refuse_shortfalls(batch, self.needs)
        elif any(change.is_fault for change in self._found(evidence, GLANCE)):
            refuse([change for change in self._found(evidence, CLOSE_LOOK) if change.is_fault])

    def refuse_shortfalls(self, batch: Batch, needs: list[HistoryNeed]) -> None:
        """Only the check of each log's first and last record, which costs next to nothing."""
        if found := shortfalls(batch, needs, self.statistics.logs, self.stated):
            refuse([Change("coverage", each.table, (), each.words) for each in found])

    def changes(self, batch: Batch) -> list[Change]:
        """The faults, and also what changes from some date on in the rows or in a category that no filter names."""
        return list(self._found(Evidence(batch), replace(CLOSE_LOOK, by_time=True)))

    def _found(self, evidence: Evidence, effort: Effort) -> Iterator[Change]:
        told = set()
        for change in (*self._of_logs(evidence, effort), *self._of_rows(evidence.rows, effort)):
            if (change.kind, change.subject) not in told:
                told.add((change.kind, change.subject))
                yield change

    def _of_rows(self, batch: Batch, effort: Effort) -> Iterator[Change]:
        if batch.rows.height >= FEWEST_KEYS and None in self._columns:
            entity = self.statistics.inputs.entity if self.statistics.inputs else ()
            yield from self._of_columns(sample_of_rows(batch, entity, effort.rows, effort.by_time), None, effort)

    def _of_logs(self, evidence: Evidence, effort: Effort) -> Iterator[Change]:
        for need in self.needs:
            stored, parts = need.table.stored, evidence.of_log(need.table.stored)
            short = shortfalls(parts.span, [need], self.statistics.logs, self.stated)
            yield from (self._of_table("coverage", stored, each.words) for each in short)
            if len(parts.records.histories(need.table, in_hindsight=False).queries.at):
                yield from self._of_keys(parts.keys, parts.span, need)
                yield from self._of_unchecked_records(parts.records, need, effort, evidence.has_all_columns)

    def _of_unchecked_records(
        self, batch: Batch, need: HistoryNeed, effort: Effort, has_all_columns: bool
    ) -> list[Change]:
        """A prepared log that was sound for one batch is not read again for another of the same days."""
        queries = batch.histories(need.table, in_hindsight=False).queries
        asked = (need.table, effort, *queries.clock.days(np.array([queries.at.min(), queries.at.max()])).tolist())
        sound = self._sound.setdefault(stored_log(batch, need), set())
        found = [] if asked in sound else list(self._of_records(batch, need, effort, has_all_columns))
        if not found:
            sound.add(asked)
        return found

    def _of_keys(self, batch: Batch, span: Batch, need: HistoryNeed) -> Iterator[Change]:
        stored, fitted = need.table.stored, self.statistics.logs.get(need.table.name)
        usual = self._statistics_of(stored).match if self.statistics.inputs else self._older.match(stored)
        if usual is None:
            return
        log = span.database.whole_log(span.histories(need.table, in_hindsight=False).grouped.log)
        first, last = span.database.extent(log)
        days = np.diff(log.clock.days(np.array([first, last]))).item() if first <= last else 0
        is_long = fitted is None or need.days is None or days >= 0.9 * fitted.usual_history
        histories = batch.histories(need.table, in_hindsight=False)
        if words := unmatched_log(batch, histories, usual, is_long, stored.name in self.stated):
            yield self._of_table("keys", stored, f"{stored.name}: {words}")

    def _of_records(self, batch: Batch, need: HistoryNeed, effort: Effort, has_all_columns: bool) -> Iterator[Change]:
        stored, log = need.table.stored, stored_log(batch, need)
        read = DaysRead(need, batch.histories(need.table, in_hindsight=False).queries)
        records, fitted = RecordSample(log, effort.counted), self.statistics.logs.get(need.table.name)
        if len(sample := records.up_to(read.last, effort.read)) < FEWEST_KEYS:
            return
        damage = self._statistics_of(stored).damage

        def change(kind: ChangeKind, words: str, stretch: Stretch) -> Change:
            chart = Timeline.of_records(records.days, len(log.times) / len(records.days), stretch.first, read.last)
            return replace(self._of_table(kind, stored, words), chart=chart, since=date_of(stretch.first))

        if fitted is not None and stored.name not in self.stated:

            def has_additions() -> bool:
                return bool(batch.database.extent(log)[1] > log.times.max())

            for words, stretch in silences(records.daily(), read, fitted, damage, has_additions):
                yield change("coverage", f'"{stored.name}" {words}', stretch)
        if stored.role == "events" and not (damage and damage.has_copies):
            columns = identifying_columns(log, sample, self._columns)
            stretches = doubled(sample, columns)
            if stretches and damage is None:
                # Nothing says whether the fitted records repeated in these columns too, so all must agree.
                has_all_columns &= not batch.database.table(stored.name).source.unreadable
                stretches = (
                    doubled(sample, list(sample.whole_records())) if has_all_columns else stretches * (len(columns) > 2)
                )
            for stretch in stretches:
                if read.most_within(stretch, _ALL_DAYS) > 0:
                    words = (
                        f"{stored.name}: nearly every record {stretch} is there twice or more, as from a doubled load."
                    )
                    yield change("copies", words, stretch)
        yield from self._of_columns(sample, stored, effort)

    def _of_columns(self, sample: Sample, log: TableSpec | None, effort: Effort) -> Iterator[Change]:
        columns = self._columns.get(log, [])
        usual = self._statistics_of(log) if self.statistics.inputs else self._older.of(sample, columns, log)
        reads = [sample.read(column) for column in columns]
        for route, join in sample.joins.items():
            if words := unmatched_lookup(join, usual.lookups.get(join.name, 0)):
                reading = [column for column in columns if sample.route_to(column)[: len(route)] == route]
                yield Change(
                    "keys", join.lookup.name, _features(reading), f"{join.lookup.name}: {words}", is_fault=True
                )
        for column, read in zip(columns, reads, strict=True):
            if (reference := usual.columns.get(read.subject)) is not None:
                yield from ColumnCheck(column, reference, sample, read, usual.crowd, effort.by_time).faults()

    def _statistics_of(self, log: TableSpec | None) -> TableStatistics:
        if (inputs := self.statistics.inputs) is None:
            return TableStatistics()
        return inputs.rows if log is None else inputs.logs.get(log.name, TableStatistics())

    def _of_table(self, kind: ChangeKind, log: TableSpec, words: str) -> Change:
        reading = features_reading(self.nodes, log.name, only_counts=kind == "copies")
        return Change(kind, log.name, reading, words, is_fault=True)

    @cached_property
    def _columns(self) -> SourceColumns:
        return source_columns(self.nodes, self.model)

    @cached_property
    def _older(self) -> OlderStatistics:
        return OlderStatistics(self.nodes, self.model, self.statistics)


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


def _features(columns: list[SourceColumn]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for column in columns for name in column.features))
