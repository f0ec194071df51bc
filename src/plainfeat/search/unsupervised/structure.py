"""The search without a target: one readable feature for each group of candidates that carries structure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plainfeat.definitions.columns import ID_KINDS
from plainfeat.definitions.nodes import Aggregate, Call, TableSpec
from plainfeat.definitions.windows import SamePeriod, SteppedWindow
from plainfeat.definitions.wording.sentences import phrase
from plainfeat.definitions.wording.words import value_words
from plainfeat.errors import PlainfeatError
from plainfeat.inference.columns.profiles import sample_of
from plainfeat.inference.problem import Problem
from plainfeat.models.bases import Indices, as_numbers
from plainfeat.models.fit.knots import rounded
from plainfeat.models.histogram import histogram_of
from plainfeat.progress import Progress
from plainfeat.search.candidates import Candidate, by_name, name_for
from plainfeat.search.learning import Learner
from plainfeat.search.patterns.rows.columns import raw_candidates
from plainfeat.search.proposals import Proposals, UsersCandidates
from plainfeat.search.results.findings import LeftOut
from plainfeat.search.results.grouping import GROUP_DISTANCE, group_members
from plainfeat.search.results.runners_up import STRONGEST
from plainfeat.search.selection.binning import Binned, overlap
from plainfeat.search.selection.sample import small_matrices
from plainfeat.search.steering import Steering
from plainfeat.search.unsupervised.findings import Representative, StructureFindings
from plainfeat.search.unsupervised.groups import Overlapping, Signs, overlapping_groups, weigh
from plainfeat.search.validation.holdout import FEWEST_DEVELOPMENT_ROWS
from plainfeat.search.validation.windows import usable_rows

# With this many entities, each gives one row: a customer's twelve months are not twelve pieces of evidence.
_ENOUGH_ENTITIES = 100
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
    """The problem's outcomes are never read."""
    if len(problem) < FEWEST_DEVELOPMENT_ROWS:
        raise PlainfeatError(f"Finding structure needs at least {FEWEST_DEVELOPMENT_ROWS} rows; got {len(problem)}.")
    progress("Reading the columns", 0, 2)
    everything = np.arange(len(problem))
    proposals = (Proposals if steering.candidates is None else UsersCandidates)(problem, everything, tables, steering)
    included, candidates = proposals.included(), _plain_candidates(proposals)
    rows = _independent_rows(problem, usable_rows(problem, everything, (c.node for c in candidates)), steering.seed)
    learner = Learner(problem, rows, steering.seed)
    progress("Looking for structure", 1, 2)
    with small_matrices():
        users = weigh(included, learner)
        weighed = [signs for signs in weigh(candidates, learner) if signs.member.varies]
        groups = overlapping_groups(weighed)
    worthy = _worth_keeping(groups)
    chosen = _choose(worthy, [signs.member for signs in users], steering.max_features - len(users))

    leaders = [*(signs.member for signs in users), *(group.leader for group in chosen)]
    named = _named(leaders, [*chosen, *(group for group in groups if group not in chosen)])
    kept = dict(zip(named, (leader.candidate for leader in leaders), strict=False))
    reasons = [("you included it",)] * len(users) + [_reasons(group) for group in chosen]
    histograms = [
        None if leader.levels or leader.curves else histogram_of(as_numbers(values))
        for leader, values in zip(leaders, learner.values(list(kept.values())), strict=True)
    ]
    findings = StructureFindings(
        rows=len(rows),
        tried=len({candidate.node for candidate in (*included, *candidates)}),
        kept=tuple(map(Representative, kept, reasons, histograms)),
        grouping=group_members(named, list(kept)),
        columns=tuple(proposals.columns()),
        left_out=(*proposals.left_out, *_passed_over(weighed, groups, worthy, leaders)),
        notes=(*problem.notes, *_notes(problem, len(rows), worthy, len(leaders) == steering.max_features, chosen)),
    )
    return FoundStructure(kept, findings)


