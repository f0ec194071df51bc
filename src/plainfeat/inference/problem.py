"""The labelled rows on which a model is fitted or evaluated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS, QUANTITY_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.nodes import Col, columns_in
from plainfeat.definitions.wording.words import counted, identified, listed
from plainfeat.engine.aggregate.targets import labels as settled_labels
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import shifted, zone_of
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.labels.censoring import Cases, find_censored
from plainfeat.inference.labels.unrecorded import unrecorded_labels
from plainfeat.inference.splits.entities import FEWEST_ENTITIES, FIXED_VARIANCE, numbered, within_share
from plainfeat.inference.statistics import DAY_MICROSECONDS, values_repeat
from plainfeat.models.bases import Floats, Indices, Level, as_numbers
from plainfeat.models.metrics import Evaluation, evaluate, metrics_for
from plainfeat.models.outcomes import Task, exposures_in, infer_task
from plainfeat.models.question import Question, future_parts
from plainfeat.tables.table import Table

# The fewest and the most time blocks in the block bootstrap. Between these limits, the number of blocks is the square
# root of the number of distinct prediction times.
_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 40


@dataclass(frozen=True)
class Gap:
    """A period in which a log has no records, such as an outage. All times are in microseconds.

    - `is_final`: whether the log ends with this gap.
    - `reach`: the longest time window that generated features may use. Prediction rows less than `reach` after the gap
      are skipped, because their windows could include part of the gap.
    """

    start: int
    end: int
    is_final: bool = False
    reach: int | None = None


@dataclass(frozen=True)
class Problem:
    """A prediction task together with its labelled rows. All times are in microseconds.

    - `given`: all the rows that the user gave.
    - `rows`: the rows that have a usable label. `places` holds their row indices in `given`.
    - `outcomes`, `weights`: the numeric target and the sample weights. With an exposure (such as years insured), the
      outcomes are rates, and the weights are proportional to the exposure.
    - `cases`: how many observations each row represents. It is the row's weight if all weights are integers, or else 1.
    - `entities`: an integer id for each row's entity. `grouped_by` names the entity's columns, if they were inferred.
    - `at`, `settled`: each row's prediction time, and the time at which its label became known.
    - `clock`: the column that supplies `at` for a single table with no `time` column. If it holds a year or a period
      number, `at` holds that number and not microseconds.
    - `is_clock_shared`: whether a numeric `time` column is common to all entities, and is not each entity's age.
    - `numbered_ids`: the numeric columns that are ids.
    - `gaps`: the outages of each log, by log name.
    - `sampled`: the tables that hold only a sample of entities. They must not be aggregated by any other key.
    - `incomplete_series`: the target's time series that have missing periods.
    - `has_calendar_windows`: whether a feature may use "the previous calendar week" for the 7 days before a Monday.
    """

    question: Question
    database: Database
    given: Table
    places: Indices
    rows: Table
    labels: pl.Series
    time: str | None
    columns: Mapping[str, Column]
    task: Task
    outcomes: Floats
    weights: Floats
    cases: Floats
    entities: Indices
    at: Indices | None
    zone: str | None
    settled: Indices
    notes: tuple[str, ...]
    checks: tuple[DataFinding, ...] = ()
    clock: str | None = None
    is_clock_shared: bool = False
    numbered_ids: tuple[str, ...] = ()
    grouped_by: tuple[str, ...] = ()
    gaps: Mapping[str, tuple[Gap, ...]] = field(default_factory=dict)
    sampled: frozenset[str] = frozenset()
    incomplete_series: frozenset[str] = frozenset()
    has_calendar_windows: bool = True

    def __len__(self) -> int:
        return len(self.outcomes)

    @property
    def metrics(self) -> tuple[str, ...]:
        return metrics_for(self.task.name, self.question.family)

    @property
    def time_unit(self) -> str | None:
        """The unit of the prediction time if it is a plain number, such as "cycle". Otherwise None."""
        return self.columns.get(self.time or "", UNDECLARED).time_unit

    @property
    def counts_periods(self) -> bool:
        """Whether the prediction times in `at` are years or period numbers, instead of microseconds."""
        name = self.clock
        return name is not None and self.rows.column(name, self.columns.get(name, UNDECLARED)).dtype.is_numeric()

    @property
    def has_own_clocks(self) -> bool:
        """Whether time is measured from each entity's own start, such as a machine's age in cycles.

        Such times don't show which rows came later in the calendar. So the model is judged on new entities, and not on
        later times.
        """
        is_many = self.entities.max() + 1 >= FEWEST_ENTITIES and bool(self.question.entity or self.grouped_by)
        return bool(self.time_unit and is_many and self.question.split != "time" and not self.is_clock_shared)

    @property
    def entity_words(self) -> str:
        return listed([identified(name) for name in self.question.entity or self.grouped_by[:2]])

    @property
    def grouping_words(self) -> str:
        """The phrase that says which rows a split keeps together: those of one entity, or else duplicate rows."""
        return f"split by {self.entity_words}" if self.entity_words else "with identical rows kept together"

    @cached_property
    def has_fixed_labels(self) -> bool:
        """Whether entities have several rows, and each entity has the same label in nearly all of them.

        If so, training on an entity's earlier rows and testing on its later rows would leak the label.
        """
        repeats = values_repeat(self.entities.max() + 1, len(self)) or bool(self.grouped_by)
        return bool(repeats and within_share(self.entities, self.outcomes) < FIXED_VARIANCE)

    def table(self, name: str | None) -> Table:
        """Return the table with this name, or the main table if `name` is None."""
        return self.rows if name is None else self.database.table(name)

    def input_names(self, *but: str | None) -> list[str]:
        """Return the names of the main table's columns that can be inputs to features.

        This excludes `but`, and the columns that hold the target, the weight, the exposure or the end of observation.
        """
        taken = (*filter(None, but), *columns_in(self.question.target), *self.question.own_columns)
        # The user may have written these names in another letter case than the main table does.
        spelled = set(map(self.rows.own_name, taken))
        return [name for name in self.rows.names if name not in spelled]

    def with_findings(self, *findings: DataFinding) -> Self:
        return replace(self, checks=(*self.checks, *findings))

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            places=self.places[rows],
            rows=self.rows.take(rows),
            labels=self.labels[rows],
            outcomes=self.outcomes[rows],
            weights=self.weights[rows] / self.weights[rows].mean(),
            cases=self.cases[rows],
            entities=np.unique(self.entities[rows], return_inverse=True)[1],
            at=None if self.at is None else self.at[rows],
            settled=self.settled[rows],
        )

    def longest_window(self, log: str) -> float:
        """Return the longest time window, in seconds, that features may use on this log, given the log's outages."""
        reaches = (gap.reach / 1e6 for gap in self.gaps.get(log, ()) if gap.reach and not gap.is_final)
        return min(reaches, default=np.inf)

    def bootstrap_clusters(self, rows: Indices) -> Indices:
        """Return the cluster that each row belongs to in the cluster bootstrap.

        The cluster is normally the row's entity. If there are few or no entities, it is a block of consecutive
        prediction times. If neither is possible, each row is its own cluster.
        """
        entities = numbered(pl.Series(self.entities[rows]))
        has_entities = FEWEST_ENTITIES <= self.entities.max() + 1 < len(self)
        is_named = bool(self.question.entity or self.grouped_by)
        if self.at is not None and not (is_named and entities.max() + 1 >= FEWEST_ENTITIES):
            times, places = np.unique(self.at[rows], return_inverse=True)
            if len(times) >= _FEWEST_BLOCKS:
                return places * int(np.clip(np.sqrt(len(times)), _FEWEST_BLOCKS, _MOST_BLOCKS)) // len(times)
        return entities if has_entities and entities.max() > 1 else np.arange(len(rows))

    def evaluate(
        self,
        rows: Indices,
        expected: Floats,
        metrics: tuple[str, ...] | None = None,
        with_intervals: tuple[str, ...] | None = None,
    ) -> Evaluation:
        """Evaluate the predictions (`expected`) for these rows.

        By default, every suitable metric is computed, with a confidence interval.
        """
        metrics = metrics or self.metrics
        with_intervals = metrics if with_intervals is None else with_intervals
        groups = self.bootstrap_clusters(rows)
        return evaluate(metrics, with_intervals, self.outcomes[rows], expected, self.weights[rows], groups)

    def batch(self, rows: Indices | None = None) -> Batch:
        return Batch(self.database, self.rows if rows is None else self.rows.take(rows), self.time, self.columns)

    def time_words(self, microseconds: int) -> str:
        """Format a prediction time as a date. The time of day is added if the rows span only a few days."""
        if self.counts_periods:
            return f"{self.clock} {microseconds}"
        if self.time_unit:
            return f"{self.time_unit} {microseconds / DAY_MICROSECONDS:,.10g}"
        moment = pl.Series([microseconds]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone or "UTC")
        is_brief = self.at is not None and np.ptp(self.at) < 10 * DAY_MICROSECONDS
        return str(moment.dt.strftime("%Y-%m-%d %H:%M" if is_brief else "%Y-%m-%d")[0])


