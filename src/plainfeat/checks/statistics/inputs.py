"""What the tables that a model reads were like at fit. Nothing here is a figure of fewer than ten rows or records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from plainfeat.checks.drift.chance import rounded
from plainfeat.checks.history import HistoryNeed, history_needs
from plainfeat.checks.inputs.column_faults import ColumnStatistics, Groups
from plainfeat.checks.inputs.key_faults import UsualMatch
from plainfeat.checks.inputs.log_faults import DaysRead, UsualDamage
from plainfeat.checks.inputs.record_samples import RecordSample
from plainfeat.checks.inputs.source_columns import Sample, SourceColumn, SourceColumns, source_columns
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Col, Node
from plainfeat.definitions.windows import AllHistory, Last
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.engine.times.clock import Clock
from plainfeat.kernels.arrays import Integers
from plainfeat.models.additive import AdditiveModel
from plainfeat.models.bases import FEWEST_ROWS, Indices

_SAMPLED_RECORDS = 60_000
_PERIODS, _MOST_SEGMENT_COLUMNS = 12, 40
# So many entities speak for a whole table.
CROWD = 20


@dataclass(frozen=True)
class TableStatistics:
    """Of the rows or of one log. `columns` go by "table.column", and `lookups` has the share of keys found in each."""

    crowd: int = CROWD
    columns: dict[str, ColumnStatistics] = field(default_factory=dict)
    lookups: dict[str, float] = field(default_factory=dict)
    match: UsualMatch | None = None
    damage: UsualDamage | None = None


@dataclass(frozen=True)
class InputStatistics:
    """`entity` is the rows' columns that tell whose each is."""

    entity: tuple[str, ...]
    rows: TableStatistics
    logs: dict[str, TableStatistics]


def input_statistics(
    batch: Batch, nodes: Mapping[str, Node], model: AdditiveModel, entity: tuple[str, ...], periods: Sequence[Indices]
) -> InputStatistics:
    """`batch` is a sample of the fitted rows, and `periods` are those of each stretch of time."""
    columns, logs = source_columns(nodes, model), dict[str, TableStatistics]()
    for need in history_needs(nodes.values()):
        histories, name = batch.histories(need.table, in_hindsight=False), need.table.stored.name
        if len(histories.queries.at) == 0:
            continue
        records, usual = RecordSample(stored_log(batch, need), _SAMPLED_RECORDS), logs.get(name)
        if len(sample := records.up_to(DaysRead(need, histories.queries).last)) < FEWEST_ROWS:
            continue
        if usual is None:
            damage = UsualDamage.of(records.daily(), sample, identifying_columns(records.log, sample, columns))
            usual = TableStatistics(match=_usual_match(batch, need, periods), damage=damage)
        logs[name] = _with_columns(usual, sample, columns.get(need.table.stored, []))
    rows = sample_of_rows(batch, entity, batch.rows.height, by_time=True)
    return InputStatistics(entity, _with_columns(TableStatistics(), rows, columns.get(None, [])), logs)


def stored_log(batch: Batch, need: HistoryNeed) -> Log:
    """With the records of every key, and not rolled up."""
    log = batch.histories(need.table, in_hindsight=False).grouped.log
    if need.table.rollup is not None and log.scope.standpoint is not None:
        log = batch.database.log(need.table.stored, log.scope.standpoint)
    return batch.database.whole_log(log)


def sample_of_rows(batch: Batch, entity: tuple[str, ...], size: int, by_time: bool) -> Sample:
    height, key = batch.rows.height, entity if all(map(batch.rows.has, entity)) else ()
    places = np.arange(height)
    if height > size:
        # One from each stretch, at a place that no regular layout of the rows lines up with.
        steps = np.arange(size)
        places = ((steps + steps * 0.618034 % 1) * (height / size)).astype(np.int64)
    if not by_time or batch.time is None:
        return Sample(batch.scope, places, key, None)
    at = batch.at.gather(places)
    clock = Clock.fitting(at)
    places, days = places[at.is_not_null().to_numpy()], clock.days(clock.ticks(at.drop_nulls()))
    order = np.argsort(days, kind="stable")
    return Sample(batch.scope, places[order], key, days[order])


def identifying_columns(log: Log, sample: Sample, columns: SourceColumns) -> list[pl.Series]:
    """All that the features can tell two records apart by, however they declare or order the log.

    A second load may well have new ids.
    """
    read = (column for table, own in columns.items() if table and table.name == sample.name for column in own)
    stored = {c.node: c for c in read if isinstance(c.node, Col) and sample.scope.cells.has(c.node.name)}
    own = [sample.read(column).values for column in stored.values()]
    return [pl.Series(sample.entities()), pl.Series(log.times[sample.places]), *own]


def _with_columns(usual: TableStatistics, sample: Sample, columns: Sequence[SourceColumn]) -> TableStatistics:
    """Features may read one log in several ways, such as in another order, and each way has its own columns."""
    columns = [column for column in columns if sample.subject_of(column) not in usual.columns]
    if len(sample) == 0 or (usual.columns and not columns):
        return usual
    entities, days = _numbered(pl.Series(sample.entities())), sample.days
    periods = None if days is None else np.searchsorted(days, days) * _PERIODS // len(days)
    stored = sample.stored_columns(_MOST_SEGMENT_COLUMNS) if columns else {}
    groups = Groups(days, periods, entities, {name: _numbered(values) for name, values in stored.items()})
    reads = [sample.read(column) for column in columns]
    statistics = {
        read.subject: ColumnStatistics.of(column, read, groups) for column, read in zip(columns, reads, strict=True)
    }
    lookups = {
        join.name: rounded(float(join.is_found.sum() / join.has_key.sum()))
        for join in sample.joins.values()
        if join.is_found.sum() >= FEWEST_ROWS
    }
    crowd = min((int(entities.max()) + 1) // 2 + 1, usual.crowd)
    return replace(usual, crowd=crowd, columns=usual.columns | statistics, lookups=lookups | usual.lookups)


def _numbered(values: pl.Series) -> Integers:
    return np.unique(values.hash().to_numpy(), return_inverse=True)[1]


def _usual_match(batch: Batch, need: HistoryNeed, periods: Sequence[Indices]) -> UsualMatch:
    is_bounded = need.days is not None and need.table.role == "events"
    windows = (AllHistory(), Last(Duration.parse(f"{_shortest_export(need)}d")) if is_bounded else AllHistory())
    counts = batch.values([Aggregate("count", need.table, window) for window in windows])
    has_any = [(count > 0).fill_null(False).to_numpy() for count in counts]
    ever, lately = (min(float(has[rows].mean()) for rows in periods or [np.arange(len(has))]) for has in has_any)
    return UsualMatch(round(ever, 2), round(lately, 2))


def _shortest_export(need: HistoryNeed) -> int:
    """A calendar window reaches half as far back on the first day of a period as on the last."""
    return max(need.reach_days // 2, 1)
