"""The definition of a prediction problem: the target, the entities to predict for, and the user's options."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from plainfeat.definitions.columns import Column
from plainfeat.definitions.durations import Duration
from plainfeat.definitions.nodes import Aggregate, Col, Node, TableSpec, aggregates_in, all_of, as_target, columns_in
from plainfeat.definitions.windows import Next
from plainfeat.engine.snapshots import membership

SplitName = Literal["time", "random"]
SPLITS: tuple[SplitName, ...] = ("time", "random")
Family = Literal["poisson", "tweedie"]
# The default fraction of the rows that goes in the holdout. 20% is the common convention.
HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class Population:
    """Defines which entities, such as customers, get a prediction, and when.

    - `table`: the table in which the entities are found.
    - `every`: how often to predict, such as every month. Predictions are made at the start of each period.
    - `where`: a condition that an entity must meet at the prediction time.
    - `members`: an optional lookup table. If it is given, the entities come from it and not from `table`.
    """

    table: TableSpec
    every: str
    where: Node | None = None
    members: TableSpec | None = None

    @property
    def condition(self) -> Node | None:
        """The condition that an entity must meet to get a prediction. It combines `members` and `where`."""
        return all_of(membership(self.members), self.where)


@dataclass(frozen=True)
class EmbeddingOptions:
    """Options for text embedding features, which compare text columns with each other and with `phrases`."""

    phrases: tuple[str, ...]
    model: str


@dataclass(frozen=True)
class SearchOptions:
    """The user's options for choosing and validating features. The function `discover` documents most of them.

    - `candidates`: the features to choose from, or None if the search should generate candidates itself.
    - `turned_down`: features that the user rejected, which must not be chosen again.
    - `test`: defines the holdout. It is a fraction of the rows, the time at which the holdout begins, or the name of a
      boolean column that marks the holdout's rows.
    """

    max_features: int = 12
    candidates: Mapping[str, Node] | None = None
    exclude: frozenset[str] = frozenset()
    turned_down: tuple[Node, ...] = ()
    monotone: Mapping[str, int] = field(default_factory=dict)
    test: float | str = HOLDOUT_SHARE
    refit: bool = True
    check: bool = True
    seed: int = 0
    meaning: EmbeddingOptions | None = None
    holidays: str | None = None


@dataclass(frozen=True)
class Question:
    """The prediction problem as the user defined it. It is saved with the model, for `refit` and `revise`.

    - `target`: a formula, or a column of the main table (the table with one row for each prediction).
    - `entity`, `weight`: names of columns in the main table.
    - `split`: how to split the rows for validation (by time or at random), or None to infer that from the data.
    - `unnamed`: lists "target" or "weight" if the user passed it as an array. It is then never read from new data.
    - `exposure`: a column that the target is proportional to, such as years insured. The model then predicts a rate.
    - `family`: for a rate or a count, the deviance used to fit and evaluate the model. It is None for any other target.
    - `closed`: a column with the time at which each label became known, or null if it is still unknown.
    - `tables`: the declared or inferred description of every table, including tables that no feature reads.
    - `columns`: the user's declarations about columns, by column name.
    """

    target: Node
    horizon: Duration | None = None
    label_delay: Duration | None = None
    entity: tuple[str, ...] = ()
    weight: str | None = None
    population: Population | None = None
    split: SplitName | None = None
    unnamed: tuple[str, ...] = ()
    exposure: str | None = None
    family: Family | None = None
    tables: tuple[TableSpec, ...] = ()
    columns: Mapping[str, Column] = field(default_factory=dict)
    search: SearchOptions = field(default_factory=SearchOptions)
    closed: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "target", as_target(self.target))

    @property
    def windows(self) -> list[Next]:
        """The distinct future windows that the target aggregates over."""
        return list(dict.fromkeys(part.window for part in aggregates_in(self.target) if isinstance(part.window, Next)))

    @property
    def period(self) -> Next | None:
        """The future time window that the target covers. If there are several, the one that ends last."""
        supplied = Next(self.horizon) if self.horizon else None
        return max(self.windows, key=lambda window: window.seconds_to_end, default=supplied)

    @property
    def lead(self) -> Duration | None:
        """The gap between the prediction time and the start of the future window that the target covers."""
        return self.period.after if self.period else None

    @property
    def own_columns(self) -> list[str]:
        """The columns that features must not use: row weight, exposure, and the time when observation ends."""
        ends = (part.table.observed_until for part in future_parts(self.target))
        return [name for name in (self.weight, self.exposure, *ends) if isinstance(name, str)]

    @property
    def fixed_ends(self) -> list[Aggregate]:
        """The target's aggregates over tables with one fixed `observed_until` time for all entities."""
        return [part for part in future_parts(self.target) if not isinstance(part.table.observed_until, str | None)]

    def is_own_past(self, feature: Node) -> bool:
        """Return whether a feature aggregates past values of the quantity that is predicted."""
        ahead = {(part.table.name, part.argument) for part in future_parts(self.target)}
        own = {Col(name) for name in columns_in(self.target)}
        return any((part.table.name, part.argument) in ahead or part.argument in own for part in aggregates_in(feature))

    @property
    def conditions(self) -> list[Node]:
        """The condition that an entity must meet to get a prediction, as a list of zero or one items."""
        return [self.population.condition] if self.population and self.population.condition else []


def future_parts(node: Node) -> list[Aggregate]:
    """Return the aggregates in a definition whose windows lie after the prediction time."""
    return [part for part in aggregates_in(node) if isinstance(part.window, Next)]
