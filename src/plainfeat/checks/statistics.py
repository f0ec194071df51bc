"""Computes the statistics of the training data that are saved with the model and used to detect drift.

No statistic is based on fewer than ten rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.distributions import (
    FEWEST_PERIODS,
    MOST_PERIODS,
    LevelDistribution,
    NumberDistribution,
    UsualShare,
    rounded,
)
from plainfeat.checks.history import history_needs, needs_by_name
from plainfeat.checks.inputs.activity import UsualActivity
from plainfeat.checks.inputs.columns import ColumnSummary
from plainfeat.checks.inputs.coverage import DaysRead, UsualTiming
from plainfeat.checks.inputs.keys import LogMatch, LookupMatch, blank_share
from plainfeat.checks.inputs.log_health import Stretch, doubled_loads
from plainfeat.checks.inputs.reads import FeatureInputs, SourceColumn
from plainfeat.checks.inputs.samples import (
    RecordSample,
    Segmenter,
    SourceSample,
    sample_of_rows,
    stored_log,
)
from plainfeat.definitions.nodes import Aggregate, Call, Col, Lit, LookupValue, Node, columns_in, walk
from plainfeat.definitions.rules import AGGREGATES, OPERATIONS
from plainfeat.definitions.windows import AllHistory
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.logs import Log
from plainfeat.kernels.arrays import Flags, sorted_unique
from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Indices, Levels, as_numbers
from plainfeat.models.question import Question
from plainfeat.tables.table import Table
from plainfeat.thresholds import FEWEST_CASES, FEWEST_FOR_A_SHAPE, STRAY_SHARE

# About this many records of each event log are sampled for the statistics. That is quick to summarise, and still gives
# several records per day if the log covers years.
_SAMPLED_RECORDS = 60_000


@dataclass(frozen=True)
class SourceSummary:
    """Summarises the main table or one event log as it was at fit.

    - `crowd`: the fewest entities that must show a change for it to count as a change in the whole table.
    - `columns`: a summary of each column, keyed by "table.column".
    - `blank`: the share of the records that had no key or no time, if that is known.
    - `has_copies`: whether duplicate records may be normal in this log.

    `match` and the fields after it apply only to an event log.
    """

    crowd: int = FEWEST_CASES
    columns: dict[str, ColumnSummary] = field(default_factory=dict)
    lookups: dict[str, LookupMatch] = field(default_factory=dict)
    match: LogMatch | None = None
    rhythm: UsualTiming | None = None
    activity: UsualActivity | None = None
    blank: float | None = None
    has_copies: bool = True


def summaries_of(
    batch: Batch, readers: FeatureInputs, question: Question, periods: Sequence[Indices]
) -> tuple[SourceSummary, dict[str, SourceSummary]]:
    """Return a summary of the main table and of each event log. `periods` has each time period's row indices."""
    rows = sample_of_rows(batch, question.entity, batch.rows.height)
    # Unusual categories are recorded. For example, electric cars have no cylinders, so a batch of only those must raise
    # no alarm. The target's columns are skipped: nobody can select a new batch by an outcome that is not yet known.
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
                rhythm=UsualTiming.of(batch, read, records) if need.is_checked_for(batch.rows) else None,
                activity=UsualActivity.of(batch, whole),
                blank=rounded(blank_share(records.log)),
                has_copies=bool(doubled(records.log, sample, readers)),
            )
        logs[stored.name] = _with_columns(logs[stored.name], sample, Segmenter(sample, ()), readers.columns(stored))
    return _with_columns(SourceSummary(), rows, of_rows, readers.columns(None)), logs


def doubled(log: Log, sample: SourceSample, readers: FeatureInputs) -> list[Stretch]:
    """Return the date ranges in which nearly every record has a duplicate.

    Records are compared only on their key, their time and the columns that the features use.
    """
    # A small table is skipped. Its records may all have duplicates by accident, or because it was made by hand.
    if len(sample) < 2 * FEWEST_CASES or sample.days is None:
        return []
    # Different features may declare the same log with different columns. All of those columns are compared.
    tables = dict.fromkeys(need.table.stored for need in history_needs(readers.nodes.values()))
    columns = [column for table in tables if table.name == sample.name for column in readers.columns(table)]
    reads = sample.read_all([column for column in columns if sample.scope.cells.has(getattr(column.node, "name", ""))])
    entities, times = pl.Series(sample.entities), pl.Series(log.times[sample.places])
    return doubled_loads(sample.days, [entities, times, *(read.values for read in reads)])[0]


