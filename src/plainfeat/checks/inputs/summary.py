"""What one source, the rows or a log, was like at fit. Nothing here is a figure of fewer than ten rows or records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from plainfeat.checks.chance import rounded
from plainfeat.checks.history import history_needs, needs_by_name
from plainfeat.checks.inputs.activity import UsualActivity, records_behind
from plainfeat.checks.inputs.columns import ColumnSummary
from plainfeat.checks.inputs.coverage import DaysRead, Rhythm
from plainfeat.checks.inputs.keys import LogMatch, LookupMatch, blank_share
from plainfeat.checks.inputs.log_health import Stretch, doubled_loads
from plainfeat.checks.inputs.reads import Readers, SourceColumn
from plainfeat.checks.inputs.samples import RecordSample, Sample, Sampled, sample_of_rows, stored_log
from plainfeat.checks.inputs.segments import Segmenter
from plainfeat.definitions.nodes import columns_in
from plainfeat.engine.batch import Batch
from plainfeat.engine.prepare.logs import Log
from plainfeat.models.bases import FEWEST_ROWS, Indices
from plainfeat.models.question import Question

_SAMPLED_RECORDS = 60_000
# So many entities speak for a whole table.
CROWD = 20
# Fewer records than this can all be repeats by hand or by accident.
_FEWEST_DOUBLED = 40


@dataclass(frozen=True)
class SourceSummary:
    """`columns` go by "table.column". The fields from `match` on are for a log.

    crowd: how many entities it takes to speak for the whole table.
    blank: the share of its records that had no key or no time, where that is known.
    has_copies: whether its records may come in copies by nature.
    """

    crowd: int = CROWD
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
    """Of the rows and of each log. `batch` is a sample of the fitted rows, and `periods` those of each stretch."""
    rows = sample_of_rows(batch, question.entity, batch.rows.height)
    # New rows don't come sorted by their outcome.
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
            behind = records_behind(batch, whole)
            logs[stored.name] = SourceSummary(
                match=LogMatch.of(batch, whole, periods, rows, of_rows),
                rhythm=Rhythm.of(batch, read, records) if need.is_checked_for(batch.rows) else None,
                activity=UsualActivity.of(behind) if behind else None,
                blank=rounded(blank_share(records.log)),
                has_copies=bool(doubled(records.log, sample, readers)),
            )
        logs[stored.name] = _with_columns(logs[stored.name], sample, Segmenter(sample, ()), readers.columns(stored))
    return _with_columns(SourceSummary(), rows, of_rows, readers.columns(None)), logs


def doubled(log: Log, sample: Sample, readers: Readers) -> tuple[Stretch, ...]:
    """The stretches in which nearly every record has a copy in all that is read. A second load may have new ids."""
    if len(sample) < _FEWEST_DOUBLED or sample.days is None:
        return ()
    own = [read.values for read in _stored_reads(sample, readers)]
    return doubled_loads(sample.days, [pl.Series(sample.entities), pl.Series(log.times[sample.places]), *own]).stretches


def _stored_reads(sample: Sample, readers: Readers) -> list[Sampled]:
    """Features may declare or order one log in several ways, and all of them tell its records apart."""
    tables = dict.fromkeys(need.table.stored for need in history_needs(readers.nodes.values()))
    columns = [column for table in tables if table.name == sample.name for column in readers.columns(table)]
    return sample.read_all([column for column in columns if sample.scope.cells.has(getattr(column.node, "name", ""))])


def _with_columns(
    usual: SourceSummary, sample: Sample, segmenter: Segmenter, columns: Sequence[SourceColumn]
) -> SourceSummary:
    """Features may read one log in several ways, such as in another order, and each way has its own columns."""
    reads = [read for read in sample.read_all(columns) if read.subject not in usual.columns]
    joins = [join for join in sample.joins.values() if join.is_found.sum() >= FEWEST_ROWS]
    return replace(
        usual,
        crowd=min((int(np.max(segmenter.entities)) + 1) // 2 + 1, usual.crowd),
        columns=usual.columns | {read.subject: ColumnSummary.of(read, sample, segmenter) for read in reads},
        lookups={join.name: LookupMatch.of(join, segmenter) for join in joins} | usual.lookups,
    )
