"""What a model's reviewer asks for. It is saved with the model, and holds no statistic of fewer than ten rows."""

from dataclasses import dataclass

from plainfeat.models.metrics import Evaluation, Score


@dataclass(frozen=True)
class Segment:
    """`predicted` and `actual` are averages, with one for each class where there are more than two.

    gap: predicted less actual, with its interval, for the class in which they differ most.
    """

    label: str
    predicted: tuple[float, ...]
    actual: tuple[float, ...]
    gap: Score
    evaluation: Evaluation


@dataclass(frozen=True)
class Breakdown:
    column: str
    segments: tuple[Segment, ...]


@dataclass(frozen=True)
class HoldoutReview:
    """The held-out rows by period and by each protected column. `biased` has a few of the `examined` segments."""

    periods: Breakdown | None
    protected: tuple[Breakdown, ...]
    biased: tuple[Breakdown, ...]
    examined: int


@dataclass(frozen=True)
class Proxy:
    """A kept feature, by its name, that goes with a protected column. `strength` is a correlation, from 0 to 1."""

    column: str
    feature: str
    strength: float


@dataclass(frozen=True)
class Extent:
    """A table, or a part of the rows, with its first and last time and, for rows, their average outcome."""

    name: str
    rows: int
    first: str | None = None
    last: str | None = None
    outcome: tuple[float, ...] = ()


@dataclass(frozen=True)
class Provenance:
    """made_on: the date in UTC. own_features: those that the user gave, and no search chose."""

    made_on: str
    version: str
    tables: tuple[Extent, ...]
    split: tuple[Extent, ...]
    own_features: tuple[str, ...]
