"""What a model predicts and for whom, with the user's declarations and exclusions."""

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
# The share of the rows in the holdout by default, which is the usual one.
HOLDOUT_SHARE = 0.2


@dataclass(frozen=True)
class Population:
    """Who gets a prediction: the entities of `table` that pass `where`, at the start of `every` period.

    members: a lookup that lists the entities, in place of the records of `table`.
    """

    table: TableSpec
    every: str
    where: Node | None = None
    members: TableSpec | None = None

    @property
    def condition(self) -> Node | None:
        """The condition that an entity must meet: being a member, and passing `where`."""
        return all_of(membership(self.members), self.where)


@dataclass(frozen=True)
class EmbeddingOptions:
    """A request for features from text embeddings: the similarity between text columns, and to these phrases."""

    phrases: tuple[str, ...]
    model: str


@dataclass(frozen=True)
class SearchOptions:
    """The user's options for choosing and validating features. `discover` describes most of them.

    candidates: None if the search proposes its own. turned_down: features that must not be chosen again.
    test: the holdout, as a share of the rows, the time at which it begins, or a yes/no column that marks it.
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
    """The prediction problem as the user posed it. It is saved, so that `refit` and `revise` can start from it.

    `target` is a column of the rows, or a formula. `entity` and `weight` name columns of the rows.

    split: how the user asked for rows to be split, or None to read that from the data.
    unnamed: which of "target" and "weight" came as arrays. They are never read from a column of new rows.
    exposure: the rows' column that the target is in proportion to. The model then gives a rate for each unit of it.
    family: the deviance that a rate or a count is fitted and judged by, or None for any other target.
    closed: the rows' column that holds the time at which each label became known. It is empty for an open case.
    tables: every table's declaration, given or inferred, whether or not a feature reads the table.
    columns: what the user declared of columns, by name.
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
        """The future window that is predicted. If the target has several, it is the one that ends last."""
        supplied = Next(self.horizon) if self.horizon else None
        return max(self.windows, key=lambda window: window.seconds_to_end, default=supplied)

    @property
    def lead(self) -> Duration | None:
        """The lead time: from the prediction time to the start of `period`."""
        return self.period.after if self.period else None

    @property
    def own_columns(self) -> list[str]:
        """The rows' columns for weight, exposure and the end of observation, which no feature may read."""
        ends = (part.table.observed_until for part in future_parts(self.target))
        return [name for name in (self.weight, self.exposure, *ends) if isinstance(name, str)]

    @property
    def fixed_ends(self) -> list[Aggregate]:
        """The parts of the target whose `observed_until` is one time for all rows."""
        return [part for part in future_parts(self.target) if not isinstance(part.table.observed_until, str | None)]

    def is_own_past(self, feature: Node) -> bool:
        """Return whether a feature aggregates past values of the quantity that is predicted."""
        ahead = {(part.table.name, part.argument) for part in future_parts(self.target)}
        own = {Col(name) for name in columns_in(self.target)}
        return any((part.table.name, part.argument) in ahead or part.argument in own for part in aggregates_in(feature))

    @property
    def conditions(self) -> list[Node]:
        """The condition that an entity must meet to get a prediction, as a list that is empty if there is none."""
        return [self.population.condition] if self.population and self.population.condition else []


def future_parts(node: Node) -> list[Aggregate]:
    """Return the aggregates in a definition whose windows lie after the prediction time."""
    return [part for part in aggregates_in(node) if isinstance(part.window, Next)]
