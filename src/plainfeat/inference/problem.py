"""The labelled rows that a model is fitted or judged on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from plainfeat.definitions.columns import LABEL_KINDS, QUANTITY_KINDS, UNDECLARED, Column, Kind
from plainfeat.definitions.durations import DAY_SECONDS
from plainfeat.definitions.nodes import Col
from plainfeat.definitions.wording.words import identified, listed
from plainfeat.engine.aggregate.targets import labels as settled_labels
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import presence
from plainfeat.engine.prepare.database import Database
from plainfeat.engine.times.clock import shifted
from plainfeat.errors import PlainfeatError
from plainfeat.inference.findings import DataFinding
from plainfeat.inference.labels.censoring import censored_labels
from plainfeat.inference.labels.open_cases import Cases
from plainfeat.inference.labels.unrecorded import unrecorded_labels
from plainfeat.inference.splits.entities import FEWEST_ENTITIES, FIXED_SHARE, numbered, within_share
from plainfeat.models.bases import Floats, Indices, Level, as_numbers
from plainfeat.models.exposure import exposures_in
from plainfeat.models.metrics import Evaluation, evaluate, metrics_for
from plainfeat.models.outcomes import Task, infer_task
from plainfeat.models.question import Question, future_parts
from plainfeat.tables.table import Table

__all__ = ["FEWEST_ENTITIES", "Gap", "Problem", "microseconds", "pose"]

# Rows are resampled in blocks of time, about the square root of their number of times, within these limits.
_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 40


@dataclass(frozen=True)
class Gap:
    """A time in which a log lacks its records, in microseconds. `is_final` where the log never resumes.

    reach: how far back a searched window may look, since the rows that are closer than that were skipped.
    """

    start: int
    end: int
    is_final: bool = False
    reach: int | None = None


@dataclass(frozen=True)
class Problem:
    """`at` and `settled`, the moment from which a row's label was known, are in microseconds.

    `rows` and their `labels` are those at `places` among the rows that were `given`.
    With an exposure, `outcomes` are rates, and `weights` are in proportion to it.
    `entities` numbers the rows' entities. `cases` is how many each row stands for: its weight if all are whole, else 1.
    `clock` is the column that gives `at` in a flat table, which has no `time`. A year or period number is `at` itself.
    `numbered_ids` are the columns whose numbers only name things. `is_clock_shared` is said of a numeric `time`.
    `grouped_by` are the columns that showed the entities, where none was named. `gaps` are by log.
    `sampled` names the tables that were cut to a sample of entities, which no other key may summarise.
    `incomplete_series` names the target's logs that have one reading a period, and have lost some.
    `has_calendar_windows`: whether the search may say "the previous calendar week" for the last 7 days of a Monday.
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
        """What the prediction time counts, where it is a number."""
        return self.columns.get(self.time or "", UNDECLARED).time_unit

    @property
    def counts_periods(self) -> bool:
        """Whether `at` is the year or period number of a panel."""
        return (
            self.clock is not None
            and self.rows.column(self.clock, self.columns.get(self.clock, UNDECLARED)).dtype.is_numeric()
        )

    @property
    def has_own_clocks(self) -> bool:
        """Whether time is each entity's own age, so that later rows are not newer, and new data is new entities."""
        is_many = self.entities.max() + 1 >= FEWEST_ENTITIES and bool(self.question.entity or self.grouped_by)
        return bool(self.time_unit and is_many and self.question.split != "time" and not self.is_clock_shared)

    @property
    def entity_words(self) -> str:
        return listed([identified(name) for name in self.question.entity or self.grouped_by[:2]])

    @property
    def grouping_words(self) -> str:
        """How rows are kept together in a split. Where no column tells them apart, they are copies of each other."""
        return f"split by {self.entity_words}" if self.entity_words else "with identical rows kept together"

    @cached_property
    def has_fixed_labels(self) -> bool:
        """Whether each entity has one label throughout, so that its later rows would be no test of a model."""
        repeats = 2 * (self.entities.max() + 1) <= len(self) or bool(self.grouped_by)
        return bool(repeats and within_share(self.entities, self.outcomes) < FIXED_SHARE)

    def noting(self, *findings: DataFinding) -> Self:
        return replace(self, checks=(*self.checks, *findings))

    def taking(self, rows: Indices) -> Self:
        """The same question of only these rows."""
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
        """In seconds: how far back a searched window over this stored table may look without meeting an outage."""
        return min(
            (gap.reach / 1e6 for gap in self.gaps.get(log, ()) if gap.reach and not gap.is_final), default=np.inf
        )

    def resampling_groups(self, rows: Indices) -> Indices:
        """What an interval draws together: each entity's rows, or with few entities or none, each block of time."""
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
        """By default every metric that suits the task, each with its interval."""
        metrics = metrics or self.metrics
        with_intervals = metrics if with_intervals is None else with_intervals
        groups = self.resampling_groups(rows)
        return evaluate(metrics, with_intervals, self.outcomes[rows], expected, self.weights[rows], groups)

    def batch(self, rows: Indices | None = None) -> Batch:
        return Batch(self.database, self.rows if rows is None else self.rows.take(rows), self.time, self.columns)

    def time_words(self, microseconds: int) -> str:
        """A prediction time as a date, with the time of day only where the rows span a few days."""
        if self.counts_periods:
            return f"{self.clock} {microseconds}"
        if self.time_unit:
            return f"{self.time_unit} {microseconds / DAY_SECONDS / 1e6:,.10g}"
        moment = pl.Series([microseconds]).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(self.zone or "UTC")
        is_brief = self.at is not None and np.ptp(self.at) < 10 * DAY_SECONDS * 1e6
        return str(moment.dt.strftime("%Y-%m-%d %H:%M" if is_brief else "%Y-%m-%d")[0])


