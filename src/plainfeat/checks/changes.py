"""What a drift check finds: one change, with its sentence and the figures for its chart."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from plainfeat.models.metrics import Score

ChangeKind = Literal["shift", "missing", "unseen", "scale", "events", "coverage", "accuracy"]


@dataclass(frozen=True)
class Shares:
    """The share of the rows under each label, at fit and now. 0 stands for fewer than ten rows."""

    labels: tuple[str, ...]
    usual: tuple[float, ...]
    now: tuple[float, ...]


@dataclass(frozen=True)
class Series:
    """A level for each period, by the ISO time of its start."""

    label: str
    starts: tuple[str, ...]
    values: tuple[float, ...]
    usual: float
    since: str | None


@dataclass(frozen=True)
class Scores:
    label: str
    usual: Score
    now: Score


@dataclass(frozen=True, repr=False)
class Change:
    """subject: the feature's or table's name, or the metric's. features: those whose meaning it moves.

    since: about when it began, for a jump in events.
    """

    kind: ChangeKind
    subject: str
    features: tuple[str, ...]
    sentence: str
    chart: Shares | Series | Scores | None = None
    since: date | None = None

    def __repr__(self) -> str:
        return f"Change({self.kind!r}, {self.subject!r}: {self.sentence!r})"