def make_problem(
    question: Question,
    database: Database,
    rows: Table,
    time: str | None,
    columns: Mapping[str, Column],
    task: Task | str | None,
    positive: Level | None = None,
) -> Problem:
    """Compute the labels, and drop rows whose label is missing or not yet final. Infer `task` if it is None."""
    if rows.height == 0:
        raise PlainfeatError(f"There are no rows in {rows.label}.")
    batch = Batch(database, rows, time, columns)
    labels, settled = _labels(question, batch, time)
    weights = _weights(question, rows)
    exposure = question.exposure
    exposures = np.ones(rows.height) if exposure is None else exposures_in(batch.values([Col(exposure)])[0], exposure)
    is_censored, censoring_weights = find_censored(batch, question, presence(labels), weights)
    unrecorded, incomplete_series = unrecorded_labels(batch, question)
    reasons = {"a weight of 0": weights == 0, "no target value": ~presence(labels)}
    if settled is not None:
        end = next((f" by observed_until={part.table.observed_until}" for part in question.fixed_ends), "")
        reasons = {
            "no prediction time": ~presence(batch.at),
            "a window that outlasts their observation": is_censored,
            f"a target that is not yet settled{end}": ~presence(settled),
            **unrecorded,
            **reasons,
        }
    moments = np.zeros(rows.height, np.intp) if settled is None else microseconds(settled)
    if question.closed is not None:
        cases = Cases.read(database, rows, time, question.closed, columns)
        reasons = {f'no "{question.closed}" yet': cases.is_open, **reasons}
        if settled is not None:
            reasons["too little time since they opened"] = moments > cases.end
            moments = np.fmax(moments, cases.closed).astype(np.intp)
    usable, notes = np.ones(rows.height, bool), []
    for reason, applies in reasons.items():
        if dropped := int((usable & applies).sum()):
            notes.append(f"Dropped {counted(dropped, 'row')} with {reason}.")
        usable &= ~applies
    if not usable.any():
        raise PlainfeatError(f"No row has a usable label. {' '.join(notes)}")
    positions = np.flatnonzero(usable)
    labels = labels[positions]
    if is_censored.any() and censoring_weights is not None:
        weighted = "Weighted the labelled rows to stand for those that left observation early"
        notes.append(f"{weighted}, taking the two to be alike.")
    if exposure is not None or question.family is not None:
        question, task = _as_a_rate(question, labels, task), task if isinstance(task, Task) else "regression"
    if not isinstance(task, Task):
        kind = columns.get(question.target.name, UNDECLARED).kind if isinstance(question.target, Col) else None
        is_quantity = kind in QUANTITY_KINDS or not isinstance(question.target, Col)
        task = infer_task(
            labels,
            task,
            is_label=kind in LABEL_KINDS | {Kind.ORDERED},
            is_quantity=is_quantity,
            positive=positive,
            weights=weights[positions],
        )
    entities = _entities(question, rows, columns, positions)
    at = None if time is None else microseconds(batch.at[positions])
    combined = (weights * exposures * (1 if censoring_weights is None else censoring_weights))[positions]
    return Problem(
        question,
        database,
        rows,
        positions,
        rows if usable.all() else rows.take(positions),
        labels,
        time,
        columns,
        task,
        task.outcomes(labels) / exposures[positions, None],
        combined / combined.mean(),
        weights[positions] if (weights == weights.round()).all() else np.ones(len(positions)),
        entities,
        at,
        None if time is None else zone_of(batch.at),
        moments[positions],
        tuple(notes),
        incomplete_series=incomplete_series,
    )