def _plain_candidates(proposals: UsersCandidates) -> list[Candidate]:
    """Measurements only. A formula depends on its own columns, which would pass for structure."""
    columns = raw_candidates([profile for profile in proposals.profiles() if profile.kind not in ID_KINDS])
    nodes = {candidate.node for candidate in columns}
    return [seed for seed in proposals.seeds() if seed.name is not None or seed.node in nodes or _measures(seed)]


def _measures(candidate: Candidate) -> bool:
    if isinstance(node := candidate.node, Aggregate):
        # Totals over all history mostly tell how long someone has been there, and have no earlier window to check.
        is_a_state = node.function == "latest" and (candidate.is_category or node.table.role == "versions")
        is_timely = isinstance(node.window, SteppedWindow) or is_a_state or node.function == "time_since_latest"
        is_plain = candidate.cost < 2 and not isinstance(node.window, SamePeriod)
        return node.where is None and is_timely and (is_plain or is_a_state)
    return isinstance(node, Call) and node.operation == "closeness_to"


def _independent_rows(problem: Problem, rows: Indices, seed: int) -> Indices:
    shuffled = np.random.default_rng(seed).permutation(rows)
    one_each = shuffled[np.unique(problem.entities[shuffled], return_index=True)[1]]
    rows = np.sort(one_each) if len(one_each) >= _ENOUGH_ENTITIES else rows
    return np.asarray(rows[sample_of(len(rows))])


def _worth_keeping(groups: list[Overlapping]) -> list[Overlapping]:
    """Where the rows fall into peaks, columns that only agree with their own copies would blur them."""
    has_peaks = any(group.members[0].valley for group in groups)
    return [g for g in groups if g.strength or not has_peaks or any(signs.hints_at_peaks for signs in g.members)]


def _choose(groups: list[Overlapping], included: list[Binned], most: int) -> list[Overlapping]:
    """The strongest first, each counted for the part of it that those before don't tell."""
    told = {group: max((overlap(group.leader, own) for own in included), default=0.0) for group in groups}
    told = {group: share for group, share in told.items() if share <= 1 - GROUP_DISTANCE}
    chosen: list[Overlapping] = []
    while told and len(chosen) < most:
        best = max(told, key=lambda group: ((group.strength + 0.1) * (1 - told[group] ** 2), len(group.members)))
        chosen.append(best)
        subject = best.leader.candidate.subject
        told = {
            group: max(share, overlap(group.leader, best.leader))
            for group, share in told.items()
            if group.leader.candidate.subject != subject
        }
    return chosen


def _named(leaders: list[Binned], groups: list[Overlapping]) -> dict[str, Binned]:
    """The kept ones, and then as many of the others as a page can show, from each group in turn."""
    in_turn = (g.members[rank].member for rank in range(STRONGEST) for g in groups if rank < len(g.members))
    nodes = {leader.candidate.node for leader in leaders}
    others = [member for member in in_turn if member.candidate.node not in nodes][: max(STRONGEST - len(leaders), 0)]
    members = [*leaders, *others]
    return dict(zip(by_name([member.candidate for member in members]), members, strict=True))


def _reasons(group: Overlapping) -> tuple[str, ...]:
    signs, reasons = group.members[0], []
    if signs.valley:
        means = signs.member.means[signs.member.is_present & (signs.member.counts > 0)]
        where = value_words(rounded(signs.valley.at, float(np.subtract(*np.quantile(means, [0.9, 0.1]))) / 10))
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
    weighed: list[Signs], groups: list[Overlapping], worthy: list[Overlapping], leaders: list[Binned]
) -> list[LeftOut]:
    """Columns and the user's own candidates. The many summaries that were tried aren't listed."""
    reasons = dict.fromkeys(weighed, "no sign of structure")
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


def _notes(
    problem: Problem, rows: int, worthy: list[Overlapping], is_full: bool, chosen: list[Overlapping]
) -> list[str]:
    notes = [] if worthy else [NOTHING_FOUND]
    if is_full and len(worthy) > len(chosen):
        notes.append(f"{len(worthy)} groups show structure. Raise max_features to keep more of them.")
    if rows < len(problem):
        notes.append(f"The search looked at {rows:,} of the {len(problem):,} rows.")
    return notes