def _with_columns(
    usual: SourceSummary, sample: SourceSample, segmenter: Segmenter, columns: Sequence[SourceColumn]
) -> SourceSummary:
    """Return `usual`, after adding summaries of any columns and lookup tables that it lacks.

    Two features may use the same event log with different columns. So `usual` may already hold the summaries that were
    made for the first feature.
    """
    reads = [read for read in sample.read_all(columns) if read.subject not in usual.columns]
    joins = [join for join in sample.joins.values() if join.is_found.sum() >= FEWEST_ROWS]
    return replace(
        usual,
        crowd=min((int(np.max(segmenter.entities)) + 1) // 2 + 1, usual.crowd),
        columns=usual.columns | {read.subject: ColumnSummary.of(read, sample, segmenter) for read in reads},
        lookups={join.name: LookupMatch.of(join, segmenter) for join in joins} | usual.lookups,
    )


@dataclass(frozen=True)
class Observed:
    """One feature's values, split into the parts that the drift checks use: nulls, numbers and category labels.

    A feature that has a separate curve for each category has both `numbers` and `labels`.

    - `is_unseen`: marks the rows whose label the model doesn't know.
    - `slots`: the position of each row's label in `levels`.
    """

    is_missing: Flags
    numbers: Floats | None = None
    labels: pl.Series | None = None
    is_unseen: Flags | None = None
    levels: Levels | None = None
    slots: Indices | None = None

    @classmethod
    def of(cls, batch: Batch, node: Node, basis: Basis, values: pl.Series, places: Indices) -> Self:
        if isinstance(basis, Curves):
            number, labels = values.struct.unnest()
            is_missing, numbers, levels = ~(presence(number) & presence(labels)), as_numbers(number), basis.groups
        elif isinstance(basis, Levels):
            is_missing, numbers, labels, levels = ~presence(values), None, values, basis
        else:
            return cls(~presence(values), as_numbers(values), *_looked_up(batch, node, places))
        slots = levels.place(labels).slots
        return cls(is_missing, numbers, labels, slots == levels.other, levels, slots)


def values_at(batch: Batch, nodes: Mapping[str, Node], places: Indices) -> dict[str, pl.Series]:
    return {name: each.gather(places) for name, each in zip(nodes, batch.values(list(nodes.values())), strict=True)}


def observe(
    batch: Batch, readers: FeatureInputs, values: Mapping[str, pl.Series], places: Indices
) -> dict[str, Observed]:
    bases = {term.feature: term.basis for term in readers.model.terms}
    return {name: Observed.of(batch, readers.nodes[name], bases[name], values[name], places) for name in bases}


@dataclass(frozen=True)
class FeatureStatistics:
    """One feature's training distribution.

    `grows` is true if the feature naturally changes as time passes, as age does.
    """

    missing: UsualShare
    unseen: UsualShare | None
    bands: NumberDistribution | None
    mix: LevelDistribution | None
    grows: bool


@dataclass(frozen=True)
class FitStatistics:
    """The statistics of the training data that new data is compared with.

    - `rows`: the effective sample size of the training rows.
    - `features`: the distribution of each feature.
    - `of_rows`: a summary of the main table's columns.
    - `logs`: a summary of each event log, by table name.
    """

    rows: int = 0
    features: dict[str, FeatureStatistics] = field(default_factory=dict)
    of_rows: SourceSummary = field(default_factory=SourceSummary)
    logs: dict[str, SourceSummary] = field(default_factory=dict)


def statistics_of(
    batch: Batch, readers: FeatureInputs, question: Question, at: Indices | None, entities: Indices
) -> FitStatistics:
    """Summarise a sample of the training rows. `at` and `entities` give each row's time and entity id."""
    of_rows, logs = summaries_of(batch, readers, question, _periods(at))
    places, nodes, features = weighted_sample(batch.rows, question.weight), readers.nodes, {}
    at, entities = None if at is None else at[places], entities[places]
    periods = _periods(at)
    for name, seen in observe(batch, readers, values_at(batch, nodes, places), places).items():
        grows = _moves_by_definition(nodes[name], batch.time)
        if at is not None and seen.numbers is not None and not grows:
            grows = _grows_for_each_entity(seen.numbers, at, entities) or _grows_steadily(seen.numbers, periods)
        features[name] = FeatureStatistics(
            UsualShare.of(seen.is_missing, periods),
            None if seen.is_unseen is None else UsualShare.of(seen.is_unseen, periods),
            None if seen.numbers is None else NumberDistribution.of(seen.numbers, periods),
            None
            if seen.slots is None or seen.levels is None
            else LevelDistribution.of(seen.slots, seen.levels.other, periods),
            grows,
        )
    return FitStatistics(effective_sample_size(len(entities), len(sorted_unique(entities))), features, of_rows, logs)


def weighted_sample(rows: Table, weight: str | None) -> Indices:
    """Sample row indices in proportion to the weights. The number drawn is the effective sample size."""
    column = rows.column(weight) if weight and rows.has(weight) else None
    weights = as_numbers(column) if column is not None and column.dtype.is_numeric() else np.zeros(0)
    weights = np.where(np.isfinite(weights) & (weights > 0), weights, 0)
    if not weights.any() or not np.ptp(weights):
        return np.arange(rows.height)
    shares = weights / weights.sum()
    count = max(round(1 / (shares**2).sum()), min(rows.height, FEWEST_CASES))
    # This is systematic sampling, which picks rows at equal steps of cumulative weight. The rows are shuffled first, so
    # that a periodic pattern in their order can't bias the sample.
    order = np.random.default_rng(0).permutation(rows.height)
    return np.sort(order[np.searchsorted(shares[order].cumsum(), (np.arange(count) + 0.5) / count)])


def effective_sample_size(rows: int, entities: int) -> int:
    """Return a rough effective sample size: the geometric mean of the numbers of rows and of entities.

    Rows of the same entity are correlated, so the effective size lies between those two numbers.
    """
    return round(math.sqrt(rows * max(entities, 1)))


def _periods(at: Indices | None) -> list[Indices]:
    """Split the rows into time periods with about equal row counts, and return each period's row indices."""
    if at is None or (count := min(len(at) // FEWEST_FOR_A_SHAPE, MOST_PERIODS)) < 2:
        return []
    period = np.searchsorted(np.sort(at)[np.arange(1, count) * len(at) // count], at, side="right")
    return [np.flatnonzero(period == each) for each in np.unique(period)]


def _looked_up(batch: Batch, node: Node, places: Indices) -> tuple[pl.Series | None, Flags | None]:
    """Return the categories that a feature looks up in a table learned at fit, and a mask of those not found.

    Both are None if the feature has no such table.
    """
    for part in walk(node):
        match part:
            case Call("look_up", (Col() | LookupValue() as key, table, _)):
                labels, found = batch.values([key, Call("look_up", (key, table, Lit(None)))])
                return labels.gather(places), (presence(labels) & ~presence(found))[places]
    return None, None


def _moves_by_definition(node: Node, time: str | None) -> bool:
    """Return whether a feature changes with time by definition, such as an all-time total or the calendar month."""
    for part in walk(node):
        if isinstance(part, Aggregate) and part.window == AllHistory() and AGGREGATES[part.function].grows:
            return True
        match part:
            case Call(name, (Col(column), *_)) if column == time and (
                name == "sub" or OPERATIONS[name].takes == "time"
            ):
                return True
    return False


def _grows_for_each_entity(numbers: Floats, at: Indices, entities: Indices) -> bool:
    """Return whether each entity's values often rise over time and rarely fall, like a customer's age."""
    order = np.lexsort((at, entities))
    steps = np.diff(numbers[order])[(np.diff(entities[order]) == 0) & (np.diff(at[order]) > 0)]
    rises = np.count_nonzero(steps > 0)
    return bool(rises >= FEWEST_CASES and np.count_nonzero(steps < 0) <= STRAY_SHARE * rises)


def _grows_steadily(numbers: Floats, periods: list[Indices]) -> bool:
    """Return whether the period means rise steadily (by Kendall's tau), and their total rise is large enough."""
    means = np.array([part.mean() for period in periods if len(part := numbers[period][~np.isnan(numbers[period])])])
    if len(means) < FEWEST_PERIODS or not (spread := np.nanstd(numbers)) > 0:
        return False
    pairs = np.sign(means[None, :] - means[:, None])[np.triu_indices(len(means), 1)]
    return bool(pairs.mean() >= 0.8 and means[-1] - means[0] > 0.25 * spread)
