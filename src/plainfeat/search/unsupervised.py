"""Unsupervised feature selection: one readable feature for each group of candidates that shows structure.

A column shows structure if it is multimodal, persists over time, or depends on another column.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import chdtri, ndtri, xlogy

from plainfeat.definitions.columns import ID_KINDS
from plainfeat.definitions.nodes import Aggregate, Call, Node, TableSpec, one_window_earlier, tables_in
from plainfeat.definitions.windows import SamePeriod, SteppedWindow
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import value_words
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import rank_correlation, sample_of
from plainfeat.models.bases import FEWEST_ROWS, Floats, Indices, as_numbers
from plainfeat.models.fit.knots import round_within
from plainfeat.models.histogram import histogram_of
from plainfeat.progress import Progress
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, name_for
from plainfeat.search.learning import Learner
from plainfeat.search.patterns.protocol import WEAK_CORRELATION
from plainfeat.search.patterns.rows.columns import raw_candidates
from plainfeat.search.proposals import Proposals, UsersCandidates
from plainfeat.search.results.findings import LeftOut, Representative, StructureFindings
from plainfeat.search.results.grouping import GROUP_DISTANCE, distances_between, group_members, named_for_report
from plainfeat.search.selection.binning import Binned, binned_in_chunks, overlap
from plainfeat.search.selection.pool import interleaved
from plainfeat.search.selection.stepwise import single_threaded_blas
from plainfeat.search.steering import Steering
from plainfeat.search.validation.holdout import FEWEST_DEVELOPMENT_ROWS, usable_rows
from plainfeat.thresholds import FEWEST_FOR_A_SHAPE

# The significance level for each kind of test for structure, such as a test for two peaks. It is family-wise: it covers
# all the columns of a table together.
_FALSE_ALARM = 0.002
# Sliding windows search a column's histogram for a dip between two peaks. The window widths are the column's range
# divided by each of `_WINDOWS`. Each step moves a window by its width divided by `_STEPS`.
_WINDOWS, _STEPS = (4, 6, 9, 14, 22), 3
# For the multiple-comparison correction: the search for a dip in one column's histogram is equivalent to this many
# independent tests. The number was measured on uniform random data.
_TRIES_AT_A_VALLEY = 200
# A dip between two peaks of a histogram counts only if its height is at most this share of the lower peak's height.
_SHALLOWEST = 0.8
# A dip in a histogram with a z-score below this is not even weak evidence of separate peaks.
_FAINTEST = 2.5
# When looking for peaks, this share of a column's lowest values and of its highest values is ignored, so that outliers
# don't make the histogram's bins too wide.
_TAIL = 0.005
# Dependence tests cut each column into at most `_MOST_BANDS` quantile bins, and run in batches of `_COLUMNS_AT_ONCE`.
_MOST_BANDS, _COLUMNS_AT_ONCE = 6, 64
# Two clusters of columns are not merged if they are this many times as far from each other as the columns within each
# cluster are.
_APART = 3.0
# One feature is chosen to represent each group of similar features. To favour readable ones, each feature's score is
# lowered by this number times its reading cost (how hard it is to read).
_PLAINNESS = 0.1
NOTHING_FOUND = (
    "No structure was found: no column falls into separate peaks, depends on another, or persists over time by more "
    "than chance. Clusters in this data would be arbitrary."
)


@dataclass(frozen=True)
class Valley:
    """A dip between two peaks in a histogram. `depth` runs from 0 (no dip) to 1 (no rows between the peaks)."""

    at: float
    depth: float
    z: float

    def is_beyond_chance(self, columns_tried: int) -> bool:
        return bool(self.z > -ndtri(_FALSE_ALARM / (columns_tried * _TRIES_AT_A_VALLEY)))


def _valley_in(numbers: Floats) -> Valley | None:
    """Return the most significant dip between two peaks in the histogram of `numbers`, or None if there is none."""
    present = np.sort(numbers[~np.isnan(numbers)])
    if len(present) < 2 * FEWEST_ROWS:
        return None
    low, middle, high = present[(np.array([_TAIL, 0.5, 1 - _TAIL]) * (len(present) - 1)).round().astype(np.intp)]
    if not 0 < high - low < math.inf:
        return None
    edges, rows_below = _smoothed_counts(present)
    best_z, found = _FAINTEST, None
    # The peaks of a skewed amount often show only on a logarithmic scale.
    spacings: list[Callable[..., Floats]] = [np.linspace, np.geomspace]
    for spaced in spacings if low > 0 and high > 4 * middle else spacings[:1]:
        for windows in _WINDOWS:
            stops = spaced(low, high, windows * _STEPS + 1)
            below = np.interp(stops, edges, rows_below)
            rows = below[_STEPS:] - below[:-_STEPS]
            peaks = np.minimum(np.maximum.accumulate(rows), np.maximum.accumulate(rows[::-1])[::-1])
            # Anscombe's transform, sqrt(count + 3/8), gives every Poisson count a standard deviation of about 0.5.
            z = math.sqrt(2) * (np.sqrt(peaks + 0.375) - np.sqrt(rows + 0.375)) * (rows <= _SHALLOWEST * peaks)
            if z.max() > best_z:
                place, best_z = int(z.argmax()), float(z.max())
                at = float(stops[place : place + _STEPS + 1].mean())
                found = Valley(at, float(1 - rows[place] / peaks[place]), best_z)
    return found


def _smoothed_counts(rising: Floats) -> tuple[Floats, Floats]:
    """Return the x and y coordinates of the cumulative count of the sorted values `rising`.

    Tied values are spread over a small interval. Otherwise the gaps between rounded values would look like dips.
    """
    values, counts = np.unique(rising, return_counts=True)
    gaps = np.diff(values)
    reach = np.minimum(gaps, 1.5 * np.median(gaps)) / 2
    edges = np.column_stack([values - np.append(reach[0], reach), values + np.append(reach, reach[-1])])
    return edges.ravel(), np.column_stack([counts.cumsum() - counts, counts.cumsum()]).ravel().astype(np.float64)


def _persistence(now: pl.Series, earlier: pl.Series, columns_tried: int) -> float:
    """Return an aggregate's rank correlation with its own value one time window earlier.

    Return 0 if the correlation is weak or not significant.
    """
    pairs, correlation = int((now.is_not_null() & earlier.is_not_null()).sum()), rank_correlation(now, earlier)
    # The factor of 1.2 allows for ties, which make chance correlations larger than the normal approximation says.
    by_chance = -1.2 * ndtri(_FALSE_ALARM / columns_tried) / math.sqrt(max(pairs, 1))
    return correlation if correlation > max(by_chance, WEAK_CORRELATION) else 0.0


def _dependences(members: Sequence[Binned]) -> Floats:
    """Return a matrix of the mutual information between each pair of features, converted to a correlation (0 to 1).

    An entry is 0 if the dependence is weak, or if a G-test finds it not significant. The test uses binned values, so it
    detects a dependence of any shape, and works for categories too.
    """
    found = np.zeros((len(members), len(members)))
    if len(members) < 2:
        return found
    height = len(members[0].sampled_codes)
    bands = int(np.clip(math.sqrt(height / 10), 2, _MOST_BANDS))
    marks = np.concatenate([_bands_of(member, bands) == np.arange(bands)[:, None] for member in members])
    marks = marks.astype(np.float32)
    limits = chdtri(np.arange(1, bands**2 + 1), _FALSE_ALARM / math.comb(len(members), 2))
    for start in range(0, len(members), _COLUMNS_AT_ONCE):
        block = marks[start * bands : (start + _COLUMNS_AT_ONCE) * bands]
        tables = (block @ marks[start * bands :].T).reshape(len(block) // bands, bands, -1, bands).astype(np.float64)
        left, right, rows = tables.sum(axis=3), tables.sum(axis=1), tables.sum(axis=(1, 3))
        margins = xlogy(left, left).sum(axis=1) + xlogy(right, right).sum(axis=2)
        evidence = 2 * (xlogy(tables, tables).sum(axis=(1, 3)) - margins + xlogy(rows, rows))
        freedom = np.maximum(((left > 0).sum(axis=1) - 1) * ((right > 0).sum(axis=2) - 1), 1)
        strength = np.sqrt(1 - np.exp(-np.maximum(evidence - freedom, 0) / np.maximum(rows, 1)))
        is_real = (evidence > limits[freedom - 1]) & (strength >= WEAK_CORRELATION)
        found[start : start + _COLUMNS_AT_ONCE, start:] = strength * is_real
    found = np.triu(found, 1)
    return found + found.T


def _bands_of(member: Binned, bands: int) -> np.ndarray:
    """Return each sampled row's bin, from 0 to `bands` - 1, or -1 if missing. Rare categories share the last bin."""
    by_code = np.minimum(np.arange(len(member.counts)), bands - 1) if member.levels else member.quantile_bands(bands)
    return np.where(member.is_present, by_code, -1)[member.sampled_codes]


