"""Findings for a model's reviewer. They are saved with the model, and hold no statistic of fewer than ten rows."""

from dataclasses import dataclass

from plainfeat.models.metrics import Evaluation, Score


@dataclass(frozen=True)
class Segment:
    """One segment's mean prediction and mean outcome, with one of each for every class of a multiclass target.

    gap: predicted minus actual, with its interval, for the class in which they differ most.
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
    """The holdout's scores by period and by protected column, and the `biased` ones of the `examined` segments."""

    periods: Breakdown | None
    protected: tuple[Breakdown, ...]
    biased: tuple[Breakdown, ...]
    examined: int


@dataclass(frozen=True)
class Proxy:
    """A kept feature that is associated with a protected column. `strength` is a correlation, from 0 to 1."""

    column: str
    feature: str
    strength: float


@dataclass(frozen=True)
class Extent:
    """The size and time span of a table or of one part of the split. A part also has its mean outcome."""

    name: str
    rows: int
    first: str | None = None
    last: str | None = None
    outcome: tuple[float, ...] = ()


@dataclass(frozen=True)
class Provenance:
    """When a model was made (the date in UTC) and from what. `own_features` are those that the user gave."""

    made_on: str
    version: str
    tables: tuple[Extent, ...]
    split: tuple[Extent, ...]
    own_features: tuple[str, ...]
