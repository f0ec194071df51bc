"""Summarises each source of data, the rows or a log, at fit. No saved figure is of fewer than ten records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from plainfeat.checks.chance import rounded
from plainfeat.checks.history import history_needs, needs_by_name
from plainfeat.checks.inputs.activity import UsualActivity
from plainfeat.checks.inputs.columns import ColumnSummary
from plainfeat.checks.inputs.coverage import DaysRead, Rhythm
from plainfeat.checks.inputs.keys import LogMatch, LookupMatch, blank_share
from plainfeat.checks.inputs.log_health import Stretch, doubled_loads
from plainfeat.checks.inputs.reads import Readers, SourceColumn
from plainfeat.checks.inputs.samples import (
    RecordSample,
    Segmenter,
    SourceSample,
    sample_of_rows,
    stored_log,
)
from plainfeat.definitions.nodes import columns_in
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.models.question import Question
from plainfeat.thresholds import FEWEST_CASES

# A sample of this many records has several for each day of a log of years, and is quick to summarise.
_SAMPLED_RECORDS = 60_000


@dataclass(frozen=True)
class SourceSummary:
    """The rows or one log at fit. `columns` go by "table.column". The fields from `match` on are for a log only.

    crowd: the fewest entities that must show a change for it to count as a change in the whole table.
    blank: the share of the records that had no key or no time, if that is known.
    has_copies: whether the log may have duplicate records by nature.
    """

    crowd: int = FEWEST_CASES
    columns: dict[str, ColumnSummary] = field(default_factory=dict)
    lookups: dict[str, LookupMatch] = field(default_factory=dict)
    match: LogMatch | None = None
    rhythm: Rhythm | None = None
    activity: UsualActivity | None = None
    blank: float | None = None
    has_copies: bool = True


def summaries_of(
    batch: Batch, readers: Readers, question: Question, periods: Sequence[Indices]
) -> tuple[SourceSummary, dict[str, SourceSummary]]:
    """Summarise the rows and each log, from a sample of the fitted rows and the positions of each period."""
    rows = sample_of_rows(batch, question.entity, batch.rows.height)
    # The target's columns define no segments, because a new batch can't be chosen by its outcome.
    of_rows = Segmenter(rows, [*columns_in(question.target), *question.own_columns])
    nodes, logs = [*readers.nodes.values(), *question.conditions], dict[str, SourceSummary]()
    for need in history_needs(nodes):
        queries, stored = batch.histories(need.table, in_hindsight=False).queries, need.table.stored
        if len(queries.at) == 0 or not all(map(batch.rows.has, need.table.on)):
            continue
        whole = replace(needs_by_name(nodes)[stored.name], table=need.table)
        records, read = RecordSample(stored_log(batch, need.table), _SAMPLED_RECORDS), DaysRead(whole, queries)
        if len(sample := records.up_to(read.last)) < FEWEST_ROWS:
            continue
        if stored.name not in logs:
            logs[stored.name] = SourceSummary(
                match=LogMatch.of(batch, whole, periods, rows, of_rows),
                rhythm=Rhythm.of(batch, read, records) if need.is_checked_for(batch.rows) else None,
                activity=UsualActivity.of(batch, whole),
                blank=rounded(blank_share(records.log)),
                has_copies=bool(doubled(records.log, sample, readers)),
            )
        logs[stored.name] = _with_columns(logs[stored.name], sample, Segmenter(sample, ()), readers.columns(stored))
    return _with_columns(SourceSummary(), rows, of_rows, readers.columns(None)), logs


def doubled(log: Log, sample: SourceSample, readers: Readers) -> list[Stretch]:
    """Return the stretches in which nearly every record has a duplicate, in the columns that features read."""
    # In a small table, all the records may repeat by accident or because it was made by hand.
    if len(sample) < 2 * FEWEST_CASES or sample.days is None:
        return []
    # Features may declare one log in several ways, and the columns of all those declarations are compared.
    tables = dict.fromkeys(need.table.stored for need in history_needs(readers.nodes.values()))
    columns = [column for table in tables if table.name == sample.name for column in readers.columns(table)]
    reads = sample.read_all([column for column in columns if sample.scope.cells.has(getattr(column.node, "name", ""))])
    entities, times = pl.Series(sample.entities), pl.Series(log.times[sample.places])
    return doubled_loads(sample.days, [entities, times, *(read.values for read in reads)])[0]


def _with_columns(
    usual: SourceSummary, sample: SourceSample, segmenter: Segmenter, columns: Sequence[SourceColumn]
) -> SourceSummary:
    """Add the columns and lookups that a summary lacks. Each declaration of one log may read other columns."""
    reads = [read for read in sample.read_all(columns) if read.subject not in usual.columns]
    joins = [join for join in sample.joins.values() if join.is_found.sum() >= FEWEST_ROWS]
    return replace(
        usual,
        crowd=min((int(np.max(segmenter.entities)) + 1) // 2 + 1, usual.crowd),
        columns=usual.columns | {read.subject: ColumnSummary.of(read, sample, segmenter) for read in reads},
        lookups={join.name: LookupMatch.of(join, segmenter) for join in joins} | usual.lookups,
    )
