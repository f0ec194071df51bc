"""Unsupervised feature selection: one readable feature for each group of candidates that shows structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.definitions.columns import ID_KINDS
from plainfeat.definitions.nodes import Aggregate, Call, TableSpec
from plainfeat.definitions.windows import SamePeriod, SteppedWindow
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import value_words
from plainfeat.errors import PlainfeatError
from plainfeat.inference.problem import Problem
from plainfeat.inference.statistics import sample_of
from plainfeat.models.bases import Indices, as_numbers
from plainfeat.models.fit.knots import round_within
from plainfeat.models.histogram import histogram_of
from plainfeat.progress import Progress
from plainfeat.search import costs
from plainfeat.search.candidates import Candidate, name_for
from plainfeat.search.learning import Learner
from plainfeat.search.patterns.rows.columns import raw_candidates
from plainfeat.search.proposals import Proposals, UsersCandidates
from plainfeat.search.results.findings import LeftOut, Representative, StructureFindings
from plainfeat.search.results.grouping import GROUP_DISTANCE, group_members, named_for_report
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.pool import interleaved
from plainfeat.search.selection.stepwise import single_threaded_blas
from plainfeat.search.steering import Steering
from plainfeat.search.unsupervised.signs import Overlapping, Signs, overlapping_groups, signs_of
from plainfeat.search.validation.holdout import FEWEST_DEVELOPMENT_ROWS, usable_rows
from plainfeat.thresholds import FEWEST_FOR_A_SHAPE

NOTHING_FOUND = (
    "No structure was found: no column falls into separate peaks, depends on another, or persists over time by more "
    "than chance. Clusters in this data would be arbitrary."
)


@dataclass(frozen=True)
class FoundStructure:
    kept: dict[str, Candidate]
    findings: StructureFindings


def find_structure(
    problem: Problem, tables: Sequence[TableSpec], steering: Steering, progress: Progress
) -> FoundStructure:
    """Select features that carry structure, such as clusters. The problem's outcomes are never read."""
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
        users = signs_of(included, learner)
        tested = [signs for signs in signs_of(candidates, learner) if signs.member.varies]
        groups = overlapping_groups(tested)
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
    return FoundStructure(kept, findings)


def _plain_candidates(proposals: UsersCandidates) -> list[Candidate]:
    """Return the columns and plain summaries. A formula depends on its own columns, which would look like structure."""
    columns = raw_candidates([profile for profile in proposals.profiles() if profile.kind not in ID_KINDS])
    nodes = {candidate.node for candidate in columns}
    return [
        seed for seed in proposals.seeds() if seed.name is not None or seed.node in nodes or _is_a_measurement(seed)
    ]


def _is_a_measurement(candidate: Candidate) -> bool:
    if isinstance(node := candidate.node, Aggregate):
        # Totals over all history mostly tell how long someone has been there, and have no earlier window to check.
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
    """Return the groups worth keeping. If any column has peaks, groups of mere near copies are dropped as noise."""
    has_peaks = any(group.members[0].valley for group in groups)
    return [g for g in groups if g.strength or not has_peaks or any(signs.hints_at_peaks for signs in g.members)]


def _choose(groups: list[Overlapping], included: list[Binned], most: int) -> list[Overlapping]:
    """Choose the strongest groups in turn, each discounted by its overlap with the features chosen before it."""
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
    """Return why columns and the user's candidates were left out. The many generated summaries are not listed."""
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