def pose(
    question: Question,
    database: Database,
    rows: Table,
    time: str | None,
    columns: Mapping[str, Column],
    task: Task | str | None,
    positive: Level | None = None,
) -> Problem:
    """Label the rows, and drop those whose label is missing or not yet settled. `task` is inferred unless given."""
    if rows.height == 0:
        raise PlainfeatError(f"There are no rows in {rows.label}.")
    batch = Batch(database, rows, time, columns)
    labels, settled = _labels(question, batch, time)
    weights = _weights(question, rows)
    exposures = _exposures(question, batch)
    censoring = censored_labels(batch, question, labels, settled, weights)
    labels, settled = censoring.labels, censoring.settled
    unrecorded, incomplete_series = unrecorded_labels(batch, question)
    reasons = {"a weight of 0": weights == 0, "no target value": ~presence(labels)}
    if settled is not None:
        end = next((f" by observed_until={part.table.observed_until}" for part in question.fixed_ends), "")
        reasons = {
            "no prediction time": ~presence(batch.at),
            "a window that outlasts their observation": censoring.is_censored,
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
            notes.append(f"Dropped {dropped:,} {'row' if dropped == 1 else 'rows'} with {reason}.")
        usable &= ~applies
    if not usable.any():
        raise PlainfeatError(f"No row has a usable label. {' '.join(notes)}")
    positions = np.flatnonzero(usable)
    labels, notes = labels[positions], [*notes, *censoring.notes]
    if question.exposure is not None or question.family is not None:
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
    counted = (weights * exposures * censoring.weights)[positions]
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
        counted / counted.mean(),
        weights[positions] if (weights == weights.round()).all() else np.ones(len(positions)),
        entities,
        at,
        None if time is None else getattr(batch.at.dtype, "time_zone", None),
        moments[positions],
        tuple(notes),
        incomplete_series=incomplete_series,
    )


def _labels(question: Question, batch: Batch, time: str | None) -> tuple[pl.Series, pl.Series | None]:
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


def _exposures(question: Question, batch: Batch) -> Floats:
    if question.exposure is None:
        return np.ones(batch.rows.height)
    return exposures_in(batch.values([Col(question.exposure)])[0], question.exposure)


def _as_a_rate(question: Question, labels: pl.Series, task: Task | str | None) -> Question:
    """Whole numbers are counts of events, and any others amounts."""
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
    # In order of appearance, so that a random split doesn't depend on how the keys are spelled.
    keys = [rows.key(name, columns.get(name, UNDECLARED))[positions] for name in question.entity]
    # Rows with no key are not one entity.
    has_no_key = np.logical_or.reduce([key.is_null().to_numpy() for key in keys])
    return numbered(*keys, pl.Series(np.where(has_no_key, positions, -1)))


def microseconds(times: pl.Series) -> Indices:
    return times.dt.epoch("us").fill_null(0).to_numpy().astype(np.intp)
