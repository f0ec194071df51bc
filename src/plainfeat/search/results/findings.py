"""The findings of a search or a fit. They are saved with the model, and contain no data about individual rows."""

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
    """The mean prediction and the mean outcome in one segment of the rows, such as one region.

    For a multiclass target, `predicted` and `actual` have one value per class. `gap` is predicted minus actual, with
    its confidence interval, for the class in which they differ most.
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
    """The model's metrics on subsets of the holdout.

    - `periods`: the metrics in each period of time.
    - `protected`: the metrics for each value of each protected column, such as sex.
    - `biased`: the groups of rows in which the predictions are significantly too high or too low.
    - `examined`: how many groups were tested for bias.
    """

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
    """The size and time span of a table, or of a split such as the holdout. Only a split has a mean `outcome`."""

    name: str
    rows: int
    first: str | None = None
    last: str | None = None
    outcome: tuple[float, ...] = ()


@dataclass(frozen=True)
class Provenance:
    """When a model was made (the UTC date), and from what data. `own_features` lists the user's own features."""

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
    """How a feature behaves in one period of the training data, or in one fold if the rows have no time.

    - `present`: the share of rows in which the feature has a value.
    - `strength`: the slope in a regression of the outcome on the feature's fitted effect. 1 means that the effect is
      exactly as fitted, and 0 means that there is no relation.
    """

    label: str
    present: float
    strength: float | None


@dataclass(frozen=True)
class FeatureFinding:
    """The evidence for one kept feature.

    - `adds`: how much the cross-validated metric worsens without the feature.
    - `chosen_in`: how many cross-validation folds would choose this feature, or a near copy of it, using only their
      training rows. It is None if the user forced the feature into the model.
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
    """One candidate feature in a group of similar candidates.

    - `overlap`: the candidate's absolute rank correlation with the group's first member.
    - `would_add`: the share of the model's remaining error that would be removed by adding this candidate to the model.
    """

    name: str
    sentence: str
    kept: bool
    overlap: float
    would_add: float | None = None


@dataclass(frozen=True)
class Group:
    """A group of highly correlated candidate features. The first was chosen, and the rest are its runners-up."""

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
    """Groups of highly correlated candidate features, with the dendrogram that formed the groups.

    - `correlations`: a matrix whose rows and columns are in the order of `names`.
    - `merges`: the steps of the dendrogram, each as (left cluster, right cluster, distance). As in SciPy, a cluster
      number below `len(names)` is an index into `names`, and merge i creates cluster `len(names) + i`.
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
    """One input feature for boosted trees.

    - `share`: its share of the trees' total feature importance, measured on validation rows.
    - `levels`: its possible values if it is categorical, or None if it is numeric.
    """

    name: str
    share: float
    is_raw: bool
    levels: tuple[bool | int | float | str, ...] | None = None


@dataclass(frozen=True)
class TreeFindings:
    """The findings of `find_features`: the features, and the holdout scores of boosted trees with and without them.

    `label` describes the holdout rows in words, as in "the latest 2 months".
    """

    columns: tuple[TreeColumn, ...]
    label: str = ""
    with_features: Evaluation | None = None
    on_raw_columns: Evaluation | None = None


@dataclass(frozen=True)
class Unused:
    """The best candidate feature from an unused column, or from a whole unused table if `column` is None.

    - `alone`: the share of the error that the candidate would remove as the only feature.
    - `beside`: the share of the remaining error that it would remove if it were added to the model's features.
    - `closest`: the name of the model's feature that is most correlated with it.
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
    """Facts about a search that are saved for later calls to `why_not`, `revise` and `refit`.

    - `looks`: how many times the holdout has been scored.
    - `unobserved_seconds`: the time from the declared end of observation (`observed_until`) to the last record in the
      target's event log. It is measured only if `observed_until` is one fixed time.
    """

    looks: int = 1
    unused: tuple[Unused, ...] = ()
    unobserved_seconds: float = 0.0


@dataclass(frozen=True)
class Descriptives:
    """Statistics of the training rows, for the report. They are empty for a model saved in file format 1.

    - `sources`: the typical values of each input that the features read, keyed by `source_key`.
    - `whole`: the features whose values were all whole numbers.
    - `counts`: the features in `whole` that were never negative.
    - `positive_share`, `banding`: for a binary model, the share of positive rows, and the scorecard's bins.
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

    - `metric`: the metric that is reported first.
    - `tried`: the number of candidate features that were tried.
    - `folding`: the kind of cross-validation, in words.
    - `refitted`: whether the model was fitted again on all rows after the holdout was scored.
    - `fresh`: the scores on the holdout.
    - `path`: the cross-validated metric with 0, 1, 2, ... features.
    - `tables`: sentences that state what was inferred about the tables because the user did not declare it.
    - `notes`: other messages for the user, such as which rows were dropped.
    - `fit_statistics`: statistics of the training data, used to check new data for drift and bad input.
    - `checks`: the results of the data checks that ran during the fit.
    - `descriptives`: descriptive statistics for the report.
    - `learned`: the features with a learned lookup table, such as a target encoding, that a refit learns again.
    - `off_cycle`: the days and hours on which the model predicts badly. Scoring refuses those prediction times.
    - `protected`: the columns that no feature may read.
    - `proxies`: the features that are correlated with a protected column.
    - `review`: the holdout's scores by period and by segment.
    - `provenance`: when, and from what data, the model was made.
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
    """The feature that represents a group of similar candidates, in an unsupervised search.

    `reasons` say in words why the group shows real structure in the data and not just noise.
    """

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