@dataclass(frozen=True, eq=False)
class Signs:
    """The evidence that one candidate feature has structure, without looking at any other feature.

    - `valley`: a significant dip between two peaks in its histogram, if there is one.
    - `persistence`: its rank correlation with its own value one time window earlier.
    - `hints_at_peaks`: whether its histogram has a dip, even if that dip is not significant.
    """

    member: Binned
    valley: Valley | None = None
    persistence: float = 0.0
    hints_at_peaks: bool = False

    @classmethod
    def of(cls, member: Binned, values: pl.Series, learner: Learner, tried: int) -> Self:
        node = member.candidate.node
        if member.levels or member.curves:
            return cls(member)
        if isinstance(node, Aggregate) and isinstance(node.window, SteppedWindow):
            (earlier,) = learner.batch.values([one_window_earlier(node)])
            return cls(member, persistence=_persistence(values, earlier, tried))
        valley = _valley_in(as_numbers(values))
        return cls(member, valley if valley and valley.is_beyond_chance(tried) else None, 0.0, valley is not None)

    @property
    def strength(self) -> float:
        return self.valley.depth if self.valley else self.persistence * self.member.present


@dataclass(frozen=True, eq=False)
class Overlapping:
    """A group of highly correlated candidate features. The first of the `members` represents the group.

    `partner` is the feature outside the group that is most strongly related to that first member.
    """

    members: tuple[Signs, ...]
    partner: Binned | None
    dependence: float

    @property
    def leader(self) -> Binned:
        return self.members[0].member

    @property
    def strength(self) -> float:
        """The representative feature's own strength of structure, plus its dependence on `partner`."""
        return self.members[0].strength + self.dependence