def _labels(question: Question, batch: Batch, time: str | None) -> tuple[pl.Series, pl.Series | None]:
    """Return each row's label, and the times at which the labels became known (None without prediction times)."""
    if future_parts(question.target):
        if time is None:
            raise PlainfeatError('A target built on next(...) needs the rows\' prediction time. Pass time="at".')
        return settled_labels(batch, question.target, question.label_delay)
    labels = batch.values([question.target])[0]
    if time is None:
        return labels, None
    settled = batch.at
    for wait in (question.horizon, question.label_delay):
        settled = settled if wait is None else shifted(settled, wait, 1)
    return labels, settled


def _weights(question: Question, rows: Table) -> Floats:
    if question.weight is None:
        return np.ones(rows.height)
    column = rows.column(question.weight)
    weights = as_numbers(column) if column.dtype.is_numeric() else np.full(rows.height, np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise PlainfeatError(
            f'Weights are numbers of 0 or more, but "{question.weight}" in {rows.label} holds {column[int(bad[0])]!r}.'
        )
    return weights


def _as_a_rate(question: Question, labels: pl.Series, task: Task | str | None) -> Question:
    """Set the default loss family for a count or an amount: Poisson for integer labels, and otherwise Tweedie."""
    what = "exposure" if question.exposure else "A deviance"
    if not (isinstance(task, Task) or task in (None, "regression")):
        raise PlainfeatError(f'{what} is for a count or an amount, so task="{task}" can\'t go with it. Leave one out.')
    values = Task("regression").outcomes(labels)
    if values.min() < 0:
        raise PlainfeatError(f"{what} is for a target that is never below 0, but it holds {values.min():g}.")
    return replace(question, family=question.family or ("poisson" if (values % 1 == 0).all() else "tweedie"))


def _entities(question: Question, rows: Table, columns: Mapping[str, Column], positions: Indices) -> Indices:
    if not question.entity:
        return np.arange(len(positions))
    # Entities are numbered in order of appearance, not by key, so that renaming them cannot change a random split.
    keys = [rows.key(name, columns.get(name, UNDECLARED))[positions] for name in question.entity]
    # Each row with no key is an entity of its own.
    has_no_key = np.logical_or.reduce([key.is_null().to_numpy() for key in keys])
    return numbered(*keys, pl.Series(np.where(has_no_key, positions, -1)))


def microseconds(times: pl.Series) -> Indices:
    return times.dt.epoch("us").fill_null(0).to_numpy().astype(np.intp)
