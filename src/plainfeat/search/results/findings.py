"""What a search or a fit found, beside the model itself. It is saved with the model, and holds no row's data."""

from dataclasses import dataclass, field
from typing import Literal

from plainfeat.checks.statistics import FitStatistics
from plainfeat.errors import printable
from plainfeat.inference.findings import ColumnFinding, DataFinding, JoinFinding
from plainfeat.models.cycles import OffCycle
from plainfeat.models.descriptives import Descriptives
from plainfeat.models.gains import GainLine
from plainfeat.models.intervals import Intervals
from plainfeat.models.metrics import Evaluation
from plainfeat.search.results.review import HoldoutReview, Provenance, Proxy

ReferenceRole = Literal["naive", "raw columns", "boosted trees"]


@dataclass(frozen=True)
class LeftOut:
    """One of the user's candidates that could not be used, with the reason."""

    name: str
    reason: str


@dataclass(frozen=True)
class Period:
    """A feature over one stretch of the development rows, or one fold where there is no time.

    strength: how strongly the outcome follows the feature's effect there; 1 is just as fitted, 0 is not at all.
    """

    label: str
    present: float
    strength: float | None


@dataclass(frozen=True)
class FeatureFinding:
    """adds: how much the metric worsens on the development folds without the feature.

    chosen_in: how many folds, on their training rows alone, would pick it or an overlapping candidate for
    its place. None for a feature that the user fixed.
    """

    name: str
    adds: float
    present: float
    chosen_in: int | None
    periods: tuple[Period, ...]

    @property
    def steady_in(self) -> int:
        """The periods in which the outcome followed the effect."""
        return sum(period.strength is not None and period.strength > 0 for period in self.periods)


@dataclass(frozen=True)
class Member:
    """overlap: its rank correlation with the group's first member, without sign.

    would_add: the share of the remaining error that it would remove beside the kept features.
    """

    name: str
    sentence: str
    kept: bool
    overlap: float
    would_add: float | None = None


@dataclass(frozen=True)
class Group:
    """Candidates that overlap. The first member is the chosen one; the rest are its runners-up."""

    name: str
    members: tuple[Member, ...]

    @property
    def chosen(self) -> str:
        return self.members[0].name

    @property
    def runners_up(self) -> list[str]:
        return [member.name for member in self.members[1:]]


@dataclass(frozen=True, repr=False)
class Grouping:
    """`correlations` and `merges` refer to `names` by position.

    Each merge is (left, right, distance); merge i makes the cluster numbered `len(names) + i`.
    """

    groups: tuple[Group, ...] = ()
    names: tuple[str, ...] = ()
    correlations: tuple[tuple[float, ...], ...] = ()
    merges: tuple[tuple[int, int, float], ...] = ()

    def __len__(self) -> int:
        return len(self.groups)

    def __getitem__(self, index: int) -> Group:
        return self.groups[index]

    def __repr__(self) -> str:
        lines = []
        for group in self.groups:
            lines.append(group.name)
            for position, member in enumerate(group.members):
                overlap = f" (overlap {member.overlap:.2f})" if position else ""
                lines.append(f"  {'-' if position else '*'} {member.name}: {member.sentence}{overlap}")
        return "\n".join(map(printable, lines))


@dataclass(frozen=True)
class Reference:
    """Another way to predict, scored on the same fresh rows."""

    role: ReferenceRole
    label: str
    evaluation: Evaluation


@dataclass(frozen=True)
class CalibrationPoint:
    """The average prediction and outcome of at least ten fresh rows with similar predictions."""

    predicted: float
    actual: float
    rows: int


@dataclass(frozen=True)
class FreshResult:
    """The one look at rows that the search never saw. `label` reads after "On": "the latest 2 months"."""

    label: str
    evaluation: Evaluation
    references: tuple[Reference, ...]
    calibration: tuple[CalibrationPoint, ...]
    gains: tuple[GainLine, ...] = ()
    intervals: Intervals | None = None


@dataclass(frozen=True)
class TreeColumn:
    """One feature as trees get it. `levels` are the values that a category keeps apart, and None for a number.

    share: its part of all that the trees' splits gained, on rows that they did not see.
    """

    name: str
    share: float
    is_raw: bool
    levels: tuple[bool | int | float | str, ...] | None = None


@dataclass(frozen=True)
class TreeFindings:
    """What `find_features` adds. The scores are those of boosted trees on the fresh rows, which `label` names."""

    columns: tuple[TreeColumn, ...]
    label: str = ""
    with_features: Evaluation | None = None
    on_raw_columns: Evaluation | None = None


@dataclass(frozen=True)
class Unused:
    """The best candidate from a column, or with no `column` from a table, that no kept feature reads.

    alone, beside: the share of the error that it would remove by itself, and beside the kept features.
    closest: the kept feature that it overlaps most.
    """

    table: str | None
    column: str | None
    sentence: str
    alone: float
    beside: float
    closest: str | None = None
    overlap: float = 0.0


@dataclass(frozen=True)
class SearchRecord:
    """looks: how often the fresh rows have been scored. unused: what the search passed over.

    unobserved_seconds: how far the target's log went on after its `observed_until`, where that is one time.
    """

    looks: int = 1
    unused: tuple[Unused, ...] = ()
    unobserved_seconds: float = 0.0


@dataclass(frozen=True)
class Findings:
    """metric: the one that leads. tried: the number of candidates.

    folding: how the development rows were folded, in words. path: the metric on the folds with 0, 1, 2, ...
    of the kept features. refitted: whether the effects were fitted again on all rows after the fresh look.
    tables: each declaration that was inferred, in words. notes: what else the user should know, such as rows
    that were dropped. norms: what drift and coverage compare with.
    checks: what the checks at fit found. descriptives: what the report needs to know of the fitted rows.
    learned: the features whose tables a refit learns again. record: for `why_not`, `revise` and `refit`.
    off_cycle: the days and hours on which the model doesn't hold, and which scoring refuses.
    protected: the columns that no feature may read, and proxies: the features that go with them, the closest first.
    review: the held-out rows by period and segment. provenance: when, how and from what the model was made.
    """

    metric: str
    rows: int
    tried: int
    folds: int
    folding: str
    refitted: bool
    fresh: FreshResult | None
    path: tuple[float | None, ...]
    features: tuple[FeatureFinding, ...]
    grouping: Grouping
    columns: tuple[ColumnFinding, ...]
    left_out: tuple[LeftOut, ...] = ()
    assumed_known: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    norms: FitStatistics = field(default_factory=FitStatistics)
    checks: tuple[DataFinding, ...] = ()
    descriptives: Descriptives = field(default_factory=Descriptives)
    learned: tuple[str, ...] = ()
    joins: tuple[JoinFinding, ...] = ()
    for_trees: TreeFindings | None = None
    record: SearchRecord | None = None
    off_cycle: tuple[OffCycle, ...] = ()
    protected: tuple[str, ...] = ()
    proxies: tuple[Proxy, ...] = ()
    review: HoldoutReview | None = None
    provenance: Provenance | None = None