def _signs_of(candidates: list[Candidate], learner: Learner) -> list[Signs]:
    pairs = (pair for chunk in binned_in_chunks(candidates, learner) for pair in zip(*chunk, strict=True))
    return [Signs.of(member, values, learner, len(candidates)) for member, values in pairs]


def _overlapping_groups(tested: Sequence[Signs]) -> list[Overlapping]:
    """Cluster the candidates that show any structure, such as two peaks. Pick one to represent each cluster."""
    links = _dependences([signs.member for signs in tested])
    # Ignore dependence between aggregates of the same table, because it appears even if the records are random. For
    # example, a customer with more visits also tends to have a more recent last visit.
    sources = np.array([_source(signs.member.candidate.node) for signs in tested], np.str_)
    links[(sources[:, None] == sources) & (sources != "")] = 0
    places = [place for place, signs in enumerate(tested) if signs.strength or links[place].any()]
    shown, links = [tested[place] for place in places], links[np.ix_(places, places)]
    overlaps, distances = distances_between([signs.member for signs in shown])
    groups = []
    for inside in _clusters(distances, sources[places] == ""):
        outward = links[inside]
        outward[:, inside] = 0
        merits = [
            shown[place].strength + own.max() + overlaps[place, inside].mean() - _PLAINNESS * shown[place].member.cost
            for place, own in zip(inside, outward, strict=True)
        ]
        order = np.argsort(-np.round(merits, 2), kind="stable")
        links_out = outward[order[0]]
        partner = shown[int(links_out.argmax())].member if links_out.any() else None
        groups.append(Overlapping(tuple(shown[inside[index]] for index in order), partner, float(links_out.max())))
    return groups


def _source(node: Node) -> str:
    return next((f"table {table.stored.name}" for table in tables_in(node) if table.role != "lookup"), "")


