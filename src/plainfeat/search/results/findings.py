"""The findings of a search or a fit. They are saved with the model, and hold no single row's data."""

from dataclasses import dataclass, field
from typing import Literal

from plainfeat.checks.statistics import FitStatistics
from plainfeat.errors import printable
from plainfeat.inference.findings import ColumnFinding, DataFinding, JoinFinding
from plainfeat.models.banding import Banding
from plainfeat.models.cycles import OffCycle
from plainfeat.models.histogram import Histogram
from plainfeat.models.intervals import Intervals
from plainfeat.models.maps import EffectMap
from plainfeat.models.metrics import Evaluation, GainLine, Score
from plainfeat.models.sources import InputValues

ReferenceRole = Literal["naive", "raw columns", "boosted trees"]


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


@dataclass(frozen=True)
class LeftOut:
    """One of the user's candidates that could not be used, with the reason."""

    name: str
    reason: str


@dataclass(frozen=True)
class Period:
    """A feature's behaviour in one period of the development rows, or in one fold if the rows have no time.

    present: the share of rows in which the feature has a value.
    strength: the slope of the outcome on the feature's effect. 1 is exactly as fitted, and 0 is no relation.
    """

    label: str
    present: float
    strength: float | None


@dataclass(frozen=True)
class FeatureFinding:
    """The evidence for one kept feature.

    adds: how much the cross-validated metric worsens without the feature.
    chosen_in: how many folds would choose it, or a near copy, from their training rows. None if the user included it.
    """

    name: str
    adds: float
    present: float
    chosen_in: int | None
    periods: tuple[Period, ...]

    @property
    def steady_in(self) -> int:
        """The number of periods in which the outcome moved in the direction of the fitted effect."""
        return sum(period.strength is not None and period.strength > 0 for period in self.periods)


@dataclass(frozen=True)
class Member:
    """A candidate in a group. `overlap` is its absolute rank correlation with the group's first member.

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
class FeatureGroups:
    """Groups of overlapping candidates, with their dendrogram. `correlations` and `merges` index into `names`.

    Each merge is (left, right, distance), and merge i makes the cluster numbered `len(names) + i`.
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
    """A reference model, such as the naive forecast, with its scores on the same holdout."""

    role: ReferenceRole
    label: str
    evaluation: Evaluation


@dataclass(frozen=True)
class CalibrationPoint:
    """The mean prediction and the mean outcome of at least ten holdout rows with similar predictions."""

    predicted: float
    actual: float
    rows: int


@dataclass(frozen=True)
class HoldoutResult:
    """The scores on the holdout. `label` describes those rows, as in "the latest 2 months"."""

    label: str
    evaluation: Evaluation
    references: tuple[Reference, ...]
    calibration: tuple[CalibrationPoint, ...]
    gains: tuple[GainLine, ...] = ()
    intervals: Intervals | None = None


@dataclass(frozen=True)
class TreeColumn:
    """One feature for trees. `levels` are the values of a category, and None for a number.

    share: its share of the trees' total importance, measured on validation rows.
    """

    name: str
    share: float
    is_raw: bool
    levels: tuple[bool | int | float | str, ...] | None = None


@dataclass(frozen=True)
class TreeFindings:
    """The findings of `find_features`, with the scores of boosted trees on the holdout that `label` describes."""

    columns: tuple[TreeColumn, ...]
    label: str = ""
    with_features: Evaluation | None = None
    on_raw_columns: Evaluation | None = None


@dataclass(frozen=True)
class Unused:
    """The best candidate from a column that no kept feature reads, or from such a table if `column` is None.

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
    """What `why_not`, `revise` and `refit` need. `looks` counts how often the holdout has been scored.

    unobserved_seconds: how long the target's log goes on after its `observed_until`, if that is one fixed time.
    """

    looks: int = 1
    unused: tuple[Unused, ...] = ()
    unobserved_seconds: float = 0.0


@dataclass(frozen=True)
class Descriptives:
    """Statistics of the training rows, for the report. They are empty for a model saved in format 1.

    sources: the usual values of each input to the features, by `source_key`.
    whole: the features whose values were all whole numbers. counts: those of them that were never negative.
    positive_share, banding: the outcome rate and the scorecard's bands, for a binary model.
    """

    sources: dict[str, InputValues] = field(default_factory=dict)
    whole: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    maps: dict[str, EffectMap] = field(default_factory=dict)
    positive_share: float | None = None
    banding: Banding | None = None


@dataclass(frozen=True)
class Findings:
    """The scores of a model, the evidence for its features, and what was left out.

    metric: the metric that is reported first. tried: the number of candidates.
    folding: the kind of cross-validation, in words. path: the cross-validated metric with 0, 1, 2, ... features.
    fresh: the scores on the holdout. refitted: whether the model was then fitted again on all rows.
    tables: each inferred declaration, in words. notes: anything else to know, such as rows that were dropped.
    fit_statistics: statistics of the fitted data, for drift and input checks. checks: what the checks at fit found.
    descriptives: statistics for the report. learned: the features whose tables a refit learns again.
    off_cycle: the days and hours on which the model fails, and which scoring refuses.
    protected: the columns that no feature may read. proxies: the features that are correlated with them.
    review: the holdout's scores by period and segment. provenance: when and from what the model was made.
    """

    metric: str
    rows: int
    tried: int
    folds: int
    folding: str
    refitted: bool
    fresh: HoldoutResult | None
    path: tuple[float | None, ...]
    features: tuple[FeatureFinding, ...]
    grouping: FeatureGroups
    columns: tuple[ColumnFinding, ...]
    left_out: tuple[LeftOut, ...] = ()
    assumed_known: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    fit_statistics: FitStatistics = field(default_factory=FitStatistics)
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


@dataclass(frozen=True)
class Representative:
    """A kept feature. `reasons` say in words why its group is more than noise."""

    name: str
    reasons: tuple[str, ...]
    histogram: Histogram | None = None


@dataclass(frozen=True)
class StructureFindings:
    """The findings of a search without a target. `rows` and `tried` count the rows and candidates that it used."""

    rows: int
    tried: int
    kept: tuple[Representative, ...]
    grouping: FeatureGroups
    columns: tuple[ColumnFinding, ...]
    left_out: tuple[LeftOut, ...] = ()
    tables: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
