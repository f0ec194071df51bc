"""What was usual when a model was fitted. It is saved with the model, and holds no statistic of under ten rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from plainfeat.checks.chance import UsualShare
from plainfeat.checks.drift.growth import grows_for_each_entity, grows_steadily, moves_by_definition
from plainfeat.checks.drift.spreads import Bands, Mix
from plainfeat.checks.inputs.reads import Readers
from plainfeat.checks.inputs.summary import SourceSummary, summaries_of
from plainfeat.definitions.nodes import Call, Col, Lit, LookupValue, Node, walk
from plainfeat.engine.batch import Batch
from plainfeat.engine.columns.values import presence
from plainfeat.kernels.arrays import Flags
from plainfeat.models.bases import FEWEST_ROWS, Basis, Curves, Floats, Indices, Levels, as_numbers
from plainfeat.models.question import Question
from plainfeat.tables.table import Table

# A share is then right to about a third of a point.
SAMPLE_ROWS = 20_000
_MOST_PERIODS, _FEWEST_IN_A_PERIOD = 24, 150


@dataclass(frozen=True)
class Observed:
    """One feature's values, split into what is checked. A curve for each group has both numbers and labels.

    slots: each label's position among `levels`. is_unseen: where the model has no entry for the label.
    """

    is_missing: Flags
    numbers: Floats | None = None
    labels: pl.Series | None = None
    is_unseen: Flags | None = None
    levels: Levels | None = None
    slots: Indices | None = None

    @classmethod
    def of(cls, batch: Batch, node: Node, basis: Basis, values: pl.Series, places: Indices) -> Self:
        """`values` are those of the rows at `places`."""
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


def observe(batch: Batch, readers: Readers, values: Mapping[str, pl.Series], places: Indices) -> dict[str, Observed]:
    bases = {term.feature: term.basis for term in readers.model.terms}
    return {name: Observed.of(batch, readers.nodes[name], bases[name], values[name], places) for name in bases}


@dataclass(frozen=True)
class FeatureStatistics:
    """`grows` marks a feature that moves with time by design."""

    missing: UsualShare
    unseen: UsualShare | None
    bands: Bands | None
    mix: Mix | None
    grows: bool


@dataclass(frozen=True)
class FitStatistics:
    """`rows` is what the fitted rows are worth as independent ones. `logs` go by the name of the stored table."""

    rows: int = 0
    features: dict[str, FeatureStatistics] = field(default_factory=dict)
    of_rows: SourceSummary = field(default_factory=SourceSummary)
    logs: dict[str, SourceSummary] = field(default_factory=dict)


def statistics_of(
    batch: Batch, readers: Readers, question: Question, at: Indices | None, entities: Indices
) -> FitStatistics:
    """`batch` is a sample of the fitted rows, with their prediction times and a number for each one's entity."""
    of_rows, logs = summaries_of(batch, readers, question, [] if at is None else _periods(at))
    places, nodes, features = weighted_sample(batch.rows, question.weight), readers.nodes, {}
    at, entities = None if at is None else at[places], entities[places]
    periods = [] if at is None else _periods(at)
    for name, seen in observe(batch, readers, values_at(batch, nodes, places), places).items():
        grows = moves_by_definition(nodes[name], batch.time)
        if at is not None and seen.numbers is not None and not grows:
            grows = grows_for_each_entity(seen.numbers, at, entities) or grows_steadily(seen.numbers, periods)
        features[name] = _feature_statistics(seen, periods, grows)
    return FitStatistics(independent_rows(len(entities), len(np.unique(entities))), features, of_rows, logs)


def weighted_sample(rows: Table, weight: str | None) -> Indices:
    """Rows drawn in proportion to their weights, as many as they are worth. They stand for the whole population."""
    column = rows.column(weight) if weight and rows.has(weight) else None
    weights = as_numbers(column) if column is not None and column.dtype.is_numeric() else np.zeros(0)
    weights = np.where(np.isfinite(weights) & (weights > 0), weights, 0)
    if not weights.any() or not np.ptp(weights):
        return np.arange(rows.height)
    shares = weights / weights.sum()
    count = max(round(1 / (shares**2).sum()), min(rows.height, 2 * FEWEST_ROWS))
    # In a shuffled order, so that no regular layout of the rows lines up with the even steps.
    order = np.random.default_rng(0).permutation(rows.height)
    return np.sort(order[np.searchsorted(shares[order].cumsum(), (np.arange(count) + 0.5) / count)])


def independent_rows(rows: int, entities: int) -> int:
    """Rows of one entity say partly the same, so they are worth less than their number and more than one."""
    return round(math.sqrt(rows * max(entities, 1)))


def _feature_statistics(seen: Observed, periods: Sequence[Indices], grows: bool) -> FeatureStatistics:
    return FeatureStatistics(
        UsualShare.of(seen.is_missing, periods),
        None if seen.is_unseen is None else UsualShare.of(seen.is_unseen, periods),
        None if seen.numbers is None else Bands.of(seen.numbers, periods),
        None if seen.slots is None or seen.levels is None else Mix.of(seen.slots, seen.levels.other, periods),
        grows,
    )


def _periods(at: Indices) -> list[Indices]:
    """The rows of each stretch of time. One prediction time is never split."""
    count = min(len(at) // _FEWEST_IN_A_PERIOD, _MOST_PERIODS)
    if count < 2:
        return []
    cuts = np.unique(np.sort(at)[np.arange(1, count) * len(at) // count])
    stretch = np.searchsorted(cuts, at, side="right")
    return [rows for each in range(len(cuts) + 1) if len(rows := np.flatnonzero(stretch == each))]


def _looked_up(batch: Batch, node: Node, places: Indices) -> tuple[pl.Series | None, Flags | None]:
    """Where a learned table is looked up by a column: its labels, and which of them the table lacks."""
    for part in walk(node):
        match part:
            case Call("look_up", (Col() | LookupValue() as key, table, _)):
                labels, found = batch.values([key, Call("look_up", (key, table, Lit(None)))])
                return labels.gather(places), (presence(labels) & ~presence(found))[places]
    return None, None