def _clusters(distances: Floats, is_column: np.ndarray) -> list[list[int]]:
    """Cluster the features by average linkage, and return the indices of the features in each cluster.

    Two tight clusters of raw columns are kept separate if the distance between them is far larger than the distances
    within each. Each cluster may then be worth a feature of its own.
    """
    from scipy.cluster.hierarchy import linkage

    count = len(distances)
    # For each node of the dendrogram, a list of the clusters under that node. A cluster is a pair: its feature indices,
    # and the distance at which its last merge happened.
    below = [[([place], 0.0)] for place in range(count)]
    for left, right, distance, _ in linkage(distances[np.triu_indices(count, 1)], "average") if count > 1 else ():
        parts = below[int(left)] + below[int(right)]
        are_tight = all(len(places) > 1 and _APART * max(width, 0.005) < distance for places, width in parts)
        joined = sorted(place for places, _ in parts for place in places)
        stay_apart = distance > GROUP_DISTANCE or (are_tight and is_column[joined].all())
        below.append(parts if stay_apart else [(joined, float(distance))])
    return sorted(places for places, _ in below[-1]) if below else []


def find_structure(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> tuple[dict[str, Candidate], StructureFindings]:
    """Select features that show structure, such as clusters, without using a target."""
    if len(problem) < FEWEST_DEVELOPMENT_ROWS:
        raise PlainfeatError(f"Finding structure needs at least {FEWEST_DEVELOPMENT_ROWS} rows; got {len(problem)}.")
    progress("Reading the columns", 0, 2)
    everything = np.arange(len(problem))
    proposals = (Proposals if steering.candidates is None else UsersCandidates)(problem, everything, tables, steering)
    included, candidates = proposals.included(), _plain_candidates(proposals)
    rows = _independent_rows(problem, usable_rows(problem, everything, (c.node for c in candidates)), steering.seed)
    learner = Learner(problem, rows, steering.seed)
    progress("Looking for structure", 1, 2)
    with single_threaded_blas():
        users = _signs_of(included, learner)
        tested = [signs for signs in _signs_of(candidates, learner) if signs.member.varies]
        groups = _overlapping_groups(tested)
    worthy = _worth_keeping(groups)
    chosen = _choose(worthy, [signs.member for signs in users], steering.max_features - len(users))

    leaders = [*(signs.member for signs in users), *(group.leader for group in chosen)]
    rankings = ([signs.member for signs in group.members] for group in dict.fromkeys([*chosen, *groups]))
    named = named_for_report(leaders, interleaved(rankings))
    kept = dict(zip(named, (leader.candidate for leader in leaders), strict=False))
    reasons = [("you included it",)] * len(users) + [_reasons(group) for group in chosen]
    histograms = [
        None if leader.levels or leader.curves else histogram_of(as_numbers(values))
        for leader, values in zip(leaders, learner.values(list(kept.values())), strict=True)
    ]
    notes = [] if worthy else [NOTHING_FOUND]
    if len(leaders) == steering.max_features and len(worthy) > len(chosen):
        notes.append(f"{len(worthy)} groups show structure. Raise max_features to keep more of them.")
    if len(rows) < len(problem):
        notes.append(f"The search looked at {len(rows):,} of the {len(problem):,} rows.")
    findings = StructureFindings(
        rows=len(rows),
        tried=len({candidate.node for candidate in (*included, *candidates)}),
        kept=tuple(map(Representative, kept, reasons, histograms)),
        grouping=group_members(named, list(kept)),
        columns=tuple(proposals.columns()),
        left_out=(*proposals.left_out, *_passed_over(tested, groups, worthy, leaders)),
        notes=(*problem.notes, *notes),
    )
    return kept, findings


def _plain_candidates(proposals: UsersCandidates) -> list[Candidate]:
    """Return the candidates to test for structure: raw columns, simple aggregates and the user's own features.

    Generated formulas are left out. For example, `a / b` is always related to `a`, and that relation would be mistaken
    for structure in the data.
    """
    columns = raw_candidates([profile for profile in proposals.profiles() if profile.kind not in ID_KINDS])
    nodes = {candidate.node for candidate in columns}
    return [
        seed for seed in proposals.seeds() if seed.name is not None or seed.node in nodes or _is_a_measurement(seed)
    ]


def _is_a_measurement(candidate: Candidate) -> bool:
    if isinstance(node := candidate.node, Aggregate):
        # Totals over all history are left out. They mostly measure how long an entity has existed. Also, their
        # stability over time can't be tested, because that test needs a previous window.
        is_a_state = node.function == "latest" and (candidate.is_category or node.table.role == "versions")
        is_timely = isinstance(node.window, SteppedWindow) or is_a_state or node.function == "time_since_latest"
        is_plain = candidate.cost < 2 * costs.COLUMN and not isinstance(node.window, SamePeriod)
        return node.where is None and is_timely and (is_plain or is_a_state)
    return isinstance(node, Call) and node.operation == "closeness_to"


def _independent_rows(problem: Problem, rows: Indices, seed: int) -> Indices:
    """Sample one row for each entity if there are enough entities, since one entity's rows are not independent."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    one_each = shuffled[np.unique(problem.entities[shuffled], return_index=True)[1]]
    rows = np.sort(one_each) if len(one_each) >= FEWEST_FOR_A_SHAPE else rows
    return np.asarray(rows[sample_of(len(rows))])


def _worth_keeping(groups: list[Overlapping]) -> list[Overlapping]:
    """Return the groups of correlated features that are worth keeping.

    If no group's representative feature is multimodal, all groups are kept. Otherwise a group is kept only if any of
    its features has a dip in its histogram, or if its representative shows structure: it persists over time, or it
    depends on a feature outside the group.
    """
    has_peaks = any(group.members[0].valley for group in groups)
    return [g for g in groups if g.strength or not has_peaks or any(signs.hints_at_peaks for signs in g.members)]


def _choose(groups: list[Overlapping], included: list[Binned], most: int) -> list[Overlapping]:
    """Choose up to `most` groups greedily, starting with the group that shows the clearest structure.

    A group scores less if it is correlated with an `included` feature or with a group that is already chosen.
    """
    overlaps = {group: max((overlap(group.leader, own) for own in included), default=0.0) for group in groups}
    overlaps = {group: share for group, share in overlaps.items() if share <= 1 - GROUP_DISTANCE}
    chosen: list[Overlapping] = []
    while overlaps and len(chosen) < most:
        best = max(
            overlaps, key=lambda group: ((group.strength + 0.1) * (1 - overlaps[group] ** 2), len(group.members))
        )
        chosen.append(best)
        subject = best.leader.candidate.subject
        overlaps = {
            group: max(share, overlap(group.leader, best.leader))
            for group, share in overlaps.items()
            if group.leader.candidate.subject != subject
        }
    return chosen


def _reasons(group: Overlapping) -> tuple[str, ...]:
    signs, reasons = group.members[0], []
    if signs.valley:
        means = signs.member.means[signs.member.is_present & (signs.member.counts > 0)]
        where = value_words(round_within(signs.valley.at, float(np.subtract(*np.quantile(means, [0.9, 0.1]))) / 10))
        reasons.append(f"its values fall into separate peaks, with few rows near {where}")
    if signs.persistence:
        reasons.append(f"it persists from one window to the next (rank correlation {signs.persistence:.2f})")
    if group.partner:
        reasons.append(f"it goes with {phrase(group.partner.candidate.node)} (strength {group.dependence:.2f})")
    if len(group.members) > 1:
        others = len(group.members) - 1
        whom = phrase(group.members[1].member.candidate.node) if others == 1 else f"{others} similar candidates"
        reasons.append(f"it stands for {whom} too")
    return tuple(reasons)


def _passed_over(
    tested: list[Signs], groups: list[Overlapping], worthy: list[Overlapping], leaders: list[Binned]
) -> list[LeftOut]:
    """Return why each column or user-supplied candidate was left out.

    Generated aggregates are not listed, because there are too many.
    """
    reasons = dict.fromkeys(tested, "no sign of structure")
    for group in groups:
        for signs in group.members:
            reasons[signs] = "" if group in worthy else "only near-copies of each other, with no peaks"
    kept = {leader.candidate.node for leader in leaders}
    return [
        LeftOut(candidate.name or name_for(candidate.node, ()), reason)
        for signs, reason in reasons.items()
        if reason
        and (candidate := signs.member.candidate).node not in kept
        and (candidate.name is not None or not isinstance(candidate.node, Aggregate))
    ]
